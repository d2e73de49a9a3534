"""What a node remembers. Tests judge by these, not by what the reconciler reports."""

from dataclasses import dataclass, field


@dataclass(eq=False)
class ContainerStart:
    """One run of one container. Files are keyed by their absolute path in the container."""

    namespace: str
    workload: str  # The Deployment, StatefulSet, DaemonSet, Rollout or Job; for a bare pod, its own name.
    pod: str
    pod_uid: str = field(repr=False)
    container: str
    init: bool = field(repr=False)
    restart_count: int
    started_at: float
    env: dict[str, str]
    files_at_start: dict[str, bytes] = field(repr=False)
    files: dict[str, bytes] = field(repr=False)  # As they are now, or were at the end.
    cron_job: str = field(default="", repr=False)
    ready: bool = False
    ended_at: float | None = None
    exit_code: int | None = None

    def holds(self, value: str | bytes) -> bool:
        """Whether the value is part of any variable or file."""
        needle = value.encode() if isinstance(value, str) else value
        return any(needle in each for each in (*(text.encode() for text in self.env.values()), *self.files.values()))


@dataclass(frozen=True)
class SecretWrite:
    """A write by the driver: `create`, `replace` (1.6) or `patch` (1.5's rotation)."""

    time: float
    namespace: str
    secret: str
    pod: str
    verb: str
    data: dict[str, bytes]
