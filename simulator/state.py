"""The whole simulated world as plain data, so that it can be copied and compared in one call."""

import json
import math

import msgspec
from msgspec import Struct

from sandbox.pace import quickened

START = 1_800_000_000.25
VAULT = "kv-sim"
VAULT_URL = f"https://{VAULT}.vault.azure.net"
NAMESPACE = "shop"
TENANT = "second-tenant"


class Record(Struct, kw_only=True, array_like=True):
    pass


class Version(Record, kw_only=True):
    id: str
    value: str
    created: float
    enabled: bool = True
    not_before: float | None = None
    expires: float | None = None
    tags: dict[str, str] = {}


class Manager(Record, kw_only=True):
    time: float | None
    fields: list[str]


class Stored(Record, kw_only=True):
    """A Secret or a class. `fields` is flat: `type`, `spec`, `data/KEY`, `labels/KEY` and so on."""

    name: str
    uid: str
    created: float
    version: int = 0
    generation: int = 0
    fields: dict[str, str] = {}
    managers: dict[str, Manager] = {}
    """By `NAME/OPERATION`."""

    def section(self, name: str) -> dict[str, str]:
        return {key[len(name) + 1 :]: value for key, value in self.fields.items() if key.startswith(f"{name}/")}


class Page(Record, kw_only=True):
    """A ConfigMap in the journal's namespace."""

    version: int
    labels: dict[str, str]
    data: dict[str, str]


class Workload(Record, kw_only=True):
    kind: str
    name: str
    uid: str
    spec: str
    """As JSON, the template included."""
    edited: float
    patched: float = 0
    """By the reconciler. `edited` is by anyone else."""
    generation: int = 1
    version: int = 1
    annotations: dict[str, str] = {}
    owner: str = ""
    made: int = 0
    complaint: str = ""
    sound_until: float = 0
    """For the referee: when its owner last replaced a template that would serve on a good value."""
    just_restarted: bool = False
    """No pass has looked since our patch, so none can tell that from a release that follows now."""


class Mount(Record, kw_only=True):
    files: dict[str, str]
    versions: dict[str, str]
    at: float
    next_sync: float
    next_poll: float
    changed: float = 0
    generation: int = 1


class Pod(Record, kw_only=True):
    """One container each. Times are true ones; the node's skew is added when they are reported."""

    name: str
    uid: str
    workload: str
    template: str
    created: float
    due: float
    """When the kubelet next turns to it."""
    placed: float | None = None
    deleted: float | None = None
    gone_at: float | None = None
    mounts: dict[str, Mount] = {}
    volumes: dict[str, str] | None = None
    """What its Secret volumes were filled with, by `SECRET/KEY`."""
    filled_at: float = 0
    waiting: str = "ContainerCreating"
    complaint: str = ""
    started: float | None = None
    running: bool = False
    ready: bool = False
    ready_changed: float = 0
    silent: bool = False
    """Its node has stopped reporting, so only the node controller has marked it unready."""
    restarts: int = 0
    last_run: tuple[float, float] | None = None
    crashed_with: list[str] = []
    """For the referee: the values that the program had when it last ended."""
    received: dict[str, str] = {}
    """What the program read as it last started, by `env:SECRET/KEY`, `volume:SECRET/KEY` or `file:CLASS/FILE`."""


class Change(Record, kw_only=True):
    """A change of a Secret's bytes, for the referee."""

    at: float
    by: str
    wrong: bool
    keys: list[str] = []
    """Those that got other bytes."""
    sealed: float = math.inf
    """When the reconciler next put a seal on the Secret, and had one on each of those keys."""
    foreign: str = ""
    """The Secret's name, if the operator or the copier writes it."""


class Restart(Record, kw_only=True):
    """A restart of ours that is under way, for the referee."""

    generation: int
    consented: bool
    serving: dict[str, str]
    """By UID, the workload of each pod that served when it began."""


class Sync(Record, kw_only=True):
    """The operator's last sync of one ExternalSecret, which may be under way."""

    external: str = ""
    """As JSON, as the sync first read it."""
    began: float = 0
    ends: float = math.inf
    values: dict[str, str] | None = None
    """None if the fetch failed."""
    failures: int = 0
    retry_at: float = 0


class Backup(Record, kw_only=True):
    """As a backup tool keeps a cluster, `managedFields` included."""

    secrets: dict[str, Stored]
    journal: dict[str, Page]
    annotations: dict[str, dict[str, str]]
    """By the name of a class or a workload."""


