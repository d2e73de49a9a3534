"""One synced Secret: how it stands against its class."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from reconciler.model import names
from reconciler.model.cluster import Owner, Pod, ProviderClass, Secret, SecretSpec, is_resource_name
from reconciler.model.content import Content
from reconciler.model.errors import InputError
from reconciler.model.objects import ObjectKind
from reconciler.model.results import Reason, State, Verdict
from reconciler.planner.inputs import Situation
from reconciler.planner.sources import Consumer, SecretState
from reconciler.proof import pods, seals
from reconciler.proof.keys import OTHER_BYTES, KeyFacts, key_state
from reconciler.proof.values import FileState
from reconciler.sources.csi import rendering, standalone
from reconciler.sources.csi.mounts import shown_version

if TYPE_CHECKING:
    from reconciler.sources.csi.usage import ClassGraph

TLS = "kubernetes.io/tls"
_SPLIT_FILES = (".crt", ".key")


def source_file(name: str, files: Mapping[str, FileState]) -> tuple[FileState, str] | None:
    """The mounted file behind a `secretObjects` name, and which of the add-on's parts of it is meant, if any."""
    if name in files:
        return files[name], ""
    base, suffix = name[:-4], name[-4:]
    if suffix in _SPLIT_FILES and base in files and files[base].wanted.ref.kind is ObjectKind.SECRET:
        return files[base], suffix
    return None


def secret_state(
    situation: Situation,
    graph: "ClassGraph",
    provider: ProviderClass,
    spec: SecretSpec,
    files: Mapping[str, FileState],
) -> SecretState:
    record = situation.journal.secrets.get(spec.name)
    secret = seals.recalled(situation.snapshot.secrets.get(spec.name), record)
    state = SecretState(spec=spec, source=provider, secret=secret, record=record)
    if problem := _problem(graph, provider, spec, files, secret):
        return replace(state, problem=problem)
    sources = {key: found for key, name in spec.files.items() if (found := source_file(name, files))}
    content = situation.contents.get(provider.name)
    try:
        values = _values(spec, sources, content)
    except InputError as error:
        return replace(state, problem=Verdict(State.BLOCKED, Reason.BAD_VALUE, str(error)))
    mounts = _mounts(graph, spec)
    rivals = tuple(
        (consumer, pod)
        for consumer, pod, status in mounts
        if any(pods.shows_other(shown_version(status, file), file) for file, _ in sources.values())
    )
    drivers = frozenset(name for _, pod, _ in mounts for name in pod.drivers)
    recipes = {key: _recipe(spec, key, file, part) for key, (file, part) in sources.items()}
    wanted = {key: f"{recipes[key]}@{file.wanted.version.id}" for key, (file, _) in sources.items()}
    sealed = seals.sealed_keys(secret, wanted, situation.now) if secret else {}

    def facts(key: str, file: FileState) -> KeyFacts:
        return KeyFacts(
            name=key,
            file=file,
            recipe=recipes[key],
            secret=secret,
            secret_record=record,
            sealed=sealed.get(key),
            found=_found(secret.data.get(key), values[key], file, content)
            if secret and content and key in values
            else None,
            behind=bool(rivals),
            synced=secret is not None and not rivals and _is_drivers_work(secret, key, file, provider, drivers),
        )

    owners = () if secret else _owners(graph, spec)
    return replace(
        state,
        keys={key: key_state(facts(key, file)) for key, (file, _) in sources.items()},
        read_keys=_read_keys(graph, spec),
        sealed=sealed,
        values=values,
        rivals=rivals,
        owners=owners,
        missing_owners=standalone.missing_owners(graph.writers[spec.name], secret) if secret else (),
        needed=bool(secret or owners),
        drivers=drivers,
    )


def _mounts(graph: "ClassGraph", spec: SecretSpec) -> list[tuple[Consumer, Pod, Mapping[str, str]]]:
    """The pods from whose files the driver can fill the Secret, each with the versions that its status shows."""
    return [
        (consumer, pod, pod.mounted[writer.name])
        for writer in graph.writers[spec.name]
        for consumer in graph.mounters(writer.name)
        for pod in consumer.workload.pods
        if writer.name in pod.mounted
    ]


def _recipe(spec: SecretSpec, key: str, file: FileState, part: str) -> str:
    return file.wanted.recipe + part + (f":{key}" if spec.type == TLS else "")


def _read_keys(graph: "ClassGraph", spec: SecretSpec) -> frozenset[str]:
    reads = (read for reader in graph.readers(spec.name) if reader.workload.pods for read in reader.reads)
    named = {read.key for read in reads if read.secret == spec.name}
    return frozenset(key for key in spec.files if named & {key, None})


def _is_drivers_work(
    secret: Secret, key: str, file: FileState, provider: ProviderClass, drivers: frozenset[str]
) -> bool:
    """Whether the driver alone has written the key, in a Secret that it made after the vault got the value.

    A backup can keep the driver's name, so this is never a proof.
    """
    writers = secret.writers.get(key, frozenset())
    is_recent = file.value.sole or secret.created >= file.value.born
    is_unedited = (provider.generation == 1 and not file.edited) or secret.created >= provider.edited
    return bool(writers) and writers | secret.makers <= drivers and is_recent and is_unedited


