"""A restart stops a serving pod only if its service can spare it. Each test counts the serving pods throughout."""

import pytest

from reconciler.planner.guard import budgets, members
from simulator import disruption, people
from simulator.promises import BrokenPromise
from simulator.simulation import evicted, operated, web
from tests.simulator.guarded import CONSENT, EVICT, NEEDS_CONSENT, RECREATE, VERIFIED, at_rest, stateful, turn_unready

GROUP, SET = "Pods/web.database", "StatefulSet/web"
PARALLEL = {"podManagementPolicy": "Parallel"}
NAMES = ("a", "b", "c")
ALL_THREE = {"matchExpressions": [{"key": "app", "operator": "In", "values": list(NAMES)}]}


def only(pod):
    return {"matchLabels": {disruption.POD_NAME: pod}}


@pytest.mark.parametrize("dead_for", [10, 3600])
@pytest.mark.parametrize("options", [{}, {"emergency": True, "force": True}], ids=["plain", "emergency"])
@pytest.mark.parametrize(
    ("workload", "target"),
    [
        (evicted(3, kind=operated), GROUP),
        (stateful(3, annotations=EVICT, spec=PARALLEL), SET),
        (stateful(3, spec=PARALLEL), SET),
    ],
    ids=["operator", "evicted-set", "patched-set"],
)
def test_no_second_member_goes_while_one_is_stuck_on_a_dead_node(fewest, workload, target, dead_for, options):
    sim, site = at_rest(workload)
    stuck = site.pods()[0]
    people.lose_node(sim.world, site.cluster, stuck, 10**6)
    sim.wait(dead_for)
    serving = fewest()

    result = sim.rotate(**options).result(target)

    assert (result.reason, stuck.name in result.message, serving()) == ("unready-pod", True, 2), result
    site.cluster.pods.remove(stuck)
    assert (sim.resync().outcome, site.values(), serving()) == ("done", {"two"}, 2)


@pytest.mark.parametrize("lost", [0, 1])
def test_an_operator_that_has_not_replaced_a_member_loses_no_second_one(fewest, lost):
    sim, site = at_rest(evicted(3, kind=operated))
    site.patch("web", {"paused": True})
    people.replace_pod(sim.world, site.cluster, site.pods()[lost])
    sim.wait(900)
    sim.resync()
    least = fewest()

    assert (sim.rotate().verdict("Pods/web.database"), least()) == (("blocked", "unready-pod"), 2)
    site.patch("web", {"paused": False})
    sim.wait(60)
    assert (sim.resync().outcome, site.values(), least()) == ("done", {"two"}, 2)


def test_an_operators_member_on_a_silent_node_costs_no_serving_pod(fewest):
    sim, site = at_rest(evicted(3, kind=operated))
    people.silence_node(sim.world, site.pods()[1])
    serving = fewest()

    sim.rotate()

    assert (site.evictions()[0], serving()) == ("web-1", 2)


@pytest.mark.parametrize("down", [0, 1])
@pytest.mark.parametrize("annotations", [{}, CONSENT], ids=["plain", "consenting"])
def test_a_parallel_set_waits_for_a_lower_pod_that_is_down_and_says_why(fewest, down, annotations):
    sim, site = at_rest(stateful(3, spec=PARALLEL, annotations=annotations))
    turn_unready(sim, site.pods()[down])
    sim.wait(60)
    serving = fewest()

    result = sim.rotate(wait=False).result(SET)

    assert (result.state, f"Pod web-{down} is not serving" in result.message) == ("waiting", True)
    assert (sim.resync().verdict(SET), site.restarts(), serving()) == (("blocked", "unready-pod"), 0, 2)
    site.pods()[down].ready = True
    assert (sim.resync().verdict(SET), serving()) == (VERIFIED, 2)


def test_a_parallel_set_waits_for_a_member_that_was_never_made(fewest):
    sim, site = at_rest(stateful(3, spec=PARALLEL, annotations={"kv-reconciler/preflight": "false"}))
    site.cluster.quota = 2
    site.cluster.pods.remove(site.pods()[0])
    serving = fewest()

    assert (sim.rotate().verdict(SET), serving()) == (("blocked", "unready-pod"), 2)


def test_a_parallel_set_whose_highest_pod_failed_on_our_value_takes_the_next(fewest):
    sim, site = at_rest(stateful(3, spec=PARALLEL))
    serving = fewest()
    sim.rotate("bad")

    assert (sim.rotate("good").verdict(SET), site.values(), serving()) == (VERIFIED, {"good"}, 2)


