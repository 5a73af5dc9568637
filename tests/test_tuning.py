"""`ctexp tune`. The races are made up, so no test depends on a time."""

import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from conftest import ALL_CLAIMS
from test_didier import IFMA_PIECE, SMALL

from ctexp import api
from ctexp.harness import host
from ctexp.harness.bench.effort import Effort
from ctexp.harness.build import Target, build, present_kernels
from ctexp.harness.engine import Answer, make_cell
from ctexp.harness.errors import InputError, WrongResult
from ctexp.harness.machine import MACHINE
from ctexp.harness.machine.x86_64 import X86_64
from ctexp.harness.tuning import definitions
from ctexp.leakage.emulator import engine as emulator
from ctexp.scripts.running.catalogue import resolve
from ctexp.scripts.running.progress import Progress
from ctexp.scripts.tuning import command, search, stored

TOP = "#ifndef CTEXP_TUNED_WAY\n#define CTEXP_TUNED_WAY(bits) 0\n#endif"
LEAKS = "if (CTEXP_TUNED_WAY(c->bits) == 2 && exponent[0] & 1) sink = 1;"
WRONG = "if (CTEXP_TUNED_WAY(c->bits) == 3 && base[0] == 0) result[0] ^= 2;"


@pytest.fixture(autouse=True)
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("CTEXP_TUNING", str(tmp_path / "tuning.json"))
    return tmp_path / "tuning.json"


@pytest.fixture
def impl(plant):
    manifest = f"{ALL_CLAIMS}\n[tune]\nway = [1, 2, 3]\n"
    return resolve([os.fspath(plant(manifest=manifest, top=TOP, before=LEAKS, after=WRONG))])[0]


def store(impl, picks):
    speedups = dict.fromkeys(picks, 1.25)
    tuning = stored.Tuning(sources_sha256=stored.fingerprint(impl), picks=picks, speedups=speedups)
    stored.save({impl.name: tuning})


def tuned_with(monkeypatch, impl, sizes, times):
    """`times` has, by size and way, the range of ticks in each race. Anything else takes 100."""

    def race(asked, _effort):
        for question, built, _ in asked:
            way = built.impl.picks.get(question.bits, {}).get("way")
            low, high = (
                times[question.bits, way].pop(0) if (question.bits, way) in times else (100, 100)
            )
            floors = np.array([(low + high) / 2, *np.linspace(low, high, 40)])
            yield Answer(make_cell(question, built.info, "pass", "")), floors

    monkeypatch.setattr(search.bench, "race", lambda *arguments: list(race(*arguments)))
    return search.tune(impl, sizes, Effort(0, 0), Progress())


def test_a_macro_gives_each_size_its_pick():
    assert definitions({1024: {"w": 5}, 512: {"w": 4, "kernel": "A"}}) == [
        "-DCTEXP_TUNED_KERNEL(bits)=((bits)==512?A:0)",
        "-DCTEXP_TUNED_W(bits)=((bits)==512?4:(bits)==1024?5:0)",
    ]


@pytest.mark.slow
def test_only_a_clear_and_repeated_win_replaces_the_default(monkeypatch, impl):
    times = {
        (64, 1): [(89, 91)],
        (64, 2): [(79, 81), (79, 81)],
        (65, 1): [(70, 110)],  # its interval covers a tie
        (66, 1): [(79, 81), (99, 101)],  # it was lucky
        (67, 1): [(99.5, 99.5)],  # too small a gain
        (64, 3): [(300, 300)],
        (65, 3): [(300, 300)],
        (66, 3): [],  # it is out by now
    }
    found = tuned_with(monkeypatch, impl, [64, 65, 66, 67], times)
    assert found.picks == {64: {"way": 2}}
    assert found.speedups == {64: 1.25, 65: 1, 66: 1, 67: 1}
    assert found.undecided == [65]


def test_a_shared_core_neither_crowns_the_defaults_nor_drops_a_tuning(monkeypatch, impl, capsys):
    store(impl, {64: {"way": 2}, 65: {"way": 2}})
    noisy = stored.Tuning(
        sources_sha256=stored.fingerprint(impl), picks={}, speedups={64: 1, 65: 1}, undecided=[64]
    )
    monkeypatch.setattr(search, "tune", lambda *_: noisy)
    assert command.run([str(impl.path)], [64, 65], 0.01) == 3
    assert stored.load()[impl.name].picks == {64: {"way": 2}}
    assert "way = 2 (undecided)" in capsys.readouterr().out


@pytest.mark.slow
def test_a_winner_with_a_rare_wrong_result_is_refused(monkeypatch, impl):
    with pytest.raises(WrongResult, match="at 64 bits, with way = 3"):
        tuned_with(monkeypatch, impl, [64], {(64, 3): [(50, 50)] * 2})


@pytest.mark.slow
def test_the_tuned_binary_is_the_one_that_is_proved(impl):
    store(impl, {64: {"way": 2}})

    def cells(**options):
        found = api.evaluate(impl.path, engines="prove", secrets="exponent", **options)
        return found.cells

    picked, other_size = cells(bits=[64, 65])
    (plain,) = cells(bits=64, tuning="off")
    assert (picked.verdict, other_size.verdict, plain.verdict) == ("leak", "pass", "pass")
    assert (picked.build.tuning, plain.build.tuning) == ({64: {"way": 2}}, None)
    assert picked.build.sha256 != plain.build.sha256
    assert "--tuning off" in plain.again
    elsewhere = Target(stored.applied(impl, stored.picks_for([impl])), "gcc", cpu="x86-64")
    assert elsewhere.describe().tuning is None


