"""The `ctgrind` engine: branches and addresses that depend on a secret, found by memcheck."""

import contextlib
import functools
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ctexp.harness import cross
from ctexp.harness.assessment.evidence import is_same_binary
from ctexp.harness.build import Build
from ctexp.harness.child import Child, words
from ctexp.harness.engine import Answer, Question
from ctexp.harness.errors import Misbehaved
from ctexp.harness.files import ROOT
from ctexp.harness.findings import Finding
from ctexp.harness.inputs import other_lengths
from ctexp.harness.machine.architecture import Architecture
from ctexp.harness.numbers import pack, seeded
from ctexp.harness.operands import Operands, random_operands
from ctexp.harness.results import Cell
from ctexp.harness.terms import ADDRESS_KINDS, SECRETS, Secret
from ctexp.leakage import valgrind
from ctexp.leakage.accepting import acceptance
from ctexp.leakage.claims import require_secret_bits
from ctexp.leakage.cpu_queries import may_take_other_path
from ctexp.leakage.ctgrind.memcheck import Report, read_reports
from ctexp.leakage.go_symbols import has_glue
from ctexp.leakage.guest import server
from ctexp.leakage.guest.block import UnderValgrind
from ctexp.leakage.guest.log import Log, watching
from ctexp.leakage.identity import distinct
from ctexp.leakage.sites import MemoryMap, finding_at

DRIVER = ROOT / "leakage" / "ctgrind" / "taint.c"
_GO_THREADS = DRIVER.with_name("go_threads.c")
OPTIONS = [
    "--xml=yes",
    "--error-limit=no",
    "--default-suppressions=no",
    "--leak-check=no",
    "--num-callers=24",
    "--expensive-definedness-checks=yes",
    "--keep-debuginfo=yes",
    # Otherwise a secret jump target is blamed on the last load before it, and reads as an address.
    "--px-default=allregs-at-each-insn",
    "--vex-iropt-unroll-thresh=0",
    # Otherwise VEX merges the two branches of `a && b`, and a public index then reads as secret.
    "--vex-guest-chase=no",
]

_MANY_CALLS = 65  # on one context, for code that renews its blinding every 32 or 64
_CONTROL = "planted_leaks"


@dataclass(frozen=True)
class _Run:
    findings: list[Finding]
    memory_errors: list[Report]
    control_seen: bool
    results_right: bool
    dispatches: bool
    notes: list[str]
    lengths: set[int]  # of the exponents in the calls that ended
    log: Log


def _calls(question: Question, lanes: int) -> Iterator[tuple[Operands, int]]:
    """Yields operands, each with the number of calls to make on one context.

    Memcheck covers every value of the secret at once, but only on the paths that the public inputs
    choose. So the lengths and the other operands vary, and a context is used again.
    """
    rng, bits = seeded("ctgrind", question.bits, question.seed), question.bits
    yield random_operands(rng, bits, lanes, question.length()), 1
    yield random_operands(rng, bits, lanes, question.length(17)), 2
    shortest = question.length(4)
    yield random_operands(rng, bits, lanes, shortest), _MANY_CALLS if shortest <= 32 else 1
    for length in question.lengths(other_lengths(bits)):
        yield random_operands(rng, bits, lanes, length), 1
    plain = random_operands(rng, bits, lanes, question.length(24))
    for name in ("base", "exponent", "modulus"):
        extremes = (plain.operand(name).extremes(modulus).values() for modulus in plain.modulus)
        for values in zip(*extremes, strict=True):
            yield plain.having(name, values), 1


def _request(operands: Operands, calls: int, secret: Secret | None) -> bytes:
    """Encodes a request for taint.c. If `secret` is None, nothing is marked."""
    operand = operands.operand(secret or "exponent")
    mask = pack([operand.secret_mask if secret else 0], operand.bits)
    return words(SECRETS.index(operand.name), calls) + operands.encode() + mask


def _driver(build: Build) -> Path:
    more = [_GO_THREADS] if has_glue(build.path) else []
    return valgrind.driver(DRIVER, *more, machine=build.machine)


@contextlib.contextmanager
def _memcheck(machine: Architecture) -> Iterator[server.ServerSetup]:
    """Sets memcheck up so that each process writes its reports to a file named by its id."""
    with tempfile.TemporaryDirectory(prefix="ctexp-") as name:
        tools = Path(name) / "tools"
        tools.symlink_to(valgrind.tools_folder(machine))
        xml = f"--xml-file={name.replace('%', '%%')}/%p.xml"
        env = valgrind.environment(machine, tools) | valgrind.openssl_environment(machine)
        command = [*valgrind.command("memcheck", machine), *OPTIONS, xml]
        yield server.ServerSetup(command, env, Path(name))


def _can_end(child: Child, build: Build) -> bool:
    """Says whether Valgrind can exit. Under qemu-user it cannot if the code left a thread running.

    Valgrind ends other threads with a signal that qemu-user lacks. Two threads are normal there:
    the driver's, and one of qemu's own.
    """
    threads = list(Path(f"/proc/{child.driver_pid}/task").iterdir())
    return not cross.is_foreign(build.machine) or len(threads) <= 2


