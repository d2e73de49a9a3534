"""The core of the job, against both drivers, with their polling on and off, and from both sources."""

import pytest

from sandbox import manifests
from simulator.simulation import Simulation, app_class, reader, web


@pytest.mark.parametrize("polling", [False, True], ids=["still", "polling"])
@pytest.mark.parametrize("driver", ["1.5", "1.6"])
def test_a_rotation_reaches_every_kind_of_workload_once(granted, driver, polling):
    sim = Simulation(granted=granted, driver=driver, polling=polling)
    (site,) = sim.deploy(app_class(), web(), web(2, "db", manifests.stateful_set), reader()).sites
    names, secret = ("web", "db", "reader"), site.cluster.secrets["s"].uid

    ran = sim.rotate()

    for target in ("Deployment/web", "StatefulSet/db", "Deployment/reader"):
        assert ran.verdict(target) == ("verified", "restarted"), ran
    assert (ran.outcome, site.values(where="file:app/db"), site.cluster.secrets["s"].uid) == ("done", {"two"}, secret)
    assert sim.event().outcome == "current"
    assert [(site.values(name), site.restarts(name)) for name in names] == [({"two"}, 1)] * 3
    assert list(site.cluster.classes) == ["app"]


def test_rewriting_a_secret_that_keeps_being_reverted_does_not_prolong_the_wait_for_a_hung_rollout():
    sim = Simulation(driver="1.6").deploy(app_class(), web(1))
    (site,) = sim.sites
    sim.resync()
    site.cluster.denied = ["default"]
    site.deploy(web(1, image="next"))

    assert sim.rotate(timeout=3000).verdict("Deployment/web") == ("failed", "deadline")
