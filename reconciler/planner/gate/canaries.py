"""Chooses the workloads that try a value first. Nothing is stored about who they are."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace

from reconciler.model.cluster import Kind
from reconciler.model.results import Reason, Result, State, Verdict
from reconciler.planner.actions import Candidate
from reconciler.planner.guard import opt_in
from reconciler.planner.inputs import Gate, Gates

_SOON_ABLE = (Reason.SETTLING, Reason.OTHER_ROLLOUT, Reason.ROLLING_OUT, Reason.EARLIER_WAVE, Reason.SOAKING)


def choose(vacant: Gates, candidates: Iterable[Candidate], results: Collection[Result]) -> Gates:
    """The gates with their canaries. The other two arguments are from a plan in which these gates were open."""
    room = Counter({label: each.vacancies for (label, _), each in vacant.items()})
    ranked, chosen = sorted(candidates, key=_rank), []
    for each in ranked:
        if (labels := each.objects & room.keys()) and all(room[label] > 0 for label in labels):
            room.subtract(labels)
            chosen.append(each)
    # A Secret that no workload could try goes ahead, unless one will be able to in a moment.
    needed = {label for each in ranked for label in each.objects}
    waiting = (
        each for each in results if each.kind is not Kind.SECRET and each.in_progress and each.reason in _SOON_ABLE
    )
    needed |= {use.object for each in waiting for use in each.objects if use.stale}
    canaries = frozenset(each.workload.uid for each in chosen)

    def filled(label: str, gate: Gate) -> Gate:
        first = ", ".join(f"{it.workload.namespace}/{it.workload.title}" for it in chosen if label in it.objects)
        wait = Verdict(State.WAITING, Reason.CANARY, f"{label} waits for a canary to prove it: {first or 'none yet'}.")
        return replace(
            gate, verdict=wait if first else gate.verdict or (wait if label in needed else None), canaries=canaries
        )

    return {(label, version): filled(label, each) for (label, version), each in vacant.items()}


def _rank(candidate: Candidate) -> tuple[object, ...]:
    """The last canary goes again, or each bad value would take another one down. A broken workload shows nothing."""
    workload = candidate.workload
    risk = not candidate.whole, workload.stops_first, workload.desired
    fitness = not candidate.hurt, not candidate.healthy
    preference = candidate.keeps_alive, not opt_in.volunteers(workload), candidate.follows
    return fitness, preference, risk, workload.namespace, workload.title
