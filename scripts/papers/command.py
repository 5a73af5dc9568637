"""Runs `ctexp paper NAME`."""

from functools import partial
from pathlib import Path

from ctexp.harness import profiles
from ctexp.harness.errors import choose
from ctexp.scripts.gating.codes import Status
from ctexp.scripts.gating.status import status_of
from ctexp.scripts.papers import didier, gueron, hachez, negre, pages
from ctexp.scripts.papers.measuring import Experiment
from ctexp.scripts.papers.stored import PaperResults, Replication
from ctexp.scripts.running import output
from ctexp.scripts.running.progress import ProgressBar

BY_NAME = {
    "gueron": gueron.PAPER,
    "hachez": hachez.PAPER,
    "negre": negre.PAPER,
    "didier": didier.for_this_cpu(),
}
PAPERS = tuple(BY_NAME)


def run_paper(name: str, profile: str, out: Path, seed: int) -> Status:
    """Measures, writes and prints a paper's tables. A claim that fails is no error."""
    paper = BY_NAME[choose("ctexp paper", name, PAPERS)]
    choose("--profile", profile, profiles.NAMES)
    with output.claimed_for_run(out, ["report.html", "report.md"]), ProgressBar() as progress:
        experiment = Experiment(paper, profile, seed, progress)
        experiment.run()
        progress.start("report", 1)
        tables = [make(experiment.measurements) for make in paper.tables]
        replication = Replication(
            name=name, citation=paper.citation, statistic=experiment.statistic, tables=tables
        )
        measured = experiment.results(f"ctexp paper {name} --profile {profile} --seed {seed}")
        results = PaperResults(**dict(measured), paper=replication)
        output.write_run(
            out, results, experiment.files(), partial(pages.render, replication=replication)
        )
        progress.advance()
    pages.show(results, replication, out)
    status = status_of(results)
    unmeasured = status == Status.HOLDS and any(
        replication.tally(extension)["unmeasured"] for extension in (False, True)
    )
    return Status.NO_ANSWER if unmeasured else status
