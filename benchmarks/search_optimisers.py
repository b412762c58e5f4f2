"""evolve and its peers, each as a function of a case and a seed. All have their own defaults."""

import math
from functools import partial

import numpy as np

import evolve
from benchmarks.search_problems import from_unit


def genes_of(case):
    def gene(kind, low, high, log):
        if kind == "order":
            return evolve.Permutation(high)
        if kind == "choice":
            return evolve.Choice(range(high + 1))
        return (evolve.Int if kind == "int" else evolve.Float)(low, high, log=log)

    return {f"x{i}": gene(*variable) for i, variable in enumerate(case.variables)}


def run_evolve(case, seed, **settings):
    def objective(genes):
        values, constraints = case(list(genes.values()))
        return {"value": values, "constraints": constraints} if constraints else values

    settings |= {"evaluations": case.budget, "direction": ["minimize"] * case.objectives}
    evolve.minimize(objective, genes_of(case), seed=seed, recheck=False, **settings)


def run_random(case, seed):
    rng = np.random.default_rng(seed)
    while True:
        case(from_unit(case.variables, rng.random(len(case.variables))))


def suggested(trial, case):
    return [
        trial.suggest_categorical(f"x{i}", range(high + 1))
        if kind == "choice"
        else getattr(trial, f"suggest_{kind}")(f"x{i}", low, high, log=log)
        for i, (kind, low, high, log) in enumerate(case.variables)
    ]


def optuna_sampler(name, seed):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.CRITICAL)
    if name == "gp":
        import torch

        torch.set_num_threads(1)
        return optuna.samplers.GPSampler(seed=seed, deterministic_objective=True)
    if name == "tpe":
        return optuna.samplers.TPESampler(seed=seed, multivariate=True)
    return evolve.optuna.Sampler(seed)


def run_optuna(case, seed, sampler):
    import optuna

    directions = ["minimize"] * case.objectives
    study = optuna.create_study(sampler=optuna_sampler(sampler, seed), directions=directions)
    study.optimize(lambda trial: case(suggested(trial, case))[0], n_trials=2 * case.budget)


def run_lq_cma(case, seed):
    """With restarts that double the population, each from a random point."""
    import cma

    rng = np.random.default_rng(seed)
    options = {"bounds": [0, 1], "seed": seed + 1, "verbose": -9, "tolfun": 1e-12}
    start = partial(rng.uniform, 0.1, 0.9, len(case.variables))
    cma.fmin_lq_surr2(
        lambda u: case(from_unit(case.variables, u))[0][0], start, 0.2, options, restarts=20
    )


def run_diagonal_cma(case, seed):
    import cma

    low, high = case.variables[0][1:3]
    options = {"bounds": [low, high], "seed": seed + 1, "verbose": -9, "CMA_diagonal": True}
    options |= {"tolfun": 0, "tolfunhist": 0, "tolx": 0}
    cma.fmin2(lambda x: case(x)[0][0], np.zeros(len(case.variables)), (high - low) / 5, options)


def run_cma_with_margin(case, seed):
    """The variant for integers, with restarts that double the population."""
    from cmaes import CMAwM

    rng, size = np.random.default_rng(seed), None
    bounds = np.array([variable[1:3] for variable in case.variables], float)
    steps = np.array([variable.kind == "int" for variable in case.variables], float)
    while True:
        mean, spread = rng.uniform(*bounds.T), np.diag(np.ptp(bounds, axis=1) ** 2)
        cma = CMAwM(
            mean, 0.25, bounds, steps, seed=rng.integers(2**31), population_size=size, cov=spread
        )
        best, stalled = np.inf, 0
        while not cma.should_stop() and stalled < 60:  # the margin keeps it from converging
            asked = [cma.ask() for _ in range(cma.population_size)]
            told = [(raw, case(rounded)[0][0]) for rounded, raw in asked]
            cma.tell(told)
            lowest = min(value for _, value in told)
            best, stalled = min(best, lowest), 0 if lowest < best - 1e-10 else stalled + 1
        size = 2 * cma.population_size


