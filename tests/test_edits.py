"""Which edits of a source leave a reviewed site what it was, for a baseline and an entry."""

import tomllib

import pytest
from made_up import as_baseline, cell, run_of

from ctexp.harness.assessment.run import Assessment
from ctexp.harness.findings import Finding, Frame
from ctexp.harness.manifest import Manifest
from ctexp.leakage import identity
from ctexp.leakage.accepting import mark_accepted
from ctexp.scripts.gating import gate
from ctexp.scripts.gating.new_sites import sites_gone
from ctexp.scripts.reporting import leaks
from ctexp.scripts.reporting.accept_entries import entries

# LEAK marks the line that branches, and CALL each line that calls its function.
C = """\
#include "lib/abi.h"
limb public_table[8], secret_table[8];
static size_t trim(const limb *a, size_t n) {
    while (n > 1 && a[n - 1] == 0) n--; // LEAK
    return n;
}
static int modexp(void *context, limb *result, const limb *exponent, size_t n) {
    alignas(64) limb power[MAX_LIMBS], key[MAX_LIMBS];
    limbs_copy(key, exponent, n);
    raise(power, key);
    limbs_copy(result, power, n); used = trim(power, n); // CALL
    return 0;
}
"""
CALL = "limbs_copy(result, power, n); used = trim(power, n); // CALL"
RUST = """\
impl Number {
    fn trim<'a>(a: &'a [u64]) -> usize {
        if a[0] == 0 { return 0; } // LEAK
        1
    }
    fn modexp(result: &mut [u64], exponent: &[u64]) {
        let mut power: Vec<u64> = raise(exponent);
        let used = trim(&power); // CALL
    }
}
"""
GO = """\
package main
func trim(a []uint64) int {
    for i := len(a) - 1; a[i] == 0; i-- { // LEAK
    }
}
func modexp(exponent []uint64) {
    power, key := raise(exponent)
    var spare []uint64
    used := trim(power, spare) // CALL
    keep(used, key)
}
"""
HARMLESS = {
    "two statements are parted": (C, [(CALL, CALL.replace("n); used", "n);\nused"))]),
    "the arguments are wrapped": (C, [("trim(power, n); // CALL", "trim( // CALL\npower,\nn);")]),
    "the call is taken out": (
        C,
        [(CALL, "limbs_copy(result, power, n);\nsize_t k = trim(power, n); // CALL\nused = k;")],
    ),
    "the leaking line is split": (C, [(" n--; // LEAK", " // LEAK\nn--;")]),
    "it gets braces": (C, [(" n--; // LEAK", " { // LEAK\nn--;\n}")]),
    "a local is renamed": (C, [("power", "x")]),
    "two locals swap names": (
        C,
        [("power", "_"), ("key", "power"), ("(_", "(key"), (" _", " key")],
    ),
    "a local is named like Rust's loop": (C, [("power", "loop")]),
    "a parameter is renamed": (C, [("*a,", "*number,"), (" a[", " number[")]),
    "renamed and reformatted": (C, [("power", "x"), (", ", ",\n    "), ("used =", "used =\n")]),
    "another statement changes": (C, [("    return 0;", "    wipe(key);\n    return 0;")]),
    "a macro that defines the caller is wrapped": (
        C.replace("// CALL", "") + "DEFINE(modexp, trim); // CALL",
        [("DEFINE(modexp, trim); // CALL", "DEFINE( // CALL\nmodexp,\ntrim);")],
    ),
    "Windows line ends": (C, [("\n", "\r\n")]),
    "Rust, renamed": (RUST, [("power", "x")]),
    "Rust, wrapped": (RUST, [("trim(&power); // CALL", "trim( // CALL\n&power,\n);")]),
    "Rust, a block is opened up": (RUST, [("{ return 0; } // LEAK", "{ // LEAK\nreturn 0;\n}")]),
    "Go, renamed": (
        GO,
        [("power", "x"), ("spare", "y"), ("i :=", "j :="), ("i]", "j]"), ("i-", "j-")],
    ),
    "Go, wrapped": (GO, [("trim(power, spare) // CALL", "trim( // CALL\npower,\nspare,\n)")]),
}
WRAPPED = C.replace("trim(power, n); // CALL", "trim( // CALL\npower, n);")
HARMFUL = {
    "another local is passed": (C, [("trim(power", "trim(key")]),
    "a parameter is passed": (C, [("trim(power", "trim(exponent")]),
    "renamed, and another is passed": (C, [("power", "x"), ("trim(x", "trim(key")]),
    "another global": (C.replace("trim(power", "trim(public_table"), [("m(public", "m(secret")]),
    "another extern": (
        C.replace(CALL, "extern limb one[8];\ntrim(one, n); // CALL"),
        [("one", "other_one")],
    ),
    "another member": (C.replace("trim(power", "trim(c->power"), [("->power", "->key")]),
    "an argument on the next line": (WRAPPED, [("\npower, n", "\nkey, n")]),
    "a second call on the line": (C, [("; // CALL", "; trim(key, n); // CALL")]),
    "the same call twice on the line": (C, [("; // CALL", "; used = trim(power, n); // CALL")]),
    "a macro beside the call": (C, [("; // CALL", "; TRIM(key); // CALL")]),
    "a second call on its own line": (C, [("return 0;", "trim(power, n); // CALL\nreturn 0;")]),
    "a new caller": (C + "void other() {\ntrim(power, n); // NEW\n}", [("NEW", "CALL")]),
    "a second condition": (C, [("== 0)", "== 0 && a[0])")]),
    "a second branch in the statement": (C, [("n--;", "n -= a[0] ? 1 : 2;")]),
    "another receiver": (RUST.replace("trim(&power)", "power.trim()"), [("power.t", "exponent.t")]),
    "Go, another local": (GO, [("trim(power", "trim(key")]),
}


