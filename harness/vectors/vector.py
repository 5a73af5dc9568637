"""What every reader yields: a Vector for an exponentiation, and Skipped for any other entry."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ctexp.harness.errors import InputError
from ctexp.harness.files import require_at_most
from ctexp.harness.numbers import MAX_BITS, MAX_EXPONENT_BITS

MAX_WORK = 10_000  # in exponentiations of 4096 bits, for one file


@dataclass(frozen=True)
class Vector:
    name: str
    base: int
    exponent: int
    modulus: int
    stated: int | None  # the file's answer, where it has one
    public_exponent: int | None = None  # e, if this is an RSA private-key operation
    line: int = 0  # where it starts, in a big-number test

    def power(self, path: Path) -> int:
        """Returns the right result. Raises InputError if the file states another one, since blaming
        the implementation for that would be a false alarm."""
        expected = pow(self.base, self.exponent, self.modulus)
        if self.stated not in (None, expected):
            raise InputError(
                f"{path}, {self.name}: the stated result is wrong, as Python's pow gives another."
                " Correct or remove this vector."
            )
        return expected


@dataclass(frozen=True)
class Skipped:
    reason: str


Entry = Vector | Skipped


def crt_halves(
    name: str, base: int, result: int | None, halves: Mapping[str, tuple[int, int]]
) -> Iterator[Vector]:
    """Yields an RSA operation modulo each prime. `halves` is like {"p": (p, dp), "q": (q, dq)}."""
    for half, (prime, exponent) in halves.items():
        stated = None if result is None else result % prime
        yield Vector(f"{name} mod {half}", base, exponent, prime, stated)


def outside_abi(vector: Vector) -> str | None:
    """Returns why the contract of ctexp.h does not allow this vector, or None if it does."""
    if vector.modulus < 3:
        return "the modulus is below 3"
    if vector.modulus % 2 == 0:
        return "the modulus is even"
    if vector.modulus.bit_length() > MAX_BITS:
        return f"the modulus has more than {MAX_BITS} bits"
    if vector.exponent < 0:
        return "the exponent is negative"
    if vector.exponent.bit_length() > MAX_EXPONENT_BITS:
        return f"the exponent has more than {MAX_EXPONENT_BITS} bits"
    return None


def require_bounded_work(path: Path, vectors: Iterable[Vector]) -> None:
    """Refuses a file that would take too long, since `pow` needs seconds at the largest sizes."""
    inside = (each for each in vectors if not outside_abi(each))
    work = sum(each.modulus.bit_length() ** 2 * each.exponent.bit_length() for each in inside)
    require_at_most(path, work // 4096**3, MAX_WORK, "4096-bit exponentiations' worth of work")
