"""Objectives of 1, 10 and 100 ms on the same two Ray workers: evolve beside pymoo's Ray runner."""

import time

import numpy as np

import evolve
from benchmarks.common import print_table
from evolve.executors.ray.session import ray_session

WORKERS, VARIABLES, POPULATION = 2, 10, 30
CASES = [(0.001, 100), (0.01, 25), (0.1, 5)]  # seconds an evaluation, generations
WARM_UP = 2  # generations that are not timed


def make_objective(seconds):
    def objective(x):
        end = time.perf_counter() + seconds
        while time.perf_counter() < end:
            pass
        return float(np.sum(np.square(x)))

    return objective


def steady(marks):
    (first_time, first_count), (last_time, last_count) = marks[WARM_UP - 1], marks[-1]
    return (last_count - first_count) / (last_time - first_time)


def evolve_rate(objective, generations, population):
    marks = []
    evolve.minimize(
        lambda genes: objective(list(genes.values())),
        {f"x{i}": evolve.Float(-5, 5) for i in range(VARIABLES)},
        generations=generations,
        population=population,
        workers=WORKERS,
        callback=lambda result: marks.append((time.perf_counter(), result.evaluations)),
    )
    return steady(marks)


def pymoo_rate(objective, generations):
    from pymoo.algorithms.soo.nonconvex.ga import GA
    from pymoo.core.problem import ElementwiseProblem
    from pymoo.optimize import minimize
    from pymoo.parallelization import RayParallelization

    class Wrapped(ElementwiseProblem):
        def _evaluate(self, x, out):
            out["F"] = objective(x)

    marks, runner = [], RayParallelization(job_resources={"num_cpus": 1})
    minimize(
        Wrapped(n_var=VARIABLES, xl=-5, xu=5, elementwise_runner=runner),
        GA(pop_size=POPULATION),
        ("n_gen", generations),
        callback=lambda ga: marks.append((time.perf_counter(), ga.evaluator.n_eval)),
        seed=0,
    )
    return steady(marks)


def main():
    rows = []
    with ray_session(None, WORKERS):
        for seconds, generations in CASES:
            objective, total = make_objective(seconds), generations + WARM_UP
            ours, default = (evolve_rate(objective, total, size) for size in (POPULATION, None))
            peer = pymoo_rate(objective, total)
            rows.append([seconds * 1000, WORKERS / seconds, ours, peer, ours / peer, default])
    header = ["ms", "ideal", "evolve", "pymoo", "ratio", "evolve, default population"]
    print_table(f"Evaluations/s, population {POPULATION}", header, rows)


if __name__ == "__main__":
    main()
