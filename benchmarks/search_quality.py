"""Search quality with default settings, beside the strongest peers.

The peers' figures are kept in .benchmark_cache, since some take many minutes. Defaults are chosen
with --development, which takes other instances and seeds than the ones that are reported.
"""

import argparse
import contextlib
import hashlib
import json
import logging
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import search_problems as problems
from benchmarks.common import print_table, without_operators
from benchmarks.search_optimisers import OPTIMISERS
from evolve.sandbox.environment import limited_threads

CACHE = Path(__file__).parent.parent / ".benchmark_cache"
DEVELOPMENT_OFFSET = 10  # added to each seed, which is also the instance
FUNCTIONS = range(1, 25)
SMALL_FRONTS = [("zdt1", 8), ("zdt3", 8), ("dtlz2", 8), ("dtlz7", 8)]
FRONTS = ["zdt1", "zdt2", "zdt3", "zdt4", "zdt6", "dtlz1", "dtlz2", "dtlz5", "dtlz7"]


class Suite(NamedTuple):
    figure: str
    cases: list[tuple]  # a function of search_problems, and its arguments; None is the instance
    budgets: tuple[int, ...]
    seeds: dict[str, int]  # by optimiser
    shorter: dict[str, int] = {}  # the budgets of the slowest peers


def suites(data, is_development=False):
    def coco(name, *more):
        return [("coco", name, 10, function, None, *more) for function in FUNCTIONS]

    def discrete(name):
        return Suite(
            "cost",
            [(name, None)],
            (3000, 10_000, 30_000),
            {"evolve": 3, "annealing": 3, "pymoo": 3},
        )

    def large(name, variables, budget):
        budgets, seeds = (
            (budget // 2, budget, round(1.3 * budget)),
            {"evolve": 2, "diagonal CMA-ES": 2},
        )
        return Suite("log10 of the value", [("large", name, variables, None)], budgets, seeds)

    shortened = [True] if is_development else []
    tuning = [("tuning", str(data), name, *shortened) for name in problems.tuning_tasks(data)]
    parallel = {"evolve, population 8, overlap 1": 5, "evolve, population 64": 3}
    parallel["evolve's sampler in Optuna"] = 5
    tuners = {"Optuna GP": 2, "Optuna TPE": 3, "lq-CMA-ES": 3, "random search": 5}
    return {
        "tuning": Suite("regret", tuning, (25, 50, 100), {"evolve": 10, **parallel, **tuners}),
        "mixint": Suite(
            "share of targets",
            coco("bbob-mixint"),
            (100, 400, 1500, 3000),
            {"evolve": 6, "CMA-ES with margin": 2, "Optuna TPE": 1},
            {"Optuna TPE": 100},
        ),
        "bbob": Suite(
            "share of targets", coco("bbob"), (100, 400, 1500, 3000), {"evolve": 4, "lq-CMA-ES": 2}
        ),
        "edges": Suite(
            "share of targets", coco("bbob", True), (100, 400), {"evolve": 2, "lq-CMA-ES": 2}
        ),
        "tour": discrete("tour"),
        "flow-shop": discrete("flow_shop"),
        "subset": discrete("subset"),
        "ellipsoid-100": large("ellipsoid", 100, 20_000),
        "ellipsoid-500": large("ellipsoid", 500, 100_000),
        "rosenbrock-100": large("rosenbrock", 100, 20_000),
        "constrained": Suite(
            "share solved",
            [("constrained", number) for number in FUNCTIONS if number not in (20, 22)],
            (500, 3000, 20_000),
            {"evolve": 2, "pymoo": 1},
        ),
        "fronts": Suite(
            "share of the hypervolume",
            [("several_objectives", *case) for case in SMALL_FRONTS],
            (100, 300),
            {"evolve": 5, "Optuna GP": 1, "Optuna TPE": 3, "pymoo": 3},
            {"Optuna GP": 100},
        ),
        "fronts-long": Suite(
            "share of the hypervolume",
            [("several_objectives", name) for name in FRONTS],
            (3000,),
            {"evolve": 2, "pymoo": 2},
        ),
    }


def cached(key, optimiser, measure):
    """Only a peer's figures are kept, since evolve's change."""
    saved = CACHE / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:20]}.json"
    if saved.exists():
        return json.loads(saved.read_text())
    figures = measure()
    if not optimiser.startswith("evolve"):
        CACHE.mkdir(exist_ok=True)
        saved.write_text(json.dumps(figures))
    return figures


