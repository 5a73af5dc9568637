"""The `ctexp` command.

Each command imports what it needs, because SciPy, pandas and matplotlib take seconds to load.
"""

import contextlib
import json
import math
import os
import shlex
import signal
import sys
import traceback
from pathlib import Path
from typing import Annotated, get_args

import typer

from ctexp.harness.errors import InputError, Misbehaved, Unavailable, UnsupportedSize, WrongResult
from ctexp.scripts.console import complain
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
        str | None, typer.Option(help="Such as check,trace. Default: all but emulator and rsa.")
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
    baseline: Annotated[
        Path | None, typer.Option(help="An earlier results.json. Anything worse exits 1.")
    ] = None,
    slowdown: Annotated[
        float, typer.Option(min=0, help="Per cent of extra time that the baseline allows.")
    ] = 10,
    shard: Annotated[str, typer.Option(help="Run share I of N, counted from 1.")] = "1/1",
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with an interrupted run.")
    ] = False,
    out: Out = LATEST,
) -> None:
    """Check, time and leak-test implementations, and write a report."""
    from ctexp.harness import manifest
    from ctexp.harness.results import SECRETS, Blinding
    from ctexp.leakage.dudect.criteria import Tolerance
    from ctexp.scripts import request, run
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
        shard=request.parse_shard(shard),
        vectors=vectors or [],
        blindings=request.choose_all("--blinding", blinding, get_args(Blinding)),
        overview=not impls and engines is None,
    )
    options = run.Options(
        out=out,
        seed=seed,
        resume=resume,
        baseline=baseline,
        slowdown=slowdown / 100,
        named_engines=engines is not None,
        named_impls=bool(impls),
    )
    results = run.evaluate(asked, options)
    terminal.show(results, out)
    raise typer.Exit(status_of(results))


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
    runs: Annotated[list[Path], typer.Argument(help="Folders of runs or shards, or their files.")],
    out: Annotated[Path | None, typer.Option(help="Default for one run: its own folder.")] = None,
) -> None:
    """Merge runs or shards, and render their reports again."""
    from ctexp.scripts import merge, output
    from ctexp.scripts.papers import pages as paper_pages
    from ctexp.scripts.papers import tables
    from ctexp.scripts.report import pages, terminal

    results, files = merge.merge([merge.load_run(run) for run in runs])
    if out is None:
        whole = len(runs) == 1 and runs[0].is_dir() and not results.missing
        if not whole:
            raise InputError("Say with --out where this report should go.")
        out = runs[0]
    output.require_writable(out)
    paper = tables.stored_in(results)
    texts = paper_pages.render(results, paper) if paper else pages.render(results)
    output.write_run(out, results, files, texts)
    terminal.show(results, out)
    raise typer.Exit(status_of(results))


@app.command("baseline")
def adopt_baseline(
    run: Annotated[Path, typer.Argument(help="A run's folder, or its results.json.")],
    out: Annotated[Path, typer.Option(help="The file to write.")] = Path("results/baseline.json"),
) -> None:
    """Make a run the baseline. It must be complete, and keep its claims."""
    from ctexp.harness.files import write_atomically
    from ctexp.scripts import gate, merge, output

    results, _ = merge.merge([merge.load_run(run)])
    baseline = gate.slimmed(results)
    if (status := status_of(baseline)) != Status.HOLDS:
        complain(f"{run} breaks a claim or lacks an answer, so {out} is unchanged.")
        raise typer.Exit(status)
    skipped = (c for c in baseline.cells if c.engine in ("ctgrind", "trace") and c.skip_cause)
    if any("valgrind" not in results.host_of(cell).tools for cell in skipped):
        complain(f"{run} was made without Valgrind, so {out} is unchanged.")
        raise typer.Exit(Status.NO_ANSWER)
    write_atomically(out, output.encode(baseline))
    print(f"{out} now has {len(baseline.cells)} cells.")


@app.command("new")
def new_implementation(name: Annotated[Path, typer.Argument(help="The folder to create.")]) -> None:
    """Write a small, correct, constant-time implementation to start from."""
    if name.exists() and (not name.is_dir() or any(name.iterdir())):
        raise InputError(f"{name} already exists.")
    name.mkdir(parents=True, exist_ok=True)
    for file in ("impl.c", "impl.toml"):
        (name / file).write_bytes((Path(__file__).with_name("starter") / file).read_bytes())
    print(f"Wrote {name}/impl.c and impl.toml. Next:")
    print(" ", shlex.join(["ctexp", "eval", str(name), "--profile", "quick"]))


@app.command("doctor")
def diagnose() -> None:
    """Say what is missing or noisy on this host, and how to mend it."""
    from ctexp.scripts import doctor
    from ctexp.scripts.console import console, plain

    for seen in doctor.examine():
        mark, style = ("note", "yellow") if seen.remedy else ("ok", "green")
        console().print(
            plain(f"{mark:5}", style) + f"{seen.subject:16} {seen.state}", soft_wrap=True
        )
        if seen.remedy:
            console().print(plain(f"{'':22}{seen.remedy}"), soft_wrap=True)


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
    statuses = {"pass": Status.HOLDS, "leak": Status.BROKEN}
    raise typer.Exit(statuses.get(cell.verdict, Status.NO_ANSWER))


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
    name: Annotated[str, typer.Argument(help="gueron, hachez, didier or negre.")],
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
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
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
