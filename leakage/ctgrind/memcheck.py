"""Reads memcheck's XML (protocol 4)."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from ctexp.harness.errors import Misbehaved
from ctexp.harness.machine import MACHINE
from ctexp.harness.machine.architecture import Architecture
from ctexp.harness.terms import Kind
from ctexp.leakage.sites import MemoryMap, StackEntry
from ctexp.leakage.valgrind import read_frame


@dataclass(frozen=True)
class Report:
    kind: Kind | None  # None for a memory error, which is a bug but no leak
    what: str
    stack: list[StackEntry]
    times: int = 1


def read_reports(
    path: Path, memory: MemoryMap, machine: Architecture = MACHINE, ended: bool = True
) -> Iterator[Report]:
    """Yields the reports in memcheck's XML file, without those that its emulation causes.

    If memcheck has not `ended`, the file has every report, but not how often each occurred.
    """
    text = path.read_text(encoding="utf-8", errors="replace")
    try:
        root = ElementTree.fromstring(text if ended else f"{text}</valgrindoutput>")
    except ElementTree.ParseError as error:
        raise Misbehaved(f"Memcheck's report is incomplete ({error})") from None
    counts = {
        pair.findtext("unique"): int(pair.findtext("count", "1"))
        for pair in root.iterfind("errorcounts/pair")
    }
    for error_node in root.iter("error"):
        name = error_node.findtext("kind", "")
        stack = [read_frame(frame, memory) for frame in error_node.findall("stack[1]/frame")]
        kind: Kind | None = None
        instruction = stack[0].place.instruction() if stack and stack[0].place else None
        if name == "UninitCondition":
            if instruction and machine.valgrind.has_false_branch(instruction):
                continue
            kind = "branch"
        elif name == "UninitValue":
            if instruction and machine.valgrind.has_false_access(instruction):
                continue
            # Memcheck reports a secret jump target in the same words as a secret address.
            kind = "branch" if instruction and machine.is_jump(instruction) else "address"
        elif name.startswith("Leak_"):
            continue
        times = counts.get(error_node.findtext("unique"), 1)
        yield Report(kind, error_node.findtext("what") or name, stack, times)
