"""Cells grouped and ranked the way every report shows them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from ctexp.harness.results import OBSERVERS, SECRETS, Cell, Claim, Finding, Kind, Results, Secret
from ctexp.scripts.status import open_questions, unanswered

# From worst to best. Several cells are shown as the worst of them.
State = Literal["broken", "error", "inconclusive", "allowed", "accepted", "pass", "skipped"]
Column = Secret | Literal["ops"]
MEANINGS: dict[State, str] = {
    "pass": "nothing found",
    "accepted": "reviewed and accepted",
    "allowed": "leak that the claim allows",
    "broken": "wrong, or breaks the claim",
    "inconclusive": "inconclusive",
    "error": "crash or time-out",
    "skipped": "not run",
}


_HOLDING = ("pass", "accepted", "allowed")


def compiler_of(cell: Cell) -> str:
    return f"{cell.build.cc} -{cell.build.opt}" if cell.build and cell.build.opt else ""


def state_of(cells: Iterable[Cell]) -> State:
    def one(cell: Cell) -> State:
        if cell.breaks_claim or cell.verdict == "wrong":
            return "broken"
        if cell.verdict == "leak":
            return "accepted" if all(found.accepted for found in cell.findings) else "allowed"
        return cell.verdict

    return min(map(one, cells), key=get_args(State).index, default="skipped")


def severity(cell: Cell) -> int:
    """0 is the worst."""
    return get_args(State).index(state_of([cell]))


@dataclass(frozen=True)
class Outcome:
    state: State
    text: str


@dataclass
class Site:
    """A finding, with every cell of one secret and engine that has it."""

    finding: Finding
    cells: list[Cell]

    @property
    def sizes(self) -> str:
        return ", ".join(str(bits) for bits in sorted({cell.bits or 0 for cell in self.cells}))


@dataclass(frozen=True)
class Row:
    """One build."""

    label: str
    impl: str
    summary: str
    cells: list[Cell]

    def of(self, engine: str | None = None, secret: Secret | None = None) -> list[Cell]:
        """Blinded cells and the operation model's have places of their own, and are left out."""
        plain = (cell for cell in self.cells if cell.blinding is None and cell.engine != "ops")
        return [cell for cell in plain if cell.secret == secret and engine in (None, cell.engine)]

    def claim(self, secret: Secret) -> Claim | None:
        return next((cell.claim for cell in self.of(secret=secret)), None)

    def speed(self, bits: int) -> Cell | None:
        return next((cell for cell in self.of("bench") if cell.bits == bits and cell.ticks), None)

    def correctness(self) -> Outcome:
        """Any engine can come upon a wrong result."""
        if any(cell.verdict == "wrong" for cell in self.cells):
            return Outcome("broken", "WRONG")
        failed = [cell for cell in self.of("bench") if cell.verdict == "error"]
        state = state_of(self.of("check") + self.of("rsa") + failed)
        return Outcome(state, {"skipped": "not run", "broken": "REGRESSED"}.get(state, state))

    def leakage(self, column: Column) -> Outcome:
        modelled = [cell for cell in self.cells if cell.engine == "ops"]
        cells = modelled if column == "ops" else self.of(secret=column)
        state = state_of(cells)
        kinds = {f.kind for cell in cells for f in cell.findings if not f.accepted}
        if kinds & set(OBSERVERS[1:]):
            kinds.discard("address")  # trace has said how coarse
        found = ", ".join(kind for kind in get_args(Kind) if kind in kinds)
        if state == "broken":
            if any(f.breaks_claim for cell in cells for f in cell.findings):
                return Outcome(state, f"BREAKS CLAIM: {found}")
            return Outcome(state, "REGRESSED" if any(c.regressions for c in cells) else "WRONG")
        if state in ("error", "inconclusive"):
            return Outcome(state, f"{state}; {found}" if found else state)
        text = {"allowed": found, "accepted": "accepted only", "pass": "none found"}
        missing = sorted({cell.engine for cell in cells if cell.skip_cause == "tool"})
        gap = f" (no {', '.join(missing)})" if missing and state != "skipped" else ""
        return Outcome(state, text.get(state, "not run") + gap)

    def sites(self) -> list[Site]:
        sites: dict[object, Site] = {}
        for cell in self.cells:
            for f in cell.findings if cell.blinding is None else ():
                key = (cell.secret, cell.engine, f.kind, f.function, f.file, f.line or f.detail)
                site = sites.setdefault(key, Site(f, []))
                if f.picture and not site.finding.picture:
                    site.finding = f
                site.cells.append(cell)
        return sorted(sites.values(), key=lambda site: not site.finding.breaks_claim)


def location(finding: Finding) -> str:
    return f"{finding.file}:{finding.line}" if finding.file else ""


