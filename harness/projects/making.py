"""Runs a project's tool in a folder of the cache, and keeps a copy of what it builds."""

import hashlib
import json
import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ctexp.harness import cache, cross, libraries, toolchain
from ctexp.harness.errors import InputError, Unavailable
from ctexp.harness.machine import MACHINE
from ctexp.harness.machine.architecture import Architecture
from ctexp.harness.manifest import BuildTable, Implementation
from ctexp.harness.projects.builder import GLUE, Builder, Job, Made

_STAMPS = "ctexp-inputs.json"


def _place(*parts: object) -> Path:
    return cache.folder() / "projects" / hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _keep(file: Path, name: str) -> Path:
    def copy(output: Path) -> list[Path]:
        shutil.copy(file, output)
        return [file]

    return cache.cached(name, file, copy).path


def _is_backdated(scratch: Path) -> bool:
    """Says whether an input has changed since the last build, but is not newer than that build.

    Make and Cargo would miss such a change. It happens if a file is replaced by an older one, or is
    saved while they run.
    """
    try:
        built_ns = scratch.stat().st_mtime_ns
        stamps = json.loads((scratch / _STAMPS).read_bytes())
        return any(
            cache.stamp(Path(name)) != (then and tuple(then))
            and Path(name).stat().st_mtime_ns <= built_ns
            for name, then in stamps.items()
        )
    except (OSError, ValueError):
        return True


def _run(builder: Builder, job: Job) -> Made:
    if job.scratch.exists() and _is_backdated(job.scratch):
        shutil.rmtree(job.scratch)
    job.scratch.mkdir(exist_ok=True)
    job.scratch.touch()
    started_ns = job.scratch.stat().st_ctime_ns  # by the clock that stamps files
    try:
        made = builder.make(job)
        inputs = {file for file in made.inputs if not file.is_relative_to(job.scratch.resolve())}
        stamps = {str(file): stamp for file in inputs if (stamp := cache.stamp(file))}
        settled = {n: s if s.changed_ns < started_ns else None for n, s in stamps.items()}
        (job.scratch / _STAMPS).write_text(json.dumps(settled))
        return made
    finally:
        job.scratch.touch()


def _require_same_libraries(made: Path, kept: Path, env: Mapping[str, str]) -> None:
    """Raises InputError if the copy in the cache would not load the libraries of the original.

    The copy might silently take a system library of the same name.
    """
    there, here = ({*map(Path.resolve, libraries.loaded_with(so, env))} for so in (made, kept))
    if lost := sorted(there - here):
        raise InputError(
            f"{made.name} finds {lost[0]} through $ORIGIN, which fails for the copy that ctexp"
            f" examines in its cache. Link it with -Wl,-rpath,{lost[0].parent}, or statically."
        )


def make(
    impl: Implementation,
    cc: str,
    opt: str | None,
    features: frozenset[str] | None,
    machine: Architecture = MACHINE,
) -> Made:
    builder, table = impl.builder, impl.manifest.build or BuildTable()
    assert builder
    if cross.is_foreign(machine) and not builder.crosses:
        raise Unavailable(
            f"ctexp does not cross-compile with {builder.name}: use an {machine.title} host."
        )
    for tool in builder.tools:
        tool.require()
    if builder.marker and not (impl.path / builder.marker).is_file():
        raise InputError(f"{impl.path} has no {builder.marker} for {builder.name} to build.")
    compiler = builder.takes_cc and (cc, toolchain.Compiler(cc, machine).version)
    crossing = cross.build_variables(
        machine, cc if builder.takes_cc else toolchain.default_compiler()
    )
    glue = [cache.sha256(file) for file in sorted(GLUE.rglob("*")) if file.is_file()]
    settings = (glue, compiler, opt, features and sorted(features), table, *crossing.items())
    job = Job(
        folder=impl.path,
        scratch=_place(impl.path, builder.name, settings, impl.manifest.env),
        cc=cc,
        opt=opt,
        features=features,
        env={**os.environ, **impl.manifest.env, **crossing},
        options=table.options,
        command=table.command or (),
        output=table.output,
        machine=machine,
    )
    # A command's variants share one folder, and perhaps one output.
    with cache.exclusive(_place(impl.path).with_suffix(".lock")):
        made = _run(builder, job)
        kept = _keep(made.shared_object, f"{impl.path.name}.so")
        _require_same_libraries(made.shared_object, kept, impl.manifest.env)
        objects = [_keep(file, file.name) for file in made.objects]
    if features and (native := [flag for flag in made.flags if flag.endswith("=native")]):
        raise Unavailable(f"The project sets {native[0]}, which --target does not change.")
    return replace(made, shared_object=kept, objects=objects)
