"""What the planner gives back: the results, and the steps for the engine to take."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from reconciler.model.cluster import Owner, Pod, Secret, SecretSpec, Workload
from reconciler.model.content import Fetch
from reconciler.model.journal import Failure, Page, ProbeRecord
from reconciler.model.restarts import Eviction, RestartRecord
from reconciler.model.results import Reason, Result, State, Verdict
from reconciler.model.seals import Seal
from reconciler.model.sources import Source
from reconciler.model.vault import ObjectRef, Version
from reconciler.proof.sealing import Sealing

# A success covers the restarts that queue behind a budget; a failure keeps timers from probing in a loop.
PROBE_REMEMBERED_FOR = 600
PROBING = Verdict(State.WAITING, Reason.PROBING, "A probe is checking that new pods can mount their volumes.")


@dataclass(frozen=True)
class Probe:
    name: str
    source: Source
    fetch: Fetch
    keys: Mapping[str, tuple[str, str, str]]
    """For each key of the scratch Secret: the file in the copy, the file it stands for, and a version or ""."""
    source_manifest: Mapping[str, Any]
    pod_manifest: Mapping[str, Any]
    workload_labels: tuple[str, ...] = ()
    """The keys of the labels on the workload's pods, which a policy may demand of the probe too."""
    needs_consent_of: str = ""
    """Its service account, if no workload that mounts the source runs as that."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Poke:
    """Asks whoever writes a source's Secret to sync it."""

    source: Source
    not_before: float
    """On the API server's clock. An earlier sync would prove nothing."""
    marks: tuple[Sealing, ...] = ()
    """These are applied first. They name no version, and show which keys the sync leaves as they are."""


@dataclass(frozen=True)
class Supply:
    """Where a source's bytes come from next, and what has to wait for them."""

    read: Fetch | None = None
    probes: tuple[Probe, ...] = ()
    secrets: Verdict | None = None
    """Why its Secrets may not take new values."""
    workloads: Mapping[str, Verdict] = field(default_factory=dict)
    """By workload UID: why it may not restart."""
    records: Mapping[str, ProbeRecord] = field(default_factory=dict)
    """Probes that finished in this pass, for the journal."""
    poke: Poke | None = None


@dataclass(frozen=True, kw_only=True)
class SecretWrite:
    spec: SecretSpec
    existing: Secret | None
    data: Mapping[str, bytes] = field(repr=False)
    """The keys whose bytes change."""
    dropped: tuple[str, ...] = ()
    owners: tuple[Owner, ...] = ()
    changed: Mapping[str, str] = field(default_factory=dict)
    """For each key whose bytes change, the recipe and version that they come from."""
    reverts: int = 0
    seals: tuple[Sealing, ...] = ()
    """These are applied after the write, since the time in a seal has to follow it."""
    pruned: tuple[Seal, ...] = ()
    delivered: Mapping[str, str] = field(default_factory=dict)
    """As `changed`, for the keys whose new bytes someone else has written."""


@dataclass(frozen=True, kw_only=True)
class SourceWrite:
    source: Source
    secrets: tuple[SecretWrite, ...]
    adoptions: tuple[tuple[Secret, tuple[Owner, ...]], ...] = ()
    """Secrets that are to gain these owners."""


@dataclass(frozen=True, kw_only=True)
class Evict:
    pod: Pod
    others: tuple[Pod, ...] = ()
    """Those that may go in its place, if its eviction is refused."""
    last: Eviction | None
    """What the journal says of the workload's evictions so far."""


@dataclass(frozen=True, kw_only=True)
class Restart:
    workload: Workload
    record: RestartRecord
    vaults: tuple[str, ...]
    not_before: float
    """On the API server's clock. A pod that is created sooner cannot be proven."""
    dated_probes: Mapping[str, float] = field(default_factory=dict)
    """By name, when probes passed that are to be run again once the restart has its slot."""
    contested: Mapping[str, frozenset[Seal]] = field(default_factory=dict)
    """By name, the seals of Secrets that may be reverted while we wait. It is put off if one has gone by then."""
    evict: Evict | None = None
    """Set if this is one eviction instead of a patch."""
    budgets: tuple[str, ...] = ()
    """The disruption budgets that it shares with other workloads."""
    objects: frozenset[str] = frozenset()
    """Those that call for it. The record also keeps the versions of earlier restarts."""
    forced: bool = False
    """No pod is known to be stale."""

    @property
    def begins(self) -> bool:
        """False for an eviction that carries on a restart which is under way."""
        if self.evict is None:
            return True
        return self.workload.evicts and not (self.evict.last and self.evict.last.restart == self.record)

    @property
    def versions_text(self) -> str:
        return ", ".join(f"version {version} of {label}" for label, version in sorted(self.record.versions.items()))


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A workload that restarts as soon as its Secrets are written and it has a slot, and so could be a canary."""

    workload: Workload
    objects: frozenset[str]
    healthy: bool
    hurt: bool
    """Its pods are still failing on an earlier value."""
    whole: bool = True
    """All of its pods serve."""
    keeps_alive: bool = False
    """It may only keep a Secret in being for others."""
    follows: bool = False
    """It would usually restart after the workloads whose old pods can revert its Secret."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The results as things stand, and the next steps. After any step but the restarts, plan again."""

    report: Callable[[], Iterable[Result]]
    recheck: frozenset[ObjectRef] = frozenset()
    """Objects to read from the vault itself, if they came from memory, before any step is taken."""
    confirm: frozenset[ObjectRef] = frozenset()
    """Objects whose versions must have been read after the Secrets, which someone else fills from the latest."""
    gates: frozenset[tuple[str, Version]] = frozenset()
    preflights: tuple[Workload, ...] = ()
    reads: Mapping[str, Fetch] = field(default_factory=dict)
    probes: tuple[Probe, ...] = ()
    page: Page | None = None
    """What the namespace's page of the journal is to say. That is written before any Secret is."""
    failures: tuple[Failure, ...] = ()
    """Those that are new, or have been cleared."""
    hints: Mapping[str, str] = field(default_factory=dict)
    """By source, its annotation where that is out of date."""
    writes: tuple[SourceWrite, ...] = ()
    pokes: tuple[Poke, ...] = ()
    restarts: tuple[Restart, ...] = ()
    candidates: tuple[Candidate, ...] = ()
    in_flight: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Our rollouts under way, by workload title, with the vaults that their new pods call."""

    @cached_property
    def results(self) -> tuple[Result, ...]:
        """Most of the cost of a large source, and only a pass's last plan is asked for them."""
        return tuple(self.report())
