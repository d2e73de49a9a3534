"""An API server for one simulated cluster: the requests that the reconciler makes, as JSON in and JSON out."""

import json
import re
from functools import cache
from urllib.parse import parse_qs, unquote

from simulator import controllers, disruption, eso, ownership, specs, truth, views
from simulator.ownership import OURS
from simulator.specs import Json
from simulator.state import NAMESPACE, Cluster, Page, Pod, World

Answer = tuple[int, Json]

JOURNAL = "kv-reconciler"
CLASSES = "secretproviderclasses"
WORKLOADS = {f"{kind.lower()}s": kind for kind in ("Deployment", "StatefulSet", "Job", "CronJob", "CloneSet")}
_NOT_FOUND: Answer = 404, {"reason": "NotFound", "message": "not found"}
_CONFLICT: Answer = 409, {"reason": "Conflict", "message": "the object has been modified"}


@cache
def route(target: str) -> tuple[str, str, dict[str, str]]:
    """The resource, the name and the query."""
    path, _, query = target.partition("?")
    parts = [unquote(each) for each in path.split("/")[3 if path.startswith("/api/") else 4 :]]
    if len(parts) > 2 and parts[0] == "namespaces":
        parts = parts[2:] if parts[1] in (NAMESPACE, JOURNAL) else ["nothing"]
    resource, name = [*parts, "", ""][:2]
    return resource, name, {key: value for key, (value,) in parse_qs(query).items()}


def is_eviction(target: str) -> bool:
    return target.partition("?")[0].endswith("/eviction")


def is_journal(target: str) -> bool:
    return target.startswith(f"/api/v1/namespaces/{JOURNAL}/configmaps")


def read(cluster: Cluster, target: str, *, metadata_only: bool) -> Answer:
    resource, name, query = route(target)
    if resource == "rollouts" or not _is_served(cluster, target):
        return _NOT_FOUND
    if target == "/apis/external-secrets.io":
        return 200, {"preferredVersion": {"version": "v1"}}
    if resource in cluster.forbidden:
        return 403, {"reason": "Forbidden", "message": f'User "reconciler" cannot list resource "{resource}"'}
    if resource == "serviceaccounts":
        annotations = {"kv-reconciler/probe": "true"} if name in cluster.consenting else {}
        return 200, {"metadata": {"name": name, "namespace": NAMESPACE, "annotations": annotations}}
    items = _pages(cluster) if is_journal(target) else _items(cluster, resource, name, query)
    if only := query.get("fieldSelector", "").partition("metadata.name=")[2].partition(",")[0]:
        items = [each for each in items if each["metadata"]["name"] == only]
    if metadata_only:
        items = [{"metadata": each["metadata"]} for each in items]
    if name:
        return next(((200, each) for each in items if each["metadata"]["name"] == name), _NOT_FOUND)
    terms = re.findall(r"(?:[^,(]|\([^)]*\))+", query.get("labelSelector", ""))
    return 200, {"metadata": {}, "items": [each for each in items if all(_matches(each, term) for term in terms)]}


def _is_served(cluster: Cluster, target: str) -> bool:
    if target.startswith("/apis/external-secrets.io"):
        return bool(cluster.resources) or "externalsecrets" in cluster.forbidden
    return cluster.has_driver or not target.startswith("/apis/secrets-store.csi.x-k8s.io")


def _claims(cluster: Cluster) -> list[Json]:
    return [
        {"metadata": {"name": name, "ownerReferences": [{"kind": owner}]}} for name, owner in cluster.claims.items()
    ]


def _volumes(cluster: Cluster) -> list[Json]:
    return [
        {"metadata": {}, "spec": specs.parsed(source) | {"claimRef": {"namespace": NAMESPACE, "name": claim}}}
        for claim, source in cluster.volumes.items()
    ]


def _quotas(cluster: Cluster) -> list[Json]:
    status = {"hard": {"pods": str(cluster.quota)}, "used": {"pods": str(len(cluster.pods))}}
    return [] if cluster.quota is None else [{"metadata": {"name": "compute"}, "status": status}]


