"""`ctexp export`."""

import csv
import gzip
import re
import shutil
import subprocess

import pytest
from conftest import REPOSITORY

from ctexp import api
from ctexp.harness.display.document import Divider, Table, words
from ctexp.harness.errors import InputError
from ctexp.harness.loading import load_results
from ctexp.scripts.exporting import latex, spreadsheet, tables
from ctexp.scripts.exporting.command import export
from ctexp.scripts.reporting.summary import Summary
from ctexp.scripts.running import output

RELEASED = REPOSITORY / "tests" / "released" / "0127e85"
ODD = '=[a]_b&c%d#e$f{g}~^\\input{x}<|>"`--é×λ中\n'
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is missing")


def released(name, folder):
    (folder / f"{name}.json").write_bytes(
        gzip.decompress((RELEASED / f"{name}.json.gz").read_bytes())
    )
    return folder / f"{name}.json"


def rows(file):
    with file.open(encoding="utf-8-sig", newline="") as opened:
        return list(csv.DictReader(opened))


def compiled(folder):
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "all.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    log = (folder / "all.log").read_text(errors="replace")
    assert not re.findall("Overfull.*|Float too large.*|Missing character.*", log)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Two builds of the reference run: one under an odd name, and one with samples."""
    folder = tmp_path_factory.mktemp("export")
    results = load_results(REPOSITORY / "results" / "reference")
    kept = (c for c in results.cells if c.impl in ("ladder", "square-multiply"))
    results.cells = [
        c for c in kept if not c.comparisons or (c.impl, c.secret) == ("ladder", "exponent")
    ]
    for cell in (cell for cell in results.cells if cell.impl == "ladder"):
        cell.impl = ODD
    timed = next(cell for cell in results.cells if cell.samples_file)
    next(cell for cell in results.cells if cell.exposed_bits).recovered_bits = {"branch": 7}
    tested = next(cell for cell in results.cells if cell.comparisons)
    files = {
        timed.samples_file: gzip.compress(b"run,round,ticks\n0,1,700\n"),
        tested.comparisons[0].file: gzip.compress(b"class,ticks\n1,800\n0,900\n"),
    }
    output.write_run(folder / "run", results, files)
    return results, folder / "out", export(folder / "run", folder / "out")


@pytest.mark.slow
def test_the_csv_files_hold_the_runs_values(exported):
    results, out, said = exported
    cells = rows(out / "cells.csv")
    assert len(cells) == len(results.cells)
    assert {row["impl"] for row in cells} == {f"'{ODD}", "square-multiply"}
    for row, cell in zip(cells, results.cells, strict=True):
        assert (row["verdict"], row["ticks"]) == (cell.verdict, str(cell.ticks or ""))
        assert row["exposed_branch"] == str((cell.exposed_bits or {}).get("branch", ""))
        assert row["recovered_branch"] == str((cell.recovered_bits or {}).get("branch", ""))
    narrow = [row for row in cells if row["scope"].startswith("for one")]
    assert {row["strength"].partition(" but")[0] for row in narrow} == {"partly proved"}
    wide = (row for row in cells if row not in narrow)
    strengths = {(row["engine"], row["verdict"]): row["strength"] for row in wide}
    assert strengths["prove", "pass"] == "proved"
    assert strengths["trace", "pass"] == "tested"
    assert strengths["bench", "pass"] == ""
    assert not [row for row in cells if row["strength"] == "proved" and row["findings"] != "0"]

    findings = rows(out / "findings.csv")
    assert len(findings) == sum(len(cell.findings) for cell in results.cells)
    for row in findings:
        lines = [str(found.line or "") for found in results.cells[int(row["cell"]) - 1].findings]
        assert row["line"] in lines

    samples = [
        (r["engine"], r["role"], r["class"], r["round"], r["ticks"])
        for r in rows(out / "samples.csv")
    ]
    expected = [("dudect", "class", "1", "", "800"), ("dudect", "class", "0", "", "900")]
    assert sorted(samples) == sorted([("bench", "", "", "1", "700"), *expected])
    assert said[0].startswith("samples.csv is incomplete")


@pytest.mark.slow
def test_figures_fit_a_column_and_have_no_colour(exported):
    figures = sorted(exported[1].glob("*.svg"))
    assert [re.sub(r"^timing-.*-x-", "", file.stem) for file in figures] == [
        "speed-against-exposure-512",
        "speed-by-size",
        "512-exponent",
        "2048-exponent-e2048",
        "2048-exponent-e32",
    ]
    for file in figures:
        colours = set(re.findall(r"(?:fill|stroke): #(\w{6})", file.read_text()))
        assert colours and all(colour == colour[:2] * 3 for colour in colours)
        pdf = file.with_suffix(".pdf").read_bytes()
        assert b"/MediaBox [ 0 0 237.6 " in pdf and b"/Type3" not in pdf


@pytest.mark.slow
@needs_latex
def test_a_run_compiles(exported):
    compiled(exported[1])
    assert r"\input{x}" not in "".join(f.read_text() for f in exported[1].glob("*.tex"))


@pytest.mark.slow
@needs_latex
def test_a_released_paper_compiles(tmp_path):
    export(released("paper", tmp_path), tmp_path / "out")
    compiled(tmp_path / "out")
    figures = {(r["impl"], r["source"]): r["ratio"] for r in rows(tmp_path / "out" / "figures.csv")}
    assert figures["half-split", "printed"] == "0.75"
    assert [row["verdict"] for row in rows(tmp_path / "out" / "claims.csv")] == ["holds"]


@pytest.mark.parametrize("name", ["eval", "baseline", "emulator-and-rsa", "gated", "shard-2"])
def test_released_runs_give_frames_and_tables(name, tmp_path):
    results = api.load(released(name, tmp_path))
    assert api.frame(results).verdict.tolist() == [cell.verdict for cell in results.cells]
    assert len(api.frame(results, "findings")) == sum(len(c.findings) for c in results.cells)
    assert "verdicts" in [each.name for each in tables.tables(Summary(results), None)]


def test_the_evidence_table_keeps_the_strengths_apart():
    results = load_results(REPOSITORY / "results" / "reference")
    cells = [cell for cell in results.cells if cell.impl == "ladder"]
    proofs = {cell.bits: cell for cell in cells if cell.proof and cell.secret == "exponent"}
    tested = [c for c in cells if c.bits == 512 and c.secret == "exponent" and not c.proof]
    timed = [cell for cell in cells if cell.ticks and cell.bits == 4096]
    proofs[2048].verdict, proofs[2048].breaks_claim = "leak", True
    results.cells = [proofs[1024], proofs[2048], *tested, *timed]
    (table,) = (t.table for t in tables.tables(Summary(results), None) if t.name == "evidence")
    assert table.rows[0] == [
        "ladder",
        "exponent",
        "constant-time",
        "2048",
        "1024",
        "–",
        "512",
        "4096",
    ]
    assert table.rows[1] == ["ladder", "base", "constant-time", "–", "–", "–", "–", "4096"]


@needs_latex
def test_any_text_and_any_length_compiles(tmp_path):
    characters = [
        chr(code) for code in (*range(0x250), *range(0x370, 0x400), *range(0x2010, 0x2030))
    ]
    body = [["".join(characters[at : at + 3]), "word " * 30] for at in range(0, len(characters), 3)]
    table = Table(words(ODD, "*"), [Divider(ODD), *body, ["[x]", "*"]])
    (tmp_path / "t.tex").write_text(latex.table_floats(table, "t", ODD))
    (tmp_path / "all.tex").write_text(latex.document(["t"], []))
    compiled(tmp_path)


def test_latex_keeps_the_text():
    assert latex.escaped("a_b--é中\\") == r"a\_b-{}-\'{e}{[U+4E2D]}$\backslash$"


@pytest.mark.parametrize(
    "text",
    [
        *("=1+1", "+a", "-O2", "@x", " =1", "\t=1", "\uff1d1", "'a", "#N/A", "TRUE", "NA"),
        *("007", "1e5", "1,5", "5%", "(3)", "1-2", "2024-01-02", "mar-5", "SEPT2", "1:30 pm"),
    ],
)
def test_a_spreadsheet_is_kept_from_reading_text_as_more(text):
    assert spreadsheet.guarded(text) == f"'{text}"


@pytest.mark.parametrize("text", ["ladder", "O2", "e1", "may", "512 bits", "a=b", "none", "é", ""])
def test_other_text_is_left_alone(text):
    assert spreadsheet.guarded(text) == text


def test_samples_as_a_frame_and_damaged_ones(tmp_path):
    results = load_results(REPOSITORY / "results" / "reference")
    results.cells = [next(cell for cell in results.cells if cell.samples_file)]
    name = results.cells[0].samples_file
    output.write_run(tmp_path, results, {name: gzip.compress(b"run,round,ticks\n0,1,7\n")})
    assert api.frame(tmp_path, "samples")[["cell", "ticks"]].to_numpy().tolist() == [[1, 7]]
    past_limits = {
        "134,217,728 bytes": gzip.compress(bytes(1 << 20)) * 4096,
        "5,000,000 lines": gzip.compress(b"ticks\n" + b"1\n" * 5_000_000, compresslevel=1),
        "100 columns": gzip.compress(b"ticks," * 101),
    }
    for limit, data in past_limits.items():
        (tmp_path / name).write_bytes(data)
        with pytest.raises(InputError, match=limit):
            api.frame(tmp_path, "samples")
    (tmp_path / name).write_bytes(b"cut")
    with pytest.raises(InputError, match="not a file of samples"):
        export(tmp_path, tmp_path / "out")
    assert not (tmp_path / "out").exists()
