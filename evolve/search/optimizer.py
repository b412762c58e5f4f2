"""The engine with little around it, for those who run the evaluations themselves."""

import weakref
from collections.abc import Mapping, Sequence, Set
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple, Self

import numpy as np

from evolve.errors import InputError
from evolve.evaluation import Failure
from evolve.executors.worker import this_worker
from evolve.ga.engine import Engine, Individuals, Timing
from evolve.ga.results import Results, id_of
from evolve.problems.answers import read_answer
from evolve.problems.objective import ObjectiveSettings
from evolve.sandbox.environment import limited_threads
from evolve.search.config import SearchConfig, checked, in_sections
from evolve.search.plan import OPTIMIZER_FACT
from evolve.search.result import Result
from evolve.store import open_store
from evolve.store.memory import MemoryStore
from evolve.store.recorder import Recorder
from evolve.store.run import StoredRun, layout_of

MOST_FRUITLESS_GENERATIONS = 20  # opened in a row beside pending ones, with nothing new in them


class _OptimizerConfig(SearchConfig):
    problem: ObjectiveSettings


class Trial(NamedTuple):
    """An individual to evaluate."""

    id: str
    genes: dict[str, Any]


class Optimizer:
    """Asks for the same individuals as `minimize` does with the same seed.

        optimizer = evolve.Optimizer({"x": evolve.Float(-5, 5)}, seed=0)
        for _ in range(50):
            trial = optimizer.ask_one()
            optimizer.tell_one(trial, (trial.genes["x"] - 1) ** 2)
        optimizer.result.genes

    Args:
        genes: The search space, as for `minimize`.
        seed: The same seed gives the same individuals.
        out: A directory to keep the run in, until `close` or the end of a `with`. The same call
            continues it, and asks again for whatever was never told.
        **settings: Those of `minimize` that steer the GA: `direction`, `constraints`, `noisy`,
            `start`, `require`, `population`, `overlap`, and `method` with its own settings.
    """

    def __init__(
        self,
        genes: Mapping[str, Any],
        *,
        seed: int = 0,
        out: str | PathLike[str] | None = None,
        **settings: Any,
    ) -> None:
        config = _checked_config(genes, seed, settings)
        self._engine = Engine(config.problem.spec(config.genes), config.ga, seed)
        self._form, self._is_kept = config.problem.answer_format, out is not None
        self._store = MemoryStore() if out is None else open_store(out)
        with ExitStack() as held:
            held.enter_context(self._store.lease())
            self._recorder = self._begin_session(config)
            held.callback(self._recorder.end, "finished", "The Optimizer was closed.")
            self._close = weakref.finalize(self, held.pop_all().close)
        self._asked: Individuals | None = None
        self._listed: list[dict[str, Any]] = []  # as `ask` returned them
        self._order: list[int] = []
        self._handed_out: dict[str, Individuals] = {}  # by `ask_one`, and not told yet

    def ask(self) -> list[dict[str, Any]]:
        """The genes of the generation's unanswered trials. It gives the same list until `tell`.

        The list is empty if no new individual is left.
        """
        engine, self._asked = self._engine, None
        while not self._asked and self._open_generations():
            if len((pending := engine.pending(engine.open_generations[0])).rows):
                self._asked = pending
            else:
                self._close_oldest()
        self._listed = list(map(engine.spec.space.values, self._asked.rows if self._asked else ()))
        self._order = list(map(id, self._listed))
        return self._listed

    def tell(self, answers: Sequence[Any]) -> None:
        """What an objective would return for each, in order. None or NaN is a failure."""
        if isinstance(answers, Mapping | Set | str) or hasattr(answers, "columns"):
            raise InputError(f"tell takes a list of answers, not a {type(answers).__name__}.")
        order = list(map(id, self._listed))
        if order != self._order and sorted(order) == sorted(self._order):
            raise InputError("The list from ask was reordered. Ask again, and answer in its order.")
        if len(answers) != (count := len(self._asked.rows) if self._asked else 0):
            raise InputError(f"tell takes one answer for each of the {count} asked.")
        if self._asked:
            self._tell(
                self._asked, Results.join([self._read(own, is_strict=False) for own in answers])
            )

    def ask_one(self) -> Trial | None:
        """A new individual, however many are still untold. None if there is none for now.

        The search learns from a generation once it and all earlier ones have been told in full.
        """
        engine, fruitless = self._engine, 0
        while self._open_generations() and fruitless < MOST_FRUITLESS_GENERATIONS:
            for number in engine.open_generations:
                pending = engine.pending(number)
                for index, position in enumerate(pending.positions.tolist()):
                    if (name := id_of(number, position)) not in self._handed_out:
                        own = Individuals(number, pending.positions[[index]], pending.rows[[index]])
                        self._handed_out[name] = own
                        return Trial(name, engine.spec.space.values(pending.rows[index]))
            if not len(engine.pending(engine.open_generations[0]).rows):
                self._close_oldest()
            elif engine.totals.evaluations + len(self._handed_out) < engine.possible_evaluations:
                self._open_one()
                fruitless += 1
            else:
                break
        return None

    def tell_one(self, trial: Trial | str, answer: Any) -> None:
        """The answer for a trial from `ask_one`, or for its id, in any order."""
        name = trial.id if isinstance(trial, Trial) else trial
        if not isinstance(name, str) or not (
            own := self._handed_out.get(name) or self._pending(name)
        ):
            raise InputError(f"{name!r} is no trial from ask_one that still awaits its answer.")
        self._tell(own, self._read(answer, is_strict=True))

    def tell_known(self, individuals: Sequence[Mapping[str, Any]], answers: Sequence[Any]) -> int:
        """Results that it never asked for, each a dict of genes with its answer.

        Returns how many were taken: an individual that it has met before keeps its first result.
        """
        self._refuse_if_closed()
        if len(individuals) != len(answers):
            raise InputError("tell_known takes one answer for each individual.")
        try:
            rows = self._engine.spec.space.encode(individuals)[1]
        except ValueError as error:
            raise InputError(f"tell_known: {error}.") from None
        if len(rows):
            results = Results.join([self._read(own, is_strict=True) for own in answers])
            told = self._engine.tell_unasked(rows, results)
            self._recorder.save_offspring(told.number, self._engine.saved_offspring(told.number))
            self._recorder.save_told(told)
            self._settle()
            return len(told.rows)
        return 0

    @property
    def result(self) -> Result:
        """The best individual so far."""
        preview = list(self._engine.preview())
        if (totals := preview[-1][1] if preview else self._engine.totals).best is None:
            raise InputError("No individual has been told a value yet.")
        directory = self._store.directory
        result = replace(Result.of(totals, self._engine.spec.space), directory=directory)

        def open_run() -> StoredRun:
            if self._close.alive:
                self._save()
            run = StoredRun(self._store)
            run.totals = totals
            return run

        return result.reading(open_run)

    def close(self) -> None:
        """Let go of `out`, so that another Optimizer can continue it."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        if self._is_kept:
            raise InputError(
                "An Optimizer with `out` cannot be copied. The same call continues it."
            )
        self._save()
        return {
            name: own for name, own in vars(self).items() if name not in ("_recorder", "_close")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._recorder = Recorder(self._store, StoredRun(self._store), {}, {}, False, False)
        self._close = weakref.finalize(self, self._recorder.close)

    def _begin_session(self, config: _OptimizerConfig) -> Recorder:
        engine, store, names = self._engine, self._store, self._form.names
        # A rule has no lasting identity, and the directory is only where the process runs.
        settings = config.model_dump(mode="json", exclude={"problem": {"require", "directory"}})
        layout = layout_of(engine.spec.space, engine.spec.signs, ", ".join(names) or "value", names)
        if earlier := StoredRun(store) if store.exists() else None:
            is_same = earlier.facts.get(OPTIMIZER_FACT) == settings
            if not is_same or list(earlier.space.genes) != list(config.genes):
                raise InputError(f"{store.name} holds another search. Choose another `out`.")
            engine.restore(earlier.snapshot, earlier.closed_generations())
        facts = {OPTIMIZER_FACT: settings, "layout": layout}
        return Recorder(store, earlier, facts, {}, starts_over=not earlier, has_thread=False)

    def _open_generations(self) -> bool:
        """As many as `overlap` allows. False if the search has run out of individuals."""
        self._refuse_if_closed()
        if self._engine.is_exhausted or self._engine.is_idle:
            return False
        while self._engine.can_ask:
            self._open_one()
        return True

    def _open_one(self) -> None:
        with limited_threads(1):
            number = self._engine.ask().generation
        self._recorder.save_offspring(number, self._engine.saved_offspring(number))
        if self._is_kept:  # so that its trials can be told after a restart
            self._recorder.commit()

    def _pending(self, name: str) -> Individuals | None:
        """One that an earlier Optimizer may have handed out."""
        for pending in map(self._engine.pending, self._engine.open_generations):
            names = np.array(
                [id_of(pending.generation, p) for p in pending.positions.tolist()], str
            )
            if (is_it := names == name).any():
                return Individuals(
                    pending.generation, pending.positions[is_it], pending.rows[is_it]
                )
        return None

    def _tell(self, individuals: Individuals, results: Results) -> None:
        self._refuse_if_closed()
        timing = Timing(self._recorder.worker_id(this_worker())) if self._is_kept else None
        told = self._engine.tell(individuals, results, timing)
        self._recorder.save_told(told)
        for position in individuals.positions.tolist():
            self._handed_out.pop(id_of(individuals.generation, position), None)
        self._asked = None
        self._settle()

    def _settle(self) -> None:
        """Learn from what is complete. As in `minimize`, each close first lets one more open."""
        engine = self._engine
        while engine.open_generations and not len(engine.pending(engine.open_generations[0]).rows):
            self._close_oldest()
            if engine.can_ask and engine.overlap:
                break
        if self._is_kept:
            self._save()

    def _close_oldest(self) -> None:
        with limited_threads(1):
            generation = self._engine.close()
        self._recorder.save_closed(generation, self._engine.totals, self._engine.state)

    def _save(self) -> None:
        if preview := list(self._engine.preview()):
            self._recorder.save_preview(preview)
        self._recorder.commit()

    def _refuse_if_closed(self) -> None:
        if not self._close.alive:
            raise InputError("This Optimizer has been closed.")

    def _read(self, answer: Any, is_strict: bool) -> Results:
        try:
            return read_answer(answer, self._form)
        except Failure as error:
            if is_strict and answer is not None:
                raise InputError(f"{error}\nNothing was told. For a failure, tell None.") from None
            return Results.failure(self._form.objectives, str(error))


def _checked_config(
    genes: Mapping[str, Any], seed: int, settings: Mapping[str, Any]
) -> _OptimizerConfig:
    sections = in_sections(settings)
    for key in (*sections.pop("stop", ()), *sections.pop("evaluation", ())):
        raise InputError(f"{key} is up to your own loop: an Optimizer evaluates nothing.")
    if "warm_start" in (problem := sections.setdefault("problem", {})):
        raise InputError("An Optimizer takes known results through tell_known, not warm_start.")
    for key in ("vectorized", "batch"):  # the individuals come as dicts in any case
        problem.pop(key, None)
    return checked(_OptimizerConfig, {"seed": seed, "genes": genes, **sections})