# What a test sets on the cluster, and nothing writes.
_GIVEN = {"poddisruptionbudgets": disruption.listed, "persistentvolumeclaims": _claims, "resourcequotas": _quotas}


def _items(cluster: Cluster, resource: str, name: str, query: dict[str, str]) -> list[Json]:
    if resource == CLASSES:
        return [views.provider_class(each) for each in cluster.classes.values()]
    if resource == "secrets":
        return [views.secret(each) for each in cluster.secrets.values() if name in ("", each.name)]
    if resource == "pods":
        return [views.pod(cluster, each) for each in cluster.pods if name in ("", each.name)]
    if resource == "secretproviderclasspodstatuses":
        return [status for pod in cluster.pods for status in views.statuses(pod)]
    if resource == "persistentvolumes":
        return _volumes(cluster)
    if resource in eso.KINDS:
        return eso.listed(cluster, eso.KINDS[resource])
    if resource in _GIVEN:
        return _GIVEN[resource](cluster)
    if resource == "events":
        about = query.get("fieldSelector", "")
        failed = (pod for pod in cluster.pods if pod.complaint and f"uid={pod.uid}," in f"{about},")
        return [{"metadata": {}, "reason": "FailedMount", "message": pod.complaint} for pod in failed]
    return [
        views.workload(cluster, each) for each in cluster.workloads.values() if each.kind == WORKLOADS.get(resource)
    ]


def _pages(cluster: Cluster) -> list[Json]:
    return [views.page(name, page) for name, page in cluster.journal.items()]


def _matches(item: Json, term: str) -> bool:
    labels = item["metadata"].get("labels") or {}
    if among := re.fullmatch(r"(\S+) in \((.*)\)", term):
        return labels.get(among[1]) in among[2].split(",")
    key, equals, value = term.partition("=")
    return (labels.get(key.rstrip("!")) == value) != key.endswith("!") if equals else key in labels


def write(world: World, cluster: Cluster, method: str, target: str, body: Json, *, applied: bool) -> Answer:
    resource, name, query = route(target)
    if is_journal(target):
        return _write_page(cluster, method, name, body)
    if is_eviction(target):
        return _evict(world, cluster, name, body, dry="dryRun" in query)
    if resource == "pods" and method == "POST":
        return _create_pod(world, cluster, body, dry="dryRun" in query)
    if method == "DELETE":
        _delete(world, cluster, resource, name)
        return 200, {}
    if resource in (CLASSES, "secrets"):
        return _write_stored(world, cluster, resource, name, body, query["fieldManager"], applied=applied)
    if resource in eso.KINDS:
        return eso.patch(world, cluster, eso.KINDS[resource], name, body)
    if resource in WORKLOADS:
        return _patch_workload(world, cluster, name, body, dry="dryRun" in query)
    return (201, {}) if resource == "events" else _NOT_FOUND


def _write_page(cluster: Cluster, method: str, name: str, body: Json) -> Answer:
    if "configmaps" in cluster.forbidden:
        return 403, {"reason": "Forbidden", "message": 'User "reconciler" cannot write resource "configmaps"'}
    if method == "DELETE":
        return (200, {}) if cluster.journal.pop(name, None) else _NOT_FOUND
    metadata = body["metadata"]
    old = cluster.journal.get(name or metadata["name"])
    if name and old is None:
        return _NOT_FOUND
    if old and (not name or metadata["resourceVersion"] != str(old.version)):
        return _CONFLICT
    cluster.journal_writes += 1
    name, data = name or metadata["name"], merged(old.data if old else {}, body["data"])
    cluster.journal[name] = Page(
        version=cluster.journal_writes, labels=old.labels if old else metadata["labels"], data=data
    )
    return 200, views.page(name, cluster.journal[name])


