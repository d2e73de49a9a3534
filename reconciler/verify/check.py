"""Looks through the whole fleet for whatever can still have an earlier value of one object."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from reconciler.fleet.clusters import CLUSTERS_AT_ONCE, Fleet, Member
from reconciler.fleet.lookup import find_version, object_history
from reconciler.model.objects import ObjectKind
from reconciler.model.requests import Scope
from reconciler.model.vault import History
from reconciler.model.verification import Conclusion, Verification
from reconciler.runtime.parallel import gather_until
from reconciler.verify import embedding, values
from reconciler.verify.conclusion import Asked, Inquiry, Part, add_unenrolled, conclude
from reconciler.verify.look import Look
from reconciler.verify.needles import Needles
from reconciler.verify.places import Place, parse_place
from reconciler.verify.question import Question

_SHARE_FOR_PROBES = 1 / 3


def is_granted(fleet: Fleet, scope: Scope) -> bool:
    """Whether the operator lets the app read the object's values: at all, or for the team that the scope is within."""
    vault = fleet.config.vault(scope.vault)
    grants = [grant for grant in vault.grants if grant.covers_object(scope.object)] if vault else []
    if scope.within is None:
        return bool(grants)
    grantees = {member.name: member.grantee for member in fleet.members()}
    return any(
        grant.covers(grantees.get(area.cluster, ""), namespace, scope.object)
        for grant in grants
        for area in scope.within.areas
        for namespace in (*area.namespaces, grant.namespace)
        if scope.within.owns(area.cluster, namespace)
    )


def verify(fleet: Fleet, asked: Asked, limit: float) -> Verification:
    deadline = fleet.clock.now() + limit
    inquiry = _inquiry(fleet, asked)
    unlisted = [_unread(group, f"Its clusters could not be listed. {error}") for group, error in fleet.rediscover()]
    everyone = fleet.members()
    names = {*(member.name for member in everyone), *fleet.groups()}
    places = tuple(sorted({parse_place(text, names, asked.scope.within) for text in asked.excepted}))
    inquiry = replace(inquiry, places=places)
    members = [member for member in everyone if not member.problem and Place(member.name) not in places]
    unlisted += [_unread(member.name, str(member.problem)) for member in everyone if member.problem]
    if not (everyone or unlisted):
        unlisted.append(_unread("", "The fleet has no cluster, so nothing was looked at."))
    look = partial(_look, fleet, members, deadline, limit)

    started, parts = look(inquiry)
    if candidates := [(member, probe) for member, part in zip(members, parts, strict=True) for probe in part.probes]:
        probed = values.by_probe(fleet, candidates, min(deadline, fleet.clock.now() + limit * _SHARE_FOR_PROBES))
        inquiry = _with_probed(inquiry, probed)
        started, parts = look(inquiry) if probed.stored else (started, parts)
    if embedders := _embedders(inquiry, parts):
        inquiry = replace(inquiry, embedders=embedders)
        started, parts = look(inquiry)
    found = conclude(inquiry, [*parts, *unlisted], started)
    if found.outcome is Conclusion.CLEAR and any(part.moved for part in parts):
        started, parts = look(inquiry)
        found = conclude(inquiry, [*parts, *unlisted], started)
    history = inquiry.question.history
    if found.outcome is Conclusion.CLEAR and _ids(fleet.vaults.history(history.ref)) != _ids(history):
        unlisted.append(_unread("", "The object got a new version during the check. Ask again."))
        return conclude(inquiry, [*parts, *unlisted], started)
    return found


def _look(
    fleet: Fleet, members: Sequence[Member], deadline: float, limit: float, inquiry: Inquiry
) -> tuple[float, list[Part]]:
    started, territory = fleet.clock.now(), inquiry.asked.scope.within
    look = Look(
        fleet=fleet,
        question=inquiry.question,
        needles=inquiry.needles,
        embedders=inquiry.embedders,
        territory=territory,
        started=started,
    )
    answers = gather_until(
        [partial(look.at, member) for member in members], deadline, CLUSTERS_AT_ONCE, now=fleet.clock.now
    )
    parts = [
        part or _unread(member.name, f"It or its vaults had not answered after {limit:g} s.")
        for member, part in zip(members, answers, strict=True)
    ]
    add_unenrolled(parts)
    return started, parts


def _embedders(inquiry: Inquiry, parts: Sequence[Part]) -> dict[str, embedding.Embedder]:
    """They take another look, as one cluster's Secret may be all that shows what the pods of another have mounted."""
    found = (each for part in parts for each in part.embedders)
    return embedding.by_label(found) if inquiry.question.may_concern_any else {}


def _unread(cluster: str, message: str) -> Part:
    part = Part(cluster=cluster)
    part.miss("", message)
    return part


def _ids(history: History) -> set[str]:
    return {version.id for version in history.versions}


def _inquiry(fleet: Fleet, asked: Asked) -> Inquiry:
    history = object_history(fleet, asked.scope)
    named = find_version(history, asked.not_version).id if asked.not_version else ""
    # A key's public part is no secret, and needs no grant.
    may_read = asked.may_read_values or history.ref.kind is ObjectKind.KEY
    read = values.from_vault(fleet, history, named) if may_read else values.Values()
    question = Question(
        history=history,
        current=read.current or (history.newest[0].id if len(history.newest) == 1 else ""),
        not_version=named,
        values=read.rendered,
        by_version=asked.by_version,
    )
    keys = values.public_keys(fleet, history, named, question.values)
    return Inquiry(asked=asked, question=question, needles=Needles(question, read.stored), public_keys=keys)


def _with_probed(inquiry: Inquiry, probed: values.Values) -> Inquiry:
    """A tenant can steer what a probe gets. So that is searched for, but never clears a pod that has an old version."""
    question = inquiry.question
    searched = replace(question, current=question.current or probed.current, values=probed.rendered)
    return replace(inquiry, needles=Needles(searched, probed.stored), probe_failure=probed.failure)
