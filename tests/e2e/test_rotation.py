"""Which Secrets change and which workloads restart when a vault object or a class does."""

import base64
import hashlib
import json
import time

import pytest

from sandbox import manifests
from sandbox.waiting import wait_for
from tests.e2e.harness import app_class, deploy_usual, long_ago, next_second, rollouts, watching, web

BOTH = {"s": {"pw": "db", "api": "api"}}


def test_a_secret_recreated_from_an_old_pod_is_not_taken_for_done(either, vault, namespace, node):
    deploy_usual(vault, namespace)
    vault.set_secret("db", "two")
    next_second()
    namespace.delete("Secret", "s")
    node.sync()
    wait_for(lambda: namespace.secret("s") == {"pw": b"one"})

    assert either.event(vault.event("db"), "--dry-run").status == 3
    assert either.event(vault.event("db")).outcome == "done"
    assert (namespace.secret("s"), node.values("web", "PW")) == ({"pw": b"two"}, {"two"})


def test_a_key_added_to_the_class_is_synced_with_no_event(reconciler, vault, namespace, node):
    deploy_usual(vault, namespace)
    vault.set_secret("api", "key", created=long_ago())
    namespace.apply(app_class(vault, ["db", "api"], BOTH))

    with watching(namespace, "Deployment") as history:
        assert reconciler.resync().status == 0

    assert namespace.secret("s") == {"pw": b"one", "api": b"key"}
    assert {each.files["/mnt/app/api"] for each in node.live("web")} == {b"key"}
    assert min(each["status"]["availableReplicas"] for each in history) == 2


def test_a_dropped_key_stays_while_a_live_pod_refers_to_it(reconciler, vault, namespace, node):
    vault.set_secret("db", "one", created=long_ago())
    vault.set_secret("api", "key", created=long_ago())
    namespace.deploy(app_class(vault, ["db", "api"], BOTH), web(env={"PW": "s/pw", "API": "s/api"}))
    node.unready_when(lambda run: "API" not in run.env)
    namespace.apply(app_class(vault), web())
    wait_for(lambda: None in node.values("web", "API"))

    reconciler.resync("--no-wait")
    assert set(namespace.secret("s")) == {"pw", "api"}

    node.recover()
    namespace.wait_ready("web")
    assert reconciler.resync().status == 0
    assert (namespace.secret("s"), rollouts(namespace)) == ({"pw": b"one"}, 1)


def test_a_pending_hook_job_gets_its_key_and_is_not_touched(reconciler, vault, namespace, node, proxy):
    reconciler.enrol(namespace, through=proxy)
    deploy_usual(vault, namespace)
    vault.set_secret("api", "key", created=long_ago())
    namespace.apply(app_class(vault, ["db", "api"], BOTH), manifests.job("migrate", env={"API": "s/api"}))
    wait_for(lambda: namespace.waiting_reasons("migrate") == {"CreateContainerConfigError"})

    assert reconciler.resync().status == 0

    wait_for(lambda: node.values("migrate", "API") == {"key"})
    assert len(node.pods("migrate")) == 1
    assert not [each for each in proxy.writes if "/batch/" in each.path]


def test_a_cron_jobs_next_run_reads_the_new_value(either, vault, namespace, node):
    vault.set_secret("db", "one", created=long_ago())
    namespace.apply(app_class(vault), manifests.cron_job("report", mounts="app", env={"PW": "s/pw"}, run_seconds=0.5))
    namespace.kubectl("create", "job", "first", "--from=cronjob/report")
    wait_for(lambda: namespace.get("Job", "first")["status"].get("succeeded"))

    ran = either.rotate()

    assert (ran.status, len(namespace.list("Job"))) == (0, 1), ran
    namespace.kubectl("create", "job", "second", "--from=cronjob/report")
    assert wait_for(lambda: node.starts("second"))[0].env["PW"] == "two"


