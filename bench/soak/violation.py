"""What a judge found wrong."""

from dataclasses import dataclass

from bench.soak.sites import Site


@dataclass(frozen=True)
class Violation:
    judge: str
    message: str
    site: Site | None = None
