"""What a namespace's page of the journal is to say next. It changes only when something has happened."""

import math
from collections.abc import Collection, Mapping
from typing import TypeVar

from msgspec.structs import replace

from reconciler.config.durations import DAY
from reconciler.model.journal import (
    CopyRecord,
    FileRecord,
    KeyRecord,
    Page,
    ProbeRecord,
    SecretRecord,
    SourceRecord,
    WorkloadRecord,
)
from reconciler.model.restarts import RestartRecord
from reconciler.planner import evictions
from reconciler.planner.actions import PROBE_REMEMBERED_FOR
from reconciler.planner.inputs import Situation
from reconciler.planner.sources import SecretState, SourceState
from reconciler.planner.workloads import WorkloadAssessment
from reconciler.proof.keys import label_of, with_former
from reconciler.proof.pods import Standing
from reconciler.proof.seals import MARGIN
from reconciler.proof.values import FileState

R = TypeVar("R", SourceRecord, SecretRecord, CopyRecord, WorkloadRecord, RestartRecord)

_MOST_FORMER_OBJECTS = 20
FORGOTTEN_AFTER = 90 * DAY


def next_page(
    situation: Situation,
    states: Collection[SourceState],
    users: Mapping[str, Collection[WorkloadAssessment]],
    probes: Mapping[str, Mapping[str, ProbeRecord]],
    wholes: Mapping[str, tuple[Mapping[str, str], ...]],
) -> Page:
    """`users`, the `probes` that have just finished and the sets that are `wholes` are by source."""
    old, everyone = situation.journal, {user for state in states for user in users[state.name]}
    sources = {
        state.name: _source_record(situation, state, users[state.name], probes[state.name], wholes[state.name])
        for state in states
    }
    judged = (secret for state in states for secret in state.secrets if not secret.problem)
    secrets = {secret.spec.name: record for secret in judged if (record := _secret_record(situation, secret))}
    page = replace(
        old,
        sources={**old.sources, **sources},
        secrets={**old.secrets, **secrets},
        workloads={
            **old.workloads,
            **{user.workload.uid: user.trials.record for user in everyone if user.trials.record},
        },
        evictions=evictions.next_evictions(situation, (user.rollout for user in everyone)),
    )
    # Tidying rides along with a real change, so that an idle pass writes nothing.
    return old if page == old else _tidied(situation, page)


def _source_record(
    situation: Situation,
    state: SourceState,
    users: Collection[WorkloadAssessment],
    probes: Mapping[str, ProbeRecord],
    wholes: tuple[Mapping[str, str], ...],
) -> SourceRecord:
    old, source, now = state.record, state.source, situation.now
    behind = any(each.state is state and each.standing is Standing.STALE for user in users for each in user.holdings)
    # To record a version says that it needs no more comparing with the ones before.
    compared = state.name in situation.contents or not (behind or any(not secret.right for secret in state.secrets))
    # What someone else writes is compared as it is sealed, or not at all.
    compared |= any(secret.foreign and secret.right for secret in state.secrets)
    files = {path: _file_record(file, old.files.get(path), compared) for path, file in state.files.items()}
    mounters = (pod for user in users for pod in user.workload.pods if state.name in pod.mounted_at)
    reads = (time for pod in mounters for time in (pod.mounted_at[state.name], *pod.started.values()))
    record = replace(
        old,
        uid=source.uid,
        generation=source.generation,
        files=files,
        gaps=state.gaps,
        seen=max([old.seen, *(time for time in reads if time <= now)]),
        former=_former(old, files, now),
        probes={**old.probes, **probes},
        wholes=wholes,
    )
    if record == old:
        return old
    recent = {name: probe for name, probe in record.probes.items() if now - probe.at <= PROBE_REMEMBERED_FOR}
    return replace(record, probes=recent, at=round(now, 3))


def _file_record(file: FileState, old: FileRecord | None, compared: bool) -> FileRecord:
    record = file.record
    if (compared or file.wanted.pinned) and not file.wanted.undecided:
        return record
    known = old if old and old.recipe == record.recipe else FileRecord(recipe=record.recipe, version="")
    return replace(known, pinned=record.pinned, edited=record.edited, mapped=record.mapped, repinned=record.repinned)


def _former(old: SourceRecord, files: Mapping[str, FileRecord], now: float) -> dict[str, float]:
    given = {label_of(file.recipe) for file in files.values()}
    gone = (
        file
        for path, file in old.files.items()
        if label_of(file.recipe) not in given or (file.pinned and path not in files)
    )
    former = {**old.former, **{label_of(file.recipe): math.floor(now) + MARGIN for file in gone}}
    return dict(sorted(former.items(), key=lambda item: (item[1], item[0]))[-_MOST_FORMER_OBJECTS:])


def _secret_record(situation: Situation, state: SecretState) -> SecretRecord | None:
    secret, old, now = state.secret, state.record or SecretRecord(), situation.now
    if secret is None:
        return state.record
    # A key that has turned up since our last look stays out until it is sealed, so that its seal says it was added.
    found = secret.data.keys() if secret.uid != old.uid else state.sealed.keys()
    listed = (key for key in state.keys.values() if key.name in found or key.name in old.keys or key.new_value)
    keys = {key.name: key.record for key in listed}
    for name in sorted(old.keys.keys() - keys.keys()):
        # A seal that went with an earlier Secret was not broken.
        known = old.keys[name] if secret.uid == old.uid else replace(old.keys[name], seal="", imported=False)
        keys[name] = _unlisted(known, name in secret.data, now)
    written = situation.written.get(secret.name)
    is_new = written is not None and written.at > old.written
    record = replace(
        old,
        uid=secret.uid,
        keys=keys,
        since=old.since or math.floor(now) + 1,
        written=written.at if written and is_new else old.written,
        reverts=written.reverts if written and is_new else state.reverts(now),
        contested=bool(state.rivals),
        spared=old.spared if any(key.imported for key in keys.values()) else frozenset(),
    )
    return old if record == old else replace(record, at=round(now, 3))


def _unlisted(record: KeyRecord, is_present: bool, now: float) -> KeyRecord:
    """For a key that its source has dropped. Until it is removed, a pod that reads the whole Secret still gets it."""
    if is_present or not record.source:
        return record
    return replace(with_former(record, math.floor(now) + MARGIN, record.source), source="", seal="", imported=False)


def _tidied(situation: Situation, page: Page) -> Page:
    """Without what nothing uses any more."""
    snapshot, now = situation.snapshot, situation.now
    workloads = {workload.uid for workload in snapshot.workloads}
    usages = {pod.usage for workload in snapshot.workloads for pod in workload.pods}
    sources = {*snapshot.sources, *(mount.source for usage in usages for mount in usage.mounts)}
    secrets = {read.secret for usage in usages for read in usage.reads}
    secrets |= {spec.name for source in snapshot.sources.values() for spec in source.secrets}
    return replace(
        page,
        sources=_kept(page.sources, sources, now - FORGOTTEN_AFTER),
        secrets=_kept(page.secrets, secrets, now - FORGOTTEN_AFTER),
        copies=_kept(page.copies, secrets, now - FORGOTTEN_AFTER),
        workloads=_kept(page.workloads, workloads, now - DAY),
        restarts=_kept(page.restarts, workloads, now - DAY),
    )


def _kept(records: Mapping[str, R], in_use: Collection[str], since: float) -> dict[str, R]:
    return {key: record for key, record in records.items() if key in in_use or record.at > since}
