"""Confirms the findings of a proof's cell. It never adds or drops one, or changes the verdict."""

from collections.abc import Hashable, Iterable

from ctexp.harness.build import Build
from ctexp.harness.findings import Finding
from ctexp.harness.results import Cell
from ctexp.harness.terms import OBSERVERS, Secret
from ctexp.leakage.confirm import reasons
from ctexp.leakage.confirm.search import Search
from ctexp.leakage.confirm.watcher import watching
from ctexp.leakage.identity import position
from ctexp.leakage.prove.kinds import finding_kind
from ctexp.leakage.prove.outcome import ReachedSite
from ctexp.leakage.prove.reading import Reading
from ctexp.leakage.prove.survey import Point

# The budgets for one cell, in the units of work that search.py counts. Most sites are the same at
# every size, so the long search is made only if runs are cheap, the user has named the size, or the
# findings fail the run.
_LONG_SEARCH, _SHORT_SEARCH, _CHEAP_BITS = 100_000, 14_000, 512
_TRIES = 2  # A finding is looked for at no more than this many points.
_TINY_BITS = 64  # Below that, few inputs exist, so other sizes come first.


def _key(site: ReachedSite) -> Hashable:
    kind, _ = finding_kind(site.kind, site.aligned_kind)
    return kind, position(site.location.finding)


def _is_seen_at(finding: Finding, point: Point) -> bool:
    sizes = finding.seen_at.bits if finding.seen_at else [(point.bits, point.bits)]
    return any(first <= point.bits <= last for first, last in sizes)


def _search(
    build: Build,
    secret: Secret,
    point: Point,
    reading: Reading,
    wanted: dict[ReachedSite, Hashable],
    findings: dict[Hashable, Finding],
    work: int,
) -> int:
    """Searches for the wanted sites, updates their findings, and returns the work that is left."""
    with watching(build, reading) as watcher:
        search = Search(watcher, reading, secret, wanted, work)
        search.run()
        for site, key in wanted.items():
            found = findings[key]
            if key in search.witnesses:
                shown, witness = search.witnesses[key]
                witness.target, found.address = point.cpu, shown.location.finding.address
                found.confirmed, found.witness, found.why_unconfirmed = True, witness, None
            elif found.why_unconfirmed is None:
                found.why_unconfirmed = search.why_not(site, point.cpu or build.info.target)
        return search.work_left


def _look_for_inputs(
    build: Build,
    secret: Secret,
    readings: Iterable[tuple[Point, Reading]],
    findings: dict[Hashable, Finding],
    work: int,
) -> None:
    """Searches for each finding at the simplest point, such as the smallest size, that shows it.

    If that fails and some budget is left, it tries the next such point too.
    """
    tries = dict.fromkeys(findings, 0)
    for point, reading in sorted(readings, key=lambda it: (it[0].bits < _TINY_BITS, it[0].rank())):
        most = _TRIES if work > 0 else 1
        wanted = {
            site: key
            for site in reading.found
            if (found := findings.get(key := _key(site))) and not found.confirmed
            if tries[key] < most and _is_seen_at(found, point)
        }
        if wanted:
            tries |= {key: tries[key] + 1 for key in wanted.values()}
            work = _search(build, secret, point, reading, wanted, findings, work)


def confirm(
    cell: Cell,
    build: Build,
    secret: Secret,
    readings: Iterable[tuple[Point, Reading]],
    is_named: bool,
) -> None:
    """Gives each finding of the cell a witness or a reason why it has none, and sorts them.

    `is_named` says that the user chose the cell's size.
    """
    leaks = [found for found in cell.findings if found.kind in (*OBSERVERS, "div")]
    if cell.verdict == "wrong" or not leaks:
        return
    for found in leaks:
        found.confirmed = False
    is_cheap = cell.bits is not None and cell.bits <= _CHEAP_BITS
    work = _LONG_SEARCH if is_cheap or is_named or cell.breaks_claim else _SHORT_SEARCH
    try:
        _look_for_inputs(build, secret, readings, {(f.kind, position(f)): f for f in leaks}, work)
    except Exception as failure:  # Whatever went wrong here, the proof's findings stand.
        for found in (found for found in leaks if not found.confirmed):
            found.why_unconfirmed = found.why_unconfirmed or reasons.failed(failure)
    cell.findings.sort(key=lambda found: (not found.breaks_claim, not found.confirmed))
