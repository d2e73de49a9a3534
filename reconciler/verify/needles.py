"""Recognises an object's values in other bytes, in the forms that tools give them."""

import base64
import binascii
import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property

from reconciler.sources.csi import rendering
from reconciler.verify.escapes import readings
from reconciler.verify.question import Question

SHORTEST_CONTAINED = 8
"""A shorter value counts only where it is the whole of a key or a variable."""
_FEW = 12
_WORD = 4


class Needles:
    def __init__(self, question: Question, stored: Mapping[str, bytes] | None = None) -> None:
        """`stored` has, by version, a certificate as the vault keeps it."""
        self.question = question
        values, current = question.values, question.values.get(question.current, b"")
        self._current = set(_forms(current))
        self._whole: dict[bytes, set[str]] = {}
        self._inside: dict[bytes, set[str]] = {}
        parts = {version: set(_parts(value)) for version, value in values.items()}
        live = parts.get(question.current, set())
        # What no rotation has changed, such as a user name, says nothing of the version.
        others = [parts[version] for version, value in values.items() if value != current]
        constant = live.intersection(*others) if others else set()
        for version, value in values.items():
            whole = {form for each in {value, (stored or {}).get(version, value)} for form in _forms(each)}
            # A part that is still in use is no earlier value, but what has it may have had its predecessor.
            own = parts[version] - (constant if value == current else live)
            changed = {form for part in own for form in _spellings(part)}
            for form in whole:
                self._whole.setdefault(form, set()).add(version)
            for form in {*whole, *changed, *_in_base64(value.strip())}:
                if len(form) >= SHORTEST_CONTAINED:
                    self._inside.setdefault(form, set()).add(version)
        self._by_word = _by_word(self._inside)
        self._newer = [form for form, versions in self._inside.items() if question.current in versions]

    @cached_property
    def missing(self) -> tuple[str, ...]:
        """The versions in question whose values could not be had."""
        return tuple(version for version in self.question.asked_about if version not in self.question.values)

    def find(self, data: bytes) -> tuple[str, ...]:
        """The versions whose value the bytes equal or contain."""
        if data in self._current:
            return tuple(sorted(self._whole[data]))
        texts = readings(data)
        whole = (self._whole.get(text) or self._whole.get(text.strip(), ()) for text in texts)
        contained = {form for text in texts for form in self._candidates(text) if form in text}
        inside = (self._inside[form] for form in contained if self._counts(form, texts))
        return tuple(sorted(set[str]().union(*whole, *inside)))

    def _candidates(self, data: bytes) -> Iterable[bytes]:
        """One look at each aligned word costs less than a search for each of many forms."""
        if len(data) < SHORTEST_CONTAINED:
            return ()
        if len(self._inside) <= _FEW:
            return self._inside
        words = memoryview(data)[: len(data) - len(data) % _WORD].cast("I")
        return {form for word in self._by_word.keys() & words for form in self._by_word[word]}

    def _counts(self, form: bytes, texts: Collection[bytes]) -> bool:
        """A new value may be the old one with something added, and only one of the readings may show that."""
        if self.question.current in self._inside[form]:
            return True
        # Such a form can be in a different place in each reading.
        if len(readings(form)) > 1:
            return any(self._stands_alone(form, text) for text in texts)
        most = max(text.count(form) for text in texts)
        return all(self._stands_alone(form, text) for text in texts if text.count(form) == most)

    def _stands_alone(self, form: bytes, data: bytes) -> bool:
        for newer in (newer for newer in self._newer if form in newer):
            data = data.replace(newer, b"\0")
        return form in data


def _by_word(forms: Iterable[bytes]) -> dict[int, list[bytes]]:
    """Wherever a form lies, one of its first four words is aligned."""
    found: dict[int, list[bytes]] = {}
    for form in forms:
        for start in range(_WORD):
            found.setdefault(memoryview(form[start : start + _WORD]).cast("I")[0], []).append(form)
    return found


def _forms(value: bytes) -> Iterator[bytes]:
    """A class's `objectEncoding` has the value decoded, and a shell drops or adds a final line break."""
    forms = [value, base64.b64encode(value), *_spellings(value.strip())]
    for decode in (lambda text: base64.b64decode(b"".join(text.split()), validate=True), binascii.unhexlify):
        with suppress(binascii.Error):
            forms.append(decode(value.strip()))
    return filter(None, forms)


def _spellings(value: bytes) -> set[bytes]:
    """A query has a plus for a space. `readings` leaves that, as any other plus stands for itself."""
    return {value, value.replace(b" ", b"+")}


def _in_base64(value: bytes) -> Iterator[bytes]:
    """As in a registry login. What comes before the value decides which of three texts it becomes."""
    for skipped in range(3) if len(value) >= SHORTEST_CONTAINED else ():
        rest = value[skipped:]
        yield base64.b64encode(rest[: len(rest) - len(rest) % 3])


def _parts(value: bytes) -> Iterator[bytes]:
    """What a tool may copy by itself: a certificate's private key or its leaf, or a member of a JSON object."""
    for der in rendering.key_and_leaf(value):
        # One line of PEM survives any line ending. The last full one is past the headers that all keys share.
        lines = [base64.b64encode(der[start : start + 48]) for start in range(0, len(der) - 47, 48)]
        yield from (*lines[-1:], der[-32:])
    if value.lstrip().startswith(b"{"):
        with suppress(ValueError, RecursionError):
            yield from (text.encode(errors="replace") for text in _texts(json.loads(value)))


def _texts(document: object) -> Iterator[str]:
    if isinstance(document, str) and len(document) >= SHORTEST_CONTAINED:
        yield document
    elif isinstance(document, dict | list):
        for member in document.values() if isinstance(document, dict) else document:
            yield from _texts(member)
