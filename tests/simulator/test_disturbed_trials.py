"""Trials under the default gates, while workloads have troubles and changes of their own."""

import math

import pytest

from simulator import clock, product, specs
from simulator.serving import serves
from simulator.simulation import Simulation, app_class, evicted, operated, reader, web
from tests.simulator.guarded import EVICT, NEEDS_CONSENT, RECREATE, stateful, turn_unready

DAY = 86400
PARALLEL = {"podManagementPolicy": "Parallel"}
NAMES = ("a", "b", "c")


def estate(*objects, waves=2, provider=None):
    sim = Simulation(waves=waves, defaults=True).deploy(provider or app_class(), *objects)
    sim.wait(900)
    sim.resync()
    return sim, *sim.sites


def crash_once(sim, pod, restarts=1):
    """As after running out of memory: the container is ready again at once."""
    now = sim.world.now
    pod.last_run, pod.restarts, pod.started, pod.ready_changed = (pod.started, now), restarts, now + 1, now + 3


def break_for_good(sim, pod):
    turn_unready(sim, pod)
    pod.due = math.inf


def pass_until(sim, condition):
    for _ in range(60):
        sim.resync(wait=False)
        if condition():
            return
        sim.wait(3)
    pytest.fail("The run never got there.")


def restarted(site, names=NAMES):
    return [name for name in names if site.restarts(name)]


@pytest.mark.parametrize("restarts", [1, 5])
@pytest.mark.parametrize("ago", [20, 300])
@pytest.mark.parametrize("wave", [0, 1])
def test_one_crash_before_the_rotation_takes_no_workload_past_its_wave(wave, ago, restarts):
    sim, *sites = estate(web(1))
    crash_once(sim, sites[wave].pods()[0], restarts)
    sim.wait(ago)

    ran = sim.rotate("later")

    assert (ran.outcome, sites[1].restarts(), sites[1].values()) == ("halted", 0, {"one"}), ran


@pytest.mark.parametrize("restarts", [1, 5])
def test_a_member_that_is_back_after_a_crash_is_not_stopped_while_another_is_down(fewest, restarts):
    sim, site = estate(stateful(3, spec=PARALLEL), waves=1)
    pods = {pod.name: pod for pod in site.pods()}
    break_for_good(sim, pods["web-1"])
    crash_once(sim, pods["web-2"], restarts)
    sim.wait(300)
    serving = fewest()

    ran = sim.rotate(timeout=120)

    assert (site.restarts(), serving()) == (0, 2), ran


@pytest.mark.parametrize(
    ("own", "other", "restarts"),
    [
        ({}, {"command": ["celery"]}, 0),
        ({"args": ["-target=querier"]}, {"args": ["-target=ingester"]}, 0),
        ({"args": ["--shard=1"]}, {"args": ["--shard=2"]}, 1),
    ],
)
def test_a_pod_of_the_same_image_stands_in_only_if_it_runs_the_same_command(own, other, restarts):
    sim, site = estate(web(1, spec=RECREATE, container=own), web(1, "b", mounts=(), env={}, container=other), waves=1)
    site.budget("all", {}, maxUnavailable=1)

    result = sim.rotate().result("Deployment/web")

    assert (site.restarts(), (result.state, result.reason) == NEEDS_CONSENT) == (restarts, not restarts), result


@pytest.mark.parametrize(("value", "expected"), [("later", ["a"]), ("two", list(NAMES))])
def test_a_workload_that_reads_its_own_secret_of_the_object_is_a_whole_canary(value, expected):
    provider = app_class(secrets={name: {"pw": "db"} for name in NAMES})
    sim, site = estate(*(web(2, name, env={"PW": f"{name}/pw"}) for name in NAMES), waves=1, provider=provider)
    began = sim.world.now

    ran = sim.rotate(value)

    assert restarted(site) == expected, ran
    patches = sorted(write[0] - began for write in sim.writes if "deployments/" in write[3] and "dry" not in write[3])
    assert patches[-1] < 2 * 120


@pytest.mark.parametrize(("value", "expected"), [("later", ["a"]), ("two", list(NAMES))])
def test_a_canary_that_only_mounts_the_class_keeps_its_place_for_the_soak(value, expected):
    opted_out = reader(annotations={"kv-reconciler/restart": "false"})
    sim, site = estate(*(web(2, name, env={}) for name in NAMES), opted_out, waves=1)

    ran = sim.rotate(value)

    assert restarted(site) == expected, ran


