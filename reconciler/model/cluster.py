"""What a cluster holds, cut down to what decisions need."""

import re
from collections import ChainMap
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, cast

from msgspec import Struct

from reconciler.model import names
from reconciler.model.objects import ObjectSpec
from reconciler.model.seals import Seal
from reconciler.model.sources import Source
from reconciler.model.vault import ObjectRef


class Kind(StrEnum):
    CLUSTER = "Cluster"
    EVENT = "Event"
    JOURNAL = "Journal"
    OBJECT = "VaultObject"
    CLASS = "SecretProviderClass"
    EXTERNAL_SECRET = "ExternalSecret"
    SECRET = "Secret"
    DEPLOYMENT = "Deployment"
    STATEFUL_SET = "StatefulSet"
    DAEMON_SET = "DaemonSet"
    ROLLOUT = "Rollout"
    JOB = "Job"
    CRON_JOB = "CronJob"
    POD = "Pod"
    PODS = "Pods"
    """The pods of one owner that we cannot read, such as an operator's resource, if they ask for eviction."""

    @classmethod
    def _missing_(cls, value: object) -> "Kind | None":
        """The configuration adds kinds, and a stored result may name one that it no longer has."""
        if not (isinstance(value, str) and re.fullmatch(r"[A-Z][A-Za-z0-9]*(\.[-.a-z0-9]+)?", value)):
            return None
        kind = str.__new__(cls, value)
        kind._name_ = kind._value_ = value
        return kind

    @property
    def is_configured(self) -> bool:
        return self not in _BUILT_IN

    @property
    def restartable(self) -> bool:
        return self in _RESTARTABLE or self.is_configured

    @property
    def is_workload(self) -> bool:
        return self.restartable or self in (Kind.JOB, Kind.CRON_JOB, Kind.POD)


_BUILT_IN = frozenset(Kind)
_RESTARTABLE = frozenset({Kind.DEPLOYMENT, Kind.STATEFUL_SET, Kind.DAEMON_SET, Kind.ROLLOUT, Kind.PODS})


