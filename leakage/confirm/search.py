"""Tries inputs until each site of one proof has two that differ there, or a budget is spent."""

import itertools
import signal
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from ctexp.harness.findings import Witness
from ctexp.harness.numbers import limbs
from ctexp.harness.operands import Operands
from ctexp.harness.terms import ADDRESS_KINDS, Kind, Secret
from ctexp.leakage.confirm import inputs, reasons
from ctexp.leakage.confirm.alignment import differences
from ctexp.leakage.confirm.inputs import Setting
from ctexp.leakage.confirm.plan import Plan, Trace, probe_of
from ctexp.leakage.confirm.probes import Access
from ctexp.leakage.confirm.watcher import Watcher
from ctexp.leakage.prove.outcome import ReachedSite
from ctexp.leakage.prove.reading import Reading

# The budget counts work rather than time, so that the outcome does not depend on the host's load. A
# unit of work is about a microsecond.
_WORK_OF_A_RUN, _WORK_OF_AN_EVENT, _PRODUCTS_PER_UNIT = 700, 4, 300
_BITS_FOR_PREPARE = 64  # `prepare` is taken to cost as much as this many bits of the exponent.
_FREE_RUNS = 4  # These runs are made even if the budget is spent.
_SHIFTS = 3  # how often the data are moved for one site; a static table never moves
_LEAST_EVENTS = _EVENTS_WORTH_A_NEW_PLAN = 1000  # in one run
_TELLING_RUNS = 16  # Fewer runs say little about why nothing differed.
_TELLING_LENGTH = 16  # A shorter exponent has few values, and often a path of its own.
_FEW_TRIES, _FIRST_TRIES, _EDGE_TRIES, _ALL_TRIES = 4, 7, 24, 1000


@dataclass
class _Trial:
    """The state of the search in one setting.

    A site's anchor is the first input that reached it. Later inputs are compared with that one.
    """

    setting: Setting
    candidates: Iterator[Operands]
    tried: set[Operands] = field(default_factory=set)
    anchors: dict[ReachedSite, Operands] = field(default_factory=dict)


