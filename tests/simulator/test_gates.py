"""A later wave gets a value on evidence that it works, and a value on which pods failed stays out."""

import pytest

from reconciler.model.requests import Release
from sandbox import manifests
from simulator import controllers, specs
from simulator.simulation import LONG_AGO, Simulation, app_class, reader, web
from simulator.state import VAULT
from tests.simulator.test_disturbed_trials import crash_once

RECREATE = {"spec": {"strategy": {"type": "Recreate"}}}
NO_PROBE = {"container": {}}
HALTED = ("blocked", "halted")
BROKEN = {"pod_annotations": {specs.BROKEN: "yes"}}


def fail_for_another_cause(sim, site):
    """Its new pod is seen to crash on a good value, and it goes on failing until its template is mended."""
    sim.wait(15)
    crash_once(sim, site.pods()[-1], restarts=2)
    sim.wait(3)
    sim.resync(site, wait=False)
    site.deploy(web(1, **BROKEN))


def two_waves(first=None, granted=True, config=None, **cluster):
    sim = Simulation(waves=2, granted=granted, config=config, **cluster)
    staging, prod = sim.sites
    staging.apply(app_class(), first or web())
    prod.deploy(app_class(), web())
    sim.wait(30)
    assert sim.resync().outcome == "current"
    return sim, staging, prod


def untouched(prod):
    return (prod.secret(), prod.restarts()) == ({"pw": "one"}, 0)


def override(sim, version):
    return sim.resync(sim.sites[1], release=Release(f"{VAULT}/db", version, "staging is at fault"))


def test_the_later_wave_starts_after_the_earlier_is_verified_and_has_soaked(granted):
    sim, staging, prod = two_waves(granted=granted, config={"waves": {"soak": "5m"}})

    assert (sim.rotate().outcome, prod.values()) == ("done", {"two"})
    soaked = min(pod.created for pod in prod.pods()) - max(pod.ready_changed for pod in staging.pods())
    assert 299 <= soaked < 305


def test_a_failed_rollout_halts_the_value_whatever_the_scope_and_a_new_one_lifts_it(granted):
    sim, _, prod = two_waves(granted=granted)

    for ran in (sim.rotate("bad"), sim.resync(prod, force=True, now=True)):
        assert ran.verdict("Deployment/web", prod) == ran.verdict("Secret/s", prod) == HALTED
    assert untouched(prod)
    assert (sim.rotate("good").outcome, prod.values(), prod.restarts()) == ("done", {"good"}, 1)


@pytest.mark.parametrize("first", [web(**RECREATE), web()], ids=["Recreate", "surge"])
def test_a_bad_value_stays_halted_under_a_new_id_and_is_not_tried_again(granted, first):
    sim, staging, prod = two_waves(first, granted)
    sim.rotate("bad")

    assert (sim.rotate("bad").outcome, untouched(prod), staging.restarts()) == ("halted", True, 1)


def test_a_bad_value_is_remembered_when_it_comes_back_after_many_good_ones(granted):
    sim, staging, prod = two_waves(granted=granted)
    for value in ("bad", *"abcdef"):
        sim.rotate(value)
    staging.patch("web", {"replicas": 0})
    sim.wait(10)

    assert (sim.rotate("bad").verdict("Secret/s", prod), prod.secret()) == (HALTED, {"pw": "f"})


@pytest.mark.parametrize("journal_lost", [False, True])
def test_our_own_failure_never_ages_into_was_broken_anyway(journal_lost):
    sim, staging, prod = two_waves(web(**RECREATE))
    sim.rotate("bad")
    sim.wait(75 * 60)
    assert sim.resync().verdict("Deployment/web", staging) == ("failed", "crash-loop")
    if journal_lost:
        staging.lose_journal()

    ran = sim.rotate("bad again")

    assert (ran.verdict("Deployment/web", staging), ran.outcome, untouched(prod)) == (
        ("failed", "crash-loop"),
        "halted",
        True,
    )


