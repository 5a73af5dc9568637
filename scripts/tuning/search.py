"""Finds the fastest candidates for one implementation, one key of its [tune] after another.

A pick is the candidate chosen for one key at one size. A race times several builds together.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ctexp.harness.bench import engine as bench
from ctexp.harness.bench.effort import Effort
from ctexp.harness.bench.floors import with_interval
from ctexp.harness.bench.stopwatch import MODEXP
from ctexp.harness.build import Build, Target, build
from ctexp.harness.check import plan
from ctexp.harness.check.engine import check
from ctexp.harness.engine import Question, answer_safely
from ctexp.harness.errors import Misbehaved, Unavailable, WrongResult
from ctexp.harness.inputs import shortened
from ctexp.harness.manifest import Implementation
from ctexp.harness.results import Cell
from ctexp.harness.toolchain import default_compiler
from ctexp.harness.tuning import Picks
from ctexp.harness.workers import all_cores
from ctexp.scripts.running.progress import Progress
from ctexp.scripts.tuning.stored import Tuning, fingerprint

# Two builds of the same code differ by about this much, through their layout alone.
MIN_SPEEDUP = 1.01
_OPEN = 1.05  # A race is undecided if a candidate that did not win may be this much faster.
_HOPELESS = 0.5  # A candidate this slow at two sizes is not tried at larger ones.
_SEED = 0


class _Speed(NamedTuple):
    """A candidate's speed relative to the best build so far, with its confidence interval."""

    ratio: float
    interval: tuple[float, float]

    @property
    def wins(self) -> bool:
        return self.interval[0] > MIN_SPEEDUP

    @property
    def is_open(self) -> bool:
        return not self.wins and self.interval[1] > _OPEN


def _build(impl: Implementation, picks: Picks) -> Build:
    return build(Target(replace(impl, picks=picks), default_compiler()))


def _question(built: Build, engine: str, bits: int) -> Question:
    length = min(bits, built.impl.manifest.max_exponent_bits or bits)
    return Question(built.target, engine, bits, None, _SEED, exponent_bits=length)


def _require_sound(cell: Cell, built: Build) -> None:
    """Raises unless the cell passed or the build merely refused the size."""
    if cell.verdict == "pass" or cell.skip_cause == "size":
        return
    picks = built.impl.picks.get(cell.bits or 0, {})
    chosen = ", ".join(f"{name} = {value}" for name, value in picks.items()) or "its defaults"
    what = f"{cell.impl} at {cell.bits} bits, with {chosen}: {cell.reason}".rstrip(".")
    raise {"wrong": WrongResult, "error": Misbehaved}.get(cell.verdict, Unavailable)(what)


def _check(built: Build, bits: int) -> None:
    limit = built.impl.manifest.max_exponent_bits
    edges = shortened(plan.edge_cases(bits, _SEED, brief=True), limit)
    carries = shortened(plan.carry_cases(bits, _SEED, thorough=False), limit)
    question = _question(built, "check", bits)
    answer = answer_safely(question, built, lambda: check(question, built, edges, [], carries))
    _require_sound(answer.cell, built)


def _race(holder: Build, rivals: Sequence[Build], bits: int, effort: Effort) -> dict[Build, _Speed]:
    """Returns each rival's speed relative to `holder`, the best build so far.

    A rival that refuses the size is left out. If the holder refuses it, the result is empty.
    """
    builds = [holder, *rivals]
    raced = bench.race([(_question(b, "bench", bits), b, MODEXP) for b in builds], effort)
    for built, (answer, _) in zip(builds, raced, strict=True):
        _require_sound(answer.cell, built)
    held, *others = (floors for _, floors in raced)
    return {
        rival: _Speed(*with_interval(held / floors))
        for rival, floors in zip(rivals, others, strict=True)
        if held is not None and floors is not None
    }


def _improve(
    best: Build, name: str, sizes: Sequence[int], effort: Effort, progress: Progress
) -> tuple[Build, set[int]]:
    """Tries each candidate for the key `name`, keeping the earlier picks for other keys. Returns
    the best build, and the sizes at which the race was undecided."""
    impl, picks = best.impl, dict(best.impl.picks)

    def candidate(value: int | str) -> Build:
        return _build(impl, {bits: impl.picks.get(bits, {}) | {name: value} for bits in sizes})

    progress.start(f"{impl.name}: {name}", len(sizes))
    with all_cores() as pool:
        rivals = list(pool.map(candidate, impl.manifest.tune[name]))
    routs: Counter[Build] = Counter()
    undecided = set()
    for bits in sizes:
        speeds = _race(best, [each for each in rivals if routs[each] < 2], bits, effort)
        routs.update(each for each, speed in speeds.items() if speed.interval[1] < _HOPELESS)
        if faster := {each: speed.ratio for each, speed in speeds.items() if speed.wins}:
            picks[bits] = max(faster, key=faster.__getitem__).impl.picks[bits]
        elif any(speed.is_open for speed in speeds.values()):
            undecided.add(bits)
        progress.advance()
    return _build(impl, picks), undecided


def tune(impl: Implementation, sizes: Sequence[int], effort: Effort, progress: Progress) -> Tuning:
    """Returns the picks that beat the defaults at each size.

    Raises WrongResult or Misbehaved if a candidate fails, since the manifest should not offer it.
    """
    digest = fingerprint(impl)
    best = default = _build(impl, {})
    undecided: set[int] = set()
    for name in impl.manifest.tune:
        best, left_open = _improve(best, name, sizes, effort, progress)
        undecided |= left_open

    # The best of many races may have been lucky, so it must win a fresh one.
    progress.start(f"{impl.name}: confirm", len(best.impl.picks))
    speedups, kept = dict.fromkeys(sizes, 1.0), {}
    for bits, picks in sorted(best.impl.picks.items()):
        if (speed := _race(default, [best], bits, effort).get(best)) and speed.wins:
            speedups[bits], kept[bits] = round(speed.ratio, 3), picks
        elif speed and speed.is_open:
            undecided.add(bits)
        progress.advance()
    tuned = _build(impl, kept)
    for bits in kept:
        _check(tuned, bits)
    return Tuning(sources_sha256=digest, picks=kept, speedups=speedups, undecided=sorted(undecided))
