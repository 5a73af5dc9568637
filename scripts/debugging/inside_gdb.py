"""Runs inside gdb, on the system's Python, and stops the program where plan.json says.

The plan lies beside a copy of this file, and has these keys:

input        A or B. The driver's requests for it are in requests-A or requests-B.
environment  The variables to set.
function     To stop at the start of that function of the implementation, or else:
site         To stop at an `offset` in a `file`, in pass number `visit` through it. Only the passes
             that have all the `lines` among their callers count.
request      For a program: the `code` of a Valgrind client request, and its two registers.
secrets      By input and by the number of a marked range: the bytes to put there, in hex, or the
             index of one byte to invert.
"""

import json
import os
import shutil
import struct
from collections.abc import Iterator
from pathlib import Path

import gdb

FOLDER = Path(__file__).parent
PLAN = json.loads((FOLDER / "plan.json").read_text())

RUNNING_ON_VALGRIND, MAKE_UNDEFINED, MAKE_DEFINED = 0x1001, 0x4D430001, 0x4D430002
SET_VBITS = 0x4D430009
ANSWERS = {RUNNING_ON_VALGRIND: 1, MAKE_UNDEFINED: -1, MAKE_DEFINED: -1, SET_VBITS: 1}


def code_ranges() -> Iterator[tuple[Path, int, int, int]]:
    """Yields each mapping of code: its file, its offset there, its address and its size."""
    maps = Path(f"/proc/{gdb.selected_inferior().pid}/maps")
    for line in os.fsdecode(maps.read_bytes()).splitlines():
        span, permissions, offset, _, _, *name = line.split(maxsplit=5)
        start, end = (int(bound, 16) for bound in span.split("-"))
        if "x" in permissions and name and name[0].startswith("/"):
            yield Path(name[0]), int(offset, 16), start, end - start


def calling_lines() -> Iterator[int]:
    """Yields the line of each call that led here.

    gdb has no frame for an inlined function at its first instruction, so the blocks are read too:
    the function's symbol has the line.
    """
    frame = gdb.newest_frame()
    block = gdb.block_for_pc(frame.pc())
    while block:
        yield block.function.line if block.function else 0
        block = block.superblock
    while frame := frame.older():
        yield frame.find_sal().line


def step_through_wrapper() -> None:
    """Steps on to the user's own function, if ABI_IMPLEMENTATION has wrapped it."""

    def is_inside() -> bool:
        return (gdb.newest_frame().name() or "").startswith(("ctexp_erasing_", "abi_stack_bytes"))

    if is_inside():
        with gdb.with_parameter("suppress-cli-notifications", True):
            while is_inside():
                gdb.execute("stepi")
        gdb.execute("frame")


class Site(gdb.Breakpoint):
    """Stops at the planned pass through the leaking instruction, and at matching ones after it."""

    def __init__(self, address: int, run: "Run") -> None:
        super().__init__(f"*{address:#x}")
        self.run, self.passes, self.has_stopped = run, 0, False

    def stop(self) -> bool:
        lines = set(PLAN["site"]["lines"])
        has_secret = self.run.marks or not PLAN.get("secrets")  # An audit counts from a mark on.
        self.passes += bool(has_secret and (not lines or lines <= set(calling_lines())))
        self.has_stopped = self.passes >= int(PLAN["site"]["visit"])
        return self.has_stopped


class Request(gdb.Breakpoint):
    """Answers a client request as Valgrind would, since a test may refuse to run without it."""

    def __init__(self, address: int, run: "Run") -> None:
        super().__init__(f"*{address:#x}", internal=True)
        self.run = run

    def stop(self) -> bool:
        inferior, registers = gdb.selected_inferior(), PLAN["request"]
        block = int(gdb.parse_and_eval(f"(unsigned long) ${registers['block']}"))
        code, start, second, third = struct.unpack("<4Q", inferior.read_memory(block, 32))
        if code in ANSWERS:
            gdb.parse_and_eval(f"${registers['answer']} = {ANSWERS[code]}")
        if code == MAKE_UNDEFINED and second:
            self.mark(start, second, None)
        elif (
            code == SET_VBITS and third and any(bits := bytes(inferior.read_memory(second, third)))
        ):
            self.mark(start, third, bits)
        return False

    def mark(self, start: int, size: int, secret_bits: bytes | None) -> None:
        inferior = gdb.selected_inferior()
        change = PLAN["secrets"].get(self.run.which, {}).get(str(self.run.marks), "")
        self.run.marks += 1
        if isinstance(change, str):
            inferior.write_memory(start, bytes.fromhex(change)[:size])
        elif change < size:
            own = bytes(inferior.read_memory(start + change, 1))[0]
            inverted = own ^ (secret_bits[change] if secret_bits else 0xFF)
            inferior.write_memory(start + change, bytes([inverted]))


