"""Shares a profile's time among the timing cells of one size."""

import functools
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ctexp.harness.declaration import Asked, Setting
from ctexp.harness.engine import Answer, answer_safely
from ctexp.harness.profiles import ByProfile
from ctexp.leakage.dudect.blinding import dudect_blinded
from ctexp.leakage.dudect.criteria import HARDWARE_FLOOR, RESOLUTION, Criteria
from ctexp.leakage.dudect.engine import dudect
from ctexp.leakage.dudect.lengths import tests_both
from ctexp.leakage.dudect.trial import TimeBudget

_MAX_STRETCH = 8


@dataclass(frozen=True)
class Allowance:
    seconds: float  # for one cell, unless --budget is given
    total: float  # for all cells of a size, so that more of them take no longer
    resolution: float = RESOLUTION


ALLOWANCES = ByProfile(
    quick=Allowance(seconds=1, total=6, resolution=0.02),
    standard=Allowance(seconds=4, total=45),
    paper=Allowance(seconds=30, total=3600),
    standard_overview=Allowance(seconds=4, total=30),
)


def share_time(asked: Sequence[Asked], setting: Setting) -> Iterator[Answer]:
    """Runs the timing cells of one size, each with its share of the profile's time.

    Without --budget, a cell that has no verdict yet may go on, and draw on a common reserve. In an
    overview, a cell whose question has a proof may not, and only states the bound that it reached.
    """
    allowed = ALLOWANCES.of(setting)
    criteria = Criteria(
        resolution=allowed.resolution, tolerance=setting.tolerance, floor=HARDWARE_FLOOR
    )
    seconds = min(allowed.seconds, allowed.total / len(asked))
    usual_bits = 2048 if all(tests_both(question, criteria) for question, _ in asked) else 512
    slowness = max(1, asked[0][0].bits / usual_bits) ** 2
    deadline = time.monotonic() + 2 * allowed.total * slowness
    for done, (question, build) in enumerate(asked):
        spare = deadline - time.monotonic() - seconds * (len(asked) - done)
        if setting.overview and setting.proof(question):
            spare = 0
        limit = min(seconds + max(spare, 0), _MAX_STRETCH * allowed.seconds * slowness)
        budget = TimeBudget(setting.budget or seconds, setting.budget or limit)
        test = dudect_blinded if question.blinding else dudect
        yield answer_safely(
            question, build, functools.partial(test, question, build, criteria, budget)
        )
