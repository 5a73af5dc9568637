"""Runs a project's tool, and shows its own message if it fails."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from pathlib import Path

from ctexp.harness import host, processes
from ctexp.harness.errors import NotInstalled
from ctexp.harness.projects.builder import Job
from ctexp.harness.toolchain import BuildFailed

_SOURCE_SUFFIXES = {".c", ".cc", ".cpp", ".h", ".hpp", ".S", ".s", ".rs", ".go", ".cmake"}
_PROJECT_FILES = {"Cargo.toml", "CMakeLists.txt", "Cargo.lock", "go.mod", "go.sum", "Makefile"}
_SIGNS_OF_PRODUCTS = {"CACHEDIR.TAG", "CMakeCache.txt", "pyvenv.cfg"}


def run(
    job: Job, command: Sequence[str | Path], env: Mapping[str, str] = {}, merged: bool = False
) -> str:
    """Runs the tool, and returns its output. Use `merged` if it writes errors to either stream."""
    done = processes.run(
        command, cwd=job.folder, env={**job.env, **env}, merged=merged, answers=processes.ANY_EXIT
    )
    if done.status != 0:
        raise BuildFailed(f"{done.name} failed in {job.folder}:\n{done.complaint}")
    return done.text


def installed_by(remedy: str) -> Callable[[str], str]:
    """Returns a `Tool.locate` that suggests `remedy`, in place of apt, if the tool is missing."""

    def locate(name: str) -> str:
        try:
            return host.require_tool(name)
        except NotInstalled:
            raise NotInstalled(name, None, remedy) from None

    return locate


def write_if_changed(path: Path, data: bytes) -> None:
    """Leaves a file alone if it has that content, since build tools rebuild for a newer date."""
    if not path.is_file() or path.read_bytes() != data:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)


def files_below(folder: Path, signs: Set[str] = frozenset()) -> Iterator[Path]:
    """Yields the files below a folder, except hidden ones and those in other tools' build folders.

    It also skips each subfolder that has a file named in `signs`.
    """
    for parent, folders, names in os.walk(folder):
        if parent != str(folder) and _SIGNS_OF_PRODUCTS.union(signs).intersection(names):
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        files = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from filter(Path.is_file, files)


def own_files(folder: Path) -> Iterator[Path]:
    """Yields a project's sources and project files, without what a build by hand has left."""
    files = files_below(folder)
    return (f for f in files if f.suffix in _SOURCE_SUFFIXES or f.name in _PROJECT_FILES)
