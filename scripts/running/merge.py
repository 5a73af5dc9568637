"""Joins stored runs or shards into one set of results."""

from collections.abc import Sequence
from pathlib import Path

from ctexp.harness.assessment.evidence import severity
from ctexp.harness.assessment.gaps import is_excused_by_baseline
from ctexp.harness.assessment.run import Assessment
from ctexp.harness.bench.block import Speed
from ctexp.harness.errors import InputError
from ctexp.harness.files import require_file
from ctexp.harness.loading import MAX_FILE_BYTES, load_results
from ctexp.harness.results import Cell, Gate, Results, Run
from ctexp.leakage.audit.block import is_audit
from ctexp.scripts.reporting.console import complain
from ctexp.scripts.running import journal, same_code
from ctexp.scripts.running.output import sample_files
from ctexp.scripts.running.ownership import is_plain_file


def load_run(path: Path) -> tuple[Results, dict[str, bytes]]:
    """Reads a folder, a results file or a journal. Returns the results and their samples.

    A folder may have both a journal and results from an earlier run. For a shard the journal is
    read, since the earlier results would be merged as if they were this run's.
    """
    if (unfinished := path / journal.NAME).is_file():
        if (path / "results.json").exists() and not journal.read(unfinished)[0].run.shards:
            complain(f"These are the results from before the interrupted run in {unfinished}.")
        else:
            path = unfinished
    if path.name == journal.NAME:
        results, answers = journal.read(path)
        results.missing = [f"the rest of the interrupted run in {path.parent}"]
        files = {name: data for answer in answers for name, data in answer.files.items()}
        return results, {name: files[name] for name in sample_files(results.cells) if name in files}
    results, folder = load_results(path), path if path.is_dir() else path.parent
    # A link could lead to any file, which a merge or a bundle would then hand on.
    stored = [name for name in sample_files(results.cells) if is_plain_file(folder / name)]
    for name in stored:
        require_file(folder / name, MAX_FILE_BYTES)
    return results, {name: (folder / name).read_bytes() for name in stored}


def _require_one_run(shards: Sequence[Results]) -> None:
    gated = {shard.gate is not None for shard in shards if not shard.missing}
    if len({(shard.run.plan, shard.run.shard_count) for shard in shards}) > 1 or len(gated) > 1:
        raise InputError(
            "These shards come from different commands, so they cannot be merged. Run every shard"
            " with the same options and manifests."
        )
    same_code.require_same_code(shards)


def _join_shards(runs: Sequence[Results], merged: Results) -> None:
    _require_one_run([run for run in runs if run.run.shards])
    sharded = [run.run for run in runs if run.run.shards]
    if sharded:
        merged.run.plan, merged.run.shard_count = sharded[0].plan, sharded[0].shard_count
        merged.run.shards = sorted({index for run in sharded for index in run.shards or ()})
    for name, info in (item for run in runs if run.run.shards for item in run.impls.items()):
        files = (info.files or {}) | (merged.impls[name].files or {})
        merged.impls[name] = merged.impls[name].model_copy(update={"files": files or None})


def _join_inputs(runs: Sequence[Results], merged: Results) -> None:
    """Joins the shards' lists of input files.

    A merge of separate runs keeps neither files nor options, since no one command repeats it.
    """
    if not all(run.run.shards for run in runs):
        merged.run.options = merged.run.inputs = None
    elif inputs := merged.run.inputs:
        for more in filter(None, (run.run.inputs for run in runs)):
            inputs.files |= more.files
            inputs.gaps += [gap for gap in more.gaps if gap not in inputs.gaps]


def _absent(run: Run) -> list[str]:
    return [f"shard {index}/{run.shard_count}" for index in run.absent_shards()]


def _interrupted(results: Results) -> list[str]:
    """Returns what the run lacks, apart from the shards that the merge may supply."""
    return [text for text in results.missing or () if text not in _absent(results.run)]


