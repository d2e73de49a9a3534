"""A later wave is untouched until the earlier ones are verified."""

import time

import pytest

from sandbox import manifests
from sandbox.waiting import wait_for
from tests.e2e.harness import (
    app_class,
    deploy_usual,
    find,
    long_ago,
    next_second,
    outlast_the_clock_margin,
    rollouts,
    web,
    window_in,
)

RECREATE = {"spec": {"strategy": {"type": "Recreate", "rollingUpdate": None}}}


@pytest.fixture
def staging(namespaces):
    return namespaces[0]


@pytest.fixture
def prod(namespaces):
    return namespaces[1]


@pytest.fixture(autouse=True)
def two_waves(reconciler, vault, staging, prod):
    reconciler.enrol(staging, wave=1)
    reconciler.enrol(prod, wave=2)
    deploy_usual(vault, staging, prod)


def untouched(prod):
    return (prod.secret("s"), rollouts(prod)) == ({"pw": b"one"}, 0)


def undo_and_crash_again(staging, node):
    """The pods that come back read the Secret as it is now."""
    ours = set(node.pods("web"))
    # A pod that starts within the clock margin of the write counts as stale, and is simply restarted again.
    outlast_the_clock_margin()
    staging.kubectl("rollout", "undo", "deployment/web")
    wait_for(lambda: ours.isdisjoint(each["metadata"]["name"] for each in staging.list("Pod")))
    wait_for(lambda: "CrashLoopBackOff" in staging.waiting_reasons("web"))


def test_the_later_wave_starts_after_the_earlier_is_verified_and_has_soaked(either, nodes):
    either.config["waves"] = {"soak": "4s"}

    ran = either.rotate()

    assert (ran.outcome, nodes[1].values("web", "PW")) == ("done", {"two"}), ran
    last_in_staging = max(each.started_at for each in nodes[0].live("web"))
    assert min(each.started_at for each in nodes[1].live("web")) >= int(last_in_staging) + 4


def test_a_failed_rollout_halts_the_version_whatever_the_scope_and_a_new_one_lifts_it(either, prod, nodes):
    nodes[0].crash_on("bad")

    for ran in (either.rotate("db", "bad"), either.resync("--cluster", "beta", "--force", "--now")):
        assert (ran.status, ran.outcome) == (1, "halted"), ran
        assert ran.verdict("Deployment/web", "beta") == ran.verdict("Secret/s", "beta") == ("blocked", "halted")
        assert untouched(prod)

    assert either.rotate("db", "good").outcome == "done"
    assert (nodes[1].values("web", "PW"), rollouts(prod)) == ({"good"}, 1)
    assert not any(each.holds("bad") for each in nodes[1].starts("web"))


def test_a_wave_that_never_becomes_ready_halts_too(reconciler, prod, nodes):
    reconciler.config["rollouts"] = {"deadline": "3s"}
    nodes[0].unready_when(lambda run: run.holds("two"))

    ran = reconciler.rotate()

    assert (ran.verdict("Deployment/web", "alpha"), ran.outcome, untouched(prod)) == (
        ("failed", "deadline"),
        "halted",
        True,
    )


def test_the_later_wave_alone_waits_for_an_earlier_one_that_has_not_begun(either, vault, staging, prod):
    vault.set_secret("db", "two")

    ran = either.resync("--cluster", "beta", "--no-wait")

    assert ran.verdict("Deployment/web") == ("waiting", "earlier-wave"), ran
    assert untouched(staging)
    assert untouched(prod)


