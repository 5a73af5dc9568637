"""`ctexp package`, as one who installs its library, and as one whose code it must refuse."""

import hashlib
import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import exhaustive, x86_only

from ctexp.harness import cache, cross, elf, host
from ctexp.harness.build import LINK_FLAGS
from ctexp.harness.errors import InputError, Unavailable
from ctexp.harness.loading import load_results
from ctexp.harness.machine import MACHINE
from ctexp.harness.machine.aarch64 import AARCH64
from ctexp.leakage.prove import search
from ctexp.leakage.prove.scope import Axis
from ctexp.leakage.prove.survey import span
from ctexp.scripts.gating.codes import Status
from ctexp.scripts.packaging import command, contents, proving

LEAST = next(iter(MACHINE.targets))
RUNNABLE = [cpu for cpu, needs in MACHINE.targets.items() if needs <= host.cpu_features()]

# One limb, so that its proof over all sizes is quick. It has places for a fault.
TINY = """\
#include "ctexp_erase.h"
typedef ctexp_limb limb;
typedef struct {{ limb m, inverse, one, r_squared; }} context;
{top}
static limb hide(limb x) {{ __asm__("" : "+r"(x)); return x; }}
static limb reduce(limb x, limb m) {{ return x - m + (m & hide(-((x - m) >> 63))); }}
static limb mul(const context *c, limb a, limb b) {{
    unsigned __int128 t = (unsigned __int128)a * b;
    return reduce((t + (unsigned __int128)((limb)t * c->inverse) * c->m) >> 64, c->m);
}}
static size_t context_size(size_t bits) {{ return {sizes} ? sizeof(context) : 0; }}
static int set_up(context *c, const limb *modulus) {{
    limb m = c->m = *modulus, x = m, r = 1;
    for (int i = 0; i < 5; i++) x *= 2 - m * x;
    c->inverse = -x;
    for (int i = 0; i < 128; i++) {{
        r = reduce(2 * r, m);
        if (i == 63) c->one = r;
    }}
    c->r_squared = r;
    return 0;
}}
static int power(context *c, limb *result, const limb *base, const limb *exponent, size_t bits) {{
    limb r = c->one, b = mul(c, *base, c->r_squared);
    for (size_t i = bits; i-- > 0;) {{
        r = mul(c, r, r);
        r ^= (r ^ mul(c, r, b)) & hide(-(exponent[i / 64] >> i % 64 & 1));
    }}
    *result = mul(c, r, 1);
    {after}
    return 0;
}}
static int prepare(void *c, const limb *modulus, size_t bits) {{
    return CTEXP_CALL_AND_ERASE(512, set_up, c, modulus);
}}
static int modexp(void *c, limb *r, const limb *b, const limb *e, size_t bits) {{
    return CTEXP_CALL_AND_ERASE(512, power, c, r, b, e, bits);
}}
static void release(void *c) {{ {release} }}
const ctexp_impl ctexp_implementation = {{1, {lanes}, context_size, prepare, modexp, release}};
"""

# It calls from threads in a constructor that runs before a statically linked library's own.
USER = """\
#include <ctexp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
static int power(ctexp_limb *result, size_t bits, size_t exponent_bits) {
    const ctexp_impl *impl = &ctexp_implementation;
    _Alignas(64) char context[64] = {0};
    ctexp_limb modulus = (1ull << (bits - 1)) + 1, base = 3, exponent[2] = {100};
    int failed = impl->prepare(context, &modulus, bits) ||
                 impl->modexp(context, result, &base, exponent, exponent_bits);
    impl->release(context);
    return failed;
}
static ctexp_limb results[4];
static void *work(void *result) { power(result, 60, 7); return NULL; }
__attribute__((constructor(101))) static void early(void) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, work, &results[i]);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
}
int main(int argc, char **argv) {
    if (argc == 3) return power(results, atoi(argv[1]), atoi(argv[2]));
    printf("%s %zu", ctexp_package_target() ?: "none", ctexp_implementation.context_size(60));
    for (int i = 0; i < 4; i++) printf(" %llu", (unsigned long long)results[i]);
}
"""
RIGHT = ["32", *[str(pow(3, 100, 2**59 + 1))] * 4]
BRANCH = 'if (*{} & 4) __asm__ volatile("nop");'


