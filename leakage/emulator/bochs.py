"""A bare emulated machine that makes a list of calls into one shared object."""

import functools
import os
import re
import shutil
import signal
import struct
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ctexp.harness import elf, processes
from ctexp.harness.errors import Misbehaved, NotInstalled, Unavailable
from ctexp.harness.toolchain import Compiler, default_compiler
from ctexp.leakage.emulator import traces
from ctexp.leakage.emulator.loading import image

_PACKAGES = "bochs bochsbios vgabios bochs-term"
_REMEDY = f"It needs: sudo apt-get install {_PACKAGES}"
_OLDEST = (2, 7)
_BIOS = Path("/usr/share/bochs/BIOS-bochs-latest")
_VGA_BIOS = Path("/usr/share/vgabios/vgabios.bin")

# The guest's memory: the boot sector, 8 MiB of stack, the calls, the shared object, its data.
_SECTOR, _SECTOR_BYTES = 0x7C00, 512
_CALLS = 9 << 20
BASE = 10 << 20
_CALL = struct.Struct("<8Q")
_MAX_MEGABYTES = 1024  # guest.S maps one page of this size
# Bochs loads an image into one contiguous piece of host memory. But it gives each block of the
# guest the next part of that piece only when the block is first touched. So the debugger first
# reads all blocks in order, or the image would be scrambled.
_BLOCK_BYTES = 128 << 10
_DISK_BYTES = 2 * 16 * 63 * _SECTOR_BYTES

_CONFIGURATION = f"""\
megs: {{megabytes}}
cpu: model=tigerlake, ips=200000000, reset_on_triple_fault=0
clock: sync=none
romimage: file={_BIOS}, options=fastboot
vgaromimage: file={_VGA_BIOS}
optramimage1: file=memory, address={_CALLS:#x}
ata0-master: type=disk, path=disk, mode=flat, cylinders=2, heads=16, spt=63
boot: disk
display_library: term
speaker: enabled=0
sound: driver=dummy
magic_break: enabled=1
log: log
panic: action=fatal
"""
# For Bochs's debugger. Each `c` runs to the guest's next stop.
_TRACING = "trace on\ntrace-mem on\n{run}\ntrace off\ntrace-mem off\n"

# What to trace of a call: nothing, all of it, or a range of its instructions. A range must end
# before the call does.
Traced = bool | range


def require_bochs() -> str:
    path = shutil.which("bochs")
    if path is None or not _BIOS.is_file() or not _VGA_BIOS.is_file():
        raise NotInstalled("Bochs", _PACKAGES)
    return path


@dataclass(frozen=True)
class Release:
    version: tuple[int, int]
    options: tuple[str, ...]  # that start its debugger

    def __str__(self) -> str:
        return "Bochs {}.{}".format(*self.version)


@functools.cache
def _release_of(path: str) -> Release:
    text = processes.run([path, "--help"], merged=True, answers=processes.ANY_EXIT).messages
    banner = re.search(r"Bochs x86 Emulator (\d+)\.(\d+)", text)
    if banner is None:
        raise Unavailable(f"{path} does not say which Bochs it is. {_REMEDY}")
    # From 3.0 on, the debugger waits to be asked for.
    options = ("-debugger",) if "-debugger" in text.split() else ()
    found = Release((int(banner[1]), int(banner[2])), options)
    if found.version < _OLDEST:
        raise Unavailable(f"{found} is older than 2.7, the first that ctexp supports.")
    if "-rc" not in text.split():
        raise Unavailable(f"{found} at {path} was built without its debugger. {_REMEDY}")
    return found


def release() -> Release:
    """Returns the installed release. Raises Unavailable if it is too old or has no debugger."""
    return _release_of(require_bochs())


def _guest() -> elf.Elf:
    compiler = Compiler(default_compiler())
    source = Path(__file__).with_name("guest.S")
    compiled = compiler.compile(source, [f"-DCALLS={_CALLS:#x}"]).path
    return elf.read(compiler.link("guest.so", ["-shared", "-nostdlib", compiled]))


@dataclass(frozen=True)
class FinalState:
    """The machine after its last call."""

    memory: bytes  # from _CALLS onward
    traces: list[traces.Trace]  # of the traced calls, in order

    def read(self, address: int, size: int) -> bytes:
        return self.memory[address - _CALLS : address - _CALLS + size]

    def returned(self, call: int) -> int:
        return int(_CALL.unpack_from(self.memory, call * _CALL.size)[-1])


