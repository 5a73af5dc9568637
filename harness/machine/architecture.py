"""What ctexp needs to know about an architecture."""

import re
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


class Instruction(NamedTuple):
    mnemonic: str
    operands: str


class ClientRequest(NamedTuple):
    """The instructions by which code asks something of Valgrind, as in client_request.h."""

    code: bytes
    block: str  # the register that points at the request's number and its arguments
    answer: str  # and the one that holds the answer


@dataclass(frozen=True, kw_only=True)
class ValgrindPort:
    """What Valgrind can and cannot do on an architecture."""

    arch: str  # as Valgrind's macros and file names spell it
    lacks_kernels: frozenset[str]  # the kernels of the shared arithmetic that it cannot run
    lacks: str  # the extension that it cannot run, for messages
    hides: str  # the features that its stock tools do not show
    tracer_hides: str  # and those that the tracer does not
    lacks_any_of: Callable[[Set[str]], bool]  # whether a CPU's features include one of those
    # Given the CPU's features, returns variables that make libraries take their native path.
    native_environment: Callable[[Set[str]], dict[str, str]]
    # Whether Valgrind adds an access, or a branch, of its own when it emulates an instruction.
    has_false_access: Callable[[Instruction], bool]
    has_false_branch: Callable[[Instruction], bool]
    runs_go: bool  # whether the machine's folder has a go_abi.h
    request: ClientRequest
    options: tuple[str, ...] = ()  # for every tool

    @property
    def platform(self) -> str:
        return f"{self.arch}-linux"

    @property
    def defines(self) -> list[str]:
        """What Valgrind's own build gives to a tool's sources."""
        names = f"VGA_{self.arch} VGO_linux VGP_{self.arch}_linux VGPV_{self.arch}_linux_vanilla"
        return [f"-D{name}=1" for name in names.split()]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Architecture:
    name: str  # as uname has it; also of its folder in the tracer's Valgrind tool
    title: str  # for a reader
    folder: Path  # has machine.h and sentinels.S, for the drivers
    timer: str  # what a tick is
    cycle_timer: str | None  # what a tick is if perf events are used in place of a coarse `timer`

    # Its files.
    elf_machine: int
    ifunc_relocation: int  # the number of IRELATIVE
    debian_name: str
    loader: str

    # The CPU, from the fields of /proc/cpuinfo.
    features_of: Callable[[Mapping[str, str]], frozenset[str]]
    model_of: Callable[[Mapping[str, str]], str]
    known_features: frozenset[str]  # that a manifest might ask for; any other may be misspelt
    recorded_features: tuple[str, ...]  # those that results store
    virtual_feature: str | None  # present in a virtual machine
    wanted_features: Mapping[str, str]  # for each feature, what a CPU without it loses
    core_kinds: Mapping[str, str]  # a hybrid CPU's kinds of core by PMU name, fastest first

    # The CPUs that --target names, each with its features beyond those that all have.
    base_features: frozenset[str]
    targets: Mapping[str, frozenset[str]]
    emulated_cpus: Mapping[str, str]  # qemu's name for each target that another host can examine
    native_flags: tuple[str, ...]  # that make the compiler ask the host's CPU
    # Returns the flags that replace `native_flags` for a CPU with these features.
    target_flags: Callable[[Set[str]], list[str]]
    dispatch_features: frozenset[str]  # those by which libraries choose their code

    # The features that each tuned kernel needs. Its functions have its name in theirs.
    kernels: Mapping[str, frozenset[str]]

    # Machine code. The patterns match lines of `objdump -d`. The last two capture the address.
    decode: Callable[[bytes, int], Instruction | None]  # the first instruction, given its address
    max_instruction_bytes: int
    is_jump: Callable[[Instruction], bool]
    is_branch: Callable[[str], bool]  # by its mnemonic
    feature_query: re.Pattern[str]
    tells_resolvers: bool  # whether the loader passes the features to the resolver of an ifunc
    asks_glibc: str  # part of a symbol through which code learns what CPU glibc saw
    word_product: re.Pattern[str]
    vector_product: re.Pattern[str]

    valgrind: ValgrindPort

    def __repr__(self) -> str:
        return self.name

    @property
    def triplet(self) -> str:
        return f"{self.name}-linux-gnu"

    @property
    def stored_name(self) -> str | None:
        """The name that results store. It is None for x86-64, as in results of earlier releases."""
        return None if self.name == "x86_64" else self.name

    def kernels_for(self, features: Set[str]) -> list[str]:
        return [name for name, needs in self.kernels.items() if needs <= features]
