"""The next step for one source: what to fetch, what to write, and the verdict on each of its Secrets."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from reconciler.model.results import Reason, State, Verdict
from reconciler.model.seals import Origin
from reconciler.planner.actions import PROBING, SecretWrite, SourceWrite, Supply
from reconciler.planner.gate import holds
from reconciler.planner.inputs import Situation
from reconciler.planner.sources import Graph, SecretState, SourceState
from reconciler.planner.workloads import WorkloadAssessment
from reconciler.proof import sealing, seals, verdicts
from reconciler.proof.keys import Condition, KeyState

MOST_REWRITES = 3
_TO_WRITE = (Condition.WRONG, Condition.ABSENT)


@dataclass(frozen=True, kw_only=True)
class SourcePlan:
    supply: Supply = field(default_factory=Supply)
    write: SourceWrite | None = None
    secrets: Mapping[str, Verdict] = field(default_factory=dict)


def plan_source(
    situation: Situation,
    graph: Graph,
    state: SourceState,
    *,
    users: Collection[WorkloadAssessment],
    hold: holds.Hold,
    restarting: Collection[WorkloadAssessment],
    moving: Collection[str],
) -> SourcePlan:
    """`users` are the source's consumers in scope, and `restarting` those of them that nothing else keeps back.

    `moving` has the UIDs of the workloads whose old pods are about to go.
    """
    trouble = situation.troubles.get(state.name)
    writable = {secret.spec.name: _writable(situation, secret, users, hold) for secret in state.secrets}
    needs_values = _needs_values(situation, state, writable, hold, bool(restarting))
    supply = Supply() if trouble else state.supply(situation, graph, needs_values, restarting)
    following = _behind_a_retry(users, hold, restarting)
    writes, judged = [], {}
    for secret in state.secrets:
        name = secret.spec.name
        replaced = any(rival.workload.uid in moving or rival.workload.uid in following for rival, _ in secret.rivals)
        allowed = writable[name] - {Condition.WRONG} if supply.secrets else writable[name]
        is_held = _is_held(secret, writable[name]) or _may_not_ask(state, hold)
        supply = replace(supply, poke=None) if supply.poke and (is_held or hold.pairs.verdict) else supply
        writes.append(
            _plan_seals(secret, supply)
            if secret.foreign
            else plan_secret_write(graph, secret, allowed, counts_revert=_counts(replaced, users), now=situation.now)
        )
        fight = _fight(situation, secret, replaced)
        # To restart the pods that revert it would bring them the halted value.
        fight = hold.verdict if fight and hold.verdict and hold.verdict.reason is Reason.HALTED else fight
        held = trouble or (hold.verdict if is_held else None)
        judged[name] = _verdict(situation, secret, fight, held, supply.secrets)
    write = None if situation.rules.read_only or trouble else _source_write(state, tuple(filter(None, writes)))
    return SourcePlan(supply=supply, write=write, secrets=judged)


def _behind_a_retry(
    users: Collection[WorkloadAssessment], hold: holds.Hold, restarting: Collection[WorkloadAssessment]
) -> set[str]:
    """The UIDs of the workloads that restart if a retry lifts their halt. Their old pods must not keep it back."""
    going = (*restarting, *(user for user in users if user.blocker and user.blocker.state is State.RESTARTING))
    is_retried = any(user.trials.retries and user.workload.uid in hold.rescued for user in going)
    return {user.workload.uid for user in users if user.wants_restart} if is_retried else set()


def _counts(rivals_replaced: bool, users: Collection[WorkloadAssessment]) -> bool:
    """Whether a revert counts towards the cap. That also ends the wait for a retry which reverts never let pass."""
    return not rivals_replaced or any(user.trials.fragile for user in users)


def _may_not_ask(state: SourceState, hold: holds.Hold) -> bool:
    return bool(state.unasked and hold.verdict and not hold.rescued)


def _is_held(secret: SecretState, writable: Collection[Condition]) -> bool:
    if secret.foreign:
        return any(key.condition not in writable for key in secret.having(*_TO_WRITE))
    return bool(secret.having(*_TO_WRITE)) and not secret.having(*writable)


def _plan_seals(state: SecretState, supply: Supply) -> SecretWrite | None:
    """For a Secret that someone else writes."""
    secret, right = state.secret, state.having(Condition.RIGHT)
    if secret is None or not state.sealable:
        return None
    sealings = sealing.due(secret, (), right)
    resealed = {key for planned in sealings for key in planned.sources}
    pruned = seals.superfluous(secret, state.sealed, resealed) if len(right) == len(state.keys) else ()
    sealings += supply.poke.marks if supply.poke else ()
    delivered = {key.name: key.source for key in right if not key.sealed and key.origin is not Origin.FOUND}
    write = SecretWrite(spec=state.spec, existing=secret, data={}, seals=sealings, pruned=pruned, delivered=delivered)
    return write if sealings or pruned else None


def _source_write(state: SourceState, writes: tuple[SecretWrite, ...]) -> SourceWrite | None:
    adoptions = tuple((it.secret, it.missing_owners) for it in state.secrets if it.secret and it.missing_owners)
    return SourceWrite(source=state.source, secrets=writes, adoptions=adoptions) if writes or adoptions else None


def _needs_values(
    situation: Situation,
    state: SourceState,
    writable: Mapping[str, frozenset[Condition]],
    hold: holds.Hold,
    restarting: bool,
) -> bool:
    unproven = (Condition.UNCHECKED, Condition.PRESUMED)
    if any(
        secret.having(*unproven, *writable[secret.spec.name]) for secret in state.secrets if writable[secret.spec.name]
    ):
        return True
    # A new version of the same value restarts nothing, and keeps an override. A grant shows that cheaply; so does the
    # probe that a restart needs anyway, for a file that goes into a Secret.
    synced = {key.file.wanted.path for secret in state.secrets for key in secret.keys.values()}
    comparing = state.direct or len(state.secrets) < len({spec.name for spec in state.source.secrets})
    held = _held_unless_equal(situation, state, hold)
    # Time alone may never open the gate, as when an earlier wave is only presumed to hold that very value.
    is_shut = hold.by_wave and hold.verdict is not None and hold.verdict.state is State.PENDING
    is_due = restarting or is_shut
    return any(
        file.wanted.undecided
        or (not file.recorded and (((comparing or path in synced) and is_due) or file.label in held))
        for path, file in state.files.items()
    )


def _held_unless_equal(situation: Situation, state: SourceState, hold: holds.Hold) -> set[str]:
    """The objects of which a new version keeps an override, or is not half of a pair, if it has the same value."""
    overridden = {override.object for override in situation.facts.overrides} if hold.by_wave else set()
    return overridden.union(hold.pairs.ahead if state.direct or state.secrets else ())


def _writable(
    situation: Situation, secret: SecretState, users: Collection[WorkloadAssessment], hold: holds.Hold
) -> frozenset[Condition]:
    """Which of its keys may be written now, by their condition. `gate.holds` has the table."""
    if secret.reverts(situation.now) >= MOST_REWRITES and not situation.rules.options.force:
        new = any(key.new_value for key in secret.keys.values())
        if secret.secret and not new:
            return frozenset()
    if hold.verdict is None or hold.rescued:
        return frozenset({Condition.WRONG, Condition.ABSENT})
    stuck = any(
        pod.waiting for user in users if secret.spec.name in user.consumer.secrets for pod in user.workload.pods
    )
    if secret.spec.name in hold.doubted or (hold.by_wave and secret.secret and not stuck):
        return frozenset({Condition.UNCHECKED})
    return frozenset({Condition.ABSENT})


def plan_secret_write(
    graph: Graph, state: SecretState, writable: Collection[Condition], *, counts_revert: bool, now: float
) -> SecretWrite | None:
    """Only keys in a `writable` condition change. Any key that is right is sealed."""
    secret = state.secret
    if state.problem or not state.needed:
        return None
    changed = [key for key in state.having(*writable) if key.name in state.values and key.condition in _TO_WRITE]
    sealings = sealing.due(secret, changed, state.having(Condition.RIGHT))
    is_settled = len(state.having(Condition.RIGHT)) == len(state.keys)
    dropped = _to_drop(graph, state) if writable and (changed or is_settled) else ()
    resealed = {key for planned in sealings for key in planned.sources}
    pruned = seals.superfluous(secret, state.sealed, resealed) if secret and is_settled and not dropped else ()
    if not (sealings or dropped or pruned):
        return None
    return SecretWrite(
        spec=state.spec,
        existing=secret,
        data={key.name: state.values[key.name] for key in changed},
        dropped=dropped,
        owners=state.owners,
        changed={key.name: key.source for key in changed},
        reverts=_reverts_after(state.reverts(now), changed, counts_revert),
        seals=sealings,
        pruned=pruned,
    )


def _reverts_after(reverts: int, changed: Collection[KeyState], counts_revert: bool) -> int:
    reverts = 0 if any(key.new_value for key in changed) else reverts
    if not any(key.reverted for key in changed):
        return reverts
    return reverts + 1 if counts_revert else max(reverts, 1)


def _to_drop(graph: Graph, state: SecretState) -> tuple[str, ...]:
    """The keys that the source no longer lists. One that someone added by hand could not be got back from the vault."""
    secret = state.secret
    extra = secret.data.keys() - state.keys.keys() if secret else set()
    from_vault = (key for key in extra if secret and secret.writers.get(key, frozenset()) <= state.drivers)
    return tuple(sorted(key for key in from_vault if not _in_use(graph, state, key)))


def _in_use(graph: Graph, state: SecretState, key: str) -> bool:
    """Whether something still refers to a key that the source has dropped, by name or as part of the whole Secret."""
    return any(
        read.secret == state.spec.name and read.key in (None, key)
        for consumer in graph.readers(state.spec.name)
        if not consumer.workload.finished
        for read in consumer.reads
    )


def _verdict(
    situation: Situation, state: SecretState, fight: Verdict | None, held: Verdict | None, unsupplied: Verdict | None
) -> Verdict:
    rules = situation.rules
    if state.problem:
        return state.problem
    if not state.needed:
        return verdicts.unused("It does not exist yet. The driver makes it at the next mount.")
    if fight:
        return fight
    if proven := verdicts.every_key(state.keys.values()):
        unowned = any(owner.uid == state.source.uid for owner in state.missing_owners)
        note = " Its source does not own it yet, so it would go with the workloads that mount it." if unowned else ""
        if state.record and state.record.written >= rules.since:
            return proven.verdict(Reason.SECRET_UPDATED, f"It was written in place and read back.{note}", changed=True)
        return proven.verdict(Reason.UP_TO_DATE, f"It holds the current values.{note}")
    # One that we cannot fetch is no worse off than before our first look.
    is_open = unsupplied is not None and unsupplied.state is State.WAITING and not rules.read_only
    if state.right and not (is_open or (state.foreign and unsupplied not in (None, PROBING))):
        why = (
            unsupplied.message
            if unsupplied and unsupplied is not PROBING
            else rules.remedy("A resync compares and seals them.")
        )
        return Verdict(State.PRESUMED, Reason.NOT_PROVEN, f"It should hold the current values, unproven so far. {why}")
    return _not_right(situation, state, held, unsupplied)


def _not_right(situation: Situation, state: SecretState, held: Verdict | None, unsupplied: Verdict | None) -> Verdict:
    rules, name = situation.rules, state.spec.name
    if verdict := held or (unsupplied if unsupplied is not PROBING or not rules.read_only else None):
        return verdict
    if not rules.read_only:
        return Verdict(State.WAITING, Reason.SECRET_OUTDATED, f"Secret {name} is about to be written.")
    if absent := state.having(Condition.ABSENT):
        what = f"lacks the key {', '.join(key.name for key in absent)}" if state.secret else "is missing"
        return Verdict(
            State.STALE, Reason.SECRET_MISSING, f"Secret {name} {what}. {rules.remedy('A resync writes it.')}"
        )
    if wrong := state.having(Condition.WRONG):
        keys = ", ".join(key.name for key in wrong)
        message = f"Secret {name} is behind in {keys}. {rules.remedy('A resync updates it.')}"
        return Verdict(State.STALE, Reason.SECRET_OUTDATED, message)
    message = f"The bytes of Secret {name} have not been compared with the vault's. "
    message += rules.remedy("A resync does that. If they differ, it updates the Secret and restarts its readers.")
    return Verdict(State.UNKNOWN, Reason.NOT_CHECKED, message)


def _fight(situation: Situation, state: SecretState, rivals_replaced: bool) -> Verdict | None:
    """Something that we may not restart keeps putting old bytes back."""
    if situation.rules.options.force or any(key.new_value for key in state.keys.values()):
        return None
    name, reverts = state.spec.name, state.reverts(situation.now)
    if state.live_rivals and not rivals_replaced and (reverts or any(key.reverted for key in state.keys.values())):
        pods = ", ".join(sorted({pod.name for _, pod in state.live_rivals})[:5])
        message = (
            f"Secret {name} keeps being reverted by the driver, from the old files of pod {pods}. Restart that pod."
        )
        return Verdict(State.FAILED, Reason.SECRET_REVERTED, message)
    if reverts >= MOST_REWRITES and state.secret and not state.right:
        message = f"Something has rewritten Secret {name} {reverts} times. Stop it, then resync with --force."
        return Verdict(State.FAILED, Reason.SECRET_REVERTED, message)
    return None
