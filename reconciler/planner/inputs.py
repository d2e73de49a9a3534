"""What the planner is given."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from reconciler.config.schema import Config
from reconciler.config.windows import Window
from reconciler.model.cluster import Snapshot
from reconciler.model.content import Content
from reconciler.model.journal import ClusterPage, Page, ProbeRecord
from reconciler.model.replacement import Replacement
from reconciler.model.requests import Options
from reconciler.model.results import Verdict
from reconciler.model.vault import Histories, Version

# Kubernetes times have one-second steps, and a node's clock is not the API server's.
CLOCK_MARGIN = 2.0


@dataclass(frozen=True)
class Rules:
    """What holds for a whole pass over one cluster."""

    config: Config
    cluster: str
    grantee: str
    """What a grant's `cluster` is matched against."""
    annotated_only: bool = False
    windows: tuple[Window, ...] = ()
    options: Options = field(default_factory=Options)
    read_only: bool = False
    has_earlier_waves: bool = False
    retry_probes: bool = False
    """Someone asked for this run, so a probe that failed before it began is worth another try."""
    since: float = 0
    """When the run began. What was changed since then is `verified` rather than `current`."""
    has_canaries: bool = False
    asks_gate: bool = False
    """False for a look that the gate itself has asked for."""
    observes: bool = False

    def remedy(self, advice: str) -> str:
        """`advice` is about a resync, and a resync changes nothing in observe mode."""
        return "The cluster is in observe mode, so the reconciler leaves it as it is." if self.observes else advice

    @property
    def is_gated(self) -> bool:
        """Whether a new value has to be proven somewhere first."""
        return self.has_earlier_waves or self.has_canaries

    @property
    def has_later_waves(self) -> bool:
        """A discovered cluster's tag can put it in any wave."""
        waves = {each.name: each.wave for each in self.config.clusters}
        return bool(self.config.discover) or max(waves.values()) > waves.get(self.cluster, 0)


@dataclass(frozen=True)
class Gate:
    """What the earlier waves, and then the cluster's canaries, say about one value."""

    verdict: Verdict | None
    """Why it waits; None if it may pass. A halt comes on top of that."""
    doubted: bool = False
    """It is kept back, and pods that hold it are failing."""
    untried: bool = False
    """It passes though no pod has run it."""
    failed: str = ""
    """The title of a workload that has failed on it. Its namespace may know the value by an id that others do not."""
    retrying: frozenset[tuple[str, str, str]] = frozenset()
    recovered: frozenset[tuple[str, str, str]] = frozenset()
    """The places of the workloads that are trying it again after a failure, and of those that have passed on it."""
    needs_canaries: bool = False
    vacancies: int = 0
    """How many more canaries the value needs."""
    trying: frozenset[tuple[str, str]] = frozenset()
    """The namespace and title of each canary whose restart has begun. One that takes evictions may go on."""
    canaries: frozenset[str] = frozenset()
    """The UIDs of the workloads that pass in order to try it."""


Gates = Mapping[tuple[str, Version], Gate]
"""By `VAULT/OBJECT` and version."""


@dataclass(frozen=True)
class Written:
    """Our write of a Secret's bytes in this pass."""

    at: float
    reverts: int
    """How often we have now put it right."""


@dataclass(frozen=True)
class Situation:
    """One namespace at one moment. The later fields answer what an earlier plan asked for."""

    rules: Rules
    now: float
    snapshot: Snapshot
    selected: frozenset[str]
    histories: Histories
    journal: Page = field(default_factory=Page)
    facts: ClusterPage = field(default_factory=ClusterPage)
    """The journal's page for the whole cluster."""
    gates: Gates = field(default_factory=dict)
    contents: Mapping[str, Content] = field(default_factory=dict)
    unreadable: frozenset[str] = frozenset()
    """Sources whose values the caller may not read, and which are judged without them."""
    probed: Mapping[str, ProbeRecord | None] = field(default_factory=dict)
    """By probe name; None while it is under way."""
    repeated: Mapping[str, float] = field(default_factory=dict)
    """By probe name: the time of a success that is too old for the restart that is now due."""
    replacements: Mapping[str, Replacement | Verdict] = field(default_factory=dict)
    """By workload UID: what the pre-flight found, or why it could not look."""
    written: Mapping[str, Written] = field(default_factory=dict)
    """By Secret."""
    poked: Mapping[str, float] = field(default_factory=dict)
    """By source: since when a sync has been asked for."""
    troubles: Mapping[str, Verdict] = field(default_factory=dict)
    """By source: a fetch or write that failed in this pass."""
    snapshot_at: float = math.inf

    @property
    def pods_seen(self) -> float:
        """Pods are judged as of then. One that was starting has not been unready for as long as the pass has taken."""
        return min(self.now, self.snapshot_at)

    @cached_property
    def remembered(self) -> frozenset[str]:
        """Versions whose value must be recognised if it comes back under another id."""
        halted = (version for failure in self.facts.failures for version in failure.halted.values())
        wholes = (version for record in self.journal.sources.values() for version in record.last_whole.values())
        return frozenset([*halted, *wholes, *(override.version for override in self.facts.overrides)])
