"""Asks the gate about a value. Nothing stored says that a wave is done: its clusters are looked at as they are."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from reconciler.engine.observe import Observation
from reconciler.fleet.clusters import CLUSTERS_AT_ONCE, Fleet, Member
from reconciler.model.journal import Failure
from reconciler.model.requests import Options, Request, Scope, Trigger
from reconciler.model.results import Result, State
from reconciler.model.vault import Version
from reconciler.planner.gate import stops, waves
from reconciler.planner.inputs import Gates
from reconciler.runtime.parallel import gather


@dataclass(frozen=True)
class Look:
    """What a dry pass has found in one cluster."""

    results: Mapping[str, Sequence[Result]]
    """By `VAULT/OBJECT`."""
    failures: Collection[Failure]


@dataclass(frozen=True)
class Answers:
    gates: Gates
    failures: Collection[Failure]
    """Those of the earlier clusters."""
    own_failures: Collection[Failure] = ()
    """A look at this cluster may see one that the pass does not, and its workload may be gone by the next."""


@dataclass(frozen=True, kw_only=True)
class Asker:
    fleet: Fleet
    member: Member
    earlier: Sequence[Member]
    options: Options
    now: Callable[[], float]
    look: Callable[[Member, Mapping[str, Request]], Look]
    app: str
    due: float | None
    """A look that another cluster has begun since then is shared."""
    briefly: bool
    """When a run begins, its earlier waves have hardly started. One cluster shows that as well as all of them."""

    def ask(self, wanted: Collection[tuple[str, Version]], read_at: float, halted: Collection[str]) -> Answers:
        """`halted` has the objects on which a workload of this cluster has failed."""
        config = stops.config_for(self.fleet.config, self.options)
        labels = sorted({label for label, _ in wanted})

        def gates(earlier: Sequence[Look], own: Look | None = None) -> Gates:
            return {
                (label, version): waves.gate(
                    waves.Question(label, version, config, self.now(), self.app),
                    [result for found in earlier for result in found.results[label]],
                    own.results[label] if own else None,
                    with_canaries=config.rollouts.canary > 0,
                )
                for label, version in wanted
            }

        looks = self._shared(self.earlier[:1], labels, wanted, read_at) if self.briefly else []
        if looks and all(gate.verdict and gate.verdict.state is State.WAITING for gate in gates(looks).values()):
            # Pods may be failing on the value in the others, so not even a repair passes on this answer.
            return Answers(
                {question: replace(gate, doubted=True) for question, gate in gates(looks).items()}, looks[0].failures
            )
        looks += self._shared(self.earlier[len(looks) :], labels, wanted, read_at)
        answers, failures = gates(looks), [failure for found in looks for failure in found.failures]
        # A run may cover a part of the cluster, but a canary anywhere in it counts.
        if any(gate.needs_canaries or label in halted for (label, _), gate in answers.items()):
            own = self._look(self.member, labels, read_at)
            return Answers(gates(looks, own), failures, [failure for failure in own.failures if not failure.copy])
        return Answers(answers, failures)

    @property
    def _dry_run(self) -> Options:
        # In an emergency no window or freeze holds an earlier wave, so none may be taken for a reason to wait long.
        return Options(dry_run=True, now=self.options.emergency, emergency=self.options.emergency)

    def _look(self, member: Member, labels: Sequence[str], read_at: float) -> Look:
        requests = {
            label: Request(Trigger.LOOK, (_scope(label),), read_at, self._dry_run, for_gate=True) for label in labels
        }
        return self.look(member, requests)

    def _shared(
        self, members: Sequence[Member], labels: Sequence[str], wanted: Collection[tuple[str, Version]], read_at: float
    ) -> list[Look]:
        take = self.fleet.looks.take
        calls = [
            partial(
                take,
                (member.name, frozenset(wanted), self._dry_run),
                self.due,
                partial(self._look, member, labels, read_at),
            )
            for member in members
        ]
        return gather(calls, CLUSTERS_AT_ONCE)


def _scope(label: str) -> Scope:
    vault, _, name = label.partition("/")
    return Scope(vault, name)


def can_wait(seen: Observation) -> bool:
    """No Secret lacks a key and no pod is down, so nothing here would pass a wave that is merely busy."""
    for namespace, graph in seen.graphs.items():
        secrets = seen.snapshots[namespace].secrets
        specs = (spec for each in graph.sources.values() for spec in each.secrets)
        if any(spec.name not in secrets or spec.files.keys() - secrets[spec.name].data.keys() for spec in specs):
            return False
        if any(pod.ready_since is None or pod.restarts for each in graph.consumers for pod in each.workload.pods):
            return False
    return True