@pytest.mark.skipif(MACHINE is not X86_64 or not shutil.which("bochs"), reason="It needs Bochs")
@pytest.mark.slow
@pytest.mark.parametrize(("has_ifma", "verdict"), [(True, "leak"), (False, "pass")])
@pytest.mark.exhaustive
def test_the_emulator_stands_in_only_for_the_tuned_code(plant, monkeypatch, has_ifma, verdict):
    fault = "if (CTEXP_TUNED_WAY(64) == 2 && x[0] & 1) sink = 1;"
    top, after = IFMA_PIECE.format(fault=fault), "planted_ifma(result);"
    planted = plant(manifest=f"{ALL_CLAIMS}\n[tune]\nway = [2]\n", top=f"{TOP}\n{top}", after=after)
    question, built = planted.ask("emulator", 64, "base")
    tuned = replace(built.target, impl=replace(built.impl, picks={64: {"way": 2}}))
    features = MACHINE.base_features | MACHINE.targets["x86-64-ifma" if has_ifma else "x86-64"]
    monkeypatch.setattr(host, "cpu_features", lambda: features)
    cell = emulator.emulated(question, replace(built, target=tuned), SMALL).cell
    assert (cell.verdict, bool(cell.build.tuning)) == (verdict, has_ifma)


@pytest.mark.exhaustive
def test_a_bundle_repeats_its_own_tuning_and_not_the_readers(ctexp, impl, tmp_path):
    options = str(impl.path), "--engines", "check", "--bits", "64"
    for name, then, now in (("a", {64: {"way": 1}}, {}), ("b", {}, {64: {"way": 3}})):
        store(impl, then)
        assert ctexp("eval", *options, "--out", name).status == 0
        assert ctexp("bundle", name, "--out", f"{name}.bundle").status == 0
        store(impl, now)
        assert ctexp("reproduce", f"{name}.bundle", "--out", f"again-{name}", "--yes").status == 0
        (cell,) = json.loads((tmp_path / f"again-{name}" / "results.json").read_text())["cells"]
        assert cell["build"].get("tuning") == ({"64": {"way": 1}} if then else None)


@pytest.mark.exhaustive
def test_the_command_tunes_shows_and_drops(ctexp, impl):
    done = ctexp("tune", str(impl.path), "--bits", "64", "--seconds", "0.01")
    found = stored.load()[impl.name]
    assert (done.status, set(found.speedups)) == (3 if found.undecided else 0, {64})
    store(impl, {64: {"way": 2}})
    assert "way = 2" in ctexp("tune", "--show").stdout
    assert ctexp("tune", "--drop", str(impl.path)).status == 0
    assert stored.load() == {}
    assert ctexp("tune", "ladder").status == 2


def test_a_tuning_holds_for_one_cpu_and_one_source(monkeypatch, impl):
    store(impl, {64: {"way": 2}})
    with monkeypatch.context() as other:
        other.setattr(host, "cpu_model", lambda: "another")
        assert stored.picks_for([impl]) == {}
        store(impl, {64: {"way": 1}})
    assert stored.picks_for([impl]) == {impl.name: {64: {"way": 2}}}
    (impl.path / "impl.c").write_text("changed")
    assert stored.picks_for([impl]) == {}


@pytest.mark.parametrize(
    ("change", "stands"),
    [
        ({"cflags": ["-DOTHER"]}, False),
        ({"kernel": "portable"}, False),
        ({"tune": {"way": [2, 4]}}, False),
        ({"summary": "Reworded", "default": False}, True),
    ],
)
def test_a_tuning_holds_for_one_way_to_build(impl, change, stands):
    store(impl, {64: {"way": 2}})
    changed = replace(impl, manifest=impl.manifest.model_copy(update=change))
    assert bool(stored.picks_for([changed])) == stands


@pytest.mark.parametrize("text", ["", "[]", '{"cells": []}', '{"ctexp_tuning": 2, "cpus": {}}'])
def test_a_broken_file_is_named_and_stops_only_what_it_could_tune(file, impl, text):
    file.write_text(text)
    with pytest.raises(InputError, match=r"tuning\.json is not a tuning file"):
        stored.picks_for([impl])
    assert stored.picks_for(resolve(["ladder"])) == {}


def test_only_what_the_manifest_offers_reaches_the_compiler(impl):
    with pytest.raises(InputError, match="way = 4, which its"):
        stored.applied(impl, {impl.name: {64: {"way": 4}}})


@pytest.mark.parametrize("line", ["way = []", "way = [0]", 'way = ["a b"]', "Way = [1]", "way = 1"])
def test_a_bad_offer_is_refused(plant, line):
    with pytest.raises(InputError, match=r"impl\.toml: tune\.[wW]ay"):
        resolve([os.fspath(plant(manifest=f"[tune]\n{line}"))])


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["fastest", "fastest-x2", "fastest-batch"])
def test_every_candidate_of_the_built_ins_is_right_and_proved(name):
    (impl,) = resolve([name])
    needs = {"SCALAR": "adx", "AVX2": "fma", "IFMA": "ifma"}
    kernels = [each for each in impl.manifest.tune["kernel"] if needs[each] in present_kernels()]
    pairs = [{"kernel": k, "window": w} for k in kernels for w in impl.manifest.tune["window"]]
    picks = dict(enumerate(pairs, 1025 - len(pairs)))
    store(impl, picks)
    found = api.evaluate(name, engines=["check", "prove"], bits=list(picks), profile="quick")
    assert {cell.verdict for cell in found.cells} == {"pass"}
    assert {cell.build.sha256 for cell in found.cells} != {build(Target(impl, "gcc")).info.sha256}
