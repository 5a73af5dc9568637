"""Every output reads one assessment, so no two of them contradict each other."""

import json
import re
from collections import Counter
from xml.etree import ElementTree

import pytest
from conftest import REPOSITORY
from generated_runs import generated
from made_up import cell, finding, leaking, proved, run_of, timed
from rich.console import Console

from ctexp import api
from ctexp.harness.assessment.run import Assessment
from ctexp.harness.display.document import text_of
from ctexp.harness.loading import load_results
from ctexp.scripts.exporting import tables
from ctexp.scripts.gating.baseline import losses
from ctexp.scripts.gating.gate import hold_against
from ctexp.scripts.gating.status import RULES, status_of
from ctexp.scripts.reporting import run_tables, terminal
from ctexp.scripts.reporting.amounts import amount
from ctexp.scripts.reporting.attackers import ATTACKERS
from ctexp.scripts.reporting.pages import render
from ctexp.scripts.reporting.recommendation import assessed, contests, winners
from ctexp.scripts.reporting.summary import Summary

SEEDS = range(120)
FIRST_WORDS = {0: "Passed", 1: "Failed", 3: "Inconclusive"}
CLAIMED = {"claim": "constant-time"}
BREAKS = {"breaks_claim": True}


@pytest.fixture
def printed(monkeypatch, tmp_path):
    def show(results, width=100):
        screen = Console(width=width, markup=False, highlight=False)
        monkeypatch.setattr(terminal, "console", lambda: screen)
        with screen.capture() as captured:
            terminal.show(results, tmp_path.relative_to(tmp_path.parent))
        return captured.get()

    return show


def raised_by_assertion(results, **options):
    try:
        api.assert_holds(results, **options)
    except AssertionError as error:
        return type(error)
    return None


def test_the_generated_runs_are_of_every_kind():
    runs = list(map(generated, SEEDS))
    assert min(Counter(map(status_of, runs))[status] for status in FIRST_WORDS) >= 15
    summaries = map(Summary, runs)
    states = {it.leakage(row, "exponent").state for it in summaries for row in it.rows}
    assert len(states) == 9


@pytest.mark.parametrize("seed", SEEDS[::3])
def test_every_report_has_the_exit_status(seed, printed):
    results = generated(seed)
    status, pages = status_of(results), render(results)
    assert (status == 1) == any(each.breaks_claim for each in results.cells)
    assert printed(results).startswith(FIRST_WORDS[status])
    assert re.search(r'class="headline \w+">(\w+)', pages["report.html"])[1] == FIRST_WORDS[status]
    assert re.search(r"\*\*(\w+)", pages["summary.md"])[1] == FIRST_WORDS[status]
    junit = ElementTree.fromstring(pages["junit.xml"])
    failures, errors = int(junit.get("failures")), int(junit.get("errors"))
    assert status == (1 if failures else 3 if errors else 0)
    (sarif,) = json.loads(pages["results.sarif"])["runs"]
    assert sum(each["level"] == "error" for each in sarif["results"]) == failures + errors


def proof_at(row, secret, bits):
    """From the cells alone: None, or the operands that the proof fixed."""
    answered = (c for c in row.of("prove", secret) if c.verdict in ("pass", "leak"))
    return next((c.proof.concrete for c in answered if c.bits == bits), None)


def test_tables_export_recommendation_and_assertion_agree():
    for results in map(generated, SEEDS):
        status, summary = status_of(results), Summary(results)
        verdicts = run_tables.verdicts(summary).rows
        grid = [entry for line in run_tables.compilers(summary).rows for entry in line[2:] if entry]
        for entries in filter(None, ([entry for line in verdicts for entry in line[1:]], grid)):
            states = {entry.state for entry in entries}
            is_open = bool(states & {"inconclusive", "error"})
            assert status == (1 if "broken" in states else 3 if is_open else 0)

        exported = [t.table.rows for t in tables.tables(summary, None) if t.name == "evidence"]
        claims = {(line[0], line[1]): line[3:] for rows in exported for line in rows}
        rows = {row.label: row for row in summary.rows}
        for (label, secret), (broken, whole, *weaker) in claims.items():
            entry = summary.leakage(rows[label], secret)
            assert (entry.state == "broken") == (broken != "–")
            if re.fullmatch(r"(.*; the rest )?proved at 512, 2048", entry.text):
                assert (whole, weaker) == ("512, 2048", ["–"] * 3)
            for bits in re.findall(r"\d+", whole):
                assert proof_at(rows[label], secret, int(bits)) == []

        # The assertion is the exit status, and evidence on every claim at every size.
        for needs_proof, enough in ((False, 3), (True, 1)):
            lacking = not claims or any(
                set(each[1 + enough :]) != {"–"} for each in claims.values()
            )
            expected = api.NotExamined if status or lacking else None
            raised = raised_by_assertion(results, proved=needs_proof)
            assert raised == (api.ClaimBroken if status == 1 else expected)

        for attacker, entrants in ((a, e) for a in ATTACKERS for e in contests(summary).values()):
            for pick in winners(assessed(summary, entrants, attacker)):
                row, bits = pick.row, pick.timed.bits
                assert summary.correctness(row).text == "pass"
                assert all(summary.leakage(row, s).state != "broken" for s in summary.secrets)
                fixed = {"proved": [], "partly proved": ["modulus"]}.get(pick.safety.level)
                assert fixed is None or proof_at(row, "exponent", bits) == fixed
                if claim := claims.get((row.label, "exponent")):
                    is_only_timed = {each.cell.engine for each in pick.safety.evidence} == {
                        "dudect"
                    }
                    assert str(bits) not in claim[-1] or is_only_timed


