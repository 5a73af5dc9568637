"""Writes the files of `ctexp export`."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from ctexp.harness.loading import load_to_show, require_run
from ctexp.harness.results import Results
from ctexp.scripts.exporting import canvas, figures, latex, spreadsheet, tables, tidy
from ctexp.scripts.papers.stored import Replication, stored_in
from ctexp.scripts.reporting.summary import Summary
from ctexp.scripts.running import ownership

DOCUMENT = "all.tex"

_Named = TypeVar("_Named", tables.Captioned, canvas.Plot)


def _by_file_name(parts: Iterable[_Named]) -> dict[str, _Named]:
    """Gives each part a file name that is unique, and safe both in a path and in LaTeX."""
    seen: Counter[str] = Counter()
    named = {}
    for part in parts:
        name = re.sub(r"[^a-z0-9]+", "-", part.name.lower()).strip("-")[:100]
        seen[name] += 1
        named[f"{name}-part{seen[name]}" if seen[name] > 1 else name] = part
    return named


def _csv_lines(results: Results, paper: Replication | None, run: Path) -> dict[str, Iterator[str]]:
    frames = {"cells": tidy.cells(results), "findings": tidy.findings(results)}
    frames["places"] = tidy.places(results)
    if paper:
        frames |= {"figures": tidy.paper_figures(paper), "claims": tidy.paper_claims(paper)}
    texts = {f"{name}.csv": spreadsheet.lines(frame) for name, frame in frames.items()}
    return texts | {"samples.csv": spreadsheet.sample_lines(tidy.samples(results, run))}


def _gaps(results: Results, run: Path) -> Iterator[str]:
    """Yields a message for each thing that the export lacks because the run does."""
    stored = tidy.stored_samples(results, run)
    if absent := sum(file is None for file in stored.values()):
        yield (
            f"samples.csv is incomplete: the run's folder lacks {absent} of {len(stored)} files"
            " of samples."
        )
    yield from (f"The run lacks {what}." for what in results.missing or ())
    if not results.missing and results.run.absent_shards():
        yield "The run lacks some of its shards."


def export(run: Path, out: Path) -> list[str]:
    """Writes the export into `out`, and returns the lines to print."""
    results = require_run(load_to_show(run), run)
    paper, summary = stored_in(results), Summary(results)
    sheets, floats = _csv_lines(results, paper, run), _by_file_name(tables.tables(summary, paper))
    plots = _by_file_name(figures.of_paper(paper) if paper else figures.of_run(summary))
    names = [*sheets, *(f"{name}.tex" for name in floats), DOCUMENT]
    names += [f"{name}.{suffix}" for name in plots for suffix in ("pdf", "svg")]
    with ownership.replacing(out, names) as folder:
        for name, lines in sheets.items():
            with (folder / name).open("w", encoding=spreadsheet.ENCODING, newline="") as file:
                file.writelines(lines)
        for name, each in floats.items():
            (folder / f"{name}.tex").write_text(latex.table_floats(each.table, name, each.caption))
        for name, plot in plots.items():
            for suffix, data in canvas.files(plot).items():
                (folder / f"{name}.{suffix}").write_bytes(data)
        captions = [(name, plot.caption) for name, plot in plots.items()]
        (folder / DOCUMENT).write_text(latex.document(list(floats), captions))
    return [
        *_gaps(results, run),
        f"{out} has {len(sheets)} CSV files, {len(floats)} tables and {len(plots)}"
        f" figures. To see them, run `pdflatex {DOCUMENT}` in that folder.",
    ]
