"""Learns to read exponents from an observer's views, and scores what it reads."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ctexp.leakage.trace.recovery import by_clock, by_turn
from ctexp.leakage.trace.recovery.views import Bits, Guess, View


@dataclass(frozen=True)
class Decoder:
    turns: by_turn.ByTurn
    clock: by_clock.ByClock | None

    def decode(self, view: View) -> Guess:
        guess = self.turns.decode(view)
        return guess | self.clock.decode(view) if self.clock else guess


def learn(views: Sequence[View], exponents: Bits) -> Decoder:
    """`exponents` are random, and indexed by example, lane and place."""
    turns = by_turn.learn(views, exponents)
    complete = turns.decode(views[0]).answered.all()
    return Decoder(turns, None if complete else by_clock.learn(views, exponents))


def beyond_guessing(answered: int, wrong: int) -> int:
    """Returns -log2 of the chance that a coin gets as few of the answers wrong, rounded down."""
    as_good = sum(math.comb(answered, errors) for errors in range(wrong + 1))
    return answered - (as_good - 1).bit_length()


def score(guess: Guess, truth: Bits) -> int:
    """Returns the bits that are right beyond guessing, in the lane that gives most away."""
    answered, wrong = guess.answered.sum(axis=1), guess.wrong(truth).sum(axis=1)
    return max(map(beyond_guessing, answered.tolist(), wrong.tolist()))
