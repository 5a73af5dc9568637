"""The ways in which a library can learn of the CPU without the prover answering."""

import functools
from collections.abc import Sequence
from pathlib import Path

from ctexp.harness import host
from ctexp.harness.cache import stamp
from ctexp.harness.machine.architecture import Architecture
from ctexp.harness.toolchain import run_tool
from ctexp.leakage.prove.front_end import FRONT_ENDS
from ctexp.leakage.valgrind import dispatches_at_run_time, reads_kernel_files


@functools.cache
def _has_resolvers(library: Path, asks_glibc: str, _version: object) -> bool:
    listing = run_tool([host.require_tool("readelf"), "-rW", "--dyn-syms", library], "readelf")
    return "_IRELATIV" in listing or " IFUNC " in listing or asks_glibc in listing


def has_resolvers(libraries: Sequence[Path], machine: Architecture) -> bool:
    """Says whether one has ifuncs, or asks glibc for the CPU's features."""
    return any(_has_resolvers(f, FRONT_ENDS[machine].asks_glibc, stamp(f)) for f in libraries)


def asks_cpu(libraries: Sequence[Path], machine: Architecture) -> bool:
    """An ifunc on Arm needs no instruction for it: the loader passes it the features."""
    return (
        has_resolvers(libraries, machine)
        or reads_kernel_files(libraries)
        or dispatches_at_run_time(libraries)
    )
