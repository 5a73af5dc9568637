"""The engine `prove` on planted code: its attempts, its targets and the checks on it."""

import dataclasses
import shutil

import pytest
from conftest import REPOSITORY, x86_only
from typer.testing import CliRunner

from ctexp.harness import host, plugins
from ctexp.harness.build import Target, build
from ctexp.harness.loading import load_results
from ctexp.harness.machine.x86_64 import X86_64
from ctexp.leakage.prove import engine, reading
from ctexp.scripts.commands.main import app
from ctexp.scripts.running import catalogue


def test_a_target_chooses_the_kernels_and_what_march_native_means(plant):
    guard = "#if defined(__AVX2__) != WANTED\n#error\n#endif"
    for cpu, wanted, kernel in (("x86-64", 0, "portable"), ("x86-64-adx", 1, "adx")):
        planted = plant(top=guard, manifest=f'cflags = ["-march=native", "-DWANTED={wanted}"]')
        (impl,) = catalogue.resolve([str(planted.folder)])
        info = build(Target(impl, "gcc", cpu=cpu)).info
        assert (info.target, info.kernel) == (cpu, kernel)


@pytest.fixture
def evaluate(monkeypatch, tmp_path):
    """Runs `ctexp eval` in this process, and returns its status, its output and its cells."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        words = ["eval", *map(str, arguments), "--secrets", "exponent"]
        done = CliRunner().invoke(app, words, catch_exceptions=False)
        return done.exit_code, done.stdout, load_results(tmp_path / "results/latest").cells

    return run


@pytest.fixture
def only_deterministic(monkeypatch):
    """Makes a run without --engines quick, by leaving the others out of the list."""
    kept = [m for m in plugins.ENGINE_MODULES if m.split(".")[2] in ("check", "prove", "trace")]
    monkeypatch.setattr(plugins, "ENGINE_MODULES", kept)


@pytest.mark.slow
def test_a_leak_from_2048_bits_fails_the_quick_profile(evaluate, plant, only_deterministic):
    leak = "if (n >= 32) sink = table[exponent[0] & 2048];"
    planted = plant(after=leak, size="bits <= 4096 ? sizeof(abi_context) : 0")
    status, _, cells = evaluate(planted.folder, "--profile", "quick")
    broken = [cell for cell in cells if cell.breaks_claim]
    assert (status, [cell.bits for cell in broken]) == (1, [2048, 3072, 4096, None])
    assert [(f.kind, f.line) for f in broken[0].findings] == [("page", planted.line_of(leak))]


@pytest.mark.slow
@pytest.mark.parametrize(("leak", "status"), [("", 0), ("if (n > 2 && *exponent & 1) sink++;", 1)])
def test_where_there_is_no_proof_the_tests_take_that_size(
    evaluate, plant, only_deterministic, monkeypatch, leak, status
):
    monkeypatch.setattr(plugins, "_named_after", lambda name, modules: modules)
    for name, sizes in (("prove", (128, 192)), ("trace", (128,))):
        declared = plugins.engine(name)
        smaller = dataclasses.replace(declared, sizes=type(declared.sizes).always(sizes))
        monkeypatch.setitem(plugins._declared(tuple(plugins.ENGINE_MODULES)), name, smaller)
    planted = plant(before="getppid();", after=leak, size="bits <= 192 ? sizeof(abi_context) : 0")
    got, _, cells = evaluate(planted.folder, "--profile", "quick")
    assert got == status
    assert [cell.bits for cell in cells if cell.engine == "trace"] == [128, 192]
    unproved = next(cell for cell in cells if cell.engine == "prove")
    assert (unproved.verdict, unproved.proof.obstacle.cause) == ("inconclusive", "system-call")
    assert "impl.c:" in unproved.reason


@pytest.mark.exhaustive
@x86_only
def test_a_missing_proof_names_the_place_the_cause_and_the_remedy(evaluate, plant):
    planted = plant(before='{ _Alignas(16) char s[512]; __asm__ volatile("fxsave %0" : "=m"(s)); }')
    status, _, (cell,) = evaluate(planted.folder, "--engines", "prove", "--bits", "64")
    assert (status, cell.proof.obstacle.cause) == (3, "unknown-instruction")
    assert "no rule for an instruction in one_lane (planted/impl.c:" in cell.reason
    assert cell.reason.endswith("To get a proof, build without that instruction.")


@pytest.mark.slow
def test_a_prover_that_misses_its_control_gives_no_verdict(evaluate, plant, monkeypatch):
    monkeypatch.setattr(engine, "_control_passes", lambda _: False)
    status, _, cells = evaluate(plant().folder, "--engines", "prove", "--bits", "64")
    assert (status, [cell.verdict for cell in cells]) == (3, ["error"])


@pytest.mark.slow
def test_a_prover_that_is_blind_is_refuted_by_trace(evaluate, plant, monkeypatch):
    real = reading.Attempts.outcome
    blind = lambda *arguments: dataclasses.replace(real(*arguments), sites=())  # noqa: E731
    monkeypatch.setattr(reading.Attempts, "outcome", blind)
    planted = plant(after="sink = table[exponent[0] & 64];", manifest='claims.exponent = "none"')
    status, printed, _ = evaluate(planted.folder, "--engines", "prove,trace", "--bits", "128")
    assert (status, "This is a bug in ctexp: prove proved planted" in printed) == (3, True)


@pytest.mark.slow
def test_a_branch_on_one_secret_is_not_blamed_on_another(ctexp):
    """At this size the attempt with every operand unknown does not settle the blame."""
    run = ctexp(
        "eval", "ladder-branching", "two-step-folding", "--engines", "prove", "--bits", "4031"
    )
    assert run.status == 0, run.stdout
    cells = run.cells(impl="ladder-branching", engine="prove")
    assert [cell["verdict"] for cell in cells] == ["leak", "pass", "pass"]
    assert "partly proved" in run.stdout


@pytest.mark.slow
def test_a_leak_for_rare_operands_is_not_proved_away(evaluate, plant):
    rare = "if (((base[0] ^ 7777777) | (exponent[0] ^ 5)) == 0) getppid();"
    options = "--engines", "prove", "--bits", "128", "--secrets", "exponent"
    status, _, (cell,) = evaluate(plant(before=rare).folder, *options)
    assert (status, cell.verdict) == (1, "leak")
    status, _, (cell,) = evaluate(plant(before=rare, manifest="").folder, *options)
    assert (status, cell.verdict, cell.proof.complete) == (3, "inconclusive", False)


@pytest.mark.slow
def test_a_leak_for_a_cpu_that_glibc_tells_of_fails_the_run(evaluate, plant):
    leak = "if (!CPU_FEATURE_ACTIVE(SSE3)) sink = table[exponent[0] & 64];"
    options = [plant(top="#include <sys/platform/x86.h>", after=leak).folder, "--engines", "prove"]
    options += ["--bits", "128", "--secrets", "exponent"]
    status, _, (cell,) = evaluate(*options)
    assert (status, cell.findings[0].seen_at.target) == (1, "x86-64")


READS_CPUINFO = """__attribute__((constructor)) static void detect(void) {
    fclose(fopen("/proc/cpuinfo", "r"));
}"""


@pytest.mark.slow
@x86_only
def test_code_that_cannot_be_shown_another_cpu_leaves_its_claim_open(evaluate, plant):
    options = [plant(top=READS_CPUINFO).folder, "--bits", "128", "--secrets", "exponent"]
    status, printed, (cell,) = evaluate(*options, "--engines", "prove")
    assert (status, cell.suspect, cell.proof.obstacle.function) == (3, True, "detect")
    assert "--target native" in cell.next_step.command and "impl.c:" in printed
    status, printed, _ = evaluate(*options, "--engines", "prove", "--target", "native")
    assert (status, "but not for other CPUs" in printed) == (0, True)


# As in Botan's division: one of two numbers grows if a carry is set, which it never is.
GROWS = """#include <stdlib.h>
__attribute__((noipa)) static void grow(int carry, char **block, size_t *size) {
    if (carry) { free(*block); *block = calloc(*size = 32, 1); }
}"""
USES_ITS_SIZE = """
    volatile ctexp_limb once = base[0], twice = once;
    size_t size = 8;
    char *first = calloc(size, 1), *volatile second = calloc(size, 1);
    grow(CARRY, &first, &size);
    ((volatile char *)second)[size - 1] = 0;
    free(first), free(second);
