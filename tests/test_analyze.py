"""`ctexp analyze` on files as people record and save them."""

import gzip
import json
import re

import numpy as np
import pytest

from ctexp.harness.errors import InputError
from ctexp.leakage.dudect import sheet
from ctexp.leakage.dudect.analyze import analyze
from ctexp.leakage.dudect.criteria import Criteria
from ctexp.scripts.running.replay import show_replay, simulate


def paired_rows(shift, count=2000):
    rng = np.random.default_rng(1)
    pairs = simulate(rng, count, shift)
    both = zip(pairs.random.astype(int), pairs.fixed.astype(int), strict=True)
    return [row for pair in both for row in list(enumerate(pair))[:: rng.choice([1, -1])]]


def as_csv(rows, header="class,ticks"):
    return header + "\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


CLEAN = as_csv(paired_rows(300))


@pytest.fixture
def judged(tmp_path):
    def run(content, name="samples.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return analyze(tmp_path / name, Criteria())

    return run


def essence(cell):
    return cell.verdict, cell.samples, cell.shift_ticks, cell.max_t


SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "letter case and spaces": CLEAN.replace("class,ticks", " Class ,TICKS").replace(",", " , "),
    "blank rows": CLEAN.replace("5\n", "5\n\n,\n  \n"),
    "title": 'Run 3, "quiet host\n\n' + CLEAN,
    "quotes": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "decimal commas": CLEAN.replace(",", ";").replace("\n", ",0\n").replace("s,0", "s", 1),
    "other columns": as_csv([(t, "x", c) for c, t in paired_rows(300)], "ticks,note,class"),
    "RTLF": CLEAN.replace("class,ticks", "V1,V2").replace("\n0,", "\nX,").replace("\n1,", "\nY,"),
    "RTLF without a header": CLEAN.replace("\n0,", "\nX;").replace("\n1,", "\nY;")[12:],
    "named classes": CLEAN.replace("\n0,", "\nRandom,").replace("\n1,", "\nfixed,"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_file_as_saved_gives_the_same_result(judged, content):
    assert essence(judged(content)) == essence(judged(CLEAN))


@pytest.mark.slow
@pytest.mark.exhaustive
def test_gzip_and_the_json_cell(ctexp, tmp_path, judged):
    (tmp_path / "s.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    run = ctexp("analyze", "s.csv.gz", "--json")
    cell = json.loads(run.stdout)
    assert (run.status, cell["engine"], cell["verdict"]) == (1, "dudect", "leak")
    assert cell["shift_ticks"][0] < 300 < cell["shift_ticks"][1]
    assert cell["samples"] == judged(CLEAN).samples < 1000
    assert ctexp("analyze", "s.csv.gz", "--tolerance", "600").status == 0


def test_one_column_for_each_class_in_seconds(judged):
    times = np.random.default_rng(2).gamma(2, 1e-7, (3000, 3)) + np.array([0, 0, 1e-7]) + 1e-4
    cell = judged(as_csv(times.tolist(), "good,no padding,short"))
    assert [found.input_class for found in cell.findings] == ["short"]
    assert cell.shift_ticks[0] < 1e-7 < cell.shift_ticks[1]
    assert judged(as_csv(times[:, :2].tolist(), "A title\n0,1")).verdict == "pass"


@pytest.mark.parametrize(("shifts", "leaking"), [({}, []), ({255: 60}, [255]), ({240: 900}, [240])])
def test_tlsfuzzers_long_format_pairs_within_blocks(judged, shifts, leaking):
    rng, rows = np.random.default_rng(5), []
    for block in range(2000):
        sizes = [256, 255] + [256] * (block % 7 == 0) + [240] * (block % 25 == 0)
        level = 100_000 + 5000 * rng.random()
        for size in sizes + [200] * (block == 9):
            rows.append((block, size, level - shifts.get(size, 0) + rng.normal(0, 50)))
    cell = judged(as_csv(rows, "# block, size, time"))
    assert [it.input_class for it in cell.findings] == [f"{n} against 256" for n in leaking]
    assert cell.verdict == ("leak" if leaking else "pass")
    assert "too rare to have a bound: 200 against 256" in cell.notes[0]


@pytest.mark.parametrize("right", [0, 1])
def test_dudect_bencher_loses_the_order_and_the_class(judged, right):
    """The machine changes its speed, which must not look like a leak."""
    rng, rows = np.random.default_rng(6), []
    for name, shift in (("even", 0), ("uneven", 100)):
        is_right = rng.random(12_000) < 0.5
        is_right[:300] = True  # a lead that Left never makes up
        ticks = 100_000 + 300 * np.sin(np.arange(12_000) / 300) + rng.normal(0, 5, 12_000)
        for left, other in zip(ticks[~is_right], ticks[is_right] + shift, strict=False):
            rows += [(name, 0, int(left)), (name, right, int(other))]
    cell = judged(as_csv(rows, "benchname,class,runtime"))
    assert [found.input_class for found in cell.findings] == ["Left of uneven"]
    assert cell.shift_ticks[0] < -100 < cell.shift_ticks[1]
    with pytest.raises(InputError, match="uneven has unequal numbers"):
        judged(as_csv(rows[:-1], "benchname,class,runtime"))


@pytest.mark.parametrize(("shift", "verdict"), [(0, "pass"), (200, "leak")])
def test_unpaired_classes_on_a_drifting_machine(judged, shift, verdict):
    rng = np.random.default_rng(3)
    classes = (rng.random(20_000) < 0.3).astype(int)
    ticks = 100_000 + np.arange(20_000) + rng.integers(500, size=20_000) + shift * classes
    assert judged(as_csv(zip(classes, ticks, strict=True))).verdict == verdict


def test_classes_recorded_one_after_the_other_cannot_show_a_leak(judged):
    cell = judged(as_csv((i // 2000, 100_000 + i + i * 7 % 5) for i in range(4000)))
    assert cell.verdict == "inconclusive"
    assert "not interleaved" in cell.reason


def test_a_shift_hidden_by_rounding_is_no_pass(judged):
    rng = np.random.default_rng(4)
    rows = ((c, (100_100 + 600 * c + rng.normal(0, 40)) // 1000 * 1000) for c, _ in paired_rows(0))
    assert judged(as_csv(rows)).verdict == "inconclusive"


@pytest.mark.parametrize("count", [1, 2, 3, 20])
def test_few_samples_are_no_pass(judged, count):
    cell = judged(as_csv(paired_rows(0, count)))
    assert cell.verdict == "inconclusive"
    assert "times the samples" in cell.reason


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header row"),
        ("0,100\n1,101\n0,102\n", "no header row"),
        ("class,ticks\n", "needs 2 to|not a table"),
        ("class,ticks\n0,5\n0,6\n", "and has 1"),
        ("class,ticks\n0,5\n\n1,fast\n", 'line 4: "fast"'),
        ("class,ticks\n0,5\n1,-6\n", "line 3"),
        ("class,ticks\n0,5\n1,\n", "line 3"),
        ("class,ticks\n0,5\n,6\n", "line 3: the class is empty"),
        ("class,ticks\n0,5,5\n1,6,5\n", "more fields"),
        ('class,ticks\n0,"313,135"\n1,"265,114"\n', "thousands separator"),
        ("class;ticks\n0;313.135\n1;265.114\n", "thousands separator"),
        ("class;ticks\n0;998\n1;1,002\n", "thousands separator"),
        ('class,ticks,note\n0,5,"a\n1,6,b\n0,7,c"\n1,5,d\n', "line 2 opens a quote"),
        ("class,ticks\n0,5\n1,1e200\n", "line 3"),
        (as_csv(sorted(paired_rows(300), key=lambda row: row[1])), "column ticks is sorted"),
        (as_csv(sorted(paired_rows(300))), "sorted within its classes"),
        (as_csv(((i, t) for i, (_, t) in enumerate(paired_rows(0))), "when,a"), "when is sorted"),
        (as_csv(((512 << c, t) for c, t in paired_rows(0)), "size,a"), "size holds labels"),
        (CLEAN + "mean,150000\n", 'line 4002 is the only row of class "mean"'),
        ("X,5\nY,6\nX,n/a\nY,7\n", 'line 3: "n/a"'),
        ("V1,V2\nX,\nY,6\nX,5\nY,7\n", 'line 2: ""'),
        ("V1;V2\nX;1 005\nY;1 006\n", "line 2: .* thousands separators"),
        ("?,9,5\n0,8,6\n1,9,5\n1,8,7\n", "line 1 does not start with"),
        ("0,9,5\n0,8,6\n1,9,5\n1,8,7\ntotal,,23\n", "line 5 does not start with"),
        ("a,b\n5,n/a\n6,7\n", "line 2"),
        ("class,cycles\n0,5\n1,6\n", "and has class, cycles"),
        (CLEAN.replace("class,ticks", "group,time"), "column group .*holds labels"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (as_csv((i % 2, 7) for i in range(1000)), "same time"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_an_unusable_file_names_the_cause(judged, content, message):
    with pytest.raises(InputError, match=message):
        judged(content)


def test_limits_and_truncation(judged, monkeypatch):
    with pytest.raises(InputError, match="not a whole gzip file"):
        judged(gzip.compress(CLEAN.encode())[:-100], "s.csv.gz")
    monkeypatch.setattr(sheet, "MAX_SAMPLES", 100)
    with pytest.raises(InputError, match="limit of 100 samples"):
        judged(CLEAN)


def test_replay_finds_a_planted_leak_and_none_in_a_clean_recording(tmp_path, capsys):
    for shift in (0, 300):
        (tmp_path / f"paired-{shift}.csv").write_text(as_csv(paired_rows(shift)))
    show_replay(tmp_path, offsets=10, runs=2)
    printed = capsys.readouterr().out
    assert re.search(r"at d = 300 +[\d,]+ +over 4,000 +over 4,000", printed)
    assert re.search(r"False alarms.* 0 of 2 +0 of 2 +0 of 2", printed)
    assert re.search(r"inside the 95% interval +2 of 2 +none +none", printed)
