"""Keeps the watches that `retirement` describes, and verifies their objects."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from reconciler.config.scopes import object_scope
from reconciler.engine.passes import run_pass
from reconciler.fleet.clusters import CLUSTERS_AT_ONCE, Fleet
from reconciler.fleet.lookup import is_used, object_history
from reconciler.model import names
from reconciler.model.errors import ConflictError, InputError, ServiceError
from reconciler.model.fingerprint import fingerprint
from reconciler.model.requests import Options, Request, Scope, Trigger
from reconciler.model.results import Result
from reconciler.model.verification import Verification
from reconciler.notify import retirement, soak
from reconciler.notify.notification import Retired
from reconciler.notify.outbox import Errand, audiences, dispatch
from reconciler.notify.retirement import Watch
from reconciler.runtime import log
from reconciler.runtime.parallel import gather
from reconciler.service.lease import lease
from reconciler.service.store import Run, new_id
from reconciler.service.submit import MESSAGE_FORMAT, Service
from reconciler.verify.check import is_granted, verify
from reconciler.verify.conclusion import Asked
from reconciler.verify.teams import teams_share

_WATCHES = "retirements"
_VERIFY_LIMIT = 180
# A queue keeps a message for a week at most, and a soak may be longer.
_LONGEST_DELAY = 3600


def watch_rotations(service: Service, run: Run, results: Sequence[Result]) -> None:
    table, now = service.fleet.table, service.clock.now()
    watches = {each.object: each for row in table.rows(_WATCHES) if (each := row.read_or_none(Watch))}
    for label, use in retirement.rotated(run.request, results).items():
        known = watches.get(label)
        # A run that ends late may name a version that a later one has overtaken.
        if known is None or (known.version != use.wanted and known.since < run.request.started):
            watches[label] = retirement.renewed(known, use, run.request.started)
            table.put(_WATCHES, fingerprint(label), watches[label])
    waiting = [each for each in watches.values() if retirement.is_due(each, run.request, now)]
    for label in retirement.worth_verifying(waiting, run.request, results):
        service.queues.send(names.NOTIFICATION_QUEUE, Errand(MESSAGE_FORMAT, run.id, verifies=label, asked=now))


def unretired(fleet: Fleet) -> dict[str, str]:
    """By object, what holds back each message that is still awaited. Nothing, if the table cannot be read."""
    with suppress(ServiceError):
        rows = fleet.table.rows(_WATCHES) if any("retired" in sink.events for sink in fleet.config.sinks) else ()
        watches, now = filter(None, (row.read_or_none(Watch) for row in rows)), fleet.clock.now()
        return {it.object: it.obstacle for it in watches if not it.told and now - it.since < retirement.WATCHED_FOR}
    return {}


def check_retirement(service: Service, errand: Errand) -> bool:
    """False if it is not this errand's turn. One check at a time leaves the other threads to rotations."""
    fleet, key = service.fleet, fingerprint(errand.verifies)
    with lease(fleet.table, _WATCHES, service.clock) as held:
        if not held:
            return False
        row = fleet.table.get(_WATCHES, key)
        if not (row and (watch := row.read_or_none(Watch))) or watch.told or watch.checked > errand.asked:
            return True
        try:
            scope = object_scope(fleet.config, watch.object)
            found = _verify(fleet, scope)
        except InputError:
            fleet.table.delete(_WATCHES, key)
            return True
        watch = replace(watch, broken=soak.broken_before(found, watch.broken, watch.began))
        due, obstacle = _due(fleet, scope, found, watch.broken)
        if due is not None and (wait := due - fleet.clock.now()) > 0:
            service.queues.send(names.NOTIFICATION_QUEUE, replace(errand, asked=due), min(wait + 1, _LONGEST_DELAY))
            with suppress(ConflictError):
                fleet.table.swap(_WATCHES, key, replace(watch, obstacle=obstacle), row.etag)
            return True
        if due is None:
            with suppress(ConflictError):
                fleet.table.swap(_WATCHES, key, replace(watch, checked=found.checked, obstacle=obstacle), row.etag)
            return True
        watch = replace(watch, version=found.current, message=watch.message or new_id(found.checked))
        # If a newer rotation has taken the row meanwhile, that one tells.
        with suppress(ConflictError):
            etag = fleet.table.swap(_WATCHES, key, watch, row.etag)
            if retirement.is_news(watch, found):
                watch = replace(watch, retired=found.previous)
                _tell(service, errand, watch, scope, found)
            fleet.table.swap(_WATCHES, key, replace(watch, told=True), etag)
    return True


