"""Timing tests with the exponent or the message blinded, and what the blinding costs."""

import contextlib
import math
from collections.abc import Iterator

from ctexp.harness.bench import engine as bench
from ctexp.harness.bench import stopwatch
from ctexp.harness.bench.block import Speed
from ctexp.harness.bench.effort import Effort
from ctexp.harness.build import Build
from ctexp.harness.engine import Answer, Question
from ctexp.harness.errors import UnsupportedSize
from ctexp.harness.files import ROOT
from ctexp.harness.numbers import seeded
from ctexp.harness.terms import Blinding
from ctexp.harness.wrapper import build_wrapper, lanes_of, wrapped
from ctexp.leakage.dudect.block import Timing
from ctexp.leakage.dudect.classes import ClassInputs
from ctexp.leakage.dudect.criteria import Criteria
from ctexp.leakage.dudect.engine import dudect
from ctexp.leakage.dudect.trial import TimeBudget

_SOURCE = ROOT / "leakage" / "dudect" / "blind.c"
_EFFORT = Effort(mean_seconds=0.01, interleaved_seconds=0.15)


@contextlib.contextmanager
def blinded(build: Build, blinding: Blinding, inputs: ClassInputs) -> Iterator[Build]:
    """Yields the build wrapped in blind.c, which gets the numbers that it needs for each key."""
    rng, numbers = seeded("blinding"), [int(blinding == "message")]
    for key in inputs.keys:
        while math.gcd(rho := rng.randrange(1, key.n), key.n) != 1:
            pass
        numbers += [math.prod(p - 1 for p in key.primes), key.encrypt(rho)]
        numbers += [pow(rho, -1, key.n)]
    with wrapped(build_wrapper(_SOURCE, len(inputs.keys)), build, numbers) as result:
        yield result


def dudect_blinded(
    question: Question, build: Build, criteria: Criteria, budget: TimeBudget
) -> Answer:
    """Runs the timing test on the blinded build, and adds what the blinding costs.

    `bench` measures that cost against the same build without blinding.
    """
    assert question.secret is not None and question.blinding is not None
    if question.length() != question.bits:
        raise UnsupportedSize("Blinding needs a full-length exponent.", exponent_bits="full")
    if question.blinding == "exponent" and (refusal := question.declines(question.bits + 64)):
        raise refusal
    inputs = ClassInputs(
        question.secret, question.bits, lanes_of(build, question.bits), question.seed
    )
    with blinded(build, question.blinding, inputs) as outer:
        answer = dudect(question, outer, criteria, budget)
        workload = stopwatch.Workload(operands=lambda _: inputs.operands)
        (timed,) = bench.bench([(question, outer)], build, _EFFORT, workload=workload)
    if timed.cell.verdict != "pass":
        return timed
    if speedup := Speed.model_validate(timed.cell.model_extra).speedup:  # it is no bench cell
        answer.cell.put(Timing(blinding_cost=1 / speedup.ratio - 1))
    return answer
