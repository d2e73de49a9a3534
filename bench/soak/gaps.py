"""The judge of gaps: no Secret absent or emptied, and no key taken from a live pod, by the reconciler's doing."""

from collections import Counter
from collections.abc import Iterator

from bench.soak.estate import Estate
from bench.soak.recording import SecretState
from bench.soak.sites import SECRET, TLS_SECRET, Site
from bench.soak.violation import Violation


class Gaps:
    def __init__(self, estate: Estate) -> None:
        self._estate = estate
        self._judged: Counter[tuple[Site, str]] = Counter()
        self.writes = 0

    def judge(self) -> Iterator[Violation]:
        """Reads what is new since the last call."""
        for site in self._estate.sites:
            proxy = self._estate.proxies[site.cluster]
            for name in (SECRET, TLS_SECRET):
                states = proxy.secrets[site.namespace.name, name][:]
                for index in range(self._judged[site, name], len(states)):
                    state = states[index]
                    # Whoever deleted it, even the garbage collector: only the reconciler's acts can have led to that.
                    if state.data is None and state.uid not in site.deleted:
                        yield Violation("gap", f"Secret {name} was deleted", site)
                    elif state.data is not None and state.revision in proxy.revisions:
                        self.writes += 1
                        for key in _lost_keys(site, name, states[index - 1] if index else state, state):
                            yield Violation("gap", f"Secret {name} lost {key} at revision {state.revision}", site)
                self._judged[site, name] = len(states)


def _lost_keys(site: Site, name: str, before: SecretState, after: SecretState) -> Iterator[str]:
    data = after.data or {}
    yield from (key for key, value in data.items() if not value)
    for key in (before.data or {}).keys() - data.keys():
        # A pass may have read the class just before it got the key back.
        declared = all(key in each.of_secret(name) for each in site.wanted_between(after.time - 10, after.time))
        held = any(
            key in run.env and run.started_at < after.time < (run.ended_at or float("inf"))
            for run in site.node.starts()
        )
        if declared or held:
            yield key