def _run(question: Question, build: Build, secret: Secret | None, brief: bool = False) -> _Run:
    driver, prepare = _driver(build), functools.partial(_memcheck, build.machine)
    right, lengths, memory, notes, reports = True, set(), None, [], []
    ended = True
    with contextlib.ExitStack() as files:
        with watching() as log:
            started = server.start(tuple(OPTIONS), prepare, driver, build, question.bits, log)
            child, folder = files.enter_context(started)
            with child:
                memory = MemoryMap(child.driver_pid)  # now, in case the first call ends it
                for operands, calls in islice(_calls(question, child.lanes), 2 if brief else None):
                    limit = valgrind.SLOWDOWN * child.call_limit(calls * operands.exponent_bits)
                    result = child.ask(_request(operands, calls, secret), limit)
                    right &= operands.gives(result)
                    lengths.add(operands.exponent_bits)
                memory, notes = MemoryMap(child.driver_pid), child.notes()
                if ended := _can_end(child, build):
                    child.finish(child.call_limit(1))
        if memory:
            xml = folder / f"{child.driver_pid}.xml"
            reports = list(read_reports(xml, memory, build.machine, ended))
            xml.unlink()

    control, findings = set(), []
    for report in reports:
        top = report.stack[0]
        if top.place and top.place.path == driver and _CONTROL in (top.function or ""):
            control.add(report.kind)
        elif report.kind:
            stack = valgrind.from_outermost_stand_in(report.stack, driver)
            findings.append(finding_at(report.kind, stack, driver))
            findings[-1].times = report.times
    return _Run(
        findings=distinct(findings),
        memory_errors=[report for report in reports if report.kind is None],
        control_seen=control >= {"branch", "address"},
        results_right=right,
        dispatches=may_take_other_path(build, memory.libraries() if memory else []),
        notes=notes,
        lengths=lengths,
        log=log,
    )


def _doubt(build: Build, run: _Run, uninitialised: list[Finding]) -> str | None:
    """Returns why the absence of findings in this run would mean nothing."""
    if uninitialised:
        where = uninitialised[0].function
        return f"It uses uninitialised memory in {where}, which memcheck cannot tell from a secret."
    if run.memory_errors:
        error = run.memory_errors[0]
        where = finding_at("address", error.stack, _driver(build)).function
        return f"Memcheck reports a memory error in {where}: {error.what}."
    if not run.results_right:
        return "Its results are wrong under Valgrind, so what ran there is not what runs natively."
    return run.log.doubt


def _is_disproved(found: Finding, build: Build, proof: Cell | None) -> bool:
    """Says whether a proof overrules a branch that memcheck reported.

    If a secret chose a row, memcheck takes the test `row + i < row + n` for secret. It does not see
    that the distance of the two pointers is public, and a proof does. So a proof of the same code
    overrules memcheck if it found no secret branch at all, and found a secret address in that
    function.
    """
    if found.kind != "branch" or proof is None:
        return False
    is_same_code = is_same_binary(proof.build, build.info) and not proof.block.is_about_one_path()
    if not is_same_code or proof.block.left_out() or not proof.block.covers(found):
        return False
    kinds = {each.kind for each in proof.findings}
    here = {each.kind for each in proof.findings if each.function == found.function}
    return "branch" not in kinds and not here.isdisjoint(ADDRESS_KINDS)


def ctgrind(
    question: Question, build: Build, brief: bool = False, proof: Cell | None = None
) -> Answer:
    """Examines one secret under memcheck.

    `brief` tries only a full and a short exponent, which is enough to cross-check a proof.
    """
    secret = require_secret_bits(question)
    run = _run(question, build, secret, brief)
    if run.log.lacked and not run.findings:
        return run.log.skipped(question, build)
    if not run.control_seen:
        raise Misbehaved("Memcheck missed the planted leak, so it was not tracking the secret")

    # What memcheck also reports when nothing is marked may be uninitialised memory and not the
    # secret. It makes no difference at a site that the manifest accepts.
    manifest = build.impl.manifest
    unmarked = _run(question, build, None).findings if run.findings else []
    uninitialised = [f for f in unmarked if not acceptance(manifest, secret, f)]
    findings = distinct(uninitialised + run.findings)[len(uninitialised) :]
    disproved = [found for found in findings if _is_disproved(found, build, proof)]
    findings = [found for found in findings if found not in disproved]
    notes = run.notes + [
        f"Memcheck suspects a branch in {function}, but it is proved not to depend on the {secret}."
        for function in dict.fromkeys(found.function for found in disproved)
    ]
    doubt = _doubt(build, run, uninitialised)
    clean = f"Memcheck found no branch or address that depends on the {secret}."
    hidden = build.machine.valgrind.hides if run.dispatches else None
    block = UnderValgrind(
        exponent_lengths=sorted(run.lengths), shortened=question.length() not in run.lengths
    )
    return run.log.verdict(
        question, build, findings, doubt, clean, hidden, block=block, notes=notes
    )
