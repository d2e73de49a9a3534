"""A workload is verified only when every live pod is shown to be fresh. Otherwise the result says why."""

import time
from contextlib import contextmanager

import pytest

from sandbox import manifests
from sandbox.waiting import wait_for
from tests.e2e.harness import app_class, long_ago, outlast_the_clock_margin, rollouts, watching, web, window_in

USES = {"mounts": "app", "env": {"PW": "s/pw"}}
REVISION = "kv-reconciler/revision"


@pytest.fixture
def deploy(vault, namespace):
    vault.set_secret("db", "one", created=long_ago())
    return lambda *workloads: namespace.deploy(app_class(vault), *workloads)


def test_one_patch_that_rolls_nothing_fails_by_name_among_twenty(reconciler, deploy, namespace, node):
    names = [f"web-{number}" for number in range(19)]
    deploy([web(1, name) for name in names], web(1, "stuck", image="example.invalid/withdrawn:1"))
    node.refuse_image("*withdrawn*")
    reconciler.config["rollouts"] = {"deadline": "15s", "per_cluster": 20}

    ran = reconciler.rotate()

    assert [ran.verdict(f"Deployment/{name}")[0] for name in names] == ["verified"] * 19
    assert (ran.status, ran.verdict("Deployment/stuck"), node.values("stuck", "PW")) == (
        1,
        ("failed", "deadline"),
        {"one"},
    )
    assert (reconciler.resync().status, rollouts(namespace, "stuck")) == (1, 1)


def test_a_crash_loop_is_named_and_a_new_version_starts_afresh(either, deploy, namespace, node):
    deploy(web())
    node.crash_on("bad")

    ran = either.rotate("db", "bad")

    assert (ran.status, ran.verdict("Deployment/web")) == (1, ("failed", "crash-loop")), ran
    assert (either.rotate("db", "good").outcome, node.values("web", "PW"), rollouts(namespace)) == ("done", {"good"}, 2)


@pytest.mark.timeout(600)
def test_no_more_rollouts_than_the_cap_are_in_flight_and_all_finish(reconciler, deploy, namespace, node):
    names = [f"web-{number}" for number in range(100)]
    deploy([web(1, name) for name in names])
    reconciler.config["rollouts"] = {"per_cluster": 5}
    node.configure(ready_delay=0.5)

    with watching(namespace, "Pod") as history:
        assert reconciler.rotate(timeout=400).outcome == "done"

    surging, most = set(), 0
    for pod in history:
        if REVISION in pod["metadata"].get("annotations", {}):
            ready = any(
                each["type"] == "Ready" and each["status"] == "True" for each in pod["status"].get("conditions", [])
            )
            (surging.discard if ready else surging.add)(pod["metadata"]["labels"]["app"])
            most = max(most, len(surging))
    assert 1 < most <= 5
    assert [(node.values(name, "PW"), rollouts(namespace, name)) for name in names] == [({"two"}, 1)] * 100


def test_the_restart_survives_a_gitops_tool_that_applies_the_manifest_again(reconciler, vault, namespace):
    vault.set_secret("db", "one", created=long_ago())
    namespace.apply(app_class(vault), web(), manager="kustomize-controller")
    namespace.wait_ready("web")
    reconciler.rotate()

    for _ in range(2):
        (applied,) = namespace.apply(web(), manager="kustomize-controller")
        assert reconciler.resync().outcome == "current"

    owners = [
        each["manager"]
        for each in applied["metadata"]["managedFields"]
        if REVISION in str(each["fieldsV1"].get("f:spec"))
    ]
    assert (owners, len(namespace.list("ReplicaSet"))) == (["kv-reconciler"], 2)