def in_the_soak(value):
    sim, staging, production = estate(web(1))
    production.deploy(*(web(2, name) for name in NAMES))
    sim.resync()
    sim.set_secret("db", value)
    pass_until(sim, lambda: staging.values() == {value} and all(map(serves, staging.pods())))
    return sim, staging, production


@pytest.mark.parametrize(("value", "expected"), [("later", 1), ("two", 4)])
def test_a_soak_that_is_scaled_to_zero_leaves_the_value_to_a_canary(value, expected):
    sim, staging, production = in_the_soak(value)
    staging.patch("web", {"replicas": 0})

    ran = sim.resync()

    assert len(restarted(production, ("web", *NAMES))) == expected, ran


def test_a_soak_whose_pod_finds_no_node_begins_again_when_it_does():
    sim, staging, production = in_the_soak("two")
    room, staging.cluster.nodes_fit = staging.cluster.nodes_fit, 0
    staging.replace_pod()

    sim.resync(timeout=500)
    assert restarted(production, ("web", *NAMES)) == []
    staging.cluster.nodes_fit = room
    staging.replace_pod()
    sim.resync(timeout=200)
    assert restarted(production, ("web", *NAMES)) == []
    assert (sim.resync().outcome, production.values()) == ("done", {"two"})


@pytest.mark.parametrize("annotation", ["kubectl.kubernetes.io/restartedAt", "checksum/config"])
def test_an_owner_who_restarts_an_ailing_canary_does_not_end_its_trial(annotation):
    sim, site = estate(*(web(2, name) for name in NAMES), waves=1)
    sim.rotate("mute", timeout=300)
    site.patch("a", {"template": {"metadata": {"annotations": {annotation: "new"}}}})

    ran = sim.resync()

    assert (ran.outcome, restarted(site)) == ("halted", ["a"]), ran


def test_a_canary_that_failed_on_a_value_that_was_written_again_halts_it_after_it_is_deleted():
    sim, site = estate(*(web(2, name) for name in NAMES), waves=1)
    sim.set_secret("db", "bad")
    pass_until(sim, lambda: site.restarts("a"))
    sim.set_secret("db", "bad")
    sim.wait(60)
    sim.resync(wait=False)
    site.delete("a")

    ran = sim.resync()

    assert (ran.outcome, restarted(site)) == ("halted", ["a"]), ran


def with_a_member_down(**options):
    def arrange(sim, tenant):
        tenant.deploy(app_class(), stateful(3, **options))
        sim.wait(60)
        break_for_good(sim, tenant.pods()[0])

    return arrange


def with_a_standby(**options):
    standby = stateful(3, pod_annotations={specs.STANDBY: "web-1"}, spec=PARALLEL, **options)
    return lambda sim, tenant: tenant.deploy(app_class(), standby)


def with_a_protected_primary(sim, tenant):
    tenant.deploy(app_class(), evicted(3, kind=operated))
    sim.wait(60)
    tenant.budget("primary", {"matchLabels": {"statefulset.kubernetes.io/pod-name": "web-2"}}, minAvailable=1)


def with_a_missing_secret(sim, tenant):
    other = {"kind": "Secret", "metadata": {"name": "other"}, "stringData": {"key": "text"}}
    tenant.deploy(app_class(), other, web(4, env={"PW": "s/pw", "KEY": "other/key"}))
    tenant.delete_secret("other")


OLD_TROUBLES = {
    "an ordered set with a member down": with_a_member_down(),
    "a Parallel set with a member down": with_a_member_down(spec=PARALLEL),
    "a Parallel set with a standby": with_a_standby(),
    "an evicted set with a standby": with_a_standby(annotations=EVICT),
    "a primary that no eviction may take": with_a_protected_primary,
    "a template that cannot start": with_a_missing_secret,
}


@pytest.mark.parametrize(("value", "expected"), [("two", "two"), ("later", "one")])
@pytest.mark.parametrize("trouble", OLD_TROUBLES)
def test_a_tenants_old_trouble_neither_holds_a_good_value_nor_passes_a_bad_one(trouble, value, expected):
    sim, staging, production = estate(web())
    OLD_TROUBLES[trouble](sim, staging.add_tenant())
    sim.wait(3 * DAY)
    sim.resync()

    sim.rotate(value)
    ran = sim.resync()

    assert production.values() == {expected}, ran


