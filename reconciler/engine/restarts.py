"""The restarts of a pass: a last look before them, and what the history is told of them."""

from collections.abc import Iterator, Mapping
from functools import cache

from reconciler.engine.observe import Observation
from reconciler.kube.cluster import Cluster
from reconciler.model.cluster import Workload
from reconciler.model.errors import ServiceError
from reconciler.model.history import Restarted
from reconciler.model.restarts import RestartRecord, restart_of
from reconciler.model.results import Reason, State, Verdict
from reconciler.model.seals import Origin
from reconciler.planner.actions import Restart
from reconciler.planner.inputs import Situation

_DISTURBED = Verdict(State.WAITING, Reason.SETTLING, "Its Secret has just changed again. The restart comes next.")


def disturbed(
    cluster: Cluster, orders: Mapping[str, Restart], situations: Mapping[str, Situation]
) -> dict[str, Verdict]:
    """The restarts to put off, as their new pods could not be proven.

    A Secret that had to be repaired may be reverted again, or sealed by another pass, while we wait out the margin.
    """

    @cache
    def has_changed(namespace: str, name: str) -> bool:
        seen = situations[namespace].snapshot.secrets.get(name)
        if seen is None or all(seal.origin is not Origin.REPAIRED for seal in seen.seals):
            return False
        try:
            found = cluster.secret(namespace, name)
        except ServiceError:
            return True
        return found is None or not set(seen.seals) <= set(found.seals)

    # The first restart of a workload with mounts ends the reverts that its old files cause, so it goes ahead.
    readers = {
        key: each.workload for key, each in orders.items() if each.record.attempt > 1 or not each.workload.usage.mounts
    }
    return {
        key: _DISTURBED
        for key, workload in readers.items()
        if any(has_changed(workload.namespace, read.secret) for read in workload.usage.reads)
    }


def begun(cluster: str, order: Restart) -> Restarted:
    versions = {label: version for label, version in order.record.versions.items() if label in order.objects}
    return _restarted(cluster, order.workload, order.record, versions, forced=order.forced)


def on_record(cluster: str, seen: Observation, since: float, *, forced: bool) -> Iterator[Restarted]:
    """Those that the cluster itself remembers, for a run whose earlier pass was cut short before it could tell."""
    for namespace, usage in seen.graphs.items():
        evictions = seen.journal.namespaces[namespace].page.evictions if seen.journal else {}
        for workload in (consumer.workload for consumer in usage.consumers):
            evicted = evictions.get(workload.uid)
            record = evicted.restart if evicted and workload.evicts else restart_of(workload)
            if record and record.at >= since:
                yield _restarted(cluster, workload, record, dict(record.versions), forced=forced)


def _restarted(
    cluster: str, workload: Workload, record: RestartRecord, versions: dict[str, str], *, forced: bool
) -> Restarted:
    return Restarted(
        cluster=cluster,
        namespace=workload.namespace,
        kind=workload.kind,
        name=workload.name,
        at=record.at,
        versions=versions,
        forced=forced,
    )
