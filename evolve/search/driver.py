"""One session of a run: it takes a plan, searches, finishes, and says how it ended."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from evolve.errors import Interrupted, RunFailed
from evolve.executors.base import Executor
from evolve.executors.choice import ExecutorChoice
from evolve.ga.engine import Engine
from evolve.ga.results import Best, Totals
from evolve.problems.base import Problem
from evolve.problems.objective import ObjectiveSettings
from evolve.problems.trial import unzip_files
from evolve.report.progress import show_progress
from evolve.sandbox.environment import limited_threads
from evolve.search.config import to_toml
from evolve.search.finishing import save_artifacts
from evolve.search.listeners import Callback, FailureNews, Listener, RemainingWork, WorkerUsage
from evolve.search.loop import Search
from evolve.search.plan import Plan
from evolve.search.result import Result
from evolve.search.stopping import Stop, StopReason, StopRules
from evolve.search.trial_files import TrialFiles
from evolve.search.verification import Verifier
from evolve.search.warm_start import load_warm_start
from evolve.signals import check_signals, interruptible
from evolve.store.base import CONFIG_FILE
from evolve.store.recorder import Recorder
from evolve.store.run import StoredRun, continuation, layout_of

log = logging.getLogger(__name__)

INTERRUPTED_PATIENCE_SECONDS = 1.0


@dataclass(frozen=True)
class Options:
    """How a session runs. None of this changes the history."""

    executor: ExecutorChoice
    progress: bool | None = False  # None shows it in a notebook
    callback: Callable[[Result], object] | None = None
    is_temporary: bool = False  # nobody will see the store
    saves_config: bool = False  # the user has no file of it
    continued_by: str | None = None  # if not by `evolve resume`
    build_problem: Callable[[], Problem] | None = None  # in place of the one in the config


def drive(plan: Plan, options: Options) -> Result:
    """The caller holds the store's lease."""
    config = plan.config
    with interruptible(), limited_threads(config.evaluation.cpus):
        build = options.build_problem or partial(config.problem.build, config.seed, config.genes)
        problem, remaining = build(), RemainingWork()
        executor = options.executor.open(problem, config.evaluation, lambda: remaining.generations)
        with closing(executor):
            session = _Session(plan, options, problem, executor)
            with session.recording_how_it_ends():
                reason = session.search(remaining)
                return session.finish(reason)