def test_the_manual_has_the_rules_of_the_exit_status():
    page = (REPOSITORY / "docs/results.md").read_text().partition("## Exit status")[2]
    table = re.findall(r"^\| ([013]) \| (.*)\. \|$", page, re.MULTILINE)
    assert [(int(status), text.lower()) for status, text in table] == [rule[:2] for rule in RULES]


def one_index(**more):
    index = finding("line", **BREAKS)
    cells = [proved("x", index, bits=bits, **CLAIMED) for bits in (512, 1024, 2048)]
    cells += [leaking("x", "ctgrind", finding("address", **BREAKS), bits=512, **CLAIMED)]
    cells += [
        leaking("x", "trace", index, bits=512, secret=s, **CLAIMED) for s in ("exponent", "base")
    ]
    cells += [
        leaking("x", "dudect", finding("timing", file=None, source=None, **BREAKS), **CLAIMED)
    ]
    return cells + [each | {"build": each["build"] | more} for each in cells[:1] if more]


def test_one_place_is_told_once_with_all_that_saw_it(printed):
    results = run_of(*one_index(target="aarch64"))
    with pytest.raises(api.ClaimBroken) as raised:
        api.assert_holds(results)
    pages = render(results)
    texts = [pages[name] for name in ("report.html", "report.md", "summary.md", "results.sarif")]
    for text in (*texts, printed(results), str(raised.value)):
        assert text.count("breaks its claim (exponent, base: constant-time)") == 1
        assert text.count("f.c:7") == 1
        assert "gcc -O2 for aarch64" in text and "prove at 512, 1024, 2048 bits; " in text
        assert "the timing test dudect at 2048 bits" in text
    assert ElementTree.fromstring(pages["junit.xml"]).get("failures") == "1"
    places = api.frame(results, "places")
    assert places[["kinds", "bits"]].values.tolist() == [
        ["line", "512, 1024, 2048"],
        ["timing", "2048"],
    ]
    assert api.frame(results, "findings").place.value_counts().to_dict() == {1: 7, 2: 1}


def test_a_time_that_no_line_explains_is_a_failure_of_its_own():
    *_, timing = cells = one_index()
    other_build = timing | {"build": timing["build"] | {"opt": "O0"}}
    assert len(Assessment(run_of(*cells, other_build)).failures) == 2


