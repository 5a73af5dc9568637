"""Installing ctexp, adding an implementation, and crossing compilers."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig

import pytest
from conftest import REPOSITORY

from ctexp.scripts.setup import doctor

DETERMINISTIC = ["--engines", "check,ctgrind,trace", "--bits", "130"]


@pytest.mark.slow
def test_a_wheel_works_in_an_empty_folder(tmp_path):
    source, site, empty = (tmp_path / name for name in ("source", "site packages", "empty"))
    ignored = shutil.ignore_patterns(".*", "build", "results", "*.egg-info", "__pycache__")
    shutil.copytree(REPOSITORY, source, ignore=ignored)
    install = ["pip", "install", "--quiet", "--no-deps", "--no-build-isolation", "--target"]
    subprocess.run([sys.executable, "-m", *install, site, source], check=True)
    shutil.rmtree(source)
    empty.mkdir()

    def ctexp(*arguments):  # -S keeps the editable install out of sight.
        env = os.environ | {"PYTHONPATH": f"{site}:{sysconfig.get_path('purelib')}"}
        command = [sys.executable, "-S", site / "bin/ctexp", *arguments]
        return subprocess.run(command, cwd=empty, env=env, capture_output=True, text=True)

    assert ctexp("new", "mine").returncode == 0
    assert ctexp("new", "mine").returncode == 2
    run = ctexp("eval", "mine", "--engines", "check,ctgrind,trace,ops", "--bits", "130")
    assert run.returncode == 0, run.stdout + run.stderr
    assert run.stdout.count("none found") == 4
    assert "scatter-byte-w5" in ctexp("list").stdout
    assert ctexp("doctor", "--packages").returncode == 0


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("rustc"), reason="needs rustc")
@pytest.mark.exhaustive
def test_the_rust_example_keeps_its_claims(ctexp, tmp_path):
    shutil.copytree(REPOSITORY / "examples/rust", tmp_path, dirs_exist_ok=True)
    lines = (tmp_path / "ladder.rs").read_text().splitlines()
    command = next(line for line in lines if "rustc" in line).split()[1:]
    subprocess.run(command, cwd=tmp_path, check=True)
    run = ctexp("eval", "ladder.so", *DETERMINISTIC)
    assert run.status == 0, run.stdout
    assert len(run.cells(verdict="pass", claim="constant-time")) == 6


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("clang-19"), reason="needs clang-19")
@pytest.mark.exhaustive
def test_branch_free_c_is_clean_under_gcc_and_leaks_under_clang(ctexp, plant, shared):
    planted = plant(
        after="limb r[3]; csub(r, result, base, n); sink = sel(base, base + 1, *exponent);"
        "sink = gather(base, n, *exponent & 3);",
        top="void csub(limb *, const limb *, const limb *, limb);"
        "limb gather(const limb *, limb, limb), sel(const limb *, const limb *, limb);",
    )
    for source in (shared / "compiler-leaks").glob("*.c"):
        shutil.copy(source, planted.folder)
    options = [*DETERMINISTIC, "--secrets", "exponent", "--cc", "gcc,clang-19", "--opt", "O2"]
    run = ctexp("eval", planted, *options)
    assert run.status == 1
    for cell in run.cells(secret="exponent"):
        leaking = {found["function"] for found in cell["findings"]}
        assert leaking == (set() if cell["build"]["cc"] == "gcc" else {"csub", "gather", "sel"})
    report = (run.out / "report.md").read_text()
    assert "| planted | gcc | tested |" in report
    assert re.search(r"\| planted \| clang-19 \| .*branch", report)


def test_doctor_names_a_missing_tool_and_its_package(ctexp, tmp_path):
    run = ctexp("doctor", env=os.environ | {"PATH": str(tmp_path)})
    assert "sudo apt-get install valgrind" in run.stdout


@pytest.mark.parametrize("noisy", [True, False])
def test_doctor_reads_the_kernels_settings(tmp_path, noisy):
    settings = {
        "cpufreq/boost": "1" if noisy else "0",
        "smt/active": "1" if noisy else "0",
        f"cpu{doctor.host.timing_core()}/cpufreq/scaling_governor": "ondemand"
        if noisy
        else "performance",
    }
    for name, value in settings.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(f"{value}\n")
    assert [bool(seen.remedy) for seen in doctor.noise(tmp_path)] == [noisy] * 3
