"""Decides when two findings are the same site.

A site is a line together with the chain of calls that reaches it, since a helper that is harmless
on a result may not be harmless on a key. Within one run, a site is known by its `position`. Between
runs lines move, so it is known by its `fingerprint`, a hash of its text. Its `outline` lets `Edits`
recognise it even after that text was reformatted.
"""

import functools
import hashlib
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ctexp.harness.findings import Finding, Reached, Sites, Step
from ctexp.harness.frames import callers, is_ctexps, source_named
from ctexp.harness.results import Cell
from ctexp.harness.terms import ADDRESS_KINDS, Kind
from ctexp.leakage.statements import code_at
from ctexp.leakage.tokens import is_part_of

Outlines = dict[str, list[Step]]  # by fingerprint

_OFFSET = re.compile(r"\+0x[0-9a-f]+$")  # ends the name of a function in a stripped file
_COMMENT_OR_SPACE = re.compile(r"/\*.*?(?:\*/|$)|//.*|\s+")
_MIN_LOOP_BITS = 16  # A shorter exponent can leave bits of the result known, and so spare visits.


@functools.lru_cache(maxsize=8192)
def without_offset(function: str) -> str:
    return _OFFSET.sub("", function)


@functools.lru_cache(maxsize=8192)
def bare(source: str | None) -> str:
    """Returns a line of source without its comments and white space."""
    return _COMMENT_OR_SPACE.sub("", source or "")


def position(finding: Reached) -> Hashable:
    """Returns a key that is equal for findings at the same site of one run.

    In code without line numbers, each instruction is a site of its own.
    """
    route = tuple((f.function, f.file, f.line or f.offset) for f in callers(finding))
    return finding.function, finding.file, finding.line or finding.offset, route


def distinct(findings: Sequence[Finding]) -> list[Finding]:
    """Returns the first finding of each kind and site, with `times` and `in_loop` merged in."""
    sites: dict[Hashable, Finding] = {}
    for found in findings:
        first = sites.setdefault((found.kind, position(found)), found)
        first.times = max(first.times or 0, found.times or 0) or None
        first.in_loop = first.in_loop if found.in_loop is None else first.in_loop or found.in_loop
    return list(sites.values())


def is_in_loop(runs: Mapping[int, int]) -> bool | None:
    """Says whether a site runs more often as the exponent gets longer, or None if that is unknown.

    `runs` maps the exponent's length to the number of visits in one call. Those numbers change with
    the size and the compiler, so only their growth counts. They must reach a new maximum twice,
    since a single rise may be a second algorithm for long exponents.
    """
    lengths = sorted(length for length in runs if length >= _MIN_LOOP_BITS)
    records = set(itertools.accumulate((runs[length] for length in lengths), max))
    if len(records) >= 3:
        return True
    return False if len(lengths) >= 3 and lengths[-1] >= 2 * lengths[0] else None


def count_in_loop(findings: Sequence[Finding]) -> dict[str, int]:
    """Counts, for each fingerprint, its sites that are in the loop over the exponent.

    A fingerprint is left out if that is unknown for any of its sites.
    """
    looping = {position(found): fingerprint(found) for found in findings if found.in_loop}
    counts = Counter(looping.values())
    unknown = {fingerprint(found) for found in findings if found.in_loop is None}
    return {each: counts[each] for each in sorted(set(map(fingerprint, findings)) - unknown)}


def fingerprint(finding: Reached) -> str:
    """Returns a hash of the function names and source texts of a site and its callers.

    It stays the same when lines move. Sites with the same text and callers share a fingerprint, so
    a comparison of two runs has to count them.
    """
    frames = [finding, *callers(finding)]
    texts = ["" if is_ctexps(frame) else bare(frame.source) for frame in frames]
    names = [without_offset(frame.function) for frame in frames]
    return hashlib.sha256(repr((names, texts)).encode()).hexdigest()[:8]


class _Line(NamedTuple):
    file: str  # empty if its text is unknown, or is ctexp's
    number: int
    source: str
    function: str
    callee: str


