"""Whether one key of a Secret holds the wanted value. The first row that applies decides.

    We have                                                       The key is
    no such key                                                   absent
    bytes that a fetch or a finished sync has just shown          right or wrong, as they are
    a seal that names a source, by itself or through the journal  right or wrong, as that is
    reason to think that the vault has moved on                   wrong
    reason to think that it was synced from the wanted value      presumed
    anything else                                                 unchecked

Only the second and third rows can say `right`.
"""

import math
import re
from dataclasses import dataclass
from enum import Enum, auto

from msgspec.structs import replace

from reconciler.model.cluster import Secret
from reconciler.model.journal import Former, KeyRecord, SecretRecord
from reconciler.model.seals import Origin
from reconciler.proof import seals
from reconciler.proof.seals import Sealed
from reconciler.proof.values import MOST_EARLIER_VERSIONS, FileState

OTHER_BYTES = "other-bytes"
_MOST_FORMER_OBJECTS = 20
_RECIPE = re.compile(r"([^/]+)/[^/]+/([0-9a-z-]+)")


class Condition(Enum):
    RIGHT = auto()
    PRESUMED = auto()
    UNCHECKED = auto()
    WRONG = auto()
    ABSENT = auto()


@dataclass(frozen=True, kw_only=True)
class KeyFacts:
    name: str
    file: FileState
    recipe: str
    secret: Secret | None
    secret_record: SecretRecord | None
    sealed: Sealed | None
    found: str | None
    """Once fetched: the version whose bytes the key has, or `OTHER_BYTES`."""
    behind: bool
    """Its source has seen that it is out of date."""
    synced: bool
    """Its source has seen that the usual writer made the Secret from the wanted value."""
    refetched: bool = False
    """That writer has fetched the wanted value since, so old bytes may be the right ones."""
    inputs: tuple[FileState, ...] = ()
    """If the key is made from several files: all of them. A source then has their versions with `+` between them."""
    takes_latest: bool = False
    """Of versions from one second, it has the latest, under the id of any of them."""

    @property
    def files(self) -> tuple[FileState, ...]:
        return self.inputs or (self.file,)

    @property
    def version(self) -> str:
        return "+".join(file.wanted.version.id for file in self.files)

    @property
    def record(self) -> KeyRecord:
        return (self.secret_record and self.secret_record.keys.get(self.name)) or KeyRecord()

    @property
    def present(self) -> bool:
        return self.secret is not None and self.name in self.secret.data

    @property
    def same_secret(self) -> bool:
        return bool(self.secret and self.secret_record and self.secret.uid == self.secret_record.uid)

    def is_wanted(self, source: str) -> bool:
        recipe, _, version = source.rpartition("@")
        versions, files = version.split("+"), self.files
        return (recipe, len(versions)) == (self.recipe, len(files)) and all(
            version in file.value.versions and (self.takes_latest or not file.wanted.undecided)
            for version, file in zip(versions, files, strict=True)
        )


@dataclass(frozen=True, kw_only=True)
class KeyState:
    name: str
    file: FileState
    condition: Condition
    source: str
    """`RECIPE@VERSION`, for the bytes that it should have."""
    held: str
    """The same for the bytes that it has, if that is known."""
    origin: Origin
    """How it came by the wanted value, or will come by it."""
    steady_from: float
    """A pod that was created at this time or later has read nothing from it but its present bytes."""
    sealed: Sealed | None
    record: KeyRecord
    """For the journal."""
    inputs: int = 1
    position: int = 0
    """How many files it is made from, and which of them `file` is."""
    derived: bool = False
    """A new value of the file may leave its bytes as they are."""
    member: bool = False
    """The file's value decides which keys there are, and this is one of them."""
    removed: bool = False
    """The wanted value has no such key, so it is right if it is gone."""

    @property
    def new_value(self) -> bool:
        """Writing it replaces the value that it has had so far."""
        return self.condition is Condition.WRONG and self.origin is Origin.CHANGED

    @property
    def reverted(self) -> bool:
        return self.condition is Condition.WRONG and self.origin is Origin.REPAIRED

    @property
    def held_version(self) -> str:
        return self.version_of(self.held)

    def version_of(self, source: str) -> str:
        """Empty if the source is another object, or makes other bytes of this one."""
        recipe, _, version = source.rpartition("@")
        versions = version.split("+")
        return (
            versions[self.position] if (recipe, len(versions)) == (self.source.rpartition("@")[0], self.inputs) else ""
        )


def key_state(facts: KeyFacts) -> KeyState:
    wanted = f"{facts.recipe}@{facts.version}"
    held = _held(facts, wanted)
    condition = _condition(facts, held)
    origin = _origin(facts, condition)
    steady = seals.steady_from(facts.secret, facts.name, facts.sealed) if facts.secret and facts.present else math.inf
    bypassed = facts.secret.bypassed.get(facts.name, 0) if facts.secret else 0
    return KeyState(
        name=facts.name,
        file=facts.file,
        condition=condition,
        source=wanted,
        held=held,
        origin=origin,
        steady_from=steady,
        sealed=facts.sealed,
        record=replace(_next_record(facts, wanted, held, condition, steady), bypassed=bypassed),
        inputs=len(facts.files),
    )


