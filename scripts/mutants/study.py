"""Builds a subject with all its faults, and has `check` try one at a time."""

import dataclasses
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ctexp.harness import elf, plugins, toolchain
from ctexp.harness.build import Build, Target, build
from ctexp.harness.check import plan
from ctexp.harness.check.engine import check
from ctexp.harness.engine import Question, answer_safely
from ctexp.harness.inputs import Suite
from ctexp.scripts.mutants import c_carries
from ctexp.scripts.mutants.mutant import SWITCH_PREFIX, Mutant
from ctexp.scripts.mutants.x86_64 import assembly
from ctexp.scripts.running.catalogue import built_in

_FIRST_ROUND = 8  # suites: one for each lane of the widest implementation


@dataclass(frozen=True)
class Mutable:
    family: str
    impl: str
    cpu: str
    source: str  # in the shared arithmetic
    sizes: tuple[int, ...]
    only: str = ""  # a pattern for the names of generated functions, or for the sites in C
    header: str = ""  # if set, the faults go into this header, which `source` includes


def _switch_offsets(path: Path) -> dict[str, int]:
    file = elf.read(path)
    switches = (symbol for symbol in file.symbols if symbol.name.startswith(SWITCH_PREFIX))
    return {switch.name: file.offset_of(switch.address) for switch in switches}


class Study:
    def __init__(self, subject: Mutable, folder: Path, seed: int, thorough: bool) -> None:
        """Builds the subject with all faults off. Raises Unavailable if this host cannot."""
        self._subject, self._folder, self._seed, self._thorough = subject, folder, seed, thorough
        library = plugins.library()
        source = library / subject.source
        if source.suffix == ".py":
            text = toolchain.generate(source, library).read_text()
            switched, name = assembly.switched(text, subject.only), "switched.S"
        else:
            faulty = subject.header or subject.source
            text = (library / faulty).read_text()
            switched, name = c_carries.switched(faulty, text, subject.only), "switched.c"
            if subject.header:  # Its guard keeps the original out.
                switched.text += f'#include "lib/{subject.source}"\n'
        if not switched.mutants:
            raise ValueError(f"{subject} has no carry.")
        (folder / name).write_text(switched.text)
        self.mutants = switched.mutants

        # An object of the implementation's own wins over the library's archive.
        impl = built_in()[subject.impl]
        others = [str(each) for each in impl.sources() if each.resolve() != source.resolve()]
        manifest = impl.manifest.model_copy(update={"sources": [*others, str(folder / name)]})
        changed = dataclasses.replace(impl, manifest=manifest)
        self._build = build(Target(changed, toolchain.default_compiler(), cpu=subject.cpu))
        self._image, self._offsets = (
            self._build.path.read_bytes(),
            _switch_offsets(self._build.path),
        )
        if self._fails(self._build):
            raise ValueError(f"{subject} is wrong with every fault switched off.")

    def kills(self, mutant: Mutant) -> bool:
        image, path = bytearray(self._image), self._folder / f"{mutant.switch}.so"
        image[self._offsets[mutant.switch]] = 0
        path.write_bytes(image)
        try:
            return self._fails(dataclasses.replace(self._build, path=path))
        finally:
            path.unlink()

    def _rounds(self) -> Iterator[tuple[int, list[Suite], list[Suite]]]:
        """Yields the cases of `check` in growing parts, since the first few kill most mutants."""
        for bits in self._subject.sizes:
            carries = plan.carry_cases(bits, self._seed, self._thorough)
            start = 0
            while start < len(carries):
                end = max(_FIRST_ROUND, 4 * start)
                yield bits, [], carries[start:end]
                start = end
        for bits in self._subject.sizes if self._thorough else ():
            yield bits, plan.edge_cases(bits, self._seed, False), []

    def _fails(self, built: Build) -> bool:
        for bits, edges, carries in self._rounds():
            question = Question(built.target, "check", bits, None, self._seed)
            examine = functools.partial(check, question, built, edges, [], carries)
            if answer_safely(question, built, examine).cell.verdict != "pass":
                return True
        return False
