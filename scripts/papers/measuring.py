"""Checks, counts and times what a paper asks for."""

import contextlib
import functools
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TypeVar

import numpy as np

from ctexp.harness.bench import engine as bench
from ctexp.harness.bench.block import Speed
from ctexp.harness.bench.effort import EFFORTS, RUNS, Effort
from ctexp.harness.bench.stopwatch import Workload
from ctexp.harness.build import Build, build
from ctexp.harness.engine import EXPECTED_FAILURES, Answer, Question, failure_cell, make_cell
from ctexp.harness.numbers import seeded
from ctexp.harness.operands import Operands, random_operands
from ctexp.harness.options import Options
from ctexp.harness.results import Cell, Results
from ctexp.harness.roles import Role
from ctexp.harness.workers import all_cores
from ctexp.leakage.emulator.instruction_counts import count_kernels
from ctexp.leakage.emulator.subject import ifma_build
from ctexp.leakage.ops.multiplications import word_multiplications
from ctexp.scripts.papers import inside_openssl, minima
from ctexp.scripts.papers.count import Counted
from ctexp.scripts.papers.paper import Measurements, Paper, PaperJob, inside
from ctexp.scripts.papers.stored import PERCENTILE
from ctexp.scripts.running import catalogue
from ctexp.scripts.running.evaluation import Evaluation, describe
from ctexp.scripts.running.progress import Progress
from ctexp.scripts.running.request import Request, make_targets

_Task = TypeVar("_Task")
_LONGER = 3  # times as long as `eval` measures, because the claims are about a few per cent
_MEAN_SECONDS = 2.0  # in the profile `paper`, for a paper that gives no counts


def effort_for(paper: Paper, profile: str) -> Effort:
    usual = EFFORTS.named(profile)
    mean_seconds = usual.mean_seconds or (None if paper.guerons_counts else _MEAN_SECONDS)
    return Effort(mean_seconds, _LONGER * usual.interleaved_seconds, min(usual.patience, 1))


