"""The gate: real regressions fail it, and harmless changes do not."""

import json
import shlex
import shutil
import sqlite3
from importlib.metadata import distribution
from xml.etree import ElementTree

import jsonschema
import pytest
from conftest import REPOSITORY
from made_up import as_baseline

from ctexp.harness.assessment.run import Assessment
from ctexp.harness.baseline_file import encode_baseline
from ctexp.harness.bench.block import Speed, Speedup
from ctexp.harness.engine import Answer, make_cell
from ctexp.harness.errors import InputError
from ctexp.harness.loading import load_results
from ctexp.harness.options import Options
from ctexp.harness.results import Results
from ctexp.scripts.gating import gate
from ctexp.scripts.gating.baseline import slimmed, without_noise
from ctexp.scripts.gating.status import status_of
from ctexp.scripts.reporting import ci_formats, run_diff
from ctexp.scripts.reporting.answer import headline
from ctexp.scripts.running import merge, output
from ctexp.scripts.running.request import Request
from ctexp.scripts.running.run import evaluate

TWO_LENGTHS = {"shift_exponent_bits": 2048}
SHARED = {"ticks": 1, "shared_core": True}
HUGE = {"engine": "check", "verdict": "pass", "bits": 999 * [1], "secrets": 999 * [None]}
TUNED = {"cc": "gcc", "flags": [], "sha256": "1", "opt": "O2", "tuning": {512: {"window": 4}}}


def run_of(cpu="A", seed=1, claim="none", **changes):
    cell = {"impl": "x", "bits": 512, "engine": "trace", "secret": "exponent", "claim": claim}
    cell |= {"build": {"cc": "gcc", "flags": [], "sha256": "0", "opt": "O2"}, "verdict": "pass"}
    other = cell | {"engine": "check", "secret": None, "claim": None}
    whole = {"schema": 1, "host": {"cpu": cpu}, "run": {"seed": seed}}
    whole["impls"] = {"x": {"claims": {"exponent": claim}}}
    return Results.model_validate(whole | {"cells": [cell | changes, other]})


def leak(kind, function="f", line=1, **more):
    return {
        "verdict": "leak",
        "findings": [{"kind": kind, "function": function, "line": line}],
    } | more


def exposing(bank, **more):
    exposure = {"secret_bits": 512, "flipped": 512, "exact": True, "exponent_bits": 512}
    return leak("bank", exposed_bits={"bank": bank}, exposure=exposure, **more)


def timed(low, high, **more):
    speedup = {"reference": "openssl", "ratio": (low + high) / 2, "interval": [low, high]}
    return {"engine": "bench", "speedup": speedup} | more


def skipped(cause):
    return {"verdict": "skipped", "skip_cause": cause}


DUDECT = {"engine": "dudect"}
CHANGES = {
    "nothing": (leak("bank"), leak("bank"), 0),
    "a moved line": (leak("bank"), leak("bank", line=99), 0),
    "a finer address": (leak("line"), leak("bank"), 0),
    "a leak that is gone": (leak("bank"), {}, 0),
    "a coarser address": (leak("bank"), leak("line"), 1),
    "another function": (leak("bank"), leak("bank", "g"), 1),
    "another kind": (leak("branch"), leak("div"), 1),
    "a first finding": ({}, leak("byte"), 1),
    "a weaker claim": ({"claim": "cache-line"}, {"claim": "control-flow"}, 1),
    "a weaker claim, untested": ({"claim": "cache-line"}, {"engine": "bench"}, 1),
    "a stronger claim": ({}, {"claim": "cache-line"}, 0),
    "one more exposed bit": (exposing(306), exposing(307), 1),
    "the same with other inputs": (exposing(306), exposing(307, seed=2), 0),
    "many more with other inputs": (exposing(306), exposing(512, seed=2), 1),
    "more recovered bits, as from a better decoder": (
        exposing(306, recovered_bits={"bank": 0}),
        exposing(306, recovered_bits={"bank": 306}),
        0,
    ),
    "fewer exposed bits": (exposing(306), exposing(300), 0),
    "a timing leak": (DUDECT, leak("timing", **DUDECT), 1),
    "a noisy host": (
        DUDECT | {"claim": "constant-time"},
        DUDECT | {"claim": "constant-time", "verdict": "inconclusive"},
        0,
    ),
    "slower": (timed(1.0, 1.02), timed(0.85, 0.87), 1),
    "slower on a short exponent": (
        timed(1, 1, short={"ticks": 5} | timed(1.0, 1.02)),
        timed(1, 1, short={"ticks": 9} | timed(0.5, 0.6)),
        1,
    ),
    "slightly slower": (timed(1.0, 1.02), timed(0.93, 0.95), 0),
    "perhaps slower": (timed(1.0, 1.02), timed(0.6, 0.95), 0),
    "slower on another CPU": (timed(1.0, 1.02), timed(0.5, 0.5, cpu="B"), 0),
    "Valgrind is gone": ({}, skipped("tool"), 3),
    "a verdict is gone": ({}, {"verdict": "inconclusive"}, 3),
    "moved code in a stripped file": (leak("bank", "a.so+0x10"), leak("bank", "a.so+0x2f"), 0),
    "another site in a stripped file": (
        leak("bank", "a.so+0x10"),
        {"findings": [{"kind": "bank", "function": f"a.so+0x{n}0"} for n in (1, 2)]},
        1,
    ),
    "the size is declined": ({}, skipped("size"), 3),
    "the CPU cannot run it": ({}, skipped("cpu"), 0),
}


