import base64
import json
import sys
import time

import pytest
import yaml
from urllib3.exceptions import InsecureRequestWarning

from reconciler.config.moments import iso
from reconciler.kube.api import MERGE_PATCH, Kube
from reconciler.kube.cluster import Cluster
from reconciler.kube.kubeconfig import from_kubeconfig
from reconciler.model import names
from reconciler.model.cluster import Kind
from reconciler.model.errors import InputError, PermanentError, TemporaryError
from reconciler.rehearse.namespace import Namespace
from reconciler.runtime.clock import Clock
from sandbox import manifests
from sandbox.azure.identity import AKS_AUDIENCE
from sandbox.waiting import wait_for

EXEC_VERSION = "client.authentication.k8s.io/v1"


def connect(path):
    return Kube("one", lambda: from_kubeconfig(str(path), None), lambda: None, Clock())


def test_a_refused_list_of_all_secrets_falls_back_to_namespaces(proxy, cluster, namespace_name, cleanup):
    namespace = cluster.create_namespace(namespace_name)
    cleanup.callback(namespace.remove)
    metadata = {"name": "synced", "labels": {names.MANAGED_LABEL: "true"}}
    namespace.apply({"apiVersion": "v1", "kind": "Secret", "metadata": metadata})
    namespace.apply(manifests.provider_class("app", "kv-any", ["db"], {"synced": {"password": "db"}}))
    refusal = proxy.fail(403, lambda request: request.path == "/api/v1/secrets")
    reader = Cluster(connect(proxy.kubeconfig()), None)
    many = [namespace.name, *(f"other-{number}" for number in range(12))]

    for scope in (many, None):
        assert (namespace.name, "synced") in {(each.namespace, each.name) for each in reader.secret_metadata(scope)}
    assert refusal.hits == 2

    proxy.fail(403, lambda request: request.path.endswith(f"{namespace.name}/secrets"))
    with pytest.raises(PermanentError):
        reader.secret_metadata(many)


def test_only_its_owners_new_template_counts_as_a_release(proxy, cluster, namespace_name, cleanup):
    namespace = cluster.create_namespace(namespace_name)
    cleanup.callback(namespace.remove)
    namespace.apply(manifests.deployment("web", 1))
    kube = connect(proxy.kubeconfig())
    at = f"/apis/apps/v1/namespaces/{namespace.name}/deployments/web"

    def seen():
        return Cluster(kube, None).workloads([namespace.name])[namespace.name][0]

    def after(spec):
        kube.send("PATCH", at, dict, {"spec": spec}, content_type=MERGE_PATCH)
        return seen().release

    def annotated(name):
        return after({"template": {"metadata": {"annotations": {name: "new"}}}})

    wait_for(lambda: seen().pods)
    first = seen().pods[0].release

    assert after({"revisionHistoryLimit": 5}) == annotated(names.REVISION) == first
    assert not set(annotated("checksum/config")) <= set(first)


def test_a_rehearsals_deployment_stays_until_its_pod_has_gone(proxy, cluster, namespace_name, cleanup):
    namespace = cluster.create_namespace(namespace_name)
    cleanup.callback(namespace.remove)
    deployment = manifests.deployment("web", 1)
    deployment["spec"]["template"]["metadata"]["finalizers"] = ["example.com/slow"]
    namespace.apply(deployment)
    wait_for(lambda: namespace.list("Pod"))
    kube = connect(proxy.kubeconfig())

    Namespace(kube, namespace.name, "web").delete(Kind.DEPLOYMENT)

    wait_for(lambda: "deletionTimestamp" in namespace.list("Pod")[0]["metadata"])
    staying = len(namespace.list("Deployment"))
    at = f"/api/v1/namespaces/{namespace.name}/pods/{namespace.list('Pod')[0]['metadata']['name']}"
    kube.send("PATCH", at, dict, {"metadata": {"finalizers": None}}, content_type=MERGE_PATCH)
    assert staying == 1


@pytest.fixture
def kubeconfig(proxy, tmp_path, monkeypatch):
    """Writes one beside the files ca.pem, ann.pem and ann.key. As in the app, the official client is not there."""
    monkeypatch.setitem(sys.modules, "kubernetes.client", None)
    document = proxy.cluster.kubeconfig_document("ann", server=proxy.url)
    given = document["clusters"][0]["cluster"] | document["users"][0]["user"]
    files = {"ca.pem": "certificate-authority", "ann.pem": "client-certificate", "ann.key": "client-key"}
    for name, key in files.items():
        (tmp_path / name).write_bytes(base64.b64decode(given[f"{key}-data"]))

    def write(user, cluster=None):
        document["users"][0]["user"] = user
        document["clusters"][0]["cluster"] = {"server": proxy.url, **(cluster or {"certificate-authority": "ca.pem"})}
        (tmp_path / "config").write_text(yaml.safe_dump(document))
        return tmp_path / "config"

    return write


