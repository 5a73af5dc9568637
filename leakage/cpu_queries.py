"""Finds out whether a library asks for the CPU's features, and in which way.

An engine may show the code another CPU than the host's. That works only if it covers every way in
which the code asks.
"""

import functools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ctexp.harness import elf
from ctexp.harness.build import Build

_KERNEL_FILES = re.compile(rb"/proc/cpuinfo|/proc/self/auxv|/midr_el1")


@functools.lru_cache(maxsize=256)
def _has_resolvers(file: elf.Elf) -> bool:
    machine = file.machine
    return any(
        symbol.kind == elf.IFUNC or machine.asks_glibc in symbol.name
        for symbol in file.dynamic_symbols
    ) or any(relocation.kind == machine.ifunc_relocation for relocation in file.relocations())


@functools.lru_cache(maxsize=256)
def _dispatches(file: elf.Elf) -> bool:
    if file.machine.tells_resolvers and _has_resolvers(file):
        return True
    return bool(file.machine.feature_query.search(file.disassembly("--no-addresses")))


@functools.lru_cache(maxsize=256)
def _kernel_files(file: elf.Elf) -> set[bytes]:
    return set(_KERNEL_FILES.findall(file.path.read_bytes()))


def has_resolvers(libraries: Iterable[Path]) -> bool:
    """Says whether any of the libraries has ifuncs, or asks glibc for the CPU's features."""
    return any(map(_has_resolvers, map(elf.read, libraries)))


def dispatches_at_run_time(libraries: Iterable[Path]) -> bool:
    return any(map(_dispatches, map(elf.read, libraries)))


def reads_kernel_files(libraries: Iterable[Path]) -> bool:
    """Says whether a library names a file in which Linux describes the CPU, such as /proc/cpuinfo.

    Even under qemu-user, /proc/cpuinfo and /sys still describe the host's CPU.
    """
    return any(map(_kernel_files, map(elf.read, libraries)))


def reads_cpuinfo(libraries: Iterable[Path]) -> bool:
    return any(b"/proc/cpuinfo" in _kernel_files(elf.read(each)) for each in libraries)


def asks_cpu(libraries: Sequence[Path]) -> bool:
    ways = (has_resolvers, reads_kernel_files, dispatches_at_run_time)
    return any(asks(libraries) for asks in ways)


def may_take_other_path(build: Build, libraries: Sequence[Path]) -> bool:
    """Says whether the code may take another path under Valgrind than it does without it.

    Reading Linux's files counts only if they mislead. They describe the host rather than a
    --target, and on Arm Valgrind removes features from auxv.
    """
    files_mislead = bool(build.info.target or build.info.architecture)
    return dispatches_at_run_time(libraries) or (files_mislead and reads_kernel_files(libraries))
