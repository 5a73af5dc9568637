"""Makes a reading: what the prover can say about one secret for one set of inputs.

A reading may take several attempts. The first leaves all operands unknown, and the later ones fix
more of them, until every path ends and it is clear which secret each site depends on.
"""

import functools
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from ctexp.harness.build import Build
from ctexp.harness.manifest import Manifest
from ctexp.harness.terms import SECRETS, Secret
from ctexp.leakage.prove import prover
from ctexp.leakage.prove.loading import Loaded, load
from ctexp.leakage.prove.outcome import Dispatch, Location, Outcome, ReachedSite
from ctexp.leakage.prove.scope import Scope

FAULTS = {"out-of-bounds", "misaligned"}

# The steps allowed after a secret branch, in an attempt on which no claim rests.
_GLANCE_STEPS = 5_000_000
# The steps allowed after a stop, in an attempt that has failed for the usual inputs too.
_STEPS_IN_VAIN = 200_000

Examine = Callable[[Scope], Outcome]


@dataclass(frozen=True)
class Reading:
    scope: Scope  # of the attempt that it rests on
    outcome: Outcome
    found: list[ReachedSite]  # the sites that depend on the secret, and the faults
    # Sites that showed only while more operands were unknown. Each may be false, or may leak for
    # rare values of those operands. So it is not a finding, but it leaves no proof.
    unclear: list[ReachedSite]
    work: int  # of all attempts

    @property
    def saw_its_cpu(self) -> bool:
        return self.outcome.dispatch in (Dispatch.AS_ASKED, Dispatch.LOADED_ONCE)

    @property
    def is_finished(self) -> bool:
        return self.outcome.complete and self.saw_its_cpu


class Attempts:
    """Caches the prover's answers for one build, whose cells share most of them and one loading."""

    def __init__(self) -> None:
        self._loaded: Loaded | None = None
        self._loading = threading.Lock()
        self._outcomes: dict[Scope, Outcome] = {}
        self._locks: defaultdict[Scope, threading.Lock] = defaultdict(threading.Lock)

    def outcome(self, build: Build, scope: Scope) -> Outcome:
        with self._loading:
            self._loaded = self._loaded or load(build)
        with self._locks[scope]:
            if scope not in self._outcomes:
                self._outcomes[scope] = prover.examine(build, scope, self._loaded)
            return self._outcomes[scope]


_attempts: WeakKeyDictionary[Build, Attempts] = WeakKeyDictionary()
_lock = threading.Lock()


def examiner(build: Build) -> Examine:
    """Returns a function that proves a scope on this build, and never repeats a proof."""
    with _lock:
        return functools.partial(_attempts.setdefault(build, Attempts()).outcome, build)


def _scopes(
    widest: Scope, manifest: Manifest, secret: Secret, sufficed: frozenset[Secret]
) -> Iterator[Scope]:
    """Yields the scopes to attempt. The widest comes first, since its proof covers the most.

    A `glance` has a smaller budget. It is used where no claim rests on the attempt.
    """
    claimed = frozenset(filter(manifest.has_claim_on, widest.secrets))
    glance = replace(widest, budget=replace(widest.budget, steps_after_branch=_GLANCE_STEPS))
    if sufficed and sufficed != widest.secrets:
        glance = replace(glance, budget=replace(glance.budget, steps_after_stop=_STEPS_IN_VAIN))
    if claimed != widest.secrets:
        yield widest if widest.secrets == sufficed else glance
    if secret in claimed:
        yield replace(widest, secrets=claimed)
        yield replace(widest, secrets=frozenset({secret}))
    else:
        yield replace(glance, secrets=frozenset({secret}))


def _is_ambiguous(outcome: Outcome, secret: Secret) -> bool:
    """Says whether a site may blame this secret falsely.

    After the arms of a secret branch have been merged, a value that differed between them seems to
    depend on all the secrets that it held in either. So a site that names several is in doubt.
    """
    shared = any(secret in site.secrets and len(site.secrets) > 1 for site in outcome.sites)
    return shared and any(site.kind == "branch" for site in outcome.sites)


def _certain_branches(outcome: Outcome, manifest: Manifest, secret: Secret) -> list[ReachedSite]:
    """Returns the branches if one of them surely breaks a claim, and otherwise nothing.

    A site can be false because of an earlier secret branch, but the first such branch of a path has
    none before it. So if every branch names this secret, and none names a secret that is allowed to
    leak, then a claim is broken, even if only for rare values of the other operands.
    """
    excused = {each for each in SECRETS if manifest.claims.of(each) == "none"}
    excused |= {e.secret for e in manifest.accept if e.secret and e.secret != secret}
    branches = [site for site in outcome.sites if site.kind == "branch"]
    certain = all(secret in s.secrets and not s.secrets & excused for s in branches)
    return branches if certain else []


def _without_doubtful_strays(outcome: Outcome) -> list[ReachedSite]:
    """Returns the sites, but without the faults if there is a secret branch.

    Such a branch may lead to a path that no run takes, as for a carry that is always 0. An access
    out of bounds there leaves no proof, but does not show that the code is wrong.
    """
    has_branched = any(site.kind == "branch" for site in outcome.sites)
    return [site for site in outcome.sites if not (has_branched and site.kind in FAULTS)]


def _places(outcome: Outcome, secret: Secret) -> set[Location]:
    return {site.location for site in outcome.sites if secret in site.secrets}


def _blamed_blindly(examine: Examine, scope: Scope, secret: Secret) -> set[Location]:
    """Returns the sites that name this secret only because of a load with an unbounded index.

    If another operand decides that index, the load may find anything, so all that follows seems to
    depend on every secret. This repeats the attempt with such loads confined to their objects, and
    returns the sites that no longer name this secret.
    """
    outcome = examine(scope)
    strays = (site.kind == "page" and secret not in site.secrets for site in outcome.sites)
    if outcome.complete or not any(strays):
        return set()
    confined = examine(replace(scope, confines_loads=True, seeks_residue=False, axes=()))
    return {site.location for site in confined.sites} - _places(confined, secret)


def read(
    examine: Examine, widest: Scope, manifest: Manifest, secret: Secret, sufficed: frozenset[Secret]
) -> Reading:
    """Narrows the scope until every path ends and it is clear which secret is to blame.

    `sufficed` has the operands that were unknown in the proof for the usual inputs, if there is one
    yet. An attempt with just those gets the full budget.
    """
    tried: list[tuple[Scope, Outcome]] = []
    for scope in dict.fromkeys(_scopes(widest, manifest, secret, sufficed)):
        tried.append((scope, last := examine(scope)))
        if last.complete and not _is_ambiguous(last, secret):
            break
    # A wider attempt is used after all if it is complete and has the same sites as the last one.
    confirmed = _places(last, secret)
    sound = (each for each in tried if each[1].complete and _places(each[1], secret) == confirmed)
    scope, outcome = next(sound, tried[-1])
    met = [site for _, each in tried for site in _without_doubtful_strays(each)]
    clear = [site for site in met if site.secrets <= {secret}] + _without_doubtful_strays(outcome)
    clear += [site for _, each in tried for site in _certain_branches(each, manifest, secret)]
    known = {site.location for site in clear}
    unclear = []
    for wide, each in tried:
        if doubted := _places(each, secret) - known:
            doubted -= _blamed_blindly(examine, wide, secret)
        unclear += [s for s in each.sites if secret in s.secrets and s.location in doubted]
    found = [site for site in dict.fromkeys(clear) if secret in site.secrets or site.kind in FAULTS]
    return Reading(scope, outcome, found, unclear, sum(each.work for _, each in tried))
