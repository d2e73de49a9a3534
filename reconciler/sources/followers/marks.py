"""Finds the followers among Secrets, by the marks of the tools that copy them or by our own annotation.

A copy counts only if its origin's own annotations offer it to the copy's namespace. Otherwise anyone could mark a
Secret as a copy, fill it with a guess, and learn from our results whether the guess was right.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from msgspec import structs

from reconciler.kube import wire
from reconciler.model import names
from reconciler.model.annotations import flag
from reconciler.model.cluster import Kind, ProviderClass, Secret, SecretSpec
from reconciler.model.journal import Page
from reconciler.model.objects import ObjectKind, ObjectSpec, is_object_name, is_vault_name
from reconciler.model.sources import Source
from reconciler.model.vault import ObjectRef
from reconciler.planner.guard.opt_in import items
from reconciler.planner.triggers import matches
from reconciler.sources import foreign

_REFLECTOR = "reflector.v1.k8s.emberstack.com/"
_REPLICATOR = "replicator.v1.mittwald.de/"
_KUBED = "kubed.appscode.com/"
_OURS = f"{names.FOLLOWS.partition('/')[0]}/"
_MARKS = (_REFLECTOR, _REPLICATOR, _KUBED, names.FOLLOWS)

Place = tuple[str, str]
"""A Secret's namespace and name."""


@dataclass(frozen=True, kw_only=True)
class Origin:
    source: Source
    """What fills it, cut down to that Secret."""
    name: str
    offered: bool
    """False if it is offered to the namespaces that have certain labels, which we may not read."""
    secret: Secret | None = None
    journal: Page = field(default_factory=Page)
    """These two are read only for a follower that is to be judged."""

    @property
    def place(self) -> Place:
        return self.source.namespace, self.name


@dataclass(frozen=True, eq=False, kw_only=True)
class Follower:
    namespace: str
    name: str
    uid: str
    resource_version: str
    created: float
    edited: float
    annotations: Mapping[str, str]
    entries: tuple[tuple[ObjectRef, ObjectSpec], ...]
    secrets: tuple[SecretSpec, ...]
    origin: Origin | None = None
    problem: str = ""
    inherits: bool = False
    """Its tool gives it the origin's annotations, so ours are left out."""
    generation: int = 1
    """A copy has this and the two times from its origin's source, whose edits change what it gets."""
    kind: Kind = Kind.SECRET
    api_version: str = "v1"

    @property
    def refs(self) -> frozenset[ObjectRef]:
        return frozenset(ref for ref, _ in self.entries)

    @property
    def vault(self) -> str:
        return next((ref.vault for ref, _ in self.entries), "")

    def may_use(self, vault: str, object_name: str) -> bool:
        if self.origin:
            return self.origin.source.may_use(vault, object_name)
        text = self.annotations.get(names.FOLLOWS, "").lower()
        is_mentioned = bool(self.problem) and vault in text and object_name in text
        return is_mentioned or foreign.names_object(self.refs, vault, object_name)


def is_marked(meta: wire.Meta) -> bool:
    """As a follower, or as the origin of one."""
    return any(key.startswith(_MARKS) for key in (*(meta.annotations or ()), *(meta.labels or ())))


def origin_of(secret: Secret) -> Place | None:
    """Where a copy says that it comes from. kubernetes-replicator pushes copies that name no namespace."""
    notes, labels = secret.annotations, secret.labels
    if text := notes.get(f"{_REFLECTOR}reflects") or notes.get(f"{_REPLICATOR}replicate-from"):
        namespace, _, name = text.strip().rpartition("/")
        return namespace or secret.namespace, name
    if namespace := labels.get(f"{_KUBED}origin.namespace", ""):
        return namespace, labels.get(f"{_KUBED}origin.name", secret.name)
    return ("", secret.name) if f"{_REPLICATOR}replicated-from-version" in notes else None


def inherits_annotations(secret: Secret) -> bool:
    """kubed replaces a copy's annotations with its origin's at every sync. The other tools copy none."""
    return f"{_KUBED}origin.namespace" in secret.labels or f"{_KUBED}origin" in secret.annotations


def _own_annotations(secret: Secret) -> Mapping[str, str]:
    """What the origin's owner consented to does not speak for the copy's. To keep it out needs no consent."""
    notes = secret.annotations
    if not inherits_annotations(secret):
        return notes
    kept = {names.SYNC} if flag(notes.get(names.SYNC)) is False else set()
    return {key: text for key, text in notes.items() if key in kept or not key.startswith(_OURS)}