@pytest.mark.parametrize(("before", "after", "status"), CHANGES.values(), ids=CHANGES)
def test_what_a_change_does_to_the_status(before, after, status):
    results = run_of(**after)
    gate.hold_against(as_baseline(run_of(**before)), results, "baseline", 0.1, whole=True)
    assert status_of(results) == status


@pytest.mark.parametrize(("before", "after", "status"), [(None, 40, 1), (41, 40, 1), (40, None, 0)])
def test_declining_more_exponents_weakens_the_claims(before, after, status):
    baseline, results = run_of(), run_of()
    baseline.impls["x"].max_exponent_bits, results.impls["x"].max_exponent_bits = before, after
    gate.hold_against(baseline, results, "baseline", 0.1, whole=True)
    assert status_of(results) == status


def test_a_baseline_of_other_code_is_no_success():
    results = run_of()
    for cell in results.cells:
        cell.bits = 1024
    gate.hold_against(run_of(), results, "baseline", 0.1, whole=False)
    assert status_of(results) == 3


def test_a_shard_of_new_cells_is_judged_with_the_others():
    shards = [run_of(), run_of()]
    for index, shard in enumerate(shards, 1):
        shard.run.shards, shard.run.shard_count = [index], 2
        for cell in shard.cells:
            cell.bits *= index
        gate.hold_against(run_of(), shard, "baseline", 0.1, whole=False)
    assert [status_of(shard) for shard in shards] == [0, 0]
    assert status_of(merge.merge([(shard, {}) for shard in shards])[0]) == 0
    shards[0].gate = None
    with pytest.raises(InputError, match="different commands"):
        merge.merge([(shard, {}) for shard in shards])


def test_a_build_is_held_to_its_compilers_cell_when_its_level_changes():
    baseline = run_of()
    baseline.cells += run_of(build={"cc": "clang", "flags": [], "sha256": "1"}).cells[:1]
    results = run_of(**leak("bank"), build={"cc": "gcc", "flags": [], "sha256": "2", "opt": "O3"})
    gate.hold_against(baseline, results, "baseline", 0.1, whole=False)
    assert status_of(results) == 1


FOR_IFMA = {"cc": "gcc", "flags": [], "sha256": "1", "target": "x86-64-ifma"}


