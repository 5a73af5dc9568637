"""Implementations that Cargo, CMake or a command builds. No test needs the network."""

import os
import shutil
import subprocess

import pytest
from conftest import REPOSITORY

from ctexp.harness.build import Target, build, sources_sha256
from ctexp.harness.errors import InputError, Unavailable
from ctexp.harness.manifest import load
from ctexp.harness.options import Options
from ctexp.scripts.running.request import make_targets
from ctexp.scripts.setup import starting

needs_cargo = pytest.mark.skipif(not shutil.which("cargo"), reason="needs cargo")
needs_cmake = pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake")

NEWEST_TOOLS = REPOSITORY / ".venv" / "build-tools" / "bin"
MODEXP = "pub fn modexp(_: &mut [u64], _: &[u64], _: &[u64], _: usize, _: &[u64]) {}"
ABI = '#include "ctexp.h"\nconst ctexp_impl ctexp_implementation = {1, 1};\n'
SHARED = "project(x C)\nadd_library(x SHARED impl.c)\n"
COMMAND = '[build]\ncommand = ["cc", "-shared", "-fPIC", "impl.c", "-o", "x.so"]\noutput = "x.so"\n'


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def built(folder, opt=None, cpu="native"):
    return build(Target(load(folder)[0], "gcc", opt, cpu=cpu))


@pytest.mark.parametrize(
    ("files", "builder"),
    [
        ({"Cargo.toml": ""}, "cargo"),
        ({"CMakeLists.txt": ""}, "cmake"),
        ({"CMakeLists.txt": SHARED, "impl.c": ABI}, "cmake"),
        ({"CMakeLists.txt": "add_executable(x impl.c)", "impl.c": ABI}, None),
        ({"CMakeLists.txt": "# add_library(x SHARED impl.c)", "impl.c": ABI}, None),
        ({"CMakeLists.txt": SHARED, "impl.c": '#include "lib/abi.h"'}, None),
        ({"CMakeLists.txt": SHARED, "impl.c": ABI, "impl.toml": 'libs = ["gmp"]'}, None),
        ({"CMakeLists.txt": SHARED, "impl.toml": 'sources = ["src/x.c"]'}, None),
        ({"Cargo.toml": "", "impl.c": ABI}, None),
        ({"Cargo.toml": "", "impl.c": ABI, "impl.toml": '[build]\ntool = "cargo"'}, "cargo"),
        ({"Cargo.toml": "", "impl.toml": COMMAND}, "command"),
    ],
)
def test_who_builds_a_folder(tmp_path, files, builder):
    (impl,) = load(write(tmp_path, files))
    assert (impl.builder and impl.builder.name) == builder


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ('[build]\ncommand = ["make"]', "needs `output`"),
        ('[build]\ncommand = "make"\noutput = "x"', "build.command: .* list"),
        ('[build]\ntool = "carg"', "Did you mean cargo"),
        (
            '[build]\ntool = "cmake"\ncommand = ["a"]\noutput = "b"',
            "cannot be combined with `tool`",
        ),
        ('[build]\noutput = "x"', "needs a `command`"),
        ('cflags = ["-O1"]\n' + COMMAND, "`cflags` has no effect"),
        ('[build]\ncommand = ["true"]\noutput = "x.so"', "did not write .*x.so"),
        ('[build]\ncommand = ["./absent"]\noutput = "x.so"', "cannot be run"),
        ('[build]\ncommand = ["sh", "-c", "echo its words; false"]\noutput = "x"', "its words"),
    ],
)
def test_a_bad_build_table_names_the_cause(tmp_path, manifest, message):
    with pytest.raises(InputError, match=message):
        built(write(tmp_path, {"impl.toml": manifest}))


def test_a_commands_product_is_kept_apart_and_never_stale(tmp_path):
    first = built(write(tmp_path, {"impl.toml": COMMAND, "impl.c": ABI}))
    before, code = sources_sha256(first.impl), first.path.read_bytes()
    edit(tmp_path / "impl.c", "{1, 1}", "{1, 2}")
    second = built(tmp_path)
    assert first.path.read_bytes() == code != second.path.read_bytes()
    assert sources_sha256(second.impl) != before
    assert "no debug information" in second.info.warnings[0]


