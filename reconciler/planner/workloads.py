"""Each workload by itself: what its pods lack, how our last restart of it went, and what forbids another."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import islice

from reconciler.model import names
from reconciler.model.cluster import Pod, Workload
from reconciler.model.fingerprint import fingerprint
from reconciler.model.restarts import RestartRecord, Try, restart_of, revision, stamp_of
from reconciler.model.results import Reason, State, Verdict
from reconciler.planner import evictions, guarding, reloads, triggers
from reconciler.planner.actions import Evict
from reconciler.planner.eviction_progress import EvictingRollout
from reconciler.planner.gate.trials import Trials, follow
from reconciler.planner.guard.case import Permit
from reconciler.planner.guard.decision import UNEXAMINED
from reconciler.planner.guard.health import health_of
from reconciler.planner.guard.ownership import OR_EVICT
from reconciler.planner.holdings import Holding, holdings
from reconciler.planner.inputs import Situation
from reconciler.planner.rollout import Rollout, came_after, from_stamp
from reconciler.planner.sources import Consumer, SecretState, SourceState, States
from reconciler.proof.keys import Condition, KeyState
from reconciler.proof.pods import Standing
from reconciler.proof.values import FileState

MOST_NAMED = 3
MOST_ATTEMPTS = 3
MOST_ATTEMPTS_WHEN_REVERTED = 2


@dataclass(frozen=True, eq=False, kw_only=True)
class WorkloadAssessment:
    consumer: Consumer
    sources: tuple[SourceState, ...]
    """Those that count: the selected ones and, if it is to restart, all the others that it uses."""
    secrets: tuple[SecretState, ...]
    holdings: tuple[Holding, ...]
    causes: tuple[Holding, ...]
    """The holdings that call for a restart."""
    goal: str
    last_try: Try | None
    """Our last restart towards this same goal."""
    rollout: Rollout
    trials: Trials
    blocker: Verdict | None = None
    """Why it is not restarted now, whatever its sources allow."""
    permit: Permit | None = None
    """The guard's yes. One that wants a restart and lacks this has yet to be examined."""
    evict: Evict | None = None
    """The next step, if that is an eviction."""

    @property
    def workload(self) -> Workload:
        return self.consumer.workload

    @property
    def reverted(self) -> bool:
        last, stamp = self.last_try, self.workload.template_annotations.get(names.REVISION)
        return last is not None and not self.rollout.stamp_in_place and stamp != revision(last.goal, last.attempt)

    @property
    def wants_restart(self) -> bool:
        return bool(self.causes) and self.blocker is None

    @property
    def moving(self) -> bool:
        """Whether its old pods, or their old files, will go without anyone's help."""
        if self.blocker is None and reloads.awaited(self.holdings):
            return True
        return self.wants_restart or (
            self.blocker is not None and self.blocker.state in (State.RESTARTING, State.WAITING)
        )


def assess(situation: Situation, consumer: Consumer, judged: States, selected: Collection[str]) -> WorkloadAssessment:
    workload = consumer.workload
    states = tuple(judged.sources[name] for name in sorted(consumer.sources))
    secrets = tuple(judged.secrets[name] for name in sorted(consumer.secrets) if name in judged.secrets)
    held = tuple(holdings(consumer, judged, reloads.reloading(situation)))
    rollout = _rollout(situation, workload, held)
    goal = _goal(consumer, states, secrets, rollout.record) if workload.pods or rollout.record else ""
    remembered = workload.uid in situation.journal.restarts
    rollout = replace(rollout, record=from_stamp(rollout, goal, remembered=remembered) or rollout.record)
    used = (*used_files(consumer, states, secrets), *(holding.file for holding in held))
    latest = {file.label: file for file in used if not file.wanted.pinned and file.wanted.version == file.wanted.head}
    weak = _kept_alive(consumer, states, secrets) | _unfelt(consumer, states, secrets)
    user = WorkloadAssessment(
        consumer=consumer,
        sources=states,
        secrets=secrets,
        holdings=held,
        causes=(),
        goal=goal,
        last_try=_last_try(workload, rollout.record, goal),
        rollout=rollout,
        trials=follow(situation, rollout, latest, weak),
    )
    return _guarded(situation, _in_scope(replace(user, causes=_causes(situation, user)), selected))


