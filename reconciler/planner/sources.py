"""The interface to the sources. Each kind of source fills in these values, and the planner asks no more of it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from reconciler.config.schema import Config
from reconciler.model.cluster import Owner, Pod, Read, Secret, SecretSpec, Workload
from reconciler.model.journal import ProbeRecord, SecretRecord, SourceRecord
from reconciler.model.results import Verdict
from reconciler.model.sources import Source
from reconciler.planner.actions import Probe, Supply
from reconciler.planner.inputs import Situation
from reconciler.proof import seals
from reconciler.proof.keys import Condition, KeyState
from reconciler.proof.reloading import Reloading
from reconciler.proof.values import FileState

if TYPE_CHECKING:
    from reconciler.planner.holdings import Holding
    from reconciler.planner.workloads import WorkloadAssessment

_REVERTS_FORGOTTEN_AFTER = 24 * 3600


@dataclass(frozen=True, kw_only=True)
class Consumer:
    workload: Workload
    mounts: frozenset[str]
    reads: tuple[Read, ...]
    """Its uses of synced Secrets, by its template or by any live pod."""
    named_secrets: frozenset[str]
    named_sources: frozenset[str]
    """What its Reloader annotations name without it using them."""
    copies: tuple[Read, ...]
    """Its uses of Flagger's copies of synced Secrets, under the originals' names."""
    sources: frozenset[str]
    unstartable: Verdict | None = None
    """Why a new pod could not mount its sources."""

    @property
    def secrets(self) -> frozenset[str]:
        return self.named_secrets | {read.secret for read in self.reads}


def entry_name(key: str, position: int) -> str:
    return f"{key}/{position}" if position else key


@dataclass(frozen=True, kw_only=True)
class SecretState:
    spec: SecretSpec
    source: Source
    secret: Secret | None
    record: SecretRecord | None
    problem: Verdict | None = None
    keys: Mapping[str, KeyState] = field(default_factory=dict)
    """By name. A key that is made from several files has a further entry, `NAME/1` and so on, for each.

    The entries of keys that are `removed` have other names, so that nothing counts on those keys being there.
    """
    sealed: Mapping[str, seals.Sealed] = field(default_factory=dict)
    """By key, those that the source has dropped included."""
    values: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    rivals: tuple[tuple[Consumer, Pod], ...] = ()
    """Pods with old files. Under driver 1.6 each may write them back, so that is assumed everywhere."""
    owners: tuple[Owner, ...] = ()
    """Who it is to belong to, if it has to be made."""
    missing_owners: tuple[Owner, ...] = ()
    """Those that it is to gain, if it exists."""
    needed: bool = True
    """False if it is absent and nothing waits for it: the driver makes it at the next mount."""
    read_keys: frozenset[str] = frozenset()
    """The keys that a live pod reads."""
    drivers: frozenset[str] = frozenset()
    """The field managers that the driver is known to use here."""
    foreign: bool = False
    """Someone else writes it, all keys at once. We only seal it."""
    sealable: bool = True

    def read_by(self, reads: Iterable[Read]) -> list[KeyState]:
        wanted = {read.key for read in reads if read.secret == self.spec.name}
        if None in wanted:
            return list(self.keys.values())
        named = (self.keys[name] for name in sorted(filter(None, wanted)) if name in self.keys)
        found = [self.keys[entry_name(key.name, position)] for key in named for position in range(key.inputs)]
        return (
            found + [key for key in self.keys.values() if key.removed and key.name in wanted] if self.foreign else found
        )

    def having(self, *conditions: Condition) -> tuple[KeyState, ...]:
        return tuple(key for key in self.keys.values() if key.condition in conditions) if self.needed else ()

    @property
    def right(self) -> bool:
        """As far as anything shows. A key that is only presumed counts."""
        return not self.problem and not self.having(Condition.UNCHECKED, Condition.WRONG, Condition.ABSENT)

    @property
    def live_rivals(self) -> tuple[tuple[Consumer, Pod], ...]:
        return tuple((consumer, pod) for consumer, pod in self.rivals if pod.deleted is None)

    @cached_property
    def rival_titles(self) -> Mapping[str, str]:
        """By UID, in the order of their titles, the workloads of the live rivals."""
        titles = {consumer.workload.uid: consumer.workload.title for consumer, _ in self.live_rivals}
        return dict(sorted(titles.items(), key=lambda item: item[1]))

    def reverts(self, now: float) -> int:
        """How often we have put it right in vain. The count starts again once the rivals are gone, and daily."""
        record = self.record
        if not record or (record.contested and not self.rivals):
            return 0
        return record.reverts if now - record.written <= _REVERTS_FORGOTTEN_AFTER else 0


@dataclass(frozen=True, eq=False, kw_only=True)
class SourceState(ABC):
    """One source with its files and Secrets, judged against the vault."""

    source: Source
    record: SourceRecord
    verdict: Verdict | None = None
    """Why it cannot be judged, or need not be."""
    files: Mapping[str, FileState] = field(default_factory=dict)
    gaps: tuple[tuple[float, float], ...] = ()
    """When it may have had a mapping that we never saw."""
    secrets: tuple[SecretState, ...] = ()
    direct: bool = False
    """A grant covers all of its objects."""
    observed: Verdict | None = None
    """Why it is only reported. Nothing is written, restarted or held for its sake."""
    awaited: Verdict | None = None
    """Set while its Secret waits for someone whom we cannot prompt. No reader of it can try a value first."""
    unasked: Mapping[str, FileState] = field(default_factory=dict)
    """By path, what a request for a sync may deliver, though no key here shows that it is lacking."""
    shared: bool = False
    """That sync reaches other namespaces too."""

    @property
    def name(self) -> str:
        return self.source.name

    def probe_of(self, situation: Situation, graph: "Graph", label: str, versions: Collection[str]) -> Probe | None:
        """One that gets these versions of an object for `verify`, as the first file of its fetch."""
        return None

    @abstractmethod
    def mounted_by(self, pod: Pod, reloading: Reloading | None) -> Iterator["Holding"]:
        """How a pod that mounts it stands with each file."""

    @abstractmethod
    def supply(
        self, situation: Situation, graph: "Graph", needs_values: bool, restarting: Collection["WorkloadAssessment"]
    ) -> Supply:
        """How to get its values, and to show that the workloads which are to restart can get them too."""

    @abstractmethod
    def probes_for(self, situation: Situation, user: "WorkloadAssessment") -> Mapping[str, ProbeRecord]:
        """By name, what its record knows of the probes that a workload's restart depends on."""

    @abstractmethod
    def next_hint(self, situation: Situation, *, unfinished: bool) -> str | None:
        """What to leave on the source for the heal timer, if that has changed."""


