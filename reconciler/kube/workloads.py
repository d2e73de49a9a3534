"""Turns pods and their controllers, as Kubernetes has them, into workloads."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from reconciler.kube import configured, evictable, wire
from reconciler.kube.conversion import is_probe
from reconciler.kube.kinds import WORKLOAD_KINDS
from reconciler.model import names
from reconciler.model.cluster import Kind, Mount, Owner, Placement, Pod, Read, Requirement, Usage, Workload

Key = tuple[str, str]

_RESTARTS_THAT_MAKE_A_LOOP = 3
_LONGEST_NAME = 253
_SILENCE_NOTICED_WITHIN = 60


def _controller(meta: wire.PodMeta) -> Owner | None:
    for each in meta.owner_references or ():
        if each.controller:
            return Owner(each.api_version, each.kind, each.name, each.uid)
    return None


def usage(spec: wire.PodSpec) -> Usage:
    containers = [*(spec.init_containers or ()), *(spec.containers or ())]
    reads = [read for container in containers for read in _environment(container)]
    mounts = []
    for volume in spec.volumes or ():
        sources = [volume.secret, *(each.secret for each in (volume.projected and volume.projected.sources) or ())]
        csi = volume.csi if volume.csi and volume.csi.driver == names.CSI_DRIVER else None
        if not csi and not any(sources):
            continue
        users = (each.name for each in containers for at in each.volume_mounts or () if at.name == volume.name)
        user_names = tuple(dict.fromkeys(users))
        fixed = _fixed_readers(spec, volume.name)
        for source in filter(None, sources):
            keys: list[str | None] = [item.key for item in source.items] if source.items else [None]
            name = source.secret_name or source.name
            reads += [
                Read(user, name, key, bool(source.optional), volume=True, follows=user not in fixed)
                for user in user_names
                for key in keys
            ]
        # The kubelet does not mount a volume that no container uses, but the class is still named.
        if csi:
            attributes = dict(csi.volume_attributes or {})
            mounts.append(
                Mount(
                    attributes.pop("secretProviderClass", ""),
                    tuple(sorted(attributes.items())),
                    csi.node_publish_secret_ref.name if csi.node_publish_secret_ref else "",
                    user_names,
                    follows=fixed.isdisjoint(user_names),
                )
            )
    return Usage(tuple(mounts), tuple(reads))


def _fixed_readers(spec: wire.PodSpec, volume: str) -> set[str]:
    """The containers that no refresh of the volume reaches. An init container may have copied what it read."""
    return {each.name for each in spec.init_containers or () if each.restart_policy != "Always"} | {
        each.name
        for each in (*(spec.init_containers or ()), *(spec.containers or ()))
        for at in each.volume_mounts or ()
        if at.name == volume and (at.sub_path or at.sub_path_expr)
    }


def _environment(container: wire.Container) -> Iterator[Read]:
    for variable in container.env or ():
        if ref := variable.value_from and variable.value_from.secret_key_ref:
            yield Read(container.name, ref.name, ref.key, bool(ref.optional))
    for source in container.env_from or ():
        if ref := source.secret_ref:
            yield Read(container.name, ref.name, None, bool(ref.optional))


def _placement(template: wire.Pod) -> Placement:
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


def _tended_until(raw: wire.Pod, conditions: Mapping[str, wire.Condition]) -> float | None:
    meta, ends = raw.metadata, []
    if meta.deletion_timestamp:
        ends.append(wire.seconds(meta.deletion_timestamp) - (meta.deletion_grace_period_seconds or 0))
    ready, containers = (conditions.get(name, wire.Condition()) for name in ("Ready", "ContainersReady"))
    # A kubelet derives Ready from ContainersReady and the gates. Only the node controller withdraws it alone.
    if containers.status == "True" and ready.status != "True" and ready.reason != "ReadinessGatesNotReady":
        ends.append(wire.seconds(ready.last_transition_time) - _SILENCE_NOTICED_WITHIN)
    return min(ends, default=None)


def _crashed_at(raw: wire.Pod) -> float:
    statuses = raw.status.container_statuses or ()
    ends = (end for each in statuses for end in (each.state.terminated, each.last_state.terminated) if end)
    return max((wire.seconds(each.finished_at) for each in ends), default=0)


def _changed_at(status: wire.MountStatus) -> float:
    return max((wire.seconds(each.time) for each in status.metadata.managed_fields or ()), default=0)


def _pod(raw: wire.Pod, statuses: Iterable[wire.MountStatus]) -> Pod:
    meta = raw.metadata
    started, waiting, crash_looping, restarted_at, restarts, last_run = {}, "", False, 0.0, 0, 0.0
    for each in (*(raw.status.init_container_statuses or ()), *(raw.status.container_statuses or ())):
        reason = each.state.waiting.reason if each.state.waiting else ""
        run = each.state.running or each.state.terminated or each.last_state.terminated
        # A container that could not be started has no start time, or the first second of 1970.
        if run and wire.seconds(run.started_at) > 0:
            started[each.name] = wire.seconds(run.started_at)
            restarted_at = max(restarted_at, started[each.name] if each.restart_count else 0)
        elif not waiting or waiting == "PodInitializing":
            waiting = reason
        # After a first crash, the kubelet shows neither a restart nor a back-off yet.
        if (ended := each.state.terminated) and ended.reason != "Completed" and not meta.deletion_timestamp:
            restarted_at = max(restarted_at, wire.seconds(ended.finished_at))
        if (ended := each.last_state.terminated) and wire.seconds(ended.started_at) > 0:
            last_run = max(last_run, wire.seconds(ended.finished_at) - wire.seconds(ended.started_at))
        restarts = max(restarts, each.restart_count)
        crash_looping |= reason == "CrashLoopBackOff" or (
            not each.ready and each.restart_count >= _RESTARTS_THAT_MAKE_A_LOOP
        )
    conditions = {each.type: each for each in raw.status.conditions or ()}
    ready, scheduled = (conditions.get(name, wire.Condition()) for name in ("Ready", "PodScheduled"))
    created = wire.seconds(meta.creation_timestamp)
    own = {
        each.status.secret_provider_class_name: each
        for each in statuses
        # A StatefulSet's pods reuse their names, so a status may be that of the pod before.
        if each.status.mounted and all(owner.uid == meta.uid for owner in each.metadata.owner_references or ())
    }
    return Pod(
        namespace=meta.namespace,
        name=meta.name,
        uid=meta.uid,
        created=created,
        usage=usage(raw.spec),
        started=started,
        placed=max(created, wire.seconds(scheduled.last_transition_time)) if raw.spec.node_name or started else None,
        ready_since=wire.seconds(ready.last_transition_time) if ready.status == "True" else None,
        unready_since=max(created, wire.seconds(ready.last_transition_time)),
        deleted=wire.seconds(meta.deletion_timestamp) or None,
        crash_looping=crash_looping,
        restarted_at=restarted_at,
        restarts=restarts,
        last_run=last_run,
        crashed_at=_crashed_at(raw),
        tended_until=_tended_until(raw, conditions),
        lasting=raw.spec.restart_policy in ("", "Always"),
        evictable=evictable.asks(meta.annotations or {}),
        checks_readiness=any(each.readiness_probe for each in raw.spec.containers or ()),
        unschedulable=scheduled.message if scheduled.status == "False" else "",
        waiting=waiting,
        revision=(meta.annotations or {}).get(names.REVISION, ""),
        owner=_controller(meta),
        mounted={name: mounted_versions(each) for name, each in own.items()},
        refreshed={name: _changed_at(each) for name, each in own.items() if each.metadata.generation > 1},
        mounted_at={name: wire.seconds(each.metadata.creation_timestamp) for name, each in own.items()},
        drivers=frozenset(entry.manager for each in own.values() for entry in each.metadata.managed_fields or ()),
    )


def _pods_of(amount: int | str | None, default: int | str, desired: int) -> float:
    """A rolling update's number or percentage, before it is rounded."""
    amount = default if amount is None else amount
    if isinstance(amount, int):
        return amount
    # The API server takes a percentage of any length.
    return desired * min(float(amount[:-1]), 100) / 100 if amount[:-1].isdecimal() else 0


