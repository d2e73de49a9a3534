"""The Trials section of the design. Two pods served on v1; v2 came at 5000, and it is now 10000. The soak is 300 s."""

import pytest
from msgspec.structs import replace

from reconciler.config.durations import DAY
from reconciler.model.cluster import Kind
from reconciler.model.journal import ClusterPage, Failure, Passed, WorkloadRecord
from reconciler.model.objects import ObjectKind, ObjectSpec
from reconciler.model.vault import History, ObjectRef, Version
from tests.unit.planner.namespace import NOW, assessed, new, old, page, restarted, workload
from tests.unit.planner.records import REF, history, provider
from tests.unit.planner.test_mounts import REREADS

ON_TRIAL = {"kv/db": "v2"}
LOOPING = {"crash_looping": True, "ready_since": None}


def before(**fields):
    return WorkloadRecord(**{"baseline": 2, "values": ON_TRIAL, "begun": True, "at": 9800} | fields)


def failure(**fields):
    usual = {"cluster": "a", "namespace": "shop", "workload": "Deployment/web", "at": 9500, "values": ON_TRIAL}
    return Failure(**usual | fields)


def trials(subject, record=None, failures=(), **options):
    """`record=False` means that the journal does not know the workload."""
    records = {} if record is False else {"web": record or before()}
    usual = {"journal": page(workloads=records), "facts": ClusterPage(failures=tuple(failures))}
    return assessed(subject, **usual | {"settings": {"waves": {"soak": 300}}} | options).trials


def web(*pods, **fields):
    return restarted(workload(*pods, **{"desired": 2} | fields))


def unready(name, seconds, **fields):
    return new(name, at=NOW - seconds - 2, ready_since=None, **fields)


def outcome(found):
    trial = found.by_object["kv/db"]
    return trial.stage, trial.since


@pytest.mark.parametrize(
    ("subject", "record", "expected"),
    [
        (web(new(), new("new2", at=9950)), before(), ("proven", 9952)),
        (web(new(), old()), before(), ("rolling", 0)),
        (web(new(), unready("new2", 10)), before(), ("rolling", 0)),
        (web(new(), new("new2"), new("new3", deleted=NOW, **LOOPING)), before(), ("proven", 9902)),
        (web(new(), desired=1), before(), ("proven", 9902)),
        (web(new(), new("new2", at=9950), unready("new3", 10), desired=3), before(), ("proven", 9952)),
        (web(new(), unready("new2", 900)), before(baseline=1, idle=1), ("proven", 9902)),
        (web(new(), new("new2", restarts=1, restarted_at=9990)), before(), ("rolling", 0)),
        (web(new(at=9000), new("new2", at=9000, restarts=1, restarted_at=9800)), before(), ("proven", 9002)),
        (web(desired=0), before(), ("stuck", 0)),
        (web(desired=0), before(begun=False, since=9500), ("proven", 9500)),
        (restarted(workload(old(), old("b")), at=9000), before(), ("stuck", 0)),
        (workload(old(), old("b")), before(begun=False), ("untried", 0)),
        (workload(new(), new("b"), kind=Kind.JOB), before(), ("untried", 0)),
    ],
)
def test_it_passes_when_as_many_proven_pods_serve_as_before_or_all_that_are_wanted(subject, record, expected):
    found = trials(subject, record)

    assert (outcome(found), found.failures, found.verdict) == (expected, (), None)


def test_a_pod_that_is_only_presumed_passes_nothing():
    unseen = page(remembers={"gaps": ((0, 9950),)}, workloads={"web": before()})

    assert outcome(trials(web(new(), new("new2")), journal=unseen)) == ("untried", 0)


@pytest.mark.parametrize(
    ("pod", "fields", "reason"),
    [
        (new(**LOOPING), {}, "crash-loop"),
        (new(restarts=2, restarted_at=9990), {}, "crash-loop"),
        (new(restarts=1, restarted_at=9990, last_run=10), {}, "crash-loop"),
        (new(restarts=1, restarted_at=9990, last_run=9), {}, None),
        (unready("new", 600), {}, None),
        (unready("new", 601), {}, "deadline"),
        (unready("new", 120), {"progress_deadline": 120}, None),
        (unready("new", 121), {"progress_deadline": 120}, "deadline"),
        (unready("new", 660), {"min_ready": 60}, None),
        (unready("new", 661), {"min_ready": 60}, "deadline"),
        (unready("new", 930, startup=900), {}, None),
        (unready("new", 931, startup=900), {}, "deadline"),
        (unready("new", 900, waiting="ErrImagePull"), {}, None),
        (unready("new", 900, tended_until=9500), {}, None),
        (old("new", **LOOPING), {}, None),
    ],
)
def test_it_fails_when_proven_pods_crash_or_do_not_serve_within_their_own_allowances(pod, fields, reason):
    found = trials(web(pod, old("b"), **fields))

    assert (found.verdict and found.verdict.reason, outcome(found)[0] == "failed") == (reason, bool(reason))
    assert found.failures == (failure(at=NOW, lasted=pod.last_run),) * bool(reason)