@pytest.mark.parametrize(
    ("before", "after", "note"),
    [
        (skipped("tool"), {}, "The baseline has no answer for: x (trace)."),
        ({}, skipped("cpu"), "This CPU cannot run: x (trace)."),
        ({"impl": "y"}, {}, "This run leaves out: y (trace)."),
        ({"build": FOR_IFMA}, {}, "This run leaves out every build for: x86-64-ifma."),
        (timed(1, 1), {"engine": "bench", "ticks": 9}, "Speed is not compared without a reference"),
        (
            timed(1, 1, first_release=True),
            timed(1, 1, ticks=9),
            "Until you renew the baseline, it has no speed with",
        ),
        (timed(1, 1), timed(1, 1, ticks=9, shared_core=True), "Only a gross slow-down would show,"),
        (timed(1, 1, shared_core=True), timed(1, 1, ticks=9), "Only a gross slow-down would show "),
        (timed(1, 1), timed(1, 1, ticks=9, short=SHARED), "Only a gross slow-down would show,"),
        (timed(1, 1, short=SHARED), timed(1, 1, ticks=9), "Only a gross slow-down would show "),
        ({"build": TUNED}, {}, "Since the baseline, the build is not tuned: x."),
        (timed(1, 1), timed(1, 1, cpu="B", ticks=9), "Speed is not compared: the baseline's CPU"),
    ],
)
def test_the_gate_names_what_it_did_not_compare(before, after, note):
    results = run_of(**after)
    gate.hold_against(run_of(**before), results, "baseline", 0.1, whole=False)
    assert any(each.startswith(note) for each in results.gate.notes)


def test_the_gate_names_many_absent_implementations_briefly():
    baseline, results = run_of(), run_of()
    baseline.cells += [it.model_copy(update={"impl": x}) for x in "abcdef" for it in results.cells]
    gate.hold_against(baseline, results, "baseline", 0.1, whole=False)
    assert results.gate.notes == ["This run leaves out: a, b, c, d and 2 more (check, trace)."]


@pytest.mark.parametrize(("lengths", "word"), [({}, "Not seen"), (TWO_LENGTHS, "Fixed")])
def test_a_coarser_timing_test_fixes_no_leak(lengths, word):
    before = run_of(engine="dudect", **leak("timing"), **lengths)
    (changed,) = run_diff.compare(before, run_of(engine="dudect", **TWO_LENGTHS))
    assert changed.lines[0].startswith(word)


def test_timing_without_a_verdict_keeps_the_answer_of_the_baseline_that_is_replaced():
    noisy = run_of(claim="constant-time", verdict="inconclusive", **DUDECT)
    assert (status_of(noisy), status_of(without_noise(noisy))) == (3, 0)
    assert [cell.engine for cell in slimmed(noisy).cells] == ["check"]
    earlier = slimmed(run_of(claim="constant-time", **DUDECT))
    assert slimmed(noisy, earlier) == earlier


def test_a_run_without_valgrind_is_no_baseline(ctexp, tmp_path):
    (tmp_path / "results.json").write_bytes(output.encode(run_of(**skipped("tool"))))
    run = ctexp("baseline", "results.json")
    assert (run.status, "without Valgrind" in run.stderr) == (3, True)


@pytest.mark.parametrize(
    ("claim", "other_size", "status"),
    [("constant-time", False, 3), ("constant-time", True, 0), ("none", False, 0)],
)
def test_a_claim_needs_one_size_that_the_implementation_supports(claim, other_size, status):
    results = run_of(claim=claim, **skipped("size"))
    results.run.named_impls = True
    results.cells += run_of(claim=claim, bits=256).cells if other_size else []
    assert status_of(results) == status


def test_what_was_named_and_not_built_is_no_pass():
    results = run_of(**skipped("host"))
    assert status_of(results) == 0  # a default built-in whose library is absent
    results.run.named_impls = True
    assert status_of(results) == 3


@pytest.mark.parametrize(
    ("tests", "status"),
    [
        ({"ctgrind": {}}, 3),  # Nothing has looked for a division.
        ({"ctgrind": leak("address")}, 3),
        ({"ctgrind": skipped("tool"), "trace": {}}, 0),
        ({"ctgrind": {}, "trace": skipped("tool")}, 3),
        ({"ctgrind": skipped("tool"), "trace": skipped("tool")}, 3),
    ],
)
def test_without_a_proof_a_test_must_decide_the_claim(tests, status):
    results = run_of(claim="cache-line", engine="prove", verdict="inconclusive")
    for engine, answer in tests.items():
        results.cells += run_of(claim="cache-line", engine=engine, **answer).cells[:1]
    assert status_of(results) == status


