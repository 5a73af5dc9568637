"""The file that `ctexp baseline` writes: cells with the same answer share one line.

In memory a baseline is `Results`, like the runs that earlier releases stored as baselines.
"""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from ctexp.harness import plugins
from ctexp.harness.files import require_at_most
from ctexp.harness.findings import Finding, Step
from ctexp.harness.record import Record
from ctexp.harness.results import SCHEMA, Cell, Host, ImplInfo, Results, Run

BASELINE_SCHEMA = 2
_WIDTH = 200
_Outlines = dict[str, list[Step]]


class _Answer(Record):
    """One answer that stands for a cell for each of its secrets and sizes.

    Its other keys are those of a cell.
    """

    engine: str
    secrets: list[str | None] = Field([None])
    bits: list[int | None]


class _Build(Record):
    impl: str
    build: dict[str, Any] | None = None
    outlines: _Outlines = Field({})
    answers: list[_Answer]


class _Baseline(Record):
    schema_version: Literal[2] = Field(alias="schema")
    is_baseline: Literal[True]
    seed: int
    hosts: list[Host] = Field(min_length=1)
    implementations: dict[str, ImplInfo]
    builds: list[_Build]


def _plain(record: Record, *left_out: str) -> dict[str, Any]:
    return record.model_dump(
        mode="json", exclude_defaults=True, exclude_none=True, exclude={*left_out}
    )


def _key(value: object) -> str:
    return json.dumps(value, sort_keys=True)


def _sizes_first(bits: int | None) -> tuple[bool, int]:
    return bits is None, bits or 0


def _answers(cells: Iterable[Cell]) -> Iterator[dict[str, Any]]:
    order = {engine.name: index for index, engine in enumerate(plugins.engines())}
    sizes: defaultdict[tuple[str, str | None], list[int | None]] = defaultdict(list)
    for cell in sorted(
        cells, key=lambda it: (order.get(it.engine, 0), it.secret or "", _sizes_first(it.bits))
    ):
        implied = ["findings"] if cell.sites else []
        answer = _plain(cell, "impl", "build", "secret", "bits", "outlines", *implied)
        sizes[json.dumps(answer), cell.secret].append(cell.bits)
    secrets: defaultdict[tuple[str, tuple[int | None, ...]], list[str | None]] = defaultdict(list)
    for (text, secret), bits in sizes.items():
        secrets[text, tuple(bits)].append(secret)
    for (text, same_bits), names in secrets.items():
        answer = json.loads(text)
        yield _plain(_Answer(secrets=names, bits=list(same_bits), **answer))


def _builds(cells: Iterable[Cell]) -> Iterator[dict[str, Any]]:
    """Yields an entry for each build, with one table of outlines for all its cells.

    If two cells have different outlines for the same fingerprint, they go into separate entries.
    """
    groups: defaultdict[tuple[str, str], list[tuple[_Outlines, list[Cell]]]] = defaultdict(list)
    for cell in sorted(cells, key=lambda cell: repr(cell.coordinates)):
        build = cell.build and _plain(cell.build, "flags", "sha256")
        own, tables = cell.outlines or {}, groups[cell.impl, _key(build)]
        fitting = (each for each in tables if each[0] | own == own | each[0])
        if (table := next(fitting, None)) is None:
            tables.append(table := ({}, []))
        table[0].update(own)
        table[1].append(cell)
    for (impl, text), tables in sorted(groups.items()):
        for outlines, members in tables:
            by_code = sorted(outlines.items(), key=lambda item: (repr(item[1]), item[0]))
            parts = {
                "impl": impl,
                "build": json.loads(text),
                "outlines": {site: list(map(_plain, steps)) for site, steps in by_code},
                "answers": list(_answers(members)),
            }
            yield {key: value for key, value in parts.items() if value}


def _laid_out(value: object, indent: str = "") -> str:
    """Returns JSON in which each list or object is on one line if it fits there."""
    line = json.dumps(value, ensure_ascii=False)
    if len(indent + line) <= _WIDTH or not isinstance(value, list | dict):
        return line
    inner = indent + " "
    if isinstance(value, dict):
        parts = [f"{_laid_out(key)}: {_laid_out(part, inner)}" for key, part in value.items()]
    elif any(isinstance(part, list | dict) for part in value):
        parts = [_laid_out(part, inner) for part in value]
    else:
        return line
    return f"{line[0]}\n{inner}" + f",\n{inner}".join(parts) + f"\n{indent}{line[-1]}"


def encode_baseline(baseline: Results) -> bytes:
    whole = {
        "schema": BASELINE_SCHEMA,
        "is_baseline": True,
        "seed": baseline.run.seed,
        "hosts": list(map(_plain, baseline.hosts or [baseline.host])),
        "implementations": {name: _plain(it) for name, it in sorted(baseline.impls.items())},
        "builds": list(_builds(baseline.cells)),
    }
    return f"{_laid_out(whole)}\n".encode(errors="replace")


def implied_findings(cell: Cell) -> list[Finding]:
    """Returns a bare finding for each function and kind among the cell's sites."""
    functions = (cell.sites or {}).items()
    return [Finding(function=name, kind=kind) for name, kinds in functions for kind in kinds]


def _cells(stored: _Build) -> Iterator[Cell]:
    build = stored.build and stored.build | {"flags": [], "sha256": None}
    for answer in stored.answers:
        shared = answer.model_dump(exclude={"secrets", "bits"})
        for secret, bits in itertools.product(answer.secrets, answer.bits):
            own = {"impl": stored.impl, "build": build, "secret": secret, "bits": bits}
            cell = Cell.model_validate(shared | own)
            cell.findings = cell.findings or implied_findings(cell)
            kinds = (each for kinds in (cell.sites or {}).values() for each in kinds.values())
            sites = {site for each in kinds for site in each} & stored.outlines.keys()
            cell.outlines = {site: stored.outlines[site] for site in sorted(sites)} or None
            yield cell


def parse_baseline(text: str, where: Path, max_cells: int) -> Results:
    stored = _Baseline.model_validate_json(text)
    answers = (answer for build in stored.builds for answer in build.answers)
    count = sum(len(answer.secrets) * len(answer.bits) for answer in answers)
    require_at_most(where, count, max_cells, "cells")
    return Results(
        schema_version=SCHEMA,
        is_baseline=True,
        host=stored.hosts[0],
        hosts=stored.hosts if len(stored.hosts) > 1 else None,
        run=Run(seed=stored.seed),
        impls=stored.implementations,
        cells=[cell for build in stored.builds for cell in _cells(build)],
    )
