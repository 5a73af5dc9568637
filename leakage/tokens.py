"""Reads C, C++, Rust and Go as tokens, so that layout and comments do not count."""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?P<ignored> /\*.*?(?:\*/|\Z) | //[^\n]* | ^[ \t]*\#(?:\\\r?\n|[^\n])* | [^\S\n]+ | \n )
    | "(?:\\.|[^"\\])*"? | `[^`]*` | '(?:\\[^'\n]*|\\'|[^'\\\n])'
    | \w+ | -> | :: | := | \+\+ | -- | .""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_GO_LINE_END = re.compile(r"""[\w"'`)\]]$|^\+\+$|^--$""")
NESTING = {"(": 1, "[": 1, ")": -1, "]": -1}


class Token(NamedTuple):
    text: str
    line: int
    is_after_space: bool


def tokenise(source: str) -> Iterator[Token]:
    """Yields the tokens of a source, without its comments and preprocessor lines."""
    line, is_after_space = 1, False
    for match in _TOKEN.finditer(source):
        if not match["ignored"]:
            yield Token(match[0], line, is_after_space)
        line, is_after_space = line + match[0].count("\n"), bool(match["ignored"])


def as_text(tokens: Iterable[Token]) -> str:
    """Joins tokens into one line, with a single space wherever the source had a gap."""
    return "".join(" " * token.is_after_space + token.text for token in tokens).strip()


def split(tokens: Iterable[Token], is_go: bool = False) -> Iterator[tuple[list[Token], str]]:
    """Yields each statement, which may be empty, with the `;`, `{` or `}` that ends it.

    In Go the end of a line ends a statement, and a `;` only divides the head of a `for` or `if`.
    """
    statement: list[Token] = []
    depth = 0
    for token in tokens:
        is_on_next_line = bool(statement) and token.line > statement[-1].line
        if is_go and is_on_next_line and not depth and _GO_LINE_END.search(statement[-1].text):
            yield statement, ";"
            statement = []
        depth = max(depth + NESTING.get(token.text, 0), 0)
        if not depth and (token.text in ("{", "}") or (token.text == ";" and not is_go)):
            yield statement, token.text
            statement = []
        else:
            if token.text in (")", "]") and statement and statement[-1].text == ",":
                statement.pop()  # Formatters add it when they put each argument on a line.
            statement.append(token)
    yield statement, ""


@functools.lru_cache(maxsize=8192)
def _statements(code: str) -> list[tuple[str, ...]]:
    return [tuple(token.text for token in each) for each, _ in split(tokenise(code)) if each]


def _count(part: tuple[str, ...], statements: Sequence[tuple[str, ...]]) -> int:
    """Counts how often the tokens of `part` occur in the statements.

    A match must run to the end of its statement, unless it ends in `)` as a call does. It must not
    start at a member's name, so `f(x)` is not found in `a.f(x)`.
    """
    return sum(
        whole[start : start + len(part)] == part
        and (part[-1] == ")" or start + len(part) == len(whole))
        and (start == 0 or whole[start - 1] not in (".", "->", "::"))
        for whole in statements
        for start in range(len(whole))
    )


def is_part_of(code: str, whole: str) -> bool:
    """Says whether every statement of `code` occurs in `whole`, as after a line was split."""
    parts = Counter(_statements(code))
    if not parts:
        return code == whole
    return all(_count(part, _statements(whole)) >= times for part, times in parts.items())
