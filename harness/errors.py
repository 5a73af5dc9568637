"""The failures that ctexp expects, each with a sentence for the user."""

import difflib
from collections.abc import Iterable, Sequence
from typing import TypeVar

Name = TypeVar("Name", bound=str)


class InputError(Exception):
    """Bad usage or input. It ends the command with status 2."""


class Unavailable(Exception):
    """The host lacks a tool, library or CPU feature. The cells that need it are skipped."""


class NotInstalled(Unavailable):
    def __init__(self, what: str, package: str | None, remedy: str | None = None) -> None:
        self.remedy = remedy = remedy or (package and f"sudo apt-get install {package}")
        super().__init__(f"{what} is missing: {remedy}" if remedy else f"{what} is missing.")


class WrongCpu(Unavailable):
    """The code needs a feature that this CPU or target lacks, so no package can help."""


class UnsupportedSize(Exception):
    """The implementation declined the size of the modulus or the length of the exponent."""

    def __init__(self, *message: object, exponent_bits: int | str | None = None) -> None:
        super().__init__(*message)
        self.exponent_bits = exponent_bits  # a value of --exponent-bits that it would take


class Misbehaved(Exception):
    """The implementation crashed, hung or exited, so there is no answer."""

    def __init__(
        self, *message: object, signal: int | None = None, status: int | None = None
    ) -> None:
        super().__init__(*message)
        self.status = status  # its exit status, if it exited
        self.signal = signal  # the signal, if one killed it


class TimedOut(Misbehaved):
    """The implementation gave no answer within its time limit."""


class ToolFailed(Misbehaved):
    """An outside program failed, so there is no answer. It says nothing about the user's code."""


class DiskFull(OSError):
    """An outside program lacked space. Like a failed write of our own, it ends the command."""


class WrongResult(Exception):
    """The implementation gave a wrong result or broke the ABI."""


def suggest(name: str, known: Iterable[str]) -> str:
    """Returns a sentence that offers the nearest of the known names, or all of them."""
    names = list(known)
    nearest = difflib.get_close_matches(name, names, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from {', '.join(names)}."


def choose(option: str, item: str, known: Sequence[Name]) -> Name:
    for name in known:
        if name == item:
            return name
    raise InputError(f"{option} does not accept {item}. {suggest(item, known)}")
