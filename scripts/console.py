"""The terminal: messages in which users' text stays text, and the progress bar."""

import contextlib
import os
import re
import sys
from typing import Self

from rich import progress
from rich.console import Console
from rich.text import Text

_PIPED_WIDTH = 160
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    return _CONTROL_CHARACTERS.sub("\ufffd", text)


def plain(text: object, style: str = "") -> Text:
    return Text(printable(str(text)), style)


class _Output(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit with 1, which says that a claim is broken."""
        with contextlib.suppress(SystemExit):
            super().on_broken_pipe()


def console() -> Console:
    width = None if sys.stdout.isatty() else _PIPED_WIDTH
    return _Output(width=width, markup=False, highlight=False, emoji=False)


def _say(line: str) -> None:
    """A log that cannot be written must not stop a run, or change its status."""
    with contextlib.suppress(OSError):
        os.write(2, f"{line}\n".encode())


def complain(message: str) -> None:
    _say(f"ctexp: {printable(message)}")


class ProgressBar:
    """Draws only when a step ends: a refresh thread would disturb the timing."""

    def __init__(self) -> None:
        self._console = Console(stderr=True)
        self._bar = progress.Progress(
            progress.TextColumn("{task.description:8}"),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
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
            self._bar.add_task(stage, total=steps)
            if not self._console.is_terminal:
                _say(f"{stage}...")

    def advance(self) -> None:
        self._bar.update(self._bar.task_ids[-1], advance=1, refresh=True)
