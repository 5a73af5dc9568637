"""The hooked build: an implementation compiled again with impls/lib/hook.h switched on."""

from dataclasses import replace
from pathlib import Path

from ctexp.harness.build import Build, Target, build
from ctexp.harness.errors import Misbehaved, UnsupportedSize
from ctexp.harness.files import ROOT
from ctexp.harness.manifest import Implementation
from ctexp.harness.toolchain import BuildFailed
from ctexp.leakage.sites import Place, StackEntry

_SOURCE = ROOT / "leakage" / "ops" / "hooked.c"


class _HookedImplementation(Implementation):
    def sources(self) -> list[Path]:
        return [*super().sources(), _SOURCE]


class _HookedTarget(Target):
    @property
    def library_flags(self) -> list[str]:
        # A call that became a jump would be blamed on its caller's caller.
        return [*super().library_flags, "-DCTEXP_OPS_HOOK=1", "-fno-optimize-sibling-calls"]


def hooked_build(plain: Build) -> Build:
    if plain.info.kernel is None:
        raise UnsupportedSize("The ops engine needs source code that is built on impls/lib.")
    target = replace(plain.target, impl=_HookedImplementation(**vars(plain.impl)))
    try:
        return build(_HookedTarget(**vars(target)))
    except BuildFailed as failure:
        raise Misbehaved(f"It does not build with the hook. {failure}") from None


def call_stack(hooked: Build, return_address: int) -> list[StackEntry]:
    """Returns the call before this address, then the functions that it was inlined into."""
    stack = Place(hooked.path, return_address - 1).stack
    return [replace(entry, place=None, function=entry.function or "modexp") for entry in stack]
