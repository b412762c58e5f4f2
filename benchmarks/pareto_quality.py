"""Hypervolume on ZDT and DTLZ, beside pymoo's NSGA-II, with default settings.

Each optimiser is credited with the front of everything that it evaluated, as a share of the true
front's hypervolume. The reference point is 1.1 times the true front's span beyond its best.
"""

from concurrent.futures import ProcessPoolExecutor
from itertools import product

import moocore
import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.optimize import minimize
from pymoo.problems import get_problem
from pymoo.util.ref_dirs import get_reference_directions

import evolve
from benchmarks.common import print_table

PROBLEMS = ["zdt1", "zdt2", "zdt3", "zdt4", "zdt6", "dtlz1", "dtlz2", "dtlz5", "dtlz7"]
BUDGETS, SEEDS = (3_000, 20_000), range(3)


def true_front(name, problem):
    """pymoo would download the fronts of DTLZ5 and DTLZ7, so they are sampled here."""
    if name.startswith("zdt"):
        return problem.pareto_front(1000)
    if name in ("dtlz1", "dtlz2"):
        return problem.pareto_front(get_reference_directions("das-dennis", 3, n_partitions=99))
    x = np.full((10_000, problem.n_var), 0.5 if name == "dtlz5" else 0.0)
    x[:, :2] = np.random.default_rng(0).random((len(x), 2))
    return moocore.filter_dominated(problem.evaluate(x))


def shares(job):
    name, optimiser, seed = job
    problem, seen = get_problem(name), []
    front = true_front(name, problem)
    problem.callback = lambda _x, out: seen.append(out["F"].copy())
    if optimiser == "evolve":
        genes = {
            f"x{i}": evolve.Float(*ends) for i, ends in enumerate(np.transpose(problem.bounds()))
        }
        evolve.minimize(
            lambda g: problem.evaluate(np.column_stack(list(g.values()))),
            genes,
            direction=["minimize"] * problem.n_obj,
            vectorized=True,
            evaluations=max(BUDGETS),
            seed=seed,
        )
    else:
        minimize(problem, NSGA2(), ("n_eval", max(BUDGETS)), seed=seed, copy_algorithm=False)
    reference = front.min(axis=0) + 1.1 * np.ptp(front, axis=0)
    volumes = [moocore.hypervolume(np.vstack(seen)[:budget], reference) for budget in BUDGETS]
    return np.array(volumes) / moocore.hypervolume(front, reference)


def main():
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(shares, product(PROBLEMS, ("evolve", "pymoo"), SEEDS)))
    means = np.reshape(results, (len(PROBLEMS), 2, len(SEEDS), -1)).mean(axis=2)
    header = [f"{name}, {budget:,}" for budget in BUDGETS for name in ("evolve", "pymoo")]
    rows = [
        [name, *(f"{v:.3f}" for v in m.T.flat)] for name, m in zip(PROBLEMS, means, strict=True)
    ]
    print_table("Share of the true hypervolume, mean of three seeds", ["problem", *header], rows)


if __name__ == "__main__":
    main()
