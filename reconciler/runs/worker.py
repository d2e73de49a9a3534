"""The queue worker: takes a cluster's lock, and serves all that is due in its inbox with as few passes as it can."""

import logging
import math
import random
import time
import traceback
from collections import defaultdict
from collections.abc import Mapping
from functools import partial

import msgspec

from reconciler.adapters import log
from reconciler.adapters.parallel import gather
from reconciler.domain.cluster import Kind
from reconciler.domain.errors import InputError
from reconciler.domain.results import Reason, Result, State, Verdict
from reconciler.domain.scope import Options, Request, Scope, Trigger
from reconciler.planning.pacing import Patience, Progress, advance
from reconciler.runs.fleet import Member
from reconciler.runs.lease import LEASE, lease
from reconciler.runs.passes import Pass, cluster_result, run_pass
from reconciler.runs.records import HEAL_KEY, cluster_key
from reconciler.runs.service import MESSAGE_FORMAT, Service, Wake

# A queue's delay is in whole seconds, so a message may come a little before its work is due.
_EARLY = 0.5
_LONGEST_DELAY = 6 * 24 * 3600
# The next timer takes over from a timer's run, so that one need not wait long.
_TIMER_HORIZON = 900
_TIMER_ERRORS = 5


def read_wake(body: bytes) -> Wake:
    try:
        wake = msgspec.json.decode(body, type=Wake)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise InputError("A message on the work queue is not one of the reconciler's.") from None
    if wake.v != MESSAGE_FORMAT:
        raise InputError(f"A message on the work queue has format {wake.v}, which only a later release reads.")
    return wake


def work(service: Service, wake: Wake, *, redelivered: bool) -> None:
    records, cluster = service.records, wake.cluster
    with lease(service.fleet.table, cluster_key(cluster)) as held:
        if not held:
            # The holder looks into the inbox again when it is done. This is for the case that it has died.
            service.wake(cluster, wake.run, time.time() + LEASE)
            return
        inbox = records.inbox(cluster)
        due = _due(inbox)
        follow_ups = _serve(service, cluster, due)
    # A worker that died may have stored a follow-up and not sent its message.
    unsent = {run_id: each for run_id, each in inbox.items() if run_id not in due} if redelivered else {}
    times = {math.ceil(each.due or 0): run_id for run_id, each in (unsent | follow_ups).items()}
    gather([partial(service.wake, cluster, run_id, at) for at, run_id in times.items()])
    if late := _due(records.inbox(cluster)).keys() - follow_ups.keys():
        service.wake(cluster, min(late))


def poisoned(service: Service, body: bytes) -> None:
    """The host gave up on a message. Its run fails where it can be seen; the timers still do its work."""
    try:
        wake = read_wake(body)
    except InputError as error:
        service.fail(Trigger.POISON, [poison_result(str(error))])
        return
    message = f"The work for cluster {wake.cluster} failed each time it was tried. See the app's log for the cause."
    service.records.set_caught_up(wake.cluster, False)
    if wake.run == HEAL_KEY or not service.records.waiting(wake.cluster, wake.run):
        service.fail(Trigger.POISON, [poison_result(message, wake.cluster)])
    else:
        service.conclude(wake.cluster, wake.run, [poison_result(message, wake.cluster)])


def poison_result(message: str, cluster: str = "") -> Result:
    return Result.of(Verdict(State.FAILED, Reason.POISON_MESSAGE, message), cluster, "", Kind.EVENT, "poison")


def _due(inbox: Mapping[str, Progress]) -> dict[str, Progress]:
    return {run_id: each for run_id, each in inbox.items() if (each.due or 0) <= time.time() + _EARLY}


def _serve(service: Service, cluster: str, due: dict[str, Progress]) -> dict[str, Progress]:
    """Returns the runs that go on."""
    member = next((each for each in service.fleet.members() if each.name == cluster), None) if due else None
    if member is None:
        # It has left the configuration, or cannot be discovered now. If it returns, it catches up.
        for run_id in due:
            service.records.set_caught_up(cluster, False)
            service.conclude(cluster, run_id, [])
        return {}
    heal = due.get(HEAL_KEY)
    groups: dict[tuple[Options, bool], dict[str, Progress]] = defaultdict(dict)
    for run_id, each in due.items():
        if run_id != HEAL_KEY:
            # A timer's pass trusts what is remembered of the vaults, so it is not merged with one that may not.
            groups[each.request.options, each.request.by_timer][run_id] = each
    follow_ups: dict[str, Progress] = {}
    for group in groups.values():
        with log.context(run=",".join(list(group)[:10])):
            done = _look(service, member, [each.next_request for each in group.values()])
        afterwards = gather([partial(_record, service, member, run_id, each, done) for run_id, each in group.items()])
        follow_ups |= {run_id: each for run_id, each in zip(group, afterwards, strict=True) if each.due is not None}
    return follow_ups | (_heal(service, member, heal) if heal else {})


def _look(service: Service, member: Member, requests: list[Request]) -> Pass:
    try:
        done = run_pass(service.fleet, member, requests)
    except Exception as error:
        # A bug in one pass must not wedge the inbox. An exception's text may hold anything: only its place is kept.
        place = [f"{each.filename}:{each.lineno}" for each in traceback.extract_tb(error.__traceback__)]
        log.event("pass.crashed", logging.ERROR, error=type(error).__name__, stack=place)
        message = f"The reconciler met a {type(error).__name__}. Please report it, with the app's log."
        done = Pass(member.name, [cluster_result(member, Verdict(State.FAILED, Reason.INTERNAL_ERROR, message))])
    whole = any(Scope() in each.scopes and (each.trigger is not Trigger.HEAL or each.distrusted) for each in requests)
    if done.seen is None or whole:
        service.records.set_caught_up(member.name, done.seen is not None)
    return done


def _advanced(service: Service, member: Member, progress: Progress, done: Pass) -> Progress:
    request, now, deadline = progress.next_request, time.time(), service.fleet.config.runs.deadline
    seen = done.results_for(request)
    if member.observes and done.seen:
        patience = Patience(0, follows=False)
    elif request.by_timer:
        patience = Patience(now + _TIMER_HORIZON, _TIMER_ERRORS, deadline)
    else:
        patience = Patience(now + _LONGEST_DELAY, None, deadline)
    return advance(progress, seen, done.selected(request), patience, now, random.random())


def _record(service: Service, member: Member, run_id: str, progress: Progress, done: Pass) -> Progress:
    after = _advanced(service, member, progress, done)
    if after.due is None:
        service.conclude(member.name, run_id, after.results)
    else:
        service.records.keep(member.name, run_id, after)
    return after


def _heal(service: Service, member: Member, progress: Progress) -> dict[str, Progress]:
    follow_ups = {}
    caught_up = service.records.caught_up(member.name)
    if not (member.observes and caught_up):
        done = _look(service, member, [progress.request])
        if done.acted or any(each.reason is Reason.PROBING for each in done.results):
            run = service.open(progress.request, [member.name])
            after = _record(service, member, run.id, progress, done)
            follow_ups = {run.id: after} if after.due is not None else {}
        if done.seen and not caught_up:
            vaults = tuple(each.name for each in service.fleet.config.vaults)
            service.submit(Request(Trigger.HEAL, (Scope(),), time.time(), distrusted=vaults), member.name)
    service.records.drop(member.name, HEAL_KEY)
    return follow_ups
