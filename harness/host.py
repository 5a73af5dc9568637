"""What this machine is and has."""

import functools
import platform
import re
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from ctexp.harness import plugins, privacy, processes
from ctexp.harness.cache import stamp
from ctexp.harness.cores import allowed, for_timing
from ctexp.harness.errors import NotInstalled, ToolFailed
from ctexp.harness.machine import MACHINE
from ctexp.harness.machine.architecture import Architecture
from ctexp.harness.results import Host

_PACKAGES = {
    "addr2line": "binutils",
    "ar": "binutils",
    "c++filt": "binutils",
    "ldd": "libc-bin",
    "objdump": "binutils",
    "cc": "gcc",
    "go": "golang-go",
}
_OS_RELEASE = Path("/etc/os-release")
CPUINFO = Path("/proc/cpuinfo")


@functools.cache
def _cpuinfo(core: int | None = None) -> dict[str, str]:
    """Returns the fields of /proc/cpuinfo for that core, or else for the first.

    On Arm, the cores may be of different models.
    """
    entries = CPUINFO.read_text().split("\n\n")
    own = (each for each in entries if re.match(rf"processor\s*: {core}\n", each))
    fields = (line.partition(":") for line in next(own, entries[0]).splitlines())
    return {key.strip(): value.strip() for key, _, value in fields}


def cpu_features() -> frozenset[str]:
    return MACHINE.features_of(_cpuinfo())


def timing_core() -> int:
    return for_timing().number


def cpu_model() -> str:
    """Returns the model of the core that is used for timing.

    A slower kind of core gets a name of its own, so that speeds are never compared across kinds.
    """
    core = for_timing()
    model = MACHINE.model_of(_cpuinfo(core.number))
    return f"{model}, {core.kind} core" if core.is_slow else model


def release_is(pattern: str) -> bool:
    """Says whether the distribution's version, such as 12 or 24.04, matches the pattern."""
    text = _OS_RELEASE.read_text(errors="replace") if _OS_RELEASE.is_file() else ""
    return bool(re.search(f'^VERSION_ID="({pattern})"', text, re.MULTILINE))


def _package_of(tool: str) -> str:
    if tool == "perf":  # Ubuntu has linux-perf only from 25.10 on.
        return "linux-tools-generic" if release_is(r"2[0-4]\.[0-9]+|25\.04") else "linux-perf"
    return _PACKAGES.get(tool, tool)


def require_tool(name: str, package: str | None = None) -> str:
    path = shutil.which(name)
    if path is None:
        raise NotInstalled(name, package or _package_of(name))
    return str(Path(path).absolute())


def binutil(name: str, machine: Architecture) -> str:
    """Returns the path of objdump, addr2line or ar for an architecture."""
    if machine is MACHINE:
        return require_tool(name)
    return require_tool(f"{machine.triplet}-{name}", f"binutils-{machine.triplet}")


def tool_version(name: str) -> str:
    path = require_tool(name)
    return _version(path, stamp(Path(path)))


@functools.cache
def _version(path: str, _stamp: object) -> str:
    return processes.run([path, "--version"]).text.partition("\n")[0]


@dataclass(frozen=True)
class Tool:
    """An outside program that an engine or a build needs."""

    name: str
    locate: Callable[[str], str] = require_tool  # returns its path, or raises NotInstalled
    has_version: bool = True  # whether it answers --version
    # Set if a foreign build uses the tool from its own root. It returns that tool's version, or
    # raises Unavailable.
    foreign_version: Callable[[Architecture], str] | None = None

    def recorded_name(self, foreign: str | None) -> str:
        """Returns its key in `Host.tools`. `foreign` names a foreign build's architecture."""
        return f"{self.name}-{foreign}" if foreign and self.foreign_version else self.name

    def require(self) -> str:
        return self.locate(self.name)


def _recorded_version(tool: Tool) -> str:
    """Returns the tool's version, and tolerates a tool that fails, since the run may not need it.

    Ubuntu's perf, for example, fails under a kernel that it was not built for.
    """
    try:
        return tool_version(tool.name) if tool.has_version else tool.name
    except ToolFailed:
        return f"{tool.name}, which fails to tell its version"


def describe(tools: Iterable[Tool] | None = None) -> Host:
    """Describes this host, with the versions of `tools`, by default of all that a run may use."""
    if tools is None:
        tools = [*(tool for engine in plugins.engines() for tool in engine.tools), Tool("perf")]
    return Host(
        id=privacy.digest_of(platform.node()),
        cpu=cpu_model(),
        cores=len(allowed()),
        features=[feature for feature in MACHINE.recorded_features if feature in cpu_features()],
        architecture=MACHINE.stored_name,
        system=f"{platform.system()} {platform.release()}",
        tools={tool.name: _recorded_version(tool) for tool in tools if shutil.which(tool.name)},
    )
