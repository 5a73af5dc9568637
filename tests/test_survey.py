"""`make libraries`: which engine runs where, and what the table may say of the cells."""

import json
import subprocess
import sys

import pytest

from ctexp.harness.files import ROOT
from ctexp.harness.findings import Finding
from ctexp.harness.results import SCHEMA, BuildInfo, Cell, Host, Results
from ctexp.leakage.identity import census
from ctexp.leakage.prove.block import Proof
from ctexp.scripts.running.catalogue import built_in
from ctexp.scripts.survey.examining import follow_ups
from ctexp.scripts.survey.page import page
from ctexp.scripts.survey.rows import Survey, summarise
from ctexp.scripts.survey.rsa.subjects import RSA_SUBJECTS
from ctexp.scripts.survey.subjects import SUBJECTS, Subject

SUBJECT = Subject("it", "It", "power", None, "all | <b>", "its manual")


def cell(engine, verdict, *sites, bits=1024, length=256, complete=False):
    """A site is a kind and a function."""
    findings = [
        Finding(kind=kind, function=function, breaks_claim=True)
        for kind, function in map(str.split, sites)
    ]
    scope = {"bits": bits, "exponent_bits": [], "unknown": [], "concrete": [], "features": []}
    proof = Proof(complete=complete, dispatch="as-asked", model="", **scope)
    return Cell(
        impl="it",
        engine=engine,
        verdict=verdict,
        bits=bits,
        exponent_bits=length,
        secret="exponent",
        build=BuildInfo(cc="gcc", flags=[], sha256="0"),
        findings=findings,
        sites=census(findings),
        **({"proof": proof} if engine == "prove" else {}),
    )


def survey(*cells, absent=None):
    results = Results(schema_version=SCHEMA, host=Host(), cells=list(cells))
    return summarise([SUBJECT], results, absent or {}, [1024])


PROOF, NO_PROOF = cell("prove", "pass", complete=True), cell("prove", "inconclusive")


@pytest.mark.parametrize(
    ("cells", "evidence"),
    [
        ([PROOF], "proved"),
        ([cell("prove", "leak", "branch f", complete=True)], "proved but for findings"),
        ([cell("prove", "leak", "branch f")], "leaks"),
        ([PROOF, cell("trace", "leak", "branch f")], "leaks"),
        (
            [cell("prove", "leak", "branch f", complete=True), cell("trace", "leak", "branch g")],
            "proved but for findings",
        ),
        ([NO_PROOF, cell("ctgrind", "pass")], "tested"),
        ([NO_PROOF, cell("ctgrind", "error")], "not examined"),
        ([PROOF, cell("check", "wrong", length=None)], "wrong result"),
    ],
)
def test_evidence_is_kept_apart_and_lends_nothing_to_another_length(cells, evidence):
    short, full = survey(*cells).rows[0].points
    assert short.evidence == evidence
    assert full.evidence == ("wrong result" if evidence == "wrong result" else "not examined")


def test_only_what_two_engines_report_breaks_a_promise():
    first = cell("prove", "leak", "line f", "branch g")
    alone = page(survey(first, cell("ctgrind", "leak", "branch f")))
    assert "Breaks" not in alone
    assert "Unconfirmed: address in f (prove); branch in g (prove); branch in f (ctgrind)" in alone
    agreed = page(survey(first, cell("ctgrind", "leak", "address f")))
    assert "Breaks its promise. Confirmed: address in f (ctgrind, prove). Unconfirmed: 1." in agreed


def test_a_second_engine_runs_where_a_finding_first_shows_or_a_proof_is_missing():
    assert not list(follow_ups([PROOF]))
    cells = [
        PROOF,
        cell("prove", "leak", "branch f", bits=2048),
        cell("prove", "leak", "branch f", bits=3072),
        cell("prove", "inconclusive", bits=4096, length=4096),
    ]
    assert set(follow_ups(cells)) == {("ctgrind", (2048, 256)), ("ctgrind", (4096, 4096))}
    tested = [NO_PROOF, cell("ctgrind", "leak", "branch f")]
    larger = cell("prove", "inconclusive", bits=2048)
    assert list(follow_ups([*tested, larger])) == [("trace", (1024, 256))]
    clean = [NO_PROOF, cell("ctgrind", "pass"), larger]
    assert list(follow_ups(clean)) == [("ctgrind", (2048, 256))]


def test_an_absent_library_keeps_its_row_and_text_stays_text():
    last = page(survey(absent={"it": "No `libit`."})).splitlines()[-1]
    assert last.endswith(r"| not examined |  | No \`libit\`. |")
    assert r"all \| \<b\>" in last


def test_every_subject_is_a_built_in():
    assert {subject.impl for subject in SUBJECTS} <= set(built_in())


def test_the_committed_table_is_that_of_its_data_and_has_every_library():
    stored = Survey.model_validate_json((ROOT / "results" / "libraries.json").read_bytes())
    assert page(stored) == (ROOT / "results" / "libraries.md").read_text(encoding="utf-8")
    assert [row.subject for row in stored.rows] == list(SUBJECTS)
    assert [row.name for row in stored.rsa.rows] == [each.name for each in RSA_SUBJECTS]
    outcomes = [each for row in stored.rsa.rows for each in row.outcomes.values()]
    assert {each.state for each in outcomes} <= {"audited", "not offered"}
    assert all(group.stage != "unclassified" for each in outcomes for group in each.groups)


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_broken_promise_is_a_result_and_a_part_leaves_the_whole_table_alone(tmp_path):
    command = [sys.executable, "-m", "ctexp.scripts.survey", "gmp", "gmp-powm-sec", "--bits", "320"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert [path.name for path in (tmp_path / "results").iterdir()] == ["survey"]
    clean, leaky = json.loads((tmp_path / "results/survey/libraries.json").read_text())["rows"]
    assert {point["evidence"] for point in clean["points"]} == {"proved"}
    assert clean["version"]
    assert all(point["speedup"] > 0 for point in clean["points"])
    broken = [each for each in leaky["found"] if each["breaks_claim"] and each["confirmed"]]
    assert [(each["kind"], each["function"]) for each in broken] == [("branch", "__gmpz_powm_sec")]
