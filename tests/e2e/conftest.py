import pytest

from sandbox.azure.vault import READER
from tests.e2e.fencing import SUBJECT, let_in, let_in_once
from tests.e2e.harness import Reconciler


@pytest.fixture
def kubeconfig_for():
    """The reconciler's login to a cluster, directly or through a proxy. It has only what `manifests` grants."""

    def login(cluster, proxy=None):
        let_in_once(cluster)
        return (proxy or cluster).kubeconfig(SUBJECT)

    return login


@pytest.fixture
def make_proxy(make_proxy, identity, cleanup, request):
    """A test with `arm` reaches clusters by Entra token, so its identity's object id is let in likewise."""
    admitted = set()

    def make(cluster):
        if "arm" in request.fixturenames and cluster.name not in admitted:
            admitted.add(cluster.name)
            let_in(cluster, identity.object_id, cleanup)
        return make_proxy(cluster)

    return make


@pytest.fixture
def reconciler(vault, namespace, kubeconfig_for):
    """Configured for `vault`, with a grant, and for `namespace`."""
    driver = Reconciler(vault, kubeconfig_for)
    driver.enrol(namespace)
    return driver


@pytest.fixture
def probing(reconciler, vault, identity):
    """The same `reconciler` with no grant, and only Key Vault Reader."""
    reconciler.without_grants()
    vault.grant(identity.object_id, READER)
    return reconciler


@pytest.fixture(params=["reconciler", "probing"], ids=["direct", "probe"])
def either(request):
    """`reconciler`, once with each source."""
    return request.getfixturevalue(request.param)
