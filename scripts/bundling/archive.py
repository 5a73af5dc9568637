"""A bundle's container: a gzipped tar of plain files, which is read without trusting it."""

import contextlib
import gzip
import io
import tarfile
import zlib
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ctexp.harness.errors import InputError
from ctexp.harness.files import require_at_most, require_file, write_atomically
from ctexp.scripts.bundling.contents import INDEX

MAX_BYTES = 512 << 20  # unpacked
MAX_FILES = 50_000
MAX_DEPTH = 100  # of folders

_DAMAGED = gzip.BadGzipFile, EOFError, zlib.error, tarfile.TarError, ValueError, RecursionError


class Member(NamedTuple):
    data: bytes
    executable: bool = False


def require_within_limits(what: object, files: int, size: int) -> None:
    if files > MAX_FILES or size > MAX_BYTES:
        limit = f"{MAX_BYTES >> 20} MiB and {MAX_FILES:,} files"
        raise InputError(f"{what} holds more than a bundle's limit of {limit}.")


def stays_inside(name: str) -> bool:
    path = PurePosixPath(name)
    return not path.is_absolute() and ".." not in path.parts and "\0" not in name


def write(file: Path, members: Mapping[str, Member]) -> None:
    """Writes the archive without owners and times, so that one run always gives the same bytes."""
    plain = io.BytesIO()
    with tarfile.open(fileobj=plain, mode="w") as tar:
        for name, member in members.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(member.data), 0o755 if member.executable else 0o644
            tar.addfile(entry, io.BytesIO(member.data))
    require_within_limits("This run", len(members), plain.tell())
    write_atomically(file, gzip.compress(plain.getbuffer(), compresslevel=6, mtime=0))


def _members(file: Path, tar: tarfile.TarFile) -> dict[str, Member]:
    members, size = {}, 0
    for count, entry in enumerate(tar, 1):
        size += entry.size  # A sparse file unpacks to more than it takes in the archive.
        require_within_limits(file, count, size)
        require_at_most(file, entry.name.count("/"), MAX_DEPTH, "folders in a path")
        if not stays_inside(entry.name):
            raise InputError(f"{file} is refused: {entry.name} would lie outside its folder.")
        if entry.isdir():
            continue
        if not entry.isreg() or entry.size < 0 or (content := tar.extractfile(entry)) is None:
            raise InputError(f"{file} is refused: {entry.name} is a link or a special file.")
        members[str(PurePosixPath(entry.name))] = Member(content.read(), bool(entry.mode & 0o100))
    for name in members:
        if any(str(folder) in members for folder in PurePosixPath(name).parents) or name == ".":
            raise InputError(f"{file} is refused: it has a file in place of the folder of {name}.")
    return members


def is_bundle(file: Path) -> bool:
    """Says whether the file looks like a bundle, whose first member is always its index."""
    with contextlib.suppress(*_DAMAGED), gzip.open(file) as stream:
        return stream.read(len(INDEX) + 1) == f"{INDEX}\0".encode()
    return False


def read(file: Path) -> dict[str, Member]:
    require_file(file, MAX_BYTES)
    try:
        with gzip.open(file) as stream:
            # Seeking measures the unpacked size without holding the data in memory.
            require_within_limits(file, 0, stream.seek(MAX_BYTES + 1))
            stream.seek(0)
            with tarfile.open(fileobj=stream, mode="r:") as tar:
                return _members(file, tar)
    except _DAMAGED as error:
        raise InputError(f"{file} is not a bundle, or is damaged: {error}.") from None


def unpack(members: Mapping[str, Member], folder: Path) -> None:
    """Writes the members into the folder. It follows no link, and replaces no file that differs."""
    folder = folder.parent.resolve() / folder.name
    for name, member in members.items():
        path = folder / name
        taken = path.exists() and (not path.is_file() or path.read_bytes() != member.data)
        taken |= any(each.exists() and not each.is_dir() for each in path.parents)
        if path.resolve() != path or taken:
            raise InputError(f"{path} is in the way. Choose another --out, or delete {folder}.")
    for name, member in members.items():
        write_atomically(folder / name, member.data)
        if member.executable:
            (folder / name).chmod(0o755)
