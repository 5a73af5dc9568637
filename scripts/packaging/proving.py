"""Evaluates a package's shared object as each CPU will run it, and says why it may not ship.

The assessment judges the cells as in any run. A package needs more than a run that passes, and this
module adds those conditions.
"""

import re
import shutil
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse
from pathlib import Path

from ctexp.harness import elf, host, plugins
from ctexp.harness.assessment import erasure
from ctexp.harness.assessment.evidence import Strength
from ctexp.harness.assessment.rows import Row
from ctexp.harness.assessment.run import Assessment
from ctexp.harness.build import Target
from ctexp.harness.check.engine import accepted_sizes
from ctexp.harness.display.text import some
from ctexp.harness.engine import Question
from ctexp.harness.errors import InputError, Unavailable
from ctexp.harness.manifest import Claims, Implementation, Manifest
from ctexp.harness.numbers import MAX_EXPONENT_BITS
from ctexp.harness.options import Options
from ctexp.harness.results import Cell
from ctexp.harness.roles import Role
from ctexp.harness.terms import SECRETS
from ctexp.leakage.prove.survey import Numbers, numbers, ranges, span, spanned
from ctexp.scripts.packaging import cpus
from ctexp.scripts.packaging.library import DEBUG, SHARED, Library, Limits
from ctexp.scripts.packaging.parts import Part
from ctexp.scripts.running import run
from ctexp.scripts.running.request import Request

_ENGINES = ["check", "prove", "interpreter"]
_CHOICE = "CTEXP_TARGET"  # This variable makes the library run another build than its best.
_LEAST_EXPONENT_LIMIT = 2
# The functions of the C library that a build may use. They read no setting, and threads share
# nothing through them.
_STATELESS = re.compile(
    r"(__)?(mem(cpy|move|set|cmp)|mempcpy|bcmp|(explicit_)?bzero|str(len|n?cmp))(_chk)?"
    r"|(m|c|re|aligned_)alloc|(posix_)?memalign|free"
    r"|abort|__assert_fail|__stack_chk_(fail|guard)|__errno_location"
    r"|fe(get|set|hold|update|clear|test)\w+|(fma|floor|ceil|trunc|l{,2}rint|nearbyint|ldexp)f?"
    r"|__cxa_finalize|__gmon_start__|_ITM_\w+"  # The compiler's start files name these.
)


def can_run(target: Target) -> bool:
    return target.is_foreign or target.features <= host.cpu_features()


def _compares_results(target: Target) -> Role:
    """Returns the role of the engine that checks this target's results: `check` or
    `interpreter`."""
    return Role.SCREEN if can_run(target) else Role.EMULATION


def _build_of(subject: Target) -> str:
    return subject.impl.manifest.env[_CHOICE]


@dataclass(frozen=True)
class _Request(Request):
    """The request for a run that examines a package."""

    accepted: Numbers = 0

    def sizes(self, engine: str) -> Sequence[int]:
        """Returns the engine's usual sizes that the library accepts, or else its largest size."""
        usual = super().sizes(engine)
        taken = [bits for bits in usual if self.accepted >> bits & 1]
        return taken if taken or not usual else [self.accepted.bit_length() - 1]

    def plan(self, vector_sizes: Collection[int]) -> list[Question]:
        """Plans a proof for every subject, and one check of results for each build.

        That check runs the build, or interprets it if this CPU cannot run it.
        """

        def is_wanted(role: Role, target: Target) -> bool:
            is_own_cpu = _build_of(target) == target.cpu
            return role is Role.PROOF or (is_own_cpu and role is _compares_results(target))

        planned = super().plan(vector_sizes)
        return [it for it in planned if is_wanted(plugins.engine(it.engine).role, it.target)]


def _common_sizes(parts: Sequence[Part]) -> tuple[Numbers, Numbers]:
    """Returns the sizes that all builds accept, and the sizes that at least one accepts."""
    every, any_one = -1, 0
    for part in parts:
        accepted = numbers(accepted_sizes(part.built)[1])
        every, any_one = every & accepted, any_one | accepted
    return every, any_one


def accepted(library: Library) -> Numbers:
    """Returns the sizes of modulus that the library accepts."""
    return _common_sizes(library.parts)[0] & ~spanned(library.limits.sizes)


def first_limits(parts: Sequence[Part]) -> Limits:
    """Returns the limits to start with, which refuse each size that some build does not accept.

    The library then accepts the same sizes on every CPU, so one list of sizes is true of all.
    """
    impl = parts[0].target.impl
    if not any(can_run(part.target) for part in parts):
        raise Unavailable(
            f"This CPU runs none of the builds of {impl.name}, so it cannot examine the package."
            " Add a --target that this CPU can run, or make the package on another machine."
        )
    every, any_one = _common_sizes(parts)
    if not every:
        raise InputError(f"{impl.name} has no size that it supports on all the targets.")
    return Limits(ranges(any_one & ~every), impl.manifest.max_exponent_bits or MAX_EXPONENT_BITS)


