"""ctexp for a notebook or a test suite. docs/python.md is its manual."""

import os
import tempfile
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from ctexp.harness.assessment.run import Assessment
from ctexp.harness.errors import InputError, Unavailable, choose
from ctexp.harness.findings import Finding
from ctexp.harness.loading import load_to_show
from ctexp.harness.options import Options, listed
from ctexp.harness.results import Cell, Results
from ctexp.harness.terms import SECRETS
from ctexp.scripts.gating import assertion
from ctexp.scripts.reporting import problems
from ctexp.scripts.running.request import Request, with_tuning

if TYPE_CHECKING:
    import pandas as pd

__all__ = [
    "Cell",
    "ClaimBroken",
    "Finding",
    "InputError",
    "NotExamined",
    "Results",
    "Unavailable",
    "assert_holds",
    "audit",
    "evaluate",
    "frame",
    "load",
]

_Path = str | os.PathLike[str]
_Names = str | Iterable[str]
_NO_OPTIONS = ("impl", "out", "progress")  # `evaluate` passes its other parameters on as options.

# Timing needs the machine to itself.
_ONE_AT_A_TIME = threading.Lock()


class ClaimBroken(AssertionError):
    """A wrong result, a broken claim or a regression against the baseline."""


class NotExamined(AssertionError):
    """Nothing was found, but a claim lacks the evidence that was asked for."""


def evaluate(
    impl: _Path | Iterable[_Path],
    *,
    engines: _Names | None = None,
    bits: int | Iterable[int] | None = None,
    exponent_bits: int | Literal["full"] | Iterable[int | Literal["full"]] | None = None,
    secrets: _Names | None = None,
    cc: _Names | None = None,
    opt: _Names | None = None,
    target: _Names | None = None,
    profile: str = "standard",
    budget: float | None = None,
    tolerance: str | float | None = None,
    blinding: _Names | None = None,
    vectors: _Path | Iterable[_Path] = (),
    only_vectors: bool = False,
    reference: _Path | None = None,
    baseline: _Path | None = None,
    slowdown: float = 10,
    seed: int | None = None,
    out: _Path | None = None,
    progress: bool = False,
    tuning: Literal["on", "off"] = "on",
) -> Results:
    """Does what `ctexp eval` does with the options of the same names.

    It stores the run and its reports only with `out`, and prints only with `progress`. A leak, a
    wrong result or a crash is a cell of the results. Bad options and code that does not compile
    raise InputError.
    """
    given = {key: value for key, value in locals().items() if key not in _NO_OPTIONS}
    options = Options.read(impls=impl, **given)
    if not options.impls:
        raise InputError("Name at least one implementation.")
    request = Request.of(with_tuning(options, quiet=not progress))
    from ctexp.scripts.running import run

    with _ONE_AT_A_TIME, tempfile.TemporaryDirectory() as scratch:
        folder, stored = Path(scratch if out is None else out), out is not None
        return run.evaluate(request, folder, options.command(), quiet=not progress, reports=stored)


def audit(
    command: _Path | Iterable[_Path],
    *,
    target: str | None = None,
    suppressions: _Path | Iterable[_Path] = (),
    secret_random: bool = False,
    erasure: bool = False,
    baseline: _Path | None = None,
    out: _Path | None = None,
    env: Mapping[str, str] | None = None,
) -> Results:
    """Does what `ctexp audit` does. `command` is a program, or a list of it and its arguments.

    The program gets this process's standard streams and folder, and `env` or else its environment.
    Only with `out` are the results and reports stored. A leak or a crash is the one cell of the
    results, and a file that cannot be audited raises InputError.
    """
    from ctexp.scripts.running import auditing

    request = auditing.Request(
        command=_texts(command),
        environment=os.environ if env is None else env,
        target=target,
        suppressions=_texts(suppressions),
        secret_random=secret_random,
        erasure=erasure,
        baseline=None if baseline is None else os.fspath(baseline),
    )
    return auditing.audit(request, None if out is None else Path(out))


def _texts(given: _Path | Iterable[_Path]) -> list[str]:
    return [
        os.fspath(each) for each in ([given] if isinstance(given, str | os.PathLike) else given)
    ]


def load(run: _Path) -> Results:
    """Reads a run's folder or its results.json, of this release or an earlier one."""
    return load_to_show(Path(run))


def frame(
    run: Results | _Path, table: Literal["cells", "findings", "places", "samples"] = "cells"
) -> "pd.DataFrame":
    """Returns the rows of one CSV file of `ctexp export`.

    For "samples", `run` must be the path of a stored run.
    """
    from ctexp.scripts.exporting import tidy

    choose("table", table, ("cells", "findings", "places", "samples"))
    if table == "samples":
        if isinstance(run, Results):
            raise InputError(
                "Samples are stored only in a run's folder. Call evaluate with `out`, and pass that"
                " folder to frame."
            )
        return tidy.all_samples(load(run), Path(run))
    results = run if isinstance(run, Results) else load(run)
    return {"cells": tidy.cells, "findings": tidy.findings, "places": tidy.places}[table](results)


def assert_holds(results: Results, *, secrets: _Names | None = None, proved: bool = False) -> None:
    """Raises an AssertionError unless the run shows that the claims hold.

    It raises ClaimBroken for any wrong result, broken claim or regression. It raises NotExamined if
    the run is inconclusive, if a claim on `secrets` was not examined, or if there is no such claim.
    With `proved`, each of those claims needs a proof, and tests are not enough.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line
    assessment = Assessment(results)
    known = list(dict.fromkeys([*assessment.secrets, *SECRETS]))
    texts = (assessment.secrets or known) if secrets is None else listed(secrets)
    named = [name.strip() for text in texts for name in str(text).split(",")]
    wanted = [choose("secrets", name, known) for name in named]
    if not wanted:
        raise InputError("secrets is empty. Name at least one, or leave the argument out.")
    if to_fix := problems.to_fix(assessment):
        raise ClaimBroken("\n".join(each.text() for each in to_fix))
    lines = [each.text() for each in problems.to_settle(assessment)]
    if lines := [*lines, *assertion.shortfalls(assessment, wanted, proved)]:
        raise NotExamined("\n".join(lines))
