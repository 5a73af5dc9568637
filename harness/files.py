"""Reading users' files within limits, and writing ours whole or not at all."""

import os
import threading
from pathlib import Path

from ctexp.harness.errors import InputError

# The folder that holds harness/ and the other parts, in a checkout or in an installed wheel.
ROOT = Path(__file__).resolve().parents[1]


def require_file(path: Path, max_bytes: int) -> None:
    if not path.is_file():
        raise InputError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    if path.stat().st_size > max_bytes:
        raise InputError(f"{path} is larger than the limit of {max_bytes >> 20} MiB.")


def read_text(path: Path, max_bytes: int) -> str:
    require_file(path, max_bytes)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8.") from None


def require_at_most(where: object, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"{where} has more than the limit of {limit:,} {what}.")


def require_few_values(where: object, json: str, limit: int) -> None:
    """Raises InputError if a JSON text has more than `limit` values.

    It counts before parsing, since a parser needs some 30 times the memory of a text like `{},`. It
    counts each `,`, `[` and `{` as a value, even inside a string.
    """
    require_at_most(where, sum(map(json.count, ",[{")), limit, "values")


def repository() -> Path:
    """Returns the top of the git checkout around the current folder, or else that folder."""
    here = Path.cwd()
    return next((each for each in (here, *here.parents) if (each / ".git").exists()), here)


def as_argument(path: str | Path) -> str:
    """Spells a path so that no command takes it for an option."""
    return f"./{path}" if str(path).startswith("-") else str(path)


def write_atomically(path: Path, data: bytes) -> None:
    """Writes the file so that an interruption leaves either the old content or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.getpid()}-{threading.get_native_id()}.partial")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
