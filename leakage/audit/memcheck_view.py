"""Works out the kind and the call stack with which memcheck would report a site.

Suppressions are matched against those, so that an entry covers no more in an audit than it does
under Valgrind.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ctexp.harness import elf
from ctexp.leakage import sites
from ctexp.leakage.audit import suppressions
from ctexp.leakage.audit.auditor import Message
from ctexp.leakage.audit.stacks import Places, is_in_runtime
from ctexp.leakage.audit.suppressions import BELOW_MAIN, UNKNOWN, SeenFrame
from ctexp.leakage.sites import Place, StackEntry


class Error(NamedTuple):
    kind: str
    parameter: str | None = None


_INLINED = "UnknownInlinedFun"
_STARTERS = ("__libc_start_call_main", "__libc_start_main", "_start")

# Memcheck replaces these functions with its own. In a report it may use any name of a function's
# group, most often the first.
_ALLOCATOR = ("malloc", "calloc", "realloc", "free cfree", "memalign aligned_alloc posix_memalign")
_STRINGS = (
    "bcmp memcmp __memcmp_sse2 __memcmp_sse4_1 memcmpeq __memcmpeq",
    "memcpy memmove memcpy@@GLIBC_2.14 memcpy@GLIBC_2.2.5 __memcpy_chk __memmove_chk",
    "index strchr",
    "rindex strrchr",
)
_PLAIN = """
    memset mempcpy memchr memrchr rawmemchr strlen strnlen strcmp strncmp strcasecmp strncasecmp
    strchrnul strstr strspn strcspn strpbrk strcpy strncpy stpcpy stpncpy strcat strncat
"""
_GROUPS = [group.split() for group in (*_ALLOCATOR, *_STRINGS, *_PLAIN.split())]
_REPLACED = {name: group for group in _GROUPS for name in group}
_GLIBC_NAME = re.compile(r"_*(?:GI_+)?(?:libc_)?([a-z]+)(?:_.*|@.*)?")  # as __memset_avx2_erms
_NEW_OR_DELETE = re.compile(r"_Z(n[wa]m|d[la]Pv)")
_REPLACEMENTS = "/usr/libexec/valgrind/vgpreload_memcheck-{}.so"

# Memcheck's names for the arguments of system calls.
_PARAMETERS = {
    "read": "fd buf count",
    "write": "fd buf count",
    "pread64": "fd buf count offset",
    "pwrite64": "fd buf count offset",
    "writev": "fd vector[...] count",
    "lseek": "fd offset whence",
    "open": "filename flags mode",
    "openat": "dfd filename flags mode",
    "close": "fd",
    "exit": "status",
    "exit_group": "status",
    "getrandom": "buf count flags",
}
# These turn the demangler's spelling of a type or a number into that of GCC's debug information,
# such as `unsigned long` into `long unsigned int`.
_GCC_SPELLINGS = (
    (r"\b(unsigned )?(long long|long|short)\b(?! double)", r"\2 \1int"),
    (r"\b(\d+)u?l*\b", r"\1"),
)


def _replacement(place: Place | None) -> Sequence[str]:
    """Returns the names of memcheck's replacement for this function, or none if it has none."""
    for name in place.symbols if place and is_in_runtime(place) else ():
        if _NEW_OR_DELETE.match(name):
            return [name]
        if (plain := _GLIBC_NAME.fullmatch(name)) and plain[1] in _REPLACED:
            return _REPLACED[plain[1]]
    return ()


def _is_allocator(place: Place | None) -> bool:
    return any(name in group.split() for name in _replacement(place) for group in _ALLOCATOR)


def errors_of(site: Message, places: Places, calls: Sequence[Message]) -> list[Error]:
    """Returns the errors that stand for a site. It is accepted only if each is suppressed.

    `calls` are the secret arguments of the system calls at this site.
    """
    place = places[0] if places else None
    match site["kind"]:
        case "div":
            return [Error(suppressions.DIVISION)]
        case "residue":
            return [Error(suppressions.RESIDUE)]
        case "failed-check":
            return [Error(suppressions.USER)]
        case "system-call":
            return list(map(_parameter, calls)) or [Error(suppressions.SYSTEM_CALL)]
        case "branch":
            is_computed = place is not None and not _replacement(place) and _is_jump(place)
            return [Error(suppressions.ADDRESS if is_computed else suppressions.COND)]
        case kind if kind == "mask" or _is_allocator(place):
            return [Error(suppressions.COND)]
    return [Error(suppressions.ADDRESS)]


