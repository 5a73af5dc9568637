"""How much work each profile does."""

from collections.abc import Mapping
from dataclasses import dataclass

from ctexp.harness.bench import Effort
from ctexp.leakage.dudect.criteria import RESOLUTION


@dataclass(frozen=True)
class Profile:
    sizes: Mapping[str, tuple[int, ...]]  # by engine, unless --bits is given
    bench: Effort
    timing_seconds: float  # for one timing cell, unless --budget is given
    timing_total: float  # for all timing cells of a size, so that more of them take no longer
    resolution: float
    flips: int | None  # bits that trace samples above 512 bits; None takes all


PROFILES = {
    "quick": Profile(
        sizes={
            "check": (65, 512),
            "bench": (512, 1024),
            "ctgrind": (512,),
            "trace": (512,),
            "dudect": (512,),
        },
        bench=Effort(mean_seconds=0.03, interleaved_seconds=0.12),
        timing_seconds=1.0,
        timing_total=12,
        resolution=0.02,
        flips=16,
    ),
    "standard": Profile(
        sizes={
            "check": (2, 65, 512, 1024, 1031, 1536, 2048, 3072, 4096),
            "bench": (512, 1024, 2048, 4096),
            "ctgrind": (512, 1024),
            "trace": (512,),
            "dudect": (512,),
        },
        bench=Effort(mean_seconds=0.15, interleaved_seconds=0.6),
        timing_seconds=4.0,
        timing_total=60,
        resolution=RESOLUTION,
        flips=32,
    ),
    "paper": Profile(
        sizes={
            "check": (2, 65, 512, 1024, 1031, 1536, 2048, 3072, 4096),
            "bench": (512, 1024),
            "ctgrind": (512, 1024, 1031, 2048, 4096),
            "trace": (512, 1024, 2048),
            "dudect": (512, 1024),
        },
        bench=Effort(mean_seconds=None, interleaved_seconds=5),
        timing_seconds=30.0,
        timing_total=3600,
        resolution=RESOLUTION,
        flips=None,
    ),
}
