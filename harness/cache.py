"""Build products, kept for as long as everything they were made from is unchanged."""

import contextlib
import fcntl
import functools
import hashlib
import json
import os
import re
import stat
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from ctexp.harness.errors import InputError
from ctexp.harness.files import write_atomically

_OUR_ENTRY = re.compile(r"recipes|projects|roots|[0-9a-f]{32}|tmp\w{8}")
_ATTEMPTS = 4
# File systems round their times, so a file younger than this may change and keep its stamp.
_SETTLED_NS = 2 * 10**9


@dataclass(frozen=True)
class Product:
    path: Path  # its folder is named after its content, so it never changes under a running engine
    inputs: tuple[Path, ...]
    other_inputs: tuple["NameSearch | Untraceable", ...] = ()


class NameSearch(NamedTuple):
    """Names that a tool looked for in several folders.

    If a new file matches one, the tool might now take that file instead, so the product is stale.
    """

    folders: list[str]
    names: list[str]  # relative, such as openssl/bn.h

    def matches(self) -> list[str]:
        """Returns the real paths of the files that match, since GCC reports a system header so."""
        wanted: defaultdict[str, set[str]] = defaultdict(set)
        for name in self.names:
            below, _, last = name.rpartition("/")
            wanted[below].add(last)
        found = []
        for place, names in ((f"{f}/{b}", n) for f in self.folders for b, n in wanted.items()):
            with contextlib.suppress(OSError):
                if present := names.intersection(os.listdir(place)):  # noqa: PTH208
                    real = os.path.realpath(place)
                    found += [f"{real}/{name}" for name in sorted(present)]
        return [os.path.realpath(f) if os.path.islink(f) else f for f in found]  # noqa: PTH114


class Untraceable:
    """Stands for inputs that cannot be listed. A product that has any is rebuilt every time."""


Input = Path | NameSearch | Untraceable


class _Record(BaseModel):
    output: tuple[str, str]  # a path and its digest
    inputs: dict[str, str]
    searches: list[tuple[NameSearch, list[str]]]
    traceable: bool

    def holds(self) -> bool:
        return (
            self.traceable
            and all(is_intact(*file) for file in (self.output, *self.inputs.items()))
            and all(search.matches() == matches for search, matches in self.searches)
        )

    def product(self) -> Product:
        others = [search for search, _ in self.searches] if self.traceable else [Untraceable()]
        return Product(Path(self.output[0]), tuple(map(Path, self.inputs)), tuple(others))


def inputs_of(products: Sequence[Product]) -> list[Input]:
    """Returns the inputs of all these products together.

    Something that is made of many products is quicker to check by this one list than by each of
    them.
    """
    others = [each for product in products for each in product.other_inputs]
    searches = [each for each in others if isinstance(each, NameSearch)]
    folders = {name for search in searches for name in search.folders}
    names = {name for search in searches for name in search.names}
    return [
        *{file for product in products for file in product.inputs},
        *(each for each in others if isinstance(each, Untraceable)),
        NameSearch(sorted(folders), sorted(names)),
    ]


def folder() -> Path:
    """Returns the cache's folder, which it creates if needed.

    It makes the folder private, because that holds builds of sources that others may not read.
    """
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = Path(os.environ.get("CTEXP_CACHE") or home / "ctexp").absolute()
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    if path.stat().st_uid != os.getuid() or (_is_open(path) and _has_other_uses(path)):
        path /= f"ctexp-{os.getuid()}"
        path.mkdir(mode=0o700, exist_ok=True)
    if _is_open(path):
        path.chmod(0o700)
    return path


def _is_open(path: Path) -> bool:
    return bool(path.stat().st_mode & 0o077)


def _has_other_uses(path: Path) -> bool:
    """Says whether anyone else uses the folder, in which case we must not change its permissions.

    Examples are /tmp, a checkout, and a cache that several users share.
    """
    return bool(path.stat().st_mode & stat.S_IWOTH) or not all(
        _OUR_ENTRY.fullmatch(entry.name) and entry.lstat().st_uid == os.getuid()
        for entry in path.iterdir()
    )


