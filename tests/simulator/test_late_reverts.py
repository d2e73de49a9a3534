"""A Secret that we have repaired is disturbed again while the pass waits to restart its readers."""

import pytest

from simulator import product
from simulator.simulation import Simulation, app_class, reader, web


@pytest.mark.parametrize("undone", [False, True], ids=["left wrong", "put right by someone else"])
def test_no_restart_is_spent_on_pods_that_could_not_be_proven(monkeypatch, undone):
    sim = Simulation().deploy(app_class(), web(1, env={}), reader()).proven()
    (site,), sleep = sim.sites, product._Clock.sleep
    site.edit_secret("typed by hand")
    site.replace_pod("reader")
    sim.wait(30)

    def disturb_once(clock, seconds):
        monkeypatch.setattr(product._Clock, "sleep", sleep)
        site.edit_secret("typed again")
        if undone:
            site.edit_secret("one")
        sleep(clock, seconds)

    monkeypatch.setattr(product._Clock, "sleep", disturb_once)

    assert sim.resync(wait=False).verdict("Deployment/reader") == ("waiting", "settling")
    assert (sim.resync().outcome, site.values("reader"), site.restarts("reader")) == ("done", {"one"}, 1)