@pytest.mark.parametrize(("value", "outcome"), [("bad", "halted"), ("good", "done")])
@pytest.mark.parametrize("seen", [False, True])
def test_a_replica_that_has_long_been_pending_neither_excuses_a_bad_value_nor_blames_a_good_one(value, outcome, seen):
    sim = Simulation(waves=2)
    staging, prod = sim.sites
    staging.cluster.nodes_fit = 9
    staging.apply(app_class(), web(10, annotations={"kv-reconciler/preflight": "false"}))
    prod.deploy(app_class(), web())
    sim.wait(3600)
    sim.configure(probe={"enabled": False})
    if seen:
        sim.resync()

    assert (sim.rotate(value).outcome, prod.values()) == (outcome, {"one" if value == "bad" else value})


@pytest.mark.parametrize("probe", [{}, NO_PROBE], ids=["readiness probe", "none"])
def test_a_pod_that_has_crashed_once_is_not_verified(probe):
    sim, staging, prod = two_waves(web(1, **probe), stop_delay=11)

    ran = sim.rotate("late")

    assert (ran.verdict("Deployment/web", staging), ran.outcome, untouched(prod)) == (
        ("failed", "crash-loop"),
        "halted",
        True,
    )


def test_a_soak_catches_a_crash_that_comes_after_the_old_pods_have_gone():
    sim, staging, prod = two_waves(web(1, **NO_PROBE), config={"waves": {"soak": "1m"}})

    assert (sim.rotate("late").outcome, untouched(prod)) == ("halted", True)
    staging.replace_pod()
    for _ in range(20):
        sim.wait(1)
        assert sim.resync(prod, wait=False).verdict("Secret/s")[0] != "verified"


def test_one_crash_on_a_good_value_delays_the_wave_and_halts_nothing():
    sim, staging, prod = two_waves(web(1))
    sim.rotate(wait=False)
    sim.wait(10)
    (pod,) = staging.pods()
    pod.restarts, pod.last_run, pod.started = 1, (sim.world.now - 9, sim.world.now - 5), sim.world.now - 4
    crashed = pod.started

    first = sim.resync(wait=False)

    assert first.verdict("Deployment/web", staging) == ("restarting", "rolling-out")
    assert "crashed once" in first.result("Secret/s", prod).message
    assert (sim.resync().outcome, prod.values()) == ("done", {"two"})
    assert min(each.created for each in prod.pods()) > crashed + 120


def test_a_wave_that_stays_unready_halts_too():
    sim, staging, prod = two_waves()

    ran = sim.rotate("mute")

    assert (ran.verdict("Deployment/web", staging), ran.outcome, untouched(prod)) == (
        ("failed", "deadline"),
        "halted",
        True,
    )


@pytest.mark.parametrize("bad", ["bad", "mute"])
def test_a_stateful_set_that_is_stuck_on_a_bad_value_names_its_pod_and_never_halts_the_good_one(bad):
    sim, staging, prod = two_waves(web(kind=manifests.stateful_set), may_evict=False)
    sim.rotate(bad)
    began = sim.world.now

    ran = sim.rotate("good")

    assert (ran.verdict("StatefulSet/web", staging), sim.world.now - began < 10) == (("blocked", "unready-pod"), True)
    assert ran.result("StatefulSet/web").message.endswith("kubectl --namespace shop delete pod web-1")
    sim.wait(1200)
    assert (sim.resync().verdict("Secret/s", prod), untouched(prod)) == (("pending", "earlier-wave"), True)
    controllers.terminate(sim.world, staging.cluster, staging.pods()[1])
    assert (sim.resync().outcome, staging.values(), prod.values()) == ("done", {"good"}, {"good"})


@pytest.mark.parametrize("healthy_reader", [False, True])
def test_a_workload_that_is_down_on_a_failed_value_is_repaired_at_once_unless_that_exposes_a_healthy_one(
    healthy_reader,
):
    sim, staging, prod = two_waves(web(kind=manifests.stateful_set), may_evict=False)
    prod.deploy(web(1), web(1, "files", env={}), *([reader()] if healthy_reader else []))
    sim.rotate("bad")
    prod.replace_pod()

    sim.rotate("good", timeout=120)

    assert staging.values("web", "file:app/db") == {"one", "bad"}
    assert (prod.restarts(), prod.secret()) == ((0, {"pw": "one"}) if healthy_reader else (1, {"pw": "good"}))
    assert (prod.restarts("files"), all(pod.ready for pod in prod.pods())) == (0, not healthy_reader)


