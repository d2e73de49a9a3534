"""What the reconciler remembers in a cluster, in a namespace where tenants cannot write.

It holds names, version ids and times, never a value or a digest of one. Each entry is a fact that stays true, so an old
copy is incomplete and never wrong. Each namespace has a page, and one more page is for the whole cluster.
"""

from collections.abc import Collection, Mapping

from msgspec import Struct

from reconciler.model.cluster import Pod
from reconciler.model.restarts import Eviction, RestartRecord
from reconciler.model.results import Reason

FORMAT = 1


class Record(Struct, frozen=True, kw_only=True, omit_defaults=True):
    pass


class FileRecord(Record, frozen=True, kw_only=True, omit_defaults=True):
    """What a source gave out under one path."""

    recipe: str
    version: str
    same: tuple[str, ...] = ()
    """Earlier versions that have the same value."""
    different: tuple[str, ...] = ()
    """Earlier versions that were compared with it, and had another value."""
    tied: tuple[str, ...] = ()
    pinned: bool = False
    born: float = 0
    """Since when the object has had this value. After versions from one second, the vault's list cannot tell."""
    edited: float = 0
    """A mount that was made until then came before the edit that gave the path this content."""
    mapped: float = 0
    """By when that edit was in force. The API server dates a write before it asks its admission webhooks."""
    repinned: float = 0
    """By when an edit was in force that set, moved or removed its pin."""


class ProbeRecord(Struct, frozen=True, omit_defaults=True):
    at: float
    reason: Reason | None = None
    """None if the probe mounted."""
    message: str = ""


class SourceRecord(Record, frozen=True, kw_only=True, omit_defaults=True):
    """This generation of a source had this mapping."""

    uid: str = ""
    generation: int = 0
    files: Mapping[str, FileRecord] = {}
    seen: float = 0
    """It still had the mapping at this time, when a pod last read its files."""
    gaps: tuple[tuple[float, float], ...] = ()
    """The spans of time in which it may have had a mapping that we never saw."""
    former: Mapping[str, float] = {}
    """By `VAULT/OBJECT`, when it stopped giving out an object, or a pin of it. Older pods may still hold it."""
    probes: Mapping[str, ProbeRecord] = {}
    wholes: tuple[Mapping[str, str], ...] = ()
    """Of its objects that belong together, the last sets of versions that were whole, oldest first."""
    at: float = 0

    @property
    def last_whole(self) -> dict[str, str]:
        return {label: version for whole in self.wholes for label, version in whole.items()}


class Former(Struct, frozen=True, array_like=True):
    """A pod that was created until then may have read the key when it had this source."""

    until: float
    source: str


class KeyRecord(Record, frozen=True, kw_only=True, omit_defaults=True):
    source: str = ""
    """`RECIPE@VERSION`, for the bytes that it was last known to have."""
    seal: str = ""
    """The digest by which a seal names that source."""
    former: tuple[Former, ...] = ()
    """The other values that it has had, oldest first. The source is empty where nothing showed it."""
    disturbed: float = 0
    """A pod that was created until then may have read bytes that someone else had put there."""
    bypassed: float = 0
    """As in a `Secret`, which loses that date when the applier lets go of its fields."""
    unseen: float = 0
    """It was sealed before this record began. Until then, its Secret may have lost keys that we know nothing of."""
    imported: bool = False
    """The source is from the ledger of an earlier release, and the key has not changed since."""


class SecretRecord(Record, frozen=True, kw_only=True, omit_defaults=True):
    uid: str = ""
    keys: Mapping[str, KeyRecord] = {}
    since: float = 0
    """When we first saw a Secret of this name."""
    written: float = 0
    """When we last changed its bytes."""
    contested: bool = False
    """Pods with old files were alive, and under driver 1.6 each of them may write the Secret."""
    reverts: int = 0
    spared: frozenset[str] = frozenset()
    """The UIDs of the pods that an earlier release had left as fresh. They are presumed for the imported keys."""
    spared_from: float = 0
    """When that release last checked the Secret. Later pods are presumed too, as some start before our first seal."""
    at: float = 0

    def spares(self, pod: Pod) -> bool:
        return pod.uid in self.spared or 0 < self.spared_from <= pod.created


class CopyRecord(Record, frozen=True, kw_only=True, omit_defaults=True):
    """`verify` found an object's value in a Secret of which no pass keeps a record, and a pod was reading it."""

    objects: Mapping[str, Mapping[str, tuple[str, ...]]] = {}
    """By `VAULT/OBJECT` and key, the versions that it last found."""
    at: float = 0


class Passed(Struct, frozen=True, array_like=True):
    version: str
    since: float


