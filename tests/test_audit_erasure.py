"""`ctexp audit --erasure` finds what is left in each place, and passes code that erases it."""

import subprocess

import pytest
from audit_programs import audited, compiled, in_main
from conftest import x86_only
from test_audit_soundness import program_of

from ctexp.harness import cross
from ctexp.harness.baseline_file import encode_baseline
from ctexp.harness.machine import MACHINE
from ctexp.harness.machine.aarch64 import AARCH64
from ctexp.scripts.gating import baseline

pytestmark = pytest.mark.slow  # the auditor must be compiled first

# The place, the bytes, the comment on the line that wrote them, and how `after` starts.
LEFT = {
    "on_the_stack": ("stack", 40, "derived", "main"),
    "before_a_check": ("stack", 40, "derived", "the calls before the check in before_a_check"),
    "under_a_later_frame": ("stack", 40, "derived", "the calls before the check"),
    "after_a_longjmp": ("stack", 40, "derived", "the calls before the check"),
    "in_a_register": ("registers", 8, "loaded", "main"),
    "in_static_data": ("static", 37, "derived", "the program's exit"),
    "in_a_live_block": ("heap", 40, "derived", "the program's exit"),
    "in_a_freed_block": ("heap", 40, "derived", "free in in_a_freed_block"),
    "under_the_allocators_links": ("heap", 16, "derived", "free"),
    "in_a_shrunk_block": ("heap", 40, "derived", "realloc in in_a_shrunk_block"),
    "in_an_unmapped_page": ("heap", 40, "derived", "the memory was unmapped"),
    "alive_at_a_check": ("stack", 40, "derived", "the calls before the check"),
    "declassified_in_place": ("static", 40, "marked", "the program's exit"),
}
PRINTED = [
    "on_the_stack",
    "in_a_register",
    "in_static_data",
    "in_a_live_block",
    "in_a_freed_block",
    "in_an_unmapped_page",
]
FLAGS = ("-O2", "-fno-optimize-sibling-calls", "-fno-stack-protector", "-Wl,-z,now")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return program_of("audit_residue.c", tmp_path_factory.mktemp("residue"), *FLAGS)


@pytest.fixture(
    scope="module",
    params=[MACHINE, pytest.param(AARCH64, marks=[x86_only, pytest.mark.exhaustive])],
    ids=["host", "aarch64"],
)
def each_program(request, tmp_path_factory):
    """With the words that run it without an audit. It is static, so that its addresses stay."""
    folder, machine = tmp_path_factory.mktemp("residue"), request.param
    built = program_of("audit_residue.c", folder, *FLAGS, "-static", machine=machine)
    return built, [] if machine is MACHINE else cross.emulator(machine)


@pytest.mark.parametrize("name", LEFT)
def test_residue_is_counted_on_its_line_and_erasing_it_passes(each_program, name):
    built, _ = each_program
    place, count, comment, after = LEFT[name]
    outcome = audited(built, name, erasure=True)
    [found] = outcome.cell.findings
    assert (outcome.status, found.kind, found.confirmed) == (1, "residue", None)
    assert outcome.cell.erasure.bytes == {place: count} and found.residue.bytes == count
    assert f"/* {comment} */" in found.source and found.residue.after.startswith(after)
    erased = audited(built, name, "erase", erasure=True)
    assert (erased.status, erased.cell.erasure.state) == (0, "erased")


@pytest.mark.parametrize("name", PRINTED)
def test_as_many_bytes_differ_between_real_runs(each_program, name):
    built, emulator = each_program

    def differing(*arguments):
        command = ["setarch", "-R", *emulator, built, *arguments]
        a, b = (
            subprocess.check_output(command, env={"SEED": seed, "PATH": "/usr/bin"})
            for seed in "ab"
        )
        return sum(x != y for x, y in zip(a, b, strict=True))

    assert (differing(name), differing(name, "erase")) == (LEFT[name][1], 0)


@pytest.mark.parametrize("name", ["on_the_stack", "in_a_freed_block"])
def test_a_dynamic_program_fails_only_with_the_flag(program, name):
    assert audited(program, name, erasure=True).cell.erasure.bytes == {LEFT[name][0]: 40}
    assert audited(program, name, "erase", erasure=True).status == 0
    plain = audited(program, name)
    assert (plain.status, plain.cell.erasure) == (0, None)


@x86_only
def test_a_secret_that_lazy_binding_would_save_gives_no_pass(tmp_path):
    def status(call, *flags, env=None):
        load, wipe = '"movq key(%rip), %xmm7"', '"pxor %xmm7, %xmm7"'
        body = f"asm({load}); {call} asm({wipe}); explicit_bzero(key, 32);"
        built = compiled(tmp_path, in_main(body), *flags)
        return audited(built, erasure=True, env=env or {}).status

    assert status("getpid();", "-Wl,-z,lazy") == 3
    assert status("getpid();", "-Wl,-z,lazy", "-fcf-protection", "-Wl,-z,ibtplt") == 3
    assert status("getpid();", "-Wl,-z,lazy", env={"LD_BIND_NOW": "1"}) == 0
    assert (status("getpid();", "-Wl,-z,now"), status("", "-Wl,-z,lazy")) == (0, 0)


