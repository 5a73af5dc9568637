"""`ctexp bundle`, which packs a run with the files that it read."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from ctexp.harness.build import sources_sha256
from ctexp.harness.cache import is_intact
from ctexp.harness.errors import InputError
from ctexp.harness.manifest import Implementation
from ctexp.harness.options import Choices
from ctexp.harness.projects.running import files_below
from ctexp.harness.results import Inputs, Results
from ctexp.leakage.audit.block import is_audit
from ctexp.scripts.bundling import archive
from ctexp.scripts.bundling.archive import Member
from ctexp.scripts.bundling.contents import BUILT_INS, FILES, FORMAT, INDEX, RUN, Index
from ctexp.scripts.gating.anonymous import key_hashes
from ctexp.scripts.papers.stored import stored_in
from ctexp.scripts.running import catalogue, merge, output, ownership, project_files

_BUILT_IN_FILES = ("impl.toml", "*.py", *project_files.C_SOURCES)


def _member(file: Path) -> Member:
    return Member(file.read_bytes(), bool(file.stat().st_mode & 0o100))


def _require_repeatable(run: Path, results: Results) -> None:
    if results.missing:
        raise InputError(f"{run} lacks {results.missing[0]}. Finish the run first.")
    if is_audit(results):
        raise InputError(f"{run} is an audit, and only an evaluation can be bundled.")
    if results.run.options is None and not stored_in(results):
        raise InputError(
            f"{run} does not record its options: it is a baseline, a merge of different runs, or"
            " from an earlier release. Run ctexp eval again, and bundle that."
        )
    if results.run.inputs and results.run.inputs.may_be_private:
        raise InputError(
            f"{run} is from an earlier release, which listed all files of a project, private ones"
            " too. Run ctexp eval again, and bundle that."
        )


def _origin(files: list[Path], chosen: Choices) -> Path:
    """Returns the deepest folder that contains all the files and every path in the options.

    It lies above an implementation's own folder, since the implementation is named after that.
    """
    named = [*chosen.impls, *chosen.vectors, chosen.reference, chosen.baseline]
    paths = [*files, *(Path(each) for each in named if each and Path(each).is_absolute())]
    return Path(os.path.commonpath([path.parent for path in paths] or [Path("/")]))


def _built_ins(results: Results, chosen: Choices) -> Iterator[Implementation]:
    known = catalogue.built_in()
    names = [*(chosen.impls or results.impls), chosen.reference]
    return (known[name] for name in names if name in known)


def _changed(results: Results, chosen: Choices, read: Inputs) -> Iterator[str]:
    for name, digest in read.files.items():
        if not is_intact(name, digest):
            yield name if Path(name).is_file() else f"{name} (gone)"
    for impl in _built_ins(results, chosen):
        info = results.impls.get(impl.name)
        if info and info.sources_sha256 not in (None, sources_sha256(impl)):
            yield f"the built-in {impl.name}"


def pack(run: Path, out: Path, allow_changed: bool) -> Index:
    ownership.require_replaceable(out, "a bundle", archive.is_bundle)
    results, samples = merge.load_run(run)
    _require_repeatable(run, results)
    key_hashes(results)
    chosen, read = results.run.options or Choices(), results.run.inputs or Inputs()
    files = [file for file in map(Path, read.files) if file.is_file()]
    if out.resolve() in map(Path.resolve, files):
        raise InputError(f"--out names {out}, which is an input of the run. Choose another --out.")
    if (changed := list(_changed(results, chosen, read))) and not allow_changed:
        raise InputError(
            f"Changed since the run: {', '.join(changed)}. Undo the changes, or run ctexp eval"
            " again. With --allow-changed, the bundle takes the files as they are now, and says so."
        )

    origin = _origin(files, chosen)
    places = {f"{FILES}/{file.relative_to(origin)}": file for file in files}
    for impl in _built_ins(results, chosen) if chosen.impls else ():
        present = files_below(impl.path, project_files.SIGNS_OF_RUNS)
        for file in project_files.matching(present, _BUILT_IN_FILES):
            places[f"{BUILT_INS}/{file.relative_to(impl.path.parent)}"] = file
    size = sum(file.stat().st_size for file in places.values())
    archive.require_within_limits("This run", len(places), size)
    members = {f"{RUN}/results.json": Member(output.encode(results))}
    members |= {f"{RUN}/{name}": Member(data) for name, data in sorted(samples.items())}
    members |= {name: _member(file) for name, file in places.items()}
    index = Index(
        format=FORMAT,
        origin=str(origin),
        sha256={name: hashlib.sha256(each.data).hexdigest() for name, each in members.items()},
        changed=changed,
        lacks=read.gaps,
    )
    archive.write(out, {INDEX: Member(index.model_dump_json(indent=1).encode()), **members})
    return index
