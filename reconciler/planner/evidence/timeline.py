"""What one key of a Secret held at each time, and what a container can therefore have read.

A timeline is a row of intervals without gaps. After the last one, the key has its present bytes. A read takes time too,
and is as bad as the worst interval that it overlaps:

    The key held       certain  A read that needs the key           A read that can do without it
    the wanted value   yes      fresh                               fresh
    the wanted value   no       fresh                               in doubt: the key may not have been there yet
    another version    either   stale                               stale
    other bytes        yes      stale                               stale
    other bytes        no       in doubt: they could be any         in doubt
    nothing            yes      fresh: it had to wait               stale; in doubt if it started afterwards
                                in doubt if it plainly did not
    nothing            no       in doubt: it was there for a while  the same

A read that is in doubt is stale if it was over before the value existed, and otherwise unknown. Intervals that our
restart is known to have come after do not count, whatever the clocks say.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise

from msgspec.structs import replace

from reconciler.model.ledger import Interval, KeyRecord, Lack, Period
from reconciler.planner.evidence.files import Value
from reconciler.planner.inputs import CLOCK_MARGIN

Timeline = tuple[Interval, ...]

ABSENT = frozenset({Lack.NO_KEY, Lack.NO_SECRET})
_MOST_INTERVALS = 8


class Freshness(IntEnum):
    FRESH = 0
    UNKNOWN = 1
    STALE = 2


@dataclass(frozen=True, kw_only=True, slots=True)
class Reading:
    """One container's read of one key."""

    begin: float
    end: float
    """The second in which the container started; now, if it has yet to."""
    volume: bool
    bears: frozenset[Lack]
    """The kinds of absence with which the container starts all the same."""
    after: float = 0
    """The key's last change that our restart of its pod came after."""


def then(timeline: Timeline, until: float, held: str, at: float, *, certain: bool = True) -> Timeline:
    """With one more interval, unless the timeline already reaches that far."""
    last = timeline[-1] if timeline else None
    if until <= (last.until if last else 0):
        return timeline
    continues = last is not None and (last.held, last.certain) == (held, certain)
    return (*(timeline[:-1] if continues else timeline), Interval(round(until, 3), held, certain, at))


def judge(timeline: Timeline, reading: Reading, value: Value) -> tuple[Freshness, frozenset[str] | None]:
    """The table above. Also gives the other versions that it may have read, or None if it may have read any bytes."""
    doubt = Freshness.STALE if reading.end < value.first else Freshness.UNKNOWN
    worst, versions, anything = Freshness.FRESH, set(), False
    for each in _overlapped(timeline, reading):
        if each.held in ABSENT:
            # The margin on an environment's read is for clocks alone, and would put every first start in doubt.
            found_other = not each.certain and (reading.volume or reading.end < each.until)
            # A container that needs the key cannot start without it, so its start refutes the interval.
            found_other |= each.held not in reading.bears and reading.end + 1 + CLOCK_MARGIN < each.until < math.inf
            missed = Freshness.STALE if reading.end < each.until else Freshness.UNKNOWN
            worst = max(worst, doubt if found_other else Freshness.FRESH)
            worst = max(worst, missed if each.held in reading.bears else Freshness.FRESH)
            anything |= found_other
        elif each.held == Lack.OTHER_BYTES:
            worst, anything = max(worst, Freshness.STALE if each.certain else doubt), True
        elif each.held not in value.versions:
            worst = Freshness.STALE
            versions.add(each.held)
        elif not each.certain and Lack.NO_KEY in reading.bears:
            worst = max(worst, Freshness.UNKNOWN)
    return worst, None if anything else frozenset(versions)


def arrival(timeline: Timeline, reading: Reading, value: Value) -> float:
    """For a reading that is fresh: from when on an earlier start of that container was sure to get the value too."""
    others = (each for each in timeline if each.held not in value.versions and each.at > reading.after)
    return max((each.until + CLOCK_MARGIN for each in others if each.until <= reading.end + CLOCK_MARGIN), default=0)


def _overlapped(timeline: Timeline, reading: Reading) -> Iterator[Interval]:
    start, too_early = 0.0, False
    for each in timeline:
        overlaps = reading.begin < each.until and (start < reading.end + CLOCK_MARGIN or too_early)
        preceded = each.at <= reading.after
        if overlaps and not preceded:
            yield each
        # A node's clock can date a start before the key came, or before our restart. The container read what followed.
        start, too_early = each.until, overlaps and (preceded or each.held in ABSENT)


def bounded(timeline: Timeline, oldest_read: float, value: Value) -> Timeline:
    """Short enough to store. What no live pod can have read goes first; a merged interval never vouches for a read."""
    while len(timeline) > 1 and (len(timeline) > _MOST_INTERVALS or timeline[1].until <= oldest_read):
        owed = any(
            each.certain and each.held not in value.versions and each.until > oldest_read for each in timeline[:2]
        )
        timeline = (replace(timeline[1], held=Lack.OTHER_BYTES, certain=owed), *timeline[2:])
    return timeline


def stored(record: KeyRecord) -> Timeline:
    """The record's timeline. Earlier releases stored periods that could overlap, with the right bytes in between."""
    if record.until:
        return record.timeline
    # They counted no margin before these two times, and a reading has one.
    periods = [
        Period(Lack.OTHER_BYTES, 0, record.stale_before - CLOCK_MARGIN, record.at),
        Period(Lack.OTHER_BYTES, 0, record.fresh_from - CLOCK_MARGIN, record.at, certain=False),
        *record.wrong,
        *([replace(record.pending, end=max(record.at, record.pending.start), at=record.at)] if record.pending else []),
    ]
    timeline: Timeline = ()
    for start, end in pairwise(sorted({time for each in periods for time in (each.start, each.end) if time >= 0})):
        covering = [each for each in periods if each.start <= start and end <= each.end]
        at = max((each.at for each in covering), default=record.at)
        kinds = {(each.lack, each.certain) for each in covering}
        doubtful = (Lack.OTHER_BYTES, False) in kinds
        if (Lack.OTHER_BYTES, True) in kinds:
            timeline = then(timeline, end, Lack.OTHER_BYTES, at)
        elif absent := [lack for lack in sorted(ABSENT) if (lack, True) in kinds]:
            timeline = then(timeline, end, absent[0], at, certain=not doubtful)
        else:
            timeline = then(timeline, end, Lack.OTHER_BYTES if doubtful else record.version, at, certain=not kinds)
    return timeline
