"""Clusters at rest: a sweep's time and memory, the time of a status, and what the timers ask of the API server."""

import re
from collections.abc import Iterator
from statistics import median

from bench import machine
from bench.estate import SUBJECT
from bench.figure import Figure, at_most, duration
from bench.lab import Lab
from bench.layouts import LARGE, USUAL, Layout
from sandbox.cluster.api_proxy import ApiProxy
from sandbox.wire import Request

SWEEPS = 3
_MOST_MEBIBYTES = 300
_ONE_OBJECT = re.compile(r"/namespaces/[^/]+/[^/]+/")


def measure(lab: Lab) -> Iterator[Figure]:
    (usual_first, usual, usual_peak), (first, large, peak) = _sweeps(lab, USUAL), _sweeps(lab, LARGE)
    detail = f"medians of {SWEEPS}; the first sweep ever took {duration(first)} against {duration(usual_first)}"
    yield at_most(11, "Full sweep of the large cluster", large, usual, "the usual cluster", detail)
    yield Figure(
        "Peak memory of the instance, over the large cluster's first sweep and the later ones",
        f"{peak:.0f} MiB",
        f"{usual_peak:.0f} MiB: the usual cluster",
        f"under {_MOST_MEBIBYTES} MiB",
        peak < _MOST_MEBIBYTES,
    )
    took, usual_took = _status(lab, LARGE), _status(lab, USUAL)
    yield at_most(None, "GET /api/status on a new instance, large cluster", took, usual_took, "the usual cluster")
    usual_calls, large_calls = _requests(lab, USUAL), _requests(lab, LARGE)
    for timer, calls in large_calls.items():
        every = [*calls, *usual_calls[timer]]
        yield Figure(
            f"API-server requests of an idle {timer}, large cluster",
            _traffic(calls),
            f"{_traffic(usual_calls[timer])}: the usual cluster",
            "no request per workload, and no write",
            bool(calls) and not any(each.is_write or _ONE_OBJECT.search(each.path) for each in every),
        )


def _sweeps(lab: Lab, layout: Layout) -> tuple[float, float, float]:
    estate, storage = lab.kept(layout)
    with lab.instance(estate.config(), storage) as instance:
        first = instance.sweep().working
        estate.wait_quiet()
        later = median(instance.sweep().working for _ in range(SWEEPS))
        return first, later, machine.peak_mebibytes(instance.pids[0])


def _status(lab: Lab, layout: Layout) -> float:
    estate, storage = lab.kept(layout)
    with lab.instance(estate.config(), storage) as instance:
        return instance.time_status()


def _requests(lab: Lab, layout: Layout) -> dict[str, list[Request]]:
    estate, storage = lab.kept(layout)
    with ApiProxy(estate.cluster) as proxy, lab.instance(estate.config(proxy.kubeconfig(SUBJECT)), storage) as instance:
        instance.heal()
        healed = len(proxy.requests)
        instance.sweep()
        return {"heal": proxy.requests[:healed], "sweep": proxy.requests[healed:]}


def _traffic(calls: list[Request]) -> str:
    size, writes = sum(each.response_bytes for each in calls) / 2**20, sum(each.is_write for each in calls)
    return f"{len(calls)} requests, {size:.1f} MiB, {writes} writes"
