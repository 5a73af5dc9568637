"""Where the digits of one, two or four numbers lie in vectors of four doubles."""

from dataclasses import dataclass, replace

from radix import Radix

VECTOR_DOUBLES = 4
DOUBLE_BYTES = 8
VECTOR_BYTES = VECTOR_DOUBLES * DOUBLE_BYTES


@dataclass(frozen=True)
class Digits:
    """Digit i of every lane starts `offset + i * step` bytes past the address in `register`."""

    register: str
    step: int
    offset: int = 0

    def __getitem__(self, index: int) -> str:
        return f"[{self.register} + {self.offset + index * self.step}]"

    def __add__(self, digits: int) -> "Digits":
        return replace(self, offset=self.offset + digits * self.step)

    def __sub__(self, digits: int) -> "Digits":
        return self + -digits


@dataclass(frozen=True)
class Layout:
    """Digit i of lane k is double i * lanes + k of a number. All other doubles are 0."""

    radix: Radix
    lanes: int
    truncated: bool = True  # False computes the whole of t + q * m, as a baseline

    @property
    def span(self) -> int:
        """How many neighbouring digits, or columns, of one number a vector holds."""
        return VECTOR_DOUBLES // self.lanes

    @property
    def step(self) -> int:
        return VECTOR_BYTES // self.span

    @property
    def vectors(self) -> int:
        return -(-self.radix.digits // self.span)

    @property
    def stride(self) -> int:
        """The bytes from one number to the next. A vector of zeros lies between them, for loads
        that reach past an end."""
        return (self.vectors + 1) * VECTOR_BYTES

    def number(self, register: str, index: int = 0) -> Digits:
        return Digits(register, self.step, index * self.stride)
