"""An engine that is declared in this file takes part in the run, the gate and the report."""

import dataclasses
import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from ctexp.harness import plugins
from ctexp.harness.declaration import Engine
from ctexp.harness.display.document import Paragraph, Section, Table, numbers, words
from ctexp.harness.engine import Answer, make_cell
from ctexp.harness.errors import UnsupportedSize
from ctexp.harness.findings import Finding
from ctexp.harness.host import Tool
from ctexp.harness.loading import load_results
from ctexp.harness.profiles import ByProfile
from ctexp.harness.record import Record
from ctexp.harness.results import Block
from ctexp.harness.roles import Role
from ctexp.harness.toolchain import run_tool
from ctexp.leakage.claims import leak_cell
from ctexp.scripts.commands.main import app
from ctexp.scripts.gating.baseline import absent_tools
from ctexp.scripts.gating.status import status_of
from ctexp.scripts.reporting.schema import json_schema
from ctexp.scripts.running.request import default_engines
from ctexp.scripts.setup import doctor

DIVISION = "sink = table[0] / modulus[0];"


class Listing(Record):
    instructions: int


class Listed(Block):
    listing: Listing | None = None


def examine(question, build, setting):
    """Suspects every division in `prepare`."""
    lines = run_tool(["objdump", "-d", "--disassemble=prepare", build.path], "objdump").splitlines()
    block = Listed(listing=Listing(instructions=len(lines)))
    if any("\tdiv" in line or "\tudiv" in line for line in lines):
        found = [Finding(kind="div", function="prepare")]
        return Answer(leak_cell(question, build, "It divides.", found, block=block))
    return Answer(make_cell(question, build.info, "pass", "It does not divide.", block))


def longer(change):
    old, new = (Listed.of(cell).listing for cell in (change.old, change.new))
    if old and new and new.instructions > old.instructions:
        yield "The code is longer."


def sections(ranking):
    cells = ranking.with_rows(cell for cell in ranking.results.cells if Listed.of(cell).listing)
    if rows := [[row.label, str(Listed.of(cell).listing.instructions)] for row, cell in cells]:
        table = Table(words("Build") + numbers("Lines"), rows, "Lengths of listings")
        yield Section("listings", "Listings <of> code", [Paragraph(["By objdump."]), table])


ENGINE = Engine(
    name="divisions",
    role=Role.TEST,
    examine=examine,
    secrets=("exponent",),
    sizes=ByProfile(quick=(70,), standard=(80,), paper=(90,)),
    tools=(Tool("objdump"),),
    block=Listed,
    finds=frozenset({"div"}),
    regressions=longer,
    limits="divisions reads no data.",
    sections=sections,
)


@pytest.fixture
def declare(monkeypatch, tmp_path):
    """Lists this module among the engines, with any changes to its declaration."""

    def add(**changes):
        monkeypatch.setitem(globals(), "ENGINE", dataclasses.replace(ENGINE, **changes))
        plugins._declared.cache_clear()

    monkeypatch.setattr(plugins, "ENGINE_MODULES", [*plugins.ENGINE_MODULES, __name__])
    monkeypatch.chdir(tmp_path)
    add()
    return add


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def evaluate(planted, *more):
    options = ["--engines", "divisions", "--profile", "quick", "--out", "out"]
    return run("eval", planted.folder, *options, *more)


def test_it_runs_is_stored_and_is_shown(declare, plant, tmp_path):
    done = evaluate(plant())
    assert done.exit_code == 0
    (cell,) = load_results(tmp_path / "out").cells
    assert (cell.engine, cell.bits, cell.secret) == ("divisions", 70, "exponent")
    count = str(cell.listing.instructions)
    assert "Lengths of listings" in done.stdout and count in done.stdout
    markdown, page = ((tmp_path / "out" / n).read_text() for n in ("report.md", "report.html"))
    assert r"## Listings \<of\> code" in markdown and f"| planted | {count} |" in markdown
    assert '<a href="#listings">Listings &lt;of&gt; code</a>' in page
    assert "divisions reads no data." in page
    assert "divisions" in default_engines()
    assert "Listed" in json_schema()["$defs"]


