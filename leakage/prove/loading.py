"""Makes a driver load a library and write its own memory to files, which the prover then reads."""

import functools
import mmap
import os
import signal
import struct
import tempfile
import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from ctexp.harness import elf, host
from ctexp.harness.build import Build, Target
from ctexp.harness.check.engine import accepted_sizes
from ctexp.harness.child import GRACE_SECONDS, NO_SIZE, Child
from ctexp.harness.errors import Misbehaved, Unavailable, UnsupportedSize
from ctexp.harness.libraries import is_runtime, mapped_files
from ctexp.harness.numbers import MAX_BITS
from ctexp.leakage import go_symbols
from ctexp.leakage.prove import go, programs
from ctexp.leakage.prove.front_end import FRONT_ENDS, ShownCpu
from ctexp.leakage.prove.outcome import Location
from ctexp.leakage.sites import MemoryMap, Place

_HEADER = struct.Struct("<QQQ")  # of a mapping in an image: its start, end and protection


class _OpenFile:
    """Keeps a file open, so that it can be deleted at once and still be read through `path`."""

    def __init__(self, file: Path) -> None:
        descriptor = os.open(file, os.O_RDONLY)
        weakref.finalize(self, os.close, descriptor)
        self.path = Path(f"/proc/{os.getpid()}/fd/{descriptor}")


class NotLoaded(Enum):
    """Why a library could not be loaded as if on another CPU."""

    REFUSED = auto()  # it exits or aborts on that CPU, but loads when shown this one
    IMPOSSIBLE = auto()  # such as when it runs an instruction that this CPU lacks


@dataclass(frozen=True)
class Loaded:
    """A library as the driver loaded it. native/loader.c describes the two images of its memory."""

    target: Target
    image: _OpenFile
    early_image: _OpenFile | None
    lanes: int
    facts: str  # lines of the request: where the implementation and the C library's functions are
    memory_map: MemoryMap
    _labels: dict[int, str | None] = field(default_factory=dict)
    _locations: dict[tuple[int, ...], Location] = field(default_factory=dict)
    _on_cpus: dict[frozenset[str], "Loaded | NotLoaded"] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @functools.cached_property
    def libraries(self) -> tuple[Path, ...]:
        return tuple(self.memory_map.libraries())

    def address_of(self, name: str) -> int:
        """Returns the address on the line of `facts` that starts with `name`."""
        lines = (line.split() for line in self.facts.splitlines())
        return next(int(words[1], 16) for words in lines if words[0] == name)

    def label(self, address: int) -> str | None:
        """Returns the name of the function at an address, or "" if it has no symbol.

        Returns None for an address in the C runtime or outside any file.
        """
        if address not in self._labels:
            place = self.memory_map.find(address)
            is_own = place and not is_runtime(place.path)
            self._labels[address] = place.label() or "" if place and is_own else None
        return self._labels[address]

    def location(self, stack: Iterable[int]) -> Location:
        """Returns one object for all equal stacks, so that its lines are looked up once."""
        if (key := tuple(stack)) not in self._locations:
            self._locations[key] = Location(tuple(map(self.memory_map.find, key)))
        return self._locations[key]

    def on_cpu(self, build: Build, features: frozenset[str]) -> "Loaded | NotLoaded":
        """Loads the build again, and shows a CPU with those features to the code that then runs."""
        if (shown := FRONT_ENDS[build.machine].shown_cpu) is None:
            return NotLoaded.IMPOSSIBLE

        def showing(cpu: frozenset[str]) -> Loaded | NotLoaded:
            with self._lock:
                if cpu not in self._on_cpus:
                    self._on_cpus[cpu] = _load_on_cpu(build, self.libraries, shown, cpu)
                return self._on_cpus[cpu]

        found = showing(features)
        # The library may object to our breakpoints rather than to the CPU, as one does that checks
        # its own code. It then refuses this CPU's features too.
        if found is NotLoaded.REFUSED and not isinstance(showing(shown.own_features()), Loaded):
            return NotLoaded.IMPOSSIBLE
        return found


