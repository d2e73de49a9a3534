"""What a person does in the two cases in which the reconciler says that it needs one."""

import re
import time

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
        self._forced: set[tuple[str, str, float]] = set()
        self.acted_at = 0.0
        """When it last answered a spoiled retry, which leaves new work to settle."""

    def do_as_told(self, unsettled: list[Json]) -> list[Site]:
        """Returns the sites that need a forced resync now."""
        to_force = []
        for site in self._estate.sites:
            results = [each for each in unsettled if f"{each['cluster']}/{each['namespace']}" == site.title]
            for result in results:
                self._delete_stuck_pods(site, result)
            halts = [each["message"] for each in results if each["reason"] == "halted"]
            for name in (each["name"] for each in results if each["reason"] == "too-many-tries"):
                retry = site.title, name, self._spoiled_retry_began(site, name)
                if retry[2] and halts:
                    self._override_good_values(site, [each for each in halts if f" {name} in {site.title} " in each])
                elif retry[2] and retry not in self._forced:
                    self._forced.add(retry)
                    self.acted_at = time.time()
                    to_force.append(site)
        return to_force

    def _delete_stuck_pods(self, site: Site, result: Json) -> None:
        """An ordered StatefulSet does not replace a pod that is stuck on a bad value."""
        if result["reason"] == "unready-pod" and (command := _DELETE_PODS.search(result["message"])):
            for pod in command[1].split():
                self._estate.journal.note("pod deleted as told", pod, site.title)
                site.namespace.delete("Pod", pod)

    def _spoiled_retry_began(self, site: Site, workload: str) -> float:
        """Zero unless the node's records show that it ran a bad value, and that each restart since met a revert."""
        proxy, target = self._estate.proxies[site.cluster], (site.namespace.name, workload)
        restarts = [each.time for each in proxy.restarts[:] if (each.namespace, each.workload) == target]
        if len(restarts) <= _TRIES:
            return 0
        before, *tries = restarts[-_TRIES - 1 :]
        failed = any(before < run.started_at < tries[0] and bad_values(run) for run in site.node.starts(workload))
        is_spoiled = all(was_reverted(site, proxy, workload, at, at + _A_ROLLOUT) for at in tries)
        return tries[0] if failed and is_spoiled else 0

    def _override_good_values(self, site: Site, halts: list[str]) -> None:
        for label, version in set(_OVERRIDE.findall(" ".join(halts))) - self._overridden:
            if version in site.versions and not is_bad(site.versions[version]):
                self._overridden.add((label, version))
                self.acted_at = time.time()
                self._estate.journal.note("halt overridden as told", label, site.title)
                body = {"object": label, "version": version, "reason": "old pods spoiled the retry"}
                key = self._estate.host.master_key
                self._estate.call("POST", "/api/override", key=key, json=body).raise_for_status()
