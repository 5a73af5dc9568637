"""Runs an evaluation: builds and most engines on all cores, then those that must run alone."""

import contextlib
import functools
import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from ctexp.harness import host, plugins
from ctexp.harness.assessment.claims import is_at_stake
from ctexp.harness.assessment.evidence import Strength, lacks_proof, weigh
from ctexp.harness.build import Build, Target, build, sources_sha256
from ctexp.harness.coordinates import Coordinates
from ctexp.harness.declaration import Asked, Engine, Setting
from ctexp.harness.engine import (
    ALL_SIZES,
    EXPECTED_FAILURES,
    Answer,
    Question,
    answer_safely,
    failure_cell,
    make_cell,
)
from ctexp.harness.errors import Unavailable, UnsupportedSize, WrongCpu
from ctexp.harness.frames import name_of_source
from ctexp.harness.manifest import Implementation
from ctexp.harness.results import SCHEMA, Cell, ImplInfo, Results, Run
from ctexp.harness.roles import Role
from ctexp.harness.terms import NATIVE, SECRETS
from ctexp.harness.toolchain import BuildFailed, default_compiler
from ctexp.harness.vectors import load_vectors
from ctexp.harness.workers import all_cores
from ctexp.scripts.running import catalogue, fingerprint, inputs, provenance, worth_timing
from ctexp.scripts.running.progress import Progress
from ctexp.scripts.running.request import Request
from ctexp.scripts.running.screening import Screening

_Sizes = Callable[[int], bool]
_Stages = dict[str, list[Future[list[Answer]]]]  # by engine


def _any_size(_bits: int) -> bool:
    return True


def _try_build(target: Target) -> Build | Unavailable:
    try:
        return build(target)
    except Unavailable as missing:
        return missing


def describe(impl: Implementation) -> ImplInfo:
    source = impl.path if impl.prebuilt else impl.sources()[0]
    return ImplInfo(
        summary=impl.manifest.summary,
        source=name_of_source(source),
        sources_sha256=sources_sha256(impl),
        claims={secret: impl.manifest.claims.of(secret) for secret in SECRETS},
        erases=[secret for secret in SECRETS if secret in impl.manifest.erases] or None,
        max_exponent_bits=impl.manifest.max_exponent_bits,
        cpu=sorted(impl.manifest.cpu),
        model_claims=[kind for kind, made in impl.manifest.ops.by_kind().items() if made] or None,
    )


def _blank(question: Question) -> Cell:
    return make_cell(question, question.target.describe(), "skipped", "")


def _key(question: Question) -> Coordinates:
    """Returns the coordinates of the cell that will answer the question."""
    return _blank(question).coordinates


def _require_runnable(built: Build | Unavailable) -> Build | Unavailable:
    """Returns the build, or WrongCpu if it is for a --target with features that this CPU lacks."""
    if isinstance(built, Unavailable) or built.target.is_foreign:
        return built
    if not built.target.features <= host.cpu_features():
        return WrongCpu(f"This CPU cannot run code for {built.target.cpu}.")
    return built


def _subject(engine: Engine, target: Target, built: Build | Unavailable) -> Build | Unavailable:
    """Returns the build that the engine is to examine, or the reason why it cannot."""
    if engine.only_for and engine.only_for is not target.machine:
        return WrongCpu(f"{engine.name} examines only code for {engine.only_for.title}.")
    if target.is_foreign and not engine.crosses:
        needs = f"needs an {target.machine.title} host."
        if engine.role.measures_time:
            return WrongCpu(f"Emulated code cannot be timed, so timing {needs}")
        return WrongCpu(f"The engine {engine.name} {needs}")
    built = built if engine.role is Role.PROOF else _require_runnable(built)
    if isinstance(built, WrongCpu) and engine.role is Role.EMULATION:
        return Build(target, Path(), target.describe())
    return built


def _declined(engine: Engine, question: Question) -> UnsupportedSize | None:
    """Returns why the implementation does not take the question's exponent length, if it does not.

    Most engines can fall back on a shorter exponent. One that measures speed cannot, since speeds
    are comparable only at the same length.
    """
    return question.declines(
        question.exponent_bits or (question.bits if engine.role is Role.SPEED else 0)
    )