def test_a_command_that_leaves_anothers_output_is_refused(tmp_path):
    script = "test -e x.so || cc -shared -fPIC impl.c -o x.so"
    manifest = f'[build]\ncommand = ["sh", "-c", "{script}", "FAST=0"]\noutput = "x.so"\n'
    write(tmp_path, {"impl.toml": manifest, "impl.c": ABI})
    assert built(tmp_path).path == built(tmp_path).path
    edit(tmp_path / "impl.toml", "FAST=0", "FAST=1")
    with pytest.raises(InputError, match=r"FAST=1` did not rebuild .*x.so, .*FAST=0`"):
        built(tmp_path)
    (tmp_path / "x.so").unlink()
    built(tmp_path)


def test_a_library_beside_the_output_is_not_swapped_for_the_systems(tmp_path):
    link = "cc -shared -fPIC impl.c -Wl,--no-as-needed"
    script = f"{link} -o libgmp.so && {link} -L. -lgmp -Wl,-rpath,'$ORIGIN' -o x.so"
    manifest = f'[build]\ncommand = ["sh", "-c", "{script}"]\noutput = "x.so"\n'
    with pytest.raises(InputError, match=r"finds .*libgmp.so through \$ORIGIN"):
        built(write(tmp_path, {"impl.toml": manifest, "impl.c": ABI}))
    edit(tmp_path / "impl.toml", "$ORIGIN", str(tmp_path))
    assert str(tmp_path / "libgmp.so") in [each.path for each in built(tmp_path).info.libraries]


@pytest.mark.slow
@needs_cargo
def test_options_choose_the_adapters_features(tmp_path):
    files = {
        "Cargo.toml": '[package]\nname = "x"\nversion = "0.1.0"\n'
        '[features]\ndefault = ["safe"]\nsafe = []\n',
        "src/lib.rs": '#[cfg(not(feature = "safe"))] compile_error!("built without");\n'
        "pub fn modexp(_: &mut [u64], _: &[u64], _: &[u64], _: usize, _: &[u64]) {}",
        "impl.toml": '[build]\noptions = ["--no-default-features"]',
    }
    with pytest.raises(InputError, match="built without"):
        built(write(tmp_path, files))
    edit(tmp_path / "impl.toml", '"]', '", "--features=default"]')
    built(tmp_path)


@pytest.mark.slow
def test_a_leak_is_located_where_addresses_are_not_file_offsets(ctexp, plant):
    planted = plant(
        before="if (*exponent & 1) sink = 1;",
        manifest='cflags = ["-Wl,--section-start=.text=0x50000"]',
    )
    run = ctexp("eval", planted, "--engines", "prove", "--bits", "64", "--secrets", "exponent")
    (cell,) = run.cells(engine="prove")
    assert {found["line"] for found in cell["findings"]} == {planted.line_of("sink = 1")}


def test_an_unused_project_file_is_pointed_out(plant):
    planted = plant()
    write(planted.folder, {"CMakeLists.txt": SHARED})
    assert 'tool = "cmake"' in planted.build().info.warnings[0]


def test_a_tool_is_crossed_only_with_what_it_takes(tmp_path):
    markers = {"a/Cargo.toml": "", "b/CMakeLists.txt": "", "c/impl.toml": COMMAND}
    impls = [load(write(tmp_path, markers) / name)[0] for name in "abc"]
    names = [
        target.impl.name
        for target in make_targets(impls, Options.read(cc="gcc,cc", opt="O1,O2,O3"))
    ]
    assert [names.count(name) for name in "abc"] == [3, 6, 1]


def test_a_missing_toolchain_is_named_with_its_remedy(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Unavailable, match="cargo is missing: sudo apt-get install cargo"):
        built(write(tmp_path, {"Cargo.toml": ""}))


