"""What every report says of a run beside its tables: notes to the verdicts, and remarks."""

from collections import defaultdict
from functools import cached_property

from ctexp.harness import plugins
from ctexp.harness.assessment.rows import Row
from ctexp.harness.display.document import Badge
from ctexp.harness.display.ranking import Ranking
from ctexp.harness.display.text import counted
from ctexp.harness.display.verdicts import Caveat
from ctexp.harness.roles import Role
from ctexp.leakage.dudect.block import is_of_fixture

_FIXTURE_LIMITS = (
    "dudect times the fixture's two classes of input on this host, and its bound is on the shift of"
    " a typical call."
)


class Summary(Ranking):
    @cached_property
    def is_of_fixture(self) -> bool:
        """Says whether this is a run of `ctexp dudect`, whose reports mention no check or proof."""
        return is_of_fixture(self.results)

    @cached_property
    def caveats(self) -> dict[tuple[Row, str], list[Caveat]]:
        """Returns the notes that qualify each row's verdict on each secret.

        A broken claim gets none, and neither does a leak of a secret that has no claim.
        """
        return {
            (row, secret): [
                caveat
                for engine in plugins.engines()
                for caveat in engine.caveats(self, row, standing)
                if standing.state != "broken" and (standing.is_claimed or not standing.sightings)
            ]
            for row in self.rows
            for secret in self.secrets
            for standing in [self.assessment.standings(row)[secret]]
        }

    @cached_property
    def _numbers(self) -> dict[str, int]:
        notes = dict.fromkeys(each.note for caveats in self.caveats.values() for each in caveats)
        return {note: number for number, note in enumerate(notes, 1)}

    def marked(self, verdict: Badge, caveats: list[Caveat]) -> Badge:
        """Returns the verdict, followed by the numbers of its notes."""
        numbers = sorted({self._numbers[each.note] for each in caveats})
        marks = f" [{', '.join(map(str, numbers))}]" if numbers else ""
        return Badge(verdict.state, verdict.text + marks)

    def notes(self) -> list[str]:
        """Returns the numbered notes, to stand below the table whose verdicts point to them."""
        particulars: defaultdict[str, dict[str, set[str]]] = defaultdict(dict)
        for (row, _), caveats in self.caveats.items():
            for note, names in (each for each in caveats if each.particulars):
                particulars[note].setdefault(row.impl, set()).update(names)

        def text(note: str) -> str:
            lists = {impl: ", ".join(sorted(names)) for impl, names in particulars[note].items()}
            named = (f"{impl} ({names})" for impl, names in lists.items())
            details = "; ".join(lists.values() if len(self.results.impls) == 1 else named)
            return f"{note}: {details}." if details else f"{note}."

        return [f"[{number}] {text(note)}" for note, number in self._numbers.items()]

    def limits(self) -> str:
        """Says what the engines of this run cannot see."""
        if self.is_of_fixture:
            return _FIXTURE_LIMITS
        ran = {cell.engine for cell in self.results.cells}
        return " ".join(each.limits for each in plugins.engines() if each.name in ran).strip()

    def has_scatter_table(self) -> bool:
        """Says whether code that claims `cache-line` passes dudect but has an `address` finding."""
        cells = [cell for cell in self.results.cells if cell.claim == "cache-line"]
        passed = {c.impl for c in cells if c.role is Role.TIMING and c.verdict == "pass"}
        return any(c.impl in passed and f.kind == "address" for c in cells for f in c.findings)

    def remarks(self) -> list[str]:
        """Returns what a reader must know about the run as a whole."""
        run, gate = self.results.run, self.results.gate
        remarks = []
        if run.shards and len(run.shards) == 1 and not self.results.missing:
            remarks.append(f"This is shard {run.shards[0]} of {run.shard_count}.")
        foreign = (cell for cell in self.results.cells if self.results.is_foreign(cell))
        for name in sorted({cell.target or "" for cell in foreign if cell.verdict != "skipped"}):
            remarks.append(f"The builds for {name} were cross-compiled, and ran on no such CPU.")
        for row in self.rows:
            warnings = (text for c in row.cells if c.build for text in c.build.warnings or ())
            remarks += [f"{row.label}: {text}" for text in dict.fromkeys(warnings)]
        for name, info in self.results.impls.items():
            if limit := info.max_exponent_bits:
                remarks.append(f"{name} makes no claim about exponents above {limit} bits.")
        timing = (cell for cell in self.results.cells if cell.role.measures_time)
        untimed = (cell for cell in timing if cell.skip_cause == "failed")
        if names := dict.fromkeys(cell.impl for cell in untimed if not run.named_engines):
            remarks.append(
                f"Builds that had failed were not timed: {', '.join(names)}. To time them all the"
                " same, name the engines, as in --engines bench,dudect."
            )
        if gate:
            remarks += [f"{gate.compared} cells were compared with {gate.baseline}.", *gate.notes]
        return remarks + [text for each in plugins.engines() for text in each.remarks(self)]

    def vectors(self) -> list[str]:
        """Says for each file of test vectors how many were used, and why others were not."""
        texts = []
        for file in self.results.vectors:
            names = ", ".join(f"{name} ({why})" for name, why in file.outside_abi.items())
            outside = f"{len(file.outside_abi)} outside the ABI" + (f": {names}" if names else "")
            skipped = "".join(f"; {count} skipped: {why}" for why, count in file.skipped.items())
            texts.append(f"{file.file}: {counted(file.vectors, 'vector')}, {outside}{skipped}.")
        return texts