def test_a_halted_class_is_held_whole_while_other_classes_flow(reconciler, vault, prod, nodes):
    for name in ("api", "mail"):
        vault.set_secret(name, "old", created=long_ago())
    prod.deploy(
        manifests.provider_class("both", vault.name, ["db", "api"], {"both": {"pw": "db", "api": "api"}}),
        manifests.provider_class("mail", vault.name, ["mail"], {"mail": {"pw": "mail"}}),
        [web(1, name, mounts=name, env={"PW": f"{name}/pw"}) for name in ("both", "mail")],
    )
    nodes[0].crash_on("bad")
    reconciler.rotate("db", "bad")
    vault.set_secret("mail", "new")

    ran = reconciler.event([vault.event("mail")])
    held = reconciler.rotate("api", "new")

    assert (ran.outcome, nodes[1].values("mail", "PW")) == ("done", {"new"})
    assert (held.outcome, prod.secret("both"), rollouts(prod, "both")) == ("halted", {"pw": b"one", "api": b"old"}, 0)


def test_a_production_pod_that_mounted_the_halted_version_by_itself_is_reported(reconciler, vault, prod, nodes):
    nodes[0].crash_on("bad")
    reconciler.rotate("db", "bad")
    prod.deploy(web(3))
    (early,) = (each.pod for each in nodes[1].live("web") if each.holds("bad"))

    result = reconciler.resync("--cluster", "beta").result("Deployment/web")

    assert (result["reason"], early in result["message"], untouched(prod)) == ("halted", True, True)
    assert vault.find("db").version in result["objects"][0]["running"]


def test_an_override_lets_only_the_version_that_it_names_through(reconciler, vault, prod, nodes):
    nodes[0].crash_on("bad")
    reconciler.rotate("db", "bad")

    def override(version):
        return reconciler.run(
            "override", f"{vault.name}/db", "--version", version, "--reason", "staging is at fault", "--cluster", "beta"
        )

    assert (override("0" * 32).status, untouched(prod)) == (1, True)
    ran = override(vault.find("db").version)
    assert (ran.status, nodes[1].values("web", "PW")) == (0, {"bad"}), ran
    assert "halt.overridden" in ran.stderr
    assert [
        each["message"].endswith("staging is at fault")
        for each in prod.list("Event")
        if each["reason"] == "HaltOverridden"
    ] == [True]
    assert (reconciler.rotate("db", "bad again").outcome, prod.secret("s")) == ("halted", {"pw": b"bad"})


def test_what_may_not_be_restarted_or_was_broken_before_holds_nothing_back(reconciler, staging, nodes):
    staging.deploy(
        web(1, "quiet", annotations={"kv-reconciler/restart": "false"}),
        web(1, "paused"),
        manifests.pod("bare", mounts="app"),
    )
    staging.patch("Deployment", "paused", {"spec": {"paused": True}})
    nodes[0].crash_when(lambda run: run.workload == "broken")
    staging.apply(web(1, "broken"))
    wait_for(lambda: "CrashLoopBackOff" in staging.waiting_reasons("broken"))

    ran = reconciler.rotate()

    assert ran.verdict("Deployment/broken") == ("failed", "already-broken"), ran
    assert (ran.verdict("Deployment/web", "beta")[0], nodes[1].values("web", "PW")) == ("verified", {"two"})


def test_an_unreachable_wave_holds_until_the_deadline_and_then_raises_an_alert(reconciler, vault, staging, prod, proxy):
    reconciler.enrol(staging, through=proxy)
    proxy.down()
    vault.set_secret("db", "two", created=time.time() - 120)

    assert reconciler.resync("--cluster", "beta", "--no-wait").verdict("Secret/s") == ("waiting", "earlier-wave")
    reconciler.config["waves"] = {"unreachable_deadline": "1m"}
    ran = reconciler.resync("--cluster", "beta")
    assert (ran.status, ran.verdict("Secret/s"), untouched(prod)) == (1, ("failed", "wave-unreachable"), True)
    reconciler.config["waves"]["after_deadline"] = "proceed"
    assert (reconciler.resync("--cluster", "beta").outcome, prod.secret("s")) == ("done", {"pw": b"two"})