class Machine:
    """Collects data and calls, and then boots once to make them all."""

    def __init__(self, path: Path) -> None:
        self._bochs, self._release = require_bochs(), release()
        guest, library = _guest(), elf.read(path)
        start = guest.exports["sector"]
        self._sector = image(guest, 0, {})[start : start + _SECTOR_BYTES]
        self.runtime = {name: _SECTOR + at - start for name, at in guest.exports.items()}
        self.exports = {name: BASE + at for name, at in library.exports.items()}
        self._memory = image(library, BASE, self.runtime)
        self._calls: list[bytes] = []
        self._traced: list[str] = []  # the debugger's commands for each
        for slot in library.slots("SHT_INIT_ARRAY"):
            self.call(*self.unpack("<Q", BASE + slot))

    def unpack(self, layout: str, address: int) -> tuple[int, ...]:
        """Reads memory as it is before the first call."""
        return struct.unpack_from(layout, self._memory, address - BASE)

    def store(self, data: bytes, misalignment: int = 0) -> int:
        """Returns the data's address, which is that many bytes past the start of a cache line."""
        self._memory += bytes(-len(self._memory) % 64 + misalignment)
        address = BASE + len(self._memory)
        self._memory += data
        return address

    def call(self, function: int, *arguments: int, traced: Traced = False) -> int:
        """Adds a call with up to five arguments, and returns its number."""
        padding = [0] * (5 - len(arguments))
        self._calls.append(_CALL.pack(function, *arguments, *padding, bool(traced), 0))
        if isinstance(traced, range):
            part = _TRACING.format(run=f"s {len(traced)}")
            self._traced.append(f"c\ns {traced.start}\n{part}c\n")
        elif traced:
            self._traced.append("c\n" + _TRACING.format(run="c"))
        return len(self._calls) - 1

    def run(self, seconds: float) -> FinalState:
        calls = b"".join(self._calls)
        assert len(calls) + _CALL.size <= BASE - _CALLS, "too many calls"
        memory = calls.ljust(BASE - _CALLS, b"\0") + self._memory
        megabytes = (_CALLS + len(memory) >> 20) + 4  # the BIOS keeps tables at the top
        if megabytes > _MAX_MEGABYTES:
            raise Unavailable(f"It needs more than the emulator's {_MAX_MEGABYTES} MiB.")
        blocks = range(_CALLS, _CALLS + len(memory), _BLOCK_BYTES)
        script = "".join([*(f"xp /1b {at:#x}\n" for at in blocks), *self._traced])
        script += f'c\nwritemem "after" {_CALLS:#x} {len(memory)}\nq\n'
        with tempfile.TemporaryDirectory(prefix="ctexp-bochs-") as scratch:
            folder = Path(scratch)
            (folder / "memory").write_bytes(memory)
            (folder / "disk").write_bytes(self._sector.ljust(_DISK_BYTES, b"\0"))
            (folder / "bochsrc").write_text(_CONFIGURATION.format(megabytes=megabytes))
            (folder / "script").write_text(script)
            after = self._boot(folder, seconds)
            found = traces.read(folder / "printed")
        outcome = FinalState(after, found)
        if len(after) != len(memory) or outcome.returned(len(self._calls)) != 1:
            raise Misbehaved("The emulated machine stopped before its last call")
        if len(found) != len(self._traced):
            raise Misbehaved(f"Bochs printed {len(found)} traces for {len(self._traced)} calls")
        return outcome

    def _boot(self, folder: Path, seconds: float) -> bytes:
        """Returns the memory afterwards. Bochs's exit status does not tell success from failure."""
        with (folder / "printed").open("wb") as printed:
            done = processes.run(
                [self._bochs, "-q", *self._release.options, "-f", "bochsrc", "-rc", "script"],
                cwd=folder,
                env=os.environ | {"TERM": "vt100"},
                output=printed,
                seconds=seconds,
                answers=range(-signal.NSIG, 256),
            )
        processes.require_space(folder)
        log = (folder / "log").read_bytes() if (folder / "log").exists() else b""
        if b"Booting from" not in log:
            panics = (log.decode(errors="replace") + done.messages).split(">>PANIC<<")[1:]
            cause = panics[0].splitlines()[0] if panics else ""
            raise Unavailable(f"{self._release} did not boot{cause and ':'}{cause}. {_REMEDY}")
        if b"exception with no resolution" in log or not (folder / "after").exists():
            raise Misbehaved("It crashed under Bochs")
        return (folder / "after").read_bytes()