def _uncompared(runs: Sequence[Results]) -> list[str]:
    """Names the whole runs of which no cell was in the baseline.

    Such a run does not pass alone, and must not pass because it is merged with one that does.
    """
    alone = [run for run in runs if run.gate and not run.gate.compared and not run.run.shards]
    return [f"a baseline for {', '.join(run.impls)}" for run in alone]


def _unexcused(runs: Sequence[Results], merged: Results) -> list[str]:
    """Names the open questions of runs without a baseline that another run's would excuse."""
    ungated = (cell for run in runs if not run.gate for cell in run.cells)
    unanswered = {cell.coordinates for cell in ungated if is_excused_by_baseline(cell)}
    if not (merged.gate and unanswered):
        return []
    gaps = Assessment(merged.model_copy(update={"gate": None})).gaps
    cells = (gap.cell for gap in gaps if gap.cause and gap.cell)
    left = (c for c in cells if c.coordinates in unanswered and is_excused_by_baseline(c))
    return list(dict.fromkeys(f"an answer from {cell.engine} for {cell.impl}" for cell in left))


def _join_gates(runs: Sequence[Results]) -> Gate | None:
    gates = [run.gate for run in runs if run.gate]
    if not gates:
        return None
    return Gate(
        baseline=gates[0].baseline,
        compared=sum(gate.compared for gate in gates),
        lost=list(dict.fromkeys(text for gate in gates for text in gate.lost)),
        notes=list(dict.fromkeys(text for gate in gates for text in gate.notes)),
    )


def _require_distinct_names(audits: Sequence[Results]) -> None:
    binaries: dict[str, str | None] = {}
    for cell in (cell for run in audits for cell in run.cells):
        binary = cell.build.sha256 if cell.build else None
        if binaries.setdefault(cell.impl, binary) != binary:
            raise InputError(
                f"These audits are of different programs that are both called {cell.impl}."
                " Give each a name of its own, or report them separately."
            )


def merge(loaded: Sequence[tuple[Results, dict[str, bytes]]]) -> tuple[Results, dict[str, bytes]]:
    """Joins the runs. Of two answers to one question it keeps the worse, so it hides nothing."""
    runs = [results for results, _ in loaded]
    if len(runs) == 1 and not runs[0].run.shards:
        return loaded[0]
    if len(set(map(is_audit, runs))) > 1:
        raise InputError(
            "Audits and evaluations have different reports. Merge each kind separately."
        )
    _require_distinct_names(list(filter(is_audit, runs)))
    merged = runs[0].model_copy(deep=True)
    hosts = [host for run in runs for host in run.hosts or [run.host]]
    hosts = [host for index, host in enumerate(hosts) if host not in hosts[:index]]
    cells: dict[object, Cell] = {}
    files: dict[str, bytes] = {}
    outdated = set(map(id, same_code.about_other_code(runs)))
    for run, samples in loaded:
        for original in run.cells:
            cell = original.model_copy(update={"host": hosts.index(run.host_of(original))})
            if id(original) in outdated:
                cell.evidence = "another binary"
            timed_on = cell.host if Speed.of(cell).ticks else None  # Each host keeps its times.
            key = cell.coordinates, timed_on
            if key not in cells or severity(cell) <= severity(cells[key]):
                cells[key] = cell
                files |= {name: samples[name] for name in sample_files([cell]) if name in samples}
        merged.impls |= run.impls
        merged.vectors += [file for file in run.vectors if file not in merged.vectors]
    merged.hosts, merged.cells, merged.gate = hosts, list(cells.values()), _join_gates(runs)
    merged.run.seconds = sum(run.run.seconds for run in runs)
    merged.run.named_engines = sorted({name for run in runs for name in run.run.named_engines})
    merged.run.named_impls = any(run.run.named_impls for run in runs)
    _join_shards(runs, merged)
    _join_inputs(runs, merged)
    interrupted = [text for run in runs for text in _interrupted(run)]
    unanswered = [*_uncompared(runs), *_unexcused(runs, merged)]
    merged.missing = [*interrupted, *unanswered, *_absent(merged.run)] or None
    return merged, files
