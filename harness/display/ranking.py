"""An assessed run's rows in order of speed, and the columns that its tables have."""

import math
from collections.abc import Iterable
from typing import Self

from ctexp.harness.assessment.rows import Row, is_timed
from ctexp.harness.assessment.run import Assessment
from ctexp.harness.bench.block import Speed
from ctexp.harness.display import verdicts
from ctexp.harness.display.document import Badge, Link
from ctexp.harness.display.text import anchor_for
from ctexp.harness.results import Cell, Results
from ctexp.harness.roles import Role

RANKED_BITS = 2048  # or the nearest size that a run has timed


def _distance_from_ranked(bits: int) -> tuple[float, int]:
    return max(bits, RANKED_BITS) / max(min(bits, RANKED_BITS), 1), -bits


class Ranking:
    def __init__(self, results: Results) -> None:
        self.results, self.assessment = results, Assessment(results)
        cells = results.cells
        self._timed = [cell for cell in cells if Speed.of(cell).ticks]
        # Times from different hosts never share a ranking or a figure: see `by_host`.
        self.several_hosts = len({cell.host for cell in self._timed}) > 1
        ranked = list(filter(is_timed, self._timed))
        self.sizes = [] if self.several_hosts else sorted({cell.bits or 0 for cell in ranked})
        self.sizes_by_rank = sorted(self.sizes, key=_distance_from_ranked)
        leaks = [cell for cell in cells if cell.secret and cell.role is not Role.MODEL]
        asked = {cell.secret for cell in leaks}
        self.secrets = [secret for secret in self.assessment.secrets if secret in asked]
        self.leak_engines = list(dict.fromkeys(cell.engine for cell in leaks))
        self.models = list(dict.fromkeys(cell.engine for cell in cells if cell.role is Role.MODEL))
        self.columns = [*self.secrets, *self.models]  # the keys of a row's standings
        speedups = (Speed.of(cell).speedup for cell in ranked)
        speedup = next(filter(None, speedups), None)
        self.reference = speedup.reference if speedup else None
        self.reference_label = speedup.reference_label if speedup else None  # with its version
        self.rows = sorted(self.assessment.rows, key=self._rank)

    def _rank(self, row: Row) -> list[float]:
        """Returns a sort key that puts the fastest first, by the sizes in `sizes_by_rank`."""
        cells = (row.speed(bits) for bits in self.sizes_by_rank)
        return [(cell and Speed.of(cell).ticks) or math.inf for cell in cells]

    def link(self, row: Row) -> Link:
        """Returns a link to the row's build, with the implementation's summary as its hint."""
        info = self.results.impls.get(row.impl)
        return Link(row.label, anchor_for("build", row.label), info.summary if info else "")

    def verdict(self, cell: Cell) -> Badge:
        return verdicts.of_cell(self.assessment.evidence(cell))

    def correctness(self, row: Row) -> Badge:
        return verdicts.of_correctness(self.assessment.correctness(row))

    def leakage(self, row: Row, column: str) -> Badge:
        return verdicts.of_standing(self.assessment.standings(row)[column])

    def by_host(self) -> list[tuple[str, Self]]:
        """Returns a heading and a ranking for each host, if the times come from several."""
        parts = []
        for index, host in enumerate((self.results.hosts or ()) if self.several_hosts else ()):
            if timed := [cell for cell in self._timed if cell.host == index]:
                part = type(self)(self.results.model_copy(update={"cells": timed}))
                parts.append((f"Host {index + 1}: {host.cpu}", part))
        return parts

    def timed_parts(self) -> list[tuple[str, Self]]:
        """Returns `by_host`, or else this one ranking. Each comes with a prefix for its titles."""
        return [(f"{heading}. ", part) for heading, part in self.by_host()] or [("", self)]

    def with_rows(self, cells: Iterable[Cell]) -> list[tuple[Row, Cell]]:
        wanted = set(map(id, cells))
        return [(row, cell) for row in self.rows for cell in row.cells if id(cell) in wanted]
