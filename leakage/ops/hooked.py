"""The hooked build: an implementation compiled again with impls/lib/hook.h switched on."""

from dataclasses import replace
from pathlib import Path

from ctexp.harness import host
from ctexp.harness.build import Build, Target, build
from ctexp.harness.errors import Misbehaved, UnsupportedSize
from ctexp.harness.files import ROOT
from ctexp.harness.manifest import Implementation
from ctexp.harness.toolchain import BuildFailed, run_tool
from ctexp.leakage.sites import StackEntry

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
    """The call before an address, then the functions that it was inlined into."""
    command = [host.require_tool("addr2line"), "-Cfie", str(hooked.path), hex(return_address - 1)]
    lines = run_tool(command, "addr2line").splitlines()
    stack = []
    for function, place in zip(lines[::2], lines[1::2], strict=True):
        file, _, line = place.partition(" (discriminator")[0].rpartition(":")
        known = line.isdigit() and int(line) > 0
        name = "modexp" if function == "??" else function
        stack.append(
            StackEntry(None, name, Path(file) if known else None, int(line) if known else None)
        )
    return stack
