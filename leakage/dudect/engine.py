"""The `dudect` engine: from the trials of one cell to its verdict."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ctexp.harness import samples
from ctexp.harness.again import amend, step
from ctexp.harness.build import Build
from ctexp.harness.engine import Answer, Question, make_cell
from ctexp.harness.findings import Finding
from ctexp.harness.terms import Verdict
from ctexp.leakage.claims import leak_cell, require_secret_bits
from ctexp.leakage.dudect import judge, lengths
from ctexp.leakage.dudect.block import Comparison, Role
from ctexp.leakage.dudect.criteria import Criteria
from ctexp.leakage.dudect.sampler import Contest
from ctexp.leakage.dudect.trial import CONTROL, MAX_PAIRS, TimeBudget, Trial


@dataclass(frozen=True)
class _Decision:
    verdict: Verdict
    reason: str
    findings: Sequence[Finding] = ()
    advice: str = ""  # if it is inconclusive
    # The options of the command that the advice suggests.
    options: Mapping[str, object] = field(default_factory=dict)
    is_final: bool = False  # a leak that is not accepted
    is_suspect: bool = False  # an alarm that a fresh process did not confirm


def _disturbed(whole: TimeBudget, reason: str, findings: Sequence[Finding] = ()) -> _Decision:
    """Returns an inconclusive decision that blames noise, and advises twice the budget."""
    seconds = math.ceil(2 * whole.limit)
    advice = f"Repeat it on an idle machine and for longer, with --budget {seconds}."
    return _Decision("inconclusive", reason, findings, advice, {"budget": seconds})


def _too_few(
    trial: Trial, whole: TimeBudget, quiet: Sequence[Comparison], findings: Sequence[Finding]
) -> _Decision:
    """Returns an inconclusive decision that says what a pass would take.

    `quiet` are the classes that raised no alarm, and `whole` is the budget of the whole cell.
    """
    factor = judge.shortfall(quiet, trial.each)
    missed = "A control failed: the planted delay was not found"
    cause = judge.describe_shortfall(quiet, trial.each) if factor > 1 else missed
    widest = max(map(judge.bound, quiet))
    names = {comparison.name for comparison in quiet}
    fewest = min(len(contest) for contest in trial.classes if contest.name in names)
    if fewest >= MAX_PAIRS and widest < math.inf:
        ticks = math.ceil(1.5 * widest)
        advice = (
            "The test has reached its limit of samples. Use a quieter machine, or accept shifts"
            f" that are too small to rule out on this one, with --tolerance {ticks}."
        )
        options = {"tolerance": ticks}
        if trial.length != trial.question.length():  # the ticks are those of a short call
            options["exponent_bits"] = trial.length
            advice = f"{advice[:-1]} --exponent-bits {trial.length}."
        return _Decision("inconclusive", f"{cause}.", findings, advice, options)
    spent = trial.seconds * whole.limit / trial.budget.limit  # the trial may have only a part
    seconds = math.ceil(max(spent, whole.limit) * max(factor, 2))
    more = math.ceil(seconds - spent)
    reason = f"{cause}: it needs about {more} s more (--budget {seconds})."
    advice = f"Run it with --budget {seconds}."
    if widest == math.inf:
        advice += " That gives a first bound, from which it can tell how long a pass will take."
    return _Decision("inconclusive", reason, findings, advice, {"budget": seconds})


def _decide(trial: Trial, comparisons: list[Comparison], whole: TimeBudget) -> _Decision:
    """Returns the verdict for one length. `comparisons` end with the two controls.

    An accepted leak does not end the test: the other classes must still reach a pass's bound.
    """
    *classes, null, delay = comparisons
    if null.alarm:
        return _disturbed(whole, "A control failed: identical classes were told apart.")
    alarms = sorted((c for c in classes if c.alarm), key=lambda c: c.samples)
    confirmed = [alarm for alarm in alarms if trial.confirms(alarm)]
    findings = [judge.finding(alarm, trial.function) for alarm in confirmed]
    if serious := [alarm for alarm in confirmed if not trial.accepts(alarm)]:
        return _Decision("leak", f"{judge.describe_alarm(serious[0])}.", findings, is_final=True)
    if lost := [alarm for alarm in alarms if not trial.accepts(alarm)]:
        reason = f"{judge.describe_alarm(lost[0])}, but a fresh process did not confirm it."
        return replace(_disturbed(whole, reason, findings), is_suspect=True)

    quiet = [comparison for comparison in classes if not comparison.alarm]
    if judge.shortfall(quiet, trial.each) > 1 or (quiet and not delay.alarm):
        return _too_few(trial, whole, quiet, findings)
    if confirmed:
        return _Decision("leak", f"{judge.describe_alarm(confirmed[0])}.", findings)
    return _Decision("pass", judge.describe_pass(quiet))


class _Test:
    """Runs the trials of one cell, at one length of the exponent or two, and joins them."""

    def __init__(
        self, question: Question, build: Build, criteria: Criteria, budget: TimeBudget
    ) -> None:
        self._question, self._budget = question, budget
        self._both = lengths.tests_both(question, criteria)
        self.comparisons: list[Comparison] = []
        self.files: dict[str, bytes] = {}
        first = lengths.for_full(criteria, budget) if self._both else (criteria, budget)
        self.full = Trial(question, build, *first, question.length())
        decisions = [self._judged(self.full)]
        if self._both and not decisions[0].is_final:
            rest = lengths.for_short(criteria, budget, self.full.seconds)
            short = lengths.short_length(question, self.full.call_seconds)
            decisions.append(self._judged(Trial(question, build, *rest, short, search=True)))
        self.decision = self._joined(decisions)

    def _judged(self, trial: Trial) -> _Decision:
        contests: list[tuple[Contest, Role, Criteria]] = [
            *((contest, "class", trial.each) for contest in trial.classes),
            (trial.null, "null-control", Criteria(trial.criteria.alpha)),
            (trial.delay, "delay-control", CONTROL),
        ]
        comparisons = []
        for contest, role, applied in contests:
            comparison = contest.conclude(trial.step, applied, role)
            comparison.exponent_bits = trial.length if self._both else None
            detail = contest.name + f" e{trial.length}" * self._both
            comparison.file = samples.file_name(self._question, detail)
            self.files[comparison.file] = contest.encoded()
            comparisons.append(comparison)
        self.comparisons += comparisons
        return _decide(trial, comparisons, self._budget)

    def _joined(self, decisions: Sequence[_Decision]) -> _Decision:
        """Returns the worst decision of the lengths, with the findings of all.

        The worst is a leak that is not accepted. Then come inconclusive, an accepted leak and pass.
        """
        order: list[Verdict] = ["pass", "leak", "inconclusive"]
        worst = max(decisions, key=lambda each: (each.is_final, order.index(each.verdict)))
        if worst.verdict == "pass":
            return _Decision("pass", judge.describe_pass(self.classes))
        by_class = {found.input_class: found for each in decisions for found in each.findings}
        is_suspect = worst.verdict == "inconclusive" and any(each.is_suspect for each in decisions)
        return replace(worst, findings=list(by_class.values()), is_suspect=is_suspect)

    @property
    def classes(self) -> list[Comparison]:
        return [each for each in self.comparisons if each.role == "class"]


def dudect(question: Question, build: Build, criteria: Criteria, budget: TimeBudget) -> Answer:
    require_secret_bits(question)
    test = _Test(question, build, criteria, budget)
    decision = test.decision
    verdict, reason, findings = decision.verdict, decision.reason, decision.findings
    notes = test.full.notes + judge.accepted_shifts(test.classes)
    block = judge.summarise(test.comparisons, criteria)
    block.lanes = test.full.lanes
    if findings:
        cell = leak_cell(question, build, reason, findings, None, block=block, notes=notes)
        cell.verdict = verdict
    else:
        cell = make_cell(question, build.info, verdict, reason, block=block, notes=notes)
    cell.suspect = decision.is_suspect or None
    amend(cell, budget=math.ceil(budget.limit), tolerance=criteria.tolerance)
    if decision.advice:
        cell.next_step = step(cell, decision.advice, **decision.options)
    return Answer(cell, test.files)
