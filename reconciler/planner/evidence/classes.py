"""Each involved class with its files and Secrets, judged against the vault."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from reconciler.config.schema import Config
from reconciler.model.cluster import ProviderClass, Secret
from reconciler.model.content import Content
from reconciler.model.ledger import Ledger, ledger_of
from reconciler.model.results import Reason, State, Verdict
from reconciler.model.vault import ObjectRef
from reconciler.planner import standalone
from reconciler.planner.evidence.files import FileState, file_states
from reconciler.planner.evidence.keys import untouched
from reconciler.planner.evidence.ledger import credible_ledger, with_copied_failures
from reconciler.planner.evidence.secrets import SecretState, secret_state
from reconciler.planner.evidence.usage import Graph
from reconciler.planner.inputs import Situation


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassState:
    provider: ProviderClass
    ledger: Ledger
    verdict: Verdict | None = None
    """Why the class cannot be judged, or need not be."""
    files: Mapping[str, FileState] = field(default_factory=dict)
    secrets: tuple[SecretState, ...] = ()
    direct: bool = False
    """A grant covers all of its objects."""

    @property
    def name(self) -> str:
        return self.provider.name


@dataclass(frozen=True)
class Classes:
    states: Mapping[str, ClassState]
    secrets: Mapping[str, SecretState]


def _without_vault(config: Config, provider: ProviderClass, used: bool) -> Verdict | None:
    """The verdicts that need no call to a vault."""
    cloud = provider.parameters.get("cloudName", "").strip().lower()
    if provider.vault and not (config.vault(provider.vault) and cloud in ("", config.azure.driver_name.lower())):
        message = f"Its vault, {provider.vault[:40]}, is not in the configuration. Add it there to have it reconciled."
        return Verdict(State.SKIPPED, Reason.VAULT_NOT_LISTED, message)
    if provider.problem:
        return Verdict(State.BLOCKED, Reason.CLASS_INVALID, f"Class {provider.name}: {provider.problem}")
    if not used and (problem := standalone.annotation_problem(provider)):
        return Verdict(State.BLOCKED, Reason.BAD_ANNOTATION, problem)
    if not used:
        return Verdict(State.CURRENT, Reason.UNUSED, "Nothing uses this class.")
    return None


def _used(graph: Graph, provider: ProviderClass, secrets: Mapping[str, object]) -> bool:
    synced = any(spec.name in secrets for spec in provider.secrets) or standalone.is_standalone(provider)
    # A halt outlives the workload that failed.
    return bool(graph.users[provider.name]) or synced or bool(ledger_of(provider).failures)


def objects_needed(config: Config, graph: Graph, secrets: Mapping[str, object]) -> frozenset[ObjectRef]:
    return frozenset(
        ref
        for provider in graph.classes.values()
        if not _without_vault(config, provider, _used(graph, provider, secrets))
        for ref in provider.refs
    )


def keeper(config: Config, graph: Graph, secret: str) -> str:
    """Of the classes that declare a Secret, the one that judges it and keeps its record."""
    return min(graph.writers[secret], key=lambda writer: config.vault(writer.vault) is None).name


def judge_classes(situation: Situation, graph: Graph) -> Classes:
    states = {name: _class_state(situation, graph, provider) for name, provider in graph.classes.items()}
    return Classes(states, {secret.spec.name: secret for state in states.values() for secret in state.secrets})


def _with_known_bytes(
    content: Content, provider: ProviderClass, ledger: Ledger, secrets: Mapping[str, Secret]
) -> Content:
    """Adds the versions that the Secrets are known to hold, which the vault may no longer give out."""
    known = {}
    for spec in provider.secrets:
        secret, record = secrets.get(spec.name), ledger.secrets.get(spec.name)
        for key, path in spec.files.items():
            if secret and record and path in ledger.files and untouched(secret, record, key):
                recipe, version = record.keys[key].recipe, record.keys[key].version
                if recipe == ledger.files[path].recipe and version != content.versions.get(path):
                    known[path, version] = secret.data[key]
    return Content(content.versions, known | dict(content.files))


def _class_state(situation: Situation, graph: Graph, provider: ProviderClass) -> ClassState:
    rules, ledger = situation.rules, credible_ledger(provider, situation.now)
    ledger = with_copied_failures(
        ledger, provider, (each.workload for each in graph.users[provider.name]), situation.now
    )
    if verdict := _without_vault(rules.config, provider, _used(graph, provider, situation.snapshot.secrets)):
        return ClassState(provider=provider, ledger=ledger, verdict=verdict)
    content = situation.contents.get(provider.name)
    content = content and _with_known_bytes(content, provider, ledger, situation.snapshot.secrets)
    files = file_states(provider, situation.histories, ledger, content, situation.now)
    if isinstance(files, Verdict):
        return ClassState(provider=provider, ledger=ledger, verdict=files)
    specs = {spec.name: spec for spec in provider.secrets if keeper(rules.config, graph, spec.name) == provider.name}
    vault = rules.config.vault(provider.vault)
    direct = vault is not None and all(
        vault.granted(rules.grantee, provider.namespace, ref.name) for ref in provider.refs
    )
    secrets = tuple(
        secret_state(situation, graph, provider, spec, files, ledger.secrets.get(name), direct=direct)
        for name, spec in specs.items()
    )
    return ClassState(provider=provider, ledger=ledger, files=files, secrets=secrets, direct=direct)
