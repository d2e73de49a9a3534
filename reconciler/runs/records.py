"""Runs in the table: a header each, an inbox for each cluster's unfinished parts, and the finished parts."""

import re
import secrets
from collections.abc import Iterable
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from reconciler.adapters.parallel import gather
from reconciler.adapters.table import Table
from reconciler.domain.cluster import Kind
from reconciler.domain.results import Outcome, Reason, Report, Result, State, Verdict, report
from reconciler.domain.scope import Request
from reconciler.planning.pacing import Progress
from reconciler.planning.probes import fingerprint

RUN_ID = re.compile(r"[0-9]{13}-[0-9a-f]{12}")
HEAL_KEY = "heal"
_MOST_RESULTS = 4000
_PURGED_AT_ONCE = 2000
_QUEUED = Verdict(State.WAITING, Reason.QUEUED, "No worker has looked at this cluster yet.")


class Run(Struct, frozen=True, omit_defaults=True):
    id: str
    request: Request
    clusters: tuple[str, ...]
    finished: float | None = None


class Part(Struct, frozen=True):
    cluster: str
    results: tuple[Result, ...]


def new_id(now: float) -> str:
    """Ids sort by time, which is how old runs are found."""
    return f"{int(now * 1000):013d}-{secrets.token_hex(6)}"


def cluster_key(cluster: str) -> str:
    """A cluster's name may hold characters that a table's keys may not."""
    return fingerprint(cluster)


def _storable(results: Iterable[Result]) -> tuple[Result, ...]:
    """A row holds about a megabyte. Past that many results, the least interesting go."""
    return tuple(sorted(results, key=lambda each: each.state.rank)[:_MOST_RESULTS])


class Records:
    def __init__(self, table: Table) -> None:
        self._table = table

    def create(self, run: Run) -> None:
        self._table.put("runs", run.id, run)

    def run(self, run_id: str) -> tuple[Run, str] | None:
        """With its ETag."""
        row = self._table.get("runs", run_id) if RUN_ID.fullmatch(run_id) else None
        return (row.read(Run), row.etag) if row else None

    def finish(self, run: Run, etag: str, now: float) -> None:
        self._table.swap("runs", run.id, replace(run, finished=now), etag)

    def inbox(self, cluster: str) -> dict[str, Progress]:
        return {row.key: row.read(Progress) for row in self._table.rows(f"inbox-{cluster_key(cluster)}")}

    def waiting(self, cluster: str, run_id: str) -> Progress | None:
        row = self._table.get(f"inbox-{cluster_key(cluster)}", run_id)
        return row.read(Progress) if row else None

    def keep(self, cluster: str, run_id: str, progress: Progress) -> None:
        self._table.put(f"inbox-{cluster_key(cluster)}", run_id, replace(progress, results=_storable(progress.results)))

    def drop(self, cluster: str, run_id: str) -> None:
        self._table.delete(f"inbox-{cluster_key(cluster)}", run_id)

    def add_part(self, run_id: str, cluster: str, results: Iterable[Result]) -> None:
        self._table.put(f"run-{run_id}", cluster_key(cluster), Part(cluster, _storable(results)))

    def parts(self, run_id: str) -> dict[str, tuple[Result, ...]]:
        return {part.cluster: part.results for row in self._table.rows(f"run-{run_id}") if (part := row.read(Part))}

    def report(self, run_id: str) -> Report | None:
        if not (found := self.run(run_id)):
            return None
        run, parts = found[0], self.parts(run_id)

        def so_far(cluster: str) -> tuple[Result, ...]:
            progress = self.waiting(cluster, run_id)
            return (
                progress.results
                if progress and progress.results
                else (Result.of(_QUEUED, cluster, "", Kind.CLUSTER, cluster),)
            )

        unfinished = gather([partial(so_far, each) for each in run.clusters if each not in parts])
        summary = report(result for each in (*parts.values(), *unfinished) for result in each)
        moving = any(each.in_progress for each in summary.results)
        outcome = Outcome.RUNNING if moving and run.finished is None else summary.outcome
        request = run.request
        return replace(
            summary, outcome=outcome, id=run.id, trigger=request.trigger, started=request.started, finished=run.finished
        )

    def purge(self, before: float) -> None:
        def remove(run: Run) -> None:
            for row in self._table.rows(f"run-{run.id}"):
                self._table.delete(f"run-{run.id}", row.key)
            for cluster in () if run.finished else run.clusters:
                self.drop(cluster, run.id)
            self._table.delete("runs", run.id)

        old = self._table.rows("runs", before=f"{max(int(before * 1000), 0):013d}")[:_PURGED_AT_ONCE]
        gather([partial(remove, row.read(Run)) for row in old])

    def caught_up(self, cluster: str) -> bool:
        """False until a full pass has succeeded, and again after the cluster was away or the table was lost."""
        return self._table.get("caught-up", cluster_key(cluster)) is not None

    def set_caught_up(self, cluster: str, caught_up: bool) -> None:
        if caught_up:
            self._table.put("caught-up", cluster_key(cluster), cluster)
        else:
            self._table.delete("caught-up", cluster_key(cluster))