def test_jobs_are_never_started_or_patched(reconciler, vault, namespace, node, proxy):
    reconciler.enrol(namespace, through=proxy)
    vault.set_secret("db", "one", created=long_ago())
    uses = {"mounts": "app", "env": {"PW": "s/pw"}}
    namespace.deploy(
        app_class(vault), manifests.cron_job("nightly", spec={"suspend": True}, **uses), manifests.job("long", **uses)
    )

    ran = reconciler.rotate()

    assert (ran.status, ran.outcome, ran.verdict("Job/long")) == (0, "partial", ("skipped", "running-job")), ran
    assert (namespace.secret("s"), len(node.starts())) == ({"pw": b"two"}, 1)
    assert not [each for each in proxy.writes if "/batch/" in each.path or "/pods" in each.path]


def test_a_first_install_and_replayed_events_change_nothing(either, vault, namespace, node, proxy):
    either.enrol(namespace, through=proxy)
    vault.set_secret("db", "zero", created=long_ago() - 60)
    deploy_usual(vault, namespace)

    assert either.resync().outcome == "current"
    assert [each.path.rpartition("/")[2] for each in proxy.writes] == ["app"], "only the ledger is written"
    assert [either.event(vault.event("db")).outcome for _ in range(3)] == ["current"] * 3
    assert (len(node.starts("web")), rollouts(namespace)) == (2, 0)


def test_a_lost_ledger_restarts_nothing(either, vault, namespace, node):
    deploy_usual(vault, namespace)
    either.rotate()
    namespace.patch("SecretProviderClass", "app", {"metadata": {"annotations": None}})

    assert either.resync().status == 0
    assert (rollouts(namespace), node.values("web", "PW")) == (1, {"two"})


@pytest.mark.parametrize("seen_before", [False, True])
def test_a_new_version_of_the_same_value_restarts_nothing(either, vault, namespace, node, seen_before):
    deploy_usual(vault, namespace)
    if seen_before:
        either.resync()

    assert [either.rotate("db", "one").outcome for _ in range(2)] == ["current", "current"]
    assert rollouts(namespace) == 0
    assert (either.rotate("db", "two").outcome, node.values("web", "PW")) == ("done", {"two"})


def test_the_same_value_is_recognised_though_the_old_version_is_disabled(either, vault, namespace):
    deploy_usual(vault, namespace)
    next_second()
    either.rotate("db", "two")
    vault.disable("db")

    assert (either.rotate("db", "two").outcome, rollouts(namespace)) == ("current", 1)


def test_of_versions_from_one_second_the_last_wins(either, vault, namespace, node):
    deploy_usual(vault, namespace)
    moment = time.time()
    for value in ("two", "three", "four", "five"):
        vault.set_secret("db", value, created=moment)

    assert either.resync().outcome == "done"
    assert (node.values("web", "PW"), either.resync().outcome, rollouts(namespace)) == ({"five"}, "current", 1)


def test_use_is_tracked_by_key(reconciler, vault, namespace, node):
    vault.set_secret("db", "one", created=long_ago())
    vault.set_secret("api", "key", created=long_ago())
    readers = {
        "by-key": {"env": {"PW": "s/pw"}},
        "by-all": {"env_from": "s"},
        "by-item": {"secret_volumes": "s/pw"},
        "by-init": {"init_env": {"PW": "s/pw"}},
        "other-key": {"env": {"API": "s/api"}},
        "other-item": {"secret_volumes": "s/api"},
        "projected": {
            "pod_spec": {"volumes": [{"name": "all", "projected": {"sources": [{"secret": {"name": "s"}}]}}]},
            "container": {"volumeMounts": [{"name": "all", "mountPath": "/all"}]},
        },
    }
    namespace.deploy(
        app_class(vault, ["db", "api"], BOTH),
        manifests.deployment("keeper", mounts="app"),
        [manifests.deployment(name, **uses) for name, uses in readers.items()],
    )

    assert reconciler.rotate().outcome == "done"

    assert {name for name in readers if rollouts(namespace, name)} == set(readers) - {"other-key", "other-item"}
    assert node.values("by-key", "PW") == node.values("by-all", "pw") == {"two"}
    assert node.starts("by-init", container="init")[-1].env["PW"] == "two"


