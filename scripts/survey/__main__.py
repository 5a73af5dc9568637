"""`make libraries`: examines each library that is installed, and writes the tables."""

import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from ctexp.harness import host
from ctexp.harness.assessment.gaps import GapCause
from ctexp.harness.assessment.run import Assessment
from ctexp.harness.errors import InputError, choose
from ctexp.harness.files import ROOT, as_argument, write_atomically
from ctexp.harness.options import Options
from ctexp.harness.results import Results
from ctexp.scripts.commands import ending
from ctexp.scripts.gating.codes import Status
from ctexp.scripts.running import catalogue, output, ownership, request
from ctexp.scripts.running.progress import ProgressBar
from ctexp.scripts.survey.examining import SHORT_EXPONENT, examine, unbuildable
from ctexp.scripts.survey.page import page
from ctexp.scripts.survey.rows import Survey, summarise
from ctexp.scripts.survey.rsa.building import build
from ctexp.scripts.survey.rsa.rows import RsaSurvey, row_of
from ctexp.scripts.survey.rsa.subjects import RSA_SUBJECTS
from ctexp.scripts.survey.subjects import SUBJECTS

SIZES = "1024,2048,3072,4096"
TABLES = ("exponentiation", "rsa")

Problem = tuple[Status, str]


def _briefly(reasons: Mapping[str, object]) -> dict[str, str]:
    """Returns the first line of each reason that is a string, without the project's path."""
    texts = {name: why for name, why in reasons.items() if isinstance(why, str)}
    return {name: why.replace(f"{ROOT}/", "").splitlines()[0] for name, why in texts.items()}


def _problems(results: Results) -> Iterator[Problem]:
    for cell in results.cells:
        if cell.verdict == "error":
            where = f"{cell.impl}, {cell.engine} at {cell.bits} bits"
            yield Status.NO_ANSWER, f"No answer: {where}. {cell.reason}"
    for gap in Assessment(results).gaps:
        if gap.cause is GapCause.REFUTED:
            yield Status.NO_ANSWER, gap.text
    if wrong := [cell for cell in results.cells if cell.verdict == "wrong"]:
        yield Status.BROKEN, f"Wrong: {wrong[0].impl} at {wrong[0].bits} bits. {wrong[0].reason}"


def _rsa_problems(rsa: RsaSurvey) -> Iterator[Problem]:
    for row in rsa.rows:
        for operation, outcome in row.outcomes.items():
            if outcome.state == "wrong result":
                yield Status.BROKEN, f"Wrong: {row.name}, {operation}. {outcome.reason}"
            elif outcome.state == "incomplete":
                yield Status.NO_ANSWER, f"No answer: {row.name}, {operation}. {outcome.reason}"


def _status(problems: Sequence[Problem]) -> Status:
    if any(status is Status.BROKEN for status, _ in problems):
        return Status.BROKEN
    return Status.NO_ANSWER if problems else Status.HOLDS


def _blank(seed: int) -> Survey:
    it, today = host.describe(tools=()), datetime.now(UTC).date().isoformat()
    return Survey(
        date=today, cpu=it.cpu, system=it.system, seed=seed, sizes=[], reference=None, rows=[]
    )


def _stored(data: Path) -> Survey:
    try:
        return Survey.model_validate_json(data.read_bytes())
    except ValidationError:
        raise InputError(f"{data} is damaged. Leave out --table to renew all of it.") from None


def main(
    names: Annotated[list[str] | None, typer.Argument(help="Default: all libraries.")] = None,
    bits: Annotated[str, typer.Option(help="Modulus sizes of the exponentiations.")] = SIZES,
    seed: int = 1,
    out: Annotated[Path, typer.Option(help="The folder for the runs.")] = Path("results/survey"),
    table: Annotated[
        str | None, typer.Option(help=f"Renew only this one: {' or '.join(TABLES)}.")
    ] = None,
) -> None:
    """Surveys the libraries, and writes libraries.md and libraries.json.

    Complete tables go beside --out, where they replace the committed ones. Partial ones go into it.
    """
    tables = [choose("--table", table, TABLES)] if table else TABLES
    subjects = [each for each in SUBJECTS if "exponentiation" in tables]
    rsa_subjects = [each for each in RSA_SUBJECTS if "rsa" in tables]
    known = list(dict.fromkeys([*(it.impl for it in subjects), *(it.name for it in rsa_subjects)]))
    chosen = [choose("The survey", name, known) for name in names or known]
    sizes = Options.read(bits=bits).bits or []
    if sizes[0] <= SHORT_EXPONENT:
        raise InputError(
            f"--bits must be above {SHORT_EXPONENT}, the length of the short exponent."
        )
    subjects = [each for each in subjects if each.impl in chosen]
    rsa_subjects = [each for each in rsa_subjects if each.name in chosen]

    built_in = catalogue.built_in()
    targets = request.make_targets([built_in[each.impl] for each in subjects])
    absent = _briefly(unbuildable(targets))
    targets = [target for target in targets if target.impl.name not in absent]
    programs = {each.name: build(each) for each in rsa_subjects}
    rsa_absent = _briefly(programs)
    for name, why in (absent | rsa_absent).items():
        print(f"Not examined: {name}. {why}")
    if not targets and len(rsa_absent) == len(programs):
        raise typer.Exit(Status.NO_ANSWER)

    command = shlex.join(["python", "-m", __package__, *sys.argv[1:]])
    folder = out if names or absent or rsa_absent or bits != SIZES else out.parent
    data, text = folder / "libraries.json", folder / "libraries.md"
    problems: list[Problem] = []
    with output.claimed_for_run(out):
        ownership.require_replaceable(data)
        ownership.require_replaceable(text)
        blank = _blank(seed)
        survey = _stored(data) if table and data.exists() else blank
        if targets:
            with ProgressBar() as progress:
                results, samples = examine(targets, sizes, seed, progress, command)
            output.write_run(out, results, samples)
            survey = summarise(subjects, results, absent, sizes).model_copy(
                update={"rsa": survey.rsa}
            )
            problems += _problems(results)
            print(f"For every finding: ctexp report {shlex.quote(as_argument(out))}")
        if rsa_subjects:
            built = programs | rsa_absent
            rows = [row_of(each, built[each.name], out / "rsa") for each in rsa_subjects]
            survey.rsa = RsaSurvey(date=blank.date, cpu=blank.cpu, rows=rows)
            problems += _rsa_problems(survey.rsa)
            print(f"Each RSA operation has a report in {out / 'rsa'}.")
        write_atomically(data, f"{survey.model_dump_json()}\n".encode())
        write_atomically(text, page(survey).encode())
    print(f"The tables are in {text}.", *(line for _, line in problems), sep="\n")
    raise typer.Exit(_status(problems))


if __name__ == "__main__":
    ending.run(lambda: typer.run(main))
