"""`impl.toml`, and how a path becomes an implementation."""

import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from ctexp.harness import plugins
from ctexp.harness.errors import InputError, suggest
from ctexp.harness.files import read_text, require_at_most
from ctexp.harness.projects.builder import Builder
from ctexp.harness.projects.builders import BUILDERS
from ctexp.harness.record import Parsed, validating
from ctexp.harness.terms import Claim, Kind, Secret
from ctexp.harness.tuning import Offer, Picks

SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".S", ".s")
MAX_MANIFEST_BYTES = 1 << 20
MAX_VALUES = 20_000
MAX_VARIANTS = 1_000
MAX_INHERITED_VALUES = 200_000  # by all variants together

_BUILDERS = {builder.name: builder for builder in BUILDERS}
_TOOLS = [builder.name for builder in BUILDERS if builder.marker]
_COMPILE_KEYS = ("sources", "cflags", "libs", "prefix", "static", "tune")
# The parser's time grows with the square of the number of parts in a key such as a.b.c.
_DEEP_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){16}""")


# An argument or an environment variable of a process cannot hold a zero byte.
Word = Annotated[str, Field(pattern=r"^[^\x00]*$")]
VariableName = Annotated[str, Field(pattern=r"^[^\x00=]+$")]


class StrictTable(Parsed):
    """A TOML table. A mistyped key is an error, because it could silently weaken a claim."""

    model_config = ConfigDict(extra="forbid", strict=True)

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, data: object) -> object:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key}. {suggest(key, cls.model_fields)}".rstrip("."))
        return data


class Claims(StrictTable):
    exponent: Claim = "constant-time"
    base: Claim = "none"
    modulus: Claim = "none"

    def of(self, secret: Secret) -> Claim:
        return {"exponent": self.exponent, "base": self.base, "modulus": self.modulus}[secret]


class OperationClaims(StrictTable):
    """Claims about the exponent in the ops engine's model. They say nothing about timing."""

    regular: bool = False
    fault_safe: bool = False

    def by_kind(self) -> dict[Kind, bool]:
        """For each kind of finding, whether the implementation claims to be free of it."""
        return {"sequence": self.regular, "safe-error": self.fault_safe}


class Accept(StrictTable):
    """A reviewed finding. It is reported, but breaks no claim."""

    function: str
    reason: str = Field(min_length=1)
    kind: Kind | None = None
    secret: Secret | None = None
    input_class: str | None = None
    source: str | None = None  # the text of its line
    via: list[str] = []  # callers, innermost first: each a function, or the text of the call's line
    shapes: list[str] = []  # hashes of `source` and `via` that survive the renaming of variables
    # The most sites that it may match. With `source` or `via`, the default is 1.
    sites: int | None = Field(None, ge=1)
    # The most loops that may be around its line and its callers' lines together.
    loops: int | None = Field(None, ge=0)
    in_loop: bool = True  # whether it may run more often as the exponent gets longer


class BuildTable(StrictTable):
    """Either a command and its output, or a tool that ctexp knows and more arguments for it."""

    command: list[Word] | None = Field(None, min_length=1)
    output: Word | None = Field(None, min_length=1)
    tool: str | None = None  # by default, the one whose project file is there
    options: list[Word] = []

    @model_validator(mode="after")
    def _is_one_of_the_two(self) -> Self:
        if self.command and not self.output:
            raise ValueError("`command` needs `output`, the shared object that it writes")
        if self.command and (self.tool or self.options):
            raise ValueError("`command` cannot be combined with `tool` or `options`")
        if self.tool is not None and self.tool not in _TOOLS:
            raise ValueError(f"unknown tool {self.tool}. {suggest(self.tool, _TOOLS)}".rstrip("."))
        return self


class Manifest(StrictTable):
    summary: str = ""
    sources: list[Word] | None = None
    cflags: list[Word] = []
    libs: list[Word] = []
    prefix: Word | None = Field(None, min_length=1)  # where each of `libs` must be installed
    static: bool = False
    package: str | None = None
    cpu: list[str] = []
    env: dict[VariableName, Word] = {}
    max_exponent_bits: int | None = Field(None, ge=2)
    kernel: Literal["auto", "portable"] = "auto"
    default: bool = True
    claims: Claims = Claims()
    erases: list[Secret] = []  # the operands of which it claims to leave nothing behind
    ops: OperationClaims = OperationClaims()
    accept: list[Accept] = []
    build: BuildTable | None = None
    tune: Offer = {}  # the candidates of each build-time choice
    variants: dict[str, dict[str, Any]] = {}

    def has_claim_on(self, secret: Secret) -> bool:
        return self.claims.of(secret) != "none" or secret in self.erases

    @property
    def compile_keys(self) -> list[str]:
        """The keys that are set and that have an effect only if ctexp runs the compiler itself."""
        return [key for key in _COMPILE_KEYS if getattr(self, key)]

    @model_validator(mode="after")
    def _is_built_one_way(self) -> Self:
        if self.build and self.compile_keys:
            raise ValueError(
                f"`{self.compile_keys[0]}` has no effect together with [build]. Remove one of them"
            )
        return self

    @model_validator(mode="after")
    def _has_libs_for_prefix(self) -> Self:
        if self.prefix and not self.libs:
            raise ValueError("`prefix` needs `libs`, the libraries to take from there")
        return self


