"""Runs an audit and stores its results. Both `ctexp audit` and the Python API come through here."""

import contextlib
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from ctexp.harness import elf, host
from ctexp.harness.errors import InputError
from ctexp.harness.frames import name_of_source
from ctexp.harness.results import SCHEMA, ImplInfo, Results, Run
from ctexp.leakage.audit import cpus, engine, program, suppressions
from ctexp.leakage.audit.auditor import Launch
from ctexp.leakage.audit.block import is_audit
from ctexp.scripts.reporting import audit_pages
from ctexp.scripts.running import output


@dataclass(frozen=True)
class Request:
    command: Sequence[str]  # the program and its arguments
    environment: Mapping[str, str]
    target: str | None = None
    suppressions: Sequence[str] = ()
    secret_random: bool = False
    baseline: str | None = None
    gen_suppressions: bool = False
    erasure: bool = False

    def command_line(self) -> str:
        options = ["--target", self.target] if self.target else []
        options += ["--baseline", self.baseline] if self.baseline else []
        options += [word for file in self.suppressions for word in ("--suppressions", file)]
        options += ["--secret-random"] if self.secret_random else []
        options += ["--erasure"] if self.erasure else []
        return "ctexp audit " + shlex.join([*options, "--", *self.command])


def _launch(request: Request) -> Launch:
    if not request.command or not request.command[0]:
        raise InputError("Name the program to audit.")
    name = request.command[0]
    path = program.find(name, request.environment)
    cpu = cpus.for_program(name, elf.read(path).machine, request.target)
    return Launch(
        path, request.command, request.environment, cpu, request.secret_random, request.erasure
    )


def _load_baseline(name: str, out: Path | None) -> Results:
    from ctexp.harness.assessment.evidence import ANSWERED
    from ctexp.harness.loading import load_results

    baseline = load_results((out and output.baseline_file(name, out)) or Path(name))
    if not is_audit(baseline):
        raise InputError(f"{name} is not from `ctexp audit`, so it cannot be an audit's baseline.")
    if unanswered := [cell.impl for cell in baseline.cells if cell.verdict not in ANSWERED]:
        raise InputError(f"{name} has no verdict on {unanswered[0]}, so it cannot be a baseline.")
    return baseline


def _run(request: Request, launch: Launch, entries: Sequence[suppressions.Suppression]) -> Results:
    started, command = datetime.now(UTC), request.command_line()
    cell = engine.examine(launch, entries, command, request.gen_suppressions)
    run = Run(
        version=version("ctexp"),
        started=started.isoformat(timespec="seconds"),
        seconds=round((datetime.now(UTC) - started).total_seconds(), 1),
        command=command,
        named_impls=True,
    )
    info = ImplInfo(source=name_of_source(launch.path), claims={engine.SECRET: "constant-time"})
    return Results(
        schema_version=SCHEMA,
        host=host.describe(tools=()),
        run=run,
        impls={cell.impl: info},
        cells=[cell],
    )


def audit(request: Request, out: Path | None) -> Results:
    """Audits the program, and stores the results in `out` if that is given.

    Bad input is refused before the program runs.
    """
    launch = _launch(request)
    entries = [entry for file in request.suppressions for entry in suppressions.read(Path(file))]
    baseline = None if request.baseline is None else _load_baseline(request.baseline, out)
    with output.claimed_for_run(out, output.REPORTS) if out else contextlib.nullcontext():
        results = _run(request, launch, entries)
        if baseline:
            from ctexp.scripts.gating import gate

            gate.hold_against(baseline, results, str(request.baseline), threshold=0, whole=False)
        if out:
            output.write_run(out, results, {}, audit_pages.render)
    return results
