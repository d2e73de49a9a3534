"""Trials under driver 1.6, while old pods put old bytes back. A halt keeps those pods until a retry has passed."""

import pytest

from reconciler.model.requests import Release
from simulator import specs
from simulator.simulation import VAULT, Simulation, app_class, rereading, web
from tests.simulator.test_disturbed_trials import DAY, break_for_good, pass_until

ENV = {"PW": "s/pw", "USER": "s/user"}
DRIVER_SYNCS_EVERY = 300


def provider(keys):
    return app_class(["db", "user", "spare"], {"s": keys})


def estate(canary, old_pods=2, keys=None):
    """`a` is the canary, `b` only mounts the class, and `c` only reads the Secret."""
    sim = Simulation(defaults=True, driver="1.6")
    sim.set_secret("user", "one", age=2 * DAY)
    sim.set_secret("spare", "two", age=2 * DAY)
    keys = keys or {"pw": "db", "user": "user"}
    reader = web(4, "c", env={key.upper(): f"s/{key}" for key in keys}, mounts=())
    sim.deploy(provider(keys), canary, web(old_pods, "b", env={}), reader)
    sim.wait(900)
    sim.resync()
    return sim, sim.sites[0]


def spread_the_syncs(sim, site):
    """As for pods that were made at different times."""
    pods = site.pods("b")
    for place, pod in enumerate(pods, 1):
        pod.mounts["app"].next_sync = sim.world.now + place * DRIVER_SYNCS_EVERY / len(pods)


def reverted_in_its_soak(is_retry):
    """Also returns how often the canary had been restarted before this trial."""
    sim, site = estate(web(1, "a", env=ENV))
    sim.set_secret("user", "two")
    if is_retry:
        sim.rotate("bad")
    sim.set_secret("db", "three")
    before = site.restarts("a")
    sim.resync(timeout=60)
    site.sync("b")
    return sim, site, before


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
    sim, site, before = reverted_in_its_soak(is_retry)

    ran = sim.resync(timeout=30)

    assert (site.restarts("a") - before, site.restarts("b")) == (1, 0), ran
    sim.resync()
    assert (sim.resync().outcome, site.restarts("a") - before) == ("current", 2)


@pytest.mark.parametrize(("other", "db", "restarts"), [("two", "bad", 1), ("later", "two", 0)])
@pytest.mark.parametrize("is_reverted", [True, False])
def test_a_retry_that_lost_two_tries_to_old_pods_ends_the_halt_of_a_good_value_alone(is_reverted, other, db, restarts):
    sim, site = estate(web(1, "a", env=ENV))
    # The old pods have a file with the spare value already, so they do not revert a key that is mapped to it.
    site.apply(provider({"pw": "db", "user": "user" if is_reverted else "spare"}))
    if is_reverted or other == "later":
        sim.set_secret("user" if is_reverted else "spare", other)
    sim.rotate(db)
    sim.set_secret("db", "three")

    spoil(sim, site, tries=2)
    for _ in range(3):
        ran = sim.resync()
        sim.wait(600)

    assert (site.restarts("b"), ran.outcome == "halted") == (restarts, not restarts), ran


@pytest.mark.parametrize("mounts", ["app", ()])
def test_a_retry_that_lost_all_its_tries_says_so_at_once_and_an_override_and_force_end_that(mounts):
    sim, site = estate(web(1, "a", env=ENV, mounts=mounts))
    version = sim.set_secret("user", "two")
    sim.rotate("bad")
    sim.set_secret("db", "three")
    spoil(sim, site, tries=3)
    began = sim.world.now

    ran = sim.resync()

    assert (ran.result("Deployment/a").reason, ran.result("Deployment/b").reason) == ("too-many-tries", "halted")
    assert sim.world.now - began < 30
    sim.resync(release=Release(f"{VAULT}/user", version, "it was the other value"))
    sim.resync(force=True)
    assert (sim.resync().outcome, site.values("a"), site.values("c")) == ("current", {"three"}, {"three"})


@pytest.mark.parametrize(("old_pods", "pull"), [(4, 30), (6, 20), (10, 10)])
def test_a_retry_clears_a_mounted_value_though_it_is_never_proven_on_its_secret(old_pods, pull):
    canary = web(3, "a", pod_annotations={specs.PULL_SECONDS: str(pull)})
    sim, site = estate(canary, old_pods, keys={"pw": "db"})
    spread_the_syncs(sim, site)
    sim.set_secret("user", "two")
    sim.rotate("bad")
    sim.rotate("three")
    sim.wait(600)

    ran = sim.resync()

    assert site.values("c") == {"three"}, ran


@pytest.mark.parametrize("is_retry", [False, True])
def test_a_disturbed_canary_that_is_down_does_not_wait_for_the_old_pods(is_retry):
    sim, site, _ = reverted_in_its_soak(is_retry)
    break_for_good(sim, site.pods("a")[0])

    sim.resync()

    assert (sim.resync().outcome, site.values("c")) == ("current", {"three"})


@pytest.mark.parametrize("unwatched_for", [20, 320])
def test_a_retry_that_rereads_its_secret_clears_nothing_by_a_soak_on_reverted_bytes(unwatched_for):
    sim, site = estate(rereading(1, "a", mounts=(), env={"PW": "s/pw"}, secret_volumes="s/user"))
    sim.set_secret("user", "two")
    sim.rotate("bad")
    sim.set_secret("db", "three")
    sim.resync(timeout=30)
    assert sim.resync(dry_run=True).result("Deployment/a").objects[0].trial.stage == "proven"
    site.sync("b")
    sim.wait(unwatched_for)

    ran = sim.resync(dry_run=True)

    assert {use.trial.stage for use in ran.result("Deployment/a").objects} == {"untried"}, ran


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


@pytest.mark.parametrize("old_pods", [1, 2, 6])
def test_runs_stop_waiting_for_a_retry_that_rereads_a_reverted_secret_and_an_override_ends_the_halt(old_pods):
    sim, site = estate(rereading(1, "a", secret_volumes=["s/user", "s/pw"]), old_pods)
    spread_the_syncs(sim, site)
    version = sim.set_secret("user", "two")
    sim.rotate("bad")
    sim.rotate("three")

    ran = sim.resync()

    assert (ran.verdict("Deployment/a"), ran.verdict("Deployment/b")) == (("blocked", "halted"),) * 2, ran
    sim.resync(release=Release(f"{VAULT}/user", version, "it was the other value"))
    assert (sim.resync().outcome, site.values("c")) == ("current", {"three"})
