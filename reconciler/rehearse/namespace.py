"""The cluster's side of a rehearsal, with the login that kubectl uses."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec

from reconciler.config.documents import quote
from reconciler.kube import reads, refusals, wire, workloads
from reconciler.kube.api import Kube
from reconciler.kube.cluster import LIVE_PODS, path
from reconciler.kube.kubeconfig import from_kubeconfig
from reconciler.model import names
from reconciler.model.cluster import Kind
from reconciler.model.errors import Cause, InputError, PermanentError
from reconciler.rehearse import throwaway
from reconciler.rehearse.report import BrokenLinkError
from reconciler.rehearse.throwaway import Example, Manifest
from reconciler.runtime.clock import Clock
from reconciler.setup import files
from reconciler.setup.checks import some
from reconciler.sources.csi import probe_pod

_Raw = dict[str, Any]
_MOST_TRIES = 6
_CANNOT_PULL = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName")
_CANNOT_RUN = ("CrashLoopBackOff", "RunContainerError")
_OTHER_IMAGE = "Name an image that has `sh` and `sleep`, and that this cluster may pull, with --image."


def connect(kubeconfig: str | None, context: str | None, cluster: str) -> Kube:
    """Without `context`, the one that is named as the cluster is, as `az aks get-credentials` and `init` leave it."""
    contexts = {found.name: found for found in files.contexts(kubeconfig)}
    chosen = contexts.get(context or cluster) or (None if context else contexts.get(cluster.rpartition("/")[2]))
    if chosen is None and not context and len(contexts) == 1:
        (chosen,) = contexts.values()
    if chosen is None:
        known = some([*contexts]) or "none"
        raise InputError(f"The kubeconfig has no context {quote(context or cluster)}. Give --context. It has: {known}.")
    return Kube(chosen.name, partial(from_kubeconfig, chosen.kubeconfig, chosen.name), lambda: None, Clock())


@dataclass(frozen=True, kw_only=True)
class Pod:
    name: str
    uid: str
    ready: bool
    restarted: bool
    """It comes from a template that the reconciler has stamped."""
    waiting: frozenset[str]
    report: str
    """Which value it found in its variable, and which in its file."""


class Namespace:
    """`name` is that of the throwaway class, Secret and Deployment."""

    def __init__(self, kube: Kube, namespace: str, name: str) -> None:
        self._kube, self._namespace, self._name = kube, namespace, name

    @property
    def context(self) -> str:
        return self._kube.name

    def example(self, class_name: str) -> Example:
        where = f"namespace {self._namespace} of context {self.context}"
        found = self._kube.get(path(Kind.CLASS, self._namespace, class_name), wire.ProviderClass)
        if found is None or found.spec.provider != "azure":
            raise InputError(f"There is no SecretProviderClass {quote(class_name)} for Azure in {where}.")
        listed = self._kube.list(path(Kind.POD, self._namespace), _Raw, fieldSelector=LIVE_PODS)
        for raw in sorted(listed, key=_is_ready, reverse=True):
            pod = msgspec.convert(raw, wire.Pod)
            if mount := next((it for it in reads.usage(pod.spec).mounts if it.source == class_name), None):
                spec = raw["spec"]
                security = spec.get("securityContext", {}) | spec["containers"][0].get("securityContext", {})
                return Example(
                    parameters={**(found.spec.parameters or {}), **dict(mount.attributes)},
                    placement=workloads.placement(pod),
                    credential=mount.credential,
                    label_keys=tuple(key for key in pod.metadata.labels or () if key != "pod-template-hash"),
                    user=security.get("runAsUser"),
                    non_root=security.get("runAsNonRoot", False),
                    pull_secrets=tuple(spec.get("imagePullSecrets", ())),
                )
        cure = "Give --like a class that a pod mounts."
        raise InputError(f"No pod in {where} mounts {class_name}, so nothing shows which identity it takes. {cure}")

    def admitted_pod(self, example: Example, image: str) -> Manifest:
        """Adapts the pod until a dry run is accepted."""
        draft, tries = throwaway.draft(self._name, self._namespace, example, image), 1
        while refusal := self._refusal(pod := throwaway.pod(draft, example)):
            changed, tries = probe_pod.adapted(draft, refusal, example.label_keys), tries + 1
            if changed is None or tries > _MOST_TRIES:
                cure = f" If it objects to the image: {_OTHER_IMAGE}" if refusal.cause is Cause.POLICY else ""
                raise BrokenLinkError("pod-refused", f"{refusal}{cure}")
            draft = changed
        return pod

    def _refusal(self, pod: Manifest) -> PermanentError | None:
        try:
            self._kube.send("POST", path(Kind.POD, self._namespace), wire.Present, pod, query={"dryRun": "All"})
        except PermanentError as error:
            # The right to create Deployments is enough for the rest.
            return None if error.cause is Cause.MISSING_RIGHT else error
        return None

    def create(self, manifest: Manifest) -> None:
        # Under the app's own field manager, these would look like the app's writes.
        query = {"fieldManager": "rehearse"}
        self._kube.send("POST", path(manifest["kind"], self._namespace), wire.Present, manifest, query=query)

    def delete(self, kind: Kind) -> None:
        # A pod that outlived its Deployment would have no controller, and a pass that saw it would raise an alert.
        policy = "Foreground" if kind is Kind.DEPLOYMENT else "Background"
        self._kube.delete(path(kind, self._namespace, self._name), propagationPolicy=policy)

    def synced(self) -> bytes | None:
        secret = self._kube.get(path(Kind.SECRET, self._namespace, self._name), wire.Secret)
        return (secret.data or {}).get(throwaway.KEY) if secret else None

    def pods(self) -> list[Pod]:
        """Those that are terminating too."""
        selector = f"{names.REHEARSAL_LABEL}={self._name}"
        return [_pod(raw) for raw in self._kube.list(path(Kind.POD, self._namespace), _Raw, labelSelector=selector)]

    def mounted_versions(self, pod: Pod) -> set[str]:
        at = path("status", self._namespace, f"{pod.name}-{self._namespace}-{self._name}")
        status = self._kube.get(at, wire.MountStatus)
        return set(workloads.mounted_versions(status).values()) if status else set()

    def obstacle(self, pod: Pod) -> BrokenLinkError | None:
        """What keeps the pod from starting, if waiting is unlikely to mend it."""
        if pod.waiting.intersection(_CANNOT_PULL):
            return BrokenLinkError("image-not-pulled", f"Pod {pod.name} cannot pull its image. {_OTHER_IMAGE}")
        if pod.waiting.intersection(_CANNOT_RUN):
            return BrokenLinkError("pod-crashed", f"Pod {pod.name} does not run. {_OTHER_IMAGE}")
        about = f"involvedObject.uid={pod.uid},reason=FailedMount"
        events = list(self._kube.list(path("event", self._namespace), wire.Event, fieldSelector=about))
        if not events or refusals.is_passing_mount_failure(events[-1].message) or self.mounted_versions(pod):
            return None
        cure = "The class's identity must be able to read any secret of the vault."
        return BrokenLinkError("mount-failed", f"{cure} The cluster says: {' '.join(events[-1].message.split())[:900]}")


def _is_ready(raw: _Raw) -> bool:
    conditions = {condition["type"]: condition["status"] for condition in raw["status"].get("conditions", ())}
    return conditions.get("Ready") == "True" and not raw["metadata"].get("deletionTimestamp")


def _pod(raw: _Raw) -> Pod:
    metadata, inits = raw["metadata"], raw["status"].get("initContainerStatuses", ())
    states = [status.get("state", {}) for status in (*inits, *raw["status"].get("containerStatuses", ()))]
    reporter: _Raw = next((status.get("state", {}) for status in inits if status["name"] == "report"), {})
    return Pod(
        name=metadata["name"],
        uid=metadata["uid"],
        ready=_is_ready(raw),
        restarted=names.REVISION in metadata.get("annotations", {}),
        waiting=frozenset(state["waiting"].get("reason", "") for state in states if "waiting" in state),
        report=reporter.get("terminated", {}).get("message", "").strip(),
    )
