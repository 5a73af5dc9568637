"""--target aarch64 from an x86-64 host, with the real cross compiler, root and qemu-user."""

import shutil

import pytest
from conftest import x86_only

from ctexp.harness import inputs, timer
from ctexp.harness.build import Target, build
from ctexp.harness.check.engine import check
from ctexp.harness.elf import machine_of
from ctexp.harness.engine import Question, answer_safely
from ctexp.harness.errors import InputError, NotInstalled, Unavailable
from ctexp.harness.machine.aarch64 import AARCH64
from ctexp.harness.manifest import load
from ctexp.scripts.setup import starting

pytestmark = [pytest.mark.exhaustive, x86_only, pytest.mark.usefixtures("arm_root")]

ABI = '#include "ctexp.h"\nconst ctexp_impl ctexp_implementation = {1, 1};\n'


def checked(built, bits=128):
    asked = Question(built.target, "check", bits, None, 1), built
    return answer_safely(*asked, lambda: check(*asked, inputs.suites(bits, 1)[:2], [])).cell


def for_arm(folder, cc="gcc"):
    return build(Target(load(folder)[0], cc, cpu="aarch64"))


@pytest.mark.parametrize("cc", ["gcc", "gcc-12", "clang-14", "clang-19"])
def test_each_compiler_has_a_cross_twin(plant, cc):
    if not shutil.which(cc):
        pytest.skip(f"{cc} is not installed")
    built = for_arm(plant().folder, cc)
    assert machine_of(built.path) is AARCH64
    assert (built.info.cc, built.info.architecture) == (cc, "aarch64")
    assert ("clang" in built.info.cc_version) == ("clang" in cc)
    assert checked(built).verdict == "pass"


def after_return(instructions):
    """Wraps modexp in assembly, so that no compiler restores what the instructions change."""
    code = f"outer: stp x30, xzr, [sp, -16]!; bl inner; ldp x30, xzr, [sp], 16; {instructions}; ret"
    return (
        f'__asm__(".text; {code}");\n'
        'extern __attribute__((visibility("hidden"))) __typeof__(modexp) outer;\n'
        "int inner(void *c, limb *r, const limb *b, const limb *e, size_t n) "
        "{ return modexp(c, r, b, e, n); }\n"
        "const ctexp_impl ctexp_implementation = {1, 1, context_size, prepare, outer};\n"
    )


@pytest.mark.parametrize(
    ("instructions", "message"),
    [
        *((f"mov x{n}, 0", "did not preserve") for n in range(19, 30)),
        *((f"movi d{n}, 0", "did not preserve") for n in range(8, 16)),
        ("mov w19, w19", "did not preserve"),
        ("mov x1, 0xC00000; msr fpcr, x1", "FPCR"),
        ("mov x18, 0; movi d7, 0; movi d16, 0; mov v8.d[1], xzr", "No wrong result"),
    ],
)
def test_sentinels_follow_aapcs64(plant, instructions, message):
    source = plant().folder / "impl.c"
    text = source.read_text().partition("const ctexp_impl")[0]
    source.write_text(text + after_return(instructions))
    assert message in checked(for_arm(source.parent)).reason


@pytest.mark.parametrize(
    ("code", "verdict", "message"),
    [
        ("if (base[0] == 1) result[0] ^= 1;", "wrong", "is wrong"),
        ("result[n] = 0;", "wrong", "wrote past the end of the result"),
        ("sink = base[n];", "wrong", "read past the end of the base"),
        ("sink = ((volatile int *)base)[2 * n];", "wrong", "read past"),
        ('__asm__("str q0, [%0]" : : "r"(result + n));', "wrong", "wrote past"),
        ('__asm__("ldr q0, [%0]" : : "r"(base + n) : "v0");', "wrong", "read past"),
        ('__asm__("stp xzr, xzr, [%0]" : : "r"(base));', "wrong", "wrote to the base"),
        ("*(volatile int *)0 = 1;", "error", "SIGSEGV"),
        ('__asm__(".inst 0x04A0E3E9" : : : "x9");', "error", "SIGILL"),  # SVE's cntw
    ],
)
def test_a_fault_is_named_as_on_the_host(plant, code, verdict, message):
    cell = checked(for_arm(plant(after=code).folder))
    assert cell.verdict == verdict
    assert message in cell.reason


