"""Finds the Secrets that have or had the value though no source says so, and judges their readers.

    A key that no source speaks for                            The Secret      A pod that reads it
    equals or contains a value in question                     holds it        holds it
    has another of the object's values                         is free         needs a proof
    once had the object, by the journal                        as a seal says  needs a proof
    is kept by a tool that reads vaults, and was not searched  is untracked    needs a proof
    may come from the object, and was not recognised           may hold it     needs a proof

The proof is the usual one: the pod was created after the key got its present bytes.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from reconciler.model.cluster import Pod, Read
from reconciler.model.journal import CopyRecord, KeyRecord, Page
from reconciler.model.searched import SearchedSecret
from reconciler.proof import seals
from reconciler.proof.pods import has_read_only_present_bytes
from reconciler.verify.holders import Judged
from reconciler.verify.needles import Needles
from reconciler.verify.suspicion import Suspicion, one_of

_UNSEALED = seals.ADMISSION + seals.MARGIN
_NO_COPY = CopyRecord()
_RESTART = "Restart it, once the Secret has been unchanged for over a minute."


def is_steady(pod: Pod, secret: SearchedSecret | None, key: str) -> bool:
    return secret is not None and has_read_only_present_bytes(pod, secret.steady.get(key, math.inf))


def in_question(needles: Needles, versions: Collection[str], how: str) -> Suspicion | None:
    """For bytes in which those versions were found. `how` has a {} for them."""
    question = needles.question
    certain = [version for version in versions if question.concerns(version)]
    return one_of(question, certain or versions, None, how)


@dataclass(frozen=True, kw_only=True)
class Copies:
    """Of one namespace."""

    needles: Needles
    secrets: Mapping[str, SearchedSecret]
    journal: Page
    judged: Judged
    fetched: Mapping[str, str]
    """By Secret, the title of a resource that may fill it from the object, and that could not be judged."""
    edited: Mapping[str, float]
    """By Secret, the last edit of a resource that fills it from the vault, though not from the object now."""

    def uses_object(self, name: str, key: str | None = None) -> bool:
        found = self.secrets[name].found if name in self.secrets else {}
        return key in found if key else bool(found)

    def reads_a_copy(self, read: Read) -> bool:
        found = self.secrets[read.secret].found if read.secret in self.secrets else {}
        return any(read.key in (None, key) and key not in self.judged.own.get(read.secret, ()) for key in found)

    def in_secret(self, secret: SearchedSecret) -> Iterator[Suspicion | None]:
        for key in secret.steady:
            yield self._in_key(secret, key, f"Its key {key} has {{}}.")
        question, filler = self.needles.question, self.fetched.get(secret.name)
        if (keeper := filler or secret.keeper) and self._is_unsearched(secret):
            # What has not changed since the vault did cannot have followed it.
            is_behind = any(time - _UNSEALED < question.history.versions[0].created for time in secret.steady.values())
            message = f"It may get the object through {keeper}, and could not be compared with the vault."
            yield Suspicion(tied=bool(filler) and is_behind, message=message)
        elif (
            filler
            and secret.steady
            and not (secret.found or secret.name in self.judged.keys)
            and question.may_concern_any
        ):
            message = f"It may get the object through {filler}, in a form that the search does not recognise."
            yield Suspicion(tied=False, message=message)

    def in_reader(self, pod: Pod, read: Read) -> Iterator[Suspicion | None]:
        secret = self.secrets.get(read.secret)
        if secret and (secret.found or secret.keeper or read.secret in self._of_interest):
            for key in (key for key in secret.steady if read.key in (None, key)):
                if found := self._in_key(secret, key, f"It reads Secret {secret.name}, which has {{}}."):
                    yield replace(found, certain=False)
                if not is_steady(pod, secret, key):
                    yield self._before_the_change(pod, secret, key)
        if self._had_the_object(pod, read) or self._had_a_copy(pod, read):
            yield Suspicion(message=f"It may have read the value while Secret {read.secret} had it. {_RESTART}")
        elif self._outlived_an_edit(pod, read):
            message = f"The source of Secret {read.secret} was edited under it, and may have named the object before."
            yield Suspicion(tied=False, message=f"{message} Restart it.")

    def in_borrower(self, pod: Pod, read: Read, namespace: str) -> Iterator[Suspicion]:
        """For a pod of another namespace, whose claim is mounted with one of these Secrets. No pass restarts it."""
        secret, own = self.secrets.get(read.secret), self.judged.own.get(read.secret, ())
        if any(self.in_reader(pod, read)) or not all(is_steady(pod, secret, key) for key in own):
            yield Suspicion(
                message=f"It mounts a volume with Secret {read.secret} of namespace {namespace}. {_RESTART}"
            )

    def worth_remembering(self, readers: Mapping[str, float], now: float) -> dict[str, CopyRecord]:
        """The copies whose readers would otherwise pass once the Secret is gone. `readers` has each one's newest."""
        label, records = self.needles.question.label, {}
        for secret in (secret for secret in self.secrets.values() if secret.name in readers):
            old, own = self.journal.copies.get(secret.name, _NO_COPY), self.judged.own.get(secret.name, ())
            # A pass records the Secrets of the sources that are enrolled.
            is_recorded = secret.managed or secret.name in self.journal.secrets
            seen = {key: versions for key, versions in secret.found.items() if not (is_recorded and key in own)}
            seen |= {key: () for key in own if not is_recorded and key in secret.steady and key not in seen}
            objects = {**old.objects, label: {**old.objects.get(label, {}), **seen}}
            if seen and (objects != old.objects or readers[secret.name] > old.at):
                records[secret.name] = CopyRecord(objects=objects, at=math.ceil(now))
        return records

    @cached_property
    def _of_interest(self) -> set[str]:
        return {*self.journal.secrets, *self.journal.copies, *self.fetched}

    def _is_unsearched(self, secret: SearchedSecret) -> bool:
        return bool(self.needles.missing) and secret.name not in self.judged.keys

    def _in_key(self, secret: SearchedSecret, key: str, how: str) -> Suspicion | None:
        question, is_own = self.needles.question, key in self.judged.own.get(secret.name, ())
        if versions := secret.found.get(key):
            found = in_question(self.needles, versions, how)
            return found if found and (found.certain or not is_own) else None
        if key in self.judged.keys.get(secret.name, ()):
            return None
        # A seal outlasts its source, and shows a value in a form that no search would find.
        known = self._recorded(secret.name).get(key)
        if known and question.is_source(known.source):
            if known.seal in secret.seals.get(key, ()):
                return one_of(question, [known.source.rpartition("@")[2]], None, how)
            if self.needles.missing:
                message = f"The key {key} of Secret {secret.name} once had the object, and could not be compared."
                return Suspicion(tied=False, message=message)
        record = self.journal.copies.get(secret.name)
        unread = [version for version in self._copied(secret.name).get(key, ()) if version not in question.values]
        return one_of(question, unread, None, how) if record and secret.steady[key] < record.at + _UNSEALED else None

    def _before_the_change(self, pod: Pod, secret: SearchedSecret, key: str) -> Suspicion | None:
        question = self.needles.question
        if key in self.judged.own.get(secret.name, ()) or not question.may_concern_any:
            return None
        message = f"Nothing shows that it is younger than the last change of Secret {secret.name}"
        if key in secret.found:
            return Suspicion(message=f"{message}, which has a copy of the object. {_RESTART}")
        keeper = self.fetched.get(secret.name) or (secret.keeper if self._is_unsearched(secret) else "")
        if not keeper:
            return None
        # It is stale beyond doubt if the Secret changed under it, after the vault did.
        changed = secret.steady[key] - _UNSEALED
        is_stale = pod.created <= changed and question.history.versions[0].created <= changed < math.inf
        tied = is_stale or secret.name in self.fetched
        return Suspicion(tied=tied, message=f"{message}, which {keeper} fills. {_RESTART}")

    def _recorded(self, name: str) -> Mapping[str, KeyRecord]:
        return self.journal.secrets[name].keys if name in self.journal.secrets else {}

    def _copied(self, name: str) -> Mapping[str, tuple[str, ...]]:
        """By key, the versions that an earlier check found."""
        return self.journal.copies.get(name, _NO_COPY).objects.get(self.needles.question.label, {})

    def _had_the_object(self, pod: Pod, read: Read) -> bool:
        """`holders` speaks for a key that still comes from the object."""
        is_source, secret = self.needles.question.is_source, self.secrets.get(read.secret)
        for key, known in self._recorded(read.secret).items():
            is_judged = key in self.judged.keys.get(read.secret, ())
            if read.key not in (None, key) or (is_judged and is_source(known.source)):
                continue
            if any(is_source(former.source) and pod.created <= former.until for former in known.former):
                return True
            if is_source(known.source) and not (
                is_judged or is_steady(pod, secret, key) or self._came_later(pod, secret, key)
            ):
                return True
        return False

    def _outlived_an_edit(self, pod: Pod, read: Read) -> bool:
        """The journal has the earlier forms only of a source that is enrolled, and only since its first pass."""
        edited, record = self.edited.get(read.secret, 0), self.journal.secrets.get(read.secret)
        if not pod.started or pod.created > edited + _UNSEALED or (record and record.since <= pod.created):
            return False
        secret = self.secrets.get(read.secret)
        keys = [read.key] if read.key else secret.steady if secret else [""]
        # Most edits change no byte, and a release that makes one replaces its pods too.
        has_changed = any(not secret or secret.steady.get(key, math.inf) - _UNSEALED >= pod.created for key in keys)
        return has_changed and self.needles.question.may_concern_any

    def _came_later(self, pod: Pod, secret: SearchedSecret | None, key: str) -> bool:
        """Whether the pod knows only another Secret of that name, which lacks the key."""
        if secret is None or key in secret.steady or secret.uid == self.journal.secrets[secret.name].uid:
            return False
        return has_read_only_present_bytes(pod, max([secret.created + _UNSEALED, *secret.steady.values()]))

    def _had_a_copy(self, pod: Pod, read: Read) -> bool:
        record, secret = self.journal.copies.get(read.secret, _NO_COPY), self.secrets.get(read.secret)
        own = self.judged.own.get(read.secret, ())
        for key in (key for key in self._copied(read.secret) if read.key in (None, key)):
            if key in own or is_steady(pod, secret, key) or not self.needles.question.may_concern_any:
                continue
            # No container starts without what it requires, so one that runs has read the key before it went.
            has_required_it = not read.optional and (secret is None or read.key == key) and bool(pod.started)
            if (secret and key in secret.steady) or pod.created <= record.at or has_required_it:
                return True
        return False
