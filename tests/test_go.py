"""Go modules: their build, and verdicts that owe nothing to the runtime. None needs the network."""

import shutil
import subprocess
from dataclasses import replace
from functools import partial

import pytest

from ctexp.harness.assessment.evidence import is_proof
from ctexp.harness.build import Target, build
from ctexp.harness.engine import Question
from ctexp.harness.errors import InputError
from ctexp.leakage.ctgrind.engine import ctgrind
from ctexp.leakage.prove import prover
from ctexp.leakage.prove.block import Proved
from ctexp.leakage.prove.engine import prove
from ctexp.leakage.prove.scope import Scope
from ctexp.leakage.trace.engine import Flips, trace
from ctexp.leakage.valgrind import under_valgrind
from ctexp.scripts.running.catalogue import resolve
from ctexp.scripts.setup import starting

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("go"), reason="needs Go")]

# One build has every fault, and $FAULT chooses among them.
FAULTS = """\
package adapter

import (
	"bytes"
	"os"
	"runtime"
)

type link struct {
	next  *link
	value byte
}

var (
	fault = os.Getenv("FAULT")
	table [512]byte
	sink  byte
	kept  []byte
	chain *link
	leaf1 uint32
)

func init() {
	if fault == "watcher" {
		go func() { select {} }()
	}
}

func decide(secret byte) {
	if secret&1 == 1 { // decide
		table[0]++
	}
}

//go:noinline
func newChain(value byte) *link {
	return &link{next: &link{value: value}}
}

//go:noinline
func plant(secret byte) {
	switch fault {
	case "branch":
		decide(secret)
	case "parallel":
		if runtime.GOMAXPROCS(0) == 3 {
			decide(secret)
		}
	case "older":
		if leaf1&1 == 0 {
			decide(secret)
		}
	case "lookup":
		sink = table[secret] // lookup
	case "size":
		kept = make([]byte, 64+int(secret&8)) // size
	case "copy":
		kept = append([]byte(nil), table[secret:][:100]...) // copy
	case "goroutine":
		go decide(secret)
	case "map":
		sink = map[byte]byte{1: 2, 3: 4}[secret]
	case "equal":
		kept = []byte{secret, 0, 0}
		if bytes.Equal(kept, table[:3]) { // equal
			sink++
		}
	case "later":
		old := chain
		chain = newChain(secret)
		if old != nil {
			decide(old.next.value)
		}
	case "garbage":
		first := newChain(secret)
		for i := 0; i < 1000; i++ {
			sink = newChain(0).next.value
		}
		decide(first.next.value)
	case "tidy":
		for i := 0; i < 4000; i++ {
			chain = newChain(secret)
		}
	}
}
"""

ASKS_THE_CPU = {
    "cpu_amd64.go": "package adapter\nfunc askLeaf1() uint32\nfunc init() { leaf1 = askLeaf1() }\n",
    "cpu_amd64.s": "TEXT ·askLeaf1(SB), $0-4\nMOVL $1, AX\nCPUID\nMOVL CX, ret+0(FP)\nRET\n",
}

ENGINES = {
    "prove": prove,
    "ctgrind": under_valgrind(partial(ctgrind, brief=True)),
    "trace": under_valgrind(partial(trace, flips=Flips(2, 0, long_events=0))),
}


def built_from(folder):
    return build(Target(resolve([str(folder)])[0], "gcc"))


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("go") / "my ladder"
    starting.write(folder, "go")
    for name, text in {"faults.go": FAULTS, **ASKS_THE_CPU}.items():
        (folder / name).write_text(text)
    edit(folder / "modexp.go", "\tx := m.encode", "\tplant(exponent[0])\n\tx := m.encode")
    return built_from(folder)


def cell_of(built, engine, fault="", bits=64):
    manifest = built.impl.manifest.model_copy(update={"env": {"FAULT": fault, "GOMAXPROCS": "3"}})
    target = replace(built.target, impl=replace(built.impl, manifest=manifest))
    question = Question(target, engine, bits, "exponent", seed=1)
    return ENGINES[engine](question, replace(built, target=target)).cell