class Cluster(Record, kw_only=True):
    """With one namespace. A second tenant is another record of the same name, whose journal is the first one's."""

    name: str
    namespace: str = NAMESPACE
    wave: int = 0
    driver: str = "1.5"
    polling: bool = False
    sync_delay: float = 0.1
    """From a mount to the driver's sync. Above `start_delay`, the container starts first."""
    start_delay: float = 1
    """From the mount to the container's start, without a pull."""
    stop_delay: float = 2
    skew: float = 0
    """How far the node's clock is ahead of the API server's."""
    admission_takes: float = 0
    """How long a webhook takes over each write of a Secret or a class. The write is dated before that."""
    nodes_fit: int | None = None
    empty_pools: list[str] = []
    """Values of the node label `pool` that no node has."""
    quota: int | None = None
    denied: list[str] = []
    """Service accounts that the vault refuses."""
    sign_in_fails_until: float = 0
    """Every mount fails at the token exchange until then."""
    bans_image: bool = False
    """An admission policy refuses the workloads' image."""
    may_evict: bool = True
    """Whether the role allows it."""
    min_available: dict[str, int] = {}
    """By workload, its disruption budget."""
    budgets: dict[str, str] = {}
    """By name, further disruption budgets, each as the JSON of its spec."""
    consenting: list[str] = []
    """Service accounts that let a probe run as them."""
    guarded: list[str] = []
    """Pods whose eviction a webhook refuses."""
    mutated: list[str] = []
    """Workloads to which a webhook adds something at each update, so that the fence refuses our patch."""
    claims: dict[str, str] = {}
    """By name, the kind of each claim's owner."""
    volumes: dict[str, str] = {}
    """By the name of a claim, the source of its PersistentVolume as JSON."""
    hazards: bool = False
    """Whether a search also takes the steps that keep a replacement pod from starting."""
    forbidden: list[str] = []
    """Resources that the role does not let the reconciler read."""
    has_driver: bool = True
    operator_runs: bool = True
    copier_runs: bool = True
    sync_takes: float = 1
    """For the operator from its fetch to its write, and for the copier."""
    resources: dict[str, str] = {}
    """The operator's, as JSON by `KIND/NAME`. Without any, it is not installed."""
    syncs: dict[str, Sync] = {}
    copies_due: dict[str, float] = {}
    classes: dict[str, Stored] = {}
    secrets: dict[str, Stored] = {}
    journal: dict[str, Page] = {}
    journal_writes: int = 0
    backup: "Backup | None" = None
    workloads: dict[str, Workload] = {}
    pods: list[Pod] = []
    made: dict[str, int] = {}
    """How many objects of each name there have been, which makes their UIDs."""
    # The referee's notes.
    changes: list[Change] = []
    failed_on: list[str] = []
    failed_with: dict[str, list[str]] = {}
    """By workload, all that its pods held when they failed on a value."""
    restarted_at: dict[str, float] = {}
    restarts: dict[str, Restart] = {}
    stopped_by_us: list[str] = []
    first_look: float = math.inf
    journal_lost: bool = False
    copy_went: bool = False
    delivered: list[str] = []
    """Bad values that we brought here before any pod had failed on them."""

    @property
    def title(self) -> str:
        return self.name if self.namespace == NAMESPACE else f"{self.name}/{self.namespace}"

    def uid(self, name: str) -> str:
        self.made[name] = self.made.get(name, 0) + 1
        return f"{name}-{'uid' if self.namespace == NAMESPACE else 'other'}{self.made[name]}"


class World(Record, kw_only=True):
    now: float = START
    vault: dict[str, list[Version]] = {}
    """By object, oldest first."""
    vault_skew: float = 0
    caller_skew: float = 0
    step_takes: float = 3
    """The time from one step of a search to the next."""
    config: str = json.dumps(quickened({}))
    """The reconciler's configuration as JSON, without its vaults and clusters."""
    granted: bool = True
    clusters: list[Cluster] = []
    exports: dict[str, dict[str, str]] = {}
    """The fields of objects as they once were, for restores."""
    table: dict[str, dict[str, bytes]] = {}
    """The app's table, by partition and key."""
    overridden: list[str] = []
    """Values that someone has let through."""
    halted: dict[str, int] = {}
    """Values that a pass has reported as halted, each with the earliest wave in which one did."""
    inherited: list[str] = []
    """Values that a ledger named as failed when a pass found no journal. Nothing tells that from an upgrade."""

    @property
    def fleet(self) -> list[Cluster]:
        """Each cluster once."""
        return [cluster for cluster in self.clusters if cluster.namespace == NAMESPACE]

    def tenants(self, name: str) -> list[Cluster]:
        return [cluster for cluster in self.clusters if cluster.name == name]

    def latest(self, name: str) -> Version | None:
        return self.vault[name][-1] if self.vault.get(name) else None


_ENCODER, _DECODER = msgspec.msgpack.Encoder(), msgspec.msgpack.Decoder(World)


def freeze(world: World) -> bytes:
    return _ENCODER.encode(world)


def thaw(frozen: bytes) -> World:
    return _DECODER.decode(frozen)
