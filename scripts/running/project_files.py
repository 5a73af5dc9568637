"""The files of a project that may be shared: those that git tracks or its build has read.

A project's folder also holds keys and credentials, so no file is taken merely for being there.
"""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ctexp.harness import processes
from ctexp.harness.errors import ToolFailed, Unavailable
from ctexp.harness.host import require_tool
from ctexp.harness.manifest import SOURCE_SUFFIXES, Implementation
from ctexp.harness.projects.running import files_below
from ctexp.scripts.running import journal

MAX_FILES = 10_000  # in one folder
MAX_FILE_BYTES = 32 << 20

C_SOURCES = (*(f"*{suffix}" for suffix in SOURCE_SUFFIXES), "*.h", "*.hpp")
# What each tool reads at the top of a project without listing it.
_SETTINGS = {
    "cargo": ("Cargo.toml", "Cargo.lock", "rust-toolchain*", ".cargo/config", ".cargo/config.toml"),
    "go": ("go.mod", "go.sum", "go.work", "go.work.sum", "vendor/modules.txt"),
}
# What each tool needs beyond those that it lists, for a project that git does not track.
_SOURCES = {
    "cargo": ("Cargo.toml", "*.rs"),
    "go": ("*.go", *C_SOURCES),
    "command": ("Makefile", "*.mk", *C_SOURCES),
}
SIGNS_OF_RUNS = {"results.json", journal.NAME}
# Where Cargo and Go keep their downloads and their toolchains.
_FETCHED = re.compile(r"/(registry/(src|cache)|git/checkouts|lib/rustlib|pkg/(mod|tool))/")
_WORKSPACE = re.compile(rb"^\s*\[workspace\b", re.MULTILINE)
_TOKEN = re.compile(rb"\btoken\s*=")


class ProjectFiles(NamedTuple):
    files: list[Path]
    gaps: list[str]


def is_fetched(file: Path, impl: Implementation) -> bool:
    return bool(_FETCHED.search(str(file))) and not file.is_relative_to(impl.folder)


def _git_lists(folder: Path, *options: str) -> set[Path]:
    """Returns the files that `git ls-files` lists.

    If git is missing or refuses the repository there are none, so that nothing is shared unchecked.
    """
    with contextlib.suppress(ToolFailed, Unavailable):
        command = [require_tool("git"), "ls-files", "-z", *options]
        names = os.fsdecode(processes.run(command, cwd=folder).output)
        return {folder / name for name in names.split("\0") if name}
    return set()


def matching(files: Iterable[Path], patterns: Sequence[str]) -> list[Path]:
    return [file for file in files if any(map(file.match, patterns))]


def shareable(
    folder: Path, present: Sequence[Path], anchor: Path, kinds: Sequence[str]
) -> set[Path]:
    """Returns the files of `present` that git tracks. A link counts only if its target does too.

    `anchor` is a main file of the code. If git does not track it, the code is not in git yet. Files
    whose names match the patterns `kinds` then count too, unless git ignores them.
    """
    tracked, untracked = set(), set(present)
    if any((each / ".git").exists() for each in (folder, *folder.parents)):
        tracked = _git_lists(folder, "--recurse-submodules")
        untracked = _git_lists(folder, "--others", "--exclude-standard")
    allowed = tracked if anchor in tracked else tracked | {*matching(untracked, kinds)}
    targets = {file.parent.resolve() / file.name for file in allowed}
    return {file for file in allowed.intersection(present) if file.resolve() in targets}


def _projects(impl: Implementation, marker: str | None, read: Sequence[Path]) -> set[Path]:
    """Returns the folders of the implementation, of the projects it read, and of their workspaces.

    `marker` is the name of the file at the top of a project, such as Cargo.toml.
    """
    found = {impl.path}
    for parent in {impl.path, *(file.resolve().parent for file in read)} if marker else ():
        above = (folder / str(marker) for folder in (parent, *parent.parents))
        markers = list(filter(Path.is_file, above))
        workspaces = [file for file in markers if _WORKSPACE.search(file.read_bytes())]
        found.update(file.parent for file in (*markers[:1], *workspaces[:1]))
    return found


def _is_product(file: Path, impl: Implementation) -> bool:
    """Says whether the build made the file. In a bundle, the tool might take it as up to date."""
    output = impl.manifest.build and impl.manifest.build.output
    compiled = file.suffix == ".o" and any(file.with_suffix(s).exists() for s in SOURCE_SUFFIXES)
    return compiled or bool(output and file == impl.path / output)


def _settings(impl: Implementation, tool: str, projects: Iterable[Path]) -> Iterator[Path]:
    """Yields the manifest, the tool's own files, and the program that a build command runs."""
    yield impl.path / "impl.toml"
    for folder in projects:
        yield from (file for name in _SETTINGS.get(tool, ()) for file in folder.glob(name))
    command = (impl.manifest.build and impl.manifest.build.command) or ()
    for word in command[:2] if command and command[0] in ("sh", "bash") else command[:1]:
        if not Path(word).is_absolute():
            yield impl.path / word


def of(impl: Implementation, read: Sequence[Path]) -> ProjectFiles:
    """Returns the project's files that may be shared, and texts on what was left out.

    `read` has the user's files that the build is known to have read. The texts only count the files
    that git does not track, since their names may be private.
    """
    listing = ProjectFiles([], [])
    if impl.builder is None:
        return listing
    tool, marker = impl.builder.name, impl.builder.marker
    projects = _projects(impl, marker, read)
    for file in filter(os.path.isfile, _settings(impl, tool, sorted(projects))):
        if file.parent.name == ".cargo" and _TOKEN.search(file.read_bytes()):
            listing.gaps.append(f"{file} is left out, since it holds a token.")
        else:
            listing.files.append(file)
    known = {file.resolve() for file in (*read, *listing.files)}
    for folder in sorted(folder for folder in projects if projects.isdisjoint(folder.parents)):
        present = list(islice(files_below(folder, SIGNS_OF_RUNS), MAX_FILES + 1))
        if len(present) > MAX_FILES:
            listing.gaps.append(
                f"{folder} has over {MAX_FILES:,} files, and the rest are left out."
            )
        present = [f for f in present if f.resolve() not in known and not _is_product(f, impl)]
        # An adapter is often new, in a project that git has long tracked.
        anchor = impl.sources()[0] if impl.path.is_relative_to(folder) else folder / str(marker)
        taken = shareable(folder, present, anchor, _SOURCES.get(tool, ()))
        if left := len(present) - len(taken):
            listing.gaps.append(
                f"{folder} has files that are left out ({left:,}), since git does not track them"
                " and the build is not known to read them. If it needs one, add that to git."
            )
        for file in sorted(taken):
            if file.stat().st_size <= MAX_FILE_BYTES:
                listing.files.append(file)
            else:
                listing.gaps.append(
                    f"{file} is left out, since it is over {MAX_FILE_BYTES >> 20} MiB."
                )
    return listing
