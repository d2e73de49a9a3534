"""How many pods of a workload's present template served before it got the values that are on trial.

    The workload                                              The count is
    had none, and now serves without the values on trial      the present one
    had none, and is failing when another value comes         zero
    got a release while ailing, and now has other values      none
    has had values on trial, and has not passed since         the one from before them
    has lost pods that may fail on values it never passed on  the same, even when the vault has moved on
    has no pod of its present template just now               the last one
    has pods that are coming up, or may fail on the values    the higher of the last one and the present one
    is in any other state                                     the present one

The last count says nothing about a template that its owner has released since, unless pods were ailing on the values
by then. A standby, which is never ready beside pods that serve on the same values, does not fail on them.
"""

from collections import defaultdict
from collections.abc import Collection

from msgspec.structs import replace

from reconciler.config.durations import DAY
from reconciler.model.cluster import Pod
from reconciler.model.fingerprint import fingerprint
from reconciler.model.journal import WorkloadRecord
from reconciler.planner.guard.health import has_broken_down
from reconciler.planner.rollout import Rollout
from reconciler.proof.values import MOST_EARLIER_VERSIONS


def measured(record: WorkloadRecord, rollout: Rollout, exposed: Collection[str]) -> WorkloadRecord:
    """`exposed` has the UIDs of the pods that a value on trial, or one that we missed, may have reached."""
    if not (pods := present_pods(rollout)):
        # Its controller cannot make a pod of that template, as when a policy refuses the image.
        refused = rollout.workload.complaint and rollout.workload.rolling and not rollout.verdict
        return replace(record, baseline=0, idle=0) if refused and not record.begun else record
    newest = max(pods, key=lambda pod: pod.created)
    # Our restart changes the hash and the stamp. The owner's release may have come before or after it.
    release = fingerprint(rollout.workload.release)
    by_owner = record.stamp == newest.revision or record.release not in ("", release)
    if record.template not in ("", newest.template) and by_owner and not record.ailing:
        record = replace(record, baseline=None, idle=0, starting=0, suspects=frozenset(), begun=False)
    record = replace(record, template=newest.template, stamp=newest.revision)
    # The count that an ailing workload keeps is still that of its earlier release.
    record = record if record.ailing else replace(record, release=release)
    has_recovered = not record.baseline and any(rollout.health.serving(pod) for pod in pods if pod.uid not in exposed)
    return record if record.begun and not has_recovered else _counted(record, rollout, pods, exposed)


def before_another_value(record: WorkloadRecord, rollout: Rollout, exposed: Collection[str]) -> WorkloadRecord:
    """One that never served in our sight, and is failing when another value comes, was broken before that value.

    `exposed` has the UIDs of the pods that may fail on a young value which is on trial with it.
    """
    health, pods = rollout.health, present_pods(rollout)
    failing = (health.faltering(pod) and not health.recovering(pod) and pod.uid not in exposed for pod in pods)
    return replace(record, baseline=0, idle=0) if record.baseline is None and pods and all(failing) else record


def for_other_values(record: WorkloadRecord, rollout: Rollout) -> WorkloadRecord:
    """A release that came while it was ailing may be broken or not, so it neither halts nor passes later values."""
    is_released = record.ailing and record.release != fingerprint(rollout.workload.release)
    return replace(record, baseline=None, idle=0, starting=0, ailing=False) if is_released else record


def _counted(
    record: WorkloadRecord, rollout: Rollout, pods: Collection[Pod], exposed: Collection[str]
) -> WorkloadRecord:
    health = rollout.health
    idle = [pod for pod in pods if not health.serving(pod)]
    hurt = _may_be_hurt([pod for pod in pods if pod.uid in exposed], rollout)
    down = [pod for pod in idle if not (pod.uid in hurt or health.starting(pod) or health.recovering(pod))]
    serving = len(pods) - len(idle)
    # In the middle of a rollout, most pods of the present template do not exist yet.
    partial = rollout.workload.rolling and serving > 0
    if (len(down) < len(idle) or partial or rollout.verdict) and serving <= (record.baseline or 0):
        has_suffered = serving < (record.baseline or 0) and any(pod.started and pod.uid in hurt for pod in idle)
        return replace(record, begun=True) if has_suffered else record
    return _with_count(record, serving, down, starting=sum(map(health.starting, idle)))


def _with_count(record: WorkloadRecord, serving: int, down: Collection[Pod], *, starting: int) -> WorkloadRecord:
    idle = down if serving else ()
    unstarted = sum(not pod.started for pod in idle)
    record = replace(record, suspects=frozenset()) if serving else record
    return replace(record, baseline=serving, idle=len(idle), unstarted=unstarted, starting=starting)


def _may_be_hurt(exposed: Collection[Pod], rollout: Rollout) -> set[str]:
    """Beside a pod that serves with the same values, one that has never been ready or crashed is idle by design."""
    works = any(map(rollout.health.serving, exposed))
    return {pod.uid for pod in exposed if not works or has_broken_down(pod)}


def present_pods(rollout: Rollout) -> list[Pod]:
    """The live pods of the workload's present template. Its status says only how many they are."""
    workload = rollout.workload
    if not workload.rolling:
        return rollout.live
    groups = defaultdict(list)
    for pod in rollout.live:
        groups[pod.template].append(pod)
    fitting = [group for group in groups.values() if workload.updated in (len(group), len(groups) == 1)]
    fallback = rollout.live if workload.evicts else []
    return (
        max(fitting, key=lambda group: min(pod.created for pod in group)) if workload.updated and fitting else fallback
    )


def from_restart(rollout: Rollout) -> WorkloadRecord:
    """For a workload that the journal does not know, such as one that an earlier release has just restarted."""
    record = rollout.record
    if record is None or not rollout.stamp_in_place or rollout.health.now - record.at > DAY:
        return WorkloadRecord()
    if not record.was_healthy:
        return WorkloadRecord(baseline=0, values=record.versions, begun=True)
    if record.serving == 0:
        held = (use.young_versions(rollout.health.now)[:MOST_EARLIER_VERSIONS] for use in rollout.holdings)
        suspects = frozenset(version.id for versions in held for version in versions)
        return WorkloadRecord(suspects=suspects, values=record.versions, begun=True)
    served = record.serving or record.replicas
    return WorkloadRecord(baseline=served, starting=record.replicas - served, values=record.versions, begun=True)