@contextmanager
def reverting(namespace, proxy, *, record_too):
    """Undoes each restart patch before the reconciler hears that it was accepted."""
    undo = {"spec": {"template": {"metadata": {"annotations": None}}}}
    if record_too:
        undo["metadata"] = {"annotations": {"kv-reconciler/restarted": None}}
    patches = []
    proxy.after(
        lambda request: (
            request.method == "PATCH" and request.path.endswith("/deployments/web") and request.status == 200
        ),
        lambda request: patches.append(namespace.patch("Deployment", "web", undo)),
        times=None,
    )
    yield patches


@pytest.mark.parametrize("owned", [False, True], ids=["gitops", "operator"])
def test_a_reverted_patch_is_tried_again_once_and_then_reported(reconciler, deploy, namespace, node, proxy, owned):
    reconciler.enrol(namespace, through=proxy)
    deploy(web())
    if owned:
        (owner,) = namespace.apply(manifests.provider_class("shop", "kv-other", ["x"]))
        reference = {
            "apiVersion": owner["apiVersion"],
            "kind": owner["kind"],
            "name": "shop",
            "uid": owner["metadata"]["uid"],
        }
        namespace.patch("Deployment", "web", {"metadata": {"ownerReferences": [reference | {"controller": True}]}})
    node.configure(ready_delay=30)

    with reverting(namespace, proxy, record_too=owned) as patches:
        runs = [reconciler.rotate(), reconciler.resync()]

    for ran in runs:
        assert (ran.status, ran.verdict("Deployment/web")) == (1, ("failed", "reverted")), ran
        assert ("SecretProviderClass shop" if owned else "ignoreDifferences") in ran.result("Deployment/web")["message"]
    assert (len(patches), "one" in node.values("web", "PW")) == (2, True)


def test_a_patch_reverted_after_the_rollout_is_reported_and_not_repeated(reconciler, deploy, namespace, node):
    deploy(web())
    reconciler.rotate()
    # A container that starts within two seconds of the write could still have read the old Secret.
    outlast_the_clock_margin()
    namespace.patch("Deployment", "web", {"spec": {"template": {"metadata": {"annotations": None}}}})
    namespace.wait_ready("web")

    assert reconciler.resync().verdict("Deployment/web") == ("failed", "reverted")
    assert (node.values("web", "PW"), rollouts(namespace)) == ({"two"}, 2)


def test_what_a_patch_would_not_roll_is_reported_and_loses_no_pod(reconciler, deploy, namespace, node):
    deploy(
        manifests.stateful_set("manual", 2, spec={"updateStrategy": {"type": "OnDelete"}}, **USES),
        manifests.stateful_set("staged", 2, spec={"updateStrategy": {"rollingUpdate": {"partition": 1}}}, **USES),
        manifests.pod("bare", **USES),
        web(1, "quiet", annotations={"kv-reconciler/restart": "false"}),
        web(1, "typo", annotations={"kv-reconciler/restart": "nope"}),
    )
    running = node.live()

    ran = reconciler.rotate()

    assert (ran.status, node.live(), namespace.secret("s")) == (1, running, {"pw": b"two"})
    assert ran.verdict("StatefulSet/manual") == ("blocked", "on-delete")
    assert ran.verdict("StatefulSet/staged") == ("blocked", "partition")
    assert ran.verdict("Pod/bare") == ("blocked", "bare-pod")
    assert ran.verdict("Deployment/quiet") == ("skipped", "opted-out")
    assert ran.verdict("Deployment/typo") == ("blocked", "bad-annotation")


def test_a_paused_workload_is_pending_and_rolls_once_after_it_is_resumed(reconciler, deploy, namespace, node):
    deploy(web())
    namespace.patch("Deployment", "web", {"spec": {"paused": True}})

    ran = reconciler.rotate()

    assert (ran.status, ran.verdict("Deployment/web")) == (1, ("pending", "paused"))
    assert namespace.get("Deployment", "web")["spec"]["paused"] is True
    namespace.patch("Deployment", "web", {"spec": {"paused": False}})
    assert (reconciler.resync().outcome, node.values("web", "PW"), rollouts(namespace)) == ("done", {"two"}, 1)


