"""From what each cluster showed to the answer."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from reconciler import __version__
from reconciler.model.cluster import Kind
from reconciler.model.requests import Scope
from reconciler.model.searched import Fetcher
from reconciler.model.teams import Caller
from reconciler.model.verification import UNLISTED, Conclusion, Copies, Coverage, Gap, Holder, Verification, Waiver
from reconciler.planner.actions import Probe
from reconciler.planner.reloads import OWNERS_WORD
from reconciler.proof.values import FileState
from reconciler.verify import suspicion
from reconciler.verify.embedding import Embedder
from reconciler.verify.needles import SHORTEST_CONTAINED, Needles
from reconciler.verify.places import Place
from reconciler.verify.question import Question

E = TypeVar("E", Holder, Gap)
_Compared = Mapping[bool | None, list[str]]
"""The earlier versions, by whether they have the current value."""

_NOT_ENROLLED = "It is not enrolled, and {} may fetch the object. Enrol it, or check it yourself and waive it."
OUTSIDE = (
    "Consumers outside Kubernetes, and clusters that are not in the configuration, are beyond this check. So are "
    "programs that call the vault themselves.",
    "It does not search ConfigMaps, images or disks. It finds no copy that is encrypted or compressed, or that went "
    f"before any check saw it. A value of under {SHORTEST_CONTAINED} bytes is found only as a whole key or variable.",
    "It reads no other vault object. One that has the value in it is found only through a Secret that it fills, so "
    "without such a Secret its mounted files are beyond this check.",
)


@dataclass(frozen=True, kw_only=True)
class Asked:
    scope: Scope
    """For a team, it is `within` their territory."""
    not_version: str = ""
    by_version: bool = False
    ignore_untracked: bool = False
    excepted: tuple[str, ...] = ()
    may_read_values: bool = False
    caller: Caller | None = None


@dataclass(frozen=True, kw_only=True)
class Inquiry:
    """What was asked, with all that the vault had to say."""

    asked: Asked
    question: Question
    needles: Needles
    public_keys: Mapping[str, bytes]
    """By version, if it is a certificate."""
    places: tuple[Place, ...] = ()
    probe_failure: str = ""
    embedders: Mapping[str, Embedder] = field(default_factory=dict)


@dataclass(kw_only=True)
class Part(suspicion.Suspects):
    unread: list[Gap] = field(default_factory=list)
    files: list[FileState] = field(default_factory=list)
    coverage: Coverage | None = None
    moved: bool = False
    """A Secret changed during the look, so an all-clear takes another."""
    probes: list[Probe] = field(default_factory=list)
    """Those that could get the values."""
    enrolled: set[tuple[str, str]] = field(default_factory=set)
    """The namespace and UID of each fetcher that this look has spoken for."""
    unenrolled: list[Fetcher] = field(default_factory=list)
    embedders: list[Embedder] = field(default_factory=list)

    def add_fetcher(self, fetcher: Fetcher) -> None:
        doubt = suspicion.Suspicion(tied=False, message="It may fetch the object, and the reconciler cannot judge it.")
        self.add(fetcher.namespace, fetcher.kind, fetcher.name, [doubt])

    def miss(self, namespace: str, message: str) -> None:
        place = "/".join(filter(None, (self.cluster, namespace)))
        self.unread.append(Gap(self.cluster, "" if namespace == UNLISTED else namespace, message, place))


def add_unenrolled(parts: Sequence[Part]) -> None:
    """Two entries of the configuration may divide one API server between them. Only a UID shows that for sure."""
    enrolled = {pair for part in parts for pair in part.enrolled}
    for part in parts:
        for fetcher in (it for it in part.unenrolled if (it.namespace, it.uid) not in enrolled):
            part.miss(fetcher.namespace, _NOT_ENROLLED.format(f"{fetcher.kind} {fetcher.name}"))
            part.add_fetcher(fetcher)


def conclude(inquiry: Inquiry, parts: Sequence[Part], started: float) -> Verification:
    asked, question, places = inquiry.asked, inquiry.question, inquiry.places
    earlier = _compared(inquiry, [file for part in parts for file in part.files])
    every, others, gaps = _gathered(question, earlier, parts)
    found = (*_with_the_same_key(inquiry, earlier), *(_unwaived(every, places) or _in_vault(question, earlier)))
    untracked, unread = _unwaived(others, places), _unwaived(gaps, places)
    held = found or (untracked and not asked.ignore_untracked)
    clusters = tuple(part.coverage for part in parts if part.coverage)
    copies, caveat = _copies(inquiry)
    differing = (version.id for version in question.history.versions if version.id not in earlier[True])
    return Verification(
        outcome=Conclusion.UNREAD if unread else Conclusion.HELD if held else Conclusion.CLEAR,
        copies=copies,
        caveat=caveat,
        object=question.label,
        checked=round(started, 3),
        release=__version__,
        caller=asked.caller,
        current=question.current,
        previous=next((version for version in differing if version != question.current), ""),
        not_version=question.not_version or None,
        asked_about=tuple(it for it in question.asked_about if question.not_version or it not in earlier[True]),
        same_value=tuple(earlier[True]),
        other_value=tuple(earlier[False]),
        not_compared=tuple(earlier[None]),
        not_searched=inquiry.needles.missing,
        waived=_waived(asked),
        exceptions=_exceptions(places, (*every, *others), gaps),
        holders=found,
        untracked=untracked,
        unread=unread,
        clusters=clusters,
        limits=(*filter(None, [caveat]), *OUTSIDE, *_limits(parts)),
    )


def _gathered(
    question: Question, earlier: _Compared, parts: Sequence[Part]
) -> tuple[tuple[Holder, ...], tuple[Holder, ...], list[Gap]]:
    """The holders, the untracked ones and the gaps, before any waiver."""
    suspects = [holder for part in parts for holder in (*part.holders, *_still_uncompared(question, earlier, part))]
    every = suspicion.merged(suspects)
    others = suspicion.merged((holder for part in parts for holder in part.untracked), every)
    return every, others, sorted({gap for part in parts for gap in part.unread})


def _waived(asked: Asked) -> tuple[str, ...]:
    waivers = {"by-version": asked.by_version, "ignore-untracked": asked.ignore_untracked, "except": asked.excepted}
    return tuple(name for name, given in waivers.items() if given)


def _exceptions(places: Iterable[Place], holders: Sequence[Holder], gaps: Sequence[Gap]) -> tuple[Waiver, ...]:
    return tuple(Waiver(str(it), tuple(filter(it.covers, holders)), tuple(filter(it.covers, gaps))) for it in places)


def _unwaived(entries: Iterable[E], places: Sequence[Place]) -> tuple[E, ...]:
    return tuple(entry for entry in entries if not any(place.covers(entry) for place in places))


def _compared(inquiry: Inquiry, files: Sequence[FileState]) -> _Compared:
    question, searched = inquiry.question, inquiry.needles.question
    earlier: dict[bool | None, list[str]] = {True: [], False: [], None: []}
    for version in (version.id for version in question.history.versions if version.id != question.current):
        answers = {question.equal(version, question.current, file) for file in (None, *files)}
        answers.add(searched.equal(version, question.current))
        earlier[True if True in answers else False if False in answers else None].append(version)
    return earlier


def _still_uncompared(question: Question, earlier: _Compared, part: Part) -> Iterator[Holder]:
    """What one namespace could not compare, another may have."""
    is_other = question.not_version in earlier[False]
    return (holder for holder in part.uncompared if not (is_other and holder.versions == (question.current,)))


def _copies(inquiry: Inquiry) -> tuple[Copies, str]:
    """How far the search by bytes went, and the first line of the result if that was not all the way."""
    needles, history = inquiry.needles, inquiry.question.history
    if not needles.missing:
        mine = "Copies were not searched outside your team's namespaces. An operator's check does that."
        return (Copies.PARTLY, mine) if inquiry.asked.scope.within else (Copies.SEARCHED, "")
    if inquiry.probe_failure:
        return Copies.FAILED, f"Copies were not searched. {inquiry.probe_failure} Ask as someone who may read them."
    if not needles.question.values:
        cure = "Ask without --url, as someone who may read them, or add a grant."
        return Copies.NOT_SEARCHED, f"Copies were not searched, as the values could not be read. {cure}"
    disabled = any(version.id in needles.missing and not version.enabled for version in history.versions)
    cure = "A disabled version cannot be read." if disabled else "Name one with --not-version."
    versions = ", ".join(version[:8] for version in needles.missing[:5]) + (" and more" if needles.missing[5:] else "")
    some = len(needles.missing) < len(inquiry.question.asked_about)
    return Copies.PARTLY if some else Copies.NOT_SEARCHED, f"Copies were not searched for version {versions}. {cure}"


def _limits(parts: Sequence[Part]) -> Iterator[str]:
    for coverage in (part.coverage for part in parts if part.coverage):
        if coverage.namespaces is not None:
            yield f"In cluster {coverage.cluster}, copies were looked for only in the enrolled namespaces."
        for what in coverage.unsearched:
            yield f"In cluster {coverage.cluster}, {what.subject} were not looked at, for lack of rights."
    for title in (title for part in parts for title in sorted(part.rereading)):
        yield f"{title} counts as having reread its files. {OWNERS_WORD}"


def _the_vault(question: Question, versions: Iterable[str], message: str, *, certain: bool = True) -> Holder:
    place = {"cluster": "", "namespace": "", "kind": Kind.OBJECT, "name": question.label}
    return Holder(**place, certain=certain, versions=tuple(versions), message=message)


def _in_vault(question: Question, earlier: _Compared) -> Iterator[Holder]:
    """Nothing may be running just now, but a value that the vault still gives out is not safe to revoke."""
    version = question.not_version
    if version and version in (question.current, *earlier[True]):
        yield _the_vault(question, [version], "Its current version has that value, and each new pod gets it.")
    elif version in earlier[None] and not question.by_version:
        message = "Its current version may have that value. The two could not be compared; --by-version accepts that."
        yield _the_vault(question, [version], message, certain=False)


def _with_the_same_key(inquiry: Inquiry, earlier: _Compared) -> Iterator[Holder]:
    question, keys = inquiry.question, inquiry.public_keys
    in_use = {keys[version.id] for version in question.history.newest if version.id in keys}
    versions = [
        it for it in question.asked_about if keys.get(it) in in_use and it not in (question.current, *earlier[True])
    ]
    if versions:
        message = (
            f"Its current version was renewed with the same private key as version {versions[0][:8]}, so whatever has "
            "the new certificate has the old key. Turn off key reuse in its policy, and renew it again."
        )
        yield _the_vault(question, versions, message)