@pytest.mark.parametrize("volunteers", ["true", "false"])
def test_a_set_that_has_long_had_a_member_down_does_not_hold_the_cluster_as_its_canary(volunteers):
    sim, site = estate(web(4), stateful(3, "db", annotations={"kv-reconciler/canary": volunteers}), waves=1)
    break_for_good(sim, site.pods("db")[0])
    sim.wait(3 * DAY)
    sim.resync()

    ran = sim.rotate()

    assert site.values() == {"two"}, ran


@pytest.mark.parametrize("kind", [web, stateful])
@pytest.mark.parametrize("looks", [0, 1, 2])
@pytest.mark.parametrize(("name", "after"), [("db", 3600), ("api", DAY)])
def test_a_release_that_was_broken_from_soon_after_a_rotation_holds_no_later_value(kind, looks, name, after):
    both, env = app_class(["db", "api"], {"s": {"pw": "db", "api": "api"}}), {"PW": "s/pw", "API": "s/api"}
    sim = Simulation(waves=2, defaults=True)
    sim.set_secret("api", "one", age=2 * DAY)
    staging, production = sim.sites
    production.deploy(both, web(env=env))
    sim.wait(900)
    sim.rotate("two")
    sim.wait(600)
    staging.deploy(both, kind(1, env=env, pod_annotations={specs.BROKEN: "true"}))
    sim.wait(600)
    for _ in range(looks):
        staging.replace_pod()
        sim.wait(600)
        sim.resync()
        sim.wait(10)
    sim.wait(after)

    for value in ("three", "four"):
        sim.rotate(value, name)
        assert production.values(where=f"env:{env['PW' if name == 'db' else 'API']}") == {value}


def test_a_broken_release_just_after_our_restart_halts_no_good_value():
    sim, staging, production = estate(*(web(2, name) for name in NAMES))
    sim.set_secret("db", "two")
    pass_until(sim, lambda: staging.restarts("a"))
    staging.patch("a", {"template": {"metadata": {"annotations": {specs.BROKEN: "true"}}}})
    sim.wait(60)

    ran = sim.resync()

    assert (ran.outcome != "halted", production.values("b")) == (True, {"two"}), ran


@pytest.mark.parametrize("edit", [{"replicas": 3}, {"revisionHistoryLimit": 5}])
@pytest.mark.parametrize("value", ["bad", "mute"])
def test_an_edit_just_after_our_restart_that_is_no_release_leaves_the_trial_as_it_is(edit, value):
    sim, site = estate(*(web(2, name) for name in NAMES), waves=1)
    sim.set_secret("db", value)
    pass_until(sim, lambda: site.restarts("a"))
    sim.wait(1)
    site.patch("a", edit)
    sim.wait(4)

    assert (sim.resync().outcome, restarted(site)) == ("halted", ["a"])


@pytest.mark.parametrize("value", ["bad", "mute"])
def test_a_canary_that_was_edited_long_ago_halts_a_value_when_both_records_of_its_restart_are_lost(value):
    sim, site = estate(*(web(2, name) for name in NAMES), waves=1)
    site.patch("a", {"revisionHistoryLimit": 5})
    sim.wait(3600)
    sim.set_secret("db", value)
    pass_until(sim, lambda: site.restarts("a"))
    site.lose_journal()
    del site.cluster.workloads["a"].annotations["kv-reconciler/restarted"]
    sim.wait(5)

    ran = sim.resync()

    assert (ran.outcome, restarted(site)) == ("halted", ["a"]), ran


def test_an_old_pod_that_keeps_crashing_under_a_shared_budget_ends_the_wait_for_it():
    sim, staging, production = estate(web(2))
    staging.deploy(stateful(2, "db", spec=PARALLEL), web(1, "b", mounts=(), env={}))
    staging.budget("all", {}, minAvailable=4)
    sim.wait(900)
    sim.resync()
    pod = staging.pods("b")[0]
    sim.set_secret("db", "two")

    for crashes in range(2, 8):
        crash_once(sim, pod, crashes)
        sim.wait(5)
        ran = sim.resync(timeout=390)
        sim.wait(max(0, pod.started + 400 - sim.world.now))

    assert (ran.verdict("StatefulSet/db", staging), production.values()) == (("blocked", "disruption-budget"), {"two"})


