"""One pass's view of its cluster's journal. Other passes write too, so each change is merged with theirs."""

import logging
from collections.abc import Callable, Collection, Mapping
from functools import partial

from msgspec.structs import asdict, replace

from reconciler.config.schema import Config
from reconciler.engine.observe import Observation
from reconciler.fleet.clusters import Fleet, Member
from reconciler.kube.cluster import Cluster
from reconciler.kube.journal import WHOLE_CLUSTER, JournalStore, Pages, Stored
from reconciler.model.cluster import Snapshot
from reconciler.model.errors import ConflictError, ServiceError
from reconciler.model.fingerprint import fingerprint
from reconciler.model.journal import ClusterPage, Failure, Page
from reconciler.model.restarts import stamp_of
from reconciler.model.results import Result
from reconciler.planner.gate import halts
from reconciler.planner.journal import FORGOTTEN_AFTER
from reconciler.runtime import log
from reconciler.runtime.parallel import gather
from reconciler.sources.csi import migration

_PEERS_ASKED = 3
_WRITE_TRIES = 8


class Journal:
    def __init__(self, store: JournalStore, pages: Pages | None, *, read_only: bool) -> None:
        """A pass that only looks keeps what it learns in memory. Without `pages`, it could not read them."""
        self._store, self._read_only = store, read_only
        self._cluster = pages.cluster if pages else Stored(ClusterPage())
        self._latest = dict(pages.namespaces) if pages else {}
        self._pages = {namespace: stored.page for namespace, stored in self._latest.items()}

    @property
    def facts(self) -> ClusterPage:
        return self._cluster.page

    def page(self, namespace: str) -> Page:
        return self._pages.get(namespace) or Page()

    def update_facts(self, change: Callable[[ClusterPage], ClusterPage]) -> bool:
        """Whether that changed anything. `change` may be applied again, to what another pass has written."""
        before = self.facts
        for tries_left in reversed(range(_WRITE_TRIES)):
            if (changed := change(self.facts)) == self.facts:
                break
            if self._read_only:
                self._cluster = Stored(changed)
                break
            try:
                self._cluster = self._store.write(WHOLE_CLUSTER, self._cluster, changed)
                break
            except ConflictError:
                if not tries_left:
                    raise
                self._cluster = self._store.read_again(WHOLE_CLUSTER, ClusterPage)
        return self.facts != before

    def write_page(self, namespace: str, page: Page) -> None:
        """Raises ConflictError if another pass has changed one of the same entries in another way."""
        seen, stored = self.page(namespace), self._latest[namespace]
        for tries_left in reversed(range(_WRITE_TRIES)):
            merged = _merged(seen, page, stored.page)
            try:
                written = self._store.write(namespace, stored, merged)
            except ConflictError:
                if not tries_left:
                    raise
                stored = self._store.read_again(namespace, Page)
            else:
                # What the others wrote may be newer than this pass's Secrets, so it goes on with its own view.
                self._pages[namespace], self._latest[namespace] = page, written
                return


def _changes(before: Page, after: Page) -> dict[tuple[str, str], object]:
    """By section and key; None for an entry that is gone."""
    old, new = asdict(before), asdict(after)
    keys = ((section, key) for section in new for key in old[section].keys() | new[section].keys())
    return {
        (section, key): new[section].get(key) for section, key in keys if new[section].get(key) != old[section].get(key)
    }


def _merged(base: Page, ours: Page, theirs: Page) -> Page:
    if theirs is base:
        return ours
    own, others = _changes(base, ours), _changes(base, theirs)
    if any(others[entry] != own[entry] or entry[0] == "evictions" for entry in own.keys() & others.keys()):
        raise ConflictError("Another pass has written the same entry of the journal.")
    sections = {section: dict(entries) for section, entries in asdict(theirs).items()}
    for (section, key), entry in own.items():
        sections[section][key] = entry
    return Page(
        **{name: {key: it for key, it in entries.items() if it is not None} for name, entries in sections.items()}
    )


def open_journal(fleet: Fleet, member: Member, seen: Observation, *, read_only: bool) -> Journal:
    """With what an earlier release left in the cluster. A pass that may write needs the journal, or fails."""
    cluster = fleet.cluster(member)
    if seen.journal_error and not read_only:
        raise seen.journal_error
    journal = Journal(JournalStore(cluster.kube, fleet.config.journal.namespace), seen.journal, read_only=read_only)
    if seen.journal and journal.facts == ClusterPage():
        _recover_halts(journal, fleet, member, seen)
    if seen.journal or seen.journal_error:
        _import_ledgers(journal, cluster, member, seen, read_only=read_only)
        _import_table(journal, fleet, member)
    return journal


def _peers(fleet: Fleet, member: Member) -> list[Member]:
    """The clusters that get copies of this one's failures."""
    others = (other for other in fleet.members() if other.name != member.name and not other.observes)
    return [other for other in others if other.config.wave >= member.config.wave]


def _journal_of(fleet: Fleet, member: Member) -> Journal:
    store = JournalStore(fleet.cluster(member).kube, fleet.config.journal.namespace)
    return Journal(store, store.read(()), read_only=False)


