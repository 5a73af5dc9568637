"""A run as data frames with one observation a row. The column `cell` joins them."""

import gzip
import io
import shlex
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import pandas as pd

from ctexp.harness.assessment.evidence import Evidence, Limit, Strength, weigh
from ctexp.harness.assessment.leaks import Leak
from ctexp.harness.assessment.run import Assessment
from ctexp.harness.bench.block import Speed
from ctexp.harness.display.text import counted, listed
from ctexp.harness.display.verdicts import qualifiers
from ctexp.harness.errors import InputError
from ctexp.harness.files import require_at_most
from ctexp.harness.results import Cell, Results
from ctexp.harness.roles import Role
from ctexp.harness.terms import OBSERVERS
from ctexp.leakage.dudect.block import Timing
from ctexp.leakage.trace.block import Traced
from ctexp.scripts.papers.stored import Ratio, Replication
from ctexp.scripts.running.output import sample_files

Values = Mapping[str, object]

# Limits on one file of samples. A timing test stores at most two million samples in a file.
_MAX_SAMPLE_BYTES, _MAX_SAMPLES, _MAX_COLUMNS = 128 << 20, 5_000_000, 100


def _columns(**names: str) -> dict[str, str]:
    """Maps names of columns to pandas types, all of which allow a missing value.

    For example, `Int64="cell bits"` gives {"cell": "Int64", "bits": "Int64"}.
    """
    return {name: kind for kind, listed in names.items() for name in listed.split()}


_WHICH = _columns(Int64="cell") | _columns(string="impl engine") | _columns(Int64="bits")
_WHICH |= _columns(string="secret")
_QUESTION = _WHICH | _columns(Int64="exponent_bits", string="blinding kernel cc opt target")
_BY_OBSERVER = [f"{key}_{who}" for key in ("exposed", "recovered") for who in OBSERVERS]
_CELLS = {
    **_QUESTION,
    **_columns(string="claim verdict strength scope", boolean="breaks_claim", Int64="findings"),
    **_columns(Float64="ticks per_second speedup speedup_low speedup_high", string="reference"),
    **_columns(Int64=f"cases secret_bits {' '.join(_BY_OBSERVER)}", boolean="exposed_exact"),
    **_columns(Int64="samples", Float64="max_t shift_low shift_high"),
    **_columns(string="skip_cause reason cpu cc_version flags libraries sha256 again"),
    **_columns(boolean="shared_core", Int64="shift_exponent_bits"),
}
_FINDINGS = {
    **_QUESTION,
    **_columns(string="claim strength scope kind function file", Int64="line"),
    **_columns(
        string="source", boolean="breaks_claim confirmed new", Int64="exposed_bits revealed_bits"
    ),
    **_columns(string="accepted input_class detail site", Int64="place"),
}
_PLACES = {
    **_columns(Int64="place", string="impl secrets kinds function file"),
    **_columns(Int64="line", string="source state accepted bits engines builds again"),
}
_RAW = _columns(Int64="class run round ticks calls operations_per_call alone")
SAMPLES = _WHICH | _columns(string="series role", Int64="exponent_bits") | _RAW
_RATIO = _columns(Float64="ratio ratio_low ratio_high")
_PAPER_FIGURES = {
    **_columns(string="table panel", Int64="bits"),
    **_columns(string="impl label baseline source unit", Float64="figure"),
    **_RATIO,
}
_PAPER_CLAIMS = {
    **_columns(string="table statement quantity case verdict"),
    **_columns(Float64="criterion_low criterion_high margin"),
    **_columns(boolean="extension"),
    **_RATIO,
}


def _frame(rows: Iterable[Values], columns: Mapping[str, str]) -> pd.DataFrame:
    return pd.DataFrame(list(rows), columns=list(columns), dtype=object).astype(columns)


def _strength(evidence: Evidence) -> str | None:
    """Returns the value of the column `strength`, or None for a cell that only measures speed.

    The answer of a model is called "modelled", because it is not about the binary.
    """
    cell, strength = evidence.cell, evidence.strength
    if not (cell.secret or cell.role.checks_results):
        return None
    if cell.verdict == "wrong":
        return str(Strength.TESTED)
    if strength > Strength.TESTED and cell.findings:
        return f"{strength} but for its findings"
    return "modelled" if cell.role is Role.MODEL and strength else str(strength)


def _scope(evidence: Evidence) -> str | None:
    cell = evidence.cell
    limits = [*qualifiers(cell), *(limit for limit in Limit if limit in evidence.limits)]
    limits += ["emulator"] if cell.is_emulated else []
    limits += [counted(cell.unlisted, "more finding")] if cell.unlisted else []
    return "; ".join(limits) or None


def _common(number: int, cell: Cell) -> dict[str, object]:
    evidence = weigh(cell)
    values: dict[str, object] = dict(cell) | {"cell": number, "strength": _strength(evidence)}
    values["scope"] = _scope(evidence)
    if build := cell.build:
        values |= {"cc": build.cc, "opt": build.opt, "target": cell.built_for or "native"}
    return values


def _measured(cell: Cell) -> Iterator[tuple[str, object]]:
    if speedup := Speed.of(cell).speedup:
        values = (speedup.reference, speedup.ratio, *speedup.interval)
        yield from zip(("reference", "speedup", "speedup_low", "speedup_high"), values, strict=True)
    yield from zip(("shift_low", "shift_high"), Timing.of(cell).shift_ticks or (), strict=False)
    traced = Traced.of(cell)
    if traced.exposure:
        yield "secret_bits", traced.exposure.secret_bits
        yield "exposed_exact", traced.exposure.exact
    for key, counts in (("exposed", traced.exposed_bits), ("recovered", traced.recovered_bits)):
        yield from ((f"{key}_{observer}", count) for observer, count in (counts or {}).items())


