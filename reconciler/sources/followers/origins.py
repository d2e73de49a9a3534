"""Whether a copy that waits for its origin has a run to wait in. Each namespace is planned alone, and cannot tell.

In this pass, the origin's Secret is             Results that wait for it
on its way, or has just got there                stay as they are
held by something that no wave waits for         are pending, and no wave waits for them either
held by anything else, or outside of the scope   are pending
"""

from collections.abc import Iterable, Mapping, Sequence

from reconciler.model.cluster import Kind
from reconciler.model.results import Reason, Result, State, Verdict
from reconciler.model.sources import Source
from reconciler.planner.gate.waves import is_exempt
from reconciler.sources.followers.marks import Follower

_WAITING = (Reason.ORIGIN_BEHIND, Reason.RESTART_NEEDED)


def with_origins(results: Sequence[Result], sources: Iterable[Source]) -> list[Result]:
    secrets = {(result.namespace, result.name): result for result in results if result.kind is Kind.SECRET}
    stalled: dict[tuple[str, str], Verdict] = {}
    for copy in (source for source in sources if isinstance(source, Follower)):
        own = secrets.get((copy.namespace, copy.secrets[0].name))
        is_waiting = own is not None and own.reason is Reason.ORIGIN_BEHIND
        if own and is_waiting and copy.origin and (verdict := _stalled(own, secrets.get(copy.origin.place))):
            stalled[copy.namespace, copy.name] = verdict
    return [_judged(result, stalled) for result in results] if stalled else list(results)


def _stalled(own: Result, origin: Result | None) -> Verdict | None:
    if origin and (origin.in_progress or origin.state.is_fresh or origin.state is State.STALE):
        return None
    if origin is None:
        cure = "Resync its namespace, if that is not held."
        return None if own.state is State.STALE else Verdict(State.PENDING, own.reason, f"{own.message} {cure}")
    reason = Reason.COPIED_SECRET if is_exempt(origin) else Reason.ORIGIN_BEHIND
    return Verdict(State.PENDING, reason, f"{own.message} It is {origin.state} ({origin.reason}).", origin.retry_at)


def _judged(result: Result, stalled: Mapping[tuple[str, str], Verdict]) -> Result:
    verdicts = (stalled.get((result.namespace, name)) for name in result.classes)
    verdict = next(filter(None, verdicts), None) if result.reason in _WAITING else None
    return result.judged(verdict) if verdict else result