def test_an_unknown_language_writes_nothing(tmp_path):
    with pytest.raises(InputError, match="Did you mean rust"):
        starting.write(tmp_path / "x", "rusty")
    assert not (tmp_path / "x").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("language", "file", "select", "leak"),
    [
        pytest.param(
            "c",
            "adapter.c",
            "select_limbs(factor, bit, x, ring.one, n);",
            "if (!bit) continue; ctexp_copy(factor, x, n);",
            marks=needs_cmake,
        ),
        pytest.param(
            "rust",
            "src/lib.rs",
            "power = ring.multiply(&power, &select(bit, &x, &ring.one));",
            "if bit == 1 { power = ring.multiply(&power, &x); }",
            marks=needs_cargo,
        ),
    ],
)
def test_a_starter_is_proved_until_a_leak_is_planted(ctexp, tmp_path, language, file, select, leak):
    folder = tmp_path / "my 1st"
    written = starting.write(folder, language)
    arguments = ["eval", folder.name, "--bits", "130", "--profile", "quick", "--engines"]
    run = ctexp(*arguments, "check,prove")
    assert (run.status, len(run.cells(engine="prove", verdict="pass"))) == (0, 3), run.stdout
    assert sorted(f.relative_to(folder) for f in folder.rglob("*") if f.is_file()) == written

    # With its old date, which Make and Cargo take for no change.
    dates = (folder / file).stat()
    edit(folder / file, select, leak)
    os.utime(folder / file, ns=(dates.st_atime_ns, dates.st_mtime_ns))
    run = ctexp(*arguments, "prove", "--secrets", "exponent")
    (found,) = [it for it in run.cells(engine="prove")[0]["findings"] if it["kind"] != "residue"]
    assert (run.status, found["file"], found["source"]) == (1, f"{folder.name}/{file}", leak)


@pytest.mark.slow
@needs_cargo
def test_a_crates_own_release_settings_apply(ctexp, tmp_path):
    library = (
        "pub fn power(b: u64, e: u64, m: u64) -> u64 { assert!(m != 9); b.wrapping_add(e) % m }"
    )
    files = {
        "repo/Cargo.toml": '[workspace]\nmembers = ["big"]\n'
        '[profile.release]\nopt-level = "s"\ncodegen-units = 1\nstrip = true\n',
        "repo/.cargo/config.toml": '[build]\nrustflags = ["--cfg", "tuned"]\n',
        "repo/big/Cargo.toml": '[package]\nname = "big-num"\nversion = "1.2.3"\n',
        "repo/big/src/lib.rs": f"#[cfg(tuned)] {library}",
    }
    write(tmp_path, files)
    adapter = tmp_path / "repo/adapter"  # in the workspace's folder, and no member
    starting.write(adapter, "rust")
    edit(adapter / "Cargo.toml", '# my-crate = { path = ".." }', 'big-num = { path = "../big" }')
    source = """
        pub fn supports(bits: usize) -> bool { bits <= 64 }
        pub fn prepare(modulus: &[u64]) -> u64 { modulus[0] }
        pub fn modexp(r: &mut [u64], b: &[u64], e: &[u64], _: usize, m: &u64) -> Result<(), ()> {
            r[0] = big_num::power(b[0], e[0], *m);
            panic!("planted")
        }"""
    write(adapter, {"src/lib.rs": source})
    before = set(tmp_path.rglob("*"))
    first = built(adapter).info
    assert {"-Copt-level=s", "-Ccodegen-units=1", "--cfg=tuned"} <= {*first.flags}
    assert (first.libraries[0].label, first.warnings) == ("big-num 1.2.3", None)
    assert built(adapter).info == first
    assert set(tmp_path.rglob("*")) == before

    run = ctexp("eval", adapter, "--engines", "check", "--bits", "64,65", "--profile", "quick")
    assert "returned -1" in run.cells(bits=64, verdict="wrong")[0]["reason"]
    assert run.cells(bits=65, verdict="skipped")

    edit(tmp_path / "repo/big/src/lib.rs", "!= 9", "!= 11")
    second = built(adapter).info
    assert second.sha256 != first.sha256
    assert second.libraries[0].sha256 != first.libraries[0].sha256
    with pytest.raises(InputError, match=r"(?s)`modexp`.*ctexp new adapter --lang rust"):
        built(tmp_path / "repo/big")


