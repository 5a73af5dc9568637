"""Two architectures in one run, gate and report. Nothing here needs a cross compiler."""

import os
import subprocess
from dataclasses import replace

import pytest
from conftest import REPOSITORY, listed_as_x86_only, x86_only
from made_up import cell, proved, run_of, timed

from ctexp.harness import cores, cross, host, sysroot, timer
from ctexp.harness.build import Target, build
from ctexp.harness.elf import machine_of
from ctexp.harness.errors import InputError, Unavailable, WrongCpu
from ctexp.harness.files import ROOT
from ctexp.harness.machine import MACHINE
from ctexp.harness.machine.aarch64 import AARCH64
from ctexp.harness.manifest import load
from ctexp.harness.toolchain import Compiler
from ctexp.leakage.cpu_queries import may_take_other_path
from ctexp.scripts.gating import gate
from ctexp.scripts.gating.baseline import absent_tools
from ctexp.scripts.gating.status import status_of
from ctexp.scripts.reporting import run_diff
from ctexp.scripts.reporting.pages import render
from ctexp.scripts.reporting.summary import Summary
from ctexp.scripts.running import provenance
from ctexp.scripts.running.merge import merge
from ctexp.scripts.setup import doctor

CLAIMED = {"claim": "constant-time"}
ARM_HOST = {"architecture": "aarch64", "timer": "nanoseconds", "timer_step": 40}


def arm(made, target="aarch64"):
    return made | {"build": made["build"] | {"architecture": "aarch64", "target": target}}


def skipped(impl, engine, cause):
    return cell(impl, engine, verdict="skipped", skip_cause=cause, **CLAIMED)


def test_every_test_that_is_listed_as_x86_only_exists():
    for file, test, _ in listed_as_x86_only():
        assert f"def {test}" in (REPOSITORY / "tests" / file).read_text(), test


def test_merging_lends_no_verdict_to_another_architecture():
    x86 = run_of(proved("a", **CLAIMED), arm(cell("a", "ctgrind", **CLAIMED)))
    native = run_of(arm(skipped("a", "prove", "tool"), None), host=ARM_HOST)
    merged, _ = merge([(x86, {}), (native, {})])
    summary = Summary(merged)
    assert {row.label: summary.leakage(row, "exponent").text for row in summary.rows} == {
        "a (gcc -O2)": "proved at 2048",
        "a (gcc -O2 for aarch64)": "none found at 2048",
        "a (gcc -O2 for native aarch64)": "inconclusive at 2048 (no prove)",
    }
    assert status_of(merged) == 3
    assert [merged.is_foreign(each) for each in merged.cells] == [False, True, False]


@pytest.mark.parametrize("target", ["aarch64", None])
def test_a_baseline_is_held_only_against_its_own_architecture(target):
    made = cell("a", "trace")
    results = run_of(arm(made, target))
    gate.hold_against(run_of(made), results, "old", 0.1, whole=False)
    assert (results.gate.compared, status_of(results)) == (0, 3)
    assert any("aarch64 (trace)" in note for note in results.gate.notes)

    results = run_of(made, arm(skipped("a", "trace", "tool"), target))
    gate.hold_against(run_of(made, arm(made, target)), results, "old", 0.1, whole=False)
    assert results.gate.compared == 2
    assert [text.partition(",")[0].split()[-1] for text in results.gate.lost] == ["aarch64"]


@pytest.mark.parametrize(
    ("engine", "target", "status"),
    [
        ("prove", "aarch64", 3),  # Only the manifest can have changed.
        ("ops", "aarch64", 0),  # The baseline is from an Arm host.
        ("prove", None, 0),  # It is from one with more features.
    ],
)
def test_a_manifest_cannot_take_the_arm_build_out_of_the_gate(engine, target, status):
    x86 = proved("a", **CLAIMED)
    results = run_of(x86, arm(skipped("a", engine, "cpu"), target), run={"named_impls": True})
    gate.hold_against(run_of(x86, arm(cell("a", engine), target)), results, "old", 0.1, whole=False)
    assert status_of(results) == status


def test_each_architecture_has_its_own_version_of_a_library():
    def shard(index, version, architecture=lambda made: made):
        made = cell("a", "trace", bits=index)
        library = {"name": "libgmp", "version": version, "path": "/libgmp.so", "sha256": version}
        made["build"]["libraries"] = [library]
        return run_of(architecture(made), run={"shards": [index], "shard_count": 2}), {}

    assert status_of(merge([shard(1, "6.2"), shard(2, "6.3", arm)])[0]) == 0
    with pytest.raises(InputError, match=r"6\.2 in one shard"):
        merge([shard(1, "6.2", arm), shard(2, "6.3", arm)])


