"""Ties each answer to the code that ran: the shared object, and the libraries that it loaded."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from ctexp.harness import cross, host, libraries, plugins, sysroot, timer
from ctexp.harness.build import Build, for_valgrind
from ctexp.harness.cache import is_intact
from ctexp.harness.errors import Unavailable
from ctexp.harness.machine.architecture import Architecture
from ctexp.harness.results import BuildInfo, Cell, Host, Results


def _tools_in_root(machine: Architecture) -> dict[str, str]:
    """Returns the versions of the tools in another architecture's root. It downloads nothing."""
    versions = {}
    for tool in {tool for engine in plugins.engines() for tool in engine.tools}:
        if tool.foreign_version and sysroot.is_installed(machine):
            with contextlib.suppress(Unavailable):
                versions[tool.recorded_name(machine.name)] = tool.foreign_version(machine)
    return versions


def describe_host(machines: Iterable[Architecture]) -> Host:
    """Describes this host, with its timer and the tools that run code for those architectures."""
    described = timer.recorded_in(host.describe())
    for machine in filter(cross.is_foreign, set(machines)):
        described.tools |= cross.emulator_version(machine) | _tools_in_root(machine)
    return described


def _as_run(info: BuildInfo, build: Build, opened: set[str]) -> BuildInfo:
    paths = map(Path, opened - {str(build.path.resolve())})
    return libraries.with_opened(info, paths, build.impl.manifest.env)


def sign(cell: Cell, build: Build) -> None:
    """Records in the cell the libraries that the code opened while it ran.

    If a library or a prebuilt object changed during the run, the verdict becomes an error, unless
    the cell already breaks a claim.
    """
    if cell.build is None or cell.build.sha256 is None:
        return
    cell.build = _as_run(cell.build, build, set(map(str, build.opened.copy())))
    files: dict[str, str | None] = {each.path: each.sha256 for each in cell.build.libraries or ()}
    if build.impl.prebuilt:
        files[str(build.path)] = cell.build.sha256
    changed = [name for name, digest in files.items() if not is_intact(name, digest)]
    if changed and not cell.breaks_claim:
        cell.verdict, cell.reason = "error", f"{changed[0]} changed during the run."


def is_current(cell: Cell, build: Build) -> bool:
    """Says whether a stored cell is about the code that would run now.

    It never is if the code opened a library by itself, other than a runtime library. Only a run can
    show which file it would open now.
    """
    stored = cell.build
    if stored is None or not all(is_intact(it.path, it.sha256) for it in stored.libraries or ()):
        return False
    paths = {each.path for each in stored.libraries or ()}
    opened = paths - {each.path for each in build.info.libraries or ()}
    if not all(libraries.is_runtime(Path(name)) for name in opened):
        return False
    return any(stored == _as_run(each.info, each, paths) for each in (build, for_valgrind(build)))


def is_same_examiner(earlier: Results, now: Results) -> bool:
    """Says whether both runs have the same CPU, tools, timer and version of ctexp.

    Code may choose its path by the CPU, and another version of a tool may find more.
    """
    same = {"cpu", "features", "tools", "timer"}
    hosts = [each.host.model_dump(include=same) for each in (earlier, now)]
    return hosts[0] == hosts[1] and earlier.run.version == now.run.version