def run_pymoo(case, seed):
    """The algorithm and operators that pymoo's guide gives for each kind of problem."""
    from pymoo.algorithms.moo.nsga2 import NSGA2
    from pymoo.algorithms.soo.nonconvex.de import DE
    from pymoo.algorithms.soo.nonconvex.ga import GA
    from pymoo.core.problem import Problem
    from pymoo.operators.crossover.ox import OrderCrossover
    from pymoo.operators.crossover.pntx import TwoPointCrossover
    from pymoo.operators.mutation.bitflip import BitflipMutation
    from pymoo.operators.mutation.inversion import InversionMutation
    from pymoo.operators.sampling.rnd import BinaryRandomSampling, PermutationRandomSampling
    from pymoo.optimize import minimize

    kind, size = case.variables[0].kind, len(case.variables)
    lows, highs = np.array([variable[1:3] for variable in case.variables], float).T
    if kind == "order":
        size, lows, highs = int(highs[0]), 0, highs[0] - 1
        algorithm = GA(
            20,
            PermutationRandomSampling(),
            crossover=OrderCrossover(),
            mutation=InversionMutation(),
        )
    elif kind == "int":
        algorithm = GA(
            50, BinaryRandomSampling(), crossover=TwoPointCrossover(), mutation=BitflipMutation()
        )
    else:
        # DE's default rates suit separable problems, which constrained ones seldom are.
        algorithm = (
            NSGA2() if case.objectives > 1 else DE(40, variant="DE/rand/1/bin", CR=0.9, F=0.7)
        )

    class Wrapped(Problem):
        def _evaluate(self, x, out):
            values, constraints = zip(
                *(case([row] if kind == "order" else row) for row in x), strict=True
            )
            out["F"] = np.array(values)
            if self.n_ieq_constr:
                out["G"] = np.array(constraints)

    constraints = 0 if kind == "order" else len(case.function((lows + highs) / 2)[1])
    problem = Wrapped(
        n_var=size, n_obj=case.objectives, n_ieq_constr=constraints, xl=lows, xu=highs
    )
    minimize(problem, algorithm, ("n_gen", 10**6), seed=seed)


def run_annealing(case, seed):
    """It knows its budget. Orders get reversals and moves of an item; bits get flips and swaps."""
    rng, is_order = np.random.default_rng(seed), case.variables[0].kind == "order"
    size = case.variables[0].high if is_order else len(case.variables)

    def cost(x):
        values, constraints = case([x] if is_order else x)
        return values[0] + 10 * sum(max(0, constraint) for constraint in constraints)

    def neighbour(x):
        y, (i, j) = x.copy(), sorted(rng.choice(size, 2, replace=False))
        if is_order and rng.random() < 0.7:
            y[i : j + 1] = y[i : j + 1][::-1]
        elif is_order:
            y[i : j + 1] = np.roll(y[i : j + 1], rng.choice([-1, 1]))
        elif rng.random() < 0.5 or not 0 < x.sum() < size:
            y[rng.integers(size)] ^= 1
        else:
            y[[rng.choice(np.flatnonzero(x)), rng.choice(np.flatnonzero(1 - x))]] ^= 1
        return y

    x = rng.permutation(size) if is_order else rng.integers(2, size=size)
    here = cost(x)
    usual = np.quantile([abs(cost(neighbour(x)) - here) for _ in range(100)], 0.25)
    while True:
        temperature = 0.5 * usual * 0.02 ** (len(case.seen) / case.budget)
        there = cost(y := neighbour(x))
        if there - here < -temperature * math.log(rng.random()):
            x, here = y, there


OPTIMISERS = {
    "evolve": run_evolve,
    "evolve, population 8, overlap 1": partial(run_evolve, population=8, overlap=1),
    "evolve, population 64": partial(run_evolve, population=64),
    "random search": run_random,
    "Optuna GP": partial(run_optuna, sampler="gp"),
    "Optuna TPE": partial(run_optuna, sampler="tpe"),
    "evolve's sampler in Optuna": partial(run_optuna, sampler="evolve"),
    "lq-CMA-ES": run_lq_cma,
    "diagonal CMA-ES": run_diagonal_cma,
    "CMA-ES with margin": run_cma_with_margin,
    "pymoo": run_pymoo,
    "annealing": run_annealing,
}
