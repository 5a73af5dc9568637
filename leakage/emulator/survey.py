"""Compares the emulator's traces across values of one secret."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from ctexp.harness import host
from ctexp.harness.errors import Misbehaved
from ctexp.harness.numbers import Operands, seeded
from ctexp.harness.results import Finding, Kind, Secret
from ctexp.harness.toolchain import run_tool
from ctexp.leakage import sites
from ctexp.leakage.emulator.cases import WrongCase
from ctexp.leakage.emulator.machine import BASE, Machine
from ctexp.leakage.emulator.subject import Session, Subject
from ctexp.leakage.emulator.traces import Trace, differences
from ctexp.leakage.trace import secrets

_SHORT_EXPONENT = 5
_OVERHEAD_BITS = 8  # that the table and the conversions are worth
_FEWEST_SECRETS = 2
_INSTRUCTIONS_A_BOOT = 1 << 19  # Bochs prints about 150 bytes for each


def _plant_controls(machine: Machine) -> None:
    line = machine.store(bytes(128))
    for function, arguments in (("planted_load", (line, line + 64)), ("planted_branch", (0, 1))):
        for argument in arguments:
            machine.call(machine.runtime[function], argument, traced=True)


def _require_controls(traces: Sequence[Trace]) -> None:
    seen = [[found.kind for found in differences(*traces[at : at + 2])] for at in (0, 2)]
    if seen[0] not in (["line"], ["page"]) or seen[1] != ["branch"]:
        raise Misbehaved("The emulator's traces missed a planted leak")


def _stack(library: Path, offset: int) -> list[sites.StackEntry]:
    """The instruction's function, then those into which it was inlined."""
    command = [host.require_tool("addr2line"), "-fie", str(library), hex(offset)]
    lines = run_tool(command, "addr2line").splitlines()
    entries = []
    for function, where in zip(lines[::2], lines[1::2], strict=True):
        file, _, rest = where.rpartition(":")
        number = rest.partition(" ")[0]
        line = int(number) if number.isdigit() else 0
        entries.append(
            sites.StackEntry(
                sites.Place(library, offset),
                None if function == "??" else function,
                Path(file) if line else None,
                line or None,
            )
        )
    # An intrinsic is a function in a header of the compiler's, and never the place to look.
    return [e for e in entries if not (e.file and e.file.name.endswith("intrin.h"))] or entries


class Survey:
    def __init__(self, subject: Subject, secret: Secret, seed: int) -> None:
        self._subject, self._secret = subject, secret
        self._rng = seeded("emulator", subject.bits, seed)
        self._sites: dict[tuple[Kind, int], None] = {}  # an ordered set
        self.tried = 0
        self.longest_exponent = 0
        self.used_ifma = False

    def _trace(self, inputs: Sequence[Operands]) -> list[list[Trace]]:
        """Returns each input's traces: that of modexp, after that of prepare for the modulus."""
        session, with_prepare = Session(self._subject), self._secret == "modulus"
        kept = []
        for operands in inputs:
            session.prepare(list(operands.modulus), traced=with_prepare)
            kept.append(session.modexp(operands, traced=True))
        _plant_controls(session.machine)
        outcome = session.run()
        _require_controls(outcome.traces[-4:])
        for operands, address in zip(inputs, kept, strict=True):
            rights = map(pow, operands.base, operands.exponent, operands.modulus)
            for lane, pair in enumerate(zip(session.result(outcome, address), rights, strict=True)):
                if pair[0] != pair[1]:
                    raise WrongCase("a traced input", operands, lane, *pair)
        each = 1 + with_prepare
        return [outcome.traces[at : at + each] for at in range(0, each * len(inputs), each)]

    def _note_differences(self, reference: Trace, other: Trace) -> None:
        for kind, index in differences(reference, other):
            # What happens in the guest's memcpy is its caller's doing.
            while index > 0 and reference[index].address < BASE:
                index -= 1
            self._sites[kind, reference[index].address - BASE] = None

    def _compare(self, exponent_bits: int, instructions: int) -> int:
        """Traces as many secrets as the instructions allow, and returns those of one modexp."""
        subject = self._subject
        first = secrets.reference(self._rng, subject.bits, subject.lanes, exponent_bits)
        [reference] = self._trace([first])
        self.used_ifma |= any(step.mnemonic.startswith(b"vpmadd52") for step in reference[-1])
        length = sum(map(len, reference))
        count = max(_FEWEST_SECRETS, instructions // length - 1)
        others = itertools.islice(secrets.others(self._rng, first, self._secret), count)
        while batch := list(itertools.islice(others, max(1, _INSTRUCTIONS_A_BOOT // length))):
            for traces in self._trace(batch):
                for pair in zip(reference, traces, strict=True):
                    self._note_differences(*pair)
            self.tried += len(batch)
        self.longest_exponent = exponent_bits
        return len(reference[-1])

    def run(self, instructions: int) -> None:
        """Spends half on many secrets with a short exponent, and half on a few with a long one."""
        per_bit = self._compare(_SHORT_EXPONENT, instructions // 2) / (
            _SHORT_EXPONENT + _OVERHEAD_BITS
        )
        fitting = int(instructions / 2 / (1 + _FEWEST_SECRETS) / per_bit)
        length = min(self._subject.bits, fitting - _OVERHEAD_BITS)
        if length > _SHORT_EXPONENT:
            self._compare(length, instructions // 2)

    def findings(self) -> list[Finding]:
        library = self._subject.build.path
        return sites.distinct(
            [sites.finding_at(kind, _stack(library, at), Path()) for kind, at in self._sites]
        )
