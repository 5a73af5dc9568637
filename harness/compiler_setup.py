"""Asks a compiler what it would do with some flags in this environment. The cache needs that."""

import functools
import os
import re
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from ctexp.harness import host, processes
from ctexp.harness.cache import NameSearch
from ctexp.harness.errors import ToolFailed

# These reach the compiler proper or the linker without showing in what the driver prints.
_SILENT_VARIABLES = ("SOURCE_DATE_EPOCH", "LD_RUN_PATH", "LIBRARY_PATH", "LDEMULATION", "GNUTARGET")
_PROGRAMS = ("cc1", "cc1plus", "lto1", "as", "ld")
_LINKERS_OWN_FOLDERS = ("/usr/local/lib", "/usr/local/lib64")
_FOLDER_LIST = re.compile(r'#include "\.\.\." search starts here:(.*)End of search list', re.DOTALL)
_ABSENT_FOLDER = re.compile(r'^ignoring nonexistent directory "(.*)"$', re.MULTILINE)
_HEADER_NAME = re.compile(rb'(?:#\s*include(?:_next)?|__has_include\w*\s*\()\s*["<]([^">\n]+)[">]')


def named_paths(flags: Iterable[str | Path], cwd: Path) -> list[Path]:
    """Returns whatever in the flags might be a path: `@file`, `-Lfolder`, `-Wl,--script=file`."""
    words = [str(flag) for flag in flags]
    pieces = [*words, *(piece for word in words for piece in re.split("[,=]", word))]
    names = dict.fromkeys(re.sub(r"^(@|-[LBT])", "", piece) for piece in pieces)
    return [cwd / name for name in names if name and not name.startswith("-")]


def _stamps(paths: Iterable[Path]) -> tuple[object, ...]:
    """Returns each file's size and time. A compiler is too large to hash for every build."""
    files = (path.stat() for path in paths if os.path.isfile(path))  # noqa: PTH113
    return tuple((file.st_size, file.st_mtime_ns) for file in files)


@functools.lru_cache(maxsize=1024)
def _ask(
    command: tuple[str, ...], cwd: Path, answers: tuple[int, ...], _circumstances: object
) -> processes.Finished:
    done = processes.run(command, cwd=cwd, env=os.environ | {"LC_ALL": "C"}, answers=answers)
    if done.is_cut:
        raise ToolFailed(
            f"{done.name} printed more than {processes.MAX_MESSAGE_BYTES >> 10} KiB when"
            " asked about its settings"
        )
    return done


@dataclass(frozen=True)
class Setup:
    program: str
    flags: Sequence[str]
    cwd: Path
    language: str = "c"
    cross_flags: Sequence[str] = ()  # they go before all others, for the linker too

    @property
    def command(self) -> list[str]:
        return [self.program, *self.cross_flags]

    def _report(
        self, *question: str, flags: Sequence[str] = (), answers: tuple[int, ...] = (0,)
    ) -> processes.Finished:
        files = [Path(self.program), *named_paths(flags, self.cwd)]
        circumstances = _stamps(files), tuple(os.environ.items())
        command = (*self.command, *flags, *question)
        return _ask(command, self.cwd if flags else Path("/"), answers, circumstances)

    def _printed(self, option: str) -> str:
        return os.fsdecode(self._report(option).output)

    def _preprocessing(self) -> processes.Finished:
        """Runs the preprocessor with -v on an empty file.

        Its messages show the real command line, after wrappers, spec files and -march=native have
        had their effect. A bad flag is ignored here, since the real command will report it.
        """
        question = ("-E", "-v", "-x", self.language, os.devnull)
        return self._report(*question, flags=self.flags, answers=processes.ANY_EXIT)

    def identity(self) -> object:
        names = [self._printed(f"-print-prog-name={name}").strip() for name in _PROGRAMS]
        programs = [Path(found) for found in map(shutil.which, [self.program, *names]) if found]
        return (
            self._preprocessing().messages,
            _stamps([*programs, *named_paths(self.flags, self.cwd)]),
            [os.environ.get(name) for name in _SILENT_VARIABLES],
            sorted(host.cpu_features()),  # a cache may be shared between hosts
        )

    def header_folders(self) -> list[Path]:
        done = self._preprocessing()
        if not (folders := _FOLDER_LIST.search(report := done.messages)):
            raise ToolFailed(f"{done.name} -E -v does not say where it looks for headers")
        listed = re.findall(r"^ (.*)$", folders[1], re.MULTILINE)
        return [self.cwd / name for name in (*listed, *_ABSENT_FOLDER.findall(report))]

    def header_search(self, read: Sequence[Path], texts: Iterable[bytes]) -> NameSearch:
        """Returns every header name that those files ask for, and every folder that may have it."""
        folders = self.header_folders()
        names = {str(f.relative_to(each)) for f in read for each in folders if each in f.parents}
        names |= {os.fsdecode(name) for text in texts for name in _HEADER_NAME.findall(text)}
        forced = (name for flag, name in pairwise(self.flags) if flag == "-include")
        names |= {os.path.relpath(n, self.cwd) if n.startswith("/") else n for n in forced}
        names |= {f"{name}.gch" for name in names}  # GCC prefers a precompiled header
        places = {self.cwd, *folders, *(file.parent for file in read)}
        return NameSearch(sorted(map(str, places)), sorted(names))

    def library_search(self, arguments: Sequence[str | Path], read: Sequence[Path]) -> NameSearch:
        listed = re.findall("^libraries: =(.*)$", self._printed("-print-search-dirs"), re.M)
        lists = ":".join([*listed, os.environ.get("LIBRARY_PATH", ""), *_LINKERS_OWN_FOLDERS])
        folders = [self.cwd / name for name in lists.split(":") if name]
        folders += [path for path in named_paths(arguments, self.cwd) if path not in read]
        stems = {re.sub(r"\.(a|so)$", "", file.name) for file in read if file.suffix != ".o"}
        names = [stem + suffix for stem in sorted(stems) for suffix in ("", ".a", ".so")]
        return NameSearch(sorted(set(map(str, folders))), names)
