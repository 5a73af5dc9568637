"""Tells the user why an audit has no proof, and what to do about it."""

import os
import signal
from typing import NamedTuple

from ctexp.harness.display.text import some
from ctexp.harness.frames import describe_frame
from ctexp.harness.terms import Verdict
from ctexp.leakage import sites
from ctexp.leakage.audit.auditor import MEMORY_BYTES, Launch, Message
from ctexp.leakage.audit.block import Hindrance
from ctexp.leakage.audit.stacks import Stacks
from ctexp.leakage.audit.x86_64 import lazy_binding


class Doubt(NamedTuple):
    verdict: Verdict  # the cell's verdict, unless a leak was found
    text: str
    step: str
    hindrance: Hindrance | None = None


_REPORT = "This is a limit of ctexp, and shows no fault in the program. Please report it."
_FIX = "Make sure that it runs to its end without ctexp. If it does, please report this."
_SHORTER = "Audit fewer operations in one run."
_LOADER_FAILED = 127
_BIND_NOW = "LD_BIND_NOW"

# For each cause: what the program does, and the user's next step. The auditor throws most causes as
# `Unfollowed`.
_CAUSES = {
    "threads": (
        "starts a thread",
        "Run the test on the main thread. For Rust's test harness, pass --test-threads=1.",
    ),
    "child-process": (
        "starts another process or program",
        "Audit the program that does the work, and turn off any forking of its test framework.",
    ),
    "signal": ("sends a signal or waits for one", "Leave the signals out of the test."),
    "shared-memory": (
        "uses memory that can change without the audit seeing it",
        "Map it with MAP_PRIVATE, or use read and write.",
    ),
    "mapped-file": (
        "changes a file that it has mapped into its memory",
        "Unmap the file first, or use read in place of mmap.",
    ),
    "host-cpu": (
        "reads this host's CPU features, which are not the target's",
        "Leave out --target, or tell the library in another way which code to use.",
    ),
    "system-call": (
        "makes a system call that an audit does not follow",
        "Keep that call out of the test. Please report it, so that ctexp can support it.",
    ),
    "client-call": (
        "asks Valgrind to run a function natively",
        "Call the function directly, without VALGRIND_NON_SIMD_CALL.",
    ),
    "secret-code": ("makes secret bytes executable", "Keep secrets out of pages that hold code."),
    "writable-code": (
        "runs code from memory that it can also write",
        "Take PROT_WRITE away with mprotect before the code runs.",
    ),
    "unknown-instruction": (
        "runs an instruction that ctexp has no rule for",
        "Build it without that extension, or choose a --target that lacks it. Please report it.",
    ),
    "unknown-size": (
        "copies or allocates a secret number of bytes",
        "Fix that leak, or declassify the length, so that the audit can go on.",
    ),
    "unknown-address": (
        "stores to an address that the audit has lost track of",
        "If a leak is listed there, fix it first. If none is, please report this.",
    ),
    "unknown-target": ("jumps to an address that the audit has lost track of", _REPORT),
    "unmodelled-value": ("branches on, or indexes by, a value that is not modelled", _REPORT),
    "uninitialised-value": (
        "branches on, or indexes by, a value that was never set",
        "Set that value. If the source does, please report this.",
    ),
    "invalid-access": ("makes an access that may be invalid", _FIX),
    "out-of-bounds": ("accesses memory out of bounds", _FIX),
    "misaligned": ("accesses memory through a misaligned sp, which is SIGBUS on a CPU", _FIX),
    "trap": ("reaches a trap", _FIX),
    "changed-mode": ("changes the floating-point mode", "Keep the default mode in the test."),
    "memory-budget": (f"needs more than the audit's {MEMORY_BYTES >> 30} GiB of memory", _SHORTER),
    "step-budget": ("runs more instructions than an audit follows", _SHORTER),
    "path-budget": ("takes more paths than an audit follows", _SHORTER),
    "diverged": (
        "computes values that differ from those that the audit expects",
        "This is a bug in ctexp. Please report it.",
    ),
}
# The auditor reports these as sites, although they depend on no secret.
FAULTS = ("out-of-bounds", "misaligned")

