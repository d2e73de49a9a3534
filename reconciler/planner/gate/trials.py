"""A trial compares a workload with itself before it got new values. The first row that applies decides.

    The workload                                                              Its trial of each value is
    served before, and pods that have the values crash or stay unready        FAILED
    failed on the values before, and has neither recovered nor got others     FAILED
    has had as many proven pods serving as before, and none is in trouble     PROVEN, and the soak runs from then
    was broken before, or its restart stalls on a pod that was                UNTRIED, and nobody waits for it
    is being restarted, or has proven pods that are starting or recovering    ROLLING
    was restarted for the values, and that has stalled for another cause      STUCK
    is in any other state                                                     UNTRIED

A failure counts against all the values on trial. We do not guess which one it was. A retry clears a value once enough
pods have served on it for the soak. A pod that was seen proven stays on trial when its Secret is reverted, unless it
may then serve on the old bytes. A soak begins again if its pods go before it is over, and no others take their place.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from reconciler.config.durations import DAY
from reconciler.model.cluster import Kind, Pod
from reconciler.model.journal import Failure, WorkloadRecord
from reconciler.model.results import Reason, Stage, State, Trial, Verdict
from reconciler.planner.gate import baseline
from reconciler.planner.gate.agenda import Agenda, soak
from reconciler.planner.guard import members, opt_in
from reconciler.planner.guard.health import UP_AND_RUNNING, cannot_start
from reconciler.planner.inputs import Situation
from reconciler.planner.rollout import Rollout, came_after
from reconciler.proof.pods import Doubt, Proof
from reconciler.proof.values import FileState

_BRIEFLY_READY = 3


@dataclass(frozen=True, kw_only=True)
class Trials:
    """Where one workload stands with the values that it uses."""

    by_object: Mapping[str, Trial]
    record: WorkloadRecord | None
    """For the journal."""
    failures: tuple[Failure, ...] = ()
    """Its own, as far as they are new or have changed."""
    verdict: Verdict | None = None
    """Set while its pods are failing on the values."""
    retries: frozenset[str] = frozenset()
    """The objects on whose values it has failed and may try again."""
    repeats: bool = False
    """It has the very values on which it failed, so only force lets it try again."""
    has_failed: bool = False
    """On any value, and it has not passed on that one since."""
    fragile: bool = False
    """A revert of its Secret begins its soak again."""
    kept_alive: Collection[str] = ()
    watched_until: float = 0

    @property
    def baseline(self) -> int | None:
        return self.record.baseline if self.record else None

    @property
    def pods(self) -> frozenset[str]:
        """The UIDs of those that it has seen proven, until the soak is over."""
        return self.record.pods if self.record else frozenset()

    @property
    def members(self) -> int:
        return len(self.record.members) if self.record else 0


def follow(
    situation: Situation, rollout: Rollout, files: Mapping[str, FileState], kept_alive: Collection[str]
) -> Trials:
    """`files` are the workload's that follow the latest version, by `VAULT/OBJECT`.

    Of the objects `kept_alive` it may only keep a Secret in being for others, so its serving says little for them.
    """
    workload = rollout.workload
    stored = situation.journal.workloads.get(workload.uid)
    own = tuple(failure for failure in situation.facts.failures if _is_own(failure, situation, rollout))
    if workload.kind in (Kind.JOB, Kind.CRON_JOB) or not (workload.pods or stored or own or rollout.record):
        return Trials(by_object=dict.fromkeys(files, Trial(stage=Stage.UNTRIED)), record=None)
    before = _unless_cut_short(stored, rollout) if stored else baseline.from_restart(rollout)
    agenda = Agenda(situation=situation, rollout=rollout, files=files, before=before, own_failures=own)
    return _Experiment(situation=situation, rollout=rollout, agenda=agenda, kept_alive=kept_alive).outcome()


def _unless_cut_short(record: WorkloadRecord, rollout: Rollout) -> WorkloadRecord:
    """The record keeps its pods until a look has seen the end of the soak."""
    is_soaking = record.pods and record.since and rollout.health.now - record.since < DAY
    goes_on = (rollout.health.serving(pod) or (pod.uid in record.pods and not pod.silent) for pod in rollout.live)
    if is_soaking and not any(goes_on):
        return replace(record, since=0, cut_short=True, pods=frozenset())
    return record


def _is_own(failure: Failure, situation: Situation, rollout: Rollout) -> bool:
    workload = rollout.workload
    here = not failure.copy or failure.cluster == situation.rules.cluster
    return here and (failure.namespace, failure.workload) == (workload.namespace, workload.title)


@dataclass(frozen=True, kw_only=True)
class _Experiment:
    situation: Situation
    rollout: Rollout
    agenda: Agenda
    kept_alive: Collection[str]

    @property
    def now(self) -> float:
        return self.situation.now

    @property
    def opened(self) -> WorkloadRecord:
        return self.agenda.opened

    @cached_property
    def on_trial(self) -> frozenset[str]:
        return self.agenda.wanted(self.opened.values)

    def holders(self, labels: Collection[str]) -> list[Pod]:
        """The live pods whose every use of those objects is proven, or was by an earlier release."""
        uses = self.agenda.uses_of(labels)
        lacking = {
            use.pod.uid
            for use in uses
            if not isinstance(use.evidence, Proof) and use.evidence is not Doubt.BEFORE_THE_UPGRADE
        }
        return list({use.pod.uid: use.pod for use in uses if use.pod.uid not in lacking}.values())

    @cached_property
    def subjects(self) -> list[Pod]:
        """The pods that speak for or against the values. One that may have read other bytes does neither."""
        proven = {pod.uid for pod in self.holders(self.on_trial)}
        # One that has lost its proof, and has since come to serve, may have read bytes that someone has put back.
        is_void = self.repeats or self.rereads_under_a_halt
        doubtful = (pod for pod in self.rollout.live if is_void or pod.restarts or pod.uid in self.opened.unready)
        proven |= self.opened.pods - {pod.uid for pod in doubtful if self.rollout.health.serving(pod)}
        return [pod for pod in self.rollout.live if pod.uid in proven]

    @cached_property
    def rereads_under_a_halt(self) -> bool:
        """A revert takes the value from its programs, so only a soak with unbroken proof ends the halt."""
        pods, workload = self.rollout.live if self.agenda.halted else (), self.rollout.workload
        return any(opt_in.rereads(workload, pod) and self.agenda.may_reread_a_secret(pod) for pod in pods)

    def serving_since(self, pods: Collection[Pod], labels: Collection[str]) -> float:
        """Since when as many of these pods have served as did before the trial. Zero if fewer do."""
        desired, health = self.rollout.workload.desired, self.rollout.health
        needed = max(min(self.opened.baseline or desired, desired), 1)
        reloaded: dict[str, float] = defaultdict(float)
        for use in (use for use in self.agenda.uses_of(labels) if use.reload_due):
            reloaded[use.pod.uid] = max(reloaded[use.pod.uid], use.reload_due or 0)
        times = sorted(max(pod.ready_since or 0, reloaded[pod.uid], 1) for pod in pods if health.serving(pod))
        # A tenant can write any time into a pod's status, and a later wave waits until it.
        return min(times[needed - 1], self.now + DAY) if len(times) >= needed else 0

    @cached_property
    def serves_since(self) -> float:
        return self.serving_since(self.subjects, self.on_trial)

    @cached_property
    def soaking(self) -> bool:
        since = self.opened.since or self.serves_since
        return not since or self.now < since + soak(self.situation.rules.config)

    def has_crashed(self, pod: Pod) -> bool:
        health = self.rollout.health
        died = self.soaking and pod.last_run >= UP_AND_RUNNING and health.shaky(pod)
        return died or health.crashing(pod)

    @cached_property
    def hurt(self) -> list[Pod]:
        """Those that fail, if they are more than the workload had idle anyway. Nothing is blamed after a day."""
        if self.opened.since and self.now - self.opened.since > DAY:
            return []
        failing = self.rollout.health.failing
        found = [pod for pod in self.subjects if self.has_crashed(pod) or (failing(pod) and not self.serves_since)]
        record, crashed = self.opened, any(map(self.has_crashed, found))
        spared = max(record.idle - record.unstarted, 0) if crashed else record.idle + record.starting
        return found if len(found) > spared else []

    def is_repeat_of(self, failure: Failure) -> bool:
        """Whether it has gained no value since that failure, and lost none."""
        return self.on_trial <= self.agenda.wanted(failure.values) == failure.values.keys()

    @cached_property
    def repeats(self) -> bool:
        return any(self.is_repeat_of(failure) for failure in self.agenda.own_failures if failure.halted)

    @cached_property
    def is_retry(self) -> bool:
        return bool(self.agenda.halted) and (self.situation.rules.options.force or not self.repeats)

    @cached_property
    def fails(self) -> bool:
        return bool(self.hurt and self.opened.baseline)

    @cached_property
    def after_soak(self) -> bool:
        """For a failure: whether `retired` may have gone out before it."""
        if self.agenda.standing:
            return any(failure.after_soak for failure in self.agenda.standing)
        return 0 < self.opened.since <= self.now - self.situation.rules.config.waves.soak

    @cached_property
    def lagging(self) -> list[Pod]:
        """If too few pods serve, those that may have the values and are not serving. A dead node says nothing."""
        exposed = (use.pod for use in self.agenda.uses_of(self.on_trial) if not use.out_of_reach)
        running = (pod for pod in exposed if pod.started and pod.tended_until is None)
        return [] if self.serves_since else [pod for pod in running if not self.rollout.health.serving(pod)]

    @cached_property
    def since(self) -> float:
        """Since when it has served without a break. Zero if it has yet to, or stopped before its soak was over."""
        soak_end = self.opened.since + soak(self.situation.rules.config)
        lapsed = (
            pod for pod in self.lagging if pod.unready_since <= soak_end and not self.rollout.health.starting(pod)
        )
        if self.hurt or any(lapsed) or (self.agenda.halted and not self.serves_since and not self.is_retry):
            return 0
        since = self.opened.since or self.serves_since
        if self.rereads_under_a_halt:
            since = self.serves_since and max(since, self.serves_since)
        restarted = (pod.restarted_at for pod in self.subjects if self.soaking and pod.restarted_at <= self.now)
        return since and max([since, *restarted])

    @cached_property
    def outlasting(self) -> float:
        """A program that has crashed after a minute shows nothing by serving for half of one."""
        lasted = max((failure.lasted for failure in self.agenda.standing), default=0)
        return min(2 * lasted + _BRIEFLY_READY, self.rollout.health.deadline)

    @cached_property
    def recovered_at(self) -> float:
        return self.since + self.outlasting if self.agenda.halted else 0

    @cached_property
    def stage(self) -> Stage:
        if self.fails or (self.agenda.halted and not (self.since or self.is_retry)):
            return Stage.FAILED
        if self.since:
            return Stage.ROLLING if (self.lagging and self.soaking) or self.now < self.recovered_at else Stage.PROVEN
        return Stage.UNTRIED if self.says_nothing else self._stage_before_it_serves()

    @cached_property
    def says_nothing(self) -> bool:
        """If it neither fails nor serves: whether that is for a cause that is older than the values."""
        return self.opened.baseline == 0 or bool(self.hurt) or self._stalls_on_idle_pods()

    def _stalls_on_idle_pods(self) -> bool:
        """Neither an ordered StatefulSet nor our evictions go past a member that was not serving before.

        Nor does any rollout go past a template that has never served, and cannot start.
        """
        rollout, record = self.rollout, self.opened
        if rollout.verdict is None or rollout.verdict.state is State.RESTARTING:
            return False
        if record.baseline is None and self.subjects and all(map(cannot_start, self.subjects)):
            return True
        if rollout.workload.evicts:
            return 0 < len(self.subjects) <= record.idle
        return bool(rollout.in_the_way) and not (record.begun or self.subjects)

    def _stage_before_it_serves(self) -> Stage:
        rollout, health = self.rollout, self.rollout.health
        if any(rollout.restarted_for(self.agenda.files[label]) for label in self.on_trial):
            if rollout.verdict:
                return Stage.ROLLING if rollout.verdict.state is State.RESTARTING else Stage.STUCK
            # It may have been scaled to zero because it crashed. A configured kind may scale to zero by itself.
            if not (rollout.live or rollout.workload.kind.is_configured or self.opened.cut_short):
                return Stage.STUCK
        is_coming_up = any(health.starting(pod) or (pod.started and not health.serving(pod)) for pod in self.subjects)
        return Stage.ROLLING if is_coming_up else Stage.UNTRIED

    def trial(self, label: str) -> Trial:
        record, weak = self.opened, label in self.kept_alive
        if label in self.on_trial:
            untried = self.stage is Stage.UNTRIED and self.says_nothing
            return Trial(
                stage=self.stage,
                since=self.since if self.stage is Stage.PROVEN else 0,
                crashing=self.stage is not Stage.PROVEN and self.agenda.may_be_failing_on(label),
                after_soak=self.stage is Stage.FAILED and self.after_soak,
                retry=label in self.agenda.halted and self.stage is not Stage.FAILED,
                exempt=untried or (weak and self.stage is Stage.PROVEN),
            )
        passed = record.passed[label].since if label in self.agenda.passed_before and label in record.passed else 0
        if since := passed or self.serving_since(self.holders([label]), [label]):
            return Trial(stage=Stage.PROVEN, since=since, exempt=weak)
        return Trial(stage=Stage.UNTRIED)

    @cached_property
    def watched_until(self) -> float:
        if not self.since:
            return 0
        return max(self.since + soak(self.situation.rules.config), self.recovered_at)

    def next_failures(self) -> tuple[Failure, ...]:
        workload = self.rollout.workload
        if self.fails and (self.is_retry or not self.agenda.halted) and not self.is_on_record():
            failure = Failure(
                cluster=self.situation.rules.cluster,
                namespace=workload.namespace,
                workload=workload.title,
                at=round(self.now, 3),
                values={label: self.agenda.files[label].wanted.head.id for label in sorted(self.on_trial)},
                lasted=max(pod.last_run for pod in self.hurt),
                after_soak=self.after_soak,
            )
            return (failure,)
        if not (self.now >= self.watched_until if self.stage is Stage.PROVEN else self.has_run_the_halted_values()):
            return ()
        return tuple(
            replace(failure, cleared=failure.cleared | cleared, shared=False)
            for failure in self.agenda.own_failures
            if (cleared := self.agenda.wanted(failure.halted) & self.on_trial)
        )

    def has_run_the_halted_values(self) -> bool:
        """For a retry that cannot be proven on its other values, since old pods that the halt keeps revert those."""
        rollout, halted = self.rollout, self.agenda.halted
        if not self.is_retry or self.repeats or rollout.verdict or any(map(rollout.health.faltering, rollout.live)):
            return False
        holders = [pod for pod in self.holders(halted) if came_after(pod, rollout.workload, rollout.record)]
        since = self.serving_since(holders, halted)
        return 0 < since <= rollout.health.now - max(soak(self.situation.rules.config), self.outlasting)

    def is_on_record(self) -> bool:
        same = filter(self.is_repeat_of, self.agenda.own_failures)
        return any(self.on_trial <= self.agenda.wanted(failure.halted) for failure in same)

    def verdict(self) -> Verdict | None:
        if not self.fails:
            return None
        pod, objects = self.hurt[0], ", ".join(sorted(self.on_trial)[:5])
        advice = "Read its log; a new value starts afresh."
        if self.has_crashed(pod):
            return Verdict(State.FAILED, Reason.CRASH_LOOP, f"Pod {pod.name} crashes with the new {objects}. {advice}")
        message = f"Pod {pod.name} has not been ready for {self.rollout.health.deadline:g} s with the new {objects}."
        return Verdict(State.FAILED, Reason.DEADLINE, f"{message} {advice}")

    def with_pods_seen(self) -> WorkloadRecord:
        started = [pod for pod in self.subjects if pod.started] if self.soaking or not self.since else []
        unready = (pod for pod in started if not self.rollout.health.serving(pod))
        return replace(
            self.opened,
            pods=frozenset(pod.uid for pod in started),
            unready=frozenset(pod.uid for pod in unready if self.agenda.may_reread_a_secret(pod)),
        )

    def outcome(self) -> Trials:
        begun = not self.since and (self.opened.begun or bool(self.subjects))
        ailing = self.opened.ailing or any(map(self.rollout.health.faltering, self.subjects))
        record = replace(
            self.with_pods_seen(),
            begun=begun,
            ailing=begun and ailing and bool(self.opened.baseline),
            cut_short=self.opened.cut_short and not (self.since or self.subjects),
            since=self.since,
        )
        known = () if self.situation.rules.options.force else record.members
        record = replace(record, members=members.expected(self.rollout.workload, known))
        return Trials(
            by_object={label: self.trial(label) for label in self.agenda.files},
            record=record if record == self.agenda.before and record.at else replace(record, at=round(self.now, 3)),
            failures=self.next_failures(),
            verdict=self.verdict(),
            retries=self.agenda.halted if self.is_retry else frozenset(),
            repeats=self.repeats,
            has_failed=any(failure.halted for failure in self.agenda.own_failures),
            fragile=self.rereads_under_a_halt,
            kept_alive=self.kept_alive,
            watched_until=self.watched_until if self.on_trial else 0,
        )