def _held(facts: KeyFacts, wanted: str) -> str:
    """The source of its bytes, if a fetch or a seal shows it."""
    if facts.found and facts.found != OTHER_BYTES:
        return f"{facts.recipe}@{facts.found}"
    if not facts.sealed:
        return ""
    named = wanted if facts.sealed.naming else facts.record.source if facts.record.seal in facts.sealed.digests else ""
    # Anyone who may write the Secret can forge a seal, so a fetch has the last word.
    return "" if facts.found and facts.is_wanted(named) else named


def _condition(facts: KeyFacts, held: str) -> Condition:
    if not facts.present:
        return Condition.ABSENT
    if held or facts.found:
        return Condition.RIGHT if facts.is_wanted(held) else Condition.WRONG
    # Only a fetch can tell, but a look that may not fetch should still report what is plainly behind.
    if recorded := facts.record.source:
        if not facts.is_wanted(recorded):
            return Condition.WRONG
        if facts.same_secret:
            return Condition.PRESUMED if facts.record.imported else Condition.UNCHECKED
    elif _predates_the_value(facts):
        return Condition.WRONG
    return Condition.PRESUMED if facts.synced else Condition.UNCHECKED


def _predates_the_value(facts: KeyFacts) -> bool:
    written = facts.secret.written.get(facts.name, math.inf) if facts.secret else math.inf
    written = min(written, facts.sealed.oldest.time) if facts.sealed else written
    changed = (file.value.born for file in facts.files if not file.value.sole)
    return not facts.refetched and any(facts.behind or written < born for born in changed)


def _origin(facts: KeyFacts, condition: Condition) -> Origin:
    record, had_it = facts.record, facts.is_wanted(facts.record.source)
    if facts.sealed and condition not in (Condition.WRONG, Condition.ABSENT):
        return facts.sealed.oldest.origin
    if record.source and not had_it:
        return Origin.CHANGED
    if condition is Condition.ABSENT:
        return Origin.ADDED if facts.secret else Origin.MADE
    if condition is Condition.WRONG:
        # Nobody has disturbed a key that is still sealed, whatever an old journal says.
        return Origin.REPAIRED if had_it and not facts.sealed else Origin.CHANGED
    return _origin_of_unsealed(facts)


def _origin_of_unsealed(facts: KeyFacts) -> Origin:
    """A broken seal leaves no trace on the Secret, so only the journal tells it from a first look."""
    secret, record = facts.secret, facts.record
    if facts.same_secret and record.imported:
        return Origin.FOUND
    if facts.same_secret and record.seal:
        return Origin.REPAIRED
    # We wrote the bytes, and did not get as far as sealing them.
    if secret and facts.name in secret.claimed and not secret.writers.get(facts.name):
        return Origin.REPAIRED if record.source else Origin.CHANGED
    is_new = facts.same_secret and facts.secret_record is not None and facts.name not in facts.secret_record.keys
    return Origin.ADDED if is_new else Origin.FOUND


def _next_record(facts: KeyFacts, wanted: str, held: str, condition: Condition, steady: float) -> KeyRecord:
    """It moves on once a seal names the wanted value. Until then it keeps the last value that the key had."""
    record, sealed = facts.record, facts.sealed
    if condition is not Condition.RIGHT or not (sealed and sealed.naming):
        source = record.source or (held if condition is Condition.WRONG else "")
        is_intact = facts.same_secret and condition not in (Condition.ABSENT, Condition.UNCHECKED)
        # A seal that went with an earlier Secret was not broken.
        seal = record.seal if facts.same_secret or facts.secret is None else ""
        return replace(record, source=source, seal=seal, imported=record.imported and is_intact)
    origin, until = sealed.oldest.origin, steady - 1
    moved_on = bool(record.source) and not facts.is_wanted(record.source)
    if origin is Origin.CHANGED and all(former.until < until for former in record.former):
        record = with_former(record, until, record.source if moved_on else "")
    return replace(
        record,
        source=wanted,
        seal=sealed.naming.sources,
        disturbed=max(record.disturbed, until) if origin is Origin.REPAIRED else record.disturbed,
        imported=record.imported and facts.same_secret and origin is Origin.FOUND,
    )


def with_former(record: KeyRecord, until: float, source: str) -> KeyRecord:
    """Keeps the last few values, and the last one of each other object, by which `verify` finds its holders."""
    former = [*record.former, Former(until, source)]
    last_of_object = {label_of(entry.source): entry for entry in former}
    kept = {*former[-MOST_EARLIER_VERSIONS:], *list(last_of_object.values())[-_MOST_FORMER_OBJECTS:]}
    return replace(record, former=tuple(entry for entry in former if entry in kept))


def label_of(source: str) -> str:
    """The `VAULT/OBJECT` of a source or a recipe."""
    found = _RECIPE.match(source)
    return f"{found[1]}/{found[2]}" if found else ""
