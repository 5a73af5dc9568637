"""How much work each profile does."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ctexp.harness.bench import Effort
from ctexp.harness.results import SECRETS, Secret
from ctexp.leakage.dudect.criteria import RESOLUTION
from ctexp.leakage.trace.engine import Flips


@dataclass(frozen=True)
class Profile:
    sizes: Mapping[str, tuple[int, ...]]  # by engine, unless --bits is given
    bench: Effort
    timing_seconds: float  # for one timing cell, unless --budget is given
    timing_total: float  # for all timing cells of a size, so that more of them take no longer
    resolution: float = RESOLUTION
    flips: Flips = field(default_factory=Flips)
    secrets: tuple[Secret, ...] = SECRETS


_EVERY_KERNEL = (2, 65, 512, 1024, 1031, 1536, 2048, 3072, 4096)

_QUICK = Profile(
    sizes={
        "check": (65, 512),
        "bench": (512,),
        "ctgrind": (512,),
        "trace": (512,),
        "dudect": (512,),
        "ops": (512,),
        "emulator": (1024,),
        "rsa": (1024, 2048, 3072, 4096),
    },
    bench=Effort(mean_seconds=0.03, interleaved_seconds=0.12),
    timing_seconds=1.0,
    timing_total=6,
    resolution=0.02,
    flips=Flips(sample=16),
)
_STANDARD = Profile(
    sizes={
        **_QUICK.sizes,
        "check": _EVERY_KERNEL,
        "bench": (512, 1024, 2048, 4096),
        "ctgrind": (512, 1024),
        "trace": (512, 1024),
    },
    bench=Effort(mean_seconds=0.15, interleaved_seconds=0.6),
    timing_seconds=4.0,
    timing_total=45,
)
_PAPER = Profile(
    sizes={
        **_STANDARD.sizes,
        "bench": (512, 1024),
        "ctgrind": (512, 1024, 1031, 2048, 4096),
        "trace": (512, 1024, 2048),
        "dudect": (512, 1024),
    },
    bench=Effort(mean_seconds=None, interleaved_seconds=5),
    timing_seconds=30.0,
    timing_total=3600,
    flips=Flips(sample=256),
)
PROFILES = {"quick": _QUICK, "standard": _STANDARD, "paper": _PAPER}

# With neither implementations nor engines named, everything runs, within 1 and 5 minutes.
OVERVIEWS = PROFILES | {
    "quick": replace(
        _QUICK,
        sizes={**_QUICK.sizes, "check": (512,), "ops": (64,)},
        bench=Effort(mean_seconds=0.02, interleaved_seconds=0.08),
        flips=Flips(sample=64, exact_bits=0),
        secrets=("exponent",),
    ),
    "standard": replace(
        _STANDARD,
        sizes={**_QUICK.sizes, "check": (65,), "bench": _STANDARD.sizes["bench"]},
        bench=Effort(mean_seconds=0.1, interleaved_seconds=0.45),
    ),
}
