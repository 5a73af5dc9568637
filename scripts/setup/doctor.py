"""`ctexp doctor`: what is missing or noisy on this host, and how to mend it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ctexp.harness import cores, cross, host, plugins, sysroot, timer, toolchain
from ctexp.harness.bench import counters, stopwatch
from ctexp.harness.build import Target, build
from ctexp.harness.child import Child
from ctexp.harness.errors import InputError, Misbehaved, NotInstalled, ToolFailed, Unavailable
from ctexp.harness.machine import ARCHITECTURES, MACHINE
from ctexp.harness.projects.builders import BUILDERS
from ctexp.scripts.running import catalogue

CPU = Path("/sys/devices/system/cpu")

_OTHER_TOOLS = {
    "gcc": "building",
    "clang": "the compiler matrix",
    "pkg-config": "finding libraries",
    "perf": "ctexp profile",
    "gdb": "ctexp debug",
}


@dataclass(frozen=True)
class Observation:
    subject: str
    state: str
    remedy: str | None = None  # None if all is well


def _read(path: Path) -> str | None:
    return path.read_text().strip() if os.access(path, os.R_OK) else None


def _tools() -> Iterator[Observation]:
    purposes = {host.Tool(name): [purpose] for name, purpose in _OTHER_TOOLS.items()}
    engines = [each for each in plugins.engines() if each.only_for in (None, MACHINE)]
    for engine in engines:
        for tool in engine.tools:
            purposes.setdefault(tool, []).append(engine.name)
    for builder in BUILDERS:
        for tool in builder.tools:
            purposes.setdefault(tool, []).append(f"projects with {builder.marker}")
    absent = set()
    for tool, users in purposes.items():
        try:
            path = tool.require()
            yield Observation(tool.name, host.tool_version(path) if tool.has_version else path)
        except NotInstalled as missing:
            absent.add(tool)
            state = f"missing; needed for {' and '.join(users)}"
            yield Observation(tool.name, state, missing.remedy or "Install it.")
        except ToolFailed as failure:
            absent.add(tool)
            yield Observation(tool.name, "cannot run", f"{failure}.")
    for engine in engines:
        if engine.self_test and absent.isdisjoint(engine.tools):
            try:
                yield Observation(engine.name, engine.self_test())
            except Unavailable as failure:
                yield Observation(engine.name, "cannot run", str(failure))


def _counters() -> Observation:
    try:
        probe = build(Target(catalogue.built_in()["ladder"], toolchain.default_compiler()))
        with Child(toolchain.driver(stopwatch.DRIVER), probe, 64) as child:
            source, _ = counters.open_best(stopwatch.Stopwatch(child, 0).open_counter)
    except (Unavailable, InputError, Misbehaved) as failure:
        return Observation("counters", "cannot be probed", str(failure))
    if source == "hardware":
        return Observation("counters", "hardware")
    remedy = "sudo sysctl kernel.perf_event_paranoid=2"
    if source == "software":  # That setting is not the cause: it would forbid software events too.
        remedy = "Linux offers no hardware events here: it needs a driver for this CPU's PMU."
    if MACHINE.virtual_feature in host.cpu_features() and source == "software":
        remedy = "This virtual machine has no PMU: enable it in the hypervisor, or use bare metal."
    return Observation("counters", f"{source}; no cycles are reported", remedy)


def _libraries() -> Iterator[Observation]:
    by_package = {i.manifest.package: i for i in reversed(catalogue.built_in().values())}
    for package, impl in sorted((p, i) for p, i in by_package.items() if p):
        try:
            build(Target(impl, toolchain.default_compiler()))
            yield Observation(package, "installed")
        except (Unavailable, InputError) as failure:
            yield Observation(package, f"{impl.name} is skipped", str(failure).splitlines()[0])


def foreign_targets() -> Iterator[Observation]:
    """Yields whether each target of another architecture is ready. It installs nothing."""
    for machine in ARCHITECTURES.values():
        for target in machine.emulated_cpus if cross.is_foreign(machine) else ():
            subject = f"--target {target}"
            if missing := cross.missing_packages(machine):
                remedy = f"sudo apt-get install {' '.join(missing)}"
                yield Observation(subject, "its tools are missing", remedy)
            elif sysroot.is_installed(machine):
                yield Observation(subject, f"ready, with {sysroot.location(machine)}")
            else:
                yield Observation(subject, "its libraries will be downloaded on first use")


def _timer() -> Iterator[Observation]:
    chosen = timer.chosen()
    if chosen.step:
        remedy = "To count cycles on a host with a PMU: sudo sysctl kernel.perf_event_paranoid=2"
        yield Observation("timer", f"{chosen.unit}, in steps of {chosen.step:g}", remedy)
    elif chosen.source:
        yield Observation("timer", chosen.unit)


def noise(cpu: Path = CPU) -> Iterator[Observation]:
    """Yields the settings that disturb timing, from the kernel's files under `cpu`.

    A virtual machine hides most of those files.
    """
    hidden = "not visible from here"
    no_turbo, boost = cpu / "intel_pstate/no_turbo", cpu / "cpufreq/boost"
    if _read(no_turbo) == "0":
        yield Observation("turbo", "on; ticks vary with load", f"echo 1 | sudo tee {no_turbo}")
    elif _read(boost) == "1":
        yield Observation("turbo", "on; ticks vary with load", f"echo 0 | sudo tee {boost}")
    else:
        yield Observation("turbo", "off" if _read(no_turbo) or _read(boost) else hidden)

    if (smt := _read(cpu / "smt/active")) == "1":
        remedy = f"echo off | sudo tee {cpu}/smt/control"
        yield Observation("SMT", "on; a sibling thread disturbs timing", remedy)
    else:
        yield Observation(
            "SMT", "off" if smt and MACHINE.virtual_feature not in host.cpu_features() else hidden
        )

    file = cpu / f"cpu{host.timing_core()}/cpufreq/scaling_governor"
    governor = _read(file)
    remedy_for_governor = f"echo performance | sudo tee {file}"
    steady = governor in (None, "performance")
    yield Observation("governor", governor or hidden, None if steady else remedy_for_governor)


def timing_core() -> Observation:
    core = cores.for_timing()
    state = f"{core.number} ({core.kind})" if core.kind else str(core.number)
    remedy = "Let ctexp use a performance core: widen its affinity (taskset) or its cpuset."
    return Observation("timing core", state, remedy if core.is_slow else None)


def examine() -> Iterator[Observation]:
    yield from _tools()
    yield from _libraries()
    yield from foreign_targets()
    yield from _timer()
    yield _counters()
    for feature, consequence in MACHINE.wanted_features.items():
        if feature in host.cpu_features():
            yield Observation(feature, "present")
        else:
            yield Observation(feature, f"absent; {consequence}", "Use a CPU that has it.")
    yield timing_core()
    yield from noise()
    load, count = os.getloadavg()[0], len(cores.allowed())
    busy = "Stop other work while timing." if load > count - 1 else None
    yield Observation("load", f"{load:.1f} on {count} cores", busy)
