"""What a program holds that rereads its files. Its owner's annotation says that it does; nothing can show it.

The file comes from   and                                                          It is
a Secret volume       the key has been right for as long as the volume is there    fresh
                      it has been right for `hot_reload.kubelet_wait`              fresh
                      it has been right for less                                   unknown, and waited for
a class's mount       the pod's status has shown the value for a moment            fresh
                      it shows another, within `hot_reload.driver_wait`            stale, and waited for
                      it shows another after that: the driver does not poll        as for any other program
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from reconciler.config.schema import HotReloadConfig
from reconciler.model.cluster import Pod
from reconciler.model.ledger import Interval
from reconciler.planner.evidence import timeline
from reconciler.planner.evidence.files import FileState
from reconciler.planner.evidence.keys import Condition, KeyState
from reconciler.planner.evidence.timeline import Freshness, Reading
from reconciler.planner.inputs import CLOCK_MARGIN

# The program's time to notice that the driver has replaced a file. `kubelet_wait` includes as much.
_REREAD_WITHIN = 30
_ANY_TIME = Reading(begin=0, end=math.inf, volume=True, bears=timeline.ABSENT)


@dataclass(frozen=True, kw_only=True, slots=True)
class Reload:
    freshness: Freshness
    others: frozenset[str] | None
    due: float
    """When it has the value at the latest: 0 if it started with it, infinity if no refresh is on its way."""


@dataclass(frozen=True, kw_only=True)
class Reloading:
    now: float
    waits: HotReloadConfig
    deadline: float
    crashing: Callable[[Pod], bool]

    def of_secret(self, pod: Pod, key: KeyState, reading: Reading) -> Reload | None:
        """None if the pod is to be judged by its start, like any other."""
        freshness, others = timeline.judge(key.timeline, replace(reading, end=self.now), key.file.value)
        if key.condition is Condition.UNCHECKED:
            return Reload(freshness=max(freshness, Freshness.UNKNOWN), others=None, due=math.inf)
        if freshness is Freshness.FRESH:
            return Reload(freshness=freshness, others=others, due=0)
        if key.condition is not Condition.RIGHT:
            return Reload(freshness=freshness, others=others, due=math.inf)
        # The kubelet refreshes no volume while it is busy starting the pod's containers.
        if pod.waiting or not pod.started:
            starting = self.now - pod.created < self.deadline
            return self._by(pod, self.now + self.waits.kubelet_wait, others) if starting else None
        right_since = max((each.until for each in key.timeline if _misleads(each, key)), default=0)
        started = 0 if pod.restarts else max(pod.started.values())
        return self._by(pod, max(right_since, started) + self.waits.kubelet_wait, others)

    def of_mount(self, pod: Pod, class_name: str, file: FileState, *, behind: bool, edited: float) -> Reload | None:
        """`behind` says that the pod's status lacks the value, and `edited` when the class last changed."""
        shown = file.history.find(pod.mounted[class_name].get(file.wanted.status_id or "", ""))
        if behind:
            missed = (each.created for each in file.history.versions if shown and each.created > shown.created)
            since = min(missed, default=edited) if file.wanted.follows_latest else max(edited, file.wanted.head.created)
            due = max(since, pod.mounted_at.get(class_name, 0)) + self.waits.driver_wait
            others = frozenset({shown.id}) if shown else None
            return Reload(freshness=Freshness.STALE, others=others, due=due) if self.now < due else None
        polled, remapped = pod.refreshed.get(class_name), max(file.since, file.unseen_edit)
        if not (polled and shown) or polled - CLOCK_MARGIN < remapped or file.wanted.undecided:
            return None
        if file.value.sole and not remapped:
            return Reload(freshness=Freshness.FRESH, others=frozenset(), due=0)
        # A later poll may have been for another file of the class.
        arrived = min(polled, max(file.value.born, remapped) + self.waits.driver_wait)
        return self._by(pod, arrived + _REREAD_WITHIN, file.others_between(pod.created, polled))

    def _by(self, pod: Pod, due: float, others: frozenset[str] | None) -> Reload:
        if pod.tended_until is not None and pod.tended_until < due:
            due = math.inf
        # Crashes from before the value arrived are not its fault, so the pod does not count until they are forgotten.
        elif due <= self.now < due + self.deadline and pod.crashed_at < due and self.crashing(pod):
            due = self.now + _REREAD_WITHIN
        if self.now < due:
            return Reload(freshness=Freshness.UNKNOWN, others=others, due=due)
        return Reload(freshness=Freshness.FRESH, others=frozenset(), due=due)


def _misleads(interval: Interval, key: KeyState) -> bool:
    """While a key is absent, the volume keeps the bytes from before."""
    return timeline.judge((interval,), _ANY_TIME, key.file.value)[0] is not Freshness.FRESH
