"""The search: finds and proves the other inputs at which the code takes another path.

Each proof reports leads: the sizes, lengths and bases at which one of its decisions would go a way
that no proof has taken. Those are proved in turn, until no lead is left. The search also proves
routine points, to which no lead points, such as one size for each number of limbs.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from ctexp.harness.build import Build
from ctexp.harness.engine import Question
from ctexp.harness.inputs import other_lengths
from ctexp.harness.numbers import MAX_BITS, MAX_EXPONENT_BITS, MIN_BITS, limbs
from ctexp.harness.terms import NATIVE, SECRETS, Secret
from ctexp.harness.workers import all_cores
from ctexp.leakage import cpu_queries
from ctexp.leakage.prove.block import OTHER_CPUS
from ctexp.leakage.prove.edges import GENERATOR, RANDOM, Choice, choices
from ctexp.leakage.prove.leads import Leads
from ctexp.leakage.prove.other_sizes import disturbing_sizes
from ctexp.leakage.prove.outcome import Dispatch, Lead, Location
from ctexp.leakage.prove.reading import Reading, examiner, read
from ctexp.leakage.prove.revisits import Revisits
from ctexp.leakage.prove.scope import Axis, Budget, Scope
from ctexp.leakage.prove.survey import EVERY, Numbers, Point, Survey, numbers, ranges, span

# The length of 65537, and the lengths that ctgrind and trace use beside `other_lengths`. Those
# engines can refute a proof only if it covers what they ran.
_TESTED_LENGTHS = (17, 24, 67)
_SHORT_LENGTHS = (17,)  # at all points but the first
_LOOP_LENGTHS = (24, 67)  # added to tell whether a site is in the exponent's loop
_EDGE_LENGTHS = (1, 131)
_BASES = span(0, 1023) | numbers([65537])

_SWEPT_BITS = 4096
_LARGEST_GROUP = 8192

# The search's budgets, in the unit of `Budget.steps`. Starting a proof counts as work too.
_WORK_OF_A_START = 500_000
_WORK_ON_LEADS = 2_000_000_000
_WORK_ON_SWEEP = 400_000_000
_WORK_ON_REVISITS = 500_000_000
_ROUTINE = Budget(steps=200_000_000)
_CHEAP_BITS = 512

# The proofs that run side by side. They learn nothing from each other, so a number that followed
# the cores would make the result depend on the machine.
_BATCH = 4

_LOST_TRACK = (
    "The search for other sizes and exponent lengths could not trace every value that depends on"
    " them. Either there are too many such values, or the code copies a table's entry with memcpy."
    " If it does, use a pointer to the entry instead."
)

Readings = list[tuple[Point, Reading]]


def exponent_lengths(bits: int) -> tuple[int, ...]:
    return tuple(sorted({bits, max(1, bits // 2), *_TESTED_LENGTHS, *other_lengths(bits)}))


def _work(readings: Readings) -> int:
    return sum(reading.work + _WORK_OF_A_START for _, reading in readings)


class Search:
    """The search for one secret. Its constructor proves the usual inputs, and `run` the others."""

    def __init__(
        self,
        question: Question,
        build: Build,
        sizes: Numbers = 0,
        full_length: bool = False,
        tell: Callable[[str], None] = lambda _: None,
    ) -> None:
        """The search may go to any of `sizes`, and reports its progress through `tell`.

        With `full_length`, every exponent is as long as its modulus.
        """
        self._tell = tell
        self._question, self._build, self._examine = question, build, examiner(build)
        self._full_length = full_length
        self._valid = {Axis.BASE: _BASES} | ({Axis.SIZE: sizes} if sizes else {})
        self._longest = 0  # of the lengths that it searches, or 0 if it searches none
        if not (question.exponent_bits or full_length):
            self._longest = build.impl.manifest.max_exponent_bits or MAX_EXPONENT_BITS
            self._valid[Axis.LENGTH] = span(1, self._longest)
        self._axes = tuple((axis, tuple(ranges(each))) for axis, each in self._valid.items())
        self._leads = Leads(_SHORT_LENGTHS, self._longest)
        self._work_on_leads = 0
        self._seen: set[Location] = set()
        self._entered: set[int] = set()
        self._new_code_at: set[tuple[int, str | None]] = set()  # sizes, each with its CPU
        self._short_refused: set[str] = set()  # the CPUs whose code refuses the short lengths
        self._with_generator: list[Point] = []
        self._sufficed: frozenset[Secret] = frozenset()  # the secrets of the first proof
        self._start = Point(question.bits)
        self.survey = Survey([(self._start, self._read(self._start))], self._valid)
        self._revisits = Revisits(self.survey, self._entered, self._longest)

    def run(self, revisits: bool = True) -> None:
        """Searches on from the usual inputs, whose paths must all have been followed to their end.

        `revisits` may be false if a search through all sizes will make the second visits.
        """
        survey = self.survey
        self._sufficed = survey.first.scope.secrets
        survey.left = dict.fromkeys(Axis, 0)
        self._learn(self._start, survey.first)
        self._follow_leads()
        self._try_edges()
        self._show_cpus()
        if self._longest:
            self._probe(Axis.LENGTH, MAX_EXPONENT_BITS)
        if sizes := self._valid.get(Axis.SIZE):
            self._sweep(sizes)
            self._vary_top_limb(sizes)
        if revisits:
            self._revisit_new_code()
        if sizes:
            self._mix_sizes()
            self._note_unfollowed("full-length exponents", self._probe_deepest_stacks(sizes))
            self._seek_sizes_of_other_cpus(span(MIN_BITS, MAX_BITS) & ~sizes)
        if any(reading.outcome.lost_track for _, reading in survey.readings):
            survey.notes.append(_LOST_TRACK)
            survey.left |= {Axis.SIZE: EVERY, Axis.LENGTH: EVERY}

    def _read(self, point: Point, traced: bool = True) -> Reading:
        """Returns the reading at a point. Only a `traced` one has leads, at twice the cost."""
        question = replace(self._question, bits=point.bits)
        assert question.secret is not None
        usual: tuple[int, ...] = _SHORT_LENGTHS
        if point == self._start:
            usual = exponent_lengths(point.bits)
        elif point.cpu in self._short_refused:
            usual = (min(point.bits, self._longest),)
        elif point.bits > _SWEPT_BITS and not point.is_routine:
            usual += _EDGE_LENGTHS  # `prepare` costs the most there, and this saves further proofs.
        lengths = question.lengths([point.bits] if self._full_length else [*usual, *point.lengths])
        scope = Scope(
            bits=point.bits,
            exponent_bits=tuple(sorted(lengths)),
            secrets=frozenset(SECRETS),
            seed=question.seed,
            features=question.target.machine.targets.get(point.cpu or question.target.cpu),
            budget=_ROUTINE if point.is_routine else Budget(),
            other_bits=point.other_bits,
            choice=point.choice,
            seeks_residue=bool(self._build.impl.manifest.erases),
            expects_erasure=True,
        )
        if traced:
            scope = replace(scope, axes=self._axes, known=self._leads.known)
        if point.is_routine or point.choice != RANDOM:  # Wider scopes have failed before.
            scope = replace(scope, secrets=self._sufficed - point.choice.operands)
        manifest = self._build.impl.manifest
        return read(self._examine, scope, manifest, question.secret, self._sufficed)

    def _read_closely(self, point: Point) -> Readings:
        """Reads a point. If that stops or shows a new site, also reads each added length by itself,
        to find out which one is the cause."""
        traced = not point.is_routine or point.bits > _SWEPT_BITS  # where it adds little time
        whole = self._read(point, traced)
        is_other_code = not whole.outcome.entries <= self._entered
        if point.is_routine and is_other_code and not (traced and whole.outcome.complete):
            point = replace(point, is_routine=False) if whole.outcome.stop else point
            whole = self._read(point)
        is_new = any(site.location not in self._seen for site in (*whole.found, *whole.unclear))
        if not self._longest or (whole.outcome.complete and not is_new):
            return [(point, whole)]
        parts = dict.fromkeys([point.having(), *map(point.having, point.lengths)])
        parts.pop(self._start, None)
        readings = [(part, whole if part == point else self._read(part)) for part in parts]
        if all(reading.outcome.complete for _, reading in readings):
            longer = point.having(*point.lengths, *_LOOP_LENGTHS)
            readings.append((longer, self._read(longer, traced=len(point.lengths) > 1)))
        return readings

    def _prove(self, points: Sequence[Point]) -> Readings:
        with all_cores() as pool:
            readings = list(itertools.chain(*pool.map(self._read_closely, points)))
        for point, reading in readings:
            if point.cpu is None or reading.saw_its_cpu:
                self.survey.readings.append((point, reading))
                self._learn(point, reading)
            elif reading.outcome.dispatch != Dispatch.REFUSED:
                self.survey.unshown.append((point, reading))
                self.survey.unseen.add(OTHER_CPUS)
        if points:
            name, count = self._build.impl.name, len(self.survey.readings)
            self._tell(f"{name} has {count} proofs, the last at {points[-1].bits} bits")
        return readings

    def _learn(self, point: Point, reading: Reading) -> None:
        """Notes a reading's sites, leads and new code.

        If the base is fixed, a point with new code is queued for a proof with base 2, since that
        code may have a special case for it.
        """
        self._seen |= {site.location for site in (*reading.found, *reading.unclear)}
        if not reading.is_finished:
            return
        self._leads.add(point, reading.outcome)
        new_code = reading.outcome.entries - self._entered
        self._entered |= new_code
        self._revisits.add(point, reading, new_code)
        if new_code:
            self._new_code_at.add((point.bits, point.cpu))
        if new_code and point.choice == RANDOM and "base" not in reading.scope.secrets:
            self._with_generator.append(replace(point, choice=GENERATOR, is_routine=False))

    def _is_accepted(self, bits: int) -> bool:
        return bool(self._valid.get(Axis.SIZE, EVERY) >> bits & 1)

    def _leave(self, leads: Sequence[Lead]) -> None:
        """Gives up these leads, and records their numbers as left out."""
        self._leads.drop(leads)
        for lead in leads:
            self.survey.left[lead.axis] |= span(lead.least, lead.greatest)

    def _follow_leads(self) -> None:
        """Proves the points that leads ask for, until none is left or the budget is spent."""
        while (wanted := self._leads.next(self.survey.has_read)) or self._with_generator:
            if self._work_on_leads > _WORK_ON_LEADS:
                for point, leads in wanted.items():
                    self.survey.unfollowed.append((point, leads[0]))
                    self._leave(leads)
                return
            lengths: defaultdict[Point, list[int]] = defaultdict(list)
            for point in wanted:
                lengths[point.having()] += point.lengths
            points = [point.having(*each) for point, each in lengths.items()][:_BATCH]
            points, self._with_generator = [*points, *self._with_generator], []
            readings = self._prove(list(dict.fromkeys(points)))
            for point, reading in readings:
                if not reading.is_finished and self._is_accepted(point.bits):
                    self._leave(wanted.get(point, []))
            self._work_on_leads += _work(readings)

    def _prove_routinely(self, points: Iterable[Point], work: int) -> int:
        """Proves the points and follows their leads until `work` is spent. Returns the rest."""
        unread = (replace(p, is_routine=True) for p in points if not self.survey.has_read(p))
        while work > 0 and (batch := list(itertools.islice(unread, _BATCH))):
            work -= _work(self._prove(batch))
            self._follow_leads()
        return work

    def _try_edges(self) -> None:
        """Proves edge values of the fixed operands.

        The less likely ones are first tried at a small size. They are proved only if they reach new
        code or a new site there, or cannot be followed.
        """
        fixed = set(SECRETS) - self._sufficed
        small = Point(min(self._start.bits, _CHEAP_BITS), is_routine=True)
        reached: set[object] = set()

        def is_telling(choice: Choice) -> bool:
            outcome = self._read(replace(small, choice=choice), traced=False).outcome
            news = {*outcome.entries, *(site.location for site in outcome.sites)} - reached
            reached.update(news)
            return bool(news) or not outcome.complete

        likely, others = choices(fixed, self._start.bits, self._question.seed)
        if others:
            is_telling(RANDOM)
        wanted = itertools.chain(likely, filter(is_telling, others))
        self._prove_routinely((replace(self._start, choice=it) for it in wanted), _WORK_ON_SWEEP)

    def _show_cpus(self) -> None:
        """Proves the usual inputs on each named target, if the code asks for the CPU."""
        target, libraries = self._question.target, self.survey.first.outcome.libraries
        if target.cpu != NATIVE or len(target.machine.targets) < 2:
            return
        if cpu_queries.asks_cpu([self._build.path, *libraries]):
            cpus = [replace(target, cpu=cpu) for cpu in target.machine.targets]
            points = [replace(self._start, cpu=it.cpu) for it in cpus if not it.missing_features]
            self._retry_refusals(self._prove(points))
            self._follow_leads()

    def _retry_refusals(self, readings: Readings) -> None:
        """Tries a full-length exponent on each CPU whose code refused the short one."""
        for point, reading in readings if self._longest else ():
            if point.cpu and reading.saw_its_cpu and self.survey.is_only_left(point, reading):
                self._short_refused.add(point.cpu)
                self._prove([point.having(min(point.bits, self._longest))])

    def _note_unfollowed(self, what: str, points: Iterable[Point]) -> None:
        """Records `what` as left out, from the least size at which a point was not followed."""
        if left := [point.bits for point in points if not self.survey.has_followed(point)]:
            sizes = self._valid.get(Axis.SIZE, 0) | numbers(left)
            self.survey.unrevisited[f"{what} with moduli"] = ranges(sizes & EVERY << min(left))

    def _revisit_new_code(self) -> None:
        """Makes the second visits, which may reach new code in turn. Each kind has a budget."""
        kinds = {
            "other exponent lengths": self._revisits.with_more_lengths,
            OTHER_CPUS: self._revisits.on_other_cpus,
        }
        work = dict.fromkeys(kinds, _WORK_ON_REVISITS)
        wanted: defaultdict[str, list[Point]] = defaultdict(list)
        while points := self._revisits.take():
            for what, visits_to in kinds.items():
                visits = list(dict.fromkeys(visits_to(points)))
                wanted[what] += visits
                work[what] = self._prove_routinely(visits, work[what])
        for what, visits in wanted.items():
            self._note_unfollowed(what, visits)

    def _seek_sizes_of_other_cpus(self, refused: Numbers) -> None:
        """Follows the leads to sizes that this CPU's code refuses, since another's may accept them.

        An arm is given up once all its leads have been refused. So this must come last, and must
        start from the same known arms for each CPU.
        """
        axes = ((Axis.SIZE, tuple(ranges(refused))),)
        known = self._leads.known
        for cpu in self.survey.cpus if refused else ():
            self._leads.known = known
            point = replace(self._start, cpu=cpu)
            scope = next(it.scope for it in self.survey.readings_like(point) if it.is_finished)
            self._leads.add(point, self._examine(replace(scope, axes=axes, known=frozenset())))
            self._follow_leads()

    def _probe(self, axis: Axis, *limits: int) -> None:
        """Proves the greatest number on the axis up to the first limit, or else up to the next one.

        A loop's counter is not traced, so only the longest loops show all that the code does. The
        numbers above the greatest one that is proved are left out.
        """
        wanted = self._valid[axis] & ~self.survey.left[axis]
        for limit in limits:
            greatest = (wanted & span(0, limit)).bit_length() - 1
            if greatest >= (self.survey.proved(axis) & wanted).bit_length():
                point = Point(greatest) if axis is Axis.SIZE else self._start.having(greatest)
                self._prove_routinely([point], work=1)
        beyond = (self.survey.proved(axis) & wanted).bit_length()
        self.survey.left[axis] |= wanted & EVERY << beyond

    def _unproved(self, kinds: Iterable[Numbers]) -> list[Numbers]:
        """Returns those of the sets of sizes that are not empty and have no proved size."""
        proved = self.survey.proved(Axis.SIZE)
        return [each for each in kinds if each and not each & proved]

    def _sweep(self, sizes: Numbers) -> None:
        """Proves the greatest size for each number of limbs that has no proof yet."""
        by_limbs = [sizes & span(top - 63, top) for top in range(64, _SWEPT_BITS + 1, 64)]
        greatest = [Point(each.bit_length() - 1) for each in self._unproved(by_limbs)]
        self._prove_routinely(greatest, _WORK_ON_SWEEP)
        self._probe_deepest_stacks(sizes)  # which may save the next proof
        self._probe(Axis.SIZE, MAX_BITS, _LARGEST_GROUP)
        self.survey.left[Axis.SIZE] |= sum(self._unproved(by_limbs))

    def _probe_deepest_stacks(self, sizes: Numbers) -> list[Point]:
        """If erasure is claimed, proves the points that use the most stack, and returns them.

        A wipe can be too short there without any decision that the search would notice. Above the
        sweep, those points are the last size before other code takes over, and the greatest size.
        """
        if not self._build.impl.manifest.erases:
            return []
        sizes &= self.survey.proved(Axis.SIZE) | ~self.survey.left[Axis.SIZE]
        ends = {(MAX_BITS + 1, cpu) for cpu in (None, *self.survey.cpus)}
        ends |= {(bits, cpu) for bits, cpu in self._new_code_at if bits > _SWEPT_BITS + 1}
        lasts = (((sizes & span(0, end - 1)).bit_length() - 1, cpu) for end, cpu in ends)
        points = {Point(bits, cpu=cpu) for bits, cpu in lasts if bits > 0}
        if self._longest:
            points = {point.having(min(point.bits, self._longest)) for point in points}
        ordered = sorted(points, key=lambda point: (point.bits, point.cpu or ""))
        self._prove_routinely(ordered, _WORK_ON_LEADS)
        return ordered

    def _may_read_width(self) -> bool:
        """Says whether the code may act on the position of the modulus's top bit.

        It does not if its proof still holds when the whole top limb is unknown.
        """
        first = self.survey.first
        if "modulus" not in first.scope.secrets:
            return True
        hidden = self._examine(replace(first.scope, hides_width=True, seeks_residue=False, axes=()))
        before, now = (
            {(s.location, s.secrets) for s in it.sites} for it in (first.outcome, hidden)
        )
        return not (hidden.complete and now <= before)

    def _vary_top_limb(self, sizes: Numbers) -> None:
        """Proves a top limb with a single bit, and one with a single spare bit.

        If the code may read the width off the modulus, which is not traced, it proves every width.
        """
        top = 64 * limbs(self._start.bits)
        points = [Point(bits) for bits in (top - 63, top - 1) if sizes >> bits & 1]
        self._prove_routinely(points, _WORK_ON_SWEEP)
        if self._may_read_width():
            by_width = [sizes & numbers(range(65 + i, MAX_BITS + 1, 64)) for i in range(64)]
            least = [Point(ranges(each)[0][0]) for each in self._unproved(by_width)]
            self._prove_routinely(least, _WORK_ON_SWEEP)
            self.survey.left[Axis.SIZE] |= sum(self._unproved(by_width))

    def _mix_sizes(self) -> None:
        """Repeats, beside a context of another size, each proof that reads what that size leaves in
        shared memory."""
        done = [(point, each.outcome) for point, each in self.survey.readings if each.is_finished]
        writers = [(point.bits, outcome) for point, outcome in done if outcome.shared_writes]
        paths: dict[object, Point] = {}
        for point, outcome in done:
            if others := disturbing_sizes(outcome, writers):
                paths.setdefault((outcome.entries, others), replace(point, other_bits=others))
        self._prove_routinely(paths.values(), _WORK_ON_SWEEP)
        self._note_unfollowed("contexts of other sizes", paths.values())
