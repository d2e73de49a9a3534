"""Turns classes and Secrets, as Kubernetes has them, into the model's values."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from reconciler.kube import wire
from reconciler.kube.flux import dropped_annotations
from reconciler.model import names
from reconciler.model.cluster import Owner, ProviderClass, Secret, SecretSpec
from reconciler.model.errors import InputError
from reconciler.model.objects import is_object_name
from reconciler.model.seals import seal_named
from reconciler.sources.csi.objects import parse_objects


def is_probe(name: str, labels: Mapping[str, str] | None) -> bool:
    return name.startswith(names.PROBE_PREFIX) and names.PROBE_LABEL in (labels or {})


def provider_class(raw: wire.ProviderClass) -> ProviderClass:
    meta = raw.metadata
    created = wire.seconds(meta.creation_timestamp)
    secrets = tuple(
        SecretSpec(
            each.secret_name.strip(),
            each.type.strip(),
            {item.key.strip(): item.object_name.strip() for item in each.data or ()},
            each.labels or {},
            each.annotations or {},
        )
        for each in raw.spec.secret_objects or ()
    )
    keepers = {each.manager for each in meta.managed_fields or () if f"f:{names.LEDGER}" in _owned(each).annotations}
    provider = ProviderClass(
        namespace=meta.namespace,
        name=meta.name,
        uid=meta.uid,
        resource_version=meta.resource_version,
        generation=meta.generation,
        created=created,
        edited=created if meta.generation == 1 else wire.edited(meta),
        provider=raw.spec.provider,
        parameters={},
        secrets=secrets,
        labels=meta.labels or {},
        annotations=meta.annotations or {},
        ledger_is_ours=names.FIELD_MANAGER in keepers,
        not_in_git=dropped_annotations(meta),
    )
    return with_parameters(provider, raw.spec.parameters or {})


def _owned(entry: wire.ManagedFields) -> wire.ManagedMeta:
    return (entry.fields_v1 and entry.fields_v1.metadata) or wire.ManagedMeta()


def with_parameters(provider: ProviderClass, parameters: Mapping[str, str]) -> ProviderClass:
    """The class as the Azure provider would read it with these parameters."""
    provider = replace(provider, parameters=parameters, objects=(), problem="")
    if provider.provider != "azure":
        return provider
    for required in ("keyvaultName", "objects"):
        if not parameters.get(required, "").strip():
            return replace(provider, problem=f"The parameter {required} is not set. Add it to the class.")
    try:
        objects = parse_objects(parameters["objects"])
    except InputError as error:
        return replace(provider, problem=str(error))
    for spec in objects:
        if not is_object_name(spec.name):
            problem = f"{spec.name[:140]!r} is not a vault object's name: use letters, digits and hyphens."
            return replace(provider, problem=problem)
    return replace(provider, objects=objects)


def _data_keys(entry: wire.ManagedFields) -> frozenset[str]:
    return _keys(entry.fields_v1.data if entry.fields_v1 else ())


def _text_keys(entry: wire.ManagedFields) -> frozenset[str]:
    return _keys(entry.fields_v1.string_data if entry.fields_v1 else ())


def _keys(fields: Iterable[str]) -> frozenset[str]:
    return frozenset(field[2:] for field in fields if field[:2] == "f:")


def secret(raw: wire.Secret) -> Secret:
    """A Secret. From a metadata-only list it has no `data`, yet `written` still names its keys."""
    meta = raw.metadata
    entries = meta.managed_fields or ()
    named = [(entry, seal_named(entry.manager, _data_keys(entry))) for entry in entries]
    seals, others = [seal for _, seal in named if seal], [entry for entry, seal in named if not seal]
    owned = frozenset(key for entry in entries for key in _data_keys(entry) | _text_keys(entry))
    times: dict[str, float] = defaultdict(float)
    bypassed: dict[str, float] = defaultdict(float)
    writers: dict[str, frozenset[str]] = defaultdict(frozenset)
    claimed, applied = set[str](), set[str]()
    for entry in others:
        is_ours, own = entry.manager == names.FIELD_MANAGER, _data_keys(entry) | _text_keys(entry)
        is_applier = entry.operation == "Apply" and not is_ours
        claimed |= own if is_ours else set()
        applied |= own if is_applier else set()
        # An apply of `stringData` changes bytes and leaves their owners be. Its manager may since have dropped the
        # key, which keeps those bytes, or have moved it to `data`.
        for key in owned if _text_keys(entry) else own:
            # An entry has no time if its manager has only applied bytes that were there already.
            times[key] = max(times[key], wire.seconds(entry.time))
            writers[key] |= {entry.manager} - {names.FIELD_MANAGER}
            if is_applier and entry.time:
                bypassed[key] = max(bypassed[key], wire.seconds(entry.time))
    makers = {each.manager for each in entries if each.fields_v1 and each.fields_v1.type}
    keys = frozenset(raw.data) if raw.data is not None else owned
    return Secret(
        namespace=meta.namespace,
        name=meta.name,
        uid=meta.uid,
        resource_version=meta.resource_version,
        created=wire.seconds(meta.creation_timestamp),
        managed=(meta.labels or {}).get(names.MANAGED_LABEL) == "true",
        written={key: times[key] or math.inf for key in keys},
        seals=tuple(seals),
        claimed=frozenset(claimed),
        writers=dict(writers),
        makers=frozenset(makers - {names.FIELD_MANAGER}),
        applied=frozenset(applied),
        bypassed=dict(bypassed),
        data=raw.data or {},
        type=raw.type,
        labels=meta.labels or {},
        annotations=meta.annotations or {},
        owners=tuple(Owner(each.api_version, each.kind, each.name, each.uid) for each in meta.owner_references or ()),
    )
