"""What the options of a run select: its builds, its engines and the plan of its cells."""

import itertools
import shutil
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self, get_args

from ctexp.harness import plugins, toolchain
from ctexp.harness.build import LEVELS, Target
from ctexp.harness.declaration import Engine
from ctexp.harness.engine import ALL_SIZES, Question
from ctexp.harness.errors import InputError, choose
from ctexp.harness.machine import TARGETS
from ctexp.harness.manifest import Implementation
from ctexp.harness.options import Options
from ctexp.harness.profiles import EXAMINED_SECRETS
from ctexp.harness.roles import Role
from ctexp.harness.terms import BLINDED_SECRETS, NATIVE, Blinding
from ctexp.harness.tolerance import Tolerance
from ctexp.scripts.running import catalogue
from ctexp.scripts.tuning import stored


def default_engines() -> list[str]:
    return [engine.name for engine in plugins.engines() if engine.offered and engine.default]


def make_targets(impls: Sequence[Implementation], options: Options | None = None) -> list[Target]:
    """Returns a target for each implementation, CPU, and compiler and level that it takes."""
    options = options or Options()
    for compiler in options.cc or ():
        if not shutil.which(compiler):
            raise InputError(f"--cc names {compiler}, which is not installed.")
    compilers = options.cc or [toolchain.default_compiler()]
    levels = {choose("--opt", name.replace("-", ""), LEVELS): None for name in options.opt or ()}
    cpus = [choose("--target", cpu, [NATIVE, *TARGETS]) for cpu in options.target or [NATIVE]]
    return [
        Target(stored.applied(impl, options.tuning), cc, level, cpu=cpu)
        for impl, cpu in itertools.product(impls, cpus)
        for cc in (compilers if impl.takes_cc else compilers[:1])
        for level in (levels if levels and impl.takes_opt else [None])
    ]


def with_tuning(options: Options, quiet: bool = False) -> Options:
    """Adds what `ctexp tune` picked for this CPU, unless --tuning is off."""
    if options.use_tuning == "off":
        return options
    request = Request.of(options)
    native = [target.impl for target in request.targets if target.cpu == NATIVE]
    picks = stored.picks_for([*native, *filter(None, [request.reference])], quiet)
    return options.but(tuning=picks or None)


@dataclass(frozen=True)
class Request:
    options: Options
    targets: Sequence[Target]
    reference: Implementation | None = None  # what speed is measured against, if not OpenSSL
    overview: bool = False  # The user named neither implementations nor engines.
    timed_anyway: frozenset[str] = frozenset()  # the implementations to time even if they fail

    @classmethod
    def of(cls, options: Options) -> Self:
        """Looks up what the options name, and runs nothing."""
        offered = [engine.name for engine in plugins.engines() if engine.offered]
        for name in options.engines or ():
            choose("--engines", name, offered)
        targets, reference = make_targets(catalogue.resolve(options.impls), options), None
        if options.reference is not None:
            reference = stored.applied(catalogue.resolve([options.reference])[0], options.tuning)
        return cls(options, targets, reference, not (options.impls or options.engines))

    @property
    def engines(self) -> list[str]:
        if self.options.only_vectors:
            return [engine.name for engine in plugins.engines() if engine.role is Role.SCREEN]
        return self.options.engines or default_engines()

    @property
    def seed(self) -> int:
        return self.options.seed or 0

    @property
    def profile_name(self) -> str:
        return self.options.profile

    @property
    def tolerance(self) -> Tolerance | None:
        return None if self.options.tolerance is None else Tolerance.parse(self.options.tolerance)

    def sizes(self, engine: str) -> Sequence[int]:
        if engine not in self.engines or self.options.only_vectors:
            return ()
        return self.options.bits or plugins.engine(engine).sizes.of(self)

    def plan(self, vector_sizes: Collection[int]) -> list[Question]:
        """Returns the questions of all shards, in an order that depends only on the options."""
        questions = []
        for engine in plugins.engines():
            sizes = set(self.sizes(engine.name))
            if engine.role is Role.SCREEN:
                sizes |= self.checked_sizes() if engine.name in self.engines else set()
                sizes |= set(vector_sizes)
            sweep = [ALL_SIZES] if engine.sweeps and sizes and not self.options.bits else []
            questions += self._questions(engine, [*sorted(sizes), *sweep])
        return questions

    def checked_sizes(self, without: Collection[str] = ()) -> set[int]:
        """Returns the sizes that any engine uses, except engines that check results themselves."""
        screened = (
            name for name in self.engines if plugins.engine(name).role is not Role.APPLICATION
        )
        return {bits for name in screened if name not in without for bits in self.sizes(name)}

    def proof_only_sizes(self) -> set[int]:
        provers = [name for name in self.engines if plugins.engine(name).role is Role.PROOF]
        return self.checked_sizes() - self.checked_sizes(without=provers)

    def _lengths(self, engine: Engine, bits: int) -> Sequence[int | None]:
        chosen = (self.options.exponent_bits or ()) if engine.takes_lengths else ()
        lengths = sorted({bits if length == "full" else length for length in chosen})
        return [length or None for length in lengths] or [None]  # ALL_SIZES has no one full length

    def _questions(self, engine: Engine, sizes: Sequence[int]) -> list[Question]:
        options = self.options
        wanted = options.secrets or EXAMINED_SECRETS.of(self)
        secrets = [each for name in wanted for each in engine.secrets if each == name]
        asked = (options.blinding or ()) if engine.role is Role.TIMING else ()
        blindings = [each for each in get_args(Blinding) if each in asked]
        questions = [
            Question(target, engine.name, bits, secret, self.seed, blinding, length)
            for bits in sizes
            for length in self._lengths(engine, bits)
            for target in self.targets
            for secret in (secrets if engine.secrets else [None])
            for blinding in (None, *(blindings if secret in BLINDED_SECRETS else ()))
        ]
        return [each for each in questions if options.bits or not engine.leaves_out(each, self)]
