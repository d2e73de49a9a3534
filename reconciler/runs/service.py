"""The durable service: runs go into the table, and queue messages wake a worker for each cluster."""

import logging
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

import msgspec

from reconciler.adapters import log
from reconciler.adapters.parallel import gather
from reconciler.adapters.storage import Queues
from reconciler.domain import names
from reconciler.domain.errors import ConflictError, ServiceError
from reconciler.domain.results import Outcome, Result, State, report
from reconciler.domain.scope import Request, Scope, Trigger
from reconciler.planning.pacing import Progress
from reconciler.runs.fleet import Fleet
from reconciler.runs.passes import CLUSTERS_AT_ONCE
from reconciler.runs.records import HEAL_KEY, Records, Run, new_id

MESSAGE_FORMAT = 1


class Wake(msgspec.Struct, frozen=True):
    """The work queue's message. The work itself is in the cluster's inbox, so one pass can serve many runs."""

    v: int
    cluster: str
    run: str


class Finished(msgspec.Struct, frozen=True):
    """The notification queue's message."""

    v: int
    run: str


class Service:
    def __init__(self, fleet: Fleet, queues: Queues) -> None:
        self.fleet, self.queues = fleet, queues
        self.records = Records(fleet.table)

    def submit(self, request: Request, cluster: str = "") -> str:
        """Returns the run's id once it is stored, and every cluster has its message."""
        run = self.open(request, [member.name for member in self.fleet.members(cluster)])
        progress = Progress(request, request.started, request.started + self.fleet.config.runs.deadline)
        gather([partial(self._hand_over, name, run.id, progress) for name in run.clusters], CLUSTERS_AT_ONCE)
        if not run.clusters:
            self._finish_if_complete(run.id)
        return run.id

    def open(self, request: Request, clusters: Sequence[str]) -> Run:
        run = Run(new_id(request.started), request, tuple(clusters))
        self.records.create(run)
        scopes = msgspec.to_builtins(request.scopes[:20])
        log.event(
            "run.started",
            run=run.id,
            trigger=request.trigger,
            scopes=scopes,
            options=msgspec.to_builtins(request.options),
        )
        return run

    def heal(self) -> None:
        """A heal becomes a run only if it finds something to do."""
        now = time.time()
        progress = Progress(Request(Trigger.HEAL, (Scope(),), now), now, now + self.fleet.config.runs.deadline)
        gather(
            [partial(self._hand_over, each.name, HEAL_KEY, progress) for each in self.fleet.members()], CLUSTERS_AT_ONCE
        )

    def sweep(self) -> str:
        """Lists each vault once, here, so that the clusters' passes need not."""

        def failed(vault: str) -> bool:
            try:
                self.fleet.catalog.refresh(vault)
            except ServiceError as error:
                log.event("vault.not-listed", logging.WARNING, vault=vault, message=str(error))
                return True
            return False

        started, vaults = time.time(), [each.name for each in self.fleet.config.vaults]
        failures = gather([partial(failed, each) for each in vaults])
        distrusted = tuple(name for name, failure in zip(vaults, failures, strict=True) if failure)
        run_id = self.submit(Request(Trigger.SWEEP, (Scope(),), started, distrusted=distrusted))
        self.records.purge(started - self.fleet.config.runs.retention)
        return run_id

    def wake(self, cluster: str, run_id: str, at: float = 0) -> None:
        self.queues.send(names.WORK_QUEUE, Wake(MESSAGE_FORMAT, cluster, run_id), at - time.time())

    def conclude(self, cluster: str, run_id: str, results: Iterable[Result]) -> None:
        """The inbox is emptied last, so a crash on the way means another look, not a run that never ends."""
        if run_id != HEAL_KEY:
            self.records.add_part(run_id, cluster, results)
            self._finish_if_complete(run_id)
        self.records.drop(cluster, run_id)

    def fail(self, trigger: Trigger, results: Iterable[Result]) -> None:
        """A failed run for something that reached no cluster, so that it can be seen."""
        self.conclude("", self.open(Request(trigger, (), time.time()), [""]).id, results)

    def _hand_over(self, cluster: str, run_id: str, progress: Progress) -> None:
        self.records.keep(cluster, run_id, progress)
        self.wake(cluster, run_id)

    def _finish_if_complete(self, run_id: str) -> None:
        found = self.records.run(run_id)
        if found is None or found[0].finished:
            return
        (run, etag), parts = found, self.records.parts(run_id)
        if not parts.keys() >= set(run.clusters):
            return
        if self.fleet.config.notifications:
            self.queues.send(names.NOTIFICATION_QUEUE, Finished(MESSAGE_FORMAT, run_id))
        # Two clusters may finish together. Whoever marks the run reports it.
        with suppress(ConflictError):
            self.records.finish(run, etag, time.time())
            summary = report(result for each in parts.values() for result in each)
            bad = summary.outcome in (Outcome.FAILED, Outcome.HALTED)
            problems = [each for each in summary.results if each.state in (State.FAILED, State.BLOCKED)]
            log.event(
                "run.finished",
                logging.ERROR if bad else logging.INFO,
                run=run_id,
                trigger=run.request.trigger,
                outcome=summary.outcome,
                counts=summary.counts,
                seconds=round(time.time() - run.request.started, 3),
                problems=[f"{each.title}: {each.reason}" for each in problems[:20]],
            )
