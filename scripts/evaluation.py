"""Runs an evaluation: builds and the deterministic engines on all cores, then timing alone."""

import contextlib
import functools
import hashlib
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Protocol

from ctexp.harness import bench, child, host, inputs, manifest
from ctexp.harness.build import Build, Target, build, for_valgrind, sources_sha256
from ctexp.harness.check import check
from ctexp.harness.engine import Answer, Question, answer_safely, make_cell
from ctexp.harness.errors import Unavailable, WrongCpu
from ctexp.harness.files import ROOT
from ctexp.harness.manifest import Implementation
from ctexp.harness.results import SCHEMA, SECRETS, Cell, ImplInfo, Results, Run
from ctexp.harness.rsa.engine import rsa
from ctexp.harness.toolchain import BuildFailed, default_compiler
from ctexp.harness.vectors import load_vectors
from ctexp.leakage.ctgrind.engine import ctgrind
from ctexp.leakage.dudect.blinding import dudect_blinded
from ctexp.leakage.dudect.criteria import HARDWARE_FLOOR, Criteria
from ctexp.leakage.dudect.engine import Budget, dudect
from ctexp.leakage.emulator.engine import emulated
from ctexp.leakage.ops.engine import ops
from ctexp.leakage.trace.engine import trace
from ctexp.scripts.request import Request

REFERENCE = "openssl"

Asked = tuple[Question, Build]
Engine = Callable[[Question, Build], Answer]

_MAX_WORKERS = 16
_MAX_STRETCH = 8


class Progress(Protocol):
    def start(self, stage: str, steps: int) -> None: ...
    def advance(self) -> None: ...


@contextlib.contextmanager
def all_cores() -> Iterator[ThreadPoolExecutor]:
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


def under_valgrind(engine: Engine) -> Engine:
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


def describe(impl: Implementation) -> ImplInfo:
    source = impl.path if impl.prebuilt else impl.sources()[0]
    return ImplInfo(
        summary=impl.manifest.summary,
        source=str(source.relative_to(ROOT) if source.is_relative_to(ROOT) else source),
        sources_sha256=sources_sha256(impl),
        claims={secret: impl.manifest.claims.of(secret) for secret in SECRETS},
    )


def _key(question: Question) -> tuple[object, ...]:
    return make_cell(question, question.target.describe(), "skipped", "").key


