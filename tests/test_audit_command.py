"""`ctexp audit`: its verdicts, its reports, and the commands that work on them."""

import json
import os
import pty
import shutil
import signal
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
from audit_programs import STEPS, audited, compiled, in_main, line_of
from conftest import CTEXP, REPOSITORY, exhaustive, x86_only
from typer.testing import CliRunner

from ctexp import api
from ctexp.harness.machine.aarch64 import AARCH64
from ctexp.leakage.audit import auditor
from ctexp.leakage.audit.declaration import ENGINE
from ctexp.scripts.commands.main import app

pytestmark = pytest.mark.slow  # the auditor must be compiled first

CLEAN = ("mark", "compute")
# The steps, and what the report must say. None of these programs may ever pass.
UNPROVED = {
    "unmarked": (("compute",), "marked no secret"),
    "crashing": ((*CLEAN, "crash"), "died of SIGABRT"),
    "failing": ((*CLEAN, "fail"), "exited with status 7"),
    "forking": ((*CLEAN, "spawn"), "starts another process"),
}


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    return compiled(tmp_path_factory.mktemp("steps"), f'#include "{STEPS}"', name="steps")


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(*arguments):
    """Runs a command on stored results in this process. Returns its status and what it printed."""
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    return done.exit_code, done.stdout


def suppressing(function):
    Path("known.supp").write_text(f"{{\nknown\nMemcheck:Cond\n...\nfun:{function}\n}}\n")
    return "known.supp"


def test_the_program_has_its_arguments_streams_files_and_environment(ctexp, steps):
    env = {**os.environ, "GREETING": "hello"}
    env.pop("OPENBLAS_NUM_THREADS", None)
    words = ["--out", "", "a b\n'c'", "--"]
    done = ctexp("audit", steps, *CLEAN, "talk", *words, env=env, stdin="typed\n")
    assert done.status == 0
    assert done.stdout == "hello alone\n" + "".join(f"[{word}]\n" for word in words)
    assert Path("said.txt").read_text() == "typed\n"
    assert done.stderr.startswith("to standard error\n") or "Building the auditor" in done.stderr
    assert done.stderr.endswith(
        "Passed: proved for steps.\nReport: ctexp-audit/steps/report.html\n"
    )
    assert api.load("ctexp-audit/steps").cells[0].audit.arguments == [*CLEAN, "talk", *words]


def test_a_program_is_named_from_the_repository(steps):
    shutil.copy(steps, "mine")
    assert api.audit(["./mine", *CLEAN]).impls["mine"].source == "mine"


def test_the_options_reach_the_audit_and_a_leak_exits_1(ctexp, steps):
    audited(steps, *CLEAN, out="old")
    options = ["--out", "new", "--baseline", "old", "--suppressions", suppressing("branch")]
    options += ["--secret-random", "--gen-suppressions", "--target", "native"]
    done = ctexp("audit", *options, "--", steps, *CLEAN, "branch", "draw")
    assert (done.status, done.stdout) == (1, "")
    assert "   Memcheck:Cond\n   fun:draw\n   fun:main\n}\n" in done.stderr
    assert "has a site that the baseline lacks" in done.stderr
    assert done.stderr.count("The usual cure") == 1
    assert done.stderr.endswith("Failed: 2 leaks to fix in steps.\nReport: new/report.html\n")


@pytest.mark.exhaustive
def test_a_terminal_gets_the_same_answer(steps):
    ours, theirs = pty.openpty()
    done = subprocess.run([CTEXP, "audit", steps, "compute"], stderr=theirs, check=False)
    assert done.returncode == 3
    assert b"Inconclusive, which is no pass" in os.read(ours, 1 << 16)


def test_each_kind_of_leak_is_found_on_its_line(steps, capfd):
    outcome = audited(steps, "mark", "branch", "look_up", "divide", "compare", "publish", "check")
    assert (outcome.status, outcome.audit.complete) == (1, True)
    assert {(found.kind, found.line) for found in outcome.cell.findings} == {
        ("branch", line_of("secret[0] & 1")),
        ("line", line_of("rows[secret[1]]")),
        ("div", line_of("result / ")),
        ("branch", line_of("memcmp(")),
        ("system-call", line_of("write(")),
        ("failed-check", line_of("CHECK_MEM")),
    }
    assert capfd.readouterr().out == "\3"
    with pytest.raises(api.ClaimBroken, match="in look_up at"):
        api.assert_holds(outcome.results)


