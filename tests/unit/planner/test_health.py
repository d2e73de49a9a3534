"""What one crash says about a pod. It is now 10000, and the deadline is 600 s."""

import pytest

from reconciler.planner.guard.health import Health, has_broken_down
from tests.unit.planner.namespace import NOW, old

HEALTH = Health(now=NOW, deadline=600)


def crashed(ago, after, restarts=1, *, ready=True, **fields):
    times = {"restarted_at": NOW - ago, "unready_since": NOW - ago, "started": {"app": NOW - ago}}
    return old(last_run=after, restarts=restarts, ready_since=NOW - ago if ready else None, **times | fields)


@pytest.mark.parametrize(
    ("pod", "expected"),
    [
        (old(), False),
        (crashed(100, 2), True),
        (crashed(122, 2), False),
        (crashed(100, 599, 2), False),
        (crashed(100, 600, 2), True),
        (crashed(5, 9, ready=False), False),
        (crashed(30, 10, ready=False), True),
        (crashed(31, 10, ready=False), False),
        (crashed(40, 10, ready=False, startup=10), True),
        (crashed(5, 900, ready=False, crash_looping=True), False),
    ],
)
def test_a_pod_is_recovering_from_a_single_crash_while_it_is_back_or_due(pod, expected):
    assert HEALTH.recovering(pod) is expected


@pytest.mark.parametrize(("after", "expected"), [(599, True), (600, False)])
def test_crashes_from_long_ago_do_not_make_a_pod_idle_as_it_comes_back(after, expected):
    assert HEALTH.idle(crashed(5, after, 2, ready=False)) is expected


@pytest.mark.parametrize(
    ("fields", "expected"),
    [({}, False), ({"restarts": 1}, True), ({"crash_looping": True}, True), ({"unready_since": 301}, True)],
)
def test_a_standby_has_not_broken_down(fields, expected):
    pod = old(**{"ready_since": None, "unready_since": 300, "started": {"app": 300}} | fields)

    assert has_broken_down(pod) is expected
