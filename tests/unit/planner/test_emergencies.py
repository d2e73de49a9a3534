"""Which objects an emergency that began at 5000 marks, so that their earlier values are not rolled back to."""

import pytest

from reconciler.model.cluster import Kind
from reconciler.model.journal import ClusterPage
from reconciler.model.requests import Request, Scope, Trigger
from reconciler.model.results import ObjectUse, Reason, Result, State, Verdict
from reconciler.planner.gate.emergencies import noted

WAITS = Verdict(State.WAITING, Reason.SETTLING, "")


def marks(kind=Kind.DEPLOYMENT, name="", known=(), changed_at=None, created=4000, stale=False):
    use = ObjectUse("kv/db", "v2", created, stale=stale)
    result = Result.of(WAITS, "a", "shop", kind, "web", objects=(use,), changed_at=changed_at)
    request = Request(Trigger.MANUAL, (Scope("kv", name),), 5000)
    return noted(ClusterPage(emergencies=dict(known)), [request], [result], 5000).emergencies


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ({}, None),
        ({"name": "db"}, 5000),
        ({"name": "api"}, None),
        ({"stale": True}, 5000),
        ({"stale": True, "created": 5010}, 5010),
        ({"kind": Kind.SECRET, "changed_at": 5000}, 5000),
        ({"kind": Kind.SECRET, "changed_at": 4999}, None),
        ({"changed_at": 5000}, None),
        ({"stale": True, "known": {"kv/db": 4940}}, 4940),
        ({"stale": True, "known": {"kv/db": 4939}}, 5000),
    ],
)
def test_an_object_is_marked_if_it_was_named_or_had_work(case, expected):
    assert marks(**case).get("kv/db") == expected


def test_the_oldest_marks_make_room():
    found = marks(stale=True, known={f"kv/{200 - number}": number for number in range(200)})

    assert (len(found), "kv/200" in found, "kv/db" in found) == (200, False, True)
