"""A claim that a run set out to examine, and did not, is no pass."""

import pytest
from made_up import as_baseline, cell, finding, proved, run_of

from ctexp import api
from ctexp.harness.options import Options
from ctexp.scripts.gating.gate import hold_against
from ctexp.scripts.gating.status import status_of
from ctexp.scripts.reporting.pages import render
from ctexp.scripts.reporting.summary import Summary
from ctexp.scripts.running.evaluation import Evaluation, describe
from ctexp.scripts.running.merge import merge
from ctexp.scripts.running.progress import Progress
from ctexp.scripts.running.request import Request

CLAIMED = {"claim": "constant-time"}
NO_SECRET = {"secret": None, "claim": None}
PROVED = proved("x", **CLAIMED)
UNSEARCHED = cell("x", "prove", None, "inconclusive", **CLAIMED)
ERASED = {"erasure": {"claimed": True, "state": "erased"}}


def skipped(engine, cause="size", **more):
    return cell("x", engine, verdict="skipped", skip_cause=cause, **more)


def claiming(*cells, claim="constant-time", **manifest):
    results = run_of(*cells, run={"named_impls": True})
    stated = {"claims": {"exponent": claim}} | manifest
    results.impls["x"] = results.impls["x"].model_copy(update=stated)
    return results


def merged(*runs):
    return merge([(run, {}) for run in runs])[0]


NAMED = {
    "no size was checked": ([skipped("check", **NO_SECRET)], {}, 3),
    "no size was timed": ([skipped("bench", **NO_SECRET)], {}, 0),
    "only proved": ([skipped("check", "cpu", **NO_SECRET), PROVED], {}, 0),
    "no timing test": ([cell("x", "check", **NO_SECRET), skipped("dudect", **CLAIMED)], {}, 3),
    "no timing test, but a proof": ([skipped("dudect", **CLAIMED), PROVED], {}, 0),
    "no model": ([PROVED, skipped("ops", claim=None)], {"model_claims": ["sequence"]}, 3),
    "no model, and no claim on it": ([PROVED, skipped("ops", claim=None)], {}, 0),
    "no proof of erasure": ([skipped("prove")], {"erases": ["exponent"]}, 3),
    "an unusual size without a proof": ([skipped("prove", **CLAIMED), UNSEARCHED], {}, 3),
    "an unusual size": ([skipped("prove", **CLAIMED), proved("x", bits=None, **CLAIMED)], {}, 0),
}


@pytest.mark.parametrize(("cells", "manifest", "status"), NAMED.values(), ids=NAMED)
def test_another_implementations_answers_do_not_count(cells, manifest, status):
    others = [cell("y", each["engine"], 512) for each in cells]
    assert status_of(claiming(*cells, *others, **manifest)) == status


def test_a_failed_search_is_no_proof_for_all_sizes():
    summary = Summary(results := claiming(PROVED, UNSEARCHED))
    text = summary.leakage(summary.rows[0], "exponent").text
    assert (status_of(results), text) == (0, "proved at 2048, but not for other sizes")
    api.assert_holds(results)
    with pytest.raises(api.NotExamined, match="not for other sizes"):
        api.assert_holds(results, proved=True)


def test_the_assertion_needs_evidence_on_erasure():
    erases = {"erases": ["exponent"]}
    with pytest.raises(api.NotExamined, match="erase the exponent was not examined"):
        api.assert_holds(claiming(cell("x", "trace", **CLAIMED), **erases))
    api.assert_holds(claiming(proved("x", **ERASED), claim="none", **erases), proved=True)
    narrow = claiming(proved("x", scope={"concrete": ["base"]}, **ERASED), claim="none", **erases)
    api.assert_holds(narrow)
    with pytest.raises(api.NotExamined, match="erase the exponent is not proved"):
        api.assert_holds(narrow, proved=True)


@pytest.mark.parametrize(
    ("needed", "target", "status"),
    [
        ([], None, 3),
        (["avx512ifma"], None, 0),  # The baseline is from a better host.
        (None, None, 0),  # It is from an earlier release, which did not record `cpu`.
        (None, "x86-64-adx", 3),
    ],
)
def test_a_manifest_cannot_take_a_build_out_of_the_gate(needed, target, status):
    build = {"build": PROVED["build"] | {"target": target}}
    baseline = as_baseline(claiming(PROVED | build, proved("y"), cpu=needed))
    results = claiming(skipped("prove", "cpu", **CLAIMED) | build, proved("y"), cpu=["avx512ifma"])
    hold_against(baseline, results, "baseline", 0.1, whole=False)
    assert status_of(results) == status


def test_a_run_records_the_features_that_the_manifest_asks_for():
    (target,) = Request.of(Options(impls=["crypto-mb"])).targets
    assert describe(target.impl).cpu == ["avx512ifma"]


def test_one_runs_baseline_does_not_excuse_another_run():
    gated = run_of(proved("y"))
    hold_against(run_of(proved("y")), gated, "baseline", 0.1, whole=False)
    noisy = claiming(cell("x", "dudect", verdict="inconclusive", **CLAIMED))
    assert [status_of(merged(gated, each)) for each in (noisy, claiming(PROVED))] == [3, 0]


def test_a_baseline_still_excuses_its_own_run_in_a_merge():
    quiet = claiming(cell("x", "dudect", **CLAIMED))
    gated = claiming(cell("x", "dudect", verdict="inconclusive", **CLAIMED))
    hold_against(quiet, gated, "baseline", 0.1, whole=False)
    assert [status_of(each) for each in (gated, quiet, merged(gated, quiet))] == [0, 0, 0]


@pytest.mark.parametrize("earlier", [PROVED, cell("x", "check", **NO_SECRET)])
@pytest.mark.parametrize(("sources", "status"), [("edited", 3), ("first", 0), (None, 0)])
def test_an_earlier_pass_is_not_about_sources_that_could_not_be_built(earlier, sources, status):
    asked = {key: earlier[key] for key in ("secret", "claim")}
    old = claiming(earlier, sources_sha256="first")
    new = claiming(skipped(earlier["engine"], "host", sha256=None, **asked), sources_sha256=sources)
    results = merged(old, new)
    assert status_of(results) == status
    assert ("examined only another binary" in render(results)["report.md"]) == bool(status)
    assert status_of(merged(new, old)) == 0  # The last run is the one that was built.


@pytest.mark.parametrize(("claim", "status"), [("constant-time", 3), ("control-flow", 0)])
def test_a_merge_holds_an_earlier_leak_to_the_latest_claim(claim, status):
    earlier = run_of(proved("x", finding("line"), bits=512))
    assert status_of(merged(earlier, claiming(proved("x", claim=claim), claim=claim))) == status


def test_proofs_for_this_cpu_alone_belong_to_another_run():
    options = Options(impls=["ladder"], engines=["prove"], bits=[64])
    requests = map(Request.of, (options, options.but(target=["native"])))
    assert len({Evaluation(each, Progress()).results("").run.plan for each in requests}) == 2
