"""Turns pods and their controllers, as Kubernetes has them, into workloads."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from reconciler.kube import configured, evictable, strategies, wire
from reconciler.kube.claims import Claims
from reconciler.kube.conversion import is_probe
from reconciler.kube.flux import dropped_annotations
from reconciler.kube.kinds import WORKLOAD_KINDS
from reconciler.kube.reads import usage
from reconciler.model import names
from reconciler.model.annotations import flag
from reconciler.model.cluster import Kind, Owner, Placement, Pod, Requirement, Usage, Workload

Key = tuple[str, str]

_RESTARTS_THAT_MAKE_A_LOOP = 3
_LONGEST_NAME = 253
_TEMPLATE_HASHES = ("pod-template-hash", "controller-revision-hash", "rollouts-pod-template-hash")
_RESTART_STAMPS = (names.REVISION, "kubectl.kubernetes.io/restartedAt")
_DEFAULT_PROGRESS_DEADLINE = 600
_SILENCE_NOTICED_WITHIN = 60


def _controller(meta: wire.PodMeta) -> Owner | None:
    for each in meta.owner_references or ():
        if each.controller:
            return Owner(each.api_version, each.kind, each.name, each.uid)
    return None


def placement(template: wire.Pod) -> Placement:
    spec = template.spec
    return Placement(
        spec.service_account_name or "default",
        spec.node_selector or {},
        spec.affinity.node_affinity if spec.affinity else None,
        tuple(spec.tolerations or ()),
        spec.node_name or "",
        (template.metadata.labels or {}).get("aadpodidbinding", ""),
    )


def mounted_versions(status: wire.MountStatus) -> dict[str, str]:
    return {each.id.lower(): each.version.lower() for each in status.status.objects or ()}


def _is_silent(conditions: Mapping[str, wire.Condition]) -> bool:
    """A kubelet derives Ready from ContainersReady and the gates. Only the node controller withdraws it alone."""
    ready, containers = (conditions.get(name, wire.Condition()) for name in ("Ready", "ContainersReady"))
    return containers.status == "True" and ready.status != "True" and ready.reason != "ReadinessGatesNotReady"


def _tended_until(raw: wire.Pod, conditions: Mapping[str, wire.Condition]) -> float | None:
    meta, ends = raw.metadata, []
    if meta.deletion_timestamp:
        ends.append(wire.seconds(meta.deletion_timestamp) - (meta.deletion_grace_period_seconds or 0))
    if _is_silent(conditions):
        ends.append(
            wire.seconds(conditions.get("Ready", wire.Condition()).last_transition_time) - _SILENCE_NOTICED_WITHIN
        )
    return min(ends, default=None)


def _crashed_at(raw: wire.Pod) -> float:
    statuses = raw.status.container_statuses or ()
    ends = (end for each in statuses for end in (each.state.terminated, each.last_state.terminated) if end)
    return max((wire.seconds(each.finished_at) for each in ends), default=0)


def _changed_at(status: wire.MountStatus) -> float:
    return max((wire.seconds(each.time) for each in status.metadata.managed_fields or ()), default=0)


@dataclass
class _Containers:
    """What the containers of one pod show, taken together. `Pod` explains the fields."""

    started: dict[str, float] = field(default_factory=dict)
    waiting: str = ""
    crash_looping: bool = False
    restarted_at: float = 0
    restarts: int = 0
    last_run: float = 0

    def add(self, status: wire.ContainerStatus, *, terminating: bool) -> None:
        reason = status.state.waiting.reason if status.state.waiting else ""
        run = status.state.running or status.state.terminated or status.last_state.terminated
        # A container that could not be started has no start time, or the first second of 1970.
        if run and wire.seconds(run.started_at) > 0:
            self.started[status.name] = wire.seconds(run.started_at)
            self.restarted_at = max(self.restarted_at, self.started[status.name] if status.restart_count else 0)
        elif not self.waiting or self.waiting == "PodInitializing":
            self.waiting = reason
        # For some time after a crash, the kubelet shows neither a restart nor a back-off.
        ended = status.state.terminated
        crash = ended if ended and ended.reason != "Completed" and not terminating else None
        self.restarted_at = max(self.restarted_at, wire.seconds(crash.finished_at) if crash else 0)
        for past in (crash, status.last_state.terminated):
            if past and wire.seconds(past.started_at) > 0:
                self.last_run = max(self.last_run, wire.seconds(past.finished_at) - wire.seconds(past.started_at))
        self.restarts = max(self.restarts, status.restart_count + bool(crash))
        self.crash_looping |= reason == "CrashLoopBackOff" or (
            not status.ready and status.restart_count >= _RESTARTS_THAT_MAKE_A_LOOP
        )


def _containers(raw: wire.Pod) -> _Containers:
    found = _Containers()
    for status in (*(raw.status.init_container_statuses or ()), *(raw.status.container_statuses or ())):
        found.add(status, terminating=bool(raw.metadata.deletion_timestamp))
    return found


def _own_statuses(uid: str, statuses: Iterable[wire.MountStatus]) -> dict[str, wire.MountStatus]:
    """By class. A StatefulSet's pods reuse their names, so a status may be that of the pod before."""
    return {
        status.status.secret_provider_class_name: status
        for status in statuses
        if status.status.mounted and all(owner.uid == uid for owner in status.metadata.owner_references or ())
    }


