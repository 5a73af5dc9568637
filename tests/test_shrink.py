"""The smallest wrong case: its search, its file, its words and its command."""

import json
import shlex

import pytest
from conftest import exhaustive
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import cell, run_of

from ctexp import api
from ctexp.harness import child, inputs
from ctexp.harness.check import shrink
from ctexp.harness.check.block import Checked, StoredCall
from ctexp.harness.check.calls import Call, Lane
from ctexp.harness.check.engine import check
from ctexp.harness.check.simpler import simplest
from ctexp.harness.display.document import lines_of
from ctexp.harness.errors import InputError
from ctexp.harness.operands import as_modulus
from ctexp.harness.vectors import load_vectors, scripts
from ctexp.scripts.reporting import wrong_cases
from ctexp.scripts.reporting.pages import render
from ctexp.scripts.running import merge, output

SPOIL = "result[0] ^= 1;"


class Rule:
    """A trial that runs nothing, and holds every candidate to the contract."""

    is_quick = True

    def __init__(self, fails, sizes):
        self.fails, self.sizes = fails, sizes

    def affords(self, _calls):
        return True

    def fails_at(self, calls):
        for call in calls:
            assert call.bits in self.sizes and call.exponent_bits >= 1
            for modulus, base, exponent, _ in call.lanes:
                assert (modulus % 2, modulus.bit_length()) == (1, call.bits)
                assert 0 <= base < modulus and 0 <= exponent < 1 << call.exponent_bits
        return len(calls) * self.fails(calls[-1])


@settings(max_examples=5)
@given(st.randoms(use_true_random=True), st.integers(8, 200), st.integers(1, 100))
def test_thresholds_are_met_exactly_and_only_valid_inputs_are_tried(rng, bits, length):
    lane = Lane(as_modulus(rng.getrandbits(200), 200), rng.getrandbits(199) | 4, 1 << 99)
    sizes = range(5, 201)
    rule = Rule(
        lambda it: it.bits >= bits and it.exponent_bits >= length and it.lanes[0].base > 2, sizes
    )
    (call,) = simplest((Call((lane,), 100, 1, "start", "misaligned"),), rule, sizes)
    assert call == Call((Lane((1 << bits - 1) + 1, 3, 0),), length)


def shrunk(planted, bits=256):
    question, built = planted.ask("check", bits)
    return shrink.with_smallest(check(question, built, inputs.suites(bits, 1)[:3], []), built).cell


def told(made):
    return " ".join(line for part in wrong_cases.shown(made) for line in lines_of(part))


