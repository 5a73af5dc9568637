"""The `trace` engine: who can see a leak, and how many of the secret's bits they get."""

import contextlib
import itertools
import operator
import sys
import time
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field

from ctexp.harness import host
from ctexp.harness.build import Build
from ctexp.harness.engine import Answer, Question
from ctexp.harness.errors import Misbehaved
from ctexp.harness.findings import Exposure
from ctexp.harness.inputs import other_lengths
from ctexp.harness.numbers import seeded
from ctexp.harness.operands import Operands
from ctexp.harness.terms import OBSERVERS, Secret
from ctexp.leakage.claims import require_secret_bits
from ctexp.leakage.cpu_queries import may_take_other_path
from ctexp.leakage.guest.log import Log, watching
from ctexp.leakage.trace import secrets, tracer
from ctexp.leakage.trace.block import Traced
from ctexp.leakage.trace.differences import DifferenceFinder, Unsteady
from ctexp.leakage.trace.recovery import trial
from ctexp.leakage.trace.tracer import Doubt, TooLong, Tracer

_SHORT_EXPONENT = 67
_LONG_EVENTS = 20 << 20  # to spend on secrets with a full-length exponent
_FLIP_EVENTS = 24 << 20  # a call with more gets a smaller sample of flips
_MIN_LONG_SECRETS = 3
_ARMS = 3  # inputs that took another arm of a branch, to use as references too
_CLEAN_SAMPLE = 3  # costly flips to sample while nothing has been found
_LOST = "Two traces could not be realigned, so the rest of that call went unexamined."


@dataclass(frozen=True)
class Flips:
    """How much work a cell does.

    A secret of up to `exact_bits` has every bit flipped, and a longer one has `sample` bits
    flipped.
    """

    sample: int = 32
    exact_bits: int = 512
    long_events: int = _LONG_EVENTS
    most_events: int | None = None  # of one call. The exponent is shortened to keep to it.
    training: trial.Training | None = None  # Without it, nothing is decoded.


