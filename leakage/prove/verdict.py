"""Turns a survey into a cell: its verdict, its findings, and the reason if there is no proof."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ctexp.harness import again, host
from ctexp.harness.build import Build
from ctexp.harness.display.residue import describe_amounts
from ctexp.harness.engine import ALL_SIZES, Question, make_cell
from ctexp.harness.findings import Finding, Frame, SeenAt
from ctexp.harness.results import Cell
from ctexp.harness.terms import NATIVE, SECRETS
from ctexp.leakage import claims, cpu_queries, go_symbols, sites
from ctexp.leakage.identity import distinct, position
from ctexp.leakage.prove import erasure
from ctexp.leakage.prove.block import Obstacle, Proof, Proved
from ctexp.leakage.prove.front_end import FRONT_ENDS
from ctexp.leakage.prove.kinds import finding_kind
from ctexp.leakage.prove.outcome import Cause, Dispatch, Location, Outcome, ReachedSite
from ctexp.leakage.prove.reach import own_functions
from ctexp.leakage.prove.scope import Axis
from ctexp.leakage.prove.survey import Point, Survey

MODEL = (
    "An attacker sees every branch, every address to the byte, the size of every allocation and the"
    " operands of every division and square root, and nothing else."
)

_CAUSES = {
    Cause.UNKNOWN_INSTRUCTION: "the prover has no rule for an instruction",
    Cause.SYSTEM_CALL: "the code makes a system call",
    Cause.THREADS: "the code uses threads",
    Cause.UNMODELLED_VALUE: "a branch or address depends on a value that the prover does not model",
    Cause.UNINITIALISED_VALUE: "a branch or address depends on uninitialised memory",
    Cause.UNKNOWN_TARGET: "the target of a jump is unknown",
    Cause.UNKNOWN_ADDRESS: "a store may land outside its object",
    Cause.UNKNOWN_SIZE: "the size of an allocation or a copy is unknown",
    Cause.INVALID_ACCESS: "an access may be invalid",
    Cause.TRAP: "the code may abort or trap",
    Cause.CALL_FAILED: "prepare or modexp may fail",
    Cause.CHANGED_MODE: "the floating-point mode may be left changed",
    Cause.OTHER_CONTEXTS: "the prover cannot follow what other contexts leave in static data",
    Cause.STEP_BUDGET: "the prover reached its limit on instructions",
    Cause.PATH_BUDGET: "the prover reached its limit on paths",
    Cause.MEMORY_BUDGET: "the prover reached its limit on memory",
}
_REMEDIES = {
    Cause.UNKNOWN_INSTRUCTION: "To get a proof, build without that instruction.",
    Cause.UNINITIALISED_VALUE: "To get a proof, initialise that memory.",
    Cause.CHANGED_MODE: "To get a proof, restore the mode on every path.",
    Cause.OTHER_CONTEXTS: "To get a proof, keep that state in the context.",
}
_POSSIBLE_FAULTS = {
    Cause.UNINITIALISED_VALUE,
    Cause.UNKNOWN_ADDRESS,
    Cause.INVALID_ACCESS,
    Cause.TRAP,
    Cause.CALL_FAILED,
    Cause.CHANGED_MODE,
    Cause.OTHER_CONTEXTS,
}
_MAYBE_A_FAULT = (
    "If some input can make that happen, the code is at fault. If none can, this is a limit of the"
    " prover, which could not rule it out."
)
_PROVERS_LIMIT = "This is a limit of the prover, and does not mean that the code is at fault."
_FAULTS = {
    "out-of-bounds": "It accesses memory out of bounds in {}.",
    "misaligned": "It accesses memory through a misaligned sp in {}, which crashes a real CPU.",
}
_GO_RUNTIME = "In Go, the usual cause is a channel, a new map, a sync.Pool, cgo or a system call."
_OTHER_CPU = (
    "There is no proof: while the library loaded, glibc, an ifunc or a constructor saw this CPU in"
    " place of the target."
)
_REFUSED = "There is no proof: the library exits while it loads on the target's CPU."
_UNSHOWN = "unshown-cpu"
_NAME_THE_CPU = (
    "Detect the CPU with CPUID or __builtin_cpu_supports, and run no code for a particular CPU"
    " while the library loads. Or limit the claim to this CPU, and run ctexp on each kind of CPU"
    " that you deploy on."
)


def _finding(site: ReachedSite) -> Finding:
    kind, remark = finding_kind(site.kind, site.aligned_kind)
    details = {"kind": kind, "remark": remark, "times": site.times, "in_loop": site.in_loop}
    return site.location.finding.model_copy(update=details)


def _obstacle(cause: str, location: Location) -> Obstacle:
    stack = location.stack()
    instruction = " ".join(stack[0].place.instruction()).strip() if stack[0].place else None
    blamed = sites.blamed_entry(sites.without_intrinsics(stack), Path())
    return Obstacle(cause=cause, instruction=instruction, **dict(blamed.frame()))


def _proof(question: Question, build: Build, survey: Survey) -> Proof:
    """Describes what the survey covers. `cell_of` later decides whether it is complete."""
    scope, outcome = survey.first.scope, survey.first.outcome
    features = host.cpu_features() if scope.features is None else scope.features
    machine = build.machine
    on_own_cpu = [each.outcome for point, each in survey.readings if point.cpu is None]
    outside = {name for each in on_own_cpu for name in each.outside_doit | each.outside_dit}
    unlisted = sorted(name for name in outside if not machine.is_branch(name))
    is_dit = FRONT_ENDS[machine].timing_list == "DIT"
    readings = [reading for _, reading in survey.readings]
    finished = [each for each in readings if each.is_finished] or readings
    unknown = frozenset.intersection(*(each.scope.secrets for each in finished))
    reached = {name for each in readings for name in each.outcome.functions}
    return Proof(
        complete=True,
        bits=question.bits or None,
        exponent_bits=list(scope.exponent_bits),
        sizes=survey.extent(Axis.SIZE),
        lengths=survey.extent(Axis.LENGTH),
        cpus=survey.cpus,
        unseen=sorted(survey.unseen),
        unrevisited=survey.unrevisited,
        unknown=[each for each in SECRETS if each in unknown],
        concrete=[each for each in SECRETS if each not in unknown],
        features=sorted(features & machine.dispatch_features),
        dispatch=outcome.dispatch,
        asks_cpu=cpu_queries.asks_cpu([build.path, *outcome.libraries]),
        runtime="go" if go_symbols.has_glue(build.path) else None,
        model=MODEL,
        instructions=sorted({name for each in on_own_cpu for name in each.mnemonics}),
        outside_doit=[] if is_dit else unlisted,
        outside_dit=unlisted if is_dit else None,
        unreached=sorted(own_functions(build) - reached),
        interpreted=sum(each.outcome.instructions for each in readings),
    )


def _key(finding: Finding) -> Hashable:
    return finding.kind, position(finding)


def _seen_at(question: Question, survey: Survey, points: Sequence[Point]) -> SeenAt | None:
    """Describes the simplest of the inputs that show a finding, or returns None for the usual ones.

    A range of sizes joins neighbours among the sizes that were interpreted with such inputs. If
    512, 1024 and 2048 were, and only the first two show it, the range is 512 to 1024.
    """
    simplest = min(points, key=Point.rank)
    if question.bits != ALL_SIZES and simplest.is_usual:
        return None
    seen = {point.bits for point in points}
    alike = (p.bits for p, _ in survey.readings if p == replace(simplest, bits=p.bits))
    sizes = sorted(seen.union(alike))
    runs = [list(run) for is_seen, run in itertools.groupby(sizes, seen.__contains__) if is_seen]
    return SeenAt(
        bits=[(run[0], run[-1]) for run in runs],
        exponent_bits=simplest.length,
        target=simplest.cpu,
        operands=simplest.operands or None,
    )


def _findings(
    question: Question, build: Build, survey: Survey
) -> tuple[list[tuple[Finding, Point]], list[str]]:
    """Returns each finding with the simplest point that shows it, and the notes on accept entries.

    An accept entry may limit its number of sites, so it is matched with the findings of one size
    and one CPU at a time.
    """
    assert question.secret is not None
    groups: defaultdict[Hashable, list[tuple[Finding, Point]]] = defaultdict(list)
    in_loop: dict[Hashable, bool] = {}
    sites.look_up(p for _, each in survey.readings for s in each.found for p in s.location.places)
    for point, reading in survey.readings:
        for found in map(_finding, reading.found):
            groups[point.bits, point.cpu].append((found, point))
            if found.in_loop is not None:
                in_loop[_key(found)] = in_loop.get(_key(found)) or found.in_loop
    notes: list[str] = []
    sightings: defaultdict[Hashable, list[tuple[Finding, Point]]] = defaultdict(list)
    for group in groups.values():
        judged = {_key(found): found for found in distinct([found for found, _ in group])}
        for key, found in judged.items():
            found.in_loop = in_loop.get(key)
        notes += claims.judge(build, question.secret, list(judged.values()))
        for found, point in group:
            sightings[_key(found)].append((judged[_key(found)], point))
    merged = []
    for seen in sightings.values():
        worst = [each for each in seen if each[0].breaks_claim] or seen
        found, point = min(worst, key=lambda each: each[1].rank())
        found.seen_at = _seen_at(question, survey, [each for _, each in worst])
        merged.append((found, point))
    return merged, list(dict.fromkeys(notes))


def breaks_claim(question: Question, build: Build, survey: Survey) -> bool:
    has_fault = any(site.kind in _FAULTS for _, each in survey.readings for site in each.found)
    findings, _ = _findings(question, build, survey)
    return has_fault or any(found.breaks_claim for found, _ in findings)


def _where(question: Question, point: Point) -> str:
    parts = (
        f"at {point.bits} bits" if question.bits == ALL_SIZES else "",
        f"for an exponent of {point.length} bits" if point.length else "",
        f"for {point.operands}" if point.operands else "",
        f"on {point.cpu}" if point.cpu else "",
    )
    return "".join(f" {part}" for part in parts if part)


def _line(obstacle: Obstacle) -> str:
    return obstacle.function + (f" ({obstacle.file}:{obstacle.line})" if obstacle.file else "")


def _where_it_asks(build: Build, outcome: Outcome) -> Location:
    """Returns where the prover had to give up the library's constructors, or else the library's
    first instruction that asks for the CPU."""
    shown = FRONT_ENDS[build.machine].shown_cpu
    questions = shown.questions(outcome.libraries) if shown else []
    return outcome.left_loading_at or Location((*questions, sites.Place(build.path, 0))[:1])


def _doubt(
    question: Question, build: Build, survey: Survey, proof: Proof, findings: Iterable[Finding]
) -> tuple[str, Point, bool] | None:
    """Returns None if there is a proof. Otherwise it sets `proof.obstacle` where there is one.

    It then returns the reason, the point that has no proof, and whether the cell is suspect:
    whether a leak may hide on a path that the tests will not run either.
    """
    stops = [
        (point, each.outcome.stop, survey.is_suspect(each))
        for point, each in survey.readings
        if each.outcome.stop and not survey.is_only_left(point, each)
    ]
    known = set(map(position, findings))
    unclear = [
        (point, found)
        for point, each in survey.readings
        if each.outcome.complete
        for found in map(_finding, each.unclear)
        if position(found) not in known
    ]
    stops.sort(key=lambda each: (not each[2], each[0].rank()))
    if stops and (stops[0][2] or not (unclear or survey.unfollowed or survey.unshown)):
        point, stop, is_suspect = stops[0]
        obstacle = proof.obstacle = _obstacle(stop.cause, stop.location)
        at = f", at `{obstacle.instruction}`" if obstacle.instruction else ""
        whose = _MAYBE_A_FAULT if stop.cause in _POSSIBLE_FAULTS else _PROVERS_LIMIT
        if proof.runtime and stop.cause == Cause.UNMODELLED_VALUE:
            whose = f"{whose} {_GO_RUNTIME}"
        if remedy := _REMEDIES.get(stop.cause):
            whose = f"{whose} {remedy}"
        why = f"{_CAUSES[stop.cause]} in {_line(obstacle)}{at}. {whose}"
    elif unclear:
        (point, found), is_suspect = min(unclear, key=lambda each: each[0].rank()), True
        frame = found.model_dump(include={*Frame.model_fields})
        proof.obstacle = Obstacle(cause="other-operands", **frame)
        why = (
            f"for some values of the other operands, {proof.obstacle.function} may leak the"
            f" {question.secret}."
        )
    elif survey.unfollowed:
        (point, lead), is_suspect = survey.unfollowed[0], True
        proof.obstacle = _obstacle("search-budget", lead.location)
        why = (
            f"{_line(proof.obstacle)} takes another path there, and the search had no budget left."
        )
    elif survey.unshown:
        (point, reading), is_suspect = survey.unshown[0], True
        proof.obstacle = _obstacle(_UNSHOWN, _where_it_asks(build, reading.outcome))
        why = (
            "the library detects the CPU while it loads, and the prover cannot show it another one"
            f" in {_line(proof.obstacle)}. So its code for other CPUs was not examined."
        )
    elif survey.first.saw_its_cpu:
        return None
    else:
        is_refused = survey.first.outcome.dispatch == Dispatch.REFUSED
        return _REFUSED if is_refused else _OTHER_CPU, survey.readings[0][0], False
    return f"There is no proof{_where(question, point)}: {why}", point, is_suspect


def _options(point: Point) -> dict[str, object]:
    """Returns the options of a command that examines this point again.

    They name neither the CPU nor the operands, since a cell of that size finds those by itself.
    """
    if point.other_bits:  # Only a cell for all sizes finds those.
        return {}
    return {"bits": point.bits} | ({"exponent_bits": point.length} if point.length else {})


def _fault_cell(question: Question, build: Build, survey: Survey, block: Proved) -> Cell | None:
    """Returns a `wrong` cell if some access is out of bounds or misaligned."""
    faults = [(p, s) for p, each in survey.readings for s in each.found if s.kind in _FAULTS]
    if not faults:
        return None
    point, first = min(faults, key=lambda each: each[0].rank())
    alike = [site for where, site in faults if where == point and site.kind == first.kind]
    strays = distinct([_finding(site) for site in alike])
    for stray in strays:
        stray.breaks_claim, stray.seen_at = True, _seen_at(question, survey, [point])
    reason = _FAULTS[first.kind].format(strays[0].function + _where(question, point))
    cell = make_cell(question, build.info, "wrong", reason, block, findings=strays)
    if question.bits == ALL_SIZES:
        again.amend(cell, **_options(point))
    return cell


def cell_of(question: Question, build: Build, survey: Survey, glances: bool) -> Cell:
    """Returns the cell for a survey.

    With `glances`, it also counts the residue of a secret that is not claimed to be erased.
    """
    assert question.secret is not None
    proof = _proof(question, build, survey)
    block = Proved(proof=proof)
    shown, notes = _findings(question, build, survey)
    findings = [found for found, _ in shown]
    doubt, point, is_suspect = _doubt(question, build, survey, proof, findings) or (
        None,
        None,
        False,
    )
    proof.complete = doubt is None
    if faulty := _fault_cell(question, build, survey, block):
        return faulty
    left = erasure.judge(question, build, survey, proof, glances)
    for line in left.breaking:
        line.finding.seen_at = _seen_at(question, survey, line.points)
        shown.append((line.finding, min(line.points, key=Point.rank)))
    reason = f"Proved: no branch, address or division depends on the {question.secret}."
    if findings:
        rest = " Nothing else depends on it, whatever its value." if proof.complete else ""
        reason = claims.describe_findings(findings, question.secret) + rest
    if left.erasure and left.breaking:
        amounts = f"The {question.secret} is not erased: {describe_amounts(left.erasure.bytes)}."
        reason = f"{reason} {amounts}" if findings or proof.complete else amounts
    if shown:
        findings = [found for found, _ in shown]
        cell = claims.leak_cell(question, build, reason, findings, doubt, notes, block=block)
    elif doubt:
        cell = make_cell(question, build.info, "inconclusive", doubt, block)
    else:
        cell = make_cell(question, build.info, "pass", reason, block)
    cell.erasure = left.erasure
    if cell.breaks_claim and question.bits == ALL_SIZES:
        failing = [where for found, where in shown if found.breaks_claim]
        again.amend(cell, **_options(min(failing, key=lambda each: (each.bits, each.rank()))))
    if point and is_suspect and cell.verdict == "inconclusive" and cell.claim != "none":
        cell.suspect = True
        if proof.obstacle and proof.obstacle.cause == _UNSHOWN:
            cell.next_step = again.step(cell, _NAME_THE_CPU, target=NATIVE)
        elif question.bits == ALL_SIZES or point.length or point.cpu:
            text = "Examine those inputs by themselves, so that the tests run on them too."
            target = {"target": point.cpu} if point.cpu else {}
            cell.next_step = again.step(cell, text, engines=None, **_options(point), **target)
    cell.notes += [*left.notes, *survey.notes, *go_symbols.notes(build.path)]
    return cell