def _found(data: bytes | None, wanted: bytes, file: FileState, content: Content) -> str:
    if data == wanted:
        return file.wanted.version.id
    others = (each.id for each in file.history.versions if each.id not in file.value.versions)
    return next(
        (each for each in others if data is not None and content.files.get((file.wanted.path, each)) == data),
        OTHER_BYTES,
    )


def _problem(
    graph: "ClassGraph",
    provider: ProviderClass,
    spec: SecretSpec,
    files: Mapping[str, FileState],
    secret: Secret | None,
) -> Verdict | None:
    writers = graph.writers[spec.name]
    declared = [(writer, each) for writer in writers for each in writer.secrets if each.name == spec.name]
    if len(declared) > 1 and len({_promise(*each) for each in declared}) > 1:
        who = " and ".join(writer.name for writer in writers)
        message = f"Secret {spec.name} is declared in different ways by {who}. Give each its own secretName."
        return Verdict(State.BLOCKED, Reason.SECRET_CONFLICT, message)
    if mistake := _mistake_in_entry(spec, secret) or _mistake_in_keys(provider, spec, files):
        return Verdict(State.BLOCKED, Reason.CLASS_INVALID, f"Class {provider.name}: {mistake}")
    if secret and not secret.managed:
        message = (
            f"Secret {spec.name} lacks the label {names.MANAGED_LABEL}=true, so something other than the driver "
            "owns it. Rename it in the class, or delete it so that the driver makes it."
        )
        return Verdict(State.BLOCKED, Reason.SECRET_NOT_MANAGED, message)
    return None


def _mistake_in_entry(spec: SecretSpec, secret: Secret | None) -> str:
    if not (spec.name and spec.type and spec.files) or "" in spec.files:
        return "the driver makes no Secret from a secretObjects entry that lacks a secretName, type or key."
    if not is_resource_name(spec.name):
        return f"{spec.name[:80]!r} is not a Secret's name. Use lower-case letters, digits, hyphens and dots."
    if spec.type == "kubernetes.io/service-account-token" or (secret and secret.type.endswith("service-account-token")):
        return "a service account's token cannot come from a vault. Choose another type."
    return ""


def _mistake_in_keys(provider: ProviderClass, spec: SecretSpec, files: Mapping[str, FileState]) -> str:
    for key, name in spec.files.items():
        if spec.type == TLS and key not in ("tls.crt", "tls.key"):
            return f"a {TLS} Secret takes only the keys tls.crt and tls.key, not {key}."
        if not source_file(name, files):
            aliases = [entry.file for entry in provider.objects if entry.name == name and entry.file in files]
            cure = f"Use its alias, {aliases[0]}." if aliases else f"Use one of: {', '.join(list(files)[:10])}."
            return f"key {key} of Secret {spec.name} names {name}, which is not a mounted file. {cure}"
    return ""


def _promise(provider: ProviderClass, spec: SecretSpec) -> object:
    """What a class says a Secret holds, in a form that compares across classes."""

    def origin(name: str) -> object:
        for each in reversed(provider.objects):
            if name == each.file or name.startswith((f"{each.file}/", f"{each.file}.")):
                return provider.ref(each), each.version, each.format, each.encoding, name.removeprefix(each.file)
        return name

    return spec.type, frozenset((key, origin(name)) for key, name in spec.files.items())


def _values(
    spec: SecretSpec, sources: Mapping[str, tuple[FileState, str]], content: Content | None
) -> dict[str, bytes]:
    values = {}
    for key, (file, part) in sources.items():
        data = content.files.get((file.wanted.path, file.wanted.version.id)) if content else None
        if data is None:
            continue
        try:
            data = rendering.split_certificate(data)[_SPLIT_FILES.index(part)] if part else data
            values[key] = rendering.secret_value(spec.type, key, data)
        except InputError as error:
            raise InputError(f"{file.wanted.ref.label} gives no {key} for Secret {spec.name}. {error}") from None
    if spec.type == TLS and len(values) == 2:
        rendering.check_tls_pair(values["tls.crt"], values["tls.key"])
    rendering.check_registry_login(spec.type, values)
    return values


def _owners(graph: "ClassGraph", spec: SecretSpec) -> tuple[Owner, ...]:
    """Who a new Secret belongs to, so that it goes with them: a standalone class, else its mounters or readers."""

    def of_pods(consumers: Collection[Consumer]) -> list[Owner]:
        workloads = [each.workload for each in consumers]
        return [pod.owner or each.as_owner for each in workloads for pod in each.pods if pod.deleted is None]

    writers = {writer.name for writer in graph.writers[spec.name]}
    mounters = [each for name in sorted(writers) for each in graph.mounters(name)]
    readers = [
        each
        for each in graph.readers(spec.name)
        if spec.name not in each.named_secrets and not each.mounts & writers and not each.workload.finished
    ]
    chosen = of_pods(mounters) or of_pods(readers) or [each.workload.as_owner for each in readers]
    return standalone.owners(graph.writers[spec.name]) or tuple(dict.fromkeys(chosen))
