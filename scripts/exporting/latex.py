"""Tables as LaTeX that needs only booktabs, with any engine and font encoding."""

import math
import operator
import re
import unicodedata
from collections.abc import Iterator, Sequence

from ctexp.harness.display.document import Column, Divider, Span, Table

# Widths for a page of two columns, as a number of digits in \footnotesize.
_COLUMN, _PAGE, _GAP, _NARROWEST = 54, 118, 2, 12
_LONG = 18  # a word that is longer may be broken
_LINES = 44  # in one float
_MAX_CHARACTERS = 400

_LETTERS = {"ß": "ss", "ø": "o", "Ø": "O", "æ": "ae", "Æ": "AE", "œ": "oe", "ł": "l", "Ł": "L"}
# The usual commands for some of these need fonts that a minimal TeX lacks.
_SYMBOLS = {
    **{char: f"\\{char}" for char in "#%&_{}"},
    **{char: f"{{{char}}}" for char in "[]*"},  # which \\ would read as its arguments
    **{char: f"\\texttt{{\\char{ord(char)}}}" for char in '"~^$'},
    **{char: f"${char}$" for char in "<>|"},
    "\\": r"$\backslash$",
    "`": r"\`{}",
    "×": r"$\times$",
    "±": r"$\pm$",
    "−": "$-$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "≈": r"$\approx$",
    "→": r"$\rightarrow$",
    "†": r"$\dagger$",
    "·": r"$\cdot$",
    "²": "$^2$",
    "³": "$^3$",
    "–": r"\textendash{}",
    "—": r"\textemdash{}",
    "…": r"\dots{}",
    "\u2019": "{'}",
    **{char: f"{{\\{name}}}" for char, name in _LETTERS.items()},
    **{
        char: f"$\\{unicodedata.name(char).split()[-1].lower().replace('lamda', 'lambda')}$"
        for char in "αβγδεζηθικλμνξπρστυφχψω"
    },
}
_MARKS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_ACCENTS = dict(zip(_MARKS, "`'^~=u.\"rHvc", strict=True))
_LIGATURES = {"--", "''", ",,"}


def code_point(char: str) -> str:
    return f"[U+{ord(char):04X}]"


def _character(char: str) -> str:
    if char in _SYMBOLS:
        return _SYMBOLS[char]
    if char.isspace():
        return " "
    if char.isascii() and char.isprintable():
        return char
    letter, *marks = list(unicodedata.normalize("NFD", char))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    return f"{{{code_point(char)}}}"


def escaped(text: str, wraps: bool = False) -> str:
    """Returns the text as LaTeX. A character that TeX's standard fonts lack becomes [U+XXXX].

    With `wraps`, a line may also end inside a long word.
    """
    parts = []
    for word in re.split("( )", unicodedata.normalize("NFC", text)):
        joint = r"\hskip0pt plus 0.2pt\penalty200{}" if wraps and _length(word) > _LONG else ""
        ends = ("{}" * (word[at : at + 2] in _LIGATURES) for at in range(len(word)))
        parts.append(joint.join(map(operator.add, map(_character, word), ends)))
    return "".join(parts)


def _length(text: str) -> int:
    """Estimates the width of the text, as a number of digits."""

    def share(char: str) -> float:
        if _character(char) == f"{{{code_point(char)}}}":
            return 10
        if char in " fijlrst.,:;-()[]":
            return 0.65
        return 1.5 if char.isupper() or char in "mw%&#×" else 1.1

    return math.ceil(sum(map(share, text)))


def _text(span: Span) -> str:
    text = span if isinstance(span, str) else span.text
    return text if len(text) <= _MAX_CHARACTERS else f"{text[:_MAX_CHARACTERS]}…"


def _narrowest(column: Column, whole: int) -> int:
    """Returns the width of a heading once it is wrapped. Only long words can be broken."""
    unbroken = (_length(word) for word in f"{column.heading} {column.unit}".split())
    return max([min(whole, _NARROWEST), *(each for each in unbroken if each <= _LONG)])


