"""What the prover must be told about a Go program.

The prover interprets the Go functions of ctexp's glue and everything that they call. That includes
Go's runtime, except for the few functions that have a model.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ctexp.harness.build import Build
from ctexp.leakage import go_symbols as go

# For each of the prover's models, the functions of Go's runtime that it replaces.
_MODELS = {
    "mallocgc": r"runtime\.mallocgc",
    "memmove": r"runtime\.memmove",
    "memclr": r"runtime\.memclrNoHeapPointers(Chunked)?",
    "pthread_create": r"runtime\.newproc",
    "abort": r"runtime\.(gopanic|throw|fatal|goPanic\w+|panic(?!Check)\w+)",
}


def without_preemption(build: Build) -> Build:
    """Returns the build with Go's asynchronous preemption turned off.

    That is needed to show it another CPU, since preemption saves registers that this one may lack.
    """
    impl = build.impl
    settings = f"{impl.manifest.env.get('GODEBUG', '')},asyncpreemptoff=1"
    manifest = impl.manifest.model_copy(update={"env": {**impl.manifest.env, "GODEBUG": settings}})
    return replace(build, target=replace(build.target, impl=replace(impl, manifest=manifest)))


def facts(path: Path, loader_facts: str) -> Iterator[str]:
    """Yields the loader's lines of the request, with models for Go's runtime in place of C's."""
    symbols = go.symbols(path)
    lines = [line for line in loader_facts.splitlines() if not line.startswith("model:")]
    origin = int(dict(line.split() for line in lines)["implementation"], 16)

    def address(name: str) -> str:
        return f"{origin + symbols[name].address:x}"

    yield from lines
    entries = map(address, (go.CONTEXT_SIZE, go.PREPARE, go.MODEXP, go.GOROUTINE))
    yield f"go {' '.join(entries)} {symbols[go.GOROUTINE].size:x} {address(go.SET_GOROUTINE)}"
    for model, pattern in _MODELS.items():
        for name in filter(re.compile(pattern).fullmatch, symbols):
            yield f"model:{model} {address(name)}"
