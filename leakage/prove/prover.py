"""Runs the prover on a build.

A driver loads the library and writes its own memory to a file. The prover, another process,
interprets that copy: no instruction of the library ever runs in it.
"""

import functools
import json
import os
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ctexp.harness import processes
from ctexp.harness.build import Build
from ctexp.harness.operands import Operand
from ctexp.harness.terms import SECRETS, Secret
from ctexp.leakage import cpu_queries
from ctexp.leakage.identity import is_in_loop
from ctexp.leakage.prove import programs
from ctexp.leakage.prove.front_end import FRONT_ENDS
from ctexp.leakage.prove.loading import Loaded, NotLoaded, load
from ctexp.leakage.prove.outcome import (
    Cause,
    Dispatch,
    LastWrite,
    Lead,
    Left,
    Outcome,
    ReachedSite,
    SharedWrite,
    Stop,
)
from ctexp.leakage.prove.scope import Axis, Scope

# With its heap in huge pages, the prover takes a tenth less time.
_ENVIRONMENT = {**os.environ, "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.arena_max=1"}


def examine(build: Build, scope: Scope, loaded: Loaded | None = None) -> Outcome:
    """Makes one proof: for any number of contexts and calls, and all values of the secrets.

    Without `loaded` it loads the library first, and so raises what `load` raises.
    """
    if not scope.exponent_bits or min(scope.exponent_bits) < 1:
        raise ValueError("A scope needs exponent lengths of at least 1 bit.")
    programs.prover(build.machine)
    started = time.perf_counter()
    loaded = loaded or load(build, scope.bits)
    if scope.features is None:
        outcome = _interpret(loaded, scope, is_misled=False)
    elif build.target.is_foreign:  # qemu showed it the target, but /proc describes the host.
        outcome = _interpret(loaded, scope, cpu_queries.reads_kernel_files(loaded.libraries))
    else:
        outcome = _interpret_on_cpu(build, loaded, scope, scope.features)
    # If a claim of erasure fails, the proof is repeated to learn every line that may be to blame.
    claimed = build.impl.manifest.erases
    if scope.expects_erasure and any(it.bytes[each] for it in outcome.residue for each in claimed):
        outcome = examine(build, replace(scope, expects_erasure=False), loaded)
    return replace(outcome, seconds=time.perf_counter() - started)


def _interpret(loaded: Loaded, scope: Scope, is_misled: bool) -> Outcome:
    """Runs the prover from before the library's constructors, or else from after them.

    The first is better, since the blocks that the constructors allocate may then lie anywhere.
    `is_misled` says that in the driver they may have seen another CPU than the scope's.
    """
    early = loaded.early_image and _run(loaded, scope, constructs=True)
    if early and early["constructed"]:
        return _outcome(early, scope, loaded, Dispatch.AS_ASKED)
    dispatch = Dispatch.NATIVE if is_misled else Dispatch.LOADED_ONCE
    outcome = _outcome(_run(loaded, scope, constructs=False), scope, loaded, dispatch)
    stop = early and early["stop"]
    return replace(outcome, left_loading_at=loaded.location(stop["stack"]) if stop else None)


def _interpret_on_cpu(
    build: Build, loaded: Loaded, scope: Scope, features: frozenset[str]
) -> Outcome:
    """Runs the prover as if on a CPU with those features.

    The library is loaded again only if it asks for the CPU in code that the prover cannot run.
    """
    libraries = loaded.libraries
    if loaded.early_image and not cpu_queries.has_resolvers(libraries):
        answer = _run(loaded, scope, constructs=True)
        if answer["constructed"] and loaded.address_of("getauxval") not in answer["entries"]:
            return _outcome(answer, scope, loaded, Dispatch.AS_ASKED)
    shown = loaded.on_cpu(build, features)
    if isinstance(shown, Loaded):
        return _interpret(shown, scope, cpu_queries.reads_cpuinfo(libraries))
    outcome = _interpret(loaded, scope, is_misled=True)
    if shown is NotLoaded.REFUSED:
        return replace(outcome, dispatch=Dispatch.REFUSED)
    is_constructed = outcome.dispatch == Dispatch.AS_ASKED
    return replace(outcome, dispatch=Dispatch.NATIVE_RESOLVERS) if is_constructed else outcome


def _run(loaded: Loaded, scope: Scope, constructs: bool) -> dict[str, Any]:
    machine = loaded.target.machine
    request = [loaded.facts, *_request(scope, loaded.lanes)]
    request += [] if scope.features is None else FRONT_ENDS[machine].show_cpu(scope.features)
    request += ["construct"] if constructs else []
    image = loaded.early_image if constructs else loaded.image
    assert image is not None
    command = [programs.prover(machine), image.path]
    done = processes.run(command, env=_ENVIRONMENT, given="\n".join(request).encode())
    answer: dict[str, Any] = json.loads(done.output)
    return answer