"""


@pytest.mark.parametrize(("carry", "verdict"), [("once != twice", "pass"), ("1", "wrong")])
def test_an_access_out_of_bounds_is_wrong_unless_no_run_takes_its_path(plant, carry, verdict):
    planted = plant(manifest="", top=GROWS, after=USES_ITS_SIZE.replace("CARRY", carry))
    assert engine.prove(*planted.ask("prove", secret="exponent")).cell.verdict == verdict


DISPATCHER = """
__attribute__((noinline)) static void on_ifma(limb *result, size_t n) {{ {}; }}
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "verdict"), [("sink = table[*result & 64]", "leak"), ("sink = result[n]", "wrong")]
)
def test_a_target_examines_the_path_that_this_cpu_does_not_take(
    evaluate, plant, monkeypatch, fault, verdict
):
    features = host.cpu_features() - X86_64.targets["x86-64-ifma"] | X86_64.targets["x86-64"]
    monkeypatch.setattr(host, "cpu_features", lambda: features)
    call = 'if (__builtin_cpu_supports("avx512ifma")) on_ifma(result, n);'
    options = [plant(top=DISPATCHER.format(fault), after=call).folder, "--engines", "prove"]
    status, printed, _ = evaluate(*options, "--bits", "128", "--target", "x86-64-adx")
    assert (status, "No proof reached some" in printed) == (0, True)
    status, printed, (cell,) = evaluate(*options, "--bits", "128", "--target", "x86-64-ifma")
    assert (status, cell.verdict, cell.findings[0].function[:7]) == (1, verdict, "on_ifma")
    assert "--target x86-64-ifma" in cell.again and "No proof reached" not in printed


