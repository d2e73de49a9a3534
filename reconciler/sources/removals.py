"""The keys that a new value has taken out of a Secret, as when a member of an extracted object is removed.

A pod keeps what it has read, so such a key has a state too, which is right once the key is gone. A key that an edit of
its source has dropped is left alone, as a class's is, until its object has another value.
"""

import math
from collections.abc import Collection, Iterator, Mapping

from msgspec.structs import replace

from reconciler.model.journal import KeyRecord
from reconciler.model.seals import Origin
from reconciler.planner.sources import SecretState
from reconciler.proof.keys import Condition, KeyState, label_of, with_former
from reconciler.proof.seals import MARGIN
from reconciler.proof.values import FileState

_UNNAMED = "*"


def removed_keys(
    state: SecretState, files: Collection[FileState], withdrawn: Collection[str], now: float
) -> dict[str, KeyState]:
    """Further entries for `state.keys`. The Secret still has the keys `withdrawn`, and is to lose them."""
    if state.secret is None:
        return {}
    recorded = state.record.keys if state.record and state.sealable else {}
    found = list(_unnamed(state))
    for name in sorted(recorded.keys() - state.keys.keys()):
        record = recorded[name]
        if name in withdrawn:
            found += _states(state, name, record, files, record.source, math.inf)
        elif name not in state.secret.data:
            record = _gone(record, now)
            for last in record.former[-1:]:
                found += _states(state, name, record, files, last.source, last.until + 1)
    return {f"{key.name}/removed/{number}": key for number, key in enumerate(found)}


def _gone(record: KeyRecord, now: float) -> KeyRecord:
    """Nothing dates a removal, so it counts from our first sight of it."""
    if not record.source:
        return record
    return replace(with_former(record, math.floor(now) + MARGIN, record.source), source="", seal="", imported=False)


def _states(
    state: SecretState, name: str, record: KeyRecord, files: Collection[FileState], source: str, gone_from: float
) -> Iterator[KeyState]:
    """One for each object from which the key had a value that the Secret's source no longer gives."""
    recipe, _, text = source.rpartition("@")
    labels = [label_of(part) for part in recipe.partition("|")[0].split("+")]
    versions = text.split("+") if text.count("+") + 1 == len(labels) else [""] * len(labels)
    for position, (label, version) in enumerate(zip(labels, versions, strict=True)):
        own = [file for file in files if file.label == label]
        if own and not any(version in file.value.versions for file in own):
            wanted = [*versions[:position], own[0].wanted.version.id, *versions[position + 1 :]]
            yield _state(state, name, record, own[0], f"{recipe}@{'+'.join(wanted)}", gone_from, position)


def _unnamed(state: SecretState) -> Iterator[KeyState]:
    """Seals that are older than the journal do not show which other keys a later version has taken away."""
    members = [key for key in state.keys.values() if key.member and key.sealed]
    last_change = max((key.sealed.oldest.time for key in members if key.sealed), default=0)
    by_path: Mapping[str, KeyState] = {key.file.wanted.path: key for key in members if key.record.unseen}
    for key in by_path.values():
        file, until = key.file, key.record.unseen
        made = (version.created for version in file.history.versions)
        if not file.value.sole and any(last_change <= time <= min(until, file.value.born) for time in made):
            yield _state(state, _UNNAMED, KeyRecord(), file, key.source, until + MARGIN, key.position)


def _state(
    state: SecretState, name: str, record: KeyRecord, file: FileState, source: str, gone_from: float, position: int
) -> KeyState:
    is_gone = gone_from < math.inf
    return KeyState(
        name=name,
        file=file,
        condition=Condition.RIGHT if is_gone else Condition.WRONG,
        source=source,
        held=source if is_gone else "",
        origin=Origin.FOUND if is_gone else Origin.CHANGED,
        steady_from=gone_from,
        # It has no seal of its own, and a restart waits out the margins of sealed keys only.
        sealed=min(state.sealed.values(), key=lambda sealed: sealed.oldest.time, default=None) if is_gone else None,
        record=record,
        inputs=source.rpartition("@")[2].count("+") + 1,
        position=position,
        # Its readers do try the value that removed it.
        derived=gone_from < file.value.born,
        removed=True,
    )
