"""Declares `prove`."""

from collections.abc import Iterator

from ctexp.harness.assessment.evidence import is_proof
from ctexp.harness.declaration import Change, Engine
from ctexp.harness.display.text import spans
from ctexp.harness.host import Tool
from ctexp.harness.profiles import ByProfile
from ctexp.harness.roles import Role
from ctexp.harness.terms import OBSERVERS, SECRETS
from ctexp.leakage.prove import erasure_section, programs
from ctexp.leakage.prove.block import Proof, Proved
from ctexp.leakage.prove.engine import SIZES, prove
from ctexp.leakage.prove.sections import caveats, sections
from ctexp.leakage.prove.survey import ranges, spanned


def _is_same_search(change: Change, old: Proof, new: Proof) -> bool:
    """Says whether what the two searches left out can be compared.

    Other CPU features or another tuning may select other kernels, and a baseline from the first
    release has no search at all.
    """
    picks = [cell.build and cell.build.tuning for cell in (change.old, change.new)]
    return bool(old.sizes or old.lengths) and old.features == new.features and picks[0] == picks[1]


def _more_left_out(change: Change, has_same_inputs: bool) -> Iterator[str]:
    """Yields a sentence for each thing that the new proof leaves out and the old one covered.

    With other values of a fixed operand, a budget may run out a little sooner or later. So a longer
    range of something that was left out before counts only if `has_same_inputs`.
    """
    before = change.old.block.left_out()
    for what, left in change.new.block.left_out().items():
        more = ranges(spanned(left) & ~spanned(before.get(what, [])))
        if what not in before or (more and has_same_inputs):
            yield f"The proof now leaves out {what}" + (f" of {spans(more)} bits." if more else ".")


def _less_proved(change: Change) -> Iterator[str]:
    """Yields a sentence for each way in which the new cell proves less than the baseline's."""
    old, new = Proved.of(change.old).proof, Proved.of(change.new).proof
    if old is None or not is_proof(change.old) or change.new.skip_cause in ("cpu", "failed"):
        return
    if new is None or not is_proof(change.new):
        yield "The baseline's proof is lost."
    elif narrowed := [each for each in new.concrete if each in old.unknown]:
        yield f"The proof no longer holds for every {' and '.join(narrowed)}."
    elif _is_same_search(change, old, new):
        yield from _more_left_out(change, has_same_inputs=change.same_seed or not new.concrete)
        if lost := [cpu for cpu in old.cpus if new.asks_cpu and cpu not in new.cpus]:
            yield f"The proof no longer covers the code for {' and '.join(lost)}."


def _self_test() -> str:
    programs.prover()
    return "the prover builds"


ENGINE = Engine(
    name="prove",
    role=Role.PROOF,
    examine=lambda question, build, setting: prove(
        question, build, setting.full_length, setting.names_cpus, setting.names_sizes, setting.tell
    ),
    secrets=SECRETS,
    sizes=ByProfile.always(SIZES),
    sweeps=True,
    tools=(Tool("g++"),),
    self_test=_self_test,
    crosses=True,
    block=Proved,
    finds=frozenset({*OBSERVERS, "div"}),
    regressions=_less_proved,
    limits="prove examines branches, addresses and divisions for every value of the secret, at the"
    " sizes and exponent lengths that it names. It does not cover data-dependent prefetchers.",
    sections=lambda ranking: (*sections(ranking), *erasure_section.section(ranking)),
    caveats=caveats,
)
