"""Builds a library, examines it, and writes the package if the library passes."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from ctexp.harness.display.text import spans
from ctexp.harness.errors import InputError, Misbehaved, Unavailable
from ctexp.harness.numbers import MAX_EXPONENT_BITS
from ctexp.leakage.prove.survey import ranges
from ctexp.scripts.gating.codes import Status
from ctexp.scripts.gating.status import rule_for
from ctexp.scripts.packaging import contents, proving, record
from ctexp.scripts.packaging.library import UNSAFE, Library, Limits, link_library
from ctexp.scripts.packaging.parts import Part, build_parts
from ctexp.scripts.packaging.proving import Examined
from ctexp.scripts.reporting import terminal
from ctexp.scripts.reporting.console import complain, say
from ctexp.scripts.running import catalogue, ownership

_ROUNDS = 3


def _inputs(library: Library) -> str:
    sizes, longest = spans(ranges(proving.accepted(library))), library.limits.max_exponent_bits
    return f"moduli of {sizes} bits and exponents of up to {longest} bits"


def _examine(parts: Sequence[Part], report: Path, command: str) -> Examined:
    """Links the library and evaluates it.

    If a proof leaves inputs out, the library is linked again so that it refuses them, and is
    evaluated again. There are at most _ROUNDS evaluations.
    """
    examined = proving.examine(
        link_library(parts, proving.first_limits(parts), False), report, command
    )
    for _ in range(_ROUNDS - 1):
        limits = examined.narrower_limits()
        if limits is None or rule_for(examined.assessment).status != Status.HOLDS:
            break
        library = link_library(parts, limits, False)
        complain(
            "The proof does not cover every input. Starting again with a library that accepts"
            f" only {_inputs(library)}."
        )
        examined = proving.examine(library, report, command)
    return examined


def _refusal(examined: Examined, report: Path) -> Status:
    """Returns HOLDS if the library may ship. Otherwise prints why not, and returns the status."""
    status = rule_for(examined.assessment).status
    reasons = list(proving.variables(examined.library.parts))
    lacks = [] if status else list(examined.shortfalls())
    if not (status or reasons or lacks):
        return Status.HOLDS
    if status:
        terminal.show(examined.assessment.results, report)
    name = examined.library.impl.name
    say(f"{name} cannot be packaged, so no package was written.", style="bold red")
    say(*(f"  {text}" for text in (*reasons, *lacks)))
    say(
        "A package must give right results and have no writable static data. It must be"
        " constant-time in the exponent, the base and the modulus, and erase all three. To make"
        " `ctexp eval` fail on the same leaks, claim all three under [claims] and `erases` in"
        " impl.toml."
    )
    return Status.BROKEN if reasons else status or Status.NO_ANSWER


def _require_examined(examined: Examined, shipped: bytes) -> None:
    """Raises Misbehaved unless the bytes to be shipped are those that every cell examined."""
    hashes = {cell.build and cell.build.sha256 for cell in examined.assessment.results.cells}
    if hashes - {None} != {hashlib.sha256(shipped).hexdigest()}:
        raise Misbehaved(f"{examined.library.shared} changed after it was examined.")


def _write(library: Library, examined: Examined | None, out: Path) -> None:
    files = contents.library_files(library)
    if examined:
        _require_examined(examined, files[contents.LIBRARY])
    try:
        files[contents.PROVIDER] = contents.provider(library)
    except Unavailable as missing:
        complain(f"The package has no OpenSSL provider. {missing}")
    files[contents.RECORD] = record.record(library, examined, files)
    with ownership.replacing(out, files, stale=contents.NAMES) as aside:
        for name, data in files.items():
            (aside / name).write_bytes(data)


def _tell(library: Library, examined: Examined | None, out: Path, report: Path) -> None:
    targets = ", ".join(part.target.cpu for part in library.parts)
    say(f"Packed {library.impl.name} for {targets} into {out}.", style="bold")
    if examined is None:
        say(f"It is marked {UNSAFE}.", style="bold red")
        return
    say(
        f"It accepts {_inputs(library)}.",
        "It is constant-time in the exponent, the base and the modulus, and erases all three. That"
        " is proved at the sizes that the record lists. At the other sizes, a search found only"
        " code that was proved.",
    )
    for part in library.parts:
        count, how = record.cases(examined, part), record.how_checked(part)
        say(f"  {part.target.cpu}: right in {count:,} cases, {how}.")
    say(f"Record: {out / contents.RECORD}", f"Report: {report / 'report.html'}")


def package(
    argument: str, cpus: Sequence[str], out: Path, report: Path, is_unsafe: bool, command: str
) -> Status:
    """Makes the package, and returns the exit status. Only with HOLDS does it write into `out`.

    If `cpus` is empty, the package gets every target that the implementation can be built for.
    """
    impl = catalogue.resolve([argument])[0]
    if report.resolve() == out.resolve():
        raise InputError(
            f"--report and --out are both {out}, so the report would be installed with the package."
            " Choose another --report."
        )
    with ownership.claimed(out, contents.NAMES):
        parts, left_out = build_parts(impl, cpus)
        for text in left_out:
            complain(text)
        examined = None if is_unsafe else _examine(parts, report, command)
        if examined and (status := _refusal(examined, report)):
            return status
        limits = Limits([], impl.manifest.max_exponent_bits or MAX_EXPONENT_BITS)
        library = examined.library if examined else link_library(parts, limits, True)
        _write(library, examined, out)
    _tell(library, examined, out, report)
    return Status.HOLDS
