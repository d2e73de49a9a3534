"""Undoes the escapes of URLs, JSON and XML. Each library spells them its own way, so no list of spellings is whole."""

import html
import json
import re
from collections.abc import Callable, Mapping
from functools import cache
from urllib.parse import unquote_to_bytes

# As for a URL in a JSON document that is itself a member of another.
_DEEPEST = 3


def _from_json(escapes: bytes) -> bytes:
    text: str = json.loads(b'"%b"' % escapes)
    return text.encode(errors="replace")


def _from_xml(escapes: bytes) -> bytes:
    return html.unescape(escapes.decode()).encode(errors="replace")


# Only the escapes are decoded, since what surrounds them need not be a valid document, or even text.
_DECODERS: Mapping[re.Pattern[bytes], Callable[[bytes], bytes]] = {
    re.compile(rb"%[0-9a-fA-F]{2}"): unquote_to_bytes,
    # JSON writes some characters as a pair of escapes.
    re.compile(rb'\\(?:u[0-9a-fA-F]{4}(?:\\u[dD][c-fC-F][0-9a-fA-F]{2})?|["\\/bfnrt])'): _from_json,
    re.compile(rb"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|amp|lt|gt|quot|apos);"): _from_xml,
}


def readings(data: bytes) -> set[bytes]:
    """The bytes, and all that they may stand for. Each step is kept, as a value may itself look like an escape."""
    found, newest = {data}, {data}
    for _ in range(_DEEPEST):
        newest = {_decoded(each, escape) for each in newest for escape in _DECODERS if escape.search(each)} - found
        found |= newest
    return found


def _decoded(data: bytes, escape: re.Pattern[bytes]) -> bytes:
    # A large document repeats a few escapes many times.
    decode = cache(_DECODERS[escape])
    return escape.sub(lambda match: decode(match[0]), data)
