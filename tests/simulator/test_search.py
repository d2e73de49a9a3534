"""A shallow run of `make explore`, and proof that its referee notices what it is there to notice."""

from pathlib import Path

import pytest

from reconciler.model.results import Reason
from reconciler.planner import actions, verdicts
from reconciler.planner.gate import waves
from reconciler.planner.inputs import Gate
from reconciler.proof import pods
from simulator import excuses
from simulator.explore import Tally, replay, search, walk
from simulator.histories import STARTS
from simulator.source_histories import SOURCE_STARTS


@pytest.mark.parametrize("start", STARTS)
def test_no_short_history_breaks_a_promise(start):
    tally, length = Tally(), 2 if start in ("first install", "driver 1.6, racing") else 1
    search(start, length, tally)

    assert [str(each) for each in tally.violations] == []
    assert tally.states > 10**length


@pytest.mark.parametrize("seed", range(len(STARTS)))
def test_no_random_walk_breaks_a_promise(seed):
    assert str(walk((seed, 40))) == "None"


@pytest.mark.parametrize("seed", range(len(SOURCE_STARTS)))
def test_no_random_walk_with_every_source_breaks_a_promise(seed):
    assert str(walk((seed, 20), sources=True)) == "None"


@pytest.mark.parametrize(
    ("start", "history"),
    [
        (
            0,
            "operator stops or starts, ExternalSecret points elsewhere, pass, access lost, operator stops or starts, "
            "pass, operator stops or starts, new value of another object",
        ),
        (1, "new value, ExternalSecret points elsewhere, journal lost, pass, mirror edited"),
        (1, "new value, operator stops or starts"),
        (2, "bad value, pass, pass, pass, same value"),
        (
            0,
            "ExternalSecret points elsewhere, bad value, its Secret restored with its seals, pass, pass, "
            "ExternalSecret points elsewhere, operator stops or starts, journal lost",
        ),
        (
            1,
            "ExternalSecret points elsewhere, operator stops or starts, its Secret restored with its seals, pass, "
            "journal lost",
        ),
        (
            3,
            "hand edit, copier stops or starts, journal rewound, follower edited, bad value, "
            "crash before write 4, pass",
        ),
        (2, "pass, eleven minutes, ExternalSecret points elsewhere"),
        (1, "mirror edited as text, new value, journal rewound, its Secret deleted, new pod of the ExternalSecret"),
        (
            2,
            "class gains an object, bad value, pass, crash before write 3, pass, earlier value, class gains an object, "
            "ExternalSecret points elsewhere",
        ),
        (
            3,
            "ExternalSecret points elsewhere, its Secret edited, hand edit, bad value, follower edited as text, "
            "its Secret edited as text, class gains an object, pass, same value, new pod of the ExternalSecret, pass, "
            "pass, new value, ExternalSecret points elsewhere, pass, Secret deleted",
        ),
        (
            1,
            "ExternalSecret points elsewhere, new value, the class's Secret edited as text, "
            "the class's Secret edited as text, pass, new pod",
        ),
        (1, "bad value, its Secret deleted, journal lost, its Secret restored with its seals"),
        (0, "journal lost, new value, copier stops or starts, forged ledger, class points elsewhere"),
        (
            1,
            "journal rewound, mirror edited, same value, new pod of the mirror, journal lost in wave 1, forged ledger, "
            "its Secret edited",
        ),
        (4, "bad value, new pod of the mirror, hand edit, forged ledger, journal lost, hand edit"),
    ],
    ids=[
        "a hung rollout",
        "a false all-clear",
        "a silent operator",
        "a halted value under a new id",
        "force on a presumed pod",
        "a presumed Secret",
        "an unused input",
        "a sync that seemed overdue",
        "a copy that is written again after its origin's seal",
        "a value that its failed workload has dropped",
        "a second try that is only presumed on its other value",
        "a seal on another Secret",
        "a proof that passed a wave",
        "a retry that waits for a stopped copier",
        "force before a copy's seal",
        "a copy of a halted Secret",
    ],
)
def test_what_walks_with_every_source_once_found_stays_mended(start, history):
    assert replay(list(SOURCE_STARTS)[start], history.split(", ")) == ""


SABOTAGE = {
    "Fresh": (pods, "prove_key", lambda pod, *_: pods.Proof(pod.uid, next(iter(pods.Basis)))),
    "Once": (pods, "standing", lambda _: pods.Standing.STALE),
    "Contained": (waves, "gate", lambda *_, **__: Gate(None)),
    "No loss": (verdicts, "restart_blocker", lambda *_: actions.PROBING),
}


@pytest.mark.parametrize(
    ("promise", "start"),
    [
        ("Fresh", "polling, skewed clocks"),
        ("Once", "probes, a StatefulSet"),
        ("Contained", "two waves, Recreate"),
        ("No loss", "polling, skewed clocks"),
    ],
)
def test_a_planner_that_breaks_a_promise_is_caught_with_a_short_history(monkeypatch, promise, start):
    assert replay(start, []) == ""
    monkeypatch.setattr(*SABOTAGE[promise])
    tally = Tally()
    search(start, 1, tally)

    first = next(each for each in tally.violations if each.what.startswith(promise))
    assert replay(start, first.history) == first.what


def test_each_cause_that_the_referee_accepts_is_a_reason_code():
    assert excuses.CAUSES.keys() <= set(Reason)


def test_each_excuse_has_its_line_in_the_limits():
    limits = (Path(__file__).parents[2] / "docs" / "limits.md").read_text()

    assert [name for name in (*excuses.NEEDLESS_RESTARTS, *excuses.UNPROVEN) if f"`{name}`" not in limits] == []
