"""One look at one cluster: a search of every Secret and pod, and a dry run of the sources that may give the object."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from msgspec import structs

from reconciler.engine.passes import Pass, run_pass
from reconciler.fleet.clusters import Fleet, Member
from reconciler.kube import untracked
from reconciler.kube.journal import JournalStore, Pages
from reconciler.kube.search import KUBE_SYSTEM, Searched, search
from reconciler.model.cluster import Kind, Pod
from reconciler.model.errors import ConflictError, InputError, ServiceError
from reconciler.model.journal import ClusterPage, CopyRecord, Page
from reconciler.model.requests import Options, Request, Scope, Trigger
from reconciler.model.results import SERVICE_TROUBLE, Reason, Result
from reconciler.model.searched import SearchedNamespace
from reconciler.model.sources import Source
from reconciler.model.teams import Territory
from reconciler.model.verification import UNLISTED, Coverage, Unsearched
from reconciler.planner.actions import Probe
from reconciler.planner.guard.health import Health
from reconciler.runtime import log
from reconciler.verify import holders, values
from reconciler.verify.conclusion import Part
from reconciler.verify.copies import Copies
from reconciler.verify.embedding import Embedder, Mounts, embedders_in, matched_keys
from reconciler.verify.holders import Judged
from reconciler.verify.namespace import examine
from reconciler.verify.needles import Needles
from reconciler.verify.other_sources import changed, with_others
from reconciler.verify.question import Question
from reconciler.verify.traces import Traces

_WRITE_TRIES = 4


@dataclass(frozen=True, kw_only=True)
class Look:
    fleet: Fleet
    question: Question
    needles: Needles
    embedders: Mapping[str, Embedder]
    """By label, the other objects in which an earlier look has found the value."""
    territory: Territory | None
    """A comparison answers guesses, so for a team nothing is compared outside its own namespaces."""
    started: float

    def at(self, member: Member) -> Part:
        part = Part(cluster=member.name)
        try:
            self._fill(member, part)
        except (ServiceError, InputError) as error:
            part.miss("", str(error))
        return part

    @cached_property
    def _no_needles(self) -> Needles:
        return Needles(replace(self.question, values={}))

    def _is_own(self, member: Member, namespace: str) -> bool:
        return self.territory is None or self.territory.owns(member.name, namespace)

    def _needles(self, member: Member, namespace: str) -> Needles:
        return self.needles if self._is_own(member, namespace) else self._no_needles

    def _fill(self, member: Member, part: Part) -> None:
        fleet, cluster, has_values = self.fleet, self.fleet.cluster(member), bool(self.needles.question.values)

        def find(namespace: str, data: bytes) -> tuple[str, ...]:
            return self.needles.find(data) if has_values and self._is_own(member, namespace) else ()

        searched = search(cluster, member.config.namespaces, find)
        unsearched = list(self._note_failures(member, searched, part))
        store = JournalStore(cluster.kube, fleet.config.journal.namespace)
        stored = store.read([place.name for place in searched.namespaces])
        done = self._dry_run(member, searched, stored, part)
        judged = dict(self._judge(member, searched, done, part))
        part.files += [file for each in judged.values() for files in each.files.values() for file in files]
        part.moved = _has_moved(searched, done)
        fetched, edited = self._look_beyond(member, judged, part, unsearched)
        _add_unjudged(searched, judged, fetched)
        copies = {}
        for place in searched.namespaces:
            page = done.situations[place.name].journal if place.name in judged else stored.namespaces[place.name].page
            is_own = self._is_own(member, place.name)
            copies[place.name] = Copies(
                needles=self._needles(member, place.name),
                secrets=place.secrets,
                journal=page if is_own else structs.replace(page, copies={}),
                judged=judged.get(place.name, Judged()),
                fetched=fetched[place.name],
                edited=edited[place.name],
            )
        checked, now, facts = [], cluster.kube.now(), stored.cluster.page
        health = Health(now=now, deadline=fleet.config.rollouts.deadline)
        for place in searched.namespaces:
            own, is_enrolled = copies[place.name], cluster.enrols(place.name)
            traces = Traces(self.question, own.needles, place, own.journal, own.judged, now) if is_enrolled else None
            mounting = self._judge_embedded(member, place, done, part)
            checked.append(examine(place, copies, traces, part, mounting, health))
            news = own.worth_remembering(_newest_readers(place), now) if is_enrolled else {}
            if news and self._may_write(member, place.name, facts):
                _remember(store, place.name, news)
        part.probes = [] if has_values else list(self._probes(member, done, judged, facts))
        has_claims = any(pod.usage.claims for at in searched.namespaces for it in at.workloads for pod in it.pods)
        part.coverage = Coverage.of(
            member.name,
            member.config.namespaces,
            checked,
            [*unsearched, *([Unsearched.VOLUMES] if has_claims and cluster.volumes.refused else [])],
        )

    def _judge(self, member: Member, searched: Searched, done: Pass, part: Part) -> Iterator[tuple[str, Judged]]:
        places = {place.name: place for place in searched.namespaces}
        graphs = done.seen.graphs if done.seen else {}
        for name, situation in done.situations.items():
            usage, is_searched = graphs[name], not self._needles(member, name).missing
            classes = holders.judge(self.question, situation, usage.classes, part, is_searched=is_searched)
            place = places.get(name) or SearchedNamespace(name, {}, {}, (), ())
            yield name, with_others(classes, self.question, situation, usage, place, part, is_searched=is_searched)

    def _judge_embedded(self, member: Member, place: SearchedNamespace, done: Pass, part: Part) -> set[str]:
        """Notes the other objects that have the value. Returns the pods that mount one that was known already."""
        if not self._is_own(member, place.name):
            return set()
        situation = done.situations.get(place.name)
        usage = done.seen.graphs[place.name] if situation and done.seen else None
        if situation and usage:
            part.embedders += embedders_in(self.question.label, situation, usage, place)
        mounts = Mounts(needles=self.needles, embedders=self.embedders, place=place)
        return mounts.judge(situation, usage, part) if self.embedders else set()

    def _note_failures(self, member: Member, searched: Searched, part: Part) -> Iterator[Unsearched]:
        for namespace, error in searched.failed.items():
            # AKS Automatic shows nobody the Secrets there.
            if namespace == KUBE_SYSTEM and error.status == 403 and member.config.namespaces is None:
                yield Unsearched.KUBE_SYSTEM
            elif namespace == UNLISTED:
                part.miss(UNLISTED, f"Only the namespaces that have pods or classes were searched. {error}")
            else:
                part.miss(namespace, str(error))

    def _dry_run(self, member: Member, searched: Searched, stored: Pages, part: Part) -> Pass:
        cluster, ref = self.fleet.cluster(member), self.question.history.ref
        chosen = {
            (place.name, name): tied
            for place in searched.namespaces
            if cluster.enrols(place.name)
            for name, tied in _worth_judging(self.question, self.embedders, place, stored.namespaces[place.name].page)
        }
        scopes = (Scope(ref.vault, ref.name), *(Scope(namespace=at, class_name=name) for at, name in chosen))
        request = Request(Trigger.MANUAL, scopes, self.started, Options(dry_run=True))
        done = run_pass(self.fleet, member, [request], gated=False, tolerant=True)
        if further := tuple(_further(self.question, searched, stored, done, request)):
            request = structs.replace(request, scopes=scopes + further)
            done = run_pass(self.fleet, member, [request], gated=False, tolerant=True)

        def is_gap(result: Result) -> bool:
            if result.kind is Kind.CLUSTER:
                return result.reason is not Reason.NO_DRIVER
            # Another vault may refuse the caller. Its classes are then not judged, and their older pods are listed.
            tied = (chosen.get((result.namespace, name)) for name in result.classes)
            return result.reason in SERVICE_TROUBLE and any(tied)

        for result in filter(is_gap, done.results_for(request)):
            part.miss(result.namespace, result.message)
        for kind, error in done.seen.unlisted.items() if done.seen else ():
            part.miss(UNLISTED, f"Not every {kind} could be listed. {error}")
        return done

    def _look_beyond(
        self, member: Member, judged: Mapping[str, Judged], part: Part, unsearched: list[Unsearched]
    ) -> tuple[dict[str, dict[str, str]], dict[str, dict[str, float]]]:
        """For what may fetch the object and was not judged. Returns `fetched` and `edited` of each namespace."""
        config, ref, cluster = self.fleet.config, self.question.history.ref, self.fleet.cluster(member)
        url = next(config.vault_url(vault) for vault in config.vaults if vault.name == ref.vault)
        found = untracked.fetchers(cluster, member.config.namespaces, self.question.named_by, url, ref.name)
        for what, error in found.refused.items():
            unsearched.append(what)
            part.miss(UNLISTED, f"Nothing shows whether {what.subject} use the object. {error}")
        fetched: dict[str, dict[str, str]] = defaultdict(dict)
        edited: dict[str, dict[str, float]] = defaultdict(dict)
        for fetcher in found.fetchers:
            title, known = f"{fetcher.kind} {fetcher.name}", judged.get(fetcher.namespace, Judged())
            if fetcher.edited:
                edited[fetcher.namespace][fetcher.secret] = fetcher.edited
                continue
            if not cluster.enrols(fetcher.namespace):
                part.unenrolled.append(fetcher)
            else:
                part.enrolled.add((fetcher.namespace, fetcher.uid))
                if fetcher.kind is Kind.CLASS or fetcher.secret in known.own.keys() - known.unjudged.keys():
                    continue
                part.add_fetcher(fetcher)
            fetched[fetcher.namespace][fetcher.secret] = title
        return fetched, edited

    def _may_write(self, member: Member, namespace: str, facts: ClusterPage) -> bool:
        """By the rules of a pass. A command cannot see the pauses of an app that manages the namespace."""
        fleet = self.fleet
        is_managed = any(not managed or namespace in managed for managed in facts.apps.values())
        if member.observes or (is_managed and not fleet.app):
            return False
        with suppress(ServiceError):
            if any(pause.covers(member.name, member.grantee, namespace) for pause in fleet.pauses.in_force()):
                return False
            if fleet.fences and not member.config.local_accounts:
                fleet.fences.require(fleet.cluster(member).kube, namespace)
            return True
        return False

    def _probes(self, member: Member, done: Pass, judged: Mapping[str, Judged], facts: ClusterPage) -> Iterator[Probe]:
        """At most one that could get the values here."""
        question = self.question
        versions = values.worth_reading(question.history, question.not_version)
        for name, known in sorted(judged.items()) if set(versions) - {question.current} or question.not_version else ():
            if done.seen and self._is_own(member, name):
                ask = (done.situations[name], done.seen.graphs[name], question.label, versions)
                probe = next(filter(None, (state.probe_of(*ask) for state in known.states)), None)
                if probe and self._may_write(member, name, facts):
                    yield probe
                    return


def _add_unjudged(searched: Searched, judged: Mapping[str, Judged], fetched: dict[str, dict[str, str]]) -> None:
    """The Secrets of sources that have a problem, and the copies that no source speaks for, however far removed."""
    for name, known in judged.items():
        fetched[name] = {**known.unjudged, **fetched[name]}
    copies = defaultdict(list)
    for place in searched.namespaces:
        for secret in (secret for secret in place.secrets.values() if secret.origin):
            copies[secret.origin].append((place.name, secret.name))
    carriers = [(name, secret) for name, known in judged.items() for secret in known.secrets]
    carriers += [(name, secret) for name, filled in fetched.items() for secret in filled]
    while carriers:
        origin = carriers.pop()
        for name, secret in (*copies.pop(origin, ()), *copies.pop(("", origin[1]), ())):
            carriers.append((name, secret))
            if name not in judged or secret not in judged[name].keys:
                fetched[name].setdefault(secret, "another tool")


def _worth_judging(
    question: Question, embedders: Collection[str], place: SearchedNamespace, journal: Page
) -> Iterator[tuple[str, bool]]:
    """The classes that give the object or may have, even inside another, and whether anything ties each to it."""
    starts, mounts = holders.first_starts(place.workloads), defaultdict(set)
    for mount in (mount for workload in place.workloads for pod in workload.pods for mount in pod.usage.mounts):
        mounts[mount.source].add(mount)
    for provider in (provider for provider in place.classes.values() if provider.provider == "azure"):
        tied = question.is_tied_to(provider, journal) or any(
            question.named_by_volume(provider, mount) for mount in mounts[provider.name]
        )
        embeds = any(ref.label in embedders for ref in provider.refs) or matched_keys(
            question.label, provider, place, journal
        )
        if tied or embeds or holders.has_changed(provider, place.secrets, starts):
            yield provider.name, tied


def _further(question: Question, searched: Searched, stored: Pages, done: Pass, request: Request) -> Iterator[Scope]:
    """The ExternalSecrets and followers that may have given the value without naming it. Only a pass lists them."""
    left: dict[str, list[Source]] = defaultdict(list)
    for source in done.seen.others if done.seen else ():
        if (source.namespace, source.name) not in done.selected(request):
            left[source.namespace].append(source)
    for place in searched.namespaces:
        sources, journal = left[place.name], stored.namespaces[place.name].page
        matched = {source.name for source in sources if matched_keys(question.label, source, place, journal)}
        yield from (Scope(namespace=place.name, class_name=it) for it in matched | changed(question, sources, place))


def _has_moved(searched: Searched, done: Pass) -> bool:
    """The dry run reads pods before Secrets, so it would miss a pod that started on a Secret just before its change."""
    before = {place.name: place.secrets for place in searched.namespaces}
    for name, situation in done.situations.items():
        for spec in (spec for source in situation.snapshot.sources.values() for spec in source.secrets):
            then, now = before.get(name, {}).get(spec.name), situation.snapshot.secrets.get(spec.name)
            if now and (then is None or then.resource_version != now.resource_version):
                return True
    return False


def _newest_readers(place: SearchedNamespace) -> dict[str, float]:
    pods = sorted((pod for workload in place.workloads for pod in workload.pods), key=lambda pod: pod.created)
    return {name: pod.created for pod in pods for name in _secrets_of(pod, place)}


def _secrets_of(pod: Pod, place: SearchedNamespace) -> Iterator[str]:
    """A class's Secret is all that shows what its mounts have had."""
    yield from (read.secret for read in pod.usage.reads)
    for provider in filter(None, (place.classes.get(mount.source) for mount in pod.usage.mounts)):
        yield from (spec.name for spec in provider.secrets)


def _remember(store: JournalStore, namespace: str, news: Mapping[str, CopyRecord]) -> None:
    """A caller who may only read gets the same answer."""
    try:
        for _ in range(_WRITE_TRIES):
            with suppress(ConflictError):
                stored = store.read_again(namespace, Page)
                store.write(namespace, stored, structs.replace(stored.page, copies={**stored.page.copies, **news}))
                return
    except ServiceError as error:
        log.event("copies.not-recorded", namespace=namespace, message=str(error))