def test_through_the_function_no_timer_or_wiped_table_slips_a_halted_version_through(
    probing, vault, prod, nodes, make_host, storage
):
    host = make_host(probing.settings)
    nodes[0].crash_on("bad")
    version = vault.set_secret("db", "bad")
    assert host.deliver(vault.event("db")) == 202
    wait_for(lambda: '"outcome": "halted"' in host.logs(), 90)

    host.wait_idle()
    storage.wipe_tables()
    for timer in ("heal", "sweep"):
        host.fire(timer)
        host.wait_idle()
    plan = host.request("POST", "/api/resync", json={"cluster": "beta", "dry_run": True}).json()
    assert (find(plan, "Secret/s")["reason"], untouched(prod)) == ("halted", True)

    body = {"object": f"{vault.name}/db", "version": version, "reason": "staging is at fault"}
    assert host.request("POST", "/api/override", key=host.function_key, json=body).status_code == 401
    assert host.request("POST", "/api/override", key=host.master_key, json=body).status_code == 202
    wait_for(lambda: nodes[1].values("web", "PW") == {"bad"}, 90)
    assert "halt.overridden" in host.logs()


def test_a_pod_that_took_the_bad_version_by_itself_does_not_excuse_the_rollout(reconciler, vault, staging, prod, nodes):
    nodes[0].crash_on("bad")
    vault.set_secret("db", "bad")
    staging.apply(web(3))
    wait_for(lambda: "CrashLoopBackOff" in staging.waiting_reasons())

    ran = reconciler.event(vault.event("db"))

    assert (ran.verdict("Deployment/web", "alpha"), ran.outcome) == (("failed", "crash-loop"), "halted"), ran
    assert untouched(prod)


@pytest.mark.parametrize(
    "reaction", ["pause", "strip our annotations", "undo", "scale to zero", "another object breaks"]
)
def test_what_people_do_about_a_failed_rollout_does_not_lift_the_halt(
    reconciler, vault, staging, prod, nodes, reaction
):
    vault.set_secret("api", "key", created=long_ago())
    staging.apply(app_class(vault, ["db", "api"]))
    if reaction == "undo":
        staging.patch("Deployment", "web", RECREATE)
    assert reconciler.resync().status == 0
    nodes[0].crash_on("bad")
    assert reconciler.rotate("db", "bad").outcome == "halted"

    if reaction == "pause":
        staging.kubectl("rollout", "pause", "deployment/web")
    elif reaction == "undo":
        undo_and_crash_again(staging, nodes[0])
    elif reaction == "scale to zero":
        staging.patch("Deployment", "web", {"spec": {"replicas": 0}})
        wait_for(lambda: not staging.list("Pod"))
    elif reaction == "another object breaks":
        vault.disable("api")
    else:
        for _ in range(2):
            removal = {"metadata": {"annotations": {"kv-reconciler/restarted": None, "kv-reconciler/revision": None}}}
            staging.patch("Deployment", "web", removal | {"spec": {"template": removal}})
            reconciler.resync("--cluster", "alpha")

    ran = reconciler.resync("--cluster", "beta", "--no-wait")
    assert (ran.outcome, untouched(prod)) == ("halted", True), ran
    assert nodes[1].values("web", "PW") == {"one"}


def test_a_new_key_does_not_carry_a_halted_value_past_a_closed_window(reconciler, vault, prod, nodes):
    nodes[0].crash_on("bad")
    reconciler.rotate("db", "bad")
    reconciler.enrol(prod, windows=window_in(5))
    prod.apply(app_class(vault, secrets={"s": {"pw": "db", "copy": "db"}}))

    assert (reconciler.resync("--cluster", "beta").status, untouched(prod)) == (1, True)


def test_going_back_to_the_old_value_restarts_nothing_in_the_wave_that_never_left_it(either, prod, nodes):
    nodes[0].crash_on("bad")
    either.rotate("db", "bad")

    assert (either.rotate("db", "one").status, nodes[0].values("web", "PW"), untouched(prod)) == (0, {"one"}, True)


