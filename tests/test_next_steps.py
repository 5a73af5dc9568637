"""A cell without a verdict says what to do, and its command does that."""

import os
import shlex
import shutil
from dataclasses import replace
from pathlib import Path
from typing import get_args

import pytest
from made_up import cell, proved, run_of

from ctexp.harness import plugins
from ctexp.harness.again import step
from ctexp.harness.assessment.run import Assessment
from ctexp.harness.terms import SkipCause
from ctexp.scripts.reporting.next_steps import next_step
from ctexp.scripts.reporting.pages import render

SMALL = ["--bits", "64", "--secrets", "exponent", "--profile", "quick"]
needs_valgrind = pytest.mark.skipif(not shutil.which("valgrind"), reason="Valgrind is missing")


def first_step(*cells):
    results = run_of(*cells)
    return next_step(results.cells[0], Assessment(results))


def follow(ctexp, run, **wanted):
    """Runs the command that the cell offers, which the reports must show."""
    (found,) = run.cells(**wanted)
    command = found["next_step"]["command"]
    assert command in run.stdout and command in (run.out / "summary.md").read_text()
    return replace(ctexp(*shlex.split(command)[1:]), out=run.out.with_name("again"))


@pytest.mark.parametrize("engine", [each.name for each in plugins.engines()])
def test_no_cell_without_a_verdict_is_left_without_a_step(engine):
    gaps = [{"verdict": "skipped", "skip_cause": cause} for cause in get_args(SkipCause)]
    for gap in [*gaps, {"verdict": "inconclusive"}, {"verdict": "error"}]:
        assert first_step(cell("x", engine, **gap)).text
    assert first_step(cell("x", engine)) is None


def test_an_engine_that_has_failed_too_is_not_offered():
    doubts = [cell("x", name, verdict="inconclusive") for name in ("trace", "prove", "ctgrind")]
    assert first_step(*doubts[:1]).command.endswith("--engines prove")
    assert first_step(*doubts[:2]).command.endswith("--engines ctgrind")
    assert first_step(*doubts).text.startswith("No option can settle this")


def test_another_binary_needs_a_step_only_until_this_one_is_examined():
    other = cell("x", "trace", evidence="another binary")
    assert first_step(other).command.endswith("--engines prove")
    assert first_step(other, proved("x")) is None


def test_options_are_replaced_added_and_dropped_whatever_the_name():
    (odd,) = run_of(cell("x", "trace", again="ctexp eval '--bits 1' --bits 2 --seed 3")).cells
    changed = step(odd, "", bits=5, seed=None, exponent_bits=17).command
    assert changed == "ctexp eval './--bits 1' --bits 5 --exponent-bits 17"


def test_a_report_offers_the_new_budget_and_never_the_old():
    advice = {"text": "More.", "command": "ctexp eval x --budget 197"}
    more = {"again": "ctexp eval x --budget 6", "next_step": advice, "claim": "constant-time"}
    pages = render(run_of(cell("x", "dudect", verdict="inconclusive", **more)))
    for name in ("report.html", "report.md", "summary.md", "junit.xml"):
        assert "--budget 197" in pages[name] and "--budget 6" not in pages[name]


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_larger_budget_keeps_the_profile_and_the_tolerance(ctexp, plant):
    options = ["--engines", "dudect", "--budget", "0.00001", "--tolerance", "50%"]
    (first,) = (run := ctexp("eval", plant(), *SMALL, *options)).cells()
    assert run.status == 3 and first["next_step"]["text"].startswith("Run it with --budget ")
    budget = first["next_step"]["text"].split()[4].rstrip(".")
    again = follow(ctexp, run)
    assert again.results["run"]["profile"] == "quick"
    assert f"--budget {budget} --tolerance 50%" in again.cells()[0]["again"]
    assert again.cells()[0]["samples"] > first["samples"]


@pytest.mark.slow
def test_a_shorter_exponent_settles_a_refused_one(ctexp, plant):
    planted = plant(manifest="max_exponent_bits = 32")
    run = ctexp("eval", planted, *SMALL, "--engines", "bench")
    assert (run.status, follow(ctexp, run).status) == (3, 0)


@pytest.mark.slow
@needs_valgrind
def test_tests_settle_what_has_no_proof(ctexp, plant):
    planted = plant(top="#include <unistd.h>", before="getppid();")
    run = ctexp("eval", planted, *SMALL, "--engines", "prove")
    assert (run.status, follow(ctexp, run).status) == (3, 0)


@pytest.mark.slow
@needs_valgrind
@pytest.mark.exhaustive
def test_a_missing_tool_is_settled_by_the_same_command_once_it_is_there(ctexp, plant, tmp_path):
    (folder := tmp_path / "bin").mkdir()
    for tool in Path(shutil.which("gcc")).parent.iterdir():
        if not tool.name.startswith("valgrind"):
            (folder / tool.name).symlink_to(tool)
    bare = os.environ | {"PATH": str(folder)}
    run = ctexp("eval", plant(), *SMALL, "--engines", "ctgrind", env=bare)
    assert "install valgrind" in run.stdout
    assert (run.status, follow(ctexp, run).status) == (3, 0)


@pytest.mark.slow
def test_a_skipped_cell_of_wrong_code_leads_to_the_wrong_result(ctexp, plant):
    run = ctexp("eval", plant(after="result[0] ^= 2;"), *SMALL, "--engines", "dudect")
    again = follow(ctexp, run, verdict="skipped")
    assert (again.status, [each["verdict"] for each in again.cells()]) == (1, ["wrong"])
