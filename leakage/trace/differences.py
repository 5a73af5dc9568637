"""Collects one finding for each instruction that differs, and makes sure that the secret did it."""

import random
from collections.abc import Hashable
from dataclasses import dataclass

from ctexp.harness.findings import Finding, Witness
from ctexp.harness.operands import Operands
from ctexp.harness.terms import Kind
from ctexp.leakage.identity import position
from ctexp.leakage.sites import blamed_entry, finding_at
from ctexp.leakage.trace.pictures import picture
from ctexp.leakage.trace.tracer import KINDS, Difference, Doubt, TracedCall, Tracer

_ADDRESS_KINDS = KINDS[1:-1]
_PICTURES = 8
_ATTEMPTS = 3
# Pairs of runs that confirm a site. Noise that ignores the secret matches their random order once
# in 184,756 tries.
_CONFIRMATIONS = 10
# Long calls get fewer pairs, so that each input's runs keep to this many events. Code with threads
# gets all pairs.
_CONFIRMATION_EVENTS = 4 << 20
_MAX_ROUNDS = 32
_PERIOD_EVENTS = 256 << 20  # to spend on looking for a period


class Unsteady(Doubt):
    """Traces differ although the input does not."""


@dataclass(frozen=True)
class _Located:
    identity: Hashable
    finding: Finding


