"""How much work a run does. Each engine says what a profile means for it."""

from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from ctexp.harness.terms import SECRETS, Secret

NAMES = ("quick", "standard", "paper")

T = TypeVar("T")


class Profiled(Protocol):
    @property
    def profile_name(self) -> str: ...

    @property
    def overview(self) -> bool:
        """True if the user named neither implementations nor engines, so engines do less work."""


@dataclass(frozen=True)
class ByProfile(Generic[T]):
    """A value for each profile. An overview has its profile's value unless it has its own."""

    quick: T
    standard: T
    paper: T
    quick_overview: T | None = None
    standard_overview: T | None = None

    @staticmethod
    def always(value: T) -> "ByProfile[T]":
        return ByProfile(value, value, value)

    def named(self, name: str, overview: bool = False) -> T:
        usual, brief = {
            "quick": (self.quick, self.quick_overview),
            "standard": (self.standard, self.standard_overview),
            "paper": (self.paper, None),
        }[name]
        return brief if overview and brief is not None else usual

    def of(self, run: Profiled) -> T:
        return self.named(run.profile_name, run.overview)


EXAMINED_SECRETS: ByProfile[tuple[Secret, ...]] = ByProfile(
    SECRETS, SECRETS, SECRETS, quick_overview=("exponent",)
)
