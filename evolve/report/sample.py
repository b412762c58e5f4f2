"""One pass over a history of any length, which keeps only what the report shows."""

import numpy as np

from evolve.arrays import Floats
from evolve.ga.results import Generation, Note, Outcomes, Status, headline, is_evaluation
from evolve.store.run import Page, StoredRun

SAMPLED_INDIVIDUALS, SAMPLED_GENERATIONS, SAMPLED_CURVES = 2000, 400, 150
COMPARED_COLUMNS, COMPARED_INDIVIDUALS, NEIGHBOURS = 200, 200, 4
LEAST_COMPARED = 10  # small generations are pooled, since two or three say little of the spread


class HistorySample:
    def __init__(self, run: StoredRun) -> None:
        totals, genes = run.totals, run.space.plain_genes.values()
        count, rng = totals.evaluations + totals.imported, np.random.default_rng(0)
        self._wanted = np.sort(rng.choice(count, min(count, SAMPLED_INDIVIDUALS), False))
        self._curve_stride, self._best = 1 + count // SAMPLED_CURVES, totals.best
        self._stride, self._seen = 1 + totals.generations // SAMPLED_GENERATIONS, 0
        self._causes = totals.causes
        widths = [gene.width for gene in genes]
        kinds = [(bool(gene.names), gene.is_logarithmic) for gene in genes]
        self._is_unordered, self._is_log = np.repeat(kinds, widths, axis=0)[:COMPARED_COLUMNS].T

        self.individuals: list[tuple[Floats, np.void]] = []  # of the evaluated: genes, and outcome
        self.curves: list[Note] = []  # the notes of some that reported steps
        self.best_curve: list[float | None] = []
        self._with_curves = 0
        self.spreads: dict[int, Floats] = {}  # by generation: how far apart each gene's values lie
        self.examples: dict[str, str] = {}  # by its headline, the first cause in full
        self.worker_times: dict[int, WorkerTime] = {}  # by worker
        self._pooled: list[Generation] = []
        for page in run.pages():
            self._add(page)
        if not self.spreads:
            self._close_pool(least=2)

    def _add(self, page: Page) -> None:
        outcomes = page.outcomes
        evaluated = np.flatnonzero(outcomes["status"] != Status.CACHED)
        wanted = self._wanted[self._wanted >= self._seen] - self._seen
        rows = evaluated[wanted[wanted < len(evaluated)]]
        self.individuals += zip(page.rows[rows], outcomes[rows], strict=True)
        self._seen += len(evaluated)
        self._add_worker_times(outcomes[is_evaluation(outcomes)])
        for generation in page.generations:
            if len(generation.rows) and (self._pooled or generation.number % self._stride == 0):
                self._pooled.append(generation)
                self._close_pool(LEAST_COMPARED)
            for position, note in generation.notes.items():
                if "curve" in note:
                    self._add_curve(generation.number, position, note)
                if "cause" in note and (cause := headline(note["cause"])) in self._causes:
                    self.examples.setdefault(cause, note["cause"])

    def _add_curve(self, number: int, position: int, note: Note) -> None:
        if self._best and (number, position) == (self._best["generation"], self._best["index"]):
            self.best_curve = note["curve"]
        elif self._with_curves % self._curve_stride == 0:
            self.curves.append(note)
        self._with_curves += 1

    def _close_pool(self, least: int) -> None:
        if sum(len(generation.rows) for generation in self._pooled) >= least:
            rows = np.vstack([generation.rows for generation in self._pooled])
            self.spreads[self._pooled[0].number], self._pooled = self._spread(rows), []

    def _spread(self, genes: Floats) -> Floats:
        """The mean distance between two individuals. Two choices are 0 or 1 apart."""
        rows = genes[:COMPARED_INDIVIDUALS, :COMPARED_COLUMNS]
        rows = np.log(rows, out=rows.copy(), where=self._is_log)
        others = [np.roll(rows, shift, axis=0) for shift in range(1, len(rows))[:NEIGHBOURS]]
        distances = np.nan_to_num(abs(others - rows))
        return np.where(self._is_unordered, distances > 0, distances).mean(axis=(0, 1))

    def _add_worker_times(self, outcomes: Outcomes) -> None:
        outcomes = outcomes[np.argsort(outcomes["worker"], kind="stable")]
        workers, firsts = np.unique(outcomes["worker"], return_index=True)
        for worker, own in zip(workers.tolist(), np.split(outcomes, firsts)[1:], strict=True):
            self.worker_times.setdefault(worker, WorkerTime()).add(own["started"], own["seconds"])


class WorkerTime:
    """One worker's time, from the start of its first evaluation to the end of its last."""

    def __init__(self) -> None:
        self.evaluations, self.busy, self._start, self._end = 0, 0.0, np.inf, -np.inf

    def add(self, started: Floats, seconds: Floats) -> None:
        self.evaluations += len(started)
        self.busy += float(seconds.sum(dtype=float))
        # The members of a batch share its start, and split its time.
        end = started.max() + seconds[started == started.max()].sum(dtype=float)
        self._start, self._end = min(self._start, started.min()), max(self._end, end)

    def busy_share(self, run_seconds: float) -> float:
        """A process may sit between two turns at a run, which is no time of the run's."""
        return self.busy / max(min(self._end - self._start, run_seconds), self.busy, 1e-9)