class DifferenceFinder:
    """Compares the traces of secrets with that of a reference, and keeps the sites that differ."""

    def __init__(self, tracer: Tracer, rng: random.Random) -> None:
        self._tracer, self._rng = tracer, rng
        self._sites: dict[Difference, _Located] = {}
        self.found: dict[Hashable, Finding] = {}
        self._pictured: set[object] = set()
        self._reference: tuple[Operands, int]
        self._vanished: set[Hashable] = set()
        self.other_arms: list[Operands] = []  # inputs that took a branch the other way
        # Whether the last secret moved an address on a stack within a cache line.
        self.alignment_matters = False
        self.differing: set[Hashable] = set()  # the keys of `found` that the last secret changed
        self.lost = False  # whether two traces ever failed to realign

    @property
    def findings(self) -> list[Finding]:
        return sorted(self.found.values(), key=lambda finding: KINDS.index(finding.kind))

    @property
    def differences(self) -> list[Difference]:
        """Every difference that was ever seen, whether or not it became a finding."""
        return list(self._sites)

    def set_reference(self, operands: Operands, calls: int = 1) -> TracedCall:
        """Makes these operands the reference, once two runs in a row give the same trace.

        One-time initialisation may delay that. Raises Unsteady if it does not happen.
        """
        self._reference = operands, calls
        for _ in range(_ATTEMPTS):
            self._tracer.keep(operands, calls)
            if (outcome := self._tracer.compare(operands, calls)).same:
                if not operands.gives(outcome.result):
                    raise Doubt(
                        "Its results are wrong under Valgrind, unlike those it gives natively."
                    )
                return outcome
        raise self._unsteady(outcome.differences, "between two runs on the same input")

    def try_secret(self, operands: Operands) -> set[Kind]:
        """Returns the kinds of difference from the reference, and records the new sites.

        A new site counts only if the reference still repeats, and the site then differs again.
        """
        reference, calls = self._reference
        outcome = self._tracer.compare(operands, calls)
        if (suspects := self._news(outcome)) or not (outcome.aligned or self.lost):
            if not self._tracer.compare(reference, calls).same:
                self.set_reference(reference, calls)  # This secret may have set something up.
                self._tracer.compare(operands, calls)
                if not (again := self._tracer.compare(reference, calls)).same:
                    raise self._unsteady(
                        again.differences, "on the same input, depending on earlier calls"
                    )
            outcome = self._tracer.compare(operands, calls)
            if news := self._news(outcome):
                self._confirm(operands, outcome, news)
            for difference in news:
                self._record(difference, operands)
            self.lost |= not outcome.aligned
            # A difference that came from one-time initialisation vanishes once. One that vanishes
            # twice comes and goes by itself.
            vanished = [difference for difference in suspects if self._is_news(difference)]
            identities = {self._site(difference).identity for difference in vanished}
            if identities & self._vanished:
                raise self._unsteady(vanished, "in some runs on the same input and not in others")
            self._vanished |= identities
        self.alignment_matters = outcome.alignment_matters
        self.differing = {self._site(difference).identity for difference in outcome.differences}
        return {d.kind for d in outcome.differences} | (set() if outcome.aligned else {"branch"})

    def _confirm(self, operands: Operands, outcome: TracedCall, news: list[Difference]) -> None:
        """Raises Unsteady unless the secret always gives `news`, and the reference repeats.

        The two run in a random order, which neither a scheduler nor a counter can follow. The
        secret runs last, so that its trace is the one that the tool holds afterwards.
        """
        reference, calls = self._reference
        pairs = _CONFIRMATIONS if outcome.threads > 1 else _CONFIRMATION_EVENTS // outcome.events
        order = [reference, operands] * min(pairs, _CONFIRMATIONS)
        self._rng.shuffle(order)
        for each in [*order, reference, operands]:
            again = self._tracer.compare(each, calls)
            if each is reference:
                odd = again.differences
            else:
                odd = [difference for difference in news if difference not in again.differences]
            if odd or (each is reference and not again.aligned):
                raise self._unsteady(odd, "in some runs on the same input and not in others")

    def span_period(self) -> bool:
        """Says whether the reference's traces form a cycle, and if so makes each span all of it.

        A pool that hands out its slots in turn causes such a cycle.
        """
        first = self._tracer.compare(*self._reference)
        longest = min(_MAX_ROUNDS // self._tracer.rounds, _PERIOD_EVENTS // (3 * first.events))
        digests = [self._tracer.compare(*self._reference).digest for _ in range(3 * longest)]
        period = next((p for p in range(1, longest + 1) if digests[p:] == digests[:-p]), 1)
        self._tracer.rounds *= period
        return period > 1

    def confirm_steady(self) -> None:
        """Raises Unsteady if there are findings and the reference no longer gives its first trace.

        Code that behaves differently after many calls would otherwise be taken to leak.
        """
        if self.found and not (outcome := self._tracer.compare(*self._reference)).same:
            raise self._unsteady(
                outcome.differences, "on the same input, depending on earlier calls"
            )

    def _unsteady(self, differences: list[Difference], when: str) -> Unsteady:
        where = "Its trace"
        if differences:
            found = self._site(differences[0]).finding
            what = "An address" if found.kind in _ADDRESS_KINDS else f"A {found.kind}"
            where = f"{what} in {found.function}" + (f" at line {found.line}" if found.line else "")
        return Unsteady(f"{where} differs {when}, so no difference can be put down to the secret.")

    def _site(self, difference: Difference) -> _Located:
        if difference not in self._sites:
            stack, driver = self._tracer.describe(difference.stack), self._tracer.driver
            group = "address" if difference.kind in _ADDRESS_KINDS else difference.kind
            found = finding_at(difference.kind, stack, driver)
            instruction = blamed_entry(stack, driver).place or difference.stack[0]
            self._sites[difference] = _Located((instruction, group, position(found)), found)
        return self._sites[difference]

    def _is_news(self, difference: Difference) -> bool:
        """Says whether the site is new, or now leaks to a coarser observer than before."""
        known = self.found.get(self._site(difference).identity)
        return known is None or KINDS.index(difference.kind) < KINDS.index(known.kind)

    def _news(self, outcome: TracedCall) -> list[Difference]:
        return list(filter(self._is_news, outcome.differences))

    def _record(self, difference: Difference, operands: Operands) -> None:
        if not self._is_news(difference):  # the same site, through another depth of recursion
            return
        site, reference = self._site(difference), self._reference[0]
        finding = site.finding
        inputs = [reference.in_hex(), operands.in_hex()]
        finding.confirmed = True
        finding.witness = Witness(
            bits=reference.bits, exponent_bits=reference.exponent_bits, inputs=inputs
        )
        if difference.kind == "branch" and operands not in self.other_arms:
            self.other_arms.append(operands)
        earlier = self.found.get(site.identity)
        where = (finding.function, finding.line)
        room = len(self._pictured) < _PICTURES and where not in self._pictured
        if difference.kind in _ADDRESS_KINDS and (room or (earlier and earlier.picture)):
            finding.picture = picture(*self._tracer.accesses(difference.stack[0]))
            self._pictured.add(where)
        self.found[site.identity] = finding
