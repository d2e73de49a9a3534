"""What `status` and `explain` share: a look at a cluster that fetches no value, and a limit on the wait for it."""

import contextvars
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from reconciler.adapters.cluster import Cluster
from reconciler.domain.results import Reason, Result, State, Verdict
from reconciler.domain.scope import Request
from reconciler.planning.evidence.classes import objects_needed
from reconciler.planning.situation import Rules, Situation
from reconciler.runs.fleet import Fleet, Member
from reconciler.runs.observation import Observation
from reconciler.runs.passes import CLUSTERS_AT_ONCE, cluster_result

T = TypeVar("T")


def gather_until(calls: Sequence[Callable[[], T]], deadline: float) -> list[T | None]:
    """Their results in order, with None for each that is not in by the deadline. It is left to end by itself."""
    pool = ThreadPoolExecutor(CLUSTERS_AT_ONCE)
    try:
        futures = [pool.submit(contextvars.copy_context().run, call) for call in calls]
        done, _ = wait(futures, max(deadline - time.time(), 0))
        return [future.result() if future in done else None for future in futures]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def too_slow(member: Member, limit: float) -> Result:
    message = f"Cluster {member.name} or its vaults had not answered after {limit:g} s. Ask about it alone."
    return cluster_result(member, Verdict(State.UNKNOWN, Reason.CLUSTER_UNREACHABLE, message))


def situations(fleet: Fleet, member: Member, cluster: Cluster, seen: Observation, request: Request) -> list[Situation]:
    """What the planner needs for a dry run of each namespace, waves aside."""
    needed = {
        ref
        for name, graph in seen.graphs.items()
        for ref in objects_needed(fleet.config, graph, seen.snapshots[name].secrets)
    }
    remembered = {ref for ref in needed if request.by_timer and ref.vault not in request.distrusted}
    histories = fleet.catalog.histories({ref: 0 if ref in remembered else request.started for ref in needed})
    now = cluster.kube.now()
    rules = Rules(
        fleet.config,
        member.name,
        member.grantee,
        member.annotated_only,
        member.config.windows,
        request.options,
        read_only=True,
        retry_probes=not request.by_timer,
        since=now,
    )
    return [Situation(rules, now, seen.snapshots[name], names, histories) for name, names in seen.names().items()]