def _offer(origin: Secret, namespace: str) -> bool | None:
    """Whether it is offered to that namespace. None if that depends on the namespace's labels."""
    notes = origin.annotations

    def lists(key: str) -> bool:
        return any(matches(pattern, namespace) for pattern in items(notes.get(key)))

    limits = (f"{_REFLECTOR}reflection-allowed-namespaces", f"{_REFLECTOR}reflection-allowed-namespaces-selector")
    reflects = flag(notes.get(f"{_REFLECTOR}reflection-allowed"))
    if (
        namespace == origin.namespace
        or (reflects and (lists(limits[0]) or not any(notes.get(key, "").strip() for key in limits)))
        or (
            flag(notes.get(f"{_REPLICATOR}replication-allowed"))
            and lists(f"{_REPLICATOR}replication-allowed-namespaces")
        )
        or lists(f"{_REPLICATOR}replicate-to")
        or notes.get(f"{_KUBED}sync") in ("", "true")
    ):
        return True
    by_labels = {f"{_KUBED}sync", f"{_REPLICATOR}replicate-to-matching", *(limits[1:] if reflects else ())}
    return None if by_labels & notes.keys() else False


def followers(marked: Collection[Secret], sources: Iterable[Source]) -> list[Follower]:
    """`sources` are those of the other kinds. A Secret that one of them fills is no follower."""
    filled = {(source.namespace, spec.name): source for source in sources for spec in source.secrets}
    free = [secret for secret in marked if (secret.namespace, secret.name) not in filled]
    named = {(it.namespace, it.name): _named(it) for it in free if names.FOLLOWS in _own_annotations(it)}
    fillers = {**named, **filled}
    origins: dict[Place, list[Secret]] = {}
    for secret in (each for each in marked if (each.namespace, each.name) in fillers and not origin_of(each)):
        origins[secret.namespace, secret.name] = [secret]
        origins.setdefault(("", secret.name), []).append(secret)
    copies = {
        (secret.namespace, secret.name): copy
        for secret in free
        if (place := origin_of(secret)) and (copy := next(_copies(secret, origins.get(place, ()), fillers), None))
    }
    return list({**named, **copies}.values())


def _copies(secret: Secret, origins: Iterable[Secret], fillers: Mapping[Place, Source]) -> Iterator[Follower]:
    offers = [(origin, _offer(origin, secret.namespace)) for origin in origins]
    for origin, offer in sorted(offers, key=lambda pair: not pair[1]):
        if offer is not False:
            source = _cut_down(fillers[origin.namespace, origin.name], origin.name)
            copy = _follower(secret, source.entries, source.secrets[0].files)
            copy = replace(copy, generation=source.generation, created=source.created, edited=source.edited)
            yield replace(copy, origin=Origin(source=source, name=origin.name, offered=bool(offer)))


def _cut_down(source: Source, name: str) -> Source:
    if not isinstance(source, ProviderClass):
        return source
    spec = next(spec for spec in source.secrets if spec.name == name)
    # A file may be one version of a history, or one part of a certificate.
    paths = {part for path in spec.files.values() for part in (path, path.rpartition("/")[0], path.rpartition(".")[0])}
    return structs.replace(source, secrets=(spec,), objects=tuple(it for it in source.objects if it.file in paths))


def _follower(secret: Secret, entries: Iterable[tuple[ObjectRef, ObjectSpec]], files: Mapping[str, str]) -> Follower:
    return Follower(
        namespace=secret.namespace,
        name=f"{Kind.SECRET}/{secret.name}",
        uid=secret.uid,
        resource_version=secret.resource_version,
        created=secret.created,
        edited=secret.created,
        annotations=_own_annotations(secret),
        inherits=inherits_annotations(secret),
        entries=tuple(entries),
        secrets=(SecretSpec(secret.name, secret.type, files),),
    )


def _named(secret: Secret) -> Follower:
    refs = followed(secret.annotations[names.FOLLOWS], secret.written.keys())
    if isinstance(refs, str):
        return replace(_follower(secret, (), {}), problem=refs)
    entries = {key: foreign.entry(ref) for key, ref in refs.items()}
    return _follower(secret, dict.fromkeys(entries.values()), {key: spec.file for key, (_, spec) in entries.items()})


def followed(text: str, keys: Collection[str]) -> dict[str, ObjectRef] | str:
    """By key, what our annotation names; or what is wrong with it. `keys` are those that the Secret has."""
    found, wrong = {}, f"The annotation {names.FOLLOWS} is {text[:80]!r}."
    for item in items(text) or [""]:
        key, _, label = (part.strip() for part in item.rpartition("="))
        vault, _, name = label.lower().partition("/")
        if not (is_vault_name(vault) and is_object_name(name)):
            return f"{wrong} Write VAULT/OBJECT, or KEY=VAULT/OBJECT with commas between several."
        fitting = [key] if key else list(keys) if len(keys) == 1 else [own for own in keys if own.lower() == name]
        if len(fitting) != 1 or fitting[0] in found:
            return f"{wrong} Nothing shows which key has {name}. Write KEY={vault}/{name}."
        found[fitting[0]] = ObjectRef(vault, ObjectKind.SECRET, name)
    return found
