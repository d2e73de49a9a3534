"""The tools that write followers: one copies Secrets as Reflector does, and one polls the vault."""

import math

from simulator import ownership, truth
from simulator.state import Cluster, Stored, World

COPIER = "copier"
_VERSION = f"annotations/{truth.REFLECTOR}reflected-version"
KUBED = "labels/kubed.appscode.com/origin.namespace"
"""A copy that has this label also has its annotations replaced by its origin's, as with kubed."""
_POLL = 45


def run(world: World, cluster: Cluster) -> float:
    """Does what is due, and says when the next thing is."""
    followers = [secret for secret in cluster.secrets.values() if truth.is_follower(secret)]
    if not (followers and cluster.copier_runs):
        return math.inf
    return min((_copy if truth.REFLECTS in secret.fields else _poll)(world, cluster, secret) for secret in followers)


def _copy(world: World, cluster: Cluster, copy: Stored) -> float:
    """It goes by the origin's resourceVersion, so an edit of the copy lasts until the origin changes."""
    origin = truth.origin_of(cluster, copy)
    if origin is None or copy.fields.get(_VERSION) == f"{origin.uid}.{origin.version}":
        cluster.copies_due.pop(copy.name, None)
        return math.inf
    if (due := cluster.copies_due.setdefault(copy.name, world.now + cluster.sync_takes)) > world.now:
        return due
    del cluster.copies_due[copy.name]
    kept = {key: value for key, value in copy.fields.items() if not key.startswith("data/")}
    data = {f"data/{key}": value for key, value in origin.section("data").items()}
    if KUBED in copy.fields:
        kept = {
            key: value for key, value in kept.items() if key == truth.REFLECTS or not key.startswith("annotations/")
        }
        kept |= {f"annotations/{key}": text for key, text in origin.section("annotations").items()}
    ownership.write_secret(
        world, cluster, copy.name, COPIER, kept | data | {_VERSION: f"{origin.uid}.{origin.version}"}
    )
    return math.inf


def _poll(world: World, cluster: Cluster, secret: Stored) -> float:
    """If it wrote the Secret by an apply, it applies again without force, as SecretSync does."""
    if cluster.copies_due.setdefault(secret.name, world.now + _POLL) <= world.now:
        cluster.copies_due[secret.name] = world.now + _POLL
        data = {f"data/{key}": value for key, value in truth.secret_data(world, cluster, secret.name).items()}
        changed = {key for key, value in data.items() if secret.fields.get(key) != value}
        others = (entry for name, entry in secret.managers.items() if name != f"{COPIER}/Apply")
        if f"{COPIER}/Apply" not in secret.managers:
            ownership.write_secret(world, cluster, secret.name, COPIER, secret.fields | data)
        elif not any(changed.intersection(entry.fields) for entry in others):
            ownership.write_secret(world, cluster, secret.name, COPIER, data, applied=True)
    return cluster.copies_due[secret.name]
