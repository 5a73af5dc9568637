"""The words that manifests and results share."""

from typing import Literal

Secret = Literal["exponent", "base", "modulus"]
Claim = Literal["constant-time", "cache-line", "control-flow", "none"]
Verdict = Literal["pass", "leak", "wrong", "inconclusive", "skipped", "error"]
Kind = Literal[
    "branch",
    "address",
    "page",
    "line",
    "bank",
    "byte",
    "div",
    "timing",
    "sequence",
    "safe-error",
    "system-call",
    "failed-check",
    "residue",
]
# Where a secret can be left behind. "static" includes thread-local data, and "heap" freed blocks.
Storage = Literal["stack", "registers", "static", "context", "heap"]
# How a cell or a claim fares, from worst to best. Several are shown as the worst of them.
State = Literal[
    "broken", "error", "inconclusive", "allowed", "accepted", "pass", "partly", "proved", "skipped"
]
# Why a cell was skipped. "tool": its engine lacks a tool or cannot examine this build. "host": this
# host cannot make the build, as when a library is missing. "cpu": the CPU lacks a feature. "size":
# the implementation declined the size. "failed": the build had already failed in another cell.
SkipCause = Literal["tool", "host", "cpu", "size", "failed"]

Blinding = Literal["exponent", "message"]

NATIVE = "native"  # the target that is the host's own CPU
SECRETS: tuple[Secret, ...] = ("exponent", "base", "modulus")
BLINDED_SECRETS: tuple[Secret, ...] = ("exponent", "base")  # --blinding gives them more cells
OBSERVERS: tuple[Kind, ...] = ("branch", "page", "line", "bank", "byte")  # coarsest first
ADDRESS_KINDS = OBSERVERS[1:]
