"""Turns an implementation, a compiler and a level into the shared object that engines examine."""

import dataclasses
import hashlib
import re
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from ctexp.harness import host
from ctexp.harness.cache import cached, sha256
from ctexp.harness.errors import Unavailable, WrongCpu
from ctexp.harness.files import ROOT
from ctexp.harness.manifest import BUILT_IN, Implementation
from ctexp.harness.results import BuildInfo
from ctexp.harness.toolchain import BuildFailed, Compiler, archive, generate, run_tool

LEVELS = ("O0", "O1", "O2", "O3", "Os", "Og", "Oz")
LIBRARY = BUILT_IN / "lib"

# The CPU features that each needs. Its functions have its name in theirs, as in amm_adx_mul_8.
_KERNELS = {
    "adx": {"adx", "bmi2"},
    "fma": {"avx2", "fma"},
    "ifma": {"avx512f", "avx512vl", "avx512ifma"},
}

# Valgrind 3.19 aborts on the DWARF 5 that Clang writes by default.
_COMMON_FLAGS = ["-gdwarf-4", "-fPIC", "-fvisibility=hidden"]
_INCLUDES = [f"-I{ROOT}/harness/include", f"-I{BUILT_IN}"]
_LINK_FLAGS = ["-shared", "-Wl,-z,defs,-z,now,-z,noexecstack,-Bsymbolic,--exclude-libs,ALL"]

# Debian compiles archives for executables, so they reach glibc's variables by relative addresses,
# which cannot point out of a shared object. Private stand-ins make them linkable.
_STAND_INS = """\
extern char _IO_2_1_stdin_[], _IO_2_1_stdout_[], _IO_2_1_stderr_[];
void *stdin = _IO_2_1_stdin_, *stdout = _IO_2_1_stdout_, *stderr = _IO_2_1_stderr_;
char __libc_single_threaded = 0; /* "There may be threads" is always safe. */
"""
# GCC's and Clang's words for it, and then the quoted line, which tells <library.h> from "own.h".
_MISSING_HEADER = re.compile(
    r"fatal error: '?([^\s:']+)(?:: No such file|' file not found).*\n.*<\1>"
)


def _linked_kernels(path: Path) -> str:
    symbols = run_tool([host.require_tool("nm"), "--defined-only", path], "nm")
    functions = re.findall(r" [tT] (.*)", symbols)
    words = {word for function in functions for word in function.split("_")}
    return "+".join(name for name in _KERNELS if name in words) or "portable"


def present_kernels() -> list[str]:
    return [name for name, needs in _KERNELS.items() if needs <= host.cpu_features()]


@dataclass(frozen=True, eq=False)
class Target:
    impl: Implementation
    cc: str
    opt: str | None = None  # None is -O2, unless the manifest's cflags choose
    valgrind_twin: bool = False  # has the portable lanes where this CPU would run IFMA

    @property
    def kernels(self) -> list[str]:
        """The tuned kernels that this build may use. Nothing is chosen at run time."""
        if self.impl.manifest.kernel == "portable":
            return []
        return [name for name in present_kernels() if not (self.valgrind_twin and name == "ifma")]

    @property
    def missing_features(self) -> list[str]:
        # Compilers write sse4.2 and avx512-ifma where the kernel has sse4_2 and avx512ifma.
        present = {_letters(feature) for feature in host.cpu_features()}
        return [feature for feature in self.impl.manifest.cpu if _letters(feature) not in present]

    @property
    def library_flags(self) -> list[str]:
        kernels = [f"-DCTEXP_KERNEL_{name.upper()}=1" for name in self.kernels]
        if self.valgrind_twin:
            kernels.append("-DCTEXP_VALGRIND_TWIN=1")
        return [f"-{self.opt or 'O2'}", *_COMMON_FLAGS, *kernels]

    @property
    def flags(self) -> list[str]:
        level, *rest = self.library_flags
        cflags = self.impl.manifest.cflags
        return [*rest, *cflags, level] if self.opt else [level, *rest, *cflags]

    def describe(self, path: Path | None = None, uses_library: bool = False) -> BuildInfo:
        digest = sha256(path) if path else None
        if self.impl.prebuilt:
            return BuildInfo(cc="prebuilt", flags=[], sha256=digest)
        return BuildInfo(
            cc=self.cc,
            flags=self.flags,
            sha256=digest,
            opt=[flag[1:] for flag in self.flags if flag.startswith("-O")][-1],
            cc_version=host.tool_version(self.cc) if path else None,
            kernel=_linked_kernels(path) if path and uses_library else None,
        )


@dataclass(frozen=True, eq=False)
class Build:
    target: Target
    path: Path
    info: BuildInfo

    @property
    def impl(self) -> Implementation:
        return self.target.impl


