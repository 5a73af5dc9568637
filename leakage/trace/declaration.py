"""Declares `trace`."""

import functools
from collections.abc import Iterator

from ctexp.harness.build import Build
from ctexp.harness.declaration import Change, Engine, Setting
from ctexp.harness.engine import Answer, Question
from ctexp.harness.profiles import ByProfile
from ctexp.harness.roles import Role
from ctexp.harness.terms import OBSERVERS, SECRETS
from ctexp.leakage.trace import toolbuild
from ctexp.leakage.trace.block import Traced
from ctexp.leakage.trace.engine import Flips, trace
from ctexp.leakage.trace.recovery.trial import Training
from ctexp.leakage.trace.sections import sections
from ctexp.leakage.trace.tracer import KINDS
from ctexp.leakage.valgrind import VALGRIND, under_valgrind

FLIPS = ByProfile(
    Flips(sample=16, training=Training()),
    Flips(training=Training()),
    Flips(sample=256, training=Training(events=1 << 30)),
    quick_overview=Flips(sample=64, exact_bits=0, training=Training()),
)

# Where there is a proof, trace only cross-checks it, and so does far less.
_FLIPS_IF_PROVED = Flips(sample=2, exact_bits=0, long_events=0, most_events=24 << 20)
# Counts from different flips may differ by this share of the secret's bits without failing a gate.
_SAMPLING_SLACK = 0.35


def _examine(question: Question, build: Build, setting: Setting) -> Answer:
    flips = _FLIPS_IF_PROVED if setting.is_proved(question) else FLIPS.of(setting)
    return under_valgrind(functools.partial(trace, flips=flips))(question, build)


def _self_test() -> str:
    with toolbuild.tool_folder():
        return "its tool builds against this Valgrind"


def _more_exposed(change: Change) -> Iterator[str]:
    old, new = Traced.of(change.old), Traced.of(change.new)
    if not (old.exposed_bits and new.exposed_bits and old.exposure and new.exposure):
        return
    same_flips = change.same_seed and old.exposure == new.exposure
    for observer in OBSERVERS:
        before, after = old.exposed_bits.get(observer, 0), new.exposed_bits.get(observer, 0)
        # Another random secret gives another count, so only a clear rise means anything.
        clean = before == 0 and old.exposure.exact and not change.old.findings
        slack = 0 if same_flips or clean else _SAMPLING_SLACK * new.exposure.secret_bits
        if after > before + slack:
            yield f"{after} bits are exposed to a {observer} observer, up from {before}."


def _differences(change: Change) -> Iterator[str]:
    before, after = Traced.of(change.old), Traced.of(change.new)
    for what, old, new in (
        ("Exposed", before.exposed_bits, after.exposed_bits),
        ("Recovered", before.recovered_bits, after.recovered_bits),
    ):
        if old and new and old != new:
            counts = [f"{o} {new[o]}, was {old.get(o)}" for o in new if new[o] != old.get(o)]
            of = f"of the {change.new.secret} at {change.new.bits} bits"
            yield f"{what} bits {of}, by observer: {'; '.join(counts)}."


ENGINE = Engine(
    name="trace",
    role=Role.TEST,
    examine=_examine,
    secrets=SECRETS,
    sizes=ByProfile((512,), (512, 1024), (512, 1024, 2048), standard_overview=(512,)),
    tools=(VALGRIND,),
    self_test=_self_test,
    block=Traced,
    crosses=True,
    finds=frozenset(KINDS),
    regressions=_more_exposed,
    limits="trace sees every branch, address and division, but only for the values of the secret"
    " that it tries.",
    differences=_differences,
    sections=sections,
)