@pytest.mark.parametrize(("key_type", "form"), [("rsa", "pfx"), ("ec", "pfx"), ("rsa", "pem")])
def test_a_certificate_reaches_every_class_with_the_drivers_own_bytes(either, vault, namespace, node, key_type, form):
    def certificate(**options):
        vault.set_certificate("site", form=form, key_type=key_type, issuers=2, **options)

    def classes(suffix):
        tls = {f"tls{suffix}": {"tls.crt": "site", "tls.key": "site"}}
        parts = [{"objectName": "Site", "objectType": kind, "objectAlias": kind} for kind in ("cert", "key", "secret")]
        files = {f"parts{suffix}": {name: name for name in ("cert", "key", "secret", "secret.crt", "secret.key")}}
        return [
            manifests.provider_class(f"tls{suffix}", vault.name, ["site"], tls, secret_type="kubernetes.io/tls"),
            manifests.provider_class(f"parts{suffix}", vault.name, parts, files),
            manifests.deployment(f"web{suffix}", mounts=[f"tls{suffix}", f"parts{suffix}"]),
        ]

    certificate(created=long_ago())
    namespace.deploy(classes(""))
    old = wait_for(lambda: namespace.secret("parts") and namespace.secret("tls"))
    certificate()

    ran = either.event(vault.event("site", kind="certificate", schema="cloudevents"))

    assert (ran.outcome, rollouts(namespace)) == ("done", 1), ran
    namespace.deploy(classes("-by-driver"))
    assert old != namespace.secret("tls") == wait_for(lambda: namespace.secret("tls-by-driver"))
    assert namespace.secret("parts") == wait_for(lambda: namespace.secret("parts-by-driver"))


@pytest.mark.parametrize(("spoil", "reason"), [("delete", "object-missing"), ("disable", "object-disabled")])
def test_nothing_restarts_when_another_mounted_object_is_unusable(reconciler, vault, namespace, node, spoil, reason):
    vault.set_secret("db", "one", created=long_ago())
    vault.set_secret("old", "x", created=long_ago())
    namespace.deploy(app_class(vault, ["db", "old"]), web())
    getattr(vault, spoil)("old")

    ran = reconciler.rotate()

    assert (ran.status, ran.verdict("Deployment/web")) == (1, ("blocked", reason)), ran
    assert f"{vault.name}/old" in ran.result("Deployment/web")["message"]
    assert (namespace.secret("s"), len(node.starts()), rollouts(namespace)) == ({"pw": b"one"}, 2, 0)


def test_nothing_restarts_when_its_other_class_is_unusable(reconciler, vault, namespace):
    vault.set_secret("db", "one", created=long_ago())
    vault.set_secret("old", "x", created=long_ago())
    namespace.deploy(
        app_class(vault), manifests.provider_class("more", vault.name, ["old"]), web(mounts=["app", "more"])
    )
    vault.delete("old")

    assert reconciler.rotate().verdict("Deployment/web") == ("blocked", "object-missing")
    assert rollouts(namespace) == 0


def test_a_restart_for_one_class_first_refreshes_the_workloads_other_secrets(reconciler, vault, namespace, node):
    vault.set_secret("db", "one", created=long_ago())
    vault.set_secret("api", "old", created=long_ago())
    more = manifests.provider_class("more", vault.name, ["api"], {"t": {"api": "api"}})
    namespace.deploy(app_class(vault), more, web(mounts=["app", "more"], env={"PW": "s/pw", "API": "t/api"}))
    vault.set_secret("api", "new")

    assert reconciler.resync("--class", "app").outcome == "current"
    assert namespace.secret("t") == {"api": b"old"}
    assert reconciler.rotate().outcome == "done"
    assert reconciler.event(vault.event("api")).outcome == "current"
    assert (node.values("web", "PW"), node.values("web", "API"), rollouts(namespace)) == ({"two"}, {"new"}, 1)


def test_a_deleted_object_leaves_the_last_good_value(reconciler, vault, namespace):
    deploy_usual(vault, namespace)
    vault.delete("db")

    ran = reconciler.resync()

    assert ran.verdict("SecretProviderClass/app") == ("blocked", "object-missing")
    assert (namespace.secret("s"), rollouts(namespace)) == ({"pw": b"one"}, 0)


