"""Runs compilers, generators and the linker through the cache."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ctexp.harness import cache, cross, host, processes
from ctexp.harness.cache import Input, Product, Untraceable, cached, cached_text, inputs_of
from ctexp.harness.compiler_setup import Setup, named_paths
from ctexp.harness.errors import InputError
from ctexp.harness.files import ROOT
from ctexp.harness.machine import MACHINE
from ctexp.harness.machine.architecture import Architecture

# The preprocessor does not know what the assembler's own directives pull in.
_ASSEMBLER_INCLUDE = re.compile(rb"(?<![\w)\]])\.(?:include|incbin)\b", re.IGNORECASE)
# GCC's and Clang's message for a missing header. The source line that follows must have
# <library.h>, since a missing "own.h" is not a missing library.
_MISSING_HEADER = re.compile(
    r"fatal error: '?([^\s:']+)(?:: No such file|' file not found).*\n.*<\1>"
)


class BuildFailed(InputError):
    """A compiler, generator or linker refused its input."""

    def __init__(self, *message: object, missing_header: str | None = None) -> None:
        super().__init__(*message)
        self.missing_header = missing_header  # a <library.h> that the compiler did not find


def default_compiler() -> str:
    return next((name for name in ("gcc", "clang") if shutil.which(name)), "cc")


def run_tool(command: processes.Command, doing: str, cwd: Path | None = None) -> str:
    """Runs a tool on the user's input, and returns its output. Raises BuildFailed if it fails."""
    done = processes.run(command, cwd=cwd, answers=processes.ANY_EXIT)
    if done.status != 0:
        header = _MISSING_HEADER.search(done.messages)
        raise BuildFailed(f"{doing} failed:\n{done.complaint}", missing_header=header and header[1])
    return done.text


def prerequisites(depfile: Path, cwd: Path) -> list[Path]:
    """Returns the files in the first rule of a Make dependency file."""
    if not depfile.exists():  # plain assembly is not preprocessed
        return []
    rule = os.fsdecode(depfile.read_bytes()).replace("\\\n", " ").partition("\n")[0]
    words = re.findall(r"(?:\\[ #]|\S)+", rule.partition(": ")[2])
    return [cwd / re.sub(r"\\([ #])|\$(\$)", r"\1\2", word) for word in words]


def linker_inputs(depfile: Path, cwd: Path) -> list[Path]:
    """Returns the files in a linker's dependency file.

    The linker does not escape their names, so this reads the empty rules that repeat one name on
    each line.
    """
    lines = os.fsdecode(depfile.read_bytes()).splitlines()
    return [cwd / line.removesuffix(":") for line in lines if line.endswith(":")]


def _is_thin_archive(path: Path) -> bool:
    """Says whether the archive only names its members, as Meson's do.

    The linker does not report those members as inputs.
    """
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(8) == b"!<thin>\n"


