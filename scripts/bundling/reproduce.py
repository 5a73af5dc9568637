"""`ctexp reproduce`, which repeats the run of an opened bundle and reports what differs."""

import contextlib
import shlex
import shutil
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import get_args

from ctexp.harness.display.document import Badge, Span, Table, words
from ctexp.harness.errors import InputError, Unavailable
from ctexp.harness.loading import load_results
from ctexp.harness.machine import TARGETS
from ctexp.harness.options import Options
from ctexp.harness.record import Record
from ctexp.harness.results import Results
from ctexp.harness.terms import State
from ctexp.scripts.bundling import agreement, surroundings
from ctexp.scripts.bundling.contents import RUN
from ctexp.scripts.bundling.opening import Opened
from ctexp.scripts.gating import status
from ctexp.scripts.gating.codes import Status
from ctexp.scripts.papers.stored import stored_in
from ctexp.scripts.reporting.console import console, grid, say
from ctexp.scripts.running import journal, output, ownership, run
from ctexp.scripts.running.provenance import describe_host
from ctexp.scripts.running.request import Request

NAME = "reproduction.json"

_STATES: dict[agreement.Agreement, State] = {
    "differs": "broken",
    "not run": "inconclusive",
    "undecided": "inconclusive",
    "had no answer": "skipped",
    "agrees": "pass",
}
_HEADLINES = {
    Status.HOLDS: "Reproduced",
    Status.BROKEN: "Not reproduced",
    Status.NO_ANSWER: "Incomplete",
}
_OWN_VERDICTS = {
    Status.HOLDS: "has no wrong result and no broken claim",
    Status.BROKEN: "fails",
    Status.NO_ANSWER: "leaves a question open",
}


class Reproduction(Record):
    status: Status
    run_status: Status | None  # what `ctexp eval` would exit with; None if nothing ran
    cells: list[agreement.Repeated]
    differences: list[str]


def claimed(out: Path) -> contextlib.AbstractContextManager[None]:
    return output.claimed_for_run(out, [NAME, journal.NAME, *output.REPORTS])


def _repeat(old: Results, chosen: Options | None, out: Path) -> Results:
    if paper := stored_in(old):
        from ctexp.scripts.papers.command import run_paper

        run_paper(paper.name, old.run.profile, out, old.run.seed)
        return load_results(out)
    if chosen is None:
        raise InputError("The bundle's run records no options.")
    if old.run.shards and len(old.run.shards) == 1 and old.run.shard_count:
        chosen = chosen.but(shard=f"{old.run.shards[0]}/{old.run.shard_count}")
    # Leave out missing compilers. A shard cannot do that, since it would then get other cells.
    elif present := [name for name in chosen.cc or () if shutil.which(name)]:
        chosen = chosen.but(cc=present)
    # An earlier release, or a shard that knew of no failure, may have timed a build that fails.
    timed = (c.impl for c in old.cells if c.role.measures_time and c.verdict != "skipped")
    request = replace(Request.of(chosen), timed_anyway=frozenset(timed))
    return run.evaluate(request, out, shlex.join(["ctexp", *sys.argv[1:]]))


def reproduce(bundle: Opened, chosen: Options | None, out: Path) -> Reproduction:
    old, out = bundle.results, out.absolute()
    notes = [
        f"Between the run and its packing, this had changed: {name}."
        for name in bundle.index.changed
    ]
    notes += bundle.index.lacks
    lacked = [name for name in (chosen and chosen.cc) or () if not shutil.which(name)]
    notes += [f"The compiler {name} is missing." for name in lacked]
    unknown = (old.run.options and old.run.options.model_extra) or ()
    notes += [f"This ctexp ignores the option {name}, which it does not know." for name in unknown]
    crossed = {TARGETS[cell.target] for cell in old.cells if cell.target in TARGETS}
    here = describe_host(crossed)
    notes += [
        text for each in old.hosts or [old.host] for text in surroundings.of_hosts(each, here)
    ]
    new, absent = None, "The new run has no such cell."
    try:
        # In the user's own folder, a built-in's name might select other code.
        with contextlib.chdir(bundle.folder / RUN):
            new = _repeat(old, chosen, out)
        notes += surroundings.of_software(old, new, bundle.folder)
    except (InputError, Unavailable) as failure:
        notes.append(f"Nothing could run here. {failure}")
        absent = "Nothing could run here."
    lines = agreement.compare(old, new, absent)
    found = Reproduction(
        status=agreement.status_of(lines),
        run_status=status.status_of(new) if new else None,
        cells=lines,
        differences=list(dict.fromkeys(notes)),
    )
    with ownership.replacing(out, [NAME]) as aside:
        (aside / NAME).write_text(found.model_dump_json(indent=1), encoding="utf-8")
    return found


def show(found: Reproduction, out: Path) -> None:
    order = get_args(agreement.Agreement)
    lines = sorted(found.cells, key=lambda line: order.index(line.outcome), reverse=True)
    rows: list[list[Span]] = [
        [line.what, Badge(_STATES[line.outcome], line.outcome), line.why] for line in lines
    ]
    console().print(grid(Table(words("Cell", "Outcome", "Why"), rows)))
    texts = [f"  {text}" for text in found.differences]
    title = "What differs:" if texts else "The host, the tools and the libraries are the same."
    counts = Counter(line.outcome for line in reversed(lines))
    tally = ", ".join(f"{outcome} {count}" for outcome, count in counts.items())
    texts = [title, *texts, f"{_HEADLINES[found.status]}: {tally}. See {out / NAME}."]
    if found.run_status is not None:
        texts.append(f"The new run itself {_OWN_VERDICTS[found.run_status]}: {out / 'report.html'}")
    say(*texts)
