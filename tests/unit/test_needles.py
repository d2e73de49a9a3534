"""The search by bytes, for each way in which a library may write a value."""

import json

import pytest

from reconciler.model.objects import ObjectKind
from reconciler.model.vault import History, ObjectRef
from reconciler.verify.needles import Needles
from reconciler.verify.question import Question


def found(text, *values):
    """The versions are numbered from 0, and the last is the current one."""
    versions = {str(number): value.encode() for number, value in enumerate(values)}
    history = History(ObjectRef("kv", ObjectKind.SECRET, "db"), (), 0)
    needles = Needles(Question(history=history, current=max(versions), values=versions))
    return [int(version) for version in needles.find(text.encode(errors="surrogateescape"))]


ESCAPED = {
    "Go's JSON": ("Xk3&9vQ<pL2m", r'{"password":"Xk3\u00269vQ\u003cpL2m"}'),
    ".NET's JSON": ("Zm9v+YmFy/cXV4==", r'{"key":"Zm9v\u002BYmFy/cXV4=="}'),
    "PHP's JSON": ("Zm9v+YmFy/cXV4==", r'{"key":"Zm9v+YmFy\/cXV4=="}'),
    "JSON that leaves letters": ('pässw"örd-1', r'{"key":"pässw\"örd-1"}'),
    "a surrogate pair": ("pass&🔑word", r'"pass\u0026\uD83D\uDD11word"'),
    "encodeURIComponent": ("Xk3!9vQ@pL2m", "postgres://app:Xk3!9vQ%40pL2m@db"),
    "lower case": ("Zm9v+YmFy/cXV4==", "https://x/?sig=Zm9v%2bYmFy%2fcXV4%3d%3d"),
    "a form": ("a b*c+d~e f", "pw=a+b*c%2Bd%7Ee+f"),
    "XML": ("Xk3&9vQ<pL'2m", '<add value="Xk3&amp;9vQ&lt;pL&#39;2m"/>'),
    "a URL in JSON": ("Xk3&9vQ@pL2m", r'{"url":"//app:Xk3\u00269vQ%40pL2m@db"}'),
    "JSON in JSON": ("Xk3&9vQ<pL2m", json.dumps({"inner": r'"Xk3\u00269vQ\u003cpL2m"'})),
    "a value that looks escaped": ("100%41&more", r'"100%41\u0026more"'),
    "amid what is no text": ("Xk3&9vQ<pL2m", "\udcff\\q%zz\\ud800 Xk3\\u00269vQ\\u003CpL2m\\"),
    "a short value, whole": ("a+b", "a%2bb"),
}


@pytest.mark.parametrize("how", ESCAPED)
def test_an_escaped_value_is_found_whether_old_or_current(how):
    value, text = ESCAPED[how]

    assert (found(text, value, "another-value"), found(text, "another-value", value)) == ([0], [1])


@pytest.mark.parametrize(
    ("new", "text", "versions"),
    [
        ("password&2", r'"password\u00262"', [1]),
        ("password%41", "pw=password%41;", [1]),
        ("password&2", r'["password\u00262", "password"]', [0, 1]),
        ("password&2", r'["password&2", "p\u0061ssword"]', [0, 1]),
    ],
)
def test_a_new_value_that_extends_the_old_one_is_not_taken_for_it(new, text, versions):
    assert found(text, "password", new) == versions


@pytest.mark.parametrize(
    ("member", "versions"), [("primary-A", [0]), ("secondary-X", [0, 1]), ("primary-B", [2]), ("application", [])]
)
def test_a_member_stands_for_the_current_value_while_in_use_unless_it_never_changed(member, versions):
    turns = [("primary-A", "secondary-X"), ("primary-B", "secondary-X"), ("primary-B", "secondary-Y")]

    assert found(member, *(json.dumps({"user": "application", "keys": keys}) for keys in turns)) == versions
