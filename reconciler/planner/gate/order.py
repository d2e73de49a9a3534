"""Keeps a workload back until those that its `after` annotation names are verified.

A workload that it follows, directly or through others                      It
holds the current values in every pod, and enough pods serve                may restart
is restarting, or is about to                                               waits
has failed, is blocked or deferred, has opted out, or cannot be judged      is pending, and names it
"""

from collections.abc import Collection, Mapping

from reconciler.model.cluster import Kind, Workload
from reconciler.model.results import Reason, State, Verdict, worst
from reconciler.planner import verdicts
from reconciler.planner.gate.waves import is_exempt
from reconciler.planner.guard.health import Health
from reconciler.planner.inputs import Situation
from reconciler.planner.predecessors import Predecessors
from reconciler.planner.sources import Graph, States
from reconciler.planner.workloads import WorkloadAssessment, assess
from reconciler.proof.pods import Standing

_UNDER_WAY = (State.STALE, State.WAITING, State.RESTARTING)


class Order:
    """The order among one namespace's workloads, in one plan."""

    def __init__(
        self, situation: Situation, usage: Graph, states: States, users: Collection[WorkloadAssessment]
    ) -> None:
        self._situation, self._predecessors = situation, Predecessors(situation.snapshot.workloads)
        self._health = Health(now=situation.pods_seen, deadline=situation.rules.config.rollouts.deadline)
        self._before = {user.workload.uid: self._predecessors.of(user.workload) for user in users if user.wants_restart}
        followed = {each.uid for before in self._before.values() for each in before}
        # A predecessor is judged on all of its sources, in the run's scope or not, or it could pass for verified.
        self._leaders = {
            each.workload.uid: assess(situation, each, states, each.sources)
            for each in usage.consumers
            if each.workload.uid in followed and each.sources <= usage.sources.keys()
        }
        self._before |= {uid: self._predecessors.of(each.workload) for uid, each in self._leaders.items()}
        self.users = list(({user.workload.uid: user for user in users} | self._leaders).values())
        """Those given, and the workloads that they wait for."""
        self.sources = {state.name for each in self._leaders.values() for state in each.sources}

    def blocker(self, user: WorkloadAssessment) -> Verdict | None:
        if problem := self._predecessors.problem(user.workload):
            return Verdict(State.BLOCKED, Reason.BAD_ANNOTATION, problem)
        if not (awaited := self._awaited(user)):
            return None
        state = State.STALE if self._situation.rules.read_only else State.WAITING
        titles = ", ".join(each.title for each in awaited[:5])
        return Verdict(state, Reason.EARLIER_WORKLOAD, f"It restarts after {titles}, once that is verified.")

    def explained(self, user: WorkloadAssessment, verdict: Verdict, others: Mapping[str, Verdict]) -> Verdict:
        """A run does not wait for what only a person or a date can move. `others` are the verdicts by UID."""
        if verdict.reason is not Reason.EARLIER_WORKLOAD:
            return verdict
        return worst(self._standstill(each, others.get(each.uid)) for each in self._awaited(user)) or verdict

    def follows_an_exempt_one(self, user: WorkloadAssessment, others: Mapping[str, Verdict]) -> bool:
        """Whether it waits for a workload that the later waves do not wait for."""
        awaited = self._awaited(user) if user.wants_restart else ()
        return any(workload.uid in others and is_exempt(others[workload.uid]) for workload in awaited)

    def _awaited(self, user: WorkloadAssessment) -> list[Workload]:
        return [each for each in self._before[user.workload.uid] if not (self._fresh(each) and self._runs(each))]

    def _fresh(self, workload: Workload) -> bool:
        user = self._leaders.get(workload.uid)
        return user is None or (
            not (user.blocker or user.causes or verdicts.unjudgeable(user))
            and all(each.standing <= Standing.PRESUMED or self._health.overdue(each.pod) for each in user.holdings)
        )

    def _runs(self, workload: Workload) -> bool:
        """A Job is through once it has no pod left."""
        live = [pod for pod in workload.pods if pod.deleted is None]
        if workload.kind in (Kind.JOB, Kind.CRON_JOB):
            return not live
        serving, unplaced = sum(map(self._health.serving, live)), sum(bool(pod.unschedulable) for pod in live)
        return not workload.rolling and serving + (unplaced if serving else 0) >= workload.desired

    def _standstill(self, workload: Workload, verdict: Verdict | None) -> Verdict | None:
        start = f"It restarts after {workload.title}, which"
        if verdict and verdict.state in _UNDER_WAY:
            return None
        if verdict and not verdict.state.needs_nothing:
            message = f"{start} is {verdict.state} ({verdict.reason})."
            return Verdict(State.PENDING, Reason.EARLIER_WORKLOAD, message, verdict.retry_at)
        moved = max([workload.edited, *(pod.created for pod in workload.pods)])
        if self._health.now - moved <= self._health.deadline and not any(map(self._health.failing, workload.pods)):
            return None
        what = "is still running" if workload.kind is Kind.JOB else "has too few ready pods, or is stuck in a rollout"
        return Verdict(State.PENDING, Reason.EARLIER_WORKLOAD, f"{start} {what}.")
