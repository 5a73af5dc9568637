"""Declares `check`."""

import threading

from ctexp.harness.build import Build
from ctexp.harness.check import plan, shrink, squares, statics, sweep
from ctexp.harness.check.block import Checked
from ctexp.harness.check.engine import check, failed, replay
from ctexp.harness.declaration import Engine, Setting
from ctexp.harness.engine import Answer, Question
from ctexp.harness.inputs import shortened, suites_of_length
from ctexp.harness.numbers import MAX_EXPONENT_BITS
from ctexp.harness.profiles import ByProfile
from ctexp.harness.roles import Role

_EVERY_KERNEL = (2, 65, 512, 1024, 1031, 1536, 2048, 3072, 4096)
_THOROUGH = ByProfile(False, True, True, standard_overview=False)

_generating = threading.Lock()


def _scripted(question: Question, build: Build, setting: Setting) -> Answer | None:
    """Runs each vector file with [Call] headings in a new process. Returns the first failure."""
    limit = build.impl.manifest.max_exponent_bits or MAX_EXPONENT_BITS
    for script in setting.vectors.scripts.get(question.bits, ()):
        calls = tuple(call.cut_to(limit) for call in script)
        if fault := replay(build, calls):
            answer = failed(question, build, fault)
            answer.cell.put(Checked(smallest=shrink.stored(fault)))
            return answer
    return None


def _examine(question: Question, build: Build, setting: Setting) -> Answer:
    if failure := _scripted(question, build, setting):
        return failure
    bits, seed = question.bits, question.seed
    used, proof_only = bits in setting.used_sizes, bits in setting.proof_only_sizes
    further = bits in setting.further_sizes
    thorough = used and not proof_only and _THOROUGH.of(setting)
    with _generating:
        edges = plan.edge_cases(bits, seed, proof_only) if used else []
        carries = plan.carry_cases(bits, seed, thorough) if used or further else []
    for length in setting.lengths if used else ():
        edges = [*edges, *suites_of_length(bits, seed, length)]
    limit = build.impl.manifest.max_exponent_bits
    vectors = setting.vectors.suites.get(bits, [])
    swept = list(squares.suites(bits, seed, sweep.lengths(question))) if used else []
    suites = (shortened(each, limit) for each in (edges, vectors, carries, swept))
    scripts = setting.vectors.scripts.get(bits, ())
    scripted = sum(len(call.lanes) for script in scripts for call in script)
    answer = shrink.with_smallest(check(question, build, *suites, earlier=scripted), build)
    if answer.cell.verdict == "pass" and (written := statics.first_write(question, build)):
        answer.cell.put(Checked(static_write=written))
        answer.cell.notes.append(str(written))
    return answer


ENGINE = Engine(
    name="check",
    role=Role.SCREEN,
    examine=_examine,
    crosses=True,
    sizes=ByProfile(
        (65, 512), _EVERY_KERNEL, _EVERY_KERNEL, quick_overview=(512,), standard_overview=(65,)
    ),
    block=Checked,
    remarks=statics.remarks,
)