def tiny(parent, manifest="", name="tiny", **parts):
    defaults = {"top": "", "after": "", "lanes": "1", "sizes": "bits >= 58 && bits <= 63"}
    defaults["release"] = "ctexp_erase(c, sizeof(context));"
    (folder := parent / name).mkdir(exist_ok=True)
    (folder / "impl.c").write_text(TINY.format(**defaults | parts))
    (folder / "impl.toml").write_text(f"max_exponent_bits = 70\n{manifest}")
    return folder


def pack(impl, cpus=(LEAST,), unsafe=False, out="out"):
    out, report = impl.parent / out, impl.parent / "report"
    return command.package(str(impl), cpus, out, report, unsafe, "ctexp package"), out


def record_of(out):
    return json.loads((out / contents.RECORD).read_text())


def files_in(out):
    return {str(f.relative_to(out)): f.read_bytes() for f in out.rglob("*") if f.is_file()}


def program(out, static=False, compiler=("gcc",)):
    """As the manual says to build one."""
    asked = ["pkg-config", "--cflags", "--libs", *["--static"] * static, "ctexp"]
    flags = subprocess.check_output(
        asked, env={**os.environ, "PKG_CONFIG_PATH": f"{out}/lib/pkgconfig"}
    )
    linking = "-static" if static else f"-Wl,-rpath,{out}/lib"
    path = out.with_name(f"{out.name}-{'static' if static else 'shared'}")
    arguments = ["-xc", "-", "-o", path, *shlex.split(flags.decode()), linking, "-pthread"]
    subprocess.run([*compiler, *arguments], input=USER, text=True, check=True)
    return path


def output_of(*command, **variables):
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, check=True)
    return done.stdout.decode().split()


def accepts(user, bits, exponent_bits):
    return subprocess.run([user, str(bits), str(exponent_bits)]).returncode == 0


@pytest.fixture(scope="module")
def for_all_cpus(tmp_path_factory):
    """It has been moved since it was made."""
    _, out = pack(tiny(tmp_path_factory.mktemp("all")), cpus=(), unsafe=True)
    return out.rename(out.with_name("moved"))


@pytest.fixture(scope="module")
def user(for_all_cpus):
    return program(for_all_cpus)


@pytest.fixture(scope="module")
def proved(tmp_path_factory):
    status, out = pack(tiny(tmp_path_factory.mktemp("proved")))
    assert status == Status.HOLDS
    return out


@pytest.fixture
def qemu():
    return cross.static_qemu(MACHINE) or pytest.skip("qemu-user is missing")


def test_a_program_gets_the_best_build_however_it_is_linked(for_all_cpus, user):
    assert output_of(user) == [RUNNABLE[-1], *RIGHT]
    assert output_of(program(for_all_cpus, static=True)) == [RUNNABLE[-1], *RIGHT]


def test_a_variable_limits_the_choice(user):
    for cpu in MACHINE.targets:
        assert output_of(user, CTEXP_TARGET=cpu)[0] == (cpu if cpu in RUNNABLE else RUNNABLE[-1])
    assert output_of(user, CTEXP_TARGET="misspelt") == ["none", *"00000"]


@x86_only
@pytest.mark.parametrize(
    ("cpu", "expected"),
    [
        ("qemu64", "x86-64"),
        ("Haswell", "x86-64"),
        ("Broadwell", "x86-64-adx"),
        ("Broadwell,-xsave", "x86-64"),  # The system does not save the registers of AVX.
        ("Broadwell,-fma", "x86-64"),
        ("Broadwell,level=4", "x86-64"),  # A firmware option hides the later leaves.
    ],
)
def test_the_choice_on_other_cpus(user, qemu, cpu, expected):
    assert output_of(qemu, "-cpu", cpu, user) == [expected, *RIGHT]


@x86_only
def test_a_cpu_without_a_build_gets_a_clean_failure(tmp_path, qemu, capfd):
    avx2 = '__asm__ volatile("vpaddq %%ymm0, %%ymm0, %%ymm0" ::: "xmm0");'
    impl = tiny(tmp_path, after=avx2)
    _, out = pack(impl, cpus=(), unsafe=True)
    assert "no build of tiny for x86-64. The code has the instruction" in capfd.readouterr().err
    assert output_of(qemu, "-cpu", "Nehalem", program(out)) == ["none", *"00000"]
    with pytest.raises(InputError, match=r"has the instruction `vpaddq.* which x86-64 lacks"):
        pack(impl, unsafe=True)


