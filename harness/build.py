"""Turns an implementation, a compiler and a level into the shared object that engines examine."""

import contextlib
import dataclasses
import functools
import hashlib
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from weakref import WeakKeyDictionary

from ctexp.harness import cross, elf, host, libraries, linking, plugins
from ctexp.harness.cache import Input, Product, cached, inputs_of, sha256
from ctexp.harness.errors import InputError, Unavailable, WrongCpu
from ctexp.harness.files import ROOT
from ctexp.harness.machine import ARCHITECTURES, MACHINE, TARGETS
from ctexp.harness.machine.architecture import Architecture
from ctexp.harness.manifest import Implementation, marked_builder
from ctexp.harness.projects import making
from ctexp.harness.projects.running import own_files
from ctexp.harness.results import BuildInfo
from ctexp.harness.terms import NATIVE
from ctexp.harness.toolchain import BuildFailed, Compiler, archive, generate
from ctexp.harness.tuning import Picks, definitions
from ctexp.harness.workers import all_cores

LEVELS = ("O0", "O1", "O2", "O3", "Os", "Og", "Oz")

# Valgrind 3.19 aborts on the DWARF 5 that Clang writes by default.
_COMMON_FLAGS = ["-gdwarf-4", "-fPIC", "-fvisibility=hidden"]
LINK_FLAGS = ["-shared", "-Wl,-z,defs,-z,now,-z,noexecstack,-Bsymbolic,--exclude-libs,ALL"]
_IMPLIED_ARCHIVES = ("libctexp.", "libgcc", "libc_nonshared.", "libclang_rt.")
_EMPTY_ARCHIVE_BYTES = 8  # glibc keeps some, such as libdl.a
_OWN_FRAMES = "ctexp_own_frames"
# Added to each frame's size. A compiler's report may leave out the red zone, the return address or
# the realignment.
_FRAME_SLACK = 256

# Debian compiles archives for executables, so they reach glibc's variables by relative addresses,
# which cannot point out of a shared object. Private stand-ins make them linkable.
_STAND_INS = """\
extern char _IO_2_1_stdin_[], _IO_2_1_stdout_[], _IO_2_1_stderr_[];
void *stdin = _IO_2_1_stdin_, *stdout = _IO_2_1_stdout_, *stderr = _IO_2_1_stderr_;
char __libc_single_threaded = 0; /* "There may be threads" is always safe. */
"""


def _includes() -> list[str]:
    return [f"-I{ROOT}/harness/include", f"-I{plugins.library().parent}"]


def _linked_kernels(path: Path, machine: Architecture) -> str:
    """Returns the kernels that are linked into the file, such as "adx+fma".

    A kernel's name is part of the names of its functions, as in amm_adx_mul_8.
    """
    words = {w for each in elf.read(path).symbols if each.is_code for w in each.name.split("_")}
    return "+".join(name for name in machine.kernels if name in words) or "portable"


def present_kernels() -> list[str]:
    return MACHINE.kernels_for(host.cpu_features())


