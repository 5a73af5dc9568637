"""Cells grouped and ranked the way every report shows them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from ctexp.harness.results import OBSERVERS, SECRETS, Cell, Claim, Finding, Kind, Results, Secret

# From worst to best. Several cells are shown as the worst of them.
State = Literal["broken", "error", "inconclusive", "allowed", "accepted", "pass", "skipped"]
MEANINGS: dict[State, str] = {
    "pass": "nothing found",
    "accepted": "reviewed and accepted",
    "allowed": "leak that the claim allows",
    "broken": "wrong, or breaks the claim",
    "inconclusive": "inconclusive",
    "error": "crash or time-out",
    "skipped": "not run",
}


def state_of(cells: Iterable[Cell]) -> State:
    def one(cell: Cell) -> State:
        if cell.breaks_claim or cell.verdict == "wrong":
            return "broken"
        if cell.verdict == "leak":
            return "accepted" if all(found.accepted for found in cell.findings) else "allowed"
        return cell.verdict

    return min(map(one, cells), key=get_args(State).index, default="skipped")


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
        """Blinded cells are left out: they say nothing of the implementation alone."""
        plain = (cell for cell in self.cells if cell.blinding is None)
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
        return Outcome(state, "not run" if state == "skipped" else state)

    def leakage(self, secret: Secret) -> Outcome:
        cells = self.of(secret=secret)
        state = state_of(cells)
        kinds = {f.kind for cell in cells for f in cell.findings if not f.accepted}
        if kinds & set(OBSERVERS[1:]):
            kinds.discard("address")  # trace has said how coarse
        found = ", ".join(kind for kind in get_args(Kind) if kind in kinds)
        if state == "broken":
            return Outcome(state, f"BREAKS CLAIM: {found}" if found else "WRONG")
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
        self.sizes = sorted({c.bits for c in cells if c.engine == "bench" and c.bits and c.ticks})
        self.rsa_sizes = sorted({cell.bits for cell in cells if cell.per_second and cell.bits})
        self.secrets = [secret for secret in SECRETS if any(c.secret == secret for c in cells)]
        self.leak_engines = list(dict.fromkeys(cell.engine for cell in cells if cell.secret))
        self.reference = next(
            (c.speedup.reference for c in cells if c.speedup and c.engine == "bench"), None
        )
        self.rows = sorted(self._rows(), key=self._rank)

    def _rows(self) -> list[Row]:
        groups: defaultdict[tuple[str, str], list[Cell]] = defaultdict(list)
        for cell in self.results.cells:
            build = cell.build
            groups[cell.impl, f"{build.cc} -{build.opt}" if build and build.opt else ""].append(
                cell
            )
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
        for row, cell in self.with_rows([cell for cell in self.results.cells if cell.per_second]):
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
        """What did not run, by reason. Cells that a failed check stopped are not news."""
        groups: defaultdict[str, dict[str, None]] = defaultdict(dict)
        for row in self.rows:
            for cell in row.cells:
                if cell.verdict == "skipped" and cell.skip_cause != "failed":
                    subject = cell.engine if cell.skip_cause == "tool" else row.label
                    groups[cell.reason or ""][subject] = None
        return {reason: ", ".join(subjects) for reason, subjects in groups.items()}

    def headline(self) -> Outcome:
        cells = self.results.cells
        broken = len({id(row) for row, cell in self.problems() if cell.breaks_claim})
        if broken:
            verb = "is wrong or breaks" if broken == 1 else "are wrong or break"
            return Outcome("broken", f"{broken} of {len(self.rows)} {verb} a claim.")
        if self.problems():
            count = f"{len(self.problems())} of {len(cells)} cells"
            return Outcome("inconclusive", f"No claim was broken, but {count} gave no answer.")
        skipped = sum(cell.verdict == "skipped" for cell in cells)
        if skipped == len(cells):
            return Outcome("inconclusive", "Nothing could be examined.")
        text = f"No wrong result and no broken claim in {len(cells) - skipped} cells."
        return Outcome("pass", f"{text} {skipped} more did not run." if skipped else text)


def describe_problem(row: Row, cell: Cell) -> str:
    build = f" with {cell.build.cc} -{cell.build.opt}" if cell.build and cell.build.opt else ""
    where = f"{build} at {cell.bits} bits" + (f", {cell.blinding} blinded" if cell.blinding else "")
    if cell.verdict == "wrong":
        return f"{row.impl} is wrong{where}"
    if cell.breaks_claim:
        return f"{row.impl} breaks its claim ({cell.secret}: {cell.claim}){where}"
    secret = f" ({cell.secret})" if cell.secret else ""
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
