"""The judge of freshness: lets the timers settle the estate, then holds the nodes' records against the report."""

import math
import time
from collections.abc import Iterator, Mapping

from bench.soak.estate import Estate
from bench.soak.person import Person
from bench.soak.sites import SECRET, Site
from bench.soak.violation import Violation
from sandbox.waiting import wait_for
from sandbox.wire import Json

SETTLES_WITHIN = 180
_UNPROVEN = ("presumed", "unknown")
_AT_REST = ("current", "verified", *_UNPROVEN)

Results = Mapping[tuple[str, str], Json]


class Freshness:
    def __init__(self, estate: Estate) -> None:
        self._estate, self._person = estate, Person(estate)
        self.unknown_and_fresh = self.unknown_and_stale = self.containers = 0

    def judge(self) -> Iterator[Violation]:
        """Only timers run here: a manual resync would hide work that they had lost."""
        deadline, earlier = time.time() + SETTLES_WITHIN, list[Json]()
        while True:
            began, report = time.time(), self.sweep(deadline)
            results = _by_target(report)
            # A report says nothing of a container that started after it was made.
            newcomers = any(run.started_at > began for site in self._estate.sites for run in site.stale())
            unsettled = [each for each in report["results"] if each["state"] not in _AT_REST]
            if not (unsettled or newcomers) or time.time() > deadline:
                break
            earlier = unsettled
            yield from self._force(self._person.do_as_told(unsettled))
            deadline = max(deadline, self._person.acted_at + SETTLES_WITHIN)
        sites = {site.title: site for site in self._estate.sites}
        # A sweep that the deadline has cut off may not have come to the cause.
        for each in unsettled + (earlier if unsettled and not report["finished"] else []):
            yield Violation("settling", _described(each), sites.get(f"{each['cluster']}/{each['namespace']}"))
        doubtful = []
        for site in self._estate.sites:
            yield from stale_though_not_unknown(site, results)
            stale = {run.workload for run in site.stale()}
            unknown = {each.name for each in site.shapes if _state(results, site, each.name) in _UNPROVEN}
            self.containers += len(site.node.live())
            self.unknown_and_fresh += len(unknown - stale)
            self.unknown_and_stale += len(unknown & stale)
            if unknown & stale:
                print(f"  stale and reported as unproven: {site.title} {', '.join(sorted(unknown & stale))}")
                doubtful.append(site)
        yield from self._force(doubtful)

    def sweep(self, deadline: float) -> Json:
        wait_for(lambda: self._estate.host.fire("sweep"))
        latest = max(each["run"] for each in self._estate.logged("run.started") if each["trigger"] == "sweep")
        return self._report(f"/api/runs/{latest}", deadline)

    def _report(self, path: str, deadline: float) -> Json:
        while True:
            response = self._estate.call("GET", path)
            response.raise_for_status()
            report: Json = response.json()
            if report["finished"] or time.time() > deadline:
                return report
            time.sleep(1)

    def _force(self, sites: list[Site]) -> Iterator[Violation]:
        began, runs = time.time(), {}
        for site in sites:
            self._estate.journal.note("forced resync", site=site.title)
            site.forced.append((began, math.inf))
            body = {"cluster": site.cluster, "namespace": site.namespace.name, "force": True}
            runs[site] = self._estate.call("POST", "/api/resync", json=body).headers["Location"]
        for site, location in runs.items():
            report = self._report(location, began + SETTLES_WITHIN)
            site.forced[-1] = (began, report["finished"] or time.time())
            for run, lacks in site.stale().items():
                yield Violation("stale", f"{run.pod} lacks {lacks} after a forced resync", site)


def stale_though_not_unknown(site: Site, results: Results) -> Iterator[Violation]:
    for run, lacks in site.stale().items():
        if (state := _state(results, site, run.workload)) not in _UNPROVEN:
            yield Violation("stale", f"{run.pod} lacks {lacks}, and is reported {state}", site)
    for shape in site.shapes:
        if not site.node.live(shape.name):
            yield Violation("stale", f"{shape.name} has no running container", site)
    data, state = site.namespace.secret(SECRET) or {}, _state(results, site, SECRET)
    if wrong := [key for key, value in site.timeline[-1].keys.items() if data.get(key) != value]:
        yield Violation("stale", f"Secret {SECRET} is wrong in {wrong}, and is reported {state}", site)


def _described(result: Json) -> str:
    return "{kind} {name} in {cluster}/{namespace} is still {state} ({reason}): {message}".format_map(result)


def _by_target(report: Json) -> Results:
    return {(f"{each['cluster']}/{each['namespace']}", each["name"]): each for each in report["results"]}


def _state(results: Results, site: Site, name: str) -> str:
    return str(results.get((site.title, name), {}).get("state", "nowhere"))