@dataclass(frozen=True, eq=False)
class Target:
    impl: Implementation
    cc: str
    opt: str | None = None  # None is -O2, unless the manifest's cflags choose
    valgrind_twin: bool = False  # leaves out the kernels that Valgrind cannot run
    cpu: str = NATIVE  # or one of TARGETS

    @property
    def machine(self) -> Architecture:
        return TARGETS.get(self.cpu, MACHINE)

    @property
    def is_foreign(self) -> bool:
        """Whether it is cross-compiled, and runs under qemu-user."""
        return cross.is_foreign(self.machine)

    @property
    def compiler(self) -> Compiler:
        return Compiler(self.cc, self.machine)

    @property
    def features(self) -> frozenset[str]:
        if self.cpu == NATIVE:
            return host.cpu_features()
        return self.machine.base_features | self.machine.targets[self.cpu]

    @property
    def kernels(self) -> list[str]:
        """The tuned kernels that this build may use. Nothing is chosen at run time."""
        if self.impl.manifest.kernel == "portable":
            return []
        left_out = self.machine.valgrind.lacks_kernels if self.valgrind_twin else ()
        return [name for name in self.machine.kernels_for(self.features) if name not in left_out]

    @property
    def missing_features(self) -> list[str]:
        # Compilers write sse4.2 and avx512-ifma where the kernel has sse4_2 and avx512ifma.
        present = {_letters(feature) for feature in self.features}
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
        if self.cpu != NATIVE:
            own = self.machine.target_flags(self.features)
            native = dict.fromkeys(self.machine.native_flags, own)
            cflags = [each for flag in cflags for each in native.get(flag, [flag])]
        return [*rest, *cflags, level] if self.opt else [level, *rest, *cflags]

    @property
    def picks(self) -> Picks:
        """The choices of `ctexp tune`.

        They were timed on this CPU, so only native builds get them.
        """
        return self.impl.picks if self.cpu == NATIVE else {}

    def describe(self, path: Path | None = None, uses_library: bool = False) -> BuildInfo:
        info = functools.partial(
            BuildInfo,
            sha256=sha256(path) if path else None,
            target=None if self.cpu == NATIVE else self.cpu,
            architecture=self.machine.stored_name,
        )
        if self.impl.prebuilt:
            return info(cc="prebuilt", flags=[])
        if builder := self.impl.builder:
            cc = self.cc if builder.takes_cc else builder.name
            opt = self.opt if builder.takes_opt else None
            return info(cc=cc, flags=[], opt=opt)
        return info(
            cc=self.cc,
            flags=[*self.flags, *definitions(self.picks)],
            tuning=self.picks or None,
            opt=[flag[1:] for flag in self.flags if flag.startswith("-O")][-1],
            cc_version=self.compiler.version if path else None,
            kernel=_linked_kernels(path, self.machine) if path and uses_library else None,
        )


@dataclass(frozen=True, eq=False)
class Build:
    target: Target
    path: Path
    info: BuildInfo
    objects: tuple[Path, ...] = ()  # compiled from the implementation's own sources
    opened: set[Path] = field(default_factory=set)  # the libraries that its processes had mapped
    read: tuple[Path, ...] = ()  # the files that the compiler and the linker report to have read

    @property
    def impl(self) -> Implementation:
        return self.target.impl

    @property
    def machine(self) -> Architecture:
        return self.target.machine


def _library_archive(target: Target) -> Path:
    library, compiler = plugins.library(), target.compiler
    flags = target.library_flags + _includes()
    sources = sorted([*library.glob("*.c"), *library.glob("gen_*.py")])

    def compile_one(source: Path) -> Product:
        source = generate(source, library) if source.suffix == ".py" else source
        return compiler.compile(source, flags, library)

    def make(output: Path) -> list[Input]:
        with all_cores() as pool:
            objects = list(pool.map(compile_one, sources))
        paths = [each.path for each in objects]
        shutil.copyfile(archive(output.name, paths, target.machine), output)
        return [*inputs_of(objects), *library.rglob("*.py")]

    recipe = compiler.setup(flags, library).identity(), flags, sources
    return cached("libctexp.a", recipe, make).path


def _own_frames(target: Target, compiled: list[tuple[Path, list[str]]]) -> Product:
    """Returns an object file that defines `ctexp_own_frames` (see ctexp_erase.h).

    `compiled` has each source with its flags.
    """
    compiler, folder = target.compiler, target.impl.folder
    in_c = [(source, flags) for source, flags in compiled if source.suffix.lower() != ".s"]
    frames = [size for each in in_c for size in compiler.frame_bytes(*each, folder)]
    total = sum(size + _FRAME_SLACK for size in frames)
    text = f"const __SIZE_TYPE__ {_OWN_FRAMES} = {total};\n"
    return compiler.compile_text("own_frames.c", text, _COMMON_FLAGS)