def test_a_value_that_cannot_be_decoded_changes_nothing_and_the_next_one_goes_out(either, vault, namespace, node):
    vault.set_secret("db", "6f6e65", created=long_ago())
    namespace.deploy(app_class(vault, [{"objectName": "db", "objectEncoding": "hex"}]), web())

    ran = either.rotate("db", "not hex")

    assert (ran.status, ran.verdict("Secret/s")[0]) == (1, "blocked"), ran
    assert (namespace.secret("s"), rollouts(namespace)) == ({"pw": b"one"}, 0)
    assert (either.rotate("db", "74776f").outcome, node.values("web", "PW")) == ("done", {"two"})


def test_a_key_follows_its_alias_and_a_dangling_name_is_an_error(reconciler, vault, namespace, node):
    vault.set_secret("db", "one", created=long_ago())
    aliased = [{"objectName": "db", "objectAlias": "DB_PW"}]
    namespace.deploy(app_class(vault, aliased, {"s": {"pw": "DB_PW"}}), web())
    assert (reconciler.rotate().outcome, node.values("web", "PW")) == ("done", {"two"})

    namespace.apply(app_class(vault, aliased, {"s": {"pw": "db"}}))
    ran = reconciler.rotate("db", "three")

    assert (ran.status, ran.verdict("Secret/s")) == (1, ("blocked", "class-invalid"))
    assert "Use its alias, DB_PW" in ran.result("Secret/s")["message"]
    assert (namespace.secret("s"), rollouts(namespace)) == ({"pw": b"two"}, 1)


def test_history_shifts_and_a_pinned_class_is_left_alone(either, vault, namespace, node):
    vault.set_secret("db", "zero", created=long_ago() - 60)
    pinned = vault.set_secret("db", "one", created=long_ago())
    namespace.deploy(
        app_class(vault, [{"objectName": "db", "objectVersionHistory": 2}], {"s": {"pw": "db/0", "last": "db/1"}}),
        manifests.provider_class(
            "pinned", vault.name, [{"objectName": "db", "objectVersion": pinned}], {"p": {"pw": "db"}}
        ),
        web(env={"PW": "s/pw", "LAST": "s/last"}),
        web(1, "frozen", mounts="pinned", env={"PW": "p/pw"}),
    )

    ran = either.rotate()

    assert (ran.outcome, ran.verdict("Deployment/frozen")) == ("done", ("current", "up-to-date")), ran
    assert (node.values("web", "PW"), node.values("web", "LAST")) == ({"two"}, {"one"})
    assert (namespace.secret("p"), rollouts(namespace, "frozen")) == ({"pw": b"one"}, 0)


def test_an_object_listed_pinned_and_latest_follows_both(either, vault, namespace, node):
    first = vault.set_secret("db", "one", created=long_ago())
    objects = ["db", {"objectName": "db", "objectAlias": "first", "objectVersion": first}]
    namespace.deploy(app_class(vault, objects, {"s": {"pw": "db", "first": "first"}}), web())

    assert either.rotate().outcome == "done"
    assert (namespace.secret("s"), node.values("web", "PW")) == ({"pw": b"two", "first": b"one"}, {"two"})
    assert (either.resync().outcome, rollouts(namespace)) == ("current", 1)


def test_a_class_that_nothing_uses_gets_no_secret(reconciler, vault, namespace, identity):
    vault.set_secret("db", "one", created=long_ago())
    namespace.apply(app_class(vault))

    assert reconciler.rotate().verdict("SecretProviderClass/app") == ("current", "unused")
    assert (namespace.list("Secret"), vault.requests_by(identity.object_id)) == ([], [])


def test_a_secret_without_the_drivers_label_is_refused(reconciler, vault, namespace):
    namespace.apply(manifests.secret("s", {"pw": "helm"}, labels={"app.kubernetes.io/managed-by": "Helm"}))
    deploy_usual(vault, namespace)

    ran = reconciler.rotate()

    assert (ran.status, ran.verdict("Secret/s")) == (1, ("blocked", "secret-not-managed"))
    assert (namespace.secret("s"), rollouts(namespace)) == ({"pw": b"helm"}, 0)


