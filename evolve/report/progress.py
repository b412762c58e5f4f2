"""A live bar on a terminal or in a notebook, and plain lines anywhere else."""

import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from importlib import import_module
from typing import NamedTuple

import numpy as np

from evolve.ga.results import Totals
from evolve.report.hypervolume import MOST_OBJECTIVES, hypervolume_share

BAR_SECONDS = 0.1
NOTEBOOK_SECONDS = 0.5
LINE_SECONDS = 5.0
PACE_SAMPLES = 200


class Progress(NamedTuple):
    """Where a search stands. Its listeners get one at each turn of the loop."""

    totals: Totals
    evaluations: int  # with those of the generation under way
    share_done: float | None
    generations: float  # likewise
    population: int = 0  # of the latest generation
    workers: int = 1
    busy_seconds: float = 0.0  # inside evaluations, over all workers, in this session


@contextmanager
def show_progress(
    wanted: bool | None, signs: Sequence[float]
) -> Iterator[Callable[[Progress], None]]:
    """With `wanted` None, it is shown in a notebook only."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if hasattr(shell, "kernel") and wanted is not False:
        with _notebook_bar() as show:
            yield _Pace(show, NOTEBOOK_SECONDS, signs).update
    elif not wanted:
        yield lambda _: None
    elif sys.stderr.isatty():
        with _bar() as show:
            yield _Pace(show, BAR_SECONDS, signs).update
    else:
        yield _Pace(_line, LINE_SECONDS, signs).update


class _Pace:
    """Shows progress every so often, with the recent rate and the time left at that rate."""

    def __init__(
        self, show: Callable[[float | None, str], None], interval: float, signs: Sequence[float]
    ) -> None:
        self._show, self._interval, self._signs = show, interval, signs
        self._samples: deque[tuple[float, Progress]] = deque(maxlen=PACE_SAMPLES)
        self._shown_at, self._shown = -interval, ""
        self._evaluations_at_start: int | None = None

    def update(self, progress: Progress) -> None:
        now = time.monotonic()
        if self._evaluations_at_start is None:
            self._evaluations_at_start = progress.evaluations
        # The pace counts from the first result, which waited for the compiler or a worker.
        if not self._samples and progress.evaluations > self._evaluations_at_start:
            self._samples.append((now, progress))
        if now - self._shown_at >= self._interval:
            self._shown_at = now
            if (text := self._describe(now, progress)) != self._shown:
                self._show(progress.share_done, text)
                self._shown = text
            if self._samples and progress.evaluations > self._samples[-1][1].evaluations:
                self._samples.append((now, progress))

    def _describe(self, now: float, progress: Progress) -> str:
        totals = progress.totals
        parts = [f"generation {totals.generations}"]
        if totals.front:
            parts.append(self._describe_front(totals))
        elif totals.best:
            parts.append(f"best {totals.best['values'][0]:.6g}")
        if totals.stopped:
            parts.append(f"{totals.stopped} stopped early")
        if totals.failures:
            parts.append(f"{totals.failures} failed")
        if self._samples and now > self._samples[0][0]:
            then, earlier = self._samples[0]
            rate = (progress.evaluations - earlier.evaluations) / (now - then)
            parts.append(f"{rate:,.0f} evals/s" if rate >= 100 else f"{rate:.3g} evals/s")
            if gained := (progress.share_done or 0) - (earlier.share_done or 0):
                left = (1 - (progress.share_done or 0)) * (now - then) / gained
                parts.append(f"{timedelta(seconds=round(min(left, 1e9)))} left")
        return ", ".join(parts)

    def _describe_front(self, totals: Totals) -> str:
        text, earlier = (
            f"front of {len(totals.front)}",
            self._samples[len(self._samples) // 2][1].totals if self._samples else totals,
        )
        if (
            not earlier.front
            or earlier.generations == totals.generations
            or len(self._signs) > MOST_OBJECTIVES
        ):
            return text
        fronts = (
            np.array([values for values, _ in own.front]) * self._signs for own in (earlier, totals)
        )
        gain = max(0.0, 1 - hypervolume_share(*fronts))
        return f"{text}, {gain:.1%} of its hypervolume new since generation {earlier.generations}"


@contextmanager
def _notebook_bar() -> Iterator[Callable[[float | None, str], None]]:
    notebook = import_module("IPython.display")
    handle = notebook.display(notebook.HTML(""), display_id=True)

    def show(share_done: float | None, text: str) -> None:
        value = "" if share_done is None else f' value="{share_done:.3f}"'
        handle.update(notebook.HTML(f"<progress{value}></progress> {text}"))

    try:
        yield show
    finally:
        handle.update(notebook.HTML(""))


def _line(share_done: float | None, text: str) -> None:
    print(text if share_done is None else f"{share_done:4.0%} {text}", file=sys.stderr, flush=True)


@contextmanager
def _bar() -> Iterator[Callable[[float | None, str], None]]:
    from rich import progress as rich
    from rich.console import Console

    columns = rich.BarColumn(16), rich.TaskProgressColumn(), rich.TextColumn("{task.description}")
    console = Console(stderr=True)
    with rich.Progress(*columns, console=console, transient=True, auto_refresh=False) as bar:
        task = bar.add_task("", total=None)

        def show(share_done: float | None, text: str) -> None:
            total = None if share_done is None else 1
            bar.update(task, total=total, completed=share_done, description=text, refresh=True)

        yield show
