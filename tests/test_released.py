"""What a release stored still opens. tests/released/ has a folder for each."""

import gzip
import itertools
import json

import jsonschema
import pytest
from conftest import REPOSITORY
from made_up import as_baseline

from ctexp.harness.findings import Finding
from ctexp.harness.loading import load_results
from ctexp.harness.record import Record
from ctexp.harness.results import Cell, Results
from ctexp.scripts.bundling import reproduce
from ctexp.scripts.bundling.opening import open_bundle
from ctexp.scripts.gating import gate
from ctexp.scripts.gating.baseline import losses
from ctexp.scripts.gating.status import status_of
from ctexp.scripts.papers.stored import PaperResults
from ctexp.scripts.reporting.schema import json_schema
from ctexp.scripts.running import journal, merge, output, run
from ctexp.scripts.running.request import Request
from ctexp.scripts.tuning import stored as tuning

RELEASED = REPOSITORY / "tests" / "released"
RELEASES = ["0127e85", "ab54834"]
STORED = sorted(RELEASED.glob("*/*.json.gz"))


def unpacked(file, folder):
    path = folder / file.stem
    path.write_bytes(gzip.decompress(file.read_bytes()))
    return path


def kept(now, stored):
    """`now` without the keys that the migration added."""
    if isinstance(stored, dict):
        return {key: kept(now[key], value) for key, value in stored.items()}
    if isinstance(stored, list):
        return [kept(*pair) for pair in zip(now, stored, strict=True)]
    return now