def _pkg_config(name: str, option: str) -> list[str] | None:
    if not shutil.which("pkg-config"):
        return None
    try:
        return shlex.split(run_tool(["pkg-config", option, "--", name], "pkg-config"))
    except BuildFailed:
        return None


def _missing(what: str, package: str | None) -> Unavailable:
    advice = f": sudo apt-get install {package}" if package else "."
    return Unavailable(f"{what} is missing{advice}")


def _find_libraries(target: Target, folder: Path) -> tuple[list[str], list[str]]:
    """Returns the compiler's and the linker's flags for the manifest's `libs`."""
    manifest = target.impl.manifest
    compile_flags: list[str] = []
    link_flags: list[str] = []
    for name in manifest.libs:
        compile_flags += _pkg_config(name, "--cflags") or []
        link_flags += _pkg_config(name, "--libs") or [f"-l{name.removeprefix('lib')}"]
    if link_flags:
        search = [flag for flag in manifest.cflags if flag.startswith("-L")]
        try:
            Compiler(target.cc).link("probe.so", ["-shared", *search, *link_flags], folder)
        except BuildFailed:
            raise _missing(f"The library {', '.join(manifest.libs)}", manifest.package) from None
    return compile_flags, link_flags


def _stand_ins(compiler: Compiler) -> Path:
    def make(output: Path) -> list[Path]:
        output.write_text(_STAND_INS)
        return []

    return compiler.compile(cached("stand_ins.c", _STAND_INS, make).path, _COMMON_FLAGS).path


def _library_archive(target: Target) -> Path:
    def compile_one(source: Path) -> Path:
        source = generate(source, LIBRARY) if source.suffix == ".py" else source
        return Compiler(target.cc).compile(source, target.library_flags + _INCLUDES).path

    sources = sorted([*LIBRARY.glob("*.c"), *LIBRARY.glob("gen_*.py")])
    with ThreadPoolExecutor(len(host.cores())) as pool:
        return archive("libctexp.a", list(pool.map(compile_one, sources)))


def _letters(feature: str) -> str:
    return "".join(filter(str.isalnum, feature.lower()))


def build(target: Target) -> Build:
    """Raises Unavailable if the host cannot build or run it, and InputError if it is at fault."""
    impl = target.impl
    if missing := target.missing_features:
        raise WrongCpu(f"This CPU lacks {', '.join(missing)}.")
    if impl.prebuilt:
        return Build(target, impl.path, target.describe(impl.path))

    compiler = Compiler(target.cc)
    folder = impl.path if impl.path.is_dir() else impl.path.parent
    sources = [generate(s, LIBRARY) if s.suffix == ".py" else s for s in impl.sources()]
    library_cflags, libraries = _find_libraries(target, folder)
    flags = target.flags + _INCLUDES + library_cflags
    try:
        objects = [compiler.compile(source, flags, folder) for source in sources]
    except BuildFailed as failure:
        if impl.manifest.package and (header := _MISSING_HEADER.search(str(failure))):
            raise _missing(f"The header {header[1]}", impl.manifest.package) from None
        raise
    uses_library = any(LIBRARY in file.resolve().parents for o in objects for file in o.inputs)

    arguments: list[str | Path] = [*_LINK_FLAGS, *(o.path for o in objects), *target.flags]
    if uses_library:
        arguments.append(_library_archive(target))
    runtime = ["-lstdc++"] if any(source.suffix in (".cc", ".cpp") for source in sources) else []

    def link(linked: list[str]) -> Build:
        path = compiler.link(f"{impl.path.stem}.so", [*arguments, *linked, *runtime, "-lm"], folder)
        return Build(target, path, target.describe(path, uses_library))

    if impl.manifest.static:
        try:
            stand_ins = str(_stand_ins(compiler))
            return link([stand_ins, "-Wl,-Bstatic", *libraries, "-Wl,-Bdynamic"])
        except BuildFailed:
            pass  # There is no archive, or it is not position-independent.
    return link(libraries)


def sources_sha256(impl: Implementation) -> str:
    """Covers its sources, the headers beside them, and the shared arithmetic."""
    files = [impl.path]
    if not impl.prebuilt:
        sources = impl.sources()
        headers = {header for source in sources for header in source.parent.glob("*.h")}
        shared = [file for pattern in ("*.[ch]", "*.py") for file in LIBRARY.rglob(pattern)]
        files = [*sources, *filter(Path.is_file, headers), *shared]
    return hashlib.sha256("".join(sorted(map(sha256, files))).encode()).hexdigest()


def for_valgrind(native: Build) -> Build:
    """The same build, unless it has AVX-512 code from a kernel that can be left out."""
    if "ifma" not in (native.info.kernel or "").split("+"):
        return native
    return build(dataclasses.replace(native.target, valgrind_twin=True))
