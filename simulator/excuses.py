"""The only ways in which the reconciler may fall short. docs/limits.md has a line for each rule.

Nothing here excuses a stale pod that is reported as fresh, or a halt that is passed.
"""

import math
from collections.abc import Callable, Sequence

from simulator import controllers, specs, truth
from simulator.ownership import DRIVER, OURS
from simulator.state import Cluster, Pod, World

Rule = Callable[[World, Cluster, Pod], bool]

_MARGIN = 4


def _reads_secret(pod: Pod) -> bool:
    return bool(specs.template(pod.template).reads)


def _read_near_a_write(world: World, cluster: Cluster, pod: Pod) -> bool:
    volume = any(each.how == "volume" for each in specs.template(pod.template).reads)
    end = pod.started or world.now
    begin = pod.created if volume else end
    return _reads_secret(pod) and any(begin - _MARGIN <= each.at <= end + _MARGIN for each in cluster.changes)


def _optional_read_near_a_write(world: World, cluster: Cluster, pod: Pod) -> bool:
    """A container that can start without the key may have missed it."""
    reads = specs.template(pod.template).reads
    return any(each.optional or not each.key for each in reads) and _read_near_a_write(world, cluster, pod)


def note_mending(world: World, cluster: Cluster) -> None:
    ours = cluster.secrets["s"].managers.get(f"{OURS}/Apply") if "s" in cluster.secrets else None
    if _unmended(cluster) and ours and "data/pw" in ours.fields and truth.secret_is_right(world, cluster, "s"):
        cluster.mended = world.now


def _unmended(cluster: Cluster) -> bool:
    return any(each.by != OURS and each.at >= cluster.mended for each in cluster.changes)


def _before_mending(cluster: Cluster, pod: Pod) -> bool:
    """Another's write excuses nothing for a pod that was made after we had put the Secret right."""
    return _reads_secret(pod) and (cluster.ledger_lost or _unmended(cluster) or pod.created <= cluster.mended + _MARGIN)


def _secret_was_disturbed(world: World, cluster: Cluster, pod: Pod) -> bool:
    """Someone else deleted the Secret, or put other bytes in it, and nothing shows since when."""
    return _before_mending(cluster, pod) and any(each.by != OURS and each.wrong for each in cluster.changes)


def _written_by_another(world: World, cluster: Cluster, pod: Pod) -> bool:
    """The right bytes came from the driver or a person, after the Secret was made."""
    return _before_mending(cluster, pod) and any(each.by != OURS for each in cluster.changes[1:])


def _polled_then_rolled_back(world: World, cluster: Cluster, pod: Pod) -> bool:
    """The container started between a version that was later taken back and the driver's write of it."""
    undone = (each for versions in world.vault.values() for each in versions[1:] if each.value != versions[-1].value)
    made = min((each.created for each in undone), default=math.inf)
    polled = max((each.at for each in cluster.changes[1:] if each.by == DRIVER and each.at > made), default=0)
    return _reads_secret(pod) and made - _MARGIN <= (pod.started or world.now) <= polled


def _no_record(world: World, cluster: Cluster, pod: Pod) -> bool:
    """The pod started before our first look, or the ledger was lost since, and something changed around it."""
    edited = any(each.generation > 1 for each in cluster.classes.values())
    rotated = any(len(each) > 1 for each in world.vault.values())
    restored = any(each.by != DRIVER for each in cluster.changes)
    unseen = cluster.ledger_lost or (pod.started or world.now) < cluster.first_look + _MARGIN
    return unseen and (edited or rotated or restored or _read_near_a_write(world, cluster, pod))


def _files_were_polled(world: World, cluster: Cluster, pod: Pod) -> bool:
    return any(each.generation > 1 for each in pod.mounts.values())