def test_an_unsafe_package_says_so_everywhere(for_all_cpus):
    files = files_in(for_all_cpus)
    assert not [name for name in contents.NAMES if b"UNSAFE" not in files[name]]
    assert "proved" not in record_of(for_all_cpus)


def test_what_ships_is_what_was_proved(proved, tmp_path):
    files, record = files_in(proved), record_of(proved)
    hashes = {name: hashlib.sha256(files[name]).hexdigest() for name in contents.NAMES[:-1]}
    assert record["sha256"] == hashes
    cells = [c for c in load_results(proved.parent / "report").cells if c.verdict != "skipped"]
    assert {cell.build.sha256 for cell in cells} == {hashes[contents.LIBRARY]}
    assert {c.secret for c in cells if c.bits is None} == {None, "exponent", "base", "modulus"}
    assert (record["accepted_bits"], record["max_exponent_bits"]) == ("58 to 63", 70)
    private = [
        b"UNSAFE",
        *map(os.fsencode, (proved.parent, cache.folder(), Path(command.__file__).parents[2])),
    ]
    assert not [(name, text) for name in files for text in private if text in files[name]]

    # The archive has all that the shared object was linked from.
    member = ["-Wl,--whole-archive", proved / contents.ARCHIVE, "-Wl,--no-whole-archive"]
    flags = [flag.replace(",--exclude-libs,ALL", "") for flag in LINK_FLAGS]
    flags.append("-Wl,-soname,libctexp.so,--as-needed")
    subprocess.run(["gcc", *flags, *member, "-o", tmp_path / "again.so"], check=True)
    again, shipped = elf.read(tmp_path / "again.so"), elf.read(proved / contents.LIBRARY)
    assert (again.code(), again.data()) == (shipped.code(), shipped.data())


def test_the_library_refuses_what_was_not_proved(proved):
    user = program(proved)
    assert accepts(user, 63, 70)
    assert not any(accepts(user, *each) for each in [(64, 7), (63, 71), (63, 0)])


@pytest.mark.parametrize(
    ("parts", "status", "message"),
    [
        # The manifest has no claim for the base, and accepts this very branch.
        ({"after": BRANCH.format("base")}, Status.BROKEN, "impl.c:"),
        exhaustive({"after": "*result ^= bits == 17;"}, Status.BROKEN, "wrong"),
        exhaustive({"release": ""}, Status.BROKEN, "residue"),
        exhaustive(
            {"after": "static volatile int busy; busy = 1; busy = 0;"}, Status.BROKEN, "(busy)"
        ),
        exhaustive(
            {"top": "int getppid(void);", "after": "getppid();"}, Status.NO_ANSWER, "no proof"
        ),
        exhaustive(
            {"top": "#include <stdlib.h>", "after": f'if (getenv("FAST")) {BRANCH.format("base")}'},
            Status.NO_ANSWER,
            "C library's getenv,",
        ),
        exhaustive(
            {"top": "#include <stdlib.h>\n#pragma weak lrand48", "after": "lrand48();"},
            Status.NO_ANSWER,
            "C library's lrand48,",
        ),
    ],
)
def test_a_refusal_leaves_nothing_behind(tmp_path, capfd, parts, status, message):
    accepted = '[[accept]]\nfunction = "power"\nreason = "Reviewed."\n'
    assert pack(tiny(tmp_path, accepted, **parts)) == (status, tmp_path / "out")
    printed = capfd.readouterr().out
    assert message in printed and "tiny cannot be packaged" in printed
    assert "ctexp debug" not in printed  # It could not build the library again.
    assert not (tmp_path / "out").exists()


def test_a_variable_is_not_taken_for_a_constant_by_its_name(tmp_path):
    """GCC puts it into .data.rel.rows, and constants into .data.rel.ro."""
    text = "extern int far; int *rows = &far; int *const fixed = &far;"
    command = ["gcc", "-xc", "-", "-c", "-fPIC", "-fdata-sections", "-o", tmp_path / "a.o"]
    subprocess.run(command, input=text, text=True, check=True)
    assert elf.read(tmp_path / "a.o").variables() == ["rows"]


