"""Finds the sites of a cell that an earlier cell lacks."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple, get_args

from ctexp.harness.assessment.evidence import ANSWERED
from ctexp.harness.findings import Finding, Step
from ctexp.harness.results import Cell
from ctexp.harness.terms import ADDRESS_KINDS, Kind
from ctexp.leakage.identity import Edits, covering_kinds, without_offset


class Site(NamedTuple):
    function: str
    kind: Kind
    fingerprint: str | None  # None stands for any site of the function

    def is_site_of(self, found: Finding) -> bool:
        named = self.function in (without_offset(found.function), found.alias)
        return named and self.kind == found.kind and self.fingerprint in (None, found.site)


Pair = tuple[Site | None, Site]  # the old site that excuses a new one, if any, and the new one


def _by_fingerprint(cell: Cell) -> list[Site]:
    functions = (cell.sites or {}).items()
    return [Site(f, kind, it) for f, kinds in functions for kind in kinds for it in kinds[kind]]


def _by_function(cell: Cell, other: Cell | None = None) -> list[Site]:
    """Returns the cell's sites as function and kind only, under the names that `other` knows.

    In a stripped file each instruction has a name of its own, so each still counts as a site.
    """
    known = {found.function for found in other.findings} if other else set()
    names = (
        (f.alias if f.alias and f.alias in known else f.function, f.kind) for f in cell.findings
    )
    return [Site(without_offset(function), kind, None) for function, kind in dict.fromkeys(names)]


def _outline(cell: Cell, site: Site) -> list[Step]:
    return (cell.outlines or {}).get(site.fingerprint or "", [])


def _excuses(edits: Edits, site: Site) -> Iterator[Site]:
    """Yields the old sites that may be the same as a new one, the likeliest first."""
    for earlier in edits.earlier(site.fingerprint) if site.fingerprint else [None]:
        yield from (Site(site.function, it, earlier) for it in reversed(covering_kinds(site.kind)))


def _paired(old: Cell, new: Cell) -> Iterator[Pair]:
    """Yields each new site with the old site that excuses it, or with None.

    An old site excuses only one new one. Cells of the first release have no fingerprints, so there
    an old site excuses all of its function and kind, unless the file is stripped.
    """
    exact = all(cell.sites is not None or not cell.findings for cell in (old, new))
    left = Counter(_by_fingerprint(old) if exact else _by_function(old, new))
    present = _by_fingerprint(new) if exact else _by_function(new, old)
    stripped = {without_offset(f.function) for f in old.findings} - {
        f.function for f in old.findings
    }
    unchanged = {site.fingerprint for site in left}
    present.sort(key=lambda it: (it.fingerprint not in unchanged, get_args(Kind).index(it.kind)))
    edits = Edits(old.outlines, new.outlines)
    for site in present:
        excuse = next((each for each in _excuses(edits, site) if left[each]), None)
        if excuse and (exact or site.function in stripped):
            left[excuse] -= 1
        yield excuse, site


def _unexcused(pairs: Iterable[Pair]) -> list[Site]:
    return [site for excuse, site in pairs if excuse is None]


def sites_beyond(old: Cell, new: Cell) -> list[Site]:
    return _unexcused(_paired(old, new))


def sites_gone(old: Cell, new: Cell) -> list[Site]:
    """Returns the old sites that the new cell lacks.

    A site whose line was only split, or whose variables were renamed, is not gone.
    """
    edited = Counter(was for was, site in _paired(old, new) if was and was.kind == site.kind)
    backwards = list(_paired(new, old))
    kept = Counter(was for site, was in backwards if site)
    return list((Counter(_unexcused(backwards)) - (edited - kept)).elements())


def _moved_into_loop(old: Cell, new: Cell, pairs: Iterable[Pair]) -> list[Site]:
    """Returns the sites that are not new, but are now in a loop that they were not in.

    Either the source has one more loop around the site, or the prover now sees that a longer
    exponent repeats it.
    """
    then, now = old.sites_in_loop or {}, new.sites_in_loop or {}
    heirs: defaultdict[Site, set[Site]] = defaultdict(set)
    for was, site in pairs:
        if was:
            heirs[was].add(site)
    moved = []
    for was, sites in heirs.items():
        looping = sum(now.get(site.fingerprint or "", 0) for site in sites)
        for site in sorted(sites):
            steps = zip(_outline(old, was), _outline(new, site), strict=False)
            is_deeper = any(after.loops > before.loops for before, after in steps)
            if is_deeper or looping > then.get(was.fingerprint or "", looping):
                moved.append(site)
    return moved


def new_findings(old: Cell, new: Cell) -> Iterator[str]:
    """Yields a sentence for each site that is new or has moved into a loop, and marks it `new`."""
    if old.verdict not in ANSWERED:
        return
    pairs = list(_paired(old, new))
    fresh, moved = _unexcused(pairs), _moved_into_loop(old, new, pairs)
    for found in new.findings:
        found.new = any(site.is_site_of(found) for site in (*fresh, *moved)) or None
    earlier = [*_by_fingerprint(old), *_by_function(old)]
    texts = []
    for site in fresh:
        finer = (site._replace(kind=kind) for kind in ADDRESS_KINDS if kind != site.kind)
        coarser = site.kind in ADDRESS_KINDS and any(each in earlier for each in finer)
        texts.append(
            f"A {'coarser' if coarser else 'new'} finding: {site.kind} in {site.function}."
        )
    texts += [f"A finding has moved into a loop: {it.kind} in {it.function}." for it in moved]
    yield from dict.fromkeys(texts)
