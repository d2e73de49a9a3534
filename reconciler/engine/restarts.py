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
from reconciler.model.seals import Seal
from reconciler.planner.actions import Restart

_DISTURBED = Verdict(State.WAITING, Reason.SETTLING, "Its Secret has just changed again. The restart comes next.")


def disturbed(cluster: Cluster, orders: Mapping[str, Restart]) -> dict[str, Verdict]:
    """The restarts to put off, as their new pods could not be proven."""

    @cache
    def seals(namespace: str, name: str) -> frozenset[Seal]:
        try:
            found = cluster.secret(namespace, name)
        except ServiceError:
            return frozenset()
        return frozenset(found.seals if found else ())

    return {
        key: _DISTURBED
        for key, order in orders.items()
        if not all(seen <= seals(order.workload.namespace, name) for name, seen in order.contested.items())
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
