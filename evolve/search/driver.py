"""One driver's turn at a run: search, make the most of the winner, and say how it ended."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from heapq import nsmallest
from operator import itemgetter

import numpy as np

from evolve.errors import InputError, Interrupted, RunFailed
from evolve.executors.placement import Placement
from evolve.executors.threads import limited_threads
from evolve.ga.space import Description
from evolve.report.progress import Progress, show_progress
from evolve.search.breeder import Breeder
from evolve.search.config_file import to_toml
from evolve.search.finishing import Finisher
from evolve.search.loop import Search
from evolve.search.plan import Plan, to_keep_scores
from evolve.search.recheck import Recheck
from evolve.search.result import Result
from evolve.search.stopping import StopRules
from evolve.search.verification import Trust, Verifier
from evolve.signals import check_signals, interruptible
from evolve.store.base import CONFIG_FILE
from evolve.store.directory import DirectoryStore
from evolve.store.recorder import Recorder
from evolve.store.records import Outcome
from evolve.store.run import Checkpoint, StoredRun, continuation

log = logging.getLogger(__name__)

INTERRUPTED_PATIENCE_SECONDS = 1.0


@dataclass(frozen=True)
class Options:
    """What a command asks of this one session."""

    placement: Placement
    progress: bool = False
    keep_scores: bool = False
    retry_failed: bool = False
    finish: bool = False
    is_temporary: bool = False  # nobody will see the directory
    saves_config: bool = False  # the user has no file of it
    continued_by: str | None = None  # if not by `evolve resume`
    callback: Callable[[Result], object] | None = None


def drive(
    store: DirectoryStore,
    earlier: StoredRun | None,
    saved: Checkpoint,
    plan: Plan,
    options: Options,
) -> Result:
    config = plan.config
    if options.finish and not saved.has_success:
        raise InputError(f"{store.name} has no best individual yet. Resume it without --finish.")
    if starts_over := plan.starts_over:
        saved = Checkpoint()
    facts = {} if starts_over or not earlier else earlier.facts
    with interruptible(), limited_threads(config.evaluation.cpus):
        problem = config.problem.build(config.seed, config.genes)
        genes = problem.space.describe()
        breeder = Breeder(config.ga, problem, config.seed)
        stop = StopRules.of(config.stop, problem, plan.retried)
        watcher = _Watcher(options, genes)
        executor = options.placement.open(problem, config.evaluation, watcher.generations_left)
        with closing(executor):
            breeder.restore(saved, plan.retried)
            while len(breeder.open) <= config.ga.overlap:
                breeder.ask()
            trust = Trust(**facts.get("recheck", {}))
            if options.keep_scores and saved.has_success:
                trust = Trust(
                    breeder.open[-1].number + 1, saved.shown.seconds, saved.shown.evaluations
                )
            recheck = Recheck(executor, problem.is_vectorized, trust.first_generation)
            known = {
                path: plan.digests[label]
                for label, path in config.problem.sources().items()
                if label in plan.digests
            }
            remedy = f"Restore it, or start a new run. {to_keep_scores(store)}"
            if plan.has_new_pattern:
                remedy = "The new problem.pattern finds other scores, so start a new run with it."
            verifier = Verifier(recheck, problem, trust, config.evaluation.recheck, remedy, known)
            if earlier and saved.has_success and problem.is_foreign:
                recheck.platforms.update(earlier.platforms)
                for generation in earlier.generations(trust.first_generation):
                    if generation.number >= saved.tally.generations or not recheck.wants_references:
                        break
                    recheck.remember(generation.number, generation.genes, generation.outcomes)
                for oldest in breeder.open:
                    if oldest.number >= trust.first_generation:
                        recheck.remember(oldest.number, oldest.genes, oldest.outcomes)
                verifier.before_resuming(saved.shown, earlier.state == "finished", plan.is_suspect)

            flags = {
                name: getattr(options, name) for name in ("keep_scores", "retry_failed", "finish")
            }
            asked = {**vars(options.placement), **flags, "digests": plan.digests}
            first_facts = {"plan": plan.model_dump(mode="json"), "layout": breeder.layout}
            recorder = Recorder(store, earlier, first_facts | verifier.facts, asked, starts_over)

            def save_outputs() -> None:
                recorder.save_facts(plan=plan.without(verifier.outputs).model_dump(mode="json"))

            search = Search(
                breeder, problem, stop, config.ga.overlap, saved, recorder, verifier, save_outputs
            )

            def so_far() -> Result | None:
                tally = search.so_far()
                return Result.of(tally, genes) if tally.best else None

            with _session(store, recorder, options, so_far):
                where = f", from generation {saved.tally.generations}" if facts else ""
                if not options.is_temporary:
                    log.info(f"Running in {store.name}{where}.")
                if options.saves_config:
                    store.write_files({CONFIG_FILE: to_toml(config).encode()})
                if options.finish:
                    reason = "Asked to finish."
                    search.show_open_generations()
                else:
                    with show_progress(options.progress) as watcher.display:
                        reason = search.run(executor, watcher.watch)
                    if not search.evaluated and facts:
                        log.warning(
                            f"Nothing new was evaluated: this is the result in {store.name}. "
                            f"{reason}" + " To search on, raise that limit." * ("stop." in reason)
                        )
                shown = search.shown
                if search.evaluated or (earlier and earlier.state != "finished"):
                    try:
                        limit = config.stop.seconds if "stop.seconds" in reason else None
                        shown = search.shown = verifier.after_searching(shown, limit)
                    finally:
                        recorder.save_facts(tally=vars(shown), **verifier.facts)
                if advice := search.usage.advice():
                    recorder.save_facts(usage=advice)
                best = shown.best
                assert best
                winners = [best["row"]]
                if problem.finalists > 1:
                    recorder.commit()
                    winners = _leaders(StoredRun(store), problem.finalists)
                if not problem.is_foreign:
                    executor.close()

                def files() -> bytes | None:
                    if problem.writes_files and problem.is_noisy:  # it won on many evaluations
                        return recheck.files_of(best)
                    return search.keepsakes.files_of(best)

                product = facts.get("product", {})
                Finisher(store, product, saved, recorder, best, winners, plan.digests).finish(
                    problem, files
                )
                executor.close()
                if not options.is_temporary:
                    from evolve.report.plots import draw_pictures  # Matplotlib is slow to import

                    draw_pictures(StoredRun(store))
                check_signals()
                recorder.end("finished", reason)
    if problem.is_foreign and recheck.are_all_equal and best["values"] == recheck.first_values:
        log.warning(
            f"The first individuals and the best all scored {best['values'][0]:g}. "
            "Does the score depend on the genes?"
        )
    if best["metrics"].get("feasible") == 0 or best["metrics"].get("violation", 0) not in (0, ""):
        log.warning(
            'The metrics of the best individual say that it is infeasible. Only "constraints" '
            "steer the search: return numbers there that must not exceed 0."
        )
    if best["violation"]:
        log.warning(
            "No individual met the constraints. "
            f"The result is the nearest, which misses by {best['violation']:.6g}."
        )
    result = Result.of(shown, genes, None if options.is_temporary else store.directory, reason)
    return replace(result, metrics=StoredRun(store).metrics)


def _leaders(run: StoredRun, count: int) -> list[list[float | None]]:
    """The genes of the individuals with the best first value. Of equals, the earlier."""
    found = (
        (run.layout["signs"][0] * outcome["values"][0], genes)
        for generation in run.generations()
        for outcome, genes in zip(generation.outcomes, generation.genes, strict=True)
        if outcome["status"] == Outcome.OK
    )
    return [genes.tolist() for _, genes in nsmallest(count, found, key=itemgetter(0))]


class _Watcher:
    """Sees each turn of the loop, for the signals, the display, the callback and the executor."""

    display: Callable[[Progress], None]

    def __init__(self, options: Options, genes: Sequence[Description]) -> None:
        self._callback, self._genes = options.callback, genes
        self._latest: Progress | None = None

    def watch(self, progress: Progress) -> str | None:
        check_signals()
        self.display(progress)
        earlier, self._latest = self._latest, progress
        is_new = earlier and progress.tally is not earlier.tally
        if is_new and self._callback and progress.tally.best:
            answer = self._callback(Result.of(progress.tally, self._genes))
            if answer is True or answer is np.True_:  # and not, say, the count that `write` returns
                return "The callback asked to stop."
        return None

    def generations_left(self) -> float:
        """An estimate. With no certain stop, as many again as there have been."""
        assert self._latest
        so_far, share = self._latest.generations, self._latest.share_done
        return so_far * (1 / share - 1) if share else so_far


@contextmanager
def _session(
    store: DirectoryStore,
    recorder: Recorder,
    options: Options,
    so_far: Callable[[], Result | None],
) -> Iterator[None]:
    try:
        try:
            yield
        except BaseException:
            check_signals()
            raise
    except KeyboardInterrupt as interruption:
        recorder.end("interrupted", str(interruption), INTERRUPTED_PATIENCE_SECONDS)
        result = so_far()
        if isinstance(interruption, Interrupted):
            interruption.result = result
        if not options.is_temporary:
            log.warning(f"Saved. To continue: {options.continued_by or continuation(store)}")
        elif result:
            log.warning(
                f"The best so far is {result.value!r}, at {result.genes}. "
                "It is the `result` of this exception. With out=, a search can be continued."
            )
        raise
    except BaseException as error:
        with suppress(RunFailed):  # a full disk cannot take the news either
            recorder.end("failed", str(error))
        result = so_far()
        if isinstance(error, RunFailed):
            error.result = result
        if result and options.is_temporary:
            log.warning(f"The best so far is {result.value!r}, at {result.genes}.")
        raise
    finally:
        recorder.close()