def test_a_workload_whose_new_pods_could_not_start_is_not_restarted(reconciler, deploy, vault, namespace):
    deploy(manifests.provider_class("gone", vault.name, ["db"]), web(mounts=["app", "gone"]))
    namespace.delete("SecretProviderClass", "gone")

    assert (reconciler.rotate().verdict("Deployment/web"), rollouts(namespace)) == (("blocked", "class-missing"), 0)


def test_an_argo_rollout_restarts_by_restart_at_even_when_paused_in_a_canary(reconciler, deploy, namespace, node):
    deploy(manifests.rollout("web", 5, pause_at=20, **USES))
    (changed,) = namespace.apply(manifests.rollout("web", 5, pause_at=20, image="example.invalid/app:2", **USES))
    wait_for(lambda: namespace.get("Rollout", "web")["status"].get("phase") == "Paused")

    ran = reconciler.rotate()

    spec = namespace.get("Rollout", "web")["spec"]
    assert (ran.verdict("Rollout/web"), node.values("web", "PW")) == (("verified", "restarted"), {"two"}), ran
    assert (spec["template"], "restartAt" in spec) == (changed["spec"]["template"], True)


def test_with_a_workload_ref_only_the_rollout_is_patched(either, deploy, namespace, node, proxy):
    either.enrol(namespace, through=proxy)
    deploy(web(0, "template"), manifests.rollout("web", 2, workload_ref="template"))

    assert (either.rotate().outcome, node.values("web", "PW")) == ("done", {"two"})
    patched = {each.path.split("/", 6)[-1] for each in proxy.writes if "/apps/" in each.path or "argoproj" in each.path}
    assert patched == {"rollouts/web"}


def test_a_closed_window_defers_a_rotation_but_not_a_repair_and_now_overrides_it(reconciler, deploy, namespace, node):
    deploy(web())
    reconciler.enrol(namespace, windows=window_in(5))

    ran = reconciler.rotate()

    assert ran.verdict("Secret/s") == ran.verdict("Deployment/web") == ("pending", "outside-window")
    assert (ran.status, namespace.secret("s")) == (1, {"pw": b"one"})
    namespace.delete("Secret", "s")
    reconciler.resync()
    assert (namespace.secret("s"), rollouts(namespace)) == ({"pw": b"two"}, 0)
    assert (reconciler.resync("--now").outcome, node.values("web", "PW"), rollouts(namespace)) == ("done", {"two"}, 1)


def test_someone_elses_rollout_does_not_open_the_window(reconciler, deploy, namespace, node):
    deploy(web())
    reconciler.enrol(namespace, windows=window_in(5))
    node.configure(ready_delay=600)
    namespace.apply(web(image="example.invalid/app:2"))

    ran = reconciler.rotate("db", "two", "--no-wait")

    assert (ran.verdict("Secret/s"), namespace.secret("s")) == (("pending", "outside-window"), {"pw": b"one"})
    assert node.values("web", "PW") == {"one"}


def test_a_workloads_own_window_replaces_the_clusters(reconciler, deploy, namespace, node):
    deploy(web(), web(1, "open", annotations={"kv-reconciler/window": window_in(-1)}))
    reconciler.enrol(namespace, windows=window_in(5))

    assert reconciler.rotate().verdict("Deployment/web") == ("pending", "outside-window")
    assert (node.values("open", "PW"), node.values("web", "PW")) == ({"two"}, {"one"})


