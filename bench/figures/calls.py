"""Calls that should follow the work and not the size of things: to storage, to the API server and to the vault."""

import time
from collections.abc import Callable, Iterator, Sized

from bench import machine
from bench.estate import SUBJECT, Estate
from bench.figure import Figure, count_at_most, duration
from bench.instance import Instance
from bench.lab import Lab
from bench.layouts import CALLS
from sandbox import manifests
from sandbox.azure.storage import StorageProxy
from sandbox.cluster.api_proxy import ApiProxy
from sandbox.wire import Request

VERSIONS, SECRETS = 2000, 5001
_PAGE = 25
_EVENTS = 10


def measure(lab: Lab) -> Iterator[Figure]:
    (name,) = CALLS.objects(0, 0)
    with lab.estate(CALLS) as estate, ApiProxy(estate.cluster) as proxy, StorageProxy(lab.new_storage()) as storage:
        estate.node([0])
        estate.come_alive()
        with lab.instance(estate.config(proxy.kubeconfig(SUBJECT)), storage.account) as instance:
            instance.sweep()
            yield _idle_heal(estate, instance, proxy)
            yield _idle_sweep(lab, estate, instance)
            yield _unrelated_classes(lab, estate, instance, proxy, name)
            for number in range(VERSIONS - 2):
                estate.vault.set_secret(name, "old", created=time.time() - 7200 - number)
            yield _long_history(lab, estate, instance, name, "with a grant")
            yield _duplicate(estate, instance, storage, name)
        config = estate.config()
        del config["vaults"][0]["grants"]
        with lab.instance(config) as instance:
            yield _long_history(lab, estate, instance, name, f"by the probe, in a vault of {SECRETS:,} secrets")


def _during(requests: Callable[[], Sized], step: Callable[[], object]) -> int:
    before = len(requests())
    step()
    return len(requests()) - before


def _ours(lab: Lab, estate: Estate) -> Callable[[], list[Request]]:
    return lambda: estate.vault.requests_by(lab.tenant.identity.object_id)


def _idle_heal(estate: Estate, instance: Instance, proxy: ApiProxy) -> Figure:
    without = _during(lambda: proxy.requests, instance.heal)
    estate.namespace(0).apply(manifests.provider_class("spare", estate.vault.name, ["x"], {"spare": {"x": "x"}}))
    first, later = (_during(lambda: proxy.requests, instance.heal) for _ in range(2))
    name, detail = "API requests of an idle heal with a class that nothing mounts", f"the first to see it made {first}"
    return count_at_most(1, name, later, without, "without that class", detail)


def _idle_sweep(lab: Lab, estate: Estate, instance: Instance) -> Figure:
    for number in range(SECRETS - 1):
        estate.vault.set_secret(f"another{number}", "unused", created=time.time() - 3600)
    calls = _during(_ours(lab, estate), instance.sweep)
    name = f"Vault calls for an idle sweep, 1 of {SECRETS:,} secrets in use"
    return Figure(name, str(calls), f"{-(-SECRETS // _PAGE)}: one listing of the vault", "at most 5", calls <= 5)


def _unrelated_classes(lab: Lab, estate: Estate, instance: Instance, proxy: ApiProxy, name: str) -> Figure:
    def events() -> tuple[int, float]:
        with machine.cpu_use({"function": instance.pids[0]}) as cpu:
            before, started = len(proxy.requests) + len(_ours(lab, estate)()), time.time()
            for number in range(1, _EVENTS + 1):
                instance.send(estate.vault.event(name, change="NearExpiry"))
                instance.wait_lines("run.finished", started, number)
        return (len(proxy.requests) + len(_ours(lab, estate)()) - before) // _EVENTS, cpu["function"] / _EVENTS

    def beside(size: int) -> tuple[int, float]:
        objects = [f"part{number}" for number in range(size)]
        broken = manifests.provider_class("broken", estate.vault.name, objects, {})
        broken["spec"]["parameters"]["objects"] += "  - not a mapping\n"
        elsewhere.apply(broken, manifests.provider_class("sound", estate.vault.name, objects, {}))
        cost = events()
        for each in ("broken", "sound"):
            elsewhere.delete("SecretProviderClass", each)
        return cost

    elsewhere = estate.cluster.create_namespace("elsewhere")
    (without, _), (small, cpu_small), (large, cpu) = events(), beside(1), beside(2000)
    title = "API and vault calls of an event beside a sound and a broken class of 2,000 other objects each"
    detail = f"the function's CPU: {duration(cpu)} against {duration(cpu_small)}; {without} calls without the classes"
    return count_at_most(1, title, large, small, "one object each", detail)


def _long_history(lab: Lab, estate: Estate, instance: Instance, name: str, source: str) -> Figure:
    def rotate() -> None:
        started = time.time()
        estate.rotate(name)
        instance.send(estate.vault.event(name))
        (finished,) = instance.wait_lines("run.finished", started, 1)
        if finished.fields["outcome"] != "done":
            raise RuntimeError(f"The rotation failed: {finished.fields}")
        instance.wait_idle()

    title = f"Vault calls to rotate an object with {VERSIONS:,} versions for {CALLS.workload_count} workloads, {source}"
    return count_at_most(
        3, title, _during(_ours(lab, estate), rotate), VERSIONS // _PAGE, "one listing of its versions"
    )


def _duplicate(estate: Estate, instance: Instance, storage: StorageProxy, name: str) -> Figure:
    def ours() -> list[Request]:
        """Less the host's own polling and the benchmark's counting of messages."""
        return [*storage.table.requests, *(each for each in storage.queue.requests if each.method == "POST")]

    def deliver(change: str) -> None:
        instance.send(estate.vault.event(name, change=change))
        instance.wait_idle()

    started = time.time()
    calls = _during(ours, lambda: deliver("NewVersionCreated"))
    (joined,) = instance.lines("run.joined", started)
    outcome = instance.request("GET", f"/api/runs/{joined.fields['run']}").json()["outcome"]
    return Figure(
        "Storage calls for a duplicate event",
        f"{calls}, and its run id answers {outcome}",
        f"{_during(ours, lambda: deliver('NearExpiry'))}: another event that finds nothing to do",
        "at most 4, with a run id that answers",
        calls <= 4 and outcome == "done",
    )
