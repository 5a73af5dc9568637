"""Finds the program that the user names, and refuses a file that no audit can run."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from ctexp.harness import elf
from ctexp.harness.errors import InputError

_NARROW = b"\x7fELF\x01"  # how a 32-bit ELF file starts


def _locate(name: str, environment: Mapping[str, str]) -> Path:
    if "/" in name:
        return Path(name)
    if found := shutil.which(name, path=environment.get("PATH", os.defpath)):
        return Path(found)
    hint = f" For the file in this folder, write ./{name}." if Path(name).is_file() else ""
    raise InputError(f"There is no program {name} in $PATH.{hint}")


def _refusal(path: Path) -> str | None:
    if not path.is_file():
        return "is not a file." if path.exists() else "does not exist."
    if not os.access(path, os.R_OK):
        return "cannot be read."
    with path.open("rb") as file:
        start = file.read(len(_NARROW))
    if start.startswith(b"#!"):
        return (
            "is a script. Audit the program that it starts. If Libtool wrote it, put"
            " `libtool --mode=execute` before `ctexp`."
        )
    if start == _NARROW:
        return "is a 32-bit program. Build it for x86-64 or AArch64."
    if elf.machine_of(path) is None:
        return "is not an ELF program for x86-64 or AArch64."
    return None if os.access(path, os.X_OK) else "is not executable."


def find(name: str, environment: Mapping[str, str]) -> Path:
    """Finds a program as a shell would, and resolves links. Raises InputError if it is unfit."""
    path = _locate(name, environment)
    if why := _refusal(path):
        raise InputError(f"{name} {why}")
    if not elf.read(path.resolve()).is_program:
        raise InputError(f"{name} is a library or an object file. Audit a program that calls it.")
    return path.resolve()
