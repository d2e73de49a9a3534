"""A class's `objects` parameter, read as the Azure provider reads it."""

from dataclasses import dataclass

import yaml

_NULL = "tag:yaml.org,2002:null"


class MountError(Exception):
    """The provider or the driver refuses a mount; the text goes into the FailedMount event."""


@dataclass(frozen=True)
class Wanted:
    name: str
    type: str
    alias: str = ""
    version: str = ""
    history: int = 0
    format: str = ""
    encoding: str = ""
    permission: str = ""

    @property
    def file(self) -> str:
        return self.alias or self.name


def parse_objects(text: str) -> list[Wanted]:
    if not text:
        raise MountError("objects is not set")
    array = _fields(text).get("array")
    if array is None or array.tag == _NULL:
        return []
    if not isinstance(array, yaml.SequenceNode):
        raise MountError("failed to yaml unmarshal objects: array is not a list")
    return [_checked(_wanted(_fields(_text(item)))) for item in array.value]


def _fields(text: str) -> dict[str, yaml.Node]:
    # Nodes, not values: Go fills a string field with the scalar as it was spelt.
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError as error:
        raise MountError(f"failed to yaml unmarshal objects: {error}") from error
    if root is None or root.tag == _NULL:
        return {}
    if not isinstance(root, yaml.MappingNode):
        raise MountError("failed to yaml unmarshal objects: not a mapping")
    fields = {_text(key): value for key, value in root.value}
    if len(fields) != len(root.value):
        raise MountError("failed to yaml unmarshal objects: mapping key already defined")
    return fields


def _text(node: yaml.Node | None) -> str:
    if node is None or node.tag == _NULL:
        return ""
    if not isinstance(node, yaml.ScalarNode):
        raise MountError(f"failed to yaml unmarshal objects: cannot unmarshal {node.tag} into string")
    return str(node.value)


def _wanted(fields: dict[str, yaml.Node]) -> Wanted:
    def text(name: str) -> str:
        return _text(fields.get(name)).strip()

    history = text("objectVersionHistory")
    if history and not fields["objectVersionHistory"].tag.endswith(":int"):
        raise MountError("failed to yaml unmarshal objects: cannot unmarshal !!str into int32")
    return Wanted(
        name=text("objectName"),
        type=text("objectType"),
        alias=text("objectAlias"),
        version=text("objectVersion"),
        history=yaml.safe_load(history) or 0,
        format=text("objectFormat").lower(),
        encoding=text("objectEncoding").lower(),
        permission=text("filePermission"),
    )


def _checked(wanted: Wanted) -> Wanted:
    if wanted.type not in ("secret", "key", "cert"):
        raise MountError(f"invalid vaultObjectTypes {wanted.type!r}. Should be secret, key, or cert")
    if wanted.format not in ("", "pem", "pfx") or (wanted.format == "pfx" and wanted.type != "secret"):
        raise MountError(f"invalid objectFormat {wanted.format} for objectType {wanted.type}")
    if wanted.encoding not in ("", "utf-8", "hex", "base64") or (wanted.encoding and wanted.type != "secret"):
        raise MountError(f"invalid objectEncoding {wanted.encoding} for objectType {wanted.type}")
    if not wanted.name or wanted.file.startswith(("/", "..")) or ".." in wanted.file.split("/"):
        raise MountError(f"invalid file name {wanted.file!r}")
    if wanted.permission.strip("01234567"):
        raise MountError(f"file permission must be a valid octal number: {wanted.permission}")
    return wanted
