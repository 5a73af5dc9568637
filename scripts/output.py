"""Writes a run's folder: results.json, the raw samples and the reports."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from ctexp.harness import samples
from ctexp.harness.errors import InputError
from ctexp.harness.files import write_atomically
from ctexp.harness.results import Results, load_results, to_plain
from ctexp.scripts.report.pages import render


def require_writable(folder: Path) -> None:
    """Fails before the work starts, not after."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"Cannot write to {folder}: {existing} is not a writable folder.")


def sample_files(results: Results) -> set[str]:
    """The samples that results refer to. A name that leaves the samples folder is ignored."""
    names = {cell.samples_file for cell in results.cells}
    names |= {each.file for cell in results.cells for each in cell.comparisons or ()}
    return {name for name in names if name and Path(name).parent == Path(samples.FOLDER)}


def write_run(folder: Path, results: Results, files: Mapping[str, bytes]) -> None:
    """Replaces an earlier run in the folder, and leaves every other file alone."""
    try:
        earlier = sample_files(load_results(folder))
    except InputError:
        earlier = set()
    for name, data in files.items():
        write_atomically(folder / name, data)
    write_atomically(folder / "results.json", json.dumps(to_plain(results), indent=1).encode())
    for name in earlier - sample_files(results):
        (folder / name).unlink(missing_ok=True)
    for name, text in render(results).items():
        write_atomically(folder / name, text.encode())
