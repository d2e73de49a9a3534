"""Whether a workload can spare a pod, counted against the members that it should have.

Which pod to evict. The first row that applies decides.

    A stale pod serves nothing                             that one, lowest ordinal first
    A member is stopping, missing or does not serve        none
    Otherwise                                              a stale one, highest ordinal first
"""

from collections import Counter
from collections.abc import Sequence
from itertools import dropwhile

from reconciler.model import names
from reconciler.model.cluster import Kind, Pod, Workload
from reconciler.model.results import Reason, State, Verdict
from reconciler.model.wording import count
from reconciler.planner.guard.case import Case, ordinal
from reconciler.planner.guard.health import last_change

_SCALED_DOWN = "If it was scaled down on purpose, resync with --force."


def expected(workload: Workload, known: Sequence[str]) -> tuple[str, ...]:
    """The members of an operator, whose wishes cannot be read. `known` are those at the last look.

    Scaling down removes the highest numbers, so a lower one that has gone is missing.
    """
    live = tuple(pod.name for pod in sorted(workload.pods, key=ordinal) if pod.deleted is None)
    if workload.counts_replicas or not workload.evicts or not all(name.rpartition("-")[2].isdigit() for name in live):
        return ()
    return tuple(known) if len(live) < len(known) and live != tuple(known[: len(live)]) else live


def victims(case: Case) -> tuple[Pod, ...] | Verdict:
    """The pods of which one may be evicted, in order of preference."""
    if case.stuck:
        return _stuck(case)
    stale = [pod for pod in case.live if pod.name in case.stale and pod.evictable]
    if not stale:
        message = f"Pod {min(case.stale)} holds an old value, and lacks the annotation {names.RESTART_BY}."
        return Verdict(State.BLOCKED, Reason.BARE_POD, f"{message} Annotate it like the others, or delete it.")
    if idle := next(filter(case.health.idle, stale), None):
        return (idle,)
    return _gap(case, "no pod is evicted") or tuple(reversed(stale))


def _stuck(case: Case) -> tuple[Pod, ...] | Verdict:
    unready = tuple(pod for pod in case.live if pod.name == case.stuck and pod.ready_since is None)
    return unready or Verdict(State.WAITING, Reason.PODS_STARTING, f"Pod {case.stuck} has just become ready.")


def uncounted_gap(case: Case) -> Verdict | None:
    """For a patch. Most controllers stop no serving pod while too many are unavailable. For the others, we count."""
    workload = case.workload
    if workload.counts_unavailable or workload.stops_all:
        return None
    # A StatefulSet goes from its highest pod down and waits for each, so it mends those first.
    serving_first = all(pod.ready_since is None for pod in dropwhile(case.health.serving, case.live))
    if workload.kind is Kind.STATEFUL_SET and serving_first and len(case.live) == case.members:
        return None
    return _gap(case, "a restart would take a second pod down, and none begins")


def leaves_none(case: Case, victims: Sequence[Pod]) -> bool:
    """Whether the restart may leave one of the workload's programs with no pod serving."""
    if not case.workload.evicts:
        return case.workload.stops_all
    return case.members <= 1 or not with_peers(case, victims)


def with_peers(case: Case, victims: Sequence[Pod]) -> tuple[Pod, ...]:
    """Those whose program another pod runs too. An operator's proxy does not stand in for its only database."""
    sorts = Counter(pod.program for pod in case.live)
    return tuple(pod for pod in victims if sorts[pod.program] > 1)


def _gap(case: Case, consequence: str) -> Verdict | None:
    """None if every member is there and serves."""
    workload, health, live = case.workload, case.health, case.live
    if verdict := _leaving(case, consequence):
        return verdict
    unready = [pod for pod in live if not health.serving(pod)]
    if not unready and len(live) == case.members:
        return None
    cause = f"It has {count(len(live), 'pod')} instead of {case.members}"
    cause = f"Pod {unready[0].name} is not serving" if unready else cause
    if health.recent(max([workload.edited, *map(last_change, live)])) and not any(map(health.failing, unready)):
        return Verdict(State.WAITING, Reason.PODS_STARTING, f"{cause}, so {consequence} yet.")
    cure = "Mend that, or delete the stale pods yourself." if unready or workload.counts_replicas else _SCALED_DOWN
    return Verdict(State.BLOCKED, Reason.UNREADY_POD, f"{cause}, so {consequence}. {cure}")


def _leaving(case: Case, consequence: str) -> Verdict | None:
    """A terminating pod is a missing member, unless the workload says how many it wants and has them without it."""
    workload, health = case.workload, case.health
    replaced = workload.counts_replicas and len(case.live) >= case.members
    for pod in (pod for pod in workload.pods if pod.deleted):
        if replaced and (health.overdue(pod) or health.draining(pod)):
            continue
        if health.overdue(pod):
            message = f"Pod {pod.name} is stuck terminating, so {consequence}. If its node is dead, delete it by force."
            return Verdict(State.BLOCKED, Reason.UNREADY_POD, message)
        message = f"Pod {pod.name} is still stopping, so {consequence} yet."
        return Verdict(State.WAITING, Reason.PODS_TERMINATING, message)
    return None
