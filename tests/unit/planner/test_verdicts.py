"""What a workload's owner is told, word for word, and what its restart records."""

import pytest
from msgspec.structs import replace

from reconciler.model.cluster import Kind, Mount, Owner, Usage
from reconciler.model.errors import PermanentError, TemporaryError
from reconciler.model.restarts import Try
from reconciler.model.results import ObjectUse, Stage, Trial
from tests.unit.planner.namespace import (
    MOUNTS,
    NOW,
    assessed,
    new,
    old,
    page,
    planned,
    restart_record,
    restarted,
    result,
    said,
    verdict,
    workload,
)
from tests.unit.planner.records import REF

OPERATOR = Owner("example.com/v1", "Database", "db", "o1")
OR_EVICT = "when it suits you, or annotate the workload with kv-reconciler/restart-by: evict."
NEEDED = verdict("stale", "restart-needed", "It lacks the current kv/db. A resync restarts it.")
CURRENT = verdict("current", "up-to-date", "Every live pod holds the current values.")
CRASHING = {"crash_looping": True, "ready_since": None}


def marked(**annotations):
    return {"annotations": {f"kv-reconciler/{key.replace('_', '-')}": value for key, value in annotations.items()}}


@pytest.mark.parametrize(
    ("fields", "state", "reason", "message"),
    [
        (
            {"kind": Kind.JOB},
            "skipped",
            "running-job",
            "It started with an old value. Jobs are never restarted; its next run gets the new one.",
        ),
        (
            marked(restart="perhaps"),
            "blocked",
            "bad-annotation",
            'The annotation kv-reconciler/restart is \'perhaps\'. Set it to "true" or "false".',
        ),
        (
            marked(restart_by="hand"),
            "blocked",
            "bad-annotation",
            'The annotation kv-reconciler/restart-by is \'hand\'. Set it to "evict" or "patch".',
        ),
        (
            marked(restart="false"),
            "skipped",
            "opted-out",
            "It holds an old value and has opted out of restarts. Restart it when it suits you.",
        ),
        (
            {"kind": Kind.POD},
            "blocked",
            "bare-pod",
            "It holds an old value, and it has no controller to replace it. Re-create the pod.",
        ),
        (
            {"kind": Kind.POD, "owner": OPERATOR},
            "blocked",
            "bare-pod",
            "It holds an old value, and its owner, Database db, is not a kind that can be restarted. "
            "Re-create the pod. "
            "If its owner would replace it, you can annotate it with kv-reconciler/restart-by: evict.",
        ),
        (
            {"manual": "OnDelete"},
            "blocked",
            "on-delete",
            f"Its update strategy is OnDelete, so no patch replaces its pods. Delete them {OR_EVICT}",
        ),
        (
            {"manual": "partition"},
            "blocked",
            "partition",
            f"Its partition keeps some pods from being replaced. Lower it, or delete them {OR_EVICT}",
        ),
        (
            {"manual": "in-place"},
            "blocked",
            "in-place",
            f"It updates pods in place, so no patch restarts them. Delete them {OR_EVICT}",
        ),
        (
            {"manual": "workloadRef"},
            "blocked",
            "workload-ref",
            f"A Rollout takes its template from it. Scale it down, or delete its pods {OR_EVICT}",
        ),
        (
            {"paused": True},
            "pending",
            "paused",
            "It holds an old value and is paused. It is restarted after you resume it.",
        ),
        (
            {"rolling": True, "edited": 9400},
            "waiting",
            "other-rollout",
            "A rollout is under way. It may bring the new value by itself.",
        ),
        ({"rolling": True, "edited": 9399}, "stale", "restart-needed", NEEDED.message),
        (
            {"usage": Usage(mounts=(*MOUNTS.mounts, Mount("gone")))},
            "blocked",
            "class-missing",
            "It mounts the class gone, which does not exist, so new pods would not start. Create the class, "
            "or remove the volume.",
        ),
    ],
)
def test_a_stale_workload(fields, state, reason, message):
    assert said(workload(old(), **fields)) == verdict(state, reason, message)


