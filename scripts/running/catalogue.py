"""The built-in implementations, and how the command line's names and paths select any."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ctexp import BUILT_IN, LIBRARY
from ctexp.harness import manifest
from ctexp.harness.errors import InputError, suggest
from ctexp.harness.manifest import Implementation

REFERENCE = "openssl"  # what speed is measured against


def _load(path: Path) -> list[Implementation]:
    """Loads the implementations at a path.

    Printed commands name a built-in by its name and not its path, so that they work in any
    checkout.
    """
    return [
        replace(impl, argument=impl.name) if impl.path.parent == BUILT_IN else impl
        for impl in manifest.load(path)
    ]


def built_in() -> dict[str, Implementation]:
    folders = [
        folder
        for folder in sorted(BUILT_IN.iterdir())
        if folder.is_dir() and folder != LIBRARY and manifest.is_implementation(folder)
    ]
    return _by_name([impl for folder in folders for impl in _load(folder)])


def _by_name(impls: Sequence[Implementation]) -> dict[str, Implementation]:
    named: dict[str, Implementation] = {}
    for impl in impls:
        first = named.setdefault(impl.name, impl)
        if first.path != impl.path:
            raise InputError(
                f"{first.path} and {impl.path} are both named {impl.name}: rename one."
            )
    return named


def resolve(arguments: Sequence[str]) -> list[Implementation]:
    """Returns what the command line names, or the default set.

    The user's own folder wins over a built-in of the same name: a verdict on other code than they
    meant would be a false pass.
    """
    if not arguments:
        return [impl for impl in built_in().values() if impl.manifest.default]
    chosen = []
    for argument in arguments:
        path = Path(argument)
        if path.is_file() or (path.is_dir() and manifest.is_implementation(path)):
            chosen += _load(path)
        elif argument in (known := built_in()):
            chosen.append(known[argument])
        elif path.is_dir():
            raise InputError(f"{path} has no source file ({', '.join(manifest.SOURCE_SUFFIXES)}).")
        else:
            raise InputError(
                f"{argument} is neither a path nor an implementation. {suggest(argument, known)}"
            )
    return list(_by_name(chosen).values())
