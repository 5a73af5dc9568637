"""CMake projects, in their Release configuration. glue/ctexp.cmake is the other half."""

import json
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ctexp.harness import cores, cross, elf, host
from ctexp.harness.cache import sha256
from ctexp.harness.errors import InputError
from ctexp.harness.projects.builder import GLUE, HEADERS, Builder, Job, Made
from ctexp.harness.projects.running import run, write_if_changed
from ctexp.harness.results import Library
from ctexp.harness.toolchain import linker_inputs, prerequisites

_ADAPTER = "ctexp-adapter"
_FILE_API = ".cmake/api/v1"
_SHARED_LIBRARY = re.compile(r"^[^#\n]*(?i:add_library)\s*\(\s*\S+\s+(SHARED|MODULE)\b", re.M)
_DECIDING_FLAGS = ("-O", "-m", "-f", "-D", "-U", "-std")
_START = "Write an adapter that links it: ctexp new adapter --lang c"


class _Target(NamedTuple):
    name: str
    kind: str
    version: str
    file: str


def _declares_shared_library(folder: Path) -> bool:
    return bool(_SHARED_LIBRARY.search((folder / "CMakeLists.txt").read_text(errors="replace")))


def _cxx(cc: str) -> dict[str, str]:
    """Returns CXX set to the C++ compiler of the same family and version, if there is one."""
    for c_name, cxx_name in (("clang", "clang++"), ("gcc", "g++")):
        compiler = Path(host.require_tool(cc))
        sibling = compiler.with_name(compiler.name.replace(c_name, cxx_name))
        if sibling != compiler and sibling.exists():
            return {"CXX": str(sibling)}
    return {}


def _configure(job: Job, flags: list[str]) -> list[_Target]:
    settings = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_PROJECT_INCLUDE": GLUE / "ctexp.cmake",
        "CMAKE_EXPORT_COMPILE_COMMANDS": "ON",
        "CMAKE_POLICY_DEFAULT_CMP0069": "NEW",  # or old projects' link-time optimisation is lost
        # Otherwise CMake adds its own --dependency-file, and the linker writes only the last.
        "CMAKE_LINK_DEPENDS_USE_LINKER": "OFF",
        "CMAKE_STRIP": "true",
        "CTEXP_FLAGS": " ".join(flags),
        "CTEXP_INCLUDE": HEADERS,
    }
    compilers = {}
    if cross.is_foreign(job.machine):
        settings |= {"CMAKE_SYSTEM_NAME": "Linux", "CMAKE_SYSTEM_PROCESSOR": job.machine.name}
        settings["CMAKE_SYSROOT"] = cross.root(job.machine)
    else:
        compilers = {"CC": host.require_tool(job.cc), **_cxx(job.cc)}
    # CMake would remember an option's old default, and the environment of its first run.
    (job.scratch / "CMakeCache.txt").unlink(missing_ok=True)
    for query in ("cmakeFiles-v1", "codemodel-v2"):
        write_if_changed(job.scratch / _FILE_API / "query" / query, b"")
    command: list[str | Path] = ["cmake", "-S", job.folder, "-B", job.scratch, "-GUnix Makefiles"]
    command += ["--no-warn-unused-cli", *(f"-D{key}={value}" for key, value in settings.items())]
    run(job, [*command, *job.options], compilers)
    rows = (job.scratch / "ctexp-libraries.txt").read_text().splitlines()
    return [_Target(*row.split("\t")) for row in rows]


def _candidates(job: Job, targets: list[_Target]) -> list[_Target]:
    shared = [target for target in targets if target.kind != "STATIC_LIBRARY"]
    if job.output:
        shared = [t for t in shared if Path(job.output).name in (t.name, Path(t.file).name)]
        if not shared:
            raise InputError(f"{job.folder}/CMakeLists.txt makes no shared library {job.output}.")
    if not shared:
        raise InputError(f"{job.folder}/CMakeLists.txt makes no shared library. {_START}")
    return [target for target in shared if target.name == _ADAPTER] or shared


def _implementation(job: Job, built: list[_Target]) -> _Target:
    found = [each for each in built if "ctexp_implementation" in elf.read(Path(each.file)).exports]
    if not found:
        raise InputError(f"No library of {job.folder} exports ctexp_implementation. {_START}")
    if len(found) > 1:
        names = " and ".join(target.name for target in found)
        raise InputError(
            f"{names} each export ctexp_implementation. Choose one with `output` under [build] in"
            " impl.toml."
        )
    return found[0]


def _compilations(job: Job) -> dict[Path, tuple[list[str], Path]]:
    """Returns, for each object file that was built, its command and the folder where that ran."""
    found = {}
    for entry in json.loads((job.scratch / "compile_commands.json").read_bytes()):
        command, folder = shlex.split(entry["command"]), Path(entry["directory"])
        if "-o" in command and (file := folder / command[command.index("-o") + 1]).exists():
            found[file] = command, folder
    return found


def _needed_to_configure(job: Job) -> Iterator[Path]:
    """Yields the project's files that CMake read, and every target's sources, which must exist."""
    replies = job.scratch / _FILE_API / "reply"
    for file in (*replies.glob("cmakeFiles-v1-*.json"), *replies.glob("target-*.json")):
        reply = json.loads(file.read_bytes())
        for entry in (*reply.get("inputs", ()), *reply.get("sources", ())):
            if not (entry.get("isCMake") or entry.get("isGenerated")):
                yield job.folder / entry["path"]


def _make(job: Job) -> Made:
    # Valgrind 3.19 aborts on the DWARF 5 that Clang writes by default.
    added = ["-g2", "-gdwarf-4", *([f"-{job.opt}"] if job.opt else [])]
    targets = _configure(job, added)
    candidates = _candidates(job, targets)
    command = ["cmake", "--build", str(job.scratch), "--parallel", str(len(cores.allowed()))]
    run(job, [*command, "--target", *(target.name for target in candidates)])
    chosen = _implementation(job, candidates)

    compilations = _compilations(job)
    (folder,) = {path.parents[1] for path in job.scratch.rglob(f"CMakeFiles/{chosen.name}.dir")}
    linked = {file.resolve() for file in linker_inputs(job.scratch / f"{chosen.name}.link", folder)}
    own = {Path(t.file).resolve(): t for t in targets if t.kind == "STATIC_LIBRARY"}
    commands = [command for command, _ in compilations.values()]
    flags = [word for command in commands for word in command if word.startswith(_DECIDING_FLAGS)]
    flags = [flag for flag in flags if not (job.opt and flag.startswith("-O"))]
    compilers = dict.fromkeys(host.tool_version(command[0]) for command in commands)
    return Made(
        Path(chosen.file),
        compiler=", ".join(compilers),
        flags=[*dict.fromkeys(flags), *added],
        packages=[
            Library(name=t.name, version=t.version or None, path=str(file), sha256=sha256(file))
            for file, t in own.items()
            if file in linked
        ],
        archives=[file for file in linked - own.keys() if file.suffix == ".a"],
        inputs=[
            *linked,
            *_needed_to_configure(job),
            *(Path(command[-1]) for command in commands),
            *(
                read
                for file, (_, cwd) in compilations.items()
                for read in prerequisites(file.with_name(f"{file.name}.d"), cwd)
            ),
        ],
        objects=[file for file in compilations if file.resolve() in linked],
    )


BUILDER = Builder(
    "cmake",
    "CMakeLists.txt",
    _make,
    tools=(host.Tool("cmake"), host.Tool("make")),
    takes_cc=True,
    takes_opt=True,
    is_for_ctexp=_declares_shared_library,
)