def test_a_workload_that_has_not_opted_in_is_told_how_to():
    message = (
        "It holds an old value and has not opted in to restarts. Restart it yourself, or set "
        'kv-reconciler/restart: "true".'
    )

    assert said(workload(old()), rules={"annotated_only": True}) == verdict("skipped", "opted-out", message)


@pytest.mark.parametrize(
    ("pods", "waits"),
    [
        ([old(), new(at=9398)], True),
        ([old(), new(at=9397)], False),
        ([old(), new(**CRASHING)], False),
        ([old(ready_since=None), new()], False),
    ],
)
def test_someone_elses_rollout_is_waited_for_while_it_moves_and_nothing_fails(pods, waits):
    assert assessed(workload(*pods, rolling=True)).wants_restart is not waits


@pytest.mark.parametrize(
    ("pods", "expected"),
    [
        ([new()], CURRENT),
        ([], verdict("current", "up-to-date", "Its next pod gets the current values.")),
        (
            [new(), old(deleted=9700)],
            verdict("waiting", "pods-terminating", "Pod old is shutting down with an old value."),
        ),
        (
            [new(), old(deleted=9699)],
            verdict(
                "unknown",
                "stuck-terminating",
                "Pod old is stuck terminating, and may still run with an old value. If its node is dead, delete "
                "it by force.",
            ),
        ),
        (
            [new(**CRASHING, unready_since=9900), new("b")],
            verdict(
                "failed", "crash-loop", "Pod new crashes with the new kv/db. Read its log; a new value starts afresh."
            ),
        ),
        ([new(**CRASHING)], verdict("current", "unhealthy", "Its pods hold the current values, but are failing.")),
    ],
)
def test_a_workload_that_needs_no_restart(pods, expected):
    assert said(workload(*pods)) == expected


@pytest.mark.parametrize(
    ("started", "expected"),
    [
        (
            96,
            verdict(
                "unknown",
                "no-evidence",
                "Nothing shows which version of kv/db pod old read. To be sure, resync with --force.",
            ),
        ),
        (
            97,
            verdict(
                "presumed",
                "not-proven",
                "Pod old should hold the current kv/db, but it is older than the record that would prove it. "
                "Its next rollout does, as does a resync with --force.",
            ),
        ),
    ],
)
def test_a_pod_without_a_status_that_is_older_than_the_objects_only_version(started, expected):
    subject = workload(old(mounted={}, created=50, started={"app": started}))

    assert said(subject, versions=[100], journal=page({"version": "v1", "born": 100})) == expected


def test_a_workload_without_pods_has_tried_nothing_for_the_later_waves():
    clusters = [{"name": "a", "kubeconfig": "k", "wave": 1}, {"name": "b", "kubeconfig": "k", "wave": 2}]
    message = "Its next pod gets the current values. It has none, so it has not tried kv/db for the later waves."

    assert said(workload(), settings={"clusters": clusters}) == verdict("current", "untried", message)
    assert said(workload(), settings={"clusters": clusters}, versions=[100]).reason == "up-to-date"


@pytest.mark.parametrize(
    ("fields", "addition"),
    [
        ({}, ""),
        ({"untried": ("kv/a", "kv/db")}, " kv/a, kv/db came untried: no pod of an earlier wave had run it."),
    ],
)
def test_a_restart_is_verified_for_the_runs_that_had_begun(fields, addition):
    subject, message = (
        restarted(workload(new()), **fields),
        "It was restarted, and every live pod holds the current values.",
    )

    assert said(subject, rules={"since": 9800}) == verdict("verified", "restarted", message + addition)
    assert said(subject, rules={"since": 9801}) == CURRENT


def test_a_result_gives_the_versions_that_run_and_when_the_restart_was_through():
    rolling, done = (result(restarted(workload(*pods, desired=1))) for pods in ([old(), new()], [new()]))

    trial = Trial(stage=Stage.PROVEN, since=9902)
    use = ObjectUse("kv/db", "v2", 5000, ("v1", "v2"), True, True, trial=trial)
    assert (rolling.objects, rolling.changed_at) == ((use,), None)
    proven = replace(use, running=("v2",), stale=False)
    assert (done.objects, done.changed_at) == ((proven,), 9902)