def _startup(spec: wire.PodSpec) -> float:
    def allowance(container: wire.Container) -> float:
        startup, readiness = container.startup_probe, container.readiness_probe
        starting = startup.initial_delay_seconds + startup.period_seconds * startup.failure_threshold if startup else 0
        return starting + (readiness.initial_delay_seconds if readiness else 0)

    # Sidecars start one after the other, and then all the others at once.
    return sum(map(allowance, spec.init_containers or ())) + max(map(allowance, spec.containers or ()), default=0)


def _release(raw: wire.Pod) -> tuple[str, ...]:
    """Of names alone. Arguments, variables and the text of annotations may have a secret value in them."""
    annotations = (name for name in raw.metadata.annotations or () if name not in _RESTART_STAMPS)
    return (*(each.image for each in raw.spec.every_container), *sorted(annotations))


def _own_deadline(spec: wire.ControllerSpec) -> float:
    """The API server fills in its default, which says nothing of the workload."""
    return 0 if spec.progress_deadline_seconds == _DEFAULT_PROGRESS_DEADLINE else spec.progress_deadline_seconds or 0


def _live_usage(raw: wire.Pod, claims: Claims | None) -> Usage:
    if not claims:
        return usage(raw.spec)
    name, namespace = raw.metadata.name, raw.metadata.namespace
    behind = {volume.name: claims.get((namespace, volume.claim_of(name)), ()) for volume in raw.spec.volumes or ()}
    return usage(raw.spec, behind, namespace)


def pod(raw: wire.Pod, statuses: Iterable[wire.MountStatus], claims: Claims | None = None) -> Pod:
    meta, containers = raw.metadata, _containers(raw)
    annotations, started = meta.annotations or {}, containers.started
    conditions = {each.type: each for each in raw.status.conditions or ()}
    ready, scheduled = (conditions.get(name, wire.Condition()) for name in ("Ready", "PodScheduled"))
    created = wire.seconds(meta.creation_timestamp)
    own = _own_statuses(meta.uid, statuses)
    return Pod(
        namespace=meta.namespace,
        name=meta.name,
        uid=meta.uid,
        created=created,
        usage=_live_usage(raw, claims),
        started=started,
        placed=max(created, wire.seconds(scheduled.last_transition_time)) if raw.spec.node_name or started else None,
        ready_since=wire.seconds(ready.last_transition_time) if ready.status == "True" else None,
        unready_since=max(created, wire.seconds(ready.last_transition_time)),
        deleted=wire.seconds(meta.deletion_timestamp) or None,
        crash_looping=containers.crash_looping,
        restarted_at=containers.restarted_at,
        restarts=containers.restarts,
        last_run=containers.last_run,
        crashed_at=_crashed_at(raw),
        tended_until=_tended_until(raw, conditions),
        node=raw.spec.node_name or "",
        silent=_is_silent(conditions),
        lasting=raw.spec.restart_policy in ("", "Always"),
        evictable=evictable.asks(annotations),
        rereads=flag(annotations.get(names.HOT_RELOAD)) is True,
        template=next(filter(None, map((meta.labels or {}).get, _TEMPLATE_HASHES)), ""),
        release=_release(raw),
        startup=_startup(raw.spec),
        checks_readiness=any(each.readiness_probe for each in raw.spec.containers or ()),
        unschedulable=scheduled.message if scheduled.status == "False" else "",
        waiting=containers.waiting,
        revision=annotations.get(names.REVISION, ""),
        owner=_controller(meta),
        mounted={name: mounted_versions(each) for name, each in own.items()},
        refreshed={name: _changed_at(each) for name, each in own.items() if each.metadata.generation > 1},
        mounted_at={name: wire.seconds(each.metadata.creation_timestamp) for name, each in own.items()},
        drivers=frozenset(entry.manager for each in own.values() for entry in each.metadata.managed_fields or ()),
    )


