"""What a run is asked to do."""

import re
from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

from reconciler.domain.cluster import ProviderClass, is_resource_name
from reconciler.domain.config import Config
from reconciler.domain.errors import InputError
from reconciler.domain.events import VaultEvent
from reconciler.domain.objects import ObjectKind, is_object_name, is_version
from reconciler.domain.vault import ObjectRef

_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


class Scope(Struct, frozen=True, omit_defaults=True):
    """Which classes to look at. An empty field matches everything."""

    vault: str = ""
    object: str = ""
    namespace: str = ""
    class_name: str = ""

    def covers(self, provider: ProviderClass) -> bool:
        # Objects match by name alone, so that a certificate's event reaches classes that name its secret or key.
        # A class that cannot be parsed may use any object of its vault.
        return (
            self.namespace in ("", provider.namespace)
            and self.class_name in ("", provider.name)
            and self.vault in ("", provider.vault)
            and (
                not self.object
                or bool(provider.problem)
                or any(spec.name.lower() == self.object for spec in provider.objects)
            )
        )


class Trigger(StrEnum):
    EVENT = "event"
    MANUAL = "manual"
    OVERRIDE = "override"
    HEAL = "heal"
    SWEEP = "sweep"
    POISON = "poison"


class Expected(Struct, frozen=True):
    """A version that an event announced."""

    ref: ObjectRef
    version: str


class Expiry(Struct, frozen=True):
    """A version that an event announced as near its expiry, or past it."""

    object: str
    version: str
    expires: float | None
    expired: bool


class Release(Struct, frozen=True):
    """An override: this version may pass the earlier waves."""

    object: str
    version: str
    reason: str


class Options(Struct, frozen=True, omit_defaults=True):
    dry_run: bool = False
    force: bool = False
    now: bool = False
    release: Release | None = None


class Request(Struct, frozen=True, omit_defaults=True):
    trigger: Trigger
    scopes: tuple[Scope, ...]
    started: float
    options: Options = Options()
    expected: tuple[Expected, ...] = ()
    expiries: tuple[Expiry, ...] = ()
    distrusted: tuple[str, ...] = ()
    """A timer's run relies on what is remembered of the vaults, except for these."""

    @property
    def by_timer(self) -> bool:
        return self.trigger in (Trigger.HEAL, Trigger.SWEEP)


def select(scopes: Iterable[Scope], providers: Iterable[ProviderClass]) -> list[ProviderClass]:
    scopes = set(scopes)
    # A follow-up names its classes one by one, and there can be a thousand.
    named = {scope for scope in scopes if scope.class_name and scope.namespace and not (scope.vault or scope.object)}
    names, others = {(scope.namespace, scope.class_name) for scope in named}, scopes - named
    return [
        each
        for each in providers
        if (each.namespace, each.name) in names or any(scope.covers(each) for scope in others)
    ]


def checked_scope(config: Config, vault: str = "", object: str = "", namespace: str = "", name: str = "") -> Scope:
    """A scope from a person's words. A name that can match nothing is refused rather than reported as current."""
    if vault and not config.vault(vault):
        known = ", ".join(each.name for each in config.vaults)
        raise InputError(f"The vault {vault!r} is not in the configuration. Use one of: {known}.")
    if object and not is_object_name(object):
        raise InputError(f"{object!r} is not a vault object's name: use 1 to 127 letters, digits and hyphens.")
    if namespace and not _NAMESPACE.fullmatch(namespace):
        raise InputError(f"{namespace!r} is not a namespace's name: use lower-case letters, digits and hyphens.")
    if name and not is_resource_name(name):
        raise InputError(f"{name!r} is not a class's name: use lower-case letters, digits, hyphens and dots.")
    return Scope(vault.lower(), object.lower(), namespace, name)


def object_scope(config: Config, label: str, namespace: str = "") -> Scope:
    vault, _, name = label.partition("/")
    if not vault or not name:
        raise InputError(f"{label!r} does not name an object: write it as VAULT/OBJECT.")
    return checked_scope(config, vault, name, namespace)


def checked_release(scope: Scope, version: str, reason: str) -> Release:
    if not is_version(version):
        raise InputError(f"{version!r} is not a version id: give all 32 characters, as the halted result shows them.")
    if not reason.strip():
        raise InputError("An override needs a reason, which goes into the log.")
    return Release(f"{scope.vault}/{scope.object}", version.lower(), reason.strip())


def event_request(events: Iterable[VaultEvent], now: float, options: Options) -> Request:
    """One request for events of listed vaults. An access-policy event names no object, so it covers its vault."""
    events = tuple(events)
    scopes = dict.fromkeys(Scope(event.vault, event.name) for event in events)
    expected = dict.fromkeys(
        Expected(ObjectRef(event.vault, event.kind or ObjectKind.SECRET, event.name), event.version.lower())
        for event in events
        if event.new_version and event.version
    )
    expiries = dict.fromkeys(
        Expiry(f"{event.vault}/{event.name}", event.version.lower(), event.expires, event.type.endswith("Expired"))
        for event in events
        if event.expiry
    )
    return Request(Trigger.EVENT, tuple(scopes), now, options, tuple(expected), tuple(expiries))
