"""`ctexp controls`: runs the engines on the planted leaks, to show which one catches which."""

from collections.abc import Sequence

from ctexp.harness import manifest, plugins
from ctexp.harness.display.document import Table, words
from ctexp.harness.errors import InputError
from ctexp.harness.files import ROOT
from ctexp.harness.options import Options
from ctexp.harness.results import Cell, Results
from ctexp.harness.roles import Role
from ctexp.scripts.reporting.markup import markdown
from ctexp.scripts.running.evaluation import Evaluation
from ctexp.scripts.running.progress import ProgressBar
from ctexp.scripts.running.request import Request, default_engines, make_targets


def detectors() -> list[str]:
    """Returns the default engines that look for leaks in the real code, and not in a model."""
    engines = map(plugins.engine, default_engines())
    return [engine.name for engine in engines if engine.finds and engine.role is not Role.MODEL]


def run_controls(engines: Sequence[str], bits: int, cpu: str | None = None) -> Results:
    """Runs the engines on each planted leak that exists for the target's architecture."""
    options = Options.read(engines=engines, secrets="exponent", bits=bits, target=cpu)
    if len(options.target or ()) > 1:
        raise InputError("--target takes one CPU here.")
    targets = make_targets(manifest.load(ROOT / "leakage" / "controls"), options)
    known = [t for t in targets if t.machine.known_features.issuperset(t.impl.manifest.cpu)]
    with ProgressBar() as progress:
        evaluation = Evaluation(Request(options, known), progress)
        evaluation.run()
    return evaluation.results("ctexp controls")


def _entry(cell: Cell) -> str:
    if cell.verdict == "leak":
        return ", ".join(sorted({finding.kind for finding in cell.findings}))
    return "–" if cell.verdict == "pass" else cell.verdict


def as_markdown(results: Results, engines: Sequence[str]) -> str:
    cells = {(cell.impl, cell.engine): cell for cell in results.cells}
    # The manifest's own entry, with nothing planted, goes after its variants.
    first, *variants = results.impls.items()
    rows = [
        [info.summary, *(_entry(cells[name, engine]) for engine in engines)]
        for name, info in (*variants, first)
    ]
    return str(markdown(Table(words("Planted", *engines), rows)))
