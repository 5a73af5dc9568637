"""Says in which stage of an operation a site lies and what it can touch, by stages.toml."""

import functools
import re
import tomllib
from collections import defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, TypeAdapter

from ctexp.harness.findings import Finding
from ctexp.scripts.survey.rsa.subjects import Operation, RsaSubject

Stage = Literal[
    "key import and checks",
    "Montgomery set-up",
    "blinding",
    "exponentiation",
    "CRT",
    "blinding or CRT",
    "blinding or unblinding",
    "blinding, CRT or unblinding",
    "unblinding",
    "check of the result",
    "conversion to bytes",
    "padding",
    "clean-up",
    "unclassified",
]
# From the least to the most that a site can tell. The page's legend explains each.
Touched = Literal[
    "public values",
    "lengths",
    "blinded values",
    "the blinding factor",
    "validity or message length",
    "the plaintext",
    "the key",
    "the key or the plaintext",
    "unclassified",
]
HARMLESS: tuple[Touched, ...] = ("public values", "lengths", "blinded values")


class Rule(BaseModel):
    """A rule of stages.toml. Its patterns may match any part of a function's name."""

    model_config = ConfigDict(extra="forbid")

    via: list[re.Pattern[str]] = []  # each must match a function of the stack
    at: re.Pattern[str] | None = None  # must match the function that holds the instruction
    stage: Stage
    touches: Touched
    signing: Touched | None = None  # if it differs, since a signature is public

    def matches(self, functions: Sequence[str]) -> bool:
        is_there = self.at is None or self.at.search(functions[0]) is not None
        return is_there and all(any(map(each.search, functions)) for each in self.via)


class Group(BaseModel):
    stage: Stage
    touches: Touched
    sites: int


class Classified(BaseModel):
    """Counts of sites. A site is a line, or an instruction if there is no line information.

    A site that several stages reach counts once in `sites`, and once in the group of each.
    """

    sites: int = 0
    harmless: int = 0  # the sites that touch only what is HARMLESS, from every caller
    groups: list[Group] = []


@functools.cache
def _all_rules() -> dict[str, list[Rule]]:
    text = Path(__file__).with_name("stages.toml").read_text(encoding="utf-8")
    return TypeAdapter(dict[str, list[Rule]]).validate_python(tomllib.loads(text))


def rules_of(subject: RsaSubject) -> list[Rule]:
    """Returns the rules for this version of the library, and then those for all its versions."""
    names = dict.fromkeys([subject.name, subject.family])
    return [rule for name in names for rule in _all_rules().get(name, [])]


def label(finding: Finding, known: Sequence[Rule], operation: Operation) -> tuple[Stage, Touched]:
    """Returns a finding's stage and what it touches, from the first rule that matches."""
    functions = [frame.function for frame in finding.stack or [finding]]
    rule = next((each for each in known if each.matches(functions)), None)
    if rule is None:
        return "unclassified", "unclassified"
    if operation == "sign" and rule.signing:
        return rule.stage, rule.signing
    return rule.stage, rule.touches


def place_in_table(key: tuple[Stage, Touched]) -> tuple[int, int]:
    return get_args(Stage).index(key[0]), get_args(Touched).index(key[1])


def classify(
    findings: Sequence[Finding], known: Sequence[Rule], operation: Operation
) -> Classified:
    groups: defaultdict[tuple[Stage, Touched], set[Hashable]] = defaultdict(set)
    for found in findings:
        site = found.function, found.file, found.line or found.offset
        groups[label(found, known, operation)].add(site)
    every = set().union(*groups.values())
    others = (sites for (_, touches), sites in groups.items() if touches not in HARMLESS)
    return Classified(
        sites=len(every),
        harmless=len(every.difference(*others)),
        groups=[
            Group(stage=stage, touches=touches, sites=len(groups[stage, touches]))
            for stage, touches in sorted(groups, key=place_in_table)
        ],
    )
