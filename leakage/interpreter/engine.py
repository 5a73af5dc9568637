"""Checks a build's results by running it in the prover's interpreter, with all operands known."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ctexp.harness import inputs
from ctexp.harness.build import Build, build
from ctexp.harness.check import squares
from ctexp.harness.check.block import Checked
from ctexp.harness.check.carries import carry_suites
from ctexp.harness.check.engine import accepted_sizes
from ctexp.harness.engine import ALL_SIZES, Answer, Question, failure_cell, make_cell
from ctexp.harness.errors import Misbehaved, UnsupportedSize
from ctexp.harness.inputs import Suite
from ctexp.harness.numbers import limbs, seeded
from ctexp.harness.operands import Operands
from ctexp.harness.terms import Secret
from ctexp.leakage.emulator.cases import Call, WrongCase, calls_of
from ctexp.leakage.prove import prover
from ctexp.leakage.prove.loading import Loaded, load
from ctexp.leakage.prove.outcome import Dispatch
from ctexp.leakage.prove.scope import Scope

_SAMPLED_CALLS = 16  # of edge cases and of carry cases at one size; each starts a process
_SAMPLED_LENGTH = 130
_CARRY_SUITES = 8
_SWEEP_STEP = 48  # less than a digit of 52 bits, so that every number of digits comes up
_SWEPT_BITS = 4096
_SWEEP_STEP_ABOVE = 2048
_SWEEP_LENGTH = 17


@dataclass(frozen=True, kw_only=True)
class _Known(Scope):
    """A scope without secrets, whose operands are those of one call."""

    operands: Operands

    def value(self, operand: Secret, bits: int, lane: int = 0) -> int:
        return int(getattr(self.operands, operand)[lane])


def _calls(question: Question, suites: Sequence[Suite], bits: int, lanes: int) -> list[Call]:
    limit = question.target.impl.manifest.max_exponent_bits
    return list(calls_of(inputs.shortened(suites, limit), bits, lanes))


def _at_one_size(question: Question, lanes: int) -> Iterator[Call]:
    """Yields a sample of the edge and carry cases of `check`, and a full-length exponent."""
    bits, seed = question.bits, question.seed
    rng = seeded("interpreter", bits, seed)
    for suites in (inputs.brief_suites(bits, seed), carry_suites(bits, seed, _CARRY_SUITES)):
        calls = _calls(question, suites, bits, lanes)
        short = [call for call in calls if call.operands.exponent_bits <= _SAMPLED_LENGTH]
        yield from rng.sample(short, min(len(short), _SAMPLED_CALLS))
    full = list(squares.suites(bits, seed, [question.length()]))
    yield _calls(question, full, bits, lanes)[0]


def _at_all_sizes(question: Question, built: Build) -> Iterator[Call]:
    """Divides the sizes into steps, and yields a call for the greatest accepted size in each."""
    lanes, accepted = accepted_sizes(built)
    if not accepted:
        raise UnsupportedSize("It supports no size.")
    steps = ((_SWEEP_STEP if bits <= _SWEPT_BITS else _SWEEP_STEP_ABOVE, bits) for bits in accepted)
    for bits in {(step, (bits - 1) // step): bits for step, bits in steps}.values():
        suites = list(squares.suites(bits, question.seed, [question.length(_SWEEP_LENGTH)]))
        yield _calls(question, suites, bits, lanes)[0]


def _compare(built: Build, loaded: Loaded, call: Call) -> None:
    """Interprets one call. Raises WrongCase for a wrong result, and Misbehaved if there is none."""
    operands, features = call.operands, built.machine.targets.get(built.target.cpu)
    bits, lengths = operands.bits, (operands.exponent_bits,)
    scope = _Known(bits, lengths, frozenset(), features=features, operands=operands)
    outcome = prover.examine(built, scope, loaded)
    if outcome.dispatch not in (Dispatch.AS_ASKED, Dispatch.LOADED_ONCE):
        raise Misbehaved("The library could not be shown the target's CPU while it loaded")
    if outcome.stop or not outcome.results:
        why = outcome.stop.cause if outcome.stop else "it depends on an unknown value"
        raise Misbehaved(f"The interpreter has no result at {bits} bits: {why}")
    count = limbs(bits)
    for words in outcome.results:
        for lane, case in enumerate(call.cases):
            own = words[lane * count : (lane + 1) * count]
            result = sum(word << 64 * index for index, word in enumerate(own))
            if result != case.expected:
                raise WrongCase(case.name, operands, lane, result, case.expected)


def interpret(question: Question) -> Answer:
    built = build(question.target)
    loaded = load(built, question.bits)
    if question.bits == ALL_SIZES:
        calls = list(_at_all_sizes(question, built))
    else:
        calls = list(_at_one_size(question, loaded.lanes))
    try:
        for call in calls:
            _compare(built, loaded, call)
    except WrongCase as wrong:
        block = Checked(counterexample=wrong.counterexample)
        return Answer(failure_cell(question, built.info, wrong, block=block))
    cases = len(calls) * loaded.lanes
    reason = f"No wrong result in {cases} cases. They were interpreted, and not run on a CPU."
    return Answer(make_cell(question, built.info, "pass", reason, Checked(cases=cases)))
