"""Turns the auditor's sites into findings, and decides which of them are suppressed."""

from collections.abc import Sequence
from typing import NamedTuple

from ctexp.harness.findings import Finding
from ctexp.leakage import identity, sites
from ctexp.leakage.audit import confirmation, memcheck_view, residue, suppressions
from ctexp.leakage.audit.auditor import Launch, Message, calls_at, only_aborts
from ctexp.leakage.audit.endings import FAULTS
from ctexp.leakage.audit.memcheck_view import Error
from ctexp.leakage.audit.stacks import Places, Stacks, is_silenced
from ctexp.leakage.audit.suppressions import Suppression
from ctexp.leakage.prove.kinds import finding_kind

_CALL_NUMBER = 6  # The auditor reports a secret call number as the argument with this index.
_SILENCED = "The program turned reports off here, with VALGRIND_DISABLE_ERROR_REPORTING."
_REVEALED = Error(suppressions.REVEALED)
_REVEALING = ("branch", "allocation", "mask")
_HIDES_RESIDUE = (
    "It is accepted, but --erasure cannot see the bytes that follow from what it reveals. If those"
    f" may stay, add an entry of the kind {suppressions.REVEALED} for it."
)


class _Verdict(NamedTuple):
    accepted: str | None
    remark: str | None = None


def _rank(found: Finding) -> tuple[bool, bool]:
    return not found.breaks_claim, not found.confirmed


def _times(site: Message) -> int:
    return sum(count for _, count in site["runs"]) or 1


def _leaks(message: Message) -> list[Message]:
    return [site for site in message["sites"] if site["kind"] not in FAULTS]


def _argument(call: Message) -> str:
    if call["argument"] == _CALL_NUMBER:
        return "the call's number"
    return f"argument {call['argument'] + 1} of {call['name']}"


def _covers(entry: Suppression, error: Error) -> bool:
    is_any_argument = entry.kind == suppressions.SYSTEM_CALL and error.kind == suppressions.PARAM
    return is_any_argument or (entry.kind, entry.parameter) == error


def _finding(site: Message, verdict: _Verdict, answer: Message, stacks: Stacks) -> Finding:
    kind, remark = finding_kind(site["kind"], site["aligned_kind"])
    found = sites.finding_in(kind, stacks.entries(site["stack"]))
    if calls := calls_at(site, answer):
        remark = f"The secret is in {' and in '.join(map(_argument, calls))}."
    found.remark, found.times = verdict.remark or remark, _times(site)
    found.accepted, found.breaks_claim = verdict.accepted, verdict.accepted is None
    return found


def _reveals(site: Message, answer: Message) -> bool:
    """Says whether, under --erasure, a site can copy a secret unseen, as `if (bit) copy = 1` does.

    After such a site, the audit treats what the site revealed as public, and so finds no residue of
    it.
    """
    if "residue" not in answer or site["kind"] == "residue" or only_aborts(site, answer):
        return False
    return site["kind"] in _REVEALING or {"stack": site["stack"]} in answer["unknown_places"]


class Judge:
    """Applies the suppressions to the sites of one audit, and remembers which entries it used."""

    def __init__(self, entries: Sequence[Suppression]) -> None:
        self._entries = entries
        self._used: set[Suppression] = set()
        self._reasons: dict[object, str | None] = {}

    def unused(self, erasure: bool) -> list[Suppression]:
        """Returns the entries that matched no site.

        Without `erasure` it leaves out the entries about residue, so that one file can serve audits
        with and without --erasure.
        """
        idle = () if erasure else (suppressions.RESIDUE, suppressions.REVEALED)
        return [it for it in self._entries if it not in self._used and it.kind not in idle]

    def _match(self, errors: Sequence[Error], places: Places) -> str | None:
        """Returns the reason for accepting a site if an entry matches each of its errors."""
        candidates = [[each for each in self._entries if _covers(each, it)] for it in errors]
        if not all(candidates):
            return None
        stack = memcheck_view.stack_of(places)
        matching = [[each for each in entries if each.matches(stack)] for entries in candidates]
        if not all(matching):
            return None
        self._used.update(*matching)
        return f"Suppressed by {' and '.join(dict.fromkeys(str(each[0]) for each in matching))}."

    def _acceptance(self, site: Message, message: Message, stacks: Stacks) -> str | None:
        """Returns the reason for accepting a site, or None.

        VALGRIND_DISABLE_ERROR_REPORTING accepts no residue, because residue is still there after
        reports have been turned on again.
        """
        if is_silenced(site["stack"]) and site["kind"] != "residue":
            return _SILENCED
        if not self._entries:
            return None
        calls = calls_at(site, message)
        key = site["kind"], len(calls), *site["stack"]
        if key not in self._reasons:
            places = stacks.places(site["stack"])
            self._reasons[key] = self._match(memcheck_view.errors_of(site, places, calls), places)
        return self._reasons[key]

    def _hides_residue(self, site: Message, answer: Message, stacks: Stacks) -> bool:
        return _reveals(site, answer) and not self._match([_REVEALED], stacks.places(site["stack"]))

    def _verdict(self, site: Message, answer: Message, stacks: Stacks) -> _Verdict:
        accepted = self._acceptance(site, answer, stacks)
        if accepted and self._hides_residue(site, answer, stacks):
            return _Verdict(None, _HIDES_RESIDUE)
        return _Verdict(accepted)

    def missing_entries(self, answer: Message, stacks: Stacks) -> list[str]:
        """Returns the entries, as text, that would suppress every site that is not yet accepted."""
        entries = []
        for site in (*_leaks(answer), *answer.get("residue", ())):
            places = stacks.places(site["stack"])
            errors = [_REVEALED] if self._hides_residue(site, answer, stacks) else []
            if not self._acceptance(site, answer, stacks):
                errors[:0] = memcheck_view.errors_of(site, places, calls_at(site, answer))
            entries += [suppressions.written(*it, memcheck_view.stack_of(places)) for it in errors]
        return list(dict.fromkeys(entries))

    def count_errors(self, question: Message) -> int:
        """Answers VALGRIND_COUNT_ERRORS, which counts each time that an unsuppressed site ran."""
        stacks, leaks = Stacks(question), _leaks(question)
        stacks.look_up(site["stack"] for site in leaks if self._entries)
        return sum(_times(site) for site in leaks if not self._acceptance(site, question, stacks))

    def findings(self, launch: Launch, answer: Message, stacks: Stacks) -> list[Finding]:
        """Returns the findings, with the confirmed ones first and the accepted ones last.

        A line may have several instructions. Its finding is accepted only if all of them are, and
        is confirmed if any of them is. No confirmation is sought for an accepted site.
        """
        leaks = sorted(_leaks(answer), key=_times, reverse=True)
        found = [_finding(it, self._verdict(it, answer, stacks), answer, stacks) for it in leaks]
        failing = [index for index, each in enumerate(found) if each.breaks_claim]
        outcomes = confirmation.confirm(launch, answer, [leaks[it] for it in failing], stacks)
        for index, (witness, why_not) in zip(failing, outcomes, strict=True):
            each = found[index]
            each.confirmed, each.witness, each.why_unconfirmed = bool(witness), witness, why_not
        found = identity.distinct(sorted(found, key=_rank))
        judged = ((self._acceptance(it, answer, stacks), it) for it in answer.get("residue", ()))
        found = sorted([*found, *residue.findings(judged, stacks)], key=_rank)
        for each in found:
            each.site = identity.fingerprint(each)
        return found
