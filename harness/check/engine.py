"""Sends cases to the driver, check.c, and compares its results with the right ones."""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ctexp.harness import toolchain
from ctexp.harness.build import Build
from ctexp.harness.check.block import Checked, Counterexample, Function
from ctexp.harness.check.calls import CONTEXTS, PLACEMENTS, Call, Calls, Lane
from ctexp.harness.child import GRACE_SECONDS, NO_SIZE, Child, words
from ctexp.harness.engine import Answer, Question, failure_cell, make_cell
from ctexp.harness.errors import Misbehaved, TimedOut, WrongResult
from ctexp.harness.files import ROOT
from ctexp.harness.inputs import Case, Suite
from ctexp.harness.machine import MACHINE
from ctexp.harness.numbers import limbs, pack, unpack

_FOLDER = ROOT / "harness" / "check"
DRIVER = (_FOLDER / "check.c", _FOLDER / "statics.c", MACHINE.folder / "sentinels.S")

_PREPARE, _MODEXP, _RELEASE, _ACCEPTED_SIZES, _RESIZE, _WATCH, _FIRST_WRITE, _PAUSE = range(8)
PAUSE = words(_PAUSE)  # for a debugger; it has no reply
_FUNCTIONS: dict[int, Function] = {_PREPARE: "prepare", _MODEXP: "modexp", _RELEASE: "release"}
_AT_END = 0
_CHEAP_WORK = 1 << 16  # limb multiplications up to which a case is worth a second placement


def driver(build: Build) -> Path:
    sentinels = build.machine.folder / DRIVER[-1].name
    return toolchain.driver(*DRIVER[:-1], sentinels, machine=build.machine)


@dataclass(frozen=True)
class _Step:
    """One request to the driver. `moduli` and `cases` have an entry for each lane."""

    request: bytes
    moduli: Sequence[int]
    cases: Sequence[Case] = ()
    circumstance: str = ""

    @property
    def function(self) -> Function | None:
        return _FUNCTIONS.get(self.request[0])

    @property
    def length(self) -> int:
        """The exponent's length in bits, or the modulus's for a step that has no exponent."""
        return max((it.exponent_bits for it in self.cases), default=self.moduli[0].bit_length())

    def doing(self, lane: int = 0) -> str:
        case = f"for {self.cases[lane].name}" if self.cases else ""
        return ", ".join(filter(None, (case, self.circumstance)))


def _modexp(slot: int, placement: int, moduli: Sequence[int], cases: Sequence[Case]) -> _Step:
    length = max(case.exponent_bits for case in cases)
    request = words(_MODEXP, slot, placement, length)
    request += pack((case.base for case in cases), moduli[0].bit_length())
    return _Step(request + pack((case.exponent for case in cases), length), moduli, cases)


