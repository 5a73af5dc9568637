"""The adapter for Intel's mbx_exp_mb8, which is seldom installed."""

import re

import pytest

from ctexp.scripts.running.catalogue import resolve


def test_it_runs_only_by_name():
    assert "crypto-mb" not in {impl.name for impl in resolve([])}


def test_check_finds_only_the_librarys_own_fault_and_valgrind_never_passes_it(ctexp):
    options = ["--engines", "check,ctgrind", "--secrets", "exponent", "--profile", "quick"]
    run = ctexp("eval", "crypto-mb", *options, "--bits", "512,1024", "--seed", "1")
    cells = {(cell["engine"], cell["bits"]): cell for cell in run.cells(impl="crypto-mb")}
    checked = cells.pop(("check", 1024))
    assert [cell["verdict"] for cell in cells.values()] == ["skipped"] * 3
    if checked.get("skip_cause") in ("host", "cpu"):
        assert "crypto_mb" in checked["reason"] or "avx512ifma" in checked["reason"]
        pytest.skip(checked["reason"])
    if checked["verdict"] == "pass":  # a release that has mended the fault
        return
    assert checked["verdict"] == "wrong", checked["reason"]
    case = {name: int(value, 16) for name, value in checked["counterexample"].items()}
    assert case["result"] != pow(case["base"], case["exponent"], case["modulus"])
    assert re.search("0{52}|1{52}", f"{case['modulus']:b}"), "Wrong for an ordinary modulus"
