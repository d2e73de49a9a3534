"""Carries out a plan's writes and restarts, and leaves word of them in the log and in Kubernetes Events."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from reconciler.engine.namespaces import call_apart
from reconciler.kube.cluster import Cluster
from reconciler.kube.eviction import confirm_unchanged
from reconciler.model.cluster import Owner, ProviderClass, Secret
from reconciler.model.errors import ConflictError, ServiceError
from reconciler.model.requests import Release
from reconciler.model.results import Reason, State, Verdict, service_verdict
from reconciler.model.sources import Source, own_name
from reconciler.planner.actions import Restart, SecretWrite, SourceWrite
from reconciler.planner.inputs import Written
from reconciler.proof.sealing import Sealing
from reconciler.proof.seals import MARGIN, sealable_from
from reconciler.runtime import log, telemetry

_EDITED = Verdict(State.WAITING, Reason.CONCURRENT_EDIT, "Someone else changed it meanwhile. Looking again.")


@dataclass(frozen=True)
class Notice:
    """A Kubernetes Event. These are sent last, so that they delay no restart."""

    namespace: str
    about: Owner
    reason: str
    message: str
    warning: bool = False


@dataclass
class Applied:
    source: Source
    secrets: list[Secret] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    written: dict[str, Written] = field(default_factory=dict)
    """By Secret, for those whose bytes were changed."""
    trouble: Verdict | None = None


def trouble(error: ServiceError, now: float) -> Verdict:
    gone = error.status == 404
    return _EDITED if gone or isinstance(error, ConflictError) else service_verdict(error, Reason.CLUSTER_ERROR, now)


def write_classes(cluster: Cluster, writes: Sequence[SourceWrite], everyone: Collection[str]) -> list[Applied]:
    """`everyone` is all the namespaces of the pass."""
    calls = [(each.source.namespace, partial(_write_class, cluster, each)) for each in writes]
    return [
        done if isinstance(done, Applied) else Applied(write.source, trouble=trouble(done, cluster.kube.now()))
        for write, done in zip(writes, call_apart(cluster, calls, everyone), strict=True)
    ]


def restart_all(cluster: Cluster, orders: Sequence[Restart], everyone: Collection[str]) -> list[Notice | Verdict]:
    calls = [(each.workload.namespace, partial(_restart, cluster, each)) for each in orders]
    outcomes = call_apart(cluster, calls, everyone)
    return [trouble(each, cluster.kube.now()) if isinstance(each, ServiceError) else each for each in outcomes]


def _write_class(cluster: Cluster, write: SourceWrite) -> Applied:
    done = Applied(write.source)
    try:
        for each in write.secrets:
            _write_secret(cluster, each, done)
        for secret, owners in write.adoptions:
            # Only the owners are taken over: the plan must not meet bytes that are newer than its pods.
            latest = next((written for written in done.secrets if written.name == secret.name), secret)
            done.secrets.append(replace(latest, owners=cluster.add_owners(secret, owners).owners))
    except ServiceError as error:
        done.trouble = trouble(error, cluster.kube.now())
    return done


def _write_secret(cluster: Cluster, write: SecretWrite, done: Applied) -> None:
    """If this is cut short, the keys that it changed have no seal, and the next pass takes their readers for stale."""
    namespace, name = done.source.namespace, write.spec.name
    if write.existing:
        secret = cluster.update_secret(write.existing, write.data, write.dropped)
    else:
        secret = cluster.create_secret(namespace, write.spec, write.data, write.owners)
    if write.changed or write.dropped:
        log.event("secret.written", namespace=namespace, name=name, keys=list(write.changed), dropped=write.dropped)
    if write.changed:
        sources = ", ".join(f"{key} from {source}" for key, source in write.changed.items())
        reason = "SecretUpdated" if write.existing else "SecretCreated"
        done.notices.append(Notice(namespace, _about(done.source), reason, f"Wrote Secret {name}: {sources}"))
        done.written[name] = Written(round(cluster.kube.now(), 3), write.reverts)
    try:
        for sealing in write.seals:
            secret = _seal(cluster, secret, sealing)
        for seal in write.pruned:
            secret = cluster.apply_keys(secret, {}, partial(str, seal.manager))
    finally:
        done.secrets.append(secret)
    if write.delivered:
        log.event("secret.synced", namespace=namespace, name=name, keys=list(write.delivered))
        sources = ", ".join(f"{key} from {source}" for key, source in write.delivered.items())
        done.notices.append(Notice(namespace, _about(done.source), "SecretUpdated", f"Secret {name} has {sources}"))
        done.written[name] = Written(round(cluster.kube.now(), 3), 0)


def _seal(cluster: Cluster, secret: Secret, sealing: Sealing) -> Secret:
    data = {key: secret.data[key] for key in sealing.sources}
    # A seal from within the margin of someone's apply would be void. A date that is further ahead is forged.
    margin = max(sealable_from(secret, key) for key in data) - cluster.kube.reached()
    if 0 < margin <= 2 * MARGIN:
        cluster.kube.clock.sleep(margin)
    sealed = cluster.apply_keys(secret, data, lambda: sealing.seal(secret.uid, cluster.kube.reached()).manager)
    if not any(seal.keys == data.keys() for seal in sealed.seals):
        raise cluster.not_kept(f"the managedFields of Secret {secret.name}")
    return sealed


def _about(source: Source) -> Owner:
    return Owner(source.api_version, source.kind, own_name(source.name), source.uid)


def overridden(source: Source, release: Release) -> Notice:
    message = f"Version {release.version} of {release.object} may pass the earlier waves: {release.reason}"
    return Notice(source.namespace, _about(source), "HaltOverridden", message, warning=True)


def write_hint(cluster: Cluster, provider: ProviderClass, text: str) -> None:
    try:
        cluster.write_hint(provider, text)
    except ServiceError as error:
        log.event(
            "hint.not-written", logging.WARNING, namespace=provider.namespace, name=provider.name, message=str(error)
        )


def _restart(cluster: Cluster, order: Restart) -> Notice | Verdict:
    workload, record = order.workload, order.record
    try:
        if workload.stops_first and not workload.counts_unavailable:
            confirm_unchanged(cluster.kube, workload)
        cluster.restart(workload, record)
    except ServiceError as error:
        return trouble(error, cluster.kube.now())
    log.event(
        "workload.restarted",
        namespace=workload.namespace,
        kind=workload.kind,
        name=workload.name,
        versions=dict(record.versions),
        attempt=record.attempt,
    )
    telemetry.restarted(cluster.kube.name, workload)
    return Notice(workload.namespace, workload.as_owner, "SecretRotated", f"Restarted for {order.versions_text}")


def announce_all(cluster: Cluster, notices: Collection[Notice], everyone: Collection[str]) -> None:
    call_apart(cluster, [(notice.namespace, partial(_announce, cluster, notice)) for notice in notices], everyone)


def _announce(cluster: Cluster, notice: Notice) -> None:
    try:
        cluster.record_event(notice.namespace, notice.about, notice.reason, notice.message, warning=notice.warning)
    except ServiceError as error:
        log.event("event.not-recorded", logging.WARNING, message=str(error))
