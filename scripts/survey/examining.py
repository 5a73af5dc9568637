"""Runs the engines: the prover and the timer everywhere, and the tests where they add something."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from ctexp.harness.assessment.evidence import is_proof
from ctexp.harness.build import Target, build
from ctexp.harness.engine import Question
from ctexp.harness.errors import InputError, Unavailable
from ctexp.harness.options import Options
from ctexp.harness.results import Cell, Results
from ctexp.harness.workers import all_cores
from ctexp.scripts.running.evaluation import Evaluation
from ctexp.scripts.running.progress import Progress
from ctexp.scripts.running.request import Request
from ctexp.scripts.survey.findings import Scope, scope_of, sightings

SHORT_EXPONENT = 256
_PROVER, _FOLLOWER, _COMPARER = "prove", "ctgrind", "trace"
# Rounds of tests: at the smallest size, at the larger ones, and to confirm what those have found.
_ROUNDS = 3


@dataclass(frozen=True)
class _Brief(Request):
    """A request that gives every size only the brief check of a size that is otherwise just proved.

    If `only` is set, it plans just those cells.
    """

    only: Collection[tuple[str, str, Scope]] | None = None  # implementation, engine and scope

    def proof_only_sizes(self) -> set[int]:
        return self.checked_sizes()

    def plan(self, vector_sizes: Collection[int]) -> list[Question]:
        return [
            q
            for q in super().plan(vector_sizes)
            if self.only is None
            or (q.target.impl.name, q.engine, (q.bits, q.exponent_bits)) in self.only
        ]


def _obstacle(target: Target) -> str | None:
    try:
        build(target)
    except (Unavailable, InputError) as failure:
        return str(failure)
    return None


def unbuildable(targets: Sequence[Target]) -> dict[str, str]:
    """Returns the reason for each target that does not build.

    One library of an unexpected version must not end the survey.
    """
    with all_cores() as pool:
        obstacles = zip(targets, pool.map(_obstacle, targets), strict=True)
        return {target.impl.name: why for target, why in obstacles if why}


def _to_test(cells: Sequence[Cell]) -> list[Scope]:
    """Returns the scopes at which ctgrind is to stand in, because the prover has no answer.

    The smallest comes first. The others follow only if that one is clean, because Memcheck needs
    minutes for large and leaky code.
    """
    proving = (cell for cell in cells if cell.engine == _PROVER)
    scopes = sorted(scope_of(cell) for cell in proving if not is_proof(cell) and not cell.findings)
    tests = (cell for cell in cells if cell.engine == _FOLLOWER and scope_of(cell) in scopes[:1])
    return scopes if any(cell.verdict == "pass" for cell in tests) else scopes[:1]


def follow_ups(cells: Sequence[Cell]) -> Iterator[tuple[str, Scope]]:
    """Yields each engine and scope that one implementation still needs, given its cells so far."""
    done = {(cell.engine, scope_of(cell)) for cell in cells}
    wanted = [(_FOLLOWER, scope) for scope in _to_test(cells)]
    if found := sightings(cells):
        first = min(min(each.scopes) for each in found)
        wanted.append((_COMPARER, first))
        for each in (each for each in found if not each.confirmed):
            second, scope = _COMPARER if _FOLLOWER in each.engines else _FOLLOWER, min(each.scopes)
            if scope[0] == first[0] or each.breaks_claim:
                wanted.append((second, scope))
    smallest = min(scope_of(cell)[0] for cell in cells)
    for engine, scope in dict.fromkeys(wanted):
        # Comparing the traces of leaky code takes minutes at the larger sizes.
        if (engine, scope) not in done and (engine != _COMPARER or scope[0] == smallest):
            yield engine, scope


def examine(
    targets: Sequence[Target], sizes: Sequence[int], seed: int, progress: Progress, command: str
) -> tuple[Results, dict[str, bytes]]:
    """Runs the engines, and returns the results with the files that their cells refer to."""
    files: dict[str, bytes] = {}

    def run(request: Request) -> Results:
        evaluation = Evaluation(request, progress, lambda answer: files.update(answer.files))
        evaluation.run()
        return evaluation.results(command)

    # The least work that each engine has a setting for, on the exponent alone.
    options = Options(bits=list(sizes), secrets=["exponent"], profile="quick", seed=seed)
    options = options.but(exponent_bits=[SHORT_EXPONENT, "full"])
    first = _Brief(options.but(engines=["check", _PROVER, "bench"]), targets, overview=True)
    results = run(first)
    for _ in range(_ROUNDS):
        only = {
            (name, engine, scope)
            for name in results.impls
            for engine, scope in follow_ups([c for c in results.cells if c.impl == name])
        }
        if only:
            tests = options.but(engines=[_FOLLOWER, _COMPARER])
            more = run(replace(first, options=tests, only=only))
            results.cells += more.cells
            results.run.seconds += more.run.seconds
    return results, files
