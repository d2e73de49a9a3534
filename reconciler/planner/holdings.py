"""Each use that each pod makes of a vault object, with its proof or the doubt about it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from reconciler.config.durations import DAY
from reconciler.model.cluster import Mount, Pod, Read, SecretSpec
from reconciler.model.vault import Version
from reconciler.planner.guard import opt_in
from reconciler.planner.sources import Consumer, SecretState, SourceState, States
from reconciler.proof import pods
from reconciler.proof.keys import Condition, KeyState
from reconciler.proof.pods import VAULT_MARGIN, Doubt, Proof, Standing
from reconciler.proof.reloading import Reloading
from reconciler.proof.values import FileState


@dataclass(frozen=True, kw_only=True, slots=True)
class Holding:
    """How one pod stands with one file, as mounted or through a Secret."""

    pod: Pod
    state: SourceState
    file: FileState
    secret: SecretSpec | None
    evidence: Proof | Doubt
    key: str = ""
    other: str = ""
    """The version of another value that it seems to hold."""
    holds_only_that: bool = False
    """A seal or its status shows that version, as they would show the wanted one."""
    out_of_reach: bool = False
    """The wanted value cannot have reached its program this way."""
    copied: bool = False
    """It reads a copy of the Secret that someone else keeps, so no restart of ours can help."""
    reload_due: float | None = None
    """Set if the program gets the value by rereading the file: by when, or infinity if no refresh is on its way."""

    @property
    def label(self) -> str:
        return self.file.label

    @property
    def standing(self) -> Standing:
        return pods.standing(self.evidence)

    @property
    def version(self) -> str:
        """The version that it holds or seems to, if anything suggests one."""
        return self.file.wanted.version.id if self.standing <= Standing.PRESUMED else self.other

    def may_hold(self, version: Version) -> bool:
        """Whether the vault had it when the pod last started, and nothing suggests that the pod got another."""
        started = max(self.pod.started.values(), default=0)
        return version.created <= started + VAULT_MARGIN and self.version in ("", version.id)

    def young_versions(self, now: float) -> list[Version]:
        """Those that it may hold and that can still be blamed, newest first. An object's first replaced nothing."""
        young = (version for version in self.file.history.versions[:-1] if now - version.created < DAY)
        return list(filter(self.may_hold, young))


def holdings(consumer: Consumer, states: States, reloading: Reloading) -> Iterator[Holding]:
    for pod in consumer.workload.pods:
        rereading = reloading if opt_in.rereads(consumer.workload, pod) else None
        # With Reloader's annotations, a workload asks to be restarted for what none of its containers uses.
        for mount in (*pod.mounts_in_use, *map(Mount, consumer.named_sources)):
            if state := states.sources.get(mount.source):
                yield from state.mounted_by(pod, rereading if mount.follows else None)
        for read in (*pod.usage.reads, *(Read("", secret, None) for secret in consumer.named_secrets)):
            if secret := states.secrets.get(read.secret):
                follows = rereading if read.follows and _can_be_filled(pod, secret) else None
                state = states.sources[secret.source.name]
                yield from (_read(pod, read, state, secret, key, follows) for key in secret.read_by([read]))
        for read in consumer.copies:
            if secret := states.secrets.get(read.secret):
                yield from _copied(pod, states.sources[secret.source.name], secret, read)


def _read(
    pod: Pod, read: Read, state: SourceState, secret: SecretState, key: KeyState, reloading: Reloading | None
) -> Holding:
    due = None
    if not (proof := pods.prove_key(pod, key)) and reloading:
        due = reloading.of_key(pod, key)
        proof = pods.prove_key(pod, key, due, reloading.now) if due else None
    created = secret.secret.created if secret.secret else math.inf
    spared = secret.record is not None and secret.record.spares(pod)
    behind = key.condition is Condition.WRONG
    # The first value that the key lost after the pod was created is the likeliest.
    former = next(
        (entry.source for entry in key.record.former if pod.created <= entry.until), key.held if behind else ""
    )
    evidence = proof or pods.doubt_key(pod, read, key, created, spared=spared)
    # Another of the key's files has changed, so this one is not on trial.
    if key.inputs > 1 and evidence is Doubt.NEW_VALUE and _has_this_part(pod, key, former or key.record.source):
        evidence = Doubt.DISTURBED
    return Holding(
        pod=pod,
        state=state,
        file=key.file,
        secret=secret.spec,
        evidence=evidence,
        key=key.name,
        other=key.version_of(former),
        holds_only_that=behind and bool(key.held_version) and pod.created >= key.steady_from,
        out_of_reach=key.new_value or (not (proof or reloading) and started_before(pod, key.file)),
        reload_due=due,
    )


def _has_this_part(pod: Pod, key: KeyState, held: str) -> bool:
    is_same = held != key.source and key.version_of(held) in key.file.value.versions
    return is_same and key.file.was_served_at(pod.created)


def started_before(pod: Pod, file: FileState) -> bool:
    """After a rollback, such a pod may still have the value from its first time."""
    return bool(pod.started) and max(pod.started.values()) < file.value.born


def _can_be_filled(pod: Pod, secret: SecretState) -> bool:
    """The kubelet leaves a volume as it is while one of its required keys is missing."""
    needed = {
        read.key for read in pod.usage.reads if read.secret == secret.spec.name and read.volume and not read.optional
    }
    return needed - {None} <= {*secret.keys, *(secret.secret.data if secret.secret else ())}


def _copied(pod: Pod, state: SourceState, secret: SecretState, read: Read) -> Iterator[Holding]:
    rewritten = secret.source.generation > 1 or (secret.record is not None and secret.record.written > 0)
    for key in secret.read_by([read]):
        has_changed = rewritten or len(key.file.history.versions) > len(key.file.value.versions)
        doubt = Doubt.NO_EVIDENCE if has_changed else Doubt.NEVER_PROVEN
        yield Holding(pod=pod, state=state, file=key.file, secret=secret.spec, evidence=doubt, copied=True)
