"""Takes each pod from binding to removal, and records what its containers receive."""

import ipaddress
import itertools
import re
import threading
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from functools import cache, partial

from sandbox.cluster.access import Cluster
from sandbox.cluster.client import ApiError
from sandbox.cluster.watch import Key, Mirror
from sandbox.node import inputs
from sandbox.node.driver import DRIVER_NAME, Driver
from sandbox.node.objects import MountError
from sandbox.node.pod_state import ContainerState, PodState, timestamp
from sandbox.node.records import ContainerStart
from sandbox.node.scheduler import choose_node
from sandbox.node.settings import Settings
from sandbox.node.work_queue import WorkQueue
from sandbox.wire import Json

RUN_SECONDS = "sandbox/run-seconds"  # On a pod: its containers exit with status 0 after this long.
Judge = Callable[[ContainerStart], object]


class Kubelet:
    def __init__(
        self, cluster: Cluster, driver: Driver, settings: Settings, work: WorkQueue, mirrors: dict[str, Mirror]
    ) -> None:
        self.starts: list[ContainerStart] = []
        self.crashing: list[Judge] = []
        self.unready: list[Judge] = []
        self.unpullable: list[str] = []
        self._api = cluster.acting_as("kubelet")
        self._driver = driver
        self._settings = settings
        self._work = work
        self._mirrors = mirrors
        self._nodes = cluster.list("Node")
        self._pods: dict[Key, PodState] = {}
        self._readers: defaultdict[Key, set[Key]] = defaultdict(set)  # Pods to wake when a Secret changes.
        self._exits: dict[ContainerStart, int] = {}
        self._addresses = itertools.count(int(ipaddress.ip_address("10.244.0.1")))
        self._lock = threading.Lock()

    def pod_changed(self, pod: Json, _deleted: bool) -> None:
        self._wake((pod["metadata"]["namespace"], pod["metadata"]["name"]))

    def secret_changed(self, secret: Json, _deleted: bool) -> None:
        with self._lock:
            readers = list(self._readers.get((secret["metadata"]["namespace"], secret["metadata"]["name"]), ()))
        for key in readers:
            self._wake(key)

    def wake_all(self) -> None:
        for key in list(self._pods):
            self._wake(key)

    def exit(self, run: ContainerStart, exit_code: int) -> None:
        self._exits[run] = exit_code
        self._wake((run.namespace, run.pod))

    def _wake(self, key: Key, delay: float = 0) -> None:
        self._work.add(("pod", key), partial(self._step, key), delay)

    def _is_due(self, key: Key, moment: float) -> bool:
        """If the moment lies ahead, arranges to look again then."""
        remaining = moment - time.time()
        if remaining > 0:
            self._wake(key, remaining)
        return remaining <= 0

    def _step(self, key: Key) -> None:
        pod, state = self._mirrors["Pod"].objects.get(key), self._pods.get(key)
        if state and (pod is None or pod["metadata"]["uid"] != state.pod["metadata"]["uid"]):
            self._stop(state, {"phase": "Failed"}, 137)
            self._forget(key)
            state = None
        if pod is None:
            return
        if not pod["spec"].get("nodeName"):
            self._bind(pod)
            return
        if state is None:
            state = self._pods[key] = PodState(pod, str(ipaddress.ip_address(next(self._addresses))))
            if pod["status"].get("phase") in ("Succeeded", "Failed"):
                state.outcome = {"phase": pod["status"]["phase"]}
                state.reported = state.status()
        state.pod = pod
        if "deletionTimestamp" in pod["metadata"]:
            self._terminate(key, state)
            return
        deadline = pod["spec"].get("activeDeadlineSeconds")
        if deadline and not state.outcome and self._is_due(key, state.accepted_at + deadline):
            message = "Pod was active on the node longer than the specified deadline"
            self._stop(state, {"phase": "Failed", "reason": "DeadlineExceeded", "message": message}, 137)
        if not state.outcome and self._mount(key, state):
            self._refresh_volumes(state)
            self._run_containers(key, state)
        self._report(state)

    def _forget(self, key: Key) -> None:
        del self._pods[key]
        with self._lock:
            for readers in self._readers.values():
                readers.discard(key)

    def _bind(self, pod: Json) -> None:
        metadata = pod["metadata"]
        if pod["spec"].get("schedulingGates") or "deletionTimestamp" in metadata:
            return
        path = self._api.path("Pod", metadata["name"], metadata["namespace"])
        node = choose_node(pod, self._nodes)
        with _unless_gone():
            if node:
                target = {"metadata": {"name": metadata["name"], "uid": metadata["uid"]}, "target": {"name": node}}
                self._api.request("POST", f"{path}/binding", {"apiVersion": "v1", "kind": "Binding", **target})
            elif not pod["status"].get("conditions"):
                message = f"0/{len(self._nodes)} nodes are available: none matches the pod's node affinity/selector."
                condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
                self._patch_status(pod, {"conditions": [condition]})
                self._warn(pod, "FailedScheduling", message, 1)

    def _terminate(self, key: Key, state: PodState) -> None:
        metadata = state.pod["metadata"]
        if state.stop_at is None:
            grace = metadata.get("deletionGracePeriodSeconds", 30)
            state.stop_at = time.time() + min(self._settings.termination_delay, grace)
        if not self._is_due(key, state.stop_at):
            return
        self._stop(state, {"phase": "Failed"}, 143)
        if metadata.get("finalizers"):  # The Job controller waits for a terminal phase.
            self._report(state)
        with _unless_gone():
            self._api.delete("Pod", key[1], key[0], gracePeriodSeconds=0, preconditions={"uid": metadata["uid"]})

    def _stop(self, state: PodState, outcome: Json, exit_code: int) -> None:
        if state.outcome:
            return
        state.outcome = outcome
        for container in state.containers:
            container.end(exit_code)
            container.finished = bool(container.runs)
        for mount in state.mounts.values():
            self._driver.unmount(mount)

    def _read(self, key: Key, kind: str, name: str) -> Json | None:
        if kind == "Secret":
            with self._lock:
                self._readers[key[0], name].add(key)
        return self._api.find(kind, name, key[0])

    def _mount(self, key: Key, state: PodState) -> bool:
        if state.mounted_at is None:
            # Volumes mount independently: one that waits for a synced Secret must not block the CSI volume.
            mounted = [self._mount_volume(key, state, volume) for volume in state.pod["spec"].get("volumes", [])]
            if not all(mounted):
                return False
            state.mounted_at = time.time()
        return self._is_due(key, state.mounted_at + self._settings.start_delay) or bool(state.containers[0].runs)

    def _mount_volume(self, key: Key, state: PodState, volume: Json) -> bool:
        name = volume["name"]
        if name in state.volumes:
            return True
        try:
            if volume.get("csi", {}).get("driver") == DRIVER_NAME:
                if not self._is_due(key, state.mount_not_before):
                    return False
                state.mounts[name] = self._driver.mount(state.pod, volume, partial(self._wake, key))
                state.volumes[name] = state.mounts[name].content.files
            else:
                for source in inputs.volume_sources(volume):
                    state.sources[source.kind, source.name] = self._read(key, source.kind, source.name)
                state.volumes[name] = _volume_files(state, volume)
        except (MountError, inputs.InputError) as error:
            pause = self._settings.backoff(state.mount_failures)
            if isinstance(error, MountError):
                state.mount_failures += 1
                state.mount_not_before = time.time() + pause
            self._wake(key, pause)
            self._warn_again(state, "FailedMount", f'MountVolume.SetUp failed for volume "{name}" : {error}')
            return False
        return True

    def _refresh_volumes(self, state: PodState) -> None:
        for (kind, name), known in state.sources.items():
            latest = self._mirrors["Secret"].objects.get((state.pod["metadata"]["namespace"], name))
            if kind == "Secret" and latest and (known is None or _revision(latest) > _revision(known)):
                state.sources[kind, name] = latest
        for volume in state.pod["spec"].get("volumes", []):
            mount = state.mounts.get(volume["name"])
            with suppress(inputs.InputError):  # The files stay as they are.
                state.volumes[volume["name"]] = mount.content.files if mount else _volume_files(state, volume)

    def _run_containers(self, key: Key, state: PodState) -> None:
        for container in state.containers:
            if container.running:
                self._supervise(key, state, container)
            if not container.running and not container.finished and self._is_due(key, container.not_before):
                self._start(key, state, container)
            if container.init and not (container.ready if container.runs_once else container.runs):
                if container.finished:
                    self._stop(state, {"phase": "Failed"}, 0)
                return
        mains = [each for each in state.containers if not each.init]
        if all(each.finished for each in mains):
            self._stop(state, {"phase": "Failed" if any(each.runs[-1].exit_code for each in mains) else "Succeeded"}, 0)

    def _start(self, key: Key, state: PodState, container: ContainerState) -> None:
        image = container.spec["image"]
        if any(fnmatchcase(image, pattern) for pattern in self.unpullable):
            container.waiting = {"reason": "ImagePullBackOff", "message": f'Back-off pulling image "{image}"'}
            return
        try:
            environment = inputs.environment(container.spec, cache(partial(self._read, key)))
        except inputs.InputError as error:
            container.waiting = {"reason": "CreateContainerConfigError", "message": str(error)}
            self._wake(key, self._settings.backoff(2))
            return
        container.waiting = None
        container.volumes_at_start = dict(state.volumes)
        files = inputs.container_files(container.spec, state.volumes, state.volumes)
        workload, cron_job = _workload(state.pod)
        run = ContainerStart(
            namespace=key[0],
            workload=workload,
            cron_job=cron_job,
            pod=key[1],
            pod_uid=state.pod["metadata"]["uid"],
            container=container.spec["name"],
            init=container.init,
            restart_count=len(container.runs),
            started_at=time.time(),
            env=environment,
            files_at_start=files,
            files=files,
        )
        container.runs.append(run)
        self._supervise(key, state, container)
        self.starts.append(run)

    def _supervise(self, key: Key, state: PodState, container: ContainerState) -> None:
        run = container.runs[-1]
        run.files = inputs.container_files(container.spec, state.volumes, container.volumes_at_start)
        lifetime = None if container.init else state.pod["metadata"].get("annotations", {}).get(RUN_SECONDS)
        if run in self._exits:
            self._exited(key, state, container, self._exits.pop(run), backoff=False)
        elif any(judge(run) for judge in self.crashing):
            self._exited(key, state, container, 1, backoff=True)
        elif container.runs_once or (lifetime and self._is_due(key, run.started_at + float(lifetime))):
            self._exited(key, state, container, 0, backoff=True)
        else:
            warm = run.ready or self._is_due(key, run.started_at + self._settings.ready_delay)
            run.ready = warm and not any(judge(run) for judge in self.unready)

    def _exited(self, key: Key, state: PodState, container: ContainerState, exit_code: int, *, backoff: bool) -> None:
        container.end(exit_code)
        policy = container.spec.get("restartPolicy") or state.pod["spec"]["restartPolicy"]
        container.finished = policy == "Never" or (exit_code == 0 and (policy == "OnFailure" or container.runs_once))
        if backoff and not container.finished:
            pause = self._settings.backoff(len(container.runs) - 1)
            message = f"back-off {pause:g}s restarting failed container={container.spec['name']} pod={key[1]}"
            container.waiting = {"reason": "CrashLoopBackOff", "message": message}
            container.not_before = time.time() + pause
            self._wake(key, pause)

    def _report(self, state: PodState) -> None:
        status = state.status()
        if status != state.reported:
            with _unless_gone():
                self._patch_status(state.pod, status)
            state.reported = status

    def _patch_status(self, pod: Json, status: Json) -> None:
        metadata = pod["metadata"]
        # With the UID, a successor of the same name refuses the patch.
        patch = {"metadata": {"uid": metadata["uid"]}, "status": status}
        self._api.patch("Pod", metadata["name"], patch, metadata["namespace"], subresource="status")

    def _warn_again(self, state: PodState, reason: str, message: str) -> None:
        state.events[message] = state.events.get(message, 0) + 1
        self._warn(state.pod, reason, message, state.events[message])

    def _warn(self, pod: Json, reason: str, message: str, count: int) -> None:
        involved = {key: pod["metadata"][key] for key in ("name", "namespace", "uid")}
        name = f"{involved['name']}.{zlib.crc32((involved['uid'] + message).encode()):x}"
        now = timestamp(time.time())
        event = {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": name, "namespace": involved["namespace"]},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", **involved},
            "type": "Warning",
            "reason": reason,
            "message": message,
            "source": {"component": "kubelet", "host": pod["spec"].get("nodeName", "")},
            "count": count,
            "firstTimestamp": now,
            "lastTimestamp": now,
        }
        with suppress(ApiError):  # Events are best effort.
            if count == 1:
                self._api.create(event)
            else:
                self._api.patch("Event", name, {"count": count, "lastTimestamp": now}, involved["namespace"])


