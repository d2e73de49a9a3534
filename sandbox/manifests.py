"""Builders for the manifests that tests, the demo and benchmarks deploy. None names a namespace."""

from collections.abc import Mapping, Sequence
from typing import TypedDict, Unpack

import yaml

from sandbox.azure.identity import TENANT
from sandbox.node.driver import DRIVER_NAME
from sandbox.node.kubelet import RUN_SECONDS
from sandbox.wire import Json

IMAGE = "example.invalid/app:1"


class Options(TypedDict, total=False):
    """What a workload consumes. The last three are merged in deeply, for anything else."""

    mounts: str | Sequence[str]  # Classes, each at /mnt/<class>.
    env: Mapping[str, str]  # Variable to "secret/key".
    env_from: str | Sequence[str]  # Secrets.
    secret_volumes: str | Sequence[str]  # "secret" or "secret/key" (as an item), each at /etc/<secret>.
    sub_path: str  # Mounts only this file of each volume, at the path that it would have had.
    init_env: Mapping[str, str]  # As `env`, for an init container.
    service_account: str
    node_publish_secret: str
    image: str
    run_seconds: float  # Containers then exit with status 0. Without it, they keep running.
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    pod_annotations: Mapping[str, str]
    container: Json
    pod_spec: Json
    spec: Json


def provider_class(
    name: str,
    vault: str,
    objects: Sequence[str | Json] | str,
    secrets: Mapping[str, Mapping[str, str]] | None = None,
    *,
    secret_type: str = "Opaque",
    parameters: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
) -> Json:
    """`objects` lists secret names or mappings, or is the raw text. `secrets` is {secret: {key: file}}."""
    if not isinstance(objects, str):
        entries = [{"objectName": each} if isinstance(each, str) else each for each in objects]
        objects = yaml.safe_dump({"array": [yaml.safe_dump({"objectType": "secret"} | each) for each in entries]})
    spec: Json = {
        "provider": "azure",
        "parameters": {"keyvaultName": vault, "tenantID": TENANT, "objects": objects, **(parameters or {})},
    }
    if secrets:
        spec["secretObjects"] = [
            {"secretName": secret, "type": secret_type, "data": [{"key": k, "objectName": v} for k, v in keys.items()]}
            for secret, keys in secrets.items()
        ]
    return _manifest(
        "secrets-store.csi.x-k8s.io/v1", "SecretProviderClass", name, spec, {"annotations": annotations or {}}
    )


def secret(name: str, data: Mapping[str, str], *, labels: Mapping[str, str] | None = None) -> Json:
    metadata = {"name": name, "labels": dict(labels or {})}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": dict(data)}


def service_account(name: str) -> Json:
    return {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}


def deployment(name: str, replicas: int = 1, **options: Unpack[Options]) -> Json:
    return _manifest("apps/v1", "Deployment", name, _selecting(name, options) | {"replicas": replicas}, options)


def stateful_set(name: str, replicas: int = 1, **options: Unpack[Options]) -> Json:
    spec = _selecting(name, options) | {"replicas": replicas, "serviceName": name}
    return _manifest("apps/v1", "StatefulSet", name, spec, options)


def daemon_set(name: str, **options: Unpack[Options]) -> Json:
    return _manifest("apps/v1", "DaemonSet", name, _selecting(name, options), options)


def job(name: str, **options: Unpack[Options]) -> Json:
    return _manifest("batch/v1", "Job", name, {"template": _template(name, options, "Never")}, options)


def cron_job(name: str, schedule: str = "0 0 29 2 *", **options: Unpack[Options]) -> Json:
    """By default it is all but never due; start a run with `kubectl create job --from=cronjob/NAME`."""
    spec = {"schedule": schedule, "jobTemplate": {"spec": {"template": _template(name, options, "Never")}}}
    return _manifest("batch/v1", "CronJob", name, spec, options)


def pod(name: str, **options: Unpack[Options]) -> Json:
    template = _template(name, options, "Never" if "run_seconds" in options else "Always")
    return _merged(_manifest("v1", "Pod", name, template["spec"], options), {"metadata": template["metadata"]})


