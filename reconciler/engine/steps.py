"""Plans, takes the step that the plan asks for, and plans again, until only restarts are left."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from msgspec import structs

from reconciler.engine import apply, eviction, fetch, pokes, restarts, slots
from reconciler.engine.canaries import Canaries
from reconciler.engine.gates import Asker
from reconciler.engine.journal import Journal, as_copies, starting_pages
from reconciler.engine.namespaces import call_apart
from reconciler.engine.observe import Observation
from reconciler.engine.planning import plan_apart
from reconciler.engine.preflight import Preflights
from reconciler.fleet.clusters import Fleet
from reconciler.kube.cluster import Cluster
from reconciler.model.cluster import Workload
from reconciler.model.content import Content, Fetch
from reconciler.model.errors import ServiceError
from reconciler.model.history import Restarted
from reconciler.model.journal import Failure, Page, ProbeRecord
from reconciler.model.pauses import Pause
from reconciler.model.replacement import Replacement
from reconciler.model.restarts import RestartRecord
from reconciler.model.results import Reason, Result, State, Verdict, service_verdict
from reconciler.model.vault import History, ObjectRef, Version
from reconciler.planner.actions import Plan, Restart
from reconciler.planner.gate import budget, halts, stops
from reconciler.planner.inputs import Gate, Gates, Rules, Situation
from reconciler.runtime import log
from reconciler.sources.csi import probe as probing

# Far more than the longest chain: recheck, gate, canaries, pre-flight, read, probe, record, write, seal, record, poke.
_MOST_STEPS = 32
_RESTARTED = Verdict(State.RESTARTING, Reason.ROLLING_OUT, "It has just been restarted.")
_EVICTED = Verdict(State.RESTARTING, Reason.ROLLING_OUT, "One of its pods has just been evicted.")
_QUEUED = Verdict(State.WAITING, Reason.BUDGET, "It restarts when one of the rollouts in flight has finished.")


class Steps:
    def __init__(
        self,
        fleet: Fleet,
        cluster: Cluster,
        rules: Rules,
        seen: Observation,
        journal: Journal,
        histories: Mapping[ObjectRef, History | ServiceError],
        asker: Asker,
        *,
        started: float,
        tolerant: bool,
        restarted: list[Restarted],
    ) -> None:
        """With `tolerant`, values that the caller may not read leave a class to be judged without them.

        Each restart is added to `restarted`, where the caller finds it even if the pass then fails.
        """
        self._restarted = restarted
        self._fleet, self._cluster, self._rules = fleet, cluster, rules
        self._journal, self._asker, self._started, self._tolerant = journal, asker, started, tolerant
        self.histories = dict(histories)
        self.acted = False
        self._gates: dict[tuple[str, Version], Gate] = {}
        self._graphs, self._observed, self._selected = dict(seen.graphs), seen.read_at, seen.selected
        self._notices: list[apply.Notice] = []
        self._plans: dict[str, Plan] = {}
        self._preflights = Preflights(cluster, rules, seen.snapshots)
        self._canaries = Canaries()
        self._paused: dict[str, Pause] = {}
        self._unrecorded: set[str] = set()
        """The namespaces whose pages could not be written. Nothing more is done in them."""
        pages = starting_pages(journal, seen)
        read_at = cluster.kube.now() - (fleet.clock.now() - seen.read_at)
        self._situations = {
            namespace: Situation(rules, 0, seen.snapshots[namespace], names, {}, pages[namespace], snapshot_at=read_at)
            for namespace, names in seen.names().items()
        }

    def run(self) -> list[Result]:
        if self._situations:
            self._heed_pauses()
        self._prepare()
        verdicts = {} if self._rules.read_only else self._restart()
        self._leave_word()
        results = (result for plan in self._plans.values() for result in plan.results)
        return [
            self._final(result, verdicts.get(_slot(result.namespace, result.kind, result.name))) for result in results
        ]

    def situations(self) -> dict[str, Situation]:
        return {namespace: self._situation(namespace) for namespace in self._situations}

    def unpaused(self, results: Iterable[Result]) -> list[Result]:
        return [result for result in results if result.namespace not in self._paused]

    def _final(self, result: Result, verdict: Verdict | None) -> Result:
        result, pause = result.judged(verdict) if verdict else result, self._paused.get(result.namespace)
        return stops.under_pause(result, pause) if pause else result

    def _leave_word(self) -> None:
        """Events and hints come last, so that they delay no restart."""
        apply.announce_all(self._cluster, self._notices, self._situations)
        hints = [
            (namespace, partial(apply.write_hint, self._cluster, self._graphs[namespace].classes.sources[name], text))
            for namespace, plan in self._plans.items()
            for name, text in plan.hints.items()
        ]
        call_apart(self._cluster, hints, self._situations)

    def _prepare(self) -> None:
        """The first step that has something to do is taken, and the plans are made again."""
        steps = (
            self._recheck,
            self._confirm,
            self._note_failures,
            self._gate,
            self._choose_canaries,
            self._preflight,
            self._read,
            self._probe,
            self._record,
            self._write,
            self._poke,
        )
        for _ in range(_MOST_STEPS):
            self._plan()
            if not any(step() for step in steps):
                break
        self._plan()

    def _situation(self, namespace: str) -> Situation:
        now, facts = self._cluster.kube.now(), self._journal.facts
        return replace(self._situations[namespace], now=now, histories=self.histories, gates=self._gates, facts=facts)

    def _plan(self) -> None:
        for namespace in sorted(self._situations.keys() - self._plans.keys()):
            self._plans[namespace] = plan_apart(self._situation(namespace), self._graphs[namespace])

    def _heed_pauses(self) -> bool:
        """Whether a namespace is newly paused. From then on it is only looked at.

        Each step that writes asks first, as a pause must hold for passes that are under way. If the pauses cannot be
        read, the pass fails before it has written anything more.
        """
        pauses, before = self._fleet.pauses.in_force(), len(self._paused)
        for namespace in self._situations.keys() - self._paused.keys():
            if pause := stops.pause_of(pauses, self._rules.cluster, self._rules.grantee, namespace):
                self._paused[namespace] = pause
                self._set(namespace, rules=replace(self._rules, read_only=True))
        return len(self._paused) > before

    def _set(self, namespace: str, **changes: Any) -> None:
        self._situations[namespace] = replace(self._situations[namespace], **changes)
        self._plans.pop(namespace, None)

    def _learn(self, namespace: str, **additions: Mapping[str, Any]) -> None:
        situation = self._situations[namespace]
        merged: dict[str, Any] = {name: {**getattr(situation, name), **more} for name, more in additions.items()}
        self._set(namespace, **merged)

    def _recheck(self) -> bool:
        return self._read_again({ref for each in self._plans.values() for ref in each.recheck}, self._started)

    def _confirm(self) -> bool:
        refs = {ref for each in self._plans.values() for ref in each.confirm}
        return self._read_again(refs, self._observed, whole=True)

    def _read_again(self, refs: Collection[ObjectRef], since: float, *, whole: bool = False) -> bool:
        old = {
            ref: known for ref in refs if isinstance(known := self.histories[ref], History) and known.read_at < since
        }
        new = self._fleet.catalog.read(dict.fromkeys(old, since), whole=whole)
        self.histories = self.histories | new
        changed = any(not isinstance(each, History) or each.versions != old[ref].versions for ref, each in new.items())
        if changed:
            self._plans.clear()
        return changed

    def _note_failures(self) -> bool:
        """A failure in one namespace halts the value in all of them, before anything else is done."""
        return self._add_failures([failure for plan in self._plans.values() for failure in plan.failures])

    def _add_failures(self, failures: Collection[Failure]) -> bool:
        change = partial(halts.with_failures, failures=failures, now=self._cluster.kube.now())
        if is_news := bool(failures) and self._journal.update_facts(change):
            self._plans.clear()
        return is_news

    def _gate(self) -> bool:
        wanted = {gate for plan in self._plans.values() for gate in plan.gates}
        if wanted:
            labels = {label for label, _ in wanted}
            known = [each for each in self.histories.values() if isinstance(each, History) and each.ref.label in labels]
            halted = {label for failure in self._journal.facts.failures if not failure.copy for label in failure.halted}
            answers = self._asker.ask(wanted, min(history.read_at for history in known), halted)
            self._gates = {**self._gates, **answers.gates}
            self._plans = {namespace: plan for namespace, plan in self._plans.items() if not plan.gates}
            self._add_failures([*as_copies(answers.failures), *answers.own_failures])
        return bool(wanted)

    def _choose_canaries(self) -> bool:
        return self._canaries.choose(self._gates, self._plans_with, self._preflight)

    def _plans_with(self, gates: Gates) -> Iterable[Plan]:
        if gates:
            self._gates = {**self._gates, **gates}
            self._plans.clear()
        self._plan()
        return [plan for namespace, plan in self._plans.items() if namespace not in self._paused]

    def _preflight(self) -> bool:
        wanted = [workload for each in self._plans.values() for workload in each.preflights]
        if wanted:
            self._learn_replacements(wanted, self._preflights.answers(wanted))
        return bool(wanted)

    def _learn_replacements(self, workloads: Collection[Workload], found: Mapping[str, Replacement | Verdict]) -> None:
        by_namespace: dict[str, dict[str, Replacement | Verdict]] = defaultdict(dict)
        for workload in (each for each in workloads if each.uid in found):
            by_namespace[workload.namespace][workload.uid] = found[workload.uid]
        for namespace, replacements in by_namespace.items():
            self._learn(namespace, replacements=replacements)

    def _read(self) -> bool:
        fetches = {
            (namespace, name): asked for namespace, each in self._plans.items() for name, asked in each.reads.items()
        }
        for (namespace, name), answer in fetch.read_directly(self._fleet.vaults, fetches).items():
            if isinstance(answer, ServiceError):
                self._fleet.catalog.refused(self._graphs[namespace].sources[name].vault, answer)
            if isinstance(answer, Content):
                self._take(namespace, name, fetches[namespace, name], answer)
            elif not isinstance(answer, ServiceError):
                self._learn(namespace, troubles={name: Verdict(State.BLOCKED, Reason.BAD_VALUE, str(answer))})
            elif self._tolerant and answer.status == 403:
                self._set(namespace, unreadable=self._situations[namespace].unreadable | {name})
            else:
                self._learn(
                    namespace, troubles={name: service_verdict(answer, Reason.VAULT_ERROR, self._cluster.kube.now())}
                )
        return bool(fetches)

    def _take(self, namespace: str, name: str, asked: Fetch, content: Content) -> bool:
        if verdict := fetch.surprise(asked, content):
            self._learn(namespace, troubles={name: verdict})
            return False
        known = self._situations[namespace].contents.get(name)
        self._learn(namespace, contents={name: content if content.files or not known else known})
        return True

    def _probe(self) -> bool:
        wanted = [probe for each in self._plans.values() for probe in each.probes]
        if not wanted or self._heed_pauses():
            return bool(wanted)
        outcomes = fetch.run_probes(self._cluster, wanted, self._fleet.config.probe, self._situations)
        for probe, outcome, as_of in outcomes:
            namespace, now, record = probe.source.namespace, round(self._cluster.kube.now(), 3), None
            if isinstance(outcome, ServiceError):
                self._learn(
                    namespace, troubles={probe.source.name: service_verdict(outcome, Reason.CLUSTER_ERROR, now)}
                )
            elif isinstance(outcome, probing.Failure):
                record = ProbeRecord(now, outcome.reason, outcome.message)
            elif outcome and self._take(namespace, probe.source.name, probe.fetch, outcome):
                record = ProbeRecord(as_of)
            self._learn(namespace, probed={probe.name: record})
        return True

    def _record(self) -> bool:
        """The journal goes before the Secrets: it has how each workload served before a value could reach it."""
        pages = {
            namespace: plan.page
            for namespace, plan in self._plans.items()
            if plan.page and plan.page != self._journal.page(namespace) and namespace not in self._unrecorded
        }
        if not pages or self._heed_pauses():
            return bool(pages)
        calls = [(namespace, partial(self._write_page, namespace, page)) for namespace, page in pages.items()]
        for namespace, error in zip(pages, call_apart(self._cluster, calls, self._situations), strict=True):
            if error:
                self._unrecorded.add(namespace)
                trouble = apply.trouble(error, self._cluster.kube.now())
                self._learn(namespace, troubles=dict.fromkeys(self._graphs[namespace].sources, trouble))
            else:
                self._set(namespace, journal=pages[namespace])
        return True

    def _write_page(self, namespace: str, page: Page) -> ServiceError | None:
        try:
            self._journal.write_page(namespace, page)
        except ServiceError as error:
            return error
        return None

    def _write(self) -> bool:
        writes = [write for plan in self._plans.values() for write in plan.writes]
        if not writes or self._heed_pauses():
            return bool(writes)
        for done in apply.write_classes(self._cluster, writes, self._situations):
            namespace, name = done.source.namespace, done.source.name
            snapshot = self._situations[namespace].snapshot
            secrets = {**snapshot.secrets, **{secret.name: secret for secret in done.secrets}}
            self._set(namespace, snapshot=structs.replace(snapshot, secrets=secrets))
            self._learn(namespace, troubles={name: done.trouble} if done.trouble else {}, written=done.written)
            self._notices += done.notices
            self.acted |= bool(done.notices)
        return True

    def _poke(self) -> bool:
        wanted = [poke for plan in self._plans.values() for poke in plan.pokes]
        if not wanted or self._heed_pauses():
            return bool(wanted)
        members, pauses = self._fleet.members(), self._fleet.pauses.in_force()
        reach = pokes.Reach(rules=self._rules, members=members, pauses=pauses, selected=self._selected)
        for poke, outcome in pokes.poke_all(self._cluster, wanted, reach, self._situations):
            section = "troubles" if isinstance(outcome, Verdict) else "poked"
            self._learn(poke.source.namespace, **{section: {poke.source.name: outcome}})
            self.acted |= section == "poked"
        return True

    def _orders(self) -> dict[str, Restart]:
        return {
            _slot(namespace, order.workload.kind, order.workload.name): order
            for namespace, each in self._plans.items()
            for order in each.restarts
        }

    def _restart(self) -> dict[str, Verdict]:
        slots = self._admit(self._orders())
        self._get_ready(slots)
        orders = self._orders()
        self._preflights.keep([order.workload for key, order in orders.items() if key not in slots])
        admitted = {key: orders[key] for key in sorted(slots & orders.keys())}
        put_off = restarts.disturbed(self._cluster, admitted)
        due = {key: order for key, order in admitted.items() if key not in put_off}
        return dict.fromkeys(orders, _QUEUED) | put_off | self._carry_out(due)

    def _carry_out(self, orders: Mapping[str, Restart]) -> dict[str, Verdict]:
        evictions = {key: order for key, order in orders.items() if order.evict}
        patches = {key: order for key, order in orders.items() if not order.evict}
        outcomes = eviction.evict_all(self._cluster, self._rules, evictions, self._journal, self._situations)
        outcomes |= zip(
            patches, apply.restart_all(self._cluster, list(patches.values()), self._situations), strict=True
        )
        verdicts: dict[str, Verdict] = {}
        for key, outcome in outcomes.items():
            verdicts[key] = outcome if isinstance(outcome, Verdict) else _EVICTED if key in evictions else _RESTARTED
        self._notices += [outcome for outcome in outcomes.values() if isinstance(outcome, apply.Notice)]
        self.acted |= bool(self._notices)
        made = (orders[key] for key, outcome in outcomes.items() if isinstance(outcome, apply.Notice))
        self._restarted += [restarts.begun(self._rules.cluster, order) for order in made if order.begins]
        self._note_restarts(order for key, order in patches.items() if verdicts[key] is _RESTARTED)
        return verdicts

    def _get_ready(self, slots: Collection[str]) -> None:
        """Makes sure that nothing which those restarts rest on is out of date."""

        def due() -> list[Restart]:
            return [order for key, order in self._orders().items() if key in slots]

        # Twice, since running a dated probe again may only collect one that an earlier run left behind.
        for _ in range(2):
            for order in (order for order in due() if order.dated_probes):
                self._learn(order.workload.namespace, repeated=order.dated_probes)
            self._prepare()
        kube = self._cluster.kube
        if (margin := max((order.not_before for order in due()), default=0) - kube.reached()) > 0:
            log.event("margin.awaited", seconds=round(margin, 3))
            kube.clock.sleep(margin)
        # One that queued for its slot passed its pre-flight in an earlier pass.
        workloads = [order.workload for order in due() if order.workload.stops_first]
        if due():
            self._heed_pauses()
        self._learn_replacements(workloads, self._preflights.examine(workloads))
        self._plan()

    def _note_restarts(self, orders: Iterable[Restart]) -> None:
        """The workloads carry their records too, so this may fail."""
        pages: dict[str, dict[str, RestartRecord]] = defaultdict(dict)
        for order in orders:
            pages[order.workload.namespace][order.workload.uid] = order.record

        def note(namespace: str) -> None:
            page = self._journal.page(namespace)
            self._write_page(namespace, structs.replace(page, restarts={**page.restarts, **pages[namespace]}))

        call_apart(self._cluster, [(namespace, partial(note, namespace)) for namespace in pages], self._situations)

    def _admit(self, orders: Mapping[str, Restart]) -> frozenset[str]:
        results = [result for each in self._plans.values() for result in each.results if result.kind.restartable]
        seen = {_slot(each.namespace, each.kind, each.name) for each in results}
        in_flight = {
            f"{namespace}/{title}": vaults
            for namespace, each in self._plans.items()
            for title, vaults in each.in_flight.items()
        }
        demand = budget.Demand(
            cluster=self._rules.cluster,
            wanted={key: order.vaults for key, order in orders.items()},
            budgets={key: order.budgets for key, order in orders.items()},
            in_flight=in_flight,
            judged=seen,
            existing={
                namespace: {_slot(namespace, each.kind, each.name) for each in situation.snapshot.workloads}
                for namespace, situation in self._situations.items()
            },
            observed=self._started,
        )
        return slots.admit(self._fleet, demand) if seen else frozenset()


def _slot(namespace: str, kind: str, name: str) -> str:
    return f"{namespace}/{kind}/{name}"
