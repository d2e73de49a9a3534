"""The gate: whether a value may go on. It opens for a trial that passed, and never for want of bad news.

The earlier waves come first. For each of their targets that uses the object:

    Its trial of the value  and                                        The value
    FAILED                                                             is halted
    PROVEN                                                             goes on after the soak
    ROLLING or STUCK                                                   waits, and names it
    UNTRIED                 it has no pod, or is exempt                does not wait for it
    UNTRIED                 any other reason                           waits, and names it

A Secret has no trial, and is waited for while it is behind. If nothing is waited for and nothing is PROVEN, the value
is untried. It then waits for a pod that may hold it and is crashing, or is only presumed to hold it. Otherwise
`waves.untried` decides. An untried value needs canaries, and the cluster's own trials count in the same way:

    Enough have PROVEN it                            it goes on after their soak
    Part of the cluster could not be judged          it waits
    With those ROLLING or STUCK, there are enough    it waits, and names one
    Otherwise                                        there are vacancies, which `canaries.choose` fills
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from reconciler.config.schema import Config, WaveConfig
from reconciler.model.cluster import Kind
from reconciler.model.results import (
    BROKEN_SOURCE,
    SERVICE_TROUBLE,
    ObjectUse,
    Reason,
    Result,
    Stage,
    State,
    Trial,
    Verdict,
    worst,
)
from reconciler.model.vault import Version
from reconciler.model.wording import moment
from reconciler.planner.gate import halts
from reconciler.planner.inputs import Gate

# We may not restart the target, or it could take no value at all. Waiting for it would be waiting for ever.
_EXEMPT = frozenset(
    {
        Reason.OPTED_OUT,
        Reason.NEEDS_CONSENT,
        Reason.OPERATOR_OWNED,
        Reason.PLACEHOLDER,
        Reason.DELETES_CLAIMS,
        Reason.CANNOT_EVICT,
        Reason.RUNNING_JOB,
        Reason.BARE_POD,
        Reason.ON_DELETE,
        Reason.PARTITION,
        Reason.IN_PLACE,
        Reason.WORKLOAD_REF,
        Reason.PAUSED,
        Reason.BAD_ANNOTATION,
        Reason.NO_EVIDENCE,
        Reason.COPIED_SECRET,
        Reason.ALREADY_BROKEN,
        *BROKEN_SOURCE,
        Reason.KEY_MISSING,
        Reason.OBJECT_MISSING,
        Reason.OBJECT_DISABLED,
        Reason.SECRET_NOT_MANAGED,
        Reason.SECRET_CONFLICT,
        Reason.SECRET_REVERTED,
        Reason.NO_GRANT,
        Reason.PROBE_FAILED,
        Reason.VAULT_NOT_LISTED,
        Reason.NOT_FOLLOWED,
        Reason.SYNC_FAILED,
    }
)
# The guard gives these as BLOCKED only once waiting no longer helps.
_REFUSALS = frozenset({Reason.UNREADY_POD, Reason.DISRUPTION_BUDGET, Reason.PREFLIGHT_FAILED})
_UNREAD = SERVICE_TROUBLE | {Reason.JOURNAL_UNREAD}
_NO_TRIAL = Trial(stage=Stage.UNTRIED)
_LOOK_AGAIN = 60
_NEAR = 900


def is_exempt(verdict: Verdict | Result) -> bool:
    return verdict.reason in _EXEMPT or (verdict.state is State.BLOCKED and verdict.reason in _REFUSALS)


@dataclass(frozen=True)
class _Witness:
    """One target's word on the value."""

    result: Result
    use: ObjectUse
    trial: Trial

    @property
    def place(self) -> tuple[str, str, str]:
        return self.result.cluster, self.result.namespace, f"{self.result.kind}/{self.result.name}"

    @property
    def passed(self) -> bool:
        return self.trial.stage is Stage.PROVEN

    @property
    def is_trying(self) -> bool:
        return self.trial.stage in (Stage.ROLLING, Stage.STUCK)

    @property
    def is_awaited(self) -> bool:
        result, use = self.result, self.use
        if self.trial.stage is not Stage.UNTRIED:
            return self.is_trying
        is_behind = use.trial is not None or use.stale or not use.running
        return is_behind and not (result.state.needs_nothing or is_exempt(result) or self.trial.exempt)

    @property
    def is_retrying(self) -> bool:
        moving = self.result.state is State.STALE or self.result.in_progress
        return self.trial.retry and (moving or self.trial.stage in (Stage.ROLLING, Stage.PROVEN))