def test_the_referee_catches_a_guard_that_does_not_count_a_parallel_set(monkeypatch):
    sim, site = at_rest(stateful(3, spec=PARALLEL))
    turn_unready(sim, site.pods()[0])
    monkeypatch.setattr(members, "uncounted_gap", lambda _: None)

    with pytest.raises(BrokenPromise, match="down to 1 of 3"):
        sim.rotate()


def quorum(make=lambda name: stateful(1, name), limit=None, **settings):
    sim, site = at_rest(*map(make, NAMES), **settings)
    site.budget("quorum", ALL_THREE, **limit or {"maxUnavailable": 1})
    return sim, site


@pytest.mark.parametrize("limit", [{"maxUnavailable": 1}, {"minAvailable": 2}, {"maxUnavailable": 3}], ids=str)
@pytest.mark.parametrize(
    "make",
    [
        lambda name: stateful(1, name),
        lambda name: stateful(1, name, annotations=CONSENT),
        lambda name: web(1, name, spec=RECREATE),
        lambda name: evicted(1, name, kind=operated),
    ],
    ids=["sets", "consenting", "recreate", "operators"],
)
def test_workloads_under_one_budget_go_one_at_a_time(fewest, granted, make, limit):
    sim, site = quorum(make, limit, granted=granted)
    serving = fewest(*NAMES)

    ran = sim.rotate()

    assert (ran.outcome, [site.values(name) for name in NAMES], serving()) == ("done", [{"two"}] * 3, 2), ran


def test_they_do_so_across_runs_that_share_no_store(fewest):
    sim, site = quorum()
    serving = fewest(*NAMES)
    sim.set_secret("db", "two")

    for _ in range(60):
        sim.resync(wait=False)
        sim.wait(0.3)

    assert ([site.values(name) for name in NAMES], serving()) == ([{"two"}] * 3, 2)


@pytest.mark.parametrize("bad", ["bad", "mute"])
def test_a_bad_value_takes_one_of_them_down_and_a_good_one_mends_that_first(fewest, bad):
    sim, site = quorum()
    serving = fewest(*NAMES)

    sim.rotate(bad)

    assert [site.restarts(name) for name in NAMES] == [1, 0, 0]
    assert (sim.rotate("good").outcome, serving()) == ("done", 2)


def test_consent_costs_no_quorum(fewest):
    sim, site = quorum(lambda name: stateful(1, name, annotations={"kv-reconciler/restart": str(name != "c")}))
    turn_unready(sim, site.pods("c")[0])
    serving = fewest(*NAMES)

    ran = sim.rotate(emergency=True)

    assert (ran.verdict("StatefulSet/a"), serving()) == (("blocked", "disruption-budget"), 2)