PLANTED = {
    "a plain lookup in place of the scan": (
        ("fastest", "x86-64-adx", "lib/fma/window.c"),
        "c->kernel->gather(r, number(c, TABLE), (size_t)1 << w, indices);",
        "__builtin_memcpy(r, number(c, TABLE + indices[0]),"
        " (size_t)(number(c, 1) - number(c, 0)) * sizeof *r);",
    ),
    "a secret address in the AVX-512 lanes": (
        ("didier", "x86-64-ifma", "lib/ifma/lanes_avx512.h"),
        "    return mask;",
        "static volatile char seen[128]; (void)seen[mask[0] & 64]; return mask;",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize(("where", "old", "new"), PLANTED.values(), ids=PLANTED)
def test_a_leak_that_only_a_proof_can_see_fails_the_gate(evaluate, tmp_path, where, old, new):
    name, cpu, file = where
    impls = shutil.copytree(REPOSITORY / "impls", tmp_path / "impls")
    manifest = impls / name / "impl.toml"
    text = manifest.read_text().partition("[variants")[0]
    own_headers = 'cflags = ["-I.."]\n' if file.endswith(".h") else ""
    manifest.write_text(own_headers + text)
    options = [impls / name, "--engines", "prove", "--bits", "1024", "--target", cpu]
    assert evaluate(*options)[0] == 0
    shutil.copy(tmp_path / "results/latest/results.json", tmp_path / "baseline.json")

    source = (impls / file).read_text()
    assert old in source
    (impls / file).write_text(source.replace(old, new))
    status, _, (cell,) = evaluate(*options, "--baseline", "baseline.json")
    assert (status, cell.verdict) == (1, "leak")
    assert any(found.new and found.file.endswith(file) for found in cell.findings)


# The base moves a load by `i`, which is 0 or 1 but seems to have no bound. The attempt with every
# operand unknown ends in a system call, and the one with a random base never meets the lookup.
LOSES_ITS_WAY = """
    volatile limb even = base[1] & ~1UL, copy[2] = {{{}}};
    limb i = base[1] - even;
    sink = table[base[0] & 1023];
    if (base[0] == 7777777) {{ sink = table[({}) & 64]; getppid(); }}
"""
RARE_LOOKUPS = {
    "all three operands": ("0", "*exponent ^ base[1] ^ c->one[0]", "inconclusive"),
    "the exponent's limbs": ("0", "exponent[i]", "inconclusive"),
    "a copy on the stack": ("*exponent", "copy[i]", "inconclusive"),
    "a copy of the base": ("*base", "copy[i]", "pass"),
    "the base's limbs": ("*exponent", "base[i]", "pass"),
}


@pytest.mark.parametrize(("copied", "index", "verdict"), RARE_LOOKUPS.values(), ids=RARE_LOOKUPS)
def test_a_load_that_another_operand_moves_excuses_no_real_leak(plant, copied, index, verdict):
    planted = plant(manifest="", before=LOSES_ITS_WAY.format(copied, index))
    assert engine.prove(*planted.ask("prove", secret="exponent")).cell.verdict == verdict
