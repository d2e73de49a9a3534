"""How a pod and our last restart are doing. We restarted at 9000, and it is now 10000."""

import pytest

from reconciler.model.cluster import Kind, Usage, Workload
from reconciler.model.restarts import RestartRecord
from reconciler.planner.guard.health import Health
from reconciler.planner.rollout import Rollout, from_stamp
from tests.unit.planner.records import pod

HEALTH = Health(now=10_000, deadline=600)


def new(name="new", **fields):
    return pod(name, **{"created": 9900, "started": {"app": 9901}, "ready_since": 9910, "revision": "goal.1"} | fields)


def old(name="old", **fields):
    return pod(name, **{"created": 200, "started": {"app": 201}, "ready_since": 210} | fields)


def unready(make=new, seconds=10, **fields):
    return make(**{"ready_since": None, "unready_since": 10_000 - seconds, "started": {"app": 201}} | fields)


def looping(make=new, **fields):
    return unready(make, crash_looping=True, **fields)


def record(**fields):
    usual = {"at": 9000, "versions": {"kv/db": "v2"}, "was_healthy": True}
    return RestartRecord(v=1, goal="goal", attempt=1, replicas=1, **usual | fields)


def rollout(*pods, restart=None, **fields):
    """`restart=False` means that we made none."""
    usual = {"kind": Kind.DEPLOYMENT, "desired": 1, "template_annotations": {"kv-reconciler/revision": "goal.1"}}
    return Rollout(
        workload=Workload(namespace="shop", name="web", uid="w", usage=Usage(), pods=pods, **usual | fields),
        health=HEALTH,
        record=record() if restart is None else restart or None,
        holdings=(),
    )


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        (new(), "serving"),
        (new(restarts=1, restarted_at=9880), "serving"),
        (new(restarts=1, restarted_at=9881), "shaky faltering"),
        (new(restarts=1, restarted_at=9841, last_run=40), "shaky faltering"),
        (new(restarts=1, restarted_at=9840, last_run=40), "serving"),
        (new(restarts=1, restarted_at=9400, last_run=5000), "serving"),
        (new(restarts=2, restarted_at=9881), "shaky crashing failing faltering"),
        (new(restarts=9, restarted_at=9000), "serving"),
        (new(crash_looping=True), "crashing failing faltering"),
        (unready(seconds=30), ""),
        (unready(seconds=31), "faltering"),
        (unready(seconds=600), "faltering"),
        (unready(seconds=601), "failing faltering"),
        (unready(seconds=900, started={"app": 9990}), ""),
        (unready(seconds=900, started={}), ""),
        (unready(seconds=900, waiting="ImagePullBackOff"), ""),
        (new(deleted=9700), "serving"),
        (new(deleted=9699), "serving overdue"),
    ],
)
def test_how_a_pod_is_doing(subject, expected):
    words = ["serving", "shaky", "crashing", "failing", "faltering", "overdue"]

    assert [each for each in words if getattr(HEALTH, each)(subject)] == expected.split()


@pytest.mark.parametrize(
    ("found", "reason", "words"),
    [
        (rollout(new()), None, ""),
        (rollout(new(), new("new2")), None, ""),
        (rollout(old(), restart=False), None, ""),
        (rollout(old(), template_annotations={"kv-reconciler/revision": "goal.2"}), None, ""),
        (rollout(old(), paused=True), None, ""),
        (rollout(new(), old(deleted=9000)), None, ""),
        (rollout(new(), old(deleted=10_020)), "rolling-out", "1 of 1 new pods are ready."),
        (rollout(new(), desired=2), "rolling-out", "1 of 2"),
        (rollout(new(), unready(unschedulable="Full."), desired=2), "rolling-out", "Pod new has no node: Full."),
        (rollout(new(), unready(unschedulable="Full."), desired=2, restart=record(serving=1)), None, ""),
        (rollout(new(), unready(), desired=2, restart=record(serving=1)), None, ""),
        (
            rollout(new(), *[unready(unschedulable="Full.")] * 4, desired=5, restart=record(serving=2)),
            "rolling-out",
            "1 of 5",
        ),
        (rollout(old(), unready(waiting="ErrImagePull")), "rolling-out", "Pod new is in ErrImagePull."),
        (rollout(new(restarted_at=9990)), "rolling-out", "0 of 1 new pods are ready. Pod new has crashed once."),
        (rollout(old(), looping()), "crash-loop", "Pod new"),
        (rollout(looping(), paused=True), "crash-loop", "Pod new"),
        (rollout(looping(), restart=record(was_healthy=False)), "already-broken", "not healthy before"),
        (rollout(looping(), restart=record(at=5800)), "crash-loop", ""),
        (rollout(looping(), restart=record(at=5799)), None, ""),
        (rollout(old(), restart=record(at=9400)), "rolling-out", ""),
        (
            rollout(old(), restart=record(at=9399)),
            "deadline",
            "600 s: 0 of 1 new pods are ready and 1 old ones remain. See",
        ),
        (rollout(old(), complaint="No quota."), "deadline", "Its controller says: No quota."),
        (rollout(old(), old("old2", deleted=9000)), "deadline", "Pod old2 is stuck terminating."),
        (rollout(old(deleted=9800)), "rolling-out", ""),
        (rollout(old(ready_since=9500)), "rolling-out", ""),
        (rollout(unready(old, 31), ordered=True), "unready-pod", "kubectl --namespace shop delete pod old"),
        (rollout(looping(old), ordered=True), "unready-pod", ""),
        (rollout(looping(old, deleted=10_010), ordered=True), "rolling-out", ""),
        (rollout(unready(old, 30), ordered=True), "deadline", ""),
        (rollout(old(), ordered=True), "deadline", ""),
        (rollout(unready(old, 31)), "deadline", ""),
        (rollout(old(), kind=Kind.ROLLOUT, restart_at=9000), "deadline", ""),
        (rollout(old(), kind=Kind.ROLLOUT, restart_at=9001), "deadline", ""),
        (rollout(old(), kind=Kind.ROLLOUT, restart_at=8999), None, ""),
        (rollout(old(), kind=Kind.ROLLOUT), None, ""),
        (rollout(old(created=9000), kind=Kind.ROLLOUT, restart_at=9000), None, ""),
    ],
)
def test_how_our_last_restart_is_going(found, reason, words):
    assert (found.verdict and found.verdict.reason) == reason
    assert words in (found.verdict.message if found.verdict else "")


@pytest.mark.parametrize(
    ("before", "after", "served"),
    [
        (("app:2",), (), 1),
        (("app:2", "proxy:1", "cni/address"), ("app:2", "proxy:1"), 1),
        (("mirror/app:2",), ("mirror/app:2",), 1),
        (("app:1",), (), 0),
        (("mirror/app:1",), ("mirror/app:2",), 0),
    ],
)
def test_without_a_record_only_old_pods_of_the_same_release_show_how_many_served(before, after, served):
    made = [looping(release=after)] if after else []
    subject = rollout(old(release=before), *made, restart=False, release=("app:2",), desired=2)

    assert from_stamp(subject, "goal", remembered=False).serving == served
