"""Writes to Secrets and classes, with the API server's rules for who owns a field and when an entry's time moves."""

import math
from collections.abc import Mapping

from simulator import truth
from simulator.state import Change, Cluster, Manager, Stored, World

OURS = "kv-reconciler"
SEAL = "kv-reconciler-seal"
DRIVER = "secrets-store-csi"
PERSON = "kubectl"
TEXT = "stringData/"


def update(stored: Stored, manager: str, fields: Mapping[str, str], now: float) -> None:
    """A create, replace or merge patch: the writer takes each field that it changes, and no other."""
    changed = {key for key, value in fields.items() if stored.fields.get(key) != value}
    if _store(stored, fields, changed) and changed:
        entry = stored.managers.get(f"{manager}/Update")
        owned = sorted({*(entry.fields if entry else ()), *changed})
        stored.managers[f"{manager}/Update"] = Manager(time=math.floor(now), fields=owned)


def apply(stored: Stored, manager: str, fields: Mapping[str, str], now: float) -> None:
    """A forced server-side apply: it shares fields that are equal, and removes those that only it had and left out.

    The server settles who owns what before it moves `stringData` into `data`. So such a field has one owner and is
    never stored, and its bytes replace a key's unnoticed by that key's owners.
    """
    before = stored.managers.pop(f"{manager}/Apply", Manager(time=None, fields=[]))
    texts = {key: value for key, value in fields.items() if key.startswith(TEXT)}
    plain = {key: value for key, value in fields.items() if key not in texts}
    shared = {key for each in stored.managers.values() for key in each.fields}
    kept = {key: value for key, value in stored.fields.items() if key not in before.fields or key in shared}
    changed = {key for key, value in plain.items() if stored.fields.get(key) != value}
    moved = _store(stored, {**kept, **plain}, changed)
    if texts:
        _disown(stored, set(texts))
        final = stored.fields | {f"data/{key.removeprefix(TEXT)}": value for key, value in texts.items()}
        stored.version += not moved and final != stored.fields
        moved |= final != stored.fields
        stored.fields = dict(sorted(final.items()))
    is_other_set = before.fields != sorted(fields)
    if fields:
        time = math.floor(now) if moved or (texts and is_other_set) else before.time
        stored.managers[f"{manager}/Apply"] = Manager(time=time, fields=sorted(fields))
    stored.version += not moved and is_other_set


def _store(stored: Stored, fields: Mapping[str, str], changed: set[str]) -> bool:
    if fields == stored.fields:
        return False
    stored.version += 1
    stored.generation += "spec" in changed
    _disown(stored, changed | (stored.fields.keys() - fields.keys()))
    stored.fields = dict(sorted(fields.items()))
    return True


def _disown(stored: Stored, fields: set[str]) -> None:
    for name, entry in list(stored.managers.items()):
        entry.fields = [key for key in entry.fields if key not in fields]
        if not entry.fields:
            del stored.managers[name]


def _dated(world: World, cluster: Cluster) -> float:
    """The API server dates a write before it asks its admission webhooks."""
    return world.now - cluster.admission_takes


def write_class(world: World, cluster: Cluster, name: str, manager: str, fields: Mapping[str, str]) -> Stored:
    if name not in cluster.classes:
        cluster.classes[name] = Stored(name=name, uid=cluster.uid(f"class-{name}"), created=_dated(world, cluster))
    update(cluster.classes[name], manager, fields, _dated(world, cluster))
    return cluster.classes[name]


def write_secret(
    world: World, cluster: Cluster, name: str, manager: str, fields: Mapping[str, str], *, applied: bool = False
) -> Stored:
    if name not in cluster.secrets:
        cluster.secrets[name] = Stored(name=name, uid=cluster.uid(f"secret-{name}"), created=_dated(world, cluster))
    secret = cluster.secrets[name]
    before = secret.section("data")
    (apply if applied else update)(secret, manager, fields, _dated(world, cluster))
    if secret.section("data") != before:
        _note(world, cluster, name, manager, sorted(key for key, _ in secret.section("data").items() - before.items()))
    elif manager.startswith(SEAL) and fields:
        sealed = {field for owner, entry in secret.managers.items() if owner.startswith(SEAL) for field in entry.fields}
        unsealed = {key for key in truth.secret_data(world, cluster, name) if f"data/{key}" not in sealed}
        foreign = name if truth.is_foreign(cluster, name) else ""
        for change in (change for change in cluster.changes if change.foreign == foreign):
            if unsealed.isdisjoint(change.keys):
                change.sealed = min(change.sealed, world.now)
    return secret


def delete_secret(world: World, cluster: Cluster, name: str, manager: str) -> None:
    if cluster.secrets.pop(name, None):
        _note(world, cluster, name, manager, [])


def _note(world: World, cluster: Cluster, name: str, manager: str, keys: list[str]) -> None:
    if not truth.is_probe(name):
        wrong, foreign = (
            not truth.secret_is_right(world, cluster, name),
            name if truth.is_foreign(cluster, name) else "",
        )
        cluster.changes.append(Change(at=world.now, by=manager, wrong=wrong, keys=keys, foreign=foreign))
