"""Runs as many of the cases of `check` as a budget allows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ctexp.harness import inputs
from ctexp.harness.check.block import Counterexample
from ctexp.harness.errors import WrongResult
from ctexp.harness.inputs import Case, Suite
from ctexp.harness.numbers import limbs
from ctexp.harness.operands import Operands
from ctexp.leakage.emulator.subject import Emulated, Session

_SHORTEST_COST = 8  # The table and the conversions cost about as much as this many exponent bits.


class WrongCase(WrongResult):
    def __init__(self, name: str, operands: Operands, lane: int, result: int, right: int) -> None:
        super().__init__(f"The result in lane {lane} is wrong for {name}")
        self.counterexample = Counterexample(
            modulus=hex(operands.modulus[lane]),
            base=hex(operands.base[lane]),
            exponent=hex(operands.exponent[lane]),
            expected=hex(right),
            result=hex(result),
        )


@dataclass(frozen=True)
class Call:
    group: int  # calls of one group have the same moduli
    operands: Operands
    cases: Sequence[Case]

    @property
    def work(self) -> int:
        return limbs(self.operands.bits) ** 2 * max(self.operands.exponent_bits, _SHORTEST_COST)


def calls_of(suites: Sequence[Suite], bits: int, lanes: int) -> Iterator[Call]:
    """Yields calls for all cases: a suite to a lane, with cases of like length side by side."""
    for first in range(0, len(suites), lanes):
        group = [suites[(first + lane) % len(suites)] for lane in range(lanes)]
        moduli = [suite.modulus for suite in group]
        ordered = [sorted(suite.cases, key=lambda case: case.exponent_bits) for suite in group]
        for row in range(max(map(len, ordered))):
            cases = [each[row % len(each)] for each in ordered]
            length = max(case.exponent_bits for case in cases)
            bases, exponents = [case.base for case in cases], [case.exponent for case in cases]
            yield Call(first, Operands(bits, length, moduli, bases, exponents), cases)


def _affordable(calls: Sequence[Call], work: int) -> list[Call]:
    """Chooses the longest call that takes at most half of `work`, then the shortest that fit."""
    waiting = sorted(calls, key=lambda call: call.work)
    longest = max(0, sum(call.work <= work // 2 for call in waiting) - 1)
    chosen = [waiting.pop(longest)]
    work -= chosen[0].work
    for call in waiting:
        if (work := work - call.work) < 0:
            break
        chosen.append(call)
    return sorted(chosen, key=lambda call: call.group)


def check_cases(subject: Emulated, seed: int, work: int) -> tuple[int, int]:
    """Checks cases, and returns how many ran and how many there are.

    `work` is the budget, in limbs² times exponent bits.
    """
    limit = subject.build.impl.manifest.max_exponent_bits
    suites = inputs.shortened(inputs.suites(subject.bits, seed), limit)
    calls = _affordable(list(calls_of(suites, subject.bits, subject.lanes)), work)
    session, kept, prepared = Session(subject), [], None
    for call in calls:
        if call.group != prepared:
            session.prepare(list(call.operands.modulus))
            prepared = call.group
        kept.append(session.modexp(call.operands))
    outcome = session.run()
    for call, address in zip(calls, kept, strict=True):
        results = session.result(outcome, address)
        for lane, (case, result) in enumerate(zip(call.cases, results, strict=True)):
            if result != case.expected:
                raise WrongCase(case.name, call.operands, lane, result, case.expected)
    ran = {id(case) for call in calls for case in call.cases}
    return len(ran), sum(len(suite.cases) for suite in suites)