def login_command(tmp_path, **status):
    """It notes each of its runs in the file `runs`."""
    answer = {"apiVersion": EXEC_VERSION, "kind": "ExecCredential", "status": status}
    (tmp_path / "login").write_text('#!/bin/sh\necho "$KUBERNETES_EXEC_INFO" >> "$1"\nprintf %s "$ANSWER"\n')
    (tmp_path / "login").chmod(0o700)
    variables = [{"name": "ANSWER", "value": json.dumps(answer)}]
    return {"exec": {"apiVersion": EXEC_VERSION, "command": "./login", "args": ["runs"], "env": variables}}


def test_a_kubeconfig_may_name_files_and_a_login_command(kubeconfig, proxy, identity, tmp_path):
    token = identity.token(AKS_AUDIENCE)
    (tmp_path / "token").write_text(f"{token}\n")
    pair = {"clientCertificateData": "ann.pem", "clientKeyData": "ann.key"}

    def user_of(*settings):
        assert connect(kubeconfig(*settings)).get("/version", dict)
        return proxy.requests[-1].user

    assert user_of({"client-certificate": "ann.pem", "client-key": str(tmp_path / "ann.key")}) == "ann"
    assert user_of({"tokenFile": "token"}) == user_of(login_command(tmp_path, token=token)) == identity.object_id
    assert user_of(login_command(tmp_path, **{key: (tmp_path / at).read_text() for key, at in pair.items()})) == "ann"
    with pytest.warns(InsecureRequestWarning):
        assert user_of({"token": token}, {"insecure-skip-tls-verify": True}) == identity.object_id
    for cluster in ({"extensions": []}, {"certificate-authority": "ca.pem", "tls-server-name": "another.invalid"}):
        with pytest.raises(TemporaryError, match="not trusted"):
            user_of({"token": token}, cluster)


@pytest.mark.parametrize(("lasts", "runs_again"), [(3600, False), (1, True)])
def test_a_login_command_runs_again_only_as_its_token_expires(kubeconfig, identity, tmp_path, lasts, runs_again):
    status = {"token": identity.token(AKS_AUDIENCE), "expirationTimestamp": iso(time.time() + lasts)}
    connection = connect(kubeconfig(login_command(tmp_path, **status)))

    assert connection.get("/version", dict) and connection.get("/version", dict)
    runs = [json.loads(each) for each in (tmp_path / "runs").read_text().splitlines()]
    assert (len(runs) > 1, runs[0]["apiVersion"]) == (runs_again, EXEC_VERSION)


@pytest.mark.parametrize(
    ("user", "cause"),
    [
        ({"tokenFile": "absent"}, "names absent as tokenFile"),
        ({"exec": {"apiVersion": EXEC_VERSION, "command": "./absent"}}, "could not be started"),
        ({"exec": {"apiVersion": EXEC_VERSION, "command": "false"}}, "exited with status 1"),
        ({"exec": {"apiVersion": EXEC_VERSION, "command": "echo", "args": ["marker"]}}, "did not print"),
        ({"auth-provider": {"name": "oidc"}}, "`kubernetes` package"),
    ],
)
def test_a_login_that_cannot_work_names_its_cause(kubeconfig, user, cause):
    with pytest.raises(InputError, match=cause) as raised:
        connect(kubeconfig(user)).get("/version", dict)

    assert "marker" not in str(raised.value)


def test_a_kubeconfig_that_impersonates_acts_as_that_user(cluster):
    path = cluster.kubeconfig()
    document = yaml.safe_load(path.read_text())
    document["users"][0]["user"] |= {"as": "zoë", "as-groups": ["a", "b"], "as-user-extra": {"x.io/why": ["test"]}}
    path.write_text(yaml.safe_dump(document))
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}

    user = connect(path).create("/apis/authentication.k8s.io/v1/selfsubjectreviews", review, dict)["status"]["userInfo"]

    assert (user["username"], user["groups"][:2], user["extra"]) == ("zoë", ["a", "b"], {"x.io/why": ["test"]})
    with pytest.raises(PermanentError, match="403"):
        list(connect(path).list("/api/v1/secrets", dict))


def test_a_kubeconfig_with_several_contexts_needs_one_named(cluster):
    path = cluster.kubeconfig()
    document = yaml.safe_load(path.read_text())
    document["contexts"].append(document["contexts"][0] | {"name": "production"})
    path.write_text(yaml.safe_dump(document))

    with pytest.raises(InputError, match=f"several contexts.*{cluster.name}, production"):
        from_kubeconfig(str(path), None)
    assert from_kubeconfig(str(path), "production").server == cluster.url
