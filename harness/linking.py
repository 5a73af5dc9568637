"""Finds the manifest's `libs`, and checks that what is linked and loaded is what was asked for."""

import filecmp
import os
import shlex
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ctexp.harness import cross, processes
from ctexp.harness.cache import NameSearch
from ctexp.harness.compiler_setup import Setup
from ctexp.harness.errors import NotInstalled
from ctexp.harness.libraries import is_runtime, loaded_with, name_of
from ctexp.harness.machine.architecture import Architecture
from ctexp.harness.manifest import Manifest
from ctexp.harness.toolchain import BuildFailed, Compiler

_SYSTEM = ("/usr/lib", "/lib", "/usr/include")
_LIBRARY_FOLDERS = ("lib", "lib64")  # of a prefix

# pkg-config is given this in place of the real prefix, which is put into its answer afterwards. A
# prefix may have moved since its pkg-config file was written, and pkg-config garbles some paths.
_PLACEHOLDER = "/ctexp-prefix"
_WITH_PLACEHOLDER = f"--define-variable=prefix={_PLACEHOLDER}"


@dataclass(frozen=True)
class Wanted:
    compile_flags: list[str]
    link_flags: list[str]
    folders: list[Path]  # those of -L and LIBRARY_PATH
    files: list[Path]  # what a dynamic link takes for each -l
    pinned: bool = False  # by the manifest's `prefix`

    @property
    def has_archives(self) -> bool:
        """Says whether each library has an archive beside its shared object.

        Without one there, -Bstatic would search on, and might find another version.
        """
        return all(file.with_suffix(".a").is_file() for file in self.files)

    def static_flags(self) -> list[str]:
        """Returns the flags that link the archives, and the shared libraries that those need.

        An archive does not say which libraries it needs, so its shared object is asked.
        """
        loaded = (path for file in self.files for path in loaded_with(file, {}))
        needed = [str(path) for path in loaded if not is_runtime(path)]
        archives = ["-Wl,-Bstatic", *self.link_flags, "-Wl,-Bdynamic"]
        return [*archives, "-Wl,--push-state,--as-needed", *needed, "-Wl,--pop-state"]

    @property
    def run_path(self) -> list[str]:
        """The flags that make the loader take the user's library, and not the system's."""
        own = {file.parent.resolve() for file in self.files if file.suffix == ".so"}
        folders = [folder for folder in self.folders if folder in own and not _is_system(folder)]
        flags = [word for f in folders for word in ("-Xlinker", "-rpath", "-Xlinker", str(f))]
        # The older kind of run path is searched before LD_LIBRARY_PATH, and the newer after it.
        return [*flags, "-Wl,--disable-new-dtags"] if self.pinned else flags


def _is_system(path: Path) -> bool:
    return any(map(path.resolve().is_relative_to, _SYSTEM))


def _pkg_config(
    name: str, option: str, prefix: Path | None, machine: Architecture
) -> list[str] | None:
    if not shutil.which("pkg-config"):
        return None
    variables, options = cross.pkg_config_variables(machine), [option]
    if prefix:
        places = (prefix / folder / "pkgconfig" for folder in _LIBRARY_FOLDERS)
        if not (place := next((at for at in places if (at / f"{name}.pc").is_file()), None)):
            return None
        variables["PKG_CONFIG_PATH"] = str(place)
        options.append(_WITH_PLACEHOLDER)
    elif cross.is_foreign(machine):
        variables["PKG_CONFIG_SYSROOT_DIR"] = _PLACEHOLDER
        prefix = cross.root(machine)
    command = ["pkg-config", *options, "--", name]
    done = processes.run(command, env=os.environ | variables, answers=(0, 1))
    if done.status != 0:  # It does not know the library.
        return None
    return [flag.replace(_PLACEHOLDER, str(prefix)) for flag in shlex.split(done.text)]


def _flags(name: str, prefix: Path | None, machine: Architecture) -> tuple[list[str], list[str]]:
    """Returns the flags to compile with one library, and those to link it."""
    compiling = _pkg_config(name, "--cflags", prefix, machine) or []
    linking = _pkg_config(name, "--libs", prefix, machine) or [f"-l{name.removeprefix('lib')}"]
    if prefix is None:
        return compiling, linking
    folders = (f"-L{prefix / folder}" for folder in _LIBRARY_FOLDERS)
    return [f"-I{prefix / 'include'}", *compiling], [*folders, *linking]


