"""The verdict on each target, and on a run as a whole."""

from collections import Counter
from collections.abc import Iterable
from enum import StrEnum
from typing import Any

import msgspec
from msgspec import Struct

from reconciler.model.cluster import Kind
from reconciler.model.errors import Cause, ServiceError, TemporaryError
from reconciler.model.sources import is_class_name


class State(StrEnum):
    """How a target stands. Listed worst first, which is how results are sorted.

    State       Holds the current values   Who acts next            The run
    FAILED      perhaps not                a person                 ends, and fails
    BLOCKED     perhaps not                a person                 ends, and fails
    STALE       no                         a pass that may write    only looked
    PENDING     perhaps not                a date or a person       waits if the date is near
    WAITING     perhaps not                we do, soon              looks again
    RESTARTING  not yet                    the controller           looks again
    UNKNOWN     nothing shows it           nobody, or `--force`     ends
    SKIPPED     perhaps not                its owner                ends
    PRESUMED    probably, but unproven     nobody, or `--force`     ends
    VERIFIED    yes, by this run's change  nobody                   ends
    CURRENT     yes                        nobody                   ends

    Only VERIFIED and CURRENT promise anything about values, and they promise it for every live pod.
    """

    FAILED = "failed"
    BLOCKED = "blocked"
    STALE = "stale"
    PENDING = "pending"
    WAITING = "waiting"
    RESTARTING = "restarting"
    UNKNOWN = "unknown"
    SKIPPED = "skipped"
    PRESUMED = "presumed"
    VERIFIED = "verified"
    CURRENT = "current"

    @property
    def rank(self) -> int:
        return _RANKS[self]

    @property
    def is_fresh(self) -> bool:
        return self in (State.VERIFIED, State.CURRENT)

    @property
    def is_calm(self) -> bool:
        """Nothing was done to the target, and nothing has to be."""
        return self in (State.PRESUMED, State.CURRENT)

    @property
    def needs_nothing(self) -> bool:
        return self.is_fresh or self is State.PRESUMED


_RANKS = {state: rank for rank, state in enumerate(State)}


