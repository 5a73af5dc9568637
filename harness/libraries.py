"""Finds the libraries and environment variables that can change what a build does."""

import functools
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ctexp.harness import cross, elf, host, privacy, processes
from ctexp.harness.cache import cached_text, sha256
from ctexp.harness.elf import machine_of
from ctexp.harness.machine import MACHINE
from ctexp.harness.results import BuildInfo, Library

_RUNTIME = ("vgpreload_", "ld-linux", "libc.so", "libm.so", "libstdc++.so", "libgcc_s.so")
_LOADER_VARIABLES = ("LD_PRELOAD", "LD_AUDIT", "GLIBC_TUNABLES", "MALLOC_")
_SESSION_VARIABLES = {"HOME", "HOSTNAME", "LANG", "PATH", "PWD", "SHELL", "TERM", "TMPDIR", "USER"}
_DISTINCTIVE_LENGTH = 8
_FOUND_OR_NOT = (0, 1)
# What the loader says of a file that it cannot load. The driver will report that to the user, so it
# is no error here.
_CANNOT_LOAD = re.compile("not a dynamic executable|error while loading shared libraries")


def is_runtime(path: Path) -> bool:
    return path.name.startswith(_RUNTIME)


def versions_in(build: BuildInfo) -> str:
    """Returns a text such as "libcrypto 3.0.19". It omits the runtime, so it is usually empty."""
    own = (each for each in build.libraries or () if not is_runtime(Path(each.path)))
    return ", ".join(f"{each.name} {each.version or 'of unknown version'}" for each in own)


def name_of(path: Path) -> str:
    return re.sub(r"\.(a|so(\.[\w.]+)?)$", "", path.name)


def _debian_version(path: Path) -> str | None:
    """Returns the version of the file's Debian package. dpkg may list /usr/lib/x as /lib/x."""
    if not shutil.which("dpkg-query") or not path.is_relative_to("/usr/lib"):
        return None
    search = ["dpkg-query", "--search", str(path), str(path).removeprefix("/usr")]
    package = processes.run(search, answers=_FOUND_OR_NOT).text.partition(": ")[0]
    show = ["dpkg-query", "--show", "--showformat=${Version}", package]
    return package and processes.run(show, answers=_FOUND_OR_NOT).text


def _installed_version(path: Path) -> str | None:
    name = name_of(path)
    for stem in (name, name.removeprefix("lib")):
        if (file := path.parent / "pkgconfig" / f"{stem}.pc").is_file():
            env = {"PKG_CONFIG_PATH": str(file.parent)}  # As an argument, it would end at a space.
            command = [host.require_tool("pkg-config"), "--modversion", stem]
            return processes.run(command, env=env, answers=_FOUND_OR_NOT).text.strip()
    return None


def _version(path: Path, digest: str) -> str | None:
    """Returns the version from its package, else from its pkg-config file, else from its name."""

    def find() -> str:
        found = _debian_version(path) or (shutil.which("pkg-config") and _installed_version(path))
        return found or path.name.partition(".so.")[2]

    return cached_text("version", (path, digest), find).read_text() or None


def describe(paths: Iterable[Path]) -> list[Library]:
    libraries = []
    for path in sorted({path.resolve() for path in paths if not path.name.startswith("ld-linux")}):
        digest = sha256(path)
        version = _version(path, digest)
        libraries.append(
            Library(name=name_of(path), version=version, path=str(path), sha256=digest)
        )
    return libraries


def loaded_with(shared_object: Path, env: Mapping[str, str]) -> list[Path]:
    """Returns the libraries that the dynamic loader would load with it. No code of theirs runs."""
    machine = machine_of(shared_object) or MACHINE
    emulator = cross.emulator(machine)
    loader = cross.on_host(machine, Path(machine.loader))
    command = [*emulator, str(loader), "--list"] if emulator else [host.require_tool("ldd")]
    done = processes.run(
        [*command, shared_object],
        cwd=Path("/"),
        env={**os.environ, **env},
        answers=processes.ANY_EXIT,
    )
    if done.status != 0 and not _CANNOT_LOAD.search(done.messages + done.text):
        raise done.failure()
    names = re.findall(r"^\t(?:.*? => )?(/.*) \(0x", os.fsdecode(done.output), re.MULTILINE)
    return [cross.on_host(machine, Path(name)) for name in names]


class MappedFile(NamedTuple):
    addresses: range
    permissions: str
    offset: int
    path: Path


