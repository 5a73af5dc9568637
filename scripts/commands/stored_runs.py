"""The commands that work on stored results."""

import json
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ctexp.harness.errors import InputError, suggest
from ctexp.scripts.commands.options import LATEST
from ctexp.scripts.gating.codes import Status


def report_again(
    runs: Annotated[
        list[Path],
        typer.Argument(help="The folders of runs or shards, or their results.json files."),
    ],
    out: Annotated[
        Path | None,
        typer.Option(help="The folder for the reports. For a single run, the default is its own."),
    ] = None,
) -> None:
    """Merge runs or shards, and write their reports again."""
    from ctexp.harness.assessment.run import Assessment
    from ctexp.harness.loading import require_run
    from ctexp.leakage.audit.block import is_audit
    from ctexp.scripts.gating.status import status_of
    from ctexp.scripts.papers import pages as paper_pages
    from ctexp.scripts.papers.stored import stored_in
    from ctexp.scripts.reporting import audit_pages, pages, terminal
    from ctexp.scripts.running import merge, output

    folder, ask_for_out = out or runs[0], "Say with --out where this report should go."
    if out is None and (len(runs) > 1 or folder.is_file()):
        raise InputError(ask_for_out)
    with output.claimed_for_run(folder):  # before reading, since a run may be about to replace it
        loaded = list(map(merge.load_run, runs))
        for run, (each, _) in zip(runs, loaded, strict=True):
            require_run(each, run)
        results, files = merge.merge(loaded)
        if out is None and results.missing:
            raise InputError(f"Part of the run in {folder} is missing. {ask_for_out}")
        paper = stored_in(results)
        render = partial(paper_pages.render, replication=paper) if paper else pages.render
        output.write_run(
            folder, results, files, audit_pages.render if is_audit(results) else render
        )
    if is_audit(results):
        audit_pages.show(Assessment(results), folder)
    else:
        terminal.show(results, folder)
    raise typer.Exit(status_of(results))


def adopt_baseline(
    run: Annotated[Path, typer.Argument(help="A run's folder, or its results.json.")],
    out: Annotated[Path, typer.Option(help="The file to write.")] = Path("results/baseline.json"),
    allow_loss: Annotated[
        bool,
        typer.Option("--allow-loss", help="Replace the old baseline even if it protects more."),
    ] = False,
) -> None:
    """Store a run for later runs to be compared with.

    The run must be complete, and must break no claim. Pass the file to --baseline.
    """
    from ctexp.harness.baseline_file import encode_baseline
    from ctexp.harness.files import write_atomically
    from ctexp.harness.loading import load_results
    from ctexp.leakage.dudect.block import is_of_fixture
    from ctexp.scripts.gating.baseline import (
        absent_tools,
        is_baseline,
        losses,
        slimmed,
        without_noise,
    )
    from ctexp.scripts.gating.status import status_of
    from ctexp.scripts.reporting.console import complain, say
    from ctexp.scripts.running import merge, ownership

    ownership.require_replaceable(out, "a baseline", is_baseline)
    results, _ = merge.merge([merge.load_run(run)])
    if is_of_fixture(results):
        raise InputError(
            f"{run} is the run of a dudect fixture, which needs no baseline: any leak fails it."
        )
    if not results.is_baseline:  # A baseline was judged when it was made, and keeps too little.
        if (status := status_of(without_noise(results))) != Status.HOLDS:
            complain(
                f"{run} breaks a claim or lacks an answer, so {out} is unchanged. The run's report"
                " says what to fix."
            )
            raise typer.Exit(status)
        if missing := " and ".join(absent_tools(results)).replace("valgrind", "Valgrind"):
            complain(
                f"{run} was made without {missing}, so {out} is unchanged. Install what"
                " `ctexp doctor` says is missing, and repeat the run."
            )
            raise typer.Exit(Status.NO_ANSWER)
    replaced = load_results(out) if out.exists() else None
    baseline = slimmed(results, replaced)
    if replaced and (lost := losses(replaced, baseline)):
        say(f"Compared with {out}, the new baseline loses:", *(f"  {text}" for text in lost))
        if not allow_loss:
            raise InputError(f"{out} is unchanged. To replace it all the same, add --allow-loss.")
    write_atomically(out, encode_baseline(baseline))
    print(f"{out} now has {len(baseline.cells)} cell{'s' * (len(baseline.cells) != 1)}.")


def compare_runs(
    old: Annotated[Path, typer.Argument(help="The earlier run's folder, or a baseline.")],
    new: Annotated[
        Path, typer.Argument(help="The later run's folder. With --pair it may be the same.")
    ],
    pair: Annotated[
        str | None,
        typer.Option(
            help="A,B compares the implementation A in the first run with B in the second."
        ),
    ] = None,
) -> None:
    """Say which findings, proofs and speeds differ between two runs."""
    from ctexp.scripts.reporting.console import say
    from ctexp.scripts.reporting.run_diff import compare
    from ctexp.scripts.running.merge import load_run

    names = [] if pair is None else [name.strip() for name in pair.split(",")]
    if len(names) not in (0, 2):
        raise InputError(f"--pair takes two names with a comma between them, not {pair}.")
    for difference in compare(load_run(old)[0], load_run(new)[0], names):
        say(difference.title, style="bold")
        say(*(f"  {line}" for line in difference.lines))


def print_accept_entries(
    run: Annotated[Path, typer.Argument(help="A run's folder, or its results.json.")] = LATEST,
    function: Annotated[
        str | None,
        typer.Option(
            help="Print entries for all findings in this function. Default: for the findings that"
            " break a claim."
        ),
    ] = None,
) -> None:
    """Print manifest entries that accept a run's findings.

    Review each finding, give the reason, and add its [[accept]] entry to impl.toml.
    """
    from ctexp.harness.loading import require_run
    from ctexp.leakage.audit.block import is_audit
    from ctexp.leakage.dudect.block import is_of_fixture
    from ctexp.scripts.reporting.accept_entries import entries
    from ctexp.scripts.reporting.console import complain
    from ctexp.scripts.running.merge import load_run

    results = require_run(load_run(run)[0], run)
    if is_audit(results):
        raise InputError(
            f"{run} is an audit, whose sites are accepted by suppressions. To print those, run the"
            " audit with --gen-suppressions."
        )
    if is_of_fixture(results):
        raise InputError(
            f"{run} is the run of a dudect fixture, which has no manifest. To accept a difference"
            " in time, give --tolerance to `ctexp dudect`."
        )
    if texts := list(entries(results, function)):
        print("\n\n".join(texts))
    elif function:
        known = {found.function: None for cell in results.cells for found in cell.findings}
        hint = suggest(function, known) if known else "It has none at all."
        raise InputError(f"{run} has no finding in {function}. {hint}")
    else:
        complain(f"No finding of {run} breaks a claim.")


def print_schema() -> None:
    """Print the JSON Schema of results.json."""
    from ctexp.scripts.reporting.schema import json_schema

    print(json.dumps(json_schema(), indent=1))
