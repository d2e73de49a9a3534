"""A value inside something else: escaped, in another vault object, or as one member of a document."""

import json

import pytest

from simulator.other_sources import STORE, external
from simulator.simulation import Simulation, app_class, web
from tests.simulator.test_copies import A_MINUTE, NEW, OLD, copier, copy, listed, rotated, verify

LEFT_ALONE = {"kv-reconciler/restart": "false"}
SYNCED = app_class(["url"], {"t": {"url": "url"}}, "other")
FILES_ONLY = app_class(["url"], {}, "plain")


def url(password):
    return f"postgres://app:{password}@db"


def mounting(provider, name="files"):
    return web(1, name, mounts=provider, env={}, annotations=LEFT_ALONE)


def embedding(*objects, **settings):
    sim = Simulation(**settings)
    sim.world.vault["db"][0].value = OLD
    sim.set_secret("url", url(OLD), age=3600)
    return sim.deploy(app_class(), web(1), *objects)


def shop():
    return web(1, "shop", mounts="other", env={"URL": "t/url"})


def replace(sim, name, site=0):
    sim.wait(A_MINUTE)
    sim.sites[site].replace_pod(name)


@pytest.mark.parametrize("text", [r'{"key":"leaked/pass\u002Bword"}', "https://db/?sig=leaked%2fpass%2bword"])
def test_an_escaped_copy_holds_the_value(text):
    assert listed(rotated(copy(text), copier())) == ["copier", "copy"]


@pytest.mark.parametrize("provider", ["other", "plain"])
def test_a_mount_of_an_object_that_embeds_it_holds_until_its_pod_is_replaced(granted, provider):
    sim = embedding(SYNCED, FILES_ONLY, shop(), mounting(provider), granted=granted).proven()
    sim.rotate(NEW)
    assert listed(sim) == ["files", "shop", "t"]

    sim.rotate(url(NEW), "url")
    assert listed(sim) == ["files"]
    replace(sim, "files")
    assert verify(sim).outcome == "clear"


def test_one_clusters_secret_speaks_for_the_mounts_in_another():
    sim = embedding(waves=2)
    sim.sites[0].deploy(FILES_ONLY, mounting("plain"))
    sim.sites[1].deploy(SYNCED, shop())
    sim.proven().rotate(NEW)
    sim.rotate(url(NEW), "url")

    assert listed(sim) == ["files"]


def test_an_external_secret_shows_such_an_object_too():
    sim = embedding(STORE, external({"url": "url"}), FILES_ONLY, mounting("plain")).proven()
    sim.rotate(NEW)
    sim.rotate(url(NEW), "url")
    sim.deploy(external({"url": "url"}, annotations={"force-sync": "1"}))
    assert listed(sim) == ["files"]

    replace(sim, "files")
    assert verify(sim).outcome == "clear"


def test_such_an_object_is_remembered_when_it_stops_embedding_the_value():
    sim = embedding(SYNCED, mounting("other")).proven()
    sim.rotate(NEW)
    verify(sim)
    sim.rotate("postgres://app@db", "url")
    assert listed(sim) == ["files"]

    replace(sim, "files")
    assert verify(sim).outcome == "clear"


@pytest.mark.parametrize("how", ["pins", "drops"])
def test_a_class_that_pins_or_drops_such_an_object_does_not_clear_its_mounts(how):
    sim = embedding(SYNCED, FILES_ONLY, shop(), mounting("plain")).proven()
    pin = {"objectName": "url", "objectVersion": sim.world.vault["url"][0].id}
    sim.set_secret("api", "unrelated-value", age=3600)
    sim.deploy(app_class([pin if how == "pins" else "api"], {}, "plain")).rotate(NEW)
    sim.rotate(url(NEW), "url")
    if how == "pins":
        replace(sim, "files")

    assert listed(sim) == ["files"]


def test_a_stale_mount_of_its_neighbour_in_the_class_holds_nothing():
    both = app_class(["url", "api"], {"t": {"url": "url", "api": "api"}}, "other")
    sim = embedding()
    sim.set_secret("api", "unrelated-value", age=3600)
    sim.deploy(both, shop(), app_class(["api"], {}, "plain"), mounting("plain")).proven().rotate(NEW)
    sim.rotate(url(NEW), "url")
    sim.rotate("another-value", "api")

    assert verify(sim).outcome == "clear"


def test_the_evidence_says_that_an_object_which_fills_no_secret_is_not_seen():
    assert any("no other vault object" in limit for limit in verify(rotated()).limits)


@pytest.mark.parametrize("later_turns", [0, 1, 2])
def test_the_reader_of_one_member_needs_proof_however_often_another_has_changed_since(later_turns):
    def document(primary, turn):
        return json.dumps({"user": "application", "primary": primary, "secondary": f"secondary-{turn}"})

    sim = Simulation()
    sim.world.vault["db"][0].value = document(OLD, 0)
    named = copy("application", "copy-user"), web(1, "named", mounts=(), env={"USER": "copy-user/pw"})
    sim.deploy(app_class(), web(1), copy(OLD), copier(), *named).wait(A_MINUTE)
    sim.rotate(document(NEW, 0))
    sim.deploy(copy(NEW))
    for turn in range(later_turns):
        sim.rotate(document(NEW, turn + 1))
    assert listed(sim) == ["copier"]

    replace(sim, "copier")
    assert verify(sim).outcome == "clear"
