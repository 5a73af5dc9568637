"""Unpacks a bundle, and points its options and manifests at the new place."""

import hashlib
import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ctexp.harness import manifest
from ctexp.harness.errors import InputError
from ctexp.harness.files import require_few_values
from ctexp.harness.loading import load_results
from ctexp.harness.manifest import Implementation
from ctexp.harness.options import Choices, Options
from ctexp.harness.record import validating
from ctexp.harness.results import Results
from ctexp.scripts.bundling import archive
from ctexp.scripts.bundling.archive import Member
from ctexp.scripts.bundling.contents import BUILT_INS, FILES, FORMAT, INDEX, RUN, Index
from ctexp.scripts.running import catalogue

_PROJECT_FILE = re.compile(rf"{FILES}/.*(\.toml|/go\.mod|/CMakeLists\.txt|/Makefile)")
# Options of compilers and build tools that only read the path which they name.
_READS = re.compile(
    r"-[IL]|-i(system|quote|nclude|dirafter)|--sysroot|-rpath|-DCMAKE_\w+_(COMPILER|PATH)\b"
    r"|(CC|CXX)="
)
_SEARCH_VARIABLE = re.compile(r"\w*PATH|LD_PRELOAD|CC|CXX")


def _index(file: Path, members: Mapping[str, Member]) -> Index:
    if INDEX not in members:
        raise InputError(f"{file} is not a bundle: it has no {INDEX}.")
    text = members[INDEX].data.decode(errors="replace")
    require_few_values(f"The {INDEX} of {file}", text, 4 * archive.MAX_FILES)
    with validating(f"{file} has a malformed {INDEX}"):
        index = Index.model_validate_json(text)
    if index.format > FORMAT:
        raise InputError(f"{file} has format {index.format}, newer than {FORMAT}: upgrade ctexp.")
    found = {n: hashlib.sha256(each.data).hexdigest() for n, each in members.items() if n != INDEX}
    if odd := sorted(found.items() ^ index.sha256.items()):
        raise InputError(f"{file} was altered: {odd[0][0]} does not match its {INDEX}.")
    return index


def _relocated(members: Mapping[str, Member], index: Index, folder: Path) -> dict[str, Member]:
    """Returns the members, with absolute paths in manifests and project files moved to `folder`."""
    below = (PurePosixPath(name).parts for name in members if name.startswith(f"{FILES}/"))
    tops = {
        str(PurePosixPath(index.origin, parts[1])): folder / FILES / parts[1] for parts in below
    }
    old = b"|".join(re.escape(os.fsencode(top)) for top in tops)
    pattern = re.compile(rb"""([\s"'=,:@(](?:-[A-Za-z]+)?)(%s)(?=[\s"',:)/])""" % old)

    def new(match: re.Match[bytes]) -> bytes:
        quoted = json.dumps(str(tops[os.fsdecode(match[2])]), ensure_ascii=False)
        return match[1] + os.fsencode(quoted[1:-1])

    return {
        name: each._replace(data=pattern.sub(new, each.data))
        if _PROJECT_FILE.fullmatch(name)
        else each
        for name, each in members.items()
    }


def _named_paths(words: Sequence[str]) -> Iterator[str]:
    """Yields each path that a tool might write to, as in `-o x`, `-MFx` and `-Wl,-Map=x`."""
    previous = ""
    for piece in (piece for word in words for piece in word.split(",")):
        if not (_READS.match(piece) or (_READS.fullmatch(previous) and piece[:1] != "-")):
            yield from (re.sub(r"^(@|-[\w-]*)", "", part) for part in piece.split("="))
        previous = previous if piece in ("-Xlinker", "-Wl") else piece


def _require_confined(impl: Implementation, folder: Path) -> None:
    given = impl.manifest
    words = [flag for flag in given.cflags if not flag.startswith("-D")]
    words += [value for name, value in given.env.items() if not _SEARCH_VARIABLE.fullmatch(name)]
    if table := given.build:
        words += [*(table.command or ())[1:], *table.options, table.output or ""]
    for name in (*_named_paths(words), *(given.sources or ())):
        place = os.path.normpath(impl.folder / name)
        if place != os.devnull and not Path(place).is_relative_to(folder):
            raise InputError(f"The manifest of {impl.name} names {name}, outside the bundle.")


@dataclass(frozen=True)
class Opened:
    folder: Path
    index: Index
    results: Results

    def _place(self, path: str) -> str:
        if (member := self.index.member(path)) is None:
            raise InputError(f"The bundle's options name {path}, which is outside it.")
        return str(self.folder / member)

    def _implementation(self, argument: str) -> str:
        """Returns the argument that names the same implementation on this machine.

        A built-in comes from this ctexp if it has one of that name, and otherwise from the bundle.
        """
        if "/" in argument or argument.startswith("."):
            path = Path(self._place(argument))
            impls = manifest.load(path) if path.exists() else []
        elif argument in catalogue.built_in():
            return argument
        else:
            copies = filter(Path.is_dir, (self.folder / BUILT_INS).glob("*"))
            loaded = (impl for copy in copies for impl in manifest.load(copy))
            impls = [impl for impl in loaded if impl.name == argument]
            path = impls[0].path if impls else self.folder / BUILT_INS / argument
        for impl in impls:
            _require_confined(impl, self.folder)
        return str(path)

    def options(self) -> Options | None:
        """Returns the run's options, with their paths moved into the unpacked bundle.

        Raises InputError if an option or a manifest leads out of the bundle.
        """
        if (chosen := self.results.run.options) is None:
            return None
        changes = {
            "impls": list(map(self._implementation, chosen.impls)),
            "reference": chosen.reference and self._implementation(chosen.reference),
            "vectors": list(map(self._place, chosen.vectors)),
            "baseline": chosen.baseline and self._place(chosen.baseline),
        }
        known = chosen.model_dump(include={*Choices.model_fields} - {"tuning"})
        options = Options.read(**known | changes, seed=self.results.run.seed)
        return options.but(tuning=chosen.tuning)


def open_bundle(file: Path, out: Path) -> Opened:
    """Unpacks the bundle into `out`/bundle, and runs nothing."""
    members, folder = archive.read(file), out.resolve() / "bundle"
    index = _index(file, members)
    archive.unpack(_relocated(members, index, folder), folder)
    return Opened(folder, index, load_results(folder / RUN))


def refusal(file: Path) -> str | None:
    """Returns why `ctexp reproduce` would refuse the bundle, or None, so its author can be told."""
    with tempfile.TemporaryDirectory() as scratch:
        try:
            open_bundle(file, Path(scratch)).options()
        except InputError as error:
            return str(error)
    return None
