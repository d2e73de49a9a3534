"""Which files a mount of a class would hold now, and what is known of their values."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from reconciler.model.cluster import ProviderClass
from reconciler.model.content import Content, Fetch, WantedFile
from reconciler.model.errors import ServiceError
from reconciler.model.ledger import FileRecord, Ledger
from reconciler.model.objects import ObjectSpec
from reconciler.model.results import Reason, State, Verdict, service_verdict
from reconciler.model.vault import Histories, History, ObjectRef

MOST_EARLIER_VERSIONS = 4


@dataclass(frozen=True, kw_only=True)
class Value:
    """The versions that are known to have equal bytes. Freshness, halts, soaks and overrides all go by this.

    Where bytes could not be compared, versions count as different values.
    """

    versions: frozenset[str]
    first: float
    """When the object first had it."""
    born: float
    """Since when the object has had it without a break. After a rollback this is later than `first`."""
    sole: bool
    """The file has never had another."""
    different: frozenset[str] = frozenset()
    """Versions that were compared with it and differ. Only `verify` needs more than "not known to be equal"."""


@dataclass(frozen=True, kw_only=True)
class FileState:
    wanted: WantedFile
    history: History
    value: Value
    since: float
    """When an edit of the class last changed what the path holds, if that is known."""
    added: bool
    """The ledger does not have the path yet."""
    unseen_edit: float
    """Until then the class may have had a form that we never saw."""
    recorded: bool
    """The ledger already knows this version, or a fetch has just compared it."""

    @property
    def head_versions(self) -> frozenset[str]:
        """The ids under which the object's value goes. In a history of versions, that is the newest file's."""
        return self.value.versions if self.wanted.version == self.wanted.head else frozenset({self.wanted.head.id})

    @property
    def record(self) -> FileRecord:
        wanted = self.wanted
        same = tuple(each.id for each in self.history.versions if each.id in self.value.versions - {wanted.version.id})
        return FileRecord(
            wanted.recipe,
            wanted.version.id,
            same,
            wanted.tied,
            wanted.pinned,
            self.since,
            self.value.born,
            self.unseen_edit,
            tuple(each.id for each in self.history.versions if each.id in self.value.different)[:MOST_EARLIER_VERSIONS],
        )

    def _latest_between(self, begin: float, end: float) -> frozenset[str]:
        """The versions that the vault can have given out as the latest. Times have one-second steps."""
        if self.wanted.pinned:
            return self.head_versions
        versions = self.history.versions
        oldest = next((each.created for each in versions if each.available + 1 <= begin), 0)
        if oldest >= self.value.born and not self.wanted.undecided:
            return self.head_versions
        return frozenset(each.id for each in versions if oldest <= each.created <= end)

    def others_between(self, begin: float, end: float) -> frozenset[str]:
        return self._latest_between(begin, end) - self.head_versions

    def only_others_between(self, begin: float, end: float) -> bool:
        return self._latest_between(begin, end).isdisjoint(self.head_versions)

    def unchanged_from(self, moment: float) -> tuple[str, float]:
        """The version that a mount got at that moment, and until when mounts got no other value. "" if not known."""
        oldest = self.history.versions[-1].created
        then = self._latest_between(max(moment, oldest + 1), max(moment, oldest))
        if then <= self.head_versions:
            others = (each.created for each in self.history.versions if each.id not in self.head_versions)
            later = () if self.wanted.pinned else (each for each in others if each > moment)
            return self.wanted.version.id, min(later, default=math.inf)
        if len(then) > 1 or not self.wanted.follows_latest:
            return "", 0
        return min(then), min(
            each.created
            for each in self.history.versions
            if each.created > max(moment, oldest) or each == self.wanted.head
        )


def file_states(
    provider: ProviderClass,
    histories: Histories,
    ledger: Ledger,
    content: Content | None,
    now: float,
) -> Mapping[str, FileState] | Verdict:
    """The files by path, or why a mount would fail."""
    states: dict[str, FileState] = {}
    paths: dict[str | None, str] = {}
    for spec in provider.objects:
        history = histories[provider.ref(spec)]
        if isinstance(history, ServiceError):
            return service_verdict(history, Reason.VAULT_ERROR, now)
        files = _wanted(spec, history)
        if isinstance(files, Verdict):
            return files
        for file in files:
            if (other := states.get(paths.get(file.status_id, ""))) and other.wanted.status_id == file.status_id:
                states[other.wanted.path] = replace(other, wanted=replace(other.wanted, status_id=None))
            paths[file.status_id] = file.path
            states[file.path] = _state(file, history, provider, ledger, content)
    return states


def _wanted(spec: ObjectSpec, history: History) -> tuple[WantedFile, ...] | Verdict:
    ref = history.ref
    pin = "" if spec.history > 1 and spec.version == "latest" else spec.version
    candidates = tuple(filter(None, [history.find(pin)])) if pin else history.newest
    if not candidates:
        what = f"Version {pin[:40]} of {ref.label}" if pin and history.versions else f"The {ref.kind} {ref.label}"
        cure = "so new pods could not mount the class. Restore it, or take it out of the class."
        return Verdict(State.BLOCKED, Reason.OBJECT_MISSING, f"{what} does not exist, {cure}")
    status_id = f"{spec.kind}/{ref.name}"
    enabled = [each for each in candidates if each.enabled]
    if spec.history > 1 and (enabled or not pin):
        chain = [each for each in history.versions if each.enabled]
        # The provider's loop stops one late, so a history of N gives up to N + 1 files.
        chain = chain[chain.index(enabled[0]) if pin else 0 :][: spec.history + 1]
        if chain:
            return tuple(
                WantedFile(
                    f"{spec.file}/{index}",
                    spec,
                    ref,
                    version,
                    chain[0],
                    f"{status_id}/{index}",
                    pinned=bool(pin),
                    tied=_tie(each.id for each in history.versions if each.created == version.created),
                )
                for index, version in enumerate(chain)
            )
    if not enabled:
        cure = "so new pods could not mount the class. Enable it, or add a new version."
        return Verdict(
            State.BLOCKED, Reason.OBJECT_DISABLED, f"Version {candidates[0].id} of {ref.label} is disabled, {cure}"
        )
    tied = _tie(each.id for each in candidates)
    return (WantedFile(spec.file, spec, ref, enabled[0], enabled[0], status_id, bool(pin), tied, bool(tied)),)


def _tie(ids: Iterable[str]) -> tuple[str, ...]:
    tied = tuple(sorted(ids))
    return tied if len(tied) > 1 else ()


def _since(file: WantedFile, provider: ProviderClass, ledger: Ledger) -> float:
    record = ledger.files.get(file.path)
    if record is None:
        return provider.edited if ledger.files and 0 < (ledger.seen or ledger.generation) < provider.generation else 0
    repinned = (record.pinned or file.pinned) and record.version not in (file.version.id, *file.tied)
    return provider.edited if repinned or record.recipe != file.recipe else record.since


def _state(
    file: WantedFile, history: History, provider: ProviderClass, ledger: Ledger, content: Content | None
) -> FileState:
    record, since = ledger.files.get(file.path), _since(file, provider, ledger)
    skipped_a_form = provider.generation > (ledger.seen or ledger.generation) + 1
    unseen_edit = provider.edited if skipped_a_form else record.unseen_edit if record else 0
    record = record if record and record.recipe == file.recipe else None
    if file.tied:
        fetched = content.versions.get(file.path) if content else None
        known = fetched or (record.version if record and record.tied == file.tied else "")
        if version := history.find(known):
            head = version if file.head == file.version else file.head
            file = replace(file, version=version, head=head, undecided=False)
    current = file.version.id
    same = set(record.same) if record and record.version == current else set()
    compared = content.by_path.get(file.path, {}) if content else {}
    same |= {version for version, value in compared.items() if value == compared.get(current)}
    different = compared.keys() - same if current in compared else set()
    if record and record.version in {current, *same}:
        different |= set(record.different) - same
    if record and record.version in same:
        same |= set(record.same)
    # The newest are kept, which bounds what a ledger stores, and those that a failure or an override names.
    equal = [each for each in history.versions if each.id in same and each.id != current]
    named = remembered_versions(ledger)
    equal = [each for index, each in enumerate(equal) if index < 2 * MOST_EARLIER_VERSIONS or each.id in named]
    if file.spec.history > 1:
        born, sole = file.head.created, file.pinned or len(history.versions) == 1
    else:
        others = [
            each.created for each in history.versions if each.created < file.version.created and each not in equal
        ]
        born = min(each.created for each in (file.version, *equal) if each.created > max(others, default=-1))
        last = history.find(record.version) if record and record.born and record.version in {current, *same} else None
        if record and last and max(others, default=-1) <= last.created:
            born = min(born, record.born)
        sole = file.pinned or len(equal) + 1 == len(history.versions)
    fetched_now = content is not None and file.path in content.versions
    recorded = fetched_now or (record is not None and (record.version, record.tied) == (current, file.tied))
    first = min([born, *(each.created for each in equal)])
    return FileState(
        wanted=file,
        history=history,
        value=Value(
            versions=frozenset([current, *(each.id for each in equal)]),
            first=first,
            born=born,
            sole=sole,
            different=frozenset(different),
        ),
        since=since,
        added=file.path not in ledger.files,
        unseen_edit=unseen_edit,
        recorded=recorded,
    )


def remembered_versions(ledger: Ledger) -> frozenset[str]:
    """Versions whose value must be recognised if it comes back under another id."""
    failed = (version for each in ledger.endings.values() for version in each.failed.values())
    halted = (each.version for each in ledger.halts)
    return frozenset([*(each.version for each in ledger.failures), *failed, *halted, *ledger.released.values()])


def ahead_of_us(files: Mapping[str, FileState], records: Mapping[str, FileRecord]) -> frozenset[ObjectRef]:
    """Objects of which the ledger knows a version that we do not."""
    return frozenset(
        file.wanted.ref
        for path, file in files.items()
        if (record := records.get(path))
        and record.recipe == file.wanted.recipe
        and not file.history.find(record.version)
    )


def fetch(files: Iterable[FileState], oldest_pod: float, ledger: Ledger) -> Fetch:
    """The files, and the versions before them that a live pod may hold or the ledger remembers."""
    files, remembered = tuple(files), remembered_versions(ledger)
    earlier = []
    for file in files:
        if not file.wanted.follows_latest or (file.recorded and not file.wanted.undecided):
            continue
        others = [
            version
            for version in file.history.versions[: MOST_EARLIER_VERSIONS + 1]
            if version.enabled and (version != file.wanted.version or file.wanted.undecided)
        ]
        # Versions from one second have no known order, so the oldest pod may hold any of them.
        before = min(oldest_pod, file.wanted.version.created)
        oldest_held = max((each.created for each in others if each.created < before), default=0)
        wanted = [each.id for each in others if each.created >= oldest_held]
        wanted += [each.id for each in file.history.versions if each.id in remembered and each.enabled]
        earlier += [
            (file.wanted, each)
            for each in dict.fromkeys(wanted)
            if each != file.wanted.version.id or file.wanted.undecided
        ]
    return Fetch(tuple(file.wanted for file in files), tuple(earlier))
