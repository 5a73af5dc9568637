"""`ctexp bundle` and `ctexp reproduce`."""

import gzip
import hashlib
import io
import json
import shutil
import subprocess
import tarfile

import pytest
from conftest import REPOSITORY

from ctexp import api
from ctexp.harness import manifest
from ctexp.harness.errors import InputError
from ctexp.harness.loading import load_results
from ctexp.harness.options import Choices
from ctexp.scripts.bundling import agreement, archive, reproduce, surroundings
from ctexp.scripts.bundling.archive import Member
from ctexp.scripts.bundling.opening import open_bundle, refusal
from ctexp.scripts.bundling.pack import pack
from ctexp.scripts.running import merge, project_files

VECTOR = "ModExp = 5b\nA = 3\nE = 7\nM = 83\n"
IDLE = """#include "ctexp.h"
static size_t size(size_t bits) { return 8; }
static int idle() { return 0; }
const ctexp_impl ctexp_implementation = {CTEXP_ABI_VERSION, 1, size, (void *)idle, (void *)idle};
"""


def repeated(file, out):
    bundle = open_bundle(file, out)
    return reproduce.reproduce(bundle, bundle.options(), out)


@pytest.fixture
def project(plant, tmp_path):
    """It reads a header by a relative path, one by an absolute path, and a file to assemble."""
    (tmp_path / "own" / "far").mkdir(parents=True)
    (tmp_path / "own" / "near.h").write_text("#define BIT 2\n")
    (tmp_path / "own" / "far" / "far.h").write_text("#define ONE 1\n")
    (tmp_path / "own" / "unread.key").write_text("private")
    (tmp_path / "own" / "v.txt").write_text(VECTOR)
    planted = plant(
        "own/mine",
        f'cflags = ["-I{tmp_path}/own/far"]\n',
        top='#include "../near.h"\n#include "far.h"\n'
        '__asm__(".pushsection .rodata; .incbin \\"blob\\"; .popsection");',
        before="if (exponent[0] & BIT) sink = ONE;",
    )
    (planted.folder / "blob").write_text("data")
    return planted


@pytest.mark.slow
def test_a_moved_bundle_runs_without_the_originals(ctexp, project, tmp_path):
    api.evaluate(project, engines="check", bits=65, out=tmp_path / "own" / "base")
    engines = ["check", "prove", *["trace"] * bool(shutil.which("valgrind"))]
    options = ["--bits", "65", "--secrets", "exponent", "--engines", ",".join(engines)]
    more = ["--vectors", "own/v.txt", "--baseline", "own/base", "--seed", "5", "--out", "own/run"]
    assert ctexp("eval", "own/mine", *options, *more).status == 1
    assert ctexp("bundle", "own/run", "--out", "own/b.tar.gz").status == 0
    moved = (tmp_path / "own" / "b.tar.gz").rename(tmp_path / "moved.tar.gz")
    shutil.rmtree(tmp_path / "own")
    names = {name.removeprefix("files/") for name in archive.read(moved)}
    assert names == {"bundle.json", "run/results.json", "base/results.json", "v.txt", "near.h"} | {
        *("far/far.h", "mine/impl.c", "mine/impl.toml", "mine/blob")
    }

    done = ctexp("reproduce", "moved.tar.gz", "--out", "else where", "--yes")
    assert done.status == 0, done.stdout
    assert done.stderr.startswith("ctexp: Warning: a bundle holds code that will run")
    assert "The host, the tools and the libraries are the same" in done.stdout
    assert "Outcome" in done.stdout  # the heading of the verdicts
    assert "The new run itself fails" in done.stdout
    assert done.stdout.split()[:3] == ["Cell", "Outcome", "Why"]
    found = json.loads((tmp_path / "else where" / "reproduction.json").read_text())
    assert [line["outcome"] for line in found["cells"]] == ["agrees"] * (len(engines) + 1)
    again = api.load(tmp_path / "else where")
    assert (again.run.seed, again.gate.compared, again.vectors[0].vectors) == (5, 1, 1)


@pytest.mark.slow
def test_a_change_since_the_run_is_said_and_shows(project, tmp_path):
    api.evaluate(project, engines="prove", bits=65, secrets="exponent", out=tmp_path / "run")
    (tmp_path / "own" / "near.h").write_text("#define BIT 0\n")
    with pytest.raises(InputError, match=r"Changed since the run: \S+/near\.h\. "):
        pack(tmp_path / "run", tmp_path / "b", allow_changed=False)
    pack(tmp_path / "run", tmp_path / "b", allow_changed=True)
    found = repeated(tmp_path / "b", tmp_path / "out")
    assert found.status == 1
    assert found.cells[0].why.startswith("pass, was leak; branch in one_lane (impl.c:")
    assert "near.h" in found.differences[0]


