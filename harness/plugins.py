"""What the package plugs into the harness: the engines, and the shared arithmetic."""

import functools
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from ctexp.harness.roles import Role
from ctexp.harness.terms import Kind

if TYPE_CHECKING:
    from ctexp.harness.declaration import Engine

ENGINE_MODULES: list[str] = []

_library: Path


def use_library(folder: Path) -> None:
    global _library
    _library = folder


def library() -> Path:
    """Returns the folder of the shared arithmetic, which sources include as "FOLDER/header.h"."""
    return _library


@functools.cache
def _declared(modules: tuple[str, ...]) -> dict[str, "Engine"]:
    declared = [import_module(module).ENGINE for module in modules]
    by_name = {each.name: each for each in declared}
    if len(by_name) < len(declared):
        raise ValueError(f"Two of {', '.join(modules)} declare engines of one name.")
    return by_name


def engines() -> list["Engine"]:
    return list(_declared(tuple(ENGINE_MODULES)).values())


@functools.cache
def _named_after(name: str, modules: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(module for module in modules if name in module.split("."))


def engine(name: str) -> "Engine":
    """Returns the engine of that name.

    Stored results may name an engine of a later release. For that it returns a stand-in, which may
    find any kind of leak and gives no evidence on any claim.

    Importing all engines is slow, so it first tries the modules whose path has that name.
    """
    modules = tuple(ENGINE_MODULES)
    if known := _declared(_named_after(name, modules)).get(name) or _declared(modules).get(name):
        return known
    from ctexp.harness.declaration import Engine

    return Engine(name=name, role=Role.OTHER, finds=frozenset(get_args(Kind)))
