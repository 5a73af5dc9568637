"""The commands that judge the timing of any code, and not only of an exponentiation."""

import json
from itertools import takewhile
from pathlib import Path
from typing import Annotated

import typer

from ctexp.harness.errors import InputError
from ctexp.scripts.commands.options import ToleranceText, require_positive
from ctexp.scripts.gating.codes import Status

_REPORTS = Path("ctexp-dudect")


def judge_fixture(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="FIXTURE.c... [-- COMPILER-ARG...]",
            help="The fixture's sources. Anything after -- goes to the compiler.",
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(help=f"The folder for results.json and reports. Default: {_REPORTS}/FIXTURE."),
    ] = None,
    cc: Annotated[str | None, typer.Option(help="The compiler, such as clang-19.")] = None,
    budget: Annotated[
        float | None,
        typer.Option(
            help="The seconds for each test. Default: 10, or up to 60 while it has no verdict."
        ),
    ] = None,
    tolerance: ToleranceText = None,
) -> None:
    """Build a dudect fixture unchanged, and test its time for leaks."""
    from ctexp.harness.tolerance import Tolerance
    from ctexp.scripts.gating.status import status_of
    from ctexp.scripts.reporting import terminal
    from ctexp.scripts.running import fixtures

    require_positive("--budget", budget)
    # Typer drops the `--`. A file that follows it is a source like any other.
    sources = [
        Path(word) for word in takewhile(lambda it: not it.startswith(("-", "@")), arguments)
    ]
    if not sources:
        raise InputError("Name the fixture's sources before the compiler's arguments.")
    accepted = None if tolerance is None else Tolerance.parse(tolerance)
    request = fixtures.Request(sources, arguments[len(sources) :], cc, budget, accepted)
    folder = out or _REPORTS / sources[0].stem
    results = fixtures.run_fixture(request, folder)
    terminal.show(results, folder)
    raise typer.Exit(status_of(results))


def analyze_file(
    file: Annotated[
        Path,
        typer.Argument(
            help="A CSV file of classes and times, plain or gzipped. See docs/timing.md."
        ),
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    tolerance: ToleranceText = None,
    alpha: Annotated[float, typer.Option(help="The probability of a false alarm to allow.")] = 1e-6,
) -> None:
    """Test times that you recorded elsewhere for a leak."""
    from ctexp.harness.plain import to_plain
    from ctexp.harness.tolerance import Tolerance
    from ctexp.leakage.dudect.analyze import analyze
    from ctexp.leakage.dudect.criteria import Criteria
    from ctexp.scripts.reporting import listings

    if not 1e-100 <= alpha <= 0.1:
        raise InputError(f"--alpha takes a probability from 1e-100 to 0.1, not {alpha:g}.")
    accepted = None if tolerance is None else Tolerance.parse(tolerance)
    cell = analyze(file, Criteria(alpha, tolerance=accepted))
    if as_json:
        print(json.dumps(to_plain(cell)))
    else:
        listings.show_analysis(cell)
    statuses = {"pass": Status.HOLDS, "leak": Status.BROKEN}
    raise typer.Exit(statuses.get(cell.verdict, Status.NO_ANSWER))


def replay_recordings(
    folder: Annotated[
        Path,
        typer.Argument(
            help="A folder of recordings named paired-D.csv.gz, where D is the size of the planted"
            " leak, or 0 for none."
        ),
    ],
    offsets: Annotated[
        int, typer.Option(min=10, help="How many starting points to try in each file.")
    ] = 100,
    runs: Annotated[
        int, typer.Option(min=1, help="How many runs to count false alarms in.")
    ] = 2000,
) -> None:
    """Compare the timing test with dudect's on recorded times."""
    from ctexp.scripts.running.replay import show_replay

    show_replay(folder, offsets, runs)
