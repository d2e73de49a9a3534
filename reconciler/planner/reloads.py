"""The verdicts on a workload that takes new values by rereading its files. `proof.reloading` has the evidence."""

import math
from collections.abc import Collection

from reconciler.model import names
from reconciler.model.results import Reason, State, Verdict
from reconciler.model.wording import moment
from reconciler.planner.guard import opt_in
from reconciler.planner.guard.health import Health
from reconciler.planner.holdings import Holding
from reconciler.planner.inputs import Situation
from reconciler.planner.sources import Consumer
from reconciler.proof.pods import Standing
from reconciler.proof.reloading import Reloading
from reconciler.proof.verdicts import Proven

OWNERS_WORD = f"That rests on its owner's word, in the annotation {names.HOT_RELOAD}."


def reloading(situation: Situation) -> Reloading:
    config = situation.rules.config
    health = Health(now=situation.pods_seen, deadline=config.rollouts.deadline)
    return Reloading(
        now=situation.now,
        waits=config.hot_reload,
        deadline=health.deadline,
        crashing=lambda pod: health.crashing(pod) or health.shaky(pod),
    )


def follows_a_secret(consumer: Consumer) -> bool:
    """Whether a write to a synced Secret reaches its running program."""
    return opt_in.hot_reloads(consumer.workload) and any(each.volume and each.follows for each in consumer.reads)


def awaited(holdings: Collection[Holding], doubt: Standing = Standing.UNKNOWN) -> list[Holding]:
    """What live pods lack, and are to get without a restart."""
    return [
        each for each in holdings if each.reload_due is not None and each.standing >= doubt and each.pod.deleted is None
    ]


def ahead(holdings: Collection[Holding], secret: Verdict) -> Verdict:
    """For a workload whose Secret is not right yet. If only a write is missing, say that no restart follows."""
    if secret.state is not State.STALE or not (lacking := awaited(holdings)):
        return secret
    message = f"It rereads its files, and gets {_objects(lacking)} without a restart. {secret.message}"
    return Verdict(State.STALE, Reason.RELOADING, message)


def under_way(holdings: Collection[Holding], *, forced: bool = False) -> Verdict | None:
    """Force ends all doubt, so it waits for the reload that will prove a presumed pod."""
    lacking = awaited(holdings, Standing.PRESUMED if forced else Standing.UNKNOWN)
    coming = [each for each in lacking if each.reload_due != math.inf]
    if not coming:
        if not lacking:
            return None
        message = f"Pod {lacking[0].pod.name} rereads its files, but nothing shows that its node still refreshes them."
        return Verdict(State.UNKNOWN, Reason.NO_EVIDENCE, f"{message} If the node is dead, delete the pod.")
    due = max(each.reload_due or 0 for each in coming)
    message = f"It rereads its files, and is given until {moment(due)} to get {_objects(coming)} without a restart."
    if any(each.secret is None and each.out_of_reach for each in coming):
        # The driver may poll at any moment, so there is no time before which looking again is of no use.
        return Verdict(
            State.WAITING, Reason.RELOADING, f"{message} If the driver has not polled by then, it is restarted."
        )
    return Verdict(State.WAITING, Reason.RELOADING, message, due)


def done(proven: Proven, holdings: Collection[Holding], since: float) -> Verdict | None:
    """`since` is when the run began."""
    if not (last := max((each.reload_due or 0 for each in holdings), default=0)):
        return None
    message = f"Its files have the current values, and it has had time to reread them. {OWNERS_WORD}"
    return proven.verdict(Reason.RELOADED, message, changed=last >= since)


def _objects(holdings: Collection[Holding]) -> str:
    return ", ".join(sorted({each.label for each in holdings}))
