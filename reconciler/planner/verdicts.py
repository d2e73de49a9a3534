"""The last word on a workload: restart it now, or say how it stands."""

import itertools
import math
from collections.abc import Collection, Mapping

from reconciler.model.cluster import Kind, Workload
from reconciler.model.journal import ProbeRecord
from reconciler.model.restarts import FORMAT, RestartRecord, revision
from reconciler.model.results import Reason, Stage, State, Verdict
from reconciler.model.seals import Origin, Seal
from reconciler.model.sources import own_name
from reconciler.planner import evictions, guarding, reloads
from reconciler.planner.actions import Candidate, Restart
from reconciler.planner.gate.holds import Hold
from reconciler.planner.guard.decision import UNEXAMINED
from reconciler.planner.inputs import Rules, Situation
from reconciler.planner.rollout import came_after
from reconciler.planner.sources import SecretState
from reconciler.planner.workloads import MOST_NAMED, WorkloadAssessment, after_old_pods, reverted_verdict
from reconciler.proof.keys import Condition
from reconciler.proof.pods import VAULT_MARGIN, Doubt, Standing
from reconciler.proof.verdicts import Proven, every_use

# The kubelet's longest pause between tries to start a pod, and a little more.
_KUBELET_BACKOFF = 150
# A pass waits out a margin that is no longer than this, instead of coming back.
_SHORT_WAIT = 5


def unjudgeable(user: WorkloadAssessment) -> Verdict | None:
    """A source or Secret that it uses is broken, so new pods would fail or nothing can be shown."""
    verdicts = [*(each.verdict for each in user.sources), *(each.problem for each in user.secrets)]
    return next((each for each in verdicts if each and each.state is not State.SKIPPED), None)


def awaits_preflight(situation: Situation, user: WorkloadAssessment, holds: Mapping[str, Hold]) -> bool:
    """A workload is examined only once nothing that is known already keeps it back."""
    return guarding.wants_examination(situation, user.workload) and not _known_blocker(situation, user, holds)


def _blocker(situation: Situation, user: WorkloadAssessment, holds: Mapping[str, Hold]) -> Verdict | None:
    return _known_blocker(situation, user, holds) or _unguarded(situation, user)


def _unguarded(situation: Situation, user: WorkloadAssessment) -> Verdict | None:
    return None if user.permit or situation.rules.read_only else UNEXAMINED


def _known_blocker(situation: Situation, user: WorkloadAssessment, holds: Mapping[str, Hold]) -> Verdict | None:
    held = (
        situation.troubles.get(each.name) or holds[each.name].on(user.workload)
        for each in user.sources
        if each.name in holds
    )
    waits = itertools.chain(held, (state.awaited for state in user.sources))
    return unjudgeable(user) or user.consumer.unstartable or _lacks_a_key(user) or next(filter(None, waits), None)


def is_behind_the_gate(user: WorkloadAssessment, holds: Mapping[str, Hold]) -> bool:
    own = (holds[state.name] for state in user.sources if state.name in holds)
    return any(hold.by_wave and hold.on(user.workload) for hold in own)


def restart_is_blocked(situation: Situation, user: WorkloadAssessment, holds: Mapping[str, Hold]) -> bool:
    """It wants a restart and will not get one soon, so nothing should wait for it."""
    if not user.wants_restart:
        return False
    verdict = _blocker(situation, user, holds)
    return (
        verdict.state is not State.WAITING
        if verdict
        else any(probe.reason for probe in _probes(situation, user).values())
    )


def _probes(situation: Situation, user: WorkloadAssessment) -> dict[str, ProbeRecord]:
    return {name: probe for state in user.sources for name, probe in state.probes_for(situation, user).items()}


def _dated_probes(situation: Situation, user: WorkloadAssessment) -> dict[str, float]:
    """A remembered success is good for queueing. Stopping a serving pod takes a recent one, from this run."""
    oldest = max(situation.rules.since, situation.now - situation.rules.config.probe.timeout)
    probes = _probes(situation, user) if user.workload.stops_first else {}
    return {name: probe.at for name, probe in probes.items() if probe.at < oldest}


def leading_rivals(secret: SecretState, moving: Collection[str]) -> list[str]:
    """The first few workloads whose old pods could revert the Secret, and are about to go."""
    return [title for uid, title in secret.rival_titles.items() if uid in moving][:MOST_NAMED]


