"""A finding names the line that its maintainer can change, and the worst comes first."""

import subprocess

import pytest

from ctexp.harness.findings import Frame
from ctexp.harness.frames import is_toolchains
from ctexp.harness.manifest import Accept, Manifest
from ctexp.leakage.accepting import acceptance
from ctexp.leakage.blame import plain_name
from ctexp.leakage.ctgrind.engine import ctgrind
from ctexp.leakage.prove.engine import prove
from ctexp.leakage.sites import Place, StackEntry, finding_at
from ctexp.leakage.trace.engine import Flips, trace

ENGINES = {"prove": prove, "ctgrind": ctgrind, "trace": lambda *asked: trace(*asked, Flips(8, 0))}


@pytest.mark.parametrize(
    ("function", "file", "theirs"),
    [
        ("memcpy", None, True),
        ("memcpy", "/usr/include/x86_64-linux-gnu/bits/string_fortified.h", True),
        ("memcpy", "/home/me/small_libc.c", False),
        ("memcpy_secure", None, False),
        ("__udivti3", None, True),
        ("std::equal<int*>", "/usr/include/c++/12/bits/stl_algobase.h", True),
        ("read", "/home/me/include/mine/limbs.h", False),
        ("core::cmp::max", "/rustc/59807616e/library/core/src/cmp.rs", True),
        ("select", "/home/me/include/mine/bits/select.h", False),
        ("core::cmp::max", "/usr/src/rustc-1.85.0/library/core/src/cmp.rs", True),
        ("core::cmp::max", None, True),
        ("<mine::Uint as core::cmp::Ord>::cmp", None, False),
        ("runtime.memmove", "/usr/lib/go/src/runtime/memmove_amd64.s", True),
        ("math/big.nat.expNN", "/usr/lib/go/src/math/big/nat.go", False),
        ("example.org/lib/internal/nat.Exp", "/home/me/lib/internal/nat/exp.go", False),
    ],
)
def test_whose_frame_it_is(function, file, theirs):
    assert is_toolchains(Frame(function=function, file=file)) == theirs


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("f.constprop.0.isra.0", "f"),
        ("f.lto_priv.2.cold", "f"),
        ("ns::f [clone .part.0]", "ns::f"),
        ("monty::reduce::h0123456789abcdef", "monty::reduce"),
        ("math/big.nat.expNN", "math/big.nat.expNN"),
        ("math/big.addVV.abi0", "math/big.addVV"),
    ],
)
def test_a_name_is_the_same_in_every_build(symbol, name):
    assert plain_name(symbol) == name


def test_an_entry_written_for_the_first_release_still_matches(tmp_path):
    stack = [StackEntry(None, "memcmp", None, None), StackEntry(None, "mine", tmp_path / "a.c", 3)]
    found = finding_at("branch", stack, tmp_path / "driver")
    assert (found.function, [frame.function for frame in found.stack]) == (
        "mine",
        ["memcmp", "mine"],
    )
    manifest = Manifest(accept=[Accept(function="memcmp", reason="Public.")])
    assert acceptance(manifest, "exponent", found)


CPP = """
#include <algorithm>
namespace big {
__attribute__((noinline)) long first_zero(const unsigned long *limbs, long n) {
    return std::find(limbs, limbs + n, 0) - limbs;
}
}
extern "C" long find(const unsigned long *limbs, long n) { return big::first_zero(limbs, n) + 1; }
"""


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["prove", "ctgrind"])
def test_cpp_is_demangled_and_its_library_is_not_blamed(plant, engine):
    planted = plant(top="long find(const limb *, long);", before="sink = find(exponent, 1);")
    (planted.folder / "big.cc").write_text(CPP)
    cell = ENGINES[engine](*planted.ask(engine, 64, "exponent")).cell
    assert {(found.function, found.line) for found in cell.findings} == {("big::first_zero", 5)}
    assert "std::" in cell.findings[0].stack[1].function


@pytest.mark.slow
@pytest.mark.parametrize("mangling", [[], ["-Csymbol-mangling-version=v0"]])
def test_rust_is_demangled(tmp_path, mangling):
    (tmp_path / "big.rs").write_text("#[inline(never)] pub fn reduce(x: u64) -> u64 { x % 7 }")
    command = ["rustc", "-O", "--crate-type=lib", "--emit=obj", *mangling, "big.rs"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert Place(tmp_path / "big.o", 0).label().startswith("big::reduce")
    assert (
        StackEntry(Place(tmp_path / "big.o", 0), None, None, None).frame().function == "big::reduce"
    )


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_a_branch_on_every_bit_comes_before_a_trimmed_length(plant, engine):
    planted = plant(
        before="if (!exponent[0]) table[1]++;",
        after="for (size_t i = 0; i < exponent_bits; i++) if (limbs_bit(exponent, i)) sink++;",
    )
    cell = ENGINES[engine](*planted.ask(engine, 64, "exponent")).cell
    lines = list(dict.fromkeys(found.line for found in cell.findings))
    assert lines == [planted.line_of("sink++"), planted.line_of("table[1]++")]
