"""A small Argo Rollouts controller: one canary step, `workloadRef` and `restartAt`."""

import hashlib
import json
import math
import time
from contextlib import suppress
from datetime import datetime
from functools import partial

from sandbox.cluster.access import Cluster, is_pod_ready
from sandbox.cluster.client import ApiError
from sandbox.cluster.watch import Key
from sandbox.node.work_queue import WorkQueue
from sandbox.wire import Json

_HASH = "rollouts-pod-template-hash"
_INTERVAL = 0.25


class RolloutController:
    """A new template stops at the first `pause: {}` step, with the weight set before it, until it is promoted."""

    def __init__(self, cluster: Cluster, work: WorkQueue) -> None:
        self._api = cluster.acting_as("rollouts-controller")
        self._work = work

    def rollout_changed(self, rollout: Json, _deleted: bool) -> None:
        self._wake((rollout["metadata"]["namespace"], rollout["metadata"]["name"]), 0)

    def _wake(self, key: Key, delay: float) -> None:
        self._work.add(("rollout", key), partial(self._reconcile, key), delay)

    def _reconcile(self, key: Key) -> None:
        namespace, name = key
        rollout = self._api.find("Rollout", name, namespace)
        if rollout is None or "deletionTimestamp" in rollout["metadata"]:
            return
        self._wake(key, _INTERVAL)
        spec, before = dict(rollout["spec"]), rollout.get("status", {})
        status: Json = {"observedGeneration": str(rollout["metadata"]["generation"])}  # A string in Argo.
        if reference := spec.get("workloadRef"):
            source = self._api.get(reference["kind"], reference["name"], namespace)
            spec = {"selector": source["spec"]["selector"]} | spec | {"template": source["spec"]["template"]}
            status["workloadObservedGeneration"] = str(source["metadata"]["generation"])
        current = hashlib.sha256(json.dumps(spec["template"], sort_keys=True).encode()).hexdigest()[:10]
        selector = ",".join([_HASH, *(f"{k}={v}" for k, v in spec["selector"]["matchLabels"].items())])
        pods = self._api.list("Pod", namespace, labels=selector)
        live = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
        updated = [pod for pod in live if pod["metadata"]["labels"][_HASH] == current]
        wanted, stable = spec.get("replicas", 1), before.get("stableRS", current)
        weight = None if stable == current or before.get("promoteFull") else _pause_weight(spec)
        share = wanted if weight is None else math.ceil(wanted * weight / 100)
        arrived = sum(map(is_pod_ready, updated)) >= share
        if weight is None and arrived:
            stable, status["promoteFull"] = current, None
        sizes = {stable: wanted - share if arrived else wanted, current: share}
        if not spec.get("paused") or not pods:
            self._scale(rollout, spec, selector, current, sizes)
        available = sum(map(is_pod_ready, live))
        restarted = self._restart(spec, before, pods, available)
        if spec.get("paused") or (weight is not None and arrived):
            phase, message = "Paused", "manually paused" if spec.get("paused") else "CanaryPauseStep"
        elif restarted != spec.get("restartAt"):
            phase, message = "Progressing", "rollout is restarting"
        elif not len(live) == len(updated) == available == wanted:
            phase, message = "Progressing", "updated replicas are still becoming available"
        else:
            phase, message = "Healthy", None
        status |= {
            "phase": phase,
            "message": message,
            "currentPodHash": current,
            "stableRS": stable,
            "restartedAt": restarted,
            "replicas": len(live),
            "updatedReplicas": len(updated),
            "readyReplicas": available,
            "availableReplicas": available,
        }
        if any(before.get(field) != value for field, value in status.items()):
            self._api.patch("Rollout", name, {"status": status}, namespace, subresource="status")

    def _scale(self, rollout: Json, spec: Json, selector: str, current: str, sizes: dict[str, int]) -> None:
        metadata = rollout["metadata"]
        namespace = metadata["namespace"]
        sets = {s["metadata"]["labels"][_HASH]: s for s in self._api.list("ReplicaSet", namespace, labels=selector)}
        for revision, each in sets.items():
            if each["spec"]["replicas"] != sizes.get(revision, 0):
                patch = {"spec": {"replicas": sizes.get(revision, 0)}}
                self._api.patch("ReplicaSet", each["metadata"]["name"], patch, namespace)
        if current in sets:
            return
        template = spec["template"]
        labels = template["metadata"]["labels"] | {_HASH: current}
        owner = {"apiVersion": rollout["apiVersion"], "kind": "Rollout", "controller": True}
        self._api.create(
            {
                "apiVersion": "apps/v1",
                "kind": "ReplicaSet",
                "metadata": {
                    "name": f"{metadata['name']}-{current}",
                    "namespace": namespace,
                    "labels": labels,
                    "ownerReferences": [owner | {"name": metadata["name"], "uid": metadata["uid"]}],
                },
                "spec": {
                    "replicas": sizes[current],
                    "selector": {"matchLabels": spec["selector"]["matchLabels"] | {_HASH: current}},
                    "template": template | {"metadata": template["metadata"] | {"labels": labels}},
                },
            }
        )

    def _restart(self, spec: Json, status: Json, pods: list[Json], available: int) -> object:
        """Evicts pods older than `restartAt`, and returns what `restartedAt` should be."""
        done, asked = status.get("restartedAt"), spec.get("restartAt")
        if not asked or asked == done or _epoch(asked) > time.time():
            return done
        # Strictly older, as in Argo: a pod from the same second survives.
        old = [pod for pod in pods if _epoch(pod["metadata"]["creationTimestamp"]) < _epoch(asked)]
        if not old:
            return asked
        wanted = spec.get("replicas", 1)
        limit = spec.get("strategy", {}).get("canary", {}).get("maxUnavailable", "25%")
        limit = wanted * int(limit.rstrip("%")) // 100 if isinstance(limit, str) else limit
        budget = max(limit, 1) - (wanted - available)
        for pod in (pod for pod in old if "deletionTimestamp" not in pod["metadata"]):
            if is_pod_ready(pod):
                if budget <= 0:
                    continue
                budget -= 1
            target = {key: pod["metadata"][key] for key in ("name", "namespace")}
            path = self._api.path("Pod", target["name"], target["namespace"])
            with suppress(ApiError):  # A disruption budget refuses; the next round asks again.
                self._api.request(
                    "POST", f"{path}/eviction", {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": target}
                )
        return done


def _pause_weight(spec: Json) -> int | None:
    weight = 0
    for step in spec.get("strategy", {}).get("canary", {}).get("steps", []):
        weight = int(step.get("setWeight", weight))
        if step.get("pause") == {}:
            return weight
    return None


def _epoch(text: str) -> int:
    return int(datetime.fromisoformat(text).timestamp())
