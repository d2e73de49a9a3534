"""A halt lasts whatever people do about the failure, and falls only on the value that caused it."""

import math

import pytest

from sandbox import manifests
from simulator import people, specs
from simulator.simulation import LONG_AGO, Simulation, app_class, reader, web
from tests.simulator.test_gates import (
    HALTED,
    NO_PROBE,
    RECREATE,
    fail_for_another_cause,
    override,
    two_waves,
    untouched,
)

DRIVERS = [{"driver": "1.5", "polling": True}, {"driver": "1.6", "polling": True}]


def react(sim, staging, reaction):
    sim.set_secret("api", "key", age=LONG_AGO)
    if reaction == "pin the old version":
        staging.deploy(app_class([{"objectName": "db", "objectVersion": sim.world.vault["db"][0].id}]))
    elif reaction == "drop the object":
        staging.deploy(app_class(["api"], {"s": {"pw": "api"}}))
    else:
        staging.delete("web")
    if reaction in ("uninstall", "make the class again"):
        del staging.cluster.classes["app"]
    if reaction == "make the class again":
        staging.deploy(app_class())
    sim.resync(staging)


REACTIONS = ["pin the old version", "drop the object", "delete the workload", "uninstall", "make the class again"]


@pytest.mark.parametrize("reaction", REACTIONS)
def test_a_halt_holds_by_value_once_the_earlier_wave_has_stopped_using_the_object(granted, reaction):
    sim, staging, prod = two_waves(web(**RECREATE), granted)
    assert sim.rotate("bad").outcome == "halted"

    react(sim, staging, reaction)

    assert sim.resync(prod).verdict("Secret/s") == sim.rotate("bad").verdict("Secret/s", prod) == HALTED
    assert untouched(prod)
    assert (sim.rotate("good", site=prod).outcome, prod.values()) == ("done", {"good"})


@pytest.mark.parametrize("reaction", REACTIONS)
def test_the_app_keeps_a_halt_for_a_later_wave_that_has_not_asked_yet(stop, reaction):
    sim, staging, prod = two_waves(web(**RECREATE))
    sim.rotate("bad", site=staging)

    react(sim, staging, reaction)

    assert (sim.resync(prod).verdict("Secret/s"), untouched(prod)) == (HALTED, True)


def test_a_halted_value_is_known_again_after_a_second_one(stop):
    sim, staging, prod = two_waves()
    assert [sim.rotate(value).outcome for value in ("bad", "bad again")] == ["halted"] * 2
    stop(staging)

    assert (sim.rotate("bad", site=prod).outcome, untouched(prod)) == ("halted", True)


def test_a_stopped_cluster_that_never_had_the_value_keeps_no_halt_alive(stop):
    sim = Simulation(waves=3).deploy(app_class(), web(1))
    dev, staging, prod = sim.sites
    sim.resync()
    stop(dev)
    sim.rotate(site=staging, wait=False)
    fail_for_another_cause(sim, staging)
    sim.wait(60)
    sim.resync(staging)
    assert sim.resync(prod).outcome == "halted"

    staging.patch("web", {"template": {"metadata": {"annotations": {specs.BROKEN: None}}}})
    sim.wait(60)

    assert (sim.resync(prod).outcome, prod.values()) == ("done", {"two"})


def test_a_workload_that_may_be_down_on_the_value_is_not_outvoted_by_one_that_cannot_fail():
    sim, staging, prod = two_waves(web(1, env={}, **NO_PROBE), driver="1.6")
    staging.deploy(reader(**RECREATE))
    sim.resync()
    sim.set_secret("db", "mute")
    staging.deploy(web(1, env={}, image="next", **NO_PROBE))
    staging.deploy(reader(image="next", **RECREATE))
    staging.deploy(web(1, env={}, image="third", **NO_PROBE))
    sim.wait(700)

    ran = sim.event(timeout=100)

    assert (ran.verdict("Deployment/reader")[0], untouched(prod)) == ("failed", True)
    assert "Deployment reader" in ran.result("Secret/s", prod).message