def test_its_findings_are_held_against_claims(declare, plant):
    done = evaluate(plant(prepare=DIVISION))
    assert (done.exit_code, "breaks its claim" in done.stdout) == (1, True)
    assert evaluate(plant(prepare=DIVISION, manifest='claims.exponent = "none"')).exit_code == 0


@pytest.mark.slow
def test_the_gate_applies_its_rule_and_misses_it_when_it_is_gone(declare, plant):
    assert evaluate(plant()).exit_code == 0
    assert run("baseline", "out", "--out", "baseline.json").exit_code == 0
    assert evaluate(plant(), "--baseline", "baseline.json").exit_code == 0
    done = evaluate(
        plant(prepare="sink = 1; sink = 2; sink = 3;" * 9), "--baseline", "baseline.json"
    )
    assert (done.exit_code, "The code is longer." in done.stdout) == (1, True)

    declare(tools=(Tool("no-such-tool"),))
    done = evaluate(plant(), "--baseline", "baseline.json")
    assert (done.exit_code, "This run lacks an answer that the baseline" in done.stdout) == (
        3,
        True,
    )
    assert (
        evaluate(
            plant(size="bits <= 70 ? sizeof(abi_context) : 0"), "--engines", "check,divisions"
        ).exit_code
        == 3
    )
    stored = load_results(Path("out"))
    stored.run.named_engines, stored.gate = [], None
    assert (status_of(stored), absent_tools(stored)) == (0, ["no-such-tool"])
    (seen,) = (each for each in doctor._tools() if each.subject == "no-such-tool")
    assert seen.state == "missing; needed for divisions"
    assert seen.remedy == "sudo apt-get install no-such-tool"


def test_its_shards_merge(declare, plant, tmp_path):
    for index in (1, 2):
        assert evaluate(plant(), "--bits", "64,65", "--shard", f"{index}/2").exit_code == 0
        shutil.move(tmp_path / "out", tmp_path / str(index))
    assert run("report", 1, 2, "--out", "merged").exit_code == 0
    assert [
        bool(cell.listing.instructions) for cell in load_results(tmp_path / "merged").cells
    ] == [
        True,
        True,
    ]


def test_wrong_code_does_not_reach_it(declare, plant, tmp_path):
    assert evaluate(plant(after="result[0] ^= 1;")).exit_code == 1
    verdicts = {cell.engine: cell.verdict for cell in load_results(tmp_path / "out").cells}
    assert verdicts == {"check": "wrong", "divisions": "skipped"}


@pytest.mark.parametrize("role", [Role.TEST, Role.TIMING])
def test_a_question_that_it_drops_is_no_pass(declare, plant, tmp_path, role):
    def first_only(asked, setting):
        return [examine(*asked[0], setting)]

    declare(examine=None, examine_together=first_only, role=role)
    assert evaluate(plant("one"), plant("two").folder).exit_code == 3
    assert [cell.verdict for cell in load_results(tmp_path / "out").cells] == ["pass", "error"]


def test_a_batch_that_fails_is_no_skip(declare, plant):
    def declines(asked, setting):
        raise UnsupportedSize("One of them is too large.")

    declare(examine=None, examine_together=declines)
    evaluate(plant())
    assert [cell.verdict for cell in load_results(Path("out")).cells] == ["error"]


def test_it_must_have_sizes():
    with pytest.raises(ValueError, match="needs a size in every profile"):
        Engine(name="silent", role=Role.TEST, examine=examine)


def test_a_key_that_it_does_not_declare_is_refused(declare, plant):
    declare(block=Block)
    with pytest.raises(TypeError, match="does not declare listing"):
        evaluate(plant())


def test_its_block_is_validated_when_read(declare, plant, tmp_path):
    evaluate(plant())
    stored = json.loads((tmp_path / "out/results.json").read_text())
    stored["cells"][0]["listing"]["instructions"] = "many"
    (tmp_path / "out/results.json").write_text(json.dumps(stored))
    with pytest.raises(Exception, match=r"not a results file.*listing\.instructions"):
        load_results(tmp_path / "out")