def test_two_classes_may_write_one_secret_only_if_they_agree(reconciler, vault, namespace, node):
    deploy_usual(vault, namespace)
    vault.set_secret("api", "key", created=long_ago())
    namespace.deploy(
        manifests.provider_class("twin", vault.name, ["db"], {"s": {"pw": "db"}}), web(1, "other", mounts="twin")
    )
    assert reconciler.rotate().outcome == "done"
    assert node.values("web", "PW") == node.values("other", "PW") == {"two"}

    namespace.apply(manifests.provider_class("twin", vault.name, ["api"], {"s": {"pw": "api"}}))
    for ran in (reconciler.rotate("db", "three"), reconciler.resync()):
        assert ran.verdict("Secret/s") == ("blocked", "secret-conflict")
        assert "app and twin" in ran.result("Secret/s")["message"]
    assert (namespace.secret("s"), rollouts(namespace)) == ({"pw": b"two"}, 1)


def test_a_rival_class_of_an_unlisted_vault_is_a_conflict_too(reconciler, vault, namespace):
    deploy_usual(vault, namespace)
    namespace.apply(manifests.provider_class("a-rival", "kv-unlisted", ["db"], {"s": {"pw": "db"}}))

    ran = reconciler.rotate()

    assert (ran.verdict("Deployment/web"), rollouts(namespace)) == (("blocked", "secret-conflict"), 0), ran


def test_an_immutable_secret_is_reported_and_its_readers_stay(reconciler, vault, namespace):
    deploy_usual(vault, namespace)
    namespace.patch("Secret", "s", {"immutable": True})

    ran = reconciler.rotate()

    assert (ran.status, ran.verdict("Deployment/web"), rollouts(namespace)) == (1, ("blocked", "cluster-error"), 0)
    assert "immutable" in ran.result("Secret/s")["message"]


def test_with_no_grant_and_no_probe_the_secret_is_blocked_and_its_readers_stay(reconciler, vault, namespace):
    deploy_usual(vault, namespace)
    reconciler.config["vaults"][0]["grants"] = [{"cluster": "*", "namespace": namespace.name, "objects": ["api-*"]}]
    reconciler.config["probe"] = {"enabled": False}

    ran = reconciler.rotate()

    assert ran.verdict("Secret/s") == ran.verdict("Deployment/web") == ("blocked", "no-grant")
    assert (ran.status, namespace.secret("s"), rollouts(namespace)) == (1, {"pw": b"one"}, 0)


def test_no_value_or_digest_of_one_is_left_anywhere(either, vault, namespace):
    deploy_usual(vault, namespace)
    marker = b"marker-7f3a91c2"
    version = vault.set_secret("db", marker.decode())

    ran = either.run("--verbose", "resync", "--output", "json")

    assert (ran.outcome, namespace.secret("s")) == ("done", {"pw": marker})
    objects = [each for kind in ("SecretProviderClass", "Deployment", "Pod", "Event") for each in namespace.list(kind)]
    everything = json.dumps([objects, namespace.get("Secret", "s")["metadata"]]) + ran.stdout + ran.stderr
    digests = [hashlib.new(name, marker).hexdigest()[:12] for name in ("md5", "sha1", "sha256")]
    assert version in everything
    assert [each for each in (marker.decode(), base64.b64encode(marker).decode(), *digests) if each in everything] == []


@pytest.mark.parametrize("polled", [False, True])
def test_a_subpath_mount_with_no_secret_restarts_once(either, vault, namespace, node, polled):
    vault.set_secret("db", "one", created=long_ago())
    namespace.deploy(manifests.provider_class("app", vault.name, ["db"]), web(env={}, sub_path="db"))
    next_second()
    vault.set_secret("db", "two")
    if polled:
        node.poll()

    with watching(namespace, "Secret") as secrets:
        assert [either.event(vault.event("db")).outcome for _ in range(2)] == ["done", "current"]

    assert ({each.files["/mnt/app/db"] for each in node.live("web")}, rollouts(namespace), secrets) == ({b"two"}, 1, [])


