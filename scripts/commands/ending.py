"""How a command ends: its exit status after a failure, a signal or lost output."""

import atexit
import io
import os
import signal
import sys
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

from ctexp.harness.errors import InputError, Misbehaved, Unavailable, UnsupportedSize, WrongResult
from ctexp.scripts.gating.codes import Status

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_INTERRUPTED = 130
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_TIDYING_SECONDS = 1.3


class _Stream(io.FileIO):
    """A standard stream that never raises, so that a command runs to its own end and status."""

    failure: OSError | None = None

    def write(self, data: "ReadableBuffer", /) -> int:
        try:
            return super().write(data)
        except OSError as failure:
            self.failure = failure
            return len(memoryview(data))


def _replace_stream(name: str, descriptor: int) -> _Stream:
    stream, old = _Stream(descriptor, "w", closefd=False), getattr(sys, name)
    text = io.TextIOWrapper(
        io.BufferedWriter(stream), old and old.encoding, errors="replace", line_buffering=True
    )
    setattr(sys, name, text)
    return stream


def _fill_closed_streams() -> None:
    """Opens /dev/null for each closed standard stream, or the next file would get its number."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)


class _Interrupt:
    """Turns the first signal into KeyboardInterrupt, so that the command can tidy up.

    An alarm ends the process if that takes too long, as when a worker waits for another run's lock.
    """

    def __init__(self) -> None:
        self.has_come = False
        # Registered first, it runs after all else that tidies up at exit.
        atexit.register(lambda: self.has_come and os._exit(_INTERRUPTED))
        for number in _SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:  # as it is under nohup
                signal.signal(number, self._handle)

    def _handle(self, *_: object) -> None:
        if not self.has_come:
            self.has_come = True
            signal.signal(signal.SIGALRM, lambda *_: os._exit(_INTERRUPTED))
            signal.setitimer(signal.ITIMER_REAL, _TIDYING_SECONDS)
            raise KeyboardInterrupt


def _fail(message: str, status: Status) -> NoReturn:
    from ctexp.scripts.reporting.console import complain

    complain(message)
    sys.exit(status)


def run(command: Callable[[], object]) -> None:
    """Runs a Typer application as the whole of this process."""
    _fill_closed_streams()
    output = _replace_stream("stdout", 1)
    _replace_stream("stderr", 2)
    interrupt = _Interrupt()
    try:
        try:
            command()
        finally:
            sys.stdout.flush()
            if interrupt.has_come:
                sys.exit(_INTERRUPTED)
            # A reader that has closed the pipe wants no more. Any other loss is a failure.
            if output.failure and not isinstance(output.failure, BrokenPipeError):
                _fail(f"Cannot write the output: {output.failure.strerror}.", Status.NO_ANSWER)
    except InputError as error:
        _fail(str(error), Status.BAD_INPUT)
    except (Unavailable, UnsupportedSize, Misbehaved, OSError) as error:
        _fail(str(error), Status.NO_ANSWER)
    except WrongResult as error:
        _fail(f"{error}.", Status.BROKEN)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except Exception:  # Python's own status, 1, would say that a claim is broken.
        traceback.print_exc()
        _fail("This is a bug in ctexp.", Status.NO_ANSWER)
