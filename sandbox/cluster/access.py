"""An administrator's handle on a running cluster, and on one namespace in it."""

import base64
import subprocess
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import yaml

from sandbox import pki
from sandbox.cluster.client import ApiError, Client, Manifests
from sandbox.tools import tool, tool_env
from sandbox.waiting import wait_for
from sandbox.wire import Json

ADMIN = "admin"
NODE_NAMES = ("node-0", "node-1")
WORKLOAD_KINDS = ("Deployment", "StatefulSet", "DaemonSet", "Rollout", "Job", "Pod")
# Each owner comes before what it would make again.
_CLEARED_KINDS = (
    *("CronJob", "Job", "Rollout", "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"),
    *("SecretProviderClass", "SecretProviderClassPodStatus"),
)


class Cluster(Client):
    """Needs only the control plane's address and directory, so any process can make one."""

    def __init__(self, name: str, url: str, directory: Path) -> None:
        self.name = name
        self.url = url
        self.directory = directory
        self.authority = pki.Authority(directory)
        self.admin_tls = self.authority.client_context()
        self.admin_tls.load_cert_chain(directory / "admin.pem")
        super().__init__(self.connect(url, self.admin_tls))

    def kubeconfig_document(self, user: str = ADMIN, *, groups: Sequence[str] = (), server: str | None = None) -> Json:
        pair = pki.issue(user, self.authority.root, groups=["system:masters"] if user == ADMIN else groups)
        endpoint = {
            "server": server or self.url,
            "certificate-authority-data": _b64(self.authority.ca_file.read_bytes()),
        }
        login = {"client-certificate-data": _b64(pair.certificate_pem), "client-key-data": _b64(pki.key_pem(pair.key))}
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": self.name, "cluster": endpoint}],
            "users": [{"name": f"{user}@{self.name}", "user": login}],
            "contexts": [{"name": self.name, "context": {"cluster": self.name, "user": f"{user}@{self.name}"}}],
            "current-context": self.name,
        }

    def kubeconfig(self, user: str = ADMIN, *, groups: Sequence[str] = (), server: str | None = None) -> Path:
        """A new kubeconfig file, whose context has the cluster's name. Any user but `admin` starts with no rights."""
        path = self.directory / f"kubeconfig-{uuid.uuid4().hex[:12]}"
        path.touch(0o600)
        path.write_text(yaml.safe_dump(self.kubeconfig_document(user, groups=groups, server=server)))
        return path

    def create_namespace(self, name: str, labels: dict[str, str] | None = None) -> "Namespace":
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels or {}}})
        namespace = Namespace(self, name)
        wait_for(lambda: namespace.find("ServiceAccount", "default"), 60)
        return namespace

    def kubectl(self, *arguments: str | Path, stdin: str = "", check: bool = True) -> subprocess.CompletedProcess[str]:
        return self._run("kubectl", [f"--cache-dir={self.directory / 'kubectl'}", *arguments], stdin, check)

    def helm(self, *arguments: str | Path, check: bool = True) -> subprocess.CompletedProcess[str]:
        return self._run("helm", arguments, "", check)

    def _run(
        self, program: str, arguments: Sequence[str | Path], stdin: str, check: bool
    ) -> subprocess.CompletedProcess[str]:
        homes = {f"HELM_{home}_HOME": str(self.directory / "helm") for home in ("CACHE", "CONFIG", "DATA")}
        own = {"KUBECONFIG": str(self.directory / "kubeconfig"), "KUBECACHEDIR": str(self.directory / "kubectl")}
        result = subprocess.run(
            [tool(program), *arguments],
            env=tool_env(program) | homes | own,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
        )
        if check and result.returncode:
            raise RuntimeError(f"{program} {' '.join(map(str, arguments))} failed:\n{result.stdout}{result.stderr}")
        return result


