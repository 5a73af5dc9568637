"""Reads timing samples in the layouts of several tools. A file's first rows decide which it is."""

import csv
import dataclasses
import gzip
import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctexp.harness.display.text import some
from ctexp.harness.errors import InputError
from ctexp.harness.files import require_file
from ctexp.leakage.dudect.sequential import Floats
from ctexp.leakage.dudect.sheet import (
    ENOUGH_TO_TELL,
    Header,
    decimal_mark,
    open_text,
    read_rows,
    split,
    times_in,
)

MAX_FILE_BYTES = 1 << 30
MAX_CLASSES = 1024

_HEAD_CHARACTERS = 1 << 18
_HEAD_LINES = 100
_SEPARATORS = (";", "\t", ",", "|")
_NUMBER = re.compile(r"[-+]?[\d.,\s]*\d(?:[eE][-+]?\d+)?")  # `times_in` is stricter
_LABEL_VALUES = 16
_EXPECTED = "columns named class and ticks, or one named column of times for each class"
_BENCHER = ("benchname", "class", "runtime")


@dataclass(frozen=True)
class Series:
    """Samples in the order of measurement. `labels` index `names`."""

    names: list[str]
    labels: NDArray[np.int16]
    ticks: Floats


@dataclass(frozen=True)
class Columns:
    """tlsfuzzer's layout: each row has one time for each class, taken in an order of its own."""

    times: dict[str, Floats]


@dataclass(frozen=True)
class Blocks:
    """tlsfuzzer's long format: the samples of one block were taken close together."""

    series: Series
    blocks: NDArray[np.intp]  # of each sample, counted from 0


@dataclass(frozen=True)
class Benchmarks:
    """dudect-bencher's layout, which does not keep the order of measurement."""

    times: dict[str, tuple[Floats, Floats]]  # of the classes Left and Right, by benchmark


Recording = Series | Columns | Blocks | Benchmarks
Reader = Callable[[Path, Header], Recording]


def _labels(
    path: Path, header: Header, column: "pd.Series[Any]", what: str
) -> tuple[list[str], NDArray[np.int16]]:
    """Returns the names in a column, sorted, and each row's index among them."""
    if column.isna().any():
        line = header.line_of(column, column.isna().to_numpy())
        raise InputError(f"{path}, line {line}: the {what} is empty.")
    codes, values = pd.factorize(column)
    spelled = [re.sub(r"^(\d+)[.,]0+$", r"\1", str(value).strip()).lower() for value in values]
    if len(names := sorted(set(spelled))) > MAX_CLASSES:
        raise InputError(f"{path} has over {MAX_CLASSES:,} different values for the {what}.")
    return names, np.array([names.index(name) for name in spelled], np.int16)[codes]


def _series(path: Path, header: Header, rows: pd.DataFrame) -> Series:
    names, labels = _labels(path, header, rows[header.position("class")], "class")
    if len(names) < 2:
        raise InputError(f"{path} needs 2 to {MAX_CLASSES} classes, and has {len(names)}.")
    return Series(names, labels, times_in(path, header, rows[header.position("ticks")], "ticks"))


def _as_series(path: Path, header: Header) -> Series:
    rows = read_rows(path, header, 1)
    series = _series(path, header, rows)
    counts = np.bincount(series.labels)
    if counts.min() == 1 and counts.max() >= ENOUGH_TO_TELL:
        line = header.line_of(rows, series.labels == counts.argmin())
        stray = series.names[counts.argmin()][:40]
        raise InputError(
            f'{path}, line {line} is the only row of class "{stray}". If it is a total, remove it.'
        )
    return series


def _as_blocks(path: Path, header: Header) -> Blocks:
    """As in tlsfuzzer, a block ends where the number in the first column changes."""
    rows = read_rows(path, header, 1)
    numbers = pd.to_numeric(rows[0], errors="coerce").to_numpy(np.float64)
    if (bad := ~np.isfinite(numbers)).any():
        line = header.line_of(rows, bad)
        raise InputError(f"{path}, line {line} does not start with the number of a block.")
    return Blocks(_series(path, header, rows), np.cumsum(np.diff(numbers, prepend=numbers[0]) != 0))


def _as_benchmarks(path: Path, header: Header) -> Benchmarks:
    """dudect-bencher writes Left and Right in turn. Up to release 0.7 it calls both class 0."""
    rows = read_rows(path, header, 1)
    names, benchmarks = _labels(path, header, rows[header.position("benchname")], "benchname")
    sides, labels = _labels(path, header, rows[header.position("class")], "class")
    if sides not in (["0"], ["0", "1"]):
        raise InputError(f"{path} needs the classes 0 and 1, and has {some(sides, 5) or 'none'}.")
    ticks, times = times_in(path, header, rows[header.position("runtime")], "runtime"), {}
    for index, name in enumerate(names):
        own = benchmarks == index
        is_right = labels[own] == 1 if len(sides) == 2 else np.arange(own.sum()) % 2 == 1
        if 2 * is_right.sum() != len(is_right):
            raise InputError(
                f"{path}: {name} has unequal numbers of its two classes, so a row may be missing."
            )
        times[name] = ticks[own][~is_right], ticks[own][is_right]
    return Benchmarks(times)


