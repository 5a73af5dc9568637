"""The `rsa` engine: checks private-key operations by CRT, and times them beside OpenSSL's RSA."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Callable, Iterator, Sequence

from ctexp.harness import toolchain
from ctexp.harness.bench import engine as bench
from ctexp.harness.bench import stopwatch
from ctexp.harness.bench.effort import Effort
from ctexp.harness.build import Build
from ctexp.harness.check import shrink
from ctexp.harness.check.calls import Call, Lane
from ctexp.harness.check.engine import Failed, check
from ctexp.harness.child import Child
from ctexp.harness.engine import Answer, Question, answer_safely, make_cell
from ctexp.harness.errors import Unavailable, UnsupportedSize
from ctexp.harness.files import ROOT
from ctexp.harness.inputs import Case, Suite
from ctexp.harness.manifest import Manifest
from ctexp.harness.numbers import ones, seeded
from ctexp.harness.operands import Operands
from ctexp.harness.rsa import keys
from ctexp.harness.rsa.block import Signing
from ctexp.harness.rsa.keys import RsaKey
from ctexp.harness.terms import NATIVE
from ctexp.harness.wrapper import build_wrapper, lanes_of, wrapped

REFERENCE = "OpenSSL RSA"

_FOLDER = ROOT / "harness" / "rsa"

KeyedSuite = tuple[RsaKey, Suite]


def _crt(lanes: int, cpu: str = NATIVE) -> Build:
    return build_wrapper(_FOLDER / "crt_rsa.c", lanes, Manifest(sources=["crt.c"]), cpu)


def generated_suite(key: RsaKey, seed: int) -> Suite:
    """Returns cases that are made by encrypting chosen results, which is cheap. The results that
    are 0 modulo one prime test Garner's recombination."""
    n, (p, q), rng = key.n, key.primes, seeded("messages", seed)
    results = {"0": 0, "1": 1, "n-1": n - 1, "p": p, "q": q, "n-p": n - p}
    results |= {"all ones": ones(n.bit_length() - 1)}
    results |= {f"random {i}": rng.randrange(n) for i in range(9)}
    cases = [
        Case(f"the result {name}", key.encrypt(result), key.d, key.d.bit_length(), result)
        for name, result in results.items()
    ]
    return Suite(n, cases)


def _halves(key: RsaKey, whole: Call) -> Iterator[Call]:
    """Yields the two exponentiations into which the CRT splits a private-key operation."""
    for p in key.primes:
        lanes = tuple(Lane(p, lane.base % p, key.d % (p - 1)) for lane in whole.lanes)
        yield Call(lanes, p.bit_length())


def _check(question: Question, inner: Build, suites: Sequence[KeyedSuite]) -> Answer:
    """Returns the first failure, or else a pass. Lanes get the cases in different orders."""
    if question.bits < keys.MIN_BITS:
        raise UnsupportedSize(f"RSA needs at least {keys.MIN_BITS} bits.")
    if refusal := question.declines(question.bits // 2):
        raise refusal
    cpu = inner.target.cpu if inner.target.is_foreign else NATIVE
    crt = _crt(lanes_of(inner, question.bits // 2), cpu)
    answers = []
    for key, suite in suites:
        with wrapped(crt, inner, key.numbers()) as build:
            answers.append(check(question, build, [suite, Suite(key.n, suite.cases[::-1])], []))
        if isinstance(failed := answers[-1], Failed):
            shrink.from_parts(failed.cell, inner, _halves(key, failed.fault.calls[-1]))
            break
    return answers[-1]


def openssl_wrapper() -> Build:
    """Builds OpenSSL's own RSA as an implementation. Raises Unavailable without OpenSSL 3."""
    try:
        return build_wrapper(_FOLDER / "openssl_rsa.c", 1, Manifest(libs=["libcrypto"]))
    except toolchain.BuildFailed:
        raise Unavailable("It needs OpenSSL 3.") from None


def signing(key: RsaKey, suite: Suite) -> stopwatch.Workload:
    bits, numbers = key.n.bit_length(), (key.n, suite.cases[-1].base, key.d)
    return stopwatch.Workload(
        operands=lambda lanes: Operands(bits, bits, *([x] * lanes for x in numbers))
    )


def _reference(stack: contextlib.ExitStack, key: RsaKey) -> Build | None:
    try:
        own = openssl_wrapper()
    except Unavailable:
        return None
    named = dataclasses.replace(own.target, impl=dataclasses.replace(own.impl, name=REFERENCE))
    return stack.enter_context(wrapped(own, dataclasses.replace(own, target=named), key.numbers()))


def _ticks_per_second(build: Build, bits: int, workload: stopwatch.Workload) -> float:
    """Measures the tick counter's rate. The wall clock also counts the round trip to the driver,
    which lowers a reading, so the largest of a few is the truest."""
    with Child(toolchain.driver(stopwatch.DRIVER), build, bits) as child:
        watch = stopwatch.Stopwatch(child, 0, workload)
        readings = []
        for _ in range(4):
            start = time.perf_counter()
            ticks = watch.time_together(0, max(1, round(0.05 / watch.call_seconds)))[0]
            readings.append(ticks / (time.perf_counter() - start))
    return max(readings)


def rsa(
    asked: Sequence[tuple[Question, Build]],
    vectors: Sequence[KeyedSuite],
    effort: Effort,
    on_run: Callable[[], None] = lambda: None,
) -> list[Answer]:
    """Answers questions of one size, which is that of the RSA modulus."""
    bits, seed = asked[0][0].bits, asked[0][0].seed
    key = keys.generate(seeded("rsa", bits, seed), max(bits, keys.MIN_BITS))
    suites = [(key, generated_suite(key, seed)), *vectors]
    checks = [answer_safely(q, b, functools.partial(_check, q, b, suites)) for q, b in asked]
    cases = sum(len(suite.cases) for _, suite in suites)
    given = cases - len(suites[0][1].cases)
    right, answers = [], []
    for (question, inner), answer in zip(asked, checks, strict=True):
        if answer.cell.verdict != "pass":
            answers.append(answer)
        elif inner.target.is_foreign:
            reason = (
                f"No wrong result in {cases} cases. It ran under emulation, so it was not timed."
            )
            block = Signing(cases=cases, vectors=given)
            answers.append(Answer(make_cell(question, inner.info, "pass", reason, block)))
        else:
            right.append((question, inner))
    if not right:
        return answers

    workload = signing(*suites[0])
    with contextlib.ExitStack() as stack:
        entrants = []
        for question, inner in right:
            crt = _crt(lanes_of(inner, bits // 2))
            entrants.append((question, stack.enter_context(wrapped(crt, inner, key.numbers()))))
        timed = bench.bench(entrants, _reference(stack, key), effort, on_run, workload)
        rate = 0.0
        for (_, build), answer in zip(entrants, timed, strict=True):
            cell = answer.cell
            if ticks := Signing.of(cell).ticks:
                rate = rate or _ticks_per_second(build, bits, workload)
                cell.put(Signing(per_second=rate / ticks, cases=cases, vectors=given))
                cell.reason = f"{rate / ticks:,.0f} private-key operations a second."
    return answers + timed
