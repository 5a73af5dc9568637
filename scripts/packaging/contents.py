"""The files of a package, by their paths below its folder."""

from importlib.metadata import version

from ctexp.scripts.packaging.library import (
    ABI_HEADER,
    PACKAGE_HEADER,
    SHARED,
    UNSAFE,
    Library,
    description,
)
from ctexp.scripts.packaging.parts import objcopy
from ctexp.scripts.packaging.provider import build_provider

HEADER, PKG_CONFIG = "include/ctexp.h", "lib/pkgconfig/ctexp.pc"
LIBRARY, ARCHIVE = f"lib/{SHARED}", "lib/libctexp.a"
PROVIDER, RECORD = "lib/ossl-modules/ctexp.so", "share/ctexp/package.json"
NAMES = (HEADER, LIBRARY, ARCHIVE, PKG_CONFIG, PROVIDER, RECORD)


def _header(library: Library) -> str:
    mark = f"/* {UNSAFE}. */\n#define CTEXP_PACKAGE_UNSAFE 1\n\n" if library.is_unsafe else ""
    return f"{mark}{ABI_HEADER.read_text()}\n{PACKAGE_HEADER.read_text()}"


def _pkg_config(library: Library) -> str:
    """Returns the text of ctexp.pc.

    Users of the archive get `-z now`, because with lazy binding the loader would save registers
    that hold secrets on the stack.
    """
    return f"""\
prefix=${{pcfiledir}}/../..
libdir=${{prefix}}/lib
includedir=${{prefix}}/include
unsafe={str(library.is_unsafe).lower()}

Name: ctexp
Description: Modular exponentiation by {description(library.impl, library.is_unsafe)}
Version: {version("ctexp")}
Cflags: -I${{includedir}}
Libs: -L${{libdir}} -lctexp
Libs.private: -lm -Wl,-z,now
"""


def library_files(library: Library) -> dict[str, bytes]:
    return {
        HEADER: _header(library).encode(),
        LIBRARY: library.shared.read_bytes(),
        ARCHIVE: library.archive.read_bytes(),
        PKG_CONFIG: _pkg_config(library).encode(),
    }


def provider(library: Library) -> bytes:
    """Raises Unavailable if there is no OpenSSL for the library's architecture."""
    built = build_provider(library.archive, library.compiler, library.name, library.is_unsafe)
    return objcopy(built.name, built, library.compiler.machine, "--strip-debug").read_bytes()
