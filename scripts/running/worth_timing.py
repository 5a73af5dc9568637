"""Which builds are worth the time that it takes to measure their speed or to test their timing."""

from collections.abc import Iterable

from ctexp.harness.coordinates import Coordinates
from ctexp.harness.declaration import Engine
from ctexp.harness.results import Cell
from ctexp.scripts.running.request import Request


def builds_to_skip(engine: Engine, request: Request, so_far: Iterable[Cell]) -> set[Coordinates]:
    """Returns the builds that the engine should not time, because they have failed already.

    None is skipped if the user has asked for times, with --engines, --blinding or --profile paper.
    A failure that only another timing engine found does not count.
    """
    options = request.options
    wants_times = options.engines or options.blinding or options.profile == "paper"
    if wants_times or not engine.role.measures_time:
        return set()
    failed = (cell for cell in so_far if cell.breaks_claim and not cell.role.measures_time)
    return {cell.coordinates.build for cell in failed if cell.impl not in request.timed_anyway}


def why_skipped(engine: Engine) -> str:
    return (
        "It has failed already, so it was not timed. To time it all the same, add"
        f" --engines {engine.name}."
    )
