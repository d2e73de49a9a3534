"""One ExternalSecret with its Secret, judged against the vault.

    A key that no seal names has the wanted value if
    its bytes equal the vault's, under a grant, or
    we asked for a sync once the vault served that value, that very sync has delivered, and since we asked,
    nobody but the operator has written the key

The engine reads the vault's versions once more before it seals, since the operator always fetches the latest.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial

from reconciler.model.cluster import Secret
from reconciler.model.content import Content
from reconciler.model.journal import SourceRecord
from reconciler.model.objects import ObjectKind
from reconciler.model.results import Reason, State, Verdict
from reconciler.model.seals import Origin
from reconciler.planner.actions import PROBING, Supply
from reconciler.planner.inputs import Situation
from reconciler.planner.sources import Graph, SecretState
from reconciler.planner.workloads import WorkloadAssessment
from reconciler.proof.keys import Condition, KeyFacts, KeyState, key_state
from reconciler.proof.seals import ADMISSION
from reconciler.proof.values import FileState
from reconciler.sources import foreign
from reconciler.sources.eso import syncs
from reconciler.sources.eso.resources import ExternalSecret, Recipe

_ANY_KEY = "*"


@dataclass(frozen=True, eq=False, kw_only=True)
class ExternalSecretState(foreign.ForeignState):
    source: ExternalSecret

    def supply(
        self, situation: Situation, graph: Graph, needs_values: bool, restarting: Collection[WorkloadAssessment]
    ) -> Supply:
        if needs_values and (read := self.comparison(situation, graph)):
            return Supply(read=read, secrets=PROBING)
        return Supply() if self.observed else syncs.next_step(situation, self.source, self.secrets[0])


def judge(situation: Situation, graph: Graph, source: ExternalSecret) -> ExternalSecretState:
    record, title = situation.journal.sources.get(source.name, SourceRecord()), foreign.title(source)
    unenrolled = foreign.not_enrolled(situation.rules.config, source)
    if source.problem:
        verdict = Verdict(State.BLOCKED, Reason.NOT_FOLLOWED, f"{title} cannot be followed. {source.problem}")
        observed = Verdict(State.SKIPPED, (unenrolled or verdict).reason, "")
        return ExternalSecretState(source=source, record=record, verdict=verdict, observed=observed)
    why = f"{title} is only observed. {source.obstacle}"
    hindered = Verdict(State.SKIPPED, Reason.NOT_FOLLOWED, why) if source.obstacle else None
    state = ExternalSecretState(
        source=source, record=record, observed=unenrolled or hindered, direct=foreign.is_granted(situation, source)
    )
    content = situation.contents.get(source.name)
    state = _judged(situation, graph, state, content)
    known = state.secrets and _with_unchanged(content, state.secrets[0])
    return _judged(situation, graph, state, known) if known else state


def _judged(
    situation: Situation, graph: Graph, state: ExternalSecretState, content: Content | None
) -> ExternalSecretState:
    source = state.source
    files = foreign.file_states(situation, source, state.record, content)
    if isinstance(files, Verdict):
        return replace(state, verdict=files)
    recipes = _recipes(situation, graph, source)
    makeups = {key: _makeup(recipe, files, member=key not in source.keys) for key, recipe in recipes.items()}
    plain = {key for key, makeup in makeups.items() if not makeup.derived}
    of_key = partial(_key_state, situation, source, plain)
    secret = foreign.secret_state(
        situation, source, source.secrets[0], makeups, of_key, files=files, sealable=not state.observed
    )
    unasked = _unasked(source, files, secret)
    return replace(state, files=files, secrets=(secret,), unasked=unasked, shared=source.parent is not None)


def _unasked(source: ExternalSecret, files: Mapping[str, FileState], secret: SecretState) -> dict[str, FileState]:
    """A sync that is only meant as a proof changes a key that was wrongly presumed, and a parent's other children."""
    lacking = (Condition.WRONG, Condition.ABSENT) if source.parent else ()
    if not secret.having(Condition.PRESUMED, Condition.UNCHECKED, *lacking):
        return {}
    changed = {path: file for path, file in files.items() if not (file.value.sole or file.wanted.pinned)}
    return {path: file for path, file in changed.items() if source.sync.asked < syncs.served_from(file)}