def _as_columns(path: Path, header: Header) -> Columns:
    """Reads one column of times for each class.

    A file that only looks like this layout is refused, since it would be judged a gross leak.
    """
    named = {name: index for index, name in enumerate(header.names) if name}
    half_named = header.position("class") is not None or header.position("ticks") is not None
    if half_named or len(named) != sum(map(bool, header.names)) or len(named) > MAX_CLASSES:
        raise InputError(f"{path} needs {_EXPECTED}, and has {', '.join(header.names)[:200]}.")
    rows = read_rows(path, header, len(named))
    times = {name: times_in(path, header, rows[index], name) for name, index in named.items()}
    medians = {name: float(np.median(values[:10_000])) or 1e-300 for name, values in times.items()}
    for name, values in times.items():
        # Sizes and labels take a few values, far from the times beside them.
        few = len(np.unique(values[:10_000])) <= min(_LABEL_VALUES, len(values) // 4)
        apart = not any(0.5 <= medians[name] / m <= 2 for o, m in medians.items() if o != name)
        if few and apart:
            raise InputError(
                f"{path}: column {name} holds labels, not times. It needs {_EXPECTED}."
            )
    return Columns(times)


def _named(path: Path, lines: Sequence[str]) -> tuple[Header, Reader] | None:
    """Finds a row whose column names announce a layout, and returns it with its reader."""
    layouts: dict[tuple[str, ...], Reader] = {
        ("class", "ticks"): _as_series,
        _BENCHER: _as_benchmarks,
    }
    for number, line in enumerate(lines, 1):
        for separator in _SEPARATORS:
            header = Header(number, separator, split(line, separator))
            lower = [name.lower() for name in header.names]
            for names in (names for names in layouts if set(names) <= set(lower)):
                if max(map(lower.count, names)) > 1:
                    raise InputError(f"{path} has more than one column named {' or '.join(names)}.")
                return header, layouts[names]
    return None


def _shape(row: Header) -> str:
    """Returns a letter for each field: n for a number, t for text, or a space if it is empty."""
    return "".join("n" if _NUMBER.fullmatch(it) else "t" if it else " " for it in row.names)


def _above(first: Header, rows: Sequence[Header], *names: str) -> Header:
    """Makes up a header for the rows from `first` on. Columns beyond `names` are ignored."""
    unnamed = [""] * (max(len(row.names) for row in rows) - len(names))
    return Header(first.line - 1, first.separator, [*names, *unnamed])


def _shaped(rows: Sequence[Header]) -> tuple[Header, Reader] | None:
    """Recognises the layouts that need no header: RTLF's, and tlsfuzzer's long format.

    The data starts at the first row that resembles the rest, even in part. A damaged first row is
    thus reported, and not skipped as a title.
    """

    def like(shape: str) -> list[Header]:
        found = [row for row in rows if _shape(row).rstrip("t ") == shape]
        return found if 2 * len(found) >= len(rows) else []

    if timed := like("tn"):
        labels = {row.names[0] for row in timed}
        first = next(row for row in rows if row.names[0] in labels)
        return _above(first, timed, "class", "ticks"), _as_series
    triples = like("nnn")
    blocks = pd.to_numeric(pd.Series([row.names[0] for row in triples]), errors="coerce")
    if blocks.is_monotonic_increasing and 1 < blocks.nunique() < len(blocks):
        first = next(row for row in rows if _shape(row).count("n") > 1)
        return _above(first, triples, "block", "class", "ticks"), _as_blocks
    return None


def _is_data(row: Header) -> bool:
    return _shape(row).count("n") >= _shape(row).count("t")


def _layout(path: Path, lines: Sequence[str]) -> tuple[Header, Reader]:
    """Returns the header and the reader for a file that starts with these lines.

    If no other layout fits, the last row of text above the numbers is taken to name a class in each
    column.
    """
    separator = next((s for s in _SEPARATORS if sum(s in line for line in lines[-5:]) > 2), ",")
    rows = [Header(n, separator, split(line, separator)) for n, line in enumerate(lines, 1)]
    rows = [row for row in rows if len(row.names) > 1 and any(row.names)]
    if found := _named(path, lines) or _shaped(rows):
        return found
    rows = [row for row in rows if sum(map(bool, row.names)) > 1]
    for index, row in enumerate(rows):
        filled = [name for name in row.names if name]
        # Classes may be numbered 0, 1, ... in place of names.
        numbered = filled == [str(i) for i in range(len(filled))]
        if index == 0 and numbered:
            return row, _as_columns
        if index and _is_data(row) and not _is_data(rows[index - 1]):
            return rows[index - 1], _as_columns
    raise InputError(
        f"{path} has no header row with {_EXPECTED}. Nor are its rows a label and a time, or a"
        " block, a class and a time in the order of the blocks."
    )


def read_samples(path: Path) -> Recording:
    require_file(path, MAX_FILE_BYTES)
    try:
        with open_text(path) as file:
            lines = file.read(_HEAD_CHARACTERS).split("\n")
        header, read = _layout(path, lines[:_HEAD_LINES])
        ticks = header.position("runtime" if read is _as_benchmarks else "ticks")
        timed = list(range(len(header.names))) if ticks is None else [ticks]
        decimal = decimal_mark(path, header, lines, timed)
        return read(path, dataclasses.replace(header, decimal=decimal))
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is not UTF-8 text. Save it as UTF-8, or add .gz to its name if it is gzipped."
        ) from None
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(f"{path} is not a whole gzip file: {error}.") from None
    except (csv.Error, pd.errors.ParserError, pd.errors.EmptyDataError) as error:
        raise InputError(f"{path} is not a table of samples: {str(error).strip()}.") from None
