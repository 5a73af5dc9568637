"""Two inputs for each leak of `prove`: what is confirmed, what must not be, and how it is shown."""

import json
from xml.etree import ElementTree

import pytest
from conftest import REPOSITORY, exhaustive, x86_only

from ctexp.harness import host
from ctexp.harness.build import Target, build
from ctexp.harness.engine import Question
from ctexp.harness.plain import to_plain
from ctexp.leakage.confirm import findings, reasons
from ctexp.leakage.prove import engine
from ctexp.scripts.reporting.witnesses import shortened
from ctexp.scripts.running.catalogue import resolve

HELPERS = """\
#include <assert.h>
#include <string.h>
#define NOINLINE __attribute__((noinline, noipa))
/* It is zero, but the prover takes it for a secret. */
static inline limb cancelled(limb x) { return ct_barrier(x * 3) - ct_barrier(x) * 3; }
NOINLINE void decide(limb value) { if (value) sink = 1; }
"""


def cell_of(plant, secret="exponent", cpu="native", top="", **parts):
    planted = plant(top=HELPERS + top, **parts)
    return engine.prove(*planted.ask("prove", secret=secret, cpu=cpu)).cell


def secrets_of(found, secret="exponent"):
    return [int(each[secret][0], 16) for each in found.witness.inputs]


def controls(cpu):
    for impl in resolve([str(REPOSITORY / "leakage" / "controls")]):
        wanted = {*impl.manifest.cpu}
        has = {"asimd"} if cpu == "aarch64" else host.cpu_features()
        if wanted <= has and not impl.manifest.erases:
            yield impl.name, build(Target(impl, "gcc", None, cpu=cpu))


@pytest.mark.exhaustive
def test_every_control_but_the_rare_one_is_confirmed(each_cpu):
    outcomes = {}
    for name, built in controls(each_cpu):
        cell = engine.prove(Question(built.target, "prove", 128, "exponent", 1), built).cell
        outcomes |= {name: all(f.confirmed for f in cell.findings)} if cell.findings else {}
    assert len(outcomes) >= 12
    assert [name for name, confirmed in outcomes.items() if not confirmed] == ["rare-value"]


def test_each_kind_says_what_its_inputs_did(plant, each_cpu):
    cell = cell_of(
        plant,
        cpu=each_cpu,
        top="static _Alignas(4096) volatile limb rows[512];",
        before="""limb low_bits = exponent[0] & 15;
        decide(exponent[0] >> 3 & 1);
        sink = rows[low_bits * 8];
        sink = ct_barrier(1000) / (low_bits + 1);""",
    )
    by_kind = {found.kind: found for found in cell.findings}
    assert by_kind.keys() == {"branch", "line", "div"}
    for found in cell.findings:
        first, second = found.witness.inputs
        assert found.confirmed and found.why_unconfirmed is None
        assert [name for name in first if first[name] != second[name]] == ["exponent"]
        assert (found.witness.bits, found.witness.visit) == (128, 1)
    assert {each >> 3 & 1 for each in secrets_of(by_kind["branch"])} == {0, 1}
    assert sorted(by_kind["branch"].witness.did) == ["does not jump", "jumps"]
    assert by_kind["line"].witness.did == [
        f"accesses 8 bytes at page + {each % 16 * 64:#x}" for each in secrets_of(by_kind["line"])
    ]
    assert by_kind["div"].witness.did == [
        f"divides 0x3e8 by {each % 16 + 1:#x}" for each in secrets_of(by_kind["div"])
    ]


def test_the_pass_is_that_of_the_first_bit_that_differs(plant):
    loop = "for (size_t i = 0; i < exponent_bits; i++) decide(limbs_bit(exponent, i));"
    [found] = cell_of(plant, before=loop).findings
    first, second = secrets_of(found)
    differing = first ^ second
    assert found.witness.visit == (differing & -differing).bit_length()


