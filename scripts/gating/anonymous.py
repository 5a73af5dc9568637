"""Removes what identifies the user from a run, before it is committed or shared."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePath
from typing import Any

from ctexp.harness import privacy
from ctexp.harness.plain import to_plain
from ctexp.harness.results import Results

# A path begins a word, or follows an option such as -I. It ends where the word does, unless the run
# is known to have a path that goes on, such as one with a space.
_BEFORE_PATH = r"""(?:^|(?<=[\s'"`=,:;(\[<@\u2018]))(-[A-Za-z]+|file://)?"""
_REST_OF_PATH = r"""[^\s'"`,:;)\]>\u2019]*"""


def key_hashes(results: Results) -> None:
    """Replaces an earlier release's plain hashes with keyed ones, which hide their values."""
    for host in (results.host, *(results.hosts or ())):
        host.id = host.id and privacy.keyed(host.id)
    for build in (cell.build for cell in results.cells):
        if build and build.environment:
            build.environment = {name: privacy.keyed(it) for name, it in build.environment.items()}


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(part)


def _with_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _with_texts(part, change) for key, part in value.items()}
    if isinstance(value, list):
        return [_with_texts(part, change) for part in value]
    return change(value) if isinstance(value, str) else value


def _short_compilers(compilers: Iterable[str]) -> dict[str, str]:
    """Maps each compiler's absolute path to its shortest ending that no other compiler has."""
    parts = {cc: PurePath(cc).parts for cc in compilers}
    short = {}
    for cc in filter(os.path.isabs, parts):
        others = [each for name, each in parts.items() if name != cc]
        count = 1
        while count < len(parts[cc]) - 1 and any(
            it[-count:] == parts[cc][-count:] for it in others
        ):
            count += 1
        short[cc] = "/".join(parts[cc][-count:])
    return short


def without_paths(results: Results, whole_run: Results) -> Results:
    """Returns a copy without absolute paths.

    A path below the current folder becomes relative, and any other is cut to its last part.
    `whole_run` is the run that `results` was cut from. Its paths show where a path with a space
    ends.
    """
    here, home = Path.cwd(), Path.home()
    compilers = _short_compilers({cell.build.cc for cell in results.cells if cell.build})
    texts = {*_texts(to_plain(whole_run)), *re.findall(r"'(.*?)'", whole_run.run.command)}
    named = {here, home, *(Path(text) for text in texts if text.startswith("/"))}
    known = {str(each) for path in named for each in (path, *path.parents)}
    odd = {path for path in known if not re.fullmatch(_REST_OF_PATH, path) and "*" not in path}
    odd = {path for path in odd if not path.startswith("//")}  # Like "*", this marks a C comment.
    odd |= {path.replace("'", "'\"'\"'") for path in odd}  # as a command quotes it
    starts = [*map(re.escape, sorted(odd, key=len, reverse=True)), r"/[\w.]"]
    pattern = re.compile(rf"{_BEFORE_PATH}((?:{'|'.join(starts)}){_REST_OF_PATH})")

    def shortened(match: re.Match[str]) -> str:
        path = Path(match[2])
        if len(path.parts) == 2 and not os.path.lexists(path):  # a division, as in `a /b`
            return match[0]
        # From a folder above the home folder, a relative path would still have the user's name.
        inside = path.is_relative_to(here) and here not in home.parents and here != here.parent
        short = path.relative_to(here) if inside else "~" if path == home else path.name
        return f"{match[1] or ''}{compilers.get(match[2], short)}"

    return Results.model_validate(
        _with_texts(to_plain(results), lambda t: pattern.sub(shortened, t) if "/" in t else t)
    )
