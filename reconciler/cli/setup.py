"""The set-up commands."""

import os
from typing import Annotated

import typer

from reconciler.cli import options
from reconciler.cli.terminal import plain_errors
from reconciler.domain import names


def manifests(
    subject: Annotated[
        str, typer.Option("--subject", metavar="NAME", help="The identity's user name; on AKS, its object id.")
    ],
    namespaces: Annotated[
        list[str] | None, typer.Option("--namespace", help="Only this namespace; repeatable. Default: all.")
    ] = None,
    probe_image: Annotated[
        str | None, typer.Option("--probe-image", help="The one image it may run. Default: the configuration's.")
    ] = None,
    config: options.Config = None,
) -> None:
    """Print a cluster's RBAC, and the admission policies that fence the identity in."""
    from reconciler.adapters.files import load_config
    from reconciler.domain.config import ProbeConfig
    from reconciler.planning.setup.enrolment import enrolment, with_image
    from reconciler.planning.setup.yaml_text import yaml_text

    with plain_errors():
        configured = config or os.environ.get(names.CONFIG_SETTING, "").strip()
        probe = load_config(config).probe if configured else ProbeConfig()
        if probe_image is not None:
            probe = with_image(probe, probe_image)
        typer.echo(yaml_text(enrolment(subject, namespaces or (), probe)), nl=False)
