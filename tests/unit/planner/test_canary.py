"""The canaries' part of the gate. The value is v2, made at 500, and it is now 1000."""

import pytest

from reconciler.model.cluster import Kind
from reconciler.model.vault import Version
from reconciler.planner.actions import Candidate
from reconciler.planner.gate import canaries
from reconciler.planner.gate.waves import Question, gate
from reconciler.planner.inputs import Gate
from tests.unit.planner.namespace import config, verdict, workload
from tests.unit.planner.test_gate import proven, target

V2 = Version("v2", 500, 500)
KEY = "kv/db", V2
OVERRIDE = "To let it through anyway: kv-reconciler override kv/db --version v2 --reason TEXT"
WEB = frozenset({("shop", "Deployment/web")})
ROLLING = target("restarting", "rolling-out", "rolling")
BEHIND = target("stale", "restart-needed", "untried", stale=True)


def ask(*results, wanted=1, soak=30):
    question = Question("kv/db", V2, config(rollouts={"canary": wanted, "canary_soak": soak}), 1000)
    return gate(question, (), results, with_canaries=True)


def soaking(state, clock, until):
    message = f"The canaries are running on the new kv/db. The others follow at 1970-01-01 {clock} UTC."
    return verdict(state, "canary", message, until)


def waits_for(result, state="waiting", addition=""):
    message = f"kv/db waits for a canary to prove it: {result.title} is {result.state} ({result.reason}).{addition}"
    return verdict(state, "canary", message)


@pytest.mark.parametrize(
    ("proofs", "wanted", "soak", "expected"),
    [
        ([970], 1, 30, None),
        ([971], 1, 30, soaking("waiting", "00:16:41", 1001)),
        ([990, 900], 1, 30, None),
        ([990, 900, 999], 2, 30, soaking("waiting", "00:17:00", 1020)),
        ([1001], 1, 0, None),
        ([900], 1, 1000, soaking("waiting", "00:31:40", 1900)),
        ([901], 1, 1000, soaking("pending", "00:31:41", 1901)),
    ],
)
def test_enough_proofs_let_it_pass_after_the_soak(proofs, wanted, soak, expected):
    assert ask(*map(proven, proofs), wanted=wanted, soak=soak).verdict == expected


def test_a_failure_on_the_value_halts_it():
    failed = target("failed", "crash-loop", "failed")

    assert ask(ROLLING, proven(), failed).failed == "Deployment web in one/shop"


@pytest.mark.parametrize(
    "unjudged",
    [
        target("waiting", "cluster-error", kind=Kind.CLUSTER),
        target("waiting", "queued", kind=Kind.CLUSTER),
        target("waiting", "vault-error", object=""),
        target("current", "up-to-date", "proven", wanted="v1", created=100),
    ],
)
def test_no_canary_is_chosen_while_a_part_of_the_cluster_is_unjudged(unjudged):
    assert ask(BEHIND, unjudged) == Gate(waits_for(unjudged))


@pytest.mark.parametrize("state", ["failed", "blocked", "pending"])
def test_a_stuck_canary_keeps_its_place_and_the_way_out_is_named(state):
    stuck = target(state, "deadline", "stuck")

    assert ask(stuck) == Gate(waits_for(stuck, "pending", f" {OVERRIDE}"), trying=WEB)


@pytest.mark.parametrize("crashing", [False, True])
def test_a_canary_that_is_rolling(crashing):
    rolling = target("restarting", "rolling-out", "rolling", trial={"crashing": crashing})

    assert ask(rolling) == Gate(waits_for(rolling), doubted=crashing, trying=WEB)


def test_the_places_that_are_neither_proven_nor_being_tried_are_vacant():
    ignored = [target("failed", "crash-loop", "failed", **use) for use in ({"pinned": True}, {"object": "kv/api"})]

    assert [ask(BEHIND, proven(), ROLLING, ROLLING, *ignored, wanted=each).vacancies for each in (2, 3, 5)] == [0, 0, 2]
    assert ask(proven(990), wanted=2).verdict == soaking("waiting", "00:17:00", 1020)


def candidate(
    name, objects=("kv/db",), *, healthy=True, hurt=False, keeps_alive=False, follows=False, whole=True, **fields
):
    return Candidate(
        workload=workload(name=name, **fields),
        objects=frozenset(objects),
        healthy=healthy,
        hurt=hurt,
        keeps_alive=keeps_alive,
        follows=follows,
        whole=whole,
    )


def chosen(*candidates, results=(), vacancies=1, before=None):
    return canaries.choose({KEY: Gate(before, vacancies=vacancies)}, candidates, results)[KEY]


def test_who_goes_first():
    volunteer = {"annotations": {"kv-reconciler/canary": "true"}}
    ranked = [
        candidate("hurt", hurt=True, healthy=False),
        candidate("volunteer", stops_first=True, desired=9, **volunteer),
        candidate("a"),
        candidate("b"),
        candidate("Large", desired=5),
        candidate("Stops first", stops_first=True),
        candidate("Lacks a pod", whole=False),
        candidate("Follows", follows=True),
        candidate("Keeps a Secret alive", keeps_alive=True, **volunteer),
        candidate("Broken", healthy=False, **volunteer),
    ]

    assert [chosen(*reversed(ranked[at:])).canaries for at in range(10)] == [{each.workload.uid} for each in ranked]


def test_the_others_are_told_who_was_chosen():
    found = chosen(candidate("a", ["kv/api"]), candidate("b"), candidate("c"), candidate("d"), vacancies=2)

    message = "kv/db waits for a canary to prove it: shop/Deployment/b, shop/Deployment/c."
    assert (found.verdict, found.canaries) == (verdict("waiting", "canary", message), {"b", "c"})


def test_a_workload_that_lacks_two_values_needs_a_place_for_both():
    other = "kv/api", V2
    vacant = {KEY: Gate(None, vacancies=1), other: Gate(None, vacancies=1)}

    gates = canaries.choose(vacant, [candidate("a"), candidate("b", ["kv/db", "kv/api"])], [])

    assert (gates[other].canaries, gates[other].verdict.message) == (
        {"a"},
        "kv/api waits for a canary to prove it: none yet.",
    )


@pytest.mark.parametrize(
    ("result", "waits"),
    [
        (target("waiting", "settling", stale=True), True),
        (target("waiting", "other-rollout", stale=True), True),
        (target("waiting", "settling"), False),
        (target("waiting", "settling", stale=True, kind=Kind.SECRET), False),
        (target("waiting", "probing", stale=True), False),
        (target("pending", "earlier-wave", stale=True), False),
    ],
)
def test_a_value_that_nothing_could_try_goes_ahead_unless_a_workload_soon_can(result, waits):
    soak = soaking("waiting", "00:17:00", 1020)

    assert (chosen(results=[result]).verdict is not None, chosen(results=[result], before=soak).verdict) == (
        waits,
        soak,
    )