@pytest.mark.parametrize(("value", "expected"), [("two", "two"), ("later", "one")])
@pytest.mark.parametrize("fault", [{"image": specs.MISSING_IMAGE}, {"env": {"PW": "s/pw", "KEY": "absent/key"}}])
def test_a_release_that_cannot_start_and_comes_with_the_value_says_nothing_about_it(fault, value, expected):
    sim, staging, production = estate(web(2))
    tenant = staging.add_tenant()
    tenant.deploy(app_class(), web(2, "a"))
    sim.wait(900)
    tenant.apply(web(2, "a", **fault))

    sim.rotate(value)
    ran = sim.resync()

    assert production.values() == {expected}, ran


@pytest.mark.parametrize("kind", [web, stateful])
def test_a_tenant_that_has_long_been_down_holds_no_value_when_both_records_of_its_restart_are_lost(kind):
    sim, staging, production = estate(web(2))
    tenant = staging.add_tenant()
    tenant.deploy(app_class(), kind(2, "a", pod_annotations={specs.BROKEN: "true"}))
    sim.wait(3 * DAY)
    sim.rotate("two")
    sim.wait(3600)
    staging.lose_journal()
    del tenant.cluster.workloads["a"].annotations["kv-reconciler/restarted"]

    ran = sim.rotate("three")

    assert production.values() == {"three"}, ran


@pytest.mark.parametrize(("value", "outcome"), [("two", "current"), ("mute", "failed")])
def test_a_pass_that_waits_for_the_vault_does_not_count_that_time_against_a_starting_pod(monkeypatch, value, outcome):
    sim, site = estate(
        web(1, spec={"progressDeadlineSeconds": 60}, pod_annotations={specs.START_SECONDS: "20"}), waves=1
    )
    sim.set_secret("db", value)
    pass_until(sim, lambda: site.restarts() and all(pod.started for pod in site.pods()))
    answer = product._Vaults.history

    def slowly(vaults, ref):
        clock.advance(sim.world, 90)
        return answer(vaults, ref)

    with monkeypatch.context() as patch:
        patch.setattr(product._Vaults, "history", slowly)
        first = sim.resync(wait=False)

    assert (first.verdict("Deployment/web")[0], sim.resync().outcome) == ("restarting", outcome)


@pytest.mark.parametrize("value", ["bad", "mute"])
def test_a_release_that_waited_for_a_node_when_the_value_came_does_not_pass_it_on(value):
    sim, staging, production = estate(web(1))
    staging.cluster.nodes_fit = 1
    staging.apply(web(1, image="next"))
    sim.wait(150)
    sim.set_secret("db", value)
    sim.wait(20)
    sim.resync(wait=False)
    staging.cluster.nodes_fit = None
    sim.wait(5)

    ran = sim.resync(timeout=900)

    assert production.restarts() == 0, ran


def test_a_release_that_broke_after_a_value_went_through_does_not_hold_a_rollback_to_it():
    sim = Simulation(waves=2, defaults=True)
    staging, production = sim.sites
    production.deploy(app_class(), web(2))
    sim.wait(900)
    sim.rotate("two")
    staging.deploy(app_class(), web(1, pod_annotations={specs.BROKEN: "true"}))
    sim.wait(600)
    staging.replace_pod()
    sim.wait(600)
    sim.resync()
    sim.rotate("bad")

    ran = sim.rotate("two")

    assert (production.secret(), production.values()) == ({"pw": "two"}, {"two"}), ran


def test_a_standby_that_finds_a_node_during_the_rotation_halts_no_good_value():
    sim, staging, production = estate(web(2))
    tenant = staging.add_tenant()
    tenant.cluster.nodes_fit = 2
    tenant.deploy(app_class(), stateful(3, pod_annotations={specs.STANDBY: "web-2"}, spec=PARALLEL, annotations=EVICT))
    sim.wait(3600)
    sim.resync()
    sim.rotate("two", timeout=300)
    tenant.cluster.nodes_fit = None
    sim.resync()

    ran = sim.resync()

    assert production.values() == {"two"}, ran


@pytest.mark.parametrize(("value", "expected"), [("bad again", "one"), ("two", "two")])
@pytest.mark.parametrize("annotation", ["kubectl.kubernetes.io/restartedAt", "checksum/config"])
def test_an_ailing_workload_that_its_owner_has_changed_passes_on_no_second_bad_value(annotation, value, expected):
    sim, staging, production = estate(web(2))
    sim.rotate("bad")
    staging.patch("web", {"template": {"metadata": {"annotations": {annotation: "new"}}}})
    sim.wait(60)
    sim.resync()

    ran = sim.rotate(value)

    assert production.values() == {expected}, ran