@dataclass(frozen=True)
class Question:
    label: str
    version: Version
    config: Config
    now: float
    app: str = ""

    @property
    def way_through(self) -> str:
        return halts.way_through(self.label, self.version, self.app)

    def witnesses(self, results: Iterable[Result]) -> list[_Witness]:
        uses = ((result, use) for result in results for use in result.objects if use.object == self.label)
        return [_Witness(result, use, use.trial or _NO_TRIAL) for result, use in uses if not use.pinned]

    def unjudged(self, results: Collection[Result]) -> list[Result]:
        """What could not be read, or was judged against another version than this one."""
        unread = [result for result in results if result.reason in _UNREAD and not result.objects]
        others = (found.result for found in self.witnesses(results) if found.use.created != self.version.created)
        return [*(result for result in unread if result.kind is not Kind.CLUSTER), *others]

    def soaking(self, since: float, soak: float, reason: Reason, message: str) -> Verdict | None:
        until = since + soak
        if not (since and soak) or self.now >= until:
            return None
        state = State.WAITING if until - self.now <= _NEAR else State.PENDING
        return Verdict(state, reason, f"{message} {moment(until)}.", until)


def gate(
    question: Question, earlier: Collection[Result], own: Collection[Result] | None, *, with_canaries: bool
) -> Gate:
    """`own` is a look at the whole of this cluster. Without it, the answer says whether canaries make it necessary."""
    everyone = [each for each in question.witnesses([*earlier, *(own or ())]) if each.use.wanted == question.version.id]
    answer = _by_waves(question, earlier)
    if answer.needs_canaries and with_canaries and own is not None:
        answer = replace(_by_canaries(question, own), untried=answer.untried)
    failed = next((witness.result for witness in everyone if witness.use.failed), None)
    recovered = (
        each for each in everyone if each.passed and question.now >= each.trial.since + question.config.waves.soak
    )
    return replace(
        answer,
        needs_canaries=answer.needs_canaries and with_canaries,
        failed=failed.title if failed else "",
        retrying=frozenset(witness.place for witness in everyone if witness.is_retrying),
        recovered=frozenset(witness.place for witness in recovered if not witness.trial.retry),
    )


def _by_waves(question: Question, earlier: Collection[Result]) -> Gate:
    witnesses, soak = question.witnesses(earlier), question.config.waves.soak
    awaited = [*question.unjudged(earlier), *(witness.result for witness in witnesses if witness.is_awaited)]
    unreachable = (_unreachable(question, result) for result in earlier if result.kind is Kind.CLUSTER)
    passes = [witness.trial for witness in witnesses if witness.passed]
    tried = any(not trial.exempt for trial in passes)
    untried = not tried and (bool(witnesses) or any(map(_may_use_anything, earlier)))
    message = f"{question.label} is verified in the earlier waves, and soaks there until"
    verdict = (
        worst([*unreachable, *(_wave_wait(question, result) for result in awaited)])
        or (_untried(question, witnesses) if untried else None)
        or question.soaking(max((trial.since for trial in passes), default=0), soak, Reason.SOAKING, message)
    )
    doubted = verdict is not None and any(witness.trial.crashing for witness in witnesses)
    return Gate(verdict, doubted, untried=untried and not verdict, needs_canaries=not (verdict or tried))


def _may_use_anything(result: Result) -> bool:
    """A source that is broken names no object."""
    return result.state is State.BLOCKED and not result.objects


