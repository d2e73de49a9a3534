"""A pod that nothing would replace is never restarted, so its result says what its owner can do."""

from sandbox import manifests
from simulator.simulation import Simulation, app_class, web
from tests.simulator.stories import CLOSED_WINDOW


def test_a_bare_pod_is_told_to_wait_for_its_secret():
    sim = Simulation().deploy(app_class(), web(1, annotations=CLOSED_WINDOW), manifests.pod("bare", env={"PW": "s/pw"}))

    assert "Wait until Secret s has the new value" in sim.rotate().result("Pod/bare").message
    assert sim.sites[0].secret() == {"pw": "one"}
