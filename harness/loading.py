"""Reads a stored run."""

from pathlib import Path

from pydantic import BaseModel, Field

from ctexp.harness import again
from ctexp.harness.baseline_file import BASELINE_SCHEMA, parse_baseline
from ctexp.harness.check import case_files
from ctexp.harness.errors import InputError
from ctexp.harness.files import read_text, require_at_most, require_few_values
from ctexp.harness.migration import migrate
from ctexp.harness.record import validating
from ctexp.harness.results import SCHEMA, Results

MAX_FILE_BYTES = 256 << 20
MAX_CELLS = 100_000
MAX_VALUES = 12_000_000  # about as many as a real run with MAX_CELLS has


class _Version(BaseModel):
    schema_version: int = Field(alias="schema")
    is_baseline: bool | None = None


def parse_results(text: str, where: Path) -> Results:
    """Returns the results as they were stored. The caller must still `migrate` them."""
    require_few_values(where, text, MAX_VALUES)
    require_at_most(where, text.count('"engine":'), MAX_CELLS, "cells")
    with validating(f"{where} is not a results file"):
        stored = _Version.model_validate_json(text)
        version, newest = stored.schema_version, BASELINE_SCHEMA if stored.is_baseline else SCHEMA
        if version > newest:
            raise InputError(f"{where} has schema {version}, newer than {newest}: upgrade ctexp.")
        if stored.is_baseline and version == BASELINE_SCHEMA:
            return parse_baseline(text, where, MAX_CELLS)
        return Results.model_validate_json(text)


def load_results(path: Path) -> Results:
    """Reads a results file, or the one in a folder."""
    if path.is_dir():
        path /= "results.json"
    return migrate(parse_results(read_text(path, MAX_FILE_BYTES), path), path)


def require_run(results: Results, path: Path) -> Results:
    """Returns the results, or raises InputError if they are only a baseline.

    A baseline does not say what was accepted or where a finding is, so a report of it would
    mislead.
    """
    if results.is_for_the_gate_only:
        raise InputError(
            f"{path} is a baseline, which holds only what the gate reads."
            " Give a run's folder or its results.json instead."
        )
    return results


def load_to_show(path: Path) -> Results:
    """Loads a run, and adapts its commands to the folder in which it now lies.

    They then never overwrite it, even if it was moved or an earlier release wrote them.
    """
    results = load_results(path)
    folder = path if path.is_dir() else path.parent
    again.send_elsewhere(results, folder)
    case_files.point_at(results, folder, {*case_files.present(results, folder)})
    return results
