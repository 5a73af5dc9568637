"""Builds an implementation for each CPU, as object files that can be linked into one library."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ctexp.harness import cache, elf, host, toolchain
from ctexp.harness.build import Build, Target, build
from ctexp.harness.errors import InputError, WrongCpu, choose
from ctexp.harness.machine import MACHINE, TARGETS
from ctexp.harness.machine.architecture import Architecture
from ctexp.harness.manifest import Implementation
from ctexp.harness.terms import NATIVE
from ctexp.scripts.packaging import cpus

_SYMBOL = "ctexp_implementation"
_LANES_OFFSET = 4
# Section groups are dissolved. Otherwise the linker would keep one copy of each C++ inline
# function, and one CPU's build could call the copy that was compiled for another CPU.
PARTIAL_LINK = ["-r", "-nostdlib", "-Wl,-d,--force-group-allocation,-z,noexecstack"]


@dataclass(frozen=True)
class Part:
    """One CPU's build of the implementation."""

    built: Build  # the shared object that `ctexp eval --target` would examine
    path: Path  # the same code as one object file, whose only global symbol is `symbol`
    symbol: str
    lanes: int

    @property
    def target(self) -> Target:
        return self.built.target


def objcopy(name: str, source: Path, machine: Architecture, *options: str) -> Path:
    def make(output: Path) -> list[Path]:
        command = [host.binutil("objcopy", machine), *options, str(source), str(output)]
        toolchain.run_tool(command, f"Copying {source.name}")
        return [source]

    return cache.cached(name, (source, options), make).path


def _require_own_sources(impl: Implementation) -> None:
    if impl.prebuilt:
        why = "it is a prebuilt shared object"
    elif impl.builder:
        why = f"it has a build of its own ({impl.builder.name})"
    elif impl.manifest.libs:
        why = f"its code is in a library that it links ({', '.join(impl.manifest.libs)})"
    else:
        return
    raise InputError(
        f"{impl.name} cannot be packaged: {why}. A package needs C, C++ or assembly sources that"
        " ctexp compiles for each CPU. List them under `sources` in impl.toml."
    )


def _chosen(names: Sequence[str]) -> list[str]:
    """Checks the names of the targets, and returns them with the oldest CPU first."""
    if NATIVE in names:
        raise InputError(
            "A package must know which CPUs can run each build, so --target cannot be native."
            f" Choose from {', '.join(TARGETS)}."
        )
    if len({TARGETS[choose("--target", name, list(TARGETS))] for name in names}) > 1:
        raise InputError(
            "A package is for one architecture, but --target names several. Run the command once"
            " for each, with a different --out."
        )
    return [name for name in TARGETS if name in names]


def _lanes(built: Build) -> int:
    file = elf.read(built.path)
    if _SYMBOL not in file.exports:
        raise InputError(f"{built.impl.name} does not export {_SYMBOL}.")
    start = file.offset_of(file.exports[_SYMBOL]) + _LANES_OFFSET
    return int.from_bytes(file.bytes_at(start, 4), "little")


def _require_no_loading_code(impl: Implementation, code: Path) -> None:
    file = elf.read(code)
    has_ifunc = any(symbol.kind == elf.IFUNC for symbol in file.symbols)
    has_old_kind = any(map(file.has_section, (".init", ".fini", ".ctors", ".dtors")))
    if has_ifunc or has_old_kind or file.slots("SHT_INIT_ARRAY") or file.slots("SHT_FINI_ARRAY"):
        raise InputError(
            f"{impl.name} cannot be packaged: it has a constructor, a destructor or an ifunc, which"
            " would run on CPUs that it was not built for. Do that work in prepare, and leave the"
            " choice of a CPU to the package."
        )


def _part(target: Target) -> Part:
    """Raises WrongCpu if the implementation needs more than that CPU has."""
    built = build(target)
    lanes, symbol = _lanes(built), f"ctexp_for_{target.cpu.replace('-', '_')}"
    # Take the objects that ctexp compiled, and leave out the C runtime's start files.
    linked = (file for file in built.read if file.suffix in (".o", ".a"))
    own = dict.fromkeys(file for file in linked if file.parents[1] == cache.folder())
    whole = target.compiler.link("whole.o", [*PARTIAL_LINK, *own, "-lgcc"])
    _require_no_loading_code(target.impl, whole)
    renaming = f"--redefine-sym={_SYMBOL}={symbol}", f"--keep-global-symbol={symbol}"
    path = objcopy(f"{symbol}.o", whole, target.machine, *renaming)
    if instruction := cpus.instruction_beyond(target, path):
        raise WrongCpu(f"The code has the instruction `{instruction}`, which {target.cpu} lacks.")
    return Part(built, path, symbol, lanes)


def _target(impl: Implementation, cpu: str) -> Target:
    """Returns the build to make for a CPU, with the manifest's flags changed in two ways.

    LTO is turned off, or the machine code would be made only when a user links the archive. So are
    the "unique" symbols that GCC gives to a template's constants, which objcopy cannot hide.
    """
    cc = toolchain.default_compiler()
    cflags = [flag for flag in impl.manifest.cflags if not flag.startswith("-flto")]
    if cc == "gcc" and any(file.suffix in (".cc", ".cpp") for file in impl.sources()):
        cflags.append("-fno-gnu-unique")
    manifest = impl.manifest.model_copy(update={"cflags": cflags})
    return Target(replace(impl, manifest=manifest), cc, cpu=cpu)


def build_parts(impl: Implementation, names: Sequence[str]) -> tuple[list[Part], list[str]]:
    """Returns a part for each named target, the oldest CPU first, and a list of messages.

    With no names it tries every target of this architecture. A target that the implementation
    cannot run on is then no error, but is left out with a message.
    """
    _require_own_sources(impl)
    parts, left_out = [], []
    for cpu in _chosen(names or list(MACHINE.targets)):
        try:
            parts.append(_part(_target(impl, cpu)))
        except WrongCpu as lack:
            left_out.append(f"There is no build of {impl.name} for {cpu}. {lack}")
    if left_out and (names or not parts):
        raise InputError(left_out[-1])
    if len({part.lanes for part in parts}) > 1:
        counts = ", ".join(f"{part.lanes} on {part.target.cpu}" for part in parts)
        raise InputError(
            f"A library has one number of lanes, but {impl.name} has {counts}. Use --target to"
            " choose targets that have the same number."
        )
    return parts, left_out
