"""Where a change would do harm, nothing changes, and the result says why."""

from sandbox import manifests
from tests.e2e.harness import app_class, deploy_usual, long_ago, rollouts, web


def test_nothing_restarts_when_another_mounted_object_is_deleted(reconciler, vault, namespace, node):
    vault.set_secret("db", "one", created=long_ago())
    vault.set_secret("old", "x", created=long_ago())
    namespace.deploy(app_class(vault, ["db", "old"]), web())
    vault.delete("old")

    ran = reconciler.rotate()

    assert (ran.status, ran.verdict("Deployment/web")) == (1, ("blocked", "object-missing")), ran
    assert f"{vault.name}/old" in ran.result("Deployment/web")["message"]
    assert (namespace.secret("s"), len(node.starts()), rollouts(namespace)) == ({"pw": b"one"}, 2, 0)


def test_a_value_that_cannot_be_decoded_changes_nothing_and_the_next_one_goes_out(either, vault, namespace, node):
    vault.set_secret("db", "6f6e65", created=long_ago())
    namespace.deploy(app_class(vault, [{"objectName": "db", "objectEncoding": "hex"}]), web(1))

    ran = either.rotate("db", "not hex")

    assert (ran.status, ran.verdict("Secret/s")[0]) == (1, "blocked"), ran
    assert (namespace.secret("s"), rollouts(namespace)) == ({"pw": b"one"}, 0)
    assert (either.rotate("db", "74776f").outcome, node.values("web", "PW")) == ("done", {"two"})


def test_an_immutable_secret_is_reported_and_its_readers_stay(reconciler, vault, namespace):
    deploy_usual(vault, namespace, replicas=1)
    namespace.patch("Secret", "s", {"immutable": True})

    ran = reconciler.rotate()

    assert (ran.status, ran.verdict("Deployment/web"), rollouts(namespace)) == (1, ("blocked", "cluster-error"), 0)
    assert "immutable" in ran.result("Secret/s")["message"]


def test_a_broken_class_is_named_and_holds_back_no_other(reconciler, vault, namespace, node):
    deploy_usual(vault, namespace, replicas=1)
    foreign = manifests.provider_class("aws", vault.name, "not: [azure")
    foreign["spec"]["provider"] = "aws"
    namespace.apply(foreign, manifests.provider_class("broken", vault.name, "array:\n  - objectName: api\n"))

    by_event, by_resync = reconciler.rotate(), reconciler.resync()

    assert (by_event.status, by_event.verdict("SecretProviderClass/broken")) == (0, ("unknown", "class-invalid"))
    assert (by_resync.status, by_resync.verdict("SecretProviderClass/broken")) == (1, ("blocked", "class-invalid"))
    assert (node.values("web", "PW"), "aws" in by_resync.stdout) == ({"two"}, False)


def test_a_tenants_odd_objects_hold_back_no_other(reconciler, vault, namespace, node):
    deploy_usual(vault, namespace, replicas=1)
    odd = manifests.rollout("odd", 0, mounts="app")
    odd["spec"]["template"]["spec"]["volumes"][0]["csi"]["volumeAttributes"]["usePodIdentity"] = False
    names = {"team/db": {"pw": "db"}, "100%": {"pw": "db"}}
    namespace.apply(
        odd, manifests.provider_class("odd", vault.name, ["db"], names), web(0, "idle", mounts="odd", env={})
    )

    ran = reconciler.rotate()

    assert ran.verdict("Secret/team/db") == ran.verdict("Secret/100%") == ("blocked", "class-invalid")
    assert node.values("web", "PW") == {"two"}