def sarif_of(results):
    """Returns whether the execution counts as successful, and each result's rule and level."""
    (run,) = json.loads(ci_formats.sarif(Assessment(results)))["runs"]
    found = [(each["ruleId"], each["level"]) for each in run["results"]]
    return run["invocations"][0]["executionSuccessful"], found


def test_an_open_question_is_a_sarif_error_that_hides_no_finding():
    results = run_of(**leak("branch"))
    results.cells[1].verdict = "error"
    results.missing = ["shard 2 of 2"]
    assert sarif_of(results) == (True, [("branch", "note"), *2 * [("unanswered", "error")]])


def test_a_run_without_any_answer_closes_no_alerts():
    results = run_of(verdict="error")
    results.cells[1].verdict = "skipped"
    assert sarif_of(results) == (False, [("unanswered", "error")])


@pytest.mark.parametrize(("new", "expected"), [(None, []), (True, [("branch", "error")])])
def test_an_accepted_finding_opens_no_alert_unless_it_is_new(new, expected):
    finding = {"kind": "branch", "function": "trim", "accepted": "Only a length.", "new": new}
    assert sarif_of(run_of(verdict="leak", findings=[finding])) == (True, expected)


def test_every_sarif_result_is_in_a_file():
    stack = [{"function": "inner"}, {"function": "mine", "file": "x/impl.c", "line": 7}]
    findings = [{"kind": "branch", "function": name, "stack": stack} for name in ("inner", "lost")]
    results = run_of(verdict="leak", findings=findings)
    results.impls["x"].source = "x/first.c"
    sarif = json.loads(ci_formats.sarif(Assessment(results)))
    places = [each["locations"][0]["physicalLocation"] for each in sarif["runs"][0]["results"]]
    assert [(p["artifactLocation"]["uri"], p["region"]["startLine"]) for p in places] == [
        ("x/impl.c", 7),
        ("x/first.c", 1),
    ]


def sarif_schema():
    """SchemaStore's copy, read from the responses that its package ships."""
    cache = distribution("schemastore").locate_file("schemastore/cache.sqlite")
    query = "SELECT value FROM responses WHERE instr(value, ?)"
    with sqlite3.connect(f"file:{cache}?immutable=1", uri=True) as database:
        rows = database.execute(query, [b"https://json.schemastore.org/sarif-2.1.0.json"])
        (stored,) = (value for (value,) in rows if b"physicalLocation" in value)
    text = stored.decode(errors="replace")
    return json.JSONDecoder().raw_decode(text, text.rindex("{", 0, text.index('"$schema"')))[0]


@pytest.mark.slow
def test_a_leak_put_into_a_real_implementation_fails_the_gate(ctexp, tmp_path):
    folder = tmp_path / "my <table> & {0}"
    shutil.copytree(REPOSITORY / "impls/scatter-dword-w4", folder)
    options = ["eval", folder, "--engines", "check,trace", "--secrets", "exponent", "--bits", "128"]
    assert ctexp(*options).status == 0
    assert ctexp("baseline", "results/latest").status == 0
    baseline = tmp_path / "results/baseline.json"
    kept = baseline.read_bytes()
    options += ["--baseline", baseline]

    source = (folder / "impl.c").read_text()
    (folder / "impl.c").write_text("\n\n" + source)
    assert ctexp(*options).status == 0

    planted = "static volatile char t[64]; t[exponent[0] & 63]++;\nwindow_modexp("
    (folder / "impl.c").write_text(source.replace("window_modexp(", planted))
    run = ctexp(*options)  # The claim allows it, so only the baseline objects.
    assert run.status == 1
    assert "worse than the baseline" in run.stdout
    assert "finding: bank in modexp" in (run.out / "summary.md").read_text()
    assert baseline.read_bytes() == kept
    again = shlex.split(run.cells(engine="trace")[0]["again"])[1:]
    assert ctexp(*again, "--out", "again").status == 1

    suites = ElementTree.parse(run.out / "junit.xml").getroot()
    assert (suites.get("tests"), suites.get("failures")) == ("2", "1")
    assert suites.find("testsuite").get("name") == folder.name
    sarif = json.loads((run.out / "results.sarif").read_text())
    jsonschema.validate(sarif, sarif_schema())
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(sarif | {"version": "2"}, sarif_schema())
    for result in sarif["runs"][0]["results"]:  # The table's own sites stand at the user's call.
        place = result["locations"][0]["physicalLocation"]
        assert place["artifactLocation"]["uri"] == "my%20%3Ctable%3E%20%26%20%7B0%7D/impl.c"
        if result["ruleId"] != "regression":
            is_planted = "t[exponent[0] & 63]++" in place["region"]["snippet"]["text"]
            assert is_planted == (result["level"] == "error")


