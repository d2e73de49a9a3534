"""Which values a workload has on trial, and which of its pods those may have reached.

A value goes on trial when a restart is to bring it, or pods have come by it since we last looked. It stays there until
the workload has passed on it, or the vault has another. What came and went between two looks is never on trial, but a
pod that may hold it says nothing about how the workload served before.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from msgspec.structs import replace

from reconciler.config.durations import DAY
from reconciler.config.schema import Config
from reconciler.model.cluster import Pod
from reconciler.model.journal import Failure, Passed, WorkloadRecord
from reconciler.planner.gate import baseline
from reconciler.planner.guard.health import SLOW_START
from reconciler.planner.holdings import Holding
from reconciler.planner.inputs import Situation
from reconciler.planner.rollout import Rollout
from reconciler.proof.pods import VAULT_MARGIN, Doubt, Proof
from reconciler.proof.values import FileState

_MOST_PASSES = 50


def soak(config: Config) -> float:
    """How long a trial is watched. The canaries' and the waves' gates each open after their own part of that."""
    return max(config.waves.soak, config.rollouts.canary_soak if config.rollouts.canary else 0)


@dataclass(frozen=True, kw_only=True)
class Agenda:
    situation: Situation
    rollout: Rollout
    files: Mapping[str, FileState]
    """The workload's that follow the latest version, by `VAULT/OBJECT`."""
    before: WorkloadRecord
    own_failures: tuple[Failure, ...]

    def wanted(self, versions: Mapping[str, str]) -> frozenset[str]:
        """The objects that still have the values of those versions."""
        used = (label for label in versions if label in self.files)
        return frozenset(label for label in used if versions[label] in self.files[label].head_versions)

    @cached_property
    def uses(self) -> Mapping[str, list[Holding]]:
        """In live pods, by object. A source may have hundreds, so no question about one of them goes through all."""
        found = defaultdict(list)
        for holding in self.rollout.holdings:
            if holding.pod.deleted is None and not holding.file.wanted.pinned and holding.label in self.files:
                found[holding.label].append(holding)
        return found

    def uses_of(self, labels: Collection[str]) -> list[Holding]:
        return [use for label in labels for use in self.uses.get(label, ())]

    @cached_property
    def _secrets(self) -> set[str]:
        return {use.secret.name for use in self.uses_of(self.opened.values) if use.secret}

    def may_reread_a_secret(self, pod: Pod) -> bool:
        """The kubelet keeps its volume in step with one that has a value on trial."""
        return any(read.follows and read.secret in self._secrets for read in pod.usage.reads)

    @cached_property
    def standing(self) -> list[Failure]:
        """Its own failures that halt a value which it still wants."""
        return [failure for failure in self.own_failures if self.wanted(failure.halted)]

    @cached_property
    def halted(self) -> frozenset[str]:
        return frozenset(label for failure in self.standing for label in self.wanted(failure.halted))

    @cached_property
    def passed_before(self) -> frozenset[str]:
        return self.wanted({label: passed.version for label, passed in self.before.passed.items()})

    @cached_property
    def opened(self) -> WorkloadRecord:
        """The record with the values that are on trial now, and the count to compare with."""
        before = self.before
        kept, due = self.wanted(before.values), self.halted | set(filter(self._is_due, self.files))
        # Objects that this pass cannot judge stay as they are.
        unjudged = {label: version for label, version in before.values.items() if label not in self.files}
        # If a value has gone and come back, the pods that were seen proven may have had another meanwhile.
        came_back = any(self.files[label].value.born > before.at for label in kept)
        record = replace(
            before,
            values=unjudged | {label: before.values[label] for label in kept},
            pods=frozenset() if came_back else before.pods,
        )
        if due - kept:
            record = self._begun_anew(record, due, kept)
        elif not record.values:
            record = replace(record, begun=False, ailing=False, cut_short=False, pods=frozenset(), since=0)
        elif kept != before.values.keys():
            # The trial goes on without some of its values. They get no share in its pass, and their pods no say.
            rest = {label: before.values[label] for label in kept}
            record = replace(record, values=rest if rest and not before.since else record.values, pods=frozenset())
        record = baseline.measured(record, self.rollout, self._exposed(record))
        if due - kept:
            record = baseline.before_another_value(record, self.rollout, self._exposed_lately(due | kept))
            return record if kept else baseline.for_other_values(record, self.rollout)
        return record

    def _begun_anew(self, record: WorkloadRecord, due: frozenset[str], kept: frozenset[str]) -> WorkloadRecord:
        soaked = bool(record.since) and self.situation.now >= record.since + soak(self.situation.rules.config)
        done = {label: Passed(version, record.since) for label, version in record.values.items() if soaked}
        passed = {label: outcome for label, outcome in {**record.passed, **done}.items() if label not in due}
        return replace(
            record,
            values={label: self.files[label].wanted.head.id for label in sorted(due if soaked else due | kept)},
            passed=dict(sorted(passed.items(), key=lambda item: item[1].since)[-_MOST_PASSES:]),
            pods=frozenset(),
            since=0,
            cut_short=False,
        )

    def _is_due(self, label: str) -> bool:
        value, uses = self.files[label].value, self.uses.get(label, ())
        lacks = (Doubt.NEW_VALUE, Doubt.NO_EVIDENCE) if self.situation.rules.options.force else (Doubt.NEW_VALUE,)
        if any(use.evidence in lacks and not use.copied for use in uses):
            return True
        if value.sole or not uses or label in self.passed_before:
            return False
        if self.before.begun and label in self.before.values:
            # It has not passed since that trial began, so a rollback to what its pods hold is tried too.
            return True
        if not self.before.at:
            return self._is_unseen(value.born) and any(not self.rollout.health.serving(use.pod) for use in uses)
        # After a rollback, its pods may have the value from its first time.
        arrivals = filter(self._is_unseen, (value.first, value.born))
        return any(all(use.reload_due or use.pod.created >= time for use in uses) for time in arrivals)

    def _is_unseen(self, arrived: float) -> bool:
        """Whether a value came since we last looked. At a first look, any young one may be the cause of a fault."""
        return (self.before.at or self.situation.now - DAY) < arrived + VAULT_MARGIN

    def _exposed(self, record: WorkloadRecord) -> set[str]:
        """The UIDs of the pods that its values may have reached, for as long as those can be blamed."""
        young = record.values if not record.since or self.situation.now - record.since < DAY else ()
        missed = filter(self._may_hold_unseen, self.uses_of(young)) if record.baseline else ()
        return {use.pod.uid for use in missed} | self._reached_by(young)

    def _exposed_lately(self, labels: Collection[str]) -> set[str]:
        return self._reached_by([label for label in labels if self.situation.now - self.files[label].value.born < DAY])

    def may_be_failing_on(self, label: str) -> bool:
        """One that counts as broken for later values may still have been broken by this one, at its first time."""
        health, uses = self.rollout.health, self.uses.get(label, ())
        if self.opened.baseline == 0 and self.opened.suspects.isdisjoint(self.files[label].head_versions):
            return False
        return any(self._broke_on_it_before(use) if use.out_of_reach else health.faltering(use.pod) for use in uses)

    def _broke_on_it_before(self, use: Holding) -> bool:
        """The value has come back, and a pod that was made in its earlier time has crashed ever since."""
        pod, health = use.pod, self.rollout.health
        is_from_then = pod.created < use.file.value.born and use.file.was_served_at(pod.created)
        return is_from_then and health.crashing(pod) and pod.unready_since <= pod.created + SLOW_START

    def _reached_by(self, labels: Collection[str]) -> set[str]:
        return {uid for label in labels for uid in _reached(self.uses.get(label, ()))}

    def _may_hold_unseen(self, use: Holding) -> bool:
        """A value that came and went. It may even be the present one, under another id."""
        since = takewhile(lambda version: self._is_unseen(version.created), use.file.history.versions)
        return any(use.may_hold(version) for version in since if version.id not in use.file.value.versions)


def _reached(uses: Collection[Holding]) -> set[str]:
    """A pod that started once, before the value came one way, has it another way only on proof or by rereading."""
    too_early = {use.pod.uid for use in uses if use.out_of_reach and use.pod.started and not use.pod.restarts}
    return {
        use.pod.uid
        for use in uses
        if not use.out_of_reach and (use.pod.uid not in too_early or isinstance(use.evidence, Proof) or use.reload_due)
    }
