"""Whether the driver breeds quickly enough for 500 workers, at 10 s an evaluation.

The workers are simulated, and the driver is real: the clock runs while it works, and jumps while it
would wait. As on Ray, each worker has at most one task queued behind the one that it runs.
"""

import heapq
import time
from unittest.mock import patch

import numpy as np

import evolve
from benchmarks.common import print_table, use_one_core
from evolve.executors.base import EvaluationSettings
from evolve.executors.choice import ExecutorChoice
from evolve.executors.worker import evaluate
from evolve.ga.guided import Guided

WORKERS, SECONDS, SIGMA, EVALUATIONS = 500, 10.0, 0.2, 5000
VARIABLES = 30
TASK_SECONDS = 0.002  # more than the driver spends on a Ray task
CASES = [(50, 19), (100, 9), (125, 7), (500, 2)]  # population, overlap


class SimulatedCluster:
    workers = WORKERS

    def __init__(self, evaluator):
        self.evaluator, self.rng = evaluator, np.random.default_rng(0)
        self.waiting, self.in_flight, self.spans = [], [], []
        self.free_at, self.skipped = [0.0] * WORKERS, -time.perf_counter()

    @property
    def now(self):
        return time.perf_counter() + self.skipped

    def submit(self, batch):
        self.waiting += [batch[i : i + 1] for i in range(len(batch))]

    def collect(self):
        while self.waiting and len(self.in_flight) < 2 * WORKERS:
            self.skipped += TASK_SECONDS
            start = max(heapq.heappop(self.free_at), self.now)
            end = start + SECONDS * self.rng.lognormal(0, SIGMA)
            heapq.heappush(self.free_at, end)
            heapq.heappush(self.in_flight, (end, len(self.spans), self.waiting.pop(0)))
            self.spans.append((start, end))
        self.skipped += max(0, self.in_flight[0][0] - self.now)
        batch = heapq.heappop(self.in_flight)[2]
        return [evaluate(self.evaluator, batch, EvaluationSettings())]

    def close(self):
        return

    def busy_share(self):
        """From the start of the search until the last evaluation has started."""
        end = max(start for start, _ in self.spans)
        return np.diff(np.clip(self.spans, 0, end)).sum() / (WORKERS * end)


def measure(population, overlap):
    clusters, guided, breed = [], [], Guided.breed

    def open_cluster(_choice, evaluator, *_):
        clusters.append(SimulatedCluster(evaluator))
        return clusters[0]

    def counted_breed(*arguments):
        started, children = time.perf_counter(), breed(*arguments)
        guided.append((len(children.genotypes) if children else 0, time.perf_counter() - started))
        return children

    with (
        patch.object(ExecutorChoice, "open", open_cluster),
        patch.object(Guided, "breed", counted_breed),
    ):
        evolve.minimize(
            lambda genes: sum((x - 1) ** 2 - 3 * np.cos(3 * x) for x in genes.values()),
            {f"x{i}": evolve.Float(-5, 5) for i in range(VARIABLES)},
            evaluations=EVALUATIONS,
            population=population,
            overlap=overlap,
            recheck=False,
        )
    return *np.sum([(0, 0), *guided], axis=0), f"{clusters[0].busy_share():.1%}"


def main():
    use_one_core()
    rows = [[*case, *measure(*case)] for case in CASES]
    header = ["population", "overlap", "bred by the surrogate", "in s", "busy"]
    print_table(f"{WORKERS} simulated workers, {EVALUATIONS:,} evaluations", header, rows)


if __name__ == "__main__":
    main()