def _comes_from(prefix: Path, link_flags: Sequence[str], files: Sequence[Path]) -> bool:
    """Says whether the linker took the library from `prefix`.

    Only the first -l is checked. The others are its dependencies, which may be the system's.
    """
    own = next((f"lib{flag[2:]}" for flag in link_flags if flag.startswith("-l")), None)
    return any(file.stem == own and file.parent.resolve().is_relative_to(prefix) for file in files)


def _library_folders(flags: Sequence[str], cwd: Path) -> list[Path]:
    words = [w for flag in flags for w in (flag.split(",") if flag.startswith("-Wl,") else [flag])]
    pairs = zip(words, [*words[1:], ""], strict=False)
    names = [word[2:] or following for word, following in pairs if word.startswith("-L")]
    names += os.environ.get("LIBRARY_PATH", "").split(":")
    return list(dict.fromkeys((cwd / name).resolve() for name in names if name))


def find(manifest: Manifest, compiler: Compiler, folder: Path) -> Wanted:
    prefix, libs = None, f"The library {', '.join(manifest.libs)}"
    missing = cross.not_installed(compiler.machine, libs, manifest.package)
    if manifest.prefix:
        prefix = Path(os.path.realpath(folder / os.path.expanduser(manifest.prefix)))  # noqa: PTH111
        missing = NotInstalled(f"{libs} in {prefix}", None)
        if not os.path.isdir(prefix / "include"):  # noqa: PTH112
            raise NotInstalled(f"The folder {prefix / 'include'}", None)
    flags = [_flags(name, prefix, compiler.machine) for name in manifest.libs]
    compile_flags = [flag for compiling, _ in flags for flag in compiling]
    link_flags = [flag for _, linking in flags for flag in linking]
    folders = _library_folders([*manifest.cflags, *link_flags], folder)
    if not link_flags:
        return Wanted(compile_flags, link_flags, folders, [])
    try:
        arguments = ["-shared", *(f"-L{each}" for each in folders), *link_flags]
        taken = compiler.linked("probe.so", arguments, folder).inputs
    except BuildFailed:
        raise missing from None
    names = {f"lib{flag[2:]}" for flag in link_flags if flag.startswith("-l")}
    files = [file for file in taken if file.suffix in (".a", ".so") and file.stem in names]
    if prefix and not all(_comes_from(prefix, linking, files) for _, linking in flags):
        raise missing
    files = [file for file in files if not is_runtime(file)]
    return Wanted(compile_flags, link_flags, folders, files, pinned=prefix is not None)


def _foreign_header(headers: Sequence[Path], setup: Setup) -> Path | None:
    """Returns a header from the user's -I that hides a system header of the same name, if any."""
    folders = setup.header_folders()
    system = [str(folder) for folder in folders if _is_system(folder)]
    for folder in (folder for folder in folders if not _is_system(folder)):
        for header in (header for header in headers if folder in header.parents):
            if NameSearch(system, [str(header.relative_to(folder))]).matches():
                return header
    return None


def mismatches(
    wanted: Wanted, headers: Sequence[Path], setup: Setup, loaded: Sequence[Path]
) -> Iterator[str]:
    """Yields a warning for each sign that the build uses the wrong copy of a library."""
    running = {name_of(path): path.resolve() for path in loaded}
    for file in wanted.files:
        real = running.get(file.stem)
        if real and file.suffix == ".so" and not filecmp.cmp(real, file, shallow=False):
            yield f"It was linked with {file.resolve()}, but the loader takes {real}."
    if not wanted.files or not all(_is_system(file.parent) for file in wanted.files):
        return
    taken = f"The linker took the system's {', '.join(file.stem for file in wanted.files)}"
    if others := [str(folder) for folder in wanted.folders if not _is_system(folder)]:
        yield f"{taken}, since there is none in {', '.join(others)}."
    elif header := _foreign_header(headers, setup):
        yield f"{taken}, but the compiler took {header}. Name that library's folder with -L."
