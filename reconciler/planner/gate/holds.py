"""What keeps a source's new values back: dates, the settle window, maintenance windows and earlier waves.

A source is held whole, since a new pod mounts all of it. A repair passes most holds:

    Held by                              A new value  A missing key               A missing Secret, or a reverted key
    a date, a window or a freeze         waits        is written                  is written
    half of a pair                       waits        waits, if it is of the pair the same
    a trial that has yet to pass         waits        waits until a pod needs it  is written
    pods that are failing on the value   waits        waits                       waits, unless we had written it
    a halt                               waits        waits                       the same, but a reverted key waits

Under any hold, a repair also waits if it would put one new value of a pair beside the other's old one.

Canaries pass a trial that has yet to, and so do the readers of a Secret if all of them are down. Only a workload that
failed on a value passes its halt: to try again beside other values, or by force if no other reader then gets it.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from reconciler.config.durations import DAY
from reconciler.model import names
from reconciler.model.annotations import flag
from reconciler.model.cluster import Workload
from reconciler.model.results import Reason, State, Verdict, worst
from reconciler.model.vault import Version
from reconciler.planner import reloads
from reconciler.planner.gate import halts, timing
from reconciler.planner.gate.together import Pairs
from reconciler.planner.holdings import Holding
from reconciler.planner.inputs import Gate, Situation
from reconciler.planner.sources import Consumer, SecretState, SourceState
from reconciler.planner.workloads import WorkloadAssessment
from reconciler.proof.keys import Condition, KeyState
from reconciler.proof.pods import Doubt, Standing
from reconciler.proof.values import FileState

_ASKING = Verdict(State.WAITING, Reason.EARLIER_WAVE, "The earlier waves are being checked.")
_OPEN = Gate(None)

Keys = Collection[tuple[SecretState, KeyState]]


@dataclass(frozen=True, kw_only=True)
class Hold:
    verdict: Verdict | None = None
    gates: frozenset[tuple[str, Version]] = frozenset()
    """What to ask the earlier waves before the verdict is final."""
    by_wave: bool = False
    """The gate holds it, whatever else the verdict names."""
    doubted: frozenset[str] = frozenset()
    """Secrets that not even a repair may write."""
    rescued: frozenset[str] = frozenset()
    """The UIDs of workloads that are down or are canaries, and go ahead with their Secrets in spite of the hold."""
    untried: frozenset[str] = frozenset()
    """Objects that pass though no pod of an earlier wave has run their value."""
    pairs: Pairs = field(default_factory=Pairs)

    def on(self, workload: Workload) -> Verdict | None:
        return None if workload.uid in self.rescued else self.verdict


@dataclass(frozen=True, kw_only=True)
class _Change:
    """What is to be done for one source. Files are by path."""

    keys: Keys
    """Those that are to be written."""
    incoming: Mapping[str, FileState]
    """Whatever a write of a new value or a restart would deliver."""
    new: Mapping[str, FileState]
    """Those of them that need a trial, as the Secret or the workload has not had their values."""
    repairs: Keys
    """Keys that lost a value for which nothing shows that it was tried."""
    restored: Mapping[str, FileState]
    """What reverted keys would get back."""
    spreading: Collection[str]
    """Those of the `incoming` that would reach other namespaces, whose readers may be neither down nor failing."""


def hold(
    situation: Situation,
    state: SourceState,
    users: Collection[WorkloadAssessment],
    consumers: Collection[Consumer],
    pairs: Pairs,
) -> Hold:
    """`users` are those of its `consumers` that this run is about. A write reaches the others too."""
    held = _hold(situation, state, users, consumers, pairs)
    return replace(held, doubted=held.doubted | pairs.unrepairable, pairs=pairs)


def _hold(
    situation: Situation,
    state: SourceState,
    users: Collection[WorkloadAssessment],
    consumers: Collection[Consumer],
    pairs: Pairs,
) -> Hold:
    change = _change(situation, state, users)
    readers = [consumer for consumer in consumers if _reads(consumer, change.keys)]
    timed = pairs.verdict or _timed(situation, state, change, users, readers)
    # Asking the earlier waves costs a pass over them. While time holds the source, only a repair needs their answer.
    if timed and all(key.new_value for _, key in change.keys):
        return Hold(verdict=timed)
    files = {**change.incoming, **change.restored, **{key.file.wanted.path: key.file for _, key in change.repairs}}
    facts, namespace = situation.facts, state.source.namespace
    files = {path: file for path, file in files.items() if not halts.is_overridden(facts, file, namespace)}
    questions = _questions(situation, state, change, files)
    if unasked := frozenset(questions.values()) - situation.gates.keys():
        return Hold(verdict=timed or _ASKING, gates=unasked, by_wave=True)
    gates = {path: situation.gates[question] for path, question in questions.items()}
    halted = {
        path: found for path, file in files.items() if (found := _halt(situation, file, gates.get(path, _OPEN), pairs))
    }
    gates = gates if _is_gated(situation, state) else {}
    return _behind_gates(change, timed, gates, halted, users, readers)


def _change(situation: Situation, state: SourceState, users: Collection[WorkloadAssessment]) -> _Change:
    keys = [(secret, key) for secret in state.secrets for key in secret.having(Condition.WRONG, Condition.ABSENT)]
    doubtful = [(secret, key) for secret, key in keys if not _is_established(secret, key, situation.now)]
    new = {key.file.wanted.path: key.file for _, key in doubtful if not key.reverted}
    new |= _recent(state.unasked, situation.now)
    incoming = {**state.unasked, **new}
    for holding in (holding for user in users if user.wants_restart for holding in user.holdings):
        if holding.state is state and _would_be_delivered(situation, holding):
            incoming[holding.file.wanted.path] = holding.file
            if holding.standing >= Standing.UNKNOWN and holding.evidence is not Doubt.DISTURBED:
                new[holding.file.wanted.path] = holding.file
    return _Change(
        keys=keys,
        incoming=incoming,
        new=new,
        repairs=[(secret, key) for secret, key in doubtful if not key.new_value],
        restored={key.file.wanted.path: key.file for _, key in keys if key.reverted},
        spreading=state.unasked.keys() if state.shared else (),
    )


def _recent(files: Mapping[str, FileState], now: float) -> dict[str, FileState]:
    return {path: file for path, file in files.items() if now - file.value.born <= DAY}


def _would_be_delivered(situation: Situation, holding: Holding) -> bool:
    """A pod that is only presumed to have a halted value may not have it."""
    if holding.standing is Standing.PRESUMED:
        return bool(halts.standing(situation.facts, holding.file))
    return holding.standing >= Standing.UNKNOWN


def _is_established(secret: SecretState, key: KeyState, now: float) -> bool:
    """Whether the value was in this Secret with our consent before it went missing."""
    value, written = key.file.value, secret.record.written if secret.record else 0
    had_it = key.version_of(key.record.source) in value.versions and not key.new_value
    return had_it and (written >= max(value.born, key.file.edited) or value.sole or now - value.born > DAY)


def _timed(
    situation: Situation,
    state: SourceState,
    change: _Change,
    users: Collection[WorkloadAssessment],
    readers: Collection[Consumer],
) -> Verdict | None:
    # Changes to the sources of one workload count as one burst, so that they go out in one restart.
    siblings = {state, *(other for user in users for other in user.sources)} if change.incoming else set()
    assessed = {user.workload.uid for user in users}
    others = [reader for reader in readers if reader.workload.uid not in assessed]
    return (
        worst(timing.out_of_date_range(file, situation.now) for file in change.incoming.values())
        or timing.settling((file for each in siblings for file in each.files.values()), situation.rules, situation.now)
        or (_window(situation, users, others) if any(key.new_value for _, key in change.keys) else None)
    )


def _is_gated(situation: Situation, state: SourceState) -> bool:
    return situation.rules.is_gated and flag(state.source.annotations.get(names.GATED)) is not False


def _questions(
    situation: Situation, state: SourceState, change: _Change, files: Mapping[str, FileState]
) -> dict[str, tuple[str, Version]]:
    """By path, what to ask the gate. Under a halt, it tells whether the workload that failed is trying again."""
    tried = {*change.new, *(key.file.wanted.path for _, key in change.repairs)} if _is_gated(situation, state) else ()
    return {
        path: (file.label, file.wanted.head)
        for path, file in files.items()
        if path in tried or (situation.rules.asks_gate and _may_be_halted(situation, state, file))
        # Trials are of the latest version, so they say nothing about an older one that a source pins.
        if file.wanted.head in file.history.newest
    }


def _may_be_halted(situation: Situation, state: SourceState, file: FileState) -> bool:
    """A source that cannot compare versions has to ask. Another may know this one for a halted value."""
    is_blind = not state.direct and any(secret.foreign for secret in state.secrets)
    others = (failure for failure in situation.facts.failures if is_blind and file.label in failure.halted)
    return bool(halts.standing(situation.facts, file)) or any(others)


def _halt(situation: Situation, file: FileState, gate: Gate, pairs: Pairs) -> Verdict | None:
    failures = [failure for failure in halts.standing(situation.facts, file) if failure.place not in gate.recovered]
    lasting = [halts.title(failure) for failure in failures if failure.place not in gate.retrying]
    if culprit := next(iter(lasting), gate.failed):
        cause = f"{culprit} failed with it, and has not run on it since"
        app = situation.facts.app_of([situation.snapshot.namespace])
        return halts.halt(file.label, file.wanted.head, cause, app, pairs.partners(file.label))
    if failures:
        message = f"{halts.title(failures[0])} failed with {file.label}, and is trying it again."
        return Verdict(State.WAITING, Reason.EARLIER_WAVE if failures[0].copy else Reason.CANARY, message)
    return None


def _behind_gates(
    change: _Change,
    timed: Verdict | None,
    gates: Mapping[str, Gate],
    halted: Mapping[str, Verdict],
    users: Collection[WorkloadAssessment],
    readers: Collection[Consumer],
) -> Hold:
    closed = [gate for path, gate in gates.items() if gate.verdict and (path in change.new or gate.doubted)]
    verdict = worst([*halted.values(), *(gate.verdict for gate in closed)])
    doubted = halted.keys() | {path for path, gate in gates.items() if gate.doubted}
    down = frozenset[str]() if doubted or change.spreading else _rescued(users, readers)
    passing = (
        user.workload.uid
        for user in users
        if (user.workload.uid in down or _is_canary(user, closed)) and _passes_halts(user, change, halted, readers)
    )
    return Hold(
        verdict=timed or verdict,
        by_wave=verdict is not None,
        doubted=_unrepairable(change, halted, doubted),
        rescued=frozenset(passing) if verdict and not timed else frozenset(),
        untried=frozenset(file.label for path, file in change.new.items() if gates.get(path, _OPEN).untried),
    )


def _unrepairable(change: _Change, halted: Collection[str], doubted: Collection[str]) -> frozenset[str]:
    guarded = [*change.repairs, *((secret, key) for secret, key in change.keys if key.file.wanted.path in halted)]
    return frozenset(secret.spec.name for secret, key in guarded if key.file.wanted.path in doubted)


def _is_canary(user: WorkloadAssessment, gates: Collection[Gate]) -> bool:
    """One that is trying the value for us must not wait for itself, if it needs a further eviction or restart."""
    workload, goes_on = user.workload, user.workload.evicts or bool(user.evict or user.rollout.verdict)
    place = workload.namespace, workload.title
    return all(workload.uid in gate.canaries or (goes_on and place in gate.trying) for gate in gates)


def _passes_halts(
    user: WorkloadAssessment, change: _Change, halted: Collection[str], readers: Collection[Consumer]
) -> bool:
    written = [(secret, key) for secret, key in change.keys if key.file.wanted.path in halted]
    others = (reader for reader in readers if reader.workload.uid != user.workload.uid)
    if any(path in halted for path in change.spreading):
        return False
    if user.trials.repeats and any(_reads(reader, written) for reader in others):
        return False
    labels = {file.label for path, file in {**change.incoming, **change.restored}.items() if path in halted}
    return not halted or (bool(labels) and labels <= user.trials.retries)


def _reads(consumer: Consumer, keys: Keys) -> bool:
    return any(key.name == read.name for secret, key in keys for read in secret.read_by(consumer.reads))


def _rescued(users: Collection[WorkloadAssessment], readers: Collection[Consumer]) -> frozenset[str]:
    """A workload that is down has nothing to lose by an unproven value, but a healthy reader of its Secret has."""
    lacking = (user for user in users if user.causes and not _has_it(user))
    down = {user.workload.uid for user in lacking if user.rollout.has_nothing_to_lose}
    exposed = (each.workload for each in readers if each.workload.pods or each.workload.desired)
    return frozenset(down) if all(each.uid in down for each in exposed) else frozenset()


def _has_it(user: WorkloadAssessment) -> bool:
    """Whether a pod already has, by one way, the value that it lacks by another. It may be down on that very value."""
    lacked = {(each.pod.name, each.label) for each in user.causes}
    return any((each.pod.name, each.label) in lacked for each in user.holdings if each.standing is Standing.PROVEN)


def _window(
    situation: Situation, users: Collection[WorkloadAssessment], others: Collection[Consumer]
) -> Verdict | None:
    """A Secret changes when the first of its workloads may restart; with none to restart, in the cluster's window.

    For those that reread their files the write itself is the change, so their windows come first.
    """
    rereading: list[Workload | None] = [
        user.workload for user in users if any(each.secret for each in reloads.awaited(user.holdings))
    ]
    rereading += [each.workload for each in others if reloads.follows_a_secret(each)]
    restartable: list[Workload | None] = [
        user.workload
        for user in users
        if (user.causes and user.moving)
        or (user.blocker and user.blocker.reason in (Reason.OUTSIDE_WINDOW, Reason.FROZEN))
    ]
    windows = [timing.outside_window(each, situation) for each in rereading or restartable or [None]]
    if None in windows:
        return None
    return min(filter(None, windows), key=lambda verdict: verdict.retry_at or math.inf)