@x86_only
@pytest.mark.exhaustive
@pytest.mark.parametrize("fault", [BRANCH.format("exponent"), "*result ^= bits == 17;"])
@pytest.mark.parametrize("where", ["!CTEXP_KERNEL_ADX", "CTEXP_KERNEL_IFMA"])
def test_a_fault_in_one_build_is_found_whatever_this_cpu_takes(tmp_path, where, fault):
    impl = tiny(tmp_path, after=f"\n#if {where}\n{fault}\n#endif\n")
    assert pack(impl, cpus=())[0] == Status.BROKEN
    failed = {c.target for c in load_results(tmp_path / "report").cells if c.breaks_claim}
    assert failed == {"x86-64-ifma" if "IFMA" in where else "x86-64"}


@x86_only
@pytest.mark.exhaustive
def test_a_build_is_proved_on_a_richer_cpu_that_may_take_it(tmp_path):
    """There memcpy uses registers that a build without AVX does not clear."""
    copy = "limb kept[1]; volatile size_t size = 8; memcpy(kept, base, size); hide((limb)kept);"
    keep = '__asm__ volatile("" :: "r"(kept) : "memory");'
    assert pack(tiny(tmp_path, after=copy + keep))[0] == Status.BROKEN
    failed = {c.target for c in load_results(tmp_path / "report").cells if c.breaks_claim}
    assert failed == {"x86-64-adx", "x86-64-ifma"}


@x86_only
@pytest.mark.exhaustive
def test_a_build_is_proved_on_a_cpu_between_its_own_and_the_richest(tmp_path):
    asks = "unsigned w[4]; __cpuid_count(7, 0, w[0], w[1], w[2], w[3]);"
    assert pack(tiny(tmp_path, top="#include <cpuid.h>", after=asks))[0] == Status.HOLDS
    fault = f"if ((w[1] & (bit_ADX | bit_AVX512F)) == bit_ADX) {BRANCH.format('exponent')}"
    assert pack(tiny(tmp_path, top="#include <cpuid.h>", after=asks + fault))[0] == Status.BROKEN
    failed = {c.target for c in load_results(tmp_path / "report").cells if c.breaks_claim}
    assert failed == {"x86-64-adx"}


@x86_only
@pytest.mark.exhaustive
def test_a_build_that_cannot_run_here_is_interpreted_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(proving, "can_run", lambda target: target.cpu == LEAST)
    impl = tiny(tmp_path, sizes="bits >= 58 && bits <= 63 + !!CTEXP_KERNEL_IFMA", top=NO_IFMA)
    with pytest.raises(Unavailable, match="runs none of the builds"):
        pack(impl, cpus=["x86-64-ifma"])
    status, out = pack(impl, cpus=[LEAST, "x86-64-ifma"])
    record = record_of(out)
    assert (status, record["accepted_bits"]) == (Status.HOLDS, "58 to 63")
    assert "never run on a CPU" in record["builds"]["x86-64-ifma"]["results"]
    assert "never" not in record["builds"][LEAST]["results"]


NO_IFMA = "#ifndef CTEXP_KERNEL_IFMA\n#define CTEXP_KERNEL_IFMA 0\n#endif"


@pytest.mark.exhaustive
@pytest.mark.parametrize("first_left", [61, 2])
def test_what_the_proof_leaves_out_is_not_shipped(tmp_path, monkeypatch, first_left):
    def run_out_of_budget(self, *arguments):
        usual(self, *arguments)
        self.survey.left[Axis.SIZE] |= span(first_left, 100)
        self.survey.left[Axis.LENGTH] |= span(69, 100)
        self.survey.readings[1:] = []

    usual = search.Search.run
    monkeypatch.setattr(search.Search, "run", run_out_of_budget)
    monkeypatch.setattr(command, "_ROUNDS", 1 if first_left == 2 else 4)
    status, out = pack(tiny(tmp_path))
    if first_left == 2:
        assert (status, out.exists()) == (Status.NO_ANSWER, False)
        return
    user = program(out)
    assert accepts(user, 60, 68)
    assert not accepts(user, 61, 68) and not accepts(user, 60, 69)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cpus": ["native"]}, "cannot be native"),
        ({"cpus": ["x86-64", "aarch64"]}, "one architecture"),
        ({"cpus": ["x86-46"]}, "Did you mean x86-64"),
        ({"manifest": 'libs = ["gmp"]'}, r"library that it links \(gmp\)"),
        ({"manifest": '[build]\ncommand = ["make"]\noutput = "a.so"'}, "a build of its own"),
        ({"top": '__attribute__((constructor)) void f(void) { __asm__("nop"); }'}, "constructor"),
        pytest.param(
            {"top": NO_IFMA, "lanes": "1 + CTEXP_KERNEL_IFMA"}, "2 on x86-64-ifma", marks=x86_only
        ),
    ],
)
def test_what_cannot_be_packaged_is_told_why(tmp_path, arguments, message):
    cpus = arguments.pop("cpus", ())
    with pytest.raises(InputError, match=message):
        pack(tiny(tmp_path, **arguments), cpus, unsafe=True)
    assert not (tmp_path / "out").exists()


