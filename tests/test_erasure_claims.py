"""How `erases` is judged, gated and shown."""

import json

import pytest
from made_up import cell, proved, run_of
from prove_subjects import SOURCE
from test_prove_residue import HELPERS

from ctexp.harness.assessment.erasure import shortfalls
from ctexp.harness.baseline_file import encode_baseline, parse_baseline
from ctexp.harness.build import Target, build
from ctexp.harness.engine import ALL_SIZES, Question
from ctexp.leakage.prove.engine import prove
from ctexp.scripts.gating.baseline import slimmed
from ctexp.scripts.gating.gate import hold_against
from ctexp.scripts.gating.status import status_of
from ctexp.scripts.running.catalogue import resolve

CLAIM = 'erases = ["exponent"]\n'
ERASED = {"claimed": True, "state": "erased"}
UNCLAIMED = {"claimed": False, "state": "left", "bytes": {"stack": 8}}
COPY = "spread(c->words, e, 2); forget();"


def write(folder, modexp, manifest=CLAIM, release=""):
    folder.mkdir(exist_ok=True)
    parts = [HELPERS, f"#define MODEXP {modexp}", f"#define RELEASE {release}"]
    (folder / "impl.c").write_text("\n".join([*parts, f'#include "{SOURCE}"\n']))
    (folder / "impl.toml").write_text(manifest)
    return folder


@pytest.fixture
def ask(tmp_path):
    def answer(*parts, bits=128, **named):
        built = build(Target(resolve([str(write(tmp_path, *parts, **named))])[0], "gcc"))
        return prove(Question(built.target, "prove", bits, "exponent", seed=1), built).cell

    return answer


@pytest.mark.slow
def test_residue_without_a_claim_is_stored_and_changes_no_verdict(ask):
    found = ask(COPY, "")
    assert (found.verdict, found.findings, found.breaks_claim) == ("pass", [], False)
    assert (found.erasure.state, found.erasure.bytes) == ("left", {"context": 16})
    assert found.proof.complete and found.proof.lengths


@pytest.mark.slow
def test_residue_without_a_claim_is_counted_at_one_usual_size_or_where_it_is_asked_for(tmp_path):
    built = build(Target(resolve([str(write(tmp_path, COPY, ""))])[0], "gcc"))

    def is_counted(bits, **options):
        question = Question(built.target, "prove", bits, "exponent", seed=1, exponent_bits=128)
        return prove(question, built, **options).cell.erasure is not None

    assert is_counted(2048) and not is_counted(4096) and is_counted(4096, names_sizes=True)


@pytest.mark.slow
def test_residue_breaks_a_claim_until_it_is_wiped_or_accepted(ask):
    broken = ask(COPY)
    (found,) = broken.findings
    assert broken.breaks_claim and broken.proof.complete
    assert (found.kind, found.function, found.residue.place) == ("residue", "spread", "context")
    assert (found.residue.bytes, found.residue.after) == (16, "release")

    wiped = ask(COPY, release="explicit_bzero(c, sizeof *c)")
    assert (wiped.verdict, wiped.erasure.state) == ("pass", "erased")
    assert not list(shortfalls([wiped], ["exponent"]))

    entry = f'{CLAIM}[[accept]]\nfunction = "spread"\nreason = "Why."\n'
    assert ask(COPY, entry).breaks_claim  # An entry for a leak says nothing of residue.
    accepted = ask(COPY, f'{entry}kind = "residue"')
    assert not accepted.breaks_claim and accepted.erasure.findings[0].accepted == "Why."
    assert list(shortfalls([accepted], ["exponent"]))


@pytest.mark.slow
def test_an_entry_for_one_writer_does_not_excuse_the_writer_on_another_path(ask):
    modexp = "if (by_chance(b)) spread(c->words, e, 1); else c->words[0] = e[1]; forget();"
    for accepted, other in (("spread", "modexp"), ("modexp", "spread")):
        entry = f'[[accept]]\nfunction = "{accepted}"\nkind = "residue"\nreason = "Why."'
        assert [found.function for found in ask(modexp, CLAIM + entry).findings] == [other]


@pytest.mark.slow
def test_a_broken_claim_names_the_line_that_wrote_a_register(ask):
    (found,) = ask('__asm__ volatile("" : : "r"(e[0]), "r"(~e[0]));').findings
    assert (found.residue.place, found.source) == ("registers", "MODEXP;")