def restart_blocker(
    situation: Situation,
    user: WorkloadAssessment,
    holds: Mapping[str, Hold],
    leaders: Mapping[str, Collection[str]],
    order: Verdict | None,
) -> Verdict | None:
    """Why a workload that wants a restart does not get one yet, before any probe is spent on it.

    `leaders` are `leading_rivals` by Secret.
    """
    if verdict := _known_blocker(situation, user, holds) or order or _unguarded(situation, user):
        return verdict
    rivals = {title for secret in user.secrets for title in leaders[secret.spec.name]}
    # A workload with old files never waits, so no two wait for each other. Nor does one that is down.
    if rivals and not any(each.secret is None for each in user.causes) and not user.rollout.down:
        return after_old_pods(rivals, State.STALE if situation.rules.read_only else State.WAITING)
    return None


def _lacks_a_key(user: WorkloadAssessment) -> Verdict | None:
    secrets = {each.spec.name: each for each in user.secrets}
    for read in user.workload.usage.reads:
        state = secrets.get(read.secret)
        if (
            state
            and read.key
            and not read.optional
            and read.key not in {*state.keys, *(state.secret.data if state.secret else ())}
        ):
            message = f"It needs the key {read.key} of Secret {read.secret}, so new pods would not start."
            cure = f"Add the key to {state.source.kind} {own_name(state.source.name)}."
            return Verdict(State.BLOCKED, Reason.KEY_MISSING, f"{message} {cure}")
    return None


def secret_blocker(user: WorkloadAssessment, secrets: Mapping[str, Verdict]) -> Verdict | None:
    """The verdict of a Secret from which it would read a stale value."""
    verdicts = (secrets[each.spec.name] for each in user.secrets if each.spec.name in secrets)
    return next((each for each in verdicts if not each.state.needs_nothing), None)


def at_rest(situation: Situation, user: WorkloadAssessment, secrets: Mapping[str, Verdict]) -> Verdict:
    """The verdict on a workload that needs no restart."""
    rollout = user.rollout
    deadline = situation.rules.config.rollouts.deadline
    just_undone = user.reverted and user.last_try is not None and situation.now - user.last_try.at < deadline
    if verdict := _by_its_secrets(user, secrets):
        return verdict
    if just_undone and rollout.down:
        return Verdict(
            State.FAILED, Reason.UNHEALTHY, "Its restart was undone, and its pods are failing. Read their logs."
        )
    reload = reloads.under_way(user.holdings, forced=situation.rules.options.force)
    if verdict := reload or _in_doubt(situation.rules, user) or _about_to_start(situation, user):
        return verdict
    if just_undone:
        return reverted_verdict(user.workload)
    proven = every_use(holding.evidence for holding in user.holdings)
    return _fresh(situation, user, proven) if proven else _presumed(situation.rules, user)


def _by_its_secrets(user: WorkloadAssessment, secrets: Mapping[str, Verdict]) -> Verdict | None:
    if (verdict := secret_blocker(user, secrets)) is None:
        return None
    keys = (key for secret in user.secrets if secret.needed for key in secret.read_by(user.consumer.reads))
    if any(key.condition not in (Condition.RIGHT, Condition.PRESUMED) for key in keys):
        return reloads.ahead(user.holdings, verdict)
    # While something keeps reverting its Secret, no reload lasts.
    return verdict if reloads.awaited(user.holdings) and verdict.state is State.FAILED else None


def _about_to_start(situation: Situation, user: WorkloadAssessment) -> Verdict | None:
    repaired = max((secret.record.written for secret in user.secrets if secret.record), default=0)
    stuck = [pod for pod in user.workload.pods if pod.waiting in ("CreateContainerConfigError", "ContainerCreating")]
    is_recent = repaired >= situation.rules.since and situation.now - repaired < _KUBELET_BACKOFF
    if not (stuck and is_recent) or user.workload.kind is Kind.JOB:
        return None
    return Verdict(State.WAITING, Reason.PODS_STARTING, f"Pod {stuck[0].name} can start now that its Secret is there.")


def _is_unhealthy(user: WorkloadAssessment) -> bool:
    record = user.rollout.record
    return user.rollout.down and (record is None or record.was_healthy)


def _presumed(rules: Rules, user: WorkloadAssessment) -> Verdict:
    first = next(holding for holding in user.holdings if holding.standing is Standing.PRESUMED)
    why = (
        "it is older than the upgrade" if first.evidence is Doubt.BEFORE_THE_UPGRADE else "it is older than the record"
    )
    message = f"Pod {first.pod.name} should hold the current {first.label}, but {why} that would prove it."
    if _is_unhealthy(user):
        return Verdict(State.PRESUMED, Reason.UNHEALTHY, f"{message} Its pods are failing.")
    remedy = rules.remedy("Its next rollout does, as does a resync with --force.")
    return Verdict(State.PRESUMED, Reason.NOT_PROVEN, f"{message} {remedy}")


