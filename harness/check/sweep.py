"""Checks every limb count that a build accepts, and makes one cell of them all."""

import functools
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ctexp.harness import again
from ctexp.harness.build import Build
from ctexp.harness.check import engine, shrink, squares
from ctexp.harness.check.block import Checked
from ctexp.harness.child import Child
from ctexp.harness.engine import (
    EXPECTED_FAILURES,
    Answer,
    Question,
    answer_safely,
    failure_cell,
    make_cell,
)
from ctexp.harness.findings import Ranges
from ctexp.harness.inputs import Suite
from ctexp.harness.numbers import limbs
from ctexp.harness.profiles import ByProfile, Profiled
from ctexp.harness.results import Cell
from ctexp.harness.terms import Verdict

_SHORT, _TWO_LIMBS = 7, 67  # lengths of the exponent
_ALWAYS = 64  # Up to this many limbs, every count gets a full-length exponent.
_LANDMARKS = (65, 96, 128)  # limb counts to favour: the next one, and RFC 3526's larger groups
_ALL_SIZES_IN_FULL = 32  # Above this many limbs, one size per count gets a full-length exponent.
_COUNTS_PER_PROCESS = 32
_MAX_FAILURES = 3


class _Effort(NamedTuple):
    """How much is checked above _ALWAYS limbs. No limit is a time, so a run can be repeated."""

    budget: float  # for full-length exponents, as a sum of cubed limb counts over all lanes
    two_limbs: bool = True  # whether every count gets a _TWO_LIMBS exponent, or only the landmarks
    every_count: bool = True  # whether any but the landmarks are checked


_OVERVIEW = _Effort(3.5e6, two_limbs=False)
_EMULATED = _Effort(0.3e6, two_limbs=False, every_count=False)
_EFFORT = ByProfile(_Effort(3.5e6), _Effort(40e6), _Effort(400e6), _OVERVIEW, _OVERVIEW)


def lengths(question: Question) -> list[int]:
    """Returns the exponent lengths that the sweep may try at a size. Its own cell repeats them."""
    return question.lengths((_SHORT, _TWO_LIMBS, question.bits))


def _sizes_by_count(accepted: Sequence[int]) -> dict[int, list[int]]:
    """Returns the sizes to try by limb count: the smallest, the largest, and one bit below full."""
    chosen = {}
    for count, group in itertools.groupby(accepted, limbs):
        sizes = list(group)
        chosen[count] = sorted({sizes[0], sizes[-1], *({64 * count - 1} & {*sizes})})
    return chosen


def _affordable(counts: Iterable[int], first: Collection[int], budget: float) -> Iterator[int]:
    """Yields the limb counts that the budget pays for: those in `first`, and then the cheapest."""
    for count in sorted(counts, key=lambda count: (count not in first, count)):
        cost = count**3 if count > _ALWAYS else 0
        if cost <= budget:
            budget -= cost
            yield count


def _ranges(numbers: Iterable[int]) -> Ranges:
    runs = itertools.groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    lists = ([number for _, number in run] for _, run in runs)
    return [(each[0], each[-1]) for each in lists]


def _in_words(numbers: Iterable[int]) -> str:
    return ", ".join(str(a) if a == b else f"{a} to {b}" for a, b in _ranges(numbers))