def _lines(finding: Reached) -> Iterator[_Line]:
    callee = ""
    for frame in (finding, *callers(finding)):
        name = without_offset(frame.function)
        if frame.file and frame.line and frame.source and not is_ctexps(frame):
            yield _Line(frame.file, frame.line, frame.source, name, callee)
        else:
            yield _Line("", 0, "", name, "")
        callee = frame.function


def _step(line: _Line) -> Step:
    if line.file and (code := code_at(source_named(line.file), line.number, line.callee)):
        return Step(function=line.function, code=code.text, shape=code.shape, loops=code.loops)
    return Step(function=line.function, code=line.source)


def outline(finding: Reached) -> list[Step]:
    """Returns the code of a site and of each of its callers, innermost first.

    It reads the source files, so it works only during a run, and not on stored results.
    """
    return list(map(_step, _lines(finding)))


def _joined(steps: Sequence[Step]) -> Step:
    if all(step == steps[0] for step in steps):
        return steps[0]
    shapes = sorted({step.shape for step in steps})
    return Step(
        function=steps[0].function,
        code="; ".join(sorted({step.code for step in steps})),
        shape=hashlib.sha256("".join(shapes).encode()).hexdigest()[:8] if all(shapes) else "",
        loops=max(step.loops for step in steps),
    )


def outlines(findings: Iterable[Reached]) -> Outlines:
    """Returns one outline for each fingerprint whose source is known.

    Sites that share a fingerprint have the same line, but their statements may continue differently
    on the next lines. Their outlines are then joined.
    """
    routes: defaultdict[str, set[tuple[_Line, ...]]] = defaultdict(set)
    for found in findings:
        if any(line.file for line in _lines(found)):
            routes[fingerprint(found)].add(tuple(_lines(found)))
    lines = {line for alike in routes.values() for route in alike for line in route}
    steps = {line: _step(line) for line in sorted(lines)}  # Each file is thus read once.
    return {
        site: [_joined([steps[line] for line in level]) for level in zip(*alike, strict=True)]
        for site, alike in sorted(routes.items())
    }


def _is_same_code(old: Sequence[Step], new: Sequence[Step]) -> bool:
    """Says whether `new` is `old` but for layout, lines that were split, and variables' names."""
    return all(
        bool(now.shape and now.shape == then.shape) or is_part_of(now.code, then.code)
        for then, now in zip(old, new, strict=False)
    )


class Edits:
    """Recognises a site of an earlier run after harmless edits, such as a renamed variable."""

    def __init__(self, old: Outlines | None, new: Outlines | None) -> None:
        self._old, self._new = old or {}, new or {}
        self._by_functions: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
        for site, steps in self._old.items():
            self._by_functions[tuple(step.function for step in steps)].append(site)

    def earlier(self, site: str) -> Iterator[str]:
        """Yields the fingerprints that a new site may have had in the old run, its own first."""
        then, now = self._old.get(site), self._new.get(site)
        if not (then and now) or _is_same_code(then, now):
            yield site
        if now:
            alike = self._by_functions[tuple(step.function for step in now)]
            yield from (it for it in alike if it != site and _is_same_code(self._old[it], now))


def covering_kinds(kind: Kind) -> Sequence[Kind]:
    """Returns the kinds that are at least as bad as this one, ending with the kind itself.

    For example, `line` gives `page` and `line`. A kind that is no address gives only itself.
    """
    return ADDRESS_KINDS[: ADDRESS_KINDS.index(kind) + 1] if kind in ADDRESS_KINDS else [kind]


def census(findings: Iterable[Finding]) -> Sites:
    """Returns the fingerprint of every site, by function and kind.

    A site with several kinds of address is counted once, under the coarsest.
    """
    present = {(found.kind, position(found)): found for found in findings}
    sites: Sites = {}
    for (kind, where), found in present.items():
        if not any((other, where) in present for other in covering_kinds(kind)[:-1]):
            kinds = sites.setdefault(without_offset(found.function), {})
            kinds[kind] = sorted([*kinds.get(kind, ()), found.site or fingerprint(found)])
    return sites


def record_sites(cell: Cell, findings: Sequence[Finding]) -> None:
    """Stores in the cell what the gate needs of every site, including those it does not list."""
    cell.sites = census(findings)
    cell.sites_in_loop = count_in_loop(findings) or None
    cell.outlines = outlines(findings) or None
