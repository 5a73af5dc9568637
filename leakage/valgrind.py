"""Finds and starts Valgrind, and builds the drivers of the engines that run under it."""

import contextlib
import shlex
import signal
from collections.abc import Callable, Iterator
from itertools import takewhile
from pathlib import Path
from xml.etree import ElementTree

from ctexp.harness import cross, host, toolchain
from ctexp.harness.build import Build, for_valgrind
from ctexp.harness.engine import Answer, Question
from ctexp.harness.errors import Misbehaved, Unavailable
from ctexp.harness.files import ROOT
from ctexp.harness.machine import MACHINE
from ctexp.harness.machine.architecture import Architecture
from ctexp.leakage import go_symbols
from ctexp.leakage.sites import MemoryMap, StackEntry

SLOWDOWN = 3  # on top of the margin in Child.call_limit
_MAX_MESSAGE_CHARACTERS = 600
_GUEST = ROOT / "leakage" / "guest"


def _foreign_version(machine: Architecture) -> str:
    tools_folder(machine)
    with contextlib.suppress(toolchain.BuildFailed, Unavailable):  # ctgrind needs no valgrind.pc
        return f"valgrind-{version(machine)} for {machine.title}"
    return f"valgrind for {machine.title}"


VALGRIND = host.Tool("valgrind", foreign_version=_foreign_version)


def command(tool: str, machine: Architecture = MACHINE, folder: Path | None = None) -> list[str]:
    """Returns the command that starts one of Valgrind's tools.

    It ignores the user's .valgrindrc and VALGRIND_OPTS, which could suppress findings. A tool for a
    foreign architecture is started directly, because Valgrind's launcher would escape from
    qemu-user when it executes the tool. That tool is taken from `folder`, or else from among
    Valgrind's own.
    """
    if cross.is_foreign(machine):
        program = str((folder or tools_folder(machine)) / f"{tool}-{machine.valgrind.platform}")
    else:
        program = VALGRIND.require()
    return [
        program,
        f"--tool={tool}",
        "--command-line-only=yes",
        "--quiet",
        "--vgdb=no",
        "--read-inline-info=yes",
        "--run-libc-freeres=no",
        "--run-cxx-freeres=no",
        *machine.valgrind.options,
    ]


def environment(machine: Architecture, folder: Path) -> dict[str, str]:
    """Returns the variables that make Valgrind look for its tool in `folder`.

    The folder's path must not contain a space.
    """
    launcher = {"VALGRIND_LAUNCHER": str(prefix(machine) / "bin" / "valgrind")}
    return {"VALGRIND_LIB": str(folder), **(launcher if cross.is_foreign(machine) else {})}


def prefix(machine: Architecture = MACHINE) -> Path:
    """Returns the folder in which the Valgrind for that architecture is installed.

    For the host, that is the one on PATH, even if the system's folders hold another.
    """
    if cross.is_foreign(machine):
        return cross.root(machine) / "usr"
    return Path(VALGRIND.require()).resolve().parents[1]


def pkg_config(option: str, machine: Architecture) -> list[str]:
    """Runs pkg-config for the Valgrind in `prefix`, or else for any that pkg-config knows."""
    own = prefix(machine).glob("lib*/pkgconfig/valgrind.pc")
    command = [host.require_tool("pkg-config"), option, str(next(own, "valgrind"))]
    if cross.is_foreign(machine):
        variables = map("=".join, cross.pkg_config_variables(machine).items())
        moved = shlex.quote(str(prefix(machine)))
        command = ["env", *variables, *command, f"--define-variable=prefix={moved}"]
    return shlex.split(toolchain.run_tool(command, "pkg-config"))


def tools_folder(machine: Architecture) -> Path:
    """Returns the folder with Valgrind's own tools and the libraries that they preload."""
    preload = f"vgpreload_core-{machine.valgrind.platform}.so"
    for pattern in ("libexec", "lib*", "lib/*"):
        for found in prefix(machine).glob(f"{pattern}/valgrind/{preload}"):
            return found.parent
    raise Unavailable(f"Valgrind's {preload} is not under {prefix(machine)}.")


