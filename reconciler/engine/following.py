"""One step of following a run in a cluster, the same for the command line and the deployed app."""

import random

from msgspec.structs import replace

from reconciler.engine import glance, slots
from reconciler.engine.fleet import Fleet, Member
from reconciler.engine.passes import Pass
from reconciler.engine.requeue import Patience, Progress, advance, vanished, waited

_SLOW_PASS = 2.0


def after_glance(fleet: Fleet, member: Member, progress: Progress, part_of: glance.PartOf) -> Progress | None:
    """None if a pass is needed."""
    if not glance.still_waiting(fleet, member, progress, part_of):
        return None
    return waited(progress, fleet.clock.now(), fleet.cluster(member).kube.clock_offset)


def after_pass(
    fleet: Fleet, member: Member, progress: Progress, done: Pass, patience: Patience, began: float
) -> Progress:
    request, now = progress.next_request, fleet.clock.now()
    seen, selected = done.results_for(request), done.selected(request)
    after = advance(progress, seen, selected, patience, now, random.random(), done.clock_offset)
    slots.release(fleet, member, [each for each in vanished(progress, after) if each.kind.restartable])
    watched = glance.watched(fleet, member, progress, seen, done.acted) if after.due is not None else ()
    large = progress.large or bool(done.seen and done.seen.spared.get(request))
    return replace(after, looked=began, slow=now - began > _SLOW_PASS, large=large, watched=watched)
