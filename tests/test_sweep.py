"""`check` without --bits: every limb count, and the note on static data."""

import shlex
from types import SimpleNamespace

import pytest
from conftest import exhaustive

from ctexp.harness.check import squares, statics
from ctexp.harness.check.sweep import Sweep

SPOIL = "result[0] ^= 1;"


def up_to(bits, lanes=1, condition="1"):
    return f"bits <= {bits} && ({condition}) ? {lanes} * sizeof(abi_context) : 0"


def swept(planted, overview=False, tell=lambda _: None):
    run = SimpleNamespace(profile_name="quick", overview=overview)
    sweep = Sweep(*planted.ask("check"), run, tell)
    for part in sweep.parts():
        part()
    return [answer.cell for answer in sweep.answers()]


@pytest.mark.parametrize("bits", [2, 3, 5, 6, 7, 63, 64, 65, 256, 257, 319, 1024, 1089])
def test_the_constructed_results_are_those_of_pow(bits):
    for suite in squares.suites(bits, 1, [1, 7, 67, bits]):
        assert (suite.modulus.bit_length(), suite.modulus % 2) == (bits, 1)
        for case in suite.cases:
            assert case.base < suite.modulus
            assert case.expected == pow(case.base, case.exponent, suite.modulus)


def test_a_constructed_result_depends_on_every_bit_of_the_exponent():
    suite = next(squares.suites(320, 1, [320]))
    (case,) = suite.cases
    results = {pow(case.base, case.exponent ^ 1 << i, suite.modulus) for i in range(320)}
    assert len(results - {case.expected}) == 320


@pytest.mark.slow
@pytest.mark.parametrize(
    ("condition", "sizes"),
    [
        ("c->bits == 64", [64]),
        ("c->bits % 64 == 63 && n > 2", [191, 255, 319]),
        ("c->bits == 577", [577]),
        ("c->bits == 1100", [1100]),
        ("n == 11 && exponent_bits > 640", [641, 703, 704]),
    ],
)
def test_the_smallest_sizes_that_fail_get_a_cell(plant, condition, sizes):
    whole, *cells = swept(plant(size=up_to(1100), after=f"if ({condition}) {SPOIL}"))
    assert [(cell.bits, cell.verdict) for cell in cells] == [(bits, "wrong") for bits in sizes]
    assert (whole.bits, whole.verdict, whole.again) == (None, "wrong", cells[0].again)
    assert whole.limb_counts == [(1, last) for last in [(sizes[0] - 1) // 64] if last]


@pytest.mark.slow
def test_lanes_get_different_inputs_at_a_large_size(plant):
    mixed_up = "if (lane) c = &((abi_context *)c - 1)->mont;"
    planted = plant(lanes=2, size=up_to(2000, 2, "bits == 2000"), before=mixed_up)
    assert [cell.bits for cell in swept(planted)] == [None, 2000]


@pytest.mark.slow
def test_the_cell_says_which_sizes_and_lengths_ran(plant):
    accepted = "bits == 521 || bits == 4160 || bits == 6400 || bits == 16384"
    too_long = f"if (exponent_bits > (n == 256 ? 67 : 2 * c->bits)) {SPOIL}"
    told = []
    (cell,) = swept(plant(size=up_to(16384, 1, accepted), after=too_long), True, told.append)
    assert sorted(int(text.split()[-2]) for text in told) == [521, 4160, 6400, 16384]
    assert (cell.verdict, cell.limb_counts) == ("pass", [(9, 9), (65, 65), (100, 100), (256, 256)])
    assert cell.full_exponent_limb_counts == [(9, 9), (65, 65), (100, 100)]
    assert cell.reason.endswith("modulus for 9, 65, 100 limbs; 67 bits for 256 limbs.")


@pytest.mark.slow
def test_a_failure_that_needs_other_sizes_first_names_no_single_size(plant):
    stale = f"static size_t first; first = first ? first : n; if (n != first) {SPOIL}"
    (cell,) = swept(plant(size=up_to(65), after=stale))
    assert cell.verdict == "wrong"
    assert cell.reason.startswith("At 65 bits, after other sizes")
    assert "--bits" not in cell.again


@pytest.mark.slow
@pytest.mark.parametrize("fault", [SPOIL, exhaustive("abort();")])
def test_a_default_run_sweeps_and_its_command_shows_the_failure(ctexp, plant, fault):
    planted = plant(size=up_to(200), after=f"if (c->bits == 191 && exponent_bits == 67) {fault}")
    run = ctexp("eval", planted, "--engines", "check", "--profile", "quick")
    assert run.status == (1 if fault == SPOIL else 3)
    (whole,), (one,) = run.cells(bits=None), run.cells(bits=191)
    assert whole["limb_counts"] == [[1, 2]]
    assert ctexp(*shlex.split(one["again"])[1:]).status == run.status


WRITES = {
    "scratch that is wiped": ({"after": "kept = result[0]; kept = 0;"}, ("modexp", "kept")),
    "the last modulus": ({"prepare": "kept = modulus[0];"}, ("prepare", "kept")),
    "for long exponents": ({"after": "if (exponent_bits > 99) sink++;"}, ("modexp", "sink")),
    "initialisation": ({"prepare": "if (!kept) kept = 1;", "after": "if (!sink) sink = 1;"}, None),
    "thread-local": ({"after": "static __thread volatile limb own; own = result[0];"}, None),
}


@pytest.mark.slow
@pytest.mark.parametrize(("parts", "expected"), WRITES.values(), ids=WRITES)
def test_only_lasting_writes_to_static_data_are_noted(plant, parts, expected):
    written = statics.first_write(*plant(top="static volatile limb kept;", **parts).ask("check"))
    assert (written and (written.call, written.symbol)) == expected


@pytest.mark.slow
def test_a_static_write_is_told_once_and_fails_no_run(ctexp, plant):
    planted = plant(after="static volatile limb scratch; scratch = result[0];")
    run = ctexp("eval", planted, "--engines", "check", "--bits", "2,3", "--profile", "quick")
    assert (run.status, run.stdout.count("writes the static variable scratch.")) == (0, 1)
    assert all("scratch" in cell["notes"][0] for cell in run.cells())
