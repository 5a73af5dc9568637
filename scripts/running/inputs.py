"""Which of the user's files a run read, so that a bundle can hold them and notice a change."""

import contextlib
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ctexp import BUILT_IN
from ctexp.harness import cache, libraries, sysroot
from ctexp.harness.build import Build
from ctexp.harness.compiler_setup import named_paths
from ctexp.harness.display.text import printable
from ctexp.harness.files import ROOT
from ctexp.harness.manifest import Implementation
from ctexp.harness.results import Inputs
from ctexp.harness.vectors import files_in
from ctexp.scripts.running import project_files
from ctexp.scripts.running.request import Request

_INSTALLED = [
    Path(prefix, folder)
    for prefix in ("/", "/usr", "/usr/local")
    for folder in ("include", "lib", "lib64", "libexec", "share")
]
_BINARY_SUFFIXES = {".a", ".o", ".so", ".rlib"}  # They hold the paths that they were built at.
_ASSEMBLER_INCLUDE = re.compile(rb'\.(?:include|incbin)\s+\\?"([^"\\\n]+)', re.IGNORECASE)


def is_built_in(impl: Implementation) -> bool:
    return impl.path.parent == BUILT_IN and impl.path.is_dir()


def _own(impl: Implementation) -> Iterator[Path]:
    """Yields the implementation's files that are known without building it."""
    yield impl.path / "impl.toml" if impl.path.is_dir() else impl.path.with_suffix(".toml")
    for source in impl.sources():
        yield source
        if source.suffix == ".py":
            modules = list(source.parent.glob("*.py"))
            yield from project_files.shareable(source.parent, modules, source, ["*.py"])
    flags = (flag for flag in impl.manifest.cflags if not flag.startswith("-D"))
    yield from named_paths(flags, impl.folder)


def _assembled(files: Iterable[Path], folder: Path) -> Iterator[Path]:
    """Yields the files that .include and .incbin may name, which the compiler does not list."""
    for file in files:
        for name in map(os.fsdecode, _ASSEMBLER_INCLUDE.findall(file.read_bytes())):
            yield from (folder / name, file.parent / name)


def _users(files: Iterable[Path], build: Build) -> list[Path]:
    """Returns the user's own among the files.

    That leaves out what was installed with the system, a compiler or ctexp, or came from a
    registry.
    """
    others = [*_INSTALLED, cache.folder(), BUILT_IN, ROOT / "harness", ROOT / "leakage"]
    if build.target.is_foreign:
        others += [sysroot.location(build.machine), Path("/usr", build.machine.triplet)]
    if compiler := shutil.which(build.target.cc):
        prefix = Path(compiler).resolve().parents[1]
        others += [prefix / "lib" / "gcc", prefix / "lib" / "clang", prefix / "include" / "c++"]
    others = [each.resolve() for each in others if not build.impl.folder.is_relative_to(each)]
    own = (file for file in dict.fromkeys(files) if not project_files.is_fetched(file, build.impl))
    present = filter(os.path.isfile, own)
    return [file for file in present if not any(map(file.resolve().is_relative_to, others))]


def users_libraries(build: Build) -> list[Path]:
    return _users(libraries.loaded_with(build.path, build.impl.manifest.env), build)


def _read_by(build: Build) -> list[Path]:
    read = _users(build.read, build)
    return _users([*read, *_assembled(read, build.impl.folder), *users_libraries(build)], build)


def _is_storable(name: object) -> bool:
    """Says whether JSON can hold the name: it must be UTF-8, without control characters."""
    return printable(str(name)) == str(name)


def _hashed(files: Iterable[Path]) -> dict[str, str]:
    """Returns each file's hash by its absolute path.

    A link keeps its own name, since that is the one that the build asks for.
    """
    digests = {}
    for file in files:
        with contextlib.suppress(OSError):  # It is absent, or a folder.
            plain = Path(os.path.normpath(file.absolute()))
            name = plain if plain.exists() and plain.samefile(file) else file.resolve()
            digests[str(name)] = cache.sha256(file)
    return {name: digests[name] for name in sorted(digests) if _is_storable(name)}


def sources_read(builds: Iterable[Build]) -> dict[str, list[str]]:
    """Returns the hashes of the sources that the builds of one implementation read or generated.

    A file's key is the last two parts of its path from the implementation's folder, and so is the
    same in any checkout.
    """
    digests: defaultdict[str, set[str]] = defaultdict(set)
    for build in builds:
        impl = build.impl
        read = _users(build.read, build)
        for file in (*read, *_users(_assembled(read, impl.folder), build)):
            if _BINARY_SUFFIXES.isdisjoint(file.suffixes):
                name = Path(*Path(os.path.relpath(file, impl.folder)).parts[-2:])
                digests[printable(str(name))].add(cache.sha256(file))
        generated = {f"{source.stem}.S" for source in impl.sources() if source.suffix == ".py"}
        for file in (file for file in build.read if file.name in generated):
            digests[printable(file.name)].add(cache.sha256(file))
    return {name: sorted(digests[name]) for name in sorted(digests)}


def _gaps(impl: Implementation, builds: Sequence[Build]) -> Iterator[str]:
    """Yields the reasons why the list of the implementation's files may be incomplete."""
    if not any(build.impl is impl for build in builds):
        yield f"{impl.name} was not built in this run, so not all its files are known."
    if any(source.suffix == ".py" for source in impl.sources()):
        yield f"A generator of {impl.name} may read more than the Python files beside it."
    if impl.builder and not impl.builder.marker:
        yield f"The build command of {impl.name} does not tell which files it reads."


def of_run(request: Request, builds: Sequence[Build], baseline: Path | None) -> Inputs:
    named = [*(target.impl for target in request.targets), request.reference]
    impls = [impl for impl in dict.fromkeys(named) if impl and not is_built_in(impl)]
    files = [*files_in(list(map(Path, request.options.vectors))), *filter(None, [baseline])]
    gaps = [gap for impl in impls for gap in _gaps(impl, builds)]
    for impl in impls:
        read = [file for build in builds if build.impl is impl for file in _read_by(build)]
        whole = project_files.of(impl, read)
        files += [*_own(impl), *read, *whole.files]
        gaps += whole.gaps
    gaps += [
        f"{file} is left out, since its name is not printable."
        for file in files
        if not _is_storable(file)
    ]
    return Inputs(files=_hashed(files), gaps=[*dict.fromkeys(map(printable, gaps))])


def with_opened(inputs: Inputs, builds: Sequence[Build]) -> Inputs:
    """Adds the user's libraries that the code opened while it ran, as with dlopen."""
    own = (build for build in builds if not is_built_in(build.impl))
    opened = _hashed(file for build in own for file in _users(build.opened.copy(), build))
    return inputs.model_copy(update={"files": opened | inputs.files})
