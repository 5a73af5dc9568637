"""The `ctexp` command.

Each command imports what it needs, because SciPy, pandas and matplotlib take seconds to load.
"""

import contextlib
import json
import math
import os
import secrets as entropy
import shlex
import sys
import traceback
from pathlib import Path
from typing import Annotated, get_args

import typer

from ctexp.harness.errors import InputError, Misbehaved, Unavailable, UnsupportedSize, WrongResult
from ctexp.scripts.console import ProgressBar, complain
from ctexp.scripts.status import Status, status_of

app = typer.Typer(
    help="Checks, times and leak-tests modular exponentiation.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

_IMPL_HELP = "A built-in name, a folder, one source file or a prebuilt .so."
Impl = Annotated[str, typer.Argument(help=_IMPL_HELP)]
Compilers = Annotated[str | None, typer.Option(help="Compilers, such as gcc,clang-19.")]
Levels = Annotated[str | None, typer.Option(help="Optimisation levels, such as O2,Os.")]
Out = Annotated[Path, typer.Option(help="The folder for results.json, samples and reports.")]
ToleranceText = Annotated[
    str | None,
    typer.Option("--tolerance", help="A timing shift to accept: ticks (200) or a share (0.1%)."),
]
LATEST = Path("results/latest")


def _require_positive(option: str, seconds: float | None) -> None:
    if seconds is not None and not 0 < seconds < math.inf:
        raise InputError(f"{option} takes a positive number of seconds, not {seconds:g}.")


@app.command("eval")
def evaluate(
    impls: Annotated[list[str] | None, typer.Argument(help=f"{_IMPL_HELP} Default: all.")] = None,
    bits: Annotated[str | None, typer.Option(help="Modulus sizes, such as 512,1024.")] = None,
    engines: Annotated[
        str | None, typer.Option(help="Such as check,trace. Default: all but rsa.")
    ] = None,
    secrets: Annotated[str | None, typer.Option(help="Of exponent,base,modulus.")] = None,
    cc: Compilers = None,
    opt: Levels = None,
    profile: Annotated[str, typer.Option(help="quick, standard or paper.")] = "standard",
    budget: Annotated[float | None, typer.Option(help="Seconds for each timing cell.")] = None,
    tolerance: ToleranceText = None,
    blinding: Annotated[
        str | None, typer.Option(help="Also time with exponent,message blinded.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Chooses the inputs. Default: random.")] = None,
    vectors: Annotated[
        list[Path] | None, typer.Option(help="A BoringSSL or Wycheproof file, or a folder of them.")
    ] = None,
    out: Out = LATEST,
) -> None:
    """Check, time and leak-test implementations, and write a report."""
    from ctexp.harness import manifest
    from ctexp.harness.results import SECRETS, Blinding
    from ctexp.leakage.dudect.criteria import Tolerance
    from ctexp.scripts import output, request
    from ctexp.scripts.evaluation import Evaluation
    from ctexp.scripts.profiles import PROFILES
    from ctexp.scripts.report import terminal

    _require_positive("--budget", budget)
    asked = request.Request(
        targets=request.make_targets(manifest.resolve(impls or []), cc, opt),
        engines=request.choose_all("--engines", engines, request.ENGINES)
        or request.DEFAULT_ENGINES,
        secrets=request.choose_all("--secrets", secrets, SECRETS),
        bits=None if bits is None else request.parse_bits(bits),
        profile_name=request.choose("--profile", profile, list(PROFILES)),
        budget=budget,
        tolerance=None if tolerance is None else Tolerance.parse(tolerance),
        seed=entropy.randbelow(1_000_000) if seed is None else seed,
        vectors=vectors or [],
        blindings=request.choose_all("--blinding", blinding, get_args(Blinding)),
        overview=not impls and engines is None,
    )
    output.require_writable(out)
    with ProgressBar() as progress:
        evaluation = Evaluation(asked, progress)
        evaluation.run()
        progress.start("report", 1)
        results = evaluation.results(shlex.join(["ctexp", *sys.argv[1:]]))
        files = {name: data for answer in evaluation.answers for name, data in answer.files.items()}
        output.write_run(out, results, files)
        progress.advance()
    named = asked.engines if engines else ()
    terminal.show(results, out, named)
    raise typer.Exit(status_of(results.cells, named))


@app.command("build")
def build_one(impl: Impl, cc: Compilers = None, opt: Levels = None) -> None:
    """Build an implementation and print the path of its shared object."""
    from ctexp.harness import check, manifest, toolchain
    from ctexp.harness.build import build
    from ctexp.harness.child import Child
    from ctexp.scripts.request import make_targets

    for target in make_targets(manifest.resolve([impl])[:1], cc, opt):
        built = build(target)
        with (
            contextlib.suppress(UnsupportedSize),
            Child(toolchain.driver(*check.DRIVER), built, 512),
        ):
            pass  # Loading it verifies the symbol and the ABI version.
        print(built.path)


@app.command("list")
def list_built_in() -> None:
    """List the built-in implementations and their claims."""
    from ctexp.harness import manifest
    from ctexp.scripts.report import terminal

    terminal.show_implementations(manifest.built_in().values())


@app.command("profile")
def profile_one(
    impl: Impl,
    bits: Annotated[int, typer.Option(min=2, max=16384, help="The modulus size.")] = 2048,
    seconds: Annotated[float, typer.Option(help="How long to sample.")] = 2,
    cc: Compilers = None,
    opt: Levels = None,
) -> None:
    """Show an implementation's hot functions and instructions, through perf."""
    from ctexp.harness import manifest
    from ctexp.harness.build import build
    from ctexp.scripts.hotspots import find_hotspots
    from ctexp.scripts.report import terminal
    from ctexp.scripts.request import make_targets

    _require_positive("--seconds", seconds)
    for target in make_targets(manifest.resolve([impl])[:1], cc, opt):
        title = f"{target.impl.name} at {bits} bits"
        terminal.show_hotspots(title, find_hotspots(build(target), bits, seconds))


@app.command("report")
def report_again(
    run: Annotated[Path, typer.Argument(help="A run's folder, or its results.json.")],
    out: Annotated[Path | None, typer.Option(help="Default: the run's own folder.")] = None,
) -> None:
    """Render the reports of a stored run again."""
    from ctexp.harness.results import load_results
    from ctexp.scripts import output
    from ctexp.scripts.report import terminal

    results = load_results(run)
    folder = run if run.is_dir() else run.parent
    out = out or folder
    output.require_writable(out)
    stored = [name for name in output.sample_files(results) if (folder / name).is_file()]
    output.write_run(out, results, {name: (folder / name).read_bytes() for name in stored})
    terminal.show(results, out)
    raise typer.Exit(status_of(results.cells))


@app.command("analyze")
def analyze_file(
    file: Annotated[Path, typer.Argument(help="CSV, plain or gzipped; see docs/timing.md.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one dudect cell.")] = False,
    tolerance: ToleranceText = None,
    alpha: Annotated[float, typer.Option(help="The false-alarm probability.")] = 1e-6,
) -> None:
    """Judge timing samples that were recorded anywhere."""
    from ctexp.harness.results import to_plain
    from ctexp.leakage.dudect.analyze import analyze
    from ctexp.leakage.dudect.criteria import Criteria, Tolerance
    from ctexp.scripts.report import terminal

    if not 1e-100 <= alpha <= 0.1:
        raise InputError(f"--alpha takes a probability from 1e-100 to 0.1, not {alpha:g}.")
    accepted = None if tolerance is None else Tolerance.parse(tolerance)
    cell = analyze(file, Criteria(alpha, tolerance=accepted))
    if as_json:
        print(json.dumps(to_plain(cell)))
    else:
        terminal.show_analysis(cell)
    raise typer.Exit(status_of([cell]))


@app.command("replay")
def replay_recordings(
    folder: Annotated[Path, typer.Argument(help="Holds paired-D.csv.gz, with D=0 for no leak.")],
    offsets: Annotated[int, typer.Option(min=10, help="Starting points in each file.")] = 100,
    runs: Annotated[int, typer.Option(min=1, help="Relabelled and simulated runs.")] = 2000,
) -> None:
    """Measure the timing test's power, false alarms and intervals beside dudect's."""
    from ctexp.scripts.replay import show_replay

    show_replay(folder, offsets, runs)


@app.command("controls")
def run_planted_controls() -> None:
    """Run every planted leak through every engine, and print which catches which."""
    from ctexp.scripts import controls

    print(controls.as_markdown(controls.run_controls(controls.ENGINES, 512), controls.ENGINES))


@app.command("paper")
def reproduce_paper(
    name: Annotated[str, typer.Argument(help="gueron, hachez or negre.")],
    profile: Annotated[str, typer.Option(help="quick, standard or paper.")] = "standard",
    seed: Annotated[int, typer.Option(help="Chooses the inputs.")] = 0,
    out: Annotated[Path | None, typer.Option(help="Default: results/papers/NAME.")] = None,
) -> None:
    """Set a paper's tables beside ours, and say which of its claims hold on this CPU."""
    from ctexp.scripts.papers.command import PAPERS, run_paper
    from ctexp.scripts.profiles import PROFILES
    from ctexp.scripts.request import choose

    name, profile = (
        choose("paper", name, list(PAPERS)),
        choose("--profile", profile, list(PROFILES)),
    )
    raise typer.Exit(run_paper(name, profile, out or Path("results/papers") / name, seed))


def main() -> None:
    # Idle BLAS threads spin, which would disturb the core that is being timed.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app()
    except InputError as error:
        complain(str(error))
        sys.exit(Status.BAD_INPUT)
    except (Unavailable, UnsupportedSize, Misbehaved, OSError) as error:
        complain(str(error))
        sys.exit(Status.NO_ANSWER)
    except WrongResult as error:
        complain(f"{error}.")
        sys.exit(Status.BROKEN)
    except Exception:  # Python's own status, 1, would say that a claim is broken.
        traceback.print_exc()
        complain("This is a bug in ctexp.")
        sys.exit(Status.NO_ANSWER)
