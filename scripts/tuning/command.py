"""What `ctexp tune` does and prints."""

from collections.abc import Sequence

from ctexp.harness.bench.effort import Effort
from ctexp.harness.check.plan import DEPLOYED
from ctexp.harness.display.document import Span, Table, numbers, words
from ctexp.harness.errors import InputError
from ctexp.harness.manifest import Implementation
from ctexp.scripts.gating.codes import Status
from ctexp.scripts.reporting.console import console, grid, say
from ctexp.scripts.running import catalogue
from ctexp.scripts.running.progress import ProgressBar
from ctexp.scripts.tuning import search, stored

_UNDECIDED = (
    "At the undecided sizes, noise such as a shared core may have hidden a faster candidate."
    " Tune again on an idle machine, or with more --seconds."
)


def _tunable(arguments: Sequence[str]) -> list[Implementation]:
    impls = catalogue.resolve(arguments) if arguments else list(catalogue.built_in().values())
    if arguments and (bare := [impl.name for impl in impls if not impl.manifest.tune]):
        raise InputError(f"{bare[0]} has nothing to tune: its manifest has no [tune].")
    return [impl for impl in impls if impl.manifest.tune]


def run(arguments: Sequence[str], sizes: Sequence[int] | None, seconds: float) -> Status:
    """Tunes the implementations. Each is stored at once, so an interruption loses only one."""
    impls, effort = _tunable(arguments), Effort(seconds / 10, seconds, patience=2)
    status = Status.HOLDS
    stored.require_replaceable()
    with ProgressBar() as progress:
        for impl in impls:
            found = search.tune(impl, sizes or DEPLOYED, effort, progress)
            tunings = stored.load()
            if impl.name in tunings and tunings[impl.name].fits(impl):
                found.keep_from(tunings[impl.name])
            stored.save(tunings | {impl.name: found})
            status = Status.NO_ANSWER if found.undecided else status
    show(arguments)
    return status


def drop(arguments: Sequence[str]) -> None:
    """Forgets the named tunings, or all. A name may be that of an implementation that is gone."""
    tunings = stored.load()
    others = [each for each in arguments if each not in tunings]
    named = {*arguments, *(impl.name for impl in (catalogue.resolve(others) if others else ()))}
    dropped = [name for name in tunings if not arguments or name in named]
    if dropped:
        stored.save({name: each for name, each in tunings.items() if name not in dropped})
    say(f"Dropped the tuning of {', '.join(dropped)}." if dropped else "Nothing to drop.")


def show(arguments: Sequence[str]) -> None:
    known = {impl.name: impl for impl in _tunable(arguments)}
    rows: list[list[Span]] = []
    texts = []
    for name, tuning in stored.load().items():
        if name in known and not tuning.fits(known[name]):
            texts.append(
                f"{name} has changed since it was tuned, so it is built with the defaults."
            )
        elif name in known or not arguments:
            for bits in sorted({*tuning.speedups, *tuning.picks}):
                picks = ", ".join(f"{k} = {v}" for k, v in tuning.picks.get(bits, {}).items())
                chosen = (picks or "defaults") + " (undecided)" * (bits in tuning.undecided)
                speedup = tuning.speedups.get(bits) if picks else None
                rows.append([name, str(bits), chosen, f"{speedup:.2f}" if speedup else ""])
            if tuning.undecided:
                texts.append(_UNDECIDED)
    if rows:
        columns = words("Name") + numbers("Bits") + words("Picks") + numbers("Speed over defaults")
        console().print(grid(Table(columns, rows)))
    state = "Tuned" if rows else "Nothing is tuned"
    say(*dict.fromkeys(texts), f"{state} for {stored.this_cpu()}, in {stored.path()}.")