def test_a_workload_that_is_down_is_not_given_another_value_that_has_failed():
    sim, _, prod = two_waves()
    prod.deploy(web(1))
    sim.rotate("bad")
    prod.replace_pod()
    sim.set_secret("db", "bad again")
    sim.resync(sim.sites[0])

    assert (sim.resync(prod).outcome, untouched(prod)) == ("halted", True)


def test_a_workload_that_is_down_on_the_new_value_itself_is_not_given_more_of_it():
    sim, _, prod = two_waves()
    prod.deploy(web(1))
    sim.set_secret("db", "bad")
    prod.replace_pod()

    assert (sim.resync(prod, wait=False).verdict("Secret/s"), untouched(prod)) == (("waiting", "earlier-wave"), True)


def test_a_first_crash_counts_before_the_kubelet_has_restarted_the_container():
    sim, staging, prod = two_waves(web(1, **RECREATE))
    sim.rotate("bad", wait=False)
    while not any(pod.last_run for pod in staging.pods()):
        sim.wait(0.2)
    prod.delete_secret()

    held = sim.resync(prod, wait=False).result("Secret/s")

    assert (staging.pods()[0].restarts, "crashed once" in held.message, prod.secret()) == (0, True, None)


def test_a_good_value_takes_the_slot_of_the_rollout_that_it_replaces():
    sim = Simulation(config={"rollouts": {"per_cluster": 1}}).deploy(app_class(), web(1, "a"), web(1, "b"))
    sim.rotate("mute", timeout=60)
    began = sim.world.now

    assert (sim.rotate("good").outcome, sim.world.now - began < 60) == ("done", True)
    assert [sim.sites[0].restarts(name) for name in "ab"] == [2, 1]


def stick_terminating(sim, site):
    pod = site.pods()[-1]
    pod.deleted, pod.gone_at = sim.world.now + 30, sim.world.now + 10**6
    sim.wait(1000)
    return pod


def test_a_stateful_set_with_a_pod_that_is_stuck_terminating_halts_nothing():
    sim, staging, prod = two_waves(web(kind=manifests.stateful_set))
    stick_terminating(sim, staging)

    held = sim.rotate().result("Secret/s", prod)

    assert (held.state, held.reason, "web-1" in held.message, untouched(prod)) == (
        "pending",
        "earlier-wave",
        True,
        True,
    )


def test_a_rollout_is_finished_though_a_pod_is_stuck_on_a_dead_node_and_that_pod_is_reported():
    sim, staging, prod = two_waves()
    pod = stick_terminating(sim, staging)
    began = sim.world.now

    ran = sim.rotate()

    stuck = ran.result("Deployment/web", staging)
    assert (stuck.state, stuck.reason, pod.name in stuck.message) == ("unknown", "stuck-terminating", True)
    assert (ran.outcome, prod.values(), sim.world.now - began < 60) == ("partial", {"two"}, True)


def test_a_wave_without_quota_for_a_surge_pod_waits_and_names_the_quota():
    sim, staging, prod = two_waves()
    staging.cluster.quota = 2

    ran = sim.rotate()

    held = ran.result("Secret/s", prod)
    assert (ran.verdict("Deployment/web", staging), held.state, held.reason) == (
        ("failed", "deadline"),
        "pending",
        "earlier-wave",
    )
    assert "exceeded quota" in held.message
    staging.cluster.quota = None
    sim.wait(30)
    assert (sim.resync().outcome, prod.values()) == ("done", {"two"})


@pytest.mark.parametrize("untried", ["proceed", "hold"])
def test_a_wave_that_is_scaled_to_zero_leaves_a_value_untried(untried):
    sim, staging, prod = two_waves(config={"waves": {"untried": untried}})
    staging.deploy(web(0))

    ran = sim.rotate()

    assert ran.verdict("Deployment/web", staging) == ("current", "untried")
    assert "untried" in ran.result("Deployment/web", prod).message
    assert ran.verdict("Deployment/web", prod) == (
        ("pending", "untried") if untried == "hold" else ("verified", "restarted")
    )
    staging.deploy(web(1))
    sim.resync()
    assert prod.values() == {"two"}


