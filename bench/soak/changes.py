"""The seeded changes: rotations, class edits and deleted Secrets, and the unreliable delivery of their events."""

import base64
import random
import ssl
import time
from collections.abc import Callable
from functools import partial

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs12

from bench.soak.estate import Estate
from bench.soak.leaks import MARK, Leaks
from bench.soak.schedule import Schedule
from bench.soak.sites import CERTIFICATE, OPTIONAL, PLAIN_FILES, SECRET, Site
from sandbox.wire import Json

_EVENT_QUEUE = "kv-events"
_LATEST_EVENT = 6


class Changes:
    """Each change has its own generator, so a seed gives the same changes however the threads interleave."""

    def __init__(self, estate: Estate, leaks: Leaks, schedule: Schedule) -> None:
        self._estate, self._leaks, self._schedule = estate, leaks, schedule
        self._weights: dict[Callable[[Site, random.Random], None], int] = {
            self._new_value: 34,
            self._same_value: 14,
            self._burst: 12,
            self._certificate: 4,
            self._add_or_drop_key: 14,
            self._remap_key: 12,
            self._delete_secret: 10,
        }

    def fill_vaults(self, chance: random.Random) -> None:
        long_ago = time.time() - 3600
        for site in self._estate.sites:
            for file in PLAIN_FILES:
                self.set_value(site, file, chance, created=long_ago)
        for site in self._estate.sites:
            if CERTIFICATE not in site.values:
                self._issue(site, chance, created=long_ago)

    def plan(self, count: int, seconds: float, chance: random.Random) -> None:
        for change in chance.choices(list(self._weights), list(self._weights.values()), k=count):
            site, own = chance.choice(self._estate.sites), random.Random(chance.random())
            self._schedule.in_order(chance.uniform(0, seconds), partial(change, site, own))

    def set_value(self, site: Site, file: str, chance: random.Random, created: float = 0) -> str:
        value = f"{MARK}-{file}-{chance.getrandbits(32):08x}"
        self._leaks.watch_for(value.encode())
        site.values[file] = value.encode()
        version = site.vault.set_secret(site.object_name(file), value, created=created or time.time())
        if site.timeline:
            site.note_wanted()
        return f"{value} as {version[:6]}"

    def _issue(self, site: Site, chance: random.Random, created: float = 0) -> None:
        name, form = site.object_name(CERTIFICATE), chance.choice(("pfx", "pem"))
        site.vault.set_certificate(name, form=form, key_type="ec", created=created or time.time())
        leaf = ssl.DER_cert_to_PEM_cert(base64.b64decode(site.vault.find(name).content["cer"])).encode()
        for each in self._team(site):
            each.values[CERTIFICATE] = leaf
            each.note_wanted()
        bundle = site.vault.value(name).encode()
        key = (
            pkcs12.load_pkcs12(base64.b64decode(bundle), None).key
            if form == "pfx"
            else serialization.load_pem_private_key(bundle, None)
        )
        self._leaks.watch_for(bundle, key.private_numbers().private_value.to_bytes(32, "big"))

    def _team(self, site: Site) -> list[Site]:
        return [each for each in self._estate.sites if each.namespace.name == site.namespace.name]

    def _new_value(self, site: Site, chance: random.Random) -> None:
        file = _plain_file(site, chance)
        self._note("new value", self.set_value(site, file, chance), site)
        self._announce(site, file, chance)

    def _same_value(self, site: Site, chance: random.Random) -> None:
        file = _plain_file(site, chance)
        site.same_values.append((time.time(), file))
        version = site.vault.set_secret(site.object_name(file), site.values[file].decode())
        self._note("same value", f"{file} as {version[:6]}", site)
        self._announce(site, file, chance)

    def _burst(self, site: Site, chance: random.Random) -> None:
        made = []
        for file in [_plain_file(site, chance) for _ in range(chance.randint(2, 4))]:
            made.append(self.set_value(site, file, chance))
            self._announce(site, file, chance)
        self._note("burst", ", ".join(made), site)

    def _certificate(self, site: Site, chance: random.Random) -> None:
        self._issue(site, chance)
        self._estate.journal.note("certificate", site.object_name(CERTIFICATE))
        self._announce(site, CERTIFICATE, chance)

    def _add_or_drop_key(self, site: Site, _: random.Random) -> None:
        dropped = site.mapping.pop(OPTIONAL, None)
        site.mapping |= {} if dropped else {OPTIONAL: OPTIONAL}
        self._edit(site, "key dropped" if dropped else "key added")

    def _remap_key(self, site: Site, _: random.Random) -> None:
        site.mapping["token"] = "spare" if site.mapping["token"] == "api" else "api"
        self._edit(site, "key remapped")

    def _edit(self, site: Site, what: str) -> None:
        site.apply_class()
        site.note_wanted()
        self._note(what, str(site.mapping), site)

    def _delete_secret(self, site: Site, _: random.Random) -> None:
        if found := site.namespace.find("Secret", SECRET):
            site.deleted.add(found["metadata"]["uid"])
            site.namespace.delete("Secret", SECRET)
        self._note("Secret deleted", "" if found else "again", site)

    def _note(self, what: str, detail: str, site: Site) -> None:
        self._estate.journal.note(what, detail, site.title)

    def _announce(self, site: Site, file: str, chance: random.Random) -> None:
        event = site.vault.event(site.object_name(file))
        copies = chance.choices((0, 1, 2), (20, 60, 20))[0]
        if copies != 1:
            self._note("event repeated" if copies else "event dropped", file, site)
        for _ in range(copies):
            delay = chance.choice((0, chance.uniform(0, _LATEST_EVENT)))
            self._schedule.aside(delay, partial(self._deliver, site, event, by_queue=chance.random() < 0.5))

    def _deliver(self, site: Site, event: Json, *, by_queue: bool) -> None:
        """Once: an event that meets a dead instance or failing storage is one more that is lost."""
        if by_queue:
            self._estate.host.enqueue(_EVENT_QUEUE, event)
        taken = by_queue or self._estate.host.deliver(event) == 202
        self._note("event delivered" if taken else "event refused", event["subject"], site)


def _plain_file(site: Site, chance: random.Random) -> str:
    return chance.choice([file for file in site.files if file != CERTIFICATE])
