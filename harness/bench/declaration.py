"""Declares `bench`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ctexp.harness.bench.block import ShortSpeed, Speed, Speedup
from ctexp.harness.bench.effort import EFFORTS, RUNS
from ctexp.harness.bench.sections import remarks, sections
from ctexp.harness.declaration import Asked, Change, Engine, Setting
from ctexp.harness.engine import Answer
from ctexp.harness.profiles import ByProfile
from ctexp.harness.roles import Role


def _examine(asked: Sequence[Asked], setting: Setting) -> list[Answer]:
    from ctexp.harness.bench.engine import bench
    from ctexp.harness.bench.public_exponent import add_short_speeds

    question, effort, reference = asked[0][0], EFFORTS.of(setting), setting.reference()
    if reference and replace(question, target=reference.target).declines(question.length()):
        reference = None
    answers = bench(asked, reference, effort, setting.advance)
    if question.exponent_bits or any(each.declines(17) for each, _ in asked):
        return answers
    return add_short_speeds(answers, asked, reference, effort)


def _slower(
    change: Change, it: str, before: Speedup | None, after: Speedup | None
) -> Iterator[str]:
    if not (change.same_cpu and before and after and before.reference == after.reference):
        return
    if after.interval[1] * (1 + change.slowdown) < before.interval[0]:
        yield (
            f"{it} takes {before.ratio / after.ratio - 1:.0%} longer: {after.ratio:.2f}× the speed"
            f" of {after.reference}, down from {before.ratio:.2f}×."
        )


def slower(change: Change) -> Iterator[str]:
    """Yields a sentence for each speed that fell by more than the gate allows.

    The threshold applies to the gap between the two intervals, so that noise cannot fail a run.
    """
    old, new = Speed.of(change.old), Speed.of(change.new)
    yield from _slower(change, "It", old.speedup, new.speedup)
    if old.short and new.short:
        it = "With the 17-bit exponent 65537, it"
        yield from _slower(change, it, old.short.speedup, new.short.speedup)


def _differences(change: Change) -> Iterator[str]:
    """Describes how the speeds changed. Only ratios to the same reference can be compared."""
    old, new = Speed.of(change.old), Speed.of(change.new)
    speeds: dict[str, Sequence[Speed | ShortSpeed]] = {"": (old, new)}
    if old.short and new.short:
        speeds[" with e = 65537"] = old.short, new.short
    for what, both in speeds.items():
        before, after = (each.speedup for each in both)
        if not (before and after):
            continue
        text = f"Speed at {change.new.bits} bits{what}: {after.ratio:.2f}× {after.reference}, was"
        if before.reference != after.reference or not change.same_cpu:
            other = "on another CPU" if before.reference == after.reference else before.reference
            yield f"{text} {before.ratio:.2f}× {other}, which cannot be compared."
        elif after.interval[0] > before.interval[1] or after.interval[1] < before.interval[0]:
            yield f"{text} {before.ratio:.2f}× ({after.ratio / before.ratio - 1:+.0%})."
        else:
            shared = " of a shared core" * any(each.shared_core for each in both)
            yield f"{text} {before.ratio:.2f}×, which is within the noise{shared}."


ENGINE = Engine(
    name="bench",
    role=Role.SPEED,
    examine_together=_examine,
    rounds=RUNS,
    sizes=ByProfile((512, 2048), (512, 1024, 2048, 4096), (512, 1024), quick_overview=(512,)),
    block=Speed,
    regressions=slower,
    differences=_differences,
    sections=sections,
    remarks=remarks,
)
