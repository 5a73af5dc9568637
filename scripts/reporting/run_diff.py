"""What changed between two runs, for `ctexp diff`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ctexp.harness import libraries, plugins
from ctexp.harness.assessment.evidence import ANSWERED, is_proof, is_substitute
from ctexp.harness.coordinates import Coordinates
from ctexp.harness.declaration import Change
from ctexp.harness.display.text import at_sizes
from ctexp.harness.errors import InputError, suggest
from ctexp.harness.findings import Finding
from ctexp.harness.results import Cell, ImplInfo, Results
from ctexp.harness.terms import ADDRESS_KINDS
from ctexp.leakage.dudect.block import Timing
from ctexp.leakage.guest.block import UnderValgrind
from ctexp.leakage.identity import without_offset
from ctexp.scripts.gating.gate import impl_and_target, partners
from ctexp.scripts.gating.new_sites import Site, sites_beyond, sites_gone

Pairs = Sequence[tuple[Cell, Cell]]
# The functions and kinds that any engine still finds, by build and secret.
Remaining = defaultdict[Coordinates, set[tuple[str, str]]]

_DOUBT = ", or missed before"  # left out where another engine is sure


@dataclass(frozen=True)
class BuildChanges:
    """The lines that `ctexp diff` prints under one heading, usually a build's name."""

    title: str
    lines: list[str]


def _only(results: Results, impl: str, name: str) -> Results:
    known = dict.fromkeys(cell.impl for cell in results.cells)
    if impl not in known:
        raise InputError(f"--pair names {impl}, which is not in that run. {suggest(impl, known)}")
    cells = [cell.model_copy(update={"impl": name}) for cell in results.cells if cell.impl == impl]
    impls = {name: results.impls[impl]} if impl in results.impls else {}
    return results.model_copy(update={"cells": cells, "impls": impls})


def _aligned(old: Results, new: Results, pair: Sequence[str]) -> tuple[Results, Results]:
    """Returns the runs with the two implementations of `pair` under one name, and no others.

    If each run has only one implementation, those are the pair, whatever their names.
    """
    names = [sorted({cell.impl for cell in run.cells}) for run in (old, new)]
    if not pair and all(len(each) == 1 for each in names) and names[0] != names[1]:
        pair = [names[0][0], names[1][0]]
    if not pair:
        return old, new
    name = " → ".join(pair)
    return _only(old, pair[0], name), _only(new, pair[1], name)


def _group(function: str, kind: str) -> tuple[str, str]:
    return without_offset(function), "address" if kind in (*ADDRESS_KINDS, "address") else kind


def _located(site: Site, cell: Cell) -> str:
    found: Finding | None = next(filter(site.is_site_of, cell.findings), None)
    where = f" ({found.file}:{found.line})" if found and found.file else ""
    return f"{site.kind} in {site.function}{where}"


def _saw_less(cell: Cell, other: Cell) -> bool:
    """Says whether it may have left out code in which `other` found something."""

    def gaps(each: Cell) -> set[str]:
        facts = {"short": UnderValgrind.of(each).shortened, "CPU": each.other_cpu}
        facts["coarse at full length"] = Timing.of(each).shift_exponent_bits is not None
        return {name for name, holds in (facts | {"binary": is_substitute(each)}).items() if holds}

    return bool(cell.partial or gaps(cell) - gaps(other)) or cell.variant != other.variant


def _takes_less(impl: str, run: Results, other: Results) -> bool:
    return run.impls.get(impl, ImplInfo()).takes_less_than(other.impls.get(impl, ImplInfo()))


def _about(cell: Cell) -> Coordinates:
    return replace(cell.coordinates.build, secret=cell.secret)


def _remaining(run: Results) -> Remaining:
    remaining: Remaining = defaultdict(set)
    for cell in run.cells:
        remaining[_about(cell)].update(_group(it.function, it.kind) for it in cell.findings)
    return remaining