def _stops_first(kind: Kind, strategy: wire.Strategy, desired: int) -> bool:
    update = strategy.rolling_update or wire.RollingUpdate()
    if kind is Kind.DEPLOYMENT and strategy.type != "Recreate":
        # Kubernetes rounds the surge up and the unavailable down, and takes one pod down if both come to nothing.
        unavailable = math.floor(_pods_of(update.max_unavailable, "25%", desired))
        return unavailable > 0 or _pods_of(update.max_surge, "25%", max(desired, 1)) == 0
    return kind is not Kind.DAEMON_SET or _pods_of(update.max_surge, 0, max(desired, 1)) == 0


def _selector(raw: wire.Selector | None) -> tuple[Requirement, ...]:
    labels, terms = (raw.match_labels or {}, raw.match_expressions or []) if raw else ({}, [])
    return (
        *(Requirement(key, "In", (value,)) for key, value in labels.items()),
        *(Requirement(each.key, each.operator, tuple(each.values or ())) for each in terms),
    )


def controller(kind: Kind, raw: wire.Controller) -> Workload:
    meta, spec, status = raw.metadata, raw.spec, raw.status
    inner = spec.job_template.spec if spec.job_template and spec.job_template.spec else spec
    template = inner.template or wire.Pod()
    strategy = spec.strategy or spec.update_strategy or wire.Strategy()
    update = strategy.rolling_update or wire.RollingUpdate()
    desired = status.desired_number_scheduled if kind is Kind.DAEMON_SET else spec.replicas
    desired = 1 if desired is None else desired
    unseen = isinstance(status.observed_generation, int) and status.observed_generation < meta.generation
    rolling = {
        Kind.DEPLOYMENT: unseen or status.replicas > status.updated_replicas,
        Kind.STATEFUL_SET: unseen
        or (status.current_revision != status.update_revision and status.updated_replicas < desired),
        Kind.DAEMON_SET: unseen or status.updated_number_scheduled < desired,
    }
    return Workload(
        kind=kind,
        namespace=meta.namespace,
        name=meta.name,
        uid=meta.uid,
        usage=usage(template.spec),
        placement=_placement(template),
        api_version="" if kind.is_configured else WORKLOAD_KINDS[kind].api_version,
        resource_version=meta.resource_version,
        generation=meta.generation,
        edited=wire.edited(meta),
        annotations=meta.annotations or {},
        template_annotations=template.metadata.annotations or {},
        template_labels=template.metadata.labels or {},
        owner=_controller(meta),
        desired=desired,
        rolling=rolling.get(Kind.DEPLOYMENT if kind.is_configured else kind, False),
        # A paused Rollout still honours `restartAt`.
        paused=kind is Kind.DEPLOYMENT and bool(spec.paused),
        finished=any(each.type in ("Complete", "Failed") and each.status == "True" for each in status.conditions or ()),
        stops_first=_stops_first(kind, strategy, desired),
        min_ready=spec.min_ready_seconds or 0,
        ordered=kind is Kind.STATEFUL_SET and spec.pod_management_policy != "Parallel",
        complaint=next((each.message for each in status.conditions or () if each.type == "ReplicaFailure"), ""),
        selector=_selector(spec.selector),
        manual="OnDelete" if strategy.type == "OnDelete" else "partition" if update.partition else "",
        restart_at=wire.seconds(spec.restart_at) or None,
        template_from=spec.workload_ref.name if spec.workload_ref and spec.workload_ref.kind == "Deployment" else "",
    )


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