def _write_stored(
    world: World, cluster: Cluster, resource: str, name: str, body: Json, manager: str, *, applied: bool
) -> Answer:
    if len(manager) > 128:
        return 422, {"reason": "Invalid", "message": "fieldManager: Too long"}
    metadata = body["metadata"]
    old = (cluster.classes if resource == CLASSES else cluster.secrets).get(name or metadata["name"])
    # An apply creates what is not there, whatever its resourceVersion, unless it names a UID.
    if name and old is None and (not applied or "uid" in metadata):
        return _CONFLICT if applied else _NOT_FOUND
    if old and (not name or metadata.get("resourceVersion", f"{old.uid}.{old.version}") != f"{old.uid}.{old.version}"):
        return _CONFLICT
    merged = views.fields_of(body) if applied or not old else old.fields | views.fields_of(body)
    fields, name = {key: value for key, value in merged.items() if value is not None}, name or metadata["name"]
    if resource == CLASSES:
        return 200, views.provider_class(ownership.write_class(world, cluster, name, manager, fields))
    return 200, views.secret(ownership.write_secret(world, cluster, name, manager, fields, applied=applied))


def _patch_workload(world: World, cluster: Cluster, name: str, body: Json, *, dry: bool) -> Answer:
    workload = cluster.workloads.get(name)
    if workload and name in cluster.mutated:
        return 422, {"reason": "Invalid", "message": f'{workload.kind} "{name}" is forbidden: {controllers.FENCE}'}
    if workload and dry:
        return 200, views.workload(cluster, workload)
    if workload is None or body["metadata"].get("resourceVersion") != str(workload.version):
        return _CONFLICT if workload else _NOT_FOUND
    workload.annotations = workload.annotations | body["metadata"]["annotations"]
    workload.spec = json.dumps(merged(specs.parsed(workload.spec), body["spec"]), sort_keys=True)
    workload.generation, workload.version, workload.patched = workload.generation + 1, workload.version + 1, world.now
    return 200, views.workload(cluster, workload)


def merged(base: Json, patch: Json) -> Json:
    """A JSON merge patch."""
    result = dict(base)
    for key, value in patch.items():
        result[key] = merged(base.get(key) or {}, value) if isinstance(value, dict) else value
    return {key: value for key, value in result.items() if value is not None}


def _create_pod(world: World, cluster: Cluster, body: Json, *, dry: bool) -> Answer:
    name = body["metadata"].get("name", "")
    if any(pod.name == name for pod in cluster.pods):
        return _CONFLICT
    if refusal := controllers.admission(cluster, probe=truth.is_probe(name)):
        return 403, {"reason": "Forbidden", "message": f'pods "{name}" is forbidden: {refusal}'}
    if not dry:
        template = json.dumps({"metadata": {"labels": body["metadata"].get("labels", {})}, "spec": body["spec"]})
        cluster.pods.append(
            Pod(name=name, uid=f"{name}-pod", workload="", template=template, created=world.now, due=world.now)
        )
    return 201, body


def _evict(world: World, cluster: Cluster, name: str, body: Json, *, dry: bool) -> Answer:
    if not cluster.may_evict:
        return 403, {"reason": "Forbidden", "message": 'User "reconciler" cannot create resource "pods/eviction"'}
    pod = next((each for each in cluster.pods if each.name == name), None)
    if pod is None or pod.uid != body.get("deleteOptions", {}).get("preconditions", {}).get("uid", pod.uid):
        return _CONFLICT if pod else _NOT_FOUND
    if refusal := disruption.refusal(cluster, pod):
        return refusal
    if not dry:
        controllers.evict(world, cluster, pod)
    return 201, {}


def _delete(world: World, cluster: Cluster, resource: str, name: str) -> None:
    if resource == "pods":
        cluster.pods = [pod for pod in cluster.pods if pod.name != name]
    elif resource == "secrets":
        ownership.delete_secret(world, cluster, name, OURS)
    elif resource == CLASSES:
        cluster.classes.pop(name, None)
