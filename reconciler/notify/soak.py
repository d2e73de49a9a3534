"""Whether an object's current value is known to work. Until it is, the earlier one may be the only one that does."""

from collections.abc import Iterable, Iterator, Mapping

from reconciler.model.cluster import Kind
from reconciler.model.results import SERVICE_TROUBLE, Reason, Result, Stage
from reconciler.model.verification import Serving, Verification

NOT_SERVING = -1
"""In place of a count of failing pods: the workload had none that served."""


def soak_ends(label: str, version: str, results: Iterable[Result], soak: float) -> float | None:
    """When the value will have run for the soak wherever it runs. None if waiting alone does not get it there.

    `results` are from a look at one cluster or several. A workload that has no pods does not hold the value back, but
    if any workload uses the object, at least one must have run it.
    """
    began, has_workloads, proven = [0.0], False, False
    for result in results:
        unread = result.kind in (Kind.CLUSTER, Kind.JOURNAL) and result.reason is not Reason.NO_DRIVER
        if unread or result.reason in SERVICE_TROUBLE:
            return None
        for use in (use for use in result.objects if use.object == label and not use.pinned):
            trial = use.trial
            if use.failed or use.wanted != version:
                return None
            if trial and (trial.crashing or trial.stage not in (Stage.PROVEN, Stage.UNTRIED)):
                return None
            has_workloads |= trial is not None and result.reason is not Reason.PLACEHOLDER
            proven |= trial is not None and trial.stage is Stage.PROVEN
            began += [use.created, trial.since if trial else result.changed_at or 0]
    return max(began) + soak if proven or not has_workloads else None


def readers(found: Verification) -> Iterator[tuple[str, Serving]]:
    """Those that no trial speaks for, each after a name that is unique in the fleet."""
    for cluster in found.clusters:
        for place in cluster.checked:
            yield from ((f"{it.workload} in {cluster.cluster}/{place.namespace}", it) for it in place.serving)


def broken_before(found: Verification, known: Mapping[str, int], began: float) -> dict[str, int]:
    """By reader, how many pods failed for no fault of the values made since `began`. `known` is the last answer.

    It has to be remembered, because such pods must be replaced before the check can be clear.
    """
    broken = dict(known)
    for name, reader in readers(found):
        count = NOT_SERVING if reader.since is None else reader.failing
        if reader.troubled_by is not None and reader.troubled_by < began:
            broken[name] = count
        elif name in broken and count != NOT_SERVING:
            broken[name] = min(count, max(broken[name], 0))
    return {name: count for name, count in broken.items() if count}


def readers_obstacle(found: Verification, broken: Mapping[str, int], results: Iterable[Result]) -> str:
    """What keeps the `readers` from showing that the value works, or "". One that was broken speaks neither way."""
    every = dict(readers(found))
    for name, reader in every.items():
        spared = broken.get(name, 0)
        if spared != NOT_SERVING and (reader.since is None or reader.failing > spared):
            how = "no pod that serves" if reader.since is None else "a pod that has crashed or stopped serving"
            return f"{name} reads the new value, and has {how}."
    trials = (use.trial for result in results for use in result.objects if use.object == found.object)
    is_proven = any(trial and trial.stage is Stage.PROVEN for trial in trials)
    if every and not is_proven and all(reader.since is None for reader in every.values()):
        return f"No workload has run the new value, as {min(every)} was broken before it."
    return ""


def last_to_serve(found: Verification) -> tuple[float, str]:
    """Since when all the `readers` have served, and which began last.

    One pod that has lasted speaks for its workload, or an autoscaler could put the end of the soak off for ever.
    """
    return max(((reader.since, name) for name, reader in readers(found) if reader.since is not None), default=(0, ""))
