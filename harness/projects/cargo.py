"""Cargo packages, in their release profile unless the options name another."""

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ctexp.harness.cache import cached_text, sha256
from ctexp.harness.errors import Unavailable
from ctexp.harness.host import Tool
from ctexp.harness.projects import cargo_glue
from ctexp.harness.projects.builder import GLUE, Builder, Job, Made
from ctexp.harness.projects.running import installed_by, own_files, run, write_if_changed
from ctexp.harness.results import Library
from ctexp.harness.toolchain import BuildFailed, linker_inputs, prerequisites

_PROFILE = {
    "debug": "2",
    "strip": '"none"',
    "split-debuginfo": '"off"',
    "build-override.debug": "false",
}
_LEVELS = {"O0": "0", "O1": "1", "O2": "2", "O3": "3", "Os": '"s"', "Oz": '"z"'}
_BOOKKEEPING = ("metadata", "extra-filename", "incremental", "embed-bitcode", "split-debuginfo")


def _defines_abi(folder: Path) -> bool:
    sources = (file for file in own_files(folder) if file.suffix == ".rs")
    definition = re.compile(rb'(static\s+(mut\s+)?|export_name\s*=\s*")ctexp_implementation\b')
    return any(definition.search(file.read_bytes()) for file in sources)


@contextlib.contextmanager
def _leaving_no_lock_file(root: Path) -> Iterator[list[str]]:
    """Yields arguments for Cargo, and sees that the project's Cargo.lock ends up as it was.

    If there is none, Cargo writes one, which is removed afterwards.
    """
    if (lock := root / "Cargo.lock").exists():
        yield ["--locked"]
        return
    try:
        yield []
    finally:
        lock.unlink(missing_ok=True)


def _compile(job: Job, manifest: Path, more: list[str]) -> list[dict[str, Any]]:
    """Returns the artifacts, of which the shared object is the last."""
    if job.opt and job.opt not in _LEVELS:
        raise Unavailable(f"Rust has no optimisation level {job.opt}.")
    name, options = cargo_glue.split_profile(job.options)
    profile = _PROFILE | ({"opt-level": _LEVELS[job.opt]} if job.opt else {})
    command = ["cargo", "rustc", "--lib", f"--profile={name}", "--crate-type=cdylib", "--quiet"]
    command += [f"--manifest-path={manifest}", f"--target-dir={job.scratch}/target"]
    command += [f"--config=profile.{name}.{key}={value}" for key, value in profile.items()]
    command += ["--message-format=json-render-diagnostics", "--color=never", *more, *options]
    wrapper = job.scratch / "rustc.sh"  # a copy, since an installed one may not be executable
    write_if_changed(wrapper, (GLUE / "rustc.sh").read_bytes())
    wrapper.chmod(0o755)
    env = {"RUSTC_WORKSPACE_WRAPPER": str(wrapper), "CTEXP_SCRATCH": str(job.scratch)}
    # A project's own build.build-dir would put all but the final files into its tree.
    env["CARGO_BUILD_BUILD_DIR"] = f"{job.scratch}/target"
    lines = run(job, command, env).splitlines()
    messages = [json.loads(line) for line in lines if line.startswith('{"reason"')]
    return [message for message in messages if message["reason"] == "compiler-artifact"]


def _compile_with_glue(job: Job, project: Path) -> list[dict[str, Any]]:
    manifest = cargo_glue.write(job, project)
    try:
        # Cargo and rustup look for their configuration from the current folder up.
        return _compile(replace(job, folder=project), manifest, [])
    except BuildFailed as failure:
        if str(GLUE) not in str(failure):
            raise
        raise BuildFailed(
            f"{failure}\n{job.folder} needs a `pub fn modexp` like that of the template."
            f" Is this folder the library itself? {cargo_glue.START}"
        ) from None


def _identity(folder: Path, read: list[Path]) -> Path:
    """Returns a file that identifies a crate: its download, or a list of its sources' hashes."""
    registry, index = folder.parent.parent.parent, folder.parent.name
    if (download := registry / "cache" / index / f"{folder.name}.crate").is_file():
        return download
    files = {file for file in read if file.is_relative_to(folder)} or {*own_files(folder)}
    files.add(folder / "Cargo.toml")
    listing = "".join(f"{sha256(file)}  {file.relative_to(folder)}\n" for file in sorted(files))
    return cached_text(f"{folder.name}.sha256", listing, lambda: listing)


def _version(package_id: str) -> str:
    """Returns the version in `URL#name@1.2.3`, `URL#1.2.3` or the older `name 1.2.3 (URL)`."""
    return package_id.split()[1] if " " in package_id else re.split("[#@]", package_id)[-1]


def _crates(job: Job, artifacts: list[dict[str, Any]], read: list[Path]) -> Iterator[Library]:
    """Yields the crates that are compiled into the shared object.

    Build scripts, macros and their dependencies are told apart by having no debug information, as
    _PROFILE arranges.
    """
    for artifact in artifacts[:-1]:
        folder, target = Path(artifact["manifest_path"]).parent, artifact["target"]
        is_code = {"lib", "rlib"} & {*target["kind"]} and artifact["profile"]["debuginfo"]
        if is_code and folder != job.folder:
            version = _version(artifact["package_id"])
            file, name = _identity(folder, read), cargo_glue.manifest_in(folder)["package"]["name"]
            yield Library(name=name, version=version, path=str(file), sha256=sha256(file))


def _code_flags(arguments: list[str]) -> list[str]:
    joined = re.sub(r"(?<=\0)(-[CZ])\0", r"\1", "\0".join(arguments)).replace("--cfg\0", "--cfg=")
    flags = [flag for flag in joined.split("\0") if flag.startswith(("-C", "-Z", "--cfg="))]
    return [flag for flag in flags if not flag[2:].startswith(_BOOKKEEPING)]


def _make(job: Job) -> Made:
    if _defines_abi(job.folder):
        project = job.folder
        with _leaving_no_lock_file(cargo_glue.workspace_of(job, project)) as locked:
            artifacts = _compile(job, project / "Cargo.toml", locked)
    else:
        project = cargo_glue.project_of(job)
        artifacts = _compile_with_glue(job, project)
    files = map(Path, artifacts[-1]["filenames"])
    shared_object = next(file for file in files if file.suffix == ".so")
    read = [file.resolve() for file in prerequisites(shared_object.with_suffix(".d"), project)]
    read = list(filter(Path.is_file, read))
    rustc, *arguments = (job.scratch / "rustc-arguments").read_text().split("\0")
    linked = linker_inputs(job.scratch / "link.d", project)
    return Made(
        shared_object,
        compiler=run(replace(job, folder=project), [rustc, "--version"]).strip(),
        flags=_code_flags(arguments),
        packages=sorted(_crates(job, artifacts, read), key=lambda crate: crate.label),
        archives=[file for file in linked if file.suffix == ".a" and file.is_file()],
        inputs=read,
    )


BUILDER = Builder(
    "cargo",
    "Cargo.toml",
    _make,
    tools=(
        Tool("cargo", installed_by("sudo apt-get install cargo, or see rustup.rs for a newer one")),
    ),
    takes_opt=True,
    crosses=False,
    is_for_ctexp=_defines_abi,
)