class Namespace(Client):
    """A client whose calls default to one namespace."""

    def __init__(self, cluster: Cluster, name: str) -> None:
        super().__init__(cluster._pool, name)
        self.cluster = cluster
        self.name = name

    def kubectl(self, *arguments: str | Path, stdin: str = "", check: bool = True) -> subprocess.CompletedProcess[str]:
        return self.cluster.kubectl("--namespace", self.name, *arguments, stdin=stdin, check=check)

    def helm(self, *arguments: str | Path, check: bool = True) -> subprocess.CompletedProcess[str]:
        return self.cluster.helm("--namespace", self.name, *arguments, check=check)

    def deploy(self, *manifests: Manifests, timeout: float = 60) -> None:
        """Applies manifests and waits until the workloads among them are ready."""
        for applied in self.apply(*manifests):
            if applied["kind"] in WORKLOAD_KINDS:
                self.wait_ready(applied["metadata"]["name"], applied["kind"], timeout)

    def secret(self, name: str) -> dict[str, bytes] | None:
        found = self.find("Secret", name)
        return None if found is None else {k: base64.b64decode(v) for k, v in found.get("data", {}).items()}

    def is_ready(self, name: str, kind: str = "Deployment") -> bool:
        """Whether the rollout is over, with no old pod left. A Job or pod may also have succeeded."""
        found = self.get(kind, name)
        spec, status = found["spec"], found.get("status", {})
        if kind == "Pod":
            return status.get("phase") == "Succeeded" or is_pod_ready(found)
        if kind == "Job":
            return bool(status.get("ready") or status.get("succeeded"))
        if str(status.get("observedGeneration")) != str(found["metadata"]["generation"]):
            return False
        if kind == "DaemonSet":
            wanted, counts = status["desiredNumberScheduled"], ["updatedNumberScheduled", "numberAvailable"]
        else:
            wanted, counts = spec.get("replicas", 1), ["replicas", "updatedReplicas", "availableReplicas"]
        if any(status.get(count, 0) != wanted for count in counts) or status.get("phase") == "Progressing":
            return False
        selector = ",".join(f"{k}={v}" for k, v in spec.get("selector", {}).get("matchLabels", {}).items())
        return not any("deletionTimestamp" in pod["metadata"] for pod in self.list("Pod", labels=selector))

    def wait_ready(self, name: str, kind: str = "Deployment", timeout: float = 60) -> None:
        wait_for(lambda: self.is_ready(name, kind), timeout, describe=lambda: f"{kind} {name}\n{self.describe()}")

    def waiting_reasons(self, app: str | None = None) -> set[str]:
        """Why containers wait, in all pods or in those with that `app` label."""
        statuses = [pod["status"] for pod in self.list("Pod", labels=f"app={app}" if app else "")]
        containers = [c for s in statuses for c in s.get("initContainerStatuses", []) + s.get("containerStatuses", [])]
        return {each["state"]["waiting"]["reason"] for each in containers if "waiting" in each["state"]}

    def describe(self) -> str:
        """Pods and warnings, for a failure message."""
        pods = [
            f"{pod['metadata']['name']} {pod['status'].get('phase')} "
            f"{[each['state'] for each in pod['status'].get('containerStatuses', [])]}"
            for pod in self.list("Pod")
        ]
        warnings = [f"{e['reason']}: {e['message']}" for e in self.list("Event") if e.get("type") == "Warning"]
        return "\n".join(pods[:20] + warnings[-10:])

    def clear(self) -> None:
        """Deletes the workloads, pods, classes and Secrets. That takes a third of the CPU of `remove`."""
        for kind in _CLEARED_KINDS:
            self.delete(kind)
        self.delete("Pod", gracePeriodSeconds=0)
        with suppress(ApiError):  # A test's admission policy outlives its deletion by a moment.
            self.delete("Secret")

    def remove(self) -> None:
        """Starts the deletion. Pods go by force, as no node may be left to finish them."""
        self.delete("Namespace", self.name)
        self.delete("Pod", gracePeriodSeconds=0)


def is_pod_ready(pod: Json) -> bool:
    return any(c["type"] == "Ready" and c["status"] == "True" for c in pod["status"].get("conditions", []))


def _b64(data: bytes) -> str:
    return base64.b64encode(data).decode()
