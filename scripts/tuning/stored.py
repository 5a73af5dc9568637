"""The file of tunings, and which of them a build on this CPU takes."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import ConfigDict

from ctexp.harness import host
from ctexp.harness.build import present_kernels, sources_sha256
from ctexp.harness.errors import InputError
from ctexp.harness.files import read_text, write_atomically
from ctexp.harness.manifest import Implementation
from ctexp.harness.record import Parsed, validating
from ctexp.harness.tuning import Picks, not_offered
from ctexp.scripts.reporting.console import complain
from ctexp.scripts.running import ownership

_MAX_BYTES = 1 << 20
_NOT_BUILT_FROM = {"summary", "default", "package", "claims", "ops", "accept", "variants"}


def fingerprint(impl: Implementation) -> str:
    """Returns a hash of the sources and of the manifest's build keys.

    The keys count because, under other flags, a pick may refuse its size. Every engine would then
    skip that size.
    """
    keys = impl.manifest.model_dump_json(exclude=_NOT_BUILT_FROM, exclude_defaults=True)
    return hashlib.sha256(f"{sources_sha256(impl)}{keys}".encode()).hexdigest()


class Tuning(Parsed):
    model_config = ConfigDict(extra="forbid", strict=True)

    sources_sha256: str  # as from `fingerprint`
    picks: Picks
    speedups: dict[int, float]  # over the defaults, at each size that was timed
    undecided: list[int] = []  # the sizes at which noise may have hidden a faster candidate

    def fits(self, impl: Implementation) -> bool:
        offered = not not_offered(self.picks, impl.manifest.tune)
        return offered and self.sources_sha256 == fingerprint(impl)

    def keep_from(self, earlier: "Tuning") -> None:
        """Keeps the earlier picks at the sizes that this tuning left undecided."""
        for bits in (each for each in self.undecided if each in earlier.picks):
            if bits not in self.picks or bits not in earlier.undecided:
                self.picks[bits] = earlier.picks[bits]
                self.speedups[bits] = earlier.speedups.get(bits, 1)


class _File(Parsed):
    model_config = ConfigDict(extra="forbid", strict=True)

    ctexp_tuning: Literal[1]  # the format
    cpus: dict[str, dict[str, Tuning]]  # by `this_cpu`, then by implementation


def path() -> Path:
    if given := os.environ.get("CTEXP_TUNING"):
        return Path(given)
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "ctexp/tuning.json"


def this_cpu() -> str:
    """Returns the CPU's model and kernels, since a virtual machine may hide a model's features."""
    return f"{host.cpu_model()} with {'+'.join(present_kernels()) or 'no kernels'}"


def _read() -> _File:
    if not path().exists():
        return _File(ctexp_tuning=1, cpus={})
    advice = "Remove it or set CTEXP_TUNING to another path, and run ctexp tune."
    with validating(f"{path()} is not a tuning file that this ctexp can read", advice):
        return _File.model_validate_json(read_text(path(), _MAX_BYTES))


def load() -> dict[str, Tuning]:
    return _read().cpus.get(this_cpu(), {})


def require_replaceable() -> None:
    ownership.require_replaceable(path(), "a tuning file", lambda _: bool(_read()))


def save(tunings: dict[str, Tuning]) -> None:
    """Replaces this CPU's tunings, and keeps those of other CPUs that share the file."""
    require_replaceable()
    file = _read()
    file.cpus = {cpu: each for cpu, each in (file.cpus | {this_cpu(): tunings}).items() if each}
    write_atomically(path(), f"{file.model_dump_json(indent=1)}\n".encode())


def picks_for(impls: Iterable[Implementation], quiet: bool = False) -> dict[str, Picks]:
    """Returns the stored picks by name. The file is read only if something can be tuned."""
    tunable = {impl.name: impl for impl in impls if impl.manifest.tune}
    tunings = load() if tunable else {}
    found = {}
    for name, impl in tunable.items():
        if name not in tunings or not tunings[name].picks:
            continue
        if tunings[name].fits(impl):
            found[name] = tunings[name].picks
            note = f"{name} is built as ctexp tune chose. --tuning off gives the defaults."
        else:
            note = f"{name} has changed since ctexp tune, so it is built with the defaults."
        if not quiet:
            complain(note)
    return found


def applied(impl: Implementation, picks: Mapping[str, Picks] | None) -> Implementation:
    own = (picks or {}).get(impl.name, {})
    if unknown := not_offered(own, impl.manifest.tune):
        raise InputError(f"{impl.name} was tuned to {unknown[0]}, which its [tune] does not offer.")
    return replace(impl, picks=own) if own else impl
