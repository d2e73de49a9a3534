"""Histories in which the soak found a fault."""

import pytest
from msgspec.structs import replace

from tests.unit.world import World


def world_with_readers():
    """`bulk` reads every key of the Secret, and `picky` only one."""
    world = World({"s": ["db"], "other": ["extra"]}, {"bulk": ([], [("s", None)]), "picky": ([], [("s", "db")])})
    world.reconcile()
    world.tick(60)
    return world


def edit_class(world, *objects):
    old, edited = world.classes["s"], world._class("s", objects)
    world.classes["s"] = replace(
        edited, generation=old.generation + 1, created=old.created, annotations=old.annotations
    )


def sync_by_driver(world):
    world.tick()
    old = world.secrets["s"]
    world.secrets["s"] = replace(world._driver_secret("s"), uid=old.uid, created=old.created, resource_version="new")
    world.tick()


def restarts(world):
    return {name: each.restarts for name, each in world.running.items()}


def test_an_added_key_reaches_env_from_though_the_driver_wrote_it_first():
    world = world_with_readers()
    edit_class(world, "db", "extra")
    sync_by_driver(world)

    world.reconcile()
    world.reconcile()

    assert world.running["bulk"].env["s", "extra"] == b"extra-0"
    assert restarts(world) == {"bulk": 1, "picky": 0}


def test_a_pod_that_started_after_the_driver_added_the_key_is_left_alone():
    world = world_with_readers()
    edit_class(world, "db", "extra")
    sync_by_driver(world)
    world.replace_pod("bulk")
    world.tick()

    world.reconcile()

    assert restarts(world) == {"bulk": 0, "picky": 0}


@pytest.mark.parametrize("listed_first", ["held", "passed"])
def test_the_same_value_restarts_nothing_after_two_versions_in_one_second(listed_first):
    world = World({"s": ["db"]}, {"reader": ([], [("s", "db")])})
    world.rotate("db", "passed")
    world.tick(-5)
    world.rotate("db", "held")
    world.reconcile()
    assert (world.running["reader"].env, restarts(world)) == ({("s", "db"): b"held"}, {"reader": 1})
    world.vault["db"][:2] = sorted(world.vault["db"][:2], key=lambda each: each[1] != listed_first.encode())
    world.tick(60)
    world.rotate("db", "held")
    sync_by_driver(world)

    world.reconcile()

    assert restarts(world) == {"reader": 1}


def test_a_key_that_is_dropped_and_put_back_restarts_no_pod_that_kept_it():
    world = World({"s": ["db"], "other": ["extra"]}, {"bulk": ([], [("s", None)]), "files": (["s"], [])})
    world.reconcile()

    for objects in (["db", "extra"], ["db"], ["db", "extra"]):
        world.tick(60)
        edit_class(world, *objects)
        sync_by_driver(world)
        world.reconcile()

    assert "extra" in world.running["files"].files
    assert ("s", "extra") in world.running["bulk"].env
    assert restarts(world) == {"bulk": 1, "files": 1}


@pytest.mark.parametrize("listed_first", ["held", "passed"])
def test_the_same_value_restarts_no_polled_mount_after_two_versions_in_one_second(listed_first):
    world = World({"s": ["db"]}, {"files": (["s"], [])})
    world.rotate("db", "passed")
    world.tick(-5)
    world.rotate("db", "held")
    world.reconcile()
    world.vault["db"][:2] = sorted(world.vault["db"][:2], key=lambda each: each[1] != listed_first.encode())

    for _ in range(2):
        world.tick(60)
        world.rotate("db", "held")
        running = world.running["files"]
        polled = replace(running.workload.pods[0], mounted={"s": {"secret/db": world.vault["db"][0][0].id}})
        running.workload = replace(running.workload, pods=(polled,))
        world.reconcile()

    assert restarts(world) == {"files": 1}


def test_a_reader_that_waits_through_many_reverts_is_still_restarted():
    world = World({"s": ["db"]}, {"reader": ([], [("s", "db")])})
    reader = world.running["reader"]
    reader.workload = replace(reader.workload, paused=True)
    world.rotate("db", "new")
    for _ in range(8):
        world.reconcile()
        world.tick(2 * 24 * 3600)
        old = world.secrets["s"]
        world.secrets["s"] = replace(
            old, data={"db": b"db-0"}, written={"db": world.now}, claimed=frozenset(), resource_version="reverted"
        )

    reader.workload = replace(reader.workload, paused=False)
    world.reconcile()

    assert (world.stale(), restarts(world)) == (set(), {"reader": 1})


@pytest.mark.parametrize(("refreshed", "state"), [(frozenset({"s"}), "unknown"), (frozenset(), "current")])
def test_a_pod_from_the_versions_own_second_is_fresh_only_if_no_poll_changed_its_status(refreshed, state):
    world = World({"s": ["db"]}, {"files": (["s"], [])})
    world.rotate("db", "new")
    world.tick(-5)
    world.replace_pod("files")
    world.tick()
    running = world.running["files"]
    running.workload = replace(running.workload, pods=(replace(running.workload.pods[0], refreshed=refreshed),))

    assert [each.state for each in world.reconcile().results if each.name == "files"] == [state]
