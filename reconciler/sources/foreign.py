"""What the sources share whose Secrets someone else writes: their enrolment, their files and their keys."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from msgspec import structs

from reconciler.config.schema import Config, SourceKind
from reconciler.model import names
from reconciler.model.annotations import flag
from reconciler.model.cluster import Kind, Pod, SecretSpec
from reconciler.model.content import Content, Fetch, WantedFile
from reconciler.model.errors import ServiceError
from reconciler.model.journal import ProbeRecord, SourceRecord
from reconciler.model.objects import ObjectKind, ObjectSpec
from reconciler.model.results import Reason, State, Verdict, service_verdict
from reconciler.model.sources import Source, own_name
from reconciler.model.vault import History, ObjectRef
from reconciler.planner.holdings import Holding
from reconciler.planner.inputs import Situation
from reconciler.planner.sources import Graph, SecretState, SourceState, entry_name
from reconciler.planner.workloads import WorkloadAssessment
from reconciler.proof import seals
from reconciler.proof.keys import Condition, KeyFacts, KeyState
from reconciler.proof.reloading import Reloading
from reconciler.proof.values import FileState, identify
from reconciler.sources.csi.files import fetch
from reconciler.sources.removals import removed_keys

SETTINGS: Mapping[Kind, SourceKind] = {Kind.EXTERNAL_SECRET: "external-secrets", Kind.SECRET: "followers"}
"""How `sources` in the configuration names each kind."""


def is_enrolled(config: Config, source: Source) -> bool:
    if source.kind not in SETTINGS:
        return True
    text = source.annotations.get(names.SYNC, "")
    own = True if text.strip().lower() == names.ALWAYS else flag(text)
    names_its_object = source.kind is Kind.SECRET and names.FOLLOWS in source.annotations
    return own if own is not None else names_its_object or SETTINGS[source.kind] in config.sources


def title(source: Source) -> str:
    return f"{source.kind} {own_name(source.name)}"


def not_enrolled(config: Config, source: Source, *, annotatable: bool = True) -> Verdict | None:
    if is_enrolled(config, source):
        return None
    listing = "" if names.SYNC in source.annotations else f"add {SETTINGS[source.kind]} to `sources`"
    annotating = f'annotate it with {names.SYNC}: "true"' if annotatable else ""
    cure = ", or ".join(filter(None, (listing, annotating))) or f"take {names.SYNC} off its origin"
    message = f"{title(source)} is only observed. To enrol it, {cure}."
    return Verdict(State.SKIPPED, Reason.NOT_ENROLLED, message)


def is_granted(situation: Situation, source: Source) -> bool:
    rules = situation.rules
    vaults = ((rules.config.vault(ref.vault), ref.name) for ref in source.refs)
    return all(vault and vault.granted(rules.grantee, source.namespace, name) for vault, name in vaults)


def entry(ref: ObjectRef, version: str = "") -> tuple[ObjectRef, ObjectSpec]:
    """Its `file` stands for the object in that version, though nothing is mounted."""
    path = "/".join(filter(None, (ref.vault, ref.kind, ref.name, version)))
    return ref, ObjectSpec(ref.name, ref.kind, alias=path, version=version)


def names_object(refs: Iterable[ObjectRef], vault: str, object_name: str) -> bool:
    """A reference whose vault is not known may be to any."""
    return any((not ref.vault or vault in ("", ref.vault)) and object_name in ("", ref.name) for ref in refs)


@dataclass(frozen=True, eq=False, kw_only=True)
class ForeignState(SourceState):
    """No pod mounts it, and it needs no probe."""

    def mounted_by(self, pod: Pod, reloading: Reloading | None) -> Iterator[Holding]:
        return iter(())

    def probes_for(self, situation: Situation, user: WorkloadAssessment) -> Mapping[str, ProbeRecord]:
        return {}

    def next_hint(self, situation: Situation, *, unfinished: bool) -> str | None:
        return None

    def comparison(self, situation: Situation, graph: Graph) -> Fetch | None:
        """Under a grant, what to read in order to compare the keys that are in doubt and hold a value as it is."""
        if not self.direct or self.name in situation.contents or self.name in situation.unreadable:
            return None
        keys = (key for secret in self.secrets for key in secret.keys.values() if not key.derived)
        doubted = (key.file for key in keys if key.condition is not Condition.RIGHT or not key.file.recorded)
        files = {file.wanted.path: file for file in doubted if file.wanted.ref.kind is ObjectKind.SECRET}
        created = [pod.created for user in graph.users[self.name] for pod in user.workload.pods]
        return fetch(files.values(), min(created, default=situation.now), situation.remembered) if files else None


def file_states(
    situation: Situation, source: Source, record: SourceRecord, content: Content | None
) -> Mapping[str, FileState] | Verdict:
    """By path, or why a sync would fail."""
    files = {}
    for ref, spec in source.entries:
        history = situation.histories[ref]
        if isinstance(history, ServiceError):
            return service_verdict(history, Reason.VAULT_ERROR, situation.now)
        wanted = _wanted(source, spec, history)
        if isinstance(wanted, Verdict):
            return wanted
        files[spec.file] = identify(wanted, history, record.files.get(spec.file), content, situation.remembered)
    return files


def _wanted(source: Source, spec: ObjectSpec, history: History) -> WantedFile | Verdict:
    ref, pin = history.ref, spec.version
    candidates = tuple(filter(None, [history.find(pin)])) if pin else history.newest
    so = f"so {title(source)} cannot be synced."
    if not candidates:
        what = f"Version {pin[:40]} of {ref.label}" if pin and history.versions else f"The {ref.kind} {ref.label}"
        return Verdict(State.BLOCKED, Reason.OBJECT_MISSING, f"{what} does not exist, {so} Restore it.")
    enabled = next((version for version in candidates if version.enabled), None)
    if enabled is None:
        message = f"Version {candidates[0].id} of {ref.label} is disabled, {so} Enable it, or add a new version."
        return Verdict(State.BLOCKED, Reason.OBJECT_DISABLED, message)
    tied = tuple(sorted(version.id for version in candidates)) if len(candidates) > 1 else ()
    return WantedFile(spec.file, spec, ref, enabled, enabled, None, bool(pin), tied, bool(tied))


@dataclass(frozen=True)
class Makeup:
    """What one key is made from."""

    recipe: str
    files: tuple[FileState, ...]
    derived: bool = False
    member: bool = False


def secret_state(
    situation: Situation,
    source: Source,
    spec: SecretSpec,
    makeups: Mapping[str, Makeup],
    judge: Callable[[KeyFacts], KeyState],
    *,
    files: Mapping[str, FileState],
    sealable: bool,
    withdrawn: Collection[str] = (),
) -> SecretState:
    """`judge` adds what its kind of source knows of a key. The journal keeps track only of a Secret that we seal.

    The Secret still has the keys `withdrawn`, and is to lose them.
    """
    record = situation.journal.secrets.get(spec.name)
    secret = seals.recalled(situation.snapshot.secrets.get(spec.name), record)
    facts = {
        name: KeyFacts(
            name=name,
            file=makeup.files[0],
            inputs=makeup.files,
            recipe=makeup.recipe,
            secret=secret,
            secret_record=record if sealable else None,
            sealed=None,
            found=None,
            behind=False,
            synced=False,
        )
        for name, makeup in makeups.items()
    }
    wanted = {name: f"{known.recipe}@{known.version}" for name, known in facts.items()}
    sealed = seals.sealed_keys(secret, wanted, situation.now) if secret else {}
    keys = {}
    for name, makeup in makeups.items():
        key = _noted(judge(replace(facts[name], sealed=sealed.get(name))), makeup.recipe if sealable else "")
        key = replace(key, derived=makeup.derived, member=makeup.member)
        if secret and key.member and key.sealed and not facts[name].same_secret:
            unseen = min(math.floor(situation.now), seals.last_write(secret, name))
            key = replace(key, record=structs.replace(key.record, unseen=unseen))
        for position, file in enumerate(makeup.files):
            keys[entry_name(name, position)] = replace(key, file=file, position=position)
    state = SecretState(
        spec=spec,
        source=source,
        secret=secret,
        record=record,
        keys=keys,
        sealed=sealed,
        foreign=True,
        sealable=sealable,
    )
    return replace(state, keys=keys | removed_keys(state, files.values(), withdrawn, situation.now))


def _noted(key: KeyState, recipe: str) -> KeyState:
    """We do not see the write that follows. So the journal notes that the key was behind, on a version unknown."""
    if key.condition is not Condition.WRONG or key.record.source or not recipe:
        return key
    return replace(key, record=structs.replace(key.record, source=f"{recipe}@"))


def compared(facts: KeyFacts, content: Content | None) -> str | None:
    """The version whose value the key has, as far as a read of the vault shows."""
    data = facts.secret.data.get(facts.name) if facts.secret else None
    values = content.by_path.get(facts.file.wanted.path, {}) if content else {}
    equal: Collection[str] = [version for version, value in values.items() if value == data]
    return facts.version if facts.version in equal else next(iter(equal), None)