def _calls(lanes: Sequence[Suite], slot: int, cheap_work: int = _CHEAP_WORK) -> Iterator[_Step]:
    moduli = [suite.modulus for suite in lanes]
    bits = moduli[0].bit_length()
    for i in range(max(len(suite.cases) for suite in lanes)):
        cases = [suite.cases[i % len(suite.cases)] for suite in lanes]
        yield (step := _modexp(slot, _AT_END, moduli, cases))
        if i % 2 and limbs(bits) ** 2 * step.length <= cheap_work:
            yield _modexp(slot, 1 + i // 2 % 2, moduli, cases)


def _steps(suites: Sequence[Suite], lanes: int) -> Iterator[_Step]:
    """Takes every suite through every lane, beside different suites in the other lanes.

    A context is used once more after the next one, to expose state that they share.
    """
    leftover: list[_Step] = []
    for index in range(len(suites)):
        chosen = [suites[(index + lane) % len(suites)] for lane in range(lanes)]
        moduli, slot = [suite.modulus for suite in chosen], index % 2
        request = words(_PREPARE, slot, index % len(PLACEMENTS))
        request += pack(moduli, moduli[0].bit_length())
        yield _Step(request, moduli, circumstance="in prepare")
        calls = list(_calls(chosen, slot))
        yield from calls
        yield from leftover
        # Repeat a cheap case with a long result, since 0 or 1 could be right by accident.
        again = max(
            calls, key=lambda s: (s.cases[0].exponent_bits <= 130, s.cases[0].expected.bit_length())
        )
        leftover = [
            _Step(again.request, moduli, again.cases, "after another context was prepared"),
            _Step(words(_RELEASE, slot, 0), moduli, circumstance="in release"),
        ]
    yield from leftover[1:]


def _bulk_steps(suites: Sequence[Suite], lanes: int) -> Iterator[_Step]:
    """Takes each suite through one lane and one placement: these are about arithmetic alone."""
    for start in range(0, len(suites), lanes):
        chosen = [suites[(start + lane) % len(suites)] for lane in range(lanes)]
        moduli = [suite.modulus for suite in chosen]
        request = words(_PREPARE, 0, _AT_END) + pack(moduli, moduli[0].bit_length())
        yield _Step(request, moduli, circumstance="in prepare")
        yield from _calls(chosen, 0, cheap_work=0)
        yield _Step(words(_RELEASE, 0, 0), moduli, circumstance="in release")


def _scripted_steps(calls: Sequence[Call], lanes: int, bits: int) -> Iterator[_Step]:
    """Yields the steps that make the calls, in a driver that is now at size `bits`.

    A call with more lanes than the code has is made in parts.
    """
    held: dict[int, list[int]] = {}  # the moduli of each context

    def release(slot: int) -> _Step:
        return _Step(words(_RELEASE, slot, 0), held.pop(slot), circumstance="in release")

    for number, call in enumerate(calls, 1):
        slot, length = call.context, call.exponent_bits
        for start in range(0, len(call.lanes), lanes):
            chosen = [call.lanes[(start + lane) % len(call.lanes)] for lane in range(lanes)]
            moduli = [lane.modulus for lane in chosen]
            if call.bits != bits:
                bits = call.bits
                yield _Step(words(_RESIZE, bits), moduli, circumstance="in context_size")
            if held.get(slot, moduli) != moduli:
                yield release(slot)
            if slot not in held:
                held[slot] = moduli
                request = words(_PREPARE, slot, PLACEMENTS.index(call.context_at))
                yield _Step(request + pack(moduli, bits), moduli, circumstance="in prepare")
            name = f"call {number} of the vectors"
            cases = [Case(name, it.base, it.exponent, length, it.expected) for it in chosen]
            yield _modexp(slot, PLACEMENTS.index(call.arguments_at), moduli, cases)
    yield from map(release, list(held))


def requests(calls: Sequence[Call], lanes: int) -> list[tuple[Function | None, bytes]]:
    """Returns the requests that make the calls, each with the function that it runs.

    They are for a new driver that was started at the size of the first call.
    """
    return [(step.function, step.request) for step in _scripted_steps(calls, lanes, calls[0].bits)]


@dataclass(frozen=True)
class Fault:
    """A failure in the last of `steps`, which are all that the process did: either a wrong `result`
    in some `lane`, or an `error` such as a crash."""

    steps: Sequence[_Step]
    lane: int | None = None
    result: int | None = None
    error: Misbehaved | WrongResult | None = None

    @property
    def function(self) -> Function:
        return self.steps[-1].function or "prepare"

    @property
    def is_hang(self) -> bool:
        return isinstance(self.error, TimedOut)

    def is_like(self, other: "Fault | None") -> bool:
        """Says whether both may be one bug. A message's numbers and quotations may differ."""

        def kind(fault: Fault) -> tuple[Function, str]:
            return fault.function, re.sub(r"\d+| after printing .*", "", str(fault.error))

        return other is not None and kind(self) == kind(other)

    @functools.cached_property
    def calls(self) -> Calls:
        """The steps as calls. If `prepare` failed, a dummy call with its moduli comes last."""
        calls, context_at = [], {}
        for step in (step for step in self.steps if step.function):
            slot, placement = step.request[8], PLACEMENTS[step.request[16]]
            if step.function == "prepare":
                context_at[slot] = placement
            if step.cases:
                pairs = zip(step.moduli, step.cases, strict=True)
                lanes = tuple(Lane(m, it.base, it.exponent, it.expected) for m, it in pairs)
                calls.append(Call(lanes, step.length, slot, placement, context_at[slot]))
        if self.function == "prepare":
            last, slot = self.steps[-1], self.steps[-1].request[8] % CONTEXTS
            lanes = tuple(Lane(modulus, 0, 0) for modulus in last.moduli)
            calls.append(Call(lanes, 1, slot, context_at=context_at.get(slot, "end")))
        return tuple(calls)


@dataclass
class Failed(Answer):
    fault: Fault = field(kw_only=True)


def _faults(child: Child, steps: Sequence[_Step], patience: float = 1) -> Iterator[Fault]:
    """Runs the steps and yields their faults. Any fault but a wrong result ends the driver."""
    child.send(*(step.request for step in steps))
    for count, step in enumerate(steps, 1):
        child.bits = step.moduli[0].bit_length()
        try:
            reply = child.receive(patience * child.call_limit(step.length))
        except (Misbehaved, WrongResult) as failure:
            yield Fault(steps[:count], error=failure)
            return
        results = unpack(reply, child.bits)
        for lane, (case, result) in enumerate(zip(step.cases, results, strict=True)):
            if result != case.expected:
                yield Fault(steps[:count], lane, result)
                break


def faults_in(child: Child, calls: Sequence[Call], patience: float = 1) -> Iterator[Fault]:
    """Makes the calls in a running driver. `patience` scales the usual time limits."""
    return _faults(child, list(_scripted_steps(calls, child.lanes, child.bits)), patience)


def replay(build: Build, calls: Sequence[Call]) -> Fault | None:
    """Makes the calls in a process of their own, and returns the first fault."""
    with Child(driver(build), build, calls[0].bits) as child:
        return next(faults_in(child, calls), None)


def failed(question: Question, build: Build, fault: Fault) -> Failed:
    step, lane = fault.steps[-1], fault.lane or 0
    example = Counterexample(modulus=hex(step.moduli[lane]))
    for case in step.cases[lane : lane + 1]:
        example["base"], example["exponent"] = hex(case.base), hex(case.exponent)
        example["expected"] = hex(case.expected)
    if fault.result is None:
        assert fault.error is not None
        located = type(fault.error)(f"{fault.error}, {step.doing()}")
    else:
        example["result"] = hex(fault.result)
        congruent = fault.result % step.moduli[lane] == step.cases[lane].expected
        what = "is not fully reduced" if congruent else "is wrong"
        where = f" in lane {lane}" if len(step.cases) > 1 else ""
        located = WrongResult(f"The result{where} {what} {step.doing(lane)}")
    cell = failure_cell(question, build.info, located, block=Checked(counterexample=example))
    return Failed(cell, fault=fault)


def accepted_sizes(build: Build) -> tuple[int, list[int]]:
    """Returns the build's number of lanes, and every size that its `context_size` accepts."""
    with Child(driver(build), build, NO_SIZE) as child:
        flags = child.ask(words(_ACCEPTED_SIZES), GRACE_SECONDS)
        return child.lanes, [bits for bits, is_accepted in enumerate(flags) if is_accepted]


def check_in(
    child: Child, question: Question, build: Build, bulk: Sequence[Suite]
) -> Failed | None:
    """Runs the cases in a running driver, at the question's size. Returns None if all pass."""
    child.ask(words(_RESIZE, question.bits), GRACE_SECONDS)
    fault = next(_faults(child, list(_bulk_steps(bulk, child.lanes))), None)
    return failed(question, build, fault) if fault else None


def watch_static_data(build: Build, bits: int, suites: Sequence[Suite]) -> tuple[str, bytes] | None:
    """Runs the cases twice, and watches static data the second time. Returns the first function
    that writes there, and the reply that statics.h describes."""
    with Child(driver(build), build, bits) as child:
        steps = list(_bulk_steps(suites, child.lanes))
        child.send(*(step.request for step in steps), words(_WATCH))
        for _ in range(len(steps) + 1):
            child.receive(child.call_limit(bits))
        for step in _bulk_steps(suites[::-1], child.lanes):
            child.ask(step.request, child.call_limit(bits))
            if written := child.ask(words(_FIRST_WRITE), GRACE_SECONDS):
                return _FUNCTIONS[step.request[0]], written
    return None


def _count(suites: Sequence[Suite]) -> int:
    return sum(len(suite.cases) for suite in suites)


def check(
    question: Question,
    build: Build,
    generated: Sequence[Suite],
    vectors: Sequence[Suite],
    bulk: Sequence[Suite] = (),
    swept: Sequence[Suite] = (),
    *,
    earlier: int = 0,
) -> Answer:
    """Runs all the cases in one process, and returns a pass or the first failure.

    `generated` and `vectors` go through every lane and several placements. `bulk` and `swept` test
    only the arithmetic, and run once. `earlier` is the number of vectors that have already passed
    in processes of their own, which the cell counts too.
    """
    suites = [*generated, *vectors]
    with Child(driver(build), build, question.bits) as child:
        steps = [*_steps(suites, child.lanes), *_bulk_steps(bulk, child.lanes)]
        steps += _bulk_steps(swept, child.lanes)
        if fault := next(_faults(child, steps), None):
            return failed(question, build, fault)
        notes = child.notes()
    cases, given = earlier + _count([*suites, *bulk]), earlier + _count(vectors)
    counts = Checked(cases=cases, vectors=given, swept_cases=_count(swept) or None)
    reason = f"No wrong result or stray access in {cases + _count(swept)} cases."
    return Answer(make_cell(question, build.info, "pass", reason, counts, notes=notes))
