"""Search quality on COCO's suites, with default settings, beside other optimisers.

The score is the share of 51 targets, from 1e2 down to 1e-8 above the optimum, that a run reaches
within its budget, over 24 functions and instances 1 to 5. No optimiser pays for a repeat.
"""

import argparse
import contextlib
import logging
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import cocoex
import numpy as np

import evolve
from benchmarks.common import print_table
from evolve.sandbox.environment import limited_threads

TARGETS = 10 ** np.linspace(2, -8, 51)
CASES = [  # suite, variables, budgets, optimisers
    ("bbob-mixint", 10, (300, 1500, 3000), ("evolve", "pymoo_ga", "cma", "pygad_ga")),
    ("bbob-mixint", 5, (300, 1500, 3000), ("evolve", "pymoo_ga", "cma")),
    ("bbob-mixint", 20, (300, 1500, 3000), ("evolve", "pymoo_ga", "cma")),
    ("bbob", 10, (300, 1500, 3000), ("evolve", "pymoo_ga", "cma")),
    ("bbob-mixint", 10, (300,), ("optuna_tpe",)),
    ("bbob-mixint", 10, (300, 1500, 3000), ("evolve_overlap_1", "evolve_overlap_3")),
]


class Spent(Exception):
    pass


class Counted:
    """A COCO function that records each new point, and raises once the budget is spent."""

    def __init__(self, problem, budget):
        self.problem, self.budget, self.values, self.calls = problem, budget, {}, 0
        self.low, self.high = problem.lower_bounds, problem.upper_bounds
        self.is_int = np.arange(len(self.low)) < problem.number_of_integer_variables

    def __call__(self, x):
        self.calls += 1
        if len(self.values) >= self.budget or self.calls > 10 * self.budget:
            raise Spent
        x = np.clip(np.where(self.is_int, np.round(x), x), self.low, self.high) + 0.0
        if x.tobytes() not in self.values:
            self.values[x.tobytes()] = float(self.problem(x))
        return self.values[x.tobytes()]

    def bounds(self):
        return zip(self.is_int, self.low, self.high, strict=True)


def run_evolve(f, seed, overlap=0):
    genes = {
        f"x{i}": evolve.Int(int(low), int(high)) if is_int else evolve.Float(low, high)
        for i, (is_int, low, high) in enumerate(f.bounds())
    }
    evolve.minimize(
        lambda g: f(np.array(list(g.values()))),
        genes,
        evaluations=f.budget,
        seed=seed,
        overlap=overlap,
    )


def run_evolve_overlap_1(f, seed):
    run_evolve(f, seed, overlap=1)


def run_evolve_overlap_3(f, seed):
    run_evolve(f, seed, overlap=3)


def run_pymoo_ga(f, seed):
    """As pymoo's guide sets it up for integers: SBX and polynomial mutation, with rounding."""
    from pymoo.algorithms.soo.nonconvex.ga import GA
    from pymoo.core.problem import Problem
    from pymoo.core.repair import Repair
    from pymoo.optimize import minimize

    class Wrapped(Problem):
        def _evaluate(self, x, out):
            out["F"] = np.array([f(row) for row in x])

    class Round(Repair):
        def _do(self, problem, x, **_):
            return np.where(f.is_int, np.round(x), x)

    room = 0.499 * f.is_int
    problem = Wrapped(n_var=len(f.low), xl=f.low - room, xu=f.high + room)
    minimize(problem, GA(pop_size=30, repair=Round()), ("n_gen", 10**6), seed=seed)


def run_cma(f, seed):
    """With margin where there are integers, and restarts that double the population."""
    from cmaes import CMA, CMAwM

    rng, bounds, size = np.random.default_rng(seed), np.column_stack([f.low, f.high]), None
    span = f.high - f.low
    while True:
        options = {
            "mean": rng.uniform(f.low, f.high),
            "sigma": 0.25,
            "cov": np.diag(span**2),
            "bounds": bounds,
            "population_size": size,
            "seed": rng.integers(2**31),
        }
        has_ints = f.is_int.any()
        cma = CMAwM(steps=f.is_int.astype(float), **options) if has_ints else CMA(**options)
        best, stalled = np.inf, 0
        while not cma.should_stop() and stalled < 60:  # the margin keeps it from converging
            asked = [cma.ask() for _ in range(cma.population_size)]
            told = [(x[1], f(x[0])) if has_ints else (x, f(x)) for x in asked]
            cma.tell(told)
            lowest = min(value for _, value in told)
            best, stalled = min(best, lowest), 0 if lowest < best - 1e-10 else stalled + 1
        size = 2 * cma.population_size


def run_pygad_ga(f, seed):
    import pygad

    pygad.GA(
        num_generations=10**5,
        sol_per_pop=30,
        num_parents_mating=15,
        num_genes=len(f.low),
        fitness_func=lambda _ga, x, _index: -f(np.array(x, float)),
        gene_space=[
            list(range(int(low), int(high) + 1)) if is_int else {"low": low, "high": high}
            for is_int, low, high in f.bounds()
        ],
        parent_selection_type="tournament",
        crossover_type="uniform",
        keep_elitism=2,
        random_seed=seed,
        logger=logging.Logger("quiet", logging.CRITICAL),
    ).run()


def run_optuna_tpe(f, seed):
    import optuna

    def objective(trial):
        x = [
            trial.suggest_int(f"x{i}", int(low), int(high))
            if is_int
            else trial.suggest_float(f"x{i}", low, high)
            for i, (is_int, low, high) in enumerate(f.bounds())
        ]
        return f(np.array(x))

    optuna.logging.set_verbosity(optuna.logging.CRITICAL)
    sampler = optuna.samplers.TPESampler(multivariate=True, seed=seed)
    optuna.create_study(sampler=sampler).optimize(objective)


def score(job):
    name, suite, variables, budgets, function, instance, seed = job
    suite = cocoex.Suite(
        suite, f"instances:{instance}", f"dimensions:{variables} function_indices:{function}"
    )
    problem = suite[0]
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        problem._best_parameter("print")
        optimum = problem(np.loadtxt("._bbob_problem_best_parameter.txt"))
    f = Counted(problem, max(budgets))
    with contextlib.suppress(Spent), limited_threads(1), warnings.catch_warnings(action="ignore"):
        globals()[f"run_{name}"](f, seed * 1000 + function * 10 + instance)
    gaps = np.array(list(f.values.values())) - optimum
    return [np.mean(gaps[:budget].min() <= TARGETS) for budget in budgets]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, nargs="+", default=range(len(CASES)))
    parser.add_argument("--only", help="one optimiser's name")
    parser.add_argument("--seed", type=int, default=0)
    options, rows = parser.parse_args(), []
    with ProcessPoolExecutor() as pool:
        for suite, variables, budgets, names in (CASES[i] for i in options.cases):
            for name in filter(lambda name: options.only in (None, name), names):
                problems = product(range(1, 25), range(1, 6))
                jobs = [(name, suite, variables, budgets, *p, options.seed) for p in problems]
                shares = [f"{share:.3f}" for share in np.mean(list(pool.map(score, jobs)), axis=0)]
                rows.append([suite, variables, name, *shares, *[""] * (3 - len(shares))])
    header = ["suite", "variables", "optimiser", "300", "1,500", "3,000"]
    print_table("Share of targets reached, by evaluations", header, rows)


if __name__ == "__main__":
    main()