def examined(folder, source, changes=(), manifest=""):
    """The run that an engine would give for that source."""
    for old, new in changes:
        assert old in source
        source = source.replace(old, new)
    file = folder / ("f.go" if "func " in source else "f.rs" if "fn " in source else "f.c")
    file.write_bytes(source.encode())
    lines = [line.strip() for line in source.splitlines()]

    def frames(mark):
        for number in (n for n, line in enumerate(lines, 1) if f"// {mark}" in line):
            above = "".join(lines[:number])
            name = "trim" if mark == "LEAK" else "other" if "other()" in above else "modexp"
            yield Frame(function=name, file=str(file), line=number, source=lines[number - 1])

    (leak,) = frames("LEAK")
    findings = [Finding(kind="branch", **dict(leak), stack=[leak, it]) for it in frames("CALL")]
    mark_accepted(Manifest(**tomllib.loads(manifest)), "exponent", findings)
    results = run_of(cell("x", "trace", verdict="leak"))
    for found in findings:
        found.site, found.breaks_claim = identity.fingerprint(found), not found.accepted
    results.cells[0].findings = findings
    identity.record_sites(results.cells[0], findings)
    return results


def after_edit(folder, source, changes):
    """The cells before and after, with the entry and the baseline of the first."""
    before = examined(folder, source)
    (entry,) = entries(before, None)
    after = examined(folder, source, changes, entry.replace('reason = ""', 'reason = "Public."'))
    gate.hold_against(as_baseline(before), after, "baseline", 0.1, whole=True)
    return before.cells[0], after.cells[0]


@pytest.mark.parametrize(("source", "changes"), HARMLESS.values(), ids=HARMLESS)
def test_a_harmless_edit_passes(tmp_path, source, changes):
    before, after = after_edit(tmp_path, source, changes)
    assert [(it.accepted, it.outdated_entry) for it in after.findings] == [("Public.", None)]
    assert (after.regressions, sites_gone(before, after)) == (None, [])


@pytest.mark.parametrize(("source", "changes"), HARMFUL.values(), ids=HARMFUL)
def test_another_leak_needs_another_review(tmp_path, source, changes):
    _, after = after_edit(tmp_path, source, changes)
    assert not all(found.accepted for found in after.findings)
    assert after.regressions == ["A new finding: branch in trim."]


@pytest.mark.parametrize(
    "looped",
    [
        "for (int i = 0; i < 3; i++) used = trim(power, n); // CALL",
        "do {\nif (n) {\nused = trim(power, n); // CALL\n}\n} while (n--);",
        "for (int i = 0; i < 3; i++) { result[i] = 0; used = trim(power, n); } // CALL",
    ],
)
def test_a_call_that_moves_into_any_loop_fails_the_gate_and_the_entry(tmp_path, looped):
    beside = "for (int i = 0; i < 3; i++) { result[i] = 0; } used = trim(power, n); // CALL"
    _, after = after_edit(tmp_path, C.replace(CALL, beside), [(beside, looped)])
    assert not after.findings[0].accepted
    assert after.regressions == ["A finding has moved into a loop: branch in trim."]


def test_a_site_that_is_renamed_is_still_kept_out_of_the_exponents_loop(tmp_path):
    before, after = examined(tmp_path, C), examined(tmp_path, C, [("power", "x")])
    for results, count in ((before, 0), (after, 1)):
        results.cells[0].sites_in_loop = {results.cells[0].findings[0].site: count}
    gate.hold_against(as_baseline(before), after, "baseline", 0.1, whole=True)
    assert after.cells[0].regressions == ["A finding has moved into a loop: branch in trim."]


def test_a_report_gives_the_entry_to_use_in_place_of_one_that_no_longer_matches(tmp_path):
    changes = [("trim(power", "trim(result")]
    _, after = after_edit(tmp_path, C, changes)
    (leak,) = Assessment(run_of(after)).leaks
    *_, words, entry = leaks.where(leak)
    assert "no longer matches" in str(words) and "trim(result, n)" in entry.text
    assert examined(tmp_path, C, changes, entry.text).cells[0].findings[0].accepted == "Public."
