"""Which cases `check` tries at a size, and at which sizes it looks beyond those of the run."""

import functools
import inspect
import pickle
import sys
from collections.abc import Callable
from pathlib import Path

from ctexp.harness import cache, inputs, numbers, operands
from ctexp.harness.check import carries
from ctexp.harness.check.carries import carry_suites, sparse_suites
from ctexp.harness.numbers import DEFAULT_SEED

Suites = list[inputs.Suite]

# The sizes of RSA, of its halves and of Diffie-Hellman, for which libraries have special kernels.
DEPLOYED = (512, 1024, 1536, 2048, 3072, 4096)
_LARGEST_GROUPS = (6144, 8192)

_FEW_SUITES = 4
_MAKERS = (inputs, carries, operands, numbers)  # the modules on which the cases depend


def further_sizes(largest: int) -> list[int]:
    """Returns the common sizes below the largest that an implementation accepts, and that size."""
    if not largest:
        return []
    return [*(bits for bits in (*DEPLOYED, *_LARGEST_GROUPS) if bits < largest), largest]


def _kept(recipe: tuple[object, ...], seed: int, make: Callable[[], Suites]) -> Suites:
    """Returns `make()`. That takes seconds, so it is cached on disk for the default seed."""
    if seed != DEFAULT_SEED:
        return make()

    def write(file: Path) -> list[Path]:
        file.write_bytes(pickle.dumps(make()))
        return [Path(__file__), *(Path(inspect.getfile(module)) for module in _MAKERS)]

    file = cache.cached("cases.pickle", (*recipe, sys.version, __file__), write).path
    suites: Suites = pickle.loads(file.read_bytes())
    return suites


@functools.lru_cache(maxsize=2)
def edge_cases(bits: int, seed: int, brief: bool) -> Suites:
    make = inputs.brief_suites if brief else inputs.suites
    return _kept(("edges", bits, brief), seed, lambda: make(bits, seed))


@functools.lru_cache(maxsize=2)
def carry_cases(bits: int, seed: int, thorough: bool) -> Suites:
    """Returns the cases of carries.py for a size. The deployed sizes get the most, above all 512
    bits, where calls are cheapest and kernels are unrolled."""
    count = 128 if bits == DEPLOYED[0] else 64 if bits in DEPLOYED else _FEW_SUITES

    def make() -> Suites:
        if not thorough:
            return carry_suites(bits, seed, count)
        return carry_suites(bits, seed, 4 * count) + sparse_suites(bits, seed, 2 * count)

    return _kept(("carries", bits, thorough), seed, make)
