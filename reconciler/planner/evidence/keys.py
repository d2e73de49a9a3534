"""One key of a synced Secret: whether it holds the right bytes, and its timeline brought up to date.

The API server lists us as an owner of each key that we claim, and takes that away when anyone changes its bytes. It
shows only the last writer, and a time that the driver's owner patches keep moving. So, since the ledger last saw a key:

    We find                                           In between it held
    our claim                                         what the ledger says
    our pending mark                                  wrong bytes or none, until our write
    no claim, where old pods could rewrite it         wrong bytes
    no claim otherwise                                any bytes, until its last write
    a Secret or key that only the driver has written  the version of that time, until the vault had another
    any other Secret or key                           any bytes, until its last write
"""

import math
from dataclasses import dataclass
from enum import Enum, auto

from msgspec.structs import replace

from reconciler.model.cluster import Pod, ProviderClass, Secret
from reconciler.model.ledger import KeyRecord, Lack, Period, SecretRecord
from reconciler.planner.evidence import timeline
from reconciler.planner.evidence.files import FileState
from reconciler.planner.evidence.timeline import Timeline, then
from reconciler.planner.inputs import CLOCK_MARGIN

_SYNC_FOLLOWS_MOUNT_WITHIN = 10


class Condition(Enum):
    RIGHT = auto()
    UNCHECKED = auto()
    WRONG = auto()
    ABSENT = auto()


@dataclass(frozen=True, kw_only=True)
class SecretFacts:
    """What the keys of one Secret share."""

    provider: ProviderClass
    secret: Secret | None
    record: SecretRecord | None
    mounters: tuple[Pod, ...]
    drivers: frozenset[str]
    rivals: bool
    rolling: bool
    oldest_read: float
    latest_start: float
    """By when its last reader had started, whatever the node's clock says."""
    latest_read: float
    """The same, or now if a volume may have been filled for a container that has yet to start."""
    now: float
    first_restart: float = math.inf
    """The earliest change of a Secret of this name that a reader's record of our restart mentions."""
    may_fetch: bool = False
    """Whether this pass can get the class's bytes and act on them."""

    @property
    def same_secret(self) -> bool:
        return self.record is not None and self.secret is not None and self.record.uid == self.secret.uid

    @property
    def stamp(self) -> float:
        """The time for a new record: later than every earlier one, whatever the clocks say."""
        return round(max(self.now, self.record.checked + 0.002 if self.record else 0), 3)


@dataclass(frozen=True, kw_only=True)
class KeyFacts(SecretFacts):
    name: str
    file: FileState
    recipe: str
    found: str | None
    """Once fetched: the version whose bytes the key has, or `Lack.OTHER_BYTES`."""

    @property
    def old(self) -> KeyRecord | None:
        return self.record.keys.get(self.name) if self.record else None

    @property
    def same_value(self) -> bool:
        """Whether the ledger's record is of the value that is wanted now."""
        old, file = self.old, self.file
        return (
            bool(old and old.recipe == self.recipe and old.version in file.value.versions) and not file.wanted.undecided
        )

    @property
    def written(self) -> float:
        """The second in which its bytes last changed, at the latest."""
        shown = self.secret.written.get(self.name, math.inf) if self.secret else math.inf
        return max(min(shown, math.floor(self.now) + 1), self.first_open_second)

    @property
    def first_open_second(self) -> float:
        """A record reaches to the end of the second of our write. A change later in that second counts as the next's.

        Otherwise it would vanish in an interval that our restart is known to have come after.
        """
        return math.floor(self.old.timeline[-1].until) if self.old and self.old.timeline else 0

    @property
    def writers(self) -> frozenset[str]:
        return self.secret.writers.get(self.name, frozenset()) if self.secret else frozenset()

    @property
    def by_driver(self) -> bool:
        return bool(self.writers) and self.writers <= self.drivers

    @property
    def by_us(self) -> bool:
        return self.secret is not None and self.name in self.secret.claimed and not self.writers


