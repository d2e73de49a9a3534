"""What `verify` answers. Its JSON is evidence that people keep: within a version, fields are only ever added."""

from collections.abc import Iterable, Sequence
from enum import StrEnum

from msgspec import Struct

from reconciler.model.teams import Caller

UNLISTED = "_unlisted"
"""In a place, it stands for the namespaces of a cluster that could not be listed. No namespace can have this name."""


class Conclusion(StrEnum):
    CLEAR = "clear"
    HELD = "held"
    """Something has the value, or may have it."""
    UNREAD = "unread"
    """A cluster or the vault could not be read, so the list of holders is not whole."""

    @property
    def exit_status(self) -> int:
        return {Conclusion.CLEAR: 0, Conclusion.HELD: 3, Conclusion.UNREAD: 1}[self]


class Holder(Struct, frozen=True, order=True, kw_only=True):
    cluster: str
    namespace: str
    kind: str
    name: str
    pod: str = ""
    certain: bool = False
    """False if it only may have the value."""
    versions: tuple[str, ...] = ()
    """Those in question that it has or may have. Empty if nothing shows which."""
    message: str
    place: str = ""
    """What `--except` calls it. Empty for the vault, which cannot be waived."""

    @property
    def title(self) -> str:
        place = "/".join(filter(None, (self.cluster, self.namespace)))
        return f"{self.kind} {self.name}{f', pod {self.pod}' if self.pod else ''}{f' in {place}' if place else ''}"


class Gap(Struct, frozen=True, order=True):
    """A place that was not seen."""

    cluster: str
    namespace: str
    message: str
    place: str = ""


class Waiver(Struct, frozen=True):
    """A place that the caller excepted, with what was found there. A whole cluster is not looked at."""

    place: str
    holders: tuple[Holder, ...] = ()
    unread: tuple[Gap, ...] = ()


class Copies(StrEnum):
    """How far Secrets and literal variables were searched for the values in question."""

    SEARCHED = "searched"
    PARTLY = "partly"
    NOT_SEARCHED = "not-searched"
    FAILED = "failed"
    """Not at all, though a probe should have got the values."""


class Unsearched(StrEnum):
    """What the role does not let `verify` look at."""

    NAMESPACES = "other-namespaces"
    EXTERNAL_SECRETS = "external-secrets"
    """The cluster has that operator."""
    VOLUMES = "persistent-volumes"
    KUBE_SYSTEM = "kube-system"

    @property
    def subject(self) -> str:
        return {
            Unsearched.NAMESPACES: "the classes of other namespaces",
            Unsearched.EXTERNAL_SECRETS: "some ExternalSecrets",
            Unsearched.VOLUMES: "the volumes behind claims",
            Unsearched.KUBE_SYSTEM: "the Secrets and pods of kube-system",
        }[self]


class Serving(Struct, frozen=True, kw_only=True):
    """How the long-running readers in one workload are doing. The times are on their cluster's clock."""

    workload: str
    since: float | None = None
    """Since when one of them has served without a break. None if none serves."""
    failing: int = 0
    """How many have crashed or stopped being ready, and do not serve."""
    troubled_by: float | None = None
    """If some do not serve and are not about to: no value that was made after this time is to blame."""


class Checked(Struct, frozen=True, kw_only=True):
    namespace: str
    pods: tuple[str, ...]
    """Every live pod."""
    secrets: int
    """How many Secrets were read."""
    readers: tuple[str, ...]
    carriers: tuple[str, ...]
    """The pods and the Secrets that use the object, whichever version they have."""
    serving: tuple[Serving, ...] = ()
    """For the readers that no trial speaks for. It holds back `retired`, and has no bearing on the outcome."""


class Coverage(Struct, frozen=True, kw_only=True):
    cluster: str
    namespaces: tuple[str, ...] | None
    """Those that are enrolled. None stands for all but the system's own."""
    pods: int
    secrets: int
    """How many pods and Secrets were found to use the object, whichever version they have."""
    unsearched: tuple[Unsearched, ...] = ()
    checked: tuple[Checked, ...] = ()

    @classmethod
    def of(
        cls,
        cluster: str,
        namespaces: tuple[str, ...] | None,
        checked: Sequence[Checked],
        unsearched: Iterable[Unsearched],
    ) -> "Coverage":
        return cls(
            cluster=cluster,
            namespaces=namespaces,
            pods=sum(len(namespace.readers) for namespace in checked),
            secrets=sum(len(namespace.carriers) for namespace in checked),
            unsearched=tuple(unsearched),
            checked=tuple(checked),
        )


class Verification(Struct, frozen=True, kw_only=True):
    version: int = 1
    outcome: Conclusion
    copies: Copies = Copies.NOT_SEARCHED
    caveat: str = ""
    """Why copies were not searched, or not all. It is the first line of the result."""
    id: str = ""
    """Of its entry in the app's history."""
    caller: Caller | None = None
    object: str
    checked: float
    release: str
    """Of the reconciler that checked."""
    current: str
    previous: str = ""
    """The newest earlier version that is not known to have the current value."""
    not_version: str | None = None
    asked_about: tuple[str, ...] = ()
    """The versions whose values the outcome speaks of."""
    same_value: tuple[str, ...] = ()
    """Earlier versions that are known to have the current value. Revoking one of them revokes that."""
    other_value: tuple[str, ...] = ()
    """Earlier versions that are known to have another value."""
    not_compared: tuple[str, ...] = ()
    not_searched: tuple[str, ...] = ()
    """The versions of which no copy was looked for."""
    waived: tuple[str, ...] = ()
    """The doubts that the caller chose to accept: `by-version`, `ignore-untracked` and `except`."""
    exceptions: tuple[Waiver, ...] = ()
    holders: tuple[Holder, ...] = ()
    untracked: tuple[Holder, ...] = ()
    """What may have the value by a way that the reconciler does not follow."""
    unread: tuple[Gap, ...] = ()
    clusters: tuple[Coverage, ...] = ()
    limits: tuple[str, ...] = ()
    """What the check cannot speak for, whatever its outcome."""
