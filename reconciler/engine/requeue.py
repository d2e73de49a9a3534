"""How far a run has come in one cluster, and when to look again."""

from collections.abc import Collection, Mapping

from msgspec import Struct
from msgspec.structs import replace

from reconciler.model.cluster import Kind
from reconciler.model.requests import Request, Scope
from reconciler.model.results import SERVICE_TROUBLE, Reason, Result, State, Verdict
from reconciler.model.wording import moment

_FIRST_PAUSE = 0.2
_LONGEST_PAUSE = 15.0
_WATCH_EVERY = 10.0
_RETRY_PAUSE = 1.0
_LONGEST_BACKOFF = 60.0
_SHORTEST_BEAT = 0.5
_MOST_SCOPES = 2000


class Watched(Struct, frozen=True, kw_only=True):
    """The pods of a workload that is rolling, or on trial."""

    namespace: str
    labels: Mapping[str, str]
    restarted: float = 0
    """When the last pass restarted it, on the cluster's clock. Zero if it was rolling already."""
    soaking: bool = False


class Progress(Struct, frozen=True, omit_defaults=True):
    request: Request
    due: float | None
    """When to look next; None once the run is over in this cluster."""
    deadline: float
    results: tuple[Result, ...] = ()
    remaining: tuple[Scope, ...] = ()
    """The classes that are not settled yet. Empty until they are known, when the request's scopes hold."""
    quiet: int = 0
    """Looks since anything changed."""
    errors: int = 0
    """Looks in a row that met a failing service."""
    looked: float = 0
    """When the last whole pass began."""
    slow: bool = False
    """That pass took long, so the next one is not shared with runs that are quick."""
    large: bool = False
    """Its next pass takes in its large namespaces, and is shared only with other runs like it."""
    watched: tuple[Watched, ...] = ()

    @property
    def next_request(self) -> Request:
        """A team's run stays a team's, though its territory is stored only once."""
        team = self.request.territory
        remaining = tuple(replace(scope, within=team) for scope in self.remaining) if team else self.remaining
        return replace(self.request, scopes=remaining or self.request.scopes)


class Patience(Struct, frozen=True):
    horizon: float
    """Until when a target that is pending on a date is waited for."""
    errors: int | None = None
    """After so many looks in a row that met a failing service, and nothing else to wait for, give up."""
    extension: float = 0
    """How long to go on after such a date."""
    follows: bool = True
    """False ends the run here, and leaves what is in progress as it is."""


def advance(
    progress: Progress,
    seen: Collection[Result],
    selected: Collection[tuple[str, str]],
    patience: Patience,
    now: float,
    jitter: float,
    clock_offset: float = 0,
) -> Progress:
    """`selected` are the (namespace, class) pairs that the look covered, and `jitter` is between 0 and 1.

    The times in `seen` are on the cluster's clock, which is `clock_offset` ahead of the one that gives all the others.
    """

    if patience.follows and now < progress.deadline:
        seen = [_watched(result) if _retry_at(result, clock_offset) <= patience.horizon else result for result in seen]
    results = (*_still_standing(progress, seen), *seen)
    if not patience.follows:
        return replace(progress, due=None, results=results)
    awaited = _Awaited.among(seen, patience.horizon, clock_offset)
    errors = progress.errors + 1 if awaited.trouble else 0
    out_of_patience = patience.errors is not None and errors >= patience.errors and not awaited.moving
    if now >= progress.deadline or out_of_patience or not awaited.all:
        return replace(progress, due=None, results=tuple(map(given_up, results)), errors=errors)
    quiet = progress.quiet + 1 if _states(results) == _states(progress.results) else 0
    deadline = max([progress.deadline, *(date + patience.extension for date in awaited.dates)])
    due = awaited.due(progress.request, now, quiet, backoff(errors, jitter))
    remaining = _remaining(progress, awaited, seen, selected)
    return Progress(progress.request, min(due, deadline), deadline, results, remaining, quiet, errors)


def _retry_at(result: Result, clock_offset: float) -> float:
    return result.retry_at - clock_offset if result.retry_at else 0


def _still_standing(progress: Progress, seen: Collection[Result]) -> list[Result]:
    """The earlier results that this look says nothing about."""
    # The whole cluster's result has no namespace.
    unread = {result.namespace for result in seen if result.kind is Kind.CLUSTER}
    looked_at = {(scope.namespace, scope.class_name) for scope in progress.remaining}
    targets = {result.target for result in seen}

    def can_last(result: Result) -> bool:
        is_settled_namespace = bool(result.namespace and looked_at) and not result.in_progress
        return result.kind not in (Kind.CLUSTER, Kind.OBJECT) or is_settled_namespace

    def was_passed_over(result: Result) -> bool:
        is_outside = bool(looked_at) and not any((result.namespace, name) in looked_at for name in result.classes)
        return bool(unread & {"", result.namespace}) or is_outside

    return [old for old in progress.results if old.target not in targets and can_last(old) and was_passed_over(old)]