@dataclass(frozen=True, eq=False)
class Implementation:
    name: str
    path: Path  # a folder, one source file or a shared object
    manifest: Manifest
    argument: str  # what selects it on the command line
    builder: Builder | None = None  # None if ctexp compiles it, or it is prebuilt
    picks: Picks = field(default_factory=dict)  # what `ctexp tune` chose for this CPU

    @property
    def prebuilt(self) -> bool:
        return self.path.is_file() and ".so" in self.path.suffixes

    @property
    def folder(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent

    @property
    def takes_cc(self) -> bool:
        return self.builder.takes_cc if self.builder else not self.prebuilt

    @property
    def takes_opt(self) -> bool:
        return self.builder.takes_opt if self.builder else not self.prebuilt

    def sources(self) -> list[Path]:
        """Returns the files that ctexp compiles, or else the file that says how it is built."""
        if self.path.is_file():
            return [self.path]
        if self.builder:
            return [self.path / (self.builder.marker or "impl.toml")]
        if self.manifest.sources is None:
            found = _sources_in(self.path)
        else:
            found = [self.path / name for name in self.manifest.sources]
        if not found:
            raise InputError(f"{self.path} has no source file ({', '.join(SOURCE_SUFFIXES)}).")
        for source in found:
            if not source.is_file():
                raise InputError(f"{self.name} lists the source {source}, which does not exist.")
        return found


def _sources_in(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.iterdir()
        if path.suffix in SOURCE_SUFFIXES and not path.name.startswith(".")
    )


def marked_builder(folder: Path) -> Builder | None:
    return next((b for b in BUILDERS if b.marker and (folder / b.marker).is_file()), None)


def _includes_shared_arithmetic(source: Path) -> bool:
    names = re.findall(r'#\s*include\s*["<](\w+/[\w/]+\.h)', source.read_text(errors="replace"))
    return any((plugins.library().parent / name).is_file() for name in names)


def _builder_of(path: Path, manifest: Manifest) -> Builder | None:
    """Returns the tool that builds it, or None if ctexp does. projects/README.md has the rules."""
    if not path.is_dir():
        if manifest.build:
            raise InputError(
                f"{path} is a single file, so its manifest cannot have [build]."
                " Move it into a folder with an impl.toml."
            )
        if manifest.tune and path.suffix not in SOURCE_SUFFIXES:
            raise InputError(
                f"{path} is prebuilt, so it cannot be tuned. Remove [tune] from its manifest."
            )
        return None
    marked = marked_builder(path)
    if table := manifest.build:
        if name := "command" if table.command else table.tool:
            return _BUILDERS[name]
        if marked is None:
            raise InputError(
                f"{path / 'impl.toml'}: [build] needs a `command`, because the folder is not a"
                " Cargo, CMake or Go project."
            )
        return marked
    if marked is None or manifest.sources is not None:
        return None
    if not (sources := list(filter(Path.is_file, _sources_in(path)))):
        if keys := manifest.compile_keys:
            raise InputError(
                f"{path / 'impl.toml'}: `{keys[0]}` has no effect, because the folder is built from"
                f" its {marked.marker}. Remove that key."
            )
        return marked
    if manifest.compile_keys or any(map(_includes_shared_arithmetic, sources)):
        return None
    return marked if marked.is_for_ctexp(path) else None


def _count_values(data: object) -> int:
    parts = data.values() if isinstance(data, dict) else data if isinstance(data, list) else ()
    return 1 + sum(map(_count_values, parts))


def _read_toml(file: Path) -> dict[str, Any]:
    text = read_text(file, MAX_MANIFEST_BYTES)
    require_at_most(file, text.count("\n"), MAX_VALUES, "lines")
    if _DEEP_KEY.search(text):
        raise InputError(f"{file} has a key with more than the limit of 16 parts.")
    data = tomllib.loads(text)
    require_at_most(file, values := _count_values(data), MAX_VALUES, "values")
    if isinstance(variants := data.get("variants"), dict):
        require_at_most(file, len(variants), MAX_VARIANTS, "variants")
        inherited = len(variants) * (values - _count_values(variants))
        require_at_most(file, inherited, MAX_INHERITED_VALUES, "values that its variants inherit")
    return data


def _read_manifests(file: Path, name: str) -> dict[str, Manifest]:
    """Returns the manifest under `name`, then each variant's with the rest inherited."""
    try:
        data = _read_toml(file) if file.exists() else {}
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid TOML: {error}.") from None
    with validating(str(file)):
        manifests = {name: Manifest.model_validate(data)}
    for variant, changes in manifests[name].variants.items():
        where = f"{file}, variant {variant}"
        if variant == name or "variants" in changes:
            raise InputError(
                f"{where}: a variant can neither have the implementation's name nor variants"
                " of its own."
            )
        merged: dict[str, Any] = data | changes | {"variants": {}}
        for table in ("build", "claims", "ops"):
            if isinstance(changes.get(table), dict):
                merged[table] = data.get(table, {}) | changes[table]
        with validating(where):
            manifests[variant] = Manifest.model_validate(merged)
    return manifests


def load(path: Path) -> list[Implementation]:
    """Returns the implementation at a path, then its variants."""
    given, path = path, path.absolute()
    if path.is_dir():
        path = path.resolve()
        name, file = path.name, path / "impl.toml"
    elif path.suffix in SOURCE_SUFFIXES or ".so" in path.suffixes:
        name, file = path.stem, path.with_suffix(".toml")
    else:
        raise InputError(f"{given} is neither a folder, a source file nor a shared object.")
    return [
        Implementation(each, path, manifest, str(given), _builder_of(path, manifest))
        for each, manifest in _read_manifests(file, name).items()
    ]


def is_implementation(folder: Path) -> bool:
    return (folder / "impl.toml").exists() or bool(marked_builder(folder) or _sources_in(folder))