def version(machine: Architecture = MACHINE) -> str:
    if cross.is_foreign(machine):
        return "".join(pkg_config("--modversion", machine))
    return host.tool_version(VALGRIND.require()).removeprefix("valgrind-")


@contextlib.contextmanager
def building(what: str, machine: Architecture) -> Iterator[None]:
    """Turns a failed build of ctexp's own code into Unavailable, so no implementation is blamed."""
    try:
        yield
    except toolchain.BuildFailed as failure:
        if failure.missing_header:
            raise Unavailable(
                f"Valgrind's {failure.missing_header} is missing. Install Valgrind's development"
                " files, which some distributions put in a -dev package."
            ) from None
        lines = str(failure).splitlines()
        errors = [line for line in lines if "error" in line or "undefined" in line] or lines
        message = " ".join(" ".join(errors).split())[:_MAX_MESSAGE_CHARACTERS]
        raise Unavailable(
            f"{what} does not build against Valgrind {version(machine)}: {message}"
        ) from None


def driver(*sources: Path, machine: Architecture) -> Path:
    flags = [f"-I{_GUEST}", "-idirafter", str(prefix(machine) / "include")]
    guest = sorted(_GUEST.glob("*.c"))
    flags.append(f"-DGUEST_RUNS_GO={machine.valgrind.runs_go:d}")
    if not machine.valgrind.runs_go:
        guest.remove(_GUEST / "go.c")
    with building("The driver", machine):
        return toolchain.driver(*sources, *guest, flags=flags, machine=machine).resolve()


def openssl_environment(machine: Architecture = MACHINE) -> dict[str, str]:
    """Returns variables that make OpenSSL take its native path under Valgrind.

    They tell it the features that Valgrind's CPUID hides.
    """
    return machine.valgrind.native_environment(host.cpu_features())


def read_frame(frame: ElementTree.Element, memory: MemoryMap) -> StackEntry:
    file, line = frame.findtext("file"), frame.findtext("line")
    return StackEntry(
        place=memory.find(int(frame.findtext("ip", "0"), 16)),
        function=frame.findtext("fn"),
        file=Path(frame.findtext("dir", ""), file) if file else None,
        line=int(line) if line else None,
    )


def explain_death(failure: Misbehaved) -> Exception:
    """Returns the exception to raise for a driver that died under Valgrind.

    The code has passed `check` natively, so an illegal instruction is one that Valgrind lacks.
    """
    if failure.signal == signal.SIGILL:
        return Unavailable(
            f"Valgrind cannot run one of its instructions, such as {MACHINE.valgrind.lacks}."
        )
    return Misbehaved(f"{failure}, under Valgrind")


def from_outermost_stand_in(stack: list[StackEntry], driver: Path) -> list[StackEntry]:
    """Where the driver stands in for a C library function, drops the frames of its helpers."""
    ours = len(list(takewhile(lambda entry: entry.place and entry.place.path == driver, stack)))
    return stack[ours - 1 :] if 0 < ours < len(stack) else stack


def under_valgrind(
    engine: Callable[[Question, Build], Answer],
) -> Callable[[Question, Build], Answer]:
    """Wraps an engine so that it gets a build that Valgrind can run.

    If that is not the native build, the cell says so.
    """

    def examine(question: Question, native: Build) -> Answer:
        if not native.machine.valgrind.runs_go and go_symbols.has_glue(native.path):
            raise Unavailable(f"ctexp cannot run Go under Valgrind on {native.machine.title}.")
        twin = for_valgrind(native)
        answer = engine(question, twin)
        answer.cell.notes += go_symbols.notes(twin.path)
        if twin is not native:
            lacks = native.machine.valgrind.lacks
            answer.cell.evidence = "another binary"
            answer.cell.reason = (
                f"{answer.cell.reason} This is a build without the {lacks} kernel,"
                " which Valgrind cannot run, and not the binary that was timed."
            )
        return answer

    return examine
