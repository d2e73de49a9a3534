"""How a pod is doing. Whoever asks whether a pod serves asks here."""

from dataclasses import dataclass

from reconciler.model.cluster import Pod, Workload

SLOW_START = 30
_STUCK_TERMINATING = 300
# Without a readiness probe, a container is ready between its crashes.
_CALM_AFTER_CRASH = 120
# A container that ends sooner may only have started before something that it needs, so it gets a second try.
UP_AND_RUNNING = 10
# After a run of this length the kubelet forgets the earlier crashes too.
_LONG_RUN = 600
_LONG_GRACE = 60
# A missing Secret may be about to appear, or a node about to join.
_HINDRANCE_MAY_PASS = 120
_ON_ITS_WAY = ("", "ContainerCreating", "PodInitializing")


@dataclass(frozen=True, kw_only=True)
class Health:
    """How pods are doing at one moment."""

    now: float
    deadline: float

    def shaky(self, pod: Pod) -> bool:
        return self.now - pod.restarted_at < min(_CALM_AFTER_CRASH + pod.last_run, self.deadline)

    def crashing(self, pod: Pod) -> bool:
        return pod.crash_looping or (pod.restarts > 1 and self.shaky(pod))

    def unready_for(self, pod: Pod) -> float:
        """Only a pod whose program has started, on a node that reports, says anything about what it was given."""
        running = pod.started and not pod.waiting and pod.ready_since is None and pod.tended_until is None
        return self.now - max(pod.unready_since, min(pod.started.values())) if running else 0

    def failing(self, pod: Pod) -> bool:
        return self.crashing(pod) or self.unready_for(pod) > self.deadline

    def faltering(self, pod: Pod) -> bool:
        """Not yet a failure, but no longer worth waiting for if a newer value is at hand."""
        return self.failing(pod) or self.shaky(pod) or self.unready_for(pod) > SLOW_START + pod.startup

    def serving(self, pod: Pod) -> bool:
        return pod.ready_since is not None and not pod.crash_looping and not self.shaky(pod)

    def recovering(self, pod: Pod) -> bool:
        """It has had one crash, and is back or on its way. We neither rely on it nor write it off."""
        is_back = pod.ready_since is not None
        is_due = pod.last_run >= UP_AND_RUNNING and self.now - pod.restarted_at <= SLOW_START + pod.startup
        one_off = pod.restarts <= 1 or pod.last_run >= _LONG_RUN
        return self.shaky(pod) and one_off and not pod.crash_looping and (is_back or is_due)

    def overdue(self, pod: Pod) -> bool:
        """It should have gone long ago, so its node is probably dead."""
        return pod.deleted is not None and self.now - pod.deleted > min(_STUCK_TERMINATING, self.deadline)

    def draining(self, pod: Pod) -> bool:
        """It takes no new work, and has a long grace period in which to finish the old."""
        return pod.deleted is not None and pod.deleted - (pod.tended_until or pod.deleted) > _LONG_GRACE

    def idle(self, pod: Pod) -> bool:
        """It serves nothing, and not just for a moment. To stop it takes nothing from its service."""
        since = max([pod.unready_since, *pod.started.values()])
        is_late = self.crashing(pod) or self.now - since > SLOW_START + pod.startup
        return pod.ready_since is None and is_late and not self.recovering(pod)

    def starting(self, pod: Pod) -> bool:
        """It has yet to be ready for the first time, and nothing says that it will not be."""
        began = max([pod.created, *pod.started.values()])
        hindered = pod.waiting not in _ON_ITS_WAY or bool(pod.unschedulable)
        in_time = self.now - began <= _HINDRANCE_MAY_PASS if hindered else self.recent(began)
        return pod.ready_since is None and pod.unready_since <= began and in_time and not self.crashing(pod)

    def lost(self, pod: Pod) -> bool:
        """It neither serves nor is about to, so even a replacement that cannot start is no loss."""
        return self.idle(pod) and not self.starting(pod)

    def recent(self, moment: float) -> bool:
        return self.now - moment <= self.deadline


def health_of(workload: Workload, now: float, deadline: float) -> Health:
    """Its own settings say how long its pods may take to serve, and `rollouts.deadline` where it has none."""
    startup = max((pod.startup + SLOW_START for pod in workload.pods if pod.startup), default=0)
    return Health(now=now, deadline=max(workload.progress_deadline or deadline, startup) + workload.min_ready)


def has_broken_down(pod: Pod) -> bool:
    """For one that does not serve: it has crashed or was ready once, unlike a standby."""
    return pod.crash_looping or pod.restarts > 0 or pod.unready_since > max(pod.started.values(), default=pod.created)


def cannot_start(pod: Pod) -> bool:
    """Its kubelet has refused it, as for a missing image. One that waits for a node or a volume may yet start."""
    return not pod.started and pod.waiting not in _ON_ITS_WAY


def last_change(pod: Pod) -> float:
    return max(pod.created, pod.unready_since, pod.restarted_at, pod.deleted or 0)
