"""What gdb is to run for a finding, and where it is to stop.

Only the code that the user names is built or run, and it must be the code of the run.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ctexp.harness import cache, host, libraries, timer
from ctexp.harness.build import Build, build, for_valgrind
from ctexp.harness.check import engine
from ctexp.harness.check.block import Checked
from ctexp.harness.check.calls import CONTEXTS, Call, Calls, Lane
from ctexp.harness.errors import InputError, WrongCpu
from ctexp.harness.findings import Finding, Witness
from ctexp.harness.machine import MACHINE
from ctexp.harness.numbers import MAX_BITS, MAX_EXPONENT_BITS, MIN_BITS, seeded
from ctexp.harness.operands import random_operands
from ctexp.harness.options import Options
from ctexp.harness.results import Cell, Library
from ctexp.harness.terms import SECRETS
from ctexp.harness.wrapper import lanes_of
from ctexp.leakage.audit import program
from ctexp.leakage.audit.block import audit_of
from ctexp.leakage.audit.confirmation import OWN
from ctexp.scripts.debugging.subjects import Subject
from ctexp.scripts.running.request import Request

INPUTS = ("A", "B")
_USUAL_BITS = 512
_MALFORMED = "The inputs that the run stored for this finding are not valid. Repeat the run."


@dataclass
class Launch:
    command: list[str]
    plan: dict[str, Any]  # for inside_gdb.py, which explains its keys
    told: list[str]  # sentences to print before gdb starts
    files: dict[str, bytes] = field(default_factory=dict)  # the driver's requests, for each input


def _require_same(cell: Cell, digest: str | None, loaded: Sequence[Library]) -> None:
    """Raises InputError unless this is the code that the run examined.

    A stored address or wrong case would mean nothing for other code.
    """
    advice = "Undo the change, or repeat the run and debug the new one."
    if cell.build is None or cell.build.sha256 != digest:
        raise InputError(
            f"This is not the binary of {cell.impl} that the run examined: its sources, its flags"
            f" or its compiler differ. {advice}"
        )
    for library in loaded:
        then = {each.sha256 for each in cell.build.libraries or () if each.name == library.name}
        if then and library.sha256 not in then:
            raise InputError(f"The library {library.name} has changed since the run. {advice}")


def _build(subject: Subject, impl: str, cc: str | None) -> Build:
    cell, stored = subject.cell, subject.options
    options = Options.read(impls=impl, cc=cc, opt=stored.opt, target=stored.target)
    picks = {cell.impl: cell.build.tuning} if cell.build and cell.build.tuning else None
    targets = Request.of(options.but(tuning=picks)).targets
    target = next((each for each in targets if each.impl.name == cell.impl), targets[0])
    if not target.features <= host.cpu_features():
        raise WrongCpu(f"This CPU cannot run code for {target.cpu}.")
    built = build(target)
    if cell.build and cell.build.sha256 != built.info.sha256:
        built = for_valgrind(built)
    _require_same(cell, built.info.sha256, built.info.libraries or ())
    return built


def _is_valid(call: Call) -> bool:
    sizes = MIN_BITS <= call.bits <= MAX_BITS and 1 <= call.exponent_bits <= MAX_EXPONENT_BITS
    return sizes and all(
        (it.modulus.bit_length(), it.modulus % 2, it.exponent >> call.exponent_bits)
        == (call.bits, 1, 0)
        and 0 <= it.base < it.modulus
        for it in call.lanes
    )


def _call(operands: dict[str, list[str]], exponent_bits: int | None, context: int) -> Call:
    """Returns a call with these operands. Its expected result is 0, since nothing compares it."""
    try:
        numbers = {name: [int(text, 16) for text in operands[name]] for name in SECRETS}
        rows = zip(numbers["modulus"], numbers["base"], numbers["exponent"], strict=True)
        lanes = tuple(Lane(*row, known=0) for row in rows)
        return Call(lanes, exponent_bits or lanes[0].modulus.bit_length(), context)
    except (LookupError, ValueError):
        raise InputError(_MALFORMED) from None


def _witnessed(witness: Witness, operands: dict[str, list[str]]) -> Calls:
    earlier = (
        _call(
            it.operands or operands,
            it.exponent_bits,
            0 if it.same_context else 1 + index % (CONTEXTS - 1),
        ).cut_to(it.exponent_bits)
        for index, it in enumerate(witness.earlier or ())
    )
    return *earlier, _call(operands, witness.exponent_bits, 0)


def _random_input(cell: Cell, finding: Finding, built: Build) -> Calls:
    seen = finding.seen_at
    bits = seen.bits[0][0] if seen and seen.bits else cell.bits or _USUAL_BITS
    length = (seen and seen.exponent_bits) or cell.exponent_bits or bits
    length = min(length, built.impl.manifest.max_exponent_bits or length)
    if not (MIN_BITS <= bits <= MAX_BITS and 1 <= length <= MAX_EXPONENT_BITS):
        raise InputError(_MALFORMED)
    return (_call(random_operands(seeded("debug"), bits, 1, length).in_hex(), length, 0),)


def _site(finding: Finding, counts_every_caller: bool) -> dict[str, Any]:
    """Returns the plan's `site`.

    `prove` counts a witness's passes under any caller, and `audit` only those under the finding's
    callers.
    """
    assert finding.address is not None
    visit = finding.witness and finding.witness.visit
    frames = [] if visit and counts_every_caller else finding.stack[1:]
    lines = [frame.line for frame in frames if frame.line]
    return finding.address.model_dump() | {"visit": visit or 1, "lines": lines}


def _about_inputs(witness: Witness | None, otherwise: str) -> list[str]:
    if witness is None:
        return [otherwise]
    told = [
        f"With input {name} it {what}."
        for name, what in zip(INPUTS, witness.did or (), strict=False)
    ]
    if witness.visit and witness.visit > 1:
        told.append(f"That is in pass {witness.visit} through the instruction, with input A.")
    if witness.target:
        told.append(f"The code was shown the CPU {witness.target}, and may take another path here.")
    return [*told, "`again A` and `again B` start over with that input."]


def _requests(calls: Calls, lanes: int, function: str | None) -> bytes:
    """Returns the driver's input, with a pause at which gdb can set its breakpoints.

    The pause is before the last call of `function`. Without one, it is before the last modexp, or
    before the prepare that directly precedes it.
    """
    if not all(map(_is_valid, calls)):
        raise InputError(_MALFORMED)
    functions, requests = map(list, zip(*engine.requests(calls, lanes), strict=True))
    at = max(index for index, each in enumerate(functions) if each == (function or "modexp"))
    if function is None and functions[at - 1] == "prepare":
        at -= 1
    return b"".join([*requests[:at], engine.PAUSE, *requests[at:]])


def of_implementation(subject: Subject, impl: str, cc: str | None, requests: Path) -> Launch:
    """Returns the launch for a finding of `eval`.

    The driver will read the file `requests`. inside_gdb.py copies the chosen input's file there.
    """
    (cell, finding), built = subject, _build(subject, impl, cc)
    plan: dict[str, Any] = {"environment": {**timer.environment(), **built.impl.manifest.env}}
    if finding is None:
        smallest = Checked.of(cell).smallest
        assert smallest is not None
        inputs = [tuple(call.read() for call in smallest.calls)]
        plan["function"] = smallest.fails_in
        told = ["`again` starts over."]
    else:
        witness = finding.witness
        inputs = [_witnessed(witness, each) for each in witness.inputs] if witness else []
        inputs = inputs or [_random_input(cell, finding, built)]
        plan["site"] = _site(finding, counts_every_caller=True)
        told = _about_inputs(
            witness, "The run has no inputs that confirm it, so this uses a random input."
        )
    if not all(_is_valid(calls[0]) for calls in inputs):
        raise InputError(_MALFORMED)
    bits = inputs[0][0].bits
    lanes = lanes_of(built, bits)
    encoded = (_requests(calls, lanes, plan.get("function")) for calls in inputs)
    command = [engine.driver(built), requests, built.path, bits]
    return Launch(list(map(str, command)), plan, told, dict(zip(INPUTS, encoded, strict=False)))


def _change(value: str) -> str | int:
    """Returns the bytes to put into a marked range, or the index of its byte to invert."""
    if value.startswith(OWN):
        return int(byte[0]) if (byte := re.search(r"[0-9]{1,9}", value)) else ""
    if not re.fullmatch("([0-9a-f]{2})+", value):
        raise InputError(_MALFORMED)
    return value


def _secrets(witness: Witness) -> dict[str, dict[int, str | int]]:
    return {
        name: {it.index: _change("".join(given.get(it.name, ()))) for it in witness.marks or ()}
        for name, given in zip(INPUTS, witness.inputs, strict=False)
    }


def of_program(subject: Subject, words: Sequence[str]) -> Launch:
    cell, finding = subject
    assert finding is not None
    path = program.find(words[0], os.environ)
    _require_same(cell, cache.sha256(path), libraries.describe(libraries.loaded_with(path, {})))
    request, audit = MACHINE.valgrind.request, audit_of(cell)
    if audit and audit.secret_random:  # gdb does not see those marks, so it cannot number any.
        finding = finding.model_copy(update={"witness": None})
    plan = {
        "site": _site(finding, counts_every_caller=False),
        "request": request._asdict() | {"code": request.code.hex()},
        "secrets": _secrets(finding.witness) if finding.witness else {},
    }
    told = _about_inputs(finding.witness, "The program runs with its own secrets.")
    return Launch([str(path.absolute()), *words[1:]], plan, told)
