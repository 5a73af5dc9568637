"""Brings what an earlier release stored up to date, as it is loaded.

It only adds keys, so nothing that was stored is lost, and migrating twice changes nothing more.
"""

import re
from collections import defaultdict
from pathlib import Path

from ctexp.harness.bench.block import Speed
from ctexp.harness.coordinates import Coordinates
from ctexp.harness.projects.builders import BUILDERS
from ctexp.harness.results import Results
from ctexp.harness.roles import Role

_PROJECT_FILES = {builder.marker or "impl.toml" for builder in BUILDERS}


def _is_baseline(results: Results, file: Path) -> bool:
    """Says whether an earlier release's file is a baseline.

    Those had no `is_baseline`, so they are recognised by lacking all that only a run has.
    """
    if file.name in ("results.json", "unfinished.jsonl") or results.run.options or results.gate:
        return False
    stacks = (found.stack for cell in results.cells for found in cell.findings)
    return not any(stacks) and not any(cell.block.sample_files() for cell in results.cells)


def _add_lanes(results: Results) -> None:
    """Copies each build's number of lanes to its timing tests.

    The first release stored that number only with the build's speed.
    """
    lanes: defaultdict[Coordinates, int] = defaultdict(lambda: 1)
    for cell in results.cells:
        build, counts = cell.coordinates.build, Speed.of(cell).counts or {}
        lanes[build] = max(lanes[build], counts.get("lanes", 1))
    for cell in results.cells:
        if cell.first_release and cell.role is Role.TIMING:
            cell.put(type(cell.block)(lanes=lanes[cell.coordinates.build]))


def migrate(results: Results, file: Path) -> Results:
    """Updates the results in place if an earlier release stored them, and returns them.

    Those are recognised by the host's id, which was a hash without a key.
    """
    if not re.fullmatch("[0-9a-f]{8}", results.host.id):
        return results
    results.run.earlier_release = True
    if _is_baseline(results, file):
        results.is_baseline = True
    sources = {Path(impl.source or "").name for impl in results.impls.values()}
    if results.run.inputs and sources & _PROJECT_FILES:
        results.run.inputs.may_be_private = True
    for cell in results.cells:
        if cell.build and cell.build.sha256 and cell.build.libraries is None:
            cell.first_release = True
    _add_lanes(results)
    return results
