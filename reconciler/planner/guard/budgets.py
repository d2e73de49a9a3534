"""What disruption budgets say about a restart.

No controller asks a budget before it replaces a pod. A workload's own strategy says how many pods it can spare, so a
budget restrains a patch only where it also covers other workloads. Every budget restrains an eviction.
"""

from collections.abc import Sequence

from reconciler.model.cluster import Pod, Workload
from reconciler.model.replacement import Budget
from reconciler.model.results import Reason, State, Verdict
from reconciler.planner.guard.case import Case, Permit
from reconciler.planner.guard.health import last_change
from reconciler.planner.guard.ownership import OR_EVICT


def permit(case: Case, budgets: Sequence[Budget], victims: Sequence[Pod]) -> Permit | Verdict:
    shared = [budget for budget in budgets if _is_shared(case, budget)]
    if verdict := next(filter(None, (_in_use(case, budget) for budget in shared)), None):
        return verdict
    names = tuple(budget.name for budget in shared)
    if not victims:
        return next(filter(None, (_against_patch(case, budget) for budget in shared)), Permit(budgets=names))
    objections = [_against_eviction(case, budgets, pod) for pod in victims]
    if allowed := tuple(pod for pod, objection in zip(victims, objections, strict=True) if not objection):
        return Permit(evict=allowed, budgets=names)
    # While one of them may soon be let go, it is too early to give up.
    return max(filter(None, objections), key=lambda verdict: verdict.state is State.WAITING)


def others_serve(case: Case, budgets: Sequence[Budget]) -> bool:
    """Whether the service goes on without the workload: one budget covers it and others that run its program."""
    return any(
        pod.name in budget.alike and case.health.serving(pod) for budget in budgets for pod in _others(case, budget)
    )


def _others(case: Case, budget: Budget) -> list[Pod]:
    return [pod for pod in budget.pods if pod.name not in budget.own and pod.deleted is None]


def _neighbours(case: Case, budget: Budget) -> list[Workload]:
    others = (other for other in case.neighbours if other.uid != case.workload.uid)
    return [
        other for other in others if other.kind.restartable and other.desired and budget.selects(other.template_labels)
    ]


def _is_shared(case: Case, budget: Budget) -> bool:
    return any(pod.name not in budget.own for pod in budget.pods) or bool(_neighbours(case, budget))


def _in_use(case: Case, budget: Budget) -> Verdict | None:
    """Workloads under one budget go one at a time, however much room it has."""
    health = case.health
    rolling = (
        other.title
        for other in _neighbours(case, budget)
        if other.rolling and not (other.manual or other.paused) and not any(map(health.crashing, other.pods))
        if health.recent(max([other.edited, *map(last_change, other.pods)]))
    )
    starting = (f"pod {pod.name}" for pod in _others(case, budget) if health.starting(pod))
    if first := next(rolling, None) or next(starting, None):
        message = f"It shares the disruption budget {budget.name} with {first}, and restarts once that is ready."
        return Verdict(State.WAITING, Reason.DISRUPTION_BUDGET, message)
    return None


def _against_patch(case: Case, budget: Budget) -> Verdict | None:
    serving = sum(map(case.health.serving, case.live))
    # Its own pods that are down already are the ones that its controller replaces first.
    left = 0 if case.workload.stops_all else min(serving, case.members - case.workload.stops_at_once)
    others = sum(map(case.health.serving, _others(case, budget)))
    if budget.needed is not None and others + left >= budget.needed:
        return None
    cure = "Mend the other workloads under it, or restart this one yourself."
    if case.workload.stops_at_once > 1:
        cure += f" It stops {case.workload.stops_at_once} pods at once, so a slower strategy may do, {OR_EVICT}."
    return _no_room(case, budget, "its restart", cure)


def _against_eviction(case: Case, budgets: Sequence[Budget], pod: Pod) -> Verdict | None:
    covering = [budget for budget in budgets if any(other.name == pod.name for other in budget.pods)]
    if len(covering) > 1:
        names = " and ".join(budget.name for budget in covering[:2])
        message = f"The disruption budgets {names} both select pod {pod.name}, and Kubernetes evicts no such pod."
        return Verdict(State.BLOCKED, Reason.DISRUPTION_BUDGET, f"{message} Narrow one, or delete the pod yourself.")
    if covering and covering[0].allowed < 1:
        cure = "Allow one disruption, add a replica, or delete the pod yourself."
        return _no_room(case, covering[0], f"evicting pod {pod.name}", cure)
    return None


def _no_room(case: Case, budget: Budget, what: str, cure: str) -> Verdict:
    """A budget gains room only as its pods change, so one whose pods have long been still is not waited for."""
    message = f"The disruption budget {budget.name} does not allow {what} now."
    moving = any(case.health.recent(last_change(pod)) for pod in budget.pods)
    # A new pod that is ready after a few crashes may soon count as serving.
    down = (pod for pod in budget.pods if not (pod.ready_since and case.health.recent(pod.created)))
    if moving and not any(map(case.health.failing, down)):
        return Verdict(State.WAITING, Reason.DISRUPTION_BUDGET, message)
    return Verdict(State.BLOCKED, Reason.DISRUPTION_BUDGET, f"{message} {cure}")
