"""The libraries of another architecture, unpacked from the distribution's packages."""

import functools
import hashlib
import os
import platform
import shutil
from pathlib import Path

from ctexp.harness import cache, host, processes
from ctexp.harness.errors import ToolFailed, Unavailable
from ctexp.harness.machine.architecture import Architecture

PACKAGES = ("libc6-dbg", "libc6-dev", "libstdc++6", "libssl-dev", "libgmp-dev", "valgrind")
MORE_PACKAGES = "CTEXP_ROOT_PACKAGES"
OWN_ROOT = "CTEXP_ROOT"

_COMPONENTS = {"debian": "main", "ubuntu": "main,universe"}
_LAYOUT = "2"  # Raise this whenever the steps after unpacking change.
_INSTALL_SECONDS = 1800


def _packages() -> list[str]:
    return sorted({*PACKAGES, *os.environ.get(MORE_PACKAGES, "").replace(",", " ").split()})


def _release() -> tuple[str, str]:
    """Returns the host's distribution and release.

    The root must be of the same release, since the cross compiler builds against its C library.
    """
    release = platform.freedesktop_os_release()
    return release["ID"], release.get("VERSION_CODENAME", "")


def location(machine: Architecture) -> Path:
    """Returns where the root is, or would be.

    Each list of packages has a root of its own, so that an installed root never changes.
    """
    if own := os.environ.get(OWN_ROOT):
        return Path(own).resolve()
    digest = hashlib.sha256(" ".join([_LAYOUT, *_packages()]).encode()).hexdigest()[:8]
    return cache.folder().resolve() / "roots" / f"{_release()[1]}-{machine.debian_name}-{digest}"


def _has_loader(machine: Architecture, root: Path) -> bool:
    return (root / machine.loader.lstrip("/")).exists()


def is_installed(machine: Architecture) -> bool:
    return _has_loader(machine, location(machine))


def require(machine: Architecture) -> Path:
    """Returns the root, which the first call downloads. Raises Unavailable if that fails."""
    root = location(machine)
    if not is_installed(machine):
        if os.environ.get(OWN_ROOT):
            raise Unavailable(f"${OWN_ROOT} names {root}, which has no {machine.loader}.")
        with cache.exclusive(root.with_suffix(".lock")):
            if not is_installed(machine) and (failure := _install(machine, root)):
                raise Unavailable(
                    f"The {machine.title} libraries could not be installed: {failure}."
                    f" If you have them in a folder, name it in ${OWN_ROOT}."
                )
    return root


@functools.cache
def _install(machine: Architecture, root: Path) -> str | None:
    """Installs the root, and returns what went wrong, if anything.

    The answer is remembered, so that a run does not try again for each build.
    """
    system, suite = _release()
    if system not in _COMPONENTS:
        return f"ctexp can download them only on Debian or Ubuntu, and this is {system}"
    partial = root.with_suffix(".partial")
    # It only unpacks, so it runs no foreign program and needs no privilege.
    command = [host.require_tool("mmdebstrap"), "--variant=extract", "--mode=chrootless"]
    command += [f"--architectures={machine.debian_name}", "--skip=check/qemu,check/chrootless"]
    command += [f"--components={_COMPONENTS[system]}", f"--include={','.join(_packages())}"]
    for folder in (partial, root):
        shutil.rmtree(folder, ignore_errors=True)
    try:
        done = processes.run(
            [*command, suite, partial],
            merged=True,
            seconds=_INSTALL_SECONDS,
            answers=processes.ANY_EXIT,
        )
    except ToolFailed as failure:
        return str(failure)
    if done.status != 0:
        lines = done.messages.splitlines() or [""]
        cause = next((line for line in lines if line.startswith("E: ")), lines[-1])
        return f"mmdebstrap says: {cause.removeprefix('E: ').rstrip('.')}"
    _keep_links_inside(partial)
    _keep_only_symbols(machine, partial)
    if not os.path.lexists(partial / "lib"):  # Since Debian 13, no library's package has that link.
        (partial / "lib").symlink_to("usr/lib")
    if not _has_loader(machine, partial):
        return f"what mmdebstrap unpacked has no {machine.loader}"
    partial.rename(root)
    return None


def _keep_only_symbols(machine: Architecture, root: Path) -> None:
    """Strips the DWARF from the C library's debug files.

    Valgrind needs only their symbols, and reading the rest would take most of each emulated start.
    """
    files = list(root.glob("usr/lib/debug/.build-id/*/*.debug"))
    if files:
        processes.run([host.binutil("strip", machine), "--strip-debug", *files])


def _keep_links_inside(root: Path) -> None:
    """Makes absolute links, such as libm.so, relative. They would lead to the host's files."""
    for link in [path for path in root.rglob("*") if path.is_symlink()]:
        if (target := link.readlink()).is_absolute():
            link.unlink()
            link.symlink_to(os.path.relpath(root / target.relative_to("/"), link.parent))
