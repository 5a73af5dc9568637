"""Evidence on one length, library or CPU must not be passed off as evidence on another."""

import pytest
from made_up import cell, finding, leaking, proved, run_of, timed

from ctexp import api
from ctexp.harness.assessment.run import Assessment
from ctexp.harness.results import Cell
from ctexp.scripts.bundling.agreement import judge
from ctexp.scripts.exporting import figures, tables
from ctexp.scripts.reporting.answer import counts, to_do
from ctexp.scripts.reporting.attackers import ATTACKERS
from ctexp.scripts.reporting.markup import markdown
from ctexp.scripts.reporting.recommendation import recommendation
from ctexp.scripts.reporting.safety import safety
from ctexp.scripts.reporting.summary import Summary

CLAIM = {"claim": "constant-time"}
ASKS = {"scope": {"asks_cpu": True}, **CLAIM}
HOSTS = {"hosts": [{"features": ["adx"]}, {"features": ["adx", "avx512ifma"]}]}
EXPOSURE = {"secret_bits": 2048, "flipped": 2048, "exact": True, "exponent_bits": 2048}


def built(made, **more):
    return made | {"build": made["build"] | more}


def linked(made, **hashes):
    listed = [{"name": n, "path": f"/lib/{n}.so", "sha256": each} for n, each in hashes.items()]
    return built(made, libraries=listed)


def level(results, attacker=ATTACKERS[1]):
    summary = Summary(results)
    (row,) = (row for row in summary.rows if row.speed(2048))
    return safety(summary.assessment, row, 2048, "exponent", attacker).level


def first_screen(*cells):
    summary = Summary(run_of(*cells))
    return "\n".join(map(markdown, [*to_do(summary.assessment), *recommendation(summary)]))


ELSEWHERE = {
    "exponent length": run_of(timed("x", 1), proved("x", exponent_bits=17, **CLAIM)),
    "library": run_of(linked(timed("x", 1), libx="1"), linked(proved("x", **CLAIM), libx="2")),
    "host": run_of(timed("x", 1, host=1), proved("x", **ASKS), **HOSTS),
    "target": run_of(*(built(c, target="x86-64") for c in (timed("x", 1), proved("x", **ASKS)))),
    "Valgrind's CPU": run_of(timed("x", 1), cell("x", "trace", other_cpu=True, **CLAIM)),
}


@pytest.mark.parametrize("results", ELSEWHERE.values(), ids=ELSEWHERE)
def test_evidence_on_something_else_is_none(results):
    impls = {"x": {"claims": {"exponent": "constant-time"}}}
    results = run_of(*results.cells, hosts=results.hosts, impls=impls)
    assert level(results) in ("not examined", "inconclusive")
    with pytest.raises(api.NotExamined, match=r"was not examined\. What is known: [a-z ]+ at 2048"):
        api.assert_holds(results)
    exported = tables.tables(Summary(results), None)
    (evidence,) = (each.table for each in exported if each.name == "evidence")
    assert evidence.rows[0][-3:] == ["–", "–", "2048"]


def test_what_cannot_change_the_path_leaves_a_proof_standing():
    ran = linked(timed("x", 1, host=1), libc="1", libx="1", plugin="1")
    results = run_of(ran, linked(proved("x", **CLAIM), libc="2", libx="1"), **HOSTS)
    assert level(results) == "proved"
    api.assert_holds(results, proved=True)


@pytest.mark.parametrize(("line", "expected"), [(7, "only tested"), (90, "leaks")])
def test_a_trace_narrows_down_only_the_address_that_it_saw(line, expected):
    vague = leaking("x", "ctgrind", finding("address", line=line))
    assert level(run_of(timed("x", 1), leaking("x", "trace", finding("bank")), vague)) == expected


@pytest.mark.parametrize("secrets", ["exponent", ["exponent", "base"]])
def test_the_assertion_does_not_pass_for_want_of_a_claim(secrets):
    with pytest.raises(api.NotExamined, match="Nothing is claimed for the exponent"):
        api.assert_holds(run_of(proved("x", finding("branch"))), secrets=secrets, proved=True)


def test_a_pass_counts_the_claims_that_nothing_examined():
    impls = {"x": {"claims": dict.fromkeys(("exponent", "base"), "constant-time")}}
    both = [proved("x", **CLAIM), proved("x", secret="base", **CLAIM)]
    texts = [
        markdown(counts(Assessment(run_of(timed("x", 1), *both[:n], impls=impls)))) for n in (0, 2)
    ]
    assert texts == ["Claims: 2 not examined.", "Claims: 2 proved (only at 2048 bits)."]


def test_the_first_thing_to_fix_says_that_it_is_of_another_binary():
    found = finding("branch", breaks_claim=True)
    assert "another binary" in first_screen(leaking("x", "trace", found, evidence="another binary"))


def test_a_name_from_a_run_that_does_not_record_the_cpu_has_a_warning():
    speeds = timed("x", 1), timed("y", 2)
    assert "An earlier release" in first_screen(*speeds, cell("x", "trace", first_release=True))
    assert "An earlier release" not in first_screen(*speeds, cell("x", "trace"))


@pytest.mark.parametrize(
    ("count", "more", "text"),
    [
        (0, {}, "0, tested"),
        (0, {"other_cpu": True}, "not examined"),
        (9, {}, "9 bank"),
        (9, {"evidence": "another binary"}, "9 bank*"),
    ],
)
def test_an_exported_bar_says_what_was_counted(count, more, text):
    traced = cell("x", "trace", exposure=EXPOSURE, exposed_bits={"bank": count}, **more)
    (_, plot) = figures.of_run(Summary(run_of(timed("x", 1), traced)))
    assert [each.get_text() for each in plot.draw().axes[1].texts] == [text]


def test_rows_say_that_findings_are_missing():
    results = run_of(leaking("x", "trace", finding("bank"), unlisted=3, partial=True))
    for table in ("cells", "findings"):
        assert api.frame(results, table).scope.tolist() == ["stopped early; 3 more findings"]


def test_an_accepted_timing_leak_does_not_agree_with_one_that_breaks_the_claim():
    accepted, breaking = (
        Cell(**leaking("x", "dudect", finding("timing", **more)))
        for more in ({"accepted": "It trims."}, {"breaks_claim": True})
    )
    assert judge(accepted, breaking, True, "").outcome == "differs"
    assert judge(breaking, breaking, True, "").outcome == "agrees"


def test_a_name_says_that_its_results_went_unchecked():
    cells = [timed("x", 1), timed("y", 2), proved("x")]
    assert "did not test its results" in first_screen(*cells)
    assert "did not test" not in first_screen(*cells, cell("x", "check", secret=None))