def test_a_diff_names_the_architecture_that_one_run_lacks():
    made = cell("a", "trace")
    *_, alone = run_diff.compare(run_of(made, arm(made)), run_of(made))
    assert alone.lines == ["a for aarch64, trace, at 2048 bits."]


@pytest.mark.parametrize(
    ("present", "absent"), [("valgrind", ["valgrind-aarch64"]), ("valgrind-aarch64", [])]
)
def test_the_hosts_valgrind_does_not_count_for_the_roots(present, absent):
    results = run_of(arm(skipped("a", "trace", "tool")), host={"tools": {present: "3.19"}})
    assert absent_tools(results) == absent


def test_a_run_is_not_resumed_with_another_timer():
    counter, cycles = (run_of(host=ARM_HOST | more) for more in ({}, {"timer": "user-mode cycles"}))
    assert provenance.is_same_examiner(counter, counter)
    assert not provenance.is_same_examiner(counter, cycles)


@pytest.mark.parametrize(
    ("more", "named", "status"),
    [
        ([arm(proved("a", **CLAIMED)), arm(skipped("a", "dudect", "cpu"))], True, 0),
        ([arm(skipped("a", "prove", "host"))], False, 3),
        ([arm(skipped("a", "prove", "cpu"))], True, 0),  # for x86-64 only, and examined there
        ([arm(skipped("b", "prove", "cpu"))], True, 3),
        ([arm(skipped("b", "prove", "cpu"))], False, 0),
        ([skipped("b", "prove", "cpu")], True, 3),  # It needs a feature that the host lacks.
        ([skipped("b", "prove", "cpu")], False, 0),
        ([arm(skipped("a", "prove", "size"))], True, 3),
    ],
)
def test_what_a_cpu_left_unexamined_is_no_pass(more, named, status):
    results = run_of(proved("a", **CLAIMED), *more, run={"named_impls": named})
    assert status_of(results) == status


def test_a_report_names_the_timer_of_the_host_that_measured():
    page = render(run_of(arm(timed("a", 5000), None), host=ARM_HOST))["report.html"]
    assert "nanoseconds per exponentiation (by the virtual counter" in page
    assert "steps of 40" in page
    assert "TSC" not in page


def test_code_that_needs_another_architecture_is_skipped(plant):
    planted = plant(manifest='cpu = ["avx2"]')
    with pytest.raises(WrongCpu, match="for x86-64 only: it needs avx2"):
        planted.build(cpu="aarch64")
    with pytest.raises(WrongCpu, match="for AArch64 only: it needs asimd"):
        plant(manifest='cpu = ["asimd"]').build(cpu="x86-64")


@x86_only
def test_a_binary_is_never_examined_under_another_architectures_name(plant):
    path = plant().build().path
    assert (machine_of(path), machine_of(ROOT / "Makefile")) == (MACHINE, None)
    with pytest.raises(Unavailable, match="is built for x86-64, not AArch64"):
        build(Target(load(path)[0], "gcc", cpu="aarch64"))


@x86_only
@pytest.mark.parametrize(("cpu", "misled"), [("native", False), ("x86-64", True)])
def test_the_kernels_files_describe_no_target(plant, cpu, misled):
    built = plant(before='if (sink) fopen("/proc/cpuinfo", "r");').build(cpu=cpu)
    assert may_take_other_path(built, [built.path]) is misled


def test_no_flag_makes_the_arm_target_this_cpu(plant):
    planted = plant(manifest='cflags = ["-mcpu=native", "-mtune=native", "-DX"]')
    flags = Target(load(planted.folder)[0], "gcc", cpu="aarch64").flags
    assert flags[-2:] == ["-march=armv8-a", "-DX"]
    assert "native" not in " ".join(flags)


@x86_only
def test_the_systems_cross_compiler_does_not_stand_in_for_your_own(tmp_path, monkeypatch):
    own = tmp_path / "own"
    own.mkdir()
    for tool in (own / "gcc", tmp_path / "aarch64-linux-gnu-gcc", tmp_path / "qemu-aarch64-static"):
        tool.write_text("#!/bin/sh\necho gcc 1\n")
        tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(cross, "root", lambda _: tmp_path)
    with pytest.raises(Unavailable, match="own/aarch64-linux-gnu-gcc is missing"):
        cross.compiler(AARCH64, str(own / "gcc"))
    (twin := own / "aarch64-linux-gnu-gcc").symlink_to("gcc")
    assert cross.compiler(AARCH64, str(own / "gcc"))[0] == str(twin)


