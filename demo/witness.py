"""What the pods really held, from the nodes' records rather than from the reconciler's word."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from demo.apps import APPS, App
from demo.stage import Stage
from sandbox.node.records import ContainerStart


class ContradictionError(Exception):
    """The records do not bear the story out."""


@dataclass(frozen=True)
class Sighting:
    """One app in one cluster, at one moment. The sets hold version ids."""

    serving: frozenset[str]
    """In the environment or files of its ready containers."""
    ever: frozenset[str]
    crashed: frozenset[str]
    ready: int
    pods: Mapping[str, float]
    """When each pod that it ever had started."""


Sightings = Mapping[tuple[str, App], Sighting]


def look(stage: Stage) -> Sightings:
    return {
        (cluster, app): _sighting(node.starts(app.name, namespace=app.namespace), stage.vaults.marks[app.uses])
        for cluster, node in stage.nodes.items()
        for app in APPS
    }


def expect(holds: object, claim: str) -> None:
    if not holds:
        raise ContradictionError(f"The records contradict this: {claim}.")


def _sighting(starts: list[ContainerStart], marks: Mapping[str, str]) -> Sighting:
    def versions(runs: Iterable[ContainerStart]) -> frozenset[str]:
        return frozenset(version for run in runs for version, mark in marks.items() if run.holds(mark))

    ready = [run for run in starts if run.ready and run.ended_at is None]
    crashed = [run for run in starts if run.exit_code]
    pods = {run.pod_uid: run.started_at for run in reversed(starts)}
    return Sighting(versions(ready), versions(starts), versions(crashed), len(ready), pods)
