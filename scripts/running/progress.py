"""Tells the user how far a run is, and how long its stage will still take."""

import threading
from collections.abc import Callable
from time import monotonic
from typing import Self

from rich import progress
from rich.console import Console

from ctexp.harness.display.text import printable
from ctexp.harness.results import Cell
from ctexp.scripts.reporting.alerts import Alerts
from ctexp.scripts.reporting.console import log, plain

_SHORT = 5  # seconds that a stage must run before the time left is estimated
_LOG_EVERY = 30  # seconds, where there is no terminal
_TELL_EVERY = 0.25  # seconds, as drawing can take longer than the work between two texts


class Progress:
    """Receives the events of a run, and shows nothing. `ProgressBar` shows them."""

    def start(self, stage: str, steps: int) -> None:
        pass

    def advance(self) -> None:
        pass

    def tell(self, text: str) -> None:
        """Receives a text on how far a long step is. Any thread may call it."""

    def found(self, cell: Cell) -> None:
        """Receives each cell as soon as it is known. Any thread may call it, and cells repeat."""


def time_left(spent: float, done: int, steps: int) -> str:
    """Estimates the stage's remaining time from its pace. Returns "" if it is new or over."""
    if spent < _SHORT or not 0 < done < steps:
        return ""
    left = spent * (steps - done) / done
    amount = f"{max(left, 1):.0f} s" if left < 90 else f"{left / 60:.0f} min"
    return f"about {amount} left in this stage"


class ProgressBar(Progress):
    """Draws only when an event arrives, since a thread for redrawing would disturb the timing."""

    def __init__(self, clock: Callable[[], float] = monotonic) -> None:
        self._console = Console(stderr=True)
        self._clock = clock
        self._alerts, self._lock = Alerts(), threading.Lock()
        self._began = self._logged = self._told = clock()
        self._bar = progress.Progress(
            progress.TextColumn("{task.description:15}"),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[left]}", markup=False),
            console=self._console,
            auto_refresh=False,
            disable=not self._console.is_terminal,
        )

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def start(self, stage: str, steps: int) -> None:
        if steps:
            self._began = self._logged = self._clock()
            self._bar.add_task(stage, total=steps, left="")
            if not self._console.is_terminal:
                log(f"{stage}...")

    def advance(self) -> None:
        task, now = self._bar.tasks[-1], self._clock()
        done, steps = int(task.completed) + 1, int(task.total or 0)
        self._bar.advance(task.id)
        self._show(time_left(now - self._began, done, steps), now)

    def tell(self, text: str) -> None:
        if (now := self._clock()) - self._told >= _TELL_EVERY:
            self._told = now
            self._show(text, now)

    def found(self, cell: Cell) -> None:
        """Prints what fails the run at once, so that nobody has to wait for the report."""
        if not cell.breaks_claim:
            return
        with self._lock:
            for text in self._alerts.about(cell):
                if self._console.is_terminal:
                    self._console.print(plain(text, "red"), soft_wrap=True)
                else:
                    log(printable(text))

    def _show(self, text: str, now: float) -> None:
        task = self._bar.tasks[-1]
        self._bar.update(task.id, refresh=True, left=text)
        if text and not self._console.is_terminal and now - self._logged >= _LOG_EVERY:
            self._logged = now
            log(f"{task.description}: {task.completed:.0f} of {task.total}, {text}")
