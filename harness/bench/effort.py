"""How long a benchmark takes."""

from dataclasses import dataclass, field

from ctexp.harness.profiles import ByProfile

RUNS = 5


@dataclass(frozen=True)
class Effort:
    """Seconds for each build and size."""

    mean_seconds: float | None  # None takes the paper's counts, however long they need
    interleaved_seconds: float
    # If too few calls had the core to themselves, it runs up to 1 + `patience` times as long.
    patience: float = field(default=0, compare=False)


EFFORTS = ByProfile(
    quick=Effort(mean_seconds=0.03, interleaved_seconds=0.12, patience=2),
    standard=Effort(mean_seconds=0.15, interleaved_seconds=0.6, patience=2),
    paper=Effort(mean_seconds=None, interleaved_seconds=5, patience=1),
    quick_overview=Effort(mean_seconds=0.02, interleaved_seconds=0.08),
    standard_overview=Effort(mean_seconds=0.1, interleaved_seconds=0.45),
)