@pytest.mark.slow
def test_the_search_finds_residue_at_one_length_in_spite_of_an_allowed_leak(ask):
    modexp = "sink = c->words[e[0] & 7]; sink = 0; if (bits == 777) in_frame(e); forget();"
    found = ask(modexp, f'{CLAIM}[claims]\nexponent = "none"')
    (broken,) = (each for each in found.findings if each.breaks_claim)
    assert (broken.residue.place, broken.seen_at.exponent_bits) == ("stack", 777)


@pytest.mark.exhaustive
def test_a_wipe_that_is_too_short_only_for_the_largest_inputs_is_found(tmp_path):
    """No decision tells: the frame grows with the product of the size and the length."""
    grows = "APART void grows(const limb *e, size_t n) { limb t[n]; spread(t, e, n); KEEP(t); }"
    modexp = "grows(e, 1 + c->other * bits / 65536); burn(16384); forget();"
    source = write(tmp_path, modexp) / "impl.c"
    more = f"#define PREPARE c->other = bits\n#define HELPERS {grows}\n"
    source.write_text(more + source.read_text())
    built = build(Target(resolve([str(tmp_path)])[0], "gcc"))
    found = prove(Question(built.target, "prove", ALL_SIZES, "exponent", seed=1), built).cell
    assert found.breaks_claim and set(found.erasure.bytes) == {"stack"}


@pytest.mark.slow
def test_every_report_shows_residue_that_is_not_claimed(ctexp, plant):
    folder = plant(before="static volatile limb kept; kept = exponent[0]; (void)kept;")
    run = ctexp("eval", folder, "--engines", "prove", "--bits", "128", "--secrets", "exponent")
    assert run.status == 0 and "Secrets left in memory or registers" in run.stdout
    for name in ("report.html", "report.md"):
        assert "8 bytes in static data" in (run.out / name).read_text()
    (sarif,) = run.out.glob("*.sarif")
    (note,) = json.loads(sarif.read_text())["runs"][0]["results"]
    assert (note["ruleId"], note["level"]) == ("residue", "note")


def claiming(*cells):
    results = run_of(*cells)
    results.impls["x"].erases = ["exponent"]
    return results


TESTED = cell("x", "trace")


@pytest.mark.parametrize(
    ("cells", "status"),
    [
        ([proved("x", erasure=ERASED)], 0),
        ([proved("x", erasure=ERASED | {"state": "unknown", "doubt": "Why."}), TESTED], 3),
        ([proved("x")], 3),
        ([proved("x", erasure=UNCLAIMED)], 3),  # merged from a run before the claim
        ([cell("x", "prove", verdict="inconclusive"), TESTED], 3),
        ([cell("x", "prove", verdict="skipped", skip_cause="tool"), TESTED], 3),
        ([cell("x", "prove", None, verdict="inconclusive"), proved("x", erasure=ERASED)], 3),
        ([cell("x", "prove", 64, "skipped", skip_cause="size"), proved("x", erasure=ERASED)], 0),
        ([TESTED], 0),  # The run did not set out to prove anything.
    ],
)
def test_only_a_proof_settles_the_claim(cells, status):
    assert status_of(claiming(*cells)) == status
    assert status_of(run_of(*cells)) == 0


def test_the_gate_fails_a_dropped_claim_but_not_residue_that_nobody_claimed():
    for baseline, status in ((run_of(proved("x")), 0), (claiming(proved("x", erasure=ERASED)), 1)):
        now = run_of(proved("x", erasure=UNCLAIMED))
        hold_against(baseline, now, "baseline", 0.1, whole=True)
        assert status_of(now) == status


def test_the_gate_fails_new_residue_even_if_it_is_accepted(tmp_path):
    found = {"function": "f", "kind": "residue", "accepted": "Why."}
    accepted = UNCLAIMED | {"claimed": True, "findings": [found]}
    for before, status in ((ERASED, 1), (accepted, 0)):
        text = encode_baseline(slimmed(claiming(proved("x", erasure=before)))).decode()
        now = claiming(proved("x", erasure=accepted))
        hold_against(parse_baseline(text, tmp_path, 9), now, "baseline", 0.1, whole=True)
        assert status_of(now) == status