def load(build: Build, bits: int = NO_SIZE) -> Loaded:
    """Loads the build in a driver, and returns the images of its memory.

    Raises Unavailable without g++ or Zydis, and for Go on Arm. Raises what `Child` raises if the
    library cannot be loaded or does not support the size.
    """
    return _load(build, bits, {}, ())


def _load(build: Build, bits: int, more_env: Mapping[str, str], asked: Sequence[Place]) -> Loaded:
    is_go = go_symbols.has_glue(build.path)
    if is_go and not FRONT_ENDS[build.machine].knows_go:
        raise Unavailable(f"The prover cannot follow Go on {build.machine.title}.")
    # Go's constructor only starts a thread, and it takes a call to wait until the runtime is ready.
    if is_go and bits == NO_SIZE:
        bits = min(accepted_sizes(build)[1], default=MAX_BITS)
    with tempfile.TemporaryDirectory(prefix="ctexp-") as folder:
        image, early = Path(folder, "image"), Path(folder, "early-image")
        env = {"CTEXP_IMAGE": str(image), "LD_BIND_NOW": "1", **more_env}
        env |= go_symbols.ENVIRONMENT if is_go else {"CTEXP_EARLY_IMAGE": str(early)}
        env |= {"CTEXP_IS_EMULATED": "1"} if build.target.is_foreign else {}
        with Child(programs.loader(build.machine), build, bits, env=env) as child:
            facts = child.receive(GRACE_SECONDS).decode()
            facts = "\n".join(go.facts(build.path, facts)) if is_go else facts
            for file in filter(Path.exists, (image, early) if asked else ()):
                _remove_breakpoints(file, child.driver_pid, asked)
            images = _OpenFile(image), _OpenFile(early) if early.exists() else None
            return Loaded(build.target, *images, child.lanes, facts, MemoryMap(child.driver_pid))


def _load_on_cpu(
    build: Build, libraries: Iterable[Path], shown: ShownCpu, features: frozenset[str]
) -> Loaded | NotLoaded:
    asked = shown.questions(libraries)
    preload = _OpenFile(shown.preloaded())  # LD_PRELOAD cannot name a path with a space.
    env = shown.environment(preload.path, features, asked)
    if go_symbols.has_glue(build.path):
        build = go.without_preemption(build)
    try:
        return _load(build, NO_SIZE, env, asked)
    except Misbehaved as failure:
        has_quit = failure.status is not None or failure.signal == signal.SIGABRT
        is_telling = has_quit and features <= host.cpu_features()
        return NotLoaded.REFUSED if is_telling else NotLoaded.IMPOSSIBLE
    except (UnsupportedSize, _Unwatched):
        return NotLoaded.IMPOSSIBLE


class _Unwatched(Exception):
    """An instruction that asks the CPU got no breakpoint, so this CPU may have answered it."""


def _remove_breakpoints(image: Path, pid: int, places: Sequence[Place]) -> None:
    """Restores in the image the byte that a breakpoint replaced at each of `places`.

    Raises _Unwatched if one of them has no breakpoint.
    """
    wanted = {
        each.addresses.start + place.offset - each.offset: place
        for each in mapped_files(pid)
        for place in places
        if each.path == place.path and "x" in each.permissions
        if 0 <= place.offset - each.offset < len(each.addresses)
    }
    with image.open("r+b") as file, mmap.mmap(file.fileno(), 0) as content:
        position = 0
        while position < len(content):
            start, end, _ = _HEADER.unpack_from(content, position)
            position += _HEADER.size
            for address in (each for each in wanted if start <= each < end):
                place, at = wanted[address], position + address - start
                (original,) = elf.read(place.path).bytes_at(place.offset, 1)
                if content[at] == original:
                    raise _Unwatched
                content[at] = original
            position += end - start