def cells(results: Results) -> pd.DataFrame:
    def row(number: int, cell: Cell) -> Values:
        values = _common(number, cell) | dict(_measured(cell))
        values |= {"findings": len(cell.findings)}
        if build := cell.build:
            values |= {"cc_version": build.cc_version, "sha256": build.sha256}
            values["flags"] = shlex.join(build.flags) or None
            values["libraries"] = "; ".join(each.label for each in build.libraries or ()) or None
        return values | {"cpu": results.host_of(cell).cpu}

    return _frame((row(*each) for each in enumerate(results.cells, 1)), _CELLS)


def findings(results: Results) -> pd.DataFrame:
    leaks = enumerate(Assessment(results).leaks, 1)
    places = {id(each.finding): number for number, leak in leaks for each in leak.sightings}
    rows = (
        _common(number, cell) | dict(found) | {"place": places.get(id(found))}
        for number, cell in enumerate(results.cells, 1)
        for found in cell.findings
    )
    return _frame(rows, _FINDINGS)


def places(results: Results) -> pd.DataFrame:
    def row(number: int, leak: Leak) -> Values:
        lists: dict[str, Iterable[str]] = {
            "secrets": leak.secrets,
            "kinds": leak.kinds,
            "engines": [cell.engine for cell in leak.cells],
            "builds": [cell.coordinates.compiler for cell in leak.cells],
        }
        values = {key: ", ".join(dict.fromkeys(each)) or None for key, each in lists.items()}
        values |= {"impl": leak.cell.impl, "state": leak.state, "again": leak.cell.again}
        values["bits"] = listed(cell.bits for cell in leak.cells) or None
        return dict(leak.place) | values | {"place": number, "accepted": leak.finding.accepted}

    return _frame((row(*each) for each in enumerate(Assessment(results).leaks, 1)), _PLACES)


def _unpacked(file: Path) -> io.BytesIO:
    with gzip.open(file) as stream:
        text = stream.read(_MAX_SAMPLE_BYTES + 1)
    require_at_most(file, len(text), _MAX_SAMPLE_BYTES, "bytes when unpacked")
    require_at_most(file, text.count(b"\n") + text.count(b"\r"), _MAX_SAMPLES, "lines")
    require_at_most(
        file, text.lstrip().partition(b"\n")[0].count(b",") + 1, _MAX_COLUMNS, "columns"
    )
    return io.BytesIO(text)


def _raw(file: Path) -> pd.DataFrame:
    try:
        raw = pd.read_csv(_unpacked(file), dtype="int64").rename(columns={"fastest_ticks": "ticks"})
    except (OSError, EOFError, ValueError, OverflowError, zlib.error) as error:
        raise InputError(f"{file} is not a file of samples: {error}.") from None
    if "ticks" not in raw:
        raise InputError(f"{file} is not a file of samples: it has no column ticks.")
    return raw


def stored_samples(results: Results, run: Path) -> dict[str, Path | None]:
    """Maps each file of samples that the cells name to its path, or to None if it is missing."""
    folder = run if run.is_dir() else run.parent
    names = sample_files(results.cells)
    return {name: folder / name if (folder / name).is_file() else None for name in names}


def samples(results: Results, run: Path) -> Iterator[tuple[Values, pd.DataFrame]]:
    """Yields, for each file of samples, the values that all its rows share and the rows."""
    stored = stored_samples(results, run)
    for number, cell in enumerate(results.cells, 1):
        series = {each.file: each for each in Timing.of(cell).comparisons or ()}
        for name in cell.block.sample_files():
            if file := stored.get(name):
                values = _common(number, cell)
                if each := series.get(name):
                    values |= {"series": each.name, "role": each.role}
                    values["exponent_bits"] = each.exponent_bits or cell.exponent_bits
                shared = {key: values.get(key) for key in SAMPLES if key not in _RAW}
                yield shared, _raw(file).reindex(columns=list(_RAW)).astype(_RAW)


def all_samples(results: Results, run: Path) -> pd.DataFrame:
    if absent := [name for name, file in stored_samples(results, run).items() if not file]:
        raise InputError(f"{run} lacks {len(absent)} files of samples, such as {min(absent)}.")
    parts = [
        _frame([shared], {key: SAMPLES[key] for key in shared}).merge(raw, how="cross")
        for shared, raw in samples(results, run)
    ]
    return pd.concat(parts, ignore_index=True) if parts else _frame([], SAMPLES)


def _ratio(ratio: Ratio | None) -> dict[str, object]:
    return dict(zip(_RATIO, (ratio.value, *ratio.interval), strict=True)) if ratio else {}


def _paper_figures(paper: Replication) -> Iterator[Values]:
    for table in paper.tables:
        units = {source.name: source.unit for source in table.sources}
        for panel, row in ((each, row) for each in table.panels for row in each.rows):
            place = dict(panel) | dict(row) | {"table": table.title, "panel": panel.title}
            for name, quoted in row.quoted.items():
                yield place | dict(quoted) | {"source": name, "unit": units.get(name)}
            ours = {"source": "ours", "unit": table.unit, "figure": row.ours}
            yield place | ours | _ratio(row.ratio)


def paper_figures(paper: Replication) -> pd.DataFrame:
    return _frame(_paper_figures(paper), _PAPER_FIGURES)


def paper_claims(paper: Replication) -> pd.DataFrame:
    rows = (
        {"table": table.title, **dict(claim), **dict(outcome), **_ratio(outcome.ratio)}
        | {"criterion_low": outcome.criterion.low, "criterion_high": outcome.criterion.high}
        for table in paper.tables
        for claim in table.claims
        for outcome in claim.outcomes
    )
    return _frame(rows, _PAPER_CLAIMS)