def test_an_object_that_no_earlier_wave_uses_is_not_held_as_untried():
    sim, _, prod = two_waves(config={"waves": {"untried": "hold"}})
    sim.set_secret("api", "old", age=LONG_AGO)
    prod.deploy(app_class(["api"], {}, "own"), web(1, "own", mounts="own", env={}))

    assert (sim.rotate("new", "api").outcome, prod.restarts("own")) == ("done", 1)


def test_a_proof_outlives_the_pods_that_gave_it():
    sim, staging, prod = two_waves(config={"waves": {"untried": "hold"}})
    sim.rotate(site=staging)
    staging.deploy(web(0))

    ran = sim.resync()

    assert (ran.verdict("Deployment/web", staging), prod.values()) == (("current", "up-to-date"), {"two"})


def test_a_restart_that_was_never_seen_to_work_opens_nothing():
    sim, staging, prod = two_waves()
    sim.rotate(site=staging, wait=False)
    staging.deploy(web(0))

    assert (sim.resync(prod, wait=False).verdict("Secret/s"), untouched(prod)) == (("waiting", "earlier-wave"), True)


@pytest.mark.parametrize("lull", [480, 86400])
@pytest.mark.parametrize("cure", ["one", "good"])
def test_attempts_to_cure_a_halt_let_no_bad_value_pass_untried(lull, cure):
    sim, _, prod = two_waves(config={"waves": {"soak": "5m"}})
    for value, pause in (("bad", lull), ("bad too", 240), (cure, 120)):
        sim.rotate(value, timeout=60)
        sim.wait(pause)

    assert (sim.rotate("bad again").outcome, untouched(prod)) == ("halted", True)


def test_the_later_wave_alone_waits_for_an_earlier_one_that_has_not_begun(granted):
    sim, staging, prod = two_waves(granted=granted)

    assert sim.rotate(site=prod, wait=False).verdict("Deployment/web") == ("waiting", "earlier-wave")
    assert untouched(staging)
    assert untouched(prod)


def test_a_halted_class_is_held_whole_while_other_classes_flow():
    sim, _, prod = two_waves()
    for name in ("api", "mail"):
        sim.set_secret(name, "old", age=LONG_AGO)
    prod.deploy(
        app_class(["db", "api"], {"both": {"pw": "db", "api": "api"}}, "both"),
        app_class(["mail"], {"mail": {"pw": "mail"}}, "mail"),
        *(web(1, name, mounts=name, env={"PW": f"{name}/pw"}) for name in ("both", "mail")),
    )
    sim.rotate("bad")

    assert (sim.rotate("new", "mail").outcome, prod.values("mail", "env:mail/pw")) == ("done", {"new"})
    assert (sim.rotate("new", "api").outcome, prod.secret("both")) == ("halted", {"pw": "one", "api": "old"})


def test_a_value_that_was_proven_is_not_blamed_for_a_later_bad_one():
    sim = Simulation(waves=2)
    staging, prod = sim.sites
    sim.set_secret("api", "old", age=LONG_AGO)
    staging.apply(app_class(["db", "api"]), web())
    prod.deploy(app_class(), web())
    sim.rotate(site=staging)
    sim.rotate("bad", "api", site=staging)
    sim.wait(400)

    assert (sim.resync(prod).outcome, prod.values()) == ("done", {"two"})


def test_a_production_pod_that_mounted_the_halted_value_by_itself_is_named():
    sim, _, prod = two_waves()
    sim.rotate("bad")
    prod.deploy(web(3))

    result = sim.resync(prod).result("Deployment/web")

    assert (result.reason, prod.pods()[-1].name in result.message, untouched(prod)) == ("halted", True, True)
    assert sim.world.vault["db"][-1].id in result.objects[0].running