class _Session:
    def __init__(self, plan: Plan, options: Options, problem: Problem, executor: Executor) -> None:
        """All that can refuse the session comes before the recorder, which starts to write."""
        self._plan, self._options, self._problem, self._executor = plan, options, problem, executor
        config, earlier = plan.config, plan.continued
        self._engine = engine = Engine(problem.spec, config.ga, config.seed)
        stop = StopRules(config.stop, engine, problem.generations)
        if earlier:
            engine.restore(earlier.snapshot, earlier.closed_generations(), plan.stored.retried)
        self._verifier = verifier = Verifier(plan, problem, engine, executor)
        verifier.before_searching()

        warm_start = None if earlier else self._warm_start()
        layout = layout_of(
            problem.space, problem.signs, problem.value_name, problem.objective_names
        )
        facts = {"plan": plan.stored.model_dump(mode="json"), "layout": layout, **verifier.facts}
        facts |= {"warm_start": str(warm_start)} if warm_start else {}
        asked = {**vars(options.executor), **vars(plan.request), "digests": plan.stored.digests}
        self._recorder = recorder = Recorder(
            plan.store, plan.earlier, facts, asked, starts_over=not earlier
        )
        if warm_start:  # its results come last, since a run that has none starts over
            for number in engine.open_generations:
                recorder.save_offspring(number, engine.saved_offspring(number))
            recorder.replace_told(map(engine.told, engine.open_generations))
        self._files = TrialFiles(plan, problem, recorder, is_seen=not options.is_temporary)
        shown = earlier.totals if earlier else Totals()
        self._search = Search(
            engine, problem, stop, executor, recorder, verifier, self._files, shown
        )

    def _warm_start(self) -> Path | str | None:
        """Open its generations in the engine, and say where they came from."""
        config, engine = self._plan.config, self._engine
        if not isinstance(config.problem, ObjectiveSettings) or not config.problem.warm_start:
            return None
        known = load_warm_start(config.problem, engine.spec, config.seed)
        if len(known.rows):
            imported = engine.tell_unasked(known.rows, known.results)
            self._verifier.before_importing(imported, known)
        if len(known.first_rows):
            engine.ask_for(known.first_rows)
        return known.source

    def _files_of(self, best: Best) -> dict[str, bytes]:
        """It is evaluated again if it has none, or if it won on many evaluations and not on one."""
        if not self._files.are_wanted:
            return {}
        if not self._problem.is_noisy and (files := self._files.of(best)):
            return files
        packed = self._verifier.recheck.files_of(best)
        return unzip_files(packed) if packed else {}

    def search(self, remaining: RemainingWork) -> StopReason:
        plan, options, search = self._plan, self._options, self._search
        if not options.is_temporary:
            where = f", from generation {self._engine.totals.generations}" if plan.continued else ""
            log.info(f"Running in {plan.store.name}{where}.")
        if options.saves_config:
            plan.store.write_files({CONFIG_FILE: to_toml(plan.config).encode()})
        if plan.request.finish:
            search.show_open_generations(plan.config.stop.evaluations or float("inf"))
            return search.end(StopReason(Stop.FINISH))

        usage = WorkerUsage(self._problem.lanes, plan.config.ga.overlap)
        with show_progress(options.progress, self._problem.signs) as display:
            listeners: list[Listener] = [display, usage, remaining, FailureNews(search.shown)]
            if options.callback:
                listeners.append(Callback(options.callback, self._problem.space, search.shown))
            reason = search.run(listeners)
        if advice := usage.advice():
            self._recorder.save_facts(usage=advice)
        if plan.continued and not search.evaluations:
            remedy = "" if reason.limit is None else " To search on, raise that limit."
            log.warning(
                f"Nothing new was evaluated: this is the result in {plan.store.name}. "
                f"{reason}{remedy}"
            )
        return reason

    def finish(self, reason: StopReason) -> Result:
        plan, problem, recorder, search = self._plan, self._problem, self._recorder, self._search
        totals = search.shown
        if search.evaluations or not plan.was_finished:
            totals = self._verifier.after_searching(totals, reason, recorder)
        best = totals.best
        assert best
        files = partial(self._files_of, best)
        if not self._files.are_wanted:
            self._executor.close()
        finalists = self._engine.finalists(search.shown_open)
        runners_up = [row for row in finalists if row != best["row"]]
        winners: list[Any] = [best["row"], *runners_up][: problem.finalists]
        save_artifacts(plan, problem, winners, files, recorder)
        self._executor.close()
        recorder.commit()
        run = StoredRun(plan.store)
        if not self._options.is_temporary:
            from evolve.report.plots import draw_pictures  # Matplotlib is slow to import

            draw_pictures(run)
        check_signals()
        recorder.end("finished", str(reason))
        if self._verifier.recheck.has_only_seen(best):
            log.warning(
                f"The first individuals and the best all scored {best['values'][0]:g}. "
                "Does the score depend on the genes?"
            )
        _warn_if_infeasible(best)
        return Result.of_run(StoredRun(plan.store), problem.space, not self._options.is_temporary)

    @contextmanager
    def recording_how_it_ends(self) -> Iterator[None]:
        try:
            try:
                yield
            except BaseException:
                check_signals()  # the exception may be what a library made of a signal
                raise
        except KeyboardInterrupt as interruption:
            self._recorder.end("interrupted", str(interruption), INTERRUPTED_PATIENCE_SECONDS)
            self._hand_over_best_so_far(interruption)
            if not self._options.is_temporary:
                command = self._options.continued_by or continuation(self._plan.store)
                log.warning(f"Saved. To continue: {command}")
            raise
        except BaseException as error:
            with suppress(RunFailed):  # a full disk cannot take the news either
                self._recorder.end("failed", str(error))
            self._hand_over_best_so_far(error)
            raise
        finally:
            self._recorder.close()

    def _hand_over_best_so_far(self, error: BaseException) -> None:
        if not (totals := self._search.so_far()).best:
            return
        result = Result.of(totals, self._problem.space)
        if isinstance(error, Interrupted | RunFailed):
            error.result = result
        if self._options.is_temporary:
            log.warning(
                f"The best so far is {result.value!r}, at {result.genes}. "
                "With out=, a search can be continued."
            )


def _warn_if_infeasible(best: Best) -> None:
    if best["violation"]:
        log.warning(
            "No individual met the constraints. "
            f"The result is the nearest, which misses by {best['violation']:.6g}."
        )
    elif best["metrics"].get("feasible") == 0 or best["metrics"].get("violation"):
        log.warning(
            'The metrics of the best individual say that it is infeasible. Only "constraints" '
            "steer the search: return numbers there that must not exceed 0."
        )