def rollout(
    name: str,
    replicas: int = 1,
    *,
    workload_ref: str | None = None,
    pause_at: int | None = None,
    **options: Unpack[Options],
) -> Json:
    """`workload_ref` names a Deployment. With `pause_at`, a template change stops at that percentage."""
    steps = [] if pause_at is None else [{"setWeight": pause_at}, {"pause": {}}]
    spec = _selecting(workload_ref or name, options) | {"replicas": replicas, "strategy": {"canary": {"steps": steps}}}
    if workload_ref:
        del spec["template"]
        spec["workloadRef"] = {"apiVersion": "apps/v1", "kind": "Deployment", "name": workload_ref}
    return _manifest("argoproj.io/v1alpha1", "Rollout", name, spec, options)


def _manifest(api_version: str, kind: str, name: str, spec: Json, options: Options) -> Json:
    metadata: Json = {"name": name}
    if labels := options.get("labels"):
        metadata["labels"] = dict(labels)
    if annotations := options.get("annotations"):
        metadata["annotations"] = dict(annotations)
    return {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": metadata,
        "spec": _merged(spec, options.get("spec", {})),
    }


def _selecting(name: str, options: Options) -> Json:
    return {"selector": {"matchLabels": {"app": name}}, "template": _template(name, options, "Always")}


def _template(name: str, options: Options, restart_policy: str) -> Json:
    volumes = _volumes(options)
    inside = options.get("sub_path")
    image = options.get("image", IMAGE)
    container = {
        "name": "app",
        "image": image,
        "env": _variables(options.get("env", {})),
        "envFrom": [{"secretRef": {"name": each}} for each in _several(options.get("env_from", ()))],
        "volumeMounts": [
            {"name": volume["name"], "readOnly": True}
            | ({"mountPath": f"{path}/{inside}", "subPath": inside} if inside else {"mountPath": path})
            for path, volume in volumes.items()
        ],
    }
    spec: Json = {
        "restartPolicy": restart_policy,
        "containers": [_merged(_present(container), options.get("container", {}))],
        "volumes": list(volumes.values()),
        "serviceAccountName": options.get("service_account"),
    }
    if "init_env" in options:
        spec["initContainers"] = [{"name": "init", "image": image, "env": _variables(options["init_env"])}]
    annotations = dict(options.get("pod_annotations", {}))
    if "run_seconds" in options:
        annotations[RUN_SECONDS] = str(options["run_seconds"])
    metadata = _present({"labels": {"app": name}, "annotations": annotations})
    return {"metadata": metadata, "spec": _merged(_present(spec), options.get("pod_spec", {}))}


def _volumes(options: Options) -> dict[str, Json]:
    """By mount path."""
    volumes = {}
    for name in _several(options.get("mounts", ())):
        csi: Json = {"driver": DRIVER_NAME, "readOnly": True, "volumeAttributes": {"secretProviderClass": name}}
        if "node_publish_secret" in options:
            csi["nodePublishSecretRef"] = {"name": options["node_publish_secret"]}
        volumes[f"/mnt/{name}"] = {"name": f"class-{name}", "csi": csi}
    for reference in _several(options.get("secret_volumes", ())):
        name, _, key = reference.partition("/")
        volume: Json = volumes.setdefault(f"/etc/{name}", {"name": f"secret-{name}", "secret": {"secretName": name}})
        if key:
            volume["secret"].setdefault("items", []).append({"key": key, "path": key})
    return volumes


def _variables(references: Mapping[str, str]) -> list[Json]:
    return [
        {"name": variable, "valueFrom": {"secretKeyRef": dict(zip(("name", "key"), where.split("/"), strict=True))}}
        for variable, where in references.items()
    ]


def _several(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _present(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value}


def _merged(base: Json, extra: Json) -> Json:
    result = dict(base)
    for name, value in extra.items():
        nested = isinstance(value, dict) and isinstance(base.get(name), dict)
        result[name] = _merged(base[name], value) if nested else value
    return result