@pytest.mark.parametrize(("room", "verdict", "floor"), [(1, ("blocked", "disruption-budget"), 9), (2, VERIFIED, 7)])
def test_a_shared_budget_must_have_room_for_every_pod_that_a_patch_stops(fewest, room, verdict, floor):
    two_at_once = {"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 2}}}
    sim, _ = quorum(lambda name: web(3, name, spec=two_at_once), {"maxUnavailable": room})
    serving = fewest(*NAMES)

    assert (sim.rotate().verdict("Deployment/a"), serving()) == (verdict, floor)


@pytest.mark.parametrize(("room", "verdict", "floor"), [(2, ("blocked", "disruption-budget"), 9), (3, VERIFIED, 6)])
def test_a_shared_budget_must_have_room_for_all_the_pods_of_a_workload_that_recreates(fewest, room, verdict, floor):
    sim, _ = quorum(lambda name: web(3, name, spec=RECREATE), {"maxUnavailable": room})
    serving = fewest(*NAMES)

    assert (sim.rotate().verdict("Deployment/a"), serving()) == (verdict, floor)


def test_a_budget_is_shared_with_workloads_that_use_no_secret(fewest):
    def member(name):
        return stateful(1, name, annotations=CONSENT) if name == "a" else stateful(1, name, env={}, mounts=())

    sim, site = quorum(member)
    turn_unready(sim, site.pods("c")[0])
    serving = fewest(*NAMES)

    assert (sim.rotate().verdict("StatefulSet/a"), serving()) == (("blocked", "disruption-budget"), 2)


def test_a_budget_shared_with_another_program_is_no_consent(fewest):
    sim, _ = quorum(lambda name: stateful(1, name, image=f"example.invalid/{name}:1"))
    serving = fewest(*NAMES)

    assert (sim.rotate().verdict("StatefulSet/a"), serving()) == (NEEDS_CONSENT, 3)


def test_the_referee_catches_a_guard_that_ignores_a_shared_budget(monkeypatch):
    sim, _ = quorum()
    monkeypatch.setattr(budgets, "_is_shared", lambda *_: False)

    with pytest.raises(BrokenPromise, match="under budget quorum"):
        sim.rotate()


@pytest.mark.parametrize("primary", ["web-2", "web-1", "web-0"])
@pytest.mark.parametrize("protection", ["budget", "two budgets", "webhook"])
def test_a_protected_primary_is_reported_and_its_standbys_are_fresh(fewest, primary, protection):
    sim, site = at_rest(evicted(3, kind=operated))
    if protection == "webhook":
        site.cluster.guarded = [primary]
    else:
        site.budget("primary", only(primary), minAvailable=int(protection == "budget"))
    if protection == "two budgets":
        site.budget("all", {"matchLabels": {"app": "web"}}, maxUnavailable=1)
    serving, began = fewest(), sim.world.now

    result = sim.rotate().result(GROUP)

    assert (result.state, primary in result.message, sim.world.now - began < 120) == ("blocked", True, True), result
    assert ([pod.name for pod in site.pods() if pod.received["env:s/pw"] == "one"], serving()) == ([primary], 2)


def test_a_webhook_that_refuses_every_eviction_is_named_at_once_and_holds_no_wave(fewest):
    sim, site = at_rest(evicted(3, kind=operated), waves=2)
    site.cluster.guarded = [pod.name for pod in site.pods()]
    serving, began = fewest(), sim.world.now

    result = sim.rotate().result(GROUP, site)

    assert (result.state, result.reason, disruption.WEBHOOK in result.message) == ("blocked", "cannot-evict", True)
    assert (serving(), sim.sites[1].values(), sim.world.now - began < 120) == (3, {"two"}, True)


@pytest.mark.parametrize("bad", ["bad", "mute"])
@pytest.mark.parametrize("replicas", [1, 2, 3])
def test_a_surge_pod_that_failed_on_a_bad_value_is_evicted_first_for_the_good_one(fewest, bad, replicas):
    sim, site = at_rest(evicted(replicas))
    serving = fewest()
    sim.set_secret("db", bad)
    site.edit_secret(bad)
    site.deploy(evicted(replicas, image="example.invalid/app:2"))
    sim.wait(700)
    surge = site.pods()[-1]

    ran = sim.rotate("good")

    assert (site.evictions()[:1], site.values(), serving()) == ([surge.name], {"good"}, replicas), ran


DRAINS = {"pod_spec": {"terminationGracePeriodSeconds": 7200}}


@pytest.mark.parametrize("driver", ["1.5", "1.6"])
@pytest.mark.parametrize(
    ("workload", "floor"), [(web(2, **DRAINS), 2), (web(4, **DRAINS), 3), (evicted(2, **DRAINS), 1)]
)
def test_a_second_rotation_does_not_wait_for_old_pods_to_drain(fewest, driver, workload, floor):
    sim, site = at_rest(workload, driver=driver)
    serving = fewest()

    for value in ("two", "three"):
        ran = sim.rotate(value, timeout=90)
        assert (site.values(), "pods-terminating" in ran.result("Deployment/web").message) == ({value}, True), ran

    assert serving() == floor


@pytest.mark.parametrize("first", [web(2, "a", **DRAINS), evicted(2, "a", **DRAINS)], ids=["patched", "evicted"])
def test_a_workload_that_only_drains_holds_no_slot_and_no_later_wave(fewest, first):
    sim, site = at_rest(first, web(), config={"rollouts": {"per_cluster": 1}}, waves=2)
    serving = fewest()

    sim.rotate(timeout=200)

    assert (site.values(), sim.sites[1].values(), serving()) == ({"two"}, {"two"}, 2)


def test_recreate_waits_for_a_draining_pod_since_its_replacement_would(fewest):
    sim, site = at_rest(web(2, spec=RECREATE, annotations=CONSENT, **DRAINS))
    site.replace_pod()
    serving = fewest()

    assert (sim.rotate(wait=False).verdict("Deployment/web"), serving()) == (("waiting", "pods-terminating"), 2)