def is_resource_name(name: str) -> bool:
    return re.fullmatch(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?", name) is not None


class Owner(Struct, frozen=True, rename="camel"):
    api_version: str
    kind: str
    name: str
    uid: str


class SecretSpec(Struct, frozen=True):
    """A Secret that a source fills, as one entry of a class's `secretObjects` does."""

    name: str
    type: str
    files: Mapping[str, str]
    """The mounted file behind each key."""
    labels: Mapping[str, str] = {}
    annotations: Mapping[str, str] = {}


class ProviderClass(Struct, frozen=True, kw_only=True):
    namespace: str
    name: str
    uid: str
    resource_version: str
    generation: int
    created: float
    edited: float
    """When the spec last changed, at the latest."""
    provider: str
    parameters: Mapping[str, str]
    secrets: tuple[SecretSpec, ...]
    labels: Mapping[str, str] = {}
    annotations: Mapping[str, str] = {}
    objects: tuple[ObjectSpec, ...] = ()
    problem: str = ""
    """Why the provider would refuse the class."""
    ledger_is_ours: bool = True
    """False if someone else wrote that annotation last, as a restore from an export does."""
    not_in_git: tuple[str, ...] = ()
    """Its annotations for us that Flux would remove."""

    @property
    def kind(self) -> Kind:
        return Kind.CLASS

    @property
    def vault(self) -> str:
        return self.parameters.get("keyvaultName", "").strip().lower()

    def ref(self, spec: ObjectSpec) -> ObjectRef:
        return ObjectRef(self.vault, spec.kind, spec.name.lower())

    @property
    def refs(self) -> frozenset[ObjectRef]:
        return frozenset(self.ref(spec) for spec in self.objects)

    @property
    def entries(self) -> tuple[tuple[ObjectRef, ObjectSpec], ...]:
        return tuple((self.ref(spec), spec) for spec in self.objects)

    @property
    def api_version(self) -> str:
        return names.CSI_API

    def may_use(self, vault: str, object_name: str) -> bool:
        """One that cannot be parsed may use any object of its vault."""
        return vault in ("", self.vault) and (
            not object_name or bool(self.problem) or any(spec.name.lower() == object_name for spec in self.objects)
        )


class Secret(Struct, frozen=True, kw_only=True):
    namespace: str
    name: str
    uid: str
    resource_version: str
    created: float
    managed: bool
    written: Mapping[str, float]
    """For each key, when its bytes last changed, at the latest."""
    seals: tuple[Seal, ...] = ()
    claimed: frozenset[str] = frozenset()
    """Keys that the manager of our writes owns in `managedFields`."""
    writers: Mapping[str, frozenset[str]] = {}
    """For each key, the field managers of others that own it."""
    makers: frozenset[str] = frozenset()
    """The other field managers that own its type. A type never changes, so they include whoever made the Secret."""
    applied: frozenset[str] = frozenset()
    """Keys that someone else owns by server-side apply. Unless they force it, a seal would block their next change."""
    bypassed: Mapping[str, float] = {}
    """By key, the date of the last apply that may have changed its bytes without taking it from its owners."""
    data: Mapping[str, bytes] = {}
    type: str = "Opaque"
    labels: Mapping[str, str] = {}
    annotations: Mapping[str, str] = {}
    owners: tuple[Owner, ...] = ()

    def __repr__(self) -> str:
        return f"Secret({self.namespace}/{self.name})"

    def __rich_repr__(self) -> Any:
        return [f"{self.namespace}/{self.name}"]


class Mount(Struct, frozen=True):
    """A CSI volume that names a class."""

    source: str
    attributes: tuple[tuple[str, str], ...] = ()
    """The volume's other attributes, which override the class's parameters."""
    credential: str = ""
    """`nodePublishSecretRef`."""
    containers: tuple[str, ...] = ()
    follows: bool = False
    """Each of those containers would see a refresh: none uses `subPath`, and none has run to its end."""


class Read(Struct, frozen=True):
    """A container's use of a Secret: one key, or all of them if `key` is None."""

    container: str
    secret: str
    key: str | None
    optional: bool = False
    volume: bool = False
    """The kubelet fills a volume before it pulls the image, but reads the environment as the container starts."""
    follows: bool = False
    """As for a `Mount`."""


class Usage(Struct, frozen=True):
    mounts: tuple[Mount, ...] = ()
    reads: tuple[Read, ...] = ()
    claims: tuple[str, ...] = ()
    passing: tuple[str, ...] = ()
    """Secrets that the kubelet fetches anew for each pull or call to the driver. The pod keeps nothing of them."""
    foreign: tuple[tuple[str, Read], ...] = ()
    """The Secrets of other namespaces with which its claims are mounted, each after its namespace."""


class Placement(Struct, frozen=True, omit_defaults=True):
    """Who a pod runs as and where: all that decides whether it can mount a class."""

    service_account: str = "default"
    node_selector: Mapping[str, str] = {}
    node_affinity: Any = None
    tolerations: tuple[Any, ...] = ()
    node_name: str = ""
    identity_binding: str = ""
    """The `aadpodidbinding` label, by which pod identity chooses the identity."""


class Pod(Struct, frozen=True, kw_only=True):
    namespace: str
    name: str
    uid: str
    created: float
    usage: Usage
    started: Mapping[str, float]
    """When each container last started. One that never has is absent."""
    placed: float | None = None
    """When it was given a node. Nothing is mounted before that."""
    ready_since: float | None = None
    unready_since: float = 0
    deleted: float | None = None
    """The end of its grace period, if it is terminating."""
    crash_looping: bool = False
    restarted_at: float = 0
    """When a container last started again after a failure."""
    restarts: int = 0
    last_run: float = 0
    """How long a container had run when it last failed."""
    crashed_at: float = 0
    tended_until: float | None = None
    """When its kubelet stopped refreshing its volumes, if it is terminating or its node has gone silent."""
    node: str = ""
    silent: bool = False
    """Its node has stopped reporting."""
    lasting: bool = True
    """Its containers are meant to keep running."""
    evictable: bool = False
    program: frozenset[int] = frozenset()
    """What it runs, if it has no controller that we know. An operator may run pods of several sorts."""
    rereads: bool = False
    """It has the annotation that says so itself. A template that has it speaks only for the pods made from it."""
    template: str = ""
    """The hash by which its controller tells its templates apart."""
    release: tuple[str, ...] = ()
    """As for a `Workload`. Admission and the network may have added to what its template had."""
    startup: float = 0
    """How long its startup and readiness probes allow its containers to come up."""
    checks_readiness: bool = False
    unschedulable: str = ""
    """Why it has no node, as the scheduler puts it."""
    waiting: str = ""
    """Why a container has not started, as the kubelet puts it."""
    revision: str = ""
    owner: Owner | None = None
    mounted: Mapping[str, Mapping[str, str]] = {}
    """By class, the version of each object id in the pod's status object."""
    refreshed: Mapping[str, float] = {}
    """By class, when its status object last changed, if it has since the mount. It does when the driver polls."""
    mounted_at: Mapping[str, float] = {}
    """By class, when its status object was made."""
    drivers: frozenset[str] = frozenset()
    """The field managers of its status objects. The driver's is named after its binary, so it has to be learnt."""

    @property
    def mounts_in_use(self) -> list[Mount]:
        """A volume that no container names counts only if a status shows that it was mounted."""
        return [mount for mount in self.usage.mounts if mount.containers or mount.source in self.mounted]


class Requirement(Struct, frozen=True):
    """One term of a label selector."""

    key: str
    operator: str
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        found = labels.get(self.key) in self.values if self.operator in ("In", "NotIn") else self.key in labels
        return found == (self.operator in ("In", "Exists"))


class Workload(Struct, frozen=True, kw_only=True):
    """A controller with its live pods, or a pod that has no controller we know."""

    kind: Kind
    namespace: str
    name: str
    uid: str
    usage: Usage
    placement: Placement = Placement()
    pods: tuple[Pod, ...] = ()
    api_version: str = "apps/v1"
    resource_version: str = ""
    generation: int = 1
    edited: float = 0
    annotations: Mapping[str, str] = {}
    not_in_git: tuple[str, ...] = ()
    """Its annotations for us that Flux would remove."""
    template_annotations: Mapping[str, str] = {}
    template_labels: Mapping[str, str] = {}
    release: tuple[str, ...] = ()
    """What tells its owner's templates apart: the images, and the names of the annotations but for restart stamps."""
    owner: Owner | None = None
    desired: int = 0
    rolling: bool = False
    """The controller has yet to put every pod on the current template."""
    paused: bool = False
    finished: bool = False
    stops_first: bool = False
    """A restart can take a serving pod down before its replacement is ready."""
    stops_at_once: int = 1
    """How many pods a patch can take down before any replacement is ready, unless that is all of them."""
    stops_all: bool = False
    """A patch can take every pod down before any replacement is ready."""
    recreates: bool = False
    """After a patch, the controller makes no new pod until every old one is gone."""
    counts_unavailable: bool = True
    """Its controller is known to stop no serving pod while too many others are unavailable."""
    patch_deletes_claims: bool = False
    eviction_deletes_claims: bool = False
    unpinned_image: str = ""
    """An image whose tag its controller looks up again when the template changes."""
    placeholder: bool = False
    """It exists only to mount a class, as the application routing add-on's do."""
    evicts: bool = False
    """It is restarted by evicting its pods, and not by a patch."""
    min_ready: float = 0
    progress_deadline: float = 0
    """Zero unless its owner has set one."""
    updated: int = 0
    """How many pods its controller counts as being on the current template."""
    ordered: bool = False
    """It is a StatefulSet that replaces no pod while one is unready."""
    complaint: str = ""
    """Why its controller cannot create a pod, such as a full quota."""
    selector: tuple[Requirement, ...] = ()
    manual: str = ""
    """Why a template change would not replace every pod: `OnDelete`, `partition`, `in-place` or `workloadRef`."""
    restart_at: float | None = None
    template_from: str = ""
    """The Deployment that a Rollout's `workloadRef` names."""
    counts_replicas: bool = True
    """False if it does not say how many pods it wants, so that `desired` is a guess from those that it has."""
    plural: str = ""
    """This field and those after it are for a kind that the configuration adds."""
    template_path: tuple[str, ...] = ("spec", "template")
    pod_label: str = ""

    @property
    def title(self) -> str:
        return f"{self.kind}/{self.name}"

    def mount_of(self, source: str) -> Mount:
        candidates = (self.usage, *(pod.usage for pod in self.pods))
        return next(mount for usage in candidates for mount in usage.mounts if mount.source == source)

    @property
    def as_owner(self) -> Owner:
        if self.kind is Kind.PODS and self.owner:
            return self.owner
        return Owner(self.api_version, self.kind.partition(".")[0], self.name, self.uid)


class Snapshot(Struct, frozen=True):
    """One namespace. `classes` has every provider's; `secrets` at least those that the classes declare."""

    namespace: str
    classes: Mapping[str, ProviderClass]
    secrets: Mapping[str, Secret]
    workloads: tuple[Workload, ...]
    others: Mapping[str, Source] = {}
    """The sources that are not classes."""

    @property
    def sources(self) -> Mapping[str, Source]:
        return ChainMap(cast(Any, self.others), cast(Any, self.classes)) if self.others else self.classes
