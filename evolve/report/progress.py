"""A live bar on a terminal, and plain lines anywhere else."""

import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import NamedTuple

from evolve.ga.results import Totals

BAR_SECONDS = 0.1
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
def show_progress(wanted: bool) -> Iterator[Callable[[Progress], None]]:
    if not wanted:
        yield lambda _: None
    elif sys.stderr.isatty():
        with _bar() as show:
            yield _Pace(show, BAR_SECONDS).update
    else:
        yield _Pace(_line, LINE_SECONDS).update


class _Pace:
    """Shows progress every so often, with the recent rate and the time left at that rate."""

    def __init__(self, show: Callable[[float | None, str], None], interval: float) -> None:
        self._show, self._interval = show, interval
        self._samples: deque[tuple[float, Progress]] = deque(maxlen=PACE_SAMPLES)
        self._shown_at, self._shown = -interval, ""
        self._evaluations_at_start: int | None = None

    def update(self, progress: Progress) -> None:
        now = time.monotonic()
        if self._evaluations_at_start is None:
            self._evaluations_at_start = progress.evaluations
        # The pace counts from the first result, which waited for the compiler or for Ray.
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
        if totals.best:
            parts.append(f"best {totals.best['values'][0]:.6g}")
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