def _tell(service: Service, errand: Errand, watch: Watch, scope: Scope, found: Verification) -> None:
    fleet, run = service.fleet, service.records.run(errand.run)
    trigger, tags = run[0].request.trigger if run else "", fleet.vaults.tags(object_history(fleet, scope).ref)
    for audience in audiences(fleet):
        territory = audience.territory
        if territory is None or is_used(fleet, replace(scope, within=territory)):
            share = teams_share(found, territory) if territory else found
            # Anyone can name an object in a class. Only a team whose pods or Secrets have it may see its tags.
            is_theirs = territory is None or any(cluster.pods or cluster.secrets for cluster in share.clusters)
            message = retirement.notification(watch.message, errand.run, trigger, share, tags if is_theirs else {})
            dispatch(service, audience, audience.addressed(message))


def _verify(fleet: Fleet, scope: Scope) -> Verification:
    found = verify(fleet, Asked(scope=scope, may_read_values=is_granted(fleet, scope)), _VERIFY_LIMIT)
    log.event("retirement.checked", object=found.object, outcome=found.outcome, holders=len(found.holders))
    return found


def _due(fleet: Fleet, scope: Scope, found: Verification, broken: Mapping[str, int]) -> tuple[float | None, str]:
    """When the earlier value may be revoked if nothing changes, and what is in the way until then.

    The time is None while it is not just a matter of time.
    """
    if obstacle := retirement.obstacle(found):
        return None, obstacle
    request = Request(Trigger.LOOK, (scope,), found.checked, Options(dry_run=True))
    looks = [partial(run_pass, fleet, member, [request], gated=False, tolerant=True) for member in fleet.members()]
    passes = gather(looks, CLUSTERS_AT_ONCE)
    results, length = [result for done in passes for result in done.results_for(request)], fleet.config.waves.soak
    obstacle = soak.readers_obstacle(found, broken, results)
    ends = soak.soak_ends(found.object, found.current, results, length)
    if obstacle or ends is None:
        return None, obstacle or retirement.NOT_PROVEN
    if not length:
        return found.checked, ""
    since, name = soak.last_to_serve(found)
    obstacle = f"{name} has not yet run the new value for `waves.soak`." if since + length >= ends else ""
    # These times are on the clusters' clocks.
    return max(ends, since + length) - min(done.clock_offset for done in passes), obstacle


def is_overtaken(service: Service, retired: Retired) -> bool:
    """Asked just before a message goes out. If it may no longer be true, the object is watched afresh."""
    fleet, key = service.fleet, fingerprint(retired.object)
    row = fleet.table.get(_WATCHES, key)
    known = (row.read_or_none(Watch) if row else None) or Watch(retired.object, "", 0)
    with suppress(InputError):
        scope, waited = object_scope(fleet.config, retired.object), fleet.clock.now() - retired.checked
        is_trusted = waited < retirement.TRUSTED_FOR
        due = retired.checked if is_trusted else _due(fleet, scope, _verify(fleet, scope), known.broken)[0]
        if (
            due is not None
            and due <= fleet.clock.now()
            and retirement.still_holds(retired, object_history(fleet, scope))
        ):
            return False
    log.event("retirement.withdrawn", object=retired.object)
    afresh = Watch(retired.object, "", service.clock.now(), began=known.began, broken=known.broken)
    fleet.table.put(_WATCHES, key, afresh)
    return True
