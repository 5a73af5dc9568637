"""Holds a run against a baseline: what got worse, and what could not be compared."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import get_args

from ctexp.harness.results import OBSERVERS, Cell, Claim, Finding, Gate, Kind, Results, Secret

DETERMINISTIC = ("check", "ctgrind", "trace", "ops", "emulator")

_ADDRESS_KINDS = OBSERVERS[1:]  # coarsest first
_ANSWERED = ("pass", "leak")
_OFFSET = re.compile(r"\+0x[0-9a-f]+$")  # ends the name of a site in a stripped file
_BULKY = {"witness", "picture", "stack", "new"}
_SAMPLING_SLACK = 0.35  # of the secret's bits, where two counts come from different flips


def _covers(old: Finding, new: Finding) -> bool:
    """Matches by function and kind, so moved lines change nothing. A finer address is no worse."""
    covering = {new.kind}
    if new.kind in _ADDRESS_KINDS:
        covering = set(_ADDRESS_KINDS[: _ADDRESS_KINDS.index(new.kind) + 1])
    same_place = _OFFSET.sub("", old.function or "") == _OFFSET.sub("", new.function or "")
    return same_place and old.kind in covering


def _unmatched(earlier: Iterable[Finding], findings: Iterable[Finding]) -> Iterator[Finding]:
    """Sites in a stripped file can only be counted, so each of those matches once."""
    left = list(earlier)
    for found in sorted(findings, key=lambda each: get_args(Kind).index(each.kind)):
        match = next((old for old in left if _covers(old, found)), None)
        if match is None:
            yield found
        elif _OFFSET.search(match.function or ""):
            left.remove(match)


def _new_findings(old: Cell, new: Cell) -> Iterator[str]:
    if old.verdict not in _ANSWERED:
        return
    fresh = list(_unmatched(old.findings, new.findings))
    for found in fresh:
        found.new = True
    for kind, function in dict.fromkeys((found.kind, found.function) for found in fresh):
        finer = any(f.function == function and f.kind in _ADDRESS_KINDS for f in old.findings)
        change = "coarser" if finer and kind in _ADDRESS_KINDS else "new"
        yield f"A {change} finding: {kind} in {function}."


def _more_exposed(old: Cell, new: Cell, same_seed: bool) -> Iterator[str]:
    if old.exposed_bits and new.exposed_bits and old.exposure and new.exposure:
        same_flips = same_seed and old.exposure == new.exposure
        for observer in OBSERVERS:
            before, after = old.exposed_bits.get(observer, 0), new.exposed_bits.get(observer, 0)
            # Another random secret gives another count, so only a clear rise means anything.
            clean = before == 0 and old.exposure.exact and not old.findings
            slack = 0 if same_flips or clean else _SAMPLING_SLACK * new.exposure.secret_bits
            if after > before + slack:
                yield f"{after} bits are exposed to a {observer} observer, up from {before}."
    if old.ops and new.ops and same_seed:
        for kind, after in new.ops.revealed_bits.items():
            if after > (before := old.ops.revealed_bits.get(kind, 0)):
                yield f"{after} bits are revealed by {kind}, up from {before}."


def _weakening(secret: Secret | None, old: Claim, new: Claim) -> Iterator[str]:
    order = get_args(Claim)
    if order.index(new) > order.index(old):
        yield f"The claim for the {secret} is weaker: {new}, not {old}."


def _weaker_claims(old: Cell, new: Cell) -> Iterator[str]:
    if old.claim and new.claim:
        yield from _weakening(new.secret, old.claim, new.claim)
    if old.ops and new.ops:
        for kind, claimed in old.ops.claims.items():
            if claimed and not new.ops.claims.get(kind):
                yield f"The claim to have no {kind} leak is gone."


def _slower(old: Cell, new: Cell, threshold: float) -> Iterator[str]:
    """Both intervals must clear the threshold, so noise on either side cannot fail a run."""
    before, after = old.speedup, new.speedup
    if not (before and after and before.reference == after.reference):
        return
    if after.interval[1] * (1 + threshold) < before.interval[0]:
        yield (
            f"It takes {before.ratio / after.ratio - 1:.0%} longer: {after.ratio:.2f}× the speed of"
            f" {after.reference}, down from {before.ratio:.2f}×."
        )


def _partners(baseline: Results, results: Results) -> Iterator[tuple[Cell, Cell]]:
    """Pairs cells of the same compiler and level, or else with the only build that is like it."""
    candidates: defaultdict[object, list[Cell]] = defaultdict(list)
    for old in baseline.cells:
        candidates[old.place].append(old)
    for new in results.cells:
        olds = candidates[new.place]
        same = [old for old in olds if old.key == new.key][:1]
        alike = [old for old in olds if old.build and new.build and old.build.cc == new.build.cc]
        for matches in (same, alike, olds):
            if len(matches) == 1:
                yield matches[0], new
                break


def _gaps(baseline: Results, results: Results, pairs: list[tuple[Cell, Cell]]) -> Iterator[str]:
    """Names what was not compared, where that is no failure."""

    def named(cells: Iterable[Cell]) -> str:
        engines: defaultdict[str, dict[str, None]] = defaultdict(dict)
        for cell in cells:
            engines[cell.impl][cell.engine] = None
        return "; ".join(f"{impl} ({', '.join(each)})" for impl, each in engines.items())

    paired = {id(cell) for pair in pairs for cell in pair}
    answered = {id(new) for old, new in pairs if old.verdict in _ANSWERED}
    whole = [] if results.run.shards else baseline.cells
    timed = [(old, new) for old, new in pairs if old.speedup and new.ticks]
    gaps = {
        "The baseline has no answer for": (
            new for new in results.cells if new.verdict in _ANSWERED and id(new) not in answered
        ),
        "This run leaves out": (old for old in whole if id(old) not in paired),
        "This CPU cannot run": (new for _, new in pairs if new.skip_cause == "cpu"),
        "Speed is not compared without OpenSSL": (new for _, new in timed if not new.speedup),
    }
    yield from (f"{gap}: {names}." for gap, cells in gaps.items() if (names := named(cells)))
    if any(baseline.host_of(old).cpu != results.host_of(new).cpu for old, new in timed):
        yield f"Speed is not compared: the baseline's CPU is {baseline.host.cpu}."


def _is_lost(old: Cell, new: Cell) -> bool:
    if old.engine not in DETERMINISTIC or old.verdict not in _ANSWERED:
        return False
    if new.verdict == "skipped":
        return new.skip_cause not in ("cpu", "failed")
    return new.verdict == "inconclusive"


def _weaker_manifests(baseline: Results, results: Results) -> None:
    """A claim counts even if no cell of this run tests its secret."""
    for name, info in results.impls.items():
        cells = [cell for cell in results.cells if cell.impl == name]
        earlier = baseline.impls[name].claims if name in baseline.impls and cells else {}
        for secret, old in earlier.items():
            for text in _weakening(secret, old, info.claims.get(secret, "none")):
                if not any(text in (cell.regressions or ()) for cell in cells):
                    cells[0].regressions = [*(cells[0].regressions or ()), text]


def hold_against(
    baseline: Results, results: Results, name: str, threshold: float, whole: bool
) -> None:
    """Marks the cells that regressed, and sets `results.gate`.

    `whole` says that the run did not choose its implementations, so none should have gone.
    """
    pairs = list(_partners(baseline, results))
    notes = list(_gaps(baseline, results, pairs))
    gate = Gate(baseline=name, compared=len(pairs), lost=[], notes=notes)
    same_seed = baseline.run.seed == results.run.seed
    for old, new in pairs:
        found = [*_weaker_claims(old, new), *_new_findings(old, new)]
        found += _more_exposed(old, new, same_seed)
        if baseline.host_of(old).cpu == results.host_of(new).cpu:
            found += _slower(old, new, threshold)
        new.regressions = found or None
        if _is_lost(old, new):
            gate.lost.append(f"{new.impl}, {new.engine} at {new.bits} bits: {new.reason}")
    _weaker_manifests(baseline, results)
    for cell in results.cells:
        cell.breaks_claim |= bool(cell.regressions)
    if whole:
        gone = sorted({cell.impl for cell in baseline.cells} - set(results.impls))
        gate.lost += [f"{impl}: it is not in this run." for impl in gone]
    gate.lost = list(dict.fromkeys(gate.lost))
    results.gate = gate


def slimmed(results: Results) -> Results:
    """A copy with what the gate reads and a reviewer of its diff wants, without the plots' data.

    An inconclusive timing cell is left out: it says nothing, and a noisy host always has some.
    """
    baseline = results.model_copy(deep=True, update={"gate": None})
    undecided = ("dudect", "inconclusive")
    baseline.cells = [cell for cell in baseline.cells if (cell.engine, cell.verdict) != undecided]
    for cell in baseline.cells:
        cell.comparisons = cell.samples_file = cell.counters = cell.regressions = None
        cell.breaks_claim = cell.verdict == "wrong" or any(f.breaks_claim for f in cell.findings)
        sites = {(found.function, found.kind): found for found in reversed(cell.findings)}
        cell.findings = [
            Finding(**found.model_dump(include={*Finding.model_fields} - _BULKY))
            for found in reversed(sites.values())
        ]
        if cell.ops:
            cell.ops.sequences, cell.ops.harmless = [], []
    return baseline