class WorkloadRecord(Record, frozen=True, kw_only=True, omit_defaults=True):
    """How a workload served before its trial, and how far that has come. `planner.gate` keeps it."""

    baseline: int | None = None
    """How many pods of its present template served. None if nothing shows that."""
    idle: int = 0
    """How many others there were."""
    unstarted: int = 0
    """How many of those had not even started, as for want of a node. They excuse no pod that crashes."""
    starting: int = 0
    """How many more had yet to be ready. Some never are, by design."""
    suspects: frozenset[str] = frozenset()
    """The versions on which it may have broken, after a restart from before this record. Empty once it serves."""
    members: tuple[str, ...] = ()
    """The names of the pods that it should have, if they are an operator's and numbered."""
    template: str = ""
    stamp: str = ""
    release: str = ""
    """The hash of that template, our stamp on it, and a name for parts of it that only its owner changes."""
    values: Mapping[str, str] = {}
    """By `VAULT/OBJECT`, the versions on trial."""
    begun: bool = False
    """A pod has had values on trial, and the workload has not passed since."""
    ailing: bool = False
    """Such a pod was seen to crash or stay unready, though the workload served before."""
    cut_short: bool = False
    """It served on the values, but lost those pods before its soak was over."""
    pods: frozenset[str] = frozenset()
    """The UIDs of the pods that were seen proven on the values. A later revert does not void their evidence."""
    unready: frozenset[str] = frozenset()
    """Those of them that were not serving, and whose Secret volumes a revert would change."""
    since: float = 0
    """Since when enough of them have served."""
    passed: Mapping[str, Passed] = {}
    """By `VAULT/OBJECT`, the outcome of earlier trials."""
    at: float = 0


class Page(Record, frozen=True, kw_only=True, omit_defaults=True):
    """One namespace's facts. A tenant can steer what a probe compares, so they count for that namespace alone."""

    sources: Mapping[str, SourceRecord] = {}
    secrets: Mapping[str, SecretRecord] = {}
    copies: Mapping[str, CopyRecord] = {}
    workloads: Mapping[str, WorkloadRecord] = {}
    """By UID, as the next two are."""
    restarts: Mapping[str, RestartRecord] = {}
    """Our last patch of each. Whatever reverts that may take the workload's own record of it along."""
    evictions: Mapping[str, Eviction] = {}

    @property
    def changed(self) -> float:
        sections = (self.sources, self.secrets, self.copies, self.workloads, self.restarts)
        return max((record.at for section in sections for record in section.values()), default=0)


class Failure(Record, frozen=True, kw_only=True, omit_defaults=True):
    """A healthy workload failed on a set of values. This halts each of them, and outlives the workload."""

    cluster: str
    namespace: str
    workload: str
    """`KIND/NAME`."""
    at: float
    values: Mapping[str, str]
    """By `VAULT/OBJECT`, the versions that its restart had changed."""
    cleared: frozenset[str] = frozenset()
    """The objects on whose value it has passed since."""
    lasted: float = 0
    """How long a container ran before it failed."""
    after_soak: bool = False
    """The values had passed their soak, so those before them may have been retired."""
    copy: bool = False
    """It is from the journal of another cluster."""
    shared: bool = False
    """The other clusters' journals have it as it is now."""
    imported: bool = False
    """It is an earlier release's note of a failure, so `at` is not the time in the original."""

    @property
    def place(self) -> tuple[str, str, str]:
        return self.cluster, self.namespace, self.workload

    @property
    def halted(self) -> Mapping[str, str]:
        return {label: version for label, version in self.values.items() if label not in self.cleared}


class Override(Struct, frozen=True, array_like=True, omit_defaults=True):
    object: str
    version: str
    at: float
    namespace: str = ""
    """Set if it is from a ledger. A tenant can write one, so it counts for that namespace alone."""


class ClusterPage(Record, frozen=True, kw_only=True, omit_defaults=True):
    failures: tuple[Failure, ...] = ()
    overrides: tuple[Override, ...] = ()
    emergencies: Mapping[str, float] = {}
    """By `VAULT/OBJECT`, when it last went out in an emergency. The values that it had lost by then may have leaked."""
    imported: frozenset[str] = frozenset()
    """Which of an earlier release's stores have been imported. `sources.csi.migration` names them."""
    ledgers: frozenset[str] = frozenset()
    """Digests of the ledgers that were there at that moment. One that turns up later counts for nothing."""
    apps: Mapping[str, tuple[str, ...]] = {}
    """By URL, the Function Apps that manage the cluster, each with its namespaces, or none if it has them all."""

    def apps_of(self, namespaces: Collection[str] | None) -> list[str]:
        """The URLs of those that manage any of these namespaces. None stands for the whole cluster."""
        return [
            url
            for url, managed in self.apps.items()
            if not managed or namespaces is None or not set(managed).isdisjoint(namespaces)
        ]

    def app_of(self, namespaces: Collection[str]) -> str:
        """For the commands that a message suggests. Empty if they are to run locally."""
        return next(iter(self.apps_of(namespaces)), "")
