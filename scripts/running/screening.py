"""Checks every size that any engine uses, since a verdict on wrong code would mean nothing."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from dataclasses import replace

from ctexp.harness import plugins
from ctexp.harness.build import Build, Target
from ctexp.harness.check.plan import further_sizes
from ctexp.harness.check.sweep import Sweep
from ctexp.harness.declaration import Asked
from ctexp.harness.engine import ALL_SIZES, EXPECTED_FAILURES, Answer, Question, failure_cell
from ctexp.harness.numbers import MAX_BITS
from ctexp.harness.results import Cell
from ctexp.harness.roles import Role
from ctexp.scripts.running.progress import Progress
from ctexp.scripts.running.request import Request

_QUICKLY_CHECKED = 2048  # bits; these sizes come before the sweeps


class Screening:
    def __init__(self, request: Request, plan: Sequence[Question], progress: Progress) -> None:
        (self.engine,) = (each for each in plugins.engines() if each.role is Role.SCREEN)
        self._request, self._plan, self._progress = request, plan, progress
        self._sweeps: list[Sweep] = []
        self.checks: dict[tuple[Target, int], Cell] = {}
        self.unlisted: set[tuple[Target, int | None]] = (
            set()
        )  # checks that passed, but are no cells
        self.further: dict[Target, list[int]] = {}  # for each build, more sizes that it accepts

    def run(
        self,
        pool: ThreadPoolExecutor,
        builds: Mapping[Target, Build],
        questions: Iterable[Question],
        asked: Collection[tuple[Target, int]],
        submit: Callable[[Sequence[Asked]], Future[list[Answer]]],
        is_last: bool,
    ) -> Iterator[Answer]:
        """Checks the builds at the questions' sizes, and yields the answers that are to be cells.

        A check that was not `asked` for, or belongs to another shard, becomes a cell only if it
        fails. With `is_last`, it also checks the sizes that no question has.
        """
        screened = (q for q in questions if plugins.engine(q.engine).role is not Role.APPLICATION)
        todo = [
            (Question(target, self.engine.name, bits, None, self._request.seed), builds[target])
            for target, bits in {(q.target, q.bits): None for q in screened}
            if bits != ALL_SIZES and (target, bits) not in self.checks and target in builds
        ]
        further, failures = self._further_checks(builds) if is_last else ([], [])
        yield from failures
        unplanned = {(question.target, question.bits) for question, _ in further}
        todo = sorted(todo + further, key=lambda each: each[0].bits)
        tasks = [part for sweep in self._sweeps for part in sweep.parts()]
        sizes = "" if is_last or not todo else f" {todo[0][0].bits} bits"
        self._progress.start(self.engine.name + sizes, len(tasks) + len(todo))
        futures = [submit([each]) for each in todo if each[0].bits <= _QUICKLY_CHECKED]
        parts = list(map(pool.submit, tasks))
        futures += [submit([each]) for each in todo[len(futures) :]]
        for part in as_completed(parts):
            part.result()
            self._progress.advance()
        for (question, _), future in zip(todo, futures, strict=True):
            (answer,), where = future.result(), (question.target, question.bits)
            self.checks[where] = answer.cell
            unremarkable = ("skipped",) if where in unplanned else ("pass", "skipped")
            if where in asked or answer.cell.verdict not in unremarkable:
                yield answer
            elif answer.cell.verdict == "pass":
                self.unlisted.add(where)
            self._progress.advance()

    def swept(self) -> list[Answer]:
        """Returns, after `run`, each build's cell for all sizes, and one for each failed size."""
        return [answer for sweep in self._sweeps for answer in sweep.answers()]

    def _further_checks(self, builds: Mapping[Target, Build]) -> tuple[list[Asked], list[Answer]]:
        """Returns the checks at further sizes that the builds accept, and sets up their sweeps.

        The second list has a failure for each build whose sizes could not be learnt. With --bits,
        both are empty. The shard that has a build's first check also gets these checks and its
        sweep.
        """
        if self._request.options.bits or not self._request.sizes(self.engine.name):
            return [], []
        planned = [question for question in self._plan if question.engine == self.engine.name]
        index, count = self._request.options.share
        ours, found, failures = set(self._plan[index - 1 :: count]), [], []
        for target, built in builds.items():
            own = [question for question in planned if question.target == target]
            if not own:  # A package proves one build on several CPUs, and checks it on one.
                continue
            try:
                sweep = Sweep(own[0], built, self._request, self._progress.tell)
            except EXPECTED_FAILURES as failure:
                largest = replace(own[0], bits=MAX_BITS)
                failures.append(Answer(failure_cell(largest, built.info, failure)))
                continue
            sizes = self.further[target] = further_sizes(sweep.largest)
            if own[0] in ours:
                wanted = (replace(own[0], bits=bits) for bits in sizes)
                found += [(question, built) for question in wanted if question not in own]
                self._sweeps.append(sweep)
        return found, failures
