"""`ctexp new`, which copies a folder of starters/. There is one for each language."""

import re
from pathlib import Path

from ctexp.harness.errors import InputError, suggest
from ctexp.harness.files import write_atomically

_STARTERS = Path(__file__).parent / "starters"
_DEFAULT = "default"
_NAME = b"ctexp-starter"  # in a starter's files, it stands for the new folder's name


def languages() -> list[str]:
    return sorted(folder.name for folder in _STARTERS.iterdir() if folder.name != _DEFAULT)


def write(folder: Path, language: str | None) -> list[Path]:
    """Copies the starter into the folder, and returns the files' paths relative to it."""
    from ctexp.scripts.running.ownership import claimed  # `--help` need not wait for Pydantic.

    if language is not None and language not in languages():
        raise InputError(f"There is no starter for {language}. {suggest(language, languages())}")
    # Cargo, Go and CMake all accept such a name for a project, and no library is likely to have it.
    name = "-".join(["ctexp", *re.findall("[a-z0-9]+", folder.resolve().name.lower()), "adapter"])
    starter = _STARTERS / (language or _DEFAULT)
    files = sorted(file.relative_to(starter) for file in starter.rglob("*") if file.is_file())
    with claimed(folder):
        if any(folder.iterdir()):
            raise InputError(f"{folder} already exists and is not empty. Choose another folder.")
        for file in files:
            text = (starter / file).read_bytes().replace(_NAME, name.encode())
            write_atomically(folder / file, text)
    return files