def _shown_cpus(part: Part) -> dict[str, str]:
    """Returns the CPUs on which a build must be proved, each with the name that its cells get.

    A build also runs on CPUs that have more features than its target, but too few for the next
    build. If it could notice those features, it is proved on every later target too.
    """
    name, cpu, known = part.built.impl.name, part.target.cpu, [*part.target.machine.targets]
    richer = known[known.index(cpu) + 1 :] if cpus.may_notice_cpu(part.built) else []
    return {cpu: name} | dict.fromkeys(richer, f"{name}@{cpu}")


def _subjects(library: Library, file: Path, part: Part) -> Iterator[Target]:
    """Yields what to evaluate for one build: the finished library, on each CPU of _shown_cpus.

    Each gets a manifest that claims everything and accepts no finding, whatever the
    implementation's own manifest says.
    """
    limit = library.limits.max_exponent_bits
    manifest = Manifest(
        summary=library.impl.manifest.summary,
        env={_CHOICE: part.target.cpu},
        max_exponent_bits=limit if limit < MAX_EXPONENT_BITS else None,
        claims=Claims(exponent="constant-time", base="constant-time", modulus="constant-time"),
        erases=list(SECRETS),
    )
    for cpu, name in _shown_cpus(part).items():
        impl = Implementation(name, file, manifest, library.impl.argument)
        yield replace(part.target, impl=impl, cpu=cpu)


def variables(parts: Sequence[Part]) -> Iterator[str]:
    """Yields a message if a build has writable static data.

    Code that has none cannot write any, at any size or on any CPU, so this needs no proof.
    """
    found = (name for part in parts for name in elf.read(part.path).variables())
    # GCC appends a number to the name of a function's own static variable.
    if names := [re.sub(r"\.\d+$", "", name) for name in found]:
        yield (
            f"It has static data that it can write ({some(names, 5)}), which all threads would"
            " share. Move that into the context, or declare it const."
        )


def _other_imports(part: Part) -> list[str]:
    symbols = elf.read(part.built.path).dynamic_symbols
    names = {each.name for each in symbols if each.name and not each.is_defined}
    return sorted(filterfalse(_STATELESS.fullmatch, names))


@dataclass(frozen=True)
class Examined:
    """A library with the assessment of its run."""

    library: Library
    assessment: Assessment

    def rows(self, part: Part) -> list[Row]:
        """Returns the build's row for each CPU on which it was proved, its own target first."""
        found = {(row.cells[0].target, row.impl): row for row in self.assessment.rows}
        return [found[shown] for shown in _shown_cpus(part).items()]

    def compared(self, part: Part) -> list[Cell]:
        """Returns the cells that checked the build's results and found them right."""
        role = _compares_results(part.target)
        return [c for c in self.rows(part)[0].cells if c.role is role and c.verdict == "pass"]

    def _unproved(self, row: Row) -> Iterator[str]:
        for secret in SECRETS:
            standing = self.assessment.standings(row)[secret]
            if standing.strength < Strength.PROVED:
                yield f"The {secret} is {standing.strength}."
            elif not any(each.is_for_all_sizes for each in standing.known):
                yield f"The {secret} has no proof over all sizes."
            elif standing.left_out:
                yield f"The proof for the {secret} leaves out some {', '.join(standing.left_out)}."
        yield from erasure.shortfalls(row.cells)

    def shortfalls(self) -> Iterator[str]:
        """Yields a message for each thing that a package needs and that a passed run may lack."""
        for part in self.library.parts:
            texts = [text for row in self.rows(part) for text in self._unproved(row)]
            if not any(cell.bits is None for cell in self.compared(part)):
                texts.append("Its results were not checked over all sizes.")
            if names := _other_imports(part):
                texts.append(
                    f"It uses the C library's {some(names, 5)}, which may read the environment or"
                    " keep state that threads share. Remove those uses."
                )
            yield from (f"For {part.target.cpu}: {text}" for text in dict.fromkeys(texts))

    def narrower_limits(self) -> Limits | None:
        """Returns limits that also refuse the inputs which the proofs left out.

        Returns None if nothing was left out, or if the library would then accept nothing.
        """
        old = self.library.limits
        sizes, longest = spanned(old.sizes), old.max_exponent_bits
        for row in self.assessment.rows:
            for secret in SECRETS:
                for what, left in self.assessment.standings(row)[secret].left_out.items():
                    if what == "exponents":
                        longest = min(longest, min(left)[0] - 1)
                        continue
                    for first, last in left:
                        sizes |= span(first, last)
        new = Limits(ranges(sizes), longest)
        is_of_use = longest >= _LEAST_EXPONENT_LIMIT and accepted(self.library) & ~sizes
        return new if is_of_use and new != old else None


def examine(library: Library, report: Path, command: str) -> Examined:
    """Evaluates the library, and writes the run into the folder `report`."""
    named = [part.target.cpu for part in library.parts]
    options = Options(impls=[library.impl.argument], target=named, engines=_ENGINES)
    if all(can_run(part.target) for part in library.parts):
        options = options.but(engines=_ENGINES[:-1])
    with tempfile.TemporaryDirectory(prefix="ctexp-") as folder:
        file = Path(shutil.copy(library.shared, Path(folder, SHARED)))
        shutil.copy(library.debug, Path(folder, DEBUG))
        targets = [each for part in library.parts for each in _subjects(library, file, part)]
        request = _Request(options, targets, accepted=accepted(library))
        results = run.evaluate(request, report, command)
    return Examined(library, Assessment(results))
