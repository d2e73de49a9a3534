"""Puts a workload's case to the guard, from what a pass knows of its namespace."""

from collections.abc import Collection

from reconciler.model.cluster import Workload
from reconciler.model.results import Verdict
from reconciler.planner.gate import timing
from reconciler.planner.guard.case import Case, Permit, Supplied
from reconciler.planner.guard.decision import decide
from reconciler.planner.guard.health import health_of
from reconciler.planner.inputs import Situation


def ask(
    situation: Situation,
    workload: Workload,
    stale: Collection[str],
    *,
    held: Verdict | None = None,
    awaited: int = 0,
    stuck: str = "",
    written: Collection[tuple[str, str]] = (),
    unwritten: str = "",
) -> Permit | Verdict:
    """`written` has each Secret and key that we write before the restart. `Case` explains the other arguments."""
    rules, snapshot = situation.rules, situation.snapshot
    mounted = (snapshot.sources.get(mount.source) for mount in workload.usage.mounts if mount.containers)
    synced = (spec for source in mounted if source for spec in source.secrets)
    return decide(
        Case(
            workload=workload,
            health=health_of(workload, situation.pods_seen, rules.config.rollouts.deadline),
            stale=stale,
            findings=situation.replacements.get(workload.uid),
            neighbours=snapshot.workloads,
            held=held or timing.outside_window(workload, situation),
            awaited=awaited,
            stuck=stuck,
            supplied=Supplied(
                by_us={*written, *((secret, "") for secret, _ in written)},
                by_driver={(spec.name, key) for spec in synced for key in ("", *spec.files)},
            ),
            unwritten=unwritten,
            emergency=rules.options.emergency,
            in_window=timing.in_window(workload, situation),
            allow_downtime=rules.config.rollouts.allow_downtime,
            probes=rules.config.probe.enabled,
        )
    )


def wants_examination(situation: Situation, workload: Workload) -> bool:
    """For a workload that is due a restart. One that surges has only its patch tried, which takes a right to write."""
    return workload.uid not in situation.replacements and (
        workload.stops_first or workload.kind.is_configured or not situation.rules.read_only
    )