@dataclass(frozen=True, kw_only=True)
class KeyState:
    name: str
    file: FileState
    condition: Condition
    source: str
    """The recipe and version that it should come from."""
    record: KeyRecord
    """For the ledger. If the key is wrong or absent, it has the mark that we are about to write it."""
    timeline: Timeline
    """To judge reads by. Bytes that are wrong now count as staying so."""
    held: str = ""
    """The version that it holds, if that is known."""
    rechecked: bool = False
    new_value: bool = False
    """Writing it brings the Secret a value that it has not had, rather than one that it lost."""
    reverted: bool = False


def untouched(secret: Secret, record: SecretRecord, key: str) -> bool:
    """Whether a key still has the bytes that the ledger vouches for. This needs no digest of them."""
    if record.uid != secret.uid or key not in secret.written or key not in record.keys or record.keys[key].pending:
        return False
    return (
        key in secret.claimed
        or secret.resource_version == record.resource_version
        or secret.written[key] + CLOCK_MARGIN < record.checked
    )


def key_state(facts: KeyFacts) -> KeyState:
    old, secret, value = facts.old, facts.secret, facts.file.value
    intact = bool(secret and facts.record and untouched(secret, facts.record, facts.name))
    present = secret is not None and facts.name in secret.data
    past = timeline.stored(old) if old else ()
    if not (intact and present):
        past = _since_last_look(facts, past)
    condition = _condition(facts, past, intact) if present else Condition.ABSENT
    # Earlier releases stored a mark with the new version already, and from time 0 if that was a new value.
    had_it = facts.same_value and not (old and old.pending and not old.pending.start)
    source = f"{facts.recipe}@{facts.file.wanted.version.id}"
    if present and not intact:
        past = _until_written(facts, past, wrong=condition is Condition.WRONG, had_it=had_it)

    if condition in (Condition.RIGHT, Condition.UNCHECKED):
        past = _in_present_terms(facts, past)
        # Each reader that we have seen is vouched for. During a rollout that would cost a write at every look.
        known = _known_until(facts)
        until = known if facts.rivals or (intact and facts.rolling) else max(known, facts.latest_start)
        if old and intact and (old.source, known) == (source, until):
            record = old
        else:
            kept = timeline.bounded(past, facts.oldest_read, value)
            record = KeyRecord(source, old.at if old and intact else facts.stamp, kept, max(until, 1))
        right = condition is Condition.RIGHT
        return KeyState(
            name=facts.name,
            file=facts.file,
            condition=condition,
            source=source,
            record=record,
            timeline=past,
            held=facts.file.wanted.version.id if right else "",
            rechecked=right and not intact,
        )

    lack = Lack.OTHER_BYTES if present else Lack.NO_KEY if secret else Lack.NO_SECRET
    held = _wrong_version(facts, past, intact) if present else lack
    past = _in_present_terms(facts, past)
    marked = timeline.bounded(then(past, facts.now, held, facts.stamp), facts.oldest_read, value)
    now = round(facts.now, 3)
    record = KeyRecord(old.source if old else "", facts.stamp, marked, now, Period(lack, now))
    # A write that keeps failing should not rewrite the ledger each time.
    retried = old and old.pending and old.pending.lack is lack is Lack.OTHER_BYTES
    return KeyState(
        name=facts.name,
        file=facts.file,
        condition=condition,
        source=source,
        record=old if old and retried else record,
        timeline=then(past, math.inf, held, math.inf),
        held=held if facts.file.history.find(held) else "",
        new_value=present and not had_it,
        reverted=present and had_it and facts.same_secret and not (old and old.pending),
    )


def _wrong_version(facts: KeyFacts, past: Timeline, intact: bool) -> str:
    """The version that a wrong key holds, if the ledger, a fetch or its being the driver's alone shows it."""
    old = facts.old
    known = (old.version if old.recipe == facts.recipe else "") if old and intact else facts.found
    version = known or (past[-1].held if past and past[-1].certain and not old else "")
    return (
        version if facts.file.history.find(version) and version not in facts.file.value.versions else Lack.OTHER_BYTES
    )


