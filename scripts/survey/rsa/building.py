"""Builds one library's program. It prefers the static archive, which keeps functions' names."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from ctexp.harness import cache, host, libraries, linking
from ctexp.harness.errors import InputError, Unavailable
from ctexp.harness.manifest import Manifest
from ctexp.harness.toolchain import Compiler, default_compiler, run_tool
from ctexp.scripts.survey.rsa.subjects import PROGRAMS, RsaSubject

# A tail call would take the function that names a stage off the stack.
_FLAGS = ("-O2", "-gdwarf-4", "-fno-optimize-sibling-calls")


@dataclass(frozen=True)
class Built:
    program: Path
    version: str | None  # of the library


def _crate(folder: Path) -> tuple[list[str], str | None]:
    target = cache.folder() / "survey-cargo"
    command = [host.require_tool("cargo"), "build", "--release", "--locked", "--quiet"]
    run_tool([*command, f"--target-dir={target}"], f"Building {folder.name}", folder)
    packages = tomllib.loads((folder / "Cargo.lock").read_text(encoding="utf-8"))["package"]
    version = next(each["version"] for each in packages if each["name"] == "rsa")
    return [str(target / "release" / "liboperations.a")], version


def _source(subject: RsaSubject, compiler: Compiler) -> tuple[list[str], str | None]:
    prefix = str(subject.prefix) if subject.prefix else None
    manifest = Manifest(libs=list(subject.libs), package=subject.package, prefix=prefix)
    wanted = linking.find(manifest, compiler, PROGRAMS)
    if subject.wrapped and not wanted.has_archives:
        raise Unavailable(f"The program needs the static archive of {subject.libs[0]}.")
    source = PROGRAMS / subject.source
    compiled = compiler.compile(source, [*_FLAGS, *wanted.compile_flags, *subject.cflags])
    arguments = [str(compiled.path), *(f"-Wl,--wrap={name}" for name in subject.wrapped)]
    if wanted.has_archives:
        arguments += wanted.static_flags()
    else:
        arguments += [*wanted.link_flags, *wanted.run_path]
    if source.suffix == ".cpp":
        arguments.append("-lstdc++")
    stem = f"lib{subject.libs[0].removeprefix('lib')}"
    library = next(file for file in wanted.files if file.stem == stem)
    return arguments, libraries.describe([library])[0].version


def _build(subject: RsaSubject) -> Built:
    compiler, source = Compiler(default_compiler()), PROGRAMS / subject.source
    arguments, version = _crate(source) if source.is_dir() else _source(subject, compiler)
    main = compiler.compile(PROGRAMS / "main.c", _FLAGS)
    return Built(compiler.link(f"rsa-{subject.name}", [str(main.path), *arguments, "-lm"]), version)


def build(subject: RsaSubject) -> Built | str:
    """Builds the program, or returns why not: the library is absent, or of an unfitting version."""
    try:
        return _build(subject)
    except (Unavailable, InputError) as failure:
        return str(failure)
