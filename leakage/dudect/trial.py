"""Samples at one length of the exponent, until a class alarms or the budget ends."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from time import monotonic

from numpy.random import default_rng

from ctexp.harness import host, toolchain
from ctexp.harness.build import Build
from ctexp.harness.child import Child
from ctexp.harness.engine import Question
from ctexp.harness.findings import Finding
from ctexp.leakage.accepting import acceptance
from ctexp.leakage.dudect import judge
from ctexp.leakage.dudect.block import Comparison
from ctexp.leakage.dudect.classes import CONTRAST, CONTRASTED, ClassInputs
from ctexp.leakage.dudect.criteria import Criteria
from ctexp.leakage.dudect.sampler import DRIVER, Contest, Sampler

MAX_PAIRS = 1_000_000  # for each class
CONTROL = Criteria(alpha=1e-3)  # for finding the planted delay, and for confirming an alarm

_FIRST_PAIRS, _FIRST_PAIRS_OF_LONG_CALLS = 128, 24
_LONG_CALL_SECONDS = 0.0005
_PAIRS_TO_SIZE = 300
_GROWTH = 0.7
_NULL_SHARE = 0.2  # of the budget, during which identical classes are compared
# Sampling stops with budget left once the bound is this share of what a pass needs, and there are
# enough pairs for slow calls as rare as 1 in 500 to stand out on a quiet machine.
_FINE_ENOUGH, _PAIRS_FOR_RARE = 0.1, 20_000
_CONFIRMATION_FACTOR = 8
_LEAD = 0.5  # A search favours the class with most evidence, if its log10 is above this.
_FAVOUR = 8  # A favoured class gets this many pairs for each pair of another.


@dataclass(frozen=True)
class TimeBudget:
    seconds: float
    limit: float  # A test that has no verdict after `seconds` may go on until this.


def is_fine(looks: Sequence[Comparison], pairs: int) -> bool:
    """Says whether sampling may stop with budget left."""
    return judge.all_bounded(looks, _FINE_ENOUGH) and pairs >= _PAIRS_FOR_RARE


def _sample_round(
    sampler: Sampler, contests: Sequence[Contest], deadline: float, favoured: Sequence[str] = ()
) -> None:
    shares = [_FAVOUR if contest.name in favoured else 1 for contest in contests]
    affordable = (deadline - monotonic()) / (2 * sum(shares) * sampler.call_seconds)
    long = sampler.call_seconds > _LONG_CALL_SECONDS
    grown = _GROWTH * sum(map(len, contests)) / sum(shares)
    wanted = max((_FIRST_PAIRS_OF_LONG_CALLS if long else _FIRST_PAIRS) / max(shares), grown)
    sampler.sample(contests, math.ceil(min(wanted, affordable)), shares)


class Trial:
    """Takes the samples for one length of the exponent, as soon as it is constructed.

    With `search`, it looks harder for small leaks. It then also times the heaviest exponent against
    the lightest. Once it has the bound for a pass, it spends most of the remaining time on that
    comparison and on the class with most evidence.
    """

    def __init__(
        self,
        question: Question,
        build: Build,
        criteria: Criteria,
        budget: TimeBudget,
        length: int,
        search: bool = False,
    ) -> None:
        self.question, self.build, self.criteria, self.budget = question, build, criteria, budget
        self.length, self._search = length, search
        self.function = "prepare+modexp" if question.secret == "modulus" else "modexp"
        with self._fresh_process() as (child, inputs, sampler):
            self.classes = list(self._contests(inputs).values())
            self.each = criteria.shared_by(len(self.classes))
            self.step, self.lanes = sampler.step, child.lanes
            self.null = Contest("identical classes", None)
            steps = criteria.planted_steps(sampler.call_ticks)
            self.delay = Contest("planted delay", None, delay=steps)
            self.seconds = self._sample(sampler)
            self.call_seconds = sampler.call_seconds
            self.notes = child.notes()

    @contextlib.contextmanager
    def _fresh_process(self) -> Iterator[tuple[Child, ClassInputs, Sampler]]:
        question, driver = self.question, toolchain.driver(DRIVER)
        assert question.secret is not None
        with Child(driver, self.build, question.bits, core=host.timing_core()) as child:
            inputs = ClassInputs(
                question.secret, question.bits, child.lanes, question.seed, self.length
            )
            # The seed chooses the fixed values. The coins are always new: the test's validity rests
            # on their being independent of anything that the machine repeats from run to run.
            sampler = Sampler(child, inputs, default_rng())
            yield child, inputs, sampler
            sampler.verify()

    def _contests(self, inputs: ClassInputs) -> dict[str, Contest]:
        contests = {name: Contest(name, value) for name, value in inputs.fixed.items()}
        # If the manifest accepts a leak of either class, the contrast would show that leak again,
        # under a name that is not accepted.
        accepted = any(self._accepts_class(name) for name in CONTRASTED)
        if self._search and inputs.secret == "exponent" and not accepted:
            heavy, light = (inputs.fixed[name] for name in CONTRASTED)
            contests[CONTRAST] = Contest(CONTRAST, heavy, partner=light)
        return contests

    def _accepts_class(self, name: str) -> bool:
        assert self.question.secret is not None
        found = Finding(kind="timing", function=self.function, input_class=name)
        return acceptance(self.build.impl.manifest, self.question.secret, found) is not None

    def accepts(self, comparison: Comparison) -> bool:
        return self._accepts_class(comparison.name)

    def _sample(self, sampler: Sampler) -> float:
        """Samples until there is a verdict or the time is up, and returns the seconds spent.

        An alarm that the manifest accepts stops only its own class. Any other stops them all.
        """
        start = monotonic()
        classes, controls = list(self.classes), [self.null, self.delay]
        deadline, favoured = start + self.budget.seconds, list[str]()
        while True:
            _sample_round(sampler, classes + controls, deadline, favoured)
            looks = [c.compare(self.step, self.each) for c in classes]
            spent = monotonic() - start
            if any(look.alarm and not self.accepts(look) for look in looks):
                # The verdict is in. A few more pairs say how large the leak is.
                while min(map(len, classes)) < _PAIRS_TO_SIZE and monotonic() < deadline:
                    _sample_round(sampler, classes, deadline)
                return spent
            classes = [c for c, look in zip(classes, looks, strict=True) if not look.alarm]
            looks = [look for look in looks if not look.alarm]
            if not classes or min(map(len, classes)) >= MAX_PAIRS:
                return spent

            controls = [self.null] if spent < _NULL_SHARE * self.budget.seconds else []
            if not self.delay.compare(self.step, CONTROL).alarm:
                controls = [self.null, self.delay]
            can_pass = len(controls) < 2 and judge.shortfall(looks, self.each) <= 1
            if self._search and judge.all_bounded(looks):
                strongest = max(looks, key=lambda look: look.log10_evidence)
                names = (CONTRAST, strongest.name if strongest.log10_evidence > _LEAD else None)
                favoured = [c.name for c in classes if c.name in names and len(c) < MAX_PAIRS]
            else:
                favoured = []
            if can_pass and is_fine(looks, min(map(len, classes))):
                return spent
            if monotonic() >= deadline:
                if can_pass or spent >= self.budget.limit:
                    return spent
                deadline = start + min(1.5 * spent, self.budget.limit)

    def confirms(self, alarm: Comparison) -> bool:
        """Says whether the class alarms again, on fresh samples in a fresh process.

        A leak through addresses may show in only some memory layouts, so two processes get a try.
        """
        return any(self._alarms_again(alarm) for _ in range(2))

    def _alarms_again(self, alarm: Comparison) -> bool:
        criteria = dataclasses.replace(self.criteria, alpha=CONTROL.alpha)
        enough = _CONFIRMATION_FACTOR * alarm.samples / 2
        if alarm.idle_core:  # Its `samples` leave out the pairs on a shared core.
            enough /= next(each for each in self.classes if each.name == alarm.name).alone().mean()
        with self._fresh_process() as (_, inputs, sampler):
            contest = self._contests(inputs)[alarm.name]
            start = monotonic()
            while len(contest) < enough or monotonic() < start + self.budget.seconds:
                _sample_round(sampler, [contest], monotonic() + self.budget.seconds)
                if contest.compare(sampler.step, criteria).alarm:
                    return True
        return False
