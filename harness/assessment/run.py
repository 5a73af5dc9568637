"""The assessment of a run. It is computed from the cells alone, and nothing else judges them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from ctexp.harness import plugins
from ctexp.harness.assessment.claims import FORBIDDEN
from ctexp.harness.assessment.evidence import (
    Evidence,
    is_about,
    is_proof,
    is_same_binary,
    state_of,
    weigh,
    worst,
)
from ctexp.harness.assessment.failures import Failure, failures_of
from ctexp.harness.assessment.gaps import Gap, gaps_of
from ctexp.harness.assessment.leaks import Leak, Sighting, leaks_of, sightings_in
from ctexp.harness.assessment.rows import Row, is_timed, rows_of
from ctexp.harness.assessment.standing import Knowledge, Standing
from ctexp.harness.coordinates import Coordinates
from ctexp.harness.results import Cell, ImplInfo, Results
from ctexp.harness.roles import Role
from ctexp.harness.terms import Kind, State


class Assessment:
    def __init__(self, results: Results) -> None:
        self.results = results
        self._evidence = {id(cell): weigh(cell) for cell in results.cells}
        self._alike: defaultdict[Coordinates, list[Evidence]] = defaultdict(list)
        for each in self._evidence.values():
            self._alike[each.cell.coordinates.any_engine].append(each)

    def evidence(self, cell: Cell) -> Evidence:
        return self._evidence[id(cell)]

    def alike(self, cell: Cell) -> Sequence[Evidence]:
        """Returns the answers of all engines to the cell's question."""
        return self._alike[cell.coordinates.any_engine]

    @cached_property
    def leaks(self) -> list[Leak]:
        return leaks_of(each for seen in self._sightings.values() for each in seen)

    @cached_property
    def failures(self) -> list[Failure]:
        return failures_of(self.results.cells, self.leaks)

    @cached_property
    def gaps(self) -> list[Gap]:
        return gaps_of(self.results, self._alike)

    @cached_property
    def rows(self) -> list[Row]:
        return list(rows_of(self.results.cells))

    @cached_property
    def secrets(self) -> list[str]:
        """All secrets that the run names, with the main one first."""
        claimed = (secret for info in self.results.impls.values() for secret in info.claims)
        asked = (cell.secret for cell in self.results.cells if cell.secret)
        return list(dict.fromkeys([*claimed, *asked]))

    def cells_of(self, build: Coordinates) -> list[Cell]:
        return [cell for row in self._rows_by_build[build] for cell in row.cells]

    def standings(self, row: Row) -> dict[str, Standing]:
        """Returns the standings by name: one for each secret, then one for each model's engine."""
        return self._standings[row]

    def sightings(self, cells: Iterable[Cell]) -> list[Sighting]:
        return [each for cell in cells for each in self._sightings.get(id(cell), ())]

    def gaps_in(self, cells: Iterable[Cell]) -> list[Gap]:
        return [gap for cell in cells if (gap := self._gap_of.get(id(cell)))]

    def correctness(self, row: Row) -> State:
        """Says whether the row's results are right. A wrong result from any engine counts."""
        if any(cell.verdict == "wrong" for cell in (*row.cells, *row.shared)):
            return "broken"
        plain = [cell for cell in (*row.of(), *row.shared) if cell.secret is None]
        checks = [cell for cell in plain if cell.role.checks_results or cell.verdict == "error"]
        # A signature that has become slower is still right.
        state = worst("pass" if cell.verdict == "pass" else state_of(cell) for cell in checks)
        was_screened = any(cell.screened for cell in row.cells)
        return "pass" if state == "skipped" and was_screened else state

    @cached_property
    def _rows_by_build(self) -> dict[Coordinates, list[Row]]:
        rows: defaultdict[Coordinates, list[Row]] = defaultdict(list)
        for row in self.rows:
            rows[row.build].append(row)
        return rows

    @cached_property
    def _sightings(self) -> dict[int, list[Sighting]]:
        by_cell: defaultdict[int, list[Sighting]] = defaultdict(list)
        for alike in self._alike.values():
            for each in sightings_in(alike):
                by_cell[id(each.cell)].append(each)
        return by_cell

    @cached_property
    def _gap_of(self) -> dict[int, Gap]:
        return {id(gap.cell): gap for gap in self.gaps if gap.cell}

    @cached_property
    def _standings(self) -> dict[Row, dict[str, Standing]]:
        return {row: dict(self._standings_of(row)) for row in self.rows}

    def _standings_of(self, row: Row) -> Iterator[tuple[str, Standing]]:
        info = self.results.impls.get(row.impl, ImplInfo())
        timed = list(filter(is_timed, row.of()))
        for secret in self.secrets:
            blinded = (cell for cell in row.cells if cell.secret == secret and cell.blinding)
            cells = [*row.of(secret=secret), *filter(self._keeps_from_passing, blinded)]
            claim = next((c.claim for c in cells if c.claim), info.claims.get(secret, "none"))
            known = self._by_size(cells, timed, FORBIDDEN[claim] or FORBIDDEN["constant-time"])
            searches = (c for c in cells if c.is_for_all_sizes and c.skip_cause != "size")
            has_failed, seen = any(map(self._says_nothing, searches)), self.sightings(cells)
            yield secret, Standing(secret, claim, FORBIDDEN[claim], known, seen, has_failed)
        for model in (each for each in plugins.engines() if each.role is Role.MODEL):
            cells = [cell for cell in row.cells if cell.engine == model.name]
            claimed = model.finds.intersection(info.model_claims or ())
            known, name = self._by_size(cells, [], model.finds), f"[{model.name}]"
            yield (
                model.name,
                Standing(
                    model.secrets[0], name, claimed, known, self.sightings(cells), is_modelled=True
                ),
            )

    def _by_size(
        self, cells: Sequence[Cell], timed: Sequence[Cell], sought: frozenset[Kind]
    ) -> list[Knowledge]:
        """Returns what is known at each size that was examined or timed.

        At a size that was timed, only evidence on the very code that was timed counts.
        """
        asked = [cell for cell in cells if not self._says_nothing(cell)]
        known = []
        for bits in sorted({c.bits for c in (*asked, *timed)}, key=lambda bits: bits or math.inf):
            here = [cell for cell in asked if cell.bits == bits]
            valid = (cell for cell in here if all(self._bears_on(cell, each) for each in timed))
            evidence = list(map(self.evidence, valid))
            known.append(Knowledge(bits, here, evidence, self.gaps_in(here), sought))
        return known

    def _says_nothing(self, cell: Cell) -> bool:
        """Says whether the cell can be left out of a standing.

        That is so for a declined size, and for a cell about all sizes that has no proof, unless it
        keeps the run from passing.
        """
        is_empty = cell.skip_cause == "size" or (cell.is_for_all_sizes and not is_proof(cell))
        return is_empty and not self._keeps_from_passing(cell)

    def _keeps_from_passing(self, cell: Cell) -> bool:
        return cell.breaks_claim or any(gap.cause for gap in self.gaps_in([cell]))

    def _bears_on(self, cell: Cell, timed: Cell) -> bool:
        if cell.is_for_all_sizes:
            return is_same_binary(cell.build, timed.build)
        return cell.bits != timed.bits or is_about(self.results, cell, timed)
