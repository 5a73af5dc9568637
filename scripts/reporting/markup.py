"""Writes the parts of a document as HTML and as Markdown. Users' text stays text in both."""

import re
from collections.abc import Iterable, Sequence

from markupsafe import Markup

from ctexp.harness.display.chart import Chart
from ctexp.harness.display.document import (
    Badge,
    Choice,
    Column,
    Divider,
    Figure,
    Fold,
    Gallery,
    Item,
    Link,
    Listing,
    Paragraph,
    Part,
    Section,
    Span,
    Styled,
    Swatch,
    Table,
)
from ctexp.harness.display.text import anchor_for, printable
from ctexp.scripts.reporting import svg
from ctexp.scripts.reporting.tags import html_text, tag

_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|~&$#!@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)")


def _lines(pieces: Iterable[Markup]) -> Markup:
    return Markup("\n").join(pieces)


def _html_span(span: Span) -> Markup:
    match span:
        case Styled(text, style):
            return tag(style, text)
        case Link(text, anchor, hint):
            return tag("a", text, {"href": f"#{anchor}", "title": hint})
        case Swatch(text, colour):
            return tag("kbd", text, {"style": f"border-color:{colour}"})
        case Badge(state, text):
            return tag("span", text, {"class": f"tag {state}"})
    return html_text(span)


def _html_spans(spans: Sequence[Span]) -> Markup:
    return Markup().join(map(_html_span, spans))


def _heading(column: Column) -> str:
    return ", ".join(filter(None, (column.heading, column.unit)))


def _html_row(columns: Sequence[Column], row: Sequence[Span] | Divider) -> Markup:
    """Returns a row. Each entry carries its column's heading, which a narrow page shows."""
    if isinstance(row, Divider):
        return tag("tr", tag("th", row.text, {"class": "skipped", "colspan": len(columns)}))
    entries = [tag("th", _html_span(row[0]))]
    for column, entry in zip(columns[1:], row[1:], strict=True):
        if isinstance(entry, Badge):
            content, style = html_text(entry.text), str(entry.state)
        else:
            content, style = _html_span(entry), "number" * column.numbers
        entries.append(tag("td", content, {"class": style, "data-of": _heading(column)}))
    return tag("tr", Markup().join(entries))


def _html_heading(column: Column) -> Markup:
    unit = tag("small", column.unit) if column.unit else ""
    return tag("th", html_text(column.heading) + unit, {"class": column.numbers and "number"})


def _figure(figure: Figure) -> Markup:
    def shown(piece: Chart | Paragraph) -> Markup:
        return svg.inline(piece, figure.description) if isinstance(piece, Chart) else html(piece)

    pieces = list(map(shown, figure.pieces()))
    pieces += [tag("figcaption", figure.reading)] if figure.reading else []
    return tag("figure", _lines(pieces), {"aria-label": figure.description})


def _choice(choice: Choice) -> Markup:
    """Returns tabs that need no script: each has an anchor, and CSS shows the one in the URL."""
    anchors = {label: anchor_for(choice.name, label.replace(" ", "-")) for label in choice.options}
    panels = []
    for label, parts in choice.options.items():
        tabs = [
            tag("a", other, {"href": f"#{anchor}", "aria-current": other == label and "true"})
            for other, anchor in anchors.items()
        ]
        titles = (tag("h3", part.title) for part in parts if isinstance(part, Table))
        inside = _lines([tag("nav", _lines(tabs)), *titles, *map(html, parts)])
        attributes = {"id": anchors[label], "class": label == choice.default and "default"}
        panels.append(tag("div", inside, attributes))
    return tag("div", _lines(panels), {"class": "choice"})


def html(part: Part | Section) -> Markup:
    match part:
        case Section(anchor, title, parts):
            return _lines([tag("h2", title, {"id": anchor}), *map(html, parts)])
        case Paragraph(spans):
            return tag("p", _html_spans(spans))
        case Listing(text):
            return tag("pre", text)
        case Table(columns, rows):
            head = tag("thead", tag("tr", Markup().join(map(_html_heading, columns))))
            body = tag("tbody", _lines(_html_row(columns, row) for row in rows))
            return tag("div", tag("table", head + body), {"class": "scroll"})
        case Figure():
            return _figure(part)
        case Gallery(figures):
            return tag("div", _lines(map(_figure, figures)), {"class": "plots"})
        case Fold(heading, parts):
            inside = _lines([tag("summary", _html_spans(heading)), *map(html, parts)])
            return tag("details", inside, {"open": part.open and "open", "id": part.anchor})
        case Item(parts, anchor):
            return tag("div", _lines(map(html, parts)), {"class": "item", "id": anchor})
        case Choice():
            return _choice(part)


def _escaped(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", re.sub(r"\s+", " ", printable(text)))


def markdown_text(value: object) -> str:
    return value if isinstance(value, Markup) else _escaped(str(value)).strip()


def markdown_code(value: str) -> Markup:
    text = " ".join(printable(value).splitlines())
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return Markup(f"{fence} {text} {fence}" if "`" in text else f"`{text}`")


def _markdown_span(span: Span) -> str:
    match span:
        case Styled(text, "code"):
            return str(markdown_code(text))
        case Styled(text, "strong"):
            return f"**{markdown_text(text)}**"
    return _escaped(span if isinstance(span, str) else span.text)


def _markdown_table(table: Table) -> str:
    headings = list(map(_heading, table.columns))
    lines = [map(_escaped, headings), ("---:" if c.numbers else "---" for c in table.columns)]
    for row in table.rows:
        if isinstance(row, Divider):
            row = [Styled(row.text, "strong"), *[""] * (len(headings) - 1)]
        # A bar ends an entry even inside code.
        lines.append(re.sub(r"(?<!\\)\|", r"\\|", _markdown_span(entry)).strip() for entry in row)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def markdown(part: Part | Section) -> Markup:
    """Returns the part as Markdown, or nothing if Markdown cannot show it, as with a figure.

    A section is dropped whole if only the paragraphs around such a part would remain.
    """
    match part:
        case Section(_, title, parts):
            shown = [(each, text) for each in parts if (text := markdown(each))]
            omitted = len(shown) < len(parts)
            if omitted and all(isinstance(each, Paragraph) for each, _ in shown):
                return Markup()
            return Markup("\n\n".join([f"## {markdown_text(title)}", *(text for _, text in shown)]))
        case Paragraph(spans):
            return Markup("".join(map(_markdown_span, spans)).strip())
        case Table():
            return Markup(_markdown_table(part))
        case Listing(text):
            return markdown_code(text)
        case Item(parts):
            return Markup("\n\n").join(filter(None, map(markdown, parts)))
        case Choice(_, options, default):
            parts = options[default]
            titles = (
                f"**{markdown_text(each.title)}**" for each in parts if isinstance(each, Table)
            )
            return Markup("\n\n".join([*titles, *map(markdown, parts)]))
        case Fold(instead=Paragraph() as instead):
            return Markup(f"- {markdown(instead)}")
    return Markup()