@pytest.mark.parametrize("restarted_before", [False, True])
def test_an_undo_before_we_saw_the_failure_halts_too(reconciler, staging, prod, nodes, restarted_before):
    if restarted_before:
        assert reconciler.rotate("db", "good").outcome == "done"
        next_second()
    before = prod.secret("s"), rollouts(prod)
    staging.patch("Deployment", "web", RECREATE)
    nodes[0].crash_on("bad")
    reconciler.rotate("db", "bad", "--no-wait")
    wait_for(lambda: "CrashLoopBackOff" in staging.waiting_reasons("web"))
    undo_and_crash_again(staging, nodes[0])

    ran = reconciler.resync("--cluster", "beta", "--no-wait")
    assert (ran.outcome, (prod.secret("s"), rollouts(prod))) == ("halted", before), ran
    assert nodes[1].values("web", "PW") == {"good" if restarted_before else "one"}


def test_a_halt_ends_once_the_workload_has_run_on_the_version_for_a_while(reconciler, staging, prod, nodes):
    nodes[0].crash_on("two")
    assert reconciler.rotate().outcome == "halted"
    wait_for(lambda: len([each for each in nodes[0].starts("web") if each.holds("two")]) > 1)
    nodes[0].recover()
    staging.wait_ready("web")

    assert (reconciler.resync().outcome, untouched(prod)) == ("halted", True)
    reconciler.config["rollouts"] = {"deadline": "4s"}
    wait_for(lambda: reconciler.resync("--cluster", "beta", "--dry-run").verdict("Secret/s")[0] == "stale")
    del reconciler.config["rollouts"]
    staging.patch("Deployment", "web", {"spec": {"template": {"metadata": {"labels": {"release": "next"}}}}})
    staging.wait_ready("web")
    assert (reconciler.resync().status, nodes[1].values("web", "PW")) == (0, {"two"})


def test_a_pod_that_is_merely_starting_was_not_broken_beforehand(reconciler, staging, prod, nodes):
    nodes[0].crash_on("bad")
    nodes[0].configure(ready_delay=600)
    old = set(nodes[0].pods("web"))
    staging.kubectl("delete", "pod", *old)
    wait_for(lambda: len({each.pod for each in nodes[0].live("web")} - old) == 2)

    assert (reconciler.rotate("db", "bad").outcome, untouched(prod)) == ("halted", True)
    assert nodes[1].values("web", "PW") == {"one"}


def test_old_pods_that_drain_for_longer_than_the_deadline_halt_nothing(reconciler, nodes):
    reconciler.config["rollouts"] = {"deadline": "6s"}
    nodes[0].configure(termination_delay=12)

    ran = reconciler.rotate()

    assert (ran.outcome, nodes[1].values("web", "PW")) == ("done", {"two"}), ran


def test_a_later_deploy_does_not_start_the_soak_again(reconciler, vault, staging, nodes):
    reconciler.config["waves"] = {"soak": "1h"}
    vault.set_secret("db", "two")
    assert reconciler.resync("--cluster", "alpha").outcome == "done"
    before = reconciler.resync("--cluster", "beta", "--dry-run").result("Secret/s")
    wait_for(lambda: time.time() > before["retry_at"] - 3600 + 1)

    staging.deploy(web(2, image="example.invalid/app:2"))

    after = reconciler.resync("--cluster", "beta", "--dry-run").result("Secret/s")
    assert (after["reason"], after["retry_at"]) == ("soaking", before["retry_at"])
    assert (nodes[0].values("web", "PW"), nodes[1].values("web", "PW")) == ({"two"}, {"one"})


def test_a_workload_that_cannot_restart_holds_back_no_reader_and_no_wave(reconciler, vault, staging, nodes):
    vault.set_secret("other", "x", created=long_ago())
    staging.deploy(
        manifests.provider_class("other", vault.name, ["other"]),
        web(1, "broken", mounts=["app", "other"]),
        web(1, "reader", mounts=()),
    )
    vault.disable("other")

    ran = reconciler.rotate()

    assert ran.verdict("Deployment/broken") == ("blocked", "object-disabled")
    assert (nodes[0].values("reader", "PW"), nodes[1].values("web", "PW")) == ({"two"}, {"two"}), ran
