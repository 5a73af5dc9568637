"""The rows and numbers of a CSV file, as programs write it and as spreadsheets save it."""

import csv
import gzip
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctexp.harness.errors import InputError
from ctexp.leakage.dudect.sequential import Floats

MAX_SAMPLES = 20_000_000
ENOUGH_TO_TELL = 50
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,]\d{3})+")
_MAX_TIME = 1e18


@dataclass(frozen=True)
class Header:
    line: int  # counted from 1; in a file without a header, the line before the first row
    separator: str
    names: list[str]
    decimal: str = "."

    def position(self, name: str) -> int | None:
        lower = [each.lower() for each in self.names]
        return lower.index(name) if name in lower else None

    def line_of(self, rows: "pd.DataFrame | pd.Series[Any]", marked: NDArray[np.bool_]) -> int:
        """Returns the line in the file of the first marked row."""
        return self.line + 1 + int(rows.index[int(np.argmax(marked))])


def open_text(path: Path) -> IO[str]:
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding="utf-8-sig")
    return path.open(encoding="utf-8-sig")


def split(line: str, separator: str) -> list[str]:
    fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [field.strip() for field in fields]


def times_in(path: Path, header: Header, column: "pd.Series[Any]", name: str) -> Floats:
    def refuse(bad: NDArray[np.bool_], why: str) -> InputError:
        row = int(np.argmax(bad))
        value = "" if pd.isna(column.iloc[row]) else str(column.iloc[row])[:40]
        line = header.line_of(column, bad)
        return InputError(f'{path}, line {line}: "{value}" in column {name} {why}.')

    if pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(np.float64)
    else:
        text = column.astype(str).str.strip().str.replace(header.decimal, ".")
        values = pd.to_numeric(text, errors="coerce").to_numpy(np.float64)
    if not (valid := (values >= 0) & (values < _MAX_TIME)).all():
        raise refuse(~valid, "is not a time: a number from 0 to 1e18, without thousands separators")
    if len(values) >= ENOUGH_TO_TELL:
        rises, falls = (values[1:] > values[:-1]).any(), (values[1:] < values[:-1]).any()
        if rises != falls:
            raise InputError(
                f"{path}: column {name} is sorted. It needs durations in the order of measurement."
            )
        if 2 * np.count_nonzero(values) <= len(values) or not rises:
            raise InputError(
                f"{path}: most samples in column {name} have the same time, so it holds labels or"
                " the timer is too coarse."
            )
    return values


def decimal_mark(path: Path, header: Header, lines: list[str], columns: list[int]) -> str:
    """Returns the file's decimal mark, judged from its first rows.

    Commas and points also serve as thousands separators. In a file where they may be either, as
    when all times look like 1,234, it raises InputError.
    """
    rows = [split(line, header.separator) for line in lines[header.line : -1]]
    marked = [row[i] for row in rows for i in columns if i < len(row) and re.search("[.,]", row[i])]
    if header.separator == "," or not marked:
        return "."
    has_comma = any("," in value for value in marked)
    if (has_comma or header.separator == ";") and all(map(_GROUPED.fullmatch, marked)):
        raise InputError(
            f'{path}: "{marked[0]}" has a thousands separator or a decimal mark. Save the times'
            " without thousands separators, or with another number of decimals."
        )
    return "," if has_comma else "."


def read_rows(path: Path, header: Header, samples_per_row: int) -> pd.DataFrame:
    """Reads the rows that are not blank. Each keeps its index, from which its line follows."""
    width = len(header.names)
    limit = MAX_SAMPLES // samples_per_row
    # A column that mixes numbers and text draws a warning. `times_in` names the line.
    with open_text(path) as file, warnings.catch_warnings(action="ignore"):
        for _ in range(header.line):
            file.readline()
        rows: pd.DataFrame = pd.read_csv(
            file,
            sep=header.separator,
            header=None,
            decimal=header.decimal,
            names=range(width + 1),  # a filled extra column shows a row that is too long
            nrows=limit + 1,
            skip_blank_lines=False,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""],
            index_col=False,
        )
    if len(rows) > limit:
        raise InputError(f"{path} has more than the limit of {MAX_SAMPLES:,} samples.")
    for _, column in rows.select_dtypes(exclude="number").items():
        if runaway := [value for value in column.unique() if "\n" in str(value)]:
            line = header.line_of(rows, (column == runaway[0]).to_numpy())
            raise InputError(f"{path}, line {line} opens a quote that runs over later rows.")
    if (extra := rows[width].notna()).any():
        line = header.line_of(rows, extra.to_numpy())
        raise InputError(
            f"{path}, line {line} has more fields than the header. If its times have a decimal"
            " comma, separate the fields with semicolons."
        )
    blank = np.logical_and.reduce([rows[column].isna() for column in range(width)])
    return rows.loc[~blank] if blank.any() else rows
