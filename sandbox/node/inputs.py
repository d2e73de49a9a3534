"""What a container receives: its environment, and the files of its volumes."""

import base64
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from sandbox.wire import Json

Lookup = Callable[[str, str], Json | None]  # Kind and name, in the pod's namespace.
Files = dict[str, bytes]


class InputError(Exception):
    """A Secret, ConfigMap or key that the pod requires is missing."""


@dataclass(frozen=True)
class Source:
    """A Secret or ConfigMap behind a volume."""

    kind: str
    name: str
    selection: Json

    def files(self, found: Json | None) -> Files:
        data = _data(self.kind, self.name, found, self.selection)
        if "items" not in self.selection:
            return data
        missing = [item["key"] for item in self.selection["items"] if item["key"] not in data]
        if missing and not self.selection.get("optional"):
            raise InputError(f"references non-existent {self.kind.lower()} key: {missing[0]}")
        return {item["path"]: data[item["key"]] for item in self.selection["items"] if item["key"] in data}


def volume_sources(volume: Json) -> Iterator[Source]:
    for entry in volume.get("projected", {}).get("sources", [volume]):
        if secret := entry.get("secret"):
            yield Source("Secret", secret.get("secretName") or secret["name"], secret)
        # The controller that publishes the cluster's CA does not run here.
        if (config := entry.get("configMap")) and config["name"] != "kube-root-ca.crt":
            yield Source("ConfigMap", config["name"], config)


def environment(container: Json, lookup: Lookup) -> dict[str, str]:
    variables = {}
    for entry in container.get("envFrom", []):
        kind, reference = (
            ("Secret", entry["secretRef"]) if "secretRef" in entry else ("ConfigMap", entry["configMapRef"])
        )
        for key, value in _data(kind, reference["name"], lookup(kind, reference["name"]), reference).items():
            variables[entry.get("prefix", "") + key] = value.decode(errors="replace")
    for entry in container.get("env", []):
        origin = entry.get("valueFrom", {})
        kind, reference = "Secret", origin.get("secretKeyRef")
        if not reference:
            kind, reference = "ConfigMap", origin.get("configMapKeyRef")
        if not reference:
            variables[entry["name"]] = entry.get("value", "")
            continue
        data = _data(kind, reference["name"], lookup(kind, reference["name"]), reference)
        if reference["key"] in data:
            variables[entry["name"]] = data[reference["key"]].decode(errors="replace")
        elif not reference.get("optional"):
            raise InputError(f"couldn't find key {reference['key']} in {kind} {reference['name']}")
    return variables


def container_files(container: Json, current: dict[str, Files], at_start: dict[str, Files]) -> Files:
    """A subPath mount keeps what its volume held when the container started."""
    files = {}
    for mount in container.get("volumeMounts", []):
        root, inside = mount["mountPath"].rstrip("/"), mount.get("subPath") or mount.get("subPathExpr")
        for path, content in (at_start if inside else current).get(mount["name"], {}).items():
            if not inside:
                files[f"{root}/{path}"] = content
            elif path == inside or path.startswith(f"{inside}/"):
                files[root + path.removeprefix(inside)] = content
    return files


def _data(kind: str, name: str, found: Json | None, reference: Json) -> Files:
    if found is None:
        if reference.get("optional"):
            return {}
        raise InputError(f'{kind.lower()} "{name}" not found')
    return {k: base64.b64decode(v) if kind == "Secret" else v.encode() for k, v in found.get("data", {}).items()}
