"""Times the exponent 65537, where set-up that a full-length call hides is most of the time."""

from collections.abc import Sequence
from dataclasses import replace

from ctexp.harness.bench.block import ShortSpeed, Speed
from ctexp.harness.bench.effort import Effort
from ctexp.harness.bench.engine import bench
from ctexp.harness.bench.stopwatch import Workload
from ctexp.harness.build import Build
from ctexp.harness.declaration import Asked
from ctexp.harness.engine import Answer
from ctexp.harness.numbers import seeded
from ctexp.harness.operands import Operands, random_operands

PUBLIC_EXPONENT = 65537
_SHARE_OF_EFFORT = 0.1


def add_short_speeds(
    answers: list[Answer], asked: Sequence[Asked], reference: Build | None, effort: Effort
) -> list[Answer]:
    """Adds the speed with 65537 to each answer. If a build fails here, that becomes its answer."""
    question = asked[0][0]

    def operands(lanes: int) -> Operands:
        rng = seeded("bench", question.seed)
        drawn = random_operands(rng, question.bits, lanes, PUBLIC_EXPONENT.bit_length())
        return replace(drawn, exponent=[PUBLIC_EXPONENT] * lanes)

    brief = Effort(0, _SHARE_OF_EFFORT * effort.interleaved_seconds, effort.patience)
    shorts = bench(asked, reference, brief, workload=Workload(operands=operands))
    joined = []
    for full, short in zip(answers, shorts, strict=True):
        speed, timed = Speed.of(short.cell), full.cell.verdict == "pass"
        if timed and speed.ticks:
            kept = ShortSpeed(
                ticks=speed.ticks, speedup=speed.speedup, shared_core=speed.shared_core
            )
            full.cell.put(Speed(short=kept))
        joined.append(short if timed and short.cell.verdict in ("wrong", "error") else full)
    return joined
