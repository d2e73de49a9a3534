"""The Azure stand-ins and the proxies, through the real SDKs."""

import base64

import pytest
import requests
import yaml
from azure.core.exceptions import ClientAuthenticationError, HttpResponseError, ResourceNotFoundError
from azure.identity import ManagedIdentityCredential
from azure.keyvault.certificates import CertificateClient
from azure.keyvault.keys import KeyClient
from azure.keyvault.secrets import SecretClient
from azure.mgmt.containerservice import ContainerServiceClient

from sandbox import manifests
from sandbox.azure.identity import AKS_AUDIENCE, VAULT_AUDIENCE
from sandbox.azure.vault import READER, RESOURCE_GROUP, SUBSCRIPTION


def client(kind, vault):
    return kind(vault.url, ManagedIdentityCredential(), verify_challenge_resource=False, retry_total=0)


def test_no_credential_works_unless_a_test_asks_for_the_identity():
    with pytest.raises(ClientAuthenticationError):
        ManagedIdentityCredential().get_token(f"{VAULT_AUDIENCE}/.default")


def test_versions_come_in_pages_ordered_by_their_string(vault):
    versions = [vault.set_secret("Db", str(number)) for number in range(30)]
    vault.set_secret("db", "late", hidden_for=60)
    secrets = client(SecretClient, vault)
    assert secrets.get_secret("DB").value == "29"
    assert [each.version for each in secrets.list_properties_of_secret_versions("db")] == sorted(versions)
    assert [(each.name, each.version) for each in secrets.list_properties_of_secrets()] == [("Db", None)]


def test_a_reader_sees_everything_of_a_certificate_but_its_secret(vault, identity):
    version = vault.set_certificate("tls", key_type="ec")
    vault.grant(identity.object_id, READER)
    assert client(CertificateClient, vault).get_certificate("tls").properties.version == version
    assert client(KeyClient, vault).get_key("tls").properties.version == version
    assert [each.managed for each in client(SecretClient, vault).list_properties_of_secrets()] == [True]
    with pytest.raises(HttpResponseError, match="ForbiddenByRbac"):
        client(SecretClient, vault).get_secret("tls")


def test_the_vault_fails_as_the_real_one_does(vault):
    secrets = client(SecretClient, vault)
    with pytest.raises(ResourceNotFoundError, match="SecretNotFound"):
        secrets.get_secret("db")
    vault.set_secret("db", "one")
    vault.set_secret("db", "two", enabled=False)
    with pytest.raises(HttpResponseError, match="SecretDisabled"):
        secrets.get_secret("db")
    vault.fail(429, times=1, retry_after=1)
    with pytest.raises(HttpResponseError, match="Throttled"):
        secrets.get_secret("db")


def test_arm_pages_clusters_and_their_endpoint_takes_only_live_aks_tokens(arm, identity, proxy, cluster):
    for name in "abc":
        arm.add_cluster(name, proxy, tags={"wave": "1"})
    aks = ContainerServiceClient(ManagedIdentityCredential(), SUBSCRIPTION, base_url=arm.url).managed_clusters
    assert [each.name for each in aks.list_by_resource_group(RESOURCE_GROUP)] == list("abc")
    assert aks.get(RESOURCE_GROUP, "a").aad_profile.managed
    config = yaml.safe_load(bytes(aks.list_cluster_user_credentials(RESOURCE_GROUP, "a").kubeconfigs[0].value))
    endpoint = config["clusters"][0]["cluster"]
    assert base64.b64decode(endpoint["certificate-authority-data"]) == cluster.authority.ca_file.read_bytes()

    def list_pods(token):
        headers = {"Authorization": f"Bearer {token}"}
        url = f"{endpoint['server']}/api/v1/pods"
        return requests.get(url, headers=headers, verify=str(cluster.authority.ca_file), timeout=10)

    token = identity.token(AKS_AUDIENCE)
    assert f'User "{identity.object_id}" cannot list' in list_pods(token).json()["message"]
    assert list_pods(identity.token(VAULT_AUDIENCE)).status_code == 401
    identity.expire_tokens()
    assert list_pods(token).status_code == 401


def test_the_api_proxy_streams_records_drops_and_goes_down(proxy, namespace):
    def kubectl(*arguments):
        return namespace.kubectl("--kubeconfig", proxy.kubeconfig(), *arguments, check=False)

    namespace.apply(manifests.deployment("web"))
    assert kubectl("rollout", "status", "deployment/web").returncode == 0
    proxy.after(lambda request: request.method == "PATCH", lambda request: None, drop=True)
    assert kubectl("annotate", "deployment/web", "a=b").returncode == 1
    assert namespace.get("Deployment", "web")["metadata"]["annotations"]["a"] == "b"
    assert [(request.user, request.status) for request in proxy.writes] == [("admin", 200)]
    proxy.down()
    assert "refused" in kubectl("get", "pods").stderr
    proxy.up()
    assert kubectl("get", "pods").returncode == 0


def test_each_storage_account_is_empty_and_reachable_through_its_proxy(storage, storage_proxy, shared):
    storage_proxy.account.queues().create_queue("work").send_message("hello")
    table = storage_proxy.account.tables().create_table("runs")
    table.submit_transaction([("create", {"PartitionKey": "a", "RowKey": "b"})])
    assert storage.message_counts() == {"work": 1}
    assert storage.rows() == {"runs": [{"PartitionKey": "a", "RowKey": "b"}]}
    assert len(storage_proxy.requests) == 4
    assert shared.new_storage_account().rows() == {}
