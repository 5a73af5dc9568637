"""Reads the statements on a line of source, in a form that survives reformatting and renaming.

This is not a full parser. Where it misses a declaration or the end of a statement, a harmless edit
is taken for a change. That is the safe mistake.
"""

import functools
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ctexp.harness.cache import stamp
from ctexp.leakage.tokens import NESTING, Token, as_text, split, tokenise

_ASSEMBLY = (".s", ".S", ".asm")
_MAX_FILE_BYTES = 2 << 20  # A larger source is generated, and would take many seconds to read.
_MAX_TOKENS = 300  # of the statements on one line
_LOOPS = {"for", "while", "do"}
_LOOPS_BY_SUFFIX = {".rs": {"for", "while", "loop"}, ".go": {"for"}}
_KEYWORDS = {"if", "else", "switch", "case", "match", "return", "goto", "sizeof", "throw", "delete"}
# None of them starts a declaration.
_KEYWORDS |= {*_LOOPS, "extern", "use", "using", "defer", "go"}
_MEMBER_OF = (".", "->", "::")
_BRACKETED = re.compile(r"[(\[][^()\[\]]*[)\]]")
# These match tokens with a space between each two, in which `@` stands for anything in brackets.
_DECLARATION = re.compile(r"(?:_?[aA]lignas @ )?\w+ (?:(?:\w+|[*&<>]|::) )*(\w+) (?:[=@,;]|: |$)")
_GO_OR_RUST_NAME = re.compile(r"(?:var|for) (\w+) \w|(?:for )?(\w+) (?:, \w+ )*:=")
_FURTHER_NAME = re.compile(r", (?:\* )*(\w+) (?=[=@,;]|:=|$)")


class Code(NamedTuple):
    text: str
    shape: str  # a hash that survives changes to its function's layout and variable names
    loops: int  # how many loops enclose it in its function


@dataclass
class _Function:
    statements: list[list[Token]] = field(default_factory=list)  # its head is the first

    @functools.cached_property
    def _numbers(self) -> dict[str, str]:
        head, *body = self.statements
        names = [*_parameters(head), *(name for each in body for name in _declared(each))]
        return {name: f"${number}" for number, name in enumerate(dict.fromkeys(names))}

    def _anonymous(self, tokens: Sequence[Token]) -> list[str]:
        """Returns the tokens' texts, with each local variable replaced by a number such as `$0`."""
        texts = [token.text for token in tokens]
        return [
            text if before in _MEMBER_OF else self._numbers.get(text, text)
            for before, text in zip(["", *texts], texts, strict=False)
        ]

    @functools.cached_property
    def _digest(self) -> str:
        return _hash([self._anonymous(each) for each in self.statements])

    def shape(self, parts: Sequence[Sequence[Token]]) -> str:
        return _hash([self._digest, *map(self._anonymous, parts)])


class _Statement(NamedTuple):
    tokens: list[Token]
    function: _Function
    loops: int


def _hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:8]


def _parameters(head: Sequence[Token]) -> Iterator[str]:
    """Yields the names of a function's parameters.

    It yields the names of their types too, since no rule tells the two apart in every language.
    """
    depth = 0
    for token in head:
        depth += NESTING.get(token.text, 0)
        if depth and token.text.isidentifier():
            yield token.text


def _declared(statement: Sequence[Token]) -> list[str]:
    """Returns the names of the local variables that a statement declares."""
    text = "".join(f"{token.text} " for token in statement[:_MAX_TOKENS]).removeprefix("for ( ")
    while (shorter := _BRACKETED.sub("@", text)) != text:
        text = shorter
    if named := _GO_OR_RUST_NAME.match(text):
        return [named[1] or named[2], *_FURTHER_NAME.findall(text.partition(":=")[0] + ":=")]
    if text.partition(" ")[0] in _KEYWORDS or not (named := _DECLARATION.match(text)):
        return []
    return [named[1], *_FURTHER_NAME.findall(text.partition(";")[0])]


@functools.lru_cache(maxsize=64)
def _by_line(file: Path, _version: object) -> dict[int, list[_Statement]]:
    """Maps each line number to the statements that lie on that line, wholly or in part."""
    source = file.read_bytes().decode("utf-8-sig", errors="replace")
    lines: defaultdict[int, list[_Statement]] = defaultdict(list)
    blocks: list[tuple[_Function | None, int]] = []  # the open blocks, with their depth in loops
    loop_words = _LOOPS_BY_SUFFIX.get(file.suffix, _LOOPS)
    for tokens, end in split(tokenise(source), is_go=file.suffix == ".go"):
        function, loops = blocks[-1] if blocks else (None, 0)
        if function is None and end == "{" and any(token.text == "(" for token in tokens):
            function = _Function()
        elif function is None and end == ";":  # such as a macro that defines functions
            function = _Function(statements=[[]])
        if function and tokens:
            loops += sum(token.text in loop_words for token in tokens)
            function.statements.append(tokens)
            for line in range(tokens[0].line, tokens[-1].line + 1):
                lines[line].append(_Statement(tokens, function, loops))
        if end == "{":
            blocks.append((function, loops))
        elif end == "}" and blocks:
            blocks.pop()
    return dict(lines)


def _calls(tokens: Sequence[Token]) -> Iterator[tuple[str, Sequence[Token]]]:
    """Yields the name and the tokens of each outermost call. The name is empty for a method."""
    start = 0
    while start + 1 < len(tokens):
        name, end = tokens[start].text, start + 1
        if tokens[end].text == "(" and name not in _KEYWORDS and re.match(r"[\w)\]>!]", name):
            depth = 1
            while depth and end + 1 < len(tokens):
                end += 1
                depth += NESTING.get(tokens[end].text, 0)
            is_method = start > 0 and tokens[start - 1].text in _MEMBER_OF
            yield "" if is_method else name, tokens[start : end + 1]
        start = end


def code_at(file: Path, line: int, callee: str) -> Code | None:
    """Returns the whole statements on a line, or None if they cannot be read.

    If their only call is of `callee`, the text is just that call.
    """
    if file.suffix in _ASSEMBLY or not file.is_file() or file.stat().st_size > _MAX_FILE_BYTES:
        return None
    statements = _by_line(file, stamp(file)).get(line)
    if not statements or sum(len(each.tokens) for each in statements) > _MAX_TOKENS:
        return None
    parts: list[Sequence[Token]] = [each.tokens for each in statements]
    calls = [(name, call, each.loops) for each in statements for name, call in _calls(each.tokens)]
    wanted = callee.partition("(")[0].rpartition("::")[2].rpartition(".")[2]
    own = [call for name, call, _ in calls if name and name == wanted]
    text = "; ".join(map(as_text, own if len(own) == len(calls) == 1 else parts))
    around = [loops for name, _, loops in calls if name == wanted]
    loops = max(around if own else (each.loops for each in statements))
    return Code(text, statements[0].function.shape(own or parts), loops)