def _request(scope: Scope, lanes: int) -> Iterator[str]:
    """Yields the lines that native/core/request.cpp reads. Numbers are hexadecimal."""
    budget = scope.budget
    yield f"bits {scope.bits:x}"
    yield f"secrets {sum(1 << SECRETS.index(name) for name in scope.secrets):x}"
    yield "other-bits " + " ".join(f"{bits:x}" for bits in scope.other_bits)
    limits = (budget.steps, budget.paths, budget.megabytes << 20)
    limits_after = (budget.steps_after_branch, budget.steps_after_stop)
    yield "budget " + " ".join(f"{limit:x}" for limit in (*limits, *limits_after))
    yield from ["confine-loads"] if scope.confines_loads else []
    yield from [f"seek-residue {not scope.expects_erasure:x}"] if scope.seeks_residue else []
    for axis, ranges in scope.axes:
        yield f"axis {axis:x} " + " ".join(f"{first:x} {last:x}" for first, last in ranges)
    yield _known(scope.known)
    yield _operand(scope, lanes, "modulus", scope.bits)
    yield _operand(scope, lanes, "base", scope.bits)
    for length in sorted(set(scope.exponent_bits)):
        yield _operand(scope, lanes, "exponent", length)


@functools.lru_cache(maxsize=16)
def _known(names: frozenset[int]) -> str:
    return "known " + " ".join(map(hex, names))


def _operand(scope: Scope, lanes: int, name: Secret, bits: int) -> str:
    """Returns an operand's line: its length, then each limb's known bits and secret mask."""
    secret = Operand(name, bits).secret_mask if name in scope.secrets else 0
    if name == "modulus" and scope.hides_width:
        secret |= (2**64 - 1) << (bits - 1) // 64 * 64
    limbs = []
    for lane in range(lanes):
        known = scope.value(name, bits, lane) & ~secret
        for shift in range(0, bits, 64):
            limbs.append(f"{(known >> shift) % 2**64:x} {(secret >> shift) % 2**64:x}")
    return f"{name} {bits:x} {' '.join(limbs)}"


def _secrets_in(taint: int) -> frozenset[Secret]:
    return frozenset(name for bit, name in enumerate(SECRETS) if taint >> bit & 1)


def _residue(answer: dict[str, Any], scope: Scope, loaded: Loaded) -> Iterator[Left]:
    def by_secret(counts: list[int]) -> dict[Secret, int]:
        pairs = zip(SECRETS, counts, strict=True)
        return {name: count if name in scope.secrets else 0 for name, count in pairs}

    for place, after, total, writers in answer["residue"]:
        writes = (
            LastWrite(loaded.location([address]), by_secret(counts), tuple(registers))
            for address, counts, registers in writers
        )
        if any(by_secret(total).values()):
            yield Left(place, after, by_secret(total), tuple(writes))


def _outcome(answer: dict[str, Any], scope: Scope, loaded: Loaded, dispatch: Dispatch) -> Outcome:
    location, meetings = loaded.location, dict(answer["meetings"])

    def site(found: dict[str, Any]) -> ReachedSite:
        kinds = found["kind"], found["aligned_kind"]
        in_loop = is_in_loop(dict(found["runs"]))
        aborts = not set(found["stack"][:1]).isdisjoint(answer["assertions"])
        named = _secrets_in(found["secrets"]) & scope.secrets
        where, meeting = location(found["stack"]), meetings.get(next(iter(found["stack"]), 0), 0)
        more = loaded.memory_map.find(meeting), tuple(length for length, _ in found["runs"])
        return ReachedSite(*kinds, named, where, found["times"], in_loop, aborts, *more)

    def lead(arm: int, axis: int, length: int, *rest: int) -> Lead:
        least, nearest, greatest, *stack = rest
        return Lead(arm, Axis(axis), length, least, nearest, greatest, location(stack))

    stop, origin = answer["stop"], loaded.address_of("implementation")
    entries = {address: loaded.label(address) for address in answer["entries"]}
    mnemonics = frozenset(answer["mnemonics"])
    front_end = FRONT_ENDS[loaded.target.machine]
    unlisted = {front_end.timing_list: mnemonics - front_end.listed}
    return Outcome(
        stop=Stop(Cause(stop["cause"]), location(stop["stack"])) if stop else None,
        sites=tuple(map(site, answer["sites"])),
        mnemonics=mnemonics,
        outside_doit=unlisted.get("DOIT", frozenset()),
        outside_dit=unlisted.get("DIT", frozenset()),
        functions=frozenset(filter(None, entries.values())),
        entries=frozenset(at - origin for at, label in entries.items() if label is not None),
        dispatch=dispatch,
        libraries=loaded.libraries,
        results=frozenset(map(tuple, answer["results"])),
        shared_reads=frozenset(answer["shared_reads"]),
        shared_writes=tuple(SharedWrite(*write) for write in answer["shared_writes"]),
        leads=tuple(lead(*each) for each in answer["leads"]),
        learnt=frozenset(answer["learnt"]),
        shut={at - origin: length for at, length in answer["shut"] if loaded.label(at) is not None},
        lost_track=answer["lost_track"],
        work=answer["work"],
        instructions=answer["steps"],
        instructions_reused=answer["steps_reused"],
        peak_megabytes=answer["peak_bytes"] / 2**20,
        residue=tuple(_residue(answer, scope, loaded)),
        undecided=_secrets_in(answer["undecided"]),
    )
