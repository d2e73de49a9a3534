"""What a person does in the two cases in which the reconciler says that it needs one."""

import re

from bench.soak.estate import Estate
from bench.soak.programs import bad_values, is_bad
from bench.soak.restarts import was_reverted
from bench.soak.sites import Site
from sandbox.wire import Json

_DELETE_PODS = re.compile(r"kubectl --namespace \S+ delete pod ([-a-z0-9 ]+)")
_OVERRIDE = re.compile(r"kv-reconciler override (\S+) --version (\w+)")
_TRIES = 3
_A_ROLLOUT = 20


class Person:
    def __init__(self, estate: Estate) -> None:
        self._estate = estate
        self._overridden: set[tuple[str, str]] = set()

    def do_as_told(self, unsettled: list[Json]) -> list[Site]:
        """Returns the sites that need a forced resync now."""
        to_force = []
        for site in self._estate.sites:
            results = [each for each in unsettled if f"{each['cluster']}/{each['namespace']}" == site.title]
            for result in results:
                self._delete_stuck_pods(site, result)
            if any(each["reason"] == "too-many-tries" and self._lost_a_retry(site, each["name"]) for each in results):
                halted = [each["message"] for each in results if each["reason"] == "halted"]
                self._override_good_values(site, " ".join(halted))
                to_force += [] if halted else [site]
        return to_force

    def _delete_stuck_pods(self, site: Site, result: Json) -> None:
        """An ordered StatefulSet does not replace a pod that is stuck on a bad value."""
        if result["reason"] == "unready-pod" and (command := _DELETE_PODS.search(result["message"])):
            for pod in command[1].split():
                self._estate.journal.note("pod deleted as told", pod, site.title)
                site.namespace.delete("Pod", pod)

    def _lost_a_retry(self, site: Site, workload: str) -> bool:
        """By the node's records: it ran a bad value, and the driver reverted its Secret in each restart since."""
        proxy, target = self._estate.proxies[site.cluster], (site.namespace.name, workload)
        failed = max((run.started_at for run in site.node.starts(workload) if bad_values(run)), default=None)
        restarts = [each.time for each in proxy.restarts[:] if (each.namespace, each.workload) == target]
        if failed is None or len(restarts) <= _TRIES or failed < restarts[-_TRIES - 1]:
            return False
        return all(was_reverted(site, proxy, workload, at, at + _A_ROLLOUT) for at in restarts[-_TRIES:])

    def _override_good_values(self, site: Site, messages: str) -> None:
        for label, version in set(_OVERRIDE.findall(messages)) - self._overridden:
            if version in site.versions and not is_bad(site.versions[version]):
                self._overridden.add((label, version))
                self._estate.journal.note("halt overridden as told", label, site.title)
                body = {"object": label, "version": version, "reason": "old pods spoiled the retry"}
                key = self._estate.host.master_key
                self._estate.call("POST", "/api/override", key=key, json=body).raise_for_status()
