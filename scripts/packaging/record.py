"""Writes package.json, the record of what was proved. It holds no path and no host name."""

import hashlib
import json
from collections.abc import Mapping
from functools import reduce
from importlib.metadata import version
from operator import and_

from ctexp.harness.build import sources_sha256
from ctexp.harness.check.block import Checked
from ctexp.harness.display.text import spans
from ctexp.harness.findings import Ranges
from ctexp.leakage.prove.block import Proved
from ctexp.leakage.prove.survey import ranges, spanned
from ctexp.scripts.packaging import proving
from ctexp.scripts.packaging.library import UNSAFE, Library
from ctexp.scripts.packaging.parts import Part
from ctexp.scripts.packaging.proving import Examined

_PROVED = (
    "In each build of lib/libctexp.so, no branch, address or division depends on the exponent, the"
    " base or the modulus, and no call leaves them behind. The prover interpreted the sizes in"
    " proved_bits. Its search found that other sizes and exponent lengths run only the same code,"
    " which is evidence for them, and no proof."
)
_NOT_PROVED = (
    "Results were tested, and not proved. lib/libctexp.a and the provider hold the object file that"
    " lib/libctexp.so was linked from, but what is linked from it anew was not examined, nor was"
    " the provider's own code. Speculation, power and the time of the instructions in"
    " no_timing_promise lie outside the proof."
)


def how_checked(part: Part) -> str:
    if not proving.can_run(part.target):
        return "interpreted, and never run on a CPU"
    return "run under qemu, and never on a CPU" if part.target.is_foreign else "run on a CPU"


def cases(examined: Examined, part: Part) -> int:
    blocks = map(Checked.of, examined.compared(part))
    return sum((block.cases or 0) + (block.swept_cases or 0) for block in blocks)


def _text(sizes: Ranges) -> str:
    return spans(sizes, most=len(sizes))


def _evidence(examined: Examined, part: Part) -> dict[str, object]:
    cells = (cell for row in examined.rows(part) for cell in row.cells)
    proofs = [proof for cell in cells if (proof := Proved.of(cell).proof)]
    unlisted = {name for it in proofs for name in (*it.outside_doit, *(it.outside_dit or ()))}
    proved = reduce(and_, (spanned(each.sizes.proved) for each in proofs if each.sizes))
    return {
        "results": f"right in {cases(examined, part)} cases, {how_checked(part)}",
        "proved_bits": _text(ranges(proved)),
        "no_timing_promise": " ".join(sorted(unlisted)),
    }


def record(library: Library, examined: Examined | None, files: Mapping[str, bytes]) -> bytes:
    builds = {
        part.target.cpu: {"kernels": part.built.info.kernel}
        | (_evidence(examined, part) if examined else {})
        for part in library.parts
    }
    fields: dict[str, object] = {
        "implementation": library.name,
        "sources_sha256": sources_sha256(library.impl),
        "ctexp": version("ctexp"),
        "compiler": library.compiler.version,
        "unsafe": library.is_unsafe,
    }
    if examined:
        fields |= {"proved": _PROVED, "not_proved": _NOT_PROVED}
        fields["accepted_bits"] = _text(ranges(proving.accepted(library)))
        fields["seed"] = examined.assessment.results.run.seed
    else:
        fields["not_proved"] = f"{UNSAFE}."
    fields |= {"max_exponent_bits": library.limits.max_exponent_bits, "builds": builds}
    fields["sha256"] = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    return f"{json.dumps(fields, indent=1)}\n".encode()