class _Examination:
    def __init__(self, question: Question, secret: Secret, active: Tracer) -> None:
        self._secret, self._bits, self._lanes = secret, question.bits, active.child.lanes
        self._rng = seeded("trace", question.bits, question.seed)
        self._question, self._tracer = question, active
        self.survey = DifferenceFinder(active, seeded("trace order", question.bits, question.seed))
        self.tried = 0
        self.lengths: set[int] = set()  # of the exponents that were examined
        self.too_long: str | None = None  # why the full length is not among them
        self._events = 0  # in one trace of the reference whose bits are flipped

    def _draw(self, exponent_bits: int) -> Operands:
        return secrets.reference(self._rng, self._bits, self._lanes, exponent_bits)

    def _try_others(self, reference: Operands, calls: int, most: int | None = None) -> None:
        unsettled = []
        for operands in itertools.islice(secrets.others(self._rng, reference, self._secret), most):
            self.survey.try_secret(operands)
            self.tried += 1
            unsettled += [operands] if self.survey.alignment_matters else []
        if unsettled:
            self._take_worst_stack(reference, calls, unsettled)
        self.lengths.add(reference.exponent_bits)

    def _take_worst_stack(self, reference: Operands, calls: int, others: list[Operands]) -> None:
        """Tries the secrets at the stack's other alignments, and stays at the worst.

        At one alignment, a table on the stack may keep to its cache lines by luck.
        """
        first = worst = self._tracer.stack_shift
        for shift in (shift for shift in tracer.STACK_SHIFTS if shift != first):
            self._tracer.stack_shift, before = shift, self._found()
            self.survey.set_reference(reference, calls)
            for operands in others:
                self.survey.try_secret(operands)
            worst = worst if self._found() == before else shift
        self._tracer.stack_shift = worst
        self.survey.set_reference(reference, calls)

    def _found(self) -> list[tuple[str, str]]:
        return [(finding.function, finding.kind) for finding in self.survey.findings]

    def _enter_other_arms(self) -> None:
        """Looks inside the arms of secret branches that the reference never took.

        Code that only one of two traces runs is compared with nothing. So inputs that took such an
        arm become the reference in turn, and are compared with secrets close to them.
        """
        for witness in self.survey.other_arms[:_ARMS]:
            self.survey.set_reference(witness, calls=2)
            bits = witness.operand(self._secret).secret_bits
            for bit in {*bits[:8], *self._rng.sample(bits, min(8, len(bits)))}:
                near = witness.flipped(self._secret, bit)
                if all(map(operator.lt, near.base, near.modulus)):
                    self.survey.try_secret(near)
            self._try_others(witness, 2, most=4)

    def find(self, flips: Flips) -> Operands:
        """Looks for findings, and returns the reference whose bits `expose` should flip.

        Every edge case is tried with a short exponent, twice on one context. Other lengths get two
        secrets each, and the full length as many as `long_events` allows. If the user chose a
        length, only that one is tried.
        """
        short = self._draw(self._question.length(_SHORT_EXPONENT))
        events = self.survey.set_reference(short, calls=2).events
        cheap = short.exponent_bits <= _SHORT_EXPONENT
        most = None if cheap else max(_MIN_LONG_SECRETS, 2 * flips.long_events // events)
        self._try_others(short, 2, most)
        self._enter_other_arms()
        found_short = self._found()
        if self._question.exponent_bits:
            self._events = self.survey.set_reference(short).events
            return short

        affordable = sys.maxsize
        if flips.most_events is not None:
            affordable = max(_SHORT_EXPONENT, flips.most_events * 2 * _SHORT_EXPONENT // events)
        for length in self._question.lengths(other_lengths(self._bits)):
            if length <= affordable // 2:
                self.survey.set_reference(other := self._draw(length))
                self._try_others(other, 1, most=2)

        length = min(self._question.length(), affordable)
        while True:
            try:
                self._events = self.survey.set_reference(long := self._draw(length)).events
                break
            except TooLong as failure:
                self.too_long = f"{failure} So the full length of the exponent was not examined."
                if (length := length // 2) < _SHORT_EXPONENT:
                    raise
        self._try_others(long, 1, max(_MIN_LONG_SECRETS, flips.long_events // self._events))

        if self._secret == "exponent" or self._found() != found_short:
            return long
        # The exponent's length made no difference to this secret, so the cheap one will do.
        self._events = self.survey.set_reference(short).events
        return short

    def expose(self, reference: Operands, flips: Flips) -> Traced:
        """Counts the bits that are exposed to each observer, by flipping them one at a time.

        A finer observer also sees what a coarser one does.
        """
        bits = reference.operand(self._secret).secret_bits
        # Each bit to flip has a weight: the number of bits that it stands for. A sample always has
        # the first and the last bit, since code often treats them specially.
        chosen = dict.fromkeys(bits, 1.0)
        if len(bits) > max(flips.exact_bits // self._tracer.rounds, flips.sample + 2):
            cheap = reference.exponent_bits <= _SHORT_EXPONENT
            size = flips.sample if self.survey.findings or cheap else _CLEAN_SAMPLE
            size = min(size, max(_CLEAN_SAMPLE, size * _FLIP_EVENTS // self._events))
            chosen = dict.fromkeys(self._rng.sample(bits[1:-1], size), (len(bits) - 2) / size)
            chosen |= {bits[0]: 1, bits[-1]: 1}
        changed = dict.fromkeys(OBSERVERS, 0.0)
        by_site: defaultdict[Hashable, float] = defaultdict(float)
        for bit, weight in chosen.items():
            kinds = self.survey.try_secret(reference.flipped(self._secret, bit))
            for found in self.survey.differing:
                by_site[found] += weight
            for index, observer in enumerate(OBSERVERS):
                changed[observer] += weight * bool(kinds.intersection(OBSERVERS[: index + 1]))
        self.survey.confirm_steady()
        for identity, finding in self.survey.found.items():
            finding.exposed_bits = round(by_site[identity])
        self.tried += len(chosen)
        return Traced(
            exposed_bits={o: round(changed[o]) for o in OBSERVERS},
            exposure=Exposure(
                secret_bits=len(bits),
                flipped=len(chosen),
                exact=len(chosen) == len(bits),
                exponent_bits=reference.exponent_bits,
            ),
        )

    def recover(self, reference: Operands, training: trial.Training | None, block: Traced) -> None:
        """Adds the recovered bits to `block`, unless a call is too long to learn from."""
        exposed = [observer for observer, bits in (block.exposed_bits or {}).items() if bits]
        if not exposed:
            block.recovered_bits = dict.fromkeys(OBSERVERS, 0)
            return
        traces = training.affordable(self._events) if training else 0
        rng = seeded("trace recovery", self._bits, self._question.seed)
        with contextlib.suppress(TooLong):
            if traces and trial.watch(self._tracer, reference, self.survey.differences):
                block.recovered_bits = trial.recover(self._tracer, reference, exposed, traces, rng)
                block.training_traces = traces

    def run(self, flips: Flips) -> Traced:
        start = time.monotonic()
        reference = self.find(flips)
        found = time.monotonic()
        block = self.expose(reference, flips)
        block.seconds = {
            "findings": round(found - start, 2),
            "exposed_bits": round(time.monotonic() - found, 2),
        }
        if self._secret == "exponent":
            exposed = time.monotonic()
            self.recover(reference, flips.training, block)
            block.seconds["recovered_bits"] = round(time.monotonic() - exposed, 2)
        return block


@dataclass
class _Progress:
    """What is known so far. It is kept if an instruction that Valgrind lacks ends the driver."""

    examination: _Examination | None = None
    block: Traced = field(default_factory=Traced)
    doubt: str | None = None
    unsteady: bool = False  # so that no finding can be trusted
    dispatches: bool = False
    notes: list[str] = field(default_factory=list)


def _examine(question: Question, active: Tracer, flips: Flips, progress: _Progress) -> None:
    """Runs the examination. If the traces repeat only in a cycle, starts again with longer ones."""
    while True:
        progress.examination = _Examination(question, require_secret_bits(question), active)
        try:
            progress.block = progress.examination.run(flips)
            return
        except Unsteady:
            if not progress.examination.survey.span_period():
                raise


def _judge(question: Question, build: Build, progress: _Progress, log: Log) -> Answer:
    examination, block, secret = progress.examination, progress.block, require_secret_bits(question)
    findings = examination.survey.findings if examination and not progress.unsteady else []
    if examination is None or (log.lacked and not findings):
        return log.skipped(question, build)
    block.exponent_lengths = sorted(examination.lengths)
    block.shortened = question.length() not in examination.lengths
    lost = _LOST if examination.survey.lost else None
    doubt = log.doubt or progress.doubt or lost or examination.too_long
    clean = (
        f"No branch, address or division differed over {examination.tried} values of the {secret}."
    )
    hidden = build.machine.valgrind.tracer_hides if progress.dispatches else None
    return log.verdict(
        question, build, findings, doubt, clean, hidden, block=block, notes=progress.notes
    )


def trace(question: Question, build: Build, flips: Flips) -> Answer:
    require_secret_bits(question)
    progress = _Progress()
    with watching() as log, tracer.start(build, question.bits, log) as active:
        if not active.control_is_seen():
            raise Misbehaved("The tracer missed a planted leak")
        try:
            _examine(question, active, flips, progress)
        except Doubt as doubt:
            progress.doubt, progress.unsteady = str(doubt), not isinstance(doubt, TooLong)
        if (
            build.machine.valgrind.lacks_any_of(host.cpu_features())
            or build.info.target is not None
        ):
            progress.dispatches = may_take_other_path(build, active.memory().libraries())
        progress.notes = active.child.notes()
    return _judge(question, build, progress, log)
