"""A verdict belongs to the code that ran: the cache, the libraries, resumed runs and baselines."""

import os
import subprocess

import pytest

from ctexp.harness import cache, libraries
from ctexp.harness.check.engine import DRIVER
from ctexp.harness.child import Child
from ctexp.harness.engine import make_cell
from ctexp.harness.errors import InputError
from ctexp.harness.options import Options
from ctexp.harness.results import Results
from ctexp.harness.toolchain import driver
from ctexp.scripts.gating import gate
from ctexp.scripts.running import provenance
from ctexp.scripts.running.evaluation import Evaluation
from ctexp.scripts.running.progress import ProgressBar
from ctexp.scripts.running.request import Request
from ctexp.scripts.running.run import _reusable

ASKS = '#include "{}"\nconst int exported = VALUE;'


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def make_library(folder, value, name="extra", archive=False):
    put(folder / "x.c", f"int {name}(void) {{ return {value}; }}")
    shared = f"gcc -shared x.o -Wl,-soname,lib{name}.so -o lib{name}.so"
    then = f"ar rcs lib{name}.a x.o" if archive else shared
    subprocess.run(f"gcc -fPIC -c x.c && {then}", shell=True, check=True, cwd=folder)


@pytest.fixture
def small(plant, tmp_path):
    """An implementation that compiles at once. Its build's digest shows what went into it."""

    def write(source, manifest="", **files):
        planted = plant(manifest=manifest)
        for name, text in {"impl.c": source, **files}.items():
            put(planted.folder / name, text)
        return planted

    return write


def digest(planted, **options):
    return planted.build(**options).info.sha256


@pytest.mark.parametrize("cc", ["gcc", "clang"])
@pytest.mark.parametrize("hiding", ["sub/v.h", "first/sub/v.h", "absent/sub/v.h"])
def test_a_header_that_hides_another_rebuilds(small, hiding, cc):
    files = {"second/sub/v.h": "#define VALUE 1", "first/other.h": ""}
    planted = small(ASKS.format("sub/v.h"), 'cflags = ["-Iabsent", "-Ifirst", "-Isecond"]', **files)
    before = digest(planted, cc=cc)
    put(planted.folder / hiding, "#define VALUE 2")
    assert digest(planted, cc=cc) != before


def test_a_header_that_is_only_asked_about_rebuilds(small):
    planted = small("#if __has_include(<tuning/fast.h>)\nint fast;\n#endif", 'cflags = ["-I."]')
    before = digest(planted)
    put(planted.folder / "tuning/fast.h", "")
    assert digest(planted) != before


@pytest.mark.parametrize(("link", "target"), [("current-release", ""), ("system/v.h", "v.h")])
def test_a_link_to_another_system_header_rebuilds(small, link, target):
    files = {"1/v.h": "#define VALUE 1", "2/v.h": "#define VALUE 2", "system/other.h": ""}
    planted = small(
        ASKS.format("v.h"),
        'cflags = ["-isystem", "{0}/current-release", "-isystem", "{0}/system"]',
        **files,
    )
    manifest = planted.folder / "impl.toml"
    manifest.write_text(manifest.read_text().format(planted.folder))
    digests = set()
    for version in "12":
        (planted.folder / link).unlink(missing_ok=True)
        (planted.folder / link).symlink_to(planted.folder / version / target)
        digests.add(digest(planted))
    assert len(digests) == 2


@pytest.mark.parametrize("how", ["included", "forced"])
def test_a_precompiled_header_is_seen(small, how):
    source, forced = ASKS.format("v.h"), 'cflags = ["-include", "v.h"]'
    planted = small(source) if how == "included" else small(source.split("\n")[1], forced)
    digests = set()
    for value in "12":
        put(planted.folder / "v.h", f"#define VALUE {value}")
        subprocess.run(["gcc", "-O2", "-g", "-fPIC", planted.folder / "v.h"], check=True)
        digests.add(digest(planted))
    assert len(digests) == 2


