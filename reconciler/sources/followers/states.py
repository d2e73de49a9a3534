"""One follower, judged against its origin or against the vault.

A key that no seal names has the wanted value only if its bytes equal those of an origin that is proven to have it, or
the vault's under a grant. Until then we wait: nothing can prompt the tool that writes it.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial

from reconciler.model.cluster import ProviderClass, Secret, Snapshot
from reconciler.model.content import Content
from reconciler.model.journal import SourceRecord
from reconciler.model.results import Reason, State, Verdict
from reconciler.planner.actions import PROBING, Supply
from reconciler.planner.inputs import Situation
from reconciler.planner.sources import Graph, SecretState, SourceState, entry_name
from reconciler.planner.workloads import WorkloadAssessment
from reconciler.proof.keys import OTHER_BYTES, Condition, KeyFacts, KeyState, key_state
from reconciler.sources import foreign
from reconciler.sources.followers.marks import Follower, Origin

_COPIED_WITHIN = 60

Judge = Callable[[Situation], SourceState]
"""Judges the one source of a situation, whatever its kind."""


@dataclass(frozen=True, eq=False, kw_only=True)
class FollowerState(foreign.ForeignState):
    source: Follower
    behind: Verdict | None = None
    """What its Secret waits for."""

    def supply(
        self, situation: Situation, graph: Graph, needs_values: bool, restarting: Collection[WorkloadAssessment]
    ) -> Supply:
        # A Secret that may not be sealed has no other proof, so it is compared whatever holds it.
        is_due = (needs_values or not self.secrets[0].sealable) and self.source.origin is None
        read = self.comparison(situation, graph) if is_due else None
        return Supply(read=read, secrets=PROBING) if read else Supply(secrets=self.behind)


def judge(situation: Situation, source: Follower, judge_origin: Judge) -> FollowerState:
    state = FollowerState(
        source=source,
        record=situation.journal.sources.get(source.name, SourceRecord()),
        observed=foreign.not_enrolled(situation.rules.config, source, annotatable=not source.inherits),
        direct=foreign.is_granted(situation, source),
    )
    state = _of_copy(situation, state, source.origin, judge_origin) if source.origin else _of_named(situation, state)
    return state if situation.rules.read_only else replace(state, awaited=state.behind or state.awaited)


def _without_grant(state: FollowerState, why: str) -> Verdict:
    message = f"{why} Add a grant for its objects in namespace {state.source.namespace}."
    return state.observed or Verdict(State.SKIPPED, Reason.NO_GRANT, message)


def _secret_state(
    situation: Situation,
    state: FollowerState,
    makeups: Mapping[str, foreign.Makeup],
    of_key: Callable[[KeyFacts], KeyState],
    original: Secret | None = None,
) -> SecretState:
    spec = state.source.secrets[0]
    secret = situation.snapshot.secrets.get(spec.name)
    sealable = not state.observed and not (secret and secret.applied & makeups.keys())
    withdrawn = secret.data.keys() - original.data.keys() if secret and original else ()
    return foreign.secret_state(
        situation, state.source, spec, makeups, of_key, files=state.files, sealable=sealable, withdrawn=withdrawn
    )


def _of_named(situation: Situation, state: FollowerState) -> FollowerState:
    source, content = state.source, situation.contents.get(state.name)
    if source.problem:
        return replace(state, verdict=Verdict(State.BLOCKED, Reason.BAD_ANNOTATION, source.problem))
    if unlisted := next((ref.vault for ref in sorted(source.refs) if not situation.rules.config.vault(ref.vault)), ""):
        message = f"Its vault, {unlisted}, is not in the configuration. Add it there to have it reconciled."
        return replace(state, verdict=Verdict(State.SKIPPED, Reason.VAULT_NOT_LISTED, message))
    if not state.direct:
        why = f"{foreign.title(source)} is only observed, as its bytes may not be compared with the vault's."
        state = replace(state, observed=_without_grant(state, why))
    files = foreign.file_states(situation, source, state.record, content)
    if isinstance(files, Verdict):
        return replace(state, verdict=files)
    state, paths = replace(state, files=files), source.secrets[0].files
    makeups = {key: foreign.Makeup(files[path].wanted.recipe, (files[path],)) for key, path in paths.items()}
    secret = _secret_state(situation, state, makeups, partial(_against_vault, content))
    since = max(file.value.born for file in files.values())
    behind = None if secret.right else _late(situation, secret, since, "the vault")
    return replace(state, secrets=(secret,), behind=behind)


def _against_vault(content: Content | None, facts: KeyFacts) -> KeyState:
    is_read = content is not None and facts.file.wanted.path in content.versions
    return key_state(replace(facts, found=(foreign.compared(facts, content) or OTHER_BYTES) if is_read else None))


def _of_copy(situation: Situation, state: FollowerState, origin: Origin, judge_origin: Judge) -> FollowerState:
    title = f"Secret {'/'.join(origin.place)}"
    if not (origin.offered or state.direct):
        why = _without_grant(state, "Its origin is offered to namespaces by their labels, which may not be read.")
        uncompared = Verdict(
            State.BLOCKED, Reason.NO_GRANT, f"{foreign.title(state.source)} is not compared with its origin."
        )
        return replace(state, observed=why, verdict=uncompared)
    theirs = judge_origin(_at_origin(situation, origin))
    if theirs.observed and not state.observed:
        state = replace(state, observed=_reworded(theirs.observed, f"Its origin, {title}, is only observed."))
    if verdict := theirs.verdict or theirs.secrets[0].problem:
        if verdict.state.needs_nothing:
            verdict = Verdict(State.WAITING, Reason.CONCURRENT_EDIT, "It has just been deleted.")
        return replace(state, verdict=_reworded(verdict, f"It is a copy of {title}. {verdict.message}"))
    state, original = replace(state, files=theirs.files), theirs.secrets[0]
    makeups = {key.name: _makeup(original, key) for key in original.keys.values() if not (key.position or key.removed)}
    secret = _secret_state(situation, state, makeups, partial(_against_origin, original), original.secret)
    # A forced restart is for a proof, which a pod that is older than the copy's seal could not have.
    awaits_seal = situation.rules.options.force and secret.having(Condition.PRESUMED)
    behind = None if secret.right and not awaits_seal else _waiting(situation, secret, original, title)
    awaited = None if secret.sealable or state.observed else _echo(situation, original, title)
    return replace(state, secrets=(secret,), behind=behind, awaited=awaited)


def _echo(situation: Situation, original: SecretState, title: str) -> Verdict | None:
    """A seal on the origin makes the tool write the copy again, and a copy without seals is dated by its last write."""
    sealed = (seal.time for seal in (original.secret.seals if original.secret else ()) if seal.time <= situation.now)
    until = max(sealed, default=0) + _COPIED_WITHIN
    if situation.rules.read_only or situation.now >= until:
        return None
    return Verdict(State.WAITING, Reason.SETTLING, f"{title} has just changed, and its copy may too.", until)


def _reworded(verdict: Verdict, message: str) -> Verdict:
    return Verdict(verdict.state, verdict.reason, message, verdict.retry_at)


def _at_origin(situation: Situation, origin: Origin) -> Situation:
    """The origin's namespace, with nothing in it but that Secret and its source."""
    source, secrets = origin.source, {origin.name: origin.secret} if origin.secret else {}
    snapshot = (
        Snapshot(source.namespace, {source.name: source}, secrets, ())
        if isinstance(source, ProviderClass)
        else Snapshot(source.namespace, {}, secrets, (), {source.name: source})
    )
    return Situation(
        situation.rules,
        situation.now,
        snapshot,
        frozenset({source.name}),
        situation.histories,
        origin.journal,
        situation.facts,
    )


