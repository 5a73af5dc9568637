"""What ctexp must know of a tool that builds projects."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ctexp.harness.files import ROOT
from ctexp.harness.host import Tool
from ctexp.harness.machine import MACHINE
from ctexp.harness.machine.architecture import Architecture
from ctexp.harness.results import Library

GLUE = Path(__file__).parent / "glue"
HEADERS = ROOT / "harness" / "include"


@dataclass(frozen=True)
class Job:
    folder: Path  # the user's, in which nothing is written
    # A folder in the cache. It is kept between builds, and only one job uses it at a time.
    scratch: Path
    cc: str
    opt: str | None  # None is the project's own
    # The features of the CPU that --target names; None for the host.
    features: frozenset[str] | None
    env: Mapping[str, str]  # the whole environment for the tool
    options: Sequence[str] = ()  # more arguments for the tool
    command: Sequence[str] = ()
    output: str | None = None
    machine: Architecture = MACHINE  # For a foreign one, `env` names the cross compiler.


@dataclass(frozen=True)
class Made:
    shared_object: Path  # ctexp copies it, so the next job may overwrite it
    compiler: str | None = None  # its name and version
    flags: list[str] = field(default_factory=list)  # the settings that decided the code
    packages: list[Library] = field(default_factory=list)  # compiled in; `path` is a file
    archives: list[Path] = field(default_factory=list)  # linked in
    # The files that the tool read. ctexp watches them, because the tool may go by their dates.
    inputs: list[Path] = field(default_factory=list)
    objects: list[Path] = field(default_factory=list)  # the adapter's object files, if known
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Builder:
    name: str  # for `[build] tool`, and a cell's `build.cc` unless it takes --cc
    marker: str | None  # the file that marks a folder as its project, such as Cargo.toml
    make: Callable[[Job], Made]  # runs at every build: the tool knows best what is stale
    tools: tuple[Tool, ...] = ()
    takes_cc: bool = False
    takes_opt: bool = False
    crosses: bool = True  # whether it can build for a foreign architecture
    # Says whether the project itself makes the implementation. It is asked only if the folder also
    # has sources that ctexp could compile.
    is_for_ctexp: Callable[[Path], bool] = lambda _folder: False