def test_an_unrelated_file_does_not_rebuild(small):
    planted = small("int x;")
    planted.build()
    records = {path: path.stat().st_ino for path in cache.folder().glob("recipes/*.json")}
    put(planted.folder / "notes.h", "")
    planted.build()
    assert all(path.stat().st_ino == inode for path, inode in records.items())


def test_a_response_file_and_a_compiler_wrapper_are_seen(small, tmp_path, monkeypatch):
    planted = small("int x = A + B;", 'cflags = ["@flags"]', flags="-DA=1")
    put(wrapper := tmp_path / "cc", '#!/bin/sh\nexec gcc -DB=$TUNE "$@"\n')
    wrapper.chmod(0o755)
    seen = set()
    for flags, tune in (("-DA=1", "10"), ("-DA=22", "10"), ("-DA=22", "20")):
        put(planted.folder / "flags", flags)
        monkeypatch.setenv("TUNE", tune)
        seen.add(digest(planted, cc=str(wrapper)))
    assert len(seen) == 3


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.py", "print(open(__file__[:-4] + 'data/body').read())"),
        ("a.s", '.include "body"'),
        ("a.c", '__asm__(".include \\"body\\"");'),
    ],
)
def test_what_a_generator_or_the_assembler_reads_is_seen(small, name, text):
    planted = small("", f'sources = ["{name}"]\ncflags = ["-Idata", "-Wa,-Idata"]', **{name: text})
    put(planted.folder / "data/body", "nop\n")
    before = digest(planted)
    put(planted.folder / "data/body", "ret\n")
    assert digest(planted) != before


def test_a_source_saved_while_it_is_read_is_read_again(tmp_path):
    put(source := tmp_path / "source", "old")

    def make(output):
        if output.write_text(source.read_text()) and output.read_text() == "old":
            source.write_text("new")
        return [source]

    assert cache.cached("copy", source, make).path.read_text() == "new"

    def never_done(output):
        output.write_text("")
        source.write_text(source.read_text() + "more")
        return [source]

    with pytest.raises(InputError, match="keeps changing"):
        cache.cached("endless", source, never_done)


@pytest.mark.parametrize("damage", [b"", b"{}", b"[1]", b"\xff\0", b'{"output": {}, "inputs": {}}'])
def test_a_damaged_entry_is_made_again(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("CTEXP_CACHE", str(tmp_path))

    def product():
        return cache.cached("a", 1, lambda output: [] * output.write_text("whole")).path

    for file in (product(), *tmp_path.glob("recipes/*.json")):
        file.write_bytes(damage)
        assert product().read_text() == "whole"


USES_EXTRA = "int extra(void); int f(void) { return extra(); }"
TWO_FOLDERS = 'libs = ["extra"]\ncflags = ["-Lfirst", "-L", "second"]\n'


def folders_of(build, name="libextra"):
    return [each.path.split("/")[-2] for each in build.info.libraries if each.name == name]


def test_the_library_that_comes_first_is_linked_and_loaded(small):
    planted = small(USES_EXTRA, TWO_FOLDERS + "static = true")
    make_library(planted.folder / "second", 1, archive=True)
    assert folders_of(planted.build()) == ["second"]
    make_library(planted.folder / "first", 2)  # -Bstatic would pass over it
    assert (folders_of(planted.build()), planted.build().info.warnings) == (["first"], None)


def test_the_members_of_a_thin_archive_are_seen(small):
    planted, digests = small(USES_EXTRA, TWO_FOLDERS), set()
    for value in (1, 2):
        make_library(planted.folder / "first", value)
        thin = "rm libextra.so && ar rcsTD libextra.a x.o"
        subprocess.run(thin, shell=True, check=True, cwd=planted.folder / "first")
        digests.add(digest(planted))
    assert len(digests) == 2


def test_another_copy_at_load_time_is_named(small, tmp_path, monkeypatch):
    planted = small(USES_EXTRA, TWO_FOLDERS)
    make_library(planted.folder / "first", 1)
    make_library(tmp_path / "other", 2)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "other"))
    built = planted.build()
    assert folders_of(built) == ["other"]
    assert "the loader takes" in built.info.warnings[0]


