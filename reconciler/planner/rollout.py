"""How our last restart of a workload is going."""

import shlex
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from reconciler.config.durations import DAY
from reconciler.model import names
from reconciler.model.cluster import Kind, Pod, Workload
from reconciler.model.restarts import FORMAT, RestartRecord, Try, revision, stamp_of
from reconciler.model.results import Reason, State, Verdict
from reconciler.planner.guard.health import SLOW_START, Health
from reconciler.planner.holdings import Holding
from reconciler.planner.inputs import CLOCK_MARGIN
from reconciler.proof.pods import Standing
from reconciler.proof.values import FileState

# After this, pods that are not ready no longer count as our rollout being under way.
ANSWERABLE_FOR = 3600


def came_after(pod: Pod, workload: Workload, record: RestartRecord | None) -> bool:
    """Whether the pod was made by our last restart or later. This follows a rollout, and proves nothing of a value."""
    if record is None:
        return False
    # Evictions leave no stamp.
    if record.by_eviction:
        return pod.created + CLOCK_MARGIN > record.at
    if workload.kind is Kind.ROLLOUT:
        return workload.restart_at is not None and record.at <= min(workload.restart_at, pod.created)
    return pod.revision == record.revision


@dataclass(frozen=True, kw_only=True)
class Rollout:
    """A workload with all that is remembered of our restarts of it."""

    workload: Workload
    health: Health
    record: RestartRecord | None
    holdings: tuple[Holding, ...]

    @cached_property
    def live(self) -> list[Pod]:
        return [pod for pod in self.workload.pods if pod.deleted is None]

    @property
    def stamp_in_place(self) -> bool:
        workload, record = self.workload, self.record
        if record and workload.kind is Kind.ROLLOUT:
            return workload.restart_at is not None and workload.restart_at >= record.at
        return record is not None and workload.template_annotations.get(names.REVISION) == record.revision

    @property
    def down(self) -> bool:
        health = self.health
        is_up = any(health.serving(pod) or health.recovering(pod) for pod in self.live)
        return any(map(health.faltering, self.live)) and not is_up

    @property
    def has_nothing_to_lose(self) -> bool:
        """A pod that has crashed a few times, and is ready now, may well stay so."""
        return self.down and all(pod.ready_since is None or pod.crash_looping for pod in self.live)

    @property
    def last_activity(self) -> float:
        return max((max(pod.created, pod.ready_since or 0) for pod in self.workload.pods), default=0)

    def restarted_for(self, file: FileState) -> bool:
        return self.record is not None and self.record.versions.get(file.wanted.ref.label) in file.head_versions

    @cached_property
    def verdict(self) -> Verdict | None:
        """On our last restart. None if there was none, or it has finished."""
        workload, record, health = self.workload, self.record, self.health
        if record is None or not self.stamp_in_place:
            return None
        new = [pod for pod in self.live if came_after(pod, workload, record)]
        old = [pod for pod in workload.pods if not came_after(pod, workload, record) and not health.overdue(pod)]
        if all(map(health.draining, old)) and self._enough_serving(new):
            return None
        if not old and health.now - record.at > health.deadline + ANSWERABLE_FOR:
            return None
        return self._unfinished(record, new, old)

    def _unfinished(self, record: RestartRecord, new: Collection[Pod], old: Collection[Pod]) -> Verdict | None:
        workload, health = self.workload, self.health
        if crashing := next((pod for pod in new if health.crashing(pod)), None):
            message = (
                f"Pod {crashing.name} has been crashing since the restart. Read its log; a new value starts afresh."
            )
            return self._failure(Reason.CRASH_LOOP, message)
        if workload.paused:
            return None
        if stuck := [pod.name for pod in self.in_the_way]:
            command = shlex.join(["kubectl", "--namespace", workload.namespace, "delete", "pod", *sorted(stuck)])
            message = f"An ordered StatefulSet replaces no pod while one is unready. To go on: {command}"
            return Verdict(State.BLOCKED, Reason.UNREADY_POD, message)
        progress = f"{sum(map(health.serving, new))} of {workload.desired} new pods are ready"
        # A pod's deletion time is the end of its grace period, and a StatefulSet's next pod has to wait for that.
        moved = max(record.at, self.last_activity, *(pod.deleted or 0 for pod in old))
        if health.now - moved > health.deadline:
            message = (
                f"The rollout made no progress for {health.deadline:g} s: {progress} and {len(old)} old ones remain."
            )
            return self._failure(
                Reason.DEADLINE, f"{message} {self._cause(new) or 'See `kubectl describe` for the cause.'}"
            )
        return Verdict(State.RESTARTING, Reason.ROLLING_OUT, f"{progress}. {self._cause(new)}".strip())

    @property
    def in_the_way(self) -> list[Pod]:
        """The old pods for which an ordered StatefulSet will not go on with our rollout."""
        old = (pod for pod in self.live if self.workload.ordered and not came_after(pod, self.workload, self.record))
        return list(filter(self._blocks_order, old))

    def _blocks_order(self, pod: Pod) -> bool:
        health = self.health
        patience = min(SLOW_START + pod.startup, health.deadline)
        return health.crashing(pod) or (pod.ready_since is None and health.now - pod.unready_since > patience)

    def _enough_serving(self, pods: Collection[Pod]) -> bool:
        """Replicas that did not serve before the restart need not serve after it."""
        desired = self.workload.desired
        before = self.record.serving if self.record and self.record.serving else desired
        return len(pods) >= desired and sum(map(self.health.serving, pods)) >= min(before, desired)

    def _cause(self, new: Collection[Pod]) -> str:
        causes = [
            self.workload.complaint and f"Its controller says: {self.workload.complaint[:400]}",
            *(f"Pod {pod.name} is stuck terminating." for pod in self.workload.pods if self.health.overdue(pod)),
            *(f"Pod {pod.name} has crashed once." for pod in new if self.health.shaky(pod)),
            *(f"Pod {pod.name} has no node: {pod.unschedulable[:300]}" for pod in new if pod.unschedulable),
            *(f"Pod {pod.name} is in {pod.waiting}." for pod in new if pod.waiting),
        ]
        return next(filter(None, causes), "")

    def _failure(self, reason: Reason, message: str) -> Verdict:
        if self.record and self.record.was_healthy:
            return Verdict(State.FAILED, reason, message)
        return Verdict(State.FAILED, Reason.ALREADY_BROKEN, f"It was not healthy before the restart either. {message}")


