"""Declares `dudect`."""

from collections.abc import Iterator, Sequence

from ctexp.harness.declaration import Asked, Engine, Planned, Setting
from ctexp.harness.engine import Answer, Question
from ctexp.harness.profiles import ByProfile
from ctexp.harness.roles import Role
from ctexp.harness.terms import SECRETS
from ctexp.leakage.dudect.block import Timing
from ctexp.leakage.dudect.sections import remarks, sections


def _examine(asked: Sequence[Asked], setting: Setting) -> Iterator[Answer]:
    from ctexp.leakage.dudect.schedule import share_time

    return share_time(asked, setting)


def _leaves_out(question: Question, run: Planned) -> bool:
    """Says whether a cell is too slow to run by default, which happens from 2048 bits on.

    With blinding or a tolerance, the test cannot use a short exponent. An overview has time only
    for the secret `exponent`.
    """
    only_full = bool(question.blinding or run.tolerance)
    costly = only_full or (run.overview and question.secret != "exponent")
    return costly and question.bits >= 2048


ENGINE = Engine(
    name="dudect",
    role=Role.TIMING,
    examine_together=_examine,
    secrets=SECRETS,
    sizes=ByProfile((512,), (512, 2048), (512, 1024, 2048)),
    leaves_out=_leaves_out,
    block=Timing,
    finds=frozenset({"timing"}),
    limits="dudect times a few classes of input on this host, and its bound is on the shift of a"
    " typical call. Above 512 bits the tight bound is for a short exponent.",
    sections=sections,
    remarks=remarks,
)
