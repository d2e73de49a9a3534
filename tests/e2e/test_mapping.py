"""From a vault object to a file, to a Secret's key, to the workloads that use it."""

import pytest

from sandbox import manifests
from sandbox.waiting import wait_for
from tests.e2e.harness import app_class, deploy_usual, long_ago, next_second, rollouts, watching, web

BOTH = {"s": {"pw": "db", "api": "api"}}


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


def test_a_volume_that_overrides_the_classes_objects_is_followed(either, vault, namespace, node):
    vault.set_secret("db", "unused", created=long_ago())
    vault.set_secret("other", "one", created=long_ago())
    deployment = web()
    override = app_class(vault, [{"objectName": "other", "objectAlias": "db"}])["spec"]["parameters"]["objects"]
    deployment["spec"]["template"]["spec"]["volumes"][0]["csi"]["volumeAttributes"]["objects"] = override
    namespace.deploy(app_class(vault), deployment)
    vault.set_secret("other", "two")

    assert (either.resync().outcome, node.values("web", "PW")) == ("done", {"two"})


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