def test_random_bytes_are_secret_only_by_the_option(steps):
    assert audited(steps, *CLEAN, "draw").status == 0
    outcome = audited(steps, "draw", secret_random=True)
    assert [(found.kind, found.function) for found in outcome.cell.findings] == [("branch", "draw")]
    assert [(mark.function, mark.bytes) for mark in outcome.audit.marks] == [("draw", 1)]


@pytest.mark.parametrize("case", UNPROVED)
def test_without_a_proof_nothing_passes(steps, case):
    arguments, why = UNPROVED[case]
    audited(steps, *CLEAN, out="good")
    suppressed = (*arguments[:-1], "branch", arguments[-1])
    outcomes = [
        audited(steps, *arguments, out="bad"),
        audited(steps, *arguments, baseline="good"),
        audited(steps, *suppressed, suppressions=suppressing("branch")),
    ]
    for outcome in outcomes:
        assert outcome.status == 3
        with pytest.raises(api.NotExamined, match=why):
            api.assert_holds(outcome.results)
    for runs in (["bad"], ["good", "bad"], ["bad", "good"]):
        status, printed = command("report", *runs, "--out", "merged")
        assert (status, why in printed, "Passed" in printed) == (3, True, False)
    with pytest.raises(api.InputError, match="cannot be a baseline"):
        audited(steps, *CLEAN, baseline="bad")
    assert command("baseline", "bad", "--out", "baseline.json")[0] == 3
    assert not Path("baseline.json").exists()
    assert all(text in command("diff", "good", "bad")[1] for text in ("Proof lost", why))
    assert "Inconclusive, which is no pass" in Path("bad/summary.md").read_text()
    assert ElementTree.parse("bad/junit.xml").getroot().get("errors") == "1"
    [run] = json.loads(Path("bad/results.sarif").read_text())["runs"]
    assert [each["ruleId"] for each in run["results"]] == ["unanswered"]


def test_a_leak_before_a_crash_fails_and_says_that_there_may_be_more(steps):
    outcome = audited(steps, "mark", "branch", "crash", out="run")
    assert (outcome.status, outcome.cell.partial, outcome.audit.complete) == (1, True, False)
    assert "**There may be more:** The program died" in Path("run/report.md").read_text()


def test_an_auditor_that_dies_gives_no_pass(steps, monkeypatch):
    monkeypatch.setattr(auditor, "built", lambda _: Path("/bin/true"))
    outcome = audited(steps, *CLEAN)
    assert (outcome.status, outcome.cell.verdict) == (3, "error")
    with pytest.raises(api.Unavailable, match="cannot follow"):
        ENGINE.self_test()


def test_the_doctor_tries_the_auditor():
    assert "follows a program" in ENGINE.self_test()


def test_marked_bytes_that_nothing_reads_are_not_called_proved(steps):
    assert audited(steps, "mark", out="run").status == 3
    assert "No instruction read the marked bytes" in Path("run/summary.md").read_text()


REVEALS = """
    unsigned char shown[16] = {key[0] * 3};
    if (getenv("ALL")) memcpy(shown, key, 16);
    PUBLIC(shown);"""


def test_a_baseline_holds_how_many_secret_bytes_are_revealed(tmp_path):
    program = compiled(tmp_path, in_main(REVEALS))
    assert audited(program, out="one").status == 0
    more = audited(program, baseline="one", env={"ALL": "1"})
    assert more.status == 1 and "reveals 16 secret bytes, was 1" in more.cell.regressions[0]


def test_a_merge_keeps_programs_apart_and_hides_no_missing_baseline(steps, tmp_path):
    audited(steps, *CLEAN, out="old")
    audited(steps, *CLEAN, baseline="old", out="known")
    audited(compiled(tmp_path, in_main(REVEALS), name="other"), baseline="old", out="unknown")
    assert command("report", "known", "unknown", "--out", "merged")[0] == 3
    audited(compiled(tmp_path, in_main(REVEALS), name="steps"), out="namesake")
    with pytest.raises(api.InputError, match="both called steps"):
        command("report", "known", "namesake", "--out", "merged")


