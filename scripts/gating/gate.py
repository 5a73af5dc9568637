"""Compares a run with a baseline: what got worse, and what could not be compared."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import get_args

from ctexp.harness import libraries, plugins
from ctexp.harness.assessment.evidence import ANSWERED
from ctexp.harness.bench.block import Speed
from ctexp.harness.bench.declaration import slower
from ctexp.harness.coordinates import Coordinates
from ctexp.harness.declaration import Change
from ctexp.harness.display.text import some
from ctexp.harness.results import Cell, Gate, ImplInfo, Results
from ctexp.harness.roles import Role
from ctexp.harness.terms import Claim
from ctexp.scripts.gating.new_sites import new_findings

_NAMED_IMPLS = 4


def _weakening(secret: str | None, old: Claim, new: Claim) -> Iterator[str]:
    order = get_args(Claim)
    if order.index(new) > order.index(old):
        yield f"The claim for the {secret} is weaker: {new}, not {old}."


def weakenings(old: ImplInfo, new: ImplInfo) -> Iterator[str]:
    for secret, claim in old.claims.items():
        yield from _weakening(secret, claim, new.claims.get(secret, "none"))
    for secret in (each for each in old.erases or () if each not in (new.erases or ())):
        yield f"The claim for the {secret} is weaker: it is no longer in `erases`."
    if new.takes_less_than(old):
        yield f"The claims are weaker: they end at exponents of {new.max_exponent_bits} bits."


def _regressions(change: Change) -> Iterator[str]:
    old, new = change.old, change.new
    if old.claim and new.claim:
        yield from _weakening(new.secret, old.claim, new.claim)
    yield from new_findings(old, new)
    was_erased = old.erasure and old.erasure.claimed and old.erasure.state == "erased"
    if was_erased and new.erasure and any(found.accepted for found in new.erasure.findings):
        yield f"The {new.secret} is no longer erased."
    yield from plugins.engine(new.engine).regressions(change)


def as_spelt_in(baseline: Results) -> Callable[[Cell], Coordinates]:
    """Returns a function that gives a cell's coordinates as the baseline would spell them.

    A baseline keeps only the end of a compiler's path, such as gcc for /opt/bin/gcc.
    """
    known = {cell.build.cc for cell in baseline.cells if cell.build}

    @functools.cache
    def compiler(cc: str | None) -> str | None:
        endings = (name for name in known if cc and cc[0] == "/" and cc.endswith(f"/{name}"))
        return cc if cc in known else max(endings, key=len, default=cc)

    return lambda cell: replace(cell.coordinates, cc=compiler(cell.coordinates.cc))


def partners(baseline: Results, results: Results) -> Iterator[tuple[Cell, Cell]]:
    """Yields each cell of the run that has a counterpart in the baseline, as (old, new).

    The counterpart answers the same question, for the same compiler and level. Failing that, the
    baseline's only build by that compiler serves, or else its only build.
    """
    same: dict[Coordinates, Cell] = {}
    by_compiler, by_question = defaultdict(list), defaultdict(list)
    for old in baseline.cells:
        same.setdefault(place := old.coordinates, old)
        by_compiler[replace(place, opt=None, variant=())].append(old)
        by_question[place.any_compiler].append(old)
    spelt = as_spelt_in(baseline)
    for new in results.cells:
        exact = [same[place]] if (place := spelt(new)) in same else []
        alike = by_compiler[replace(place, opt=None, variant=())]
        tiers = exact, alike, by_question[place.any_compiler]
        if matches := next((each for each in tiers if len(each) == 1), None):
            yield matches[0], new


def describe(cell: Coordinates) -> str:
    """Returns a text such as `ladder (gcc -O2), trace, 512 bits, exponent`."""
    name = " ".join([cell.impl, *cell.variant])
    build = f"{name} ({cell.compiler})" if cell.compiler else name
    size = f"{cell.bits} bits" if cell.bits else None
    blinded = cell.blinding and f"{cell.blinding} blinded"
    parts = build, cell.engine, cell.kernel, size, cell.length, cell.secret, blinded
    return ", ".join(filter(None, parts))


def impl_and_target(cell: Cell) -> str:
    return " for ".join(filter(None, (cell.impl, cell.built_for)))


def _reference(cell: Cell) -> str | None:
    speedup = Speed.of(cell).speedup
    return speedup.reference if speedup else None


def _named(cells: Iterable[Cell]) -> str:
    """Returns the implementations with their engines, such as `a, b (check, prove); c (bench)`."""
    engines: defaultdict[str, set[str]] = defaultdict(set)
    for cell in cells:
        engines[impl_and_target(cell)].add(cell.engine)
    impls = defaultdict(list)
    for impl, each in engines.items():
        impls[", ".join(sorted(each))].append(impl)
    return "; ".join(f"{some(names, _NAMED_IMPLS)} ({each})" for each, names in impls.items())


def _gaps(baseline: Results, results: Results, pairs: list[tuple[Cell, Cell]]) -> Iterator[str]:
    """Yields notes on what was not compared. They do not fail the run."""
    paired = {id(cell) for pair in pairs for cell in pair}
    answered = {id(new) for old, new in pairs if old.verdict in ANSWERED}
    targets = {cell.built_for for cell in results.cells}
    whole = [] if results.run.shards else baseline.cells
    excused = (new for old, new in pairs if not _is_lost(baseline, results, old, new))
    if others := sorted(
        {old.built_for or "native" for old in whole if old.built_for not in targets}
    ):
        yield f"This run leaves out every build for: {', '.join(others)}."
    timed = [(old, new) for old, new in pairs if Speed.of(old).speedup and Speed.of(new).ticks]
    gaps = {
        "The baseline has no answer for": (
            new for new in results.cells if new.verdict in ANSWERED and id(new) not in answered
        ),
        "This run leaves out": (
            old for old in whole if id(old) not in paired and old.built_for in targets
        ),
        "This CPU cannot run": (new for new in excused if new.skip_cause == "cpu"),
        "Until you renew the baseline, it tells sites apart only by their function, for": (
            new for old, new in pairs if old.first_release and old.findings and new.sites
        ),
        "Until you renew the baseline, it has no speed with the exponent 65537, and does not say"
        " whether its core was shared, for": (new for old, new in timed if old.first_release),
        "Speed is not compared, as the baseline has another reference": (
            new for old, new in timed if _reference(new) not in (None, _reference(old))
        ),
        "Only a gross slow-down would show, as this run had a shared core, for": (
            new for _, new in timed if Speed.of(new).has_shared_part
        ),
        "Only a gross slow-down would show until you renew the baseline on an idle core, for": (
            new for old, new in timed if Speed.of(old).has_shared_part
        ),
        "Speed is not compared without a reference": (
            new for _, new in timed if not Speed.of(new).speedup
        ),
    }
    yield from (f"{gap}: {names}." for gap, cells in gaps.items() if (names := _named(cells)))
    if any(baseline.host_of(old).cpu != results.host_of(new).cpu for old, new in timed):
        yield f"Speed is not compared: the baseline's CPU is {baseline.host.cpu}."


def _surroundings(pairs: list[tuple[Cell, Cell]]) -> Iterator[str]:
    """Yields notes on changed compilers, libraries or variables, which may explain a regression."""
    changed: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for old, new in pairs:
        for text in libraries.differences(old.build, new.build) if old.build and new.build else ():
            changed[text][impl_and_target(new)] = None
    for text, impls in changed.items():
        yield f"Since the baseline, {text}: {', '.join(impls)}."


def _needs_more(baseline: Results, results: Results, impl: str) -> bool:
    """Says whether the manifest is known to ask for a CPU feature that it did not ask for then."""
    then, now = (run.impls.get(impl, ImplInfo()).cpu for run in (baseline, results))
    return then is not None and bool({*(now or ())} - {*then})


def _is_lost(baseline: Results, results: Results, old: Cell, new: Cell) -> bool:
    """Says whether the baseline has an answer that this run should have had too, and lacks."""
    engine = plugins.engine(old.engine)
    if engine.role.measures_time or old.verdict not in ANSWERED:
        return False
    if new.skip_cause == "cpu":
        # A lesser host is excused, and a change to the manifest is not. Every host can prove a
        # named target, and can run a named Arm target, if need be under emulation.
        needs_no_host = engine.role is Role.PROOF or (engine.crosses and new.architecture)
        return bool(needs_no_host and new.target) or _needs_more(baseline, results, new.impl)
    if new.verdict == "skipped":
        return new.skip_cause != "failed"
    return new.verdict == "inconclusive"


def _weaker_manifests(baseline: Results, results: Results) -> None:
    """Marks each weakened claim as a regression, even if no cell of this run tests its secret."""
    for name, info in results.impls.items():
        for text in weakenings(baseline.impls[name], info) if name in baseline.impls else ():
            cells = [cell for cell in results.cells if cell.impl == name]
            if cells and not any(text in (cell.regressions or ()) for cell in cells):
                cells[0].regressions = [*(cells[0].regressions or ()), text]


def _change(baseline: Results, results: Results, old: Cell, new: Cell, threshold: float) -> Change:
    same_cpu = baseline.host_of(old).cpu == results.host_of(new).cpu
    return Change(old, new, baseline.run.seed == results.run.seed, same_cpu, threshold)


def has_slowed(baseline: Results, results: Results, cell: Cell, threshold: float) -> bool:
    """Says whether the speed of a cell, which is not among the results yet, would fail the gate."""
    alone = results.model_copy(update={"cells": [cell]})
    changes = (_change(baseline, alone, *pair, threshold) for pair in partners(baseline, alone))
    return any(text for change in changes for text in slower(change))


def hold_against(
    baseline: Results, results: Results, name: str, threshold: float, whole: bool
) -> None:
    """Marks the cells that regressed, and sets `results.gate`.

    `whole` says that the run did not choose its implementations, so none should have gone.
    """
    pairs = list(partners(baseline, results))
    notes = [*_gaps(baseline, results, pairs), *_surroundings(pairs)]
    gate = Gate(baseline=name, compared=len(pairs), lost=[], notes=notes)
    for old, new in pairs:
        change = _change(baseline, results, old, new, threshold)
        new.regressions = list(_regressions(change)) or None
        if _is_lost(baseline, results, old, new):
            where = f"{impl_and_target(new)}, {new.engine}{new.coordinates.at_size}"
            gate.lost.append(f"{where}: {new.reason}")
    _weaker_manifests(baseline, results)
    for cell in results.cells:
        cell.breaks_claim |= bool(cell.regressions)
    if whole:
        gone = sorted({cell.impl for cell in baseline.cells} - set(results.impls))
        gate.lost += [f"{impl}: it is not in this run." for impl in gone]
    gate.lost = list(dict.fromkeys(gate.lost))
    results.gate = gate