def undeclared(value):
    if isinstance(value, Record):
        declared = type(value.block).model_fields if isinstance(value, Cell) else ()
        yield from (key for key in value.model_extra if key not in declared)
        yield from undeclared(dict(value))
    elif isinstance(value, list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from undeclared(each)


@pytest.mark.slow
@pytest.mark.parametrize("file", STORED, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_stored_results_open_whole_and_typed(file, tmp_path):
    path = unpacked(file, tmp_path)
    stored = json.loads(path.read_bytes())
    again = json.loads(output.encode(load_results(path)))
    assert kept(again, stored) == stored
    path.write_text(json.dumps(again))
    assert json.loads(output.encode(load_results(path))) == again
    assert not list(undeclared(PaperResults.model_validate(stored)))
    jsonschema.validate(stored, json_schema())


def test_an_undeclared_or_mistyped_key_is_noticed():
    cell = {"impl": "x", "bits": 2, "engine": "bench", "secret": None, "build": None}
    stored = {"schema": 1, "host": {}, "cells": [cell | {"verdict": "pass", "novel": 1}]}
    assert list(undeclared(Results.model_validate(stored))) == ["novel"]
    jsonschema.validate(stored, json_schema())
    stored["cells"][0]["ticks"] = "many"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(stored, json_schema())


def test_the_committed_schema_is_the_models(ctexp):
    assert ctexp("schema").stdout == (REPOSITORY / "docs/results.schema.json").read_text()


@pytest.mark.parametrize("release", RELEASES)
def test_an_old_merge_is_completed_by_its_missing_shard(release, tmp_path):
    partial, last = (
        merge.load_run(unpacked(RELEASED / f"{release}/{name}.json.gz", tmp_path))
        for name in ("merged-shard-1", "shard-2")
    )
    assert (partial[0].missing, status_of(partial[0])) == (["shard 2/2"], 3)
    assert status_of(merge.merge([partial, last])[0]) == 0

    stored = json.loads(output.encode(partial[0]))
    stored["missing"].insert(0, "shard work that was cut short")
    merged, _ = merge.merge([(Results.model_validate(stored), {}), last])
    assert (merged.missing, status_of(merged)) == (["shard work that was cut short"], 3)


@pytest.mark.parametrize("release", RELEASES)
def test_an_old_journal_gives_its_cells_without_other_engines_keys(release, tmp_path):
    _, answers = journal.read(unpacked(RELEASED / release / "unfinished.jsonl.gz", tmp_path))
    assert answers[0].cell.cases > 0
    assert not list(undeclared([answer.cell for answer in answers]))


@pytest.mark.slow
def test_a_copy_of_the_first_fastest_still_builds(tmp_path, ctexp):
    """Its manifest names files of the shared arithmetic, so those must stay enough."""
    (tmp_path / "lib").symlink_to(REPOSITORY / "impls" / "lib")
    (tmp_path / "mine").mkdir()
    manifest = (RELEASED / "0127e85/fastest.toml").read_text().partition("[variants")[0]
    (tmp_path / "mine/impl.toml").write_text(manifest)
    run = ctexp("eval", "mine", "--engines", "check", "--profile", "quick", "--bits", "512,513")
    assert (run.status, [cell["verdict"] for cell in run.cells()]) == (0, ["pass", "pass"])


def test_what_the_migration_adds(tmp_path):
    first, last = (
        load_results(unpacked(RELEASED / each / "eval.json.gz", tmp_path)) for each in RELEASES
    )
    assert all(cell.first_release for cell in first.cells if cell.build.sha256)
    assert {cell.lanes for cell in first.cells if cell.engine == "dudect"} == {1}
    assert not any(cell.first_release for cell in last.cells)
    assert not (first.is_baseline or last.is_baseline or last.run.inputs.may_be_private)

    stored = json.loads(gzip.decompress((RELEASED / "0127e85/eval.json.gz").read_bytes()))
    timed = next(cell for cell in stored["cells"] if "counts" in cell)
    timed["counts"]["lanes"] = 4
    (tmp_path / "batch.json").write_text(json.dumps(stored))
    tests = (
        cell for cell in load_results(tmp_path / "batch.json").cells if cell.engine == "dudect"
    )
    assert {cell.impl for cell in tests if cell.lanes == 4} == {timed["impl"]}


@pytest.mark.parametrize("release", RELEASES)
def test_a_releases_baseline_gates_before_and_after_it_is_cleaned(release, tmp_path):
    old = load_results(unpacked(RELEASED / release / "baseline.json.gz", tmp_path))
    assert losses(old, as_baseline(old)) == []
    for baseline, worse in itertools.product((old, as_baseline(old)), (False, True)):
        results = old.model_copy(deep=True)
        if worse:
            traced = next(cell for cell in results.cells if cell.engine == "trace")
            traced.verdict = "leak"
            traced.findings.append(Finding(kind="branch", function="f"))
            traced.sites = {"f": {"branch": ["0"]}}
        gate.hold_against(baseline, results, "baseline", 0.1, whole=True)
        assert (status_of(results), results.gate.compared) == (int(worse), len(old.cells))


@pytest.mark.slow
def test_a_releases_bundle_reproduces_and_its_sources_meet_its_baseline_and_journal(tmp_path):
    stored = RELEASED / "ab54834"
    bundle = open_bundle(stored / "bundle.tar.gz", tmp_path)
    options = bundle.options()
    found = reproduce.reproduce(bundle, options, tmp_path)
    assert [line.outcome for line in found.cells] == 4 * ["agrees"]

    unpacked(stored / "unfinished.jsonl.gz", tmp_path)
    baseline = unpacked(stored / "baseline.json.gz", tmp_path)
    request = Request.of(options.but(baseline=str(baseline), resume=True))
    results = run.evaluate(request, tmp_path, "", quiet=True)
    assert (status_of(results), results.gate.compared) == (0, 4)


def test_a_releases_tuning_file_opens_whole(monkeypatch):
    monkeypatch.setenv("CTEXP_TUNING", str(file := RELEASED / "ab54834/tuning.json"))
    ((cpu, tunings),) = json.loads(file.read_bytes())["cpus"].items()
    monkeypatch.setattr(tuning, "this_cpu", lambda: cpu)
    assert {name: it.model_dump(mode="json") for name, it in tuning.load().items()} == tunings
