"""Runs etcd, the API server and the controller manager on loopback."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

import urllib3

from sandbox import pki
from sandbox.cluster.access import ADMIN, NODE_NAMES, Cluster
from sandbox.cluster.client import ApiError
from sandbox.processes import Process, free_port, is_listening
from sandbox.tools import tool
from sandbox.wire import Json

_CONTROLLERS = (
    "deployment,replicaset,statefulset,daemonset,job,cronjob,garbagecollector,namespace,serviceaccount,"
    "resourcequota,disruption,clusterrole-aggregation,endpointslice,ttl-after-finished"
)


class ControlPlane:
    """Ready when constructed.

    With `crds=False` the cluster has neither the CSI driver's kinds nor Rollouts. With `modelled_nodes=False` it has
    no Node until a real kubelet registers.
    """

    def __init__(self, name: str, directory: Path, *, crds: bool = True, modelled_nodes: bool = True) -> None:
        self._modelled_nodes = modelled_nodes
        self._directory = directory
        self._processes: list[Process] = []
        authority = pki.Authority(directory)
        pki.issue(ADMIN, authority.root, groups=["system:masters"]).save(directory / "admin.pem")
        port = free_port()
        self.cluster = Cluster(name, f"https://127.0.0.1:{port}", directory)
        self.cluster.kubeconfig().replace(directory / "kubeconfig")
        try:
            self.etcd_url = self._start_etcd()
            api_server = self._start_api_server(port, self.etcd_url)
            api_server.wait_until(lambda: self._answers("/readyz") and self._answers("/api/v1/namespaces/default"), 180)
            # Before the controllers start, or the garbage collector takes half a minute to notice these kinds.
            if crds:
                self.cluster.apply(Path(__file__).with_name("crds.yaml").read_text())
                api_server.wait_until(self._serves_crds)
            for node in NODE_NAMES if modelled_nodes else ():
                self.cluster.create(_node(node))
            self.start_controllers().wait_until(lambda: self.cluster.find("ServiceAccount", "default", "default"))
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        for process in reversed(self._processes):
            process.kill()

    @property
    def pids(self) -> dict[str, int]:
        return {process.name: process.pid for process in self._processes if process.alive}

    def stop_controllers(self) -> None:
        """Nothing rolls, and nothing is collected, until they are started again."""
        for process in self._processes:
            if process.name == "kube-controller-manager":
                process.kill()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _start(self, program: str, flags: dict[str, object]) -> Process:
        command = [str(tool(program)), *(f"--{name}={value}" for name, value in flags.items())]
        # A lazier collector trades memory for CPU, which is what small machines lack.
        environment = {"PATH": os.defpath, "GOGC": "400", "ETCD_UNSUPPORTED_ARCH": "arm64"}
        self._processes.append(Process(command, self._directory / f"{program}.log", environment))
        return self._processes[-1]

    def _start_etcd(self) -> str:
        port = free_port()
        clients, peers = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{free_port()}"
        flags: dict[str, object] = {
            "data-dir": self._directory / "etcd",
            "listen-client-urls": clients,
            "advertise-client-urls": clients,
            "listen-peer-urls": peers,
            "initial-advertise-peer-urls": peers,
            "initial-cluster": f"default={peers}",
            "unsafe-no-fsync": "true",
            "logger": "zap",
            "log-level": "error",
        }
        self._start("etcd", flags).wait_until(lambda: is_listening(port))
        return clients

    def _start_api_server(self, port: int, etcd: str) -> Process:
        authority = self.cluster.authority
        signing_key = self._directory / "service-accounts.key"
        signing_key.write_bytes(pki.key_pem(pki.new_key("rsa")))
        flags: dict[str, object] = {
            "etcd-servers": etcd,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": port,
            "tls-cert-file": authority.server_file,
            "tls-private-key-file": authority.server_file,
            "client-ca-file": authority.ca_file,
            "authorization-mode": "RBAC",
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-account-key-file": signing_key,
            "service-account-signing-key-file": signing_key,
            "service-cluster-ip-range": "10.96.0.0/16",
            "endpoint-reconciler-type": "none",
            # No node controller runs that would lift the not-ready taint.
            "disable-admission-plugins": "TaintNodesByCondition",
            "allow-privileged": "true",
            "profiling": "false",
        }
        return self._start("kube-apiserver", flags)

    def start_controllers(self) -> Process:
        flags: dict[str, object] = {
            "kubeconfig": self._directory / "kubeconfig",
            # A real kubelet mounts the cluster's CA into every pod.
            "controllers": _CONTROLLERS + ("" if self._modelled_nodes else ",root-ca-cert-publisher"),
            "root-ca-file": self.cluster.authority.ca_file,
            "flex-volume-plugin-dir": self._directory / "volume-plugins",  # By default it makes one in /usr/libexec.
            "leader-elect": "false",
            "secure-port": 0,
            "kube-api-qps": 2000,
            "kube-api-burst": 4000,
            "concurrent-namespace-syncs": 2,
        }
        return self._start("kube-controller-manager", flags)

    def _answers(self, path: str) -> bool:
        try:
            self.cluster.request("GET", path)
        except (ApiError, urllib3.exceptions.HTTPError):
            return False
        except ValueError:  # Health checks answer in plain text.
            pass
        return True

    def _serves_crds(self) -> bool:
        kinds = ("SecretProviderClass", "SecretProviderClassPodStatus", "Rollout")
        return all(self._answers(self.cluster.path(kind)) for kind in kinds)


def start_control_planes(names: list[str], directory: Path) -> list[ControlPlane]:
    """Starts several at once."""
    with ThreadPoolExecutor(len(names)) as pool:
        return list(pool.map(lambda name: ControlPlane(name, directory / name), names))


def _node(name: str) -> Json:
    labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "agentpool": "default"}
    capacity = {"cpu": "1000", "memory": "4Ti", "pods": "10000"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "status": {"capacity": capacity, "conditions": [{"type": "Ready", "status": "True"}]},
    }
