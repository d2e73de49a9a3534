"""The node reads and renders as the upstream provider and driver did when the vectors were made."""

import base64
import json
from pathlib import Path

import pytest

from sandbox.node.objects import MountError, Wanted, parse_objects
from sandbox.node.rendering import render, tls_part


def vectors(name):
    cases = json.loads((Path(__file__).parents[1] / "vectors" / name).read_text())
    return pytest.mark.parametrize("case", cases, ids=[case["name"] for case in cases])


@vectors("objects.json")
def test_objects_are_read_as_the_provider_reads_them(case):
    if case.get("refused"):
        with pytest.raises(MountError):
            parse_objects(case["text"])
        return
    assert parse_objects(case["text"]) == [
        Wanted(
            each["objectName"],
            each["objectType"],
            alias=each.get("objectAlias", ""),
            version=each.get("objectVersion", ""),
            history=each.get("objectVersionHistory", 0),
            permission=each.get("filePermission", ""),
        )
        for each in case["objects"]
    ]


@vectors("rendering.json")
def test_files_and_tls_keys_match_byte_for_byte(case):
    wanted = Wanted("a", "secret", format=case["objectFormat"].lower(), encoding=case["objectEncoding"].lower())
    bundle = case["vault"] | {"kid": case["vault"]["backsCertificate"]}
    if case.get("refused"):
        with pytest.raises(MountError):
            render(wanted, bundle, split=True)
        return
    expected = {name: base64.b64decode(value) for name, value in case["expected_base64"].items()}
    actual = {f"file{suffix}": data for suffix, data in render(wanted, bundle, split=True).items()}
    actual |= {key: tls_part(actual["file"], key) for key in expected if key.startswith("tls.")}
    assert actual == expected
