"""Compares the emulator's traces across values of one secret."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from ctexp.harness.errors import Misbehaved
from ctexp.harness.findings import Finding
from ctexp.harness.numbers import seeded
from ctexp.harness.operands import Operands
from ctexp.harness.terms import Kind, Secret
from ctexp.leakage import sites
from ctexp.leakage.emulator.bochs import BASE, Machine, Traced
from ctexp.leakage.emulator.cases import WrongCase
from ctexp.leakage.emulator.subject import Emulated, Session
from ctexp.leakage.emulator.traces import Trace, differences
from ctexp.leakage.identity import distinct
from ctexp.leakage.trace import secrets

_SHORT_EXPONENT = 5
_OVERHEAD_BITS = 8  # The table and the conversions cost about as much as this many exponent bits.
_FEWEST_SECRETS = 2
_FEWEST_BITS_IN_A_PART = 8  # so that a traced part has more than one window
_UNSEEN_ADDRESSES = (b"prefetch", b"clflush", b"clwb")  # Bochs prints none for these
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
    return sites.without_intrinsics(sites.Place(library, offset).stack)


class TraceComparison:
    def __init__(self, subject: Emulated, secret: Secret, seed: int) -> None:
        self._subject, self._secret = subject, secret
        self._rng = seeded("emulator", subject.bits, seed)
        self._sites: dict[tuple[Kind, int], None] = {}  # an ordered set
        self.tried = 0
        # If a full-length call was too long to trace whole, how many of its instructions were.
        self.part = 0
        self.unseen: str | None = None  # an instruction whose addresses were not compared
        self.used_ifma = False

    def _trace(self, inputs: Sequence[Operands], traced: Traced) -> list[list[Trace]]:
        """Returns each input's traces: modexp's, after prepare's if the secret is the modulus."""
        session = Session(self._subject)
        with_prepare = self._secret == "modulus" and traced is True
        kept = []
        for operands in inputs:
            session.prepare(list(operands.modulus), traced=with_prepare)
            kept.append(session.modexp(operands, traced))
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
            # A difference inside guest.S's memcpy or the like is blamed on its caller. So go back
            # to the library, and past the jump in its PLT.
            if reference[index].address < BASE:
                while index > 0 and reference[index].address < BASE:
                    index -= 1
                index -= index > 0 and reference[index].mnemonic == b"jmp"
            self._sites[kind, reference[index].address - BASE] = None

    def _compare(self, exponent_bits: int, instructions: int, traced: Traced = True) -> int:
        """Compares as many secrets as `instructions` allow. Returns the length of a modexp."""
        subject = self._subject
        first = secrets.reference(self._rng, subject.bits, subject.lanes, exponent_bits)
        [reference] = self._trace([first], traced)
        for mnemonic in {step.mnemonic for trace in reference for step in trace}:
            self.used_ifma |= mnemonic.startswith(b"vpmadd52")
            if mnemonic.startswith(_UNSEEN_ADDRESSES):
                self.unseen = mnemonic.decode()
        length = sum(map(len, reference))
        count = max(_FEWEST_SECRETS, instructions // length - 1)
        others = itertools.islice(secrets.others(self._rng, first, self._secret), count)
        while batch := list(itertools.islice(others, max(1, _INSTRUCTIONS_A_BOOT // length))):
            for traces in self._trace(batch, traced):
                for pair in zip(reference, traces, strict=True):
                    self._note_differences(*pair)
            self.tried += len(batch)
        return len(reference[-1])

    def run(self, instructions: int, full: int | None = None) -> None:
        """Spends half of `instructions` on a short exponent, and half on a full-length one.

        A call that is too long is traced in part, starting after its table is built. A shorter
        exponent would not do, since algorithms choose their window by the exponent's length.
        """
        bits, half = full or self._subject.bits, instructions // 2
        short = min(_SHORT_EXPONENT, bits)
        per_bit = self._compare(short, half) // (short + _OVERHEAD_BITS)
        whole = per_bit * bits
        wanted = max(half // (1 + _FEWEST_SECRETS), _FEWEST_BITS_IN_A_PART * per_bit)
        if whole <= wanted:
            self._compare(bits, half)
        # After a secret branch, a call's length is unknown, and the part might not fit.
        elif all(kind != "branch" for kind, _ in self._sites):
            self.part = min(wanted, whole // 5)
            self._compare(bits, 0, range(whole // 10, whole // 10 + self.part))

    def findings(self) -> list[Finding]:
        library = self._subject.build.path
        return distinct(
            [sites.finding_at(kind, _stack(library, at), Path()) for kind, at in self._sites]
        )