@x86_only
@pytest.mark.exhaustive
def test_each_build_keeps_its_own_copy_of_a_template(tmp_path):
    impl = tiny(tmp_path, top="int limit(void);", sizes="bits >= 58 && bits <= limit()")
    (impl / "limit.cpp").write_text(
        "template <int N> struct T {\n"
        "    static inline const int table[2] = {N, N};\n"
        "    __attribute__((noipa)) static int get(int i) { return table[i]; }\n"
        "};\n"
        'extern "C" int limit() { return T<63>::get(0); }\n'
    )
    _, out = pack(impl, cpus=(), unsafe=True)
    symbols = elf.read(out / contents.LIBRARY).symbols
    assert len({it.address for it in symbols if "3get" in it.name}) == len(MACHINE.targets)


def test_the_command_line(for_all_cpus, ctexp, tmp_path):
    impl = for_all_cpus.with_name("tiny")
    done = ctexp("package", impl, "--out", "pkg", "--target", LEAST, "--unsafe")
    assert (done.status, list(record_of(tmp_path / "pkg")["builds"])) == (0, [LEAST])
    assert "UNSAFE" in done.stdout


def test_without_openssl_there_is_no_provider(for_all_cpus, tmp_path, monkeypatch, capfd):
    def missing(*_):
        raise Unavailable("The header is missing.")

    monkeypatch.setattr(contents, "build_provider", missing)
    out = shutil.copytree(for_all_cpus, tmp_path / "out")
    assert pack(for_all_cpus.with_name("tiny"), unsafe=True, out=out)[0] == Status.HOLDS
    assert "no OpenSSL provider. The header is missing." in capfd.readouterr().err
    assert not (out / contents.PROVIDER).exists()  # The earlier one held other code.


def test_only_its_own_files_are_replaced(for_all_cpus, tmp_path):
    impl, out = for_all_cpus.with_name("tiny"), shutil.copytree(for_all_cpus, tmp_path / "out")
    (out / "lib" / "libmine.so").write_text("mine")
    pack(impl, unsafe=True, out=out)
    assert list(record_of(out)["builds"]) == [LEAST]
    (out / contents.HEADER).write_text("edited")
    before = files_in(out)
    with pytest.raises(InputError, match="is not as ctexp wrote it"):
        pack(impl, cpus=(), unsafe=True, out=out)
    assert files_in(out) == before and before["lib/libmine.so"] == b"mine"


@x86_only
@pytest.mark.exhaustive
def test_a_package_for_arm(tmp_path, arm_root):
    status, out = pack(tiny(tmp_path), cpus=["aarch64"])
    assert status == Status.HOLDS
    assert "under qemu" in record_of(out)["builds"]["aarch64"]["results"]
    user = program(out, compiler=cross.compiler(AARCH64, "gcc"))
    assert output_of(*cross.emulator(AARCH64), user) == ["aarch64", *RIGHT]


@pytest.mark.exhaustive
def test_fastest_x2_ships(tmp_path):
    out = tmp_path / "out"
    assert command.package("fastest-x2", [], out, tmp_path / "report", False, "") == Status.HOLDS
    assert list(record_of(out)["builds"]) == list(MACHINE.targets)
    assert record_of(out)["accepted_bits"].startswith("2 to ")
    module = ["-provider-path", out / "lib/ossl-modules", "-provider", "ctexp"]
    assert "fastest-x2" in output_of("openssl", "list", "-providers", "-verbose", *module)