def _require_features(target: Target) -> None:
    known = target.machine.known_features | (
        frozenset() if target.is_foreign else host.cpu_features()
    )
    for feature in target.missing_features:
        if _letters(feature) not in map(_letters, known):
            for other in ARCHITECTURES.values():
                if _letters(feature) in map(_letters, other.known_features):
                    raise WrongCpu(f"It is for {other.title} only: it needs {feature}.")
            hint = "".join(f" Did you mean {n}?" for n in get_close_matches(feature, known, n=1))
            raise Unavailable(
                f"This CPU lacks {feature}, and ctexp knows no CPU flag of that name."
                f" Check `cpu` in the manifest.{hint}"
            )
    if missing := target.missing_features:
        cpu = "This CPU" if target.cpu == NATIVE else f"The target {target.cpu}"
        raise WrongCpu(f"{cpu} lacks {', '.join(missing)}.")


def _letters(feature: str) -> str:
    return "".join(filter(str.isalnum, feature.lower()))


def _archives(inputs: Iterable[Path]) -> list[Path]:
    """Returns the archives among the inputs, except ctexp's and those that every link has."""
    files = (f for f in inputs if f.suffix == ".a" and f.stat().st_size > _EMPTY_ARCHIVE_BYTES)
    return [file for file in files if not file.name.startswith(_IMPLIED_ARCHIVES)]


def _code_sha256(path: Path) -> str | None:
    """Returns a hash of the instructions alone, which dates and debug information do not change.

    It is None for a damaged file, which the driver will refuse later.
    """
    with contextlib.suppress(InputError):
        return hashlib.sha256(elf.read(path).code()).hexdigest()
    return None


def _as_it_runs(info: BuildInfo, path: Path, target: Target, archives: list[Path]) -> BuildInfo:
    if (found := elf.machine_of(path)) and found is not target.machine:
        raise Unavailable(f"{path.name} is built for {found.title}, not {target.machine.title}.")
    env, builder = target.impl.manifest.env, target.impl.builder
    # The code from Cargo and Go may depend on the paths of the cache and of their downloads.
    has_own_compiler = builder and builder.marker and not builder.takes_cc
    info.code_sha256 = None if has_own_compiler or target.impl.prebuilt else _code_sha256(path)
    loaded = libraries.loaded_with(path, env)
    info.libraries = libraries.describe([*archives, *loaded])
    info.environment = libraries.environment_of([path, *loaded], env) or None
    return info


def _link(target: Target, arguments: list[str | Path], wanted: linking.Wanted) -> Product:
    impl, compiler = target.impl, target.compiler
    runtime = ["-lstdc++"] if any(file.suffix in (".cc", ".cpp") for file in impl.sources()) else []

    def link(*more: str) -> Product:
        name = f"{impl.path.stem}.so"
        return compiler.linked(name, [*arguments, *more, *runtime, "-lm"], impl.folder)

    if impl.manifest.static and wanted.has_archives:
        with contextlib.suppress(BuildFailed):  # An archive may not be position-independent.
            stand_ins = compiler.compile_text("stand_ins.c", _STAND_INS, _COMMON_FLAGS)
            return link(str(stand_ins.path), *wanted.static_flags())
    return link(*wanted.link_flags, *wanted.run_path)


def _missing_lines(path: Path) -> Iterator[str]:
    if not elf.read(path).has_lines():
        yield (
            "It has no debug information, so findings have no source lines. Compile it with"
            " -gdwarf-4, and do not strip it."
        )


def _unused_project(impl: Implementation) -> Iterator[str]:
    if impl.path.is_dir() and impl.manifest.sources is None and (it := marked_builder(impl.path)):
        yield (
            f"ctexp compiled the folder's own sources, and ignored its {it.marker}. To build with"
            f' that file, put [build] tool = "{it.name}" in impl.toml, or write an adapter with'
            " ctexp new --lang."
        )


def _other_architecture(target: Target) -> Iterator[str]:
    if target.machine.stored_name:
        yield (
            f"This build is for {target.machine.title}. If the code is only for x86-64, put"
            ' cpu = ["sse2"] in its impl.toml, and ctexp will skip this build.'
        )


def _build_project(target: Target) -> Build:
    features = None if target.cpu == NATIVE else target.features
    made = making.make(target.impl, target.cc, target.describe().opt, features, target.machine)
    path = made.shared_object
    info = _as_it_runs(target.describe(path), path, target, _archives(made.archives))
    info.libraries = [*made.packages, *(info.libraries or ())]
    info.flags, info.cc_version = made.flags, made.compiler
    info.warnings = [*made.warnings, *_missing_lines(path)] or None
    read = (*made.inputs, *made.archives, *(Path(each.path) for each in made.packages))
    return Build(target, path, info, tuple(made.objects), read=read)


