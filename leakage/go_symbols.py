"""Names the symbols by which the engines call a Go implementation without its runtime.

The "glue" is the Go code that ctexp adds to the user's package to give it the C interface.
"""

from pathlib import Path

from ctexp.harness import elf

# No garbage collection may be under way when an engine takes over, or the write barrier would stay
# on. GOTRACEBACK keeps the runtime's own goroutines out of the glue's count of goroutines.
ENVIRONMENT = {"GOGC": "off", "GOMEMLIMIT": "off", "GOTRACEBACK": "single"}

_UNEXAMINED = (
    "These parts of Go's runtime were not examined: the scheduler, the garbage collector, signals,"
    " the growth of stacks and the entry from C. In the allocator, only the requested sizes were."
)

CONTEXT_SIZE, PREPARE, MODEXP = "main.contextSize", "main.prepare", "main.modexp"
GOROUTINE, SET_GOROUTINE = "runtime.g0", "setg_gcc"
_GLUE = {"ctexp_go_goroutines", CONTEXT_SIZE, PREPARE, MODEXP, GOROUTINE, SET_GOROUTINE}


def symbols(path: Path) -> dict[str, elf.Symbol]:
    """Returns the symbols by name, with addresses relative to that of ctexp_implementation.

    If a function and a variable share a name, the function wins, because its address is lower.
    """
    file = elf.read(path)
    origin = file.exports.get("ctexp_implementation", 0)
    return {s.name: s._replace(address=s.address - origin) for s in file.symbols[::-1] if s.size}


def has_glue(path: Path) -> bool:
    return _GLUE.issubset(symbol.name for symbol in elf.read(path).symbols)


def notes(path: Path) -> list[str]:
    """Returns a note on the parts of Go's runtime that were bypassed, or none for other code."""
    return [_UNEXAMINED] if has_glue(path) else []


def adapter_symbols(path: Path) -> set[str]:
    """Returns the symbols of the package that declares ModExp, except its `init` functions."""
    names = symbols(path)
    packages = tuple(name.removesuffix("ModExp") for name in names if name.endswith(".ModExp"))
    loading = tuple(f"{package}init" for package in packages)
    return {name for name in names if name.startswith(packages) and not name.startswith(loading)}