class Run:
    """One process of the program. Its breakpoints end with it, as addresses may change."""

    def __init__(self, which: str) -> None:
        self.which, self.marks, self.is_armed = which, 0, False
        self.site: Site | None = None
        self.breakpoints: list[gdb.Breakpoint] = []
        self.seen: set[int] = set()

    def start(self) -> None:
        if "request" in PLAN:
            gdb.execute("starti", to_string=True)
        else:
            shutil.copyfile(FOLDER / f"requests-{self.which}", FOLDER / "requests")
            self.breakpoints.append(gdb.Breakpoint("pause_for_debugger", internal=True))
            self.breakpoints[0].silent = True
            gdb.execute("run")
            if not (self.breakpoints[0].is_valid() and self.breakpoints[0].hit_count):
                print("ctexp: The program stopped before the call that was to be debugged.")
                return
        if "function" in PLAN:
            address = int(gdb.parse_and_eval(f"(unsigned long) paused->{PLAN['function']}"))
            self.breakpoints.append(gdb.Breakpoint(f"*{address:#x}", temporary=True))
        else:
            self.arm()
            self.is_armed = True
        gdb.execute("continue")
        if gdb.selected_inferior().pid:
            if "function" in PLAN:
                step_through_wrapper()
            gdb.execute("x/i $pc")

    def arm(self) -> None:
        """Sets the breakpoints in the code that has been loaded since the last time."""
        site = PLAN["site"]
        for file, offset, start, size in code_ranges():
            if start in self.seen:
                continue
            self.seen.add(start)
            if file.name == site["file"] and 0 <= site["offset"] - offset < size:
                self.site = Site(start + site["offset"] - offset, self)
                self.breakpoints.append(self.site)
            if "request" in PLAN:
                code, at = bytes(gdb.selected_inferior().read_memory(start, size)), -1
                while (at := code.find(bytes.fromhex(PLAN["request"]["code"]), at + 1)) >= 0:
                    self.breakpoints.append(Request(start + at, self))

    def end(self) -> None:
        was_armed, self.is_armed = self.is_armed, False
        if was_armed and not (self.site and self.site.has_stopped):
            passes = self.site.passes if self.site else 0
            print(
                f"ctexp: The program ended without stopping at the leak, after {passes} matching"
                " passes. It may have taken another path than in the run, since that can"
                " depend on the input, the CPU and the environment."
            )
        for each in self.breakpoints:
            if each.is_valid():
                each.delete()


class Again(gdb.Command):
    """Start over, and stop at the finding. `again B` takes the other input of a leak."""

    def __init__(self) -> None:
        super().__init__("again", gdb.COMMAND_RUNNING)
        self.run = Run(PLAN["input"])
        gdb.events.exited.connect(lambda _: self.run.end())
        gdb.events.new_objfile.connect(lambda _: self.run.arm() if self.run.is_armed else None)

    def invoke(self, argument: str, _from_tty: bool) -> None:
        self.dont_repeat()
        which = argument.strip().upper() or self.run.which
        known = {"A", *PLAN.get("secrets", ()), *(it.name[-1] for it in FOLDER.glob("requests-*"))}
        if which not in known:
            raise gdb.GdbError(f"The inputs are {' and '.join(sorted(known))}.")
        if gdb.selected_inferior().pid:
            gdb.execute("kill", to_string=True)
        self.run = Run(which)
        self.run.start()


for variable, value in PLAN.get("environment", {}).items():
    gdb.execute(f"set environment {variable}={value}")
Again().invoke("", False)
