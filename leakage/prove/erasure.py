"""Judges erasure: turns the residue that the prover found into a cell's `erasure` and findings."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import get_args

from ctexp.harness.build import Build
from ctexp.harness.display.residue import describe_residue
from ctexp.harness.engine import Question
from ctexp.harness.findings import Erasure, Finding, Residue
from ctexp.harness.terms import Secret, Storage
from ctexp.leakage import identity, sites
from ctexp.leakage.accepting import mark_accepted
from ctexp.leakage.prove.block import Proof
from ctexp.leakage.prove.outcome import Left, Outcome
from ctexp.leakage.prove.reading import examiner
from ctexp.leakage.prove.survey import Point, Survey

# The most lines to list for each place. One missing wipe leaves what dozens of lines wrote.
_LISTED = 3
_SPARE_STEPS = 5_000_000
_THROUGH_BRANCH = "The secret decides a branch, so every value that may depend on it is counted."

_Examined = Sequence[tuple[Point, Outcome]]


@dataclass
class Line:
    """The residue that one line of the source leaves in one place."""

    finding: Finding
    residue: Residue  # from the input that leaves the most
    points: list[Point] = field(default_factory=list)


@dataclass(frozen=True)
class Judged:
    erasure: Erasure | None
    breaking: Sequence[Line] = ()  # for each place, the line with most bytes that breaks the claim
    notes: Sequence[str] = ()


def _glance(build: Build, survey: Survey) -> _Examined:
    """Makes one more proof that counts residue, for a secret that is not claimed to be erased.

    It is a separate proof so that the extra work cannot spoil the proof of constant time.
    """
    point, first = survey.readings[0]
    lengths = first.scope.exponent_bits
    scope = replace(
        first.scope,
        exponent_bits=(max((each for each in lengths if each <= point.bits), default=lengths[0]),),
        budget=replace(first.scope.budget, steps=2 * first.outcome.work + _SPARE_STEPS),
        seeks_residue=True,
        expects_erasure=False,
        axes=(),
        known=frozenset(),
    )
    return [(point, examiner(build)(scope))]


def _by_call(outcome: Outcome, secret: Secret) -> Iterator[tuple[Storage, str, list[Left]]]:
    """Groups the secret's residue by its place and by the call that left it.

    A group has several members only for the heap, which has one `Left` for each block.
    """
    groups: defaultdict[tuple[Storage, str], list[Left]] = defaultdict(list)
    for left in outcome.residue:
        if left.bytes[secret]:
            groups[left.place, left.after].append(left)
    return ((place, after, each) for (place, after), each in groups.items())


def _totals(examined: _Examined, secret: Secret) -> dict[Storage, int]:
    """Returns for each place the most bytes of the secret that any one proof found there."""
    most: Counter[Storage] = Counter()
    for _, outcome in examined:
        here: Counter[Storage] = Counter()
        for place, _, lefts in _by_call(outcome, secret):
            count = sum(left.bytes[secret] for left in lefts)
            here[place] = here[place] + count if place == "heap" else max(here[place], count)
        most |= here
    return {place: most[place] for place in get_args(Storage) if most[place]}


def _without_narrower(registers: set[str]) -> list[str]:
    """Sorts the registers, and drops those that a wider one includes, as ymm3 does xmm3."""
    wider = {"xmm": ("ymm", "zmm"), "ymm": ("zmm",)}
    kept = (r for r in registers if not any(w + r[3:] in registers for w in wider.get(r[:3], ())))
    return sorted(kept, key=lambda name: (name.rstrip("0123456789"), len(name), name))


def _lines(examined: _Examined, secret: Secret) -> list[Line]:
    """Returns the lines that last wrote the secret's residue, the one with the most bytes first."""
    writes = (it for _, outcome in examined for left in outcome.residue for it in left.writes)
    sites.look_up(place for it in writes if it.bytes[secret] for place in it.location.places)
    lines: dict[Hashable, Line] = {}
    for point, outcome in examined:
        for place, after, lefts in _by_call(outcome, secret):
            by_line = defaultdict(list)
            for write in (it for left in lefts for it in left.writes if it.bytes[secret]):
                by_line[place, identity.position(write.location.finding)].append(write)
            for key, each in by_line.items():
                count = sum(write.bytes[secret] for write in each)
                if key not in lines or count > lines[key].residue.bytes:
                    names = _without_narrower({name for it in each for name in it.registers})
                    residue = Residue(
                        place=place, bytes=count, after=after, registers=names or None
                    )
                    points = lines[key].points if key in lines else []
                    lines[key] = Line(each[0].location.finding, residue, points)
                lines[key].points.append(point)
    return sorted(lines.values(), key=lambda line: -line.residue.bytes)


def _doubt(examined: _Examined, secret: Secret, proof: Proof) -> str | None:
    """Returns the reason why there may be more residue than was found, if there is one."""
    if not proof.complete:
        return "The prover could not follow every path."
    if proof.runtime == "go":
        return "Go's runtime copies stacks and saves registers where the prover does not follow it."
    if any(secret in outcome.undecided for _, outcome in examined):
        return (
            "After a branch on the secret, a call can end in states that the prover cannot compare."
        )
    return None


def judge(question: Question, build: Build, survey: Survey, proof: Proof, glances: bool) -> Judged:
    """Judges the residue of the question's secret.

    If the manifest claims to erase that secret, every proof of the survey has looked for residue.
    Otherwise there is an `Erasure` only if `glances` is set and the usual inputs have a proof.
    """
    secret, manifest = question.secret, build.impl.manifest
    assert secret is not None
    is_claimed = secret in manifest.erases
    if is_claimed:
        examined: _Examined = [(point, reading.outcome) for point, reading in survey.readings]
    elif glances and survey.first.is_finished:
        examined = _glance(build, survey)
    else:
        return Judged(None)
    doubt = _doubt(examined, secret, proof)
    if not examined[0][1].complete:
        doubt = doubt or "The prover could not follow every path."
    elif is_claimed and not survey.is_searched:
        doubt = doubt or "The search for other inputs did not run."

    lines = _lines(examined, secret)
    branches = (site for _, it in examined for site in it.sites if site.kind == "branch")
    through_branch = f" {_THROUGH_BRANCH}" if any(secret in it.secrets for it in branches) else ""
    for line in lines:
        remark = describe_residue(line.residue) + through_branch
        details = {"kind": "residue", "residue": line.residue, "remark": remark}
        line.finding = line.finding.model_copy(update=details)
    notes = mark_accepted(manifest, secret, [line.finding for line in lines]) if lines else []
    listed: list[Line] = []
    for line in sorted(lines, key=lambda line: line.finding.accepted is not None):
        line.finding.breaks_claim = is_claimed and line.finding.accepted is None
        line.finding.site = identity.fingerprint(line.finding)
        if sum(each.residue.place == line.residue.place for each in listed) < _LISTED:
            listed.append(line)
    erasure = Erasure(
        claimed=is_claimed,
        state="left" if lines else "unknown" if doubt else "erased",
        bytes=_totals(examined, secret),
        findings=[line.finding for line in listed],
        doubt=doubt,
    )
    breaking = {it.residue.place: it for it in reversed(listed) if it.finding.breaks_claim}
    return Judged(erasure, list(reversed(breaking.values())), notes)
