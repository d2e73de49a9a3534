"""What a Secret's seals show: since when each key has had its bytes, and where they came from."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from reconciler.model.cluster import Secret
from reconciler.model.journal import SecretRecord
from reconciler.model.seals import Seal, secret_digest, sources_digest

# A seal's time is rounded down. One more second is for the clocks of several API servers, and for a kubelet's cache of
# a Secret that another pod on its node already uses.
MARGIN = 2
# The API server dates a write before it asks its admission webhooks, and ends any request after a minute.
ADMISSION = 60


@dataclass(frozen=True, kw_only=True)
class Sealed:
    """The seals on one key."""

    oldest: Seal
    digests: frozenset[str]
    naming: Seal | None
    """One that names the wanted source."""


def valid_seals(secret: Secret, now: float) -> list[Seal]:
    """Oldest first."""
    own = secret_digest(secret.uid)
    valid = (seal for seal in secret.seals if seal.secret == own and seal.time <= now + ADMISSION)
    return sorted(valid, key=lambda seal: (seal.time, seal.manager))


def sealable_from(secret: Secret, key: str) -> float:
    """An earlier seal may have outlived a change of the key.

    Admission needs no allowance: the API server dates an apply again if a seal is stored while that is under way.
    """
    return secret.bypassed[key] + MARGIN if key in secret.bypassed else 0


def intact_keys(secret: Secret, seal: Seal) -> list[str]:
    return [key for key in seal.keys if seal.time >= sealable_from(secret, key)]


def recalled(secret: Secret | None, record: SecretRecord | None) -> Secret | None:
    """With the applies that only the journal still shows, so that a void seal stays void."""
    if secret is None or record is None or record.uid != secret.uid:
        return secret
    known = {name: key.bypassed for name, key in record.keys.items() if key.bypassed > secret.bypassed.get(name, 0)}
    written = {name: max(time, known.get(name, 0)) for name, time in secret.written.items()}
    return replace(secret, bypassed={**secret.bypassed, **known}, written=written) if known else secret


def sealed_keys(secret: Secret, wanted: Mapping[str, str], now: float) -> dict[str, Sealed]:
    """`wanted` has the source of each key. A seal that has lost one of its keys names nothing without the journal."""
    found: dict[str, Sealed] = {}
    for seal in valid_seals(secret, now):
        naming = seal.keys <= wanted.keys() and seal.sources == sources_digest({key: wanted[key] for key in seal.keys})
        for key in intact_keys(secret, seal):
            known = found.get(key) or Sealed(oldest=seal, digests=frozenset(), naming=None)
            digests = known.digests | {seal.sources}
            found[key] = Sealed(oldest=known.oldest, digests=digests, naming=seal if naming else known.naming)
    return found


def last_write(secret: Secret, key: str) -> float:
    """By when the key had its bytes, going by its last writer. This stands in for a seal."""
    return max(secret.written.get(key, math.inf), secret.created) + ADMISSION


def steady_from(secret: Secret, key: str, sealed: Sealed | None) -> float:
    """A pod that was created at this time or later has read nothing from the key but its present bytes."""
    return (sealed.oldest.time if sealed else last_write(secret, key)) + MARGIN


def superfluous(secret: Secret, sealed: Mapping[str, Sealed], resealed: Collection[str]) -> tuple[Seal, ...]:
    """The seals that can go once the keys `resealed` have a new one.

    The API server deletes a key that loses its last owner, so each of their keys must have another.
    """
    needed = {key.oldest for key in sealed.values()}
    needed |= {key.naming for name, key in sealed.items() if key.naming and name not in resealed}
    covered = {*resealed, *(name for name, key in sealed.items() if key.naming)}
    return tuple(seal for seal in secret.seals if seal not in needed and seal.keys <= covered)