class Reason(StrEnum):
    """Stable codes. docs/reasons.md explains each."""

    UP_TO_DATE = "up-to-date"
    SECRET_UPDATED = "secret-updated"
    RESTARTED = "restarted"
    RELOADED = "reloaded"
    UNUSED = "unused"
    UNHEALTHY = "unhealthy"
    UNTRIED = "untried"

    SECRET_OUTDATED = "secret-outdated"
    SECRET_MISSING = "secret-missing"
    RESTART_NEEDED = "restart-needed"

    QUEUED = "queued"
    ROLLING_OUT = "rolling-out"
    RELOADING = "reloading"
    OTHER_ROLLOUT = "other-rollout"
    PODS_STARTING = "pods-starting"
    PODS_TERMINATING = "pods-terminating"
    SETTLING = "settling"
    VERSION_NOT_VISIBLE = "version-not-visible"
    PROBING = "probing"
    SYNCING = "syncing"
    OLD_PODS_FIRST = "old-pods-first"
    BUDGET = "budget"
    DISRUPTION_BUDGET = "disruption-budget"
    EARLIER_WAVE = "earlier-wave"
    SOAKING = "soaking"
    ON_TRIAL = "on-trial"
    EARLIER_WORKLOAD = "earlier-workload"
    CANARY = "canary"
    CONCURRENT_EDIT = "concurrent-edit"

    OUTSIDE_WINDOW = "outside-window"
    NOT_YET_ACTIVE = "not-yet-active"
    PAUSED = "paused"
    RECONCILER_PAUSED = "reconciler-paused"
    FROZEN = "frozen"
    NEEDS_CONSENT = "needs-consent"
    NOT_SYNCED = "not-synced"
    ORIGIN_BEHIND = "origin-behind"

    NOT_PROVEN = "not-proven"
    NO_EVIDENCE = "no-evidence"
    NOT_CHECKED = "not-checked"
    PROBE_LEFT_OVER = "probe-left-over"
    STUCK_TERMINATING = "stuck-terminating"
    COPIED_SECRET = "copied-secret"

    OPTED_OUT = "opted-out"
    OPERATOR_OWNED = "operator-owned"
    PLACEHOLDER = "placeholder"
    RUNNING_JOB = "running-job"
    VAULT_NOT_LISTED = "vault-not-listed"
    NOT_ENROLLED = "not-enrolled"
    NOT_FOLLOWED = "not-followed"
    CLUSTER_STOPPED = "cluster-stopped"
    NO_DRIVER = "no-driver"
    JOURNAL_UNREAD = "journal-unread"
    SUPERSEDED = "superseded"

    CLASS_INVALID = "class-invalid"
    CLASS_MISSING = "class-missing"
    KEY_MISSING = "key-missing"
    OBJECT_MISSING = "object-missing"
    OBJECT_DISABLED = "object-disabled"
    OBJECT_EXPIRED = "object-expired"
    BAD_VALUE = "bad-value"
    BAD_ANNOTATION = "bad-annotation"
    SECRET_NOT_MANAGED = "secret-not-managed"
    SECRET_CONFLICT = "secret-conflict"
    NO_GRANT = "no-grant"
    SYNC_FAILED = "sync-failed"
    PROBE_FAILED = "probe-failed"
    PROBE_REFUSED = "probe-refused"
    PROBE_TIMED_OUT = "probe-timed-out"
    PREFLIGHT_FAILED = "preflight-failed"
    ON_DELETE = "on-delete"
    PARTITION = "partition"
    IN_PLACE = "in-place"
    WORKLOAD_REF = "workload-ref"
    DELETES_CLAIMS = "deletes-claims"
    CANNOT_EVICT = "cannot-evict"
    BARE_POD = "bare-pod"
    UNREADY_POD = "unready-pod"
    HALTED = "halted"
    WAVE_UNREACHABLE = "wave-unreachable"

    CRASH_LOOP = "crash-loop"
    DEADLINE = "deadline"
    ALREADY_BROKEN = "already-broken"
    REVERTED = "reverted"
    SECRET_REVERTED = "secret-reverted"
    TOO_MANY_TRIES = "too-many-tries"
    TIMED_OUT = "timed-out"

    VAULT_ERROR = "vault-error"
    CLUSTER_ERROR = "cluster-error"
    CLUSTER_UNREACHABLE = "cluster-unreachable"
    MANIFESTS_OUTDATED = "manifests-outdated"
    UNFENCED = "unfenced"
    BAD_EVENT = "bad-event"
    POISON_MESSAGE = "poison-message"
    INTERNAL_ERROR = "internal-error"


BROKEN_SOURCE = frozenset({Reason.CLASS_INVALID, Reason.CLASS_MISSING})
SERVICE_TROUBLE = frozenset({Reason.VAULT_ERROR, Reason.CLUSTER_ERROR, Reason.CLUSTER_UNREACHABLE})
MANIFEST_TROUBLE = {Cause.MANIFESTS_OUTDATED: Reason.MANIFESTS_OUTDATED, Cause.UNFENCED: Reason.UNFENCED}


class Verdict(Struct, frozen=True):
    state: State
    reason: Reason
    message: str
    retry_at: float | None = None
    """Looking again before this time is of no use."""

    def __post_init__(self) -> None:
        if self.state.is_fresh and type(self) is Verdict:
            raise TypeError("Only reconciler.proof.verdicts may call something current or verified.")


def service_verdict(error: ServiceError, reason: Reason, now: float) -> Verdict:
    if isinstance(error, TemporaryError):
        return Verdict(State.WAITING, reason, str(error), now + error.retry_after if error.retry_after else None)
    return Verdict(State.BLOCKED, MANIFEST_TROUBLE.get(error.cause, reason), str(error))


