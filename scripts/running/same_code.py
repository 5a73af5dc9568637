"""Whether the runs that are to be merged examined the same code.

Their binaries' hashes cannot tell, since a binary holds the name of its folder.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path

from ctexp.harness.assessment.evidence import ANSWERED, is_same_binary
from ctexp.harness.errors import InputError
from ctexp.harness.libraries import is_runtime
from ctexp.harness.results import BuildInfo, Cell, Host, ImplInfo, Library, Results
from ctexp.harness.roles import Role

_NAME_ONE_CPU = ". Their CPUs differ too, so use machines of one kind, or name one --target"


def _changed_sources(name: str, one: ImplInfo, other: ImplInfo) -> Iterator[str]:
    """Yields a message for each source that differs between two shards.

    A file that only one shard read is no difference, since it may be for a build that only that
    shard made.
    """
    ours, theirs = one.files or {}, other.files or {}
    for file in sorted(ours.keys() & theirs.keys()):
        if {*ours[file]} - {*theirs[file]} and {*theirs[file]} - {*ours[file]}:
            yield f"The sources of {name} differ between these shards, in {file}"
    if one.sources_sha256 != other.sources_sha256:
        yield f"The sources of {name} differ between these shards"


def _own_libraries(build: BuildInfo) -> list[Library]:
    return [each for each in build.libraries or () if not is_runtime(Path(each.path))]


def _changed_versions(shards: Sequence[Results]) -> Iterator[str]:
    versions: dict[object, str | None] = {}
    for cell in (cell for shard in shards for cell in shard.cells):
        for library in _own_libraries(cell.build) if cell.build else ():
            known = versions.setdefault(
                (cell.impl, cell.architecture, library.name), library.version
            )
            if known != library.version:
                yield (
                    f"{cell.impl} ran {library.name} {known} in one shard, and {library.version} in"
                    " another"
                )


def _place_of(shard: Results, impl: str) -> object:
    """Returns a value that differs between checkouts in different folders.

    The source's path is relative, so it takes the absolute paths in the options too.
    """
    named = shard.run.options.impls if shard.run.options else ()
    return shard.impls.get(impl, ImplInfo()).source, *named


def _changed_binaries(shards: Sequence[Results]) -> Iterator[str]:
    """Yields a message for each build that the shards made differently, or whose code differs.

    Comparing the code also shows a change to files that no tool lists, such as the inputs of a
    build command.
    """
    known: dict[object, tuple[object, Host]] = {}
    for shard, cell in ((each, cell) for each in shards for cell in each.cells):
        if not ((build := cell.build) and build.sha256):
            continue
        host, folder = shard.host_of(cell), _place_of(shard, cell.impl)
        parts: dict[str, object] = {
            "its compiler's version": build.cc_version,
            "its choice of kernels": build.kernel,
            "its tuning": build.tuning,
        }
        shared = {
            "the set of files that it reads": build.read_sha256,
            "its code": build.portable_sha256,
        }
        digests = {each.path: each.sha256 for each in _own_libraries(build)}
        # Each value must be the same in all cells of the build that have the same `among`.
        for among, values in (
            ((cell.evidence,), parts),
            ((), {part: value for part, value in shared.items() if value}),
            ((cell.evidence, folder), {"its code": build.code_sha256} | digests),
        ):
            for part, value in values.items():
                key = cell.coordinates.build, among, part
                first, its_host = known.setdefault(key, (value, host))
                if first != value:
                    text = f"These shards examined different binaries of {cell.impl}"
                    cure = "" if its_host.features == host.features else _NAME_ONE_CPU
                    yield f"{text}, as {part} differs{cure}"


def require_same_code(shards: Sequence[Results]) -> None:
    changes = [
        text
        for one, other in combinations(shards, 2)
        for name in sorted(one.impls.keys() & other.impls.keys())
        for text in _changed_sources(name, one.impls[name], other.impls[name])
    ]
    for text in (*changes, *_changed_versions(shards), *_changed_binaries(shards)):
        raise InputError(f"{text}. Run all the shards again.")


def _is_rebuild(one: Results, cell: Cell, other: Results, twin: Cell) -> bool:
    """Says whether the two builds are known to differ only in where they were made."""
    ours, theirs = (run.impls.get(cell.impl, ImplInfo()) for run in (one, other))
    if not (cell.build and twin.build and ours.files and theirs.files):
        return False
    code = [
        (build.code_sha256, build.cc_version, [it.sha256 for it in _own_libraries(build)])
        for build in (cell.build, twin.build)
    ]
    return code[0] == code[1] and not any(_changed_sources(cell.impl, ours, theirs))


def _of_replaced_binaries(runs: Sequence[Results]) -> Iterator[Cell]:
    """Yields the answers on a secret whose build gave another binary in its last run."""
    direct = [
        (run, cell)
        for run in runs
        for cell in run.cells
        if cell.build and cell.build.sha256 and not cell.evidence
    ]
    latest = {(cell.coordinates.build, cell.variant): (run, cell) for run, cell in direct}
    for run, cell in direct:
        last, twin = latest[cell.coordinates.build, cell.variant]
        is_one_run = run is last or (run.run.shards and last.run.shards)
        if is_one_run or not cell.secret or cell.verdict not in ANSWERED:
            continue
        if not (is_same_binary(cell.build, twin.build) or _is_rebuild(run, cell, last, twin)):
            yield cell


def _of_edited_sources(runs: Sequence[Results]) -> Iterator[Cell]:
    """Yields the answers, except speeds, whose build's last run had other sources and no binary.

    That happens if the edited code needs a library or a CPU feature that the host lacks.
    """
    cells = [(run, cell) for run in runs for cell in run.cells if cell.build and not cell.evidence]
    last_run = {cell.coordinates.build: run for run, cell in cells}
    built = {(id(run), c.coordinates.build) for run, c in cells if c.build and c.build.sha256}
    for run, cell in cells:
        last = last_run[build := cell.coordinates.build]
        if (id(last), build) in built or cell.verdict not in ANSWERED or cell.role is Role.SPEED:
            continue
        then, now = (each.impls.get(cell.impl, ImplInfo()).sources_sha256 for each in (run, last))
        if then and now and then != now:
            yield cell


def about_other_code(runs: Sequence[Results]) -> list[Cell]:
    """Returns the answers that are about other code than a later run had for the same build."""
    return [*_of_replaced_binaries(runs), *_of_edited_sources(runs)]
