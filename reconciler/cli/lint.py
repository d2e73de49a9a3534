"""The `lint` command."""

import json
import sys
from dataclasses import asdict
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from reconciler.domain.errors import InputError

if TYPE_CHECKING:
    from reconciler.planning.lint import LintReport


class LintOutput(StrEnum):
    TABLE = "table"
    JSON = "json"


def lint(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Manifests; - is standard input.")],
    output: Annotated[LintOutput, typer.Option("--output", "-o", help="How to print findings.")] = LintOutput.TABLE,
) -> None:
    """Find what would fail after deployment, in manifests alone."""
    from reconciler.adapters.files import read_input
    from reconciler.planning.lint import lint_manifests

    try:
        report = lint_manifests(
            ("<stdin>" if path == "-" else path, read_input(path, "manifests")) for path in dict.fromkeys(files)
        )
    except InputError as error:
        typer.echo(_inert(str(error)), err=True)
        raise typer.Exit(2) from None
    if output is LintOutput.JSON:
        typer.echo(json.dumps({"version": 1, **asdict(report)}, indent=2))
    else:
        _print(report)
    raise typer.Exit(1 if report.findings else 0)


def _print(report: "LintReport") -> None:
    """`file:line:` comes first and is never wrapped, as editors and CI systems link that form."""
    for finding in report.findings:
        name = "/".join(filter(None, (finding.namespace, finding.name)))
        source = f" (from {finding.source})" if finding.source else ""
        typer.echo(_inert(f"{finding.file}:{finding.line}: {finding.code}: {finding.kind} {name}{source}"))
        typer.echo(_inert(f"    {finding.message}"))
        typer.echo(_inert(f"    {finding.cure}"))
    findings = _count(len(report.findings), "finding", "findings")
    classes, workloads = _count(report.classes, "class", "classes"), _count(report.workloads, "workload", "workloads")
    typer.echo(f"{findings} in {classes} and {workloads}.")
    if report.classes and not report.workloads:
        typer.echo("Add the workloads to the input to have their mounts and keys checked too.", err=True)


def _count(number: int, one: str, many: str) -> str:
    return f"{number} {one if number == 1 else many}"


def _inert(text: str) -> str:
    """Control characters as escapes, and likewise whatever the console's encoding lacks."""
    text = "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)
