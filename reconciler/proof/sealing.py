"""Which seals a Secret needs."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from reconciler.model.cluster import Secret
from reconciler.model.seals import Origin, Seal, secret_digest, sources_digest
from reconciler.proof.keys import KeyState
from reconciler.proof.seals import last_write


@dataclass(frozen=True, kw_only=True)
class Sealing:
    origin: Origin
    sources: Mapping[str, str]
    """By key."""
    earliest: int = 0
    latest: float = math.inf

    def seal(self, uid: str, seen: float) -> Seal:
        """`seen` is on the API server's clock, and no earlier than an answer that showed the bytes."""
        return Seal(
            origin=self.origin,
            time=max(self.earliest, math.floor(min(seen, self.latest))),
            secret=secret_digest(uid),
            sources=sources_digest(self.sources),
            keys=frozenset(self.sources),
        )


def due(secret: Secret | None, changed: Collection[KeyState], right: Collection[KeyState]) -> tuple[Sealing, ...]:
    """For the keys that are about to be `changed`, and those that are `right` already."""
    written, unsealed = defaultdict(list), defaultdict(list)
    right = [key for key in right if not key.removed]
    for key in changed:
        written[key.origin].append(key)
    for key in (key for key in right if not key.sealed):
        unsealed[key.origin].append(key)
    found = [Sealing(origin=origin, sources=_sources(keys)) for origin, keys in written.items()]
    # Whatever a look could prove by a key's last writer stays proven once the key is sealed.
    found += [
        Sealing(origin=origin, sources=_sources(keys), latest=max(last_write(secret, key.name) for key in keys))
        for origin, keys in unsealed.items()
        if secret
    ]
    # These keep their oldest seals, and need only one that names them without the journal.
    if unnamed := [key for key in right if key.sealed and not key.sealed.naming]:
        after = max(key.sealed.oldest.time for key in unnamed if key.sealed) + 1
        found.append(Sealing(origin=Origin.FOUND, sources=_sources(unnamed), earliest=after))
    return tuple(found)


def _sources(keys: Collection[KeyState]) -> dict[str, str]:
    return {key.name: key.source for key in keys}