def test_a_site_is_not_confirmed_by_another_caller_of_its_instruction(plant):
    before = "decide(cancelled(exponent[0]));\ndecide(exponent[0] & 1);"
    real, false = cell_of(plant, before=before).findings
    assert (real.confirmed, false.confirmed) == (True, False)
    assert "cancelled" in false.stack[1].source
    assert false.witness is None and "No two of" in false.why_unconfirmed


def test_runs_that_have_parted_are_compared_again_only_where_they_meet(plant, each_cpu):
    """The inner branch follows `i` alone, though its second pass has another `i` in each run."""
    before = """for (size_t i = 0; i < ct_barrier(8); i++) {
        if (limbs_bit(exponent, i)) decide((i & 1) + cancelled(exponent[0]));
        if (ct_barrier(limbs_bit(exponent, i))) sink = 2; /* the same bit again */
    }"""
    cell = cell_of(plant, cpu=each_cpu, before=before)
    assert [(found.function, found.confirmed) for found in cell.findings] == [
        ("one_lane", True),
        ("one_lane", True),
        ("decide", False),
    ]


def test_an_address_must_move_as_far_as_its_kind_says(plant):
    top = "static _Alignas(4096) volatile limb rows[1024];"
    before = "sink = rows[(exponent[0] & 1) * 8 + (cancelled(exponent[0]) & 512)];"
    [found] = cell_of(plant, top=top, before=before).findings
    assert (found.kind, found.confirmed) == ("page", False)
    assert found.why_unconfirmed == reasons.finer("line", "page")


@pytest.mark.parametrize(
    "rows",
    ["limb local[4] = {1}, *rows = local;", exhaustive("limb *rows = calloc(4, 8);")],
)
def test_a_small_object_is_moved_across_two_lines(plant, rows):
    top = "NOINLINE limb pick(volatile limb *rows, limb at) { return rows[at]; }"
    before = rows + "sink = pick(rows, exponent[0] & 3);"
    cell = cell_of(plant, top=top, before=before)
    assert ("line", True) in [(found.kind, found.confirmed) for found in cell.findings]


@pytest.mark.parametrize(
    ("secret", "parts", "shows"),
    [
        ("base", {"after": "decide(result[n - 1] == 0);"}, None),
        ("exponent", {"before": "decide((base[1] == 0) & exponent[0]);"}, "base"),
        exhaustive("modulus", {"prepare": "decide(modulus[0] == ~(limb)0);"}, None),
        exhaustive("exponent", {"before": "if (exponent_bits == 77) decide(*exponent & 1);"}, 77),
        exhaustive("exponent", {"before": "decide(lane & *exponent);", "lanes": 2}, None),
    ],
)
def test_edge_values_and_the_proofs_own_inputs_are_tried(plant, secret, parts, shows):
    [found] = cell_of(plant, secret, **parts).findings
    assert found.confirmed
    if shows == "base":
        assert all(int(each["base"][0], 16) < 2**64 for each in found.witness.inputs)
    elif shows:
        assert found.witness.exponent_bits == shows


def test_a_leak_of_what_an_earlier_call_left(plant):
    before = "static limb last;\ndecide(last & 1);\nlast = exponent[0];"
    [found] = cell_of(plant, before=before).findings
    [earlier] = found.witness.earlier
    assert (earlier.operands, earlier.same_context, found.witness.visit) == (None, True, 1)


@pytest.mark.parametrize(
    ("before", "did"),
    [
        ("void *volatile block = malloc(8 + (exponent[0] & 64));", "asks for 72 bytes"),
        exhaustive(
            "limb zero = 0, bit = exponent[0] & 1; sink = memcmp(&bit, &zero, ct_barrier(8));",
            "finds all 8 bytes equal",
        ),
    ],
)
def test_a_function_of_the_c_library(plant, each_cpu, before, did):
    [found] = cell_of(plant, cpu=each_cpu, before=before).findings
    assert did in found.witness.did


def test_an_assertion_that_can_fail_is_confirmed(plant):
    [found] = cell_of(plant, before="assert(exponent[0] != 0);").findings
    assert found.confirmed and found.remark is None
    assert 0 in secrets_of(found)


