"""The only ways in which the reconciler may fall short. docs/limits.md has a line for each rule.

Nothing here excuses a stale pod that is reported as fresh, or the delivery of a version that is halted.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

from simulator import controllers, disruption, serving, specs, truth
from simulator.ownership import OURS
from simulator.state import Cluster, Pod, Workload, World

Rule = Callable[[World, Cluster, Pod], bool]

_MARGIN = 4
_ADMISSION = 60
_MOST_RESTARTS = 3


def _reads_secret(pod: Pod) -> bool:
    return bool(specs.template(pod.template).reads)


def reads_foreign(cluster: Cluster, pods: Sequence[Pod]) -> bool:
    return any(truth.is_foreign(cluster, read.secret) for pod in pods for read in specs.template(pod.template).reads)


def _is_older_than_a_seal(world: World, cluster: Cluster, pod: Pod) -> bool:
    """The Secret changed, and the pod was created before we had sealed the new bytes, or just after."""
    reads = specs.template(pod.template).reads
    # To make a Secret changes nothing for a pod that had to wait for it.
    changes = cluster.changes if any(read.optional for read in reads) else cluster.changes[1:]
    changes = [change for change in changes if change.foreign in ("", *(read.secret for read in reads))]
    return bool(reads) and any(pod.created <= change.sealed + _MARGIN for change in changes)


def _is_older_than_its_value(world: World, cluster: Cluster, pod: Pod) -> bool:
    """The vault got another value after the pod was created, and no seal or status shows that the pod has it too."""
    is_unshown = _reads_secret(pod) or not pod.mounts or any(mount.generation > 1 for mount in pod.mounts.values())
    pairs = (pair for versions in world.vault.values() for pair in pairwise(versions))
    return is_unshown and any(old.value != new.value and pod.created <= new.created + _MARGIN for old, new in pairs)


def _secret_was_disturbed(world: World, cluster: Cluster, pod: Pod) -> bool:
    """Someone else changed or remade the Secret while we had no seal on it, or deleted it with our seals."""
    others = (change for change in cluster.changes[1:] if change.by != OURS)
    return _reads_secret(pod) and any(pod.created <= change.sealed + _MARGIN for change in others)


def _journal_lost(world: World, cluster: Cluster) -> bool:
    return any(each.journal_lost for each in world.tenants(cluster.name))


def _no_record(world: World, cluster: Cluster, pod: Pod) -> bool:
    """The pod is older than our first look, or the journal was lost since, and something has changed."""
    edited = any(each.generation > 1 for each in cluster.classes.values())
    rotated = any(len(each) > 1 for each in world.vault.values())
    return (_journal_lost(world, cluster) or pod.created < cluster.first_look + _MARGIN) and (edited or rotated)


def _values_not_compared(world: World, cluster: Cluster, pod: Pod) -> bool:
    """The pod's value came back under a new id, too many versions later or in a file that no Secret has."""
    synced = {
        file
        for each in cluster.classes.values()
        for _, keys in specs.secrets_of(each.fields["spec"]).values()
        for file in keys.values()
    }
    hidden = not world.granted and any(each.files.keys() - synced for each in pod.mounts.values())
    # Someone else's sync shows two versions to be equal only by leaving a seal that the journal knows.
    hidden |= not world.granted and reads_foreign(cluster, [pod])
    return any(
        each.value == versions[-1].value and (hidden or not each.enabled or index < len(versions) - 5)
        for versions in world.vault.values()
        for index, each in enumerate(versions[:-1])
    )


def _class_was_edited(world: World, cluster: Cluster, pod: Pod) -> bool:
    """The pod was created before an edit was known to be in force. An unseen edit may have been undone since."""
    edits = (
        (entry.time or 0) + _ADMISSION
        for stored in cluster.classes.values()
        for entry in stored.managers.values()
        if stored.generation > 1 and "spec" in entry.fields
    )
    return bool(pod.mounts) and pod.created <= max(edits, default=0) + _MARGIN


def edit_is_known_after(cluster: Cluster) -> float:
    """Only the journal says that we saw an edit in force before the longest admission was over: `class-edited`."""
    return _ADMISSION if cluster.journal_lost else cluster.admission_takes