def _fresh(situation: Situation, user: WorkloadAssessment, proven: Proven) -> Verdict:
    rules, record = situation.rules, user.rollout.record
    if _is_unhealthy(user):
        return proven.verdict(Reason.UNHEALTHY, "Its pods hold the current values, but are failing.")
    if record and record.at >= rules.since:
        message = "It was restarted, and every live pod holds the current values."
        untried = f" {', '.join(record.untried)} came untried: no pod of an earlier wave had run it."
        return proven.verdict(Reason.RESTARTED, message + (untried if record.untried else ""), changed=True)
    if verdict := reloads.done(proven, user.holdings, rules.since):
        return verdict
    if user.workload.pods:
        return proven.verdict(Reason.UP_TO_DATE, "Every live pod holds the current values.")
    message, trials = "Its next pod gets the current values.", user.trials.by_object
    changed = {file.label for state in user.sources for file in state.files.values() if not file.value.sole}
    untried = ", ".join(label for label in trials if label in changed and trials[label].stage is not Stage.PROVEN)
    if rules.has_later_waves and untried:
        return proven.verdict(
            Reason.UNTRIED, f"{message} It has none, so it has not tried {untried} for the later waves."
        )
    return proven.verdict(Reason.UP_TO_DATE, message)


def _in_doubt(rules: Rules, user: WorkloadAssessment) -> Verdict | None:
    workload, overdue = user.workload, user.rollout.health.overdue
    doubtful = [holding for holding in user.holdings if holding.standing >= Standing.UNKNOWN]
    # A restart that was to end the doubt is not over while a presumed pod is still there.
    replaced = [holding for holding in user.holdings if user.rollout.record and holding.standing is Standing.PRESUMED]
    if leaving := next(
        (each.pod for each in (*doubtful, *replaced) if each.pod.deleted and not overdue(each.pod)), None
    ):
        return Verdict(
            State.WAITING, Reason.PODS_TERMINATING, f"Pod {leaving.name} is shutting down with an old value."
        )
    if first := next((holding for holding in doubtful if not holding.pod.deleted and not holding.copied), None):
        message = f"Nothing shows which version of {first.label} pod {first.pod.name} read."
        remedy = rules.remedy("To be sure, resync with --force.")
        return Verdict(State.UNKNOWN, Reason.NO_EVIDENCE, f"{message} {remedy}")
    if copy := next((holding.secret for holding in doubtful if holding.copied), None):
        message = f"It reads Flagger's copy of Secret {copy.name}, which follows when the canary is promoted."
        return Verdict(State.UNKNOWN, Reason.COPIED_SECRET, f"{message} See the Canary's status.")
    if doubtful:
        message = f"Pod {doubtful[0].pod.name} is stuck terminating, and may still run with an old value."
        return Verdict(State.UNKNOWN, Reason.STUCK_TERMINATING, f"{message} If its node is dead, delete it by force.")
    return _without_pods(workload)


def _without_pods(workload: Workload) -> Verdict | None:
    if not (workload.kind.is_configured and workload.desired and not workload.pods):
        return None
    message = "None of its pods was found. If it does not own them directly, give its kind a pod_label."
    return Verdict(State.UNKNOWN, Reason.NO_EVIDENCE, message)


def needs_restart(rules: Rules, user: WorkloadAssessment) -> Verdict:
    objects = ", ".join(sorted({each.label for each in user.causes}))
    how = "restarts it"
    if user.workload.evicts:
        how = "evicts its pods one at a time"
    elif user.evict:
        how = f"evicts the stuck pod {user.evict.pod.name}"
    if all(cause.standing is not Standing.STALE for cause in user.causes):
        lack, remedy = f"It is not proven to hold {objects}.", f"A forced resync {how}."
    else:
        lack, remedy = f"It lacks the current {objects}.", f"A resync {how}."
    return Verdict(State.STALE, Reason.RESTART_NEEDED, f"{lack} {rules.remedy(remedy)}")


def candidate(user: WorkloadAssessment, *, follows: bool) -> Candidate:
    behind = frozenset(holding.label for holding in user.holdings if holding.standing >= Standing.UNKNOWN)
    health, live = user.rollout.health, user.rollout.live
    return Candidate(
        workload=user.workload,
        objects=behind,
        healthy=bool(user.trials.baseline),
        hurt=bool(user.trials.baseline) and user.trials.has_failed and any(map(health.faltering, live)),
        whole=all(map(health.serving, live)),
        keeps_alive=not behind.isdisjoint(user.trials.kept_alive),
        follows=follows,
    )


