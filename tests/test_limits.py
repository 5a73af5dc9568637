"""A file past a limit is refused in little time and memory, and one within it is read."""

import gzip
import io
import json
import resource
import subprocess
import sys
import tarfile

import pytest
from made_up import cell, finding, leaking, run_of

from ctexp.harness import manifest
from ctexp.harness.results import Cell
from ctexp.scripts.reporting.run_diff import compare

MEMORY, CPU_SECONDS = 1 << 30, 30  # for all files together
READER = """
import pathlib, sys
from ctexp.harness import errors, loading, manifest, vectors
from ctexp.scripts.bundling.opening import open_bundle
from ctexp.scripts.running import journal
from ctexp.scripts.tuning import stored
readers = {
    ".json": loading.load_results,
    ".jsonl": journal.read,
    ".toml": lambda file: manifest.load(file.with_suffix(".c")),
    ".txt": lambda file: vectors.load_vectors([file]),
    ".tgz": lambda file: open_bundle(file, file.with_suffix("")),
    ".tuning": lambda file: stored.load(),
}
for file in map(pathlib.Path, sys.argv[1:]):
    try:
        readers[file.suffix](file)
        print("It was read.")
    except errors.InputError as error:
        print(error)
"""
HEADER = '{"schema":1,"host":{},"cells":[]}\n'


def results(cells):
    return f'{{"schema":1,"host":{{}},"cells":[{cells}]}}'


def numbered(line, count):
    return "".join(line % number for number in range(count))


def bundle(name, data):
    plain = io.BytesIO()
    with tarfile.open(fileobj=plain, mode="w") as tar:
        entry = tarfile.TarInfo(name)
        entry.size = len(data)
        tar.addfile(entry, io.BytesIO(data))
    return gzip.compress(plain.getvalue())


def files():
    """Each name, its content, and a part of the refusal."""
    one, empty = json.dumps(cell("x", "trace")), "{}," * 300_000 + "{}"
    many_findings = f'{one[:-1]},"findings":[{empty}]}}'
    yield "bad-cells.json", results(empty), "cells.0.impl: Field required"
    yield "bad-findings.json", results(many_findings), "findings.0.function: Field required"
    yield "cells.json", results('{"engine":1},' * 100_001), "100,000 cells"
    yield "values.json", results("[]," * 6_000_000), "12,000,000 values"
    yield "deep.json", results("[" * 100_000), "recursion limit"
    yield "lines.jsonl", HEADER + "\n" * 10_000_000, "100,000 cells"
    yield "damaged.jsonl", HEADER + f'{{"cell":{many_findings}}}\n' * 11, "10 damaged lines"
    yield "keys.toml", numbered("k%x=1\n", 100_000), "20,000 lines"
    yield "list.toml", "cflags=[" + "1," * 30_000 + "]", "20,000 values"
    yield "variants.toml", numbered("[variants.v%d]\n", 1_001), "1,000 variants"
    inherited = "cflags=[" + '"",' * 1_000 + "]\n" + numbered("[variants.v%d]\n", 1_000)
    yield "inherited.toml", inherited, "values that its variants inherit"
    yield "deep.toml", "a" + ".a" * 500_000, "16 parts"
    yield "lines.txt", "A = 1\n" * 200_001, "200,000 lines"
    yield "calls.txt", f"[{empty}]", "200,000 values"
    long = "ff" * 1024
    yield "work.txt", f"ModExp = 0\nA = 0\nE = {long}\nM = {long}\n\n" * 1_251, "worth of work"
    key = {"modulus": long, "publicExponent": "03", "privateExponent": long}
    group = {"privateKey": key, "tests": [{"tcId": 1, "ct": "02"}] * 1_251}
    yield "rsa.txt", json.dumps({"testGroups": [group]}), "worth of work"
    yield "bomb.tgz", gzip.compress(bytes(1 << 20)) * 1024, "512 MiB"
    yield "deep.tgz", bundle("a/" * 100_000 + "b", b""), "100 folders"
    yield "index.tgz", bundle("bundle.json", f'{{"changed":[{empty}]}}'.encode()), "200,000 values"
    sizes = numbered('"%x":0,', 100_000)
    yield "a.tuning", f'{{"ctexp_tuning":1,"cpus":{{{sizes}"":0}}}}', "not a tuning file"


@pytest.mark.slow
def test_what_is_past_a_limit_is_refused_under_a_cap(tmp_path, monkeypatch):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))

    monkeypatch.setenv("CTEXP_TUNING", str(tmp_path / "a.tuning"))
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    expected = {}
    for name, data, message in files():
        (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        expected[tmp_path / name] = message
    command = [sys.executable, "-c", READER, *expected]
    printed = subprocess.check_output(command, text=True, preexec_fn=cap, timeout=120)
    for message, line in zip(expected.values(), printed.splitlines(), strict=True):
        assert message in line


def test_a_large_manifest_within_the_limits_is_read(tmp_path):
    entries = numbered('[[accept]]\nfunction = "f%d"\nreason = "See 1.2.840.113549.1.1.1."\n', 50)
    (tmp_path / "x.toml").write_text(entries + numbered("[variants.v%d]\n", 1_000))
    assert len(manifest.load(tmp_path / "x.c")) == 1_001


def test_diff_looks_at_each_cell_a_fixed_number_of_times(monkeypatch):
    def looks(count):
        run = run_of(*(leaking(f"x{n}", "trace", finding("branch")) for n in range(count)))
        seen = []
        with monkeypatch.context() as patch:
            get = object.__getattribute__
            patch.setattr(Cell, "__getattribute__", lambda *it: seen.append(1) or get(*it))
            assert len(compare(run, run)) == count
        return len(seen)

    assert 0 < looks(100) <= 10 * looks(10)