@pytest.fixture
def installer(tmp_path, monkeypatch):
    """Stands in for mmdebstrap, whose last argument is the folder. It counts its runs in a file."""

    def write(script):
        (tmp_path / "mmdebstrap").write_text(
            f"#!/bin/bash\necho >> {tmp_path}/runs\nmkdir -p ${{!#}}/lib; cd ${{!#}}/lib\n{script}"
        )
        (tmp_path / "mmdebstrap").chmod(0o755)
        return tmp_path / "runs"

    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("CTEXP_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv(sysroot.OWN_ROOT, raising=False)
    monkeypatch.setattr(sysroot, "_release", lambda: ("debian", "bookworm"))
    return write


def test_a_root_is_installed_once_and_its_links_stay_inside(installer, monkeypatch):
    runs = installer("touch real; ln -s /lib/real ld-linux-aarch64.so.1")
    root = sysroot.require(AARCH64)
    assert (root / "lib" / "ld-linux-aarch64.so.1").resolve() == root / "lib" / "real"
    assert (sysroot.require(AARCH64), runs.read_text()) == (root, "\n")
    monkeypatch.setenv(sysroot.MORE_PACKAGES, "libbearssl-dev")
    assert sysroot.require(AARCH64) != root


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("touch ld-linux-aarch64.so.1; echo 'E: no network'; exit 1", "says: no network"),
        ("true", "has no /lib/ld-linux"),
    ],
)
def test_a_root_that_cannot_be_installed_is_named_and_not_kept(installer, script, message):
    runs = installer(script)
    for _ in range(2):
        with pytest.raises(Unavailable, match=f"could not be installed: .*{message}"):
            sysroot.require(AARCH64)
    assert (sysroot.is_installed(AARCH64), runs.read_text()) == (False, "\n")


@x86_only
def test_doctor_names_the_missing_cross_tools_and_installs_nothing(installer, monkeypatch):
    runs = installer("true")
    monkeypatch.setenv("PATH", str(runs.parent))
    monkeypatch.setattr(cross, "_qemu_package", lambda: "qemu-user-static")
    (found,) = doctor.foreign_targets()
    assert found.subject == "--target aarch64"
    assert "qemu-user-static gcc-aarch64-linux-gnu" in found.remedy
    with pytest.raises(Unavailable, match="install qemu-user-static"):
        cross.root(AARCH64)
    assert not runs.exists()


@pytest.mark.parametrize("flags", [["-static"], ["-static-pie"], []])
def test_a_qemu_without_the_suffix_is_taken_only_if_it_is_static(tmp_path, monkeypatch, flags):
    qemu = tmp_path / "qemu-aarch64"
    subprocess.run(["gcc", *flags, "-xc", "-", "-o", qemu], input=b"int main(){}", check=True)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert cross.static_qemu(AARCH64) == (str(qemu) if flags else None)


@pytest.mark.parametrize(
    ("release", "qemu", "perf"),
    [
        ("12", "qemu-user-static", "linux-perf"),
        ("24.04", "qemu-user-static", "linux-tools-generic"),
        ("25.04", "qemu-user", "linux-tools-generic"),
        ("13", "qemu-user", "linux-perf"),
        ("25.10", "qemu-user", "linux-perf"),
    ],
)
def test_packages_are_those_of_the_release(tmp_path, monkeypatch, release, qemu, perf):
    (tmp_path / "os-release").write_text(f'NAME="Any"\nVERSION_ID="{release}"\n')
    monkeypatch.setattr(host, "_OS_RELEASE", tmp_path / "os-release")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert cross.missing_packages(AARCH64)[0] == qemu
    with pytest.raises(Unavailable, match=f"install {perf}$"):
        host.require_tool("perf")


@pytest.fixture
def big_little(tmp_path, monkeypatch):
    """Four Cortex-A55 and four A76 of two speeds, as the kernel lists them."""
    files = {f"cpu{n}/cpu_capacity": (405, 1024, 1002)[(n > 3) + (n > 5)] for n in range(8)}
    files |= {"armv8_cortex_a55/cpus": "0-3", "armv8_cortex_a55/type": 8}
    files |= {"armv8_cortex_a76/cpus": "4-7", "armv8_cortex_a76/type": 9}
    files |= {"arm_dsu_0/cpus": "0-7", "arm_dsu_0/type": 7}
    entry = "processor\t: {}\nFeatures\t: fp asimd dit\nCPU implementer\t: 0x41\nCPU part\t: {}\n\n"
    files["cpuinfo"] = "".join(entry.format(n, "0xd0b" if n > 3 else "0xd05") for n in range(8))
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    for module, name in ((cores, "PMUS"), (cores, "CPUS")):
        monkeypatch.setattr(module, name, tmp_path)
    for module in (cores, host):
        monkeypatch.setattr(module, "MACHINE", AARCH64)
    monkeypatch.setattr(host, "CPUINFO", tmp_path / "cpuinfo")
    monkeypatch.setattr(host, "_cpuinfo", host._cpuinfo.__wrapped__)


