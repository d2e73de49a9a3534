"""Whether a cluster costs the same in a large fleet as in a small one, and whether instances share the work."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from bench import machine
from bench.estate import SUBJECT, Estate
from bench.figure import Figure, at_most, count_at_most
from bench.instance import Instance
from bench.lab import Lab
from bench.layouts import HUNDREDS
from sandbox.cluster.api_proxy import ApiProxy

FEW, MANY = 20, HUNDREDS.teams
_MOST_MEBIBYTES = 400
_MOST_UNEVEN = 1.5
_MOST_ROUNDS = 3


@dataclass(frozen=True, kw_only=True)
class Cost:
    cpu: float
    requests: float
    seconds: float
    mebibytes: float
    shares: list[int]
    retried: int


def measure(lab: Lab) -> Iterator[Figure]:
    with lab.estate(HUNDREDS) as estate:
        few = _event(lab, estate, 0, FEW, 1)
        costs = {instances: _event(lab, estate, number, MANY, instances) for number, instances in ((1, 1), (2, 4))}
    for instances, cost in costs.items():
        fleet, baseline = f"{MANY} clusters on {instances} instance{'s' * (instances > 1)}", f"{FEW} clusters on one"
        yield at_most(
            1.3,
            f"CPU for each cluster, {fleet}",
            cost.cpu,
            few.cpu,
            baseline,
            f"{cost.seconds:.0f} s in all, with {cost.retried} retries",
        )
        yield count_at_most(1.3, f"API requests for each cluster, {fleet}", cost.requests, few.requests, baseline)
        yield Figure(
            f"Peak memory of an instance, {fleet}",
            f"{cost.mebibytes:.0f} MiB",
            f"{few.mebibytes:.0f} MiB: {baseline}",
            f"under {_MOST_MEBIBYTES} MiB",
            cost.mebibytes < _MOST_MEBIBYTES,
        )
    shares, even = costs[4].shares, MANY / 4
    yield count_at_most(
        _MOST_UNEVEN, "Clusters worked by the busiest of 4 instances", max(shares), even, "an even share", str(shares)
    )


def _event(lab: Lab, estate: Estate, number: int, clusters: int, instances: int) -> Cost:
    # No pod rolls here, so a run ends after its first pass, and the caps must admit every restart.
    settings = {"rollouts": {"per_vault": 10 * MANY}, "runs": {"deadline": 0.001}}
    with ApiProxy(estate.cluster) as proxy:
        config = estate.config(clusters=estate.entries(proxy.kubeconfig(SUBJECT), range(clusters)), **settings)
        with lab.instance(config, instances=instances) as app:
            # Each instance first does a little of everything, so that its imports are not counted.
            for _ in range(instances):
                app.request("POST", "/api/resync", json={"dry_run": True, "cluster": config["clusters"][0]["name"]})
            proxy.requests.clear()
            estate.rotate(name := HUNDREDS.objects(0, number)[0])
            with machine.cpu_use({str(pid): pid for pid in app.pids}) as cpu:
                started = time.time()
                app.send(estate.vault.event(name))
                app.wait_lines("run.finished", started, 1)
                retried = _retry_unanswered(app, [each["name"] for each in config["clusters"]], name, started)
                seconds = time.time() - started
            shares = Counter(line.instance for line in app.wait_lines("workload.restarted", started, clusters, 5))
            return Cost(
                cpu=sum(cpu.values()) / clusters,
                requests=len(proxy.requests) / clusters,
                seconds=seconds,
                mebibytes=max(map(machine.peak_mebibytes, app.pids)),
                shares=[shares[each] for each in range(instances)],
                retried=retried,
            )


def _retry_unanswered(app: Instance, clusters: list[str], name: str, started: float) -> int:
    """Connections time out when the cores are overloaded, and these runs end too soon to try again by themselves."""
    retried = 0
    for _ in range(_MOST_ROUNDS):
        restarted = {line.fields["cluster"] for line in app.lines("workload.restarted", started)}
        for cluster in sorted(set(clusters) - restarted):
            app.request("POST", "/api/resync", json={"cluster": cluster, "object": name}).raise_for_status()
            retried += 1
        app.wait_lines("run.finished", started, 1 + retried)
    return retried
