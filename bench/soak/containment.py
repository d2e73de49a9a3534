"""The judge of waves: the reconciler carries no value on which pods failed into the later wave, and halts no other."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from bench.soak.estate import ROLLOUT_DEADLINE, Estate
from bench.soak.history import clock
from bench.soak.programs import bad_values, is_bad
from bench.soak.recording import Restart
from bench.soak.sites import GATED, SECRET, Site
from bench.soak.violation import Violation
from sandbox.node.records import ContainerStart
from sandbox.wire import Json

# A pass may act this long after it has looked, when one of its calls hangs.
_LONGEST_PASS = 30
_HALT = re.compile(r"Version (\w+) of \S+ is halted")


class Containment:
    def __init__(self, estate: Estate) -> None:
        self._estate = estate
        self._judged: set[object] = set()
        self.counts: Counter[str] = Counter()

    def judge(self) -> Iterator[Violation]:
        """Reads what is new since the last call."""
        for site in self._estate.sites:
            if site.wave > 1:
                yield from self._writes(site)
                yield from self._restarts(site)
        for run in self._estate.logged("run.finished"):
            if run["counts"].get("blocked") and self._is_new(run["run"]):
                yield from self.halts(self._estate.call("GET", f"/api/runs/{run['run']}").json()["results"])

    def halts(self, results: list[Json]) -> Iterator[Violation]:
        for result in results:
            if (halt := _HALT.search(result["message"])) and self._is_new(halt[1]):
                site = self._estate.site(result["cluster"], result["namespace"])
                # A later wave quotes the result that it waits for, which may be about another site's own object.
                site = next(each for each in (site, *self._estate.team(site)) if halt[1] in each.versions)
                value = site.versions[halt[1]]
                if is_bad(value):
                    self.counts["bad versions halted"] += 1
                # Of two new values that one restart brings, nothing shows which made the pods fail.
                elif any(bad_values(run) for run in self._holders(site, value, site.wave)):
                    self.counts["good versions halted, as failing pods held them beside a bad one"] += 1
                else:
                    yield Violation("waves", f"no pod failed on it, yet: {result['message']}", site)

    def _writes(self, site: Site) -> Iterator[Violation]:
        proxy = self._estate.proxies[site.cluster]
        states = proxy.secrets[site.namespace.name, SECRET][:]
        for before, after in pairwise(states):
            had, value = (before.data or {}).get("pw"), (after.data or {}).get("pw", b"")
            written = proxy.revisions.get(after.revision)
            if written and is_bad(value) and value != had and self._is_new((site, after.revision)):
                # A missing Secret is repaired while the earlier wave is still trying the value.
                if written > (self._tried(site, value) if had else self._failed(site, value) + _LONGEST_PASS):
                    yield Violation("waves", f"a bad value was written to the later wave at {clock(written)}", site)
                else:
                    self.counts["bad values written before any pod had failed on them"] += 1

    def _restarts(self, site: Site) -> Iterator[Violation]:
        for restart in self._estate.proxies[site.cluster].restarts[:]:
            if restart.namespace == site.namespace.name and self._is_new((site, restart)):
                self.counts["restarts in the later wave"] += 1
                if self._carries_a_bad_value(site, restart):
                    message = f"{restart.workload} was restarted onto a bad value at {clock(restart.time)}"
                    yield Violation("waves", message, site)

    def _carries_a_bad_value(self, site: Site, restart: Restart) -> bool:
        named = [value for version, value in site.versions.items() if is_bad(value) and version in restart.patch]
        if any(restart.time > self._tried(site, value) for value in named):
            return True
        # Whatever the restart was for, a pod that mounts the class gets the vault's latest value.
        latest = site.wanted_between(restart.time, restart.time)[-1].files[GATED]
        return site.shape(restart.workload).mounts and restart.time > self._failed(site, latest) + _LONGEST_PASS

    def _tried(self, site: Site, value: bytes) -> float:
        """When the earlier wave first ran the value. No pod works on a bad one, so its gate never opens after that."""
        return min((run.started_at for run in self._holders(site, value, site.wave - 1)), default=math.inf)

    def _failed(self, site: Site, value: bytes) -> float:
        holders = self._holders(site, value, site.wave - 1) if is_bad(value) else []
        moments = [run.ended_at for run in holders if run.exit_code and run.ended_at]
        return min([*moments, *(run.started_at + ROLLOUT_DEADLINE for run in holders)], default=math.inf)

    def _holders(self, site: Site, value: bytes, last_wave: int) -> list[ContainerStart]:
        earlier = [each for each in self._estate.team(site) if each.wave <= last_wave]
        runs = [run for each in earlier for shape in each.shapes for run in each.node.starts(shape.name)]
        return [run for run in runs if run.holds(value) or any(value in each for each in run.files_at_start.values())]

    def _is_new(self, key: object) -> bool:
        new = key not in self._judged
        self._judged.add(key)
        return new
