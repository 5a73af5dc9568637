"""The terminal: messages in which users' text stays text, and the progress bar."""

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


def console() -> Console:
    width = None if sys.stdout.isatty() else _PIPED_WIDTH
    return Console(width=width, markup=False, highlight=False, emoji=False)


def complain(message: str) -> None:
    print(f"ctexp: {printable(message)}", file=sys.stderr)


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
                print(f"{stage}...", file=sys.stderr, flush=True)

    def advance(self) -> None:
        self._bar.update(self._bar.task_ids[-1], advance=1, refresh=True)
