"""Tells whose code a stack frame is: the user's, ctexp's or the toolchain's.

A finding is reported at the innermost frame that the user can change. `memcmp`, an iterator or a
garbage collector only does what its caller asked for.
"""

import functools
import re
from itertools import pairwise
from pathlib import Path

from ctexp.harness import plugins
from ctexp.harness.files import ROOT, repository
from ctexp.harness.findings import Finding, Frame, Reached

# The prefix of the functions that call an algorithm and then erase.
_ERASING_WRAPPER = "ctexp_erasing_"
_TOOLCHAIN_FILE = re.compile(
    r"(?:intrin|arm_neon|arm_acle)\.h$"
    r"|/include/(?:[\w-]+/)?c\+\+/|/usr/include/(?:[\w-]+-linux-\w+/)?bits/"
    r"|^/rustc/|^/rust/deps/|/rustlib/src/|/rustc-[^/]+/library/"
)
_TOOLCHAIN_FUNCTION = re.compile(
    r"(?:__)?(?:mem(?:cpy|move|set|cmp|chr)|bcmp)(?:_chk)?$|__u?(?:div|mod|divmod)[dt]i[34]$"
    r"|<?(?:core|alloc|std|compiler_builtins|__gnu_cxx|__rustc)::|__rust_|__rdl_"
    r"|runtime[./]|internal/|math/bits\.|sync[./]|slices\.|bytes\.|gcWriteBarrier|memeqbody|cmpbody"
)


def is_toolchains(frame: Frame) -> bool:
    """Says whether the frame is in the language's runtime, standard library or intrinsics.

    A user's own `memcpy` is not, and is told apart by its source file.
    """
    return _is_toolchains(frame.file, frame.function)


@functools.lru_cache(maxsize=8192)
def _is_toolchains(file: str | None, function: str) -> bool:
    if file and _TOOLCHAIN_FILE.search(file):
        return True
    named_by_package = file is None or file.endswith((".go", ".s"))
    return named_by_package and bool(_TOOLCHAIN_FUNCTION.match(function))


@functools.cache
def _library() -> str:
    return f"{plugins.library().relative_to(ROOT)}/"


def _own_folders() -> tuple[str, ...]:
    return "harness", "leakage", _library().partition("/")[0]


def name_of_source(file: Path) -> str:
    """Returns the name under which a run stores a source file.

    The name is relative to ctexp's folder or to the user's repository, if the file lies in one of
    them. A user's file gets `./` in front if it could be mistaken for one of ctexp's.
    """
    top = repository()
    if file.is_relative_to(ROOT) and file.relative_to(ROOT).parts[0] in _own_folders():
        return str(file.relative_to(ROOT))
    if top == top.parent or not file.is_relative_to(top):
        return str(file)
    relative = file.relative_to(top)
    return f"./{relative}" if relative.parts[0] in _own_folders() else str(relative)


def is_built_in(name: str) -> bool:
    """Says whether a name from `name_of_source` is that of a file which comes with ctexp."""
    return name.partition("/")[0] in _own_folders()


def source_named(name: str) -> Path:
    """Returns the file for which `name_of_source` gave that name."""
    return (ROOT if is_built_in(name) else repository()) / name


def describe_frame(frame: Frame) -> str:
    """Returns a text such as `trim at src/bn.c:41`, or only the function if it has no source."""
    return frame.function + (f" at {frame.file}:{frame.line}" if frame.file else "")


def is_ctexps(frame: Frame) -> bool:
    """Says whether the frame is in ctexp's shared arithmetic or its harness.

    That code may change with each release, so no manifest or baseline should quote it.
    """
    return (frame.file or "").startswith((_library(), "harness/"))


@functools.cache
def _generated_files() -> re.Pattern[str]:
    """Matches the cache's paths of the assembly that the shared arithmetic's generators print."""
    names = "|".join(script.stem for script in plugins.library().rglob("gen_*.py"))
    return re.compile(rf"/[0-9a-f]{{32}}/(?:{names})\.S$")


def _is_shared(frame: Frame) -> bool:
    """Says whether the frame is in ctexp's code, or in assembly that ctexp generated.

    `is_ctexps` leaves that assembly out, because stored baselines know its sites by their text.
    """
    return is_ctexps(frame) or bool(_generated_files().search(frame.file or ""))


def callers(finding: Reached) -> list[Frame]:
    """Returns the frames that led to the finding, innermost first.

    The toolchain's frames and the erasing wrapper are left out. Consecutive frames of one function
    count once.
    """
    own = (finding.function, finding.file, finding.line)
    beyond = iter(finding.stack)
    if not any((frame.function, frame.file, frame.line) == own for frame in beyond):
        return []
    named = (it for it in beyond if not it.function.startswith(_ERASING_WRAPPER))
    outer = [finding, *[it for it in named if not _is_toolchains(it.file, it.function)]]
    return [b for a, b in pairwise(outer) if a.function != b.function]


def own_frame(finding: Finding) -> Frame:
    """Returns the finding itself or, if it lies in ctexp's code, the line that called into that."""
    if not _is_shared(finding):
        return finding
    return next((each for each in callers(finding) if each.file and not _is_shared(each)), finding)
