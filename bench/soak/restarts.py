"""The judge of restarts: each needs a cause that the node's records show."""

from collections import Counter
from collections.abc import Iterator

from bench.soak.estate import Estate
from bench.soak.history import clock
from bench.soak.programs import bad_values
from bench.soak.recording import RecordingProxy, Restart
from bench.soak.sites import SECRET, Site
from bench.soak.violation import Violation
from sandbox.node.records import ContainerStart, SecretWrite

# A container that has crashed stands for its pod until the kubelet starts the next.
_LONGEST_BACKOFF = 6
_NEAR_A_WRITE = 3


class Restarts:
    def __init__(self, estate: Estate) -> None:
        self._estate = estate
        self._judged: set[Restart] = set()
        self.causes: Counter[str] = Counter()

    def judge(self) -> Iterator[Violation]:
        """Reads what is new since the last call."""
        for site in self._estate.sites:
            previous: dict[str, float] = {}
            for restart in self._estate.proxies[site.cluster].restarts[:]:
                if restart.namespace != site.namespace.name:
                    continue
                if restart not in self._judged:
                    self._judged.add(restart)
                    cause = _cause(site, self._estate.proxies[site.cluster], restart, previous.get(restart.workload, 0))
                    self.causes[cause or "none"] += 1
                    if not cause:
                        yield Violation("restart", f"{restart.workload} had no cause at {clock(restart.time)}", site)
                previous[restart.workload] = restart.time


def _cause(site: Site, proxy: RecordingProxy, restart: Restart, previous: float) -> str | None:
    shape, now = site.shape(restart.workload), restart.time
    live = [run for run in site.node.starts(shape.name) if run.started_at <= now <= _gone_at(run, now)]

    def lacked(run: ContainerStart, since: float) -> bool:
        return any(any(each.lacking(shape, run.env, run.files_at_start)) for each in site.wanted_between(since, now))

    if any(lacked(run, run.started_at) for run in live):
        return "stale"
    # A container that crashes may come back with the new value, but only a new pod can be proven to have it.
    if any(lacked(run, run.pod_created) for run in live):
        return "pod older than its value"
    if any(start <= now <= end for start, end in site.forced):
        return "forced"
    # No cluster shows what a container read, so one that started around a revert has to go.
    if was_reverted(site, proxy, restart.workload, previous, now):
        return "reverted by the driver"
    # Times in a cluster have whole seconds, so only a restart of ours shows that a start came after our write.
    for at in (at for secret in shape.secrets for at in _our_writes(site, proxy, secret) if at > previous):
        if any(at <= run.started_at < at + _NEAR_A_WRITE for run in live):
            return "read near a write"
    # Without a grant, values reach the reconciler only on their way to a Secret.
    oldest = min((run.started_at for run in live), default=now)
    for at, file in site.same_values if shape.mounts and not site.granted else ():
        if oldest < at <= now and any(
            each.files.get(file) not in each.keys.values() for each in site.wanted_between(at, now)
        ):
            return "same value that cannot be compared"
    return None


def was_reverted(site: Site, proxy: RecordingProxy, workload: str, start: float, end: float) -> bool:
    shape = site.shape(workload)
    for write in (write for secret in shape.secrets for write in _unrepaired(site, proxy, secret, start, end)):
        wanted = site.wanted_between(write.time, write.time)[-1].of_secret(write.secret)
        read = wanted.keys() if shape.every_key or write.secret != SECRET else shape.keys
        if any(wanted[key] not in write.data.get(key, b"") for key in read):
            return True
    return False


def _gone_at(run: ContainerStart, now: float) -> float:
    return (run.ended_at or now) + (_LONGEST_BACKOFF if run.exit_code and bad_values(run) else 0)


def _our_writes(site: Site, proxy: RecordingProxy, secret: str) -> list[float]:
    return [proxy.revisions.get(each.revision, 0) for each in proxy.secrets[site.namespace.name, secret][:]]


def _unrepaired(site: Site, proxy: RecordingProxy, secret: str, start: float, end: float) -> list[SecretWrite]:
    """The driver's writes in between, and those before that we had not repaired, which left new pods without a seal."""
    repaired = max((at for at in _our_writes(site, proxy, secret) if at <= start), default=0)
    return [each for each in site.node.secret_writes if each.secret == secret and repaired < each.time <= end]