def _answers(engine: Engine, batch: Sequence[Asked], setting: Setting) -> Iterator[Answer]:
    """Yields an answer to every question, even if the engine lacks a tool or fails half-way."""
    try:
        for tool in engine.tools:
            if not (tool.foreign_version and all(q.target.is_foreign for q, _ in batch)):
                tool.require()
    except Unavailable as missing:
        yield from (Answer(failure_cell(q, built.info, missing)) for q, built in batch)
        return
    if engine.examine_together is None:
        assert engine.examine is not None
        for asked in batch:
            yield answer_safely(*asked, functools.partial(engine.examine, *asked, setting))
        return
    left, why = {_key(question): (question, built) for question, built in batch}, ""
    try:
        for answer in engine.examine_together(batch, setting):
            left.pop(answer.cell.coordinates, None)
            yield answer
    except EXPECTED_FAILURES as raised:
        # Any build may have caused it, and a finding may be lost. So all the rest are errors.
        why = f" {raised}".rstrip(".") + "."
    for question, built in left.values():
        yield Answer(make_cell(question, built.info, "error", f"The engine gave no answer.{why}"))


def _require_declared_keys(cell: Cell) -> None:
    declared = plugins.engine(cell.engine).block.model_fields
    if undeclared := sorted((cell.model_extra or {}).keys() - declared.keys()):
        raise TypeError(f"The block of {cell.engine} does not declare {', '.join(undeclared)}.")


