"""A ledger is evidence only as far as the live objects agree with it.

An export that is applied over a class brings back a ledger that knows nothing of our later writes. The API server then
names someone else as the annotation's last writer, and we keep only what cannot vouch for anything.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from reconciler.model.cluster import ProviderClass, Workload
from reconciler.model.ledger import Ledger, ledger_of, restart_of

# Our reading of the API server's clock is good to a few seconds.
_CLOCK_ERROR = 10


def credible_ledger(provider: ProviderClass, now: float) -> Ledger:
    ledger, latest = ledger_of(provider), now + _CLOCK_ERROR
    times = [
        *(time for each in ledger.secrets.values() for time in (each.checked, each.written)),
        *(max(key.at, key.until) for each in ledger.secrets.values() for key in each.keys.values()),
        *(
            each.at
            for group in (ledger.tries, ledger.endings, ledger.probes, ledger.evictions)
            for each in group.values()
        ),
    ]
    if provider.ledger_is_ours and max(times, default=0) <= latest:
        return ledger
    return replace(
        ledger,
        files={
            path: replace(each, born=0, since=min(each.since, provider.edited), unseen_edit=_last_edit(provider))
            for path, each in ledger.files.items()
        },
        secrets={},
        probes={},
        tries={uid: each for uid, each in ledger.tries.items() if each.at <= latest},
        evictions={uid: each for uid, each in ledger.evictions.items() if each.at <= latest},
        endings={uid: each for uid, each in ledger.endings.items() if each.failed},
        failures=tuple(replace(each, at=min(each.at, provider.created)) for each in ledger.failures),
    )


def with_copied_failures(ledger: Ledger, provider: ProviderClass, workloads: Iterable[Workload], now: float) -> Ledger:
    """A ledger that was lost or restored gets back the failures that our restarts recorded on the workloads."""
    if provider.ledger_is_ours and ledger.files:
        return ledger
    labels, known = {ref.label for ref in provider.refs}, {(each.workload, each.version) for each in ledger.failures}
    copies = (
        replace(each, workload=workload.title, at=min(each.at, now))
        for workload in workloads
        if (record := restart_of(workload))
        for each in record.failures
        if each.object in labels and (workload.title, each.version) not in known
    )
    return replace(ledger, failures=(*ledger.failures, *copies))


def _last_edit(provider: ProviderClass) -> float:
    return provider.edited if provider.generation > 1 else 0
