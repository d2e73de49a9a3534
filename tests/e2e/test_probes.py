"""The probe source: Key Vault itself decides what a namespace may have. See also tests/simulator/test_probes.py."""

import threading

import pytest

from sandbox import manifests
from sandbox.waiting import wait_for
from tests.e2e.harness import app_class, deploy_usual, long_ago, rollouts, watching, web

MANAGED = {"secrets-store.csi.k8s.io/managed": "true"}
KINDS = ("Pod", "Secret", "SecretProviderClass", "SecretProviderClassPodStatus")


def leftovers(namespace):
    return [
        (kind, each["metadata"]["name"])
        for kind in KINDS
        for each in namespace.list(kind)
        if "probe" in each["metadata"]["name"]
    ]


def probe_pods(proxy):
    return [each.json() for each in proxy.writes if each.method == "POST" and each.path.endswith("/pods")]


@pytest.fixture(autouse=True)
def through_proxy(reconciler, namespace, proxy):
    reconciler.enrol(namespace, through=proxy)


def test_a_rotation_works_with_reader_rights_alone_and_leaves_nothing(probing, vault, namespace, node, identity, proxy):
    namespace.cluster.patch(
        "Namespace", namespace.name, {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
    )
    secure = {
        "pod_spec": {"securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}},
        "container": {"securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}},
    }
    vault.set_secret("db", "one", created=long_ago())
    namespace.deploy(app_class(vault), web(**secure), web(1, "api", **secure))
    probing.config["probe"] = {"timeout": "45s"}
    node.refuse_image("*pause*")

    assert probing.rotate().outcome == "done"

    assert node.values("web", "PW") == node.values("api", "PW") == {"two"}
    assert all(each.path.endswith("/versions") for each in vault.requests_by(identity.object_id))
    (pod,) = probe_pods(proxy)
    assert (pod["spec"]["automountServiceAccountToken"], pod["spec"]["activeDeadlineSeconds"]) == (False, 45)
    assert set(pod["spec"]["containers"][0]["resources"]["limits"]) == {"cpu", "memory"}
    removed = [each.path.split("/")[-2] for each in proxy.writes if each.method == "DELETE"]
    assert removed == ["pods", "secretproviderclasspodstatuses", "secrets", "secretproviderclasses"]
    assert leftovers(namespace) == []
    probing.resync()
    assert len(probe_pods(proxy)) == 1, "an idle pass starts no probe"


def test_the_probe_takes_the_workloads_identity_and_placement_and_none_of_its_marks(
    probing, vault, namespace, node, proxy
):
    vault.set_secret("db", "one", created=long_ago())
    vault.revoke(f"*/{namespace.name}/*")
    vault.grant("the-client")
    placement = {
        "nodeSelector": {"kubernetes.io/hostname": "node-1"},
        "tolerations": [{"key": "pool", "operator": "Exists"}],
    }
    marks = {"argocd.argoproj.io/instance": "shop", "replicator.v1.mittwald.de/replicate-to": "all"}
    provider = app_class(vault, annotations=marks)
    provider["spec"]["secretObjects"][0] |= {"annotations": marks, "labels": marks}
    namespace.deploy(
        manifests.service_account("shop"),
        manifests.secret("login", {"clientid": "the-client", "clientsecret": "x"}),
        provider,
        web(service_account="shop", node_publish_secret="login", pod_spec=placement, pod_annotations=marks),
    )

    with watching(namespace, "Pod") as pods, watching(namespace, "Secret") as secrets:
        assert (probing.rotate().outcome, node.values("web", "PW")) == ("done", {"two"})

    (pod,) = probe_pods(proxy)
    assert (pod["spec"]["serviceAccountName"], {key: pod["spec"][key] for key in placement}) == ("shop", placement)
    assert pod["metadata"]["labels"]["sidecar.istio.io/inject"] == "false"
    copies = [each.json() for each in proxy.writes if each.method == "POST" and each.path.endswith("classes")]
    ours = [each for each in (*pods, *secrets, *copies) if "probe" in each["metadata"]["name"]]
    assert {each["kind"] for each in ours} == {"Pod", "Secret", "SecretProviderClass"}
    for each in ours:
        assert not {"app", *marks} & {*each["metadata"].get("labels", {}), *each["metadata"].get("annotations", {})}
        assert "ReplicaSet" not in [owner["kind"] for owner in each["metadata"].get("ownerReferences", [])]


def test_a_tenant_who_names_another_teams_vault_gets_nothing(reconciler, vault, namespace, cluster, make_namespace):
    deploy_usual(vault, namespace, replicas=1)
    reconciler.config["vaults"][0]["grants"] = [{"cluster": "*", "namespace": namespace.name}]
    for mounts in ("app", ()):
        tenant, _ = make_namespace(cluster)
        reconciler.enrol(tenant)
        tenant.apply(app_class(vault), manifests.secret("s", {"pw": "bait"}, labels=MANAGED), web(1, mounts=mounts))

        with watching(tenant, "Secret") as secrets:
            ran = reconciler.rotate("db", f"new-{len(mounts)}")

        (result,) = (
            each for each in ran.report["results"] if (each["namespace"], each["kind"]) == (tenant.name, "Secret")
        )
        assert (result["state"], result["reason"]) == ("blocked", "probe-failed" if mounts else "no-grant")
        assert (tenant.secret("s"), secrets, leftovers(tenant)) == ({"pw": b"bait"}, [], [])
        assert namespace.secret("s") == {"pw": f"new-{len(mounts)}".encode()}


def test_access_withdrawn_before_the_rotation_gets_nothing_until_it_is_back(probing, vault, namespace, node):
    deploy_usual(vault, namespace)
    vault.revoke(f"*/{namespace.name}/*")

    ran = probing.rotate()

    assert (ran.status, ran.verdict("Secret/s"), ran.verdict("Deployment/web")) == (
        1,
        *[("blocked", "probe-failed")] * 2,
    )
    assert "403" in ran.result("Secret/s")["message"]
    assert (namespace.secret("s"), len(node.starts("web")), leftovers(namespace)) == ({"pw": b"one"}, 2, [])
    assert probing.resync("--dry-run").verdict("Secret/s") == ("blocked", "probe-failed")
    status = probing.run("status", "--output", "json")
    assert (status.status, status.verdict("Deployment/web")) == (1, ("blocked", "probe-failed")), status
    vault.grant(f"*/{namespace.name}/*")
    assert (probing.resync().outcome, node.values("web", "PW")) == ("done", {"two"})


def test_even_under_a_grant_a_daemon_set_is_probed(reconciler, vault, namespace, node):
    vault.set_secret("db", "one", created=long_ago())
    namespace.deploy(app_class(vault), manifests.daemon_set("web", mounts="app", env={"PW": "s/pw"}))
    running = node.live("web")
    vault.revoke(f"*/{namespace.name}/*")

    ran = reconciler.rotate()

    assert ran.verdict("DaemonSet/web") == ("blocked", "probe-failed"), ran
    assert (namespace.secret("s"), node.live("web")) == ({"pw": b"one"}, running)


def test_a_probe_that_a_quota_refuses_gives_the_clusters_reason(probing, vault, namespace):
    deploy_usual(vault, namespace)
    namespace.apply(
        {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "full"}, "spec": {"hard": {"pods": "2"}}}
    )
    wait_for(lambda: namespace.get("ResourceQuota", "full").get("status", {}).get("used"))

    ran = probing.rotate()

    assert ran.verdict("Deployment/web") == ("blocked", "probe-refused")
    assert "exceeded quota: full" in ran.result("Secret/s")["message"]
    assert (namespace.secret("s"), rollouts(namespace), leftovers(namespace)) == ({"pw": b"one"}, 0, [])


def test_a_driver_that_syncs_no_secrets_is_named(probing, vault, namespace, node):
    deploy_usual(vault, namespace, replicas=1)
    node.configure(sync_secrets=False)
    probing.config["probe"] = {"timeout": "3s"}

    ran = probing.rotate()

    assert (ran.verdict("Secret/s"), leftovers(namespace)) == (("blocked", "probe-timed-out"), [])
    assert "syncSecret.enabled" in ran.result("Secret/s")["message"]


def test_a_slow_probe_is_collected_by_a_later_pass(probing, vault, namespace, node, proxy):
    deploy_usual(vault, namespace, replicas=1)
    node.configure(sync_delay=7)

    ran = probing.rotate()

    assert "A probe is checking" in ran.stderr or "about to be written" in ran.stderr
    assert (ran.outcome, node.values("web", "PW"), leftovers(namespace)) == ("done", {"two"}, [])
    assert len([each for each in proxy.writes if each.path.endswith("/pods") and each.status == 201]) == 1


def test_a_probe_that_was_abandoned_is_removed_and_never_taken_for_a_users_class(
    probing, vault, namespace, proxy, monkeypatch
):
    deploy_usual(vault, namespace, replicas=1)
    proxy.fail(403, lambda request: request.method == "DELETE")
    probing.rotate()
    proxy.recover()
    assert len(leftovers(namespace)) == 4
    probing.config["probe"] = {"timeout": "1s"}
    monkeypatch.setattr("reconciler.engine.fetch._LEFTOVER_AFTER", 0)

    assert "probe-" not in probing.resync("--dry-run").stdout
    wait_for(lambda: probing.resync("--object", "unrelated") and not leftovers(namespace))


def test_the_number_of_probes_at_once_is_bounded(probing, vault, namespace, node, proxy):
    vault.set_secret("db", "one", created=long_ago())
    names = [f"app-{number}" for number in range(4)]
    namespace.deploy(
        [manifests.provider_class(name, vault.name, ["db"], {name: {"pw": "db"}}) for name in names],
        [web(1, name, mounts=name, env={"PW": f"{name}/pw"}) for name in names],
    )
    probing.config["probe"] = {"max_concurrent": 2}
    node.configure(sync_delay=0.5)
    counts, lock = [0], threading.Lock()

    def count(request):
        with lock:
            counts.append(counts[-1] + (1 if request.method == "POST" else -1))

    proxy.before(lambda request: request.is_write and "/pods" in request.path, count, times=None)

    assert probing.rotate().outcome == "done"
    assert (max(counts), [node.values(name, "PW") for name in names]) == (2, [{"two"}] * 4)


def test_a_namespace_whose_probes_fail_or_are_faked_holds_back_no_other(
    probing, vault, namespace, node, proxy, cluster, make_namespace
):
    other, _ = make_namespace(cluster)
    vault.grant(f"*/{other.name}/*")
    probing.enrol(other)
    deploy_usual(vault, namespace, other, replicas=1)
    for number in range(5):
        fake = manifests.provider_class(f"fake-{number}", "kv-unlisted", ["x"])
        fake["metadata"]["labels"] = {"kv-reconciler/probe": "true"}
        other.apply(fake)
    proxy.fail(500, lambda request: request.is_write and request.path.endswith(f"/{other.name}/pods"))

    ran = probing.rotate(timeout=12)

    assert (ran.status, other.secret("s"), rollouts(namespace)) == (1, {"pw": b"one"}, 1), ran
    wait_for(lambda: node.values("web", "PW") == {"two"})