def marked_lines(cell):
    return {(found.kind, found.source.partition("// ")[2]) for found in cell.findings}


def test_the_starter_passes_and_its_folder_stays_clean(ctexp, tmp_path):
    ctexp("new", "mine", "--lang", "go")
    before = sorted((tmp_path / "mine").rglob("*"))
    run = ctexp("eval", "mine", "--engines", "check,prove", "--bits", "65")
    assert run.status == 0
    assert [cell["verdict"] for cell in run.cells()] == ["pass"] * 4
    assert all(cell["proof"]["complete"] for cell in run.cells(engine="prove"))
    assert "Go's scheduler and collector went unexamined" in run.stdout
    assert sorted((tmp_path / "mine").rglob("*")) == before


@pytest.mark.parametrize("engine", ENGINES)
def test_the_runtime_makes_no_noise_and_the_cell_says_what_was_left_out(planted, engine):
    cell = cell_of(planted, engine)
    assert cell.verdict == "pass"
    assert ["the garbage collector" in note for note in cell.notes].count(True) == 1


def test_the_prover_computes_the_right_power(planted):
    scope = Scope(64, (17,), frozenset())
    power = pow(scope.value("base", 64), scope.value("exponent", 17), scope.value("modulus", 64))
    assert prover.examine(planted, scope).results == {(power,)}


@pytest.mark.parametrize(
    ("engine", "fault", "kind", "line"),
    [
        ("prove", "branch", "branch", "decide"),
        ("prove", "lookup", "line", "lookup"),
        ("prove", "size", "branch", "size"),
        ("prove", "copy", "line", "copy"),
        ("prove", "later", "branch", "decide"),
        ("prove", "garbage", "branch", "decide"),
        ("ctgrind", "size", "branch", "size"),
        ("ctgrind", "parallel", "branch", "decide"),
        ("trace", "copy", "line", "copy"),
    ],
)
def test_a_planted_leak_is_found_on_the_users_line(planted, engine, fault, kind, line):
    cell = cell_of(planted, engine, fault)
    assert cell.breaks_claim
    lines = {(found.replace("page", "line"), where) for found, where in marked_lines(cell)}
    assert (kind, line) in lines
    assert not any(found.alias for found in cell.findings)  # which would be the whole package
    function = "decide" if line == "decide" else "plant"
    assert f"ctexp-my-ladder-adapter.{function}" in {found.function for found in cell.findings}


def test_init_is_shown_each_cpu(planted):
    cell = cell_of(planted, "prove", "older")
    assert [found.seen_at.target for found in cell.findings] == ["x86-64"]
    assert (len(cell.proof.cpus), cell.proof.unseen) == (3, [])


def test_garbage_does_not_pile_up_in_a_proof(planted):
    assert is_proof(cell_of(planted, "prove", "tidy"))


@pytest.mark.parametrize("fault", ["goroutine", "watcher"])
def test_another_goroutine_leaves_no_pass(planted, fault):
    cell = cell_of(planted, "prove", fault)
    assert cell.verdict == "inconclusive"
    assert Proved.of(cell).proof.obstacle.cause == "threads"
    cell = cell_of(planted, "trace", fault)
    assert (cell.verdict, cell.skip_cause) == ("skipped", "tool")


@pytest.mark.parametrize("fault", ["map", "equal"])
def test_a_leak_inside_the_runtime_is_neither_a_pass_nor_a_stray_access(planted, fault):
    assert cell_of(planted, "prove", fault).verdict in ("inconclusive", "leak")


@pytest.mark.exhaustive
def test_math_big_leaks_at_its_table():
    cell = cell_of(built_from("go-math-big"), "ctgrind", bits=128)
    (lookup,) = (found for found in cell.findings if "powers[yi" in found.source)
    assert (lookup.kind, lookup.function) == ("address", "math/big.nat.expNNMontgomery")


