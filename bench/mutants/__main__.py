"""How many of mutmut's changes to the planner and the proof `make check` notices: `python -m bench.mutants`.

Each change gets the type checker, and the tests that run its line for a limited time. So the figure is a lower bound.
"""

import argparse
import gc
import importlib
import os
import subprocess
import sys
from collections.abc import Collection, Iterator, Sequence
from multiprocessing import get_context
from multiprocessing.pool import Pool
from pathlib import Path

from bench.mutants.checks import is_noticed, silence
from bench.mutants.reach import Reach, files_to_trace, tests_for, trace
from bench.mutants.sampling import PACKAGES, Mutant, sample

# Imported once, before forking. None of them imports the planner or the proof.
_LIBRARIES = (
    "hypothesis.strategies",
    "reconciler.azure.vault",
    "reconciler.kube.api",
    "reconciler.storage.account",
    "reconciler.config.schema",
    "tests.conftest",
)
_TARGET = 0.9


def forks(jobs: int) -> Pool:
    for name in _LIBRARIES:
        importlib.import_module(name)
    if early := [name for name in sys.modules if any(name.startswith(".".join(it.parts)) for it in PACKAGES)]:
        sys.exit(f"One of the libraries imports {early[-1]}, which could then not be changed.")
    gc.freeze()
    return get_context("fork").Pool(jobs, silence, maxtasksperchild=1)


def survivors(pool: Pool, mutants: Sequence[Mutant], reaches: Collection[Reach], budget: float) -> Iterator[Mutant]:
    unchanged = Mutant(path=mutants[0].path, source=mutants[0].path.read_text(), places=mutants[0].places)
    outcomes = pool.imap(is_noticed, [(each, tests_for(each, reaches), budget) for each in (unchanged, *mutants)])
    if next(outcomes):
        sys.exit("The checks fail without any change.")
    return (mutant for mutant, noticed in zip(mutants, outcomes, strict=True) if not noticed)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=20, help="of tests for each change")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--within", type=Path, nargs="+", default=PACKAGES, help="the files or directories to change")
    parser.add_argument("--tests", type=Path, nargs="+", help="only these test files")
    arguments = parser.parse_args()
    mutants, total = sample(arguments.sample, arguments.seed, arguments.within)
    noticed, files = len(mutants), arguments.tests or files_to_trace()
    subprocess.run([sys.executable, "-m", "mypy"], check=True)
    with forks(arguments.jobs) as pool:
        reaches = [each for found in pool.imap_unordered(trace, files) for each in found]
        for mutant in survivors(pool, mutants, reaches, arguments.seconds):
            noticed -= 1
            print(mutant, flush=True)
    print(f"{noticed} of {len(mutants)} changes were noticed ({noticed / len(mutants):.1%}). There are {total} in all.")
    return int(noticed < _TARGET * len(mutants))


if __name__ == "__main__":
    sys.exit(main())