CASES = {
    "values": (
        {"after": f"if (c->bits >= 32 && base[0] > 2 && exponent[0] > 4) {SPOIL}"},
        "Wrong result: 3^5 mod 0x80000001 should be 243, but is 242. The modulus has 32 bits, and"
        " exponent_bits is 3.",
    ),
    "another lane": ({"lanes": 3, "before": "base -= lane * n;"}, "lanes have other inputs"),
    "alignment": (
        {"after": f"if ((size_t)base % 4096 == 8) {SPOIL}"},
        "0^0 mod 3 should be 1, but is 0. The modulus has 2 bits, and exponent_bits is 1. The"
        " arguments are no more aligned",
    ),
}
MORE_CASES = {
    "earlier calls": (
        {"after": f"if (++((abi_context *)c)->working[200] == 5) {SPOIL}"},
        "2 bits, and exponent_bits is 1. It fails only after 4 earlier calls.",
    ),
    "a crash beside a wrong result": (
        {"after": f"if (n < 2) abort(); {SPOIL}"},
        "Wrong result: 0^0 mod (2^64 + 1) should be 1",
    ),
    "one lane": (
        {"lanes": 3, "after": f"if (lane == 2) {SPOIL}"},
        "lane 2, and the other lanes have the same",
    ),
    "another context": (
        {"top": "mont_ctx *last;", "prepare": "last = context;", "before": "c = last;"},
        "only after 2 earlier calls, with a second context alive",
    ),
    "the first call of a process": (
        {"after": f"if (n > 1 && !sink++) {SPOIL}"},
        "0^0 mod (2^64 + 1) should be 1, but is 0.",
    ),
    "a crash": (
        {"after": "if (exponent_bits > 9) abort();"},
        "0^0 mod 3 fails in modexp. It crashed with SIGABRT (Aborted). The modulus has 2 bits, and"
        " exponent_bits is 10.",
    ),
    "prepare": (
        {"prepare": "if (bits > 70) return 1;"},
        "The modulus 2^70 + 1 fails in prepare. Its prepare returned 1 on valid input.",
    ),
    "a stray read": (
        {"after": "sink = exponent[exponent_bits / 64];"},
        "end of the exponent, at byte 8 of 8. The modulus has 2 bits, and exponent_bits is 64",
    ),
    "only sizes that it accepts": (
        {"size": "bits == 100 || bits == 256 ? sizeof(abi_context) : 0", "after": SPOIL},
        "mod (2^99 + 1) should",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("parts", "words"),
    [*CASES.values(), *(exhaustive(*each) for each in MORE_CASES.values())],
    ids=[*CASES, *MORE_CASES],
)
def test_the_case_keeps_what_the_fault_needs_and_its_file_fails_alike(
    plant, tmp_path, parts, words
):
    planted = plant(**parts)
    made = shrunk(planted)
    assert words in told(made)
    file = tmp_path / "case.txt"
    file.write_text(scripts.write(tuple(call.read() for call in made.smallest.calls)))
    (again,) = api.evaluate(planted, vectors=file, only_vectors=True).cells
    assert (again.verdict, again.smallest) == (made.verdict, made.smallest)


@pytest.mark.exhaustive
def test_a_hang_is_shrunk(plant, monkeypatch):
    monkeypatch.setattr(child.Child, "call_limit", lambda *_: 2)
    assert "0^0 mod 3 fails in modexp. It timed out" in told(
        shrunk(plant(after="for (;;) sink++;"))
    )


@pytest.mark.slow
def test_a_failure_that_does_not_come_again_says_so_and_keeps_its_command(plant, tmp_path):
    (once := tmp_path / "once").touch()
    made = shrunk(plant(after=f'if (!unlink("{once}")) {SPOIL}'))
    assert (made.verdict, made.smallest, "--bits 256" in made.again) == ("wrong", None, True)
    assert "not shrunk" in made.notes[0]
    assert told(made).startswith("Wrong result: ")


@pytest.mark.exhaustive
def test_a_long_history_is_told_and_not_stored(plant):
    made = shrunk(plant(after=f"if (++sink == 300) {SPOIL}"))
    assert (made.smallest, "only after 299 earlier calls" in made.notes[0]) == (None, True)


@pytest.mark.exhaustive
def test_a_wrong_signature_leads_to_the_exponentiation(plant):
    planted = plant(after=f"if (exponent_bits > 20) {SPOIL}")
    (made,) = api.evaluate(planted, engines="rsa", bits=128).cells
    assert (
        "0^0 mod 3 should be 1, but is 0. The modulus has 2 bits, and exponent_bits is 21"
        in told(made)
    )


@pytest.mark.slow
def test_the_command_runs_only_the_case_and_passes_after_the_fix(ctexp, plant, tmp_path):
    planted = plant(**CASES["values"][0])
    folder = tmp_path / "-it's a [run] $x"
    options = ["--engines", "check", "--bits", "65,128", "--profile", "quick"]
    run = ctexp("eval", planted, *options, "--out", f"./{folder.name}")
    for text in (run.stdout, *((folder / name).read_text() for name in output.REPORTS)):
        assert "3^5 mod 0x80000001 should be 243, but is 242." in text
    (command,) = {
        each["again"] for each in json.loads((folder / "results.json").read_text())["cells"]
    }
    assert command in run.stdout
    assert ctexp(*shlex.split(command)[1:]).status == 1
    plant()
    assert ctexp(*shlex.split(command)[1:]).status == 0
    (only,) = api.load(tmp_path / "results/again").cells
    assert (only.bits, only.cases, only.vectors, only.again) == (32, 1, 1, f"{command}-2")


def wrong(impl="x", base=3):
    call = StoredCall.of(Call((Lane(0xFFFFFFFB, base, 5),), 3))
    smallest = {"calls": [call], "fails_in": "modexp", "result": "0xf2"}
    return cell(impl, "check", verdict="wrong", secret=None, smallest=smallest)


def test_a_merge_gets_the_files_and_a_new_run_removes_only_its_own(tmp_path):
    runs = [(run_of(wrong("../a b")), {}), (run_of(wrong("y", 4)), {})]
    output.write_run(tmp_path, *merge.merge(runs), render)
    first, second = sorted((tmp_path / "cases").iterdir())
    assert load_vectors([first]).scripts == {32: [(Call((Lane(0xFFFFFFFB, 3, 5, 243),), 3),)]}
    assert str(second) in api.load(tmp_path).cells[1].again
    second.write_text("# Mine.\n")
    output.write_run(tmp_path, run_of(wrong("y", 4)), {}, render)
    assert (first.exists(), second.read_text()) == (False, "# Mine.\n")
    assert "--only-vectors" not in api.load(tmp_path).cells[0].again


def test_a_run_keeps_the_case_that_it_has_read(plant, tmp_path):
    output.write_run(tmp_path, run_of(wrong()), {}, render)
    (file,) = (tmp_path / "cases").iterdir()
    results = api.evaluate(plant(), vectors=file, only_vectors=True, out=tmp_path)
    assert (results.cells[0].verdict, file.exists()) == ("pass", True)
    assert "Nothing else was examined" in (tmp_path / "summary.md").read_text()


VECTOR = "ModExp = 2\nA = 3\nE = 2\nM = 7\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"[Call: exponent_bits = 1]\n{VECTOR}", "line 1: an exponent has 2 bits"),
        (f"[Call: context = 8]\n{VECTOR}", "context must be from 0 to 7"),
        (f"[Call: arguments_at = 1]\n{VECTOR}", "one of end, start, misaligned"),
        (f"[Call: lanes = 1]\n{VECTOR}", "heading can set only"),
        (f"{VECTOR}[Call]\n{VECTOR}", "before the first"),
        (f"[Call]\n{VECTOR}[Call]\n", "line 6: this call has no vector"),
        (f"[Call]\n{VECTOR}{VECTOR.replace('7', 'b')}", "one size"),
        (f"[Call]\n{VECTOR.replace('7', '6')}", "even"),
        (f"[Call]\n{VECTOR.replace('A = 3', 'A = 2')}", "stated result is wrong"),
    ],
)
def test_a_malformed_call_names_the_cause(tmp_path, text, message):
    (tmp_path / "v.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        load_vectors([tmp_path / "v.txt"])


@pytest.mark.exhaustive
def test_no_lane_of_a_file_is_left_out(plant, tmp_path):
    (file := tmp_path / "v.txt").write_text(f"[Call]\n{VECTOR}ModExp = 4\nA = 2\nE = 2\nM = 7\n")
    planted = plant(after=f"if (base[0] == 2) {SPOIL}")
    (made,) = api.evaluate(planted, vectors=file, only_vectors=True).cells
    assert "2^2 mod 7 should be 4, but is 5." in told(made)


@pytest.mark.parametrize("options", [{}, {"vectors": "v", "engines": "prove"}])
def test_only_vectors_never_drops_what_was_asked_for(options):
    with pytest.raises(InputError, match="--only-vectors"):
        api.evaluate("ladder", only_vectors=True, **options)


@given(st.lists(st.tuples(st.sampled_from([1, -1]), st.integers(0, 600)), max_size=3))
def test_a_number_in_powers_of_two_is_that_number(terms):
    value = abs(sum(sign << power for sign, power in terms))
    assert eval(wrong_cases.number(value).replace("^", "**")) == value


def test_large_numbers_stay_readable():
    modulus, base = 3**1290, 5**800
    example = {"modulus": modulus, "base": base, "exponent": 1, "expected": base}
    example["result"] = base ^ 0x123456789ABCDEF << 192
    made = run_of(cell("x", "check", verdict="wrong")).cells[0]
    made.put(Checked(counterexample={name: hex(value) for name, value in example.items()}))
    assert len(told(made)) < 200
    assert told(made).endswith("They differ in limb 3.")