@pytest.mark.parametrize(
    ("pods", "record", "stage"),
    [
        ([new(**LOOPING), new("new2", **LOOPING)], before(baseline=0), "untried"),
        ([unready("new", 10), unready("new2", 10)], before(baseline=0), "untried"),
        ([new(**LOOPING), new("new2", **LOOPING)], before(baseline=None), "untried"),
        ([new(), new("new2")], before(baseline=0), "proven"),
        ([new(), new("new2", **LOOPING)], before(baseline=1, idle=1), "proven"),
        ([new(**LOOPING), new("new2", **LOOPING)], before(baseline=1, idle=1), "failed"),
    ],
)
def test_what_was_broken_before_does_not_speak_against_the_value(pods, record, stage):
    found = trials(web(*pods), record)

    trial = found.by_object["kv/db"]
    assert (trial.stage, trial.exempt, len(found.failures)) == (stage, stage == "untried", stage == "failed")


@pytest.mark.parametrize(
    ("pod", "since", "stage"),
    [
        (new(at=9000, restarts=1, restarted_at=9990, last_run=200), 9701, "failed"),
        (new(at=9000, restarts=1, restarted_at=9990, last_run=200), 9700, "rolling"),
        (new(at=9000, ready_since=None, unready_since=9950), 9650, "rolling"),
        (new(at=9000, ready_since=None, unready_since=9951), 9650, "proven"),
    ],
)
def test_it_must_go_on_serving_for_the_soak(pod, since, stage):
    assert outcome(trials(web(pod, new("new2", at=9000)), before(begun=False, since=since)))[0] == stage


@pytest.mark.parametrize(("now", "stage"), [(8999 + DAY, "failed"), (9001 + DAY, "proven")])
def test_a_crash_loop_is_blamed_on_the_value_for_a_day_after_its_pass(now, stage):
    subject = web(new(at=8000, **LOOPING), new("new2", at=8000))

    assert outcome(trials(subject, before(begun=False, since=9000), now=now))[0] == stage


def test_a_pod_that_stops_serving_during_the_soak_is_not_taken_for_a_standby():
    subject = web(new(ready_since=None, unready_since=9950), new("new2"))

    assert trials(subject, before(begun=False, since=9902)).baseline == 2


@pytest.mark.parametrize(("canary", "until"), [(0, 10_202), (1, 10_302)])
def test_it_is_watched_until_its_longest_soak_ends(canary, until):
    settings = {"waves": {"soak": 300}, "rollouts": {"canary": canary, "canary_soak": 400}}

    assert trials(web(new(), new("new2")), settings=settings).watched_until == until


@pytest.mark.parametrize(("seen", "stage"), [({"new", "new2"}, "proven"), ({"new"}, "untried")])
def test_a_later_doubt_does_not_void_the_pods_that_were_proven(seen, stage):
    doubted = page(remembers={"gaps": ((0, 9950),)}, workloads={"web": before(pods=frozenset(seen))})

    assert outcome(trials(web(new(), new("new2")), journal=doubted))[0] == stage
    assert trials(web(new(), unready("new2", 10), new("new3", started={}, ready_since=None))).record.pods == {
        "new",
        "new2",
    }


@pytest.mark.parametrize(
    ("subject", "known", "stage", "cleared"),
    [
        (web(new(**LOOPING), old()), failure(), "failed", False),
        (web(desired=0), failure(), "failed", False),
        (workload(old(), old("b")), failure(), "failed", False),
        (web(new(at=9699), new("new2", at=9699)), failure(), "proven", False),
        (web(new(at=9698), new("new2", at=9698)), failure(), "proven", True),
        (web(new(at=9595), new("new2", at=9595)), failure(lasted=200), "proven", True),
        (web(new(at=9596), new("new2", at=9596)), failure(lasted=200), "rolling", False),
        (web(new(at=9398), new("new2", at=9398)), failure(lasted=5000), "proven", True),
        (web(new(at=9000), new("new2", at=9000)), failure(values={"kv/db": "v1"}), "proven", False),
        (web(new(at=9000), new("new2", at=9000)), failure(workload="Deployment/other"), "proven", False),
        (web(new(at=9000), new("new2", at=9000)), failure(namespace="other"), "proven", False),
        (web(new(at=9000), new("new2", at=9000)), failure(cluster="staging", copy=True), "proven", False),
    ],
)
def test_a_failure_stands_until_that_workload_has_passed_on_that_value(subject, known, stage, cleared):
    found = trials(subject, failures=[known])

    assert (outcome(found)[0], found.failures) == (stage, (replace(known, cleared=frozenset({"kv/db"})),) * cleared)


