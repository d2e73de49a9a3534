"""One isolated set of Azure stand-ins."""

from functools import cached_property
from pathlib import Path
from typing import Self

from sandbox.azure.arm import Arm
from sandbox.azure.identity import Identity
from sandbox.azure.vault import Vault
from sandbox.pki import Authority


class Tenant:
    """A managed identity, its vaults and, on first use, Resource Manager."""

    def __init__(self, directory: Path) -> None:
        self.authority = Authority(directory)
        self.identity = Identity()
        self.vaults: dict[str, Vault] = {}

    @cached_property
    def arm(self) -> Arm:
        return Arm(self.identity, self.authority, self.vaults)

    @property
    def env(self) -> dict[str, str]:
        """Points the Azure SDKs here. The bundle has no cluster's CA: that must come from a kubeconfig."""
        bundle = str(self.authority.ca_file)
        return self.identity.env | {"REQUESTS_CA_BUNDLE": bundle, "SSL_CERT_FILE": bundle}

    def add_vault(self, name: str) -> Vault:
        """An empty vault, in which nobody has a role."""
        self.vaults[name.lower()] = Vault(name, self.identity, self.authority)
        return self.vaults[name.lower()]

    def stop(self) -> None:
        for service in (self.identity, *self.vaults.values()):
            service.stop()
        if "arm" in vars(self):
            self.arm.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