@dataclass(frozen=True)
class States:
    sources: Mapping[str, SourceState]
    secrets: Mapping[str, SecretState]


@dataclass(frozen=True)
class Graph(ABC):
    """Who uses which source in one namespace, by mounting it or by reading a Secret that it fills."""

    sources: Mapping[str, Source]
    """The selected sources, and the others that their consumers use: a restart picks up all of them."""
    consumers: tuple[Consumer, ...]
    """Every consumer of any of `sources`."""
    writers: Mapping[str, tuple[Source, ...]]
    """By Secret, the sources that declare it: first those whose values are likeliest to be had."""
    users: Mapping[str, tuple[Consumer, ...]]
    """`consumers`, by source."""

    def mounters(self, name: str) -> Iterator[Consumer]:
        return (user for user in self.users.get(name, ()) if name in user.mounts)

    def readers(self, secret: str) -> Iterator[Consumer]:
        return (user for user in self.users.get(self.writers[secret][0].name, ()) if secret in user.secrets)

    def keeper(self, config: Config, secret: str) -> str:
        """Of the sources that declare a Secret, the one that judges it and keeps its record."""
        return min(self.writers[secret], key=lambda writer: config.vault(writer.vault) is None).name

    @abstractmethod
    def judge(self, situation: Situation) -> States: ...