def test_a_proof_from_the_far_future_counts_as_tomorrows():
    (use,) = result(restarted(workload(new(ready_since=10**18)))).objects

    assert use.trial.since == NOW + 86_400


ARGO_CD = (
    "The restart was reverted. Something removed kv-reconciler/revision from its template. For Argo CD, add "
    "ignoreDifferences for the field manager kv-reconciler, with RespectIgnoreDifferences=true."
)
BY_OWNER = (
    "The restart was reverted. Its owner, Database db, undoes our patch. Restart it through the owner, "
    "or annotate the workload with kv-reconciler/restart-by: evict."
)
TOO_MANY = "It may hold an old value after 3 restarts. Stop what rewrites its Secret; use --force."


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        (restarted(workload(old()), stamped=False), NEEDED),
        (restarted(workload(old()), stamped=False, attempt=2), verdict("failed", "reverted", ARGO_CD)),
        (
            restarted(
                workload(old(), owner=OPERATOR, annotations={"kv-reconciler/restart": "true"}), stamped=False, attempt=2
            ),
            verdict("failed", "reverted", BY_OWNER),
        ),
        (restarted(workload(old()), stamped=False, attempt=2, goal="other"), NEEDED),
        (restarted(workload(old("new")), attempt=2), NEEDED),
        (restarted(workload(old("new")), attempt=3), verdict("failed", "too-many-tries", TOO_MANY)),
        (restarted(workload(new()), stamped=False, at=9401), verdict("failed", "reverted", ARGO_CD)),
        (restarted(workload(new()), stamped=False, at=9400), CURRENT),
        (
            restarted(workload(new(**CRASHING)), stamped=False),
            verdict("failed", "unhealthy", "Its restart was undone, and its pods are failing. Read their logs."),
        ),
    ],
)
def test_a_restart_that_did_not_last(subject, expected):
    assert said(subject) == expected


@pytest.mark.parametrize(("was_healthy", "reason"), [(True, "unhealthy"), (False, "up-to-date")])
def test_failing_pods_are_news_long_after_a_restart_only_if_they_served_before_it(was_healthy, reason):
    subject = restarted(workload(new(**CRASHING)), at=5100, was_healthy=was_healthy, serving=0)

    assert said(subject).reason == reason


@pytest.mark.parametrize(("last_try", "reason"), [(4999, "restart-needed"), (5000, "too-many-tries")])
def test_a_value_that_came_back_after_the_last_try_has_one_left(last_try, reason):
    assert said(restarted(workload(old("new")), attempt=3, at=last_try)).reason == reason


def test_force_makes_one_more_try_and_its_follow_ups_make_none():
    subject = restarted(workload(old("new")), attempt=3)

    assert said(subject, options={"force": True}) == NEEDED
    assert said(subject, options={"force": True}, rules={"since": 9800}).reason == "too-many-tries"


def test_tries_are_counted_by_the_record_the_journal_or_the_stamp_whichever_is_left():
    subject = workload(old())
    goal, patched = assessed(subject).goal, restarted(subject, attempt=2)
    counted = page(restarts={"web": restart_record(subject, attempt=4, at=9900)})

    assert assessed(replace(patched, template_annotations={})).last_try == Try(goal, 2, 9800)
    assert assessed(replace(patched, annotations={})).last_try == Try(goal, 2, 0)
    assert assessed(patched).last_try == Try(goal, 2, 9800)
    assert assessed(patched, journal=counted).last_try == Try(goal, 4, 9900)
    for stamp in (f"{goal}.x", f"{goal}.100000", f"{goal}.\u0663", "other.1"):
        assert assessed(replace(subject, template_annotations={"kv-reconciler/revision": stamp})).last_try is None