class Stamp(NamedTuple):
    """Changes whenever a file is written or replaced. No program can set a ctime back."""

    changed_ns: int
    inode: int
    size: int


def stamp(path: Path) -> Stamp | None:
    try:
        file, link = path.stat(), path.lstat()
    except OSError:
        return None
    return Stamp(max(file.st_ctime_ns, link.st_ctime_ns), file.st_ino, file.st_size)


def _read_sha256(path: Path, _version: Stamp | None) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


_remembered_sha256 = functools.lru_cache(maxsize=8192)(_read_sha256)


def sha256(path: Path) -> str:
    version = stamp(path)
    settled = version and time.time_ns() - version.changed_ns > _SETTLED_NS
    return (_remembered_sha256 if settled else _read_sha256)(path, version)


def is_intact(name: str, digest: str | None) -> bool:
    try:
        return sha256(Path(name)) == digest
    except OSError:
        return False


@contextlib.contextmanager
def exclusive(lock: Path) -> Iterator[None]:
    """Holds a lock against other threads and processes, so that each product is made only once."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    with lock.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _make_from_steady_inputs(fresh: Path, make: Callable[[Path], Iterable[Input]]) -> _Record:
    """Runs `make`, and repeats it if an input changed while it ran.

    Otherwise the record could have the hash of a newer file than the one that was read.
    """
    before: dict[Path, Stamp | None] = {}
    for _ in range(_ATTEMPTS):
        fresh.unlink(missing_ok=True)
        fresh.parent.touch()
        started = fresh.parent.stat().st_ctime_ns  # by the clock that stamps files
        read = list(make(fresh))
        files = [each for each in read if isinstance(each, Path) and each.is_file()]
        record = _Record(
            output=(str(fresh), sha256(fresh)),
            inputs={str(file): sha256(file) for file in files},
            searches=[(each, each.matches()) for each in read if isinstance(each, NameSearch)],
            traceable=not any(isinstance(each, Untraceable) for each in read),
        )
        files += [Path(name) for _, matches in record.searches for name in matches]
        cache = folder()
        after = {file: stamp(file) for file in files if not file.is_relative_to(cache)}
        recent = (file for file, now in after.items() if now and now.changed_ns >= started)
        if not (changed := [file for file in recent if before.get(file) != after[file]]):
            return record
        before = after
    raise InputError(
        f"{changed[0]} keeps changing while {fresh.name} is built from it."
        " Stop whatever writes it, and run again."
    )


def cached(name: str, recipe: object, make: Callable[[Path], Iterable[Input]]) -> Product:
    """Returns the file that `make` writes, and runs it only if the recipe or an input changed.

    `make` receives the path to write and returns all that it read.
    """
    # The record's fields are part of the key, so releases that share the cache never read each
    # other's records unless they have the same form.
    key = hashlib.sha256(repr((name, recipe, *_Record.model_fields)).encode()).hexdigest()
    stored = folder() / "recipes" / f"{key}.json"
    with exclusive(stored.with_suffix(".lock")):
        with contextlib.suppress(FileNotFoundError, ValueError):  # none, or a damaged one
            if (record := _Record.model_validate(json.loads(stored.read_bytes()))).holds():
                return record.product()
        with tempfile.TemporaryDirectory(dir=folder()) as scratch:
            fresh = Path(scratch) / name
            record = _make_from_steady_inputs(fresh, make)
            output = folder() / record.output[1][:32] / name
            record.output = str(output), record.output[1]
            with exclusive(output.parent / ".lock"):
                # A running engine may have the file mapped, and finds its code by the name.
                if not is_intact(*record.output):
                    fresh.replace(output)
        write_atomically(stored, json.dumps(record.model_dump()).encode())
        return record.product()


def cached_text(name: str, recipe: object, text: Callable[[], str]) -> Path:
    """Returns a file with a text that depends on the recipe alone."""

    def make(output: Path) -> list[Path]:
        output.write_text(text())
        return []

    return cached(name, recipe, make).path
