"""Pools of threads whose work stops when the pool is left, as it is after Ctrl-C."""

import contextlib
import ctypes
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ParamSpec, TypeVar

from ctexp.harness import cores

_MAX_THREADS = 16
_PATIENCE_SECONDS = 0.5  # how long to wait for threads, before and after interrupting them

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Stopped(BaseException):
    """Ends a worker's task. Like KeyboardInterrupt it is no Exception, so no engine catches it."""


class _Worker(threading.local):
    pools: tuple["_Pool", ...] = ()  # this thread's pool, and all pools that enclose it


_worker = _Worker()


def checkpoint() -> None:
    """Raises Stopped in a thread whose pool has been left. Every wait for a process calls it."""
    if any(pool.is_left for pool in _worker.pools):
        raise Stopped


class _Pool(ThreadPoolExecutor):
    def __init__(self) -> None:
        super().__init__(min(len(cores.allowed()), _MAX_THREADS))
        self.is_left = False
        self._pools = (*_worker.pools, self)
        self._busy: set[int] = set()
        self._changed = threading.Condition()

    def submit(self, task: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> Future[_T]:
        def work() -> _T:
            _worker.pools = self._pools
            try:
                with self._changed:
                    self._busy.add(threading.get_ident())
                checkpoint()
                return task(*args, **kwargs)
            finally:
                with self._changed:
                    self._busy.discard(threading.get_ident())
                    self._changed.notify()

        return super().submit(work)

    def leave(self) -> None:
        """Stops all tasks.

        A thread that waits for a process stops at its next `checkpoint`. One that is computing is
        interrupted.
        """
        self.is_left = True
        self.shutdown(wait=False, cancel_futures=True)
        with self._changed:
            self._changed.wait_for(lambda: not self._busy, _PATIENCE_SECONDS)
            for thread in self._busy:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread), ctypes.py_object(Stopped)
                )
            self._changed.wait_for(lambda: not self._busy, _PATIENCE_SECONDS)


@contextlib.contextmanager
def all_cores() -> Iterator[ThreadPoolExecutor]:
    """Yields a pool with a thread for each core. Leaving it stops all tasks within a second."""
    pool = _Pool()
    try:
        yield pool
    finally:
        pool.leave()
