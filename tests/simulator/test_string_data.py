"""A server-side apply of `stringData` changes a key's bytes, and takes it from none of its owners."""

import pytest

from reconciler.model.requests import Trigger
from simulator import people
from simulator.other_sources import EVERY_SOURCE, STORE, external, following
from simulator.simulation import Simulation, app_class, reader, web
from simulator.state import VAULT
from tests.simulator.test_copies import NEW, OLD, copier, copy, listed

FRESH = ("current", "verified")


def start(*manifests, **settings):
    sim = Simulation(**settings)
    sim.world.vault["db"][0].value = OLD
    return sim.deploy(*manifests)


def apply_text(sim, name, **texts):
    people.apply_text(sim.world, sim.sites[0].cluster, name, texts)


@pytest.mark.parametrize("later", [0, 90])
@pytest.mark.parametrize("trigger", [Trigger.HEAL, Trigger.SWEEP])
def test_a_hand_edit_of_a_sealed_secret_is_repaired_and_its_reader_restarted_once(granted, trigger, later):
    sim = start(app_class(), web(1, env={}), reader(), granted=granted).proven()
    (site,) = sim.sites
    apply_text(sim, "s", pw="typed by hand")
    site.replace_pod("reader")
    sim.wait(later)

    sim.resync(trigger=trigger)
    sim.wait(120)

    assert (sim.resync().outcome, site.values("reader"), site.restarts("reader")) == ("current", {OLD}, 1)


def test_an_edit_that_is_undone_leaves_a_reader_from_between_unproven():
    sim = start(app_class(), web(1, env={}), reader()).proven()
    apply_text(sim, "s", pw="typed by hand")
    sim.sites[0].replace_pod("reader")
    sim.wait(90)
    apply_text(sim, "s", pw=OLD)

    sim.resync()

    assert (sim.sites[0].values("reader"), sim.sites[0].restarts("reader")) == ({OLD}, 1)


def test_to_apply_the_same_text_again_restarts_nothing_more():
    sim = start(app_class(), web(1, env={}), reader()).proven()
    apply_text(sim, "s", pw="typed by hand")
    restarts = []
    for _ in range(3):
        apply_text(sim, "s", pw=OLD)
        assert sim.resync().outcome in ("current", "done")
        restarts.append(sim.sites[0].restarts("reader"))
        sim.wait(120)

    assert restarts == [1, 1, 1]


def test_a_hand_edit_is_not_taken_for_the_operators_sync():
    sim = start(STORE, external(), reader(env={"PW": "e/pw"}), config=EVERY_SOURCE, granted=False).proven()
    sim.sites[0].cluster.operator_runs = False
    apply_text(sim, "e", pw="typed by hand")

    assert sim.resync().verdict("Secret/e")[0] not in FRESH


def with_follower():
    sim = start(following(f"pw={VAULT}/db", OLD), reader(env={"PW": "f/pw"}))
    sim.sites[0].cluster.copier_runs = False
    return sim.proven()


def test_the_readers_of_a_follower_restart_for_each_new_text():
    sim = with_follower()
    for number, value in enumerate([NEW, "a third value"], 1):
        sim.set_secret("db", value)
        apply_text(sim, "f", pw=value)
        sim.wait(90)
        sim.event()
        assert (sim.sites[0].values("reader", "env:f/pw"), sim.sites[0].restarts("reader")) == ({value}, number)


def test_a_void_seal_stays_void_when_the_applier_lets_go():
    sim = with_follower()
    apply_text(sim, "f", pw="typed by hand")
    sim.resync()
    apply_text(sim, "f")

    assert sim.resync().verdict("Secret/f")[0] not in FRESH


@pytest.mark.parametrize("only_text", [False, True])
def test_verify_holds_the_reader_of_a_plain_copy_until_it_is_newer_than_the_apply(only_text):
    sim = start(app_class(), web(2), defaults=True)
    if only_text:
        apply_text(sim, "copy", pw=OLD)
    else:
        sim.deploy(copy(OLD))
    sim.wait(600)
    sim.deploy(copier()).rotate(NEW)
    apply_text(sim, "copy", pw=NEW)
    sim.wait(120)
    assert listed(sim) == ["copier"]

    sim.sites[0].replace_pod("copier")
    sim.wait(120)
    assert listed(sim) == []
