"""The functions of an implementation that a call through the ABI might reach."""

import functools
from collections.abc import Iterator
from pathlib import Path

from ctexp.harness import elf
from ctexp.harness.build import Build
from ctexp.leakage import go_symbols

_CONTEXT_SIZE, _KERNELS = 8, 40  # offsets in ctexp_impl
_KERNEL_FUNCTION, _KERNEL_BYTES = 8, 16  # an offset in ctexp_kernel, and its size
_START_UP = {"_init", "_fini", "register_tm_clones", "deregister_tm_clones"}


def _functions(path: Path) -> list[elf.Symbol]:
    """Returns a file's functions, without the cold parts that a compiler splits off them.

    An object from Clang's -flto is not an ELF file, and counts as having none.
    """
    symbols = elf.read(path).symbols if elf.machine_of(path) else []
    return [each for each in symbols if each.kind == elf.FUNCTION and ".cold" not in each.name]


def _other_entries(file: elf.Elf) -> Iterator[int | None]:
    """Yields the addresses of constructors, destructors, `context_size` and the kernels to time."""
    pointers = {each.address: each.addend for each in file.relocations()}
    yield from map(pointers.get, file.slots("SHT_INIT_ARRAY") + file.slots("SHT_FINI_ARRAY"))
    if impl := file.exports.get("ctexp_implementation"):
        yield pointers.get(impl + _CONTEXT_SIZE)
        kernel = pointers.get(impl + _KERNELS, -1)
        while kernel in pointers:
            yield pointers.get(kernel + _KERNEL_FUNCTION)
            kernel += _KERNEL_BYTES


@functools.lru_cache(maxsize=64)
def own_functions(build: Build) -> frozenset[str]:
    """Returns the names of the functions that a proof could be expected to reach.

    These are the functions of the implementation's own sources, or all those of a prebuilt file. A
    linked library and the runtime of Rust or Go are left out, since they have many functions that
    no exponentiation needs.
    """
    if build.impl.builder and build.impl.builder.marker and not build.objects:
        return frozenset()
    own = {each.name for path in build.objects or [build.path] for each in _functions(path)}
    if go_symbols.has_glue(build.path):
        own &= go_symbols.adapter_symbols(build.path)
    others = set(_other_entries(elf.read(build.path)))
    linked = {each.name for each in _functions(build.path) if each.address not in others}
    return frozenset(own & linked) - _START_UP