@pytest.mark.parametrize(
    ("pods", "fields", "expected"),
    [
        ([old(), old("b")], {}, {"at": NOW + 0.123, "serving": None, "was_healthy": True, "replicas": 2, "attempt": 1}),
        ([old(), old("b"), old("c", unschedulable="full", ready_since=None)], {}, {"serving": 2}),
        ([old(), old("b", ready_since=None)], {"desired": 1}, {"serving": None}),
        ([old(**CRASHING)], {}, {"was_healthy": False}),
        ([old()], {"kind": Kind.ROLLOUT}, {"at": NOW + 1, "by_eviction": False, "versions": {"kv/db": "v2"}}),
    ],
)
def test_what_a_restart_records(pods, fields, expected):
    (order,) = planned(workload(*pods, **fields), now=NOW + 0.1234).restarts

    assert {name: getattr(order.record, name) for name in expected} == expected
    assert (order.vaults, order.versions_text) == (("kv",), "version v2 of kv/db")


def test_a_restart_takes_no_stamp_that_a_pod_still_has():
    goal = assessed(workload(old())).goal
    (order,) = planned(workload(old(revision=f"{goal}.1"), old("b", revision=f"{goal}.2"))).restarts

    assert order.record.attempt == 3


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (TemporaryError("Later.", retry_after=5), verdict("waiting", "vault-error", "Later.", NOW + 5)),
        (PermanentError("No."), verdict("blocked", "vault-error", "No.")),
    ],
)
def test_a_vault_that_fails_leaves_its_classes_and_their_workloads_unjudged(error, expected):
    assert [said(workload(old()), name=name, histories={REF: error}) for name in ("web", "app")] == [expected] * 2


AFTER = "It restarts after {}, which {}."
UNREADY = AFTER.format("Deployment/db", "has too few ready pods, or is stuck in a rollout")
WAITS = verdict("waiting", "earlier-workload", "It restarts after Deployment/db, once that is verified.")


@pytest.mark.parametrize(
    ("first", "expected"),
    [
        (workload(new(), name="db"), NEEDED),
        (workload(old(), name="db"), WAITS),
        (workload(new(at=9400), name="db", desired=2), WAITS),
        (workload(new(at=200), name="db", desired=2, edited=9400), WAITS),
        (workload(new(), name="db", rolling=True), WAITS),
        (workload(new(), new("b", ready_since=None, unschedulable="full"), name="db"), NEEDED),
        (workload(new(ready_since=None, unschedulable="full"), name="db"), WAITS),
        (workload(new(at=9399), name="db", desired=2), verdict("pending", "earlier-workload", UNREADY)),
        (workload(new(**CRASHING), name="db"), verdict("pending", "earlier-workload", UNREADY)),
        (
            workload(old(), name="db", paused=True),
            verdict("pending", "earlier-workload", AFTER.format("Deployment/db", "is pending (paused)")),
        ),
    ],
)
def test_a_follower(first, expected):
    assert said(workload(old(), **marked(after="deployment/db")), first) == expected


def test_a_follower_of_a_job_that_does_not_end():
    job = workload(new(at=6000), name="db", kind=Kind.JOB)

    assert said(workload(old(), **marked(after="Job/db")), job).message == AFTER.format("Job/db", "is still running")


@pytest.mark.parametrize(
    ("after", "message"),
    [
        ("db", "The annotation kv-reconciler/after names 'db', which is not in this namespace. Write Deployment/db."),
        (
            "Job/other",
            "The annotation kv-reconciler/after names 'Job/other', which is not in this namespace. "
            "Write KIND/NAME for each, with commas between them.",
        ),
        (
            "Deployment/db",
            "The annotations kv-reconciler/after form a cycle: Deployment/web after Deployment/db after "
            "Deployment/web. "
            "Remove one of them.",
        ),
    ],
)
def test_an_order_that_cannot_be_kept(after, message):
    first = workload(new(), name="db", **marked(after="Deployment/web"))

    assert said(workload(old(), **marked(after=after)), first) == verdict("blocked", "bad-annotation", message)