def test_the_reports_list_what_the_proof_rests_on(steps):
    outcome = audited(steps, *CLEAN, "compute", "reveal", out="run")
    api.assert_holds(outcome.results, proved=True)
    assert api.load("run") == outcome.results
    product, key = line_of("DEFINED(&product"), line_of("DEFINED(secret, 5)")
    listed = [(it.line, it.largest, it.times, it.bytes) for it in outcome.audit.declassifications]
    assert sorted(listed) == [(product, 8, 2, 16), (key, 5, 1, 5)]
    rows = Path("run/report.md").read_text().partition("## Declassifications")[2].split("\n")
    assert any(f".c:{product} |" in row and "| 8 | 2 | 16 |" in row for row in rows)
    assert any(f".c:{key} |" in row and "| 5 | 1 | 5 |" in row for row in rows)
    assert f"reveal at audit_steps.c:{key}" in Path("run/report.html").read_text()
    assert len(api.frame("run")) == 1


@pytest.mark.parametrize(
    "foreign", [False, pytest.param(True, marks=[x86_only, pytest.mark.exhaustive])]
)
def test_the_reports_name_the_instructions_without_a_promise(steps, tmp_path, foreign):
    program = compiled(tmp_path, f'#include "{STEPS}"', machine=AARCH64) if foreign else steps
    audit = audited(program, *CLEAN, "divide", out="run").audit
    [division] = [name for name in audit.outside_doit or audit.outside_dit if "div" in name]
    page = Path("run/summary.md").read_text()
    assert division in page.partition("list, and given a secret:")[2].split("\n")[0]
    assert not any("mul" in name for name in audit.outside_doit or audit.outside_dit)


def test_sarif_and_junit_have_each_leak_on_its_line(steps, monkeypatch, tmp_path):
    monkeypatch.chdir(REPOSITORY)
    audited(steps, "mark", "look_up", "divide", out=tmp_path)
    [run] = json.loads((tmp_path / "results.sarif").read_text())["runs"]
    places = {each["ruleId"]: each["locations"][0]["physicalLocation"] for each in run["results"]}
    lines = {rule: place["region"]["startLine"] for rule, place in places.items()}
    assert lines == {"line": line_of("rows[secret[1]]"), "div": line_of("result / ")}
    assert places["div"]["artifactLocation"]["uri"] == "tests/native/audit_steps.c"
    assert ElementTree.parse(tmp_path / "junit.xml").getroot().get("failures") == "2"


@pytest.mark.exhaustive
@pytest.mark.parametrize(("step", "column"), [("branch", 3), ("compute", 4)])
def test_an_exported_table_says_what_the_audit_covers(steps, step, column):
    audited(steps, "mark", step, out="run")
    assert command("export", "run", "--out", "paper")[0] == 0
    [row] = [it for it in Path("paper/evidence.tex").read_text().split("\n") if "steps &" in it]
    assert "public inputs" in row.split("&")[column]


def test_users_text_stays_text(steps):
    odd = Path("<b>\x1b[2J\udcff")
    odd.symlink_to(steps)
    audited(f"./{odd}", "mark", "branch", "<script>", out="run")
    for name in ("report.html", "junit.xml"):
        assert not any(it in Path("run", name).read_text() for it in ("<b>", "<script>", "\x1b"))
    status, printed = command("report", "run")
    assert (status, "\x1b" in printed) == (1, False)


@pytest.mark.parametrize(
    ("arguments", "worse"),
    [
        (CLEAN, None),
        ((*CLEAN, "reveal"), "A new declassification in reveal"),
        ((*CLEAN, "compute"), "A larger declassification in compute"),
        (("halve", *CLEAN), "A smaller mark in mark"),
        ((*CLEAN, "branch"), "A new finding: branch in inlined"),
    ],
)
def test_a_baseline_holds_the_marks_declassifications_and_sites(steps, arguments, worse):
    audited(steps, *CLEAN, out="old")
    assert command("baseline", "old", "--out", "base.json") == (0, "base.json now has 1 cell.\n")
    new = audited(steps, *arguments, baseline="base.json", suppressions=suppressing("branch"))
    assert new.status == (1 if worse else 0)
    assert not worse or new.cell.regressions[0].startswith(worse)


