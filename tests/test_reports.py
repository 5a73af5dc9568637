"""What a report opens with, its links, and its figures. No browser is needed."""

import gzip
import re
import subprocess
import sys
from html import unescape

import pytest
from conftest import REPOSITORY
from made_up import cell, finding, leaking, proved, run_of, timed

from ctexp.harness.assessment.run import Assessment
from ctexp.harness.display.chart import Dots, Lines
from ctexp.harness.display.ranking import Ranking
from ctexp.harness.findings import TablePicture
from ctexp.harness.results import Results
from ctexp.leakage.dudect.block import Timing
from ctexp.leakage.dudect.figures import evidence_chart, interval_chart
from ctexp.leakage.trace.figures import exposure_chart
from ctexp.leakage.trace.pictures import picture
from ctexp.scripts.gating.status import status_of
from ctexp.scripts.papers import pages as paper_pages
from ctexp.scripts.papers.stored import Replication
from ctexp.scripts.reporting import finding_figures, run_tables, terminal
from ctexp.scripts.reporting.answer import headline
from ctexp.scripts.reporting.pages import render
from ctexp.scripts.running.ownership import has_our_mark
from ctexp.scripts.running.progress import ProgressBar, time_left

RELEASED = REPOSITORY / "tests/released/0127e85/eval.json.gz"
CLAIMED = {"claim": "constant-time"}
EXPOSURE = {"secret_bits": 512, "flipped": 512, "exact": True, "exponent_bits": 512}
COUNTED = {"bits": 512, "exposure": EXPOSURE, "exposed_bits": {"bank": 409}}
FAILING = [
    timed("allowed", 1),
    leaking("allowed", "trace", finding("branch", function="g", exposed_bits=512), **COUNTED),
    timed("x", 2),
    proved("x", finding("line", breaks_claim=True), **CLAIMED),
    leaking("x", "ctgrind", finding("address", breaks_claim=True), **CLAIMED),
    leaking(
        "x",
        "trace",
        finding("branch", line=9, source="trim()", breaks_claim=True, exposed_bits=1),
        finding("line", breaks_claim=True, exposed_bits=409),
        recovered_bits={"branch": 0, "line": 400},
        **CLAIMED | COUNTED,
    ),
]


def text_of(page):
    return unescape(re.sub(r"<style>.*?</style>|<[^>]+>", "", page, flags=re.DOTALL))


def assert_links_lead_somewhere(page):
    anchors = re.findall(r' id="([^"]+)"', page)
    assert len(anchors) == len(set(anchors))
    assert set(re.findall(r'href="#([^"]+)"', page)) <= set(anchors)


@pytest.fixture(scope="module")
def stored():
    return Results.model_validate_json(gzip.decompress(RELEASED.read_bytes()))


@pytest.mark.parametrize(
    ("cells", "opening", "status"),
    [
        ([proved("x")], "Passed", 0),
        (FAILING, "Failed: 2 leaks", 1),
        (
            [cell("x", "check", verdict="wrong", secret=None)],
            "Failed: 1 implementation gives wrong",
            1,
        ),
        ([cell("x", "dudect", verdict="inconclusive", **CLAIMED)], "Inconclusive, which is no", 3),
        ([cell("x", "trace", evidence="another binary", **CLAIMED)], "Inconclusive", 3),
        ([], "Inconclusive", 3),
    ],
)
def test_the_first_word_is_the_exit_status(cells, opening, status):
    results = run_of(*cells)
    assert headline(Assessment(results)).text.startswith(opening)
    assert status_of(results) == status


def test_every_report_opens_with_the_worst_line_and_what_to_do(capsys, tmp_path):
    results = run_of(*FAILING)
    pages = render(results)
    terminal.show(results, tmp_path)
    texts = [text_of(pages["report.html"]), pages["summary.md"], capsys.readouterr().out]
    wanted = ["Failed", "f.c:7", "shared cache", "409 of the exponent's 512", "noise-free line"]
    wanted += ["400", "every entry", "ctexp eval x --bits 512 --engines trace", "fastest build"]
    for text in texts:
        places = [text.index(words) for words in wanted]
        assert places == sorted(places) and places[-1] < 1600


def test_a_wrong_result_comes_before_a_leak():
    wrong = cell("y", "check", verdict="wrong", secret=None)
    assert "Fix this first:** y is wrong" in render(run_of(*FAILING, wrong))["summary.md"]


