"""What the Python code needs to know about each architecture that the prover can interpret."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from ctexp.harness.machine.aarch64 import AARCH64
from ctexp.harness.machine.x86_64 import X86_64
from ctexp.leakage.prove.aarch64 import dit
from ctexp.leakage.prove.x86_64 import doit, features, shown_cpu
from ctexp.leakage.sites import Place


class ShownCpu(Protocol):
    """A way to make the driver load a library as if on another CPU. See x86_64/shown_cpu.py."""

    def preloaded(self) -> Path: ...

    def own_features(self) -> frozenset[str]: ...

    def questions(self, libraries: Iterable[Path]) -> list[Place]: ...

    def environment(
        self, preload: Path, features: frozenset[str], asked: Sequence[Place]
    ) -> dict[str, str]: ...


@dataclass(frozen=True)
class FrontEnd:
    libraries: tuple[str, ...]  # what the prover is linked with
    show_cpu: Callable[[frozenset[str]], Iterable[str]]  # the request's lines for those features
    timing_list: Literal["DOIT", "DIT"]  # the CPU maker's list of constant-time instructions
    listed: frozenset[str]  # the mnemonics on that list
    knows_go: bool = False  # whether it has Go's calling convention
    shown_cpu: ShownCpu | None = None


FRONT_ENDS = {
    X86_64: FrontEnd(
        ("-lZydis",), features.request, "DOIT", doit.LISTED, knows_go=True, shown_cpu=shown_cpu
    ),
    # On Arm, code learns the CPU's features from the kernel, so only qemu can show it others.
    AARCH64: FrontEnd((), lambda _: (), "DIT", dit.LISTED),
}