def _widths(table: Table) -> list[int]:
    """Returns the width of each column.

    If the table is wider than the page, the headings are wrapped first, and then the widest
    columns. Numbers are never wrapped.
    """
    rows = [row for row in table.rows if not isinstance(row, Divider)]
    headings = [max(1, _length(each.heading), _length(each.unit)) for each in table.columns]
    bodies = [max((_length(_text(r[at])) for r in rows), default=0) for at in range(len(headings))]
    widths = list(map(max, headings, bodies))
    wrapped = list(map(_narrowest, table.columns, headings))
    for limit in range(max(widths), _NARROWEST - 1, -1):
        if _span(widths) <= _PAGE:
            break
        widths = [
            max(heading, body if column.numbers else min(body, limit))
            for column, heading, body in zip(table.columns, wrapped, bodies, strict=True)
        ]
    return widths


def _span(widths: Sequence[int]) -> int:
    return sum(widths) + _GAP * (len(widths) - 1)


def _line(table: Table, texts: Sequence[str], widths: Sequence[int]) -> str:
    def entry(column: Column, text: str, width: int) -> str:
        if _length(text) <= width:
            return escaped(text)
        side = r"\raggedleft" if column.numbers else r"\raggedright"
        lines = f"{side}\\strut {escaped(text, wraps=True)}\\strut"
        return f"\\parbox[t]{{{width / 2:g}em}}{{{lines}}}"

    return " & ".join(map(entry, table.columns, texts, widths)) + r" \\"


def _bodies(table: Table, widths: Sequence[int], caption: str) -> Iterator[list[str]]:
    """Yields the table's lines a page at a time. A group that continues repeats its heading."""
    body: list[str] = []
    group: list[str] = []
    height = min(_length(caption) // _PAGE, _LINES // 2)
    for row in table.rows:
        if height >= _LINES - 3 * isinstance(row, Divider):
            yield body
            body, height = [] if isinstance(row, Divider) else [*group], 0
        if isinstance(row, Divider):
            group = [
                f"\\multicolumn{{{len(widths)}}}{{@{{}}l}}{{\\bfseries {escaped(row.text)}}} \\\\"
            ]
            body += [r"\addlinespace"] * bool(body) + group
            height += 2
        else:
            texts = list(map(_text, row))
            body.append(_line(table, texts, widths))
            height += (
                max(math.ceil(_length(t) / w) for t, w in zip(texts, widths, strict=True)) or 1
            )
    yield body


def table_floats(table: Table, label: str, caption: str) -> str:
    widths = _widths(table)
    kind = "table" if _span(widths) <= _COLUMN else "table*"
    size = r"\footnotesize" if _span(widths) <= _PAGE else r"\scriptsize"
    columns = "".join("r" if column.numbers else "l" for column in table.columns)
    headings = [[c.heading for c in table.columns], [c.unit for c in table.columns]]
    lines = []
    for part, body in enumerate(_bodies(table, widths, caption), 1):
        lines += [
            f"\\begin{{{kind}}}[tp]",
            f"\\centering{size}\\setlength{{\\tabcolsep}}{{4pt}}",
            f"\\caption{{{escaped(caption, wraps=True) if part == 1 else 'Continued.'}}}",
            f"\\label{{tab:{label}{f'-{part}' * (part > 1)}}}",
            r"\smallskip",
            f"\\begin{{tabular}}{{@{{}}{columns}@{{}}}}",
            r"\toprule",
            *(_line(table, texts, widths) for texts in headings if any(texts)),
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}",
            f"\\end{{{kind}}}",
        ]
    return "\n".join([*lines, ""])


def document(tables: Sequence[str], figures: Sequence[tuple[str, str]]) -> str:
    """Returns a document that shows all tables and figures. A figure is a name and a caption."""
    parts = [
        f"\\begin{{figure}}[tp]\\centering\\includegraphics{{{name}.pdf}}\n"
        f"\\caption{{{escaped(caption, wraps=True)}}}\\label{{fig:{name}}}\\end{{figure}}"
        for name, caption in figures
    ]
    parts += [f"\\input{{{name}}}" for name in tables]
    lines = [
        r"\documentclass[twocolumn]{article}",
        r"\usepackage[textwidth=7in,textheight=9.25in,columnsep=0.33in]{geometry}",
        r"\usepackage{booktabs,graphicx}",
        r"\begin{document}\sloppy",
        r"\noindent Tables and figures of \texttt{ctexp export}.",
    ]
    for count, part in enumerate(parts, 1):  # LaTeX holds only so many floats at once.
        lines += [part, r"\clearpage"] if count % 12 == 0 else [part]
    return "\n".join([*lines, r"\end{document}", ""])