def test_an_override_lets_one_value_through_under_any_id(granted):
    sim, _, prod = two_waves(granted=granted)
    prod.deploy(reader(annotations={"kv-reconciler/window": "Sun 02:00-04:00 UTC"}))
    sim.rotate("mute")

    assert (override(sim, "0" * 32).outcome, untouched(prod)) == ("halted", True)
    override(sim, sim.world.vault["db"][-1].id)
    assert prod.secret() == {"pw": "mute"}
    sim.rotate("mute", now=True)
    assert prod.restarts("reader") == 1
    assert (sim.rotate("mute again", site=sim.sites[0]).outcome, sim.resync(prod).outcome) == ("failed", "halted")
    assert prod.secret() == {"pw": "mute"}


def test_what_may_not_be_restarted_or_was_broken_before_holds_nothing_back():
    sim, staging, prod = two_waves()
    staging.deploy(
        web(1, "quiet", annotations={"kv-reconciler/restart": "false"}),
        web(1, "paused"),
        web(1, "manual", manifests.stateful_set, spec={"updateStrategy": {"type": "OnDelete"}}),
        web(1, "broken", **BROKEN),
        manifests.pod("bare", mounts="app"),
        manifests.job("job", mounts="app"),
    )
    staging.patch("paused", {"paused": True})
    sim.wait(60)

    ran = sim.rotate()

    assert ran.verdict("Deployment/broken") == ("failed", "already-broken")
    assert (ran.verdict("Deployment/web", prod)[0], prod.values()) == ("verified", {"two"})


@pytest.mark.parametrize("untried", ["proceed", "hold"])
def test_a_wave_in_which_nothing_works_leaves_a_value_untried(untried):
    sim = Simulation(waves=2, config={"waves": {"untried": untried}})
    staging, prod = sim.sites
    staging.apply(app_class(), web(1, **BROKEN))
    prod.deploy(app_class(), web())
    sim.wait(60)

    result = sim.rotate().result("Deployment/web", prod)

    assert ("untried" in result.message, untouched(prod)) == (True, untried == "hold")


def test_a_workload_that_broke_after_our_last_rollout_had_worked_is_not_blamed_on_the_next_value():
    sim, staging, prod = two_waves()
    staging.deploy(web(1, "other", **RECREATE))
    sim.rotate()
    sim.wait(2 * 24 * 3600)
    staging.deploy(web(1, "other", **RECREATE, **BROKEN))
    sim.wait(60)

    ran = sim.rotate("three")

    assert (ran.verdict("Deployment/other"), prod.values()) == (("failed", "already-broken"), {"three"})


def test_a_bad_value_that_the_driver_delivered_first_halts_too():
    sim, staging, prod = two_waves(web(1), driver="1.6")
    sim.set_secret("db", "bad")
    sim.wait(5)
    staging.replace_pod()
    sim.wait(20)

    assert (sim.event().outcome, untouched(prod)) == ("halted", True)


def test_a_pod_that_took_the_bad_value_by_itself_does_not_excuse_the_rollout():
    sim, staging, prod = two_waves()
    sim.set_secret("db", "bad")
    staging.deploy(web(3))

    ran = sim.event()

    assert (ran.verdict("Deployment/web", staging), ran.outcome, untouched(prod)) == (
        ("failed", "crash-loop"),
        "halted",
        True,
    )


def undo(site, name="web"):
    """`kubectl rollout undo`, where there was no earlier restart."""
    site.patch(name, {"template": {"metadata": {"annotations": None}}})
    site.cluster.workloads[name].annotations = {"simulator/reverted": "yes"}


@pytest.mark.parametrize("reaction", ["pause", "undo", "scale to zero", "delete", "another object breaks"])
def test_what_people_do_about_a_failed_rollout_does_not_lift_the_halt(reaction):
    sim, staging, prod = two_waves(web(**RECREATE))
    sim.set_secret("api", "key", age=LONG_AGO)
    staging.deploy(app_class(["db", "api"]))
    sim.resync()
    assert sim.rotate("bad").outcome == "halted"

    {
        "pause": lambda: staging.patch("web", {"paused": True}),
        "undo": lambda: undo(staging),
        "scale to zero": lambda: staging.patch("web", {"replicas": 0}),
        "delete": lambda: staging.delete("web"),
        "another object breaks": lambda: setattr(sim.world.vault["api"][0], "enabled", False),
    }[reaction]()
    sim.wait(30)

    for _ in range(2):
        assert (sim.resync(prod, wait=False).outcome, untouched(prod)) == ("halted", True)
        sim.resync(staging, timeout=60)