def average_operands(bits: int, seed: int, lanes: int) -> Operands:
    """Returns random operands with half of each exponent's bits set.

    The papers give averages. With one random exponent, the time of an algorithm that depends on the
    number of set bits could be off by more than the intervals show.
    """
    rng = seeded("paper", seed)
    exponents = [
        sum(1 << bit for bit in [bits - 1, *rng.sample(range(bits - 1), bits // 2 - 1)])
        for _ in range(lanes)
    ]
    return random_operands(rng, bits, lanes, bits).having("exponent", exponents)


class Experiment:
    def __init__(self, paper: Paper, profile: str, seed: int, progress: Progress) -> None:
        self._paper, self._seed, self._progress = paper, seed, progress
        self._effort = effort_for(paper, profile)
        self._minima = minima.EFFORTS[profile]
        self.statistic = minima.STATISTIC if paper.by_minima else PERCENTILE
        asked, known = [*paper.timed, *paper.counted, *paper.signing], catalogue.built_in()
        impls = [known[name] for name in dict.fromkeys(job.impl for job in asked)]
        self._targets = make_targets(impls)
        sizes = sorted({job.bits for job in asked})
        options = Options(engines=["check"], bits=sizes, profile=profile, seed=seed)
        self._evaluation = Evaluation(Request(options, self._targets), progress)
        self._counts: list[Cell] = []
        self._signatures: list[Answer] = []
        self.measurements = Measurements()

    def run(self) -> None:
        self._evaluation.run()
        cells = [answer.cell for answer in self._evaluation.answers]
        passed = {(cell.impl, cell.bits) for cell in cells if cell.verdict == "pass"}
        names = {name for name, _ in passed}
        builds = {t.impl.name: build(t) for t in self._targets if t.impl.name in names}

        def checked(asked: Iterable[PaperJob]) -> dict[PaperJob, Build]:
            return {job: builds[job.impl] for job in asked if (job.impl, job.bits) in passed}

        self._count("count", self._count_words, checked(self._paper.counted).items())
        boots: dict[tuple[str, int], list[PaperJob]] = {}
        for job in self._paper.emulated:
            boots.setdefault((job.impl, job.bits), []).append(job)
        self._count("emulate", self._emulate, boots.values())
        timed = checked(self._paper.timed)
        sizes = sorted({job.bits for job in timed})
        by_minima = self._paper.by_minima
        steps = self._minima.inputs if by_minima else RUNS
        self._progress.start("bench", len(sizes) * steps)
        time = self._time_minima if by_minima else self._time
        for bits in sizes:
            time({job: built for job, built in timed.items() if job.bits == bits})
        signing = checked(self._paper.signing)
        for bits in sorted({job.bits for job in signing}):
            self._progress.start("openssl", RUNS)
            self._time_signatures({job: it for job, it in signing.items() if job.bits == bits})

    def results(self, command: str) -> Results:
        """Returns the run's results, with `command` as the way to repeat each measurement.

        No narrower command would have the same input, or interleave the same implementations.
        """
        results = self._evaluation.results(command)
        results.cells += [*self._counts, *(answer.cell for answer in self._signatures)]
        known = catalogue.built_in()
        results.impls |= {job.impl: describe(known[job.impl]) for job in self._paper.emulated}
        for job in self._paper.signing:
            info = results.impls[inside(job.impl)] = describe(known[job.impl])
            info.summary = f"RSA signatures by OpenSSL, with {job.impl} in the provider"
        for cell in results.cells:
            cell.again = cell.again if cell.role is Role.SCREEN else command
        return results

    def files(self) -> dict[str, bytes]:
        answers = [*self._evaluation.answers, *self._signatures]
        return {name: data for answer in answers for name, data in answer.files.items()}

    def _count(self, stage: str, count: Callable[[_Task], Cell], tasks: Collection[_Task]) -> None:
        self._progress.start(stage, len(tasks))
        with all_cores() as pool:
            for cell in pool.map(count, tasks):
                self._counts.append(cell)
                self._progress.advance()

    def _count_words(self, task: tuple[PaperJob, Build]) -> Cell:
        job, built = task
        question = Question(built.target, "count", job.bits, None, self._seed)
        try:
            count = word_multiplications(built, job.bits, self._seed)
        except EXPECTED_FAILURES as failure:
            return failure_cell(question, built.info, failure)
        self.measurements.counted[job] = np.array([float(count)])
        reason = f"{count:,} word multiplications."
        return make_cell(question, built.info, "pass", reason, Counted(word_multiplications=count))

    def _emulate(self, asked: Sequence[PaperJob]) -> Cell:
        """Counts the instructions of one IFMA build's kernels under the emulator.

        This CPU cannot run the build, so the emulator also checks its results.
        """
        [target] = make_targets([catalogue.built_in()[asked[0].impl]])
        question = Question(target, "count", asked[0].bits, None, self._seed)
        kernels = [job.kernel or "" for job in asked]
        try:
            built = ifma_build(target)
            counts = count_kernels(built, question.bits, kernels)
        except EXPECTED_FAILURES as failure:
            return failure_cell(question, target.describe(), failure)
        self.measurements.executed.update(zip(asked, counts, strict=True))
        reason = "The instructions of the IFMA build, counted under the Bochs emulator."
        block = Counted(instructions=dict(zip(kernels, counts, strict=True)))
        return make_cell(question, built.info, "pass", reason, block, evidence="emulator")

    def _question(self, job: PaperJob, built: Build) -> Question:
        return Question(built.target, "bench", job.bits, None, self._seed)

    def _time_minima(self, builds: dict[PaperJob, Build]) -> None:
        entries = [minima.Entry(self._question(job, b), b, job.kernel) for job, b in builds.items()]
        finished = minima.race(entries, self._minima, self._progress.advance)
        for job, (answer, estimate) in zip(builds, finished, strict=True):
            self._evaluation.answers.append(answer)
            if estimate is not None:
                self.measurements.timed[job] = estimate

    def _time(self, builds: dict[PaperJob, Build]) -> None:
        asked = {}
        for job, built in builds.items():
            operands = functools.partial(average_operands, job.bits, self._seed)
            asked[job] = self._question(job, built), built, Workload(job.kernel, operands)
        self._race(asked, self._evaluation.answers)

    def _time_signatures(self, builds: dict[PaperJob, Build]) -> None:
        with contextlib.ExitStack() as stack:
            asked = {}
            for job, built in builds.items():
                question = inside_openssl.question_for(built, job.bits, self._seed)
                try:
                    signer = inside_openssl.signer(stack, question, built)
                    asked[job._replace(impl=inside(job.impl))] = question, *signer
                except EXPECTED_FAILURES as failure:
                    self._signatures.append(Answer(failure_cell(question, built.info, failure)))
            if asked:
                self._race(asked, self._signatures)

    def _race(
        self, asked: dict[PaperJob, tuple[Question, Build, Workload]], answers: list[Answer]
    ) -> None:
        finished = bench.race(list(asked.values()), self._effort, self._progress.advance)
        for job, (answer, floors) in zip(asked, finished, strict=True):
            answers.append(answer)
            if floors is not None and (mean := Speed.of(answer.cell).ticks_min_of_5) is not None:
                self.measurements.timed[job] = floors
                self.measurements.means[job] = mean