@contextmanager
def _unless_gone() -> Iterator[None]:
    """Ignores that the pod was deleted, replaced or bound meanwhile; the watch will tell."""
    try:
        yield
    except ApiError as error:
        if error.status not in (403, 404, 409) and "metadata.uid" not in error.message:
            raise


def _revision(item: Json) -> int:
    return int(item["metadata"]["resourceVersion"])


def _volume_files(state: PodState, volume: Json) -> inputs.Files:
    parts = [source.files(state.sources[source.kind, source.name]) for source in inputs.volume_sources(volume)]
    return {path: content for part in parts for path, content in part.items()}


def _workload(pod: Json) -> tuple[str, str]:
    """The names of the pod's workload and, for a scheduled Job, of its CronJob."""
    metadata = pod["metadata"]
    owner = next((each for each in metadata.get("ownerReferences", []) if each.get("controller")), None)
    if owner is None:
        return metadata["name"], ""
    labels = metadata.get("labels", {})
    revision = labels.get("pod-template-hash") or labels.get("rollouts-pod-template-hash")
    scheduled = re.fullmatch(r"(.+)-\d{8,}", owner["name"]) if owner["kind"] == "Job" else None
    return owner["name"].removesuffix(f"-{revision}"), scheduled[1] if scheduled else ""