def test_a_soak_does_not_end_while_the_pods_are_unready():
    sim, staging, prod = two_waves(config={"waves": {"soak": "5m"}})
    sim.rotate(site=staging, timeout=60)
    sim.wait(60)
    for pod in staging.pods():
        pod.ready, pod.ready_changed, pod.due = False, sim.world.now, math.inf

    sim.resync(timeout=400)

    assert untouched(prod)


@pytest.mark.parametrize("kind", [manifests.deployment, manifests.stateful_set])
def test_curing_one_object_does_not_blame_another(kind):
    sim, staging, prod = two_waves(web(kind=kind), may_evict=False, config={"waves": {"soak": "10m"}})
    sim.set_secret("api", "key", age=LONG_AGO)
    staging.deploy(app_class(["db", "api"]))
    sim.resync()
    sim.rotate(site=staging, timeout=60)
    sim.wait(600)
    sim.rotate("bad", "api", site=staging)
    sim.rotate("fine", "api", site=staging, wait=False)

    assert sim.resync(prod, wait=False).verdict("Secret/s") == ("verified", "secret-updated")


def test_a_container_that_restarts_onto_the_good_value_does_not_blame_it_for_the_crashes_before():
    sim, staging, prod = two_waves(web(1))
    staging.deploy(reader(**RECREATE))
    sim.rotate("bad", timeout=200)
    staging.replace_pod("reader")
    sim.wait(60)
    staging.apply(reader(**RECREATE, annotations={"kv-reconciler/restart": "false"}))
    outcomes = {sim.rotate("good").outcome}

    for _ in range(25):
        sim.wait(20)
        outcomes.add(sim.resync(wait=False).outcome)

    assert ("halted" in outcomes, staging.values("reader"), prod.values()) == (False, {"good"}, {"good"})


@pytest.mark.parametrize("cluster", DRIVERS, ids=["1.5", "1.6"])
@pytest.mark.parametrize("uses", [{}, {"env": {}}], ids=["environment", "files"])
def test_a_good_value_that_polling_brings_to_crashing_pods_is_not_halted(cluster, uses):
    sim, _, prod = two_waves(web(**uses), **cluster)
    sim.rotate("bad")
    sim.set_secret("db", "good")
    sim.wait(200)

    assert sim.event().outcome != "halted"
    sim.wait(300)
    sim.resync(force=True)
    assert prod.values() == {"good"}


def test_a_pod_on_a_silent_node_halts_nothing():
    sim, staging, prod = two_waves(config={"waves": {"soak": "1h"}})
    sim.rotate(site=staging)
    people.silence_node(sim.world, staging.pods()[0])
    sim.wait(700)

    assert sim.resync(prod, wait=False).verdict("Secret/s") == ("pending", "soaking")


def test_a_reader_that_is_scaled_to_zero_does_not_keep_a_workload_down():
    sim, _, prod = two_waves(web(kind=manifests.stateful_set), may_evict=False)
    prod.deploy(web(1), web(0, "idle", mounts=()))
    sim.rotate("bad")
    prod.replace_pod()

    sim.rotate("good", timeout=120)

    assert (prod.secret(), [pod.ready for pod in prod.pods()]) == ({"pw": "good"}, [True])


def test_a_failed_value_that_comes_back_stops_no_serving_pod_unless_it_is_forced(granted):
    sim, staging, prod = two_waves(web(**RECREATE), granted)
    for value in ("bad", "good"):
        sim.rotate(value)

    ran = sim.rotate("bad")

    assert (ran.verdict("Deployment/web", staging), ran.outcome) == (HALTED, "halted")
    assert (staging.secret(), staging.values(), prod.values()) == ({"pw": "good"}, {"good"}, {"good"})
    sim.resync(force=True)
    assert (staging.values(), prod.values()) == ({"bad"}, {"good"})


