"""Chooses the core on which to time, on a CPU whose cores may be of several kinds.

On such a CPU the kernel lists one performance monitoring unit (PMU) for each kind, with the files
`cpus` and `type`: see tools/perf/Documentation/intel-hybrid.txt in Linux. Arm's PMUs are
named after the core's model, so there the kinds are ranked by each core's `cpu_capacity`.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ctexp.harness.machine import MACHINE

PMUS = Path("/sys/bus/event_source/devices")
CPUS = Path("/sys/devices/system/cpu")


class Core(NamedTuple):
    number: int
    kind: str | None = None  # None if all cores are alike
    pmu: int = 0  # the type of the PMU for its kind; 0 if the CPU has only one

    @property
    def is_slow(self) -> bool:
        """Says whether the CPU has a faster kind."""
        return self.kind not in (None, "performance")


def allowed() -> list[int]:
    return sorted(os.sched_getaffinity(0))


def _listed(text: str) -> Iterator[int]:
    """Reads a list such as `0-3,8`. It is empty if all those cores are offline."""
    for span in text.replace(",", " ").split():
        first, _, last = span.partition("-")
        yield from range(int(first), int(last or first) + 1)


def _by_capacity(ours: set[int]) -> Core:
    """Returns the core with the highest capacity among `ours`.

    Cores within a tenth of the fastest count as the same kind, since their clocks differ a little.
    """
    files = CPUS.glob("cpu[0-9]*/cpu_capacity")
    capacity = {int(file.parent.name[3:]): int(file.read_text()) for file in files}
    fast = {n for n, each in capacity.items() if each >= 0.9 * max(capacity.values())}
    if fast == capacity.keys():
        return Core(max(ours))
    number = max(ours, key=lambda n: (capacity.get(n, 0), n))
    units = (file for file in sorted(PMUS.glob("*/cpus")) if number in _listed(file.read_text()))
    pmu = next((int(file.with_name("type").read_text()) for file in units if _is_core(file)), 0)
    return Core(number, "performance" if number in fast else "efficiency", pmu)


def _is_core(cpus: Path) -> bool:
    """Says whether the PMU belongs to cores. A cluster's shared cache has a PMU too."""
    return cpus.parent.name.startswith(("armv8", "armv9", "apple_"))


def for_timing() -> Core:
    """Returns the last allowed core of the fastest kind. The first takes the most interrupts."""
    ours = set(allowed())
    for name, kind in MACHINE.core_kinds.items():
        pmu = PMUS / name
        if pmu.is_dir() and (usable := ours.intersection(_listed((pmu / "cpus").read_text()))):
            return Core(max(usable), kind, int((pmu / "type").read_text()))
    return Core(max(ours)) if MACHINE.core_kinds else _by_capacity(ours)
