"""The ten lcbench tasks, paid for by the epoch, beside Optuna's samplers and pruners.

The regret is that of the best network that was trained to the end. Columns are budgets, in full
trainings' worth of epochs. Peers' figures are kept in .benchmark_cache.
"""

from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np

import evolve
from benchmarks import search_problems as problems
from benchmarks.common import print_table
from benchmarks.search_optimisers import genes_of, optuna_sampler, suggested
from benchmarks.search_quality import (
    DEVELOPMENT_OFFSET,
    cached,
    comparison_parser,
    until_spent,
    with_range,
)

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


def regrets(tuner, data, name, seed):
    task, (sampler, _, pruner) = Task(data, name, TUNERS[tuner][1]), tuner.partition(", ")
    with until_spent():
        if sampler == "evolve":
            options = {"early_stopping": not pruner, "evaluations": 10**6, "recheck": False}
            evolve.minimize(
                lambda g: task.train([*g.values()]), genes_of(task.case), seed=seed, **options
            )
        else:
            run_optuna(task, seed, sampler, pruner)
    return [task.regret(budget) for budget in BUDGETS if budget <= TUNERS[tuner][1]]


def score(job):
    return cached(job, job[0], lambda: regrets(*job))


def main():
    options, rows = comparison_parser(__doc__).parse_args(), []
    names = [name for name in problems.tuning_tasks(options.data) if name.startswith("lcbench")]
    first = 1 + DEVELOPMENT_OFFSET * options.development
    with ProcessPoolExecutor(options.processes) as pool:
        for tuner in options.only or TUNERS:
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
