"""Tells once that a rotation has left no holder of the earlier value, so that automation can revoke it.

A run that rolled a version out puts its object under watch. That run, and each later one that finds the object current
everywhere, has it verified. The message goes out on an all-clear, once the new value has passed its soak. It names
only versions whose value is known to differ from the current one: revoking any other might revoke the live credential.
Nor does it name one whose copies were not searched for.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from reconciler.config.durations import DAY, MINUTE
from reconciler.model.requests import Request, Trigger
from reconciler.model.results import ObjectUse, Outcome, Result, State
from reconciler.model.vault import History
from reconciler.model.verification import Conclusion, Copies, Verification
from reconciler.model.wording import count
from reconciler.notify.notification import Notification, Retired

WATCHED_FOR = 90 * DAY
# A message that has waited longer for its sink is verified again, as a pin or a restore can bring a value back.
TRUSTED_FOR = 5 * MINUTE
NOT_PROVEN = "Nothing holds the earlier value, but the new one has failed, or has not run in every workload yet."
_MOST_VERSIONS, _MOST_TAGGED = 100, 4
_LONGEST_OBSTACLE = 1000


class Watch(Struct, frozen=True, omit_defaults=True):
    object: str
    version: str
    """The version that was rolled out."""
    since: float
    message: str = ""
    """The id of its message, stored before that is sent, so that a crash repeats it under the same id."""
    told: bool = False
    retired: str = ""
    """The newest version that a message has named. Writing the current value again must not repeat that message."""
    checked: float = 0
    """When the latest check began that gave no all-clear."""
    obstacle: str = ""
    """What that check found in the way."""
    began: float = 0
    """When the first version was made that no message has vouched for. Any since then may have broken a reader."""
    broken: Mapping[str, int] = {}
    """As `soak.broken_before` gives it."""


def renewed(known: Watch | None, use: ObjectUse, started: float) -> Watch:
    """The watch for a new version. A reader that failed on the last one does not count as broken before this."""
    watch = Watch(use.object, use.wanted, started, retired=known.retired if known else "", began=use.created)
    if known and not known.told and started - known.since < WATCHED_FOR:
        return replace(watch, began=known.began or use.created, broken=known.broken)
    return watch


def rotated(request: Request, results: Iterable[Result]) -> dict[str, ObjectUse]:
    """By object, a use of the version that a run was told of or has rolled out."""
    announced = {each.ref.label: each.version for each in request.expected}
    uses = [(each, use) for each in results for use in each.objects if not use.pinned]
    moved = (use for each, use in uses if each.state is State.VERIFIED or use.stale or use.object in announced)
    return {use.object: use for use in sorted(moved, key=lambda use: use.created)}


def is_due(watch: Watch, request: Request, now: float) -> bool:
    """A holder can stay for months, so the timers look for it less and less often, down to once a day."""
    age = now - watch.since
    rested = not request.by_timer or now - watch.checked >= min(age / 4, DAY)
    return not watch.told and age < WATCHED_FOR and rested


def worth_verifying(watched: Iterable[Watch], request: Request, results: Sequence[Result]) -> Iterator[str]:
    """Verifying costs a look at the whole fleet, so it waits until a run has seen nothing behind.

    The first check does not wait for what the reconciler leaves alone. Nothing else sees how that did on the old value.
    """
    uses = [(each, use) for each in results for use in each.objects]
    seen, behind = {use.object for _, use in uses}, {use.object for _, use in uses if use.stale}
    awaited = {use.object for each, use in uses if use.stale and each.state is not State.SKIPPED}
    for watch in (watch for watch in watched if watch.object in seen or request.trigger is Trigger.SWEEP):
        if watch.object not in (behind if watch.checked else awaited):
            yield watch.object


def obstacle(found: Verification) -> str:
    """What keeps the message back, or "". A person can weigh a doubt. Automation would revoke regardless."""
    if holders := (*found.holders, *found.untracked):
        more = f" There are {len(holders) - 1} more." if holders[2:] else ""
        return f"{holders[0].title} may hold the earlier value: {holders[0].message}{more}"[:_LONGEST_OBSTACLE]
    if found.unread:
        return f"{found.unread[0].place or found.object} was not read: {found.unread[0].message}"[:_LONGEST_OBSTACLE]
    if found.copies is Copies.FAILED or found.previous in set(found.other_value).intersection(found.not_searched):
        return found.caveat
    if found.outcome is not Conclusion.CLEAR or found.waived or not found.current:
        return "The check was not clear beyond doubt."
    if found.previous in found.not_compared:
        return f"Version {found.previous[:8]} could not be compared with the current one, so it may be the same value."
    return ""


def still_holds(retired: Retired, history: History) -> bool:
    """A message can wait hours for its sink, and a rollback meanwhile makes a version that it names live again."""
    current = history.find(retired.current)
    return current is not None and current in history.newest


def is_news(watch: Watch, found: Verification) -> bool:
    """The value before the current one must be known to differ, or nothing may have been rotated at all."""
    return found.previous in found.other_value and found.previous != watch.retired


def notification(
    message_id: str, run_id: str, trigger: str, found: Verification, tags: Mapping[str, dict[str, str]]
) -> Notification:
    versions = tuple(version for version in found.other_value if version not in found.not_searched)[:_MOST_VERSIONS]
    tagged = {version: tags[version] for version in versions[:_MOST_TAGGED] if tags.get(version)}
    return Notification(
        id=message_id,
        run=run_id,
        trigger=trigger,
        outcome=Outcome.DONE,
        events=("retired",),
        title=f"Key Vault: {count(len(versions), 'earlier version')} no longer held by any workload",
        retired=Retired(found.object, found.current, versions, found.checked, " ".join(found.limits), tagged),
    )
