"""Histories that hide what a container was given. None may pass for current, or cost a fresh pod a restart."""

import pytest

from sandbox.waiting import wait_for
from tests.e2e.harness import (
    app_class,
    deploy_usual,
    long_ago,
    next_second,
    outlast_the_clock_margin,
    rollouts,
    web,
    window_in,
)


@pytest.fixture(autouse=True)
def usual(vault, namespace):
    deploy_usual(vault, namespace, replicas=1)


def test_a_reader_that_started_on_a_value_that_polling_took_back(reconciler, vault, namespace, node):
    assert reconciler.resync().outcome == "current"
    next_second()
    vault.set_secret("db", "bad")
    node.poll()
    wait_for(lambda: namespace.secret("s") == {"pw": b"bad"})
    namespace.deploy(web(1, "reader", mounts=()))
    next_second()
    vault.set_secret("db", "one")
    node.poll()
    wait_for(lambda: namespace.secret("s") == {"pw": b"one"})

    assert reconciler.event(vault.event("db")).verdict("Deployment/reader") == ("unknown", "no-evidence")
    assert (reconciler.resync("--force").status, node.values("reader", "PW")) == (0, {"one"})


@pytest.mark.node(driver="1.6")
def test_a_reader_that_started_on_a_hand_edit_that_the_driver_undid(reconciler, namespace, node):
    assert reconciler.rotate().outcome == "done"
    # A reader that starts within the margin of our write is restarted for that reason alone.
    outlast_the_clock_margin()
    namespace.patch("Secret", "s", {"stringData": {"pw": "by-hand"}})
    namespace.deploy(web(1, "reader", mounts=()))
    node.sync()
    wait_for(lambda: namespace.secret("s") == {"pw": b"two"})
    assert node.values("reader", "PW") == {"by-hand"}

    ran = reconciler.resync()

    assert node.values("reader", "PW") == {"two"} or ran.verdict("Deployment/reader")[0] == "unknown", ran


def test_a_deferred_reader_whose_class_is_made_again_as_helm_does_a_hook(reconciler, vault, namespace, node):
    vault.set_secret("db2", "other", created=long_ago())
    namespace.deploy(web(1, "reader", mounts=(), annotations={"kv-reconciler/window": window_in(5)}))
    moved = app_class(vault, ["db2"], {"s": {"pw": "db2"}})
    next_second()
    namespace.apply(moved)
    assert reconciler.resync().verdict("Deployment/reader") == ("pending", "outside-window")
    next_second()
    namespace.kubectl("delete", "secretproviderclass", "app")
    namespace.apply(moved)

    assert reconciler.resync("--now").verdict("Deployment/reader") == ("unknown", "no-evidence")
    assert node.values("reader", "PW") == {"one"}


def test_a_pod_that_waited_for_the_class_to_be_put_right_is_fresh(reconciler, vault, namespace, node):
    vault.set_secret("api", "key", created=long_ago())
    reconciler.resync()
    vault.disable("api")
    namespace.apply(app_class(vault, ["db", "typo"]), web(1, image="example.invalid/app:2"))
    wait_for(lambda: "ContainerCreating" in namespace.waiting_reasons("web"))
    next_second()
    namespace.apply(app_class(vault, ["db", "api"]))
    # The real kubelet backs off for up to two minutes.
    outlast_the_clock_margin()
    vault.set_secret("api", "key")
    namespace.wait_ready("web")

    assert (reconciler.resync().status, rollouts(namespace)) == (0, 1)
    assert [each.files_at_start["/mnt/app/api"] for each in node.live("web")] == [b"key"]


def test_a_rollback_of_the_class_replaces_a_pod_that_has_the_earlier_stamp(reconciler, vault, namespace, node):
    vault.set_secret("db2", "bad", created=long_ago())
    assert reconciler.rotate().outcome == "done"
    (old,) = node.live("web")
    node.crash_when(lambda run: run.holds("bad") and run.pod != old.pod)
    namespace.apply(app_class(vault, ["db2"], {"s": {"pw": "db2"}}))
    assert reconciler.resync().verdict("Deployment/web") == ("failed", "crash-loop")
    assert node.restart_container(old).holds("bad")
    next_second()
    namespace.apply(app_class(vault))

    assert (reconciler.resync().outcome, node.values("web", "PW")) == ("done", {"two"})