def _has_traces(snapshot: Snapshot) -> bool:
    return any(secret.seals for secret in snapshot.secrets.values()) or any(map(stamp_of, snapshot.workloads))


def _recover_halts(journal: Journal, fleet: Fleet, member: Member, seen: Observation) -> None:
    """A cluster that shows any trace of our work, and that has no journal, may have lost it."""
    if not any(map(_has_traces, seen.snapshots.values())):
        return

    def facts_of(other: Member) -> ClusterPage:
        try:
            return _journal_of(fleet, other).facts
        except ServiceError as error:
            log.event("halt.not-recovered", logging.WARNING, source=other.name, message=str(error))
            return ClusterPage()

    for theirs in gather([partial(facts_of, other) for other in _peers(fleet, member)[:_PEERS_ASKED]]):
        journal.update_facts(partial(halts.recovered, theirs=theirs, cluster=member.name, now=fleet.clock.now()))


def _import_ledgers(journal: Journal, cluster: Cluster, member: Member, seen: Observation, *, read_only: bool) -> None:
    enrolled = frozenset(member.config.namespaces or [migration.EVERY_NAMESPACE])
    if all(migration.is_imported(journal.facts, namespace) for namespace in enrolled):
        return
    classes, covered = seen.classes, frozenset(seen.snapshots)
    if not read_only:
        try:
            classes, covered = cluster.classes() or [], enrolled
        except ServiceError as error:
            # The role may cover only the namespaces that the call names, and one that hangs must hold back no other.
            log.event("journal.partly-imported", message=str(error))
            classes = [provider for provider in classes if provider.namespace in covered]
    needed = {provider.namespace for provider in classes if migration.needs_workloads(provider)}
    lists = {namespace: snapshot.workloads for namespace, snapshot in seen.snapshots.items()}
    lists |= {namespace: tuple(found) for namespace, found in (cluster.workloads(needed) if needed else {}).items()}
    workloads = [workload for found in lists.values() for workload in found]

    def imported(facts: ClusterPage) -> ClusterPage:
        facts = migration.with_ledgers(facts, member.name, classes, workloads, round(cluster.kube.now(), 3))
        return replace(facts, imported=facts.imported | covered)

    journal.update_facts(imported)


def _import_table(journal: Journal, fleet: Fleet, member: Member) -> None:
    """Only the app has that table."""
    if not fleet.app or migration.TABLE in journal.facts.imported:
        return
    names = [other.name for other in fleet.members() if other.config.wave < member.config.wave]
    rows = gather(
        [partial(fleet.table.get, migration.HALTS_PARTITION, fingerprint(name)) for name in (*names, member.name)]
    )
    stored = [halt for row in rows if row for halt in row.read_or_none(tuple[Result, ...]) or ()]

    def imported(facts: ClusterPage) -> ClusterPage:
        facts = migration.with_table_halts(facts, member.name, stored, fleet.clock.now())
        return replace(facts, imported=facts.imported | {migration.TABLE})

    journal.update_facts(imported)


def starting_pages(journal: Journal, seen: Observation) -> Mapping[str, Page]:
    return {
        namespace: migration.with_records(
            journal.page(namespace), journal.facts, snapshot, seen.graphs[namespace].classes.sources
        )
        for namespace, snapshot in seen.snapshots.items()
    }


def as_copies(failures: Collection[Failure]) -> list[Failure]:
    return [replace(failure, copy=True, shared=False) for failure in failures if not failure.copy]


def share_failures(fleet: Fleet, member: Member, journal: Journal, now: float) -> None:
    """Copies this cluster's failures to the clusters of its own wave and the later ones, since it may be stopped.

    A cluster that cannot be reached now is tried again by the next pass.
    """
    due = [failure for failure in journal.facts.failures if not (failure.copy or failure.shared)]
    if not due:
        return

    def copy_to(other: Member) -> bool:
        try:
            _journal_of(fleet, other).update_facts(partial(halts.with_failures, failures=as_copies(due), now=now))
        except ServiceError as error:
            log.event("halt.not-copied", logging.WARNING, to=other.name, message=str(error))
            return False
        return True

    if all(gather([partial(copy_to, other) for other in _peers(fleet, member)])):
        journal.update_facts(
            partial(halts.with_failures, failures=[replace(each, shared=True) for each in due], now=now)
        )


def forget_namespaces(cluster: Cluster, config: Config, seen: Observation) -> None:
    """Deletes the pages of namespaces that have long had no source, such as those of closed pull requests."""
    store = JournalStore(cluster.kube, config.journal.namespace)
    in_use = {source.namespace for source in (*seen.classes, *seen.others)}.union(*seen.unread.values())
    try:
        idle = [key for key in store.page_keys() if key != WHOLE_CLUSTER and key not in in_use and cluster.enrols(key)]
        for namespace, stored in (store.read(idle).namespaces if idle else {}).items():
            if cluster.kube.now() - stored.page.changed > FORGOTTEN_AFTER:
                store.delete(namespace)
    except ServiceError as error:
        log.event("journal.not-pruned", logging.WARNING, message=str(error))
