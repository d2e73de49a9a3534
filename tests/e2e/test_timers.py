"""Heal, sweep, retention, and work that waits for a date."""

import json
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from sandbox import manifests
from tests.e2e.deployed import Deployed, call, holds
from tests.e2e.fencing import changes
from tests.e2e.harness import deploy_usual, long_ago, next_second, rollouts, verdict, wait_for_owners, web

CHART = Path(__file__).parent / "chart"


def test_heal_is_silent_until_a_release_adds_a_key(
    probing, vault, namespace, node, proxy, identity, make_host, storage
):
    for name in ("db", "api"):
        vault.set_secret(name, f"{name}-value", created=long_ago())
    release = ("upgrade", "--install", "app", CHART, "--wait", "--set", f"vault={vault.name}")
    namespace.helm(*release)
    wait_for_owners(namespace)
    namespace.apply(manifests.provider_class("unused", vault.name, ["db"], {"unused": {"pw": "db"}}))
    probing.enrol(namespace, through=proxy)
    app = Deployed(make_host(probing.settings), storage, vault)
    app.fire("heal")

    def activity():
        return len(vault.requests_by(identity.object_id)), len(changes(proxy)), len(app.runs())

    before, looks = activity(), len(proxy.requests)
    for _ in range(3):
        app.fire("heal")
    assert activity() == before
    assert len(proxy.requests) - looks == 3 * 2, "one list of classes and one of Secrets' metadata"

    app.host.fire_every("heal", 3)
    namespace.helm(*release, "--set", "keys={db,api}")
    namespace.wait_ready("web")
    assert (node.values("web", "API"), node.values("web", "DB")) == ({"api-value"}, {"db-value"})

    namespace.delete("Secret", "s")
    app.wait(lambda: namespace.secret("s") == {"db": b"db-value", "api": b"api-value"})
    app.wait(lambda: all(run.get("finished") for run in app.runs()))
    assert rollouts(namespace) == 1, "Helm's own"


def test_sweep_catches_dropped_events_and_is_cheap_when_idle(
    probing, vault, namespaces, nodes, proxies, identity, make_host, storage
):
    deploy_usual(vault, *namespaces, replicas=1)
    for namespace, proxy in zip(namespaces, proxies, strict=True):
        probing.enrol(namespace, through=proxy)
    app = Deployed(make_host(probing.settings), storage, vault)

    def sweep():
        """Its calls to the vault, and its writes to the clusters."""
        for service in (vault, *proxies):
            service.requests.clear()
        app.fire("sweep")
        calls = [each.path.rstrip("/") for each in vault.requests_by(identity.object_id)]
        # Other tests put their failures on a cluster's own page, and any pass that sees one there passes it on.
        return calls, [each for proxy in proxies for each in changes(proxy) if "whole.cluster" not in each.path]

    sweep()
    assert sweep() == (["/secrets"], [])
    assert app.latest()["outcome"] == "current"

    app.change("two")
    assert sweep()[0].count("/secrets") == 1
    assert [holds(*each) for each in zip(namespaces, nodes, strict=True)] == [({"two"}, 1)] * 3

    # A reading from the version's first seconds is not trusted, as a twin could follow unseen.
    app.wait(lambda: time.time() > vault.find("db").created + 3)
    sweep()
    assert sweep() == (["/secrets"], [])

    vault.disable("db")
    assert sweep()[1] == []
    assert "object-disabled" in app.reasons()


def test_sweep_removes_old_runs_and_adopts_abandoned_ones(reconciler, vault, namespace, node, make_host, storage):
    deploy_usual(vault, namespace, replicas=1)
    reconciler.config["runs"] = {"retention": "2h"}
    app = Deployed(make_host(reconciler.settings), storage, vault)

    def stored_run(hours_ago, **fields):
        started = time.time() - hours_ago * 3600
        run_id = f"{int(started * 1000)}-0123456789ab"
        request = {"trigger": "event", "scopes": [{}], "started": started}
        app.store("runs", run_id, json.dumps({"id": run_id, "request": request, "clusters": ["alpha"], **fields}))
        return run_id

    old, recent, abandoned = stored_run(3, finished=1), stored_run(1, finished=1), stored_run(0.5)
    app.store(f"run-{old}", "part", '{"cluster":"alpha","results":[]}')
    app.store("runs", "0000000000001-0123456789ab", "damaged")
    app.store("budget", "rollouts", "damaged")
    app.store(f"vault-{vault.name}", "secret.db", "{}", version=2)
    app.change("two")

    app.fire("sweep")

    assert [run["id"] for run in app.runs()][:-1] == [recent, abandoned]
    assert app.rows(f"run-{old}") == []
    assert app.host.request("GET", f"/api/runs/{old}").status_code == 404
    assert app.report(abandoned)["finished"]
    assert holds(namespace, node) == ({"two"}, 1)


@pytest.mark.long
def test_deferred_work_survives_a_restart_and_needs_no_second_event(
    reconciler, vault, namespace, node, make_host, storage
):
    deploy_usual(vault, namespace, replicas=1)
    vault.set_secret("dated", "one", created=long_ago())
    namespace.deploy(
        manifests.provider_class("dated", vault.name, ["dated"], {"dated": {"pw": "dated"}}),
        web(1, "dated", mounts="dated", env={"PW": "dated/pw"}),
    )
    app = Deployed(make_host(reconciler.settings), storage, vault)
    app.fire("sweep")
    opens = (int(time.time()) + 25) // 60 * 60 + 60
    window = "-".join(datetime.fromtimestamp(each, UTC).strftime("%H:%M") for each in (opens, opens + 3600))
    namespace.patch("Deployment", "web", {"metadata": {"annotations": {"kv-reconciler/window": window}}})

    app.deliver(app.change("two"))
    app.wait(lambda: verdict(app.latest(), "Deployment/web") == ("pending", "outside-window"))
    app.deliver(app.change("two", "dated", not_before=opens))
    app.wait(lambda: verdict(app.latest(), "Deployment/dated") == ("pending", "not-yet-active"))
    assert (app.latest()["outcome"], app.latest()["finished"]) == ("pending", None)
    assert namespace.secret("s") == namespace.secret("dated") == {"pw": b"one"}
    app.host.restart()
    app.host.wait_idle(240)

    for name in ("web", "dated"):
        assert holds(namespace, node, name) == ({"two"}, 1)
        assert node.live(name)[0].started_at >= opens
    assert [app.report(run["id"])["outcome"] for run in app.runs()[1:]] == ["done", "done"]


def test_a_heal_that_dies_after_the_secret_still_restarts(
    reconciler, vault, namespace, node, proxy, make_host, storage
):
    deploy_usual(vault, namespace, replicas=1)
    vault.set_secret("other", "two", created=long_ago())
    reconciler.enrol(namespace, through=proxy)
    app = Deployed(make_host(reconciler.settings), storage, vault)
    app.fire("heal")
    proxy.before(call("PATCH", "/deployments/web"), lambda _: app.host.kill(), drop=True)

    next_second()
    namespace.apply(manifests.provider_class("app", vault.name, ["other"], {"s": {"pw": "other"}}))
    assert app.host.fire("heal")
    app.wait(lambda: not app.host.pids)
    assert (namespace.secret("s"), holds(namespace, node)) == ({"pw": b"two"}, ({"one"}, 0))
    app.host.start()
    app.settle()

    assert holds(namespace, node) == ({"two"}, 1)
