"""What each pod holds. A program reads its files and environment as it starts, so that is the moment that counts.

Through a Secret, the key's timeline decides. For a file that the pod mounts:

    The pod's status shows                    and                                              It is
    another value, or not the object                                                           stale
    the wanted value                          it mounted before an edit changed the path       stale
    the wanted value, and a dropped object    an edit that we missed may have moved its alias  unknown
    the wanted value, and has never changed                                                    fresh
    the wanted value, but the driver polled   the vault had only that value from mount to start  fresh
                                              it had only others                               stale
                                              it had both                                      unknown
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from reconciler.model.cluster import Kind, Mount, Pod, Read, SecretSpec, Workload
from reconciler.model.ledger import Lack, RestartRecord
from reconciler.planner.evidence import timeline
from reconciler.planner.evidence.classes import Classes, ClassState
from reconciler.planner.evidence.files import FileState
from reconciler.planner.evidence.keys import Condition
from reconciler.planner.evidence.reloading import Reload, Reloading
from reconciler.planner.evidence.secrets import SecretState, holds_other
from reconciler.planner.evidence.timeline import Freshness, Reading
from reconciler.planner.evidence.usage import Consumer
from reconciler.planner.inputs import CLOCK_MARGIN


@dataclass(frozen=True, kw_only=True, slots=True)
class Holding:
    """How one pod stands with one file, as mounted or through a Secret."""

    pod: Pod
    state: ClassState
    file: FileState
    secret: SecretSpec | None
    freshness: Freshness
    others: frozenset[str] | None
    """The versions of other values that it may hold. None if it may hold any bytes."""
    arrived: float = 0
    """A run of the program that began before this is not known to have had the value."""
    copied: bool = False
    """It reads a copy of the Secret that someone else keeps, so no restart of ours can help."""
    reload_due: float | None = None
    """Set if the program gets the value by rereading the file, and needs no restart for it: see `Reload.due`."""

    @property
    def label(self) -> str:
        return self.file.wanted.ref.label

    @property
    def version(self) -> str:
        """The version that it holds, where the evidence leaves only one."""
        if self.freshness is Freshness.FRESH:
            return self.file.wanted.version.id
        if self.secret is None and self.pod.created < self.file.since:
            return ""
        return min(self.others) if self.others and len(self.others) == 1 and self.freshness is Freshness.STALE else ""


def came_after(pod: Pod, workload: Workload, record: RestartRecord | None) -> bool:
    """Whether the pod was made by our last restart or later. This is known by order, so no clock can blur it."""
    if record is None:
        return False
    # Evictions leave no stamp. This is good enough to follow their progress, and is never used as evidence.
    if record.by_eviction:
        return pod.created + CLOCK_MARGIN > record.at
    if workload.kind is Kind.ROLLOUT:
        return workload.restart_at is not None and record.at <= min(workload.restart_at, pod.created)
    return pod.revision == record.revision


def holdings(
    consumer: Consumer,
    classes: Classes,
    record: RestartRecord | None,
    goal: str,
    now: float,
    reloading: Reloading | None,
) -> Iterator[Holding]:
    for pod in consumer.workload.pods:
        stamp = record if came_after(pod, consumer.workload, record) else None
        everyone = tuple(pod.started)
        for mount in (*pod.usage.mounts, *(Mount(name, containers=everyone) for name in consumer.named_classes)):
            if state := classes.states.get(mount.class_name):
                found = _mounted(pod, mount, state, stamp, goal, named=mount.class_name in consumer.named_classes)
                yield from (_polled(each, reloading) for each in found) if reloading and mount.follows else found
        named = (Read(container, secret, None) for secret in consumer.named_secrets for container in everyone)
        for read in (*pod.usage.reads, *named):
            yield from _read(pod, read, classes, stamp, now, reloading if read.follows else None)
        for read in consumer.copies if pod.started else ():
            if secret := classes.secrets.get(read.secret):
                state = classes.states[secret.provider.name]
                for key in (each for each in secret.read_by([read]) if _has_changed(secret, each.file)):
                    yield Holding(
                        pod=pod,
                        state=state,
                        file=key.file,
                        secret=secret.spec,
                        freshness=Freshness.UNKNOWN,
                        others=None,
                        copied=True,
                    )


def _has_changed(secret: SecretState, file: FileState) -> bool:
    """Whether the key may ever have held other bytes, which a copy of it would have kept."""
    rewritten = secret.record is not None and secret.record.written > 0
    return rewritten or secret.provider.generation > 1 or len(file.history.versions) > len(file.value.versions)


def _mounted(
    pod: Pod, mount: Mount, state: ClassState, stamp: RestartRecord | None, goal: str, *, named: bool
) -> Iterator[Holding]:
    status = pod.mounted.get(mount.class_name)
    starts = [pod.started[name] for name in mount.containers if name in pod.started]
    if status is None and not starts:
        return
    mounted_at = pod.mounted_at.get(mount.class_name, 0)
    # A status that is younger than the container was made again, and says nothing of the mount.
    original = status is not None and (not starts or mounted_at <= min(starts) + CLOCK_MARGIN)
    # A pod can wait long for its mount. The margin covers a mount that read the class just before an edit.
    begin = min(starts) if named else max(pod.placed or pod.created, mounted_at - CLOCK_MARGIN if original else 0)
    polled = pod.refreshed.get(mount.class_name)
    unpolled = original and polled is None
    # A container that restarts after a poll reads the files of that poll.
    if polled and mount.follows and polled + CLOCK_MARGIN < min(starts, default=0):
        begin = max(begin, polled - CLOCK_MARGIN)
    dropped = status and status.keys() - {file.wanted.status_id for file in state.files.values()}
    for file in state.files.values():
        wanted = file.wanted
        shown = status.get(wanted.status_id) if status and wanted.status_id else None
        # A status names objects and not paths, and an alias may have been an object that the class has dropped.
        path_known = unpolled and not (dropped and wanted.path != wanted.ref.name)
        others: frozenset[str] | None = frozenset()
        if not shown or (starts and not unpolled):
            # The vault's clock is not the cluster's, but a restart for a version comes after it.
            ordered = file.history.find(stamp.versions.get(wanted.ref.label, "")) if stamp else None
            earliest = max(begin - CLOCK_MARGIN, ordered.available + 1 if ordered else 0)
            others = file.others_between(earliest, max(starts, default=mounted_at))
        if status is not None and holds_other(status, file):
            freshness, others = Freshness.STALE, (others or frozenset()).union(filter(None, [shown]))
        elif begin < file.since:
            # If it was restarted for this very mapping, an edit since then only put back what the pod may have kept.
            freshness, others = Freshness.UNKNOWN if stamp and stamp.goal == goal else Freshness.STALE, None
        elif others and file.only_others_between(begin, min(starts, default=mounted_at)):
            freshness = Freshness.STALE
        elif others or wanted.undecided:
            freshness, others = Freshness.UNKNOWN, others or None
        elif (not (named or unpolled) and status is None) or (begin < file.unseen_edit and not (named or path_known)):
            freshness, others = Freshness.UNKNOWN, None
        else:
            freshness = Freshness.FRESH
        arrived = polled + CLOCK_MARGIN if polled and mounted_at < file.value.born else 0
        yield Holding(pod=pod, state=state, file=file, secret=None, freshness=freshness, others=others, arrived=arrived)


def _polled(holding: Holding, reloading: Reloading) -> Holding:
    pod, state, file = holding.pod, holding.state, holding.file
    if (status := pod.mounted.get(state.name)) is None:
        return holding
    behind = holds_other(status, file)
    return _reloaded(holding, reloading.of_mount(pod, state.name, file, behind=behind, edited=state.provider.edited))


def _reloaded(holding: Holding, reload: Reload | None) -> Holding:
    return (
        replace(holding, freshness=reload.freshness, others=reload.others, reload_due=reload.due) if reload else holding
    )


def _can_be_filled(pod: Pod, secret: SecretState) -> bool:
    """The kubelet leaves a volume as it is while one of its required keys is missing."""
    needed = {
        each.key for each in pod.usage.reads if each.secret == secret.spec.name and each.volume and not each.optional
    }
    return needed - {None} <= {*secret.keys, *(secret.secret.data if secret.secret else ())}


def knew_of(stamp: RestartRecord, file: FileState) -> bool:
    """Whether the restart followed the file's value. One that was for another came first, however close their times."""
    if version := stamp.versions.get(file.wanted.ref.label):
        return version in file.head_versions
    return max(file.value.born, file.since, file.unseen_edit) + CLOCK_MARGIN < stamp.at