@pytest.mark.slow
def test_a_baseline_is_neither_overwritten_nor_made_from_a_failure(ctexp, plant, tmp_path):
    options = ["eval", plant(after="result[0] ^= 1;"), "--engines", "check", "--bits", "64"]
    assert ctexp(*options).status == 1
    assert ctexp("baseline", "results/latest").status == 1
    assert not (tmp_path / "results/baseline.json").exists()
    run = ctexp(*options, "--baseline", "results/latest/results.json")
    assert (run.status, "overwrite its baseline" in run.stderr) == (2, True)


def test_the_committed_results_open():
    assert status_of(load_results(REPOSITORY / "results/reference")) == 0
    file = REPOSITORY / "results/baseline.json"
    assert encode_baseline(slimmed(load_results(file))) == file.read_bytes()


@pytest.mark.slow
def test_a_baseline_is_small_and_the_same_in_another_clone(ctexp, tmp_path):
    texts = []
    for clone, comment in (("one", ""), ("the other", "/* New. */\n\n")):
        folder = shutil.copytree(REPOSITORY / "impls/scatter-dword-w4", tmp_path / clone / "mine")
        (folder / "impl.c").write_text(comment + (folder / "impl.c").read_text())
        options = ["--engines", "prove,trace", "--bits", "64", "--secrets", "exponent"]
        assert ctexp("eval", folder, *options, "--out", folder / "run").status == 0
        assert ctexp("baseline", folder / "run", "--out", folder / "baseline.json").status == 0
        texts.append((folder / "baseline.json").read_text())
    assert texts[0] == texts[1]
    assert "window_modexp(" in texts[0] and len(texts[0]) < 6000


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"schema": 3}, "upgrade ctexp"),
        ({"hosts": []}, "hosts"),
        ({"builds": [{"impl": "x", "answers": [{"engine": "check", "bits": [1]}]}]}, "verdict"),
        ({"builds": [{"impl": "x", "answers": [HUGE]}]}, "cells"),
    ],
)
def test_a_damaged_baseline_is_refused(tmp_path, change, message):
    stored = json.loads(encode_baseline(slimmed(run_of())))
    (tmp_path / "baseline.json").write_text(json.dumps(stored | change))
    with pytest.raises(InputError, match=message):
        load_results(tmp_path / "baseline.json")


@pytest.mark.parametrize(("ratios", "status"), [([0.5, 1], 0), ([0.5, 0.5], 1), ([1], 0)])
def test_a_slow_down_counts_only_if_a_second_measurement_shows_it(
    monkeypatch, tmp_path, ratios, status
):
    measured = []

    def bench(asked, reference, effort, *_, **__):
        measured.append(effort.interleaved_seconds)
        ratio = next(planned)
        speedup = Speedup(reference="openssl", ratio=ratio, interval=(ratio, ratio))
        speed = Speed(ticks=1, speedup=speedup)
        return [Answer(make_cell(it, built.info, "pass", "", speed)) for it, built in asked]

    def run(name, **more):
        chosen = {"engines": ["bench"], "bits": [128], "exponent_bits": [17], "profile": "quick"}
        request = Request.of(Options(impls=["ladder"], **chosen, **more))
        return evaluate(request, tmp_path / name, "", quiet=True, reports=False)

    monkeypatch.setattr("ctexp.harness.bench.engine.bench", bench)
    planned = iter([1, *ratios])
    run("before")
    results = run("after", baseline=str(tmp_path / "before"))
    assert status_of(results) == status
    assert len(measured) == 1 + len(ratios)
    assert len(ratios) == 1 or measured[-1] > measured[-2]
    assert ("(ladder in bench)" in str(headline(Assessment(results)))) == bool(status)
