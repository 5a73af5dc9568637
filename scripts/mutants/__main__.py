"""`make mutants`: prints the survivors, and the share of each family that is killed."""

import functools
import re
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import Annotated

import typer

from ctexp.harness import host
from ctexp.harness.machine import MACHINE
from ctexp.harness.workers import all_cores
from ctexp.scripts.commands import ending
from ctexp.scripts.mutants.mutant import Mutant
from ctexp.scripts.mutants.study import Mutable, Study
from ctexp.scripts.mutants.x86_64.subjects import EQUIVALENT, SUBJECTS

TARGET = 0.95


def _outcome(subject: Mutable, mutant: Mutant, killed: bool) -> str:
    """Returns "killed", "equivalent" or "survived", and prints a mutant that was not killed.

    Sizes share generated blocks, so a pattern in EQUIVALENT may end with the size that it is for.
    """
    text = f"{mutant} at {subject.sizes[0]} bits"
    reason = next((why for name, why in EQUIVALENT.items() if re.match(name, text)), None)
    if killed and reason:
        raise ValueError(f"{mutant} is listed as equivalent, but it changed a result.")
    if not killed:
        print(f"equivalent  {mutant}  ({reason})" if reason else f"survived  {mutant}", flush=True)
    return "killed" if killed else "equivalent" if reason else "survived"


def _share(counts: Counter[str]) -> float:
    return counts["killed"] / (counts["killed"] + counts["survived"])


def main(
    families: Annotated[
        list[str] | None, typer.Argument(help="The kernels to mutate: c, adx, fma or ifma.")
    ] = None,
    seed: int = 1,
    quick: Annotated[bool, typer.Option(help="Only the carry cases of --profile quick.")] = False,
) -> None:
    """Plants carry faults in the built-in kernels. Fails if `check` finds under 95% of them."""
    if unknown := set(families or ()) - {subject.family for subject in SUBJECTS}:
        raise typer.BadParameter(
            f"There is no family {', '.join(sorted(unknown))}. Choose c, adx, fma or ifma."
        )
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for subject in (each for each in SUBJECTS if not families or each.family in families):
        if not MACHINE.targets[subject.cpu] <= host.cpu_features():
            print(f"Skipped {subject.source}: this CPU cannot run code for {subject.cpu}.")
            continue
        with tempfile.TemporaryDirectory(prefix="ctexp-") as folder, all_cores() as pool:
            study = Study(subject, Path(folder), seed, thorough=not quick)
            killed = pool.map(study.kills, study.mutants)
            outcome = functools.partial(_outcome, subject)
            counts[subject.family].update(map(outcome, study.mutants, killed))
    if not counts:
        raise typer.Exit(3)
    counts["all"] = sum(counts.values(), Counter())
    for family, each in counts.items():
        figures = (f"{each[name]} {name}" for name in ("killed", "survived", "equivalent"))
        print(f"{family}: {_share(each):.1%} ({', '.join(figures)})")
    raise typer.Exit(_share(counts["all"]) < TARGET)


if __name__ == "__main__":
    ending.run(lambda: typer.run(main))
