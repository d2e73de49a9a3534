"""The scheduler, kubelets, driver and Rollouts controller for some namespaces, in threads of this process."""

from collections.abc import Sequence
from typing import Self

from sandbox.azure.tenant import Tenant
from sandbox.cluster.access import Cluster
from sandbox.cluster.watch import Mirror
from sandbox.node.driver import Driver, Mount
from sandbox.node.kubelet import Judge, Kubelet
from sandbox.node.provider import Provider
from sandbox.node.records import ContainerStart, SecretWrite
from sandbox.node.rollouts import RolloutController
from sandbox.node.settings import Settings
from sandbox.node.work_queue import WorkQueue
from sandbox.waiting import wait_for


class Node:
    """Serves both of a cluster's Node objects. No two instances may cover the same namespace (None: all)."""

    def __init__(
        self,
        cluster: Cluster,
        tenant: Tenant,
        namespaces: Sequence[str] | None = None,
        settings: Settings | None = None,
    ) -> None:
        self.cluster = cluster
        self.settings = settings or Settings()
        self._work = WorkQueue(threads=8)
        self._provider = Provider(tenant)
        self._mirrors: dict[str, Mirror] = {}
        self._driver = Driver(cluster, self._provider, self.settings, self._work, self._mirrors)
        self._kubelet = Kubelet(cluster, self._driver, self.settings, self._work, self._mirrors)
        listeners = {
            "Secret": self._kubelet.secret_changed,
            "SecretProviderClass": None,
            "SecretProviderClassPodStatus": self._driver.status_changed,
            "Rollout": RolloutController(cluster, self._work).rollout_changed,
            "Pod": self._kubelet.pod_changed,
        }
        self._mirrors.update({kind: Mirror(cluster, kind, namespaces, call) for kind, call in listeners.items()})
        for mirror in self._mirrors.values():
            mirror.start()
        self._driver.reschedule()

    def configure(self, **changes: object) -> None:
        """Changes settings while running; the driver's timers start again."""
        for name, value in changes.items():
            getattr(self.settings, name)  # Refuses a misspelt name.
            setattr(self.settings, name, value)
        self._driver.reschedule()
        self._kubelet.wake_all()

    def starts(
        self, workload: str | None = None, *, container: str | None = None, namespace: str | None = None
    ) -> list[ContainerStart]:
        """Every container start, oldest first. `workload` may also name a CronJob or one pod."""
        return [
            run
            for run in self._kubelet.starts
            if workload in (None, run.workload, run.cron_job, run.pod)
            and container in (None, run.container)
            and namespace in (None, run.namespace)
        ]

    def live(
        self, workload: str | None = None, *, container: str | None = None, namespace: str | None = None
    ) -> list[ContainerStart]:
        """The containers that run now, in terminating pods too."""
        return [run for run in self.starts(workload, container=container, namespace=namespace) if run.ended_at is None]

    def values(self, workload: str, variable: str) -> set[str | None]:
        """The values that a variable has in a workload's live containers."""
        return {run.env.get(variable) for run in self.live(workload)}

    def pods(self, workload: str | None = None) -> list[str]:
        """The name of every pod that ever started a container; a name recurs if it was used again."""
        return list({run.pod_uid: run.pod for run in self.starts(workload)}.values())

    @property
    def secret_writes(self) -> list[SecretWrite]:
        return self._driver.writes

    def sync(self, pod: str | None = None) -> None:
        """Runs the driver's five-minute sync now, for one pod or for all."""
        for mount in self._mounts(pod):
            self._driver.sync(mount)

    def poll(self, pod: str | None = None) -> None:
        """Runs one round of the driver's rotation now, even if rotation is off."""
        for mount in self._mounts(pod):
            self._driver.poll(mount)

    def crash_on(self, value: str | bytes) -> None:
        """Containers whose environment or files hold this value crash-loop."""
        self.crash_when(lambda run: run.holds(value))

    def crash_when(self, judge: Judge) -> None:
        self._kubelet.crashing.append(judge)
        self._kubelet.wake_all()

    def unready_when(self, judge: Judge) -> None:
        self._kubelet.unready.append(judge)
        self._kubelet.wake_all()

    def refuse_image(self, pattern: str) -> None:
        """Images that match the glob cannot be pulled."""
        self._kubelet.unpullable.append(pattern)

    def recover(self) -> None:
        """Ends all crashes, failing readiness and refused images."""
        self._kubelet.crashing, self._kubelet.unready, self._kubelet.unpullable = [], [], []
        self._kubelet.wake_all()

    def finish(self, workload: str, exit_code: int = 0) -> None:
        """Lets the running containers of a Job or pod exit."""
        for run in self.live(workload):
            self._kubelet.exit(run, exit_code)

    def restart_container(self, run: ContainerStart) -> ContainerStart:
        """Kills one container and returns its next run, which has read its environment again."""
        self._kubelet.exit(run, 137)

        def successors() -> list[ContainerStart]:
            runs = self.starts(run.pod, container=run.container)
            return [each for each in runs if each.pod_uid == run.pod_uid and each.restart_count > run.restart_count]

        return wait_for(successors)[0]

    def stop(self) -> None:
        self._work.stop()
        for mirror in self._mirrors.values():
            mirror.stop()
        self._provider.close()
        if self._work.crashes:
            raise RuntimeError(f"The sandbox's node failed:\n{self._work.crashes[0]}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _mounts(self, pod: str | None) -> list[Mount]:
        return [mount for mount in self._driver.mounts if pod in (None, mount.pod_name)]