def _findings(
    pairs: Pairs, before: Results, after: Results, remaining: Remaining
) -> Iterator[tuple[str, Cell]]:
    """Yields a line for each site that is gone or new.

    A site counts as fixed only if its code was examined, and no engine still finds that kind of
    leak in its function.
    """
    for old, new in (pair for pair in pairs if all(cell.verdict in ANSWERED for cell in pair)):
        shorter = not new.exponent_bits and _takes_less(new.impl, after, before)
        gone = "Not seen, in a narrower search" if shorter or _saw_less(new, old) else "Fixed"
        if after.is_for_the_gate_only:  # It does not say how far each test looked.
            gone = "Not in the baseline"
        for site in sites_gone(old, new):
            word = "Changed" if _group(site.function, site.kind) in remaining[_about(new)] else gone
            yield f"{word}, on the {new.secret}: {_located(site, old)}", new
        for site in sites_beyond(old, new):
            word = f"New{_DOUBT}" if _saw_less(old, new) else "New"
            yield f"{word}, on the {new.secret}: {_located(site, new)}", new


def _verdicts(pairs: Pairs) -> Iterator[tuple[str, Cell]]:
    for old, new in pairs:
        about = f" for the {new.secret}" if new.secret else ""
        if is_proof(old) != is_proof(new):
            rest = ", but for its findings" if (new if is_proof(new) else old).findings else ""
            yield f"Proof {'won' if is_proof(new) else 'lost'}{about}{rest}", new
        elif old.verdict != new.verdict:
            yield f"{new.engine}{about}: {new.verdict}, was {old.verdict}", new
        if old.claim and new.claim and old.claim != new.claim:
            yield f"The claim{about} is {new.claim}, was {old.claim}", new


def _by_size(changes: Iterator[tuple[str, Cell]]) -> list[str]:
    sizes: defaultdict[str, list[int]] = defaultdict(list)
    for text, cell in changes:
        sizes[text].append(cell.bits or 0)
    return [f"{text}{',' * any(bits)}{at_sizes(bits)}." for text, bits in sorted(sizes.items())]


def _lines(pairs: Pairs, before: Results, after: Results, remaining: Remaining) -> Iterator[str]:
    for old, new in pairs:
        for text in libraries.differences(old.build, new.build) if old.build and new.build else ():
            yield f"Now {text}."
    if _takes_less(impl := pairs[0][1].impl, after, before):
        yield f"Now it declines exponents above {after.impls[impl].max_exponent_bits} bits."
    findings = dict.fromkeys(_by_size(_findings(pairs, before, after, remaining)))
    yield from (it for it in findings if _DOUBT not in it or it.replace(_DOUBT, "") not in findings)
    yield from _by_size(_verdicts(pairs))
    for old, new in pairs:
        same_cpu = before.host_of(old).cpu == after.host_of(new).cpu
        change = Change(old, new, before.run.seed == after.run.seed, same_cpu, slowdown=0)
        yield from plugins.engine(new.engine).differences(change)


def _unpaired(title: str, run: Results, paired: set[int]) -> list[BuildChanges]:
    left = (cell for cell in run.cells if id(cell) not in paired)
    lines = _by_size((f"{impl_and_target(cell)}, {cell.engine}", cell) for cell in left)
    return [BuildChanges(title, lines)] if lines else []


def compare(old: Results, new: Results, pair: Sequence[str] = ()) -> list[BuildChanges]:
    old, new = _aligned(old, new, pair)
    builds: defaultdict[str, list[tuple[Cell, Cell]]] = defaultdict(list)
    for before, after in partners(old, new):
        build = ", ".join(filter(None, (after.coordinates.compiler, after.coordinates.length)))
        name = " ".join([after.impl, *after.variant])
        builds[f"{name} ({build})" if build else name].append((before, after))
    if not builds:
        raise InputError(
            "These runs have no cell in common. To compare implementations of different names, use"
            " --pair A,B."
        )
    paired = {id(cell) for pairs in builds.values() for both in pairs for cell in both}
    left = _remaining(new)
    changed = [
        BuildChanges(title, list(dict.fromkeys(_lines(pairs, old, new, left))) or ["No change."])
        for title, pairs in builds.items()
    ]
    alone = _unpaired("Only in the first run", old, paired)
    return changed + alone + _unpaired("Only in the second run", new, paired)
