"""What ctexp may replace: only the files that it wrote itself, and that nobody has edited since.

A folder's RECORD lists their hashes. A file that no record lists is recognised by how it begins,
since the folder may be a copy, or come from a release that kept no record. An edit further down in
such a file goes unnoticed.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path

from ctexp.harness.errors import InputError
from ctexp.harness.files import read_text, write_atomically

RECORD = ".ctexp-files"

_BLOCK_BYTES = 1 << 20
_RECORD_BYTES = 64 << 20
# How each kind of file begins, by the pattern of its name.
_MARKS = {
    r"results\.json|unfinished\.jsonl": rb'\{\s*"schema": ?\d+,\s*("is_baseline":null,)?"host"',
    r"reproduction\.json": rb'\{\s*"status": ?\d,\s*"run_status"',
    r"libraries\.json": rb'\{"date":"[\d-]+","cpu":',
    r"libraries\.md": rb"# Deployed libraries\s+Written by `make libraries`",
    r"(report|summary)\.md": rb"\s*# ctexp (report|audit|paper \w+)\n",
    r"report\.html": rb"\s*<!doctype html>.{,20000}<h1[^>]*>ctexp (report|audit|paper)",
    r"junit\.xml": rb'<\?xml[^>]*>\s*<testsuites name="ctexp"',
    r"results\.sarif": rb'\{.{,500}"driver": \{\s*"name": "ctexp"',
    r".*-[0-9a-f]{8}\.csv\.gz": rb"\x1f\x8b\x08\0{5}",  # gzip, without a name or a date
    r".*-[0-9a-f]{8}\.txt": rb"# A case that ctexp found to fail\.",
    r".*\.csv": (
        rb"\xef\xbb\xbf"
        rb"(cell,impl,engine,bits,|place,impl,secrets,|table,panel,bits,|table,statement,)"
    ),
    r"all\.tex": rb"\\documentclass.{,500}Tables and figures of \\texttt\{ctexp export\}",
    r".*\.tex": rb"\\begin\{table\*?\}\[tp\]\n\\centering\\\w+size\\setlength\{\\tabcolsep\}",
    r".*\.(pdf|svg)": rb".*Matplotlib v",
}

_held: ContextVar[tuple[Path, ...]] = ContextVar("held", default=())


def _blocks(file: Path) -> Iterator[bytes]:
    """Yields the file's content without carriage returns, since git may convert line endings."""
    with file.open("rb") as stream:
        while block := stream.read(_BLOCK_BYTES):
            yield block.replace(b"\r", b"")


def _head(file: Path) -> bytes:
    return next(_blocks(file), b"")


def _hash(file: Path) -> str:
    digest = hashlib.sha256()
    for block in _blocks(file):
        digest.update(block)
    return digest.hexdigest()


def is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def has_our_mark(file: Path) -> bool:
    """Says whether the file begins as ctexp's files of that name do.

    Any figure from Matplotlib looks like ours, so a figure must also have a label in the export's
    all.tex.
    """
    if file.suffix in (".pdf", ".svg"):
        document = file.with_name("all.tex")
        label = f"\\label{{fig:{file.stem}}}".encode()
        if not (document.is_file() and label in _head(document)):
            return False
    mark = next((mark for name, mark in _MARKS.items() if re.fullmatch(name, file.name)), None)
    return bool(mark and re.match(mark, _head(file), re.DOTALL))


def _require_writable(folder: Path) -> None:
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"Cannot write to {folder}: {existing} is not a writable folder.")


def _refusal(file: Path, why: str) -> InputError:
    return InputError(f"{file} {why}, so it is not replaced. Move it, or write somewhere else.")


def require_replaceable(
    file: Path, what: str = "ctexp's own", is_ours: Callable[[Path], bool] = has_our_mark
) -> None:
    """Raises InputError unless the file is absent, or is a plain file for which `is_ours` holds."""
    _require_writable(file.parent)
    if file.is_symlink():
        raise _refusal(file, "is a link")
    if file.exists() and not (file.is_file() and os.access(file, os.R_OK) and is_ours(file)):
        raise _refusal(file, f"is not {what}")