def assemble(
    controllers: Iterable[Workload], pods: Iterable[wire.Pod], statuses: Iterable[wire.MountStatus]
) -> tuple[Workload, ...]:
    """One namespace's controllers with their live pods, then each live pod that belongs to none of them."""
    known: dict[Key, Workload] = {(each.kind, each.name): each for each in controllers}
    for key, rollout in list(known.items()):
        if source := known.get((Kind.DEPLOYMENT, rollout.template_from)):
            known[key] = replace(
                rollout,
                usage=source.usage,
                placement=source.placement,
                template_annotations=source.template_annotations,
                template_labels=source.template_labels,
            )
            known[source.kind, source.name] = replace(source, manual="workloadRef")
    parents = configured.Parents(known.values())
    # A controller that works for a configured workload is restarted through that, and its pods count for that.
    merged = {
        key: (parent.kind.value, parent.name)
        for key, each in known.items()
        if each.kind.restartable and (parent := parents.of(each.owner, each.template_labels)) and parent is not each
    }
    statuses_by_pod = defaultdict(list)
    for status in statuses:
        statuses_by_pod[status.status.pod_name].append(status)
    members, bare = defaultdict(list), []
    for raw in pods:
        if raw.status.phase in ("Succeeded", "Failed") or is_probe(raw.metadata.name, raw.metadata.labels):
            continue
        pod = _pod(raw, statuses_by_pod.get(raw.metadata.name, ()))
        keys = list(dict.fromkeys(merged.get(key, key) for key in _controllers_of(raw, pod.owner, known)))
        if not keys and (parent := parents.of(pod.owner, raw.metadata.labels or {})):
            keys = [(parent.kind, parent.name)]
        for key in keys:
            members[key].append(pod)
        if not keys:
            bare.append(
                Workload(
                    kind=Kind.POD,
                    namespace=pod.namespace,
                    name=pod.name,
                    uid=pod.uid,
                    usage=pod.usage,
                    placement=_placement(raw),
                    pods=(pod,),
                    template_labels=raw.metadata.labels or {},
                    api_version="v1",
                    annotations=raw.metadata.annotations or {},
                    owner=pod.owner,
                    desired=1,
                )
            )
    whole = (
        configured.with_pods(each, members[key]) for key, each in known.items() if members[key] or key not in merged
    )
    return (*map(evictable.with_method, whole), *evictable.grouped(bare))
