"""Which probes a rotation needs, and what one that fails holds back."""

import pytest

from sandbox import manifests
from simulator.simulation import Simulation, app_class, reader, web

FAILED = ("blocked", "probe-failed")


def probing(*objects):
    sim = Simulation(granted=False).deploy(app_class(), *objects)
    return sim, sim.sites[0]


def test_each_service_account_is_probed_and_only_the_one_without_access_stays():
    sim, site = probing(web(), web(1, "former", service_account="gone"))
    site.cluster.denied = ["gone"]

    ran = sim.rotate()

    assert (ran.verdict("Deployment/former"), site.restarts("former")) == (FAILED, 0), ran
    assert (ran.verdict("Deployment/web")[0], site.values()) == ("verified", {"two"})
    pods = [body for *_, body in sim.writes if body and body.get("kind") == "Pod"]
    assert sorted(each["spec"]["serviceAccountName"] for each in pods) == ["default", "gone"]


def test_a_workload_whose_probe_fails_holds_back_no_reader():
    sim, site = probing(web(1), reader(), web(1, "lost", service_account="gone"))
    site.cluster.denied = ["gone"]

    assert (sim.rotate().verdict("Deployment/lost"), site.values("reader")) == (FAILED, {"two"})


@pytest.mark.parametrize(
    "workload",
    [web(1, kind=manifests.stateful_set), web(spec={"strategy": {"type": "Recreate"}})],
    ids=["StatefulSet", "Recreate"],
)
def test_even_under_a_grant_a_workload_that_stops_first_is_probed(workload):
    sim = Simulation().deploy(app_class(), workload)
    (site,) = sim.sites
    running = [pod.uid for pod in site.pods()]
    site.cluster.denied = ["default"]

    assert sim.rotate().verdict(f"{workload['kind']}/web") == FAILED
    assert (site.secret(), [pod.uid for pod in site.pods()]) == ({"pw": "one"}, running)


def test_a_secret_of_two_classes_is_fetched_through_the_one_that_is_mounted():
    sim, site = probing(app_class(name="next"), web(1, mounts="next"))

    assert (sim.rotate().outcome, site.values()) == ("done", {"two"})


def test_the_same_value_restarts_no_workload_of_two_classes_that_share_a_secret():
    sim, site = probing(web(1), app_class(name="b"), web(1, "b", mounts="b"))
    sim.resync()

    assert sim.rotate("one").outcome == "current"
    assert [(site.values(name), site.restarts(name)) for name in ("web", "b")] == [({"one"}, 0)] * 2
