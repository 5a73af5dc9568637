"""How to compile and run code for an architecture, whether it is the host's or a foreign one."""

import contextlib
import re
import shlex
import shutil
from pathlib import Path

from ctexp.harness import elf, host, sysroot
from ctexp.harness.errors import InputError, NotInstalled, Unavailable
from ctexp.harness.machine import MACHINE
from ctexp.harness.machine.architecture import Architecture

SLOWDOWN = 10  # Time limits are multiplied by this under qemu-user.


def is_foreign(machine: Architecture) -> bool:
    return machine is not MACHINE


def root(machine: Architecture) -> Path:
    """Returns the folder that this architecture's programs see as /.

    For a foreign architecture, the first call downloads it.
    """
    if not is_foreign(machine):
        return Path("/")
    _qemu(machine)  # Nothing is downloaded that could not run.
    return sysroot.require(machine)


def on_host(machine: Architecture, path: Path) -> Path:
    """Returns the file that its programs get for a path: the root's, or else the host's."""
    inside = root(machine) / path.relative_to("/")
    return inside if inside.exists() else path


def _is_static(program: str) -> bool:
    try:
        return elf.read(Path(program)).is_static
    except (OSError, InputError):
        return False


def static_qemu(machine: Architecture) -> str | None:
    """Returns the path of a statically linked qemu-user, if one is installed.

    A program without -static in its name may be linked either way.
    """
    if suffixed := shutil.which(f"qemu-{machine.name}-static"):
        return suffixed
    plain = shutil.which(f"qemu-{machine.name}")
    return plain if plain and _is_static(plain) else None


def _qemu_package() -> str:
    """Returns the package that has a static qemu-user.

    From Debian 13 and Ubuntu 25.04 on that is qemu-user, and later releases have no other.
    """
    return "qemu-user-static" if host.release_is(r"1[0-2]|2[0-4]\.[0-9]+") else "qemu-user"


def _qemu(machine: Architecture) -> str:
    """Returns qemu-user, which must be static so that LD_PRELOAD and the like do not affect it."""
    if not machine.emulated_cpus:
        raise Unavailable(f"Code for {machine.title} is examined only on an {machine.title} host.")
    if (qemu := static_qemu(machine)) is None:
        raise NotInstalled(f"A static qemu-{machine.name}", _qemu_package())
    return host.require_tool(qemu)


def emulator(machine: Architecture, target: str | None = None) -> list[str]:
    """Returns the words to put before a command for this architecture. The host's needs none."""
    if not is_foreign(machine):
        return []
    qemu, cpus = _qemu(machine), machine.emulated_cpus
    return [qemu, "-L", str(root(machine)), "-cpu", cpus[target or next(iter(cpus))]]


def missing_packages(machine: Architecture) -> list[str]:
    """Returns the packages that the host still needs to build and run code for `machine`."""
    gcc = f"gcc-{machine.triplet} libc6-dev-{machine.debian_name}-cross"
    tools = {f"{machine.triplet}-gcc": gcc}
    tools |= {} if sysroot.is_installed(machine) else {"mmdebstrap": "mmdebstrap"}
    missing = [package for tool, package in tools.items() if not shutil.which(tool)]
    return missing if static_qemu(machine) else [_qemu_package(), *missing]


def emulator_version(machine: Architecture) -> dict[str, str]:
    """Returns qemu's entry for `Host.tools`, or nothing if it is not installed."""
    try:
        return {f"qemu-{machine.name}": host.tool_version(_qemu(machine))}
    except Unavailable:
        return {}


def compiler(machine: Architecture, name: str) -> list[str]:
    """Returns the command that compiles for `machine` in place of gcc-12, g++, clang and so on."""
    if not is_foreign(machine):
        return [host.require_tool(name)]
    _qemu(machine)
    gcc = _gcc(machine, "gcc")  # Clang takes its libgcc and its linker.
    if "clang" in host.tool_version(name):
        command = [host.require_tool(name), f"--target={machine.triplet}"]
        command += [f"--gcc-toolchain={Path(gcc).parents[1]}"]
    elif machine.triplet in Path(name).name:
        command = [host.require_tool(name)]
    else:
        command = [_gcc(machine, name)]
    return [*command, f"--sysroot={root(machine)}"]


def _gcc(machine: Architecture, name: str) -> str:
    """Returns the cross compiler that corresponds to the host's gcc of that name.

    If the name is a path, the cross compiler must be in the same folder. The system's would be a
    different compiler from the one that the user chose.
    """
    plain = re.sub(r"^cc$", "gcc", Path(name).name)
    twin = f"{machine.triplet}-{plain}"
    if "/" not in name:
        return host.require_tool(twin, f"{plain}-{machine.triplet}")
    beside = Path(name).absolute().with_name(twin)
    if not shutil.which(beside):
        raise NotInstalled(str(beside), None)
    return str(beside)


def pkg_config_variables(machine: Architecture) -> dict[str, str]:
    """Returns variables that make pkg-config find the foreign root's libraries, not the host's."""
    if not is_foreign(machine):
        return {}
    folders = (root(machine) / f"usr/{at}/pkgconfig" for at in (f"lib/{machine.triplet}", "share"))
    return {"PKG_CONFIG_LIBDIR": ":".join(map(str, folders)), "PKG_CONFIG_PATH": ""}


def build_variables(machine: Architecture, cc: str) -> dict[str, str]:
    """Returns the usual variables, such as CC, that make a project's own build cross-compile."""
    if not is_foreign(machine):
        return {}
    variables = {"CC": shlex.join(compiler(machine, cc)), "AR": host.binutil("ar", machine)}
    cxx = re.sub(r"clang(?=[^/]*$)", "clang++", re.sub(r"g?cc(?=[^/]*$)", "g++", cc))
    with contextlib.suppress(NotInstalled):
        variables["CXX"] = shlex.join(compiler(machine, cxx))
    variables |= {"CROSS_COMPILE": f"{machine.triplet}-", "GOARCH": machine.debian_name}
    variables["PKG_CONFIG_SYSROOT_DIR"] = str(root(machine))
    return variables | pkg_config_variables(machine)


def not_installed(machine: Architecture, what: str, package: str | None) -> NotInstalled:
    """Returns the error for a missing library or header, with the remedy for that architecture.

    apt would install it only for the host, so a foreign one has to be added to the root.
    """
    if not is_foreign(machine):
        return NotInstalled(what, package)
    remedy = package and f"export {sysroot.MORE_PACKAGES}={package}"
    return NotInstalled(f"{what} for {machine.title}", None, remedy)
