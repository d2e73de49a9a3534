"""How the readers are doing that no trial speaks for, such as those of a copy or of a source that is only observed."""

import math
from collections.abc import Collection, Iterator, Sequence

from reconciler.model.cluster import Pod, Workload
from reconciler.model.journal import WorkloadRecord
from reconciler.model.searched import SearchedNamespace
from reconciler.model.verification import Serving
from reconciler.planner.guard.health import Health, has_broken_down, health_of
from reconciler.verify.copies import Copies


def of_readers(
    place: SearchedNamespace, copies: Copies, readers: Collection[str], copying: Collection[str], clock: Health
) -> Iterator[Serving]:
    """`copying` are the `readers` that get the value in some way that no source of the object speaks for."""
    for workload in place.workloads:
        pods = [pod for pod in workload.pods if pod.name in readers and pod.lasting and pod.deleted is None]
        if not pods or workload.placeholder:
            continue
        trial = _trial(workload, copies)
        if trial is None or (trial.baseline != 0 and any(pod.name in copying for pod in pods)):
            health = health_of(workload, clock.now, clock.deadline)
            yield _serving(workload, pods, place, health, trial.idle if trial else 0)


def _trial(workload: Workload, copies: Copies) -> WorkloadRecord | None:
    """Its record, if that is of the current value. Any other has counted its pods with no regard to this one."""
    question, record = copies.needles.question, copies.journal.workloads.get(workload.uid)
    if record is None:
        return None
    passed = record.passed.get(question.label)
    version = record.values.get(question.label) or (passed.version if passed else "")
    files = (None, *(file for files in copies.judged.files.values() for file in files))
    return record if version and any(question.equal(version, question.current, file) for file in files) else None


def _serving(workload: Workload, pods: Sequence[Pod], place: SearchedNamespace, health: Health, idle: int) -> Serving:
    since = [max(pod.ready_since or 0, pod.restarted_at) for pod in pods if health.serving(pod)]
    others = [pod for pod in pods if not health.serving(pod)]
    # Beside a pod that serves, one that has never been ready or crashed is a standby. A dead node says nothing.
    failing = [pod for pod in others if has_broken_down(pod) and pod.tended_until is None]
    is_settled = others and all(health.lost(pod) or health.crashing(pod) for pod in others)
    return Serving(
        workload=workload.title,
        # A tenant can write any time into a pod's status.
        since=min(*since, health.now) if since else None,
        failing=max(len(failing) - idle, 0),
        troubled_by=max(_troubled_by(pod, place) for pod in others) if is_settled else None,
    )


def _troubled_by(pod: Pod, place: SearchedNamespace) -> float:
    """No value from after this time is to blame: the pod was unready by then, or has been given nothing newer."""
    unready = max(pod.created, pod.unready_since, pod.ready_since or 0)
    if pod.usage.mounts or pod.usage.foreign or any(literal.name == pod.name for literal in place.literals):
        return unready
    given = [0.0]
    for read in pod.usage.reads:
        steady = place.secrets[read.secret].steady if read.secret in place.secrets else {}
        given += [steady.get(read.key, math.inf)] if read.key else steady.values() or [math.inf]
    return min(unready, max(given))
