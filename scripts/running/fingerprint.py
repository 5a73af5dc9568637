"""Hashes a shard's builds, so that a merge can compare builds made in different folders."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from ctexp.harness import elf
from ctexp.harness.build import Build
from ctexp.scripts.running import inputs

_PATH = re.compile(rb"/[^\0-\x1f]+/[\w.-]{3}")
_MNEMONIC = re.compile(r"^\t(\S+)", re.MULTILINE)


def _digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(sorted(hashlib.sha256(it).digest() for it in parts))).hexdigest()


def _portable_code(path: Path) -> bytes:
    """Returns the file's code in a form that does not depend on the folder it was built in.

    A path in the data, such as an assertion's, moves the data after it and so changes operands. For
    a file that has such a path, only the mnemonics count.
    """
    file = elf.read(path)
    if not _PATH.search(file.data()):
        return file.code()
    return " ".join(_MNEMONIC.findall(file.disassembly("--no-addresses"))).encode()


def add_to(build: Build) -> None:
    read = inputs.sources_read([build]).values()
    build.info.read_sha256 = _digest({digest.encode() for digests in read for digest in digests})
    if build.info.code_sha256:
        files = (build.path, *inputs.users_libraries(build))
        build.info.portable_sha256 = _digest(map(_portable_code, files))
