"""One event across 50 clusters: entries that share an API server, each with a namespace of its own."""

import time
from collections.abc import Iterator, Sequence
from statistics import median

from bench import machine
from bench.estate import SUBJECT, Estate
from bench.figure import Figure, at_most, spread
from bench.instance import BACKED_OFF_AFTER
from bench.lab import Lab
from bench.layouts import FLEET
from sandbox.cluster.api_proxy import ApiProxy

_LATENCY = 0.05


def measure(lab: Lab) -> Iterator[Figure]:
    with lab.estate(FLEET) as estate, ApiProxy(estate.cluster) as proxy:
        alone, _ = _samples(lab, estate, proxy, [0])
        fleet, cpu = _samples(lab, estate, proxy, range(1, FLEET.teams))
    name = f"One event across {FLEET.teams - 1} clusters to the last restart patch, {_LATENCY * 1000:.0f} ms a request"
    detail = f"{spread(fleet)}; in the last, {machine.cpu_text(cpu)}"
    yield at_most(5, name, median(fleet), median(alone), "one cluster", detail)


def _samples(lab: Lab, estate: Estate, proxy: ApiProxy, teams: Sequence[int]) -> tuple[list[float], dict[str, float]]:
    kubeconfig = str(proxy.kubeconfig(SUBJECT))
    entries = [{"name": name, "kubeconfig": kubeconfig, "namespaces": [name]} for name in map(FLEET.namespace, teams)]
    # No pod rolls here, so runs must lapse, and the caps must admit every restart of every sample.
    caps = {"per_cluster": sum(FLEET.users), "per_vault": FLEET.workload_count}
    samples = []
    with lab.instance(estate.config(clusters=entries, rollouts=caps, runs={"deadline": "1s"})) as instance:
        proxy.latency = estate.vault.latency = _LATENCY
        for number, users in enumerate(FLEET.users):
            time.sleep(BACKED_OFF_AFTER)
            (name,) = FLEET.objects(teams[0], number)
            estate.rotate(name)
            with machine.cpu_use(lab.pids(estate, instance)) as cpu:
                samples.append(instance.time_restarts(estate.vault.event(name), users * len(teams)).working)
            instance.wait_idle(120)
    # The first opened the connections.
    return samples[1:], cpu
