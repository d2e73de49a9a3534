"""The Azure provider: fetches a class's objects from the vault as the pod's identity."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import urllib3

from sandbox.azure.identity import VAULT_AUDIENCE
from sandbox.azure.tenant import Tenant
from sandbox.node.objects import MountError, Wanted, parse_objects
from sandbox.node.rendering import render
from sandbox.wire import Json

_COLLECTIONS = {"secret": "secrets", "key": "keys", "cert": "certificates"}


@dataclass
class Content:
    files: dict[str, bytes] = field(default_factory=dict, repr=False)
    versions: dict[str, str] = field(default_factory=dict)  # By object id, as in the pod's status object.


class Provider:
    def __init__(self, tenant: Tenant) -> None:
        self._tenant = tenant
        self._http = urllib3.PoolManager(
            num_pools=64, maxsize=16, ssl_context=tenant.authority.client_context(), retries=False, timeout=5
        )

    def fetch(self, parameters: Mapping[str, str], principal: str, *, split: bool) -> Content:
        name = parameters.get("keyvaultName", "").strip()
        if not name:
            raise MountError("keyvaultName is not provided")
        if not (parameters.get("tenantID") or parameters.get("tenantId")):
            raise MountError("tenantId is not provided")
        content = Content()
        token = self._tenant.identity.token(VAULT_AUDIENCE, principal, lifetime=3600)
        for wanted in parse_objects(parameters.get("objects", "")):
            try:
                self._fetch_object(name, wanted, token, content, split)
            except MountError as error:
                raise MountError(
                    f"failed to get objectType:{wanted.type}, objectName:{wanted.name}, "
                    f"objectVersion:{wanted.version}: {error}"
                ) from error
        return content

    def close(self) -> None:
        self._http.clear()

    def _fetch_object(self, vault_name: str, wanted: Wanted, token: str, content: Content, split: bool) -> None:
        vault = self._tenant.vaults.get(vault_name.lower())
        if vault is None:
            raise MountError(f"dial tcp: lookup {vault_name}.vault.azure.net: no such host")
        url = f"{vault.url}/{_COLLECTIONS[wanted.type]}/{wanted.name}"
        versions = {"": wanted.version}
        if wanted.history > 1:
            versions = {f"/{index}": version for index, version in enumerate(self._history(url, wanted, token))}
        for index, version in versions.items():
            bundle = self._get(f"{url}/{version}?api-version=7.4", token)
            for suffix, data in render(wanted, bundle, split=split).items():
                content.files[f"{wanted.file}{index}{suffix}"] = data
            content.versions[f"{wanted.type}/{wanted.name}{index}"] = _version(bundle.get("key", bundle))

    def _history(self, url: str, wanted: Wanted, token: str) -> list[str]:
        items: list[Json] = []
        link = f"{url}/versions?api-version=7.4"
        while link:
            page = self._get(link, token)
            items += [item for item in page["value"] if item["attributes"]["enabled"]]
            link = page["nextLink"]
        versions = [_version(item) for item in sorted(items, key=lambda item: -item["attributes"]["created"])]
        if wanted.version not in ("", "latest"):
            versions = versions[versions.index(wanted.version) :] if wanted.version in versions else []
        return versions[: wanted.history + 1]

    def _get(self, url: str, token: str) -> Any:
        try:
            answer = self._http.request("GET", url, headers={"Authorization": f"Bearer {token}"})
        except urllib3.exceptions.HTTPError as error:
            raise MountError(f"Get {url}: {error}") from error
        if answer.status != 200:
            code = answer.json()["error"]["code"]
            raise MountError(
                f"GET {url.partition('?')[0]}\nRESPONSE {answer.status}: {answer.status} {answer.reason}\n"
                f"ERROR CODE: {code}\n{answer.data.decode()}"
            )
        return answer.json()


def _version(item: Json) -> str:
    return str(item.get("id") or item["kid"]).rpartition("/")[2]