def test_libraries_are_the_roots_and_never_the_hosts(plant, arm_root):
    calling = {"top": "#include <gmp.h>", "before": "sink = (limb)gmp_version[0];"}
    built = for_arm(plant(manifest='libs = ["gmp"]', **calling).folder)
    paths = {each.name: each.path for each in built.info.libraries}
    assert {"libc", "libgmp"} <= paths.keys()
    assert all(path.startswith(str(arm_root)) for path in paths.values())
    assert checked(built).verdict == "pass"
    with pytest.raises(NotInstalled, match="CTEXP_ROOT_PACKAGES=libzydis-dev"):
        for_arm(plant(manifest='libs = ["Zydis"]\npackage = "libzydis-dev"').folder)


@pytest.mark.parametrize(("language", "tool"), [("c", "cmake"), ("go", "go")])
def test_a_starter_project_is_cross_compiled(tmp_path, language, tool):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    starting.write(tmp_path / "project", language)
    built = for_arm(tmp_path / "project")
    assert machine_of(built.path) is AARCH64
    assert checked(built, 65).verdict == "pass"


def test_a_command_is_cross_compiled_only_if_it_obeys_cc(tmp_path):
    def with_command(script):
        (tmp_path / "impl.toml").write_text(
            f'[build]\ncommand = ["sh", "-c", "{script} -shared impl.c -o x.so"]\noutput = "x.so"'
        )
        return tmp_path

    (tmp_path / "impl.c").write_text(ABI)
    with pytest.raises(Unavailable, match="is built for x86-64, not AArch64"):
        for_arm(with_command("cc"))
    assert machine_of(for_arm(with_command("$CC")).path) is AARCH64
    (tmp_path / "x.so").unlink()
    for_arm(with_command("test -e x.so || ${CC:-cc}"))
    with pytest.raises(InputError, match="Have it build afresh"):
        build(Target(load(tmp_path)[0], "gcc"))


def test_the_virtual_counter_stands_in_for_cycles():
    """qemu-user has no perf events, and a counter of 62.5 MHz or 1 GHz."""
    chosen = timer.choose(AARCH64, None)
    assert (chosen.unit, chosen.source) == ("nanoseconds", "counter")
    assert 1 <= chosen.step < 100_000
    with pytest.raises(InputError, match="asks for cycles"):
        timer.choose(AARCH64, "cycles")


def test_one_gate_and_one_bundle_hold_both_targets(ctexp, plant):
    planted = plant(manifest='[claims]\nexponent = "none"')
    asked = ["eval", planted, "--target", "native,aarch64", "--bits", "65", "--profile", "quick"]
    asked += ["--engines", "check"]
    assert ctexp(*asked, "--out", "old").status == 0
    assert ctexp("bundle", "old", "--out", "run.zip").status == 0
    repeated = ctexp("reproduce", "run.zip", "--out", "again", "--yes")
    assert repeated.status == 0
    assert "qemu" not in repeated.stdout

    fault = "\n#ifdef __aarch64__\nresult[0] ^= 1;\n#endif\n"
    plant(manifest='[claims]\nexponent = "none"', after=fault)
    run = ctexp(*asked, "--baseline", "old")
    assert (run.status, run.results["gate"]["compared"]) == (1, 2)
    (wrong,) = run.cells(verdict="wrong")
    assert "--target aarch64" in wrong["again"]
    assert "qemu-aarch64" in run.results["host"]["tools"]


def test_rsa_is_checked_and_nothing_is_timed(ctexp):
    run = ctexp("eval", "openssl", "--target", "aarch64", "--bits", "512", "--engines", "rsa,bench")
    (rsa,), (bench,) = run.cells(engine="rsa"), run.cells(engine="bench")
    assert (run.status, rsa["verdict"], bench["verdict"]) == (3, "pass", "skipped")
    assert rsa["cases"] > 10
    assert "ticks" not in rsa
    assert "Emulated code cannot be timed" in bench["reason"]