@x86_only
def test_the_code_is_shown_the_cpu_of_the_proof(plant):
    before = 'if (!__builtin_cpu_supports("ssse3")) decide(exponent[0] & 1);'
    [found] = cell_of(plant, before=before).findings
    assert found.witness.target == found.seen_at.target == "x86-64"


@x86_only
@pytest.mark.exhaustive
@pytest.mark.skipif("avx512ifma" in host.cpu_features(), reason="this CPU runs it")
def test_code_that_this_cpu_cannot_run_says_so(plant):
    before = '__asm__("vpmadd52luq %zmm0, %zmm0, %zmm0"); decide(exponent[0] & 1);'
    [found] = cell_of(plant, cpu="x86-64-ifma", before=before).findings
    assert found.why_unconfirmed == reasons.cannot_run("x86-64-ifma")


def test_neither_the_search_nor_its_failure_changes_anything_else(plant, monkeypatch):
    def rest(cell):
        plain = to_plain(cell)
        own = {"confirmed", "why_unconfirmed", "witness"}
        return plain | {"findings": [{k: f[k] for k in f.keys() - own} for f in plain["findings"]]}

    def broken(*_):
        raise OSError("no fork")

    asked = plant(top=HELPERS, before="decide(exponent[0] & 1);").ask("prove", secret="exponent")
    confirmed = engine.prove(*asked).cell
    monkeypatch.setattr(findings, "watching", broken)
    failed = engine.prove(*asked).cell
    monkeypatch.setattr(engine, "confirm", lambda *_: None)
    assert rest(confirmed) == rest(failed) == rest(engine.prove(*asked).cell)
    assert (confirmed.findings[0].confirmed, failed.findings[0].confirmed) == (True, False)
    assert "no fork" in failed.findings[0].why_unconfirmed


def test_every_report_has_the_confirmed_leak_first_and_says_may_of_the_other(plant, ctexp):
    before = """for (size_t i = 0; i < exponent_bits; i++) assert(!cancelled(exponent[0] + i));
    if (exponent[0] & 256) sink = 1;"""
    planted = plant(top=HELPERS, before=before)
    done = ctexp("eval", planted, "--engines", "prove", "--bits", "128", "--secrets", "exponent")
    real, false = done.cells(engine="prove")[0]["findings"]
    assert done.status == 1 and false["breaks_claim"]
    assert (false["confirmed"], false["why_unconfirmed"]) == (False, reasons.ABORTS)
    sarif = json.loads((done.out / "results.sarif").read_text())["runs"][0]["results"]
    assert [each["properties"]["confirmed"] for each in sarif] == [True, False]
    failures = ElementTree.parse(done.out / "junit.xml").iter("failure")
    texts = [done.stdout, *((done.out / f"report.{it}").read_text() for it in ("html", "md"))]
    texts += [" ".join(each["message"]["text"] for each in sarif)]
    texts += [" ".join(each.text for each in failures)]
    witness = real["witness"]
    for text in texts:
        certain, doubted = text.split("may break its claim", 1)
        for each, did in zip(witness["inputs"], witness["did"], strict=True):
            assert f"exponent {each['exponent'][0]}: {did}" in certain
        assert "the exponent decides" in certain and "Who can see it" in certain
        assert "the exponent may decide" in doubted and "only aborts" in doubted
        assert "Who can see it" not in doubted


def test_long_numbers_keep_their_ends_and_their_first_difference():
    number = int("123456789abcdef" * 9, 16)
    assert shortened(hex(number), hex(number ^ 1 << 240)) == [
        "0x12345678...bcdef123...89abcdef",
        "0x12345678...bcdee123...89abcdef",
    ]
    assert shortened(hex(number), "0x1") == ["0x12345678...89abcdef", "0x1"]
    assert shortened("00" * 20, "00" * 19 + "01") == ["00000000...00000000", "00000000...00000001"]
    assert shortened("the program's own, " * 3, "ab" * 20) == [
        "the program's own, " * 3,
        "abababab...abababab",
    ]
