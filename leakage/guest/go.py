"""Tells go.c where a Go program's functions are."""

from pathlib import Path

from ctexp.leakage import go_symbols as go

_FUNCTIONS = (  # in the order of go.c
    go.PREPARE,
    go.MODEXP,
    go.SET_GOROUTINE,
    "runtime.mallocgc",
    "runtime.memmove",
    "sync.runtime_procPin",
    "sync.runtime_procUnpin",
    "runtime.GOMAXPROCS",
    "runtime.gomaxprocs",  # the variable that it reads
)


def environment(path: Path) -> dict[str, str]:
    """Returns the variables that go.c reads, or none for an implementation that is not Go.

    A function that was not linked gets the offset 0.
    """
    if not go.has_glue(path):
        return {}
    symbols = go.symbols(path)
    offsets = (symbols[name].address if name in symbols else 0 for name in _FUNCTIONS)
    return {"CTEXP_GO": " ".join(map(str, offsets)), **go.ENVIRONMENT}
