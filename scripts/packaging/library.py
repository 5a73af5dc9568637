"""Links the builds and the code that picks one into a shared object and an archive."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ctexp.harness import toolchain
from ctexp.harness.build import LINK_FLAGS
from ctexp.harness.cache import cached_text
from ctexp.harness.files import ROOT
from ctexp.harness.findings import Ranges
from ctexp.harness.manifest import Implementation
from ctexp.harness.numbers import MAX_EXPONENT_BITS
from ctexp.harness.toolchain import Compiler
from ctexp.scripts.packaging import cpus
from ctexp.scripts.packaging.parts import PARTIAL_LINK, Part, objcopy

SHARED, DEBUG = "libctexp.so", "libctexp.debug"
UNSAFE = "UNSAFE: neither checked nor proved, and for experiments only"
ABI_HEADER = ROOT / "harness" / "include" / "ctexp.h"
PACKAGE_HEADER = Path(__file__).with_name("package.h")

_EXPORTS = ("ctexp_implementation", "ctexp_package_target", "ctexp_package_description")
_FLAGS = ["-O2", "-gdwarf-4", "-fPIC", "-fvisibility=hidden", f"-I{ABI_HEADER.parent}"]


@dataclass(frozen=True)
class Limits:
    """Inputs that the library refuses, even if one of its builds would accept them."""

    sizes: Ranges = field(default_factory=list)  # the sizes of modulus that it refuses
    max_exponent_bits: int = MAX_EXPONENT_BITS


@dataclass(frozen=True)
class Library:
    """A linked library.

    The files that ship have no debug information, which would show the paths of their sources.
    """

    parts: Sequence[Part]
    limits: Limits
    is_unsafe: bool
    shared: Path
    archive: Path  # holds the one object file that `shared` was linked from
    debug: Path  # gives findings their lines; addr2line looks for it beside `shared`

    @property
    def impl(self) -> Implementation:
        return self.parts[0].target.impl

    @property
    def compiler(self) -> Compiler:
        return self.parts[0].target.compiler

    @property
    def name(self) -> str:
        return _plain_name(self.impl)


def _plain_name(impl: Implementation) -> str:
    """Returns the name with `_` for each character that C or pkg-config might treat specially."""
    return re.sub(r"[^A-Za-z0-9._+-]", "_", impl.name)


def description(impl: Implementation, is_unsafe: bool) -> str:
    return _plain_name(impl) + (f" ({UNSAFE})" if is_unsafe else "")


def _definitions(parts: Sequence[Part], limits: Limits, is_unsafe: bool) -> str:
    """Returns the definitions of the macros that dispatch.c needs."""
    builds = (f'each({p.symbol}, "{p.target.cpu}", {cpus.condition(p.target)})' for p in parts)
    left_out = (f"((bits) >= {first} && (bits) <= {last})" for first, last in limits.sizes)
    return (
        f"#define BUILDS(each) {' '.join(builds)}\n"
        f"#define LANES {parts[0].lanes}\n"
        f'#define DESCRIPTION "{description(parts[0].target.impl, is_unsafe)}"\n'
        f"#define IS_LEFT_OUT(bits) ({' || '.join(left_out) or 'false'})\n"
        f"#define MAX_EXPONENT_BITS {limits.max_exponent_bits}\n"
    )


def link_library(parts: Sequence[Part], limits: Limits, is_unsafe: bool) -> Library:
    compiler, machine = parts[0].target.compiler, parts[0].target.machine
    text = _definitions(parts, limits, is_unsafe)
    headers = filter(None, [cached_text("builds.h", text, lambda: text), cpus.header(machine)])
    flags = [*_FLAGS, *(word for file in headers for word in ("-include", str(file)))]
    front = compiler.compile(Path(__file__).with_name("dispatch.c"), flags).path
    whole = compiler.link("whole.o", [*PARTIAL_LINK, front, *(part.path for part in parts)])
    code = objcopy("code.o", whole, machine, *(f"--keep-global-symbol={it}" for it in _EXPORTS))
    arguments: list[str | Path] = [*LINK_FLAGS, f"-Wl,-soname,{SHARED},--as-needed", code, "-lm"]
    debug = compiler.link(DEBUG, arguments)
    shared = objcopy(SHARED, debug, machine, "--strip-debug", f"--add-gnu-debuglink={debug}")
    member = objcopy("ctexp.o", code, machine, "--strip-debug")
    archive = toolchain.archive("libctexp.a", [member], machine)
    return Library(parts, limits, is_unsafe, shared, archive, debug)