def _rollout(situation: Situation, workload: Workload, held: tuple[Holding, ...]) -> Rollout:
    health = health_of(workload, situation.pods_seen, situation.rules.config.rollouts.deadline)
    if workload.evicts:
        evicted = situation.journal.evictions.get(workload.uid)
        record = evicted.restart if evicted else None
        return EvictingRollout(workload=workload, health=health, record=record, holdings=held, eviction=evicted)
    # `kubectl rollout undo` brings back the record of an earlier restart, which says nothing of our last one.
    records = filter(None, (situation.journal.restarts.get(workload.uid), restart_of(workload)))
    record = max(records, key=lambda record: record.at, default=None)
    return Rollout(workload=workload, health=health, record=record, holdings=held)


def _kept_alive(consumer: Consumer, states: Collection[SourceState], secrets: Collection[SecretState]) -> set[str]:
    """The objects that it mounts without reading any Secret of theirs, while other workloads do read one."""
    others = (secret for state in states for secret in state.secrets if secret.spec.name not in consumer.secrets)
    kept = {key.file.label for secret in others for key in secret.keys.values() if key.name in secret.read_keys}
    return kept.difference(file.label for file in used_files(consumer, (), secrets))


def _unfelt(consumer: Consumer, states: Collection[SourceState], secrets: Collection[SecretState]) -> set[str]:
    """The objects whose new values have changed nothing that it reads, so that its serving says nothing for them."""

    def is_unchanged(key: KeyState) -> bool:
        value = key.file.value
        return key.derived and not value.sole and key.sealed is not None and key.sealed.oldest.time < value.born

    keys = [key for secret in secrets for key in secret.read_by(consumer.reads)]
    unfelt = {key.file.label for key in keys if is_unchanged(key)}
    felt = (file.label for file in used_files(consumer, states, ())) if unfelt else ()
    return unfelt.difference(felt, (key.file.label for key in keys if not is_unchanged(key)))


def _is_forced(situation: Situation, user: WorkloadAssessment) -> bool:
    """Forcing is for one restart: the follow-ups of the same run must not force another."""
    return situation.rules.options.force and not (user.last_try and user.last_try.at >= situation.rules.since)


def _is_owed(user: WorkloadAssessment, pod: Pod) -> bool:
    """Whether a restart by eviction has begun for this goal, and has yet to reach the pod."""
    rollout, record = user.rollout, user.rollout.record
    return (
        isinstance(rollout, EvictingRollout) and record is not None and record.goal == user.goal and rollout.owes(pod)
    )


def _causes(situation: Situation, user: WorkloadAssessment) -> tuple[Holding, ...]:
    rules, forced, trials = situation.rules, _is_forced(situation, user), user.trials
    # Only pods that are proven on all the values of a second try can end a halt.
    must_be_proven = trials.record.values if trials.record and trials.retries and not trials.repeats else {}

    def calls_for_it(holding: Holding) -> bool:
        is_owed = rules.options.force and _is_owed(user, holding.pod)
        ends_all_doubt = forced or holding.label in must_be_proven or is_owed
        return holding.standing >= (Standing.PRESUMED if ends_all_doubt else Standing.STALE)

    def is_allowed(holding: Holding) -> bool:
        source, secrets = holding.state.source, situation.snapshot.secrets
        return triggers.allows(user.workload, source, holding.secret, secrets, annotated_only=rules.annotated_only)

    return tuple(holding for holding in _curable(user) if calls_for_it(holding) and is_allowed(holding))


def _curable(user: WorkloadAssessment) -> Iterator[Holding]:
    """The holdings that nothing but a restart would change."""
    return (each for each in user.holdings if each.pod.deleted is None and not each.copied and each.reload_due is None)


def _in_scope(user: WorkloadAssessment, selected: Collection[str]) -> WorkloadAssessment:
    if any(cause.state.name in selected for cause in user.causes):
        return user
    return replace(
        user,
        causes=(),
        holdings=tuple(holding for holding in user.holdings if holding.state.name in selected),
        sources=tuple(state for state in user.sources if state.name in selected),
        secrets=tuple(secret for secret in user.secrets if secret.source.name in selected),
    )


