"""`ctexp paper NAME`."""

from pathlib import Path

from ctexp.scripts import output
from ctexp.scripts.console import ProgressBar
from ctexp.scripts.papers import didier, gueron, hachez, negre, pages, terminal
from ctexp.scripts.papers.measuring import Experiment
from ctexp.scripts.papers.tables import KEY, Comparison
from ctexp.scripts.profiles import PROFILES
from ctexp.scripts.request import choose
from ctexp.scripts.status import Status, status_of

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
    choose("--profile", profile, list(PROFILES))
    output.require_writable(out)
    with ProgressBar() as progress:
        experiment = Experiment(paper, profile, seed, progress)
        experiment.run()
        progress.start("report", 1)
        tables = [make(experiment.measurements) for make in paper.tables]
        comparison = Comparison(
            name=name, citation=paper.citation, statistic=experiment.statistic, tables=tables
        )
        results = experiment.results(f"ctexp paper {name} --profile {profile} --seed {seed}")
        setattr(results, KEY, comparison)
        output.write_run(out, results, experiment.files(), pages.render(results, comparison))
        progress.advance()
    terminal.show(results, comparison, out)
    status = status_of(results)
    unmeasured = status == Status.HOLDS and comparison.tally()["unmeasured"]
    return Status.NO_ANSWER if unmeasured else status
