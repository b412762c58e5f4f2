"""One driver's turn at a run: search, make the most of the winner, and say how it ended."""

import hashlib
import json
import logging
import shlex
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from evolve.errors import InputError, RunFailed
from evolve.executors.placement import Placement
from evolve.problems.base import Problem
from evolve.report.progress import Progress, show_progress
from evolve.search.loop import Search, layout_of
from evolve.search.plan import Plan
from evolve.search.signals import interruptible
from evolve.store.checkpoint import Checkpoint
from evolve.store.claim import Claim
from evolve.store.files import MODEL_NAME, write_whole
from evolve.store.recorder import Recorder
from evolve.store.records import Arrays, Best
from evolve.store.status import read_status

log = logging.getLogger(__name__)

INTERRUPTED_PATIENCE_SECONDS = 1.0


@dataclass(frozen=True)
class Result:
    """The best individual of a finished run."""

    value: float
    genes: dict[str, Any]
    metrics: dict[str, float]
    generations: int
    evaluations: int
    directory: Path


@dataclass(frozen=True)
class Options:
    """What a command asks of this one session."""

    placement: Placement
    progress: bool = False
    keep_scores: bool = False
    retry_failed: bool = False
    finish: bool = False


def drive(claim: Claim, plan: Plan, options: Options) -> Result:
    config = plan.config
    if options.finish and claim.checkpoint.shown.best is None:
        raise InputError(
            f"{claim.directory} has no best individual yet. Resume it without --finish."
        )
    with interruptible() as check_signals:
        problem = config.problem.build(config.seed, config.genes)
        executor = options.placement.open(
            problem, config.evaluation, generations_left=lambda: search.generations_left()
        )
        with (
            closing(executor),
            threadpool_limits(config.evaluation.cpus),
            _session(claim, plan, problem, options, check_signals) as recorder,
        ):
            search = Search(plan, problem, claim.checkpoint, executor, recorder)
            if options.finish:
                reason = "Asked to finish."
            else:
                with show_progress(options.progress) as display:

                    def watch(progress: Progress) -> None:
                        check_signals()
                        display(progress)

                    reason = search.run(watch)
            executor.close()
            assert search.shown.best is not None
            _finish(claim, plan, problem, search.shown.best, recorder)
            check_signals()
            recorder.end("finished", reason)
    status = read_status(claim.directory)
    tally, best = status.tally, search.shown.best
    return Result(
        best["values"][0],
        best["genes"],
        status.metrics,
        tally.generations,
        tally.evaluations,
        claim.directory,
    )


@contextmanager
def _session(
    claim: Claim, plan: Plan, problem: Problem, options: Options, check_signals: Callable[[], None]
) -> Iterator[Recorder]:
    asked = {**vars(options), **vars(options.placement), "digests": plan.digests}
    del asked["placement"], asked["progress"]
    recorder = claim.begin(plan.model_dump(mode="json"), layout_of(problem), asked)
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
        log.warning(f"Saved. To continue: evolve resume {shlex.quote(str(claim.directory))}")
        raise
    except BaseException as error:
        with suppress(RunFailed):  # a full disk cannot take the news either
            recorder.end("failed", str(error))
        raise
    finally:
        recorder.close()


def _finish(claim: Claim, plan: Plan, problem: Problem, best: Best, recorder: Recorder) -> None:
    from evolve.report.plots import draw_pictures  # Matplotlib is slow to import

    winner = hashlib.sha256(json.dumps([best["row"], plan.digests]).encode()).hexdigest()
    earlier = claim.checkpoint.product or {}
    model_path = claim.directory / MODEL_NAME
    if earlier.get("winner") != winner or (earlier["has_model"] and not model_path.exists()):
        notebook = _Notebook(winner, claim.checkpoint, recorder)
        product = problem.finish(np.array(best["row"], dtype=np.float64), notebook)
        if product.model:
            write_whole(model_path, product.model.to_json().encode())
        facts = {
            "row": best["row"],
            "metrics": product.metrics,
            "table": product.table,
            "has_model": bool(product.model),
        }
        recorder.produced({"winner": winner, **facts}, product.figures)
    recorder.commit()
    draw_pictures(claim.directory)


@dataclass(frozen=True)
class _Notebook:
    """Pages written for another winner are ignored."""

    winner: str
    checkpoint: Checkpoint
    recorder: Recorder

    def load(self, name: str) -> Arrays | None:
        page = dict(self.checkpoint.arrays.get(f"notebook/{name}", {}))
        return page if page.pop("winner", None) == self.winner else None

    def save(self, name: str, arrays: Arrays) -> None:
        self.recorder.noted(f"notebook/{name}", {**arrays, "winner": np.array(self.winner)})