def test_a_broken_class_is_named_and_holds_back_no_other(reconciler, vault, namespace, node):
    deploy_usual(vault, namespace)
    foreign = manifests.provider_class("aws", vault.name, "not: [azure")
    foreign["spec"]["provider"] = "aws"
    namespace.apply(foreign, manifests.provider_class("broken", vault.name, "array:\n  - objectName: api\n"))

    by_event, by_resync = reconciler.rotate(), reconciler.resync()

    assert (by_event.status, by_event.verdict("SecretProviderClass/broken")) == (0, ("unknown", "class-invalid"))
    assert (by_resync.status, by_resync.verdict("SecretProviderClass/broken")) == (1, ("blocked", "class-invalid"))
    assert (node.values("web", "PW"), "aws" in by_resync.stdout) == ({"two"}, False)


def test_a_volume_that_overrides_the_classes_objects_is_followed(either, vault, namespace, node):
    vault.set_secret("db", "unused", created=long_ago())
    vault.set_secret("other", "one", created=long_ago())
    deployment = web()
    override = app_class(vault, [{"objectName": "other", "objectAlias": "db"}])["spec"]["parameters"]["objects"]
    deployment["spec"]["template"]["spec"]["volumes"][0]["csi"]["volumeAttributes"]["objects"] = override
    namespace.deploy(app_class(vault), deployment)
    vault.set_secret("other", "two")

    assert (either.resync().outcome, node.values("web", "PW")) == ("done", {"two"})


def test_a_version_that_the_vault_does_not_show_yet_is_looked_for_again(reconciler, vault, namespace, node, identity):
    deploy_usual(vault, namespace)
    vault.set_secret("db", "two", hidden_for=3600)
    vault.after(lambda request: request.user == identity.object_id, lambda _: vault.reveal("db"), skip=2)

    ran = reconciler.event(vault.event("db"))

    assert "does not show" in ran.stderr
    assert (ran.outcome, node.values("web", "PW")) == ("done", {"two"})


def test_where_evidence_does_not_decide_only_force_restarts(reconciler, vault, namespace, node):
    deploy_usual(vault, namespace, replicas=1)
    namespace.patch("Deployment", "web", {"metadata": {"annotations": {"kv-reconciler/restart": "false"}}})
    next_second()
    vault.set_secret("db", "two")
    next_second()
    namespace.deploy(web(1, "reader", mounts=()))
    next_second()
    node.poll()
    wait_for(lambda: namespace.secret("s") == {"pw": b"two"})

    ran = reconciler.resync()
    assert (ran.status, ran.verdict("Deployment/reader")) == (0, ("unknown", "no-evidence")), ran
    assert node.values("reader", "PW") == {"one"}

    forced = reconciler.resync("--force")
    assert forced.verdict("Deployment/reader") == ("verified", "restarted")
    assert forced.verdict("Deployment/web") == ("skipped", "opted-out")
    reconciler.resync("--force")
    assert (node.values("reader", "PW"), rollouts(namespace, "reader"), rollouts(namespace)) == ({"two"}, 1, 0)


def test_an_edit_by_hand_is_put_right_and_only_its_readers_restart(either, vault, namespace, node):
    deploy_usual(vault, namespace)
    either.resync()
    next_second()
    namespace.patch("Secret", "s", {"stringData": {"pw": "typo"}})
    namespace.deploy(web(1, "late", mounts=()))

    assert either.resync().outcome == "done"
    assert (node.values("late", "PW"), rollouts(namespace, "late"), rollouts(namespace)) == ({"one"}, 1, 0)


def test_an_update_keeps_the_secrets_owners_labels_and_other_fields(reconciler, vault, namespace):
    deploy_usual(vault, namespace)
    namespace.patch("Secret", "s", {"metadata": {"labels": {"team": "a"}, "annotations": {"note": "b"}}})
    owner = wait_for(lambda: namespace.get("Secret", "s")["metadata"].get("ownerReferences"))[0]

    with watching(namespace, "Secret") as history:
        reconciler.rotate()

    assert history
    for each in (each["metadata"] for each in history):
        assert (each["labels"]["team"], each["annotations"], owner in each["ownerReferences"]) == (
            "a",
            {"note": "b"},
            True,
        )