API = ObjectRef("kv", ObjectKind.SECRET, "api")


def with_api(*times):
    """The class has a second object, with the versions a1, a2 and so on."""
    versions = tuple(Version(f"a{number}", time, time) for number, time in enumerate(times, 1))[::-1]
    both = replace(provider(), objects=(ObjectSpec("db", ObjectKind.SECRET), ObjectSpec("api", ObjectKind.SECRET)))
    return {"classes": [both], "histories": {REF: history(100, 5000), API: History(API, versions, 0)}}


def holding(db, api, name="a", at=9000, **fields):
    return new(name, at=at, mounted={"app": {"secret/db": db, "secret/api": api}}, **fields)


@pytest.mark.parametrize(
    ("times", "values"), [([100], {"kv/db": "v2"}), ([100, 5000], {"kv/db": "v2", "kv/api": "a2"})]
)
def test_a_failure_counts_against_all_the_values_that_the_restart_changed_and_no_others(times, values):
    opened = trials(
        workload(holding("v1", "a1", at=200)), WorkloadRecord(baseline=1, at=300), **with_api(*times)
    ).record

    found = trials(workload(holding("v2", f"a{len(times)}", **LOOPING)), opened, **with_api(*times))

    assert (opened.values, found.failures) == (values, (failure(at=NOW, values=values),))


def test_it_tries_again_when_another_value_changes_and_a_pass_clears_only_what_it_ran():
    both = {"kv/db": "v2", "kv/api": "a2"}
    failed, down = [failure(values=both)], workload(holding("v2", "a2", **LOOPING), desired=2)
    assert trials(down, before(values=both), failed, **with_api(100, 5000)).retries == set()

    again = trials(down, before(values=both), failed, **with_api(100, 5000, 9600))

    assert (again.retries, again.baseline, again.failures) == ({"kv/db"}, 2, ())
    cured = workload(holding("v2", "a3", at=9650), holding("v2", "a3", "b", at=9650))
    (after,) = trials(cured, again.record, failed, **with_api(100, 5000, 9600)).failures
    assert after.halted == {"kv/api": "a2"}


@pytest.mark.parametrize(("since", "passed"), [(9700, {"kv/db": Passed("v2", 9700)}), (9701, {})])
def test_a_value_that_has_soaked_is_not_tried_again_with_the_next(since, passed):
    found = trials(workload(holding("v2", "a1")), before(begun=False, since=since), **with_api(100, 9990))

    assert (found.record.passed, "kv/db" in found.record.values) == (passed, not passed)


AT_REST = WorkloadRecord(baseline=3, template="t1", at=300)


def first(name, **fields):
    return old(name, **{"template": "t1"} | fields)


@pytest.mark.parametrize(
    ("subject", "record", "expected"),
    [
        (workload(first("a"), first("b")), AT_REST, (2, 0)),
        (workload(first("a"), first("b", **LOOPING)), AT_REST, (1, 1)),
        (workload(first("a", **LOOPING)), AT_REST, (0, 0)),
        (workload(first("a", **LOOPING)), replace(AT_REST, begun=True, values=ON_TRIAL), (3, 0)),
        (workload(first("a"), new(template="t1", **LOOPING)), AT_REST, (3, 0)),
        (workload(first("a"), first("b", created=9990, ready_since=None, started={})), AT_REST, (3, 0)),
        (workload(first("a"), first("b"), new(template="t1", **LOOPING)), replace(AT_REST, baseline=1), (2, 0)),
        (workload(first("a"), rolling=True, updated=1), AT_REST, (3, 0)),
        (workload(first("a"), first("b"), first("c"), first("d"), rolling=True, updated=1), AT_REST, (4, 0)),
        (workload(desired=2), AT_REST, (3, 0)),
        # Only the present template counts.
        (
            workload(first("a"), first("b", template="t2", created=300, **LOOPING), rolling=True, updated=1),
            AT_REST,
            (0, 0),
        ),
        (workload(first("a"), rolling=True, complaint="Refused."), AT_REST, (0, 0)),
        (workload(first("a"), rolling=True), AT_REST, (3, 0)),
        (workload(first("a", template="t2")), replace(AT_REST, begun=True, values=ON_TRIAL), (1, 0)),
        (workload(first("a", template="t2", revision="ours")), replace(AT_REST, begun=True, values=ON_TRIAL), (3, 0)),
    ],
)
def test_the_count_is_of_the_present_templates_pods_that_served_before_the_values(subject, record, expected):
    found = trials(subject, record).record

    assert (found.baseline, found.idle) == expected


