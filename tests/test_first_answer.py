"""A run tells what fails at once, and spends no time on timing it."""

from dataclasses import replace

import pytest
from made_up import cell, finding, leaking, run_of

from ctexp.harness import frames
from ctexp.harness.assessment.run import Assessment
from ctexp.harness.files import ROOT
from ctexp.harness.findings import Frame
from ctexp.harness.options import Options
from ctexp.scripts.reporting.alerts import Alerts
from ctexp.scripts.reporting.summary import Summary
from ctexp.scripts.running.evaluation import Evaluation
from ctexp.scripts.running.progress import Progress
from ctexp.scripts.running.request import Request


class Listening(Progress):
    def __init__(self):
        self.events = []

    def start(self, stage, steps):
        self.events += [stage] if steps else []

    def found(self, cell):
        self.events += ["found"] if cell.breaks_claim else []


@pytest.mark.parametrize(
    ("fault", "stage"),
    [("result[0] ^= 1;", "check 64 bits"), ("if (exponent[0] & 1) sink = 1;", "prove 64 bits")],
)
def test_a_fault_at_the_smallest_size_is_told_before_other_sizes_are_examined(plant, fault, stage):
    asked = {"engines": ["prove"], "bits": [64, 128], "secrets": ["exponent"]}
    request = Request.of(Options(impls=[str(plant(after=fault).folder)], **asked))
    Evaluation(request, progress := Listening()).run()
    assert progress.events[progress.events.index("found") - 1] == stage
    assert "check" in progress.events[progress.events.index("found") :]


@pytest.mark.parametrize(
    ("engines", "anyway", "verdict"),
    [(None, (), "skipped"), (["prove", "bench"], (), "pass"), (None, ["planted"], "pass")],
)
def test_a_build_that_has_failed_is_timed_only_if_asked(
    plant, monkeypatch, engines, anyway, verdict
):
    monkeypatch.setattr("ctexp.scripts.running.request.default_engines", lambda: ["prove", "bench"])
    asked = {"bits": [64], "exponent_bits": [17], "secrets": ["exponent"], "profile": "quick"}
    leaky = str(plant(after="if (exponent[0] & 1) sink = 1;").folder)
    request = Request.of(Options(impls=[leaky], engines=engines, **asked))
    evaluation = Evaluation(replace(request, timed_anyway=frozenset(anyway)), Progress())
    evaluation.run()
    (timed,) = (each.cell for each in evaluation.answers if each.cell.engine == "bench")
    assert (timed.verdict, "--engines bench" in timed.reason) == (verdict, verdict == "skipped")
    remarks = Summary(evaluation.results("")).remarks()
    assert any("were not timed: planted" in each for each in remarks) == (verdict == "skipped")


def test_each_place_is_told_once_and_only_if_it_fails_the_run():
    broken, allowed = finding("branch", breaks_claim=True), finding("bank", line=9)
    results = run_of(
        leaking("x", "prove", broken, allowed),
        leaking("x", "trace", broken),
        cell("x", "check", verdict="wrong"),
        leaking("y", "prove", *(broken | {"line": n, "confirmed": False} for n in range(30))),
    )
    alerts = Alerts()
    told = [text for each in results.cells for text in alerts.about(each)]
    assert told[:3] == [
        "Found: x (gcc -O2) breaks its claim for the exponent: branch in f at f.c:7: t[e]",
        "Found: x (gcc -O2) fails at 2048 bits. Why.",
        "Found: y (gcc -O2) may break its claim for the exponent: branch in f at f.c:0: t[e]",
    ]
    assert told[12:] == ["Found: y (gcc -O2) has more leaks, which the report will list."]


@pytest.mark.parametrize(("generator", "lines"), [("gen_adx", [22]), ("gen_mine", [1, 2, 3])])
def test_leaks_in_the_shared_assembly_are_told_at_the_line_that_calls_it(generator, lines):
    caller = {"function": "modexp", "file": "mine/impl.c", "line": 22}
    file = f"/cache/{'0' * 32}/{generator}.S"
    loads = [{"function": "mul", "file": file, "line": line} for line in (1, 2, 3)]
    found = (finding("line", **load, stack=[load, caller], breaks_claim=True) for load in loads)
    failures = Assessment(run_of(leaking("x", "prove", *found))).failures
    assert [each.leak.place.line for each in failures] == lines


def test_sources_are_named_from_the_top_of_the_repository(tmp_path, monkeypatch):
    (tmp_path / "repo/.git").mkdir(parents=True)
    (tmp_path / "repo/src").mkdir()
    monkeypatch.chdir(tmp_path / "repo/src")
    names = {
        tmp_path / "repo/src/a.c": "src/a.c",
        tmp_path / "repo/harness/a.c": "./harness/a.c",
        tmp_path / "other/a.c": f"{tmp_path}/other/a.c",
        ROOT / "harness/a.c": "harness/a.c",
    }
    assert {file: frames.name_of_source(file) for file in names} == names
    assert [frames.source_named(name) for name in names.values()] == list(names)
    ours = [frames.is_ctexps(Frame(function="f", file=name)) for name in names.values()]
    assert ours == [False, False, False, True]