RUST_LANES = """
pub const LANES: usize = 2;
pub fn supports(bits: usize) -> bool { bits <= 64 }
pub fn modexp(r: &mut [u64], b: &[u64], e: &[u64], bits: usize, m: &[u64]) {
    for (lane, e) in e.chunks(e.len() / LANES).enumerate() {
        let step = |x: u128, i: usize| {
            let factor = (b[lane] as u128).pow((e[i / 64] >> (i % 64)) as u32 & 1);
            x * x % m[lane] as u128 * factor % m[lane] as u128
        };
        r[lane] = (0..bits).rev().fold(1, step) as u64;
    }
}"""
C_LANES = """
#include <stdlib.h>
#include "ctexp_adapter.h"
int ctexp_supports(size_t bits) { return bits <= 64; }
int ctexp_prepare(ctexp_modulus *m) {
    ctexp_to_bytes(m->prepared = malloc(16), m->limbs, 16);
    return 0;
}
void ctexp_release(ctexp_modulus *m) { free(m->prepared); }
int ctexp_modexp(uint64_t *r, const uint64_t *b, const uint64_t *e, size_t bits,
                 const ctexp_modulus *modulus) {
    uint64_t m[2] = {0};
    ctexp_from_bytes(m, modulus->prepared, 16);
    for (int lane = 0; lane < 2; lane++, e += CTEXP_LIMBS(bits)) {
        unsigned __int128 x = 1;
        for (size_t i = bits; i--;)
            x = x * x % m[lane] * (e[i / 64] >> i % 64 & 1 ? b[lane] : 1) % m[lane];
        r[lane] = x;
    }
    return *(uint8_t *)modulus->prepared != m[1] >> 56;
}"""


@pytest.mark.slow
@needs_cargo
@needs_cmake
def test_the_glue_passes_lanes_and_declined_sizes_on(ctexp, tmp_path):
    for language in ("rust", "c"):
        starting.write(tmp_path / language, language)
    write(tmp_path, {"rust/src/lib.rs": RUST_LANES, "c/adapter.c": C_LANES})
    with (tmp_path / "c/CMakeLists.txt").open("a") as lists:
        lists.write("target_compile_definitions(ctexp-adapter PRIVATE CTEXP_LANES=2)")
    run = ctexp("eval", "rust", "c", "--engines", "check", "--bits", "64,65", "--profile", "quick")
    assert len(run.cells(bits=64, verdict="pass")) == 2, run.stdout
    assert len(run.cells(bits=65, verdict="skipped")) == 2


@pytest.mark.slow
@needs_cargo
def test_a_crate_may_bring_its_own_abi(tmp_path):
    files = {
        "Cargo.toml": '[package]\nname = "own"\nversion = "0.1.0"\nedition = "2021"\n',
        "src/lib.rs": (REPOSITORY / "examples/rust/ladder.rs").read_text(),
    }
    result = built(write(tmp_path, files), "O1")
    assert b"ctexp_implementation" in result.path.read_bytes()
    assert "-Copt-level=1" in result.info.flags
    assert {file.name for file in tmp_path.iterdir()} == {"Cargo.toml", "src"}