@dataclass(frozen=True)
class Compiler:
    name: str  # as the host's own is called, such as gcc-12
    machine: Architecture = MACHINE

    @property
    def version(self) -> str:
        return host.tool_version(cross.compiler(self.machine, self.name)[0])

    def setup(self, flags: Sequence[str], cwd: Path, language: str = "c") -> Setup:
        program, *cross_flags = cross.compiler(self.machine, self.name)
        return Setup(program, flags, cwd, language, cross_flags)

    def compile(self, source: Path, flags: Sequence[str], cwd: Path | None = None) -> Product:
        """Compiles one file. Relative paths in `flags` start from `cwd`, by default its folder."""
        cwd = cwd or source.parent
        setup = self.setup(flags, cwd, "c++" if source.suffix in (".cc", ".cpp") else "c")

        def make(output: Path) -> list[Input]:
            depfile = output.with_suffix(".d")
            command = [*setup.command, *flags, "-MD", "-MF", str(depfile)]
            run_tool([*command, "-c", source, "-o", output], f"Compiling {source}", cwd)
            read = [source, *prerequisites(depfile, cwd)]
            texts = [file.read_bytes() for file in read if file.is_file()]
            search = setup.header_search(read, texts)
            # GCC does not report these.
            precompiled = any(name.endswith(".gch") for name in search.matches())
            if precompiled or any(map(_ASSEMBLER_INCLUDE.search, texts)):
                return [*read, Untraceable()]
            return [*read, search]

        return cached(f"{source.stem}.o", (setup.identity(), source, flags, cwd), make)

    def frame_bytes(self, source: Path, flags: Sequence[str], cwd: Path) -> list[int]:
        """Returns the size of each function's stack frame, as `compile` would lay it out."""
        compiled = self.compile(source, flags, cwd)
        command = [*self.setup(flags, cwd).command, *flags, "-fno-lto", "-fstack-usage"]

        def make(output: Path) -> list[Input]:
            output.touch()  # Clang writes no report for a file without functions.
            scratch = output.with_suffix(".o")
            run_tool([*command, "-c", source, "-o", scratch], f"Compiling {source}", cwd)
            return inputs_of([compiled])

        report = cached(f"{source.stem}.su", (command, source, compiled.path), make).path
        return [int(line.split(b"\t")[-2]) for line in report.read_bytes().splitlines()]

    def compile_text(self, name: str, text: str, flags: Sequence[str]) -> Product:
        return self.compile(cached_text(name, text, lambda: text), flags)

    def linked(self, name: str, arguments: Sequence[str | Path], cwd: Path = ROOT) -> Product:
        setup = self.setup([], cwd)

        def make(output: Path) -> list[Input]:
            depfile = output.with_name("link.d")
            command = [*setup.command, "-Xlinker", f"--dependency-file={depfile}"]
            run_tool([*command, *arguments, "-o", output], f"Linking {name}", cwd)
            read = linker_inputs(depfile, cwd)
            if any(map(_is_thin_archive, read)):
                return [*read, Untraceable()]
            return [*read, *named_paths(arguments, cwd), setup.library_search(arguments, read)]

        return cached(name, (setup.identity(), arguments, cwd), make)

    def link(self, name: str, arguments: Sequence[str | Path], cwd: Path = ROOT) -> Path:
        return self.linked(name, arguments, cwd).path


def generate(script: Path, library: Path) -> Path:
    """Returns the assembly that a generator prints. It may import from its folder and `library`.

    The library's generators read only its modules. Any other may read anything, so it always runs.
    """

    def make(output: Path) -> list[Input]:
        command: list[str | Path] = ["env", f"PYTHONPATH={library}", sys.executable, "-B", script]
        output.write_text(run_tool(command, f"Running {script}"))
        return [*library.rglob("*.py")] if library in script.resolve().parents else [Untraceable()]

    return cached(f"{script.stem}.S", script, make).path


def archive(name: str, objects: Sequence[Path], machine: Architecture = MACHINE) -> Path:
    def make(output: Path) -> Sequence[Path]:
        processes.run([host.binutil("ar", machine), "qcsD", output, *objects])
        return objects

    return cached(name, objects, make).path


_drivers: dict[object, Path] = {}


def driver(
    source: Path,
    *more: Path,
    flags: Sequence[str] = (),
    link_flags: Sequence[str] = (),
    machine: Architecture = MACHINE,
) -> Path:
    """Builds an engine's native half, a program that loads an implementation and obeys requests.

    The process remembers the path, since checking the cache takes longer than a short test.
    """
    cc = default_compiler()
    key = (source, *more), tuple(flags), tuple(link_flags), machine, cc, cache.folder()
    if key in _drivers and _drivers[key].exists():
        return _drivers[key]
    compiler = Compiler(cc, machine)
    native = ROOT / "harness" / "native"
    includes = [f"-I{folder}" for folder in (native, machine.folder, ROOT / "harness" / "include")]
    flags = ["-O2", "-gdwarf-4", "-D_GNU_SOURCE", *includes, *flags]
    objects = [compiler.compile(file, flags).path for file in (source, *more, native / "driver.c")]
    linked = compiler.link(f"ctexp-{source.stem}", [*objects, "-ldl", "-Wl,-z,now", *link_flags])
    _drivers[key] = linked
    return linked