def selector(raw: wire.Selector | None) -> tuple[Requirement, ...]:
    labels, terms = (raw.match_labels or {}, raw.match_expressions or []) if raw else ({}, [])
    return (
        *(Requirement(key, "In", (value,)) for key, value in labels.items()),
        *(Requirement(each.key, each.operator, tuple(each.values or ())) for each in terms),
    )


def _is_rolling(kind: Kind, raw: wire.Controller, desired: int) -> bool:
    status = raw.status
    unseen = isinstance(status.observed_generation, int) and status.observed_generation < raw.metadata.generation
    rolling = {
        Kind.DEPLOYMENT: unseen or status.replicas > status.updated_replicas,
        Kind.STATEFUL_SET: unseen
        or (status.current_revision != status.update_revision and status.updated_replicas < desired),
        Kind.DAEMON_SET: unseen or status.updated_number_scheduled < desired,
        # An aborted canary never becomes stable, and all its pods are back on the stable template.
        Kind.ROLLOUT: status.stable_rs not in ("", status.current_pod_hash) and not status.abort,
    }
    return rolling.get(Kind.DEPLOYMENT if kind.is_configured else kind, False)


def _is_paused(kind: Kind, raw: wire.Controller, *, rolling: bool) -> bool:
    """Outside a canary, a paused Rollout still honours `restartAt`."""
    if kind is Kind.ROLLOUT:
        return rolling and raw.status.phase == "Paused"
    return kind is Kind.DEPLOYMENT and bool(raw.spec.paused)


def template_of(spec: wire.ControllerSpec) -> wire.Pod:
    inner = spec.job_template.spec if spec.job_template and spec.job_template.spec else spec
    return inner.template or wire.Pod()


def controller(kind: Kind, raw: wire.Controller) -> Workload:
    meta, spec, conditions = raw.metadata, raw.spec, raw.status.conditions or ()
    template, owner = template_of(spec), _controller(meta)
    desired = raw.status.desired_number_scheduled if kind is Kind.DAEMON_SET else spec.replicas
    desired = 1 if desired is None else desired
    uses, rolling = usage(template.spec), _is_rolling(kind, raw, desired)
    found = Workload(
        kind=kind,
        namespace=meta.namespace,
        name=meta.name,
        uid=meta.uid,
        usage=uses,
        placement=placement(template),
        api_version="" if kind.is_configured else WORKLOAD_KINDS[kind].api_version,
        resource_version=meta.resource_version,
        generation=meta.generation,
        edited=wire.edited(meta),
        annotations=meta.annotations or {},
        not_in_git=dropped_annotations(meta),
        template_annotations=template.metadata.annotations or {},
        template_labels=template.metadata.labels or {},
        release=_release(template),
        owner=owner,
        desired=desired,
        rolling=rolling,
        paused=_is_paused(kind, raw, rolling=rolling),
        finished=any(state.type in ("Complete", "Failed") and state.status == "True" for state in conditions),
        placeholder=owner is not None and owner.kind == Kind.CLASS and not uses.reads,
        min_ready=spec.min_ready_seconds or 0,
        progress_deadline=_own_deadline(spec),
        updated=raw.status.updated_number_scheduled if kind is Kind.DAEMON_SET else raw.status.updated_replicas,
        complaint=next((state.message for state in conditions if state.type == "ReplicaFailure"), ""),
        selector=selector(spec.selector),
        restart_at=wire.seconds(spec.restart_at) or None,
        template_from=spec.workload_ref.name if spec.workload_ref and spec.workload_ref.kind == "Deployment" else "",
    )
    return strategies.with_strategy(found, spec)


