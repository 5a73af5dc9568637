"""`ctexp profile`: where an implementation spends its time, as `perf` samples it."""

import re
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from ctexp.harness import host, processes, toolchain
from ctexp.harness.bench import stopwatch
from ctexp.harness.build import Build
from ctexp.harness.child import Child
from ctexp.harness.errors import Misbehaved, Unavailable
from ctexp.leakage.sites import MemoryMap

_SAMPLE = re.compile(r"\s*(\S+?):?\s+([0-9a-f]+) (.*?)(?:\+(0x[0-9a-f]+))?")


@dataclass(frozen=True)
class Hotspots:
    event: str
    functions: Counter[str]
    instructions: Counter[tuple[str, str]]  # by `function+offset` and the instruction there


def _record(build: Build, bits: int, seconds: float, data: Path) -> MemoryMap:
    # `perf record` falls back from cycles to the CPU clock by itself.
    perf = [host.require_tool("perf"), "record", "-F", "5000", "--all-user", "-qNB"]
    try:
        driver, core = toolchain.driver(stopwatch.DRIVER), host.timing_core()
        with Child(driver, build, bits, wrapper=[*perf, "-o", str(data), "--"], core=core) as child:
            length = min(bits, build.impl.manifest.max_exponent_bits or bits)
            watch = stopwatch.Stopwatch(child, seed=0, length=length)
            watch.time_together(0, max(1, round(seconds / watch.call_seconds)))
            memory = MemoryMap(child.driver_pid)
            child.finish(child.call_limit(1))
    except Misbehaved as failure:
        if data.exists() and data.stat().st_size:
            raise
        raise Unavailable(
            f"perf could not record ({failure}). Try: sudo sysctl kernel.perf_event_paranoid=2"
        ) from None
    return memory


def find_hotspots(build: Build, bits: int, seconds: float) -> Hotspots:
    with tempfile.TemporaryDirectory(prefix="ctexp-") as folder:
        data = Path(folder) / "perf.data"
        memory = _record(build, bits, seconds, data)
        command = ["perf", "script", "-i", str(data), "-F", "event,ip,sym,symoff"]
        lines = processes.run(command).text.splitlines()
    samples = Counter(match.groups("") for match in map(_SAMPLE.fullmatch, lines) if match)
    if not samples:
        raise Unavailable("perf recorded no samples. Try a larger --seconds.")
    functions: Counter[str] = Counter()
    instructions: Counter[tuple[str, str]] = Counter()
    for (_, address, function, offset), count in samples.items():
        place = memory.find(int(address, 16))
        functions[function] += count
        instruction = " ".join(place.instruction()) if place else ""
        instructions[f"{function}+{offset}", instruction] += count
    return Hotspots(next(iter(samples))[0].partition(":")[0], functions, instructions)
