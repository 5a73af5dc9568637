"""Builds the Valgrind tool against the installed Valgrind."""

import contextlib
import functools
import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ctexp.harness import cache
from ctexp.harness.files import ROOT
from ctexp.harness.machine import MACHINE
from ctexp.harness.machine.architecture import Architecture
from ctexp.harness.toolchain import Compiler, default_compiler
from ctexp.leakage import valgrind

NAME = "ctexp-trace"

_SOURCES = ROOT / "leakage" / "trace" / "tool"
# As Valgrind builds its own tools: no C library, and a fixed address away from the client's.
_COMPILE = shlex.split(
    "-O2 -fno-stack-protector -fno-builtin -fno-strict-aliasing -fno-pie -U_FORTIFY_SOURCE"
)
_LINK = shlex.split("-static -no-pie -nodefaultlibs -nostartfiles -u _start -Wl,--build-id=none")


@functools.cache
def _build(machine: Architecture, folder: Path, _prefix: Path, _cache_folder: Path) -> Path:
    """Builds the tool, or finds it in the build cache, and returns its path.

    Even the lookup takes longer than a short trace, so a process does it only once. The two unused
    arguments are part of the key under which it remembers the answer.
    """
    compiler, port = Compiler(default_compiler(), machine), machine.valgrind
    # The version is among the flags so that the cache never serves a tool for another one.
    version = f'-DBUILT_FOR="{valgrind.version(machine)}"'
    flags = [*_COMPILE, *port.defines, *valgrind.pkg_config("--cflags", machine), version]
    sources = sorted([*folder.glob("*.c"), *folder.glob(f"{machine.name}/*.c")])
    objects = [compiler.compile(source, flags).path for source in sources]
    (address,) = valgrind.pkg_config("--variable=valt_load_address", machine)
    libraries = [*valgrind.pkg_config("--libs", machine), f"-lgcc-sup-{port.platform}"]
    return compiler.link(NAME, [*objects, *_LINK, f"-Wl,-Ttext-segment={address}", *libraries])


@contextlib.contextmanager
def tool_folder(machine: Architecture = MACHINE) -> Iterator[Path]:
    """Yields a folder for VALGRIND_LIB. It is temporary, since its path must have no space."""
    with valgrind.building("The tracer", machine):
        tool = _build(machine, _SOURCES, valgrind.prefix(machine), cache.folder())
    platform = machine.valgrind.platform
    preload = f"vgpreload_core-{platform}.so"
    with tempfile.TemporaryDirectory(prefix="ctexp-") as name:
        folder = Path(name)
        (folder / f"{NAME}-{platform}").symlink_to(tool)
        (folder / preload).symlink_to(valgrind.tools_folder(machine) / preload)
        yield folder