@pytest.mark.parametrize(
    ("affinity", "core", "cpu"),
    [
        (range(8), (5, "performance", 9), "part 0xd0b)"),
        ([0, 7], (7, "performance", 9), "part 0xd0b)"),
        (range(4), (3, "efficiency", 8), "part 0xd05), efficiency core"),
    ],
)
@pytest.mark.usefixtures("big_little")
def test_a_big_core_times_and_names_the_cpu(monkeypatch, affinity, core, cpu):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(affinity))
    assert cores.for_timing() == core
    assert host.cpu_model() == f"AArch64 (implementer 0x41, {cpu}"
    assert host.cpu_features() == {"fp", "asimd", "dit"}


@pytest.mark.parametrize(
    ("wish", "counts_cycles", "expected"),
    [
        (None, True, ("user-mode cycles", "cycles", None)),
        (None, False, ("nanoseconds", "counter", 40)),
        ("counter", True, ("nanoseconds", "counter", 40)),
    ],
)
def test_cycles_are_counted_where_allowed(tmp_path, monkeypatch, wish, counts_cycles, expected):
    advances = {"cycles": "90" if counts_cycles else None, "counter": "40"}
    monkeypatch.setenv("CTEXP_CACHE", str(tmp_path))
    monkeypatch.setattr(timer, "_smallest_advance", lambda _, source: advances[source])
    assert timer.choose(AARCH64, wish) == expected


def test_a_perf_event_serves_as_a_timer_for_every_thread():
    """The task's clock stands for cycles, which a virtual machine may not count."""
    flags = ["-D_GNU_SOURCE", "-pthread", f"-I{ROOT}/harness/native"]
    program = perf_timer_program(flags)
    absent, clock = (subprocess.run([program, n], capture_output=True) for n in ("9999", "1"))
    assert (absent.returncode, b"cannot be opened" in absent.stderr) == (1, True)
    if clock.returncode == 1:
        pytest.skip("this host allows no perf events")
    own, earlier_thread, later_thread = map(int, clock.stdout.split())
    assert min(own, earlier_thread, later_thread) > 4_000_000


def perf_timer_program(flags):
    compiler = Compiler("gcc")
    compiled = compiler.compile(REPOSITORY / "tests/native/perf_timer.c", flags)
    return compiler.link("main", [compiled.path, *flags])


# Apple's PMU before Linux 6.6. The task's clock stands for each hardware event that it accepts.
STRICT_PMU = """\
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
long syscall(long number, long a, long b, long c, long d, long e, long f) {
    struct perf_event_attr event;
    if (number == SYS_perf_event_open) {
        event = *(struct perf_event_attr *)a;
        if (!event.exclude_guest || event.config >> 32) return errno = ENOENT, -1;
        event.type = PERF_TYPE_SOFTWARE, event.config = PERF_COUNT_SW_TASK_CLOCK;
        a = (long)&event;
    }
    return ((long (*)(long, ...))dlsym(RTLD_NEXT, "syscall"))(number, a, b, c, d, e, f);
}
"""


def test_counters_and_the_timer_open_on_apples_pmu_before_linux_6_6(tmp_path, monkeypatch):
    flags = ["-D_GNU_SOURCE", "-pthread", f"-I{ROOT}/harness/native"]
    program = perf_timer_program(flags)
    if subprocess.run([program, "1"], capture_output=True).returncode:
        pytest.skip("this host allows no perf events")
    command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "pmu.so"]
    subprocess.run(command, input=STRICT_PMU.encode(), check=True)
    monkeypatch.setenv("LD_PRELOAD", str(tmp_path / "pmu.so"))
    monkeypatch.setattr(cores, "for_timing", lambda: cores.Core(0, "performance", pmu=8))
    assert doctor._counters().state == "hardware"
    assert subprocess.run([program, "1"], capture_output=True).returncode == 0


def test_doctor_blames_no_setting_that_allows_software_events(monkeypatch):
    monkeypatch.setattr(doctor.counters, "open_best", lambda _: ("software", []))
    monkeypatch.setattr(doctor, "MACHINE", replace(MACHINE, virtual_feature=None))
    assert "paranoid" not in doctor._counters().remedy
