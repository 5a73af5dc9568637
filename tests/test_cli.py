"""The command as people run it: exit statuses, stored results and reports."""

import html
import json
import os
import re
import shlex
import shutil
import subprocess

import pytest

BRANCH = "if (exponent[0] & 4) sink = 1;"


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_mixed_run_gives_each_its_own_cells(ctexp, plant):
    impls = [plant("leaky", after=BRANCH), plant("crash", after="abort();"), plant("fine")]
    options = ["--bits", "128", "--secrets", "exponent", "--profile", "quick", "--budget", "0.1"]
    run = ctexp("eval", *impls, *options)
    assert run.status == 1
    assert run.results["schema"] == 1
    keys = {"impl", "bits", "engine", "secret", "build", "verdict", "breaks_claim", "findings"}
    assert all(keys <= set(cell) and cell["reason"] for cell in run.cells())
    first, *others = (cell["verdict"] for cell in run.cells(impl="crash"))
    assert (first, set(others)) == ("error", {"skipped"})
    assert run.cells(impl="fine", engine="ctgrind")[0]["verdict"] == "pass"
    assert run.cells(impl="fine", engine="bench")[0]["speedup"]["reference"] == "openssl"
    (timed,) = run.cells(impl="fine", engine="dudect")
    assert all((run.out / each["file"]).is_file() for each in timed["comparisons"])

    assert "leaky breaks its claim (exponent: constant-time)" in run.stdout
    assert BRANCH in run.stdout
    assert BRANCH in (run.out / "report.md").read_text()
    page = (run.out / "report.html").read_text()
    assert run.cells(impl="leaky", engine="dudect")[0]["skip_cause"] == "failed"
    assert page.count("<figure") >= 7  # Only `fine` has a timing test to draw.
    assert not re.search(r'(src|href)="(?!data:|#)', page)

    (run.out / "notes.txt").write_text("mine")
    (leak,) = run.cells(impl="leaky", engine="ctgrind")
    again = ctexp(*shlex.split(leak["again"])[1:], "--out", run.out)
    assert (again.status, again.cells()) == (1, [leak | {"screened": True}])
    assert not list((run.out / "samples").iterdir())
    assert (run.out / "notes.txt").read_text() == "mine"


def test_wrong_code_gets_no_verdict_even_if_check_was_not_asked_for(ctexp, plant):
    run = ctexp("eval", plant(before="return 0;"), "--engines", "ctgrind", "--bits", "64")
    assert run.status == 1
    assert {cell["verdict"] for cell in run.cells()} == {"wrong", "skipped"}


@pytest.mark.slow
def test_a_crash_is_no_answer(ctexp, plant):
    assert ctexp("eval", plant(after="abort();"), "--bits", "64").status == 3


@pytest.mark.slow
def test_a_missing_tool_skips_its_engine_and_matters_if_named(ctexp, plant, tmp_path):
    tools = tmp_path / "bin"
    tools.mkdir()
    for name in ("gcc", "as", "ld", "ar", "nm", "ldd", "env"):
        (tools / name).symlink_to(shutil.which(name))
    options = ["--bits", "64", "--engines", "check,ctgrind"]
    run = ctexp("eval", plant(), *options, env=os.environ | {"PATH": str(tools)})
    assert run.status == 3
    assert {cell["verdict"] for cell in run.cells(engine="ctgrind")} == {"skipped"}
    assert "apt-get install valgrind" in run.stdout


@pytest.mark.slow
def test_a_run_that_examined_nothing_is_no_success(ctexp, plant):
    assert ctexp("eval", plant(manifest='cpu = ["absent"]'), "--bits", "64").status == 3


@pytest.mark.slow
def test_a_lone_file_and_its_prebuilt_object(ctexp, plant, tmp_path):
    shutil.copy(plant().folder / "impl.c", tmp_path / "my code.c")
    shutil.copy(ctexp("build", "my code.c").stdout.splitlines()[-1], tmp_path / "ready.so")
    run = ctexp("eval", "my code.c", "ready.so", "--engines", "check", "--bits", "64")
    source, prebuilt = run.cells(verdict="pass")
    assert (run.status, source["impl"], prebuilt["impl"]) == (0, "my code", "ready")
    assert source["build"]["sha256"] == prebuilt["build"]["sha256"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ladr"], "Did you mean ladder?"),
        (["--engines", "ctgrnd"], "Did you mean ctgrind?"),
        (["--bits", "16385"], "from 2 to 16384"),
        (["--budget", "0"], "positive"),
        (["--tolerance", "lots"], "--tolerance takes"),
        (["--cc", "no-such-cc"], "not installed"),
        (["--vectors", "absent.txt"], "does not exist"),
        (["--out", "/dev/null/x"], "Cannot write"),
    ],
)
def test_bad_usage_gets_one_message(ctexp, arguments, message):
    run = ctexp("eval", *arguments)
    assert run.status == 2
    assert message in run.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"after": "not C;"}, "impl.c:"),
        ({"top": "#define ctexp_implementation other"}, "does not export the symbol"),
        ({"abi": "2"}, "ABI version 2"),
        ({"top": "void absent(void);", "after": "absent();"}, "absent"),
    ],
)
def test_code_that_is_no_implementation_is_bad_input(ctexp, plant, parts, message):
    run = ctexp("eval", plant(**parts), "--engines", "check", "--bits", "64")
    assert run.status == 2
    assert message in run.stderr
    assert not list(run.out.glob("*"))


@pytest.mark.slow
def test_users_text_stays_text(ctexp, plant):
    name = "<b>x|$\\frac$ [red]`"
    planted = plant(name, 'summary = "<script>1</script>"', after=f"{BRANCH} /* <i> `` \x1b[2J */")
    run = ctexp("eval", planted, "--engines", "ctgrind", "--secrets", "exponent", "--bits", "64")
    assert name in run.stdout
    assert "\x1b" not in run.stdout
    page = (run.out / "report.html").read_text()
    assert not re.search("<(b|i|script)>", page)
    assert name in html.unescape(page)
    assert r"| \<b\>x\|\$\\frac\$ \[red\]\` |" in (run.out / "report.md").read_text()


@pytest.mark.slow
def test_report_renders_stored_results_and_keeps_unknown_keys(ctexp, tmp_path):
    run = ctexp("eval", "ladder", "--engines", "check", "--bits", "64")
    stored = run.results
    stored["cells"][0]["later"] = {"key": None}
    (run.out / "results.json").write_text(json.dumps(stored))
    assert ctexp("report", run.out, "--out", "copy").status == 0
    stored["run"]["folder"] = "copy"
    assert json.loads((tmp_path / "copy/results.json").read_text()) == stored

    (run.out / "results.json").write_text(json.dumps(stored | {"schema": 2}))
    newer = ctexp("report", run.out)
    assert (newer.status, "upgrade ctexp" in newer.stderr) == (2, True)


def test_list_shows_the_claims(ctexp):
    assert re.search(r"scatter-dword-w4 +cache-line +constant-time", ctexp("list").stdout)


@pytest.mark.slow
def test_profile_names_the_hot_function(ctexp, plant, tmp_path):
    probe = ["perf", "record", "--all-user", "-qNB", "-o", tmp_path / "probe.data", "true"]
    if not shutil.which("perf") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("perf cannot record on this host")
    hot = "__attribute__((noinline)) void dawdle(void) { for (int i = 0; i < 999999; i++) sink++; }"
    run = ctexp("profile", plant(top=hot, after="dawdle();"), "--bits", "64", "--seconds", "0.3")
    assert re.search(r"dawdle +\d", run.stdout)
    assert "dawdle+0x" in run.stdout
