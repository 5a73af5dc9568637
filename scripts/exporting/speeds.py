"""The tables of speeds for a paper, with what a reader needs to judge and repeat them."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from ctexp.harness import timer
from ctexp.harness.assessment.evidence import is_same_binary
from ctexp.harness.assessment.rows import Row
from ctexp.harness.bench.block import Speed, Speedup
from ctexp.harness.bench.sections import remarks
from ctexp.harness.display.document import Column, Divider, Span, Table, numbers, words
from ctexp.harness.libraries import versions_in
from ctexp.harness.results import BuildInfo, Cell
from ctexp.leakage.ops.block import Modelled
from ctexp.scripts.reporting.summary import Summary

_UNKNOWN = "–"
_READING = (
    "A time is the 5th percentile of interleaved calls, and a batch's time is shared among its"
    " exponentiations. Squarings and multiplications are those of one call for one random exponent,"
    " as the ops engine counted them. Context and stack are those of one call, and the heap, from"
    " which libraries may take more, is not measured. A dash marks a figure that this run did not"
    " measure."
)
_KINDS_OF_PRODUCT = {"M": "", "H": " half-size", "C": " combined"}


def _products(cells: Iterable[Cell], timed: Cell) -> list[str]:
    """Returns the squarings and multiplications, if they were counted for the timed sizes."""
    sizes = (timed.bits, timed.exponent_bits or timed.bits)
    for cell in cells:
        model = Modelled.of(cell).ops
        if model and model.sequences and (cell.bits, model.exponent_bits) == sizes:
            counts = Counter(model.sequences[0])
            kinds = (f"{counts[k]:,}{name}" for k, name in _KINDS_OF_PRODUCT.items() if counts[k])
            return [f"{counts['S']:,}", " + ".join(kinds) or "0"]
    return [_UNKNOWN, _UNKNOWN]


def _number(value: float | None) -> str:
    return _UNKNOWN if value is None else f"{value:,.0f}"


def _line(row: Row, cell: Cell, cells: Sequence[Cell]) -> list[Span]:
    speed = Speed.of(cell)
    marks = "~" * bool(speed.shared_core)
    name, compared = row.label, [_UNKNOWN, _UNKNOWN]
    if (speedup := speed.speedup) and speedup.reference == row.impl and speedup.ratio == 1:
        name, compared = f"{name} (reference)", ["1", ""]
    elif speedup:
        compared = [f"{speedup.ratio:.3f}", "{:.3f} to {:.3f}".format(*speedup.interval)]
    sizes = (speed.memory.context_bytes, speed.memory.stack_bytes) if speed.memory else (None, None)
    memory = map(_number, sizes)
    return [name, marks + _number(speed.ticks), *compared, *_products(cells, cell), *memory]


def _reference_lines(timed: Sequence[Cell]) -> list[list[Span]]:
    """Returns lines for a reference that has no cell, because the user did not name it.

    Its time follows from another build's time and that build's speed relative to it.
    """
    lines: dict[int | None, list[Span]] = {}
    for cell in timed:
        speed = Speed.of(cell)
        if not (speed.speedup and speed.ticks):
            continue
        same_length = (other for other in timed if other.exponent_bits == cell.exponent_bits)
        if all(other.impl != speed.speedup.reference for other in same_length):
            length = f", {cell.exponent_bits}-bit exponent" if cell.exponent_bits else ""
            ticks = "~" * bool(speed.shared_core) + _number(speed.ticks * speed.speedup.ratio)
            name = f"{speed.speedup.reference} (reference{length})"
            lines.setdefault(cell.exponent_bits, [name, ticks, "1", "", *[_UNKNOWN] * 4])
    return list(lines.values())


def _speeds(whole: Summary, part: Summary) -> Table:
    """Returns the table of speeds for the one host whose times are in `part`.

    The counts of operations come from `whole`, the entire run.
    """
    columns = [*words("Implementation"), Column("Time", "ticks", numbers=True)]
    columns += numbers("Speed", "95% interval", "Squarings", "Multiplications")
    columns += [Column(name, "bytes", numbers=True) for name in ("Context", "Stack")]
    lines: list[list[Span] | Divider] = []
    for bits in part.sizes:
        timed = [(row, cell) for row in part.rows if (cell := row.speed(bits))]
        lines.append(Divider(f"{bits} bits"))
        for row, cell in timed:
            same_build = [c for c in whole.results.cells if _is_same_build(c, cell)]
            lines.append(_line(row, cell, same_build))
        lines += _reference_lines([cell for _, cell in timed])
    return Table(columns, lines)


def _is_same_build(one: Cell, other: Cell) -> bool:
    return one.impl == other.impl and is_same_binary(one.build, other.build)


def _builds(part: Summary) -> list[tuple[Row, BuildInfo]]:
    cells = ((row, row.speed(bits)) for row in part.rows for bits in part.sizes)
    builds = {(row.label, c.build.sha256): (row, c.build) for row, c in cells if c and c.build}
    return list(builds.values())


def _compiler(build: BuildInfo) -> str:
    return "an unknown compiler" if build.cc == "prebuilt" else build.cc_version or build.cc


def _common_flags(builds: Sequence[tuple[Row, BuildInfo]]) -> list[str]:
    """Returns the flags that every build starts with.

    Only a common prefix counts, since a later flag can undo an earlier one.
    """
    columns = zip(*(build.flags for _, build in builds), strict=False)
    return [same[0] for same in itertools.takewhile(lambda each: len(set(each)) == 1, columns)]


def _over(speedup: Speedup, builds: Iterable[tuple[Row, BuildInfo]]) -> str:
    """Returns the sentence that names the reference and its version.

    Earlier releases stored that version only if the reference had cells of its own.
    """
    own = (versions_in(build) for row, build in builds if row.impl == speedup.reference)
    version = speedup.reference_version or next(own, "") or "version not recorded"
    return f"Speed is over {speedup.reference} ({version}), so above 1 is faster."


def _setting(part: Summary) -> Iterator[str]:
    """Yields the caption's sentences on what the builds have in common."""
    builds = _builds(part)
    speeds = (row.speed(bits) for row in part.rows for bits in part.sizes)
    speedups = (Speed.of(cell).speedup for cell in speeds if cell)
    yield from dict.fromkeys(_over(each, builds) for each in speedups if each)
    if compilers := dict.fromkeys(_compiler(build) for _, build in builds):
        yield f"Built by {' or '.join(compilers)}."
    if common := _common_flags(builds):
        yield f"Every build has the flags {' '.join(common)}."
    if libraries := dict.fromkeys(filter(None, (versions_in(build) for _, build in builds))):
        yield f"Libraries: {'; '.join(libraries)}."


def _builds_table(part: Summary, host: str) -> tuple[Table, str]:
    builds = _builds(part)
    common = _common_flags(builds)
    rows: list[list[Span]] = []
    for row, build in builds:
        flags = " ".join(build.flags[len(common) :])
        rows.append([row.label, _compiler(build), flags, build.kernel or "", versions_in(build)])
    before = f" The flags listed come after {' '.join(common)}." if common else ""
    table = Table(words("Implementation", "Compiler", "Flags", "Kernels", "Libraries"), rows)
    return table, f"{host}How each timed build was made.{before}"


def tables(summary: Summary) -> Iterator[tuple[str, Table, str]]:
    """Yields the name, the table and the caption of the speeds and the builds of each host."""
    for host, part in summary.timed_parts():
        cpu = "" if host else f", on {summary.results.host.cpu}"
        title = f"{host}{timer.unit_of(part.results)} per exponentiation{cpu}."
        caption = [title, *_setting(part), _READING, *remarks(part)]
        yield "speed", _speeds(summary, part), " ".join(caption)
        yield "speed-builds", *_builds_table(part, host)