NEEDLESS_RESTARTS: dict[str, Rule] = {
    "older-than-a-seal": _is_older_than_a_seal,
    "older-than-its-value": _is_older_than_its_value,
    "values-not-compared": _values_not_compared,
    "class-edited": _class_was_edited,
}
UNPROVEN: dict[str, Rule] = {
    "secret-disturbed": _secret_was_disturbed,
    "no-record": _no_record,
    "class-edited": _class_was_edited,
}


def looks_scaled_down(world: World, cluster: Cluster, workload: Workload, *, forced: bool) -> bool:
    """An operator's members have no pods, and nothing tells that from a scale-down: the rule `member-unseen`."""
    names = {pod.name for pod in cluster.pods if pod.workload == workload.name}
    if workload.kind != controllers.OPERATED or len(names) >= specs.parsed(workload.spec)["replicas"]:
        return False
    return forced or cluster.journal_lost or names == {f"{workload.name}-{number}" for number in range(len(names))}


def halted_value_unseen(world: World, value: str) -> str | None:
    """It came back under a new id. Nobody may read the vault, and no class is left whose probe could fetch it."""
    mounts = (truth.mount(world, each, name) for each in world.clusters for name in each.classes)
    is_fetched = world.granted or any(mount and value in mount[0].values() for mount in mounts)
    came_back = any(each.value == own[-1].value == value for own in world.vault.values() for each in own[:-1])
    return "halt: values-not-compared" if came_back and not is_fetched else None


def needless_restart(world: World, cluster: Cluster, pods: Sequence[Pod]) -> str | None:
    return _first("restart", NEEDLESS_RESTARTS, world, cluster, pods)


def repeated_restart(world: World, cluster: Cluster) -> str | None:
    """The value has several ids, and only the lost journal knew under which of them the last restart was made."""
    has_twin = any(each.value == own[-1].value for own in world.vault.values() for each in own[:-1])
    return "restart: restart-forgotten" if has_twin and _journal_lost(world, cluster) else None


def unproven(world: World, cluster: Cluster, pods: Sequence[Pod], state: str) -> str | None:
    """For a workload that is `unknown`, or `presumed` though it is stale."""
    return _first(state, UNPROVEN, world, cluster, pods)


def _first(kind: str, rules: dict[str, Rule], world: World, cluster: Cluster, pods: Sequence[Pod]) -> str | None:
    return next(
        (f"{kind}: {name}" for name, rule in rules.items() if any(rule(world, cluster, pod) for pod in pods)), None
    )


def real_cause(world: World, cluster: Cluster, name: str, reason: str) -> bool:
    """Whether what a stale workload is reported for is really so. A reason without a rule here never is."""
    return reason in CAUSES and CAUSES[reason](world, cluster, cluster.workloads[name])


def _pods(cluster: Cluster, workload: Workload) -> list[Pod]:
    return [pod for pod in cluster.pods if pod.workload == workload.name]


def _has_failed(world: World, cluster: Cluster, workload: Workload) -> bool:
    """A value that it needs is bad, or went out with a bad one to a workload that has dropped it or is stuck."""
    needed = {value for pod in _pods(cluster, workload) for value in truth.wanted(world, cluster, pod).values()}
    needed |= {value for name in cluster.classes for value in (truth.mount(world, cluster, name) or ({},))[0].values()}
    needed = truth.mistakable(world, cluster, needed)
    for earlier in (each for each in world.clusters if each.wave <= cluster.wave):
        if needed & {*earlier.failed_on, *world.inherited}:
            return True
        for other in (each for each in earlier.workloads.values() if each is not workload):
            failed_with = needed & set(earlier.failed_with.get(other.name, ()))
            used = {value for pod in _pods(earlier, other) for value in truth.wanted(world, earlier, pod).values()}
            if failed_with - used or (failed_with and _is_stuck(world, earlier, other)):
                return True
    return False


def _is_stuck(world: World, cluster: Cluster, workload: Workload) -> bool:
    stale = any(truth.is_stale(world, cluster, pod) for pod in _pods(cluster, workload))
    annotations = specs.parsed(workload.spec)["template"]["metadata"].get("annotations", {})
    attempts = int(annotations.get("kv-reconciler/revision", ".0").rpartition(".")[2])
    return stale or attempts >= _MOST_RESTARTS or _is_unwell(world, cluster, workload)


