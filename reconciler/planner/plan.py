"""The planner: from one namespace's situation to a verdict on each target and the steps to take.

It reads in stages. Sources are judged against the vault (`sources`), then workloads against their sources
(`workloads`); then come the holds on each source (`gate`), its fetches and writes (`secrets`), and last the
restarts (`verdicts`).
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from reconciler.model.cluster import Workload
from reconciler.model.journal import FileRecord
from reconciler.model.results import Reason, Result, State, Verdict, worst
from reconciler.model.sources import own_name
from reconciler.model.vault import ObjectRef
from reconciler.planner import journal, observed, results, verdicts
from reconciler.planner.actions import PROBING, Candidate, Plan, Restart
from reconciler.planner.gate import together
from reconciler.planner.gate.holds import Hold, hold
from reconciler.planner.gate.order import Order
from reconciler.planner.inputs import Situation
from reconciler.planner.secrets import SourcePlan, plan_source
from reconciler.planner.sources import Graph, SourceState, States
from reconciler.planner.workloads import WorkloadAssessment, assess
from reconciler.proof.values import FileState

_HOPELESS = {
    (Reason.OTHER_ROLLOUT, State.BLOCKED),
    (Reason.OTHER_ROLLOUT, State.PENDING),
    (Reason.OLD_PODS_FIRST, State.FAILED),
}
_UP_TO_OTHERS = (Reason.NOT_SYNCED, Reason.ORIGIN_BEHIND)


@dataclass(frozen=True, kw_only=True)
class _Namespace:
    """The sources and workloads that a plan is about, each judged by itself."""

    situation: Situation
    usage: Graph
    states: States
    selected: frozenset[str]
    order: Order
    users_of: Mapping[str, list[WorkloadAssessment]]
    active: list[SourceState]

    @property
    def users(self) -> list[WorkloadAssessment]:
        return self.order.users


def plan(situation: Situation, usage: Graph) -> Plan:
    """The sources that are only observed are set aside first, so that they cannot change what is done."""
    states = usage.judge(situation)
    aside = {name for name, state in states.sources.items() if state.observed}
    if not aside:
        return _plan(_judged(situation, usage, states))
    made = _plan(_judged(situation, *observed.part(usage, states, aside, keep=False)))
    return observed.added_to(made, situation, *observed.part(usage, states, aside, keep=True))


def _plan(space: _Namespace) -> Plan:
    situation = space.situation
    holds = {state.name: _hold(space, state) for state in space.active}
    moving = {
        user.workload.uid
        for user in space.users
        if user.moving and not verdicts.restart_is_blocked(situation, user, holds)
    }
    ordered = {user: space.order.blocker(user) for user in space.users if user.wants_restart}
    blockers = _blockers(situation, holds, moving, ordered)
    steps = {state.name: _source_steps(space, state, holds[state.name], blockers, moving) for state in space.active}
    secrets = {name: verdict for step in steps.values() for name, verdict in step.secrets.items()}
    decisions = {
        user: _decide(situation, user, blockers.get(user), holds, steps, secrets, moving) for user in space.users
    }
    judged = {
        user.workload.uid: decision if isinstance(decision, Verdict) else verdicts.needs_restart(situation.rules, user)
        for user, decision in decisions.items()
    }
    restarts = tuple(decision for decision in decisions.values() if isinstance(decision, Restart))
    made = Plan(
        report=partial(_report, space, holds, secrets, judged),
        recheck=frozenset(_to_recheck(space.active, steps, space.users_of, restarts)) | _awaited(holds),
        gates=frozenset(gate for held in holds.values() for gate in held.gates),
        preflights=tuple(_to_examine(situation, holds, ordered)),
        restarts=restarts,
        candidates=tuple(_candidates(blockers, judged)) if situation.rules.has_canaries else (),
    )
    return _with_steps(made, space, steps, holds)


def _judged(situation: Situation, usage: Graph, states: States) -> _Namespace:
    selected = situation.selected & usage.sources.keys()
    declared = {spec.name for name in selected for spec in usage.sources[name].secrets}
    selected |= {usage.keeper(situation.rules.config, secret) for secret in declared}
    consumers = (each for each in usage.consumers if each.sources & selected and each.sources <= usage.sources.keys())
    order = Order(situation, usage, states, [assess(situation, each, states, selected) for each in consumers])
    users_of: dict[str, list[WorkloadAssessment]] = defaultdict(list)
    for user in order.users:
        for state in user.sources:
            users_of[state.name].append(user)
    # A source outside the scope is touched only when a restart inside it would otherwise read its stale Secret.
    touched = (
        selected | order.sources | {state.name for user in order.users if user.wants_restart for state in user.sources}
    )
    active = [state for name, state in states.sources.items() if not state.verdict and name in touched]
    return _Namespace(
        situation=situation,
        usage=usage,
        states=states,
        selected=selected,
        order=order,
        users_of=users_of,
        active=active,
    )


def _hold(space: _Namespace, state: SourceState) -> Hold:
    users = space.users_of[state.name]
    pairs = together.judge(space.situation, space.usage, state, users)
    return hold(space.situation, state, users, space.usage.users[state.name], pairs)


def _awaited(holds: Mapping[str, Hold]) -> frozenset[ObjectRef]:
    """A run that waits for the other half of a pair asks the vault, as a command hears no events."""
    waiting = (held.pairs for held in holds.values() if held.pairs.verdict and held.pairs.verdict.retry_at)
    return frozenset(file.wanted.ref for pairs in waiting for group in pairs.groups for file in group.values())


def _blockers(
    situation: Situation,
    holds: Mapping[str, Hold],
    moving: set[str],
    ordered: Mapping[WorkloadAssessment, Verdict | None],
) -> dict[WorkloadAssessment, Verdict | None]:
    """For each workload that wants a restart, what keeps it back."""
    # A reader does not wait for old pods that may in turn be waiting for it, as they do for a canary.
    waiting = (user for user, verdict in ordered.items() if verdict or verdicts.is_behind_the_gate(user, holds))
    leading = moving - {user.workload.uid for user in waiting}
    secrets = {secret.spec.name: secret for user in ordered for secret in user.secrets}
    leaders = {name: verdicts.leading_rivals(secret, leading) for name, secret in secrets.items()}
    return {user: verdicts.restart_blocker(situation, user, holds, leaders, ordered[user]) for user in ordered}


def _source_steps(
    space: _Namespace,
    state: SourceState,
    held: Hold,
    blockers: Mapping[WorkloadAssessment, Verdict | None],
    moving: set[str],
) -> SourcePlan:
    users = space.users_of[state.name]
    restarting = [user for user in users if user in blockers and blockers[user] is None]
    return plan_source(
        space.situation, space.usage, state, users=users, hold=held, restarting=restarting, moving=moving
    )


def _to_examine(
    situation: Situation, holds: Mapping[str, Hold], ordered: Mapping[WorkloadAssessment, Verdict | None]
) -> Iterator[Workload]:
    free = (user for user, verdict in ordered.items() if not verdict)
    return (user.workload for user in free if verdicts.awaits_preflight(situation, user, holds))


def _candidates(
    blockers: Mapping[WorkloadAssessment, Verdict | None], judged: Mapping[str, Verdict]
) -> Iterator[Candidate]:
    for user, blocker in blockers.items():
        follows = blocker is not None and blocker.reason is Reason.OLD_PODS_FIRST
        if (follows or not blocker) and judged[user.workload.uid].state in (State.STALE, State.WAITING):
            yield verdicts.candidate(user, follows=follows)


def _with_steps(made: Plan, space: _Namespace, steps: Mapping[str, SourcePlan], holds: Mapping[str, Hold]) -> Plan:
    """With the fetches, the writes, and what the journal is to say."""
    situation, users = space.situation, space.users
    rolling = (user for user in users if user.rollout.verdict and user.rollout.verdict.state is State.RESTARTING)
    made = replace(
        made,
        reads={name: step.supply.read for name, step in steps.items() if step.supply.read},
        failures=tuple(failure for user in users for failure in user.trials.failures),
        in_flight={user.workload.title: verdicts.vaults_called(user) for user in rolling},
    )
    if situation.rules.read_only:
        return made
    probes = {name: step.supply.records for name, step in steps.items()}
    wholes = {name: held.pairs.wholes for name, held in holds.items()}
    return replace(
        made,
        page=journal.next_page(situation, space.active, space.users_of, probes, wholes),
        hints=dict(_hints(space)),
        probes=tuple(probe for step in steps.values() for probe in step.supply.probes),
        writes=tuple(step.write for step in steps.values() if step.write),
        pokes=tuple(step.supply.poke for step in steps.values() if step.supply.poke),
        confirm=frozenset(_to_confirm(space.active, steps)),
    )


def _hints(space: _Namespace) -> Iterator[tuple[str, str]]:
    for state in (state for state in space.active if state.name not in space.situation.troubles):
        # While the generation lags, the heal timer keeps coming back to the source.
        unfinished = any(user.causes and user.moving for user in space.users_of[state.name])
        if hint := state.next_hint(space.situation, unfinished=unfinished):
            yield state.name, hint


def _report(
    space: _Namespace, holds: Mapping[str, Hold], secrets: Mapping[str, Verdict], judged: Mapping[str, Verdict]
) -> Iterator[Result]:
    for user in filter(results.worth_reporting, space.users):
        verdict = space.order.explained(user, judged[user.workload.uid], judged)
        yield results.workload_result(
            space.situation, user, verdict, exempt=space.order.follows_an_exempt_one(user, judged)
        )
    for name, state in space.states.sources.items():
        if name in space.selected or name in holds:
            yield from results.source_results(space.situation, space.usage, state, secrets)
        # Pods may have fetched half of a pair by themselves, and then nothing else is held that would say so.
        if name in holds and (waits := holds[name].pairs.verdict) and name not in space.situation.troubles:
            source = state.source
            yield Result.of(
                waits, space.situation.rules.cluster, source.namespace, source.kind, own_name(name), (name,)
            )


def _unless_stalled(user: WorkloadAssessment, blocker: Verdict, moving: set[str]) -> Verdict:
    """A run does not wait for old pods that nothing is about to replace."""
    rivals = (uid for secret in user.secrets for uid in secret.rival_titles)
    if blocker.reason is not Reason.OLD_PODS_FIRST or not moving.isdisjoint(rivals):
        return blocker
    return Verdict(State.PENDING, blocker.reason, f"{blocker.message} That restart is held, or has stalled.")


def _decide(
    situation: Situation,
    user: WorkloadAssessment,
    blocker: Verdict | None,
    holds: Mapping[str, Hold],
    steps: Mapping[str, SourcePlan],
    secrets: Mapping[str, Verdict],
    moving: set[str],
) -> Restart | Verdict:
    if verdict := verdicts.unjudgeable(user):
        ours = user.rollout.verdict
        return ours if ours and ours.state is State.FAILED else verdict
    secret = verdicts.secret_blocker(user, secrets)
    if user.blocker:
        # Neither a rollout nor old pods are worth waiting for while we cannot repair the Secret.
        if secret and secret.reason in _UP_TO_OTHERS and user.blocker.reason is Reason.OTHER_ROLLOUT:
            return secret
        if secret and (user.blocker.reason, secret.state) in _HOPELESS:
            return secret
        return _unless_stalled(user, user.blocker, moving)
    if not user.causes:
        return verdicts.at_rest(situation, user, secrets)
    return _restart_or_wait(situation, user, blocker, secret, holds, steps)


def _restart_or_wait(
    situation: Situation,
    user: WorkloadAssessment,
    blocker: Verdict | None,
    secret: Verdict | None,
    holds: Mapping[str, Hold],
    steps: Mapping[str, SourcePlan],
) -> Restart | Verdict:
    own = [steps[each.name] for each in user.sources if each.name in steps]
    blockers = [
        each for each in (blocker, secret, *(step.supply.workloads.get(user.workload.uid) for step in own)) if each
    ]
    if situation.rules.read_only:
        firm = (each for each in blockers if each is blocker or _outlasts_a_resync(each))
        return next(firm, verdicts.needs_restart(situation.rules, user))
    # The restart must come after the seals, or its pods could not be proven.
    unsettled = any(step.write or step.supply.read for step in own)
    return worst(blockers) or (PROBING if unsettled else verdicts.restart(situation, user, holds))


def _outlasts_a_resync(verdict: Verdict) -> bool:
    return verdict.state in (State.BLOCKED, State.FAILED) or verdict.reason is Reason.NOT_SYNCED


def _to_recheck(
    active: Iterable[SourceState],
    steps: Mapping[str, SourcePlan],
    users_of: Mapping[str, list[WorkloadAssessment]],
    restarts: Iterable[Restart],
) -> Iterator[ObjectRef]:
    restarting = {each.workload.uid for each in restarts}
    for state in active:
        step = steps[state.name]
        writes = step.write is not None and any(each.changed for each in step.write.secrets)
        users = any(user.workload.uid in restarting for user in users_of[state.name])
        if step.supply.read or step.supply.probes or step.supply.poke or writes or users:
            yield from state.source.refs
        yield from ahead_of_us(state.files, state.record.files)


def _to_confirm(active: Iterable[SourceState], steps: Mapping[str, SourcePlan]) -> Iterator[ObjectRef]:
    for state in active:
        if steps[state.name].write and any(secret.foreign for secret in state.secrets):
            yield from state.source.refs


def ahead_of_us(files: Mapping[str, FileState], records: Mapping[str, FileRecord]) -> frozenset[ObjectRef]:
    """Objects of which the journal knows a version that we do not."""
    return frozenset(
        file.wanted.ref
        for path, file in files.items()
        if (record := records.get(path))
        and record.recipe == file.wanted.recipe
        and not file.history.find(record.version)
    )
