"""What this machine is and has."""

import functools
import hashlib
import os
import platform
import shutil
import subprocess
from pathlib import Path

from ctexp.harness.errors import Unavailable
from ctexp.harness.results import Host

_PACKAGES = {
    "ar": "binutils",
    "nm": "binutils",
    "objdump": "binutils",
    "perf": "linux-perf",
    "cc": "gcc",
}
_RELEVANT_FEATURES = ("adx", "bmi2", "avx2", "fma", "avx512f", "avx512ifma", "hypervisor")


@functools.cache
def _cpuinfo() -> dict[str, str]:
    first_core = Path("/proc/cpuinfo").read_text().split("\n\n")[0]
    fields = (line.partition(":") for line in first_core.splitlines())
    return {key.strip(): value.strip() for key, _, value in fields}


def cpu_features() -> frozenset[str]:
    return frozenset(_cpuinfo().get("flags", "").split())


def cores() -> list[int]:
    return sorted(os.sched_getaffinity(0))


def timing_core() -> int:
    """The last core, because the first takes most of the interrupts."""
    return cores()[-1]


def require_tool(name: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise Unavailable(f"{name} is missing: sudo apt-get install {_PACKAGES.get(name, name)}")
    return str(Path(path).absolute())


@functools.cache
def tool_version(name: str) -> str:
    answer = subprocess.run([name, "--version"], capture_output=True, text=True, check=False)
    return answer.stdout.partition("\n")[0]


def describe() -> Host:
    info = _cpuinfo()
    model = f"family {info.get('cpu family')}, model {info.get('model')}"
    return Host(
        id=hashlib.sha256(platform.node().encode()).hexdigest()[:8],
        cpu=f"{info.get('model name', platform.machine())} ({model})",
        cores=len(cores()),
        features=[feature for feature in _RELEVANT_FEATURES if feature in cpu_features()],
        system=f"{platform.system()} {platform.release()}",
        tools={name: tool_version(name) for name in ("valgrind", "perf") if shutil.which(name)},
    )