_UNMARKED = Doubt(
    "inconclusive",
    "The program marked no secret, so nothing was examined.",
    "Mark each secret with VALGRIND_MAKE_MEM_UNDEFINED. If the source does, build it with the"
    " option that turns its Valgrind checks on, and without -DNVALGRIND.",
)
_UNUSED = Doubt(
    "inconclusive",
    "No instruction read the marked bytes, so nothing was examined.",
    "Mark the secret before the call that uses it. Declassify the call's result too, since the"
    " compiler may drop a call whose result is ignored.",
)


def unanswered(text: str) -> Doubt:
    step = "If memory ran out, audit fewer operations in one run. If not, please report this."
    return Doubt("error", text, step)


def _hindrance(cause: str, detail: str, addresses: list[int], stacks: Stacks) -> Hindrance:
    reached = sites.reached_at(stacks.entries(addresses))
    return Hindrance(cause=cause, detail=detail or None, **dict(reached))


def _where(place: Hindrance) -> str:
    return f"in {describe_frame(place)}"


def _unfollowed(cause: str, stop: Message, stacks: Stacks) -> Doubt:
    detail = os.fsdecode(bytes(stop.get("detail", ())))
    place = _hindrance(cause, detail, stop["stack"], stacks)
    what, step = _CAUSES.get(cause, (f"does what an audit cannot follow: {cause}", _REPORT))
    text = f"The program {what}{f' ({detail})' if detail else ''}, {_where(place)}."
    return Doubt("inconclusive", text, step, place)


def _crash(end: Message, stacks: Stacks) -> Doubt:
    names = {each.value: each.name for each in signal.Signals}
    name = names.get(end["signal"], f"signal {end['signal']}")
    place = _hindrance("crash", name, end["stack"], stacks)
    return Doubt("error", f"The program died of {name}, {_where(place)}.", _FIX, place)


def _failure(status: int) -> Doubt:
    step = "A test that fails may have skipped its work. Make it exit with 0."
    if status == _LOADER_FAILED:
        step = "If the loader could not find a library, add its folder to $LD_LIBRARY_PATH."
    return Doubt("error", f"The program exited with status {status}.", step)


def _lazy_binding(launch: Launch, answer: Message, stacks: Stacks) -> Doubt | None:
    if _BIND_NOW not in launch.cpu.variables or launch.environment.get(_BIND_NOW):
        return None
    files = lazy_binding.files_among(stacks.places(answer.get("first_jumps", ())))
    text = (
        f"A function that {some((file.name for file in files), 3)} calls is bound lazily while a"
        " register holds a secret. That leaves a copy on the stack, which an audit cannot follow."
    )
    step = f"Link with -Wl,-z,now, or set {_BIND_NOW}=1 for the audit and wherever the code runs."
    return Doubt("inconclusive", text, step) if files else None


def doubt_of(launch: Launch, answer: Message, stacks: Stacks) -> Doubt | None:
    """Returns why the audit has no proof.

    Returns None only if the program used a secret, and was followed until it exited with status 0.
    """
    end = answer["end"]
    if "cause" in end:
        return _unfollowed(end["cause"], end, stacks)
    if "signal" in end:
        return _crash(end, stacks)
    if end["status"] != 0:
        return _failure(end["status"])
    if stop := answer["stop"]:
        return _unfollowed(stop["cause"], stop, stacks)
    if fault := next((site for site in answer["sites"] if site["kind"] in FAULTS), None):
        return _unfollowed(fault["kind"], fault, stacks)
    if not any(mark["bytes"] for mark in answer["marks"]):
        return _UNMARKED
    if not (answer["mnemonics"] or answer["sites"]):
        return _UNUSED
    return _lazy_binding(launch, answer, stacks)
