"""Do the claims of Choi et al. hold? Their search beside their result and two baselines."""

import tomllib
from types import SimpleNamespace

import numpy as np

from benchmarks.common import CONFIGS, print_table, temporary_run
from evolve.evaluation import Batch
from evolve.search.config import make_config

SEEDS = range(5)
PAPER = tomllib.loads((CONFIGS / "wavelet-paper.toml").read_text())
TABLE_2 = tomllib.loads((CONFIGS / "wavelet-table2.toml").read_text())


def searched(config, seed, **overrides):
    with temporary_run(config, seed=seed, overrides=overrides, executor="inline") as result:
        return result.evaluations, result.value, result.metrics["test_rmse"]


def random_search(seed, budget):
    problem = make_config(PAPER, {}, CONFIGS).problem.build(seed, {})
    genes = problem.space.decode(np.random.default_rng(seed).random((budget, 30)))
    values = problem.evaluate(Batch(0, np.arange(budget), genes)).values[:, 0]
    no_checkpoints = SimpleNamespace(load=lambda name: None, save=lambda name, arrays: None)
    artifacts = problem.finish(genes[[values.argmin()]], no_checkpoints)
    return budget, values.min(), artifacts.metrics["test_rmse"]


def main():
    genes = TABLE_2["genes"]
    centres = {f"genes.{n}": t * 2.0 ** genes[f"m{n[1:]}"] for n, t in genes.items() if n[0] == "t"}
    ours = [searched(PAPER, seed) for seed in SEEDS]
    one_module = {"problem.modules": 1, "problem.units": 15}
    results = {
        "the paper's search, 3 x 5": ours,
        "the same, one module of 15": [searched(PAPER, seed, **one_module) for seed in SEEDS],
        "random search, 3 x 5": [random_search(seed, ours[seed][0]) for seed in SEEDS],
        "Table 2, t as in eq. 12": [searched(TABLE_2, seed) for seed in SEEDS],
        "Table 2, t as centres": [searched(TABLE_2, seed, **centres) for seed in SEEDS],
    }
    print_table(
        "The paper's signal, median of five seeds",
        ["structure", "evaluations", "RMSE, brief", "test RMSE, full", "lowest", "highest"],
        [
            [name, *np.median(runs, axis=0), *np.percentile(np.array(runs)[:, 2], [0, 100])]
            for name, runs in results.items()
        ],
    )


if __name__ == "__main__":
    main()