class Sweep:
    """Run all `parts`, in any order and on any threads, and then take `answers`."""

    def __init__(
        self,
        question: Question,
        build: Build,
        run: Profiled,
        tell: Callable[[str], None] = lambda _: None,
    ) -> None:
        """Asks the build which sizes it accepts, which raises what `Child` raises.

        The question's own size is ignored. `tell` is called with a line of progress.
        """
        self._question, self._build, self._tell = question, build, tell
        self._lanes, accepted = engine.accepted_sizes(build)
        self.largest = max(accepted, default=0)
        self._sizes = _sizes_by_count(accepted)
        self._landmarks = {*_LANDMARKS, limbs(self.largest)}
        effort = _EMULATED if build.target.is_foreign else _EFFORT.of(run)
        main = [count for count in self._sizes if count <= _ALWAYS or count in self._landmarks]
        self._counts = list(self._sizes) if effort.every_count else main
        self._in_full = {*_affordable(self._counts, self._landmarks, effort.budget / self._lanes)}
        self._long = self._in_full.union(self._counts if effort.two_limbs else main)
        self._failures: dict[int, Answer] = {}
        self._after_others: set[int] = set()  # sizes that fail here, but pass in a new process

    def parts(self) -> list[Callable[[], None]]:
        """Returns the jobs to run. The longest comes first, so the others can run beside it."""
        groups = itertools.groupby(self._counts, lambda count: (count - 1) // _COUNTS_PER_PROCESS)
        parts = [[bits for count in group for bits in self._sizes[count]] for _, group in groups]
        return [functools.partial(self._run, sizes) for sizes in reversed(parts)]

    def answers(self) -> list[Answer]:
        """Returns the cell for all sizes, and then one for each of the smallest that fail."""
        failed = [bits for bits in sorted(self._failures) if not self._is_settled_below(bits)]
        if not failed:
            return [Answer(self._cell("pass", "", self._counts))] if self._counts else []
        first, alone = (
            self._failures[failed[0]].cell,
            [b for b in failed if b not in self._after_others],
        )
        own = [shrink.with_smallest(self._failures[bits], self._build) for bits in alone]
        where = f"At {failed[0]} bits" + ("" if failed[0] in alone else ", after other sizes")
        is_wrong = any(self._failures[bits].cell.verdict == "wrong" for bits in failed)
        right = [count for count in self._counts if count < limbs(failed[0])]
        cell = self._cell("wrong" if is_wrong else "error", f"{where}: {first.reason}", right)
        cell.put(Checked.of(first))
        cell.again = first.again if failed[0] in alone else cell.again
        return [Answer(cell), *own]

    def _suites(self, bits: int) -> list[Suite]:
        """Returns the cases for one size. If only one size of a limb count gets a costly exponent,
        the choice rotates from count to count."""
        count = limbs(bits)
        sizes, wanted = self._sizes[count], [_SHORT]
        has_turn = bits == sizes[-1 if count in self._landmarks else count % len(sizes)]
        if count in self._in_full and (has_turn or count <= _ALL_SIZES_IN_FULL):
            wanted.append(bits)
        if count <= _ALWAYS or (has_turn and count in self._long and bits not in wanted):
            wanted.append(_TWO_LIMBS)
        fitted = sorted(self._question.lengths(wanted))
        return list(squares.suites(bits, self._question.seed, fitted, self._lanes))

    def _is_settled_below(self, bits: int) -> bool:
        """Says whether enough smaller sizes have failed to skip this one. A single error is enough,
        since it may be a hang."""
        verdicts = [it.cell.verdict for size, it in self._failures.copy().items() if size < bits]
        return len(verdicts) >= _MAX_FAILURES or "error" in verdicts

    def _run(self, sizes: Sequence[int]) -> None:
        """Checks the sizes in one process, and starts a new one after each failure."""
        left = itertools.takewhile(lambda bits: not self._is_settled_below(bits), sizes)
        failure: Answer | None
        for first in left:
            question = replace(self._question, bits=first)
            try:
                with Child(engine.driver(self._build), self._build, first) as child:
                    for bits in itertools.chain([first], left):
                        question = replace(question, bits=bits)
                        self._tell(f"{self._build.impl.name} is at {bits} bits")
                        failure = engine.check_in(child, question, self._build, self._suites(bits))
                        if failure:
                            break
            except EXPECTED_FAILURES as raised:
                failure = Answer(failure_cell(question, self._build.info, raised))
            if failure:
                if question.bits != first and self._passes_alone(question):
                    self._after_others.add(question.bits)
                self._failures[question.bits] = failure

    def _passes_alone(self, question: Question) -> bool:
        suites = self._suites(question.bits)
        alone = functools.partial(engine.check, question, self._build, [], [], suites)
        return answer_safely(question, self._build, alone).cell.verdict == "pass"

    def _cell(self, verdict: Verdict, failure: str, right: Collection[int]) -> Cell:
        block = Checked(
            limb_counts=_ranges(right),
            long_exponent_limb_counts=_ranges(self._long.intersection(right)),
            full_exponent_limb_counts=_ranges(self._in_full.intersection(right)),
        )
        reason = " ".join(filter(None, (failure, self._coverage(right))))
        cell = make_cell(self._question, self._build.info, verdict, reason, block)
        cell.bits = None
        again.amend(cell, bits=None)
        return cell

    def _coverage(self, right: Collection[int]) -> str:
        if not right:
            return ""
        text = (
            f"No wrong result or stray access with {_in_words(right)} limbs. Each was tried with a"
            " top limb of 64, 63 and 1 bits, where the code accepts those sizes."
        )
        limit = self._build.impl.manifest.max_exponent_bits
        longest = {
            "as many bits as the modulus": self._in_full,
            f"{_TWO_LIMBS} bits": self._long - self._in_full,
            f"{_SHORT} bits": {*right} - self._long,
        }
        parts = [
            f"{length} for {_in_words(these)} limbs"
            for length, counts in longest.items()
            if (these := counts.intersection(right))
        ]
        text += f" The longest exponent had {'; '.join(parts)}"
        text += f", but never more than {limit} bits." if limit else "."
        if left := self._sizes.keys() - right:
            text += f" This does not cover {_in_words(left)} limbs."
        return text
