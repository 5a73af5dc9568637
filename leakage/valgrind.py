"""What the engines that run under Valgrind share."""

import functools
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path
from xml.etree import ElementTree

from ctexp.harness import host
from ctexp.harness.errors import Misbehaved, Unavailable
from ctexp.leakage.sites import MemoryMap, StackEntry

SLOWDOWN = 3  # on top of the margin in Child.call_limit

# Where OpenSSL keeps each feature: CPUID leaf 7, register EBX.
_LEAF_7_BITS = {"bmi1": 3, "avx2": 5, "bmi2": 8, "adx": 19}
_DISPATCH = re.compile(rb"\tcpuid|<(?:__x86_get_cpu|getauxval)")


def command(tool: str) -> list[str]:
    """A user's .valgrindrc or VALGRIND_OPTS could suppress findings, so both are ignored."""
    return [
        host.require_tool("valgrind"),
        f"--tool={tool}",
        "--command-line-only=yes",
        "--quiet",
        "--vgdb=no",
        "--read-inline-info=yes",
        "--run-libc-freeres=no",
        "--run-cxx-freeres=no",
    ]


def openssl_environment() -> dict[str, str]:
    """Tells OpenSSL the features that Valgrind's CPUID hides, so that it takes its native path."""
    mask = sum(1 << bit for name, bit in _LEAF_7_BITS.items() if name in host.cpu_features())
    return {"OPENSSL_ia32cap": f":{mask:#x}"}


@functools.cache
def _asks_for_cpu_features(path: Path) -> bool:
    command = [host.require_tool("objdump"), "-d", "--no-show-raw-insn", "--no-addresses"]
    return bool(_DISPATCH.search(subprocess.run([*command, str(path)], capture_output=True).stdout))


def dispatches_at_run_time(libraries: Iterable[Path]) -> bool:
    return any(map(_asks_for_cpu_features, libraries))


def read_frame(frame: ElementTree.Element, memory: MemoryMap) -> StackEntry:
    file, line = frame.findtext("file"), frame.findtext("line")
    return StackEntry(
        place=memory.find(int(frame.findtext("ip", "0"), 16)),
        function=frame.findtext("fn"),
        file=Path(frame.findtext("dir", ""), file) if file else None,
        line=int(line) if line else None,
    )


def explain_death(failure: Misbehaved) -> Exception:
    """The code passed `check` natively, so an illegal instruction is Valgrind's shortcoming."""
    if "SIGILL" in str(failure):
        return Unavailable("Valgrind cannot run one of its instructions, such as AVX-512.")
    return Misbehaved(f"{failure}, under Valgrind")
