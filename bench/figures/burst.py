"""A storm of events, judged by what the node's containers received."""

import random
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from bench import machine
from bench.figure import Figure
from bench.lab import Lab
from bench.layouts import BURST

EVENTS, SECONDS = 1000, 10
_PATIENCE = 300


def measure(lab: Lab) -> Iterator[Figure]:
    classes = [(team, number) for team in range(BURST.teams) for number in range(len(BURST.users))]
    objects = {web: BURST.objects(*each)[0] for each in classes for web in BURST.workloads(*each)}
    names = sorted(set(objects.values()))
    with lab.estate(BURST) as estate:
        node = estate.node(range(BURST.teams))
        estate.come_alive()
        with lab.instance(estate.config()) as instance:
            instance.sweep()
            values = {name: estate.rotate(name) for name in names}
            events = [estate.vault.event(names[each % len(names)]) for each in range(EVENTS)]
            random.Random(0).shuffle(events)
            with machine.cpu_use(lab.pids(estate, instance)) as cpu:
                started = time.time()
                # A thread each, as Event Grid does not wait for one answer before it sends the next.
                with ThreadPoolExecutor(EVENTS) as pool:
                    answers = []
                    for number, event in enumerate(events):
                        time.sleep(max(started + number * SECONDS / EVENTS - time.time(), 0))
                        answers.append(pool.submit(instance.deliver, event))
                    offered = time.time() - started
                accepted, answered = sum(each.result() == 202 for each in answers), time.time() - started
                # What is unfinished by then counts as lost.
                with suppress(AssertionError):
                    instance.wait_lines("run.finished", started, accepted, _PATIENCE)
                ended = time.time() - started
            outcomes = Counter(line.fields["outcome"] for line in instance.lines("run.finished", started))
        fresh = sum(node.values(web, "KEY0") == {values[name]} for web, name in objects.items())
        once = sum(
            each["metadata"]["generation"] == 2 and len(node.pods(each["metadata"]["name"])) == 2 * BURST.replicas
            for each in estate.cluster.list("Deployment")
        )
    succeeded = outcomes["done"] + outcomes["current"]
    yield Figure(
        f"{EVENTS:,} events in {offered:.1f} s over {len(names)} objects, usual cluster",
        f"{accepted} accepted, {succeeded} runs succeeded; "
        f"of {len(objects)} workloads {fresh} fresh, {once} restarted once",
        target="none lost; one restart per workload",
        met=accepted == succeeded == EVENTS and fresh == once == len(objects),
        detail=f"all answered after {answered:.1f} s, all over after {ended:.0f} s; {machine.cpu_text(cpu)}",
    )
