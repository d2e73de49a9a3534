"""The parts of Kubernetes JSON that we read. Decoding into these skips the rest, which keeps large lists cheap."""

from datetime import datetime
from typing import Any

from msgspec import Struct, field


class Wire(Struct, rename="camel", kw_only=True, gc=False):
    pass


class OwnerReference(Wire):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None


class ManagedMeta(Wire):
    labels: dict[str, Any] = field(default_factory=dict, name="f:labels")
    annotations: dict[str, Any] = field(default_factory=dict, name="f:annotations")


class ManagedKeys(Wire):
    metadata: ManagedMeta | None = field(default=None, name="f:metadata")
    data: dict[str, Any] = field(default_factory=dict, name="f:data")
    string_data: dict[str, Any] = field(default_factory=dict, name="f:stringData")
    spec: "Present | None" = field(default=None, name="f:spec")
    type: "Present | None" = field(default=None, name="f:type")


class Present(Wire):
    pass


class ManagedFields(Wire):
    manager: str = ""
    operation: str = ""
    time: datetime | None = None
    fields_v1: ManagedKeys | None = None


class PodMeta(Wire):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    deletion_grace_period_seconds: int | None = None
    generation: int = 1
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    owner_references: list[OwnerReference] | None = None


class Meta(PodMeta):
    resource_version: str = ""
    managed_fields: list[ManagedFields] | None = None


class Manager(Wire):
    manager: str = ""
    time: datetime | None = None


class StatusMeta(PodMeta):
    managed_fields: list[Manager] | None = None


class KeyRef(Wire):
    name: str = ""
    key: str = ""
    optional: bool | None = None


class EnvSource(Wire):
    secret_key_ref: KeyRef | None = None


class Env(Wire):
    name: Any = ""
    value: Any = ""
    value_from: EnvSource | None = None

    def __repr__(self) -> str:
        return f"Env({self.name})"


class EnvFrom(Wire):
    secret_ref: KeyRef | None = None


class VolumeMount(Wire):
    name: str = ""
    sub_path: str = ""
    sub_path_expr: str = ""


class Check(Wire):
    """One of a container's probes."""

    initial_delay_seconds: int = 0
    period_seconds: int = 10
    failure_threshold: int = 3


class Container(Wire):
    name: str = ""
    image: str = ""
    env: list[Env] | None = None
    env_from: list[EnvFrom] | None = None
    command: Any = None
    args: Any = None
    volume_mounts: list[VolumeMount] | None = None
    volume_devices: list[VolumeMount] | None = None
    readiness_probe: Check | None = None
    startup_probe: Check | None = None
    restart_policy: str = ""

    def __repr__(self) -> str:
        return f"Container({self.name})"


class SecretSource(Wire):
    name: str = ""
    secret_name: str = ""
    items: list[KeyRef] | None = None
    optional: bool | None = None


class Projection(Wire):
    secret: SecretSource | None = None


class Projected(Wire):
    sources: list[Projection] | None = None


class Reference(Wire):
    name: str = ""
    namespace: str = ""


class Csi(Wire):
    driver: str = ""
    volume_attributes: dict[str, str] | None = None
    node_publish_secret_ref: Reference | None = None
    node_stage_secret_ref: Reference | None = None


class AzureFile(Wire):
    secret_name: str = ""
    secret_namespace: str = ""


class Storage(Wire):
    secret_ref: Reference | None = None


class VolumeSource(Wire):
    """What a pod's volume and a PersistentVolume have in common."""

    csi: Csi | None = None
    azure_file: AzureFile | None = None
    cephfs: Storage | None = None
    cinder: Storage | None = None
    flex_volume: Storage | None = None
    iscsi: Storage | None = None
    rbd: Storage | None = None
    scale_io: Storage | None = field(default=None, name="scaleIO")
    storageos: Storage | None = None


class Claim(Wire):
    claim_name: str = ""


class Volume(VolumeSource):
    name: str = ""
    secret: SecretSource | None = None
    projected: Projected | None = None
    persistent_volume_claim: Claim | None = None
    ephemeral: Present | None = None

    def claim_of(self, pod: str) -> str:
        if self.ephemeral is not None:
            return f"{pod}-{self.name}"
        return self.persistent_volume_claim.claim_name if self.persistent_volume_claim else ""


class PersistentVolumeSpec(VolumeSource):
    claim_ref: Reference | None = None


class PersistentVolume(Wire):
    spec: PersistentVolumeSpec = field(default_factory=PersistentVolumeSpec)


class Affinity(Wire):
    node_affinity: Any = None


