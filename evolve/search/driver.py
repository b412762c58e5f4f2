"""One driver's turn at a run: search, make the most of the winner, and say how it ended."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace

from evolve.errors import InputError, RunFailed
from evolve.executors.placement import Placement
from evolve.executors.threads import limited_threads
from evolve.report.progress import Progress, show_progress
from evolve.search.breeder import Breeder
from evolve.search.config_file import to_toml
from evolve.search.finishing import Finisher
from evolve.search.loop import Search
from evolve.search.plan import Plan
from evolve.search.result import Result
from evolve.search.signals import interruptible
from evolve.search.stopping import StopRules
from evolve.store.claim import Claim
from evolve.store.files import CONFIG_NAME, write_whole
from evolve.store.history import History, Layout
from evolve.store.recorder import Recorder
from evolve.store.status import continuation, read_status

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


def drive(claim: Claim, plan: Plan, options: Options) -> Result:
    config, directory = plan.config, claim.directory
    if options.finish and claim.checkpoint.shown.best is None:
        raise InputError(f"{directory} has no best individual yet. Resume it without --finish.")
    with interruptible() as check_signals, limited_threads(config.evaluation.cpus):
        problem = config.problem.build(config.seed, config.genes)
        breeder = Breeder(config.ga, problem, config.seed)
        stop = StopRules.of(config.stop, problem, plan.retried)
        watcher = _Watcher(options, breeder.layout, check_signals)
        executor = options.placement.open(problem, config.evaluation, watcher.generations_left)
        with (
            closing(executor),
            _session(claim, plan, breeder.layout, options, check_signals) as recorder,
        ):
            if options.saves_config:
                write_whole(directory / CONFIG_NAME, to_toml(config).encode())
            saved = claim.checkpoint
            breeder.restore(saved, plan.retried)
            search = Search(breeder, stop, config.ga.overlap, saved, recorder)
            reason = "Asked to finish."
            if not options.finish:
                with show_progress(options.progress) as watcher.display:
                    reason = search.run(executor, watcher.watch)
                if search.shown is saved.shown and "stop." in reason:
                    log.info(f"{reason} To search on, raise that with --set, or set it to none.")
            executor.close()
            if advice := search.usage.advice():
                recorder.advised(advice)
            best = search.shown.best
            assert best
            winners = [best["row"]]
            if problem.finalists > 1:
                recorder.commit()
                winners = History(directory).leaders(problem.finalists).tolist()
            finisher = Finisher(directory, saved, recorder, best, winners, plan.digests)
            finisher.finish(problem, search.keepsakes.files_of(best))
            if not options.is_temporary:
                from evolve.report.plots import draw_pictures  # Matplotlib is slow to import

                draw_pictures(directory)
            check_signals()
            recorder.end("finished", reason)
    result = Result.of(search.shown, breeder.layout, None if options.is_temporary else directory)
    return replace(result, metrics=read_status(directory).metrics)


class _Watcher:
    """Sees each turn of the loop, for the signals, the display, the callback and the executor."""

    display: Callable[[Progress], None]

    def __init__(self, options: Options, layout: Layout, check_signals: Callable[[], None]) -> None:
        self._callback, self._layout, self._check_signals = options.callback, layout, check_signals
        self._latest: Progress | None = None

    def watch(self, progress: Progress) -> str | None:
        self._check_signals()
        self.display(progress)
        earlier, self._latest = self._latest, progress
        is_new = earlier and progress.tally is not earlier.tally
        if is_new and self._callback and self._callback(Result.of(progress.tally, self._layout)):
            return "The callback asked to stop."
        return None

    def generations_left(self) -> float:
        """An estimate. With no certain stop, as many again as there have been."""
        assert self._latest
        so_far, share = self._latest.generations, self._latest.share_done
        return so_far * (1 / share - 1) if share else so_far


@contextmanager
def _session(
    claim: Claim, plan: Plan, layout: Layout, options: Options, check_signals: Callable[[], None]
) -> Iterator[Recorder]:
    flags = {name: getattr(options, name) for name in ("keep_scores", "retry_failed", "finish")}
    asked = {**vars(options.placement), **flags, "digests": plan.digests}
    recorder = claim.begin(plan.model_dump(mode="json"), layout, asked)
    try:
        try:
            done = claim.checkpoint.tally.generations
            where = f", from generation {done}" if claim.checkpoint.plan else ""
            log.info(f"Running in {claim.directory}{where}.")
            yield recorder
        except BaseException:
            check_signals()
            raise
    except KeyboardInterrupt as interruption:
        recorder.end("interrupted", str(interruption), INTERRUPTED_PATIENCE_SECONDS)
        if not options.is_temporary:
            log.warning(
                f"Saved. To continue: {options.continued_by or continuation(claim.directory)}"
            )
        raise
    except BaseException as error:
        with suppress(RunFailed):  # a full disk cannot take the news either
            recorder.end("failed", str(error))
        raise
    finally:
        recorder.close()