def worst(verdicts: Iterable[Verdict | None]) -> Verdict | None:
    return min(filter(None, verdicts), key=lambda verdict: verdict.state.rank, default=None)


class Stage(StrEnum):
    """How far a workload has come with a value. `planner.gate.trials` has the table that decides it."""

    UNTRIED = "untried"
    ROLLING = "rolling"
    PROVEN = "proven"
    FAILED = "failed"
    STUCK = "stuck"


class Trial(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a workload shows about the wanted value of one object. The later waves go by this."""

    stage: Stage
    since: float = 0
    """If it is proven: since when its pods have run on the value without a crash."""
    crashing: bool = False
    """A pod that may hold the value has crashed or stays unready, whether or not the value is to blame."""
    after_soak: bool = False
    """It failed only once the value had passed its soak."""
    retry: bool = False
    """It failed on the value, and tries again because another of its values has changed."""
    exempt: bool = False
    """It follows a workload that we may not restart, so nobody should wait for it."""


class ObjectUse(Struct, frozen=True):
    """How a target stands with one vault object."""

    object: str
    wanted: str
    created: float
    """When the wanted version was made: a stale target has been stale since then."""
    running: tuple[str, ...] = ()
    stale: bool = False
    rolled_out: bool = False
    """The target's last restart by the reconciler was for the wanted version."""
    pinned: bool = False
    failed: bool = False
    """Its pods failed on the wanted value, and have not run on it since."""
    trial: Trial | None = None
    """For a workload that follows the latest version."""


class Result(Struct, frozen=True):
    cluster: str
    namespace: str
    kind: Kind
    name: str
    state: State
    reason: Reason
    message: str
    classes: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()
    objects: tuple[ObjectUse, ...] = ()
    retry_at: float | None = None
    changed_at: float | None = None
    """When the reconciler's last change to the target was complete."""

    @classmethod
    def of(
        cls,
        verdict: Verdict,
        cluster: str,
        namespace: str,
        kind: Kind,
        name: str,
        classes: tuple[str, ...] = (),
        **details: Any,
    ) -> "Result":
        state, reason, message = verdict.state, verdict.reason, verdict.message
        return cls(
            cluster,
            namespace,
            kind,
            name,
            state,
            reason,
            message,
            retry_at=verdict.retry_at,
            classes=classes,
            **details,
        )

    @property
    def target(self) -> tuple[str, str, Kind, str]:
        return self.cluster, self.namespace, self.kind, self.name

    @property
    def title(self) -> str:
        if self.kind is Kind.CLUSTER:
            return f"namespace {self.namespace} of cluster {self.name}" if self.namespace else f"cluster {self.name}"
        return f"{self.kind} {self.name} in {self.place}" if self.place else f"{self.kind} {self.name}"

    @property
    def place(self) -> str:
        return "/".join(filter(None, (self.cluster, self.namespace)))

    @property
    def is_rolling_on_a_retry(self) -> bool:
        """The old pods that a halt keeps may revert its Secret, so each new pod has to be seen while it is proven."""
        return self.reason is Reason.ROLLING_OUT and any(use.trial and use.trial.retry for use in self.objects)

    @property
    def in_progress(self) -> bool:
        return self.state in (State.WAITING, State.RESTARTING)

    @property
    def is_unremarkable(self) -> bool:
        return self.state.is_calm and self.reason is not Reason.UNHEALTHY

    def judged(self, verdict: Verdict) -> "Result":
        return msgspec.structs.replace(
            self, state=verdict.state, reason=verdict.reason, message=verdict.message, retry_at=verdict.retry_at
        )


class Outcome(StrEnum):
    CURRENT = "current"
    DONE = "done"
    PARTIAL = "partial"
    """Nothing went wrong, but some target was skipped or could not be shown to be fresh."""
    RUNNING = "running"
    OUT_OF_DATE = "out-of-date"
    PENDING = "pending"
    HALTED = "halted"
    FAILED = "failed"

    @property
    def exit_status(self) -> int:
        if self in (Outcome.FAILED, Outcome.HALTED, Outcome.PENDING):
            return 1
        return 3 if self is Outcome.OUT_OF_DATE else 0


class Report(Struct, frozen=True):
    """What `resync` and `event` print, and what the HTTP API answers."""

    outcome: Outcome
    counts: dict[State, int]
    results: tuple[Result, ...]
    version: int = 1
    id: str | None = None
    """Only a run on the deployed app has an id, and the fields after it."""
    trigger: str | None = None
    started: float | None = None
    finished: float | None = None

    @property
    def leaves_pods_behind(self) -> bool:
        """Some pod or Secret is stale or unknown, and nothing more will be done about it."""
        return any(
            result.state in (State.UNKNOWN, State.SKIPPED) and result.reason not in _ABOUT_NO_POD
            for result in self.results
        )

    def of_run(self, run: "Report") -> "Report":
        return msgspec.structs.replace(run, outcome=self.outcome, counts=self.counts, results=self.results)


class Unfinished(Report, frozen=True):
    """A run that goes on in the app, as it stood when the command's time was up."""


_NOTICES = frozenset(
    {Reason.NO_DRIVER, Reason.JOURNAL_UNREAD, Reason.PLACEHOLDER, Reason.VAULT_NOT_LISTED, Reason.NOT_ENROLLED}
)

# A broken class is only unknown in a run that its text does not concern.
_ABOUT_NO_POD = _NOTICES | {Reason.CLUSTER_STOPPED, Reason.SUPERSEDED, Reason.PROBE_LEFT_OVER, Reason.CLASS_INVALID}


def selects_nothing(results: Iterable[Result], *, names_cluster: bool) -> bool:
    """A stopped cluster does not hide a misspelt name, unless it is the very cluster that was asked about."""
    notices = _NOTICES if names_cluster else _NOTICES | {Reason.CLUSTER_STOPPED}
    return all(
        not any(map(is_class_name, result.classes))
        if result.reason is Reason.NOT_ENROLLED
        else result.reason in notices
        for result in results
    )


def objects_at_fault(results: Iterable[Result], reason: Reason | None = None) -> list[str]:
    """The objects behind these results, or behind those with that reason. If a workload failed on one, only that."""
    uses = [(result.reason, use) for result in results for use in result.objects]
    own = [use for found, use in uses if reason in (None, found)]
    moving = {use.object for use in own if use.stale or use.failed} or {use.object for use in own if use.rolled_out}
    return sorted(moving & {use.object for _, use in uses if use.failed} or moving)


def worst_first(results: Iterable[Result]) -> tuple[Result, ...]:
    return tuple(sorted(results, key=lambda result: (result.state.rank, result.target)))


def report(results: Iterable[Result], *, read_only: bool = False) -> Report:
    ordered = worst_first(results)
    counts = Counter(result.state for result in ordered)
    return Report(_outcome(ordered, read_only), dict(counts), ordered)


def _outcome(results: tuple[Result, ...], read_only: bool) -> Outcome:
    states = {result.state for result in results if result.reason not in _NOTICES}
    reasons = {result.reason for result in results}
    if Reason.HALTED in reasons:
        return Outcome.HALTED
    if states & {State.FAILED, State.BLOCKED} or (read_only and reasons & SERVICE_TROUBLE):
        return Outcome.FAILED
    if State.STALE in states or (read_only and states & {State.PENDING, State.WAITING, State.RESTARTING}):
        return Outcome.OUT_OF_DATE
    if State.PENDING in states:
        return Outcome.PENDING
    if states & {State.WAITING, State.RESTARTING}:
        return Outcome.RUNNING
    if states & {State.UNKNOWN, State.SKIPPED}:
        return Outcome.PARTIAL
    return Outcome.DONE if State.VERIFIED in states else Outcome.CURRENT