def test_a_pod_that_started_on_a_value_that_was_rolled_back_restarts(reconciler, vault, namespace, node):
    deploy_usual(vault, namespace)
    next_second()
    vault.set_secret("db", "bad")
    namespace.deploy(web(1, "unlucky", env={}))
    next_second()
    vault.set_secret("db", "one")
    node.poll()

    assert reconciler.resync().status == 0
    assert (rollouts(namespace, "unlucky"), rollouts(namespace)) == (1, 0)
    assert [each.files_at_start["/mnt/app/db"] for each in node.live("unlucky")] == [b"one"]


@pytest.mark.parametrize("edit", ["objectVersion", "objectEncoding", "objectAlias"])
def test_an_edit_that_a_pods_status_does_not_show_restarts_its_mounters_once(reconciler, vault, namespace, node, edit):
    first = vault.set_secret("db", "6f6e65", created=long_ago() - 60)
    second = vault.set_secret("db", "74776f", created=long_ago())
    entry = {"objectName": "db", "objectVersion": first}
    namespace.deploy(manifests.provider_class("app", vault.name, [entry]), web(1, env={}))
    reconciler.resync()
    next_second()
    value, files = {
        "objectVersion": (second, {"/mnt/app/db": b"74776f"}),
        "objectEncoding": ("hex", {"/mnt/app/db": b"one"}),
        "objectAlias": ("pw", {"/mnt/app/pw": b"6f6e65"}),
    }[edit]
    namespace.apply(manifests.provider_class("app", vault.name, [entry | {edit: value}]))
    wait_for(lambda: node.poll() or node.live("web")[0].files == files)

    assert [reconciler.resync().outcome for _ in range(2)] == ["done", "current"]
    assert ([each.files_at_start for each in node.live("web")], rollouts(namespace)) == ([files], 1)


def test_keys_added_by_hand_or_read_as_part_of_the_whole_secret_stay(reconciler, vault, namespace):
    vault.set_secret("db", "one", created=long_ago())
    both = {"pw": "db", "old": "db"}
    namespace.deploy(app_class(vault, secrets={"s": both, "t": both}), web(1, env_from="t"))
    namespace.patch("Secret", "s", {"stringData": {"ca.crt": "by hand"}})
    namespace.apply(app_class(vault, secrets={"s": {"pw": "db"}, "t": {"pw": "db"}}))

    assert reconciler.rotate().status == 0
    assert (set(namespace.secret("s")), set(namespace.secret("t"))) == ({"pw", "ca.crt"}, {"pw", "old"})


def test_a_tenants_odd_objects_hold_back_no_other(reconciler, vault, namespace, node):
    deploy_usual(vault, namespace)
    odd = manifests.rollout("odd", 0, mounts="app")
    odd["spec"]["template"]["spec"]["volumes"][0]["csi"]["volumeAttributes"]["usePodIdentity"] = False
    names = {"team/db": {"pw": "db"}, "100%": {"pw": "db"}}
    namespace.apply(
        odd, manifests.provider_class("odd", vault.name, ["db"], names), web(0, "idle", mounts="odd", env={})
    )

    ran = reconciler.rotate()

    assert ran.verdict("Secret/team/db") == ran.verdict("Secret/100%") == ("blocked", "class-invalid")
    assert node.values("web", "PW") == {"two"}


def test_a_secret_that_is_collected_with_its_last_replica_set_is_repaired(reconciler, vault, namespace, node):
    vault.set_secret("db", "one", created=long_ago())
    namespace.deploy(app_class(vault), web(spec={"revisionHistoryLimit": 0}))
    wait_for(lambda: namespace.get("Secret", "s")["metadata"].get("ownerReferences"))
    node.configure(owner_interval=3600)
    first = namespace.get("Secret", "s")["metadata"]["uid"]

    assert reconciler.rotate().status == 0
    wait_for(lambda: (namespace.find("Secret", "s") or {"metadata": {}})["metadata"].get("uid") != first)
    assert reconciler.resync().status == 0

    (replica_set,) = namespace.list("ReplicaSet")
    owners = [each["uid"] for each in namespace.get("Secret", "s")["metadata"]["ownerReferences"]]
    assert (namespace.secret("s"), owners) == ({"pw": b"two"}, [replica_set["metadata"]["uid"]])
    assert (node.values("web", "PW"), rollouts(namespace)) == ({"two"}, 1)