@pytest.mark.parametrize(
    ("flags", "warning"),
    [('"-Lmine/lib64"', "there is none in"), ('"-Imine"', "but the compiler took"), ("", None)],
)
def test_the_systems_library_in_place_of_ones_own_is_named(small, flags, warning):
    manifest = f'libs = ["libcrypto"]\ncflags = [{flags}]'
    planted = small("#include <openssl/bn.h>", manifest, **{"mine/openssl/bn.h": ""})
    warnings = planted.build().info.warnings
    assert warning in warnings[0] if warning else warnings is None


def answered(planted):
    question, built = planted.ask("check")
    with Child(driver(*DRIVER), built, 128):
        cell = make_cell(question, built.info, "pass", "")
    provenance.sign(cell, built)
    return cell, built


LINKED = {"manifest": TWO_FOLDERS, "top": "int extra(void);", "after": "sink = extra();"}


@pytest.mark.parametrize("how", ["linked", "opened"])
def test_a_changed_library_outdates_a_cell(plant, tmp_path, how):
    make_library(folder := tmp_path / "planted/first", 1)
    opens = f'dlopen("{folder}/libextra.so", RTLD_NOW) ? sizeof(abi_context) : 0'
    planted = plant(**LINKED) if how == "linked" else plant(top="#include <dlfcn.h>", size=opens)
    cell, built = answered(planted)
    assert provenance.is_current(cell, planted.build()) == (how == "linked")
    make_library(folder, 2)
    assert not provenance.is_current(cell, planted.build())
    assert libraries.differences(cell.build, answered(planted)[0].build) == [
        "the library libextra has been rebuilt or replaced"
    ]
    provenance.sign(cell, built)
    assert (cell.verdict, "changed during the run" in cell.reason) == ("error", True)


def test_only_a_variable_that_it_may_read_outdates_a_cell(plant, monkeypatch):
    planted = plant(after='sink = !getenv("FAST");')
    cell, _ = answered(planted)
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    assert provenance.is_current(cell, planted.build())
    monkeypatch.setenv("FAST", "a secret value")
    assert not provenance.is_current(cell, planted.build())

    baseline, results = (
        Results(schema=1, host={}, cells=[each]) for each in (cell, answered(planted)[0])
    )
    gate.hold_against(baseline, results, "baseline", 0.1, whole=True)
    assert results.gate.notes == ["Since the baseline, $FAST differs: planted."]
    assert os.environ["FAST"] not in results.model_dump_json()


def test_other_vectors_in_the_same_file_make_another_plan(plant, tmp_path):
    request = Request.of(Options.read(impls=plant(), engines="check", vectors=tmp_path / "v.txt"))
    plans = set()
    for base in (2, 3):
        put(tmp_path / "v.txt", f"ModExp = {base * base}\nA = {base}\nE = 2\nM = b")
        plans.add(Evaluation(request, ProgressBar()).results("").run.plan)
    assert len(plans) == 2


def test_a_run_is_resumed_only_on_the_same_cpu_and_tools():
    def run(**host):
        return Results(schema=1, host={"cpu": "A", "tools": {"valgrind": "3.19"}} | host, cells=[])

    assert provenance.is_same_examiner(run(), run(id="another node"))
    assert not provenance.is_same_examiner(run(), run(cpu="B"))
    assert not provenance.is_same_examiner(run(), run(tools={"valgrind": "3.24"}))


def test_a_resumed_run_says_why_it_keeps_no_cell(capfd):
    earlier, now = (Results(schema=1, host={"cpu": cpu}, cells=[]) for cpu in "AB")
    assert _reusable(earlier, ["an answer"], now) == []
    assert "has changed since the interrupted run" in capfd.readouterr().err
