"""The simulated objects as the API server's JSON. Times have whole seconds, and the node's are on its own clock."""

import base64
import json
from datetime import UTC, datetime
from functools import cache

from simulator import controllers, disruption, specs
from simulator.ownership import DRIVER, OURS
from simulator.specs import Json
from simulator.state import NAMESPACE, Cluster, Page, Pod, Stored, Workload


@cache
def _second(second: int) -> str:
    return datetime.fromtimestamp(second, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _time(moment: float | None) -> str | None:
    return None if moment is None else _second(int(moment))


def timestamp(moment: float) -> str:
    return _second(int(moment))


@cache
def _field_set(fields: tuple[str, ...]) -> Json:
    owned: Json = {}
    for field in fields:
        section, _, key = field.partition("/")
        parent = owned if section in ("type", "spec", "data", "stringData") else owned.setdefault("f:metadata", {})
        parent.setdefault(f"f:{section}", {}).update({f"f:{key}": {}} if key else {})
    return owned


def _metadata(stored: Stored) -> Json:
    return {
        "name": stored.name,
        "namespace": NAMESPACE,
        "uid": stored.uid,
        "resourceVersion": f"{stored.uid}.{stored.version}",
        "generation": stored.generation,
        "creationTimestamp": _time(stored.created),
        "labels": stored.section("labels"),
        "annotations": stored.section("annotations"),
        "ownerReferences": [specs.parsed(each) for each in stored.section("ownerReferences").values()],
        "managedFields": [
            {
                "manager": name.rpartition("/")[0],
                "operation": name.rpartition("/")[2],
                "time": _time(each.time),
                "fieldsV1": _field_set(tuple(each.fields)),
            }
            for name, each in stored.managers.items()
        ],
    }


def provider_class(stored: Stored) -> Json:
    return {"metadata": _metadata(stored), "spec": specs.parsed(stored.fields["spec"])}


def secret(stored: Stored) -> Json:
    data = {key: base64.b64encode(value.encode()).decode() for key, value in stored.section("data").items()}
    return {"metadata": _metadata(stored), "type": stored.fields.get("type", "Opaque"), "data": data}


def page(name: str, stored: Page) -> Json:
    return {
        "metadata": {"name": name, "resourceVersion": str(stored.version), "labels": stored.labels},
        "data": stored.data,
    }


def fields_of(manifest: Json) -> dict[str, str]:
    """The other way: from a Secret's or a class's JSON to its flat fields."""
    metadata = manifest.get("metadata", {})
    fields = {
        f"{section}/{key}": value
        for section in ("labels", "annotations")
        for key, value in (metadata.get(section) or {}).items()
    }
    fields |= {f"ownerReferences/{each['uid']}": json.dumps(each) for each in metadata.get("ownerReferences", ())}
    fields |= {
        f"data/{key}": value and base64.b64decode(value).decode() for key, value in manifest.get("data", {}).items()
    }
    fields |= {f"data/{key}": value for key, value in manifest.get("stringData", {}).items()}
    fields |= {"spec": json.dumps(manifest["spec"], sort_keys=True)} if "spec" in manifest else {}
    return fields | ({"type": manifest["type"]} if "type" in manifest else {})


def workload(cluster: Cluster, stored: Workload) -> Json:
    template = specs.template_of(stored.spec)
    live = [pod for pod in cluster.pods if pod.workload == stored.name and pod.deleted is None]
    updated = sum(pod.template == template for pod in live)
    failure = {"type": "ReplicaFailure", "status": "True", "message": stored.complaint}
    spec = specs.parsed(stored.spec)
    return {
        "metadata": {
            "name": stored.name,
            "namespace": NAMESPACE,
            "uid": stored.uid,
            "resourceVersion": str(stored.version),
            "generation": stored.generation,
            "annotations": stored.annotations,
            "ownerReferences": [specs.parsed(stored.owner)] if stored.owner else [],
            "managedFields": [
                {"manager": manager, "time": _time(time), "fieldsV1": {"f:spec": {}}}
                for manager, time in (("kubectl", stored.edited), (OURS, stored.patched))
                if time
            ],
        },
        "spec": {"jobTemplate": {"spec": spec}} if stored.kind == "CronJob" else spec,
        "status": {
            "observedGeneration": stored.generation,
            "replicas": len(live),
            "updatedReplicas": updated,
            "updateRevision": "new",
            "currentRevision": "new" if updated == spec.get("replicas") else "old",
            "conditions": [failure] if stored.complaint and stored.kind == "Deployment" else [],
        },
    }


def pod(cluster: Cluster, stored: Pod) -> Json:
    template, owner = specs.template(stored.template), controllers.owner_of(cluster, stored)
    metadata, parent = template.manifest.get("metadata", {}), cluster.workloads.get(stored.workload)
    scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": _time(stored.placed)}
    if stored.placed is None:
        scheduled = {"type": "PodScheduled", "status": "False", "message": "0/1 nodes are available: Insufficient cpu."}
    changed = _time(stored.ready_changed + cluster.skew)
    return {
        "metadata": {
            "name": stored.name,
            "namespace": NAMESPACE,
            "uid": stored.uid,
            "creationTimestamp": _time(stored.created),
            "deletionTimestamp": _time(stored.deleted),
            "deletionGracePeriodSeconds": stored.deleted and template.grace,
            "labels": metadata.get("labels", {})
            | {"pod-template-hash": template.hash, disruption.POD_NAME: stored.name},
            "annotations": parent.annotations if parent and parent.kind == "Pod" else metadata.get("annotations"),
            "ownerReferences": [owner] if owner else [],
        },
        "spec": template.manifest["spec"] | ({"nodeName": "node"} if stored.placed else {}),
        "status": {
            "phase": "Running" if stored.started else "Pending",
            "conditions": [
                scheduled,
                {"type": "ContainersReady", "status": str(stored.ready or stored.silent)},
                {"type": "Ready", "status": str(stored.ready), "lastTransitionTime": changed},
            ],
            "containerStatuses": [_container(cluster, stored, template)] if stored.placed else [],
        },
    }


def _container(cluster: Cluster, stored: Pod, template: specs.Template) -> Json:
    ended: Json = {}
    if stored.last_run:
        began, finished = (_time(each + cluster.skew) for each in stored.last_run)
        ended = {"terminated": {"reason": "Error", "startedAt": began, "finishedAt": finished}}
    if stored.running:
        state, last = {"running": {"startedAt": _time((stored.started or 0) + cluster.skew)}}, ended
    elif ended and not stored.restarts and not stored.waiting:
        # The first crash shows no back-off yet.
        state, last = ended, {}
    else:
        state, last = {"waiting": {"reason": stored.waiting or "CrashLoopBackOff"}}, ended
    name = template.manifest["spec"]["containers"][0]["name"]
    return {"name": name, "ready": stored.ready, "restartCount": stored.restarts, "state": state, "lastState": last}


def statuses(stored: Pod) -> list[Json]:
    return [
        {
            "metadata": {
                "name": f"{stored.name}-{NAMESPACE}-{name}",
                "namespace": NAMESPACE,
                "generation": mount.generation,
                "creationTimestamp": _time(mount.at),
                "ownerReferences": [{"kind": "Pod", "name": stored.name, "uid": stored.uid}],
                "managedFields": [{"manager": DRIVER, "time": _time(mount.changed or mount.at)}],
            },
            "status": {
                "podName": stored.name,
                "secretProviderClassName": name,
                "mounted": True,
                "objects": [{"id": id_, "version": version} for id_, version in mount.versions.items()],
            },
        }
        for name, mount in stored.mounts.items()
    ]
