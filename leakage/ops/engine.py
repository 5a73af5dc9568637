"""The `ops` engine: what the order of multiplications, or a fault in one, shows of the exponent."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass

from ctexp.harness import toolchain
from ctexp.harness.build import Build
from ctexp.harness.child import Child
from ctexp.harness.engine import Answer, Question, answer_safely, make_cell
from ctexp.harness.errors import Misbehaved, UnsupportedSize
from ctexp.harness.findings import Exposure, Finding, Witness
from ctexp.harness.numbers import limbs, ones, seeded
from ctexp.harness.operands import Operands, random_operands
from ctexp.harness.results import Cell
from ctexp.harness.terms import Kind
from ctexp.leakage.claims import leak_cell
from ctexp.leakage.identity import distinct
from ctexp.leakage.ops.block import Modelled, OperationModel
from ctexp.leakage.ops.evidence import KINDS, ModelEvidence, revealed_bits
from ctexp.leakage.ops.hooked import call_stack, hooked_build
from ctexp.leakage.ops.observer import DRIVER, Observer, Recording, Unrepeatable
from ctexp.leakage.sites import finding_at

# Below this a fault can vanish by chance, which would look like a safe error.
MIN_BITS = 64
_MIN_LENGTH = 17  # of 65537, which is one of the exponents

RANDOM, STRUCTURED = "random", "low half zero"  # the exponents whose bits are flipped

# Work is operations times limbs squared. At 512 bits these allow every fault and every flip.
_WORK_PER_EXPONENT = 1 << 27
_MAX_CALL_WORK = 1 << 24
_MIN_SAMPLE = 16
_ENDS = 4  # operations at each end of a call that every sample has
_CONTROL_EXPONENT, _CONTROL_BITS = 0b10110, 5

_OBSERVATIONS: dict[Kind, str] = {
    "sequence": "The sequence of operations",
    "safe-error": "Whether a fault changes the result",
}


@dataclass(frozen=True)
class _Survey:
    recordings: dict[str, Recording]
    evidence: ModelEvidence
    revealed: dict[str, dict[Kind, int]]  # by the exponent's name
    exposure: Exposure


def _probes(question: Question, lanes: int) -> dict[str, Operands]:
    """Returns the operands to try, by name: one modulus and base, with several exponents.

    The exponent 0 is left out. It leaves the base unused in any algorithm, and the result shows it.
    """
    rng = seeded("ops", question.bits, question.seed)
    length = min(question.length(), _MAX_CALL_WORK // limbs(question.bits) ** 2)
    drawn = random_operands(rng, question.bits, lanes, length)
    half = length // 2
    exponents = {
        RANDOM: drawn.exponent,
        STRUCTURED: [(e >> half | 1) << half for e in drawn.exponent],
        "complement": [e ^ ones(length) for e in drawn.exponent],
        "all ones": [ones(length)] * lanes,
        "top bit alone": [1 << (length - 1)] * lanes,
        "65537": [65537] * lanes,
    }
    return {name: dataclasses.replace(drawn, exponent=e) for name, e in exponents.items()}


def _sample(question: Question, total: int, size: int, ends: int = 0) -> Sequence[int]:
    """Returns `size` numbers below `total`, among them the first and the last `ends`.

    Equal totals give equal samples, so that two calls are corrupted in the same places.
    """
    if size >= total:
        return range(total)
    rng = seeded("ops sample", question.seed)
    middle = rng.sample(range(ends, total - ends), size - 2 * ends)
    return [*range(ends), *middle, *range(total - ends, total)]


def _run_control(child: Child, question: Question) -> None:
    observer = Observer(child, control=True)
    drawn = random_operands(seeded("ops control", question.seed), question.bits, 1, _CONTROL_BITS)
    planted = observer.record(dataclasses.replace(drawn, exponent=[_CONTROL_EXPONENT]))
    evidence = ModelEvidence()
    # Flipping bits finds a safe error only where the sequence stays the same, and the control's
    # does not. So two calls get a fault in every operation, and are compared.
    other = observer.record(dataclasses.replace(drawn, exponent=[ones(_CONTROL_BITS)]))
    for recording in (planted, other):
        observer.corrupt(recording, range(len(recording.sequence)))
    evidence.compare(planted, other)
    revealed = revealed_bits(observer, planted, range(_CONTROL_BITS), evidence)
    if set(revealed.values()) != {_CONTROL_BITS} or not all(evidence.sites.values()):
        raise Misbehaved("The planted leaks went unseen, so the hook does not record or corrupt")


def _require_coverage(recording: Recording) -> None:
    """Raises UnsupportedSize if the hook saw too few operations to have seen them all.

    Any method needs about n + n / log2(n) operations for a random n-bit exponent. To leave a
    margin, only half of the second term is required.
    """
    length, seen = recording.operands.exponent_bits, len(recording.sequence)
    if seen < length + length / (2 * math.log2(length)):
        raise UnsupportedSize(
            f"The hook recorded {seen} operations, too few for an exponent of {length} bits:"
            " the code does not multiply only through impls/lib."
        )


def _survey(child: Child, question: Question) -> _Survey:
    observer = Observer(child)
    recordings = {name: observer.record(o) for name, o in _probes(question, child.lanes).items()}
    for name, recording in recordings.items():
        if not recording.operands.gives(recording.result):
            raise Misbehaved(f"Its hooked build gives a wrong result for the exponent '{name}'")
    typical = recordings[RANDOM]
    _require_coverage(typical)

    length = typical.operands.exponent_bits
    work = len(typical.sequence) * limbs(question.bits) ** 2
    calls = max(_MIN_SAMPLE, _WORK_PER_EXPONENT // work)
    for recording in recordings.values():
        observer.repeat(recording)
        observer.corrupt(recording, _sample(question, len(recording.sequence), calls, _ENDS))
    evidence = ModelEvidence()
    evidence.compare_all(recordings.values())

    bits = _sample(question, length, calls // 2)
    revealed = {}
    for name in (RANDOM, STRUCTURED):
        counts = revealed_bits(observer, recordings[name], bits, evidence)
        revealed[name] = {kind: round(n * length / len(bits)) for kind, n in counts.items()}
    exact = len(bits) == length and all(
        len(each.harmless) == len(each.sequence) for each in recordings.values()
    )
    exposure = Exposure(secret_bits=length, flipped=len(bits), exact=exact, exponent_bits=length)
    return _Survey(recordings, evidence, revealed, exposure)


def _describe(kind: Kind, survey: _Survey) -> str:
    typical, structured = survey.revealed[RANDOM][kind], survey.revealed[STRUCTURED][kind]
    opening = f"{_OBSERVATIONS[kind]} depends on the exponent"
    if not typical and not structured:
        return f"{opening}, but no flip singled out one of its bits."
    about = "" if survey.exposure.exact else "about "
    more = "" if structured == typical else f", and {about}{structured} if its low half is zero"
    total = survey.exposure.secret_bits
    return f"{opening}: it reveals {about}{typical} of {total} bits of a random one{more}."


def _findings(hooked: Build, survey: _Survey) -> list[Finding]:
    findings = []
    for kind, sites in survey.evidence.sites.items():
        for site, pair in sites.items():
            found = finding_at(kind, call_stack(hooked, site), DRIVER)
            inputs = [each.operands.in_hex() for each in pair]
            found.detail = _describe(kind, survey)
            found.confirmed = True
            found.witness = Witness(exponent_bits=survey.exposure.exponent_bits, inputs=inputs)
            found.revealed_bits = survey.revealed[RANDOM][kind]
            findings.append(found)
    return distinct(findings)


def _model(claims: dict[Kind, bool], survey: _Survey) -> OperationModel:
    """Returns what the cell stores, with the sequences of two exponents.

    They are the random exponent, and the first whose sequence or faults differ from it.
    """
    looks = {name: (r.sequence, r.lost_faults()) for name, r in survey.recordings.items()}
    shown = [RANDOM, next((name for name in looks if looks[name] != looks[RANDOM]), STRUCTURED)]
    return OperationModel(
        claims=claims,
        exponent_bits=survey.exposure.exponent_bits,
        sequences=[looks[name][0] for name in shown],
        harmless=[looks[name][1] for name in shown],
        revealed_bits=survey.revealed[RANDOM],
        revealed_bits_structured=survey.revealed[STRUCTURED],
        exponents=shown,
    )


def _judge(question: Question, build: Build) -> Cell:
    hooked = hooked_build(build)
    if question.bits < MIN_BITS:
        raise UnsupportedSize(f"Below {MIN_BITS} bits a fault can vanish by chance.")
    if question.length() < _MIN_LENGTH:
        raise UnsupportedSize(f"The model needs an exponent of at least {_MIN_LENGTH} bits.")
    claims = build.impl.manifest.ops.by_kind()
    notes = [f"The evidence comes from a hooked build of the same source, {hooked.info.sha256}."]
    with Child(toolchain.driver(DRIVER), hooked, question.bits) as child:
        _run_control(child, question)
        try:
            survey = _survey(child, question)
        except Unrepeatable:
            reason = "Its operations vary between calls with one input, so none can be compared."
            empty = OperationModel(
                claims=claims, exponent_bits=0, sequences=[], harmless=[], revealed_bits={}
            )
            return make_cell(
                question, build.info, "inconclusive", reason, Modelled(ops=empty), notes=notes
            )
        notes += child.notes()

    exposure = survey.exposure
    if not exposure.exact:
        typical = survey.recordings[RANDOM]
        notes.append(
            f"Sampled: {exposure.flipped} of {exposure.secret_bits} bits were flipped, and"
            f" {len(typical.harmless)} of {len(typical.sequence)} operations corrupted."
        )
    block = Modelled(ops=_model(claims, survey), exposure=exposure)
    if findings := _findings(hooked, survey):
        reason = " ".join(_describe(kind, survey) for kind in KINDS if survey.evidence.sites[kind])
        return leak_cell(question, build, reason, findings, None, block=block, notes=notes)
    faults = "single faults" if exposure.exact else "a sample of single faults"
    reason = (
        f"Neither the sequence of operations nor the outcome of {faults} differed between the"
        " exponents tried."
    )
    return make_cell(question, build.info, "pass", reason, block=block, notes=notes)


def ops(question: Question, build: Build) -> Answer:
    assert question.secret == "exponent"
    answer = answer_safely(question, build, lambda: Answer(_judge(question, build)))
    answer.cell.claim = None  # the timing claim is not what this engine tests
    return answer
