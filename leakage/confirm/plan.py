"""Chooses where the breakpoints go, and turns the events of a run into a tree of calls."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from ctexp.leakage.confirm.alignment import Point, Step
from ctexp.leakage.confirm.probes import Jump, Probe
from ctexp.leakage.confirm.watcher import NEXT_CALL, Run, Watcher
from ctexp.leakage.prove.kinds import finding_kind
from ctexp.leakage.prove.outcome import ReachedSite
from ctexp.leakage.sites import Place


class _Role(IntEnum):
    """Why an instruction is watched. It may have several roles, which apply in this order."""

    RETURN = 0  # it follows a call
    MEETING = 1  # the arms of a branch meet here
    SITE = 2
    CALL = 3


@dataclass(eq=False)
class _Watch:
    role: _Role
    place: Place
    probe: Probe | None


@dataclass
class _Frame:
    """A function as one chain of calls reaches it."""

    points: dict[_Watch, Point] = field(default_factory=dict)
    callees: dict[_Watch, "_Frame"] = field(default_factory=dict)

    def point(self, watch: _Watch) -> Point:
        return self.points.setdefault(watch, Point(watch.probe))


class Trace(NamedTuple):
    run: Run
    calls: list[Step]  # one for each call of prepare, modexp or release
    reached: set[Point]


def probe_of(watcher: Watcher, site: ReachedSite) -> Probe | None:
    """Returns the probe for a site, or None if it or a call that leads to it cannot be watched."""
    places = [place for place in site.location.places if place and watcher.address_of(place)]
    if not places or len(places) < len(site.location.places):
        return None
    return watcher.probe(places[0], site.kind, finding_kind(site.kind, site.aligned_kind)[0])


class Plan:
    """Watches the wanted sites, the calls that lead to them, and the secret branches on the way.

    A site belongs to one chain of calls. Other sites at the same instruction are watched too, so
    that they can be told apart from it.
    """

    def __init__(
        self, watcher: Watcher, wanted: Collection[ReachedSite], others: Iterable[ReachedSite]
    ) -> None:
        self._watcher, self._root, self._entry = watcher, _Frame(), Point(None)
        self._watches: dict[tuple[object, ...], _Watch] = {}
        self._returns: dict[_Watch, _Watch] = {}
        self.points = {site: self._add(site) for site in wanted}
        instructions = {site.location.places[0] for site in wanted}
        chains = (site.location.places for site in wanted)
        frames = {chain[depth:] for chain in chains for depth in range(1, len(chain) + 1)}
        for site in others:
            places = site.location.places
            is_on_the_way = site.kind == "branch" and places[1:] in frames
            if (is_on_the_way or instructions & {*places[:1]}) and probe_of(watcher, site):
                self._add(site)
        watches = self._watches.values()
        self._numbered = sorted(watches, key=lambda w: (watcher.address_of(w.place), w.role))
        self.encoded = [watcher.encode(each.place, each.probe) for each in self._numbered]

    def _watch(self, role: _Role, place: Place, probe: Probe | None = None) -> _Watch:
        return self._watches.setdefault((role, place, probe), _Watch(role, place, probe))

    def _add(self, site: ReachedSite) -> Point:
        instruction, *callers = filter(None, site.location.places)
        frame = self._root
        for place in reversed(callers):
            call = self._watch(_Role.CALL, place)
            after = Place(place.path, place.offset + self._watcher.code_at(place).length)
            self._returns[call] = self._watch(_Role.RETURN, after)
            frame.point(call)
            frame = frame.callees.setdefault(call, _Frame())
        point = frame.point(self._watch(_Role.SITE, instruction, probe_of(self._watcher, site)))
        if isinstance(point.probe, Jump) and site.meets_at:
            point.meeting = frame.point(self._watch(_Role.MEETING, site.meets_at))
        return point

    def trace(self, run: Run, skipped: int) -> Trace:
        """Turns a run's events into a tree of calls.

        It leaves out the first `skipped` calls of the ABI, and all events under a chain of calls
        that leads to no site.
        """
        trace, nowhere, visits = Trace(run, [], set()), _Frame(), Counter[_Watch]()
        frame, steps = nowhere, list[Step]()
        callers: list[tuple[_Watch, int, _Frame, list[Step]]] = []
        for event in run.events():
            if event[0] == NEXT_CALL:
                skipped -= 1
                frame, steps, callers = self._root, [], []
                trace.calls.append(Step(self._entry, (), 0, steps))
            if event[0] == NEXT_CALL or skipped >= 0:
                continue
            watch, stack = self._numbered[event[0]], event[1]
            if watch.role is _Role.RETURN:
                # A jump in a deeper recursion may also lead here, so the stack pointer tells
                # whether the call has returned. That test is skipped for Go, which moves its
                # stacks.
                awaited, before = callers[-1][:2] if callers else (None, 0)
                if watch is awaited and (stack >= before or self._watcher.is_go):
                    frame, steps = callers.pop()[2:]
                continue
            inner: list[Step] = []
            visits[watch] += 1
            if point := frame.points.get(watch):
                trace.reached.add(point)
                steps.append(Step(point, event[2:], visits[watch], inner))
            if watch.role is _Role.CALL:
                callers.append((self._returns[watch], stack, frame, steps))
                frame, steps = frame.callees.get(watch, nowhere), inner
        return trace
