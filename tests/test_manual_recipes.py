"""The manual's recipes run as they are printed, on small stand-ins for the reader's own files."""

import re
import shutil
import subprocess

import pytest
from conftest import CTEXP, REPOSITORY, exhaustive
from test_analyze import as_csv, paired_rows

# An evaluation is narrowed to one small size, and nobody is there to answer `reproduce`.
WRAPPER = f"""
ctexp() {{
    case $1 in
    eval) set -- "$@" --bits 128 --engines check,prove --secrets exponent ;;
    reproduce) set -- "$@" --yes ;;
    esac
    '{CTEXP}' "$@"
}}
"""
MARKING_TEST = """
#include <valgrind/memcheck.h>
int main(void) {
    volatile unsigned secret = 1;
    VALGRIND_MAKE_MEM_UNDEFINED(&secret, sizeof secret);
    secret ^= 1;
}
"""
NEW, EVALUATED = "ctexp new mine", "ctexp new mine && ctexp eval mine"
BUILD_TEST = "cc -g ctime_tests.c -o ctime_tests"


def recipe(page, heading):
    """The first shell block below a heading."""
    text = (REPOSITORY / "docs" / f"{page}.md").read_text()
    return re.search(rf"(?ms)^#+ {re.escape(heading)}$.*?^```sh\n(.*?)^```", text)[1]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("valgrind"), reason="Valgrind is missing")
@pytest.mark.parametrize(
    ("page", "heading", "before", "written"),
    [
        ("evaluate", "Evaluate your exponentiation", "", "results/latest/report.html"),
        exhaustive("audit", "Audit a program", BUILD_TEST, "ctexp-audit/ctime_tests/report.html"),
        exhaustive("ci", "The gate", "ctexp new ct", "ct/baseline.json"),
        exhaustive("ci", "Gating an audit", BUILD_TEST, "audit-baseline.json"),
        exhaustive("share", "Tables and figures for a paper", NEW, "paper/ctexp/verdicts.tex"),
        exhaustive("share", "Bundle and reproduce", EVALUATED, "again/reproduction.json"),
        exhaustive("timing", "Recorded samples", "gzip samples.csv", None),
    ],
)
def test_every_command_of_a_recipe_succeeds(tmp_path, page, heading, before, written):
    (tmp_path / "ctime_tests.c").write_text(MARKING_TEST)
    (tmp_path / "samples.csv").write_text(as_csv(paired_rows(0)))
    script = "\n".join([WRAPPER, before, recipe(page, heading)])
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert (tmp_path / written).exists() if written else "pass: " in done.stdout