def _untried(question: Question, witnesses: Collection[_Witness]) -> Verdict | None:
    crashing = next((witness.result for witness in witnesses if witness.trial.crashing), None)
    presumed = (each.result for each in witnesses if each.use.trial and each.result.state is State.PRESUMED)
    if crashing:
        why = f"{crashing.title} is failing, and nothing has run on it."
    elif result := next(presumed, None):
        why = f"{result.title} is only presumed to hold it. To have it tried, resync that with --force."
    elif question.config.waves.untried == "hold":
        why = "no pod there has run it."
    else:
        return None
    message = f"Version {question.version.id} of {question.label} is untried in the earlier waves: {why}"
    return Verdict(State.PENDING, Reason.UNTRIED, f"{message} {question.way_through}")


def _by_canaries(question: Question, own: Collection[Result]) -> Gate:
    rollouts = question.config.rollouts
    witnesses = [witness for witness in question.witnesses(own) if witness.use.wanted == question.version.id]
    passes = sorted(each.trial.since for each in witnesses if each.passed and not each.trial.exempt)[: rollouts.canary]
    if len(passes) == rollouts.canary:
        return Gate(_canary_soak(question, passes))
    if unjudged := [*question.unjudged(own), *(result for result in own if result.kind is Kind.CLUSTER)]:
        return Gate(worst(_canary_wait(question, result) for result in unjudged))
    return _before_enough_passes(question, witnesses, passes)


def _before_enough_passes(question: Question, witnesses: Collection[_Witness], passes: Collection[float]) -> Gate:
    """A canary whose serving proves little may still crash, so it keeps its place for as long as the others do."""
    trying = [witness for witness in witnesses if witness.is_trying]
    weak = (each.trial.since for each in witnesses if each.passed and each.trial.exempt and each.use.rolled_out)
    placed = [*passes, *(since for since in weak if _canary_soak(question, [since]))]
    return Gate(
        worst(_canary_wait(question, witness.result) for witness in trying) or _canary_soak(question, placed),
        doubted=any(witness.trial.crashing for witness in trying),
        trying=frozenset(witness.place[1:] for witness in trying),
        vacancies=max(question.config.rollouts.canary - len(placed) - len(trying), 0),
    )


def _canary_soak(question: Question, passes: Iterable[float]) -> Verdict | None:
    message = f"The canaries are running on the new {question.label}. The others follow at"
    return question.soaking(max(passes, default=0), question.config.rollouts.canary_soak, Reason.CANARY, message)


def _needs_a_person(result: Result) -> bool:
    return result.state in (State.FAILED, State.BLOCKED, State.PENDING) or result.reason is Reason.JOURNAL_UNREAD


def _wave_wait(question: Question, result: Result) -> Verdict:
    message = f"{question.label} waits for an earlier wave: {result.title} is {result.state} ({result.reason})."
    if not _needs_a_person(result):
        return Verdict(State.WAITING, Reason.EARLIER_WAVE, f"{message} {result.message}")
    retry_at = result.retry_at and max(result.retry_at, question.now + _LOOK_AGAIN)
    return Verdict(State.PENDING, Reason.EARLIER_WAVE, f"{message} {result.message}", retry_at)


def _canary_wait(question: Question, result: Result) -> Verdict:
    message = f"{question.label} waits for a canary to prove it: {result.title} is {result.state} ({result.reason})."
    if _needs_a_person(result):
        return Verdict(State.PENDING, Reason.CANARY, f"{message} {question.way_through}")
    return Verdict(State.WAITING, Reason.CANARY, message)


def _unreachable(question: Question, result: Result) -> Verdict | None:
    if result.state is State.SKIPPED:
        return None
    config: WaveConfig = question.config.waves
    deadline = question.version.created + config.unreachable_deadline
    message = f"The earlier wave's {result.title} cannot be checked"
    if question.now < deadline:
        return Verdict(State.WAITING, Reason.EARLIER_WAVE, f"{message}. An alert is raised at {moment(deadline)}.")
    if config.after_deadline == "proceed":
        return None
    override = question.way_through
    return Verdict(State.FAILED, Reason.WAVE_UNREACHABLE, f"{message}, and the deadline has passed. {override}")
