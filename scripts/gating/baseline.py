"""Makes a baseline from a run."""

import contextlib
from collections import defaultdict
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path

from ctexp.harness import plugins
from ctexp.harness.assessment.evidence import ANSWERED, lacks_proof
from ctexp.harness.baseline_file import implied_findings
from ctexp.harness.bench.block import Speed
from ctexp.harness.display.text import at_sizes
from ctexp.harness.errors import InputError
from ctexp.harness.findings import Erasure, Finding
from ctexp.harness.loading import load_results
from ctexp.harness.results import SCHEMA, BuildInfo, Cell, Host, ImplInfo, Library, Results, Run
from ctexp.harness.roles import Role
from ctexp.leakage.audit import changes as audits
from ctexp.leakage.audit.block import is_audit
from ctexp.scripts.gating.anonymous import without_paths
from ctexp.scripts.gating.gate import as_spelt_in, describe, partners, weakenings

_GATED = {
    *("impl", "bits", "engine", "secret", "exponent_bits", "blinding", "kernel"),
    *("verdict", "skip_cause", "claim", "sites", "sites_in_loop", "outlines", "first_release"),
}


def _is_noise(cell: Cell) -> bool:
    return cell.verdict == "inconclusive" and cell.role.measures_time


def without_noise(results: Results) -> Results:
    """Returns the run as it is to be judged before it becomes a baseline.

    Inconclusive timing cells are left out, since they say nothing and a noisy host always has some.
    So are regressions against an earlier baseline.
    """
    cells = [cell.model_copy(update={"regressions": None}) for cell in results.cells]
    for cell in cells:
        cell.breaks_claim = cell.verdict == "wrong" or any(f.breaks_claim for f in cell.findings)
    return results.model_copy(update={"gate": None, "cells": list(filterfalse(_is_noise, cells))})


def _slim_build(build: BuildInfo) -> BuildInfo:
    """Leaves out hashes: a file's differs between clones, and a variable's between users."""
    kept = build.model_dump(include={"cc", "opt", "cc_version", "target", "architecture", "tuning"})
    libraries = build.libraries and [
        Library(name=each.name, version=each.version) for each in build.libraries
    ]
    environment = dict.fromkeys(sorted(build.environment), "") if build.environment else None
    return BuildInfo(**kept, flags=[], sha256=None, libraries=libraries, environment=environment)


def _slim_cell(cell: Cell) -> Cell:
    slim = Cell(**cell.model_dump(include=_GATED), build=cell.build and _slim_build(cell.build))
    if plugins.engine(cell.engine).compares_blocks or cell.variant:
        slim.put(cell.block.slimmed())
    if cell.erasure and cell.erasure.claimed:
        slim.erasure = Erasure(claimed=True, state=cell.erasure.state)
    if cell.sites:
        slim.sites = {name: dict(sorted(it.items())) for name, it in sorted(cell.sites.items())}
        slim.findings = implied_findings(slim)
    else:  # The first release knew a site only by its function and kind.
        named = {(f.function, f.kind): f.alias for f in reversed(cell.findings)}
        slim.findings = [Finding(function=f, kind=k, alias=named[f, k]) for f, k in sorted(named)]
    return slim


def _slim_host(host: Host, is_timed: bool) -> Host:
    return Host(cpu=host.cpu if is_timed else "unknown", architecture=host.architecture)


def slimmed(results: Results, replaced: Results | None = None) -> Results:
    """Returns the baseline for a run. It has only what the gate reads.

    It thus changes only when a verdict, a site or a speed does. Where a timing test had no verdict,
    it keeps the verdict of the `replaced` baseline. Since a baseline is committed, it has no
    absolute path and does not identify its machine.
    """
    pairs = partners(replaced, results) if replaced else ()
    earlier = {id(new): old for old, new in pairs if new.role is Role.TIMING}
    hosts: list[Host] = []
    cells = []
    is_timed = any(Speed.of(cell).speedup for cell in results.cells)
    for cell in results.cells:
        if (answer := earlier.get(id(cell)) if _is_noise(cell) else cell) is None:
            continue
        if (host := _slim_host(results.host_of(cell), is_timed)) not in hosts:
            hosts.append(host)
        cells.append(slim := _slim_cell(answer.model_copy(update={"build": cell.build})))
        slim.claim, slim.host = cell.claim, hosts.index(host) or None
    unread = {"summary", "source", "sources_sha256", "files"}
    baseline = Results(
        schema_version=SCHEMA,
        is_baseline=True,
        host=next(iter(hosts), Host()),
        hosts=hosts if len(hosts) > 1 else None,
        run=Run(seed=results.run.seed),
        impls={
            name: ImplInfo(**it.model_dump(exclude=unread)) for name, it in results.impls.items()
        },
        cells=cells,
    )
    return without_paths(baseline, results)


def is_baseline(file: Path) -> bool:
    with contextlib.suppress(InputError):
        return bool(load_results(file).is_baseline)
    return False


def losses(old: Results, new: Results) -> list[str]:
    """Returns what the gate would no longer protect if `new` replaced the baseline `old`."""
    lost = [f"{name}: all its cells." for name in old.impls if name not in new.impls]
    for name in (name for name in old.impls if name in new.impls):
        lost += [f"{name}: {text}" for text in weakenings(old.impls[name], new.impls[name])]
        if kinds := {*(old.impls[name].model_claims or ())} - {
            *(new.impls[name].model_claims or ())
        }:
            lost.append(f"{name}: Its [ops] no longer rules out {' and '.join(sorted(kinds))}.")
    for then, now in partners(old, new) if is_audit(old) else ():
        lost += [f"{now.impl}: {text}" for text in audits.weakenings(then, now)]
    answered = {cell.coordinates for cell in new.cells if cell.verdict in ANSWERED}
    spelt, cells = as_spelt_in(new), defaultdict(list)
    for cell in old.cells:
        if cell.verdict in ANSWERED and cell.impl in new.impls and spelt(cell) not in answered:
            cells[describe(replace(cell.coordinates, bits=None))].append(cell)
    for what, each in cells.items():
        sizes = at_sizes(cell.bits for cell in each if cell.bits).strip()
        others = "at other sizes" if any(cell.is_for_all_sizes for cell in each) else ""
        lost.append(", ".join(filter(None, (what, sizes, others))) + ".")
    return lost


def absent_tools(results: Results) -> list[str]:
    """Returns the missing tools for which cells were skipped.

    With such a baseline, the gate would never compare those cells.
    """
    absent = set()
    for cell in results.cells:
        if cell.skip_cause == "tool" and (engine := plugins.engine(cell.engine)).default:
            foreign = cell.architecture if results.is_foreign(cell) else None
            needed = {tool.recorded_name(foreign) for tool in engine.tools}
            absent |= needed - results.host_of(cell).tools.keys()
            absent |= {"a prover"} if lacks_proof(cell) else set()
    return sorted(absent)