def from_stamp(rollout: Rollout, goal: str, *, remembered: bool) -> RestartRecord | None:
    """An unfinished restart whose records were lost or rewound. The pods from before it show how it served.

    It is `remembered` if the journal has a restart of the workload.
    """
    workload, stamp = rollout.workload, stamp_of(rollout.workload)
    if workload.evicts or stamp is None or _accounts_for(rollout.record, stamp, goal, remembered=remembered):
        return None
    stamped = revision(stamp.goal, stamp.attempt)
    if not (old := [pod for pod in rollout.live if pod.revision != stamped]):
        return None
    lacked = (holding for holding in rollout.holdings if holding.standing is Standing.STALE and stamp.goal == goal)
    serving = list(filter(rollout.health.serving, old))
    new = [pod for pod in rollout.live if pod.revision == stamped]
    # Pods of an earlier release may work, while the one that we restarted did not. Webhooks may rewrite images.
    present = [set(workload.release), *(set(pod.release) for pod in new)]
    counted = len(serving) if any(release <= set(pod.release) for release in present for pod in serving) else 0
    return RestartRecord(
        v=FORMAT,
        goal=stamp.goal,
        attempt=stamp.attempt,
        at=min((pod.created for pod in new), default=workload.edited),
        versions={holding.label: holding.file.wanted.head.id for holding in lacked},
        was_healthy=bool(serving) or _may_fail_on_a_new_value(old, rollout),
        replicas=workload.desired,
        serving=counted if counted < workload.desired else None,
    )


def _accounts_for(known: RestartRecord | None, stamp: Try, goal: str, *, remembered: bool) -> bool:
    """`kubectl rollout undo` leaves an earlier stamp too, but not one that is ahead of the present goal's record."""
    if known is None:
        return False
    is_recorded = known.goal == stamp.goal and known.attempt >= stamp.attempt
    return is_recorded or (stamp.goal != goal and (remembered or known.goal == goal))


def _may_fail_on_a_new_value(pods: Collection[Pod], rollout: Rollout) -> bool:
    """A pod of the old template gets a new value too, if it starts late enough. The vault may have moved on since."""
    uids = {pod.uid for pod in pods}
    uses = (use for use in rollout.holdings if use.pod.uid in uids and not use.file.value.sole)
    return any(_may_fail_on_one(use, rollout.health) for use in uses)


def _may_fail_on_one(use: Holding, health: Health) -> bool:
    arrivals = [version.created for version in use.young_versions(health.now)]
    arrivals += [] if use.out_of_reach else [use.file.value.born]
    # A pod that had been unready for its whole allowance by then was failing without it.
    return any(health.now - DAY < time <= use.pod.unready_since + health.deadline for time in arrivals)