class Evaluation:
    def __init__(
        self,
        request: Request,
        progress: Progress,
        on_answer: Callable[[Answer], None] = lambda _: None,
    ) -> None:
        self._request, self._progress, self._on_answer = request, progress, on_answer
        self._started = datetime.now(UTC)
        self._vectors = load_vectors(request.vectors)
        plan = request.plan(self._vectors.suites)
        self._order = {_key(question): position for position, question in enumerate(plan)}
        manifests = [target.impl.manifest for target in request.targets]
        options = (
            manifests,
            request.profile_name,
            request.budget,
            request.tolerance,
            self._vectors.files,
        )
        self._plan_id = hashlib.sha256(repr([*self._order, options]).encode()).hexdigest()[:16]
        index, count = request.shard
        self._questions = plan[index - 1 :: count]
        self._impls = {target.impl.name: describe(target.impl) for target in request.targets}
        self._builds: dict[Target, Build | Unavailable] = {}
        self._checks: dict[tuple[Target, int], Cell] = {}
        self.answers: list[Answer] = []

    def build(self) -> None:
        """Builds what is not built yet. It is apart from `run` so that bad code fails early."""
        wanted = {question.target: None for question in self._questions}
        targets = [target for target in wanted if target not in self._builds]
        self._progress.start("build", len(targets))
        with all_cores() as pool:
            for target, built in zip(targets, pool.map(_try_build, targets), strict=True):
                self._builds[target] = built
                self._progress.advance()

    def reuse(self, earlier: Sequence[Answer]) -> None:
        """Takes over the answers whose shared object is still the same."""
        self.build()
        known = {a.cell.key: a for a in earlier if a.cell.verdict not in ("skipped", "error")}
        for question in list(self._questions):
            answer, built = known.get(_key(question)), self._builds[question.target]
            if not answer or not isinstance(built, Build):
                continue
            if answer.cell.build in (built.info, for_valgrind(built).info):
                self.answers.append(answer)
                self._questions.remove(question)
                if question.engine == "check":
                    self._checks[question.target, question.bits] = answer.cell

    def run(self) -> None:
        self.build()
        with all_cores() as pool:
            self._check(pool)
            flips = self._request.profile.flips
            deterministic: dict[str, Engine] = {
                "ctgrind": under_valgrind(ctgrind),
                "trace": under_valgrind(functools.partial(trace, flips=flips)),
                "ops": ops,
                "emulator": emulated,
            }
            stages = {
                name: [pool.submit(self._ask, engine, asked) for asked in self._runnable(name)]
                for name, engine in deterministic.items()
            }
            for name, futures in stages.items():
                self._progress.start(name, len(futures))
                for future in as_completed(futures):
                    self._record(future.result())
        self._bench()
        self._rsa()
        self._dudect()

    def results(self, command: str) -> Results:
        cells = [answer.cell for answer in self.answers]
        cells.sort(key=lambda cell: self._order.get(cell.key, -1))
        cells.sort(key=lambda cell: list(self._impls).index(cell.impl))
        run = Run(
            version=version("ctexp"),
            started=self._started.isoformat(timespec="seconds"),
            seconds=round((datetime.now(UTC) - self._started).total_seconds(), 1),
            profile=self._request.profile_name,
            seed=self._request.seed,
            command=command,
            plan=self._plan_id,
        )
        if self._request.shard[1] > 1:
            run.shards, run.shard_count = [self._request.shard[0]], self._request.shard[1]
        return Results(
            schema_version=SCHEMA,
            host=host.describe(),
            run=run,
            impls=self._impls,
            vectors=self._vectors.files,
            cells=cells,
        )

    def _keep(self, *answers: Answer) -> None:
        for answer in answers:
            self.answers.append(answer)
            self._on_answer(answer)

    def _record(self, answer: Answer) -> None:
        self._keep(answer)
        self._progress.advance()

    @staticmethod
    def _ask(engine: Engine, asked: Asked) -> Answer:
        return answer_safely(*asked, lambda: engine(*asked))

    def _runnable(self, engine: str) -> list[Asked]:
        """Returns the questions that can be put, and records the others as skipped."""
        runnable = []
        for question in (each for each in self._questions if each.engine == engine):
            built = self._builds[question.target]
            checked = self._checks.get((question.target, question.bits))
            if isinstance(built, WrongCpu) and engine == "emulator":  # which makes its own build
                built = Build(question.target, Path(), question.target.describe())
            if isinstance(built, Unavailable):
                info, reason = question.target.describe(), str(built)
                cause = "cpu" if isinstance(built, WrongCpu) else "host"
            elif checked is None or checked.verdict == "pass" or engine == "rsa":
                runnable.append((question, built))
                continue
            elif checked.skip_cause:
                info, reason, cause = built.info, checked.reason or "", checked.skip_cause
            else:
                info, reason, cause = built.info, "It failed check at this size.", "failed"
            self._keep(Answer(make_cell(question, info, "skipped", reason, skip_cause=cause)))
        return runnable

    def _check(self, pool: ThreadPoolExecutor) -> None:
        """Checks every size that any engine uses: a verdict on wrong code would mean nothing.

        A check that was not asked for, or is another shard's, becomes a cell only if it fails.
        """
        seed, full = self._request.seed, self._request.checked_sizes()
        asked = {(question.target, question.bits) for question, _ in self._runnable("check")}
        needed = {(q.target, q.bits): None for q in self._questions if q.engine != "rsa"}
        todo = [
            (Question(target, "check", bits, None, seed), built)
            for target, bits in needed
            if (target, bits) not in self._checks
            and isinstance(built := self._builds[target], Build)
        ]
        self._progress.start("check", len(todo))
        pending = []
        for bits in sorted({question.bits for question, _ in todo}):
            generated = inputs.suites(bits, seed) if bits in full else []
            vectors = self._vectors.suites.get(bits, [])
            engine = functools.partial(check, generated=generated, vectors=vectors)
            at_size = [each for each in todo if each[0].bits == bits]
            pending += [(each[0], pool.submit(self._ask, engine, each)) for each in at_size]
        for question, future in pending:
            answer, where = future.result(), (question.target, question.bits)
            self._checks[where] = answer.cell
            if where in asked or answer.cell.verdict not in ("pass", "skipped"):
                self._keep(answer)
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
            self._keep(*bench.bench(at_size, self._reference(), effort, self._progress.advance))

    def _rsa(self) -> None:
        effort = self._request.profile.bench
        for bits, at_size in self._by_size("rsa", bench.RUNS).items():
            vectors = self._vectors.rsa_suites(bits)
            self._keep(*rsa(at_size, vectors, effort, self._progress.advance))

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