@contextlib.contextmanager
def until_spent():
    """Quietly, and on one thread."""
    logging.getLogger("evolve").setLevel(logging.ERROR)
    with (
        contextlib.suppress(problems.Spent),
        limited_threads(1),
        warnings.catch_warnings(action="ignore"),
    ):
        yield


def comparison_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that docs/benchmarks.md describes")
    parser.add_argument("--only", nargs="+", help="optimisers, by name")
    parser.add_argument(
        "--seeds", type=int, help="for each optimiser, in place of its usual number"
    )
    parser.add_argument("--development", action="store_true")
    parser.add_argument("--processes", type=int)
    return parser


def score(job):
    """The figure at each budget, and then the CPU milliseconds for each evaluation."""
    optimiser, (kind, *arguments), budgets, seed, left_out = job

    def measure():
        case = getattr(problems, kind)(*(seed if a is None else a for a in arguments))
        case.budget, started = max(budgets), time.process_time()
        with until_spent(), without_operators(*filter(None, [left_out])):
            OPTIMISERS[optimiser](case, seed)
        return [*map(case.figure, budgets), 1000 * (time.process_time() - started) / len(case.seen)]

    return cached(job[:4], optimiser, measure)


def main():
    parser = comparison_parser(__doc__)
    parser.add_argument("--suites", nargs="+")
    parser.add_argument("--without", help="leave one of evolve's operators out")
    parser.add_argument("--by-case", action="store_true")
    options = parser.parse_args()
    every = suites(options.data, options.development)
    first_seed = 1 + DEVELOPMENT_OFFSET * options.development
    with ProcessPoolExecutor(options.processes) as pool:
        for name in options.suites or every:
            suite, rows = every[name], []
            for optimiser in filter(lambda own: own in (options.only or suite.seeds), suite.seeds):
                budgets = tuple(
                    b for b in suite.budgets if b <= suite.shorter.get(optimiser, np.inf)
                )
                seeds = range(first_seed, first_seed + (options.seeds or suite.seeds[optimiser]))
                jobs = [
                    (optimiser, c, budgets, s, options.without)
                    for s, c in product(seeds, suite.cases)
                ]
                found = np.reshape(list(pool.map(score, jobs)), (len(seeds), len(suite.cases), -1))
                blanks = [""] * (len(suite.budgets) - len(budgets))
                cells = list(map(with_range, found.mean(axis=1).T[:-1]))
                rows.append([optimiser, len(seeds), *cells, *blanks, found[..., -1].mean()])
                for case, own in (
                    zip(suite.cases, found.mean(axis=0), strict=True) if options.by_case else ()
                ):
                    rows.append([case[-2:], "", *own[:-1], *blanks, own[-1]])
            header = ["optimiser", "seeds", *(f"{b:,}" for b in suite.budgets), "CPU ms each"]
            print_table(f"{name}: {suite.figure}, by evaluations", header, rows)


def with_range(by_seed):
    digits = ",.0f" if abs(by_seed.mean()) >= 1000 else ".3f" if abs(by_seed.mean()) < 2 else ".2f"
    low, high = by_seed.min(), by_seed.max()
    return f"{by_seed.mean():{digits}}" + (
        f" ({low:{digits}} to {high:{digits}})" if low < high else ""
    )


if __name__ == "__main__":
    main()
