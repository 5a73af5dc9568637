"""Which timer the drivers read. x86-64 has one; AArch64 has cycles, or else a coarse counter."""

import contextlib
import functools
import os
import platform
from pathlib import Path
from typing import NamedTuple

from ctexp.harness import cross, processes, toolchain
from ctexp.harness.cache import cached
from ctexp.harness.errors import InputError, Unavailable, suggest
from ctexp.harness.files import ROOT
from ctexp.harness.machine import MACHINE
from ctexp.harness.machine.architecture import Architecture
from ctexp.harness.machine.x86_64 import X86_64
from ctexp.harness.results import Host, Results

VARIABLE = "CTEXP_TIMER"  # The user may set it, and ctexp sets it for machine.h in each driver.
CYCLES, COUNTER = "cycles", "counter"

_PROBE = ROOT / "harness" / "native" / "timer_step.c"


class Timer(NamedTuple):
    unit: str
    source: str | None = None  # CYCLES or COUNTER, where there is a choice
    step: float | None = None  # the smallest advance of COUNTER, in `unit`


def _smallest_advance(machine: Architecture, source: str) -> str | None:
    command = [*cross.emulator(machine), str(toolchain.driver(_PROBE, machine=machine))]
    done = processes.run(command, env=os.environ | {VARIABLE: source}, answers=(0, 1))
    return None if done.status else done.text


def choose(machine: Architecture, wish: str | None) -> Timer:
    if machine.cycle_timer is None:
        return Timer(machine.timer)
    if wish and wish not in (CYCLES, COUNTER):
        raise InputError(f"${VARIABLE} does not accept {wish}. {suggest(wish, (CYCLES, COUNTER))}")
    if wish != COUNTER and _smallest_advance(machine, CYCLES):
        return Timer(machine.cycle_timer, CYCLES)
    if wish == CYCLES:
        raise InputError(
            f"${VARIABLE} asks for cycles, but perf events cannot count them on this host."
            f" Unset it, or set it to {COUNTER}."
        )

    def measure(output: Path) -> list[Path]:
        if (advance := _smallest_advance(machine, COUNTER)) is None:
            raise Unavailable(
                "The CPU's virtual counter does not advance, so nothing can be timed."
            )
        output.write_text(advance)
        return [_PROBE]

    # Measured once, or the shards of a run would seem to come from different hosts.
    step = cached("timer-step", (machine, platform.node()), measure).path.read_text()
    return Timer(machine.timer, COUNTER, float(step))


@functools.cache
def chosen() -> Timer:
    """Returns the timer for this host.

    If the probe cannot run, as without a compiler, no driver can time either, so it returns the
    default.
    """
    with contextlib.suppress(Unavailable):
        return choose(MACHINE, os.environ.get(VARIABLE))
    return Timer(MACHINE.timer)


def environment() -> dict[str, str]:
    return {VARIABLE: source} if (source := chosen().source) else {}


def recorded_in(host: Host) -> Host:
    if chosen().source is None:
        return host
    return host.model_copy(update={"timer": chosen().unit, "timer_step": chosen().step})


def _hosts(results: Results) -> list[Host]:
    return [results.host_of(cell) for cell in results.cells] or [results.host]


def unit_of(results: Results) -> str:
    """Returns the unit of the ticks in these results, whichever hosts measured them."""
    return " or ".join(dict.fromkeys(host.timer or X86_64.timer for host in _hosts(results)))


def describe_ticks(results: Results) -> str:
    def source(host: Host) -> str:
        if host.timer_step:
            return f"by the virtual counter, which advances in steps of {host.timer_step:g}"
        if host.timer:
            return "by perf events"
        return "counts of the CPU's fixed-rate clock, not core cycles"

    sources = "; ".join(dict.fromkeys(map(source, _hosts(results))))
    return f"{unit_of(results)} per exponentiation ({sources})"
