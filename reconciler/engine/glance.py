"""While a run waits, a glance at what it waits for takes the place of a whole pass.

A glance can only say "still waiting". Whatever else it sees, and any doubt, leads to a pass, which alone decides.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Set
from contextlib import suppress
from functools import partial

from reconciler.engine import slots
from reconciler.engine.passes import earlier_members
from reconciler.engine.requeue import Progress, Watched
from reconciler.fleet.clusters import Fleet, Member
from reconciler.kube import wire
from reconciler.kube.cluster import Cluster
from reconciler.model import names
from reconciler.model.errors import InputError, ServiceError
from reconciler.model.results import Reason, Result, State

# A pass is made this often in any case, for what a glance cannot see: a deadline, a quota, a reverted Secret.
_PASS_EVERY = 30.0
_PASS_EVERY_WHEN_CALM = 60.0
_MOST_WATCHED = 100
_IN_SIGHT = {Reason.ROLLING_OUT, Reason.ON_TRIAL, Reason.BUDGET, Reason.EARLIER_WAVE, Reason.SOAKING}
_FOLLOWING = {Reason.OLD_PODS_FIRST, Reason.EARLIER_WORKLOAD}
_CONTROLLER_ACTS_WITHIN = 10.0

PartOf = Callable[[str], Progress | None]
"""How far the same run has come in another cluster; None once it is over there."""


def still_waiting(fleet: Fleet, member: Member, progress: Progress, part_of: PartOf) -> bool:
    open_: dict[Reason, list[Result]] = defaultdict(list)
    for result in progress.results:
        if result.in_progress:
            open_[result.reason].append(result)
    if progress.errors or not _can_glance(open_) or fleet.clock.now() >= _next_pass(fleet, progress, open_.keys()):
        return False
    own, queued = [*open_[Reason.ROLLING_OUT], *open_[Reason.ON_TRIAL]], open_[Reason.BUDGET]
    held = [*open_[Reason.EARLIER_WAVE], *open_[Reason.SOAKING]]
    with suppress(ServiceError, InputError):
        cluster = fleet.cluster(member)
        return (
            len(progress.watched) == len(own)
            and not any(result.retry_at and result.retry_at <= cluster.kube.now() for result in progress.results)
            and (not held or _waves_are_busy(fleet, member, progress, held, part_of))
            and (not queued or not slots.has_room(fleet, member, queued))
            and _are_as_they_were(cluster, progress.watched)
        )
    return False


def _can_glance(open_: Mapping[Reason, list[Result]]) -> bool:
    """Whether all that the run waits for is either in sight of a glance, or waits in turn for what is."""
    busy = {result.namespace for reason in (Reason.ROLLING_OUT, Reason.BUDGET) for result in open_.get(reason, ())}
    followers = (result for reason in _FOLLOWING for result in open_.get(reason, ()))
    behind_a_canary = {Reason.CANARY} if busy or Reason.ON_TRIAL in open_ else set()
    others = open_.keys() - _IN_SIGHT - _FOLLOWING - behind_a_canary
    return bool(open_) and not others and all(result.namespace in busy for result in followers)


def _next_pass(fleet: Fleet, progress: Progress, reasons: Set[Reason]) -> float:
    is_calm = reasons <= {Reason.EARLIER_WAVE, Reason.SOAKING, Reason.ON_TRIAL, Reason.CANARY}
    trust = _PASS_EVERY_WHEN_CALM if is_calm else min(_PASS_EVERY, fleet.config.rollouts.deadline / 4)
    return min(progress.looked + trust, progress.deadline)


def watched(fleet: Fleet, member: Member, before: Progress, seen: Iterable[Result], acted: bool) -> tuple[Watched, ...]:
    """How to find the pods of the workloads that a pass has just left rolling, or on trial.

    A retry is left out, so it gets whole passes.
    """
    own = [result for result in seen if result.in_progress and result.reason in (Reason.ROLLING_OUT, Reason.ON_TRIAL)]
    own = [result for result in own if not result.is_rolling_on_a_retry]
    earlier = {result.target for result in before.results if result.reason is Reason.ROLLING_OUT}
    found = []
    for result in own[:_MOST_WATCHED]:
        cluster, soaking = fleet.cluster(member), result.reason is Reason.ON_TRIAL
        if labels := cluster.pod_labels(result.namespace, result.kind, result.name):
            restarted = cluster.kube.now() if acted and result.target not in earlier and not soaking else 0
            found.append(Watched(namespace=result.namespace, labels=labels, restarted=restarted, soaking=soaking))
    return tuple(found)


def _are_as_they_were(cluster: Cluster, workloads: Collection[Watched]) -> bool:
    for namespace in sorted({workload.namespace for workload in workloads}):
        here = [workload for workload in workloads if workload.namespace == namespace]
        pods = cluster.pods_labelled(namespace, [workload.labels for workload in here])
        for workload in here:
            own = [pod for pod in pods if workload.labels.items() <= (pod.metadata.labels or {}).items()]
            rolls = _rolling(own, workload.restarted) or _yet_to_begin(own, workload.restarted, cluster.kube.now())
            if not (_serving(own) if workload.soaking else rolls):
                return False
    return True


def _serving(pods: Collection[wire.Pod]) -> bool:
    live = [pod for pod in pods if not pod.metadata.deletion_timestamp]
    return all(
        _is_ready(pod) and not any(each.restart_count for each in pod.status.container_statuses or ()) for pod in live
    )


def _yet_to_begin(pods: Collection[wire.Pod], restarted: float, now: float) -> bool:
    untouched = bool(pods) and all(_is_ready(pod) and _is_from_before(pod, restarted) for pod in pods)
    return untouched and now - restarted < _CONTROLLER_ACTS_WITHIN


def _is_from_before(pod: wire.Pod, restarted: float) -> bool:
    return wire.seconds(pod.metadata.creation_timestamp) < restarted - _CONTROLLER_ACTS_WITHIN


def _is_ready(pod: wire.Pod) -> bool:
    return ("Ready", "True") in {(each.type, each.status) for each in pod.status.conditions or ()}


def _rolling(pods: Collection[wire.Pod], restarted: float) -> bool:
    """Some pod has yet to come or go, and none that is not ready has failed or may be in the rollout's way."""
    live = [pod for pod in pods if not pod.metadata.deletion_timestamp]
    unready = [pod for pod in live if not _is_ready(pod)]
    containers = [
        each
        for pod in unready
        for each in (*(pod.status.init_container_statuses or ()), *(pod.status.container_statuses or ()))
    ]
    if not live or any(
        each.restart_count or (each.state.waiting and _stuck(each.state.waiting)) for each in containers
    ):
        return False
    if any(_is_from_before(pod, restarted) for pod in unready):
        return False
    revisions = {(pod.metadata.annotations or {}).get(names.REVISION) for pod in live}
    return bool(unready) or len(live) < len(pods) or len(revisions) > 1


def _stuck(waiting: wire.Phase) -> bool:
    return waiting.reason not in ("", "ContainerCreating", "PodInitializing")


def _waves_are_busy(
    fleet: Fleet, member: Member, progress: Progress, held: Collection[Result], part_of: PartOf
) -> bool:
    objects = frozenset(use.object for each in held for use in each.objects if use.stale)
    earlier = tuple(each.name for each in earlier_members(fleet, member))
    dated = all(each.retry_at for each in held)
    question = progress.request, earlier, objects, dated
    return bool(objects) and fleet.looks.take(
        question, progress.due, partial(_busy_with, objects, earlier, part_of, dated)
    )


def _busy_with(objects: frozenset[str], clusters: Iterable[str], part_of: PartOf, dated: bool) -> bool:
    for part in filter(None, map(part_of, clusters)):
        if any(each.state is State.FAILED for each in part.results):
            return False
        # A wave that is on trial may let this one go at any moment, unless the time for that is known.
        busy = (each for each in part.results if each.in_progress and (dated or each.reason is not Reason.ON_TRIAL))
        moving = (use for each in busy for use in each.objects)
        objects -= {use.object for use in moving if use.stale or use.rolled_out}
        if not objects or not part.results:
            return True
    return False