def test_a_baseline_is_anonymous_and_is_not_weakened_unasked(steps, tmp_path):
    audited(steps, *CLEAN, out="old", env={"GREETING": "private"})
    command("baseline", "old", "--out", "base.json")
    stored = Path("base.json").read_text()
    assert not any(text in stored for text in (str(steps.parent), str(REPOSITORY), "private"))
    assert '"line"' not in stored and "No change." in command("diff", "old", "base.json")[1]
    for words in (
        ["report", "--out", "shown"],
        ["export", "--out", "paper"],
        ["accept"],
        ["debug"],
    ):
        with pytest.raises(api.InputError, match="is a baseline"):
            command(*words, "base.json")
    text = f'#define main all_steps\n#include "{STEPS}"\n#undef main\n'
    text += "int main(int argc, char **argv) { all_steps(argc, argv); reveal(); }"
    audited(compiled(tmp_path, text, name="steps"), *CLEAN, out="new")
    done = CliRunner().invoke(app, ["baseline", "new", "--out", "base.json"])
    assert "--allow-loss" in str(done.exception)
    assert "steps: A new declassification in reveal" in done.stdout
    assert Path("base.json").read_text() == stored


def test_a_baseline_outlasts_a_split_line_but_no_other_declassification(tmp_path):
    reveal = "sink = 2; VALGRIND_MAKE_MEM_DEFINED(\n&key[0], 1); sink = key[1];"
    audited(compiled(tmp_path, in_main(reveal)), out="old")
    command("baseline", "old", "--out", "base.json")
    split = compiled(tmp_path, in_main(reveal.replace("; ", ";\n").replace("(\n", "(")))
    assert audited(split, baseline="base.json").status == 0
    other = compiled(tmp_path, in_main(reveal.replace("&key[0]", "&key[2]")))
    assert "A new declassification" in audited(other, baseline="base.json").cell.regressions[0]


def test_diff_tells_a_fixed_leak_from_one_that_did_not_run(tmp_path, steps):
    audited(compiled(tmp_path, in_main("if (key[0]) sink = 1;")), out="leaky")
    audited(compiled(tmp_path, in_main("sink = key[0] * key[1];")), out="fixed")
    where = "on the secret: branch in main (program.c:18).\n"
    assert f"  Fixed, {where}" in command("diff", "leaky", "fixed")[1]
    assert f"  New, {where}" in command("diff", "fixed", "leaky")[1]
    audited(steps, "mark", "branch", out="more")
    audited(steps, *CLEAN, out="less")
    printed = command("diff", "more", "less")[1]
    assert "Not seen, in a narrower search" in printed
    assert "The arguments are: mark compute. They were: mark branch." in printed


def test_a_merge_keeps_the_audit_of_each_command(steps):
    audited(steps, "mark", "branch", out="a")
    audited(steps, "mark", "divide", out="b")
    status, printed = command("report", "a", "b", "--out", "leaky")
    assert (status, "Failed: 2 leaks" in printed) == (1, True)
    audited(steps, *CLEAN, "reveal", out="a")
    audited(steps, *CLEAN, out="b")
    assert command("report", "a", "b", "--out", "both")[0] == 0
    assert "reveal at" in Path("both/report.md").read_text()
    command("baseline", "both", "--out", "base.json")
    arguments = [(*CLEAN, "reveal"), CLEAN, (*CLEAN, "compute")]
    assert [audited(steps, *it, baseline="base.json").status for it in arguments] == [0, 0, 3]


def test_what_is_only_for_evaluations_is_refused(steps):
    audited(steps, "mark", "branch", out="run")
    evaluation = str(REPOSITORY / "results/reference")
    refusals = {
        "--gen-suppressions": ["accept", "run"],
        "only an evaluation": ["bundle", "run", "--out", "run.tgz"],
        "different reports": ["report", "run", evaluation, "--out", "both"],
    }
    for why, arguments in refusals.items():
        with pytest.raises(api.InputError, match=why):
            command(*arguments)
    with pytest.raises(api.InputError, match="is not from `ctexp audit`"):
        audited(steps, baseline=evaluation)