def test_a_value_on_which_one_pod_failed_and_has_since_served_is_rolled_out():
    sim = Simulation().deploy(app_class(), web(env={}, **RECREATE))
    (site,) = sim.sites
    sim.set_secret("db", "two")
    site.replace_pod()
    pod = site.pods()[-1]
    pod.ready, pod.ready_changed, pod.due = False, sim.world.now, math.inf
    sim.wait(700)
    sim.configure(each_cluster={"windows": "Sun 02:00-04:00 UTC"})
    assert sim.resync(wait=False).result("Deployment/web").objects[0].failed
    pod.ready, pod.ready_changed = True, sim.world.now
    sim.wait(60)

    assert (sim.resync(now=True).outcome, site.values("web", "file:app/db")) == ("done", {"two"})


def test_an_earlier_proof_by_a_neighbour_of_the_workload_that_failed_ends_no_halt(stop):
    sim, staging, prod = two_waves(web(**RECREATE))
    staging.deploy(app_class(name="other", secrets={}), web(1, "side", mounts="other", env={}, **NO_PROBE))
    assert sim.rotate("mute").outcome == "halted"

    react(sim, staging, "uninstall")

    assert (sim.resync(prod).outcome, untouched(prod)) == ("halted", True)


def test_a_value_that_was_let_through_is_not_halted_again_when_it_comes_back():
    sim, staging, prod = two_waves(web(1))
    sim.rotate(site=staging, wait=False)
    fail_for_another_cause(sim, staging)
    sim.wait(60)
    assert sim.resync(prod).outcome == "halted"
    override(sim, sim.world.vault["db"][-1].id)
    react(sim, staging, "uninstall")
    sim.rotate("three")

    assert (sim.rotate("two").outcome, prod.values()) == ("done", {"two"})


def test_a_crash_on_a_value_that_was_put_back_for_a_moment_is_not_blamed_on_the_good_one():
    sim, staging, prod = two_waves(web(1))
    staging.deploy(reader(**RECREATE))
    sim.rotate("bad", timeout=200)
    staging.replace_pod("reader")
    sim.wait(60)
    staging.apply(reader(**RECREATE, annotations={"kv-reconciler/restart": "false"}))
    (pod,) = staging.pods("reader")
    sim.wait(pod.due - sim.world.now + 2)
    sim.rotate("good", site=staging)
    sim.wait(pod.due - sim.world.now - 0.1)
    staging.edit_secret("bad")
    sim.wait(1.2)
    staging.edit_secret("good")
    sim.wait(pod.due - sim.world.now + 5)
    assert (pod.crashed_with, staging.values("reader")) == (["bad"], {"good"})

    assert (sim.resync().result("Secret/s", prod).state, prod.values()) == ("verified", {"good"})


def crashing_on_two_values(db, api):
    """A pod of the first wave was replaced after both objects changed, and `db` has been put right since."""
    both = app_class(["db", "api"], {})
    sim = Simulation(waves=2)
    sim.set_secret("api", "key", age=LONG_AGO)
    staging, prod = sim.deploy(both, web(env={})).sites
    sim.resync()
    sim.set_secret("db", db)
    sim.set_secret("api", api)
    staging.replace_pod()
    sim.wait(30)
    sim.set_secret("db", "good")
    return sim, staging, prod


def test_a_crash_on_an_untried_version_of_one_object_is_not_blamed_on_another():
    sim, staging, prod = crashing_on_two_values(db="bad", api="new key")

    assert sim.resync().outcome == "done"
    assert staging.values("web", "file:app/api") == prod.values("web", "file:app/api") == {"new key"}


def test_a_bad_value_beside_an_untried_version_is_halted_once_it_has_been_tried_without_it():
    sim, _, prod = crashing_on_two_values(db="two", api="bad key")

    assert sim.resync().outcome == "halted"
    assert prod.values("web", "file:app/api") == {"key"}


@pytest.mark.parametrize("kind", [manifests.deployment, manifests.stateful_set])
def test_a_new_pod_that_stays_unready_on_a_value_that_was_put_back_for_a_moment_is_replaced(kind):
    sim = Simulation().deploy(app_class(), web(1, kind=kind))
    (site,) = sim.sites
    sim.rotate("good", wait=False)
    site.edit_secret("mute")
    sim.wait(40)
    assert "mute" in site.values()

    sim.resync(timeout=1800)

    assert (site.values(), [pod.ready for pod in site.pods()]) == ({"good"}, [True])
