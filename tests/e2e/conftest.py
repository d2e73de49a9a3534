import pytest

from sandbox.azure.vault import READER
from tests.e2e.harness import Reconciler


@pytest.fixture
def kubeconfig_for():
    """The reconciler's login to a cluster, directly or through a proxy."""
    return lambda cluster, proxy=None: proxy.kubeconfig() if proxy else cluster.kubeconfig()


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
