"""One pass over a history of any length, which keeps only what the report shows."""

import numpy as np

from evolve.arrays import Floats
from evolve.store.records import Outcome, Outcomes, headline
from evolve.store.run import Page, StoredRun

SAMPLED_INDIVIDUALS, SAMPLED_GENERATIONS = 2000, 400
COMPARED_COLUMNS, COMPARED_INDIVIDUALS, NEIGHBOURS = 200, 200, 4


class Census:
    def __init__(self, run: StoredRun) -> None:
        tally, genes = run.tally, run.layout["genes"]
        size = min(tally.evaluations, SAMPLED_INDIVIDUALS)
        self._wanted = np.sort(np.random.default_rng(0).choice(tally.evaluations, size, False))
        self._stride, self._seen = 1 + tally.generations // SAMPLED_GENERATIONS, 0
        self._causes = tally.causes
        widths = [len(gene["options"]) if gene["type"] == "permutation" else 1 for gene in genes]
        kinds = [("options" in gene, gene.get("log", False)) for gene in genes]
        self._is_unordered, self._is_log = np.repeat(kinds, widths, axis=0)[:COMPARED_COLUMNS].T

        self.sample: list[tuple[Floats, np.void]] = []  # of the evaluated: genes, and outcome
        self.spreads: dict[int, Floats] = {}  # by generation: how far apart each gene's values lie
        self.examples: dict[str, str] = {}  # by its headline, the first cause in full
        self.shifts: dict[int, Shift] = {}  # by worker
        for page in run.pages():
            self._add(page)

    def _add(self, page: Page) -> None:
        outcomes = page.outcomes
        evaluated = np.flatnonzero(outcomes["status"] != Outcome.CACHED)
        wanted = self._wanted[self._wanted >= self._seen] - self._seen
        rows = evaluated[wanted[wanted < len(evaluated)]]
        self.sample += zip(page.genes[rows], outcomes[rows], strict=True)
        self._seen += len(evaluated)
        self._add_shifts(outcomes[evaluated])
        for generation in page.generations:
            if generation.number % self._stride == 0 and len(generation.genes) > 1:
                self.spreads[generation.number] = self._spread(generation.genes)
            for note in generation.notes.values():
                if "cause" in note and (cause := headline(note["cause"])) in self._causes:
                    self.examples.setdefault(cause, note["cause"])

    def _spread(self, genes: Floats) -> Floats:
        """The mean distance between two individuals. Two choices are 0 or 1 apart."""
        rows = genes[:COMPARED_INDIVIDUALS, :COMPARED_COLUMNS]
        rows = np.log(rows, out=rows.copy(), where=self._is_log)
        others = [np.roll(rows, shift, axis=0) for shift in range(1, len(rows))[:NEIGHBOURS]]
        distances = np.nan_to_num(abs(others - rows))
        return np.where(self._is_unordered, distances > 0, distances).mean(axis=(0, 1))

    def _add_shifts(self, outcomes: Outcomes) -> None:
        outcomes = outcomes[np.argsort(outcomes["worker"], kind="stable")]
        workers, firsts = np.unique(outcomes["worker"], return_index=True)
        for worker, own in zip(workers.tolist(), np.split(outcomes, firsts)[1:], strict=True):
            self.shifts.setdefault(worker, Shift()).add(own["started"], own["seconds"])


class Shift:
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