class Summary:
    def __init__(self, results: Results) -> None:
        self.results = results
        cells = results.cells
        # Times from different hosts never share a ranking or a figure: see `by_host`.
        self.several_hosts = len({cell.host for cell in cells if cell.ticks}) > 1
        timed = [] if self.several_hosts else [cell for cell in cells if cell.ticks]
        self.sizes = sorted({cell.bits or 0 for cell in timed if cell.engine == "bench"})
        self.rsa_sizes = sorted({cell.bits or 0 for cell in timed if cell.engine == "rsa"})
        leaks = [cell for cell in cells if cell.secret and cell.engine != "ops"]
        self.secrets = [secret for secret in SECRETS if any(c.secret == secret for c in leaks)]
        self.leak_engines = list(dict.fromkeys(cell.engine for cell in leaks))
        self.columns: list[Column] = [*self.secrets]
        if any(cell.engine == "ops" for cell in cells):
            self.columns.append("ops")
        self.reference = next(
            (c.speedup.reference for c in cells if c.speedup and c.engine == "bench"), None
        )
        self.rows = sorted(self._rows(), key=self._rank)

    def _rows(self) -> list[Row]:
        groups: defaultdict[tuple[str, str], list[Cell]] = defaultdict(list)
        for cell in self.results.cells:
            groups[cell.impl, compiler_of(cell)].append(cell)
        names = [impl for impl, _ in groups]
        described = self.results.impls
        return [
            Row(
                label=impl if names.count(impl) == 1 else f"{impl} ({compiler})",
                impl=impl,
                summary=described[impl].summary if impl in described else "",
                cells=cells,
            )
            for (impl, compiler), cells in groups.items()
        ]

    def _rank(self, row: Row) -> list[float]:
        """Fastest first, at the smallest size."""
        speeds = (row.speed(bits) for bits in self.sizes)
        return [cell.ticks if cell and cell.ticks else math.inf for cell in speeds]

    def by_host(self) -> list[tuple[str, "Summary"]]:
        """For merged runs, the times of each host on their own, with a heading."""
        parts = []
        for index, host in enumerate((self.results.hosts or ()) if self.several_hosts else ()):
            if timed := [c for c in self.results.cells if c.ticks and c.host == index]:
                part = Summary(self.results.model_copy(update={"cells": timed}))
                parts.append((f"Host {index + 1}: {host.cpu}", part))
        return parts

    def compiler_grid(self) -> tuple[list[str], list[tuple[str, str, list[Outcome]]]]:
        """The levels, then for each implementation and compiler its outcome at each level."""
        grid: defaultdict[tuple[str, str], defaultdict[str, list[Cell]]]
        grid = defaultdict(lambda: defaultdict(list))
        for cell in self.results.cells:
            if cell.build and cell.build.opt:
                grid[cell.impl, cell.build.cc][cell.build.opt].append(cell)
        if len(self.rows) == len({row.impl for row in self.rows}):
            return [], []
        levels = sorted({level for by_level in grid.values() for level in by_level})

        def outcome(cells: list[Cell]) -> Outcome:
            state = state_of(cells)
            broken = sorted({f.kind for cell in cells for f in cell.findings if f.breaks_claim})
            words = {"broken": ", ".join(broken) or "BROKEN", "skipped": "not run"}
            return Outcome(state, words.get(state, "holds" if state in _HOLDING else state))

        rows = [(*key, [outcome(cells[level]) for level in levels]) for key, cells in grid.items()]
        return levels, rows

    def exposures(self) -> list[tuple[Row, Cell, Cell]]:
        """Each build's bench and exponent-trace cells, at the smallest size that has both."""
        for bits in self.sizes:
            both = [
                (row, timed, traced)
                for row in self.rows
                for traced in row.of("trace", "exponent")
                if traced.bits == bits and traced.exposure and (timed := row.speed(bits))
            ]
            if both:
                return both
        return []

    def exposing(self) -> list[tuple[Row, Cell]]:
        """The trace cells in which flipping a bit showed."""
        return self.with_rows(
            [c for c in self.results.cells if any((c.exposed_bits or {}).values())]
        )

    def rsa_rows(self) -> list[tuple[str, list[str]]]:
        """Operations a second by size: the reference, then each build with its speed over it."""
        reference: dict[str, dict[int | None, str]] = {}
        ours: dict[str, dict[int | None, str]] = {}
        timed = [cell for cell in self.results.cells if cell.per_second and self.rsa_sizes]
        for row, cell in self.with_rows(timed):
            assert cell.per_second is not None
            text = f"{cell.per_second:,.0f}"
            if cell.speedup:
                theirs = f"{cell.per_second / cell.speedup.ratio:,.0f} 1.00×"
                reference.setdefault(cell.speedup.reference, {})[cell.bits] = theirs
                text += f" {cell.speedup.ratio:.2f}×"
            ours.setdefault(row.label, {})[cell.bits] = text
        rows = [*reference.items(), *ours.items()]
        return [(label, [texts.get(b, "-") for b in self.rsa_sizes]) for label, texts in rows]

    def blinding_rows(self) -> list[tuple[Row, Cell, Outcome]]:
        """Each blinded timing cell, and what changed from the plain one."""
        rows = []
        for row, cell in self.with_rows([cell for cell in self.results.cells if cell.blinding]):
            plain = [c.verdict for c in row.of("dudect", cell.secret) if c.bits == cell.bits]
            effects = {
                "pass": "hides the leak" if plain == ["leak"] else "no leak found",
                "leak": "the leak remains" if plain == ["leak"] else "a leak shows",
            }
            rows.append(
                (row, cell, Outcome(state_of([cell]), effects.get(cell.verdict, cell.verdict)))
            )
        return rows

    def with_rows(self, cells: Sequence[Cell]) -> list[tuple[Row, Cell]]:
        wanted = set(map(id, cells))
        return [(row, cell) for row in self.rows for cell in row.cells if id(cell) in wanted]

    def problems(self) -> list[tuple[Row, Cell]]:
        """Broken claims, then the cells without an answer."""
        cells = self.results.cells
        unanswered = [c for c in cells if c.verdict in ("error", "inconclusive")]
        broken = [cell for cell in cells if cell.breaks_claim]
        return self.with_rows(broken) + self.with_rows(
            [c for c in unanswered if not c.breaks_claim]
        )

    def skipped(self) -> dict[str, str]:
        """What did not run, by reason. A failed check, or code outside the model, is no news."""
        groups: defaultdict[str, dict[str, None]] = defaultdict(dict)
        for row in self.rows:
            for cell in row.cells:
                expected = cell.skip_cause == "failed" or (cell.engine, cell.skip_cause) == (
                    "ops",
                    "size",
                )
                if cell.verdict == "skipped" and not expected:
                    subject = cell.engine if cell.skip_cause == "tool" else row.label
                    groups[cell.reason or ""][subject] = None
        return {reason: ", ".join(subjects) for reason, subjects in groups.items()}

    def remarks(self) -> list[str]:
        """What a reader must know about the run as a whole."""
        run, gate = self.results.run, self.results.gate
        remarks = open_questions(self.results)
        if run.shards and len(run.shards) == 1 and not self.results.missing:
            remarks.append(f"This is shard {run.shards[0]} of {run.shard_count}.")
        if gate:
            remarks += [f"{gate.compared} cells were compared with {gate.baseline}.", *gate.notes]
        return remarks

    def headline(self) -> Outcome:
        cells = self.results.cells
        if broken := len({id(row) for row, cell in self.problems() if cell.breaks_claim}):
            what = "a wrong result, a broken claim or a regression"
            return Outcome("broken", f"Failed: {broken} of {len(self.rows)} builds with {what}.")
        if open_questions(self.results):
            return Outcome("inconclusive", "No claim was broken, but the results are incomplete.")
        if left_open := unanswered(self.results):
            engines = ", ".join(sorted({cell.engine for cell in left_open}))
            count = f"{len(left_open)} of {len(cells)} cells ({engines})"
            return Outcome("inconclusive", f"No claim was broken, but {count} gave no answer.")
        silent = sum(cell.verdict in ("skipped", "inconclusive") for cell in cells)
        text = f"No wrong result and no broken claim in {len(cells) - silent} cells."
        return Outcome("pass", f"{text} {silent} more gave no verdict." if silent else text)