def _condition(facts: KeyFacts, past: Timeline, intact: bool) -> Condition:
    file, old = facts.file, facts.old
    if facts.found is not None:
        return Condition.RIGHT if facts.found in file.value.versions else Condition.WRONG
    if intact:
        return Condition.RIGHT if facts.same_value else Condition.WRONG
    if _made_right_by_driver(facts, past):
        return Condition.RIGHT
    # Only a fetch can tell, but a look that may not fetch should still report what is plainly behind.
    if old:
        return Condition.WRONG if old.pending or not facts.same_value else Condition.UNCHECKED
    behind = not file.value.sole and (facts.rivals or facts.written < file.value.born)
    return Condition.WRONG if behind else Condition.UNCHECKED


def _made_right_by_driver(facts: KeyFacts, past: Timeline) -> bool:
    """Spares a new Secret its probe. A backup can bring the driver's name along, but hardly a mount from before.

    Only the second of each is known, so where there have been other bytes to restore, a fetch is preferred.
    """
    if not past or facts.rivals or facts.file.wanted.undecided or not _mounted_before_it(facts):
        return False
    if facts.may_fetch and not (facts.file.value.sole and facts.provider.generation == 1):
        return False
    return past[-1].certain and past[-1].held in facts.file.value.versions and past[-1].until > facts.written


def _mounted_before_it(facts: KeyFacts) -> bool:
    created = facts.secret.created if facts.secret else 0
    return any(pod.mounted_at.get(facts.provider.name, math.inf) <= created for pod in facts.mounters)


def _known_until(facts: KeyFacts) -> float:
    old = facts.old
    if not (old and facts.record):
        return 0
    return old.until or (old.pending.start if old.pending else facts.record.checked)


def _since_last_look(facts: KeyFacts, past: Timeline) -> Timeline:
    """As far as something is known of the time before the key got its present bytes."""
    old, secret, stamp = facts.old, facts.secret, facts.stamp
    if old and old.pending:
        if old.pending.lack is Lack.OTHER_BYTES or facts.by_us:
            return then(past, facts.written + 1, old.pending.lack, stamp)
    elif old:
        known = min(_known_until(facts), facts.written)
        # A record may reach a moment ahead, and nothing shows when a key was taken out.
        removed = secret is not None and facts.same_secret and facts.name not in secret.data
        past = then(past, known - CLOCK_MARGIN - 1 if removed else known, old.version, stamp)
        past = then(past, known, old.version, stamp, certain=False)
        if old.recipe != facts.recipe and secret and facts.name in secret.data:
            past = then(past, min(facts.provider.edited, facts.written), Lack.OTHER_BYTES, stamp)
    if secret is None:
        return then(past, facts.latest_read, Lack.NO_SECRET, stamp, certain=False)
    if not facts.same_secret:
        past = _until_made(facts, secret, past)
    if facts.name not in secret.data:
        return then(past, facts.latest_read, Lack.NO_KEY, stamp, certain=False)
    if not facts.same_secret:
        return _from_driver(facts, past, certain=True) if _only_driver_wrote(facts, secret) else past
    # A check records every key of the class, so one that it lacks came with an edit.
    record, edited = facts.record, facts.provider.edited
    if old is None and record and record.checked and facts.written >= edited:
        past = then(past, edited, Lack.NO_KEY, stamp, certain=False)
        if facts.by_driver and facts.provider.generation <= record.generation + 1 and not _repointed(facts):
            return _from_driver(facts, past, certain=False)
    return past


def _until_made(facts: KeyFacts, secret: Secret, past: Timeline) -> Timeline:
    """There may have been an earlier Secret, though not while the pod whose mount made this one was waiting."""
    since = max(secret.created - _SYNC_FOLLOWS_MOUNT_WITHIN, _known_until(facts))
    mounters = facts.mounters if secret.makers & facts.drivers else ()
    makers = [pod.created for pod in mounters if since <= pod.mounted_at.get(facts.provider.name, -1) <= secret.created]
    absent_from = min(makers, default=secret.created + 1)
    # An earlier Secret that we saw may have outlived that mount, and been made again by a later sync.
    seen_before = (facts.record is not None and bool(facts.record.uid)) or facts.first_restart < secret.created
    if seen_before:
        absent_from = max(max(makers, default=secret.created) + 1, secret.created)
    at, made_by = _ordered_at(facts), max(secret.created, facts.first_open_second) + 1
    # Old pods may have reverted that one in its last moments.
    absent_from = made_by if facts.record and seen_before and facts.record.contested else absent_from
    return then(then(past, absent_from, Lack.NO_SECRET, at, certain=False), made_by, Lack.NO_SECRET, at)