def _guarded(situation: Situation, user: WorkloadAssessment) -> WorkloadAssessment:
    """With what keeps it from a restart, or the guard's permit."""
    rollout, forced = user.rollout, _is_forced(situation, user)
    blocker = None if _supersedes(user, forced) else user.trials.verdict or rollout.verdict
    is_stuck = blocker is not None and blocker.state is State.BLOCKED
    victim = evictions.stuck_on_our_rollout(rollout, user.causes) if is_stuck else None
    is_behind = bool(user.causes) or any(holding.standing is Standing.STALE for holding in _curable(user))
    if not victim and (blocker or not is_behind):
        return replace(user, blocker=blocker)
    ruling = _ask_the_guard(situation, user, victim, forced)
    if isinstance(ruling, Verdict):
        return user if ruling is UNEXAMINED else replace(user, blocker=ruling)
    if not ruling.evict:
        return replace(user, permit=ruling)
    # Pods from before the restart that is under way go first.
    first, *others = sorted(ruling.evict, key=lambda pod: not _is_owed(user, pod))
    last = situation.journal.evictions.get(user.workload.uid)
    refusal = evictions.known_refusal(situation, user.workload, first, last)
    return replace(user, permit=ruling, blocker=refusal, evict=Evict(pod=first, others=tuple(others), last=last))


def _ask_the_guard(
    situation: Situation, user: WorkloadAssessment, victim: Pod | None, forced: bool
) -> Permit | Verdict:
    rollout, causes, secrets = user.rollout, user.causes, user.secrets
    goes_on = forced or any(_is_owed(user, cause.pod) for cause in causes)
    wait = _wait_for_others(rollout, causes, secrets) or (None if goes_on else _out_of_tries(user))
    return guarding.ask(
        situation,
        user.workload,
        {cause.pod.name for cause in causes},
        held=None if victim else wait,
        awaited=max(rollout.awaited, user.trials.members) if isinstance(rollout, EvictingRollout) and not forced else 0,
        stuck=victim.name if victim else "",
        written={(secret.spec.name, key) for secret in secrets for key in secret.keys},
        unwritten=next((secret.spec.name for secret in secrets if secret.having(Condition.WRONG)), ""),
    )


def used_files(
    consumer: Consumer, states: Collection[SourceState], secrets: Collection[SecretState]
) -> Iterator[FileState]:
    yield from (file for each in states if each.name in consumer.mounts for file in each.files.values())
    yield from (key.file for each in secrets for key in each.read_by(consumer.reads))


def _goal(
    consumer: Consumer, states: Collection[SourceState], secrets: Collection[SecretState], record: RestartRecord | None
) -> str:
    """Names what a restart is to achieve: the values, and the mapping that brings them to the pods."""

    def version(file: FileState) -> str:
        # A value keeps the id that it was restarted for, so that writing it again is no new goal.
        before = record.versions.get(file.wanted.ref.label, "") if record and file.wanted.follows_latest else ""
        return before if before in file.value.versions else file.wanted.version.id

    files = [
        (state.name, path, file.wanted.recipe, version(file))
        for state in states
        if state.name in consumer.mounts | consumer.named_sources
        for path, file in state.files.items()
    ]
    keys = [
        (secret.spec.name, key.name, f"{key.source.rpartition('@')[0]}@{version(key.file)}")
        for secret in secrets
        for key in (
            secret.keys.values() if secret.spec.name in consumer.named_secrets else secret.read_by(consumer.reads)
        )
    ]
    return fingerprint(sorted(files), sorted(keys))


def _last_try(workload: Workload, record: RestartRecord | None, goal: str) -> Try | None:
    tries = [Try(record.goal, record.attempt, record.at)] if record else []
    tries += filter(None, [stamp_of(workload)])
    return max((each for each in tries if each.goal == goal), key=lambda each: (each.attempt, each.at), default=None)


def _supersedes(user: WorkloadAssessment, forced: bool) -> bool:
    """Whether a new restart should replace our unfinished one."""
    rollout, record = user.rollout, user.rollout.record
    if not (user.causes and (forced or rollout.verdict)):
        return False
    new = (cause.pod for cause in user.causes if came_after(cause.pod, rollout.workload, record))
    is_hurt, has_new_goal = any(map(rollout.health.faltering, new)), record is None or user.goal != record.goal
    if rollout.verdict and rollout.verdict.state is State.RESTARTING and not user.trials.verdict:
        return has_new_goal and is_hurt
    # The goal is the same if a pod got a version in between that has been taken back.
    return forced or has_new_goal or (is_hurt and not user.trials.verdict)


