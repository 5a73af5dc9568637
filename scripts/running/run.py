"""Runs an evaluation and stores its results, for `eval`, `reproduce` and the Python API."""

import contextlib
import os
from dataclasses import replace
from pathlib import Path

from ctexp.harness import again
from ctexp.harness.assessment.run import Assessment
from ctexp.harness.bench.block import Speed
from ctexp.harness.engine import Answer
from ctexp.harness.errors import InputError
from ctexp.harness.loading import load_results
from ctexp.harness.numbers import DEFAULT_SEED
from ctexp.harness.options import Choices, Options
from ctexp.harness.results import Cell, Results
from ctexp.harness.roles import Role
from ctexp.scripts.gating import gate
from ctexp.scripts.reporting.console import complain
from ctexp.scripts.reporting.next_steps import next_step
from ctexp.scripts.reporting.pages import render
from ctexp.scripts.running import catalogue, inputs, journal, output, provenance
from ctexp.scripts.running.evaluation import Evaluation
from ctexp.scripts.running.progress import Progress, ProgressBar
from ctexp.scripts.running.request import Request


def _load_unfinished(path: Path, resume: bool) -> tuple[Results | None, list[Answer]]:
    if resume and path.exists():
        return journal.read(path)
    if resume:
        complain(f"There is nothing to resume in {path.parent}, so the run starts afresh.")
    return None, []


def _reusable(unfinished: Results, earlier: list[Answer], now: Results) -> list[Answer]:
    if unfinished.run.earlier_release:
        complain("An earlier release began the interrupted run, so all its cells are run again.")
        return []
    same = {"plan", "seed", "shards", "shard_count"}
    if unfinished.run.model_dump(include=same) != now.run.model_dump(include=same):
        raise InputError(
            "The interrupted run had other options or manifests. Leave out --resume to start"
            f" afresh, or add it to that run's command: {unfinished.run.command}"
        )
    if not provenance.is_same_examiner(unfinished, now):
        complain(
            "The CPU, a tool or ctexp has changed since the interrupted run, so all its cells are"
            " run again."
        )
        return []
    # Times from another machine cannot stand beside this one's.
    return [
        each for each in earlier if unfinished.host == now.host or not Speed.of(each.cell).ticks
    ]


def _as_stored(options: Options) -> Choices:
    """Returns the options with absolute paths, so that they mean the same from any folder."""

    def named(argument: str) -> list[str]:
        impls = catalogue.resolve([argument])
        if inputs.is_built_in(impls[0]):
            return [impl.name for impl in impls]
        return [os.path.normpath(impls[0].path)]

    def absolute(path: str) -> str:
        return os.path.normpath(Path(path).absolute())

    stored = options.but(
        impls=[name for argument in options.impls for name in named(argument)],
        reference=options.reference and named(options.reference)[0],
        vectors=list(map(absolute, options.vectors)),
        baseline=options.baseline and absolute(options.baseline),
    )
    return Choices(**stored.model_dump(include={*Choices.model_fields}))


def _options_behind(cell: Cell, request: Request) -> dict[str, object]:
    """Returns the further options that a command needs in order to repeat the cell's verdict."""
    keys = ["profile"]  # It sets the effort, and the bound that a pass needs.
    if cell.role.checks_results and cell.verdict != "pass":
        keys += ["vectors", "exponent_bits"] if cell.role is Role.SCREEN else ["vectors"]
    impls = [target.impl for target in request.targets if target.impl.name == cell.impl]
    if request.reference and Speed.of(cell).speedup:
        keys.append("reference")
        impls.append(request.reference)
    if any(impl.manifest.tune for impl in impls):
        keys.append("use_tuning")
    if cell.regressions:
        keys += ["baseline", "slowdown"]
    return request.options.model_dump(include={*keys})


def _add_commands(results: Results, request: Request) -> None:
    options = request.options
    for cell in results.cells:
        again.amend(cell, **_options_behind(cell, request))
        if options.only_vectors:
            again.narrow_to(cell, options.vectors)
    assessment = Assessment(results)
    for cell in results.cells:
        cell.next_step = next_step(cell, assessment)


def _run(request: Request, out: Path, command: str, progress: Progress, reports: bool) -> Results:
    options, log = request.options, journal.Journal(out)
    baseline_file = output.baseline_file(options.baseline, out)
    baseline = load_results(baseline_file) if baseline_file else None
    unfinished, earlier = _load_unfinished(log.path, options.resume)
    seeds = [options.seed, *(other.run.seed for other in (unfinished, baseline) if other)]
    seed = next((seed for seed in seeds if seed is not None), DEFAULT_SEED)
    request, stored = replace(request, options=options.but(seed=seed)), _as_stored(options)

    threshold = options.slowdown / 100

    def has_slowed(cell: Cell) -> bool:
        if baseline is None or not Speed.of(cell).speedup:
            return False
        return gate.has_slowed(baseline, evaluation.results(command), cell, threshold)

    evaluation = Evaluation(request, progress, log.add, has_slowed)
    if unfinished:
        evaluation.reuse(_reusable(unfinished, earlier, evaluation.results(command)))
    evaluation.build()
    read = inputs.of_run(request, evaluation.builds(), baseline_file)
    log.begin(evaluation.results(command), evaluation.answers)
    try:
        evaluation.run()
    except InputError:  # such as a missing symbol, found before any cell is worth keeping
        if not unfinished:
            log.path.unlink()
        raise
    progress.start("report", 1)
    results = evaluation.results(command)
    results.run.options = stored
    results.run.named_engines = request.engines if options.engines or options.only_vectors else []
    results.run.named_impls = bool(options.impls)
    results.run.inputs = inputs.with_opened(read, evaluation.builds())
    if baseline:
        name = str(options.baseline)
        gate.hold_against(baseline, results, name, threshold, whole=not options.impls)
    _add_commands(results, request)
    files = {name: data for answer in evaluation.answers for name, data in answer.files.items()}
    output.write_run(out, results, files, render if reports else None)
    log.path.unlink()
    progress.advance()
    return results


def evaluate(
    request: Request, out: Path, command: str, *, quiet: bool = False, reports: bool = True
) -> Results:
    """Runs the evaluation, and stores its results in `out`.

    The seed is the one given, else the interrupted run's, else the baseline's, else the default.
    `command` is what the reports name as having made the run.
    """
    with (
        output.claimed_for_run(out, [journal.NAME, *output.REPORTS]),
        contextlib.nullcontext(Progress()) if quiet else ProgressBar() as progress,
    ):
        try:
            return _run(request, out, command, progress, reports)
        except (KeyboardInterrupt, OSError):
            if not quiet and (kept := out / journal.NAME).exists():
                complain(f"Finished cells are in {kept}. Add --resume to the command to go on.")
            raise