class _Awaited(Struct, frozen=True):
    """The results that a run stays for."""

    trouble: list[Result]
    """A service has failed, and may recover."""
    moving: list[Result]
    dated: list[Result]
    """They are pending until a time that the run waits for."""
    clock_offset: float

    @classmethod
    def among(cls, seen: Collection[Result], horizon: float, clock_offset: float) -> "_Awaited":
        pending = (result for result in seen if result.state is State.PENDING and result.retry_at)
        return cls(
            [result for result in seen if result.in_progress and result.reason in SERVICE_TROUBLE],
            [result for result in seen if result.in_progress and result.reason not in SERVICE_TROUBLE],
            [result for result in pending if _retry_at(result, clock_offset) <= horizon],
            clock_offset,
        )

    @property
    def all(self) -> list[Result]:
        return [*self.trouble, *self.moving, *self.dated]

    @property
    def dates(self) -> list[float]:
        """The run must outlast these."""
        on_trial = (result for result in self.moving if result.reason is Reason.ON_TRIAL)
        return [_retry_at(result, self.clock_offset) for result in (*self.dated, *on_trial)]

    def due(self, request: Request, now: float, quiet: int, pause: float) -> float:
        retries = [(result, _retry_at(result, self.clock_offset)) for result in self.trouble]
        times = [max(now + pause, time) for _, time in retries]
        times += [_due(request, result, quiet, now, self.clock_offset) for result in (*self.moving, *self.dated)]
        # Any look calls the API server, so its Retry-After binds the targets that it did not refuse too.
        return max([min(times), *(time for result, time in retries if result.reason is Reason.CLUSTER_ERROR)])


def _remaining(
    progress: Progress, awaited: _Awaited, seen: Collection[Result], selected: Collection[tuple[str, str]]
) -> tuple[Scope, ...]:
    """What the next look is to cover."""
    under_way = (*awaited.trouble, *awaited.moving)
    unsettled = {(result.namespace, name) for result in awaited.all for name in result.classes}
    again = _with_neighbours(unsettled, seen, selected)
    narrowed = tuple(Scope(namespace=namespace, class_name=name) for namespace, name in sorted(again))
    narrowed += tuple(
        replace(scope, namespace=result.namespace)
        for result in under_way
        if result.kind is Kind.CLUSTER
        for scope in progress.next_request.scopes
        if scope.namespace in ("", result.namespace)
    )
    # A canary stays in sight while others wait for it, so that a late crash is recorded and reported.
    has_canary = any(result.reason is Reason.CANARY for result in awaited.all)
    is_whole = has_canary or len(narrowed) > _MOST_SCOPES or any(not result.namespace for result in under_way)
    return progress.remaining if is_whole else narrowed


def _watched(result: Result) -> Result:
    """A workload that needs nothing has a time to look again only while its trial soaks. The run stays with it."""
    if not ((result.state.needs_nothing or result.state is State.SKIPPED) and result.retry_at):
        return result
    message = f"Its pods serve on the new values, and are watched until {moment(result.retry_at)}."
    return result.judged(Verdict(State.WAITING, Reason.ON_TRIAL, message, result.retry_at))


def waited(progress: Progress, now: float, clock_offset: float) -> Progress:
    """After a glance that found the run still waiting for the same things."""
    quiet = progress.quiet + 1
    times = [_due(progress.request, each, quiet, now, clock_offset) for each in progress.results if each.in_progress]
    return replace(progress, due=min(*times, progress.deadline), quiet=quiet)


def _due(request: Request, result: Result, quiet: int, now: float, clock_offset: float) -> float:
    if not result.retry_at:
        return _next_look(request, result, quiet, now)
    due = max(now + _FIRST_PAUSE, result.retry_at - clock_offset)
    is_watched = result.in_progress and result.reason in (Reason.ON_TRIAL, Reason.SOAKING)
    return min(due, now + _WATCH_EVERY) if is_watched else due


def _next_look(request: Request, result: Result, quiet: int, now: float) -> float:
    if result.reason is not Reason.EARLIER_WAVE:
        longest = _RETRY_PAUSE if result.is_rolling_on_a_retry else _LONGEST_PAUSE
        return now + min(_FIRST_PAUSE * 1.4 ** min(quiet, 30), longest)
    # All clusters behind a wave fall due at the same moments, so that they can share one look at it.
    age, beat = now - request.started, 0.0
    while beat <= age and (step := max(beat / 4, _SHORTEST_BEAT)) < _LONGEST_PAUSE:
        beat += step
    missed = (age - beat) // _LONGEST_PAUSE + 1 if beat <= age else 0
    return request.started + beat + missed * _LONGEST_PAUSE


def vanished(before: Progress, after: Progress) -> list[Result]:
    """The workloads that may hold a rollout slot or a place in line, and that the last look no longer found."""
    targets = {each.target for each in after.results}
    return [each for each in before.results if each.in_progress and each.namespace and each.target not in targets]


def _with_neighbours(
    unsettled: set[tuple[str, str]], seen: Collection[Result], selected: Collection[tuple[str, str]]
) -> set[tuple[str, str]]:
    """A target that is looked at again is judged on all of its classes, or a stale one would be forgotten."""
    scope = set(selected)
    groups = [{(each.namespace, name) for name in each.classes} & scope for each in seen if len(each.classes) > 1]
    found = unsettled & scope
    while more := {pair for group in groups if group & found for pair in group} - found:
        found |= more
    return found


def still_queued(before: Progress, after: Progress) -> bool:
    """The run waits only for rollout slots, and a look has changed nothing but when to look next."""
    reasons = {each.reason for each in after.results if each.in_progress}
    same = after.quiet > 0 and (after.deadline, after.remaining) == (before.deadline, before.remaining)
    return same and reasons == {Reason.BUDGET}


def backoff(errors: int, jitter: float) -> float:
    return min(2.0 ** min(errors - 1, 10), _LONGEST_BACKOFF) * (0.5 + jitter / 2)


def _states(results: Collection[Result]) -> set[object]:
    """A large namespace is queued in every other pass, which is no news."""
    return {(each.target, each.state, each.reason) for each in results if each.reason is not Reason.QUEUED}


def given_up(result: Result) -> Result:
    if not result.in_progress:
        return result
    if result.reason in SERVICE_TROUBLE:
        return result.judged(Verdict(State.FAILED, result.reason, result.message))
    message = f"The run ended while it was still {result.state} ({result.reason}): {result.message}"
    return result.judged(Verdict(State.FAILED, Reason.TIMED_OUT, message))