@pytest.mark.slow
def test_a_project_is_packed_as_git_tracks_it_and_built_again(plant, tmp_path):
    script = "#!/bin/sh\ngcc -shared $(cat flags) impl.c -o made.so\n"
    folder = plant("own", '[build]\ncommand = ["./make.sh"]\noutput = "made.so"').folder
    (folder / "impl.c").write_text(IDLE)
    for name, text in {"make.sh": script, "flags": "-fPIC", ".token": "", "impl.o": ""}.items():
        (folder / name).write_text(text)
    (folder / "caf\udce9").touch()
    (folder / "make.sh").chmod(0o755)
    subprocess.run(
        "git init -q && git add . && touch untracked.c", shell=True, cwd=folder, check=True
    )
    api.evaluate(folder, engines="check", bits=65, out=folder / "run")
    index = pack(folder / "run", tmp_path / "b", allow_changed=False)
    shutil.rmtree(folder)
    names = {name.removeprefix("files/own/") for name in index.sha256}
    assert names == {"run/results.json", "impl.c", "impl.toml", "make.sh", "flags"}
    assert index.lacks[0] == "The build command of own does not tell which files it reads."
    assert "has files that are left out" in index.lacks[1]
    assert index.lacks[2].endswith("is left out, since its name is not printable.")
    assert refusal(tmp_path / "b") is None
    found = repeated(tmp_path / "b", tmp_path / "out")
    assert [(line.outcome, line.why) for line in found.cells] == [("agrees", "wrong, exactly")]


def test_a_projects_neighbours_by_path_are_listed_and_downloads_are_not(tmp_path):
    files = {
        "w/Cargo.toml": "[workspace]",
        "w/a/Cargo.toml": "",
        "w/b/x.rs": "",
        "dep/Cargo.toml": "",
    }
    files |= {"dep/src/lib.rs": "", "dep/target/CACHEDIR.TAG": "", "other/Cargo.toml": ""}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (impl,) = manifest.load(tmp_path / "w" / "a")
    read = [tmp_path / "dep" / "src" / "lib.rs"]
    listed = [*read, *project_files.of(impl, read).files]
    assert {str(file.relative_to(tmp_path)) for file in listed} == {*list(files)[:5]}
    assert project_files.is_fetched(tmp_path / ".cargo/registry/src/index/c-1/lib.rs", impl)


@pytest.fixture
def packed(plant, tmp_path):
    """A prebuilt object that needs a library beside it."""
    (own := tmp_path / "own").mkdir()
    (own / "help.c").write_text("int help(void) { return 0; }")
    subprocess.run(["gcc", "-shared", "help.c", "-o", "libhelp.so"], cwd=own, check=True)
    flags = f'cflags = ["-L{own}", "-lhelp", "-Wl,-rpath,$ORIGIN"]'
    planted = plant(manifest=flags, top="int help(void);", before="sink = help();")
    shutil.copy(planted.build().path, own / "made.so")
    (own / "made.toml").touch()
    api.evaluate(own / "made.so", engines="check", bits=65, profile="quick", out=own / "run")
    pack(own / "run", tmp_path / "b", allow_changed=False)
    shutil.rmtree(own)
    return tmp_path / "b"


def edited(file, change):
    """As its author could, who also knows how to renew the hashes."""
    members = archive.read(file)
    results, index = (json.loads(members[n].data) for n in ("run/results.json", "bundle.json"))
    change(results, members)
    members["run/results.json"] = Member(json.dumps(results).encode())
    del members["bundle.json"]
    index["sha256"] = {n: hashlib.sha256(each.data).hexdigest() for n, each in members.items()}
    archive.write(
        file.with_name("edited"), members | {"bundle.json": Member(json.dumps(index).encode())}
    )
    return file.with_name("edited")