@pytest.mark.slow
@needs_cmake
def test_a_cmake_librarys_own_release_settings_apply(tmp_path):
    adapter = tmp_path / "adapter"
    starting.write(adapter, "c")
    lists = """
        cmake_minimum_required(VERSION 3.10)
        project(big VERSION 4.5 LANGUAGES C)
        set(CMAKE_C_FLAGS_RELEASE "-Os -g0 -march=native")
        option(WIDE "" OFF)
        add_library(montgomery STATIC adapter/montgomery.c)
        target_compile_definitions(montgomery PRIVATE WIDE=${WIDE})
        target_link_libraries(montgomery PUBLIC -s)
    """
    write(tmp_path, {"CMakeLists.txt": lists})
    old = "add_library(montgomery STATIC montgomery.c)"
    edit(adapter / "CMakeLists.txt", old, "add_subdirectory(.. big EXCLUDE_FROM_ALL)")
    first = built(adapter)
    assert {"-Os", "-DWIDE=OFF"} <= {*first.info.flags}
    assert first.info.libraries[0].label == "montgomery 4.5"
    assert b"negated_inverse" in first.path.read_bytes()  # a name from its debug information

    edit(tmp_path / "CMakeLists.txt", '"" OFF', '"" ON')
    assert "-DWIDE=ON" in built(adapter).info.flags
    with pytest.raises(Unavailable, match="sets -march=native"):
        built(adapter, cpu="x86-64")
    edit(adapter / "montgomery.c", "uint64_t mask", "unknown_type mask")
    with pytest.raises(InputError, match=r"montgomery.c:\d+.*unknown_type"):
        built(adapter)
    with pytest.raises(InputError, match="ctexp new adapter --lang c"):
        built(tmp_path)


@pytest.mark.slow
def test_the_c_starter_builds_with_the_newest_cmake_and_linker(tmp_path, monkeypatch):
    if not (NEWEST_TOOLS / "cmake").exists():
        pytest.skip("scripts/setup.sh test needs micromamba to fetch the newest CMake")
    (tools := tmp_path / "bin").mkdir()
    (tools / "cmake").symlink_to(NEWEST_TOOLS / "cmake")
    (tools / "ld").symlink_to(next(NEWEST_TOOLS.glob("*-ld")))
    monkeypatch.setenv("PATH", f"{tools}{os.pathsep}{os.environ['PATH']}")
    newest, used = (
        subprocess.run(command, capture_output=True, check=True).stdout
        for command in ([tools / "ld", "--version"], ["gcc", "-Wl,--version"])
    )
    assert used == newest
    starting.write(tmp_path / "adapter", "c")
    assert "montgomery" in [each.name for each in built(tmp_path / "adapter").info.libraries]


@pytest.mark.slow
@needs_cargo
@pytest.mark.parametrize(
    "source",
    [MODEXP, (REPOSITORY / "examples/rust/ladder.rs").read_text()],
    ids=["glue", "own ABI"],
)
def test_cargo_takes_the_chosen_profile_and_writes_nothing_in_the_project(tmp_path, source):
    files = {
        "Cargo.toml": '[package]\nname = "x"\nversion = "0.1.0"\nedition = "2021"\n'
        '[profile.dist]\ninherits = "release"\nopt-level = "s"\nstrip = true\n'
        '[profile.release.package."*"]\nopt-level = 1\n',
        ".cargo/config.toml": '[build]\nbuild-dir = "own-build"\n',
        "src/lib.rs": source,
        "impl.toml": '[build]\noptions = ["--profile", "dist"]',
    }
    flags = built(write(tmp_path, files)).info.flags
    assert {"-Copt-level=s", "-Cdebuginfo=2"} <= {*flags}
    assert {file.name for file in tmp_path.iterdir()} == {name.split("/")[0] for name in files}
    assert "-Copt-level=2" in built(tmp_path, "O2").info.flags


@pytest.mark.slow
@needs_cargo
def test_a_member_keeps_the_chosen_profiles_settings(tmp_path):
    """The glue crate makes it a dependency, which an inherited `package."*"` would reach."""
    files = {
        "Cargo.toml": '[package]\nname = "x"\nversion = "0.1.0"\n'
        '[profile.dist]\ninherits = "release"\ndebug-assertions = true\n'
        '[profile.release.package."*"]\ndebug-assertions = false\n',
        "src/lib.rs": f'#[cfg(not(debug_assertions))] compile_error!("without");\n{MODEXP}',
        "impl.toml": '[build]\noptions = ["--profile=dist"]',
    }
    built(write(tmp_path, files))
    edit(tmp_path / "impl.toml", "--profile=dist", "--release")
    with pytest.raises(InputError, match="without"):
        built(tmp_path)
    edit(tmp_path / "impl.toml", "--release", "--profile=bench")
    with pytest.raises(InputError, match="no library with --profile 'bench'"):
        built(tmp_path)
