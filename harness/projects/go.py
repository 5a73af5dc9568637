"""A Go module: its function `ModExp`, and ctexp's glue around it, as a C shared library."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ctexp.harness.cache import sha256
from ctexp.harness.errors import InputError
from ctexp.harness.files import ROOT
from ctexp.harness.host import Tool
from ctexp.harness.projects.builder import Builder, Job, Made
from ctexp.harness.projects.running import run, write_if_changed
from ctexp.harness.results import Library
from ctexp.harness.toolchain import BuildFailed

_GLUE = Path(__file__).parent / "glue" / "go"
_ENV = {"CGO_ENABLED": "1"}
_BINDING = """\
package main

import adapter {package}

var forModulus = eitherForm(adapter.ModExp)
"""
_DECLARATION = re.compile(rb"^(func|var)\s+ModExp\b", re.MULTILINE)
_SIGNATURE = "func ModExp(base, exponent, modulus []byte) []byte"
_KEEP_DEBUG_INFORMATION = "-s=false -w=false -compressdwarf=false"
_SOURCE_LISTS = ("GoFiles", "CgoFiles", "CFiles", "CXXFiles", "HFiles", "SFiles", "EmbedFiles")
_FILES = "{{if not .Standard}}{{.ImportPath}} {{.GoFiles}} {{.CgoFiles}}{{end}}"
# A module's name, the version that was built, and its go.mod unless it is vendored.
_MODULE = "{{with .Module}}{{.Path}}\t{{with or .Replace .}}{{.Version}}\t{{.GoMod}}{{end}}{{end}}"


def _adapter_package(folder: Path) -> str | None:
    """Returns the package that declares ModExp, if any.

    A library can put it into ./ctexp, to keep it out of its own interface.
    """
    for package in ("./ctexp", "."):
        files = filter(Path.is_file, (folder / package).glob("*.go"))
        if any(_DECLARATION.search(file.read_bytes()) for file in files):
            return package
    return None


def _write_glue(folder: Path, package: str) -> list[Path]:
    """Writes the glue into `folder`, and returns its Go files.

    They need not be in the user's module: go build resolves their imports within it all the same.
    """
    files = {file.name: file.read_bytes() for file in _GLUE.glob("*.go")}
    files["binding.go"] = _BINDING.format(package=json.dumps(package)).encode()
    files["ctexp.h"] = (ROOT / "harness" / "include" / "ctexp.h").read_bytes()
    for name, data in files.items():
        write_if_changed(folder / name, data)
    return [folder / name for name in sorted(files) if name.endswith(".go")]


def _linker_flags(goflags: str, options: Sequence[str]) -> str:
    """Returns the project's own -ldflags, which ours must repeat since only the last one counts.

    An entry of GOFLAGS may be quoted.
    """
    entries = ["".join(each) for each in re.findall(r"""'([^']*)'|"([^"]*)"|(\S+)""", goflags)]
    words, flags = iter([*entries, *options]), ""
    for word in words:
        name, equals, value = word.partition("=")
        if name in ("-ldflags", "--ldflags"):
            flags = value if equals else next(words, "")
    return flags


def _dwarf_4(job: Job, experiments: str) -> dict[str, str]:
    """Returns the variables that make Go write DWARF 4.

    From 1.25 on, Go writes a kind of DWARF 5 in which addr2line 2.40 finds no line.
    """
    env = {"GOEXPERIMENT": f"{experiments},nodwarf5".lstrip(",")}
    try:
        run(job, ["go", "env", "GOEXPERIMENT"], env)
    except BuildFailed:  # An older Go does not know the name.
        return {}
    return env


def _modules(job: Job, package: str) -> Iterator[Library]:
    """Yields the modules with code in the build, except the adapter's own.

    A downloaded module is identified by its archive. `.Main` cannot tell the adapter's module
    apart, because it is set for all modules of a go.work.
    """
    listing = run(job, ["go", "list", *job.options, "-deps", "-f", _MODULE, package], _ENV)
    *dependencies, own = listing.splitlines()  # Go lists a package after all that it imports.
    for line in sorted(set(dependencies) - {own}):
        name, version, manifest = line.split("\t")
        vendored = job.folder / "vendor" / "modules.txt"
        files = (Path(manifest.removesuffix(".mod") + ".zip"), Path(manifest), vendored)
        if file := next(filter(Path.is_file, files), None):
            yield Library(name=name, version=version or None, path=str(file), sha256=sha256(file))


def _sources(job: Job, package: str) -> list[Path]:
    """Returns the source files of every package in the build, except the standard library."""
    ranges = "".join("{{range ." + name + "}}{{$.Dir}}/{{.}}\n{{end}}" for name in _SOURCE_LISTS)
    template = "{{if not .Standard}}" + ranges + "{{end}}"
    listing = run(job, ["go", "list", *job.options, "-deps", "-f", template, package], _ENV)
    return [Path(line) for line in listing.splitlines() if line]


def _require_same_files_with_cgo(job: Job, package: str) -> None:
    """Raises InputError if turning cgo on, as the glue needs, changes which files are compiled."""
    listing = ["go", "list", *job.options, "-deps", "-f", _FILES, package]
    without, with_it = (set(run(job, listing, env).splitlines()) for env in ({}, _ENV))
    if changed := sorted(without ^ with_it):
        raise InputError(
            f"CGO_ENABLED is 0, but ctexp needs cgo, and with cgo {changed[0].split()[0]} has other"
            " files than in your own build. Select those files with a build tag of your own, or set"
            " CGO_ENABLED=1."
        )


def _settings(job: Job, built: Path) -> list[str]:
    """Returns the build settings that Go recorded. Go 1.19 reports none for a shared object."""
    listing = run(job, ["go", "version", "-m", built])
    return re.findall(r"^\tbuild\t(?!CGO_\w+=$)(.*)$", listing, re.MULTILINE)


def _make(job: Job) -> Made:
    if (package := _adapter_package(job.folder)) is None:
        raise InputError(
            f"No Go file in {job.folder} or its subfolder ctexp/ declares ModExp. Add: {_SIGNATURE}"
        )
    go = json.loads(run(job, ["go", "env", "-json"]))
    if go["CGO_ENABLED"] == "0":
        _require_same_files_with_cgo(job, package)
    imported = run(job, ["go", "list", *job.options, "-f", "{{.ImportPath}}", package], _ENV)
    glue = _write_glue(job.scratch / "ctexp-glue", imported.strip())
    output = job.scratch / "adapter.so"
    output.unlink(missing_ok=True)  # Go would keep it even if an archive for cgo has changed.
    ldflags = f"{_linker_flags(go['GOFLAGS'], job.options)} {_KEEP_DEBUG_INFORMATION}".lstrip()
    ours = ["-buildmode=c-shared", "-trimpath=false", f"-ldflags={ldflags}", "-o", str(output)]
    run(job, ["go", "build", *job.options, *ours, *glue], _ENV | _dwarf_4(job, go["GOEXPERIMENT"]))

    compiler, version = Path(go["GOTOOLDIR"], "compile"), go["GOVERSION"].removeprefix("go")
    toolchain = Library(name="go", version=version, path=str(compiler), sha256=sha256(compiler))
    return Made(
        output,
        compiler=go["GOVERSION"],
        flags=_settings(job, output) or [*go["GOFLAGS"].split(), *job.options],
        packages=[toolchain, *_modules(job, package)],
        inputs=_sources(job, package),
    )


BUILDER = Builder(
    "go",
    "go.mod",
    _make,
    tools=(Tool("go", has_version=False),),
    is_for_ctexp=lambda folder: _adapter_package(folder) is not None,
)