@pytest.mark.slow
def test_what_a_bundle_may_and_may_not_ask_for(packed, tmp_path):
    def command(results, _):
        results["run"]["command"] = results["cells"][0]["again"] = f"touch {tmp_path}/outside"
        results["run"]["options"]["out"] = f"{tmp_path}/outside"

    found = repeated(edited(packed, command), tmp_path / "a")
    assert found.status == 0
    assert found.differences == ["This ctexp ignores the option out, which it does not know."]

    found = repeated(
        edited(packed, lambda r, _: r["run"]["options"].update(cc=["no-cc"])), tmp_path / "c"
    )
    assert (found.status, [line.outcome for line in found.cells]) == (3, ["not run"])
    assert "The compiler no-cc is missing." in found.differences

    outside = f"{tmp_path}/outside"
    changes = [
        lambda r, _, each=each: r["run"]["options"].update(each)
        for each in (
            {"impls": [outside]},
            {"vectors": ["../v"]},
            {"baseline": f"{tmp_path}/own/../x"},
        )
    ]
    changes += [
        lambda _, members, text=text: members.update({"files/made.toml": Member(text.encode())})
        for text in (
            f'cflags = ["-Wl,-rpath,/usr/lib,-Map={outside}"]',
            'cflags = ["-MF../../../outside"]',
            f'[variants.v]\ncflags = ["-o", "{outside}"]',
            f'env = {{ LD_DEBUG_OUTPUT = "{outside}" }}',
        )
    ]
    table = Member(b'[build]\ncommand = ["true"]\noutput = "../../../outside"')

    def project(results, members):
        results["run"]["options"]["impls"] = [f"{tmp_path}/own/p"]
        members["files/p/impl.toml"] = table

    for number, change in enumerate([*changes, project]):
        with pytest.raises(InputError, match="outside"):
            open_bundle(edited(packed, change), tmp_path / str(number)).options()
    assert "../../../outside" in refusal(edited(packed, project))
    assert not list(tmp_path.glob("outside*"))

    members = archive.read(packed) | {"files/made.toml": Member(b"# altered")}
    archive.write(tmp_path / "altered", members)
    with pytest.raises(InputError, match=r"altered: files/made\.toml"):
        open_bundle(tmp_path / "altered", tmp_path / "d")


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("{tmp}/outside", tarfile.REGTYPE),
        ("../outside", tarfile.REGTYPE),
        ("a/../../outside", tarfile.DIRTYPE),
        ("link", tarfile.SYMTYPE),
        ("link", tarfile.LNKTYPE),
        ("pipe", tarfile.FIFOTYPE),
    ],
)
def test_nothing_of_a_bundle_with_a_stray_member_is_unpacked(tmp_path, name, kind):
    with tarfile.open(tmp_path / "b", "w:gz") as tar:
        tar.addfile(tarfile.TarInfo("fine"), io.BytesIO())
        entry = tarfile.TarInfo(name.format(tmp=tmp_path))
        entry.type, entry.linkname = kind, "fine"
        tar.addfile(entry, io.BytesIO())
    with pytest.raises(InputError, match="is refused"):
        open_bundle(tmp_path / "b", tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["b"]


def test_unpacking_follows_no_link_and_replaces_no_edit(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "linked").symlink_to("elsewhere")
    members = {"a/b": Member(b"1")}
    for _ in range(2):
        archive.unpack(members, tmp_path / "plain")
    (tmp_path / "plain" / "a" / "b").write_text("2")
    for folder in ("linked", "plain"):
        with pytest.raises(InputError, match="in the way"):
            archive.unpack(members, tmp_path / folder)
    assert not list((tmp_path / "elsewhere").iterdir())


def test_a_bundle_past_the_limit_or_damaged_is_refused(tmp_path, monkeypatch):
    archive.write(tmp_path / "b", {"a": Member(bytes(2 << 20))})
    whole = (tmp_path / "b").read_bytes()
    for data in (b"", b"text", whole[:-20], gzip.compress(b"x" * 999)):
        (tmp_path / "damaged").write_bytes(data)
        with pytest.raises(InputError, match="not a bundle"):
            open_bundle(tmp_path / "damaged", tmp_path / "out")
    monkeypatch.setattr(archive, "MAX_BYTES", 1 << 20)
    with pytest.raises(InputError, match="limit of 1 MiB"):
        archive.read(tmp_path / "b")


@pytest.fixture(scope="module")
def reference():
    results = load_results(REPOSITORY / "results" / "reference")
    results.cells = [c for c in results.cells if (c.impl, c.bits) == ("square-multiply", 512)]
    return results


def test_a_run_without_one_set_of_options_is_not_packed(reference, tmp_path):
    one = reference.model_copy(deep=True)
    one.run.options = Choices()
    merged, _ = merge.merge([(one, {}), (reference, {})])
    (tmp_path / "results.json").write_text(merged.model_dump_json())
    with pytest.raises(InputError, match="does not record its options"):
        pack(tmp_path, tmp_path / "b", allow_changed=False)


def speed(ratio):
    return {"speedup": {"reference": "openssl", "ratio": ratio, "interval": (ratio, ratio)}}


def shared(ratio):
    wide = speed(ratio)["speedup"] | {"interval": (ratio / 1.2, ratio * 1.2)}
    return {"speedup": wide, "shared_core": True}


@pytest.mark.parametrize(
    ("engine", "old", "new", "same_cpu", "outcome"),
    [
        ("trace", {}, {"seconds": {"findings": 99}}, True, "agrees"),
        ("trace", {}, {"exposed_bits": {"branch": 511}}, False, "differs"),
        ("trace", {}, {"findings": []}, True, "differs"),
        ("trace", {}, {"verdict": "skipped"}, True, "not run"),
        ("trace", {}, {"verdict": "error"}, True, "undecided"),
        ("trace", {"verdict": "skipped"}, {"verdict": "skipped"}, True, "had no answer"),
        ("check", {}, {"cases": 1}, True, "differs"),
        ("dudect", {}, {"max_t": 1.0, "samples": 5}, True, "agrees"),
        ("dudect", {"verdict": "leak"}, {"verdict": "pass"}, True, "differs"),
        ("dudect", {}, {"verdict": "inconclusive"}, True, "undecided"),
        ("bench", speed(1), speed(1.09), True, "agrees"),
        ("bench", speed(1), speed(1.11), True, "differs"),
        ("bench", speed(1.11), speed(1), False, "undecided"),
        ("bench", speed(1), shared(1.05), True, "agrees"),
        ("bench", speed(1), shared(1.25), True, "undecided"),
        ("bench", shared(1), shared(2), True, "differs"),
        ("bench", {}, {"speedup": None}, True, "undecided"),
    ],
)
def test_when_cells_agree(reference, engine, old, new, same_cpu, outcome):
    cell = next(cell for cell in reference.cells if cell.engine == engine).model_dump()
    before, after = (api.Cell(**cell | change) for change in (old, new))
    assert agreement.judge(before, after, same_cpu, "").outcome == outcome


@pytest.mark.parametrize(
    ("outcomes", "status"),
    [
        (["agrees", "had no answer"], 0),
        (["had no answer"], 3),
        (["agrees", "not run"], 3),
        (["agrees", "undecided"], 3),
        (["differs", "not run"], 1),
    ],
)
def test_the_exit_status(outcomes, status):
    lines = [agreement.Repeated(what="", outcome=outcome, why="") for outcome in outcomes]
    assert agreement.status_of(lines) == status


def test_a_paper_is_compared_through_its_claims(tmp_path):
    stored = REPOSITORY / "tests" / "released" / "0127e85" / "paper.json.gz"
    (tmp_path / "results.json").write_bytes(gzip.decompress(stored.read_bytes()))
    pack(tmp_path, tmp_path / "b", allow_changed=True)
    old = open_bundle(tmp_path / "b", tmp_path / "out").results
    new = old.model_copy(deep=True)
    outcome = new.paper["tables"][0]["claims"][0]["outcomes"][0]
    for verdict, status in {"holds": 0, "fails": 1, "undecided": 3, "unmeasured": 3}.items():
        outcome["verdict"] = verdict
        assert agreement.status_of(agreement.compare(old, new, "")) == status


def test_differences_of_host_and_tools_are_named(reference, tmp_path):
    other = reference.model_copy(deep=True)
    other.host.cpu, other.host.features = "Other", other.host.features[1:]
    del other.host.tools["valgrind"]
    other.cells[0].build.cc_version = "gcc 99"
    other.impls["square-multiply"].sources_sha256 = "0"
    texts = [*surroundings.of_hosts(reference.host, other.host)]
    texts += surroundings.of_software(reference, other, tmp_path)
    starts = ["The CPU is Other", "valgrind is missing", "This CPU lacks"]
    starts += ["For square-multiply, the compiler is gcc 99", "This ctexp has other sources"]
    assert [text[: len(start)] for text, start in zip(texts, starts, strict=True)] == starts
    own = reference.model_copy(deep=True)
    own.impls["square-multiply"].source = "src/impl.c"
    assert "other sources" not in " ".join(surroundings.of_software(own, other, tmp_path))
