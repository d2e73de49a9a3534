"""A member that is removed from an extracted object leaves its Secret, and stays in the pods that have read it."""

import json

import pytest

from simulator.other_sources import EVERY_SOURCE, OFFER, STORE, copy_of, external
from simulator.simulation import Simulation, reader
from tests.simulator.test_copies import listed

KEPT = {"user": "application", "pw": "password-1"}
BEFORE, AFTER = json.dumps(KEPT | {"legacy": "leaked-token"}), json.dumps(KEPT)
EXTRACTING = external({}, dataFrom=[{"extract": {"key": "db"}}], annotations=OFFER)
FRESH = ("current", "verified")


def whole(name="whole", secret="e", **options):
    return reader(name, env={}, env_from=secret, **options)


def start(*workloads, source=EXTRACTING, **options):
    sim = Simulation(config=EVERY_SOURCE, **options)
    sim.world.vault["db"][0].value = BEFORE
    sim.set_secret("api", "key", age=3600)
    return sim.deploy(STORE, source, copy_of("e")).deploy(*workloads), sim.sites[0]


@pytest.mark.parametrize("secret", ["e", "c"], ids=["the Secret", "its copy"])
def test_a_reader_of_the_whole_secret_restarts_once_and_a_reader_of_another_key_does_not(granted, secret):
    sim, site = start(whole(secret=secret), reader(env={"PW": f"{secret}/pw"}), granted=granted, sync_takes=10)
    sim.proven()

    assert sim.rotate(AFTER).verdict("Deployment/whole") == ("verified", "restarted")
    sim.wait(900)
    assert (sim.resync().outcome, site.values("whole", f"env:{secret}/legacy")) == ("current", {None})
    assert (site.restarts("whole"), site.restarts("reader")) == (1, 0)


def test_a_pod_that_requires_the_key_is_reported_and_left_running():
    sim, site = start(reader(env={"TOKEN": "e/legacy"}))
    sim.proven()

    assert sim.rotate(AFTER).verdict("Deployment/reader") == ("blocked", "key-missing")
    assert (site.restarts("reader"), [pod.ready for pod in site.pods("reader")]) == (0, [True])


def test_verify_holds_a_reader_that_may_not_be_restarted():
    sim, site = start(whole(annotations={"kv-reconciler/restart": "false"}))
    sim.proven()

    assert sim.rotate(AFTER).verdict("Deployment/whole")[0] not in FRESH
    sim.wait(900)
    assert listed(sim) == ["whole"]
    site.replace_pod("whole")
    assert listed(sim) == []


def test_a_copy_is_behind_while_it_has_the_key():
    sim, site = start(whole(secret="c"))
    sim.proven()
    site.cluster.copier_runs = False

    ran = sim.rotate(AFTER)
    assert (ran.verdict("Secret/c"), site.restarts("whole")) == (("pending", "not-synced"), 0)
    assert ran.verdict("Deployment/whole")[0] not in FRESH

    site.cluster.copier_runs = True
    sim.wait(60)
    sim.resync()
    assert (site.values("whole", "env:c/legacy"), site.restarts("whole")) == ({None}, 1)


def test_the_last_member_counts_too():
    sim, site = start(whole(), source=external({"api": "api"}, dataFrom=[{"extract": {"key": "db"}}]))
    sim.proven().rotate("{}")

    assert (site.secret("e"), site.values("whole", "env:e/legacy")) == ({"api": "key"}, {None})


def test_a_lost_journal_does_not_hide_the_removal():
    sim, site = start(whole())
    sim.proven()
    site.patch("whole", {"paused": True})
    sim.rotate(AFTER)
    site.lose_journal()
    site.patch("whole", {"paused": False})
    sim.wait(900)

    sim.resync()
    assert (site.values("whole", "env:e/legacy"), site.restarts("whole")) == ({None}, 1)


@pytest.mark.parametrize("installed", [True, False])
def test_a_new_version_with_the_same_members_restarts_nothing(granted, installed):
    sim, site = start(granted=granted)
    sim.wait(600)
    sim.deploy(whole()).wait(600)
    if installed:
        sim.resync()

    sim.rotate(BEFORE)
    sim.wait(900)

    assert (sim.resync().outcome, site.restarts("whole")) == ("current", 0)


def test_a_key_that_an_edit_drops_restarts_nothing_as_with_a_class():
    sim, site = start(whole(), source=external({"pw": "db", "twin": "db"}))
    sim.proven().deploy(external())

    assert (sim.resync().outcome, list(site.secret("e")), site.restarts("whole")) == ("current", ["pw"], 0)