def test_a_version_waits_for_its_activation_and_an_expired_one_stays_out(either, deploy, vault, namespace, node):
    deploy(web())
    vault.set_secret("db", "expired", created=time.time() - 9, expires=time.time() - 5)
    assert either.resync().verdict("Deployment/web") == ("blocked", "object-expired")
    vault.set_secret("db", "two", not_before=time.time() + 3600)

    ran = either.resync()

    assert (ran.verdict("Deployment/web"), namespace.secret("s")) == (("pending", "not-yet-active"), {"pw": b"one"})
    assert "will not wait" in ran.result("Deployment/web")["message"]
    activates = int(time.time()) + 3
    vault.update("db", not_before=activates)
    assert (either.resync().outcome, rollouts(namespace)) == ("done", 1)
    assert all(each.env["PW"] == "two" and each.started_at >= activates for each in node.live("web"))


def test_a_user_name_and_its_password_go_out_in_one_restart(reconciler, vault, namespace, node):
    for name in ("user", "pass"):
        vault.set_secret(name, "old", created=long_ago())
    namespace.deploy(
        [manifests.provider_class(name, vault.name, [name], {name: {"v": name}}) for name in ("user", "pass")],
        web(mounts=["user", "pass"], env={"USER": "user/v", "PASS": "pass/v"}),
    )
    reconciler.config["settle"] = "4s"
    vault.set_secret("user", "new")
    vault.after(lambda request: request.status == 200, lambda _: vault.set_secret("pass", "new"), skip=1)

    assert reconciler.event(vault.event("user")).outcome == "done"
    assert [each.env for each in node.starts("web")[2:]] == [{"USER": "new", "PASS": "new"}] * 2


def test_reloaders_annotations_choose_what_restarts(reconciler, deploy, namespace):
    auto, reload = "reloader.stakater.com/auto", "secret.reloader.stakater.com/reload"
    restarted = {
        "auto": web(1, "auto", annotations={auto: "true"}),
        "on-template": web(1, "on-template", pod_annotations={auto: "true"}),
        "ours": web(1, "ours", annotations={auto: "false", "kv-reconciler/restart": "true"}),
        "named": manifests.deployment("named", annotations={auto: "false", reload: "x,[r-t]"}),
        "class": manifests.deployment("class", annotations={"secretproviderclass.reloader.stakater.com/reload": "a.p"}),
    }
    left = {
        "plain": web(1, "plain"),
        "excluded": web(1, "excluded", annotations={auto: "true", "secrets.exclude.reloader.stakater.com/reload": "s"}),
        "unanchored": manifests.deployment("unanchored", annotations={reload: "ss,.s"}),
    }
    deploy(*restarted.values(), *left.values())
    reconciler.config["restart"] = "annotated"

    ran = reconciler.rotate()

    assert (ran.status, ran.verdict("Deployment/plain")) == (0, ("skipped", "opted-out")), ran
    assert reconciler.resync().status == 0
    assert {name: rollouts(namespace, name) for name in restarted | left} == dict.fromkeys(
        restarted, 1
    ) | dict.fromkeys(left, 0)


def test_a_stale_workload_is_not_forgotten_while_its_neighbour_rolls(reconciler, vault, namespace):
    for name in "abc":
        vault.set_secret(name, "old", created=long_ago())
    namespace.deploy(
        [manifests.provider_class(name, vault.name, [name]) for name in "abc"],
        manifests.stateful_set("manual", mounts=["a", "b"], spec={"updateStrategy": {"type": "OnDelete"}}),
        manifests.deployment("web", mounts=["b", "c"]),
    )
    for name in "ac":
        vault.set_secret(name, "new")

    ran = reconciler.resync()

    assert (ran.verdict("Deployment/web")[0], ran.verdict("StatefulSet/manual")) == (
        "verified",
        ("blocked", "on-delete"),
    )


def test_someone_elses_later_restart_of_a_rollout_is_no_failure_of_ours(reconciler, deploy, namespace):
    deploy(manifests.rollout("web", **USES))
    reconciler.rotate()
    namespace.patch("Rollout", "web", {"spec": {"restartAt": "2099-01-01T00:00:00Z"}})

    assert reconciler.resync("--dry-run").outcome == "current"