@pytest.mark.parametrize(
    ("content", "why"),
    [
        (lambda _: b"#!/bin/sh\n", "is a script"),
        (lambda _: b"", "is not an ELF program"),
        (lambda elf: elf[:4] + b"\1" + elf[5:], "is a 32-bit program"),
        (lambda elf: elf[:18] + b"\xf3" + elf[19:], "is not an ELF program for x86-64 or AArch64"),
        (lambda elf: elf[:16] + b"\1" + elf[17:], "is a library or an object file"),
        (lambda elf: elf[:30], "is cut short"),
        (lambda elf: elf[:5000], "is cut short"),
        (lambda elf: elf.replace(b"/ld-linux", b"/no-linux"), "cannot be loaded"),
    ],
)
def test_a_file_that_cannot_be_audited_is_refused(steps, content, why):
    Path("file").write_bytes(content(steps.read_bytes()))
    Path("file").chmod(0o755)
    with pytest.raises(api.InputError, match=why):
        audited("./file", out="run")
    assert not Path("run").exists()


def test_bad_input_is_refused_before_the_program_runs(steps, capfd):
    Path("plain").write_bytes(steps.read_bytes())
    Path("taken").mkdir()
    Path("taken/report.md").write_text("mine")
    refusals = [
        ("./absent", {}, "does not exist"),
        ("./taken", {}, "is not a file"),
        ("./plain", {}, "is not executable"),
        ("plain", {}, "write ./plain"),
        ("", {}, "Name the program"),
        (steps, {"target": "x86-64-ifmb"}, "x86-64-ifma"),
        (steps, {"suppressions": "absent"}, "absent does not exist"),
        (steps, {"baseline": "absent"}, "absent does not exist"),
        (steps, {"baseline": "taken", "out": "taken"}, "would overwrite its baseline"),
        (steps, {"out": "taken"}, "is not ctexp's own"),
        (steps, {"out": "plain"}, "not a writable folder"),
    ]
    for program, options, why in refusals:
        with pytest.raises(api.InputError, match=why):
            audited(program, "it ran", **options)
    assert (capfd.readouterr().out, Path("taken/report.md").read_text()) == ("", "mine")


@x86_only
def test_the_program_is_shown_the_target(tmp_path, capfd):
    asked = '!!__builtin_cpu_supports("avx2"), !!__builtin_cpu_supports("avx512ifma")'
    program = compiled(tmp_path, in_main(f'printf("%d%d ", {asked});'))
    targets = ["x86-64", "x86-64-adx", "x86-64-ifma"]
    assert [audited(program, target=each).cell.target for each in targets] == targets
    assert capfd.readouterr().out == "00 10 11 "
    with pytest.raises(api.InputError, match="which aarch64 is not"):
        audited(program, target="aarch64")


@pytest.mark.parametrize("number", [signal.SIGINT, exhaustive(signal.SIGTERM)])
def test_a_signal_ends_the_program_and_spares_the_earlier_run(steps, number):
    audited(steps, *CLEAN, out="run")
    earlier = Path("run/results.json").read_bytes()
    arguments = ["env", "--default-signal", CTEXP, "audit", "--out", "run", steps, "mark", "hang"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE) as running:
        pid = int(running.stdout.readline())
        with pytest.raises(api.InputError, match="Another ctexp is writing"):
            audited(steps, out="run")
        running.send_signal(number)
        assert running.wait(30) == 130
    time.sleep(0.1)
    assert not Path(f"/proc/{pid}").exists()
    assert Path("run/results.json").read_bytes() == earlier


def test_an_audit_loads_nothing_slow(ctexp, steps):
    done = ctexp("audit", steps, *CLEAN, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.split("\n")}
    assert (done.status, "typer" in loaded) == (0, True)
    assert not loaded & {"numpy", "capstone", "jinja2", "rich", "ctexp.harness.engine"}
