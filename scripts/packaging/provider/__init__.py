"""Builds the OpenSSL provider `ctexp` around an implementation."""

import os
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from ctexp.harness import cross, plugins
from ctexp.harness.files import ROOT
from ctexp.harness.toolchain import BuildFailed, Compiler, generate

FOLDER = Path(__file__).resolve().parent

_CRT = ROOT / "harness" / "rsa"
_OWN = ("provider.c", "hook.c", "host.c", "signer.c", "ladder.c")
_ARITHMETIC = ("mont.c", "limbs.c", "amm_portable.c", "amm_umulh.c", "gen_adx.py", "gen_umulh.py")
_PACKAGES = {"openssl": "libssl-dev", "valgrind": "valgrind"}  # by the folder of their headers

# Lazy binding would save registers that hold secrets on the stack. Keys may outlive the provider's
# last use, so it is never unloaded.
_LINK_FLAGS = [
    "-shared",
    "-Wl,-z,defs,-z,now,-z,relro,-z,noexecstack,-z,nodelete,-Bsymbolic,--exclude-libs,ALL",
]


def _sources(compiler: Compiler) -> list[Path]:
    library = plugins.library()
    choice = FOLDER / compiler.machine.name / "amm.c"
    shared = [library / name for name in _ARITHMETIC]
    return [
        *(FOLDER / name for name in _OWN),
        _CRT / "crt.c",
        choice if choice.exists() else library / "amm.c",
        *(generate(file, library) if file.suffix == ".py" else file for file in shared),
    ]


def _flags(compiler: Compiler) -> list[str]:
    scalar_kernel = next(iter(compiler.machine.kernels))
    folders = (ROOT / "harness" / "include", plugins.library().parent, _CRT)
    return [
        *("-O2", "-gdwarf-4", "-fPIC", "-fvisibility=hidden", "-D_GNU_SOURCE"),
        f"-DCTEXP_KERNEL_{scalar_kernel.upper()}=1",
        *(f"-I{folder}" for folder in folders),
    ]


def _definitions(description: str, unsafe: bool) -> str:
    """Returns C code that defines the texts which `openssl list -providers` shows."""
    mark = " (UNSAFE: for experiments only)" if unsafe else ""
    texts = {
        "name": f"ctexp RSA signatures{mark}",
        "version": metadata.version("ctexp"),
        "build": description + mark,
    }
    escaped = {k: "".join(f"\\{byte:03o}" for byte in os.fsencode(v)) for k, v in texts.items()}
    return "".join(f'const char provider_{name}[] = "{text}";\n' for name, text in escaped.items())


def build_provider(
    archive: Path, compiler: Compiler, description: str, unsafe: bool, flags: Sequence[str] = ()
) -> Path:
    """Returns the path of ctexp.so. `archive` is any file that defines ctexp_implementation.

    The provider needs OpenSSL's headers, of any version from 3.0, but is not linked with libcrypto.
    """
    own_flags = [*_flags(compiler), *flags]
    try:
        objects = [compiler.compile(source, own_flags) for source in _sources(compiler)]
    except BuildFailed as failure:
        header = failure.missing_header or ""
        if package := _PACKAGES.get(header.partition("/")[0]):
            raise cross.not_installed(compiler.machine, f"The header {header}", package) from None
        raise
    texts = compiler.compile_text("texts.c", _definitions(description, unsafe), own_flags)
    inputs = [*(each.path for each in (*objects, texts)), archive]
    return compiler.link("ctexp.so", [*_LINK_FLAGS, *flags, *inputs, "-lm", "-ldl", "-pthread"])