class _Folder:
    def __init__(self, path: Path) -> None:
        self._path = path
        # While a file is replaced it has its old and its new hash, in case that is interrupted.
        self._hashes: dict[str, str] = {}
        require_replaceable(path / RECORD, is_ours=self._read_record)

    def _read_record(self, file: Path) -> bool:
        with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
            self._hashes = {**json.loads(read_text(file, _RECORD_BYTES))["ctexp wrote"]}
            return all(isinstance(each, str) for each in self._hashes.values())
        return False

    def owns(self, file: Path) -> bool:
        name = str(file.relative_to(self._path))
        if not is_plain_file(file):
            return False
        return _hash(file) in self._hashes[name] if name in self._hashes else has_our_mark(file)

    def require(self, names: Iterable[str]) -> None:
        for name in names:
            file = self._path / name
            for parent in (self._path / each for each in Path(name).parents[:-1]):
                if parent.is_symlink():
                    raise _refusal(parent, "is a link")
            what = "as ctexp wrote it" if name in self._hashes else "ctexp's own"
            require_replaceable(file, what, self.owns)

    def record(self, hashes: dict[str, str]) -> None:
        kept = {name: each for name, each in self._hashes.items() if (self._path / name).exists()}
        # results.json gets no hash, since scripts edit and copy it. Its beginning identifies it.
        listed = {name: each for name, each in (kept | hashes).items() if name != "results.json"}
        text = json.dumps({"ctexp wrote": listed}, indent=1, sort_keys=True)
        write_atomically(self._path / RECORD, f"{text}\n".encode())


@contextlib.contextmanager
def claimed(folder: Path, names: Iterable[str] = ()) -> Iterator[None]:
    """Keeps other commands out of the folder, and refuses it unless `names` may be replaced.

    The lock is on the folder itself and ends with the process, so nothing is left to clean up.
    """
    _require_writable(folder)
    with contextlib.ExitStack() as stack:
        if (real := folder.resolve()) not in _held.get():
            created = [each for each in (real, *real.parents) if not each.exists()]
            folder.mkdir(parents=True, exist_ok=True)
            handle = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, handle)
            try:
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(
                    f"Another ctexp is writing to {folder}. Wait for it, or choose another --out."
                ) from None
            stack.callback(_remove_empty, created)
            stack.callback(_held.reset, _held.set((*_held.get(), real)))
        _Folder(folder).require(names)
        yield


def may_replace(folder: Path, name: str) -> bool:
    try:
        _Folder(folder).require([name])
    except InputError:
        return False
    return True


def _remove_empty(folders: Iterable[Path]) -> None:
    with contextlib.suppress(OSError):
        for folder in folders:
            folder.rmdir()


@contextlib.contextmanager
def replacing(folder: Path, names: Iterable[str], stale: Iterable[str] = ()) -> Iterator[Path]:
    """Yields a scratch folder in which to write `names`, and then moves them into `folder`.

    A full disk or an interrupt thus leaves the earlier files whole. Of the `stale` files, those
    that are ours are deleted.
    """
    names = list(names)
    with claimed(folder, names), tempfile.TemporaryDirectory(prefix=".ctexp-", dir=folder) as aside:
        for parent in {Path(aside, name).parent for name in names}:
            parent.mkdir(parents=True, exist_ok=True)
        yield Path(aside)
        present = _Folder(folder)
        present.require(names)
        gone = list(filter(present.owns, (folder / name for name in {*stale} - {*names})))
        new = {name: _hash(Path(aside, name)) for name in names}
        old = {name: _hash(folder / name) for name in names if (folder / name).exists()}
        present.record(new | {name: f"{old[name]} {new[name]}" for name in old})
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            Path(aside, name).replace(folder / name)
        for file in gone:
            file.unlink()
        present.record(new)
