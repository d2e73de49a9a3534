"""Goes through every Secret and pod that a search found in one namespace."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from reconciler.model.cluster import Kind
from reconciler.model.searched import SearchedNamespace
from reconciler.model.verification import Checked
from reconciler.planner.guard.health import Health
from reconciler.verify import serving
from reconciler.verify.copies import Copies, in_question
from reconciler.verify.suspicion import Suspects, Suspicion
from reconciler.verify.traces import Traces


def examine(
    place: SearchedNamespace,
    everywhere: Mapping[str, Copies],
    traces: Traces | None,
    suspects: Suspects,
    mounting: Collection[str],
    health: Health,
) -> Checked:
    """`everywhere` is by namespace. One of the system's has no `traces`, since no pass judges its classes.

    `mounting` are the pods that mount another object with the value in it.
    """
    copies, literals = everywhere[place.name], defaultdict(list)
    for literal in place.literals:
        how = f"Its {literal.where} has {{}} written out."
        literals[literal.kind, literal.name].append(in_question(copies.needles, literal.versions, how))
    for secret in place.secrets.values():
        reasons = [*copies.in_secret(secret), *(traces.in_secret(secret) if traces else ())]
        suspects.add(place.name, Kind.SECRET, secret.name, reasons)
    pods, readers, copying = set(), set(copies.judged.pods), set(mounting)
    for workload in place.workloads:
        if workload.kind is not Kind.POD and not workload.finished:
            suspects.add(place.name, workload.kind, workload.name, literals.get((workload.kind, workload.name), ()))
        for pod in workload.pods:
            found: list[Suspicion | None] = [*literals.get((Kind.POD, pod.name), ())]
            copying |= {pod.name} if (Kind.POD, pod.name) in literals else set()
            found += traces.in_mounts(pod) if traces else ()
            for read in pod.usage.reads:
                found += (*copies.in_reader(pod, read), *(traces.in_reader(pod, read) if traces else ()))
                readers |= {pod.name} if copies.uses_object(read.secret, read.key) else set()
                copying |= {pod.name} if copies.reads_a_copy(read) else set()
            for namespace, read in (pair for pair in pod.usage.foreign if pair[0] in everywhere):
                found += everywhere[namespace].in_borrower(pod, read, namespace)
                copying |= {pod.name} if everywhere[namespace].uses_object(read.secret, read.key) else set()
            pods.add(pod.name)
            suspects.add_pod(workload, pod, found)
    readers |= copying
    return Checked(
        namespace=place.name,
        pods=tuple(sorted(pods)),
        secrets=len(place.secrets),
        readers=tuple(sorted(readers)),
        carriers=tuple(sorted({*copies.judged.secrets, *filter(copies.uses_object, place.secrets)})),
        serving=tuple(serving.of_readers(place, copies, readers, copying, health)),
    )
