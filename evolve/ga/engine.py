"""The optimiser, with no I/O: individuals with ids come out, and results go in by id.

    engine = Engine(ProblemSpec(space), AdaptiveSettings(), seed=0)
    for _ in range(100):
        individuals = engine.ask()
        engine.tell(individuals, Results(values=objective(individuals.rows)))
        engine.close()
    engine.totals.best

A generation is *open* from `ask` until `close`. Its results may be told in any order and grouping,
and several generations may be open. The method learns from each when it is closed, in order, so
neither the order of arrival nor a clock can change the history.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from evolve.arrays import Arrays, Flags, Floats, Indices
from evolve.errors import InputError
from evolve.ga.adaptive import AdaptiveSettings
from evolve.ga.cache import UNKNOWN, Cache, keys_of
from evolve.ga.classic import ClassicSettings
from evolve.ga.early_stopping import Cutoffs, FinishedCurves, costs_along
from evolve.ga.method import Context, MethodSettings, Offspring, ProblemSpec, from_arrays, to_arrays
from evolve.ga.noise import Resampling
from evolve.ga.ranking import Scores
from evolve.ga.results import Generation, Note, Outcomes, Results, Status, Totals, outcome_type
from evolve.ga.rule import is_allowed, with_allowed_start
from evolve.seeds import Stream, generator

AnyMethod = Annotated[AdaptiveSettings | ClassicSettings, Field(discriminator="method")]

TERMS = "terms."  # begins their names among a generation's saved arrays
IDLE_GENERATIONS = 1000  # in a row with nothing new, after which the search has run dry
RELEARNED_INDIVIDUALS = 2000  # of the latest, from which a method's state is rebuilt


class Individuals(NamedTuple):
    """Some of one generation. An individual's id is its generation and its position."""

    generation: int
    positions: Indices
    rows: Floats


class Timing(NamedTuple):
    """Who evaluated some individuals, and when. The engine only keeps it in their outcomes."""

    worker: int = 0
    started: float = 0.0
    seconds: float = 0.0


@dataclass(frozen=True)
class Snapshot:
    """What an engine goes on from. The default is a search that has not begun."""

    totals: Totals = field(default_factory=Totals)
    state: Arrays = field(default_factory=dict)  # the method's
    offspring: dict[int, Arrays] = field(default_factory=dict)  # by open generation
    told: list[tuple[int, Outcomes, dict[int, Note]]] = field(default_factory=list)  # likewise


@dataclass(frozen=True)
class _Terms:
    """What was settled when a generation was opened, and must be the same after a resume."""

    allowed: Flags | None = None  # which of the offspring meet `require`
    cutoffs: Cutoffs | None = None
    rows: Floats | None = None  # of individuals that were given, which a genotype may round
    is_imported: bool | None = None


@dataclass
class _OpenGeneration:
    offspring: Offspring
    terms: _Terms
    individuals: Generation  # those that are allowed; the arrays are filled in as results are told
    serials: Indices  # in the cache
    new: Indices  # the positions of those that are not cached
    spent: int  # evaluations before this generation's, less its own if they cost nothing

    def with_refused(self, scores: Scores) -> Scores:
        """A score for each of the offspring. To the method, those that are refused have failed."""
        if (allowed := self.terms.allowed) is None or allowed.all():
            return scores

        def spread(own: Floats, filler: float) -> Floats:
            whole = np.full((len(self.offspring.genotypes), *own.shape[1:]), filler)
            whole[allowed] = own
            return whole

        constraints = None if scores.constraints is None else spread(scores.constraints, 0.0)
        return Scores(spread(scores.costs, np.inf), spread(scores.violations, np.inf), constraints)

    def to_arrays(self) -> Arrays:
        return to_arrays(self.offspring) | to_arrays(self.terms, TERMS)

    def within(self, budget: float) -> int:
        """How many of the new ones fit, if the whole search may make `budget` evaluations."""
        return int(min(len(self.new), max(0, budget - self.spent)))