def _read(
    pod: Pod, read: Read, classes: Classes, stamp: RestartRecord | None, now: float, reloading: Reloading | None
) -> Iterator[Holding]:
    secret, started = classes.secrets.get(read.secret), pod.started.get(read.container)
    if secret is None or pod.placed is None or (started is None and not read.volume):
        return
    for key in secret.read_by([read]):
        reading = Reading(
            begin=pod.placed if read.volume or started is None else max(pod.placed, started - CLOCK_MARGIN),
            end=now if started is None else max(pod.placed, started),
            volume=read.volume,
            bears=timeline.ABSENT if read.optional else frozenset([] if read.key else [Lack.NO_KEY]),
            after=stamp.secrets.get(read.secret, 0) if stamp and knew_of(stamp, key.file) else 0,
        )
        freshness, others = timeline.judge(key.timeline, reading, key.file.value)
        if key.condition is Condition.UNCHECKED:
            freshness, others = max(freshness, Freshness.UNKNOWN), None
        state = classes.states[secret.provider.name]
        holding = Holding(
            pod=pod,
            state=state,
            file=key.file,
            secret=secret.spec,
            freshness=freshness,
            others=others,
            arrived=timeline.arrival(key.timeline, reading, key.file.value),
        )
        reload = reloading.of_secret(pod, key, reading) if reloading and _can_be_filled(pod, secret) else None
        yield _reloaded(holding, reload)