@pytest.mark.parametrize(
    ("pod", "record", "expected"),
    [
        (new(template="t1", **LOOPING), AT_REST, (3, True)),
        (new(template="t1", **LOOPING), replace(AT_REST, at=9000), (0, False)),
        (new(template="t2", **LOOPING), AT_REST, (0, False)),
        (first("a", **LOOPING), AT_REST, (0, False)),
        (new(template="t1"), AT_REST, (1, False)),
    ],
    ids=["missed", "seen at the last look", "its owner's release", "older than it", "serving on it"],
)
def test_a_pod_that_fails_on_a_value_that_came_and_went_unseen_leaves_the_count(pod, record, expected):
    found = trials(workload(pod), record, versions=(100, 5000, 9990)).record

    assert (found.baseline, found.begun) == expected


@pytest.mark.parametrize(
    ("fields", "stage"),
    [
        ({}, "failed"),
        ({"was_healthy": False}, "untried"),
        ({"at": NOW - DAY}, "failed"),
        ({"at": NOW - DAY - 1}, "untried"),
    ],
)
def test_without_the_journal_the_record_of_the_restart_gives_the_count(fields, stage):
    assert outcome(trials(restarted(workload(new(**LOOPING)), **fields), False))[0] == stage


def test_a_trial_that_has_not_moved_leaves_its_record_alone():
    subject = web(new(at=9000), new("new2", at=9000))
    record = trials(subject).record

    assert (record.at, trials(subject, record, now=NOW + 50).record) == (NOW, record)


@pytest.mark.parametrize(
    ("pods", "record", "crashing"),
    [
        ([unready("new", 31)], before(baseline=1), True),
        ([unready("new", 30)], before(baseline=1), False),
        ([unready("new", 31)], before(baseline=0), False),
        ([old(**LOOPING)], before(baseline=1), False),
        ([new(), unready("new2", 31)], before(baseline=1), False),
    ],
)
def test_the_gate_hears_of_trouble_with_the_value_before_it_is_a_failure(pods, record, crashing):
    assert trials(web(*pods), record).by_object["kv/db"].crashing is crashing


def test_a_program_that_rereads_its_files_serves_on_the_value_only_from_then():
    subject = workload(new(at=200, refreshed={"app": 5100}), **REREADS)

    assert outcome(trials(subject, before(baseline=1, at=5050), now=5200)) == ("proven", 5130)


@pytest.mark.parametrize(
    ("values", "kept"), [({"kv/db": "v1"}, {}), ({"kv/db": "v1", "kv/unread": "u1"}, {"kv/unread": "u1"})]
)
def test_a_value_leaves_the_trial_when_the_vault_has_moved_on_but_not_when_it_cannot_be_judged(values, kept):
    assert trials(workload(new()), before(values=values, begun=False)).record.values == kept


def test_an_unfinished_trial_goes_on_with_the_value_that_the_vault_has_gone_back_to():
    found = trials(workload(new(**LOOPING)), before(values={"kv/db": "v1"}))

    assert (found.record.values, outcome(found)) == (ON_TRIAL, ("failed", 0))


def test_the_last_fifty_passes_are_kept():
    passed = {f"kv/object-{number}": Passed("v1", 100 - number) for number in range(51)}

    found = trials(workload(old()), WorkloadRecord(passed=passed, at=300)).record

    assert passed.keys() - found.passed.keys() == {"kv/object-50"}


def test_pods_that_were_proven_on_the_last_value_do_not_speak_for_the_next():
    record = before(values={"kv/db": "v1"}, pods=frozenset({"old", "b"}))

    found = trials(workload(old(), old("b")), record)

    assert (outcome(found), found.record.pods) == (("untried", 0), set())


@pytest.mark.parametrize(("force", "values"), [(False, {}), (True, {"kv/db": "v1"})])
def test_a_pod_that_is_unknown_begins_a_trial_only_if_it_is_forced_to_restart(force, values):
    subject = workload(old(mounted={}, created=50, started={"app": 51}))
    journal = page({"version": "v1", "born": 100}, workloads={"web": AT_REST})

    assert trials(subject, journal=journal, versions=[100], options={"force": force}).record.values == values