def mapped_files(pid: int) -> Iterator[MappedFile]:
    """Yields the files that a live process has mapped, except devices and deleted files."""
    for line in os.fsdecode(Path(f"/proc/{pid}/maps").read_bytes()).splitlines():
        span, permissions, offset, _, _, *name = line.split(maxsplit=5)
        if name and (path := Path(name[0])).is_file():
            start, end = (int(bound, 16) for bound in span.split("-"))
            yield MappedFile(range(start, end), permissions, int(offset, 16), path)


def mapped_by(pid: int) -> set[Path]:
    """Returns the shared objects of a live process, including those that it opened with dlopen."""
    return {each.path for each in mapped_files(pid) if ".so" in each.path.suffixes}


def _loaded_bytes(path: Path) -> bytes:
    """Returns the part of a file that is loaded. Debug information may be most of a program."""
    if not (machine_of(path) and (file := elf.read(path)).segments):
        return path.read_bytes()
    return b"".join(file.bytes_at(each.p_offset, each.p_filesz) for each in file.segments)


@functools.lru_cache(maxsize=256)
def _names_in(path: Path, _digest: str, names: tuple[str, ...]) -> set[str]:
    """Returns the names of variables that occur in the file, if it can read the environment.

    A short name could occur by chance, so it counts only as the end of a C string. A long name
    counts anywhere, because Rust and Go do not end their strings with a zero.
    """
    data = _loaded_bytes(path)
    if b"getenv" not in data and b"environ" not in data:
        return set()
    endings = {name: b"" if len(name) >= _DISTINCTIVE_LENGTH else b"\0" for name in names}
    return {name for name, end in endings.items() if os.fsencode(name) + end in data}


def read_variables(files: Iterable[Path], values: Mapping[str, str]) -> dict[str, str]:
    """Returns the variables that are set and that the code may read.

    Each value is hashed, since it may be secret.
    """
    candidates = tuple(sorted(name for name in values.keys() - _SESSION_VARIABLES if len(name) > 2))
    names = {name for name in values if name.startswith(_LOADER_VARIABLES)}
    for file in (file for file in files if not is_runtime(file)):
        names |= _names_in(file, sha256(file), candidates)
    return {name: privacy.digest_of(values[name]) for name in sorted(names)}


def environment_of(files: Iterable[Path], env: Mapping[str, str]) -> dict[str, str]:
    """Returns `read_variables` for a build, plus all of `env`, which its manifest sets."""
    own = {name: privacy.digest_of(value) for name, value in env.items()}
    return dict(sorted((read_variables(files, {**os.environ, **env}) | own).items()))


def with_opened(info: BuildInfo, opened: Iterable[Path], env: Mapping[str, str]) -> BuildInfo:
    """Returns `info` with the libraries added that the build opened only while it ran."""
    known = {each.path for each in info.libraries or ()}
    more = describe(path for path in opened if str(path) not in known)
    if not more:
        return info
    variables = environment_of([Path(each.path) for each in more], env) | (info.environment or {})
    libraries = [*(info.libraries or ()), *more]
    return info.model_copy(update={"libraries": libraries, "environment": variables or None})


def _shown_version(library: Library) -> str:
    return library.version or "of unknown version"


def differences(old: BuildInfo, new: BuildInfo) -> list[str]:
    """Returns a clause for each change of the compiler, tuning, libraries or environment.

    What `old` did not record is left out.
    """
    changes = []
    if old.cc_version and new.cc_version and old.cc_version != new.cc_version:
        changes.append(f"the compiler is {new.cc_version}, not {old.cc_version}")
    if old.tuning != new.tuning:
        changes.append(f"the build is {'tuned differently' if new.tuning else 'not tuned'}")
    if old.libraries is None or new.libraries is None:
        return changes
    before, after = ({each.name: each for each in info.libraries or ()} for info in (old, new))
    changes += [f"the library {name} is no longer used" for name in before if name not in after]
    for name, now in after.items():
        if (then := before.get(name)) is None:
            changes.append(f"the library {now.label} is new")
        elif then.version != now.version:
            changes.append(f"{name} is {_shown_version(now)}, not {_shown_version(then)}")
        elif then.sha256 and now.sha256 and then.sha256 != now.sha256:
            changes.append(f"the library {now.label} has been rebuilt or replaced")
    return changes + [f"${name} differs" for name in _changed_variables(old, new)]


def _changed_variables(old: BuildInfo, new: BuildInfo) -> list[str]:
    then, now = old.environment or {}, new.environment or {}
    both = {name for name in then if then[name] and now.get(name)}  # A baseline has only names.
    changed = {name for name in both if privacy.are_known_to_differ(then[name], now[name])}
    return sorted(changed | (then.keys() ^ now.keys()))
