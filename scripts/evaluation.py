"""Runs an evaluation: builds and the deterministic engines on all cores, then timing alone."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Protocol

from ctexp.harness import bench, child, host, inputs, manifest
from ctexp.harness.build import Build, Target, build, for_valgrind
from ctexp.harness.check import check
from ctexp.harness.engine import Answer, Question, answer_safely, make_cell
from ctexp.harness.errors import Unavailable
from ctexp.harness.results import SCHEMA, SECRETS, Cell, ImplInfo, Results, Run
from ctexp.harness.rsa.engine import rsa
from ctexp.harness.toolchain import BuildFailed, default_compiler
from ctexp.harness.vectors import load_vectors
from ctexp.leakage.ctgrind.engine import ctgrind
from ctexp.leakage.dudect.blinding import dudect_blinded
from ctexp.leakage.dudect.criteria import HARDWARE_FLOOR, Criteria
from ctexp.leakage.dudect.engine import Budget, dudect
from ctexp.leakage.trace.engine import trace
from ctexp.scripts.request import DEFAULT_ENGINES, ENGINES, Request

REFERENCE = "openssl"

Asked = tuple[Question, Build]
Engine = Callable[[Question, Build], Answer]

_MAX_WORKERS = 16
_MAX_STRETCH = 8


class Progress(Protocol):
    def start(self, stage: str, steps: int) -> None: ...
    def advance(self) -> None: ...


@contextlib.contextmanager
def _all_cores() -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(min(len(host.cores()), _MAX_WORKERS))
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        child.kill_all()


def _try_build(target: Target) -> Build | Unavailable:
    try:
        return build(target)
    except Unavailable as missing:
        return missing


def _under_valgrind(engine: Engine) -> Engine:
    def examine(question: Question, native: Build) -> Answer:
        twin = for_valgrind(native)
        answer = engine(question, twin)
        if twin is not native:
            answer.cell.evidence = "another binary"
            answer.cell.reason = (
                f"{answer.cell.reason} This is a build without the AVX-512 kernel, which Valgrind"
                " cannot run, and not the binary that was timed."
            )
        return answer

    return examine


class Evaluation:
    def __init__(self, request: Request, progress: Progress) -> None:
        self._request, self._progress = request, progress
        self._started = datetime.now(UTC)
        self._vectors = load_vectors(request.vectors)
        self._builds: dict[Target, Build | Unavailable] = {}
        self._checks: dict[tuple[Target, int], Cell] = {}
        self.answers: list[Answer] = []

    def run(self) -> None:
        with _all_cores() as pool:
            self._build(pool)
            self._check(pool)
            flips = self._request.profile.flips
            deterministic: dict[str, Engine] = {
                "ctgrind": _under_valgrind(ctgrind),
                "trace": _under_valgrind(functools.partial(trace, flips=flips)),
            }
            for name, engine in deterministic.items():
                runnable = self._runnable(name)
                self._progress.start(name, len(runnable))
                for answer in pool.map(functools.partial(self._ask, engine), runnable):
                    self._record(answer)
        self._bench()
        self._rsa()
        self._dudect()

    def results(self, command: str) -> Results:
        impls = {target.impl.name: target.impl.manifest for target in self._request.targets}
        order = list(impls)
        cells = sorted(
            (answer.cell for answer in self.answers),
            key=lambda cell: (order.index(cell.impl), ENGINES.index(cell.engine), cell.bits),
        )
        run = Run(
            version=version("ctexp"),
            started=self._started.isoformat(timespec="seconds"),
            seconds=round((datetime.now(UTC) - self._started).total_seconds(), 1),
            profile=self._request.profile_name,
            seed=self._request.seed,
            command=command,
        )
        described = {
            name: ImplInfo(summary=m.summary, claims={s: m.claims.of(s) for s in SECRETS})
            for name, m in impls.items()
        }
        return Results(
            schema_version=SCHEMA,
            host=host.describe(),
            run=run,
            impls=described,
            vectors=self._vectors.files,
            cells=cells,
        )

    def _record(self, answer: Answer) -> None:
        self.answers.append(answer)
        self._progress.advance()

    @staticmethod
    def _ask(engine: Engine, asked: Asked) -> Answer:
        return answer_safely(*asked, lambda: engine(*asked))

    def _build(self, pool: ThreadPoolExecutor) -> None:
        targets = self._request.targets
        self._progress.start("build", len(targets))
        for target, built in zip(targets, pool.map(_try_build, targets), strict=True):
            self._builds[target] = built
            self._progress.advance()

    def _runnable(self, engine: str, sizes: Sequence[int] | None = None) -> list[Asked]:
        """Returns the questions that can be put, and records the others as skipped."""
        runnable = []
        for question in self._request.questions(engine, sizes):
            built = self._builds[question.target]
            checked = self._checks.get((question.target, question.bits))
            if isinstance(built, Unavailable):
                info, reason, cause = question.target.describe(), str(built), "host"
            elif checked is None or checked.verdict == "pass":
                runnable.append((question, built))
                continue
            elif checked.skip_cause:
                info, reason, cause = built.info, checked.reason or "", checked.skip_cause
            else:
                info, reason, cause = built.info, "It failed check at this size.", "failed"
            if engine in self._request.engines:
                cell = make_cell(question, info, "skipped", reason, skip_cause=cause)
                self.answers.append(Answer(cell))
        return runnable

    def _check(self, pool: ThreadPoolExecutor) -> None:
        """Checks every size that any engine uses: a verdict on wrong code would mean nothing.

        If `check` was not asked for, only its failures become cells. `rsa` checks for itself.
        """
        request = self._request
        used = {bits for engine in DEFAULT_ENGINES for bits in request.sizes(engine)}
        runnable = self._runnable("check", sorted(used | set(self._vectors.suites)))
        self._progress.start("check", len(runnable))
        pending = []
        for bits in sorted({question.bits for question, _ in runnable}):
            generated = inputs.suites(bits, request.seed) if bits in used else []
            engine = functools.partial(
                check, generated=generated, vectors=self._vectors.suites.get(bits, [])
            )
            at_size = [asked for asked in runnable if asked[0].bits == bits]
            pending += [(asked[0], pool.submit(self._ask, engine, asked)) for asked in at_size]
        for question, future in pending:
            answer = future.result()
            self._checks[question.target, question.bits] = answer.cell
            wanted = "check" in request.engines or answer.cell.vectors
            if wanted or answer.cell.verdict not in ("pass", "skipped"):
                self.answers.append(answer)
            self._progress.advance()

    def _reference(self) -> Build | None:
        wanted = manifest.built_in()[REFERENCE]
        for target, built in self._builds.items():
            if (target.impl.name, target.impl.path) == (wanted.name, wanted.path):
                return built if isinstance(built, Build) else None
        try:
            return build(Target(wanted, default_compiler()))
        except (Unavailable, BuildFailed):
            return None

    def _by_size(self, engine: str, steps_per_size: int = 0) -> dict[int, list[Asked]]:
        """Starts a timing stage. Its progress is counted in cells unless a size has fixed steps."""
        groups: dict[int, list[Asked]] = {}
        for asked in (runnable := self._runnable(engine)):
            groups.setdefault(asked[0].bits, []).append(asked)
        self._progress.start(engine, steps_per_size * len(groups) or len(runnable))
        return groups

    def _bench(self) -> None:
        effort = self._request.profile.bench
        for at_size in self._by_size("bench", bench.RUNS).values():
            self.answers += bench.bench(at_size, self._reference(), effort, self._progress.advance)

    def _rsa(self) -> None:
        effort = self._request.profile.bench
        for bits, at_size in self._by_size("rsa", bench.RUNS).items():
            vectors = self._vectors.rsa_suites(bits)
            self.answers += rsa(at_size, vectors, effort, self._progress.advance)

    def _dudect(self) -> None:
        """Without --budget, a cell that has no verdict yet may draw on time that others left."""
        request, profile = self._request, self._request.profile
        criteria = Criteria(
            resolution=profile.resolution, tolerance=request.tolerance, floor=HARDWARE_FLOOR
        )
        for bits, at_size in self._by_size("dudect").items():
            seconds = min(profile.timing_seconds, profile.timing_total / len(at_size))
            slowness = max(1, bits / 512) ** 2
            deadline = time.monotonic() + 2 * profile.timing_total * slowness
            for done, asked in enumerate(at_size):
                spare = deadline - time.monotonic() - seconds * (len(at_size) - done)
                limit = min(
                    seconds + max(spare, 0), _MAX_STRETCH * profile.timing_seconds * slowness
                )
                budget = Budget(request.budget or seconds, request.budget or limit)
                timer = dudect_blinded if asked[0].blinding else dudect
                engine = functools.partial(timer, criteria=criteria, budget=budget)
                self._record(self._ask(engine, asked))