class PodSpec(Wire):
    containers: list[Container] | None = None
    init_containers: list[Container] | None = None
    ephemeral_containers: list[Container] | None = None
    volumes: list[Volume] | None = None
    image_pull_secrets: list[Reference] | None = None
    service_account_name: str | None = None
    restart_policy: str = ""
    node_selector: dict[str, str] | None = None
    node_name: str | None = None
    affinity: Affinity | None = None
    tolerations: list[Any] | None = None

    @property
    def every_container(self) -> list[Container]:
        return [*(self.init_containers or ()), *(self.containers or ()), *(self.ephemeral_containers or ())]


class Phase(Wire):
    started_at: datetime | None = None
    finished_at: datetime | None = None
    reason: str = ""


class ContainerState(Wire):
    running: Phase | None = None
    terminated: Phase | None = None
    waiting: Phase | None = None


class ContainerStatus(Wire):
    name: str = ""
    ready: bool = False
    restart_count: int = 0
    state: ContainerState = field(default_factory=ContainerState)
    last_state: ContainerState = field(default_factory=ContainerState)


class Condition(Wire):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


class PodStatus(Wire):
    phase: str = ""
    message: str = ""
    conditions: list[Condition] | None = None
    container_statuses: list[ContainerStatus] | None = None
    init_container_statuses: list[ContainerStatus] | None = None


class Pod(Wire):
    metadata: PodMeta = field(default_factory=PodMeta)
    spec: PodSpec = field(default_factory=PodSpec)
    status: PodStatus = field(default_factory=PodStatus)


class RollingUpdate(Wire):
    partition: int | None = None
    max_surge: int | str | None = None
    max_unavailable: int | str | None = None


class Strategy(Wire):
    type: str = ""
    rolling_update: RollingUpdate | None = None
    canary: RollingUpdate | None = None
    blue_green: RollingUpdate | None = None


class SelectorTerm(Wire):
    key: str = ""
    operator: str = ""
    values: list[str] | None = None


class Selector(Wire):
    match_labels: dict[str, str] | None = None
    match_expressions: list[SelectorTerm] | None = None


class JobTemplate(Wire):
    spec: "ControllerSpec | None" = None


class ControllerSpec(Wire):
    template: Pod | None = None
    job_template: JobTemplate | None = None
    replicas: int | None = None
    min_ready_seconds: int | None = None
    progress_deadline_seconds: int | None = None
    selector: Selector | None = None
    pod_management_policy: str = ""
    paused: bool | None = None
    strategy: Strategy | None = None
    update_strategy: Strategy | None = None
    restart_at: datetime | None = None
    workload_ref: OwnerReference | None = None


class ControllerStatus(Wire):
    observed_generation: int | str = 0
    replicas: int = 0
    updated_replicas: int = 0
    current_revision: str = ""
    update_revision: str = ""
    desired_number_scheduled: int = 0
    updated_number_scheduled: int = 0
    phase: str = ""
    abort: bool = False
    current_pod_hash: str = ""
    stable_rs: str = field(default="", name="stableRS")
    conditions: list[Condition] | None = None


class Controller(Wire):
    """Any of the workload kinds."""

    metadata: Meta = field(default_factory=Meta)
    spec: ControllerSpec = field(default_factory=ControllerSpec)
    status: ControllerStatus = field(default_factory=ControllerStatus)


class SecretKey(Wire):
    key: str = ""
    object_name: str = ""


class SecretObject(Wire):
    secret_name: str = ""
    type: str = ""
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    data: list[SecretKey] | None = None


class ClassSpec(Wire):
    provider: str = ""
    parameters: dict[str, str] | None = None
    secret_objects: list[SecretObject] | None = None


class ProviderClass(Wire):
    metadata: Meta = field(default_factory=Meta)
    spec: ClassSpec = field(default_factory=ClassSpec)


class MountedObject(Wire):
    id: str = ""
    version: str = ""


class MountDetails(Wire):
    pod_name: str = ""
    secret_provider_class_name: str = ""
    mounted: bool = False
    objects: list[MountedObject] | None = None


class MountStatus(Wire):
    """A SecretProviderClassPodStatus."""

    metadata: StatusMeta = field(default_factory=StatusMeta)
    status: MountDetails = field(default_factory=MountDetails)


class Secret(Wire):
    metadata: Meta = field(default_factory=Meta)
    type: str = "Opaque"
    data: dict[str, bytes] | None = None

    def __repr__(self) -> str:
        return f"Secret({self.metadata.name})"


class ConfigMap(Wire):
    metadata: Meta = field(default_factory=Meta)
    data: dict[str, str] | None = None


class Event(Wire):
    reason: str = ""
    message: str = ""


def seconds(moment: datetime | None) -> float:
    return moment.timestamp() if moment else 0


def edited(meta: Meta) -> float:
    times = [seconds(each.time) for each in meta.managed_fields or () if each.fields_v1 and each.fields_v1.spec]
    return max(times, default=seconds(meta.creation_timestamp))
