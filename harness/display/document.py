"""What a report is made of, whatever shows it. All strings are plain text."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from ctexp.harness.display.chart import Chart
from ctexp.harness.terms import State


@dataclass(frozen=True)
class Styled:
    text: str
    style: Literal["strong", "code", "small"]


@dataclass(frozen=True)
class Link:
    """A link to a place in the HTML page. In other formats it is plain text."""

    text: str
    anchor: str
    hint: str = ""


@dataclass(frozen=True)
class Swatch:
    """A letter or a word on a colour that a key explains."""

    text: str
    colour: str


@dataclass(frozen=True)
class Badge:
    """A verdict in words, in the colour of its state."""

    state: State
    text: str


Span = str | Styled | Link | Swatch | Badge


@dataclass(frozen=True)
class Column:
    heading: str
    unit: str = ""
    numbers: bool = False  # If so, they are aligned to the right.


def words(*headings: str) -> list[Column]:
    return [Column(heading) for heading in headings]


def numbers(*headings: str) -> list[Column]:
    return [Column(heading, numbers=True) for heading in headings]


@dataclass(frozen=True)
class Divider:
    """A row that is a heading for the rows below it."""

    text: str


@dataclass(frozen=True)
class Table:
    """The first entry of a row names it."""

    columns: Sequence[Column]
    rows: Sequence[Sequence[Span] | Divider]
    title: str = ""  # for the terminal, where no heading stands above it
    one_line: Sequence[Span] = ()  # if given, the terminal prints this in place of the table

    def __post_init__(self) -> None:
        for row in self.rows:
            if not isinstance(row, Divider) and len(row) != len(self.columns):
                raise ValueError(f"A table of {len(self.columns)} columns has the row {row}.")


@dataclass(frozen=True)
class Paragraph:
    spans: Sequence[Span]


@dataclass(frozen=True)
class Listing:
    """Source code or a command, on lines of its own."""

    text: str


@dataclass(frozen=True)
class Figure:
    description: str
    pieces: Callable[[], Sequence[Chart | Paragraph]]  # computed only if a page shows the figure
    reading: str = ""  # how to read it


def charted(description: str, chart: Callable[[], Chart], reading: str) -> Figure:
    return Figure(description, lambda: [chart()], reading)


@dataclass(frozen=True)
class Gallery:
    """Small figures side by side."""

    figures: Sequence[Figure]


@dataclass(frozen=True)
class Fold:
    """Detail that only the HTML page has. Markdown shows `instead`."""

    heading: Sequence[Span]
    parts: Sequence["Part"]
    open: bool = False
    instead: Paragraph | None = None
    anchor: str = ""


@dataclass(frozen=True)
class Item:
    """Parts that belong together, such as one finding."""

    parts: Sequence["Part"]
    anchor: str = ""


@dataclass(frozen=True)
class Choice:
    """Several versions, of which a reader of the HTML page picks one.

    Other formats show only the default.
    """

    name: str
    options: Mapping[str, Sequence["Part"]]  # by their labels
    default: str


Part = Paragraph | Listing | Table | Figure | Gallery | Fold | Item | Choice


@dataclass(frozen=True)
class Section:
    """A section of a report.

    The terminal shows only its tables that have a title. Markdown shows all but its figures and
    folds.
    """

    anchor: str
    title: str
    parts: Sequence[Part]
    place: Literal["before ranking", "before findings", "after findings"] = "before findings"


def labelled(label: str, *spans: Span) -> Paragraph:
    return Paragraph([Styled(f"{label}:", "strong"), " ", *spans])


def text_of(spans: Sequence[Span]) -> str:
    return "".join(span if isinstance(span, str) else span.text for span in spans)


def lines_of(part: Part) -> list[str]:
    """Returns a paragraph, listing or item as plain lines. An item indents all but its first."""
    match part:
        case Paragraph(spans):
            return [text_of(spans).strip()]
        case Listing(text):
            return [f"  {text}"]
        case Item(parts):
            first, *rest = (line for each in parts for line in lines_of(each))
            return [first, *(f"  {line}" for line in rest)]
    return []
