"""The `prove` engine's entry point, which runs the searches that a cell needs."""

import functools
import threading
from collections.abc import Callable
from dataclasses import replace
from weakref import WeakKeyDictionary

from ctexp.harness.build import Build
from ctexp.harness.check.engine import accepted_sizes
from ctexp.harness.engine import ALL_SIZES, Answer, Question
from ctexp.harness.errors import Misbehaved, UnsupportedSize
from ctexp.leakage.claims import require_secret_bits
from ctexp.leakage.confirm.findings import confirm
from ctexp.leakage.prove import control, loading
from ctexp.leakage.prove.scope import Axis
from ctexp.leakage.prove.search import Search
from ctexp.leakage.prove.survey import Survey, numbers
from ctexp.leakage.prove.verdict import breaks_claim, cell_of

# The sizes at which RSA and Diffie-Hellman are deployed, and one with a partial top limb.
SIZES = (512, 1024, 1031, 1536, 2048, 3072, 4096)
_TYPICAL_BITS = 2048

_control_lock = threading.Lock()
_control_passes = functools.cache(control.control_passes)
_accepted: WeakKeyDictionary[Build, list[int]] = WeakKeyDictionary()


def _accepted_sizes(build: Build) -> list[int]:
    if build not in _accepted:
        _, _accepted[build] = accepted_sizes(build)
    return _accepted[build]


def _is_worth_going_on(question: Question, build: Build, survey: Survey) -> bool:
    """Says whether a search for other inputs could change the verdict.

    It cannot if the usual inputs have no proof, break the claim, or leak a secret without a claim.
    """
    first = survey.first
    if not (first.is_finished and first.found):
        return first.is_finished
    assert question.secret is not None
    has_claim = build.impl.manifest.has_claim_on(question.secret)
    return has_claim and not breaks_claim(question, build, survey)


def _is_typical(build: Build, bits: int) -> bool:
    """Says whether the cell of this size should count residue that no claim forbids.

    That takes an extra proof. So among the usual sizes, only the supported one nearest to 2048 bits
    does it.
    """
    nearer = {it for it in SIZES if abs(it - _TYPICAL_BITS) < abs(bits - _TYPICAL_BITS)}
    try:
        return bits not in SIZES or not nearer or nearer.isdisjoint(_accepted_sizes(build))
    except Misbehaved:  # at some other size, which the cell for all sizes reports
        return True


def _at_one_size(question: Question, build: Build, revisits: bool = False) -> Survey:
    search = Search(question, build)
    if not search.survey.first.outcome.complete:
        loading.load(build, question.bits)  # which raises if the size is not supported
    elif _is_worth_going_on(question, build, search.survey):
        search.run(revisits)
    return search.survey


def _at_all_sizes(
    question: Question, build: Build, full_length: bool, tell: Callable[[str], None]
) -> Survey:
    """Returns the survey for the cell that stands for all sizes.

    It includes the surveys of the usual sizes. The search through the other sizes starts from the
    least usual size that was searched itself.
    """
    accepted = _accepted_sizes(build)
    if not accepted:
        raise UnsupportedSize("It supports no size.")
    below = [bits for bits in accepted if bits <= SIZES[-1]]
    sizes = [bits for bits in SIZES if bits in accepted] or below[-1:] or accepted[:1]
    usual = [replace(question, bits=bits) for bits in sizes]
    if full_length:
        usual = [replace(each, exponent_bits=each.length()) for each in usual]
    surveys = [_at_one_size(each, build) for each in usual]
    if start := next((each.first.scope.bits for each in surveys if each.is_searched), None):
        search = Search(replace(question, bits=start), build, numbers(accepted), full_length, tell)
        search.run()
        whole = search.survey
    else:
        whole = Survey(surveys[0].readings[:1], {Axis.SIZE: numbers(accepted)})
    for survey in surveys:
        whole.include(survey)
    return whole


def prove(
    question: Question,
    build: Build,
    full_length: bool = False,
    names_cpus: bool = False,
    names_sizes: bool = False,
    tell: Callable[[str], None] = lambda _: None,
) -> Answer:
    """Answers the question with one cell, and tries to confirm its findings.

    `full_length` makes the cell for all sizes use only exponents as long as the modulus.
    `names_cpus` says that the user gave --target, so it is no obstacle if the library cannot be
    shown another CPU. `names_sizes` says that the user gave --bits. There is then no cell for all
    sizes, so each cell makes the second visits of revisits.py itself.
    """
    secret = require_secret_bits(question)
    with _control_lock:
        if not _control_passes(build.machine):
            raise Misbehaved("The prover missed a planted leak, or found one in code that has none")
    if question.bits == ALL_SIZES:
        survey = _at_all_sizes(question, build, full_length and not question.exponent_bits, tell)
    else:
        survey = _at_one_size(question, build, revisits=names_sizes)
    if names_cpus:
        survey.unshown.clear()
    glances = question.bits != ALL_SIZES and (names_sizes or _is_typical(build, question.bits))
    cell = cell_of(question, build, survey, glances)
    confirm(cell, build, secret, survey.readings, names_sizes)
    return Answer(cell)
