"""An implementation's IFMA build, and calls of its ABI on an emulated machine."""

import itertools
import os
from dataclasses import dataclass

from ctexp.harness import elf
from ctexp.harness.build import Build, Target, build
from ctexp.harness.errors import Misbehaved, Unavailable, UnsupportedSize, WrongResult
from ctexp.harness.numbers import MAX_EXPONENT_BITS, limbs, pack, unpack
from ctexp.harness.operands import Operands
from ctexp.harness.toolchain import BuildFailed
from ctexp.harness.tuning import Picks
from ctexp.leakage.emulator.bochs import FinalState, Machine, Traced, release

# Far more than any boot that the default effort asks for, even of unoptimised code.
_SECONDS = 1800
_GUARD = b"\xa5" * 64
# abi_version, lanes, context_size, prepare, modexp, release and kernels.
_IMPL = "<IIQQQQQ"
# Bochs 2.7 gets the carry of adox wrong, and gives 0 for some fused sums that nearly cancel.
MISCOMPUTED = ("adox", "vfmadd", "vfmsub", "vfnmadd", "vfnmsub")
_MENDED = (3, 0)


class _TigerLake(Target):
    """A build for the emulated CPU, whatever this one has, without the MISCOMPUTED kernels."""

    @property
    def kernels(self) -> list[str]:
        return [] if self.impl.manifest.kernel == "portable" else ["ifma"]

    @property
    def missing_features(self) -> list[str]:
        return []

    @property
    def picks(self) -> Picks:
        """On a host with IFMA the verdict stands for the host's build, so it has that tuning."""
        return super().picks if "ifma" in super().kernels else {}


def instructions_in(built: Build, *prefixes: str) -> list[str]:
    code = elf.read(built.path).disassembly()
    return [prefix for prefix in prefixes if f"\t{prefix}" in code]


def miscomputed_in(built: Build) -> list[str]:
    """Returns its instructions that this host's Bochs may get wrong."""
    return instructions_in(built, *MISCOMPUTED) if release().version < _MENDED else []


def ifma_build(target: Target) -> Build:
    """Builds with the IFMA kernel. Raises Unavailable if the implementation has no use for it."""
    release()
    try:
        built = build(_TigerLake(target.impl, target.cc, target.opt, cpu=target.cpu))
    except BuildFailed as failure:
        raise Misbehaved(f"It does not build with CTEXP_KERNEL_IFMA. {failure}") from None
    if not instructions_in(built, "vpmadd52"):
        raise Unavailable("It has no IFMA code, so the other engines examine what runs.")
    return built


@dataclass(frozen=True)
class Emulated:
    """A build at one size."""

    build: Build
    bits: int
    lanes: int
    context_bytes: int

    @classmethod
    def load(cls, built: Build, bits: int) -> "Emulated":
        machine = Machine(built.path)
        _, lanes, context_size, *_ = machine.unpack(_IMPL, machine.exports["ctexp_implementation"])
        asked = machine.call(context_size, bits)
        size = machine.run(_SECONDS).returned(asked)
        if size == 0:
            raise UnsupportedSize(f"Its IFMA build does not support {bits} bits.")
        return cls(built, bits, lanes, size)


class Session:
    """The calls of one boot. Every session of a subject gives its arguments the same addresses."""

    def __init__(self, subject: Emulated) -> None:
        self.machine, self._subject = Machine(subject.build.path), subject
        impl = self.machine.unpack(_IMPL, self.machine.exports["ctexp_implementation"])
        self._prepare, self._modexp, _, self._kernels = impl[3:]
        self._number_bytes = 8 * subject.lanes * limbs(subject.bits)
        self._guards: list[int] = []
        self._context = self._guarded(subject.context_bytes, 0)
        # The ABI promises no more than 8-byte alignment.
        self._modulus, self._base, self._result = (
            self._guarded(self._number_bytes, 8) for _ in range(3)
        )
        self._exponent = self._guarded(8 * subject.lanes * limbs(MAX_EXPONENT_BITS), 8)
        self._statuses: list[int] = []

    def _guarded(self, size: int, misalignment: int) -> int:
        start = self.machine.store(_GUARD + bytes(size) + _GUARD, misalignment)
        self._guards += [start, start + len(_GUARD) + size]
        return start + len(_GUARD)

    def _stage(self, address: int, data: bytes) -> None:
        self.machine.call(
            self.machine.runtime["memcpy"], address, self.machine.store(data), len(data)
        )

    def _fill(self, address: int, byte: int, size: int) -> None:
        self.machine.call(self.machine.runtime["memset"], address, byte, size)

    def prepare(self, moduli: list[int], traced: bool = False) -> None:
        bits = self._subject.bits
        self._fill(self._context, 0, self._subject.context_bytes)
        self._stage(self._modulus, pack(moduli, bits))
        self._statuses.append(
            self.machine.call(self._prepare, self._context, self._modulus, bits, traced=traced)
        )
        self._fill(self._modulus, 0, self._number_bytes)  # it is valid during the call only

    def modexp(self, operands: Operands, traced: Traced = False) -> int:
        """Adds a call of modexp, and returns the address at which its result will be kept."""
        self._stage(self._base, pack(operands.base, operands.bits))
        self._stage(self._exponent, pack(operands.exponent, operands.exponent_bits))
        self._fill(self._result, _GUARD[0], self._number_bytes)
        arguments = self._context, self._result, self._base, self._exponent, operands.exponent_bits
        self._statuses.append(self.machine.call(self._modexp, *arguments, traced=traced))
        kept = self.machine.store(bytes(self._number_bytes))
        self.machine.call(self.machine.runtime["memcpy"], kept, self._result, self._number_bytes)
        return kept

    def trace_kernel(self, name: str) -> None:
        wanted = os.fsencode(name) + b"\0"
        for entry in itertools.count(self._kernels, 16) if self._kernels else ():
            text, run = self.machine.unpack("<QQ", entry)
            if not text:
                break
            if bytes(self.machine.unpack(f"{len(wanted)}B", text)) == wanted:
                self.machine.call(run, self._context, traced=True)
                return
        raise UnsupportedSize(f"It has no kernel named {name}.")

    def run(self) -> FinalState:
        outcome = self.machine.run(_SECONDS)
        if any(outcome.returned(call) & 0xFFFFFFFF for call in self._statuses):
            raise WrongResult("It returned an error for valid arguments under Bochs")
        if any(outcome.read(guard, len(_GUARD)) != _GUARD for guard in self._guards):
            raise WrongResult("It wrote outside an argument or its context under Bochs")
        return outcome

    def result(self, outcome: FinalState, kept: int) -> list[int]:
        return unpack(outcome.read(kept, self._number_bytes), self._subject.bits)