def test_stopping_the_cluster_in_which_a_value_failed_does_not_lift_the_halt(stop):
    sim, staging, prod = two_waves()
    sim.rotate("bad", site=staging)
    stop(staging)

    assert (sim.resync(prod).verdict("Secret/s"), untouched(prod)) == (HALTED, True)
    assert (sim.rotate("good", site=prod).outcome, prod.values()) == ("done", {"good"})


def test_a_later_wave_keeps_a_stopped_clusters_halt_by_value_and_without_the_table(stop, granted):
    sim, staging, prod = two_waves(granted=granted)
    assert sim.rotate("bad").outcome == "halted"
    stop(staging)
    sim.world.table.clear()

    assert (sim.resync(prod).verdict("Secret/s"), untouched(prod)) == (HALTED, True)
    again = sim.rotate("bad", site=prod).result("Secret/s")
    assert (again.reason, "web in wave-1/shop failed" in again.message, untouched(prod)) == ("halted", True, True)
    assert (sim.rotate("good", site=prod).outcome, prod.values()) == ("done", {"good"})


def test_a_stopped_cluster_does_not_halt_a_value_on_which_it_had_recovered(stop):
    sim, staging, prod = two_waves(web(1))
    sim.rotate(site=staging, wait=False)
    fail_for_another_cause(sim, staging)
    sim.wait(60)
    assert sim.resync(staging).result("Deployment/web").objects[0].failed
    staging.patch("web", {"template": {"metadata": {"annotations": {specs.BROKEN: None}}}})
    sim.wait(60)
    sim.resync(staging)
    stop(staging)

    assert (sim.resync(prod).outcome, prod.values()) == ("done", {"two"})


def test_an_undo_before_we_saw_the_failure_halts_too():
    sim, staging, prod = two_waves(web(**RECREATE))
    sim.rotate("bad", wait=False)
    sim.wait(20)
    undo(staging)
    sim.wait(30)

    assert sim.resync(staging, dry_run=True).verdict("Deployment/web") == ("failed", "crash-loop")
    assert (sim.resync(prod, wait=False).outcome, untouched(prod)) == ("halted", True)


@pytest.mark.parametrize("loss", ["Secret deleted", "new key", "new key, closed window"])
def test_no_repair_carries_a_halted_value(loss):
    sim, _, prod = two_waves()
    sim.rotate("bad")
    if loss == "Secret deleted":
        prod.delete_secret()
    else:
        prod.deploy(app_class(secrets={"s": {"pw": "db", "copy": "db"}}), reader(env={"PW": "s/copy"}))
    if "window" in loss:
        sim.configure(each_cluster={"windows": "Sun 02:00-04:00 UTC"})

    sim.resync(prod, wait=False)

    assert "bad" not in (prod.secret() or {}).values()


def test_a_missing_secret_is_repaired_while_an_earlier_wave_is_merely_busy_but_a_new_key_waits_until_it_is_needed():
    sim, _, prod = two_waves()
    sim.set_secret("db", "two")
    prod.deploy(app_class(secrets={"s": {"pw": "db", "copy": "db"}}))
    sim.resync(prod, wait=False)
    assert untouched(prod)

    prod.deploy(reader(env={"PW": "s/copy"}))
    sim.resync(prod, wait=False)
    assert prod.secret() == {"pw": "one", "copy": "two"}
    prod.delete_secret()
    sim.resync(prod, wait=False)
    assert (prod.secret(), prod.restarts()) == ({"pw": "two", "copy": "two"}, 0)