def _values_not_compared(world: World, cluster: Cluster, pod: Pod) -> bool:
    """The pod's value came back under a new id, too many versions later or in a file that no Secret has."""
    synced = {
        file
        for each in cluster.classes.values()
        for _, keys in specs.secrets_of(each.fields["spec"]).values()
        for file in keys.values()
    }
    hidden = not world.granted and any(each.files.keys() - synced for each in pod.mounts.values())
    return any(
        each.value == versions[-1].value and (hidden or not each.enabled or index < len(versions) - 5)
        for versions in world.vault.values()
        for index, each in enumerate(versions[:-1])
    )


def _class_was_edited_twice(world: World, cluster: Cluster, pod: Pod) -> bool:
    """A class shows only the time of its last write, and a restore of its ledger is one."""
    return any(each.generation + cluster.ledger_lost > 2 for each in cluster.classes.values())


def _mounted_an_unseen_form(world: World, cluster: Cluster, pod: Pod) -> bool:
    """The class was edited twice, and the pod has a file that it no longer lists."""
    files = {f"file:{name}/{file}" for name, mount in pod.mounts.items() for file in mount.files}
    return _class_was_edited_twice(world, cluster, pod) and not files <= truth.wanted(world, cluster, pod).keys()


NEEDLESS_RESTARTS: dict[str, Rule] = {
    "read-near-a-write": _read_near_a_write,
    "secret-disturbed": _secret_was_disturbed,
    "rolled-back-after-a-poll": _polled_then_rolled_back,
    "values-not-compared": _values_not_compared,
    "class-edited-twice": _class_was_edited_twice,
}
UNKNOWNS: dict[str, Rule] = {
    "read-near-a-write": _optional_read_near_a_write,
    "secret-disturbed": _secret_was_disturbed,
    "written-by-another": _written_by_another,
    "files-polled": _files_were_polled,
    "no-record": _no_record,
    "class-edited-twice": _mounted_an_unseen_form,
}


def needless_restart(world: World, cluster: Cluster, pods: Sequence[Pod]) -> str | None:
    return _first("restart", NEEDLESS_RESTARTS, world, cluster, pods)


def unknown(world: World, cluster: Cluster, pods: Sequence[Pod]) -> str | None:
    return _first("unknown", UNKNOWNS, world, cluster, pods)


def _first(kind: str, rules: dict[str, Rule], world: World, cluster: Cluster, pods: Sequence[Pod]) -> str | None:
    return next(
        (f"{kind}: {name}" for name, rule in rules.items() if any(rule(world, cluster, pod) for pod in pods)), None
    )


def real_cause(world: World, cluster: Cluster, name: str, reason: str) -> bool:
    """Whether what a stale workload is reported for is really so."""
    workload = cluster.workloads[name]
    pods = [pod for pod in cluster.pods if pod.workload == name]
    latest = {versions[-1].value for versions in world.vault.values()}
    earlier = [each for each in world.clusters if each.wave < cluster.wave]
    if reason == "halted":
        return any(latest & set(each.failed_on) for each in earlier)
    if reason in ("earlier-wave", "untried"):
        return any(not pod.ready or truth.is_stale(world, each, pod) for each in earlier for pod in each.pods)
    if reason in ("crash-loop", "deadline", "already-broken", "unready-pod"):
        missing = len(pods) < specs.parsed(workload.spec).get("replicas", 0)
        return missing or any(not pod.ready or pod.last_run for pod in pods)
    if reason == "preflight-failed" and latest & set(cluster.failed_on):
        return True
    if reason == "probe-refused":
        return bool(controllers.admission(cluster, probe=True))
    if reason == "opted-out":
        return workload.annotations.get("kv-reconciler/restart") == "false"
    if reason == "outside-window":
        return "kv-reconciler/window" in workload.annotations
    if reason in ("secret-reverted", "too-many-tries"):
        return sum(each.by != OURS and each.wrong for each in cluster.changes) > 0
    return not truth.can_replace(world, cluster, workload) or bool(cluster.denied)