def _is_jump(place: Place) -> bool:
    return elf.read(place.path).machine.is_jump(place.instruction())


def _parameter(call: Message) -> Error:
    names = _PARAMETERS.get(call["name"], "").split()
    if call["argument"] >= len(names):
        return Error(suppressions.SYSTEM_CALL)
    return Error(suppressions.PARAM, f"{call['name']}({names[call['argument']]})")


def _inlined_names(function: str | None) -> list[str]:
    """Returns the names that Valgrind may give an inlined function.

    Valgrind takes the name from the source, without its namespace or class.
    """
    name, depth = function or UNKNOWN, 0
    for token in re.finditer(r"\boperator\b|[<>]|::", function or ""):
        if token[0] == "operator" and depth == 0:
            break
        depth += {"<": 1, ">": -1}.get(token[0], 0)
        if token[0] == "::" and depth == 0:
            name = token.string[token.end() :]
    spelt = name
    for pattern, spelling in _GCC_SPELLINGS if "<" in name else ():
        spelt = re.sub(pattern, spelling, spelt)
    return [spelt, name, _INLINED]


def _rust_stem(function: str) -> str:
    """Returns the bare name of a Rust function, such as `fold` for `<I as Iterator>::fold::<u8>`.

    The types are dropped because the binutils do not know all of them.
    """
    name, count = function.replace("->", ""), 1
    while count:
        name, count = re.subn("<[^<>]*>", "", name)
    last = name.rstrip(":").rpartition("::")[2]
    return "{closure" if last == "{{closure}}" else last.partition("#")[0]


def _inlined_frame(inlined: StackEntry, place: Place) -> SeenFrame:
    if inlined.function and inlined.file and inlined.file.suffix == ".rs":
        return SeenFrame([_rust_stem(inlined.function), _INLINED], str(place.path), is_stem=True)
    return SeenFrame(_inlined_names(inlined.function), str(place.path))


def _frames_at(place: Place | None) -> Iterator[SeenFrame]:
    if place is None:
        yield SeenFrame([UNKNOWN], UNKNOWN)
    elif names := _replacement(place):
        yield SeenFrame(names, _REPLACEMENTS.format(elf.read(place.path).machine.valgrind.platform))
    elif _is_below_main(place):
        yield SeenFrame([BELOW_MAIN, *_STARTERS], str(place.path))
    else:
        yield from (_inlined_frame(inlined, place) for inlined in place.stack[:-1])
        yield SeenFrame(place.symbols or [UNKNOWN], str(place.path))


def _is_below_main(place: Place | None) -> bool:
    return place is not None and not set(place.symbols).isdisjoint(_STARTERS)


def _visible(places: Places) -> Places:
    """Returns the frames that memcheck would show.

    It shows none inside a function that it replaces, and only one below `main`.
    """
    last = next((at for at, place in enumerate(places) if _is_below_main(place)), len(places))
    first = max((at for at, place in enumerate(places[:last]) if _replacement(place)), default=0)
    return places[first : last + 1]


def _has_lines(place: Place | None) -> bool:
    return not (_replacement(place) or _is_below_main(place))


def stack_of(places: Places) -> list[SeenFrame]:
    """Returns the call stack as memcheck's suppressions see it, innermost first.

    Valgrind compares a `src:` pattern for the nth frame with the line of the nth address, even
    though inlining adds frames. The last loop copies that quirk.
    """
    places = _visible(places)
    sites.look_up(place for place in places if _has_lines(place))
    frames = [frame for place in places for frame in _frames_at(place)]
    for index, place in enumerate(places):
        if place and _has_lines(place) and (file := place.stack[0].file):
            frames[index] = frames[index]._replace(source=file.name, line=place.stack[0].line)
    return frames