def test_a_line_is_listed_once_and_broken_claims_come_first():
    page = render(run_of(*FAILING))["report.html"]
    places = re.findall(r'href="#finding-[^"]+">([^<]+)', page)
    assert places == ["f at f.c:7", "f at f.c:9", "g at f.c:7"]
    assert_links_lead_somewhere(page)


def test_odd_names_get_links_of_their_own():
    names = ["a b", "a-b", "a/b", '"><i>', "é"]
    page = render(run_of(*(proved(name, finding("bank")) for name in names)))["report.html"]
    assert_links_lead_somewhere(page)
    assert len(re.findall(' id="build-', page)) == len(re.findall(' id="finding-', page)) == 5


def test_another_binary_and_omitted_findings_are_said_beside_verdict_and_count():
    other = {"evidence": "another binary"}
    results = run_of(
        timed("x", 1, 512),
        cell("x", "ctgrind", **other),
        leaking("x", "trace", finding("bank", exposed_bits=409), unlisted=7, **other | COUNTED),
    )
    ranking = Ranking(results)
    tiles = run_tables.matrix(ranking).rows[1][2:]
    assert [tile.text for tile in tiles] == ["pass, in another binary", "leak, in another binary"]
    assert exposure_chart(ranking).y.ticks == [(0, "x: 80% in another binary")]
    pages = render(results)
    assert re.search(r"<summary>.*1 place.*7 more sites.*</summary>", pages["report.html"])
    assert "| x (another binary) | exponent |" in pages["report.md"]


def test_a_count_names_its_size_beside_the_speed_at_another():
    cells = [timed("x", 1, 512), timed("x", 1), cell("x", "trace", **COUNTED)]
    chart = exposure_chart(Ranking(run_of(*cells)))
    assert (chart.y.ticks, chart.x.start) == ([(0, "x: 80% at 512")], 0)


@pytest.mark.parametrize(
    ("engine", "kind", "legend"),
    [("dudect", "timing", "by the time of a call"), ("ctgrind", "address", "by addresses")],
)
def test_the_chart_marks_a_leak_that_trace_did_not_see(engine, kind, legend):
    clean = cell("x", "trace", **COUNTED | {"exposed_bits": {}})
    leak = leaking("x", engine, finding(kind, breaks_claim=True), bits=512)
    chart = exposure_chart(Ranking(run_of(timed("x", 1, 512), clean, leak)))
    assert [mark.name for mark in chart.marks if mark.name] == [legend]


def test_a_picture_leaves_out_accesses_to_another_region():
    stack, heap = 0x1FFEFFF000, 0x4A00000
    first, second = ([heap, stack + 512 * entry, heap + 8, stack] for entry in (3, 9))
    assert picture(first, second).offsets == [[1536, 0], [4608, 0]]
    as_once_stored = TablePicture(first_access=0, offsets=[first, second])
    assert finding_figures.table_chart(as_once_stored, "exponent").y.end < 5000


def test_a_pointer_into_either_of_two_regions_stays_visible():
    (first,), (second,) = picture([0x4A00008], [0x1FFEFFF010]).offsets
    assert (first, second % 64) == (8, 16) and 4096 <= second < 8192


def comparison(name, role="class", threshold=6.6, **more):
    history = [{"samples": n, "log10_evidence": 1, "shift_ticks": (-5, 5)} for n in (100, 4000)]
    fields = {"name": name, "role": role, "samples": 4000, "alarm": False, "test": "shift"}
    fields |= {"log10_evidence": 1, "log10_threshold": threshold, "call_ticks": 1e5, "max_t": 1}
    fields |= {"histogram": {"edges": [1, 2], "fixed": [1], "random": [1]}, "history": history}
    return fields | {"shift_ticks": (-5, 5), "passing_ticks": 500} | more


def rules(chart):
    lines = (mark for mark in chart.marks if isinstance(mark, Lines) and mark.name)
    return {path[0][1] for each in lines for path in each.paths if path[0][0] == chart.x.start}


def test_timing_plots_have_each_alarm_line_and_the_bound_of_a_pass():
    timing = Timing(comparisons=[comparison("ones"), comparison("delay", "delay-control", 3)])
    assert rules(evidence_chart(timing.comparisons)) == {6.6, 3}
    chart = interval_chart(timing.comparisons)
    assert rules(chart) == {-500, 0, 500} and chart.y.start < -500 and chart.y.end > 500


