"""Judges the mounts of other vault objects that embed the value, as a connection string does a password.

Nobody reads those objects for this check. One is known only if the value is or was found in a key that it fills.

    A pod's mount of such an object has                                     It
    a version whose bytes a Secret shows                                    counts if those have a value in question
    the latest version, on proof                                            is free: the Secret answers for that
    the latest, unjudged, and the pod is younger than the Secret's bytes    is free likewise
    anything else                                                           may hold the value
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from reconciler.model.cluster import Pod, ProviderClass
from reconciler.model.journal import Page
from reconciler.model.searched import SearchedNamespace
from reconciler.model.sources import Source
from reconciler.model.vault import ObjectRef
from reconciler.planner import reloads
from reconciler.planner.holdings import Holding, holdings
from reconciler.planner.inputs import Situation
from reconciler.planner.sources import Graph, SecretState
from reconciler.proof.pods import Standing, has_read_only_present_bytes
from reconciler.verify.copies import in_question
from reconciler.verify.needles import Needles
from reconciler.verify.suspicion import Suspects, Suspicion


@dataclass(frozen=True, kw_only=True)
class Embedder:
    """Another object, with what the Secrets show of it."""

    ref: ObjectRef
    steady: float = math.inf
    """As for a key that it fills."""
    shown: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By its version, the versions of the object in question that were found in it."""
    earlier: frozenset[str] = frozenset()
    """Its versions that are not known to have its latest value."""


def by_label(embedders: Iterable[Embedder]) -> dict[str, Embedder]:
    found: dict[str, Embedder] = {}
    for each in embedders:
        known = found.get(each.ref.label, each)
        # A key may have only a part of its object.
        shown = {it: tuple(sorted({*known.shown.get(it, ()), *inside})) for it, inside in each.shown.items()}
        found[each.ref.label] = Embedder(
            ref=each.ref,
            steady=min(known.steady, each.steady),
            shown={**known.shown, **shown},
            earlier=known.earlier | each.earlier,
        )
    return found


def matched_keys(label: str, source: Source, place: SearchedNamespace, journal: Page) -> dict[str, set[str]]:
    """By Secret, the keys in which this check or an earlier one found the value, if another object may fill them."""
    found = {}
    for spec in source.secrets if any(ref.label != label for ref in source.refs) else ():
        secret, record = place.secrets.get(spec.name), journal.copies.get(spec.name)
        if keys := {*(secret.found if secret else ()), *(record.objects.get(label, ()) if record else ())}:
            found[spec.name] = keys
    return found


def embedders_in(label: str, situation: Situation, usage: Graph, place: SearchedNamespace) -> Iterator[Embedder]:
    matched = {name: matched_keys(label, source, place, situation.journal) for name, source in usage.sources.items()}
    if not any(matched.values()):
        return
    states = usage.judge(situation)
    for name, secrets in matched.items():
        for secret, keys in secrets.items():
            state = states.secrets.get(secret)
            if state and state.keys:
                yield from (each for key in keys for each in _behind_key(label, state, key, place))
            elif all(ref.label != label for ref in usage.sources[name].refs):
                # Nothing tells which of its objects fills the key.
                steady = max(_steady(place, secret, key) for key in keys)
                yield from (Embedder(ref=ref, steady=steady) for ref in usage.sources[name].refs)


def _steady(place: SearchedNamespace, secret: str, key: str) -> float:
    return place.secrets[secret].steady.get(key, math.inf) if secret in place.secrets else math.inf


def _behind_key(label: str, state: SecretState, name: str, place: SearchedNamespace) -> Iterator[Embedder]:
    inputs = [key for key in state.keys.values() if key.name == name]
    secret = place.secrets.get(state.spec.name)
    for key in inputs if all(key.file.label != label for key in inputs) else ():
        is_shown = key.held_version and len(inputs) == 1
        yield Embedder(
            ref=key.file.wanted.ref,
            steady=_steady(place, state.spec.name, name),
            shown={key.held_version: secret.found.get(name, ())} if secret and is_shown else {},
            earlier=frozenset(version.id for version in key.file.history.versions) - key.file.value.versions,
        )


@dataclass(frozen=True, kw_only=True)
class Mounts:
    """Of one namespace."""

    needles: Needles
    embedders: Mapping[str, Embedder]
    place: SearchedNamespace

    def judge(self, situation: Situation | None, usage: Graph | None, suspects: Suspects) -> set[str]:
        """Adds the holders to `suspects`. Returns the names of the pods that mount such an object."""
        held: dict[tuple[str, str, str], list[Holding]] = defaultdict(list)
        if situation and usage:
            states, reloading = usage.judge(situation), reloads.reloading(situation)
            for each in (each for user in usage.consumers for each in holdings(user, states, reloading)):
                if each.secret is None and each.label in self.embedders:
                    held[each.pod.uid, each.state.name, each.label].append(each)
        readers = set()
        for workload, pod in ((each, pod) for each in self.place.workloads for pod in each.pods):
            for name, label in self._mounted(pod):
                readers.add(pod.name)
                uses, embedder = held.get((pod.uid, name, label), []), self.embedders[label]
                found = [self._in_holding(use, embedder) for use in uses]
                suspects.add_pod(workload, pod, found or [_unjudged(pod, self.place.classes.get(name), embedder)])
                if any(use.reload_due and use.standing is Standing.PROVEN for use in uses):
                    suspects.rereading.add(f"{workload.title} in {suspects.cluster}/{workload.namespace}")
        return readers

    def _mounted(self, pod: Pod) -> Iterator[tuple[str, str]]:
        """Each class with such an object. A status still shows one that the class has dropped."""
        for name in {mount.source for mount in pod.mounts_in_use}:
            named = {ref.label for ref in self.place.classes[name].refs} if name in self.place.classes else set()
            shown = set(pod.mounted.get(name, {}).values())
            yield from ((name, label) for label, it in self.embedders.items() if label in named or shown & it.earlier)

    def _in_holding(self, holding: Holding, embedder: Embedder) -> Suspicion | None:
        file, is_proven = holding.file, holding.standing is Standing.PROVEN
        versions = file.value.versions if is_proven else {holding.other} if holding.holds_only_that else set()
        if shown := versions & embedder.shown.keys():
            inside = {version for each in shown for version in embedder.shown[each]}
            return in_question(self.needles, inside, f"It mounts {embedder.ref.label}, which has {{}}.")
        is_latest = any(version.id in versions for version in file.history.newest)
        return None if is_proven and is_latest else _doubt(embedder)


def _unjudged(pod: Pod, provider: ProviderClass | None, embedder: Embedder) -> Suspicion | None:
    specs = [spec for ref, spec in provider.entries if ref.label == embedder.ref.label] if provider else []
    follows_latest = specs and not any(spec.version or spec.history > 1 for spec in specs)
    is_younger = provider and pod.created >= provider.edited and has_read_only_present_bytes(pod, embedder.steady)
    return None if follows_latest and is_younger else _doubt(embedder)


def _doubt(embedder: Embedder) -> Suspicion:
    what = f"It may have mounted an earlier version of {embedder.ref.label}, an object that has had the value in it."
    return Suspicion(message=f"{what} Restart it on the latest version.")
