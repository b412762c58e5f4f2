"""The ten lcbench tasks, paid for by the epoch, beside Optuna's samplers and pruners.

The regret is that of the best network that was trained to the end. Columns are budgets, in full
trainings' worth of epochs. Peers' figures are kept in .benchmark_cache.
"""

import argparse
import contextlib
import hashlib
import json
import logging
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np

import evolve
from benchmarks import search_problems as problems
from benchmarks.common import print_table
from benchmarks.search_optimisers import genes_of, optuna_sampler, suggested
from benchmarks.search_quality import CACHE, DEVELOPMENT_OFFSET, with_range
from evolve.sandbox.environment import limited_threads

BUDGETS = 10, 20, 50, 100
PRUNERS = {"none": "NopPruner", "median": "MedianPruner", "Hyperband": "HyperbandPruner"}
PRUNERS["halving"] = "SuccessiveHalvingPruner"
# By tuner: its seeds, and its largest budget.
TUNERS = {"evolve": (8, 100), "evolve, no stopping": (8, 100)}
TUNERS |= {f"tpe, {pruner}": (2, 50) for pruner in PRUNERS}
TUNERS |= {"gp, none": (1, 50), "evolve's sampler, median": (2, 50)}


class Task:
    def __init__(self, data, name, budget):
        self.case, self._curve = problems.tuning(data, name), problems.learning_curves(data, name)
        self._budget, self._epochs, self._finished = budget * problems.EPOCHS, 0, []

    def train(self, x):
        for epoch, value in enumerate(self._curve(x), 1):
            if self._epochs == self._budget:
                raise problems.Spent
            self._epochs += 1
            if epoch == problems.EPOCHS:
                self._finished.append((self._epochs, value))
            yield value

    def regret(self, budget):
        values = [value for epochs, value in self._finished if epochs <= budget * problems.EPOCHS]
        return self.case.measure(np.array(values))


def run_optuna(task, seed, sampler, pruner):
    import optuna

    def objective(trial):
        for epoch, value in enumerate(task.train(suggested(trial, task.case)), 1):
            trial.report(value, epoch)
            if epoch < problems.EPOCHS and trial.should_prune():
                raise optuna.TrialPruned
        return value

    chosen = optuna_sampler(sampler.removesuffix("'s sampler"), seed)
    pruning = getattr(optuna.pruners, PRUNERS[pruner])()
    optuna.create_study(sampler=chosen, pruner=pruning, study_name=f"{seed}").optimize(objective)


def score(job):
    tuner, data, name, seed = job
    saved = CACHE / f"{hashlib.sha256(repr(job).encode()).hexdigest()[:20]}.json"
    if saved.exists():
        return json.loads(saved.read_text())
    task, (sampler, _, pruner) = Task(data, name, TUNERS[tuner][1]), tuner.partition(", ")
    logging.getLogger("evolve").setLevel(logging.ERROR)
    with (
        contextlib.suppress(problems.Spent),
        limited_threads(1),
        warnings.catch_warnings(action="ignore"),
    ):
        if sampler == "evolve":
            options = {"early_stopping": not pruner, "evaluations": 10**6, "recheck": False}
            evolve.minimize(
                lambda g: task.train([*g.values()]), genes_of(task.case), seed=seed, **options
            )
        else:
            run_optuna(task, seed, sampler, pruner)
    regrets = [task.regret(budget) for budget in BUDGETS if budget <= TUNERS[tuner][1]]
    if not tuner.startswith("evolve"):
        CACHE.mkdir(exist_ok=True)
        saved.write_text(json.dumps(regrets))
    return regrets


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", default=list(TUNERS))
    parser.add_argument("--seeds", type=int, help="for each tuner, in place of its usual number")
    parser.add_argument("--development", action="store_true")
    parser.add_argument("--processes", type=int)
    options, rows = parser.parse_args(), []
    names = [name for name in problems.tuning_tasks(options.data) if name.startswith("lcbench")]
    first = 1 + DEVELOPMENT_OFFSET * options.development
    with ProcessPoolExecutor(options.processes) as pool:
        for tuner in options.only:
            seeds = range(first, first + (options.seeds or TUNERS[tuner][0]))
            jobs = [(tuner, str(options.data), name, seed) for seed, name in product(seeds, names)]
            found = np.reshape(list(pool.map(score, jobs)), (len(seeds), len(names), -1))
            cells = list(map(with_range, found.mean(axis=1).T))
            rows.append([tuner, len(seeds), *cells, *[""] * (len(BUDGETS) - len(cells))])
    print_table(
        "Regret, by full trainings' worth of epochs", ["tuner", "seeds", *map(str, BUDGETS)], rows
    )


if __name__ == "__main__":
    main()