def _controllers_of(raw: wire.Pod, owner: Owner | None, known: Mapping[Key, Workload]) -> list[Key]:
    """One, or none. If several might own the pod, it counts for each, so that none passes for current without it."""
    if owner is None:
        return []
    if owner.kind != "ReplicaSet":
        found = known.get((owner.kind, owner.name))
        return [(owner.kind, owner.name)] if found and found.uid == owner.uid else []
    labels = raw.metadata.labels or {}
    for kind, each in WORKLOAD_KINDS.items():
        if suffix := labels.get(each.hash_label):
            # A ReplicaSet is named for its controller and the template's hash, which spares us the right to list
            # them. But a long name is cut, and an orphan is adopted under its old name. The selector always holds.
            stem, cut = owner.name.removesuffix(f"-{suffix}"), len(owner.name) >= _LONGEST_NAME
            if not cut and (kind, stem) in known:
                return [(kind, stem)]
            return [
                key
                for key, workload in known.items()
                if workload.kind is kind
                and workload.selector
                and all(term.matches(labels) for term in workload.selector)
            ]
    return []


def _with_referenced_templates(controllers: Iterable[Workload]) -> dict[Key, Workload]:
    known: dict[Key, Workload] = {(workload.kind, workload.name): workload for workload in controllers}
    for key, rollout in list(known.items()):
        if source := known.get((Kind.DEPLOYMENT, rollout.template_from)):
            known[key] = replace(
                rollout,
                usage=source.usage,
                placement=source.placement,
                template_annotations=source.template_annotations,
                release=source.release,
                template_labels=source.template_labels,
            )
            known[source.kind, source.name] = replace(source, manual="workloadRef")
    return known


def _merge_children(known: dict[Key, Workload], parents: configured.Parents) -> dict[Key, Key]:
    """A controller that works for a configured workload is restarted through that, and its pods count for that."""
    merged: dict[Key, Key] = {}
    for key, child in list(known.items()):
        if (
            child.kind.restartable
            and (parent := parents.of(child.owner, child.template_labels))
            and parent is not child
        ):
            merged[key] = parent.kind.value, parent.name
            known[merged[key]] = configured.with_child(known[merged[key]], child)
    return merged


def program(raw: wire.Pod) -> frozenset[int]:
    """Its images and command lines. One image often runs a server and a worker, and neither stands in for the other.

    Tags and numbers are left out: the members of one service may be on two releases, and each may be told its number.
    """

    def of(container: wire.Container) -> int:
        registry, _, name = container.image.partition("@")[0].rpartition("/")
        # A command line may hold a secret, so only a hash is kept, which Python keys anew in each process.
        return hash((registry, name.partition(":")[0], re.sub(r"\d+", "", str([container.command, container.args]))))

    return frozenset(map(of, raw.spec.containers or ()))


def _bare(raw: wire.Pod, found: Pod) -> Workload:
    return Workload(
        kind=Kind.POD,
        namespace=found.namespace,
        name=found.name,
        uid=found.uid,
        usage=found.usage,
        placement=placement(raw),
        pods=(replace(found, program=program(raw)),),
        template_labels=raw.metadata.labels or {},
        api_version="v1",
        annotations=raw.metadata.annotations or {},
        owner=found.owner,
        desired=1,
    )


def assemble(
    controllers: Iterable[Workload],
    pods: Iterable[wire.Pod],
    statuses: Iterable[wire.MountStatus],
    claims: Claims | None = None,
) -> tuple[Workload, ...]:
    """One namespace's controllers with their live pods, then each live pod that belongs to none of them."""
    known = _with_referenced_templates(controllers)
    parents = configured.Parents(known.values())
    merged = _merge_children(known, parents)
    statuses_by_pod = defaultdict(list)
    for status in statuses:
        statuses_by_pod[status.status.pod_name].append(status)
    members, bare = defaultdict(list), []
    for raw in pods:
        if raw.status.phase in ("Succeeded", "Failed") or is_probe(raw.metadata.name, raw.metadata.labels):
            continue
        found = pod(raw, statuses_by_pod.get(raw.metadata.name, ()), claims)
        keys = list(dict.fromkeys(merged.get(key, key) for key in _controllers_of(raw, found.owner, known)))
        if not keys and (parent := parents.of(found.owner, raw.metadata.labels or {})):
            keys = [(parent.kind, parent.name)]
        for key in keys:
            members[key].append(found)
        if not keys:
            bare.append(_bare(raw, found))
    whole = (configured.with_pods(known[key], members[key]) for key in known if members[key] or key not in merged)
    return (*map(evictable.with_method, whole), *evictable.grouped(bare))