class Evaluation:
    def __init__(
        self,
        request: Request,
        progress: Progress,
        on_answer: Callable[[Answer], None] = lambda _: None,
        has_slowed: Callable[[Cell], bool] = lambda _: False,
    ) -> None:
        """`has_slowed` says whether a cell's speed falls short of a baseline's."""
        self._has_slowed = has_slowed
        self._request, self._progress, self._on_answer = request, progress, on_answer
        self._started = datetime.now(UTC)
        self._vectors = load_vectors(list(map(Path, request.options.vectors)))
        self._plan = plan = request.plan({*self._vectors.suites, *self._vectors.scripts})
        self._order = {_key(question): position for position, question in enumerate(plan)}
        options = (
            [(target.impl.manifest, target.picks) for target in request.targets],
            request.options.model_dump(include={"profile", "budget"}),
            request.tolerance,
            request.options.lengths,
            bool(request.options.target),  # Even `--target native` leaves other CPUs out.
            self._vectors.files,
            self._vectors.digest(),
            request.reference and request.reference.name,
        )
        self._plan_id = hashlib.sha256(repr([*self._order, options]).encode()).hexdigest()[:16]
        index, count = request.options.share
        self._questions = plan[index - 1 :: count]
        self._impls = {target.impl.name: describe(target.impl) for target in request.targets}
        self._builds: dict[Target, Build | Unavailable] = {}
        self._examined: dict[object, Build] = {}
        self._screening = Screening(request, plan, progress)
        self._proofs: dict[Coordinates, Cell] = {}
        self._setting = Setting(
            profile_name=request.profile_name,
            overview=request.overview,
            budget=request.options.budget,
            tolerance=request.tolerance,
            vectors=self._vectors,
            used_sizes=request.checked_sizes(),
            proof_only_sizes=request.proof_only_sizes(),
            reference=self._reference,
            proof=lambda question: self._proofs.get(_key(question).any_engine),
            advance=lambda: None,
            lengths=request.options.lengths,
            full_length="full" in (request.options.exponent_bits or ()),
            tell=progress.tell,
            names_cpus=bool(request.options.target),
            names_sizes=bool(request.options.bits),
        )
        self.answers: list[Answer] = []

    def build(self) -> None:
        """Builds what is not built yet. Call it before `run` to learn of compile errors early."""
        wanted = {question.target: question for question in self._questions}
        targets = [target for target in wanted if target not in self._builds]
        self._progress.start("build", len(targets))
        with all_cores() as pool:
            for target, built in zip(targets, pool.map(_try_build, targets), strict=True):
                self._builds[target] = built
                if isinstance(built, Build):
                    self._examined[_key(wanted[target]).build] = built
                    if self._request.options.share[1] > 1:
                        fingerprint.add_to(built)
                self._progress.advance()
        for name in {target.impl.name for target in targets}:
            own = (each for each in self._examined.values() if each.impl.name == name)
            self._impls[name].files = inputs.sources_read(own) or None
        if self._request.reference:
            self._reference()

    def builds(self) -> list[Build]:
        """Returns the builds that could be made, and the reference if the user named one."""
        made = [*self._builds.values(), self._request.reference and self._reference()]
        return [each for each in made if isinstance(each, Build)]

    def reuse(self, earlier: Sequence[Answer]) -> None:
        """Takes over an interrupted run's answers that are about the code that would run now."""
        self.build()
        known = {
            a.cell.coordinates: a for a in earlier if a.cell.verdict not in ("skipped", "error")
        }
        left = []
        for question in self._questions:
            answer, built = known.get(_key(question)), self._builds[question.target]
            if answer and isinstance(built, Build) and provenance.is_current(answer.cell, built):
                self.answers.append(answer)
                self._progress.found(answer.cell)
                if plugins.engine(question.engine).role is Role.SCREEN:
                    self._screening.checks[question.target, question.bits] = answer.cell
            else:
                left.append(question)
        self._questions = left

    def run(self) -> None:
        self.build()
        engines = [each for each in plugins.engines() if each.role is not Role.SCREEN]
        sharing = [each for each in engines if not each.role.measures_time]
        provers = [each for each in sharing if each.role is Role.PROOF]
        with all_cores() as pool, all_cores() as beside:
            first = self._first_look(pool, provers)
            # The searches over all sizes wait for no check. They keep the cores busy while Python
            # computes the results that the checks expect.
            searches = self._start(beside, provers, lambda bits: bits == ALL_SIZES)
            self._screen(pool, lambda bits: bits not in first)
            proofs = self._start(pool, provers, lambda bits: bits not in (ALL_SIZES, *first))
            self._finish({name: searches[name] + futures for name, futures in proofs.items()})
            self._proofs = self._full_proofs()
            self._questions += self._backups()
            self._finish(self._start(pool, [each for each in sharing if each not in provers]))
        for engine in engines:
            if engine.role.measures_time:
                self._run_alone(engine)

    def results(self, command: str) -> Results:
        def unplanned(cell: Cell) -> int:
            return -1 if cell.role is Role.SCREEN else len(self._order)

        cells = sorted(
            (answer.cell for answer in self.answers), key=lambda cell: repr(cell.coordinates)
        )
        cells.sort(key=lambda cell: self._order.get(cell.coordinates, unplanned(cell)))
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
        index, count = self._request.options.share
        if count > 1:
            run.shards, run.shard_count = [index], count
        return Results(
            schema_version=SCHEMA,
            host=provenance.describe_host(each.machine for each in self._request.targets),
            run=run,
            impls=self._impls,
            vectors=self._vectors.files,
            cells=cells,
        )

    def _keep(self, *answers: Answer) -> None:
        for answer in answers:
            _require_declared_keys(answer.cell)
            if built := self._examined.get(answer.cell.coordinates.build):
                provenance.sign(answer.cell, built)
                answer.cell.screened = (
                    built.target,
                    answer.cell.bits,
                ) in self._screening.unlisted or None
            self.answers.append(answer)
            self._on_answer(answer)
            self._progress.found(answer.cell)

    def _runnable(self, engine: Engine, is_due: _Sizes = _any_size) -> list[Asked]:
        """Returns the questions that the engine can be asked, and records the others as skipped."""
        runnable, so_far = [], (answer.cell for answer in self.answers)
        untimed = worth_timing.builds_to_skip(engine, self._request, so_far)
        for question in (q for q in self._questions if q.engine == engine.name and is_due(q.bits)):
            built = _subject(engine, question.target, self._builds[question.target])
            checked = self._screening.checks.get((question.target, question.bits))
            if isinstance(built, Unavailable):
                info, reason = question.target.describe(), str(built)
                cause = "cpu" if isinstance(built, WrongCpu) else "host"
            elif declined := _declined(engine, question):
                self._keep(Answer(failure_cell(question, built.info, declined)))
                continue
            elif _key(question).build in untimed:
                info, reason, cause = built.info, worth_timing.why_skipped(engine), "failed"
            elif checked is None or checked.verdict == "pass" or engine.role is Role.APPLICATION:
                runnable.append((question, built))
                continue
            elif checked.skip_cause:
                info, reason, cause = built.info, checked.reason or "", checked.skip_cause
            else:
                info, cause = built.info, "failed"
                reason = f"It failed {checked.engine} at this size."
            self._keep(Answer(make_cell(question, info, "skipped", reason, skip_cause=cause)))
        return runnable

    def _batches(self, engine: Engine, is_due: _Sizes = _any_size) -> list[list[Asked]]:
        """Groups the questions by call of the engine: each alone, or all of one size together."""
        runnable = self._runnable(engine, is_due)
        if engine.examine:
            # The secrets of one size share proofs. Side by side, they would wait for each other.
            if engine.role is Role.PROOF:
                runnable.sort(key=lambda asked: asked[0].secret or "")
            return [[asked] for asked in runnable]
        sizes: defaultdict[object, list[Asked]] = defaultdict(list)
        for question, built in runnable:
            sizes[question.bits, question.exponent_bits].append((question, built))
        return list(sizes.values())

    def _submit(
        self, pool: ThreadPoolExecutor, engine: Engine, batch: Sequence[Asked]
    ) -> Future[list[Answer]]:
        further = self._screening.further.get(batch[0][0].target, ())
        setting = replace(self._setting, further_sizes=further)

        def examined() -> list[Answer]:
            answers = list(_answers(engine, batch, setting))
            # Tell of a failure now. `_keep` may get these only after other stages have ended.
            for answer in answers:
                self._progress.found(answer.cell)
            return answers

        return pool.submit(examined)

    def _first_look(self, pool: ThreadPoolExecutor, provers: Sequence[Engine]) -> list[int]:
        """Checks and proves the smallest size before all else, since most faults show there.

        Returns a list with that size. If there is only one size, it does nothing and the list is
        empty.
        """
        names = {engine.name for engine in provers}
        sizes = {q.bits for q in self._questions if q.engine in names}
        if len(sizes) < 2:
            return []
        first = min(sizes - {ALL_SIZES})
        self._screen(pool, lambda bits: bits == first, is_last=False)
        self._finish(self._start(pool, provers, lambda bits: bits == first), f" {first} bits")
        return [first]

    def _screen(self, pool: ThreadPoolExecutor, is_due: _Sizes, is_last: bool = True) -> None:
        screening = self._screening
        asked = {(each.target, each.bits) for each, _ in self._runnable(screening.engine, is_due)}
        builds = {
            target: built
            for target, made in self._builds.items()
            if isinstance(built := _require_runnable(made), Build)
        }
        submit = functools.partial(self._submit, pool, screening.engine)
        due = [question for question in self._questions if is_due(question.bits)]
        for answer in screening.run(pool, builds, due, asked, submit, is_last):
            self._keep(answer)
        known = {answer.cell.coordinates for answer in self.answers}
        self._keep(*(each for each in screening.swept() if each.cell.coordinates not in known))

    def _start(
        self, pool: ThreadPoolExecutor, engines: Sequence[Engine], is_due: _Sizes = _any_size
    ) -> _Stages:
        return {
            each.name: [self._submit(pool, each, batch) for batch in self._batches(each, is_due)]
            for each in engines
        }

    def _finish(self, stages: _Stages, detail: str = "") -> None:
        for name, futures in stages.items():
            self._progress.start(name + detail, len(futures))
            for future in as_completed(futures):
                self._keep(*future.result())
                self._progress.advance()

    def _backups(self) -> list[Question]:
        """Returns questions for the testing engines wherever a claim was left without a proof.

        The plan may lack them, since provers take sizes that the tests do not.
        """
        cells = [answer.cell for answer in self.answers]
        unproved = {c.coordinates for c in cells if c.bits and lacks_proof(c) and is_at_stake(c)}
        names = [name for name in self._request.engines if plugins.engine(name).role is Role.TEST]
        wanted = [
            replace(q, engine=name) for q in self._plan if _key(q) in unproved for name in names
        ]
        known = {*map(_key, self._questions), *(cell.coordinates for cell in cells)}
        return [question for question in wanted if _key(question) not in known]

    def _full_proofs(self) -> dict[Coordinates, Cell]:
        cells = (answer.cell for answer in self.answers)
        return {c.coordinates.any_engine: c for c in cells if weigh(c).strength == Strength.PROVED}

    def _run_alone(self, engine: Engine) -> None:
        batches = self._batches(engine)
        self._progress.start(engine.name, engine.rounds * len(batches) or sum(map(len, batches)))
        setting = replace(self._setting, advance=self._progress.advance)
        for batch in batches:
            for answer in self._retimed_if_slower(engine, batch, _answers(engine, batch, setting)):
                self._keep(answer)
                if not engine.rounds:
                    self._progress.advance()

    def _retimed_if_slower(
        self, engine: Engine, batch: Sequence[Asked], answers: Iterator[Answer]
    ) -> Iterator[Answer]:
        """Yields the answers, but first times again each build that seems slower than the baseline.

        The second measurement is longer, and has no other builds beside it. A brief one among many
        builds can miss the speed of code that warms up slowly.
        """
        profile = self._setting.profile_name
        longer = "standard" if profile == "quick" else profile
        setting = replace(self._setting, profile_name=longer, overview=False)
        for answer in answers:
            place = answer.cell.coordinates
            if self._has_slowed(answer.cell):
                alone = [asked for asked in batch if _key(asked[0]) == place]
                yield from _answers(engine, alone, setting)
            else:
                yield answer

    def _reference(self) -> Build | None:
        """Returns the build that speeds are compared with, or None if OpenSSL cannot be built.

        If the user named a reference, a failure to build it is raised instead.
        """
        asked = self._request.reference
        wanted = asked or catalogue.built_in()[catalogue.REFERENCE]
        for target, built in self._builds.items():
            same = (target.impl.name, target.impl.path) == (wanted.name, wanted.path)
            if same and target.cpu == NATIVE and isinstance(built, Build):
                return built
        with contextlib.suppress(*(() if asked else (Unavailable, BuildFailed))):
            return build(Target(wanted, default_compiler()))
        return None