def test_a_leak_in_the_shared_arithmetic_stands_on_the_users_line(printed):
    inner = {"function": "limbs_copy", "file": "impls/lib/limbs.h", "line": 23}
    own = {"function": "modexp", "file": "mine.c", "line": 18, "source": "limbs_copy(t, R[d], n);"}
    results = run_of(proved("x", finding("line", stack=[inner, own], **inner | BREAKS), **CLAIMED))
    text = printed(results)
    assert text.index("in modexp at mine.c:18") < text.index("inside limbs_copy")
    (result,) = json.loads(render(results)["results.sarif"])["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "mine.c"


def test_claimed_secrets_come_first():
    unclaimed = proved("x", finding("branch", line=1, exposed_bits=500), secret="base")
    accepted = proved("x", finding("branch", line=2, accepted="It trims."), **CLAIMED)
    assert [leak.place.line for leak in Assessment(run_of(unclaimed, accepted)).leaks] == [2, 1]


@pytest.fixture(scope="module")
def reference():
    return load_results(REPOSITORY / "results/reference")


def test_a_count_is_that_of_the_observer_whom_it_names(reference):
    leak = next(it for it in Assessment(reference).leaks if it.cell.impl == "scatter-word-w5")
    assert amount(leak).startswith(
        "409 of the exponent's 512 bits are exposed to a bank observer, and 512 to a byte observer."
    )
    assert amount(leak).endswith("a noise-free bank observer recovers 409.")


def test_the_headline_counts_what_the_page_lists(reference):
    page = render(reference)["report.html"]
    (count,) = re.findall(r"leaks in (\d+) places", page)
    assert int(count) == page.count(' id="finding-') > 0
    assert ".." not in re.sub(r"<(pre|code)>.*?</\1>|<[^>]+>", "", page, flags=re.DOTALL)
    assert "reveals 0 bits" not in page


def test_a_passing_run_of_one_implementation_fits_one_screen(reference, printed):
    for impl, info in reference.impls.items():
        cells = [each for each in reference.cells if each.impl == impl]
        text = printed(reference.model_copy(update={"cells": cells, "impls": {impl: info}}))
        lines = sum(max(1, -(-len(line.rstrip()) // 100)) for line in text.splitlines())
        assert lines <= (40 if any(each.exposed_bits and each.findings for each in cells) else 24)


def test_a_narrow_proof_has_its_own_word_colour_and_consequence():
    narrow = proved("x", scope={"concrete": ["base", "modulus"]}, **CLAIMED)
    summary = Summary(run_of(narrow, proved("x", finding("branch"), secret="modulus")))
    entry = run_tables.verdicts(summary).rows[0][2]
    assert (entry.state, entry.text) == (
        "partly",
        "partly proved at 2048 (for one base and modulus) [1, 2]",
    )
    assert "unfit for RSA" in summary.notes()[1]
    (proofs,) = run_tables.engine_sections(summary)
    assert text_of(proofs.parts[1].rows[0][2:3]).startswith("partly proved")


def test_the_grid_of_compilers_does_not_hide_an_accepted_leak():
    clean = proved("x", **CLAIMED)
    clean["build"]["opt"] = "O0"
    accepted = proved("x", finding("branch", accepted="Reviewed."), **CLAIMED)
    (line,) = run_tables.compilers(Summary(run_of(clean, accepted))).rows
    assert [(entry.state, entry.text) for entry in line[2:]] == [
        ("proved", "proved at 2048"),
        ("accepted", "proved at 2048 but for accepted findings"),
    ]


def test_the_gate_names_no_size_for_a_subject_without_one():
    baseline = run_of(cell("sign", "trace", None, secret="key"))
    results = run_of(cell("sign", "trace", None, "inconclusive", secret="key"))
    hold_against(baseline, results, "b", 0.1, whole=True)
    assert results.gate.lost == ["sign, trace: Why."]
    assert losses(baseline, results) == ["sign (gcc -O2), trace, key."]


def test_a_check_that_is_no_cell_is_shown(ctexp, plant):
    run = ctexp("eval", plant(), "--engines", "prove", "--bits", "64", "--secrets", "exponent")
    assert re.search(r"planted +pass +proved", run.stdout)


def test_the_scatter_tables_are_explained_only_where_the_run_shows_them():
    table = {"claim": "cache-line"}
    cells = [leaking("x", "ctgrind", finding("address"), **table), cell("x", "dudect", **table)]
    assert ["scatter" in render(run_of(*cells[:n]))["report.html"] for n in (1, 2)] == [False, True]


def test_a_page_names_its_subject_and_each_size_has_an_address():
    cells = [timed(impl, 9, bits) for impl in "xy" for bits in (4096, 512, 2048)]
    page = render(run_of(*cells, proved("x")))["report.html"]
    assert "<title>Passed: x, y · ctexp</title>" in page
    panels = re.findall(r'<div id="size-(\d+)-bits"( class="default")?', page)
    assert [(bits, bool(default)) for bits, default in panels] == [
        ("512", False),
        ("2048", True),
        ("4096", False),
    ]


@pytest.mark.parametrize(("verdict", "status"), [("pass", 0), ("leak", 1), ("inconclusive", 3)])
def test_a_subject_needs_neither_a_size_nor_an_exponent(verdict, status, printed):
    found = [finding("branch", **BREAKS)] if verdict == "leak" else []
    asked = {"secret": "key", "again": None, "findings": found, "breaks_claim": bool(found)}
    made = cell("sign", "trace", None, verdict, **asked | CLAIMED)
    results = run_of(made, impls={"sign": {"claims": {"key": "constant-time"}}})
    assert status_of(results) == status
    assert (raised_by_assertion(results, secrets="key") is None) == (status == 0)
    pages = render(results)
    for text in (printed(results), pages["summary.md"], pages["junit.xml"], pages["results.sarif"]):
        assert not re.search(r"None|exponent|(at|\d) +bits", text)
    assert ">Key<" in pages["report.html"] and "None" not in pages["report.html"]


def all_sizes(left=(), complete=True, **more):
    sizes = {"proved": [(64, 64), (128, 128)], "same_code": [(2, 63)], "left": list(left)}
    made = proved("x", bits=None, scope={"sizes": sizes, "complete": complete}, **CLAIMED)
    return made | {"verdict": "pass" if complete else "inconclusive"} | more


PROVED, TRACED = proved("x", **CLAIMED), cell("x", "trace", **CLAIMED)
OBSTACLE = {"complete": False, "obstacle": finding("branch") | {"cause": "other-operands"}}
UNPROVED = proved("x", scope=OBSTACLE, **CLAIMED) | {"verdict": "inconclusive"}
SUSPECT = UNPROVED | {"suspect": True}
NOISY = cell("x", "dudect", verdict="inconclusive", **CLAIMED)
ACCEPTED = finding("branch", accepted="Reviewed.")
SCOPES = {
    "all sizes": ([PROVED, all_sizes()], 0, "proved"),
    "one size": ([PROVED], 0, "proved at 2048"),
    "a range is left": (
        [PROVED, all_sizes([(4097, 16384)])],
        0,
        "proved, but not for sizes of 4097 to 16384 bits",
    ),
    "other CPUs are left": (
        [proved("x", scope={"unseen": ["other CPUs"]}, **CLAIMED), all_sizes()],
        0,
        "proved, but not for other CPUs",
    ),
    "another size reaches code without a proof": (
        [PROVED, all_sizes(complete=False, suspect=True)],
        3,
        "proved at 2048; inconclusive at other sizes",
    ),
    "no proof at any size": (
        [UNPROVED, all_sizes(complete=False), TRACED],
        0,
        "none found at 2048",
    ),
    "a possible leak that no test reached": ([SUSPECT, TRACED], 3, "inconclusive at 2048"),
    "a possible leak that a test reached": (
        [SUSPECT, leaking("x", "trace", ACCEPTED, **CLAIMED)],
        0,
        "accepted only; the rest tested at 2048",
    ),
    "a possible leak, and a test that reached another": (
        [SUSPECT, leaking("x", "trace", ACCEPTED | {"line": 9}, **CLAIMED)],
        3,
        "accepted only; the rest inconclusive at 2048",
    ),
    "a leak in spite of blinding": (
        [
            PROVED,
            leaking("x", "dudect", finding("timing", **BREAKS), blinding="message", **CLAIMED),
        ],
        1,
        "BREAKS CLAIM: timing",
    ),
    "a noisy host": ([PROVED, NOISY], 0, "proved at 2048"),
    "a noisy host, and no proof": ([TRACED, NOISY], 3, "inconclusive at 2048"),
    "an alarm that was not confirmed": (
        [PROVED, NOISY | {"suspect": True}],
        3,
        "inconclusive at 2048",
    ),
    "only another CPU's path": (
        [TRACED | {"other_cpu": True}],
        3,
        "inconclusive at 2048 (Valgrind shows it another CPU)",
    ),
    "an address that may move any distance": (
        [leaking("x", "ctgrind", finding("address"), claim="cache-line")],
        3,
        "address; the rest inconclusive at 2048 (an address was not followed)",
    ),
}


@pytest.mark.parametrize(("cells", "status", "text"), SCOPES.values(), ids=SCOPES)
def test_a_verdict_says_no_more_than_was_shown(cells, status, text):
    summary = Summary(results := run_of(*cells))
    assert (status_of(results), summary.leakage(summary.rows[0], "exponent").text) == (status, text)


def test_a_timing_test_that_was_named_must_answer():
    assert status_of(run_of(PROVED, NOISY, run={"named_engines": ["prove", "dudect"]})) == 3


def test_a_range_that_is_left_is_no_proof_for_the_assertion():
    results = run_of(PROVED, all_sizes([(4097, 16384)]))
    assert raised_by_assertion(results) is None
    assert raised_by_assertion(results, proved=True) is api.NotExamined


def test_a_leak_names_the_inputs_that_it_takes(printed):
    seen_at = {"bits": [(4097, 16384)], "exponent_bits": 2049, "operands": "base 2"}
    found = [finding("branch", seen_at=seen_at, **BREAKS)]
    text = printed(run_of(PROVED, all_sizes(verdict="leak", findings=found, **BREAKS)))
    assert (
        "prove at 4097 to 16384 bits, for example with an exponent of 2049 bits and base 2" in text
    )
