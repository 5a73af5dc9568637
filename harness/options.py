"""The options of `ctexp eval`: read from a command line or from Python, checked, and written."""

import math
import os
import re
import shlex
from collections.abc import Iterable, Sequence
from typing import Any, Literal, Self, get_args

from pydantic import Field

from ctexp.harness import profiles
from ctexp.harness.errors import InputError, choose
from ctexp.harness.files import as_argument
from ctexp.harness.numbers import MAX_BITS, MAX_EXPONENT_BITS, MIN_BITS
from ctexp.harness.record import Record, validating
from ctexp.harness.terms import SECRETS, Blinding
from ctexp.harness.tolerance import Tolerance
from ctexp.harness.tuning import Picks

MAX_SHARDS = 10_000

_WITH_COMMAS = ("cc", "opt", "target", "bits", "engines", "exponent_bits", "secrets", "blinding")


class Choices(Record):
    """The options of `ctexp eval` that decide its cells, except for the seed and the shard.

    Null stands for an option's default. In a stored run, paths are absolute and a built-in is given
    by its name.
    """

    impls: list[str] = []
    cc: list[str] | None = None
    opt: list[str] | None = None
    target: list[str] | None = None
    bits: list[int] | None = None
    engines: list[str] | None = None
    exponent_bits: list[int | Literal["full"]] | None = None
    secrets: list[str] | None = None
    blinding: list[str] | None = None
    profile: str = "standard"
    budget: float | None = None
    tolerance: str | None = None
    vectors: list[str] = []
    only_vectors: bool = False
    reference: str | None = None
    baseline: str | None = None
    slowdown: float = Field(10, description="In per cent")
    tuning: dict[str, Picks] | None = Field(
        None, description="The choices of `ctexp tune`, for each tuned implementation"
    )


class Options(Choices):
    """All options of a run. The fields are in the order in which a command line has them."""

    seed: int | None = None
    shard: str = "1/1"
    resume: bool = False
    use_tuning: str = "on"  # the value of --tuning; the field `tuning` has the resulting choices
    out: str | None = None

    @classmethod
    def read(cls, **given: object) -> Self:
        """Takes each option as the command line's text or as a Python value, and checks it."""
        given["use_tuning"] = given.pop("tuning", None)
        values = {key: _read(key, value) for key, value in given.items() if value is not None}
        with validating():
            options = cls.model_validate(values)
        options._check()
        return options

    def _check(self) -> None:
        if self.budget is not None and not 0 < self.budget < math.inf:
            raise InputError(f"--budget takes a positive number of seconds, not {self.budget:g}.")
        if not 0 <= self.slowdown < math.inf:
            raise InputError(f"--slowdown takes a percentage, not {self.slowdown:g}.")
        if self.tolerance is not None:
            Tolerance.parse(self.tolerance)
        if self.only_vectors and not self.vectors:
            raise InputError("--only-vectors needs --vectors.")
        if self.only_vectors and (self.bits or self.engines or self.exponent_bits):
            raise InputError(
                "With --only-vectors the files choose the cases, so leave out --engines, --bits and"
                " --exponent-bits."
            )
        for secret in self.secrets or ():
            choose("--secrets", secret, SECRETS)
        for blinding in self.blinding or ():
            choose("--blinding", blinding, get_args(Blinding))
        choose("--profile", self.profile, profiles.NAMES)
        choose("--tuning", self.use_tuning, ("on", "off"))
        if not 1 <= self.share[0] <= self.share[1] <= MAX_SHARDS:
            raise InputError(
                f"--shard takes I/N with 1 <= I <= N <= {MAX_SHARDS}, not {self.shard}."
            )

    @property
    def share(self) -> tuple[int, int]:
        """The I and N of --shard I/N."""
        match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", self.shard)
        return (int(match[1]), int(match[2])) if match else (0, 0)

    @property
    def lengths(self) -> list[int]:
        """The lengths that --exponent-bits gives as numbers, without `full`."""
        return sorted(each for each in self.exponent_bits or () if each != "full")

    def but(self, **changes: object) -> Self:
        """Returns a copy with other values, which are not checked."""
        return self.model_copy(update=changes)

    def command(self, subcommand: str = "eval") -> str:
        """Returns the command line that gives these options, without those at their defaults."""
        words = ["ctexp", subcommand, *map(as_argument, self.impls)]
        for flag, key in _FLAGS.items():
            value = getattr(self, key)
            if value is None or value == Options.model_fields[key].default:
                continue
            if value is True:
                words.append(flag)
            elif key in _WITH_COMMAS:
                words += [flag, ",".join(map(_text, listed(value)))]
            else:
                words += [word for each in listed(value) for word in (flag, _text(each))]
        return shlex.join(words)

    @classmethod
    def from_arguments(cls, arguments: Sequence[str]) -> "Options":
        """Reads back what `command` wrote for a cell, in this release or another.

        The values stay unchecked text, since they are only to be written again.
        """
        values: dict[str, Any] = {"impls": [], "vectors": []}
        words = iter(arguments)
        for word in words:
            if word == "--vectors":
                values["vectors"].append(next(words, ""))
            elif word in _FLAGS and Options.model_fields[_FLAGS[word]].annotation is bool:
                values[_FLAGS[word]] = True
            elif word in _FLAGS:
                values[_FLAGS[word]] = next(words, "")
            else:
                values["impls"].append(word)
        return cls.model_construct(**values)


def _flag(key: str) -> str:
    return "--" + key.removeprefix("use_").replace("_", "-")


_FLAGS = {_flag(key): key for key in Options.model_fields if key not in ("impls", "tuning")}


def listed(given: object) -> list[object]:
    """Returns the items as a list. A single value, or a string, becomes a list of one."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _text(value: object) -> str:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _number(item: str, low: int, high: int, takes: str) -> int:
    if not (item.isdecimal() and len(item) < 10 and low <= int(item) <= high):
        raise InputError(f"{takes} from {low} to {high}, not {item}.")
    return int(item)


def _length(item: str) -> int | str:
    if item.lower() == "full":
        return "full"
    return _number(item, 2, MAX_EXPONENT_BITS, "--exponent-bits takes `full` or lengths")


def _read(key: str, value: object) -> object:
    """Returns the value in the form that its field has."""
    if key in ("impls", "vectors"):
        return list(map(_text, listed(value)))
    if key == "seed" and not isinstance(value, int):
        raise InputError(f"seed takes an int, not {value!r}.")
    if key not in _WITH_COMMAS:
        return _text(value) if isinstance(value, os.PathLike) or key == "tolerance" else value
    texts = (item.strip() for each in listed(value) for item in _text(each).split(","))
    if not (items := list(dict.fromkeys(filter(None, texts)))):
        raise InputError(f"{_flag(key)} is empty.")
    if key == "bits":
        return sorted({_number(item, MIN_BITS, MAX_BITS, "--bits takes sizes") for item in items})
    return list(map(_length, items)) if key == "exponent_bits" else items
