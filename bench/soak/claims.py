"""The judge of events' runs: none may call a workload fresh while a stale container outlives the run."""

import math
from collections.abc import Iterator

from bench.soak.estate import Estate
from bench.soak.sites import Site
from bench.soak.violation import Violation
from sandbox.node.records import ContainerStart


class Claims:
    def __init__(self, estate: Estate) -> None:
        self._estate = estate
        self.judged: set[str] = set()

    def judge(self) -> Iterator[Violation]:
        """Reads what is new since the last call."""
        started = {each["run"]: each for each in self._estate.logged("run.started")}
        for finished in self._estate.logged("run.finished"):
            run_id = finished["run"]
            if finished["trigger"] != "event" or run_id in self.judged or run_id not in started:
                continue
            self.judged.add(run_id)
            start = int(run_id.partition("-")[0]) / 1000
            objects = {scope["object"] for scope in started[run_id]["scopes"]}
            for site in self._estate.sites:
                if objects & set(map(site.object_name, site.files)):
                    for run, lacks in _stale_throughout(site, start, finished["at"]):
                        if (state := self._state(run_id, site, run.workload)) in ("current", "verified"):
                            yield Violation("stale", f"{run.pod} lacked {lacks}, and run {run_id} said {state}", site)

    def _state(self, run_id: str, site: Site, workload: str) -> str | None:
        results = self._estate.call("GET", f"/api/runs/{run_id}").json()["results"]
        target = site.cluster, site.namespace.name, workload
        return next((r["state"] for r in results if (r["cluster"], r["namespace"], r["name"]) == target), None)


def _stale_throughout(site: Site, start: float, end: float) -> Iterator[tuple[ContainerStart, list[str]]]:
    wanted = site.wanted_between(start, end)
    for shape in site.shapes:
        for run in site.node.starts(shape.name):
            if run.started_at < start and end < (run.ended_at or math.inf):
                # Polling may since have replaced the files with values newer than the run.
                lacks = set.intersection(*(set(each.lacking(shape, run.env, run.files_at_start)) for each in wanted))
                if lacks:
                    yield run, sorted(lacks)
