"""Trials under driver 1.6, while old pods put old bytes back. A halt keeps those pods until a retry has passed."""

import pytest

from reconciler.model.requests import Release
from simulator.simulation import VAULT, Simulation, app_class, rereading, web
from tests.simulator.test_disturbed_trials import DAY, pass_until

ENV = {"PW": "s/pw", "USER": "s/user"}
DRIVER_SYNCS_EVERY = 300


def provider(user="user"):
    return app_class(["db", "user", "spare"], {"s": {"pw": "db", "user": user}})


def estate(canary, old_pods=2):
    """`a` is the canary, `b` only mounts the class, and `c` only reads the Secret."""
    sim = Simulation(defaults=True, driver="1.6")
    sim.set_secret("user", "one", age=2 * DAY)
    sim.set_secret("spare", "two", age=2 * DAY)
    sim.deploy(provider(), canary, web(old_pods, "b", env={}), web(4, "c", env=ENV, mounts=()))
    sim.wait(900)
    sim.resync()
    return sim, sim.sites[0]


def spread_the_syncs(sim, site):
    """As for pods that were made at different times."""
    pods = site.pods("b")
    for place, pod in enumerate(pods, 1):
        pod.mounts["app"].next_sync = sim.world.now + place * DRIVER_SYNCS_EVERY / len(pods)


def spoil(sim, site, tries):
    for _ in range(tries):
        before = site.restarts("a")
        pass_until(sim, lambda before=before: site.restarts("a") > before)
        site.sync("b")
        sim.wait(30)


@pytest.mark.parametrize("mounts", ["app", ()])
@pytest.mark.parametrize(("replicas", "old_pods"), [(1, 2), (3, 2), (1, 10), (3, 10)])
def test_a_retry_ends_the_halt_of_a_good_value_in_one_run_though_old_pods_keep_reverting_it(replicas, old_pods, mounts):
    sim, site = estate(web(replicas, "a", env=ENV, mounts=mounts), old_pods)
    spread_the_syncs(sim, site)
    sim.set_secret("user", "two")
    assert sim.rotate("bad").outcome == "halted"
    before = site.restarts("a")

    sim.rotate("three")
    ran = sim.resync()

    assert (ran.outcome, site.values("a"), site.values("c")) == ("current", {"three"}, {"three"}), ran
    assert site.restarts("a") - before <= 3
    assert (site.restarts("b"), site.restarts("c")) == (1, 1)


@pytest.mark.parametrize("is_retry", [False, True])
def test_a_canary_that_was_seen_proven_is_not_restarted_for_a_revert_until_the_old_pods_have_gone(is_retry):
    sim, site = estate(web(1, "a", env=ENV))
    sim.set_secret("user", "two")
    if is_retry:
        sim.rotate("bad")
    sim.set_secret("db", "three")
    before = site.restarts("a")
    sim.resync(timeout=60)
    site.sync("b")

    ran = sim.resync(timeout=30)

    assert (site.restarts("a") - before, site.restarts("b")) == (1, 0), ran
    sim.resync()
    assert (sim.resync().outcome, site.restarts("a") - before) == ("current", 2)


@pytest.mark.parametrize(("other", "db", "restarts"), [("two", "bad", 1), ("later", "two", 0)])
@pytest.mark.parametrize("is_reverted", [True, False])
def test_a_retry_that_lost_a_try_to_old_pods_ends_the_halt_of_a_good_value_alone(is_reverted, other, db, restarts):
    sim, site = estate(web(1, "a", env=ENV))
    # The old pods have a file with the spare value already, so they do not revert a key that is mapped to it.
    site.apply(provider("user" if is_reverted else "spare"))
    if is_reverted or other == "later":
        sim.set_secret("user" if is_reverted else "spare", other)
    sim.rotate(db)
    sim.set_secret("db", "three")

    spoil(sim, site, tries=1)
    for _ in range(3):
        ran = sim.resync()
        sim.wait(600)

    assert (site.restarts("b"), ran.outcome == "halted") == (restarts, not restarts), ran


@pytest.mark.parametrize("mounts", ["app", ()])
def test_a_retry_that_lost_two_tries_says_so_at_once_and_needs_only_an_override(mounts):
    sim, site = estate(web(1, "a", env=ENV, mounts=mounts))
    version = sim.set_secret("user", "two")
    sim.rotate("bad")
    sim.set_secret("db", "three")
    spoil(sim, site, tries=2)
    began = sim.world.now

    ran = sim.resync()

    assert (ran.verdict("Deployment/a"), ran.verdict("Deployment/b")) == (
        ("pending", "old-pods-first"),
        ("blocked", "halted"),
    )
    assert sim.world.now - began < 30
    sim.resync(release=Release(f"{VAULT}/user", version, "it was the other value"))
    assert (sim.resync().outcome, site.values("a"), site.values("c")) == ("current", {"three"}, {"three"})


@pytest.mark.parametrize("is_retry", [False, True])
def test_a_pod_that_becomes_ready_when_its_secret_volume_is_reverted_passes_nothing(is_retry):
    sim, site = estate(rereading(1, "a", mounts=(), env={"PW": "s/pw"}, secret_volumes="s/user"))
    sim.set_secret("user", "mute")
    if is_retry:
        sim.rotate("bad")
    sim.set_secret("db", "three")
    before = site.restarts("a")
    pass_until(sim, lambda: site.restarts("a") > before)
    sim.resync(timeout=20)
    site.sync("b")
    sim.wait(150)

    ran = sim.resync(dry_run=True)

    stages = {use.trial.stage for use in ran.result("Deployment/a").objects if use.trial}
    assert [pod.ready for pod in site.pods("a")] == [True]
    assert stages == {"untried"}, ran
