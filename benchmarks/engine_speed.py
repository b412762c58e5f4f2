"""The engine's own cost: vectorised Rastrigin of 30 variables, population 200, on one core.

evolve checkpoints every generation, and its peers save nothing.
"""

import json
import logging
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import evolve
from benchmarks.common import print_table, use_one_core

VARIABLES, POPULATION, EVALUATIONS, BOUND = 30, 200, 300_000, 5.12
GENERATIONS = EVALUATIONS // POPULATION
GENES = {f"x{i}": evolve.Float(-BOUND, BOUND) for i in range(VARIABLES)}
calls = []


def rastrigin(x):
    calls.append((time.perf_counter(), len(x)))
    return (x * x + 10 - 10 * np.cos(2 * np.pi * x)).sum(axis=1)


def run_evolve(out=None, evaluations=EVALUATIONS, **settings):
    """With no `out`, the checkpoints go to a temporary directory."""
    return evolve.minimize(
        lambda genes: rastrigin(np.column_stack(list(genes.values()))),
        GENES,
        vectorized=True,
        population=POPULATION,
        evaluations=evaluations,
        out=out,
        **settings,
    ).value


def run_evolve_again():
    return run_evolve()


def run_evolve_with_pictures():
    with tempfile.TemporaryDirectory() as directory:
        return run_evolve(directory)


def run_evolve_classic():
    return run_evolve(method="classic", selection="tournament")


def run_deap():
    from deap import algorithms, base, creator, tools

    creator.create("Cost", base.Fitness, weights=(-1.0,))
    creator.create("Individual", list, fitness=creator.Cost)
    box, limits = base.Toolbox(), {"low": -BOUND, "up": BOUND}
    box.register("clone", creator.Individual)  # far quicker than the default deep copy
    box.register("mate", tools.cxSimulatedBinaryBounded, eta=15, **limits)
    box.register("mutate", tools.mutPolynomialBounded, eta=20, indpb=1 / VARIABLES, **limits)
    random.seed(0)
    start = np.random.default_rng(0).uniform(-BOUND, BOUND, (POPULATION, VARIABLES))
    population, best = list(map(creator.Individual, start.tolist())), np.inf
    for _ in range(GENERATIONS):
        values = rastrigin(np.array(population))
        for individual, value in zip(population, values.tolist(), strict=True):
            individual.fitness.values = (value,)
        best = min(best, values.min())
        population = algorithms.varAnd(tools.selTournament(population, POPULATION, 3), box, 0.9, 1)
    return best


def run_pygad():
    import pygad

    ga = pygad.GA(
        num_generations=GENERATIONS,
        sol_per_pop=POPULATION,
        num_parents_mating=POPULATION // 2,
        num_genes=VARIABLES,
        init_range_low=-BOUND,
        init_range_high=BOUND,
        fitness_func=lambda _ga, x, _indices: -rastrigin(np.asarray(x)),
        fitness_batch_size=POPULATION,
        mutation_num_genes=1,
        random_seed=0,
        logger=logging.Logger("quiet", logging.CRITICAL),
    )
    ga.run()
    return -ga.best_solution(ga.last_generation_fitness)[1]


def run_pymoo():
    from pymoo.algorithms.soo.nonconvex.ga import GA
    from pymoo.core.problem import Problem
    from pymoo.optimize import minimize

    class Rastrigin(Problem):
        def _evaluate(self, x, out):
            out["F"] = rastrigin(x)

    problem = Rastrigin(n_var=VARIABLES, xl=-BOUND, xu=BOUND)
    algorithm = GA(pop_size=POPULATION, eliminate_duplicates=False)
    return minimize(problem, algorithm, ("n_eval", EVALUATIONS), seed=0).F[0]


def a_million(directory):
    """In a process of its own, so that the peak memory is this run's."""
    run_evolve(directory, 1_000_000)
    times, counts = np.array(calls).T
    tenths = np.interp(np.linspace(0, 1e6, 11), counts.cumsum(), times)
    megabytes = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1000
    print(json.dumps([megabytes, *1e5 / np.diff(tenths)[[0, 4, -1]]]))


def scale_rows():
    with tempfile.TemporaryDirectory() as directory:
        program = f"from benchmarks.engine_speed import a_million; a_million({directory!r})"
        memory, *rates = json.loads(subprocess.check_output([sys.executable, "-c", program]))
        size = Path(directory, "run.sqlite").stat().st_size / 1e6
        calls.clear()
        started = time.perf_counter()
        run_evolve(directory, 1_000_400)
        return [
            ["peak memory, MB", memory],
            ["run.sqlite, MB", size],
            [
                "evaluations/s in the first, fifth and last tenth",
                " / ".join(f"{r:,.0f}" for r in rates),
            ],
            ["from a resume's call to its first evaluation, s", calls[0][0] - started],
        ]


def main():
    use_one_core()
    rows = []
    for run in (
        run_evolve,
        run_evolve_again,
        run_evolve_with_pictures,
        run_evolve_classic,
        run_deap,
        run_pygad,
        run_pymoo,
    ):
        calls.clear()
        started = time.perf_counter()
        best = run()
        rate = sum(count for _, count in calls) / (time.perf_counter() - started)
        rows.append(
            [run.__name__.removeprefix("run_"), rate, (rows[0][1] if rows else rate) / rate, best]
        )
    print_table("Engine speed", ["engine", "evaluations/s", "evolve's lead", "best value"], rows)
    print_table("A million evaluations", ["measure", "evolve"], scale_rows())


if __name__ == "__main__":
    main()