class Search:
    def __init__(
        self,
        watcher: Watcher,
        reading: Reading,
        secret: Secret,
        wanted: Mapping[ReachedSite, Hashable],
        work: int,
    ) -> None:
        """`wanted` maps each site to its finding. Any one of its sites confirms a finding."""
        self.work_left = work
        self._events = max(_LEAST_EVENTS, work // _WORK_OF_AN_EVENT // _FREE_RUNS)
        self.witnesses: dict[Hashable, tuple[ReachedSite, Witness]] = {}
        self._watcher, self._reading, self._secret = watcher, reading, secret
        self._open = {site: key for site, key in wanted.items() if probe_of(watcher, site)}
        self._runs = 0
        self._statuses: Counter[int] = Counter()
        self._reached: set[ReachedSite] = set()
        # How far a site's address has moved, if that is less than its kind says.
        self._moved: dict[ReachedSite, Kind] = {}
        self._shifts: Counter[ReachedSite] = Counter()
        self._is_cut_short = self._is_unsteady = False
        self._trials: dict[Setting, _Trial] = {}
        self._make_plan()

    def _make_plan(self) -> None:
        others = (*self._reading.outcome.sites, *self._reading.found)
        self._plan = Plan(self._watcher, list(self._open), others)
        self._traces: dict[tuple[Setting, Operands], Trace] = {}

    @property
    def _goes_on(self) -> bool:
        has_budget = self.work_left > 0 or self._runs < _FREE_RUNS
        is_stuck = self._is_unsteady or self._statuses[-signal.SIGALRM]
        return bool(self._open) and has_budget and not is_stuck

    def _run(self, setting: Setting, operands: Operands) -> Trace:
        calls = setting.calls(operands)
        run = self._watcher.run(self._plan.encoded, calls, setting.shift, self._events)
        products = sum(
            limbs(it.bits) ** 2 * (it.exponent_bits + _BITS_FOR_PREPARE) * len(it.base)
            for it, _ in calls
        )
        self.work_left -= _WORK_OF_A_RUN + _WORK_OF_AN_EVENT * run.event_count
        self.work_left -= products // _PRODUCTS_PER_UNIT
        self._runs += 1
        self._statuses[run.status] += 1
        self._is_cut_short = run.is_cut_short
        skipped = sum(1 + each.has_new_context for each in calls[:-1])
        return self._plan.trace(run, skipped)

    def _trace(self, setting: Setting, operands: Operands) -> Trace:
        """Runs an input, or returns its trace from an earlier run.

        The very first input is run twice. If those runs differ, as they do for code that draws
        random numbers, no difference can be blamed on the secret.
        """
        if (setting, operands) not in self._traces:
            trace = self._traces[setting, operands] = self._run(setting, operands)
            if self._runs == 1 and self._goes_on:
                self._is_unsteady = self._run(setting, operands).run != trace.run
        return self._traces[setting, operands]

    def _compare(self, setting: Setting, first: Operands, second: Operands) -> None:
        """Compares the runs of two inputs, and stores a witness for each site at which they differ.

        If an address moves less far than its kind says, the pair is tried again with the data
        shifted so that a page starts between the two addresses.
        """
        sites = {self._plan.points[site]: site for site in self._open}
        shifts: dict[ReachedSite, int] = {}
        for own, other in differences(*(self._trace(setting, it).calls for it in (first, second))):
            site, probe = sites.get(own.point), own.point.probe
            if site is None or probe is None or self._open[site] in self.witnesses:
                continue
            if probe.differs(own.seen, other.seen):
                did = [probe.did(own.seen, other.seen), probe.did(other.seen, own.seen)]
                self.witnesses[self._open[site]] = (
                    site,
                    setting.witness(first, second, did, own.visit),
                )
            elif isinstance(probe, Access) and (kind := probe.coarsest(own.seen, other.seen)):
                self._moved[site] = min(kind, self._moved.get(site, kind), key=ADDRESS_KINDS.index)
                shifts.setdefault(site, probe.parting_shift(own.seen, other.seen))
        self._open = {site: key for site, key in self._open.items() if key not in self.witnesses}
        for site, shift in shifts.items() if not setting.shift else ():
            if shift and site in self._open and self._shifts[site] < _SHIFTS and self._goes_on:
                self._shifts.update([site])
                self._compare(replace(setting, shift=shift), first, second)

    def _try(self, trial: _Trial, operands: Operands) -> None:
        """Runs an input, and compares it with the anchor of each site that it reaches.

        If it is the first input to reach a site, its neighbours are tried next.
        """
        trace, was_open = self._trace(trial.setting, operands), len(self._open)
        reached = [site for site in self._open if self._plan.points[site] in trace.reached]
        self._reached.update(reached)
        anchors = dict.fromkeys(trial.anchors.setdefault(site, operands) for site in reached)
        for anchor in (each for each in anchors if each != operands):
            self._compare(trial.setting, anchor, operands)
        if operands in anchors and operands != trial.setting.reference:
            near = inputs.neighbours(operands, self._secret)
            trial.candidates = itertools.chain(near, trial.candidates)
        is_costly = trace.run.event_count > _EVENTS_WORTH_A_NEW_PLAN
        if is_costly and 0 < len(self._open) < was_open:
            self._make_plan()

    def _search(self, setting: Setting, tries: int) -> None:
        """Tries that many more inputs in a setting, from where the last search in it ended."""
        if setting not in self._trials:
            more = inputs.candidates(setting.reference, self._secret, self._reading.scope.seed)
            self._trials[setting] = _Trial(setting, itertools.chain([setting.reference], more))
        trial = self._trials[setting]
        while self._goes_on and (tries := tries - 1) >= 0:
            if (operands := next(trial.candidates)) not in trial.tried:
                trial.tried.add(operands)
                self._try(trial, operands)

    def _lengths(self, site: ReachedSite) -> list[int]:
        """Returns the exponent lengths at which to look for a site, the best first.

        The first is the shortest of at least _TELLING_LENGTH bits, since its runs are quick and
        easy to read. Lengths of more than one limb come next.
        """
        lengths = site.lengths or self._reading.scope.exponent_bits
        first, *rest = sorted(lengths, key=lambda length: (length < _TELLING_LENGTH, length))
        return [first, *sorted(rest, key=lambda length: limbs(length) == 1)]

    def _settings(self, choice: slice) -> Iterator[Setting]:
        """Yields a setting for each length that `choice` picks from an open site's `_lengths`."""
        lengths = {length for site in self._open for length in self._lengths(site)[choice]}
        for length in sorted(lengths):
            if any(length in self._lengths(site)[choice] for site in self._open):
                yield inputs.usual(self._reading.scope, length, self._watcher.lanes)

    def _stages(self) -> Iterator[tuple[Setting, int]]:
        """Yields the settings to search in, each with its number of tries, the cheap ones first."""
        shortest = slice(1)
        yield from ((each, _FIRST_TRIES) for each in self._settings(shortest))
        for setting in self._settings(shortest):
            for later in inputs.after_other_calls(setting):
                yield later, 0 if self._reached.issuperset(self._open) else _FEW_TRIES
        yield from ((each, _FIRST_TRIES) for each in self._settings(slice(1, 2)))
        for setting in self._settings(shortest):
            extreme = inputs.with_extreme_operands(setting, self._secret)
            yield from ((each, _FEW_TRIES) for each in extreme)
        yield from ((each, _EDGE_TRIES) for each in self._settings(shortest))
        yield from ((each, _FIRST_TRIES) for each in self._settings(slice(1, None)))
        for setting in self._settings(shortest):
            yield from ((each, _FIRST_TRIES) for each in inputs.after_other_calls(setting))
        yield from ((each, _ALL_TRIES) for each in self._settings(shortest))

    def run(self) -> None:
        for setting, tries in itertools.takewhile(lambda _: self._goes_on, self._stages()):
            self._search(setting, tries)

    def why_not(self, site: ReachedSite, cpu: str | None) -> str:
        """Returns why a site has no witness. `cpu` is the target that the code was shown."""
        if site not in self._open:
            return reasons.UNWATCHABLE
        if self._is_unsteady:
            return reasons.UNSTEADY
        if isinstance(probe := probe_of(self._watcher, site), Access) and site in self._moved:
            return reasons.finer(self._moved[site], probe.kind)
        is_reached = site in self._reached
        if self._statuses[-signal.SIGILL] and not is_reached:
            return reasons.cannot_run(cpu)
        if site.is_assertion:
            return reasons.ABORTS
        if self._is_cut_short:
            return reasons.CUT_SHORT
        if self._runs < _TELLING_RUNS:
            return reasons.few(self._runs)
        return (reasons.not_found if is_reached else reasons.not_reached)(self._runs)