def _recipes(situation: Situation, graph: Graph, source: ExternalSecret) -> dict[str, Recipe]:
    """By key. Those that the spec does not name are known only from the Secret, or from who waits for them."""
    name = source.secrets[0].name
    secret, record = situation.snapshot.secrets.get(name), situation.journal.secrets.get(name)
    if not source.rest.paths:
        others: set[str] = set()
    elif secret is None:
        reads = (read for reader in graph.readers(name) for read in reader.reads if read.secret == name)
        others = {_ANY_KEY, *(read.key for read in reads if read.key)}
    else:
        own = {key for key, writers in secret.writers.items() if source.manager in writers}
        others = {key for key in secret.data if not source.merges or key in own or (record and key in record.keys)}
    recipes = {**dict.fromkeys(sorted(others), source.rest), **source.keys}
    recipes = {key: recipe for key, recipe in recipes.items() if recipe.paths}
    return recipes or {_ANY_KEY: Recipe(tuple(spec.file for _, spec in source.entries), "nothing")}


def _makeup(recipe: Recipe, files: Mapping[str, FileState], *, member: bool) -> foreign.Makeup:
    inputs = tuple(files[path] for path in recipe.paths)
    text = "+".join(file.wanted.recipe for file in inputs) + (f"|{recipe.form}" if recipe.form else "")
    # A renewed certificate may keep its key.
    return foreign.Makeup(text, inputs, bool(recipe.form) or inputs[0].wanted.ref.kind is ObjectKind.KEY, member)


def _key_state(situation: Situation, source: ExternalSecret, plain: Collection[str], facts: KeyFacts) -> KeyState:
    secret = facts.secret
    if secret is None or not facts.present:
        return key_state(facts)
    # The operator passes a certificate's secret on in another format, so bytes that match no version show nothing.
    found = foreign.compared(facts, situation.contents.get(source.name)) if facts.name in plain else None
    is_delivered = syncs.has_delivered(situation, source, secret, facts)
    is_recent = _seems_synced(source, secret, facts)
    key = key_state(
        replace(
            facts,
            found=found or (facts.version if is_delivered else None),
            behind=not is_recent,
            synced=is_recent,
            refetched=is_recent,
            takes_latest=True,
        )
    )
    return replace(key, origin=_origin_after_sync(facts)) if _was_changed(source, secret, facts, key) else key


def _seems_synced(source: ExternalSecret, secret: Secret, facts: KeyFacts) -> bool:
    """This rests on the operator's clock, so it is never a proof."""
    began = source.sync.began
    arrivals = [syncs.served_from(file) for file in facts.files if not file.value.sole]
    is_own = source.alone_wrote(secret, facts.name) and secret.created <= began + ADMISSION
    return is_own and began > 0 and began >= max(arrivals, default=0)


def _was_changed(source: ExternalSecret, secret: Secret, facts: KeyFacts, key: KeyState) -> bool:
    """We mark every key before we ask for a sync. So one that has no seal afterwards has got other bytes."""
    record = facts.secret_record
    was_marked = facts.same_secret and record is not None and source.sync.asked >= max(record.since - 1, secret.created)
    return was_marked and key.condition is Condition.RIGHT and not key.sealed and key.origin is Origin.FOUND


def _origin_after_sync(facts: KeyFacts) -> Origin:
    return Origin.REPAIRED if facts.is_wanted(facts.record.source) else Origin.CHANGED


def _with_unchanged(content: Content | None, state: SecretState) -> Content | None:
    """A key that a sync has left under its seal shows that two versions have one value. None if none does."""
    known = {}
    for key in (key for key in state.having(Condition.RIGHT) if not key.removed):
        before = state.record.keys.get(key.name) if state.record else None
        if state.secret and before and key.sealed and before.seal in key.sealed.digests and not key.derived:
            version, path = key.version_of(before.source), key.file.wanted.path
            if version and version not in key.file.value.versions:
                known[path, version] = known[path, key.file.wanted.version.id] = state.secret.data[key.name]
    if not known:
        return None
    return Content(content.versions, known | dict(content.files)) if content else Content({}, known)