def build(target: Target) -> Build:
    """Builds the target, or takes it from the cache.

    Raises Unavailable if this host cannot build or run it, and InputError if the implementation is
    at fault.
    """
    impl = target.impl
    _require_features(target)
    if impl.prebuilt:
        info = _as_it_runs(target.describe(impl.path), impl.path, target, [])
        return Build(target, impl.path, info)
    if impl.builder:
        return _build_project(target)

    compiler, library = target.compiler, plugins.library()
    sources = [generate(s, library) if s.suffix == ".py" else s for s in impl.sources()]
    wanted = linking.find(impl.manifest, compiler, impl.folder)
    flags = target.flags + _includes() + wanted.compile_flags
    # Generated assembly is slow to build, so all tunings share it.
    tuned = [[] if each.suffix == ".py" else definitions(target.picks) for each in impl.sources()]
    compiled = [(source, flags + more) for source, more in zip(sources, tuned, strict=True)]
    try:
        objects = [compiler.compile(*each, impl.folder) for each in compiled]
    except BuildFailed as failure:
        if impl.manifest.package and (header := failure.missing_header):
            raise cross.not_installed(
                target.machine, f"The header {header}", impl.manifest.package
            ) from None
        hints = [*_unused_project(impl), *_other_architecture(target)]
        raise BuildFailed("\n".join([str(failure), *hints])) from None
    if any(_OWN_FRAMES.encode() in each.path.read_bytes() for each in objects):
        objects.append(_own_frames(target, compiled))
    read = [file for each in objects for file in each.inputs]
    uses_library = any(library in file.resolve().parents for file in read)

    arguments: list[str | Path] = [*LINK_FLAGS, *(o.path for o in objects), *target.flags]
    if uses_library:
        arguments.append(_library_archive(target))
    try:
        linked = _link(target, arguments, wanted)
    except BuildFailed as failure:
        raise BuildFailed("\n".join([str(failure), *_unused_project(impl)])) from None
    info = target.describe(linked.path, uses_library)
    info = _as_it_runs(info, linked.path, target, _archives(linked.inputs))
    loaded = [Path(each.path) for each in info.libraries or () if not each.path.endswith(".a")]
    setup = compiler.setup(flags, impl.folder)
    info.warnings = [
        *linking.mismatches(wanted, read, setup, loaded),
        *_unused_project(impl),
    ] or None
    read += linked.inputs
    return Build(target, linked.path, info, tuple(o.path for o in objects), read=tuple(read))


def sources_sha256(impl: Implementation) -> str:
    """Returns one hash of its sources, the headers beside them, and the shared arithmetic."""
    files = [impl.path]
    if impl.builder:
        files = list(own_files(impl.path))
    elif not impl.prebuilt:
        sources = impl.sources()
        headers = {header for source in sources for header in source.parent.glob("*.h")}
        shared = [file for kind in ("*.[ch]", "*.py") for file in plugins.library().rglob(kind)]
        files = [*sources, *filter(Path.is_file, headers), *shared]
    return hashlib.sha256("".join(sorted(map(sha256, files))).encode()).hexdigest()


_twins: WeakKeyDictionary[Build, Build] = WeakKeyDictionary()


def for_valgrind(native: Build) -> Build:
    """Returns the build that Valgrind should run.

    That is `native` itself, unless it has a kernel that Valgrind cannot run. Then it is a twin,
    which is built without that kernel.
    """
    if native.machine.valgrind.lacks_kernels.isdisjoint(native.info.kernels):
        return native
    if native not in _twins:
        twin = build(dataclasses.replace(native.target, valgrind_twin=True))
        # A shard may hold only the twin's cells, and must still be compared with the others.
        twin.info.read_sha256 = native.info.read_sha256
        twin.info.portable_sha256 = native.info.portable_sha256
        _twins[native] = twin
    return _twins[native]
