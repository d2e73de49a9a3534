"""A bad day from its start to its end, on one deployed app."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from reconciler.config.moments import iso
from sandbox.azure.vault import READER, SECRETS_OFFICER
from sandbox.eso.operator import install
from sandbox.waiting import wait_for
from tests.e2e.custom_resources import apply
from tests.e2e.deployed import Deployed, call, holds
from tests.e2e.fencing import changes
from tests.e2e.harness import app_class, crash_before_ready, deploy_usual, long_ago, next_second, verdict, web
from tests.e2e.receivers import Receiver
from tests.e2e.test_http_api import checked


@pytest.fixture
def remote(reconciler):
    def remote(host, *arguments, key=None, stdin=None):
        env = {"KV_RECONCILER_KEY": key or host.master_key}
        return reconciler.run(*arguments, "--url", host.url, env=env, stdin=stdin)

    return remote


def test_a_leak_in_a_freeze_is_paused_rotated_verified_and_retired(
    reconciler, vault, namespace, node, proxy, tenant, make_host, storage, cleanup, remote
):
    deploy_usual(vault, namespace, replicas=1)
    namespace.deploy(web(1, "reports", mounts=(), annotations={"kv-reconciler/restart": "false"}))
    reconciler.enrol(namespace, through=proxy)
    hook, topic = (cleanup.enter_context(Receiver(tenant, kind)) for kind in ("webhook", "eventgrid"))
    reconciler.config |= {
        "settle": "1h",
        "freezes": [{"from": iso(long_ago()), "until": iso(time.time() + 30 * 86400), "reason": "year end"}],
        "notifications": [hook.entry, topic.entry | {"events": ["retired"]}],
    }
    host = make_host(reconciler.settings | hook.env)
    app, label, leaked = Deployed(host, storage, vault), f"{vault.name}/db", vault.find("db").version
    emergency = ("resync", "--object", label, "--emergency", "--reason", "in a build log", "-o", "json")

    def verify(*arguments):
        return remote(host, "verify", label, "-o", "json", *arguments, key=host.function_key)

    def holders(ran):
        return ran.status, sorted(each["name"] for each in ran.report["holders"])

    assert remote(host, "resync").status == 0
    app.change("two")
    assert holders(verify()) == (3, ["reports", "s", "web"])
    assert [remote(host, *each, key=host.function_key).status for each in (emergency, ("pause", "--reason", "x"))] == [
        2,
        2,
    ]

    # The pause comes while the emergency's pass is reading the cluster.
    def pause(_):
        assert host.request("POST", "/api/pause", key=host.master_key, json={"reason": "wait for legal"}).ok

    with ThreadPoolExecutor() as pool:

        def pause_meanwhile(request):
            pool.submit(pause, request)
            wait_for(lambda: "wait for legal" in str(app.rows("pauses")))

        proxy.before(call("GET", "/secrets"), pause_meanwhile)
        written = len(changes(proxy))
        paused = remote(host, *emergency)
    assert (paused.status, paused.verdict("Deployment/web")) == (1, ("pending", "reconciler-paused")), paused

    host.wait_idle()
    storage.wipe_tables()
    namespace.delete("Secret", "s")
    app.fire("heal")
    top = remote(host, "status").stdout.splitlines()[:2]
    assert top[0].startswith("PAUSED: the master key paused the whole fleet") and top[1].endswith(": year end")
    assert (changes(proxy)[written:], holds(namespace, node)) == ([], ({"one"}, 0))

    assert "exactly that place" in remote(host, "resume", "--namespace", namespace.name).stderr
    done = checked(host, "POST", "/resume", 200, key=host.master_key).json()
    wait_for(lambda: namespace.secret("s") == {"pw": b"two"})
    wait_for(lambda: [each for each in app.report(done["run"])["results"] if each["name"] == "web"])
    assert (done["pauses"], verdict(app.report(done["run"]), "Deployment/web")) == ([], ("pending", "frozen"))

    rotated = remote(host, *emergency)
    assert (rotated.outcome, holds(namespace, node)) == ("partial", ({"two"}, 1)), rotated
    assert "opted out" in rotated.result("Deployment/reports")["message"]
    vault.disable("db", leaked)
    assert holders(verify("--not-version", leaked[:8])) == (3, ["reports"])
    proxy.down()
    assert (verify().status, topic.messages) == (1, [])
    proxy.up()

    namespace.kubectl("rollout", "restart", "deployment/reports")
    clear = verify("--not-version", leaked[:8], "--wait")
    assert (holders(clear), clear.report["other_value"], node.values("reports", "PW")) == ((0, []), [leaked], {"two"})
    checked(host, "GET", "/verify", 200, params={"object": label})
    assert "outside Kubernetes" in reconciler.run("verify", label).stdout
    missing = remote(host, "verify", f"{label}b")
    assert (missing.status, "Did you mean db?" in missing.stderr) == (2, True)

    # Nobody can search for copies of a version that is disabled.
    remote(host, "resync", "--object", label)
    wait_for(lambda: "A disabled version cannot be read" in str(app.rows("retirements")))
    assert topic.messages == []
    vault.enable("db", leaked)
    remote(host, "resync", "--object", label)
    for _ in range(2):
        assert host.fire("sweep")
        wait_for(lambda: topic.messages and app.latest()["finished"])
    ((event,),) = topic.messages
    assert (event["type"], event["subject"]) == ("KeyVaultReconciler.Retired", f"objects/{label}")
    assert event["data"]["retired"]["versions"] == [leaked]
    told = [(each["events"][0], each["reason"]) for each in hook.messages]
    assert {("paused", "wait for legal"), ("resumed", ""), ("emergency", "in a build log")} <= set(told)
    history = remote(host, "history", "--object", "db", "--since", "1h", "--outcome", "partial").stdout
    assert f"Restarted Deployment web in alpha/{namespace.name} at " in history
    assert f"{label} {vault.find('db').version[:8]}" in history
    assert "by the master key" in history and "Reason: in a build log" in history


def test_a_rollback_lifts_a_halt_and_restarts_only_what_left_the_value(reconciler, vault, two_sites, identity):
    namespaces, nodes = zip(*two_sites, strict=True)
    good = vault.set_secret("db", "one", "text/plain", created=long_ago(), tags={"owner": "shop"})
    for wave, namespace in enumerate(namespaces, 1):
        reconciler.enrol(namespace, wave=wave)
        namespace.deploy(app_class(vault), web(1))
    vault.set_certificate("tls")
    vault.set_key("signing")
    label, first = f"{vault.name}/db", namespaces[0].cluster.name
    assert reconciler.resync().status == 0
    crash_before_ready(nodes[0], "bad")
    halted = reconciler.rotate("db", "bad")
    assert f"kv-reconciler rollback {label}" in halted.result("Deployment/web", namespaces[1].cluster.name)["message"]

    def rollback(name, *arguments, stdin=None):
        return reconciler.run("rollback", f"{vault.name}/{name}", "--reason", "it crashes", *arguments, stdin=stdin)

    next_second()
    refused = [rollback("tls"), rollback("signing"), rollback("db", "--to", vault.find("db").version[:8])]
    assert [each.status for each in refused] == [2, 2, 2]
    assert all("objectVersion" in each.stderr for each in refused[:2])
    declined, unentitled = rollback("db", stdin="n\n"), rollback("db", "--yes")
    assert (declined.status, unentitled.status, vault.value("db")) == (1, 1, "bad")
    assert good in declined.stderr and "1 workload will restart" in declined.stderr and first in declined.stderr
    assert "Secrets Officer" in unentitled.stderr

    vault.grant(identity.object_id, READER, SECRETS_OFFICER)
    done = rollback("db", "--output", "json", "--yes")

    restored = vault.find("db")
    assert (done.status, restored.version != good, restored.tags) == (0, True, {"owner": "shop"}), done
    assert restored.content == vault.find("db", good).content
    assert [holds(*each) for each in two_sites] == [({"one"}, 2), ({"one"}, 0)]

    next_second()
    again = rollback("db", "--yes")
    assert (again.status, "rolled back before" in again.stderr, vault.find("db")) == (2, True, restored), again
    named = rollback("db", "--to", again.stderr.split()[-1], stdin="n\n")
    assert "rolled back before" in named.stderr and "Write it as a new version?" in named.stderr


def test_verify_names_what_it_does_not_track(reconciler, vault, namespace, cluster, make_namespace):
    deploy_usual(vault, namespace, replicas=1)
    outside, _ = make_namespace(cluster)
    outside.apply(app_class(vault))
    install(cluster)
    stores = {"here": {"azurekv": {"vaultUrl": vault.url}}, "aws": {"aws": {}}}
    wanted = {"ours": ("here", "secret/DB/0a1b"), "other-store": ("aws", "db"), "other-key": ("here", "api")}
    documents = [("SecretStore", name, {"provider": provider}) for name, provider in stores.items()]
    for name, (store, key) in wanted.items():
        spec = {"secretStoreRef": {"name": store}, "data": [{"remoteRef": {"key": key}}]}
        documents.append(("ExternalSecret", name, spec | {"target": {"manifest": {"kind": "ConfigMap"}}}))
    for each in documents:
        apply(namespace, "external-secrets.io/v1", *each)
    assert reconciler.resync("--force").status == 0

    held, waived = (
        reconciler.run("verify", f"{vault.name}/db", "-o", "json", *more)
        for more in ((), ["--ignore-untracked", "--except", f"{cluster.name}/{outside.name}"])
    )

    assert {(each["kind"], each["namespace"], each["name"]) for each in held.report["untracked"]} == {
        ("ExternalSecret", namespace.name, "ours"),
        ("SecretProviderClass", outside.name, "app"),
    }
    assert (held.status, waived.status, waived.report["waived"]) == (1, 0, ["ignore-untracked", "except"])
