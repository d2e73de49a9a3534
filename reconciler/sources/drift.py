"""Which sources the heal timer looks at: classes that have changed, and any whose Secrets have lost a seal."""

from collections.abc import Mapping

from reconciler.model.cluster import ProviderClass, Secret
from reconciler.model.seals import secret_digest
from reconciler.model.sources import Source
from reconciler.proof.seals import intact_keys
from reconciler.sources.csi import standalone
from reconciler.sources.csi.hint import hint_of


def is_suspect(source: Source, secrets: Mapping[str, Secret]) -> bool:
    """`secrets` are its namespace's, and need only their metadata."""
    classes = [source] if isinstance(source, ProviderClass) else []
    if any((hint := hint_of(provider)) is None or hint.generation != provider.generation for provider in classes):
        return True
    for spec in source.secrets:
        secret = secrets.get(spec.name)
        if secret is None or standalone.missing_owners(classes, secret):
            return True
        own = secret_digest(secret.uid)
        # A source may leave it to the vault's value to name the keys.
        keys = spec.files.keys() if spec.files or classes else secret.written.keys()
        if keys - {key for seal in secret.seals if seal.secret == own for key in intact_keys(secret, seal)}:
            return True
    return False
