"""Which events `bench` counts through perf_event_open, and what their readings mean."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from ctexp.harness import cores
from ctexp.harness.bench.block import Counters

Source = Literal["hardware", "software", "none"]

_PMU_TYPE_SHIFT = 32  # of `config`, in a hardware or cache event


class Event(NamedTuple):
    """`type` and `config` are the numbers of linux/perf_event.h."""

    name: str
    type: int
    config: int
    exclude_kernel: bool = True


HARDWARE = (
    Event("cycles", 0, 0),
    Event("instructions", 0, 1),
    Event("branch_misses", 0, 5),
    Event("l1d_read_misses", 3, 1 << 16),  # L1D | READ << 8 | MISS << 16
)
# Switches and migrations happen in the kernel. Excluding it would read 0 without saying why, so
# they are left out where the user may not count there.
SOFTWARE = (
    Event("task_clock_ns", 1, 1),
    Event("page_faults", 1, 2),
    Event("context_switches", 1, 3, exclude_kernel=False),
    Event("cpu_migrations", 1, 4, exclude_kernel=False),
)


def open_best(try_open: Callable[[Event], bool]) -> tuple[Source, list[Event]]:
    """Opens the hardware events, or else the software ones, and returns those that opened.

    Hardware events name the timing core's PMU, since those of another kind of core would count
    nothing there. Before Linux 6.6, Arm refuses an event that names its PMU. So they are then tried
    without one, and Linux chooses it by the driver's core.
    """
    for pmu in dict.fromkeys((cores.for_timing().pmu << _PMU_TYPE_SHIFT, 0)):
        hardware = (event._replace(config=event.config | pmu) for event in HARDWARE)
        if opened := [event for event in hardware if try_open(event)]:
            return "hardware", opened
    opened = [event for event in SOFTWARE if try_open(event)]
    return "software" if opened else "none", opened


def summarise(
    source: Source, events: Sequence[Event], readings: Sequence[int], exponentiations: int
) -> Counters:
    """Returns the events per exponentiation.

    `readings` has each event's value, time enabled and time running. An event that had to share its
    counter ran for only part of the time, and is scaled up.
    """
    values = {}
    for index, event in enumerate(events):
        value, enabled, running = readings[3 * index : 3 * index + 3]
        if running:
            values[event.name] = value * enabled / running / exponentiations
    return Counters(source=source if values else "none", events=values)