def test_a_module_is_built_with_its_own_settings(tmp_path):
    """The tag and the linker's flag decide the answer. The adapter has a package of its own."""
    for name, text in {
        "own/go.mod": "module example.com/own\ngo 1.16\n"
        "require example.com/dep v1.2.3\nreplace example.com/dep => ../dep\n",
        "own/impl.toml": 'env = { GOFLAGS = "-trimpath -tags=fast" }\n'
        "[build]\noptions = ['-ldflags', '-s -w -X example.com/dep.Answer=*']\n",
        "own/ctexp/a.go": '//go:build fast\npackage ctexp\nimport "example.com/dep"\n'
        "func ModExp(m []byte) func(b, e []byte) []byte {\n"
        "return func(b, e []byte) []byte { return []byte(dep.Answer) } }\n",
        "dep/go.mod": "module example.com/dep\n",
        "dep/dep.go": "package dep\nvar Answer string\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    built = built_from(tmp_path / "own")
    assert prover.examine(built, Scope(64, (17,), frozenset())).results == {(ord("*"),)}
    assert "-tags=fast" in built.info.flags
    libraries = {each.name: each for each in built.info.libraries}
    assert f"go{libraries['go'].version}" == built.info.cc_version
    assert libraries["example.com/dep"].path == str(tmp_path / "dep" / "go.mod")


def test_code_that_cgo_would_replace_is_refused(tmp_path):
    starting.write(tmp_path / "pure", "go")
    (tmp_path / "pure" / "fallback.go").write_text("//go:build !cgo\npackage adapter\n")
    (tmp_path / "pure" / "impl.toml").write_text('env = { CGO_ENABLED = "0" }')
    with pytest.raises(InputError, match="ctexp-pure-adapter has other files"):
        built_from(tmp_path / "pure")


def test_a_changed_archive_is_linked_again(tmp_path):
    (tmp_path / "go.mod").write_text("module x\n")
    (tmp_path / "x.go").write_text(
        "package x\n// #cgo LDFLAGS: ${SRCDIR}/f.a\n// int f(void);\n"
        'import "C"\nfunc ModExp(b, e, m []byte) []byte { return b[:C.f()] }\n'
    )
    hashes = set()
    for value in (1, 2):
        script = f"echo 'int f(void) {{ return {value}; }}' | cc -xc -c - -o f.o && ar r f.a f.o"
        subprocess.run(script, shell=True, cwd=tmp_path, check=True)
        hashes.add(built_from(tmp_path).info.sha256)
    assert len(hashes) == 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("m.decode(power)", "m.decode(powder)", r"modexp\.go:\d+:\d+: undefined: powder"),
        ("func ModExp(base, exponent, m", "func Power(base, exponent, m", "declares ModExp. Add"),
        ("modulus []byte) []byte {", "modulus []byte, _ int) []byte {", "does not (sat|imp)"),
    ],
)
def test_a_failed_build_says_why(tmp_path, old, new, message):
    starting.write(tmp_path / "bad", "go")
    edit(tmp_path / "bad" / "modexp.go", old, new)
    with pytest.raises(InputError, match=message):
        built_from(tmp_path / "bad")


def test_the_siblings_in_a_workspace_are_libraries(tmp_path):
    for name, text in {
        "go.work": "go 1.18\nuse ./own\nuse ./sibling\nuse ./unused\n",
        "own/go.mod": "module example.com/own\ngo 1.18\n",
        "own/ctexp/a.go": 'package ctexp\nimport "example.com/own"\nvar ModExp = own.Power\n',
        "own/a.go": 'package own\nimport "example.com/sibling"\nvar Power = sibling.Power\n',
        "sibling/go.mod": "module example.com/sibling\ngo 1.18\n",
        "sibling/a.go": "package sibling\nfunc Power(b, e, m []byte) []byte { return b }\n",
        "unused/go.mod": "module example.com/unused\ngo 1.18\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    libraries = built_from(tmp_path / "own").info.libraries
    assert {each.name: each.path for each in libraries if "example" in each.name} == {
        "example.com/sibling": str(tmp_path / "sibling" / "go.mod")
    }
