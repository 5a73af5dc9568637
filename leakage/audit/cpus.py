"""Chooses the CPU that an audited program is told it runs on."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ctexp.harness import host
from ctexp.harness.errors import InputError, Unavailable, choose
from ctexp.harness.machine import MACHINE, TARGETS
from ctexp.harness.machine.aarch64 import AARCH64
from ctexp.harness.machine.architecture import Architecture
from ctexp.harness.machine.x86_64 import X86_64
from ctexp.harness.terms import NATIVE
from ctexp.leakage.audit.aarch64 import shown as aarch64
from ctexp.leakage.audit.x86_64 import shown as x86_64


class _Showing(NamedTuple):
    models: Mapping[str, tuple[str, frozenset[str]]]  # a real CPU and its features, by the target
    request: Callable[[frozenset[str] | None], Iterable[str]]  # None stands for the host's CPU
    variables: Mapping[str, str]


_SHOWING = {
    X86_64: _Showing(x86_64.MODELS, x86_64.request, x86_64.VARIABLES),
    AARCH64: _Showing(aarch64.MODELS, aarch64.request, {}),
}


@dataclass(frozen=True)
class Cpu:
    machine: Architecture
    target: str | None  # None stands for the host's CPU.

    @property
    def title(self) -> str:
        if self.target is None:
            return host.cpu_model()
        return f"{self.target}, with the features of {self._showing.models[self.target][0]}"

    @property
    def features(self) -> frozenset[str]:
        if self.target is None:
            return host.cpu_features() & self.machine.known_features
        return self._showing.models[self.target][1]

    @property
    def variables(self) -> Mapping[str, str]:
        """The variables that the audit adds to the program's environment."""
        return self._showing.variables

    def request(self) -> list[str]:
        if self.target is None:
            return list(self._showing.request(None))
        return ["other-cpu", *self._showing.request(self.features)]

    @property
    def _showing(self) -> _Showing:
        return _SHOWING[self.machine]


def for_program(name: str, machine: Architecture, target: str | None) -> Cpu:
    """Returns the CPU to show a program, and refuses a --target of another architecture.

    By default that is the host's CPU, or for a foreign program its architecture's first target.
    """
    if machine is not MACHINE and not machine.emulated_cpus:
        raise Unavailable(f"A program for {machine.title} is audited only on such a host.")
    if target is None:
        return Cpu(machine, None if machine is MACHINE else next(iter(machine.targets)))
    choose("--target", target, [NATIVE, *TARGETS])
    if TARGETS.get(target, MACHINE) is not machine:
        raise InputError(f"{name} is a program for {machine.title}, which {target} is not.")
    return Cpu(machine, target if target in TARGETS else None)
