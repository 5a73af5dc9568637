"""Builds the prover and the driver that loads a library for it."""

import functools
import threading
from collections.abc import Sequence
from pathlib import Path

from ctexp.harness import cache
from ctexp.harness.errors import NotInstalled, Unavailable
from ctexp.harness.machine import MACHINE
from ctexp.harness.machine.architecture import Architecture
from ctexp.harness.toolchain import BuildFailed, Compiler, driver
from ctexp.harness.workers import all_cores
from ctexp.leakage.prove.front_end import FRONT_ENDS

NATIVE = Path(__file__).resolve().parent / "native"

_FLAGS = ["-std=c++17", "-O2", "-fPIE", f"-I{NATIVE}"]
_LOADER = NATIVE / "loader.c"
_LOADER_LINK = ["-pie", "-Wl,--export-dynamic-symbol=__gmon_start__"]
_lock = threading.Lock()


def _require_zydis(compiler: Compiler) -> None:
    probe = "#include <Zydis/Zydis.h>\nstatic_assert(ZYDIS_VERSION >> 48 == 4);\n"
    try:
        compiler.compile_text("zydis.cpp", probe, _FLAGS)
    except BuildFailed:
        raise NotInstalled("Zydis 4", "libzydis-dev libzycore-dev") from None


def _compile(compiler: Compiler, source: Path, includes: Sequence[str]) -> Path:
    """Compiles a file, or all files of a folder as one.

    That halves the time for a folder, since the standard headers are read only once.
    """
    flags = _FLAGS if source.is_relative_to(NATIVE) else [*includes, *_FLAGS]
    if source.is_file():
        return compiler.compile(source, flags).path
    lines = (f'#include "{source.name}/{file.name}"\n' for file in sorted(source.glob("*.cpp")))
    return compiler.compile_text(f"{source.name}.cpp", "".join(lines), flags).path


def link_with_interpreter(
    name: str,
    sources: Sequence[Path],
    machine: Architecture = MACHINE,
    includes: Sequence[str] = (),
) -> Path:
    """Builds a program for the host from `sources`, the core and that machine's front end.

    `includes` are flags for `sources` alone, so that all programs share the other objects.
    """
    libraries = FRONT_ENDS[machine].libraries
    compiler = Compiler("g++")
    files = [NATIVE / "core", NATIVE / machine.name, *sources]
    try:
        with all_cores() as pool:
            objects = list(pool.map(lambda file: _compile(compiler, file, includes), files))
    except BuildFailed:
        if "-lZydis" in libraries:
            _require_zydis(compiler)
        raise
    return compiler.link(name, [*objects, *libraries, "-pie"])


@functools.cache
def _programs(_cache_folder: Path, machine: Architecture) -> tuple[Path, Path]:
    try:
        linked = link_with_interpreter("ctexp-prove", [NATIVE / "main.cpp"], machine)
        return linked, driver(_LOADER, flags=["-fPIE"], link_flags=_LOADER_LINK, machine=machine)
    except BuildFailed as failure:  # It is not the implementation's fault.
        why = " ".join(str(failure).split())[:300]
        raise Unavailable(f"The prover does not build here: {why}") from None


def prover(machine: Architecture = MACHINE) -> Path:
    """Returns the prover's executable, and builds it if need be.

    The build cache is asked only once in a process, since that takes longer than a proof.
    """
    with _lock:
        return _programs(cache.folder(), machine)[0]


def loader(machine: Architecture = MACHINE) -> Path:
    with _lock:
        return _programs(cache.folder(), machine)[1]