def describe_problem(row: Row, cell: Cell) -> str:
    build = f" with {compiler_of(cell)}" if compiler_of(cell) else ""
    where = f"{build} at {cell.bits} bits" + (f", {cell.blinding} blinded" if cell.blinding else "")
    if cell.verdict == "wrong":
        return f"{row.impl} is wrong{where}"
    if any(found.breaks_claim for found in cell.findings):
        return f"{row.impl} breaks its claim ({cell.secret}: {cell.claim or 'ops'}){where}"
    secret = f" ({cell.secret})" if cell.secret else ""
    if cell.breaks_claim:
        return f"{row.impl} is worse than the baseline in {cell.engine}{secret}{where}"
    return f"{row.impl} has no answer from {cell.engine}{secret}{where}"


def describe_total(cell: Cell) -> str:
    """What a trace cell's exposed bits are out of."""
    if cell.exposure is None:
        return ""
    sampled = "" if cell.exposure.exact else f", estimated from {cell.exposure.flipped}"
    return f"{cell.exposure.secret_bits}{sampled}"


def describe_cost(cell: Cell) -> str:
    return "-" if cell.blinding_cost is None else f"{cell.blinding_cost:+.1%}"


def describe_speed(cell: Cell | None) -> str:
    if cell is None or cell.ticks is None:
        return "-"
    ticks = f"{cell.ticks / 1000:,.0f}k" if cell.ticks >= 10_000 else f"{cell.ticks:,.0f}"
    return f"{ticks} {cell.speedup.ratio:.2f}×" if cell.speedup else ticks