def _makeup(original: SecretState, key: KeyState) -> foreign.Makeup:
    files = tuple(original.keys[entry_name(key.name, position)].file for position in range(key.inputs))
    return foreign.Makeup(key.source.rpartition("@")[0], files, key.derived, key.member)


def _against_origin(original: SecretState, facts: KeyFacts) -> KeyState:
    theirs = original.keys[facts.name]
    data = original.secret.data.get(facts.name) if original.secret else None
    is_equal = facts.secret is not None and data is not None and facts.secret.data.get(facts.name) == data
    if theirs.condition is Condition.RIGHT:
        return key_state(replace(facts, found=facts.version if is_equal else OTHER_BYTES, takes_latest=True))
    recipe, _, version = theirs.held.rpartition("@")
    is_presumed = is_equal and theirs.condition is Condition.PRESUMED
    return key_state(
        replace(
            facts,
            found=version if is_equal and version and recipe == facts.recipe else None,
            behind=theirs.condition is Condition.WRONG,
            synced=is_presumed,
            refetched=is_presumed,
        )
    )


def _waiting(situation: Situation, secret: SecretState, original: SecretState, title: str) -> Verdict:
    behind = {key.name for key in secret.keys.values() if key.condition is not Condition.RIGHT}
    lacking = [key for key in original.keys.values() if key.name in behind]
    if all(key.condition is Condition.RIGHT for key in lacking):
        since = max(
            (key.steady_from for key in lacking), default=max(it.file.value.born for it in secret.keys.values())
        )
        return _late(situation, secret, min(since, situation.now), title)
    message = f"Secret {secret.spec.name} is a copy of {title}, which is not proven to hold the current values yet."
    return Verdict(State.STALE if situation.rules.read_only else State.WAITING, Reason.ORIGIN_BEHIND, message)


def _late(situation: Situation, secret: SecretState, since: float, leader: str) -> Verdict:
    message = f"Secret {secret.spec.name} has not followed {leader} yet."
    if situation.now - since > situation.rules.config.rollouts.deadline:
        return Verdict(State.PENDING, Reason.NOT_SYNCED, f"{message} Check the tool that writes it.")
    state = State.STALE if situation.rules.read_only else State.WAITING
    return Verdict(state, Reason.SYNCING, f"{message} Its readers restart once it has.")