def _provable_from(user: WorkloadAssessment) -> float:
    """A pod that is created sooner is within the margin of a seal, of a version or of an edit."""
    keys = (key for secret in user.secrets for key in secret.keys.values() if key.condition is Condition.RIGHT)
    unsealable = (key for secret in user.secrets if not secret.sealable for key in secret.having(Condition.RIGHT))
    times = [key.steady_from for key in keys if key.sealed]
    times += [key.steady_from for key in unsealable if key.steady_from < math.inf]
    for state in user.sources:
        if state.name in user.consumer.mounts | user.consumer.named_sources:
            times += [end for _, end in state.gaps]
            times += [max(file.served_from + VAULT_MARGIN, file.mapped) for file in state.files.values()]
    return max(times, default=0)


def restart(situation: Situation, user: WorkloadAssessment, holds: Mapping[str, Hold]) -> Restart | Verdict:
    # The choice of a pod to evict rests on the other pods as they are now, so it must not wait within a pass.
    not_before = _provable_from(user)
    if not_before - situation.now > (0 if user.workload.evicts else _SHORT_WAIT):
        return Verdict(State.WAITING, Reason.SETTLING, "The change is seconds old. The restart comes next.", not_before)
    old, rules = user.rollout.record, situation.rules
    # One restart can take several evictions. Forcing begins a new one, once.
    goes_on = user.evict and old and old.goal == user.goal and not came_after(user.evict.pod, user.workload, old)
    anew = user.workload.evicts and old and rules.options.force and old.at < rules.since
    stale = [cause for cause in user.causes if cause.standing is Standing.STALE]
    record = old if old and goes_on and not anew else _new_record(max(situation.now, not_before), user, holds)
    return Restart(
        workload=user.workload,
        record=record,
        vaults=vaults_called(user),
        not_before=not_before,
        dated_probes=_dated_probes(situation, user),
        contested=_contested(situation, user, record),
        evict=user.evict,
        budgets=user.permit.budgets if user.permit else (),
        objects=frozenset(cause.label for cause in stale or user.causes),
        forced=not stale,
    )


def _contested(situation: Situation, user: WorkloadAssessment, record: RestartRecord) -> dict[str, frozenset[Seal]]:
    # The first restart of a workload with mounts ends the reverts that its old files cause, so it goes ahead.
    if record.attempt == 1 and user.workload.usage.mounts:
        return {}
    with_rivals = {secret.spec.name for secret in user.secrets if secret.live_rivals}
    found = filter(None, (situation.snapshot.secrets.get(read.secret) for read in user.workload.usage.reads))
    return {
        secret.name: frozenset(secret.seals)
        for secret in found
        if secret.name in with_rivals or any(seal.origin is Origin.REPAIRED for seal in secret.seals)
    }


def _new_record(now: float, user: WorkloadAssessment, holds: Mapping[str, Hold]) -> RestartRecord:
    workload, rollout, baseline = user.workload, user.rollout, user.trials.baseline
    old, files = rollout.record, (file for state in user.sources for file in state.files.values())
    versions = {file.label: old.versions[file.label] for file in files if old and rollout.restarted_for(file)}
    lacking = (*user.causes, *(holding for holding in user.holdings if holding.standing >= Standing.UNKNOWN))
    behind = {holding.label: holding.file.wanted.head.id for holding in lacking}
    by_argo = workload.kind is Kind.ROLLOUT and not workload.evicts
    return RestartRecord(
        v=FORMAT,
        goal=user.goal,
        attempt=_attempt(user),
        # Argo Rollouts evicts by whole seconds, so this must lie after every pod that exists now.
        at=math.floor(now) + 1 if by_argo else round(now, 3),
        versions=behind | versions,
        was_healthy=baseline != 0,
        replicas=workload.desired,
        by_eviction=workload.evicts,
        abandoned=() if workload.evicts else evictions.abandoned(rollout, failed=user.trials.has_failed),
        serving=0 if baseline is None else baseline if 0 < baseline < workload.desired else None,
        untried=tuple(
            sorted({label for each in user.sources if each.name in holds for label in holds[each.name].untried})
        ),
    )


def _attempt(user: WorkloadAssessment) -> int:
    """After a rollback the goal is an earlier one, and a pod that has its stamp would be kept rather than replaced."""
    taken = {pod.revision for pod in user.workload.pods}
    first = user.last_try.attempt + 1 if user.last_try else 1
    return next(attempt for attempt in itertools.count(first) if revision(user.goal, attempt) not in taken)


def vaults_called(user: WorkloadAssessment) -> tuple[str, ...]:
    return tuple(sorted({each.source.vault for each in user.sources if each.name in user.consumer.mounts}))
