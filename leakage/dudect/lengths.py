"""How a cell with a long exponent shares its time and its α with a short one.

A short exponent usually runs the same loop in a far shorter call, and many short calls resolve a
far smaller share than a few long ones. Code may take another path for it, though, so the full
length is tested too, to a coarser bound.
"""

import dataclasses

from ctexp.harness.engine import Question
from ctexp.leakage.dudect.criteria import Criteria
from ctexp.leakage.dudect.trial import TimeBudget

FULL_RESOLUTION = 0.2

_LONGEST_SINGLE = 512
_SHORT_LENGTHS = (32, 64, 128, 256)
# In a shorter call, a leak of 0.1% is smaller than the CPU's own effects of data on time.
_SHORTEST_CALL_SECONDS = 25e-6
_FULL_SHARE, _FULL_SHARE_AT_MOST = 0.3, 0.75  # of the time
_FULL_SUSPICIOUS = 0.15  # The full length has few samples, so even weak evidence forbids a pass.


def tests_both(question: Question, criteria: Criteria) -> bool:
    """Says whether the cell tests a short exponent beside the full-length one.

    With a tolerance it does not, since that is meant for the full-length call. Not even a
    percentage carries over: a leak of fixed cost is a far larger share of a short call, and a leak
    in the loop is a smaller one.
    """
    chosen = question.exponent_bits or question.blinding or criteria.tolerance
    return not chosen and question.length() > _LONGEST_SINGLE


def short_length(question: Question, full_call_seconds: float) -> int:
    """Returns the shortest of the short lengths at which a call should still take long enough."""
    least = question.length() * _SHORTEST_CALL_SECONDS / full_call_seconds
    return next((each for each in _SHORT_LENGTHS if each >= least), _SHORT_LENGTHS[-1])


def for_full(criteria: Criteria, budget: TimeBudget) -> tuple[Criteria, TimeBudget]:
    coarse = dataclasses.replace(
        criteria.shared_by(2), resolution=FULL_RESOLUTION, suspicious=_FULL_SUSPICIOUS
    )
    return coarse, TimeBudget(_FULL_SHARE * budget.seconds, _FULL_SHARE_AT_MOST * budget.limit)


def for_short(criteria: Criteria, budget: TimeBudget, spent: float) -> tuple[Criteria, TimeBudget]:
    def left(seconds: float) -> float:
        return max(seconds - spent, (1 - _FULL_SHARE_AT_MOST) * seconds)

    return criteria.shared_by(2), TimeBudget(left(budget.seconds), left(budget.limit))