def test_the_check_is_harmless_under_valgrind(program):
    command = ["valgrind", "-q", "--error-exitcode=1", program, "alive_at_a_check"]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""


def test_a_copy_by_the_c_library_is_its_callers(tmp_path):
    body = "memcpy((void *)table, key, 31 + argc);\nexplicit_bzero(key, 32);"
    outcome = audited(compiled(tmp_path, in_main(body)), erasure=True)
    [found] = [each for each in outcome.cell.findings if each.residue.place == "static"]
    assert (found.residue.bytes, found.function) == (32, "main") and "memcpy" in found.source
    assert outcome.cell.erasure.bytes["registers"] >= 16


def test_without_the_allocators_names_a_check_counts_every_block(tmp_path):
    stripped = program_of("audit_residue.c", tmp_path, *FLAGS, "-static", "-s")
    outcome = audited(stripped, "alive_at_a_check", "erase", erasure=True)
    assert outcome.cell.erasure.bytes == {"heap": 40}


def test_a_run_that_ends_early_proves_no_erasure(tmp_path):
    outcome = audited(compiled(tmp_path, in_main("sink = 3 * key[0]; fork();")), erasure=True)
    assert (outcome.status, outcome.cell.erasure.state) == (3, "unknown")


def suppressing(folder, *entries):
    path = folder / "accepted.supp"
    path.write_text("".join(f"{{\nwhy\n{kind}\nfun:{name}\n}}\n" for kind, name in entries))
    return path


def test_residue_can_be_suppressed(program, tmp_path):
    file = suppressing(tmp_path, ("ctexp:Residue", "derive*"))
    outcome = audited(program, "in_static_data", erasure=True, suppressions=file)
    assert outcome.status == 0 and outcome.accepted and "--erasure" in outcome.cell.again
    assert audited(program, "in_static_data", suppressions=file).audit.unused_suppressions == []


@pytest.mark.parametrize(
    ("kind", "code"),
    [
        ("Memcheck:Cond", "for (int i = 0; i < 8; i++) if (key[0] >> i & 1) table[i] = 1;"),
        ("Memcheck:Value8", "table[key[0]] = 1;"),
    ],
    ids=["branch", "store"],
)
def test_a_secret_that_an_accepted_site_has_copied_does_not_pass_unasked(tmp_path, kind, code):
    top = f'__attribute__((noinline, zero_call_used_regs("all"))) void copy(void) {{ {code} }}'
    built = compiled(tmp_path, in_main("copy(); explicit_bzero(key, 32);", top))
    site = (kind, "copy")
    assert audited(built, suppressions=suppressing(tmp_path, site)).status == 0
    outcome = audited(built, erasure=True, suppressions=suppressing(tmp_path, site))
    assert outcome.status == 1 and "ctexp:Revealed" in outcome.cell.findings[0].remark
    both = suppressing(tmp_path, site, ("ctexp:Revealed", "copy"))
    assert audited(built, erasure=True, suppressions=both).status == 0


def test_an_unfinished_audit_with_residue_and_a_suppressed_site_claims_no_proof(tmp_path):
    body = "sink = table[key[0]]; char *volatile block = malloc(64); block[40] = key[1];"
    built = compiled(tmp_path, in_main(f"{body} free(block); return 7;"), "-fno-builtin")
    outcome = audited(
        built, erasure=True, suppressions=suppressing(tmp_path, ("Memcheck:Value8", "main"))
    )
    assert outcome.status == 1 and not outcome.audit.complete
    assert outcome.cell.reason.startswith("Apart from 1 suppressed site, no branch")


def test_a_baseline_guards_the_flag_and_the_checks(tmp_path):
    def audit(check, **options):
        body = f"sink = 3 * key[0]; PUBLIC(sink); explicit_bzero(key, 32);\n{check}"
        built = compiled(tmp_path, in_main(body))
        return audited(built, suppressions=suppressing(tmp_path, ("ctexp:Residue", "*")), **options)

    check = "VALGRIND_DO_CLIENT_REQUEST_STMT(VG_USERREQ_TOOL_BASE('C', 'T'), 1, 0, 0, 0, 0);"
    file = tmp_path / "baseline.json"
    file.write_bytes(encode_baseline(baseline.slimmed(audit(check, erasure=True).results)))
    assert audit(check, erasure=True, baseline=file).status == 0
    assert "no longer examined" in audit(check, baseline=file).cell.regressions[0]
    assert (
        "A check of erasure is gone" in audit("", erasure=True, baseline=file).cell.regressions[0]
    )
