"""The prover's controls: planted leaks and residue that it must find in every evaluation."""

from dataclasses import replace
from typing import get_args

from ctexp.harness.build import Build, Target, build
from ctexp.harness.files import ROOT
from ctexp.harness.machine import MACHINE
from ctexp.harness.machine.architecture import Architecture
from ctexp.harness.manifest import load
from ctexp.harness.terms import NATIVE, Storage
from ctexp.harness.toolchain import default_compiler
from ctexp.leakage.prove.loading import load as load_library
from ctexp.leakage.prove.prover import examine
from ctexp.leakage.prove.scope import Scope

_SOURCE = ROOT / "leakage" / "prove" / "planted"
_SCOPE = Scope(bits=64, exponent_bits=(64,), secrets=frozenset({"exponent"}))


def _built(name: str, cpu: str) -> Build:
    return build(Target(load(_SOURCE / f"{name}.c")[0], default_compiler(), cpu=cpu))


def _finds_residue(built: Build) -> bool:
    """Says whether the prover finds the residue that planted/residue.c leaves in every place, and
    finds none in memory when that code wipes it."""
    loaded = load_library(built)

    def places(length: int) -> set[str]:
        scope = replace(_SCOPE, exponent_bits=(length,), seeks_residue=True)
        return {left.place for left in examine(built, scope, loaded).residue}

    return places(63) == set(get_args(Storage)) and places(64) <= {"registers"}


def control_passes(machine: Architecture = MACHINE) -> bool:
    """Says whether a planted branch and lookup are both found, their clean twin is proved, and
    planted residue is found."""
    cpu = NATIVE if machine is MACHINE else next(iter(machine.targets))
    leaky = examine(_built("leaky", cpu), _SCOPE)
    found = {site.kind for site in leaky.sites} == {"branch", "line"}
    is_proved = examine(_built("clean", cpu), _SCOPE).proved
    return found and is_proved and _finds_residue(_built("residue", cpu))