def test_a_value_that_production_has_had_from_us_is_repaired_though_staging_crashes_on_it_later():
    sim, staging, prod = two_waves()
    sim.rotate()
    staging.deploy(web(**BROKEN))
    sim.wait(60)
    prod.delete_secret()

    sim.resync(prod)

    assert prod.secret() == {"pw": "two"}


def test_going_back_to_the_old_value_restarts_nothing_in_the_wave_that_never_left_it(granted):
    sim, staging, prod = two_waves(granted=granted, config={"waves": {"soak": "10s"}})
    sim.rotate("bad")

    assert (sim.rotate("one").outcome, staging.values(), untouched(prod)) == ("done", {"one"}, True)


def test_a_halt_ends_once_the_workload_has_run_on_the_value_for_a_while():
    sim, staging, prod = two_waves(web(1))
    staging.deploy(web(1, "other"))
    sim.rotate(wait=False)
    fail_for_another_cause(sim, staging)
    sim.wait(60)
    assert sim.resync().outcome == "halted"

    staging.patch("web", {"template": {"metadata": {"annotations": {specs.BROKEN: None, "release": "mended"}}}})
    sim.wait(4)
    assert sim.resync(prod, wait=False).verdict("Secret/s") == ("waiting", "earlier-wave")
    sim.resync()
    assert (sim.resync().outcome, prod.values()) == ("current", {"two"})
    assert [failure["cleared"] for failure in prod.page("whole.cluster")["failures"]] == [[f"{VAULT}/db"]]


def test_old_pods_that_drain_for_longer_than_the_deadline_halt_nothing():
    sim, _, prod = two_waves(config={"rollouts": {"deadline": "10s"}}, stop_delay=25)

    assert (sim.rotate().outcome, prod.values()) == ("done", {"two"})


def test_a_later_deploy_or_the_same_value_again_does_not_start_the_soak_again():
    sim, staging, prod = two_waves(config={"waves": {"soak": "1h"}})
    sim.rotate(site=staging)
    before = sim.resync(prod, dry_run=True).result("Secret/s")
    sim.wait(600)
    staging.deploy(web(image="next"))
    sim.rotate(site=staging)

    after = sim.resync(prod, dry_run=True).result("Secret/s")
    assert (after.state, after.reason, after.retry_at) == ("pending", "soaking", before.retry_at)
    sim.wait(2500)
    assert sim.resync(prod, dry_run=True).verdict("Secret/s") == ("waiting", "soaking")


def test_a_pod_that_is_ready_from_beyond_the_calendar_ends_no_pass_of_a_later_wave():
    sim, staging, prod = two_waves(config={"waves": {"soak": "1m"}})
    sim.rotate(site=staging, wait=False)
    sim.wait(30)
    for pod in staging.pods():
        pod.ready_changed = 250_000_000_000

    assert sim.resync(prod, wait=False).verdict("Secret/s") == ("pending", "soaking")


def test_a_workload_that_cannot_restart_holds_back_no_reader_and_no_wave():
    sim, staging, prod = two_waves()
    sim.set_secret("other", "x", age=LONG_AGO)
    staging.deploy(app_class(["other"], {}, "other"), web(1, "broken", mounts=["app", "other"]), reader())
    sim.world.vault["other"][0].enabled = False

    assert sim.rotate().verdict("Deployment/broken") == ("blocked", "object-disabled")
    assert (staging.values("reader"), prod.values()) == ({"two"}, {"two"})


def test_an_earlier_wave_that_waits_for_its_window_holds_the_later_one_until_then():
    sim, staging, prod = two_waves(web(annotations={"kv-reconciler/window": "Sun 02:00-04:00 UTC"}))

    ran = sim.rotate()

    held = ran.result("Secret/s", prod)
    assert (held.state, held.reason, held.retry_at) == (
        "pending",
        "earlier-wave",
        ran.result("Secret/s", staging).retry_at,
    )


def test_a_class_that_pins_an_older_version_does_not_ask_the_earlier_waves():
    sim, _, prod = two_waves()
    second = sim.set_secret("db", "two")
    sim.rotate("bad")
    prod.apply(app_class([{"objectName": "db", "objectVersion": second}]))

    assert (sim.resync(prod).outcome, prod.values()) == ("done", {"two"})
