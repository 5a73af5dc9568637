"""Runs `ctexp dudect`: builds a fixture, tests its time and stores the results."""

import dataclasses
import shlex
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ctexp.harness import host, timer, toolchain
from ctexp.harness.files import as_argument
from ctexp.harness.frames import name_of_source
from ctexp.harness.results import SCHEMA, ImplInfo, Results, Run
from ctexp.harness.terms import Claim
from ctexp.harness.tolerance import Tolerance
from ctexp.leakage.dudect.criteria import Criteria
from ctexp.leakage.dudect.fixtures import building, engine
from ctexp.leakage.dudect.trial import TimeBudget
from ctexp.scripts.reporting import pages
from ctexp.scripts.running import output

_BUDGET = TimeBudget(seconds=10, limit=60)


@dataclass(frozen=True)
class Request:
    sources: Sequence[Path]
    flags: Sequence[str]
    cc: str | None = None
    budget: float | None = None
    tolerance: Tolerance | None = None

    def command_line(self, **changes: Any) -> str:
        """Returns the command. It always has `--`, which harness/again.py needs to place --out."""
        it = dataclasses.replace(self, **changes)
        options = {"--cc": it.cc, "--budget": it.budget, "--tolerance": it.tolerance}
        given = [str(word) for pair in options.items() if pair[1] is not None for word in pair]
        words = [*map(as_argument, it.sources), *given, "--", *(it.flags or ["-O2"])]
        return f"ctexp dudect {shlex.join(words)}"


def run_fixture(request: Request, out: Path) -> Results:
    started, cc = datetime.now(UTC), request.cc or toolchain.default_compiler()
    budget = TimeBudget(request.budget, request.budget) if request.budget else _BUDGET
    criteria, source = Criteria(tolerance=request.tolerance), request.sources[0]
    with (
        output.claimed_for_run(out, output.REPORTS),
        tempfile.TemporaryDirectory(prefix="ctexp-") as scratch,
    ):
        program, build = building.build(request.sources, request.flags, cc, Path(scratch))
        answers = engine.examine(
            engine.Fixture(source.stem, program, build, criteria, budget, request.command_line)
        )
        claims: dict[str, Claim] = {engine.SECRET: "constant-time"}
        info = ImplInfo(source=name_of_source(source.absolute()), claims=claims)
        results = Results(
            schema_version=SCHEMA,
            host=timer.recorded_in(host.describe(tools=())),
            run=Run(
                version=version("ctexp"),
                started=started.isoformat(timespec="seconds"),
                seconds=round((datetime.now(UTC) - started).total_seconds(), 1),
                profile="standard",  # A pass needs the same bound as in that profile.
                command=request.command_line(),
                named_impls=True,
            ),
            impls={answer.cell.impl: info for answer in answers},
            cells=[answer.cell for answer in answers],
        )
        files = {name: data for answer in answers for name, data in answer.files.items()}
        output.write_run(out, results, files, pages.render)
    return results