class Engine:
    def __init__(self, spec: ProblemSpec, settings: MethodSettings, seed: int) -> None:
        self.spec, self.overlap, self._seed = spec, settings.overlap, seed
        try:
            method = settings.build(spec)
        except ValueError as error:
            raise InputError(f"ga.method: {error}.") from None
        self._method = Resampling(method) if spec.is_noisy else method
        self._cache = Cache(spec.objectives, is_enabled=not self._method.repeats_individuals)
        self._open: deque[_OpenGeneration] = deque()
        self._finalists: list[tuple[float, list[float]]] = []  # their costs and rows
        self._curves = FinishedCurves()
        self._retried = self._imported = 0
        self.state: Any = None  # the method's
        self.totals = Totals()  # of the closed generations
        self._individuals = spec.space.size  # at most
        allowed = spec.space.every_row() if spec.require or spec.space.has_conditions else None
        if allowed is not None:
            allowed = allowed[is_allowed(spec, allowed)]
            self._individuals = len(allowed)
        if spec.require:
            self.spec = with_allowed_start(spec, allowed, seed)

    # Asking and telling

    @property
    def open_generations(self) -> range:
        return range(self.totals.generations, self.totals.generations + len(self._open))

    @property
    def can_ask(self) -> bool:
        """Generation g is bred from the results up to g - 1 - overlap, so it waits for those."""
        return len(self._open) <= self.overlap

    def ask(self) -> Individuals:
        """Open a generation. Returns those of its individuals that have not been seen before."""
        number, no_starts = self.open_generations.stop, np.empty((0, self.spec.space.width))
        starts = self.spec.starts[0] if self.spec.starts and number == 0 else no_starts
        rng = generator(self._seed, Stream.BREEDING, number)
        in_flight, idle = [own.offspring for own in self._open], self.totals.idle_generations
        context = Context(number, starts, in_flight, idle, self._is_wanted)
        cutoffs = self._curves.cutoffs() if self.spec.stops_early else None
        self._add(self._method.ask(self.state, context, rng), _Terms(cutoffs=cutoffs))
        return self.pending(number)

    def ask_for(self, rows: Floats) -> Individuals:
        """Open a generation of the caller's own individuals."""
        self._add(Offspring(self.spec.space.genotypes_of(rows)), _Terms(rows=rows))
        return self.pending(self.open_generations[-1])

    def cutoffs(self, generation: int) -> Cutoffs | None:
        """By which its individuals are to be stopped early."""
        return self._generation(generation).terms.cutoffs

    def pending(self, generation: int, budget: float = math.inf, group: int = 1) -> Individuals:
        """Those that have no result yet, of the search's first `budget` evaluations.

        A `group` of individuals that the budget would split is handed out whole.
        """
        own = self._generation(generation)
        wanted = own.new[: math.ceil(own.within(budget) / group) * group]
        positions = wanted[own.individuals.outcomes["status"][wanted] == Status.PENDING]
        return Individuals(generation, positions, own.individuals.rows.take(positions, axis=0))

    def tell(
        self, individuals: Individuals, results: Results, timing: Timing | None = None
    ) -> Generation:
        """Returns their part of the generation, for a caller who keeps it through a kill."""
        own, positions = self._generation(individuals.generation), individuals.positions
        whole, terms, sign = own.individuals, own.terms, self.spec.signs[0]
        worker, started, seconds = timing or Timing()
        outcomes = whole.outcomes.take(positions)
        outcomes["status"] = Status.IMPORTED if terms.is_imported else Status.OK
        outcomes["values"] = results.values
        outcomes["violation"] = 0 if results.violations is None else results.violations
        outcomes["worker"], outcomes["started"] = worker, started
        outcomes["seconds"] = seconds / max(len(positions), 1)
        for index, note in results.notes.items():
            if "cause" in note:
                outcomes["status"][index], outcomes["values"][index] = Status.FAILED, np.nan
                outcomes["violation"][index] = 0
            elif terms.cutoffs and note.get("is_stopped"):
                estimate = sign * terms.cutoffs.estimate(costs_along(note, sign))
                outcomes["status"][index], outcomes["values"][index] = Status.STOPPED, estimate
        notes = {int(positions[index]): note for index, note in results.notes.items()}
        whole.outcomes.put(positions, outcomes)
        whole.notes.update(notes)
        return Generation(whole.number, individuals.rows, outcomes, notes, whole.signs)

    def tell_unasked(self, rows: Floats, results: Results) -> Generation:
        """Open a generation of individuals that were scored elsewhere. It closes in its turn."""
        self._add(
            Offspring(self.spec.space.genotypes_of(rows)), _Terms(rows=rows, is_imported=True)
        )
        new = self.pending(self.open_generations[-1])
        own = [results.one(position) for position in new.positions.tolist()]
        return self.tell(new, Results.join(own) if own else Results(results.values[:0]))

    def forget(self, generation: int, position: int) -> None:
        """Make an individual of an open generation pending again."""
        individuals = self._generation(generation).individuals
        individuals.outcomes["status"][position] = Status.PENDING
        individuals.notes.pop(position, None)

    def close(self) -> Generation:
        """Learn from the oldest open generation, which must have no pending individual."""
        oldest = self._open.popleft()
        generation = self._known(oldest, math.inf)
        assert len(generation.rows) == len(oldest.individuals.rows), "some are still pending"
        # Until something succeeds there is nothing to breed from, so the method samples afresh.
        if self.state is not None or len(generation.ranking):
            scores = oldest.with_refused(generation.scores)
            if oldest.terms.cutoffs:
                scores = scores._replace(
                    stopped=int((generation.outcomes["status"] == Status.STOPPED).sum())
                )
            self.state = self._method.tell(self.state, oldest.offspring, scores)
        best = self._method.best(self.state, generation, self.totals.best)
        self.totals = self.totals.including(generation, best, is_closed=True)
        self._finalists = self._finalists_with([generation])
        self._curves.add(generation)
        return generation

    # What is known so far

    def fits(self, generation: int, budget: float) -> bool:
        own = self._generation(generation)
        return own.within(budget) == len(own.new)

    def preview(self, budget: float = math.inf) -> Iterator[tuple[Generation, Totals]]:
        """What has been told of each open generation, and the totals with it. Closes nothing."""
        totals = self.totals
        for own in self._open:
            generation = self._known(own, budget)
            best = self._method.best(None, generation, totals.best)
            totals = totals.including(generation, best, is_closed=False)
            yield generation, totals

    def finalists(self, open_generations: Iterable[Generation] = ()) -> list[list[float]]:
        """The rows of the individuals with the best first value. Of equals, the earlier."""
        return [row for _, row in self._finalists_with(open_generations)]

    def has_stalled(self, patience: int) -> bool:
        totals = self.totals
        if not totals.best or totals.generations - totals.best["generation"] <= patience:
            return False
        since = totals.evaluations - totals.evaluations_at_best
        return since >= patience * self._method.patience_evaluations

    def has_reached(self, value: float) -> bool:
        best = self.totals.best
        return best is not None and self._method.has_reached(best, value, self.spec.signs[0])

    @property
    def possible_evaluations(self) -> float:
        """A noisy search never runs out, unless every gene is pinned."""
        size = self._individuals
        return (
            (math.inf if self.spec.is_noisy and size > 1 else size) + self._retried - self._imported
        )

    @property
    def is_exhausted(self) -> bool:
        totals = self.totals
        return totals.imported >= self._imported and totals.evaluations >= self.possible_evaluations

    @property
    def is_idle(self) -> bool:
        return self.totals.idle_generations >= IDLE_GENERATIONS

    # Saving and restoring

    def size(self, generation: int) -> int:
        return len(self._generation(generation).offspring.genotypes)

    def saved_offspring(self, generation: int) -> Callable[[], Arrays]:
        """A function, since a generation is often closed before anyone needs it saved."""
        return self._generation(generation).to_arrays

    def told(self, generation: int) -> Generation:
        """All that has been told of an open generation, within a budget or not."""
        whole = self._generation(generation).individuals
        is_told = ~np.isin(whole.outcomes["status"], (Status.PENDING, Status.CACHED))
        return replace(
            whole,
            rows=whole.rows[is_told],
            outcomes=whole.outcomes[is_told],
            notes=dict(whole.notes),
        )

    def snapshot(self) -> Snapshot:
        told = map(self.told, self.open_generations)
        return Snapshot(
            self.totals,
            to_arrays(self.state),
            {number: self.saved_offspring(number)() for number in self.open_generations},
            [(part.number, part.outcomes, part.notes) for part in told],
        )

    def restore(self, snapshot: Snapshot, history: Iterable[Generation], retried: int = 0) -> None:
        """`history` is the closed generations. Its first `retried` failures may be bred again."""
        self.totals, self._retried, self._imported = (
            snapshot.totals,
            retried,
            snapshot.totals.imported,
        )
        try:
            self.state = self._method.load_state(snapshot.state)
        except KeyError:  # nothing has succeeded yet, or an earlier release's method saved it
            self.state = None
        evaluated, latest, count = bytearray(), deque[Generation](), 0
        for generation in history:
            evaluated += generation.outcomes.data
            self._finalists = self._finalists_with([generation])
            self._curves.add(generation)
            if self.state is None:
                latest.append(generation)
                count += len(generation.rows)
                while count - len(latest[0].rows) >= RELEARNED_INDIVIDUALS:
                    count -= len(latest.popleft().rows)
        outcomes = np.frombuffer(evaluated, outcome_type(self.spec.objectives))
        outcomes = outcomes[outcomes["status"] != Status.CACHED]
        has_failed = outcomes["status"] == Status.FAILED
        self._cache.restore(outcomes, forgotten=has_failed & (has_failed.cumsum() <= retried))
        if (
            self.totals.best
            and not is_allowed(self.spec, np.array([self.totals.best["row"]], float))[0]
        ):
            raise InputError(
                "problem.require has changed, and the run's best individual breaks it."
            )
        if self.state is None and self.totals.best:
            self._relearn(latest)
        for _, arrays in sorted(snapshot.offspring.items()):
            own = {name: array for name, array in arrays.items() if not name.startswith(TERMS)}
            try:
                offspring = self._method.load_offspring(own)
            except KeyError:  # an earlier release's method bred them
                offspring = Offspring(own["genotypes"])
            self._add(offspring, from_arrays(_Terms, arrays, TERMS))
        for number, told, notes in snapshot.told:
            individuals = self._generation(number).individuals
            individuals.outcomes.put(told["position"], told)
            individuals.notes.update(notes)

    def _relearn(self, latest: Iterable[Generation]) -> None:
        """Tell the method the latest generations and the best of all, as if scored elsewhere."""
        best = self.totals.best
        assert best
        parts = [(g.rows, g.outcomes["values"], g.outcomes["violation"]) for g in latest]
        front: list[tuple[Any, Any]] = [*self.totals.front] or [(best["values"], best["row"])]
        for own, row in front:
            parts.append((np.array([row], float), np.array([own]), np.array([best["violation"]])))
        rows, values, violations = map(np.concatenate, zip(*parts, strict=True))
        outcomes = np.zeros(len(rows), outcome_type(self.spec.objectives))
        outcomes["values"], outcomes["violation"] = values, violations
        scores = Generation(0, rows, outcomes, {}, self.spec.signs).scores
        self.state = self._method.tell(None, Offspring(self.spec.space.genotypes_of(rows)), scores)

    # The open generations

    def _generation(self, number: int) -> _OpenGeneration:
        return self._open[self.open_generations.index(number)]

    def _is_wanted(self, genotypes: Floats) -> Flags:
        rows = self.spec.space.decode(genotypes)
        is_wanted = self._cache.is_new(keys_of(rows))
        if self.spec.require:
            is_wanted[is_wanted] = is_allowed(self.spec, rows[is_wanted])
        return is_wanted

    def _add(self, offspring: Offspring, terms: _Terms) -> None:
        """Those that `require` does not allow are left out of the generation."""
        number, rows = self.open_generations.stop, terms.rows
        if rows is None:
            rows = self.spec.space.decode(offspring.genotypes)
            if number == 0 and self.spec.starts:
                exact = self.spec.starts[1][: len(rows)]  # a genotype may round them
                rows[: len(exact)] = exact
            if terms.allowed is None and self.spec.require:
                terms = replace(terms, allowed=is_allowed(self.spec, rows))
        rows = rows if terms.allowed is None else rows[terms.allowed]
        first_serial, keys = self._cache.size, keys_of(rows)
        serials, new = self._cache.look_up(keys)
        self._imported += len(new) if terms.is_imported else 0
        outcomes = np.zeros(len(rows), outcome_type(self.spec.objectives))
        outcomes["position"], outcomes["key"] = np.arange(len(rows)), keys
        outcomes["status"] = Status.CACHED
        outcomes["status"][new] = Status.PENDING
        individuals = Generation(number, rows, outcomes, {}, self.spec.signs)
        self._open.append(
            _OpenGeneration(
                offspring, terms, individuals, serials, new, first_serial - self._imported
            )
        )

    def _known(self, own: _OpenGeneration, budget: float) -> Generation:
        """Those within the budget whose scores are known. Earlier generations must come first."""
        whole, count = own.individuals, own.within(budget)
        end = own.new[count] if count < len(own.new) else len(whole.rows)
        evaluated = whole.outcomes.take(own.new[:count])
        evaluated["violation"][evaluated["status"] == Status.PENDING] = UNKNOWN
        self._cache.remember(own.serials[own.new[:count]], evaluated)
        rows, outcomes = whole.rows[:end], whole.outcomes[:end].copy()
        outcomes["values"], outcomes["violation"] = self._cache.recall(own.serials[:end])
        if not (is_known := outcomes["violation"] != UNKNOWN).all():
            rows, outcomes = rows[is_known], outcomes[is_known]
        notes = {position: note for position, note in sorted(whole.notes.items()) if position < end}
        return Generation(whole.number, rows, outcomes, notes, whole.signs)

    def _finalists_with(self, generations: Iterable[Generation]) -> list[tuple[float, list[float]]]:
        found = list(self._finalists)
        for generation in generations if self.spec.finalists > 1 else ():
            is_ok = generation.outcomes["status"] == Status.OK
            costs, rows = generation.scores.costs[is_ok, 0], generation.rows[is_ok]
            found += zip(costs.tolist(), rows.tolist(), strict=True)
        return sorted(found, key=lambda finalist: finalist[0])[: self.spec.finalists]