def _only_driver_wrote(facts: KeyFacts, secret: Secret) -> bool:
    """Whether the driver made the Secret from the class as it is now, and nothing shows another writer since."""
    provider, record, file = facts.provider, facts.record, facts.file
    # A file that came with the edit cannot have been synced before it, even within the same second.
    made_after_edit = provider.edited < secret.created or (provider.edited == secret.created and file.added)
    unedited = provider.generation in (1, record and record.generation) or (made_after_edit and not file.unseen_edit)
    disturbed = secret.changed_under_us or (secret.seen_by_us and facts.name not in secret.claimed)
    return (
        facts.by_driver
        and bool(secret.makers)
        and secret.makers <= facts.drivers
        and unedited
        and provider.created <= secret.created
        and not disturbed
        and not _repointed(facts)
        and (file.value.sole or _mounted_before_it(facts))
    )


def _repointed(facts: KeyFacts) -> bool:
    """Whether a pod may still have had another object's bytes under the file's name."""
    record, file = facts.record, facts.file
    return bool(file.since) and not file.added and not (record and record.checked > file.since and not record.contested)


def _from_driver(facts: KeyFacts, past: Timeline, *, certain: bool) -> Timeline:
    """The driver syncs from any pod's files, so the version is known only while no pod can have had another."""
    file, old = facts.file, facts.old
    if (
        old
        and not old.pending
        and facts.record
        and not facts.record.contested
        and (last := file.history.find(old.version))
    ):
        earliest = last.created + 1
    else:
        earliest = max(facts.provider.created, file.since) - CLOCK_MARGIN
    version, until = file.unchanged_from(earliest)
    refuted = (
        until > facts.written and version in file.value.versions and facts.found not in (None, *file.value.versions)
    )
    if not version or refuted:
        return past
    return then(past, min(until, facts.written + 1), version, facts.stamp, certain=certain)


def _until_written(facts: KeyFacts, past: Timeline, *, wrong: bool, had_it: bool) -> Timeline:
    """The rest of the time until the key's last write. Where a restart is due anyway, doubt counts against a read."""
    contested = facts.same_secret and facts.record is not None and facts.record.contested and had_it
    due = contested or (wrong and (facts.by_driver or facts.by_us or (facts.old is not None and not had_it)))
    # After a rollback the key was right before, and the version that it has now cannot have come before it existed.
    if not contested and (left := _value_left(facts, had_it)):
        past = then(past, min(left, facts.written), Lack.OTHER_BYTES, _ordered_at(facts), certain=False)
    past = then(past, facts.written, Lack.OTHER_BYTES, _ordered_at(facts), certain=due)
    return then(past, facts.written + 1, Lack.OTHER_BYTES, _ordered_at(facts), certain=due or wrong)


def _value_left(facts: KeyFacts, had_it: bool) -> float:
    """For a value that has come back, the earliest time at which the key can have got another version. Otherwise 0."""
    value, history = facts.file.value, facts.file.history
    if (had_it or value.first < value.born) and (version := history.find(facts.found or "")):
        return version.created
    between = (each for each in history.versions if each.id not in value.versions)
    return min((each.created for each in between if value.first < each.created <= value.born), default=0)


def _ordered_at(facts: KeyFacts) -> float:
    """If the ledger is lost, the time of our own write still orders it before the restart that followed."""
    return facts.written - CLOCK_MARGIN if facts.by_us and facts.old is None else facts.stamp


def _in_present_terms(facts: KeyFacts, past: Timeline) -> Timeline:
    """A value goes by its newest version's id. An id says nothing once the class makes other bytes from it."""
    file, old = facts.file, facts.old
    remade = old is not None and old.recipe not in ("", facts.recipe)

    def named(held: str) -> str:
        if remade and file.history.find(held):
            return Lack.OTHER_BYTES
        return file.wanted.version.id if held in file.value.versions else held

    return tuple(replace(each, held=named(each.held)) for each in past)
