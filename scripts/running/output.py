"""Writes a run's folder: results.json, the raw samples and the reports."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import pydantic_core

from ctexp.harness import again, samples
from ctexp.harness.check import case_files
from ctexp.harness.errors import InputError
from ctexp.harness.plain import to_plain
from ctexp.harness.results import Cell, Results
from ctexp.scripts.running import ownership

REPORTS = ("report.html", "report.md", "summary.md", "junit.xml", "results.sarif")

_SAMPLES = f"{samples.FOLDER}/{samples.GLOB}"


def sample_files(cells: Sequence[Cell]) -> set[str]:
    """Returns the files of samples that the cells name, but none outside the samples folder."""
    names = (name for cell in cells for name in cell.block.sample_files())
    return {name for name in names if Path(name).parent == Path(samples.FOLDER)}


def _matching(folder: Path, patterns: Iterable[str]) -> list[str]:
    return [str(file.relative_to(folder)) for each in patterns for file in folder.glob(each)]


def encode(results: Results) -> bytes:
    plain = to_plain(results)
    try:
        return pydantic_core.to_json(plain, indent=1) + b"\n"  # ten times as fast as json's
    except pydantic_core.PydanticSerializationError:  # A name or an argument is not UTF-8.
        return json.dumps(plain, indent=1, ensure_ascii=False).encode(errors="replace") + b"\n"


def claimed_for_run(folder: Path, others: Iterable[str] = ()) -> AbstractContextManager[None]:
    """Locks the folder for a run. Raises InputError if the run could not be stored there."""
    present = _matching(folder, [_SAMPLES])  # Below, the pattern itself stands for new samples.
    return ownership.claimed(folder, ["results.json", *others, _SAMPLES, *present])


def baseline_file(baseline: str | None, folder: Path) -> Path | None:
    """Returns the file that --baseline names. Raises InputError if this run would replace it."""
    if baseline is None:
        return None
    file = Path(baseline, "results.json") if Path(baseline).is_dir() else Path(baseline)
    if file.resolve() == (folder / "results.json").resolve():
        raise InputError(f"This run would overwrite its baseline {file}: choose another --out.")
    return file


def _vectors_read(results: Results, folder: Path) -> set[str]:
    """Returns the folder's case files that this run read as vectors. They must not be deleted."""
    read = {Path(name).resolve() for name in results.run.inputs.files} if results.run.inputs else ()
    present = _matching(folder, [case_files.GLOB])
    return {name for name in present if (folder / name).resolve() in read}


def write_run(
    folder: Path,
    results: Results,
    files: Mapping[str, bytes],
    render: Callable[[Results], Mapping[str, str]] | None = None,
) -> None:
    """Replaces an earlier run in the folder, and leaves every other file alone.

    If the user has edited the file of a wrong case, it is not replaced. That cell's command then
    repeats the whole check, and does not name the file.
    """
    results.is_baseline = None
    again.send_elsewhere(results, folder)
    cases = case_files.of(results) if render else {}
    cases = {name: text for name, text in cases.items() if ownership.may_replace(folder, name)}
    case_files.point_at(results, folder, cases)
    texts = {**cases, **render(results)} if render else {}
    contents = {**files, **{name: text.encode() for name, text in texts.items()}}
    contents["results.json"] = encode(results)
    stale = {*REPORTS, *_matching(folder, [_SAMPLES, case_files.GLOB])} - _vectors_read(
        results, folder
    )
    with ownership.replacing(folder, contents, stale) as aside:
        for name, data in contents.items():
            (aside / name).write_bytes(data)
