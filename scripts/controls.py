"""`ctexp controls`: which engine catches which planted leak, by running them all."""

from collections.abc import Sequence

from ctexp.harness import manifest
from ctexp.harness.files import ROOT
from ctexp.harness.results import Cell, Results
from ctexp.scripts.console import ProgressBar
from ctexp.scripts.evaluation import Evaluation
from ctexp.scripts.request import Request, make_targets

ENGINES = ("dudect", "ctgrind", "trace")


def run_controls(engines: Sequence[str], bits: int) -> Results:
    request = Request(
        targets=make_targets(manifest.load(ROOT / "leakage" / "controls"), None, None),
        engines=engines,
        secrets=["exponent"],
        bits=[bits],
    )
    with ProgressBar() as progress:
        evaluation = Evaluation(request, progress)
        evaluation.run()
    return evaluation.results("ctexp controls")


def _entry(cell: Cell) -> str:
    if cell.verdict == "leak":
        return ", ".join(sorted({finding.kind for finding in cell.findings}))
    return "–" if cell.verdict == "pass" else cell.verdict


def as_markdown(results: Results, engines: Sequence[str]) -> str:
    cells = {(cell.impl, cell.engine): cell for cell in results.cells}
    rows = [["Planted", *engines], ["---"] * (1 + len(engines))]
    for name, info in sorted(
        results.impls.items(), key=lambda i: i[1].summary.startswith("No leak")
    ):
        rows.append([info.summary, *(_entry(cells[name, engine]) for engine in engines)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
