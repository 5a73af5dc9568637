"""CSV in which text stays text when a spreadsheet opens it."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator

import pandas as pd

from ctexp.harness.display.text import printable
from ctexp.scripts.exporting.tidy import SAMPLES, Values

ENCODING = "utf-8-sig"  # Without a byte order mark, Excel assumes the system's code page.

_MONTH = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?"
    "|nov(ember)?|dec(ember)?"
)
# What a spreadsheet would not keep as text: a formula, a leading apostrophe, an error value, a
# truth value, a missing value, a number or a date.
_NOT_TEXT = re.compile(
    r"[=+\-@'#].*|true|false|nan?|n/a|null|inf"
    rf"|(?=.*\d)([\d\s.,:/%$€£()+-]|(?<=\d)[et](?=[\d+-])|[ap]m\b|{_MONTH})+",
    re.IGNORECASE | re.DOTALL,
)


def guarded(text: str) -> str:
    """Returns the text, with an apostrophe in front if a spreadsheet would misread it."""
    text = printable(text)
    return f"'{text}" if _NOT_TEXT.fullmatch(unicodedata.normalize("NFKC", text).strip()) else text


def _line(values: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(guarded(v) if isinstance(v, str) else v for v in values)
    return line.getvalue()


def lines(frame: pd.DataFrame) -> Iterator[str]:
    yield _line(frame.columns)
    for row in frame.astype(object).itertuples(index=False):
        yield _line(None if pd.isna(value) else value for value in row)


def sample_lines(parts: Iterable[tuple[Values, pd.DataFrame]]) -> Iterator[str]:
    """Yields the text of samples.csv.

    It may have millions of rows, so the columns that a file's rows share are formatted only once.
    """
    yield _line(SAMPLES)
    for shared, raw in parts:
        start = _line(shared.values()).removesuffix("\r\n")
        rows = raw.to_csv(index=False, header=False).splitlines()
        yield "".join(f"{start},{row}\r\n" for row in rows)
