"""What a real kubelet's timing does to the evidence: reads long before a start, and crashes after readiness."""

import pytest

from reconciler.config.schema import HotReloadConfig
from sandbox.waiting import wait_for
from tests.e2e.harness import deploy_usual, next_second, outlast_the_clock_margin, rollouts, web


@pytest.mark.parametrize("sub_path", [{"sub_path": "pw"}, {}], ids=["sub-path", "whole-volume"])
def test_a_container_behind_a_slow_pull_is_restarted_though_it_started_after_the_write(
    reconciler, vault, namespace, node, sub_path
):
    deploy_usual(vault, namespace, replicas=1)
    image = node.slow_image()
    next_second()
    vault.set_secret("db", "two")
    namespace.apply(web(1, "late", mounts=(), env={}, secret_volumes="s", image=image.name, **sub_path))
    assert image.pulling.wait(30)

    reconciler.event(vault.event("db"), "--no-wait")
    assert namespace.secret("s") == {"pw": b"two"}
    outlast_the_clock_margin()
    image.released.set()
    first = wait_for(lambda: node.starts("late"))[0]
    ran = reconciler.event(vault.event("db"))

    if sub_path:
        assert first.files_at_start == {"/etc/s/pw": b"one"}
    assert (ran.status, rollouts(namespace, "late")) == (0, 1), ran
    wait_for(lambda: first not in node.live())
    assert [run.files_at_start for run in node.live("late")] == [{"/etc/s/pw": b"two"}]


def test_a_container_behind_a_post_start_hook_is_restarted_though_it_started_after_the_write(
    reconciler, vault, namespace, node
):
    deploy_usual(vault, namespace, replicas=1)
    late = web(1, "late", mounts=(), env={}, secret_volumes="s", sub_path="pw")
    containers = late["spec"]["template"]["spec"]["containers"]
    hook = {"postStart": {"sleep": {"seconds": 8}}}
    containers.insert(0, {"name": "hook", "image": containers[0]["image"], "lifecycle": hook})
    next_second()
    vault.set_secret("db", "two")
    namespace.apply(late)
    wait_for(lambda: node.live("late", container="hook"))

    reconciler.event(vault.event("db"), "--no-wait")
    first = wait_for(lambda: node.live("late", container="app"))[0]
    ran = reconciler.event(vault.event("db"))

    assert (first.files_at_start, ran.status, rollouts(namespace, "late")) == ({"/etc/s/pw": b"one"}, 0, 1), ran
    assert [run.files_at_start for run in node.live("late", container="app")] == [{"/etc/s/pw": b"two"}]


@pytest.mark.node(termination_delay=11)
def test_a_value_that_crashes_the_program_after_it_was_ready_reaches_no_later_wave(
    reconciler, vault, namespace, node, shared, make_namespace
):
    later, later_node = make_namespace(shared.cluster("modelled"), namespace.name)
    reconciler.enrol(namespace, wave=1)
    reconciler.enrol(later, wave=2)
    deploy_usual(vault, namespace, later, replicas=1)
    node.crash_on("poison", after=8)

    ran = reconciler.rotate("db", "poison", timeout=120)

    assert (ran.outcome, ran.verdict("Deployment/web", namespace.cluster.name)[0]) == ("halted", "failed"), ran.stdout
    assert any(run.holds("poison") and run.ended_at for run in node.starts("web"))
    assert (later.secret("s"), later_node.values("web", "PW")) == ({"pw": b"one"}, {"one"})


def test_secret_volumes_are_refreshed_within_the_default_wait_and_nothing_is_restarted(
    reconciler, vault, namespace, node
):
    deploy_usual(vault, namespace, replicas=1)
    rereads = {"kv-reconciler/hot-reload": "true"}
    namespace.deploy(web(4, "app", mounts=(), env={}, secret_volumes="s", annotations=rereads))
    outlast_the_clock_margin()

    ran = reconciler.rotate("db", "two", "--no-wait")

    assert ran.verdict("Deployment/app") == ("waiting", "reloading"), ran
    wait = HotReloadConfig().kubelet_wait
    wait_for(lambda: [run.files for run in node.live("app")] == [{"/etc/s/pw": b"two"}] * 4, wait)
    assert (len(node.starts("app")), rollouts(namespace, "app")) == (4, 0)