def _wait_for_others(rollout: Rollout, causes: Collection[Holding], secrets: Collection[SecretState]) -> Verdict | None:
    """Someone else's rollout is left to finish while it makes progress, unless it is failing on the old value."""
    workload, health = rollout.workload, rollout.health
    if not workload.rolling or workload.manual or any(map(health.crashing, workload.pods)):
        return None
    # A rollout that hangs on a missing key moves again once the key is there. To undo a revert gives it no more time.
    steady = (each for each in secrets if not each.reverts(health.now))
    repaired = [health.now if not each.right else each.record.written if each.record else 0 for each in steady]
    hung = any(pod.waiting for pod in workload.pods)
    started = [time for pod in rollout.live if not pod.restarts for time in pod.started.values()]
    if not health.recent(max(workload.edited, rollout.last_activity, *started, *(repaired if hung else ()))):
        return None
    if any(health.faltering(each.pod) for each in causes):
        return None
    return Verdict(State.WAITING, Reason.OTHER_ROLLOUT, "A rollout is under way. It may bring the new value by itself.")


def reverted_verdict(workload: Workload) -> Verdict:
    if owner := workload.owner:
        cure = f"Its owner, {owner.kind} {owner.name}, undoes our patch. Restart it through the owner, {OR_EVICT}."
    else:
        cure = (
            f"Something removed {names.REVISION} from its template. For Argo CD, add ignoreDifferences for the "
            f"field manager {names.FIELD_MANAGER}, with RespectIgnoreDifferences=true."
        )
    return Verdict(State.FAILED, Reason.REVERTED, f"The restart was reverted. {cure}")


def _tries(user: WorkloadAssessment) -> int:
    """A value or a mapping that has gone and come back is the same goal, but it always has one try left."""
    if (last := user.last_try) is None:
        return 0
    changes = (time for cause in user.causes for time in (cause.file.value.born, cause.state.source.edited))
    came_back = last.at and any(last.at < time <= user.rollout.health.now for time in changes)
    most = MOST_ATTEMPTS_WHEN_REVERTED if user.reverted else MOST_ATTEMPTS
    return min(last.attempt, most - 1) if came_back else last.attempt


def _out_of_tries(user: WorkloadAssessment) -> Verdict | None:
    attempts = _tries(user)
    if attempts >= MOST_ATTEMPTS_WHEN_REVERTED and user.reverted:
        return reverted_verdict(user.workload)
    if attempts >= MOST_ATTEMPTS:
        message = f"It may hold an old value after {attempts} restarts. Stop what rewrites its Secret; use --force."
        return Verdict(State.FAILED, Reason.TOO_MANY_TRIES, message)
    return _saving_a_try(user, attempts) if attempts else None


def _saving_a_try(user: WorkloadAssessment, attempts: int) -> Verdict | None:
    """A canary goes before the old pods of others. While they last, it goes again only if its trial needs that."""
    rivals = {title for secret in user.secrets for title in islice(secret.rival_titles.values(), MOST_NAMED)}
    if not rivals or any(user.workload.uid in secret.rival_titles for secret in user.secrets):
        return None
    pods, trials = [cause.pod for cause in user.causes], user.trials
    is_tried = bool(pods) and all(pod.uid in trials.pods and not user.rollout.health.faltering(pod) for pod in pods)
    # Its last try must not be lost to them too. Under a halt, though, they stay until it has run the halted values.
    is_last = attempts == MOST_ATTEMPTS - 1 and not any(cause.label in trials.retries for cause in user.causes)
    return after_old_pods(rivals, State.WAITING) if is_tried or is_last else None


def after_old_pods(rivals: Collection[str], state: State) -> Verdict:
    first = ", ".join(sorted(rivals)[:MOST_NAMED])
    message = f"It restarts after {first}, whose old pods could still revert the Secret."
    return Verdict(state, Reason.OLD_PODS_FIRST, message)