def _is_unwell(world: World, cluster: Cluster, workload: Workload) -> bool:
    pods = _pods(cluster, workload)
    missing = len(pods) < specs.parsed(workload.spec).get("replicas", 0)
    return missing or any(not pod.ready or pod.last_run for pod in pods)


def _earlier_wave_is_stuck(world: World, cluster: Cluster, workload: Workload) -> bool:
    earlier = (each for each in world.clusters if each.wave < cluster.wave)
    return any(_is_stuck(world, each, other) for each in earlier for other in each.workloads.values())


def _neighbour_is_unwell(world: World, cluster: Cluster, workload: Workload) -> bool:
    others = ((each, other) for each in world.tenants(cluster.name) for other in each.workloads.values())
    return any(other is not workload and _is_unwell(world, each, other) for each, other in others)


def _budget_is_spent(world: World, cluster: Cluster, workload: Workload) -> bool:
    own = (
        each for each in disruption.budgets(cluster).values() if workload.name in disruption.workloads(cluster, each)
    )
    return any(not disruption.status(cluster, budget)["disruptionsAllowed"] for budget in own)


def _cannot_be_replaced(world: World, cluster: Cluster, workload: Workload) -> bool:
    return not truth.can_replace(world, cluster, workload)


def _was_reverted(world: World, cluster: Cluster, workload: Workload) -> bool:
    return any(change.by != OURS and change.wrong for change in cluster.changes)


def _waits_for_a_tool(world: World, cluster: Cluster, workload: Workload) -> bool:
    read = {each.secret for pod in _pods(cluster, workload) for each in specs.template(pod.template).reads}
    return any(_tool_fails(world, cluster, name) for name in read)


def _tool_fails(world: World, cluster: Cluster, name: str) -> bool:
    """An operator that works would have synced, had it been asked. Nothing can prompt the writer of a follower."""
    if truth.external_secret_of(cluster, name):
        return not cluster.operator_runs or "operator" in cluster.denied or not truth.secret_data(world, cluster, name)
    secret = cluster.secrets.get(name)
    if not (secret and truth.is_follower(secret)):
        return False
    origin = truth.origin_of(cluster, secret) if truth.REFLECTS in secret.fields else None
    return not truth.secret_is_right(world, cluster, name) or bool(origin and _tool_fails(world, cluster, origin.name))


def _is_only_observed(world: World, cluster: Cluster, workload: Workload) -> bool:
    return "external-secrets" not in world.config and reads_foreign(cluster, _pods(cluster, workload))


CAUSES: dict[str, Callable[[World, Cluster, Workload], bool]] = {
    "halted": _has_failed,
    **dict.fromkeys(("earlier-wave", "untried"), _earlier_wave_is_stuck),
    **dict.fromkeys(("canary", "old-pods-first"), _neighbour_is_unwell),
    **dict.fromkeys(("crash-loop", "deadline", "already-broken", "unready-pod", "unhealthy"), _is_unwell),
    **dict.fromkeys(("not-synced", "copied-secret", "sync-failed"), _waits_for_a_tool),
    "origin-behind": lambda *case: _waits_for_a_tool(*case) or _has_failed(*case),
    "not-enrolled": _is_only_observed,
    "disruption-budget": _budget_is_spent,
    "preflight-failed": _cannot_be_replaced,
    "probe-failed": lambda world, cluster, workload: bool(cluster.denied),
    "probe-refused": lambda world, cluster, workload: bool(controllers.admission(cluster, probe=True)),
    "needs-consent": lambda world, cluster, workload: not serving.has_consent(world, workload, emergency=False),
    # Records that were rewound leave the template with a stamp that they do not know, as an undo does.
    "reverted": lambda world, cluster, workload: _journal_lost(world, cluster),
    "opted-out": lambda world, cluster, workload: workload.annotations.get("kv-reconciler/restart") == "false",
    "outside-window": lambda world, cluster, workload: "kv-reconciler/window" in workload.annotations,
    **dict.fromkeys(("secret-reverted", "too-many-tries"), _was_reverted),
}