def test_timing_text_counts_as_the_plots_do_and_explains_ticks_and_t():
    classes = [comparison("ones", alarm=True, samples=100), comparison("zeros")]
    leak = leaking("x", "dudect", finding("timing"), comparisons=classes, max_t=2.5, lanes=8)
    results = run_of(leak)
    text = text_of(render(results)["report.html"])
    assert "4,000 samples of each class, and the first alarm after 100." in text
    assert "a whole call of 8" in text and "a leak only above t = 10" in text
    marks = evidence_chart(results.cells[0].comparisons).marks
    assert [mark.points for mark in marks if isinstance(mark, Dots)] == [[(2, 6.6)]]


def test_a_copy_of_each_report_is_known_as_ours(stored, tmp_path):
    for name, text in render(stored).items():
        (tmp_path / name).write_text(text)
        assert has_our_mark(tmp_path / name)


def test_no_text_is_escaped_twice(stored):
    page = render(stored)["report.html"]
    assert "counts of the CPU&#39;s fixed-rate clock" in page
    assert not re.search(r"&amp;#?\w+;", page)


def test_a_page_is_self_contained_and_each_entry_carries_its_heading(stored):
    page = render(stored)["report.html"]
    assert_links_lead_somewhere(page)
    assert not re.search(r'<script|<img|src=|href="(?!#)|url\(', page)
    assert page.count("<td") == page.count(" data-of=") > 50
    assert page.count('class="chart"') == page.count("<figcaption>") > 5


def test_a_report_does_not_wait_for_matplotlib(tmp_path):
    program = """if True:
        import gzip, sys
        from ctexp.harness.results import Results
        from ctexp.scripts.reporting import pages
        pages.render(Results.model_validate_json(gzip.open(sys.argv[1]).read()))
        sys.exit("matplotlib" in sys.modules)
    """
    assert subprocess.run([sys.executable, "-c", program, RELEASED], cwd=tmp_path).returncode == 0


def test_a_papers_page_opens_with_its_widest_miss():
    def claim(statement, verdict, value):
        ratio = {"value": value, "interval": (value, value)}
        outcome = {"case": "512", "criterion": {"high": 0.8}, "verdict": verdict, "ratio": ratio}
        return {"statement": statement, "quantity": "a over b", "outcomes": [outcome]}

    claims = [
        claim("Holds.", "holds", 0.7),
        claim("Near.", "fails", 0.84),
        claim("Far.", "fails", 1.2),
    ]
    table = {"title": "T", "note": "", "unit": "TSC ticks", "claims": claims}
    table |= {"sources": [], "panels": []}
    paper = Replication(name="p", citation="c", tables=[table])
    page = paper_pages.render(run_of(), paper)["report.html"]
    opening = text_of(page.partition("<nav>")[0])
    assert re.findall(r"(\w+)\. For 512.*measured (.*):", opening) == [
        ("Far", "20% slower"),
        ("Near", "16% faster"),
    ]
    assert_links_lead_somewhere(page)


def test_the_time_left_follows_the_pace():
    assert time_left(20, 1, 4) == "about 60 s left in this stage"
    assert time_left(600, 2, 4) == "about 10 min left in this stage"
    assert time_left(1, 1, 4) == time_left(20, 4, 4) == ""


def test_a_log_hears_from_a_long_step(capfd):
    seconds = iter([0, 0, 10, 40])
    with ProgressBar(lambda: next(seconds)) as progress:
        progress.start("prove", 2)
        progress.tell("too soon")
        progress.tell("x has 9 proofs")
    assert capfd.readouterr().err.splitlines() == ["prove...", "prove: 0 of 2, x has 9 proofs"]


def test_a_log_gets_the_time_left_now_and_then(capfd):
    seconds = iter([0, 0, 20, 40, 60, 80])
    with ProgressBar(lambda: next(seconds)) as progress:
        progress.start("trace", 5)
        for _ in range(4):
            progress.advance()
    lines = [line.partition(" left")[0] for line in capfd.readouterr().err.splitlines()]
    assert lines == ["trace...", "trace: 2 of 5, about 60 s", "trace: 4 of 5, about 20 s"]
