"""Lists the differences in host and software between two runs with the same options."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from ctexp.harness import cache, libraries
from ctexp.harness.frames import is_built_in
from ctexp.harness.machine.x86_64 import X86_64
from ctexp.harness.results import BuildInfo, Host, Results


def of_hosts(old: Host, new: Host) -> Iterator[str]:
    facts = {
        "The CPU": (old.cpu, new.cpu),
        "The number of cores": (old.cores, new.cores),
        "The timer": (old.timer or X86_64.timer, new.timer or X86_64.timer),
        "The system": (old.system, new.system),
    }
    for tool in sorted({*old.tools, *new.tools}):
        facts[tool] = old.tools.get(tool, "missing"), new.tools.get(tool, "missing")
    yield from (
        f"{what} is {now}, was {then}." for what, (then, now) in facts.items() if then != now
    )
    for verb, one, other in (("lacks", old, new), ("also has", new, old)):
        if only := [feature for feature in one.features if feature not in other.features]:
            yield f"This CPU {verb} {', '.join(only)}."


def _without_own_parts(then: BuildInfo, now: BuildInfo) -> list[BuildInfo]:
    """Returns both builds without the libraries that the project built from its own sources.

    Those differ whenever they are built in another folder, so comparing them says nothing.
    """
    own = {it.label for it in now.libraries or () if Path(it.path).is_relative_to(cache.folder())}
    kept = ([it for it in info.libraries or () if it.label not in own] for info in (then, now))
    return [info.model_copy(update={"libraries": next(kept)}) for info in (then, now)]


def _of_builds(old: Results, new: Results) -> Iterator[str]:
    repeated = {cell.coordinates: cell.build for cell in new.cells}
    changed: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for cell in old.cells:
        then, now = cell.build, repeated.get(cell.coordinates)
        if then and then.sha256 and now and now.sha256:
            texts = libraries.differences(*_without_own_parts(then, now))
            if then.kernel != now.kernel:
                texts.append(f"the kernel is {now.kernel}, not {then.kernel}")
            for text in texts:
                changed[text][cell.impl] = None
    yield from (f"For {', '.join(impls)}, {text}." for text, impls in changed.items())


def of_software(old: Results, new: Results, bundle: Path) -> Iterator[str]:
    if old.run.version != new.run.version:
        yield f"ctexp is {new.run.version}, was {old.run.version}."
    yield from _of_builds(old, new)
    both = ((name, info, new.impls[name]) for name, info in old.impls.items() if name in new.impls)
    # Only built-ins are compared. The digest of a user's sources also covers headers that were
    # never read, and so are not in the bundle.
    built_in = (each for each in both if is_built_in(each[1].source or ""))
    if names := [name for name, then, now in built_in if then.sources_sha256 != now.sources_sha256]:
        yield f"This ctexp has other sources for {', '.join(names)}."
    for name in new.run.inputs.files if new.run.inputs else ():
        if not Path(name).is_relative_to(bundle):
            yield f"This run read {name}, from outside the bundle."
