"""The schedule configs as they are: each winner beside its rivals on 20 fresh starts."""

import argparse
import time

from benchmarks.common import CONFIGS, print_table, temporary_run

RIVALS = "published_rmse", "hsin_rmse", "fixed_rmse", "momentum_rmse"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--configs", nargs="+", default=["paper", "all", "published"])
    options, rows = parser.parse_args(), []
    for name in options.configs:
        for seed in options.seeds:
            started = time.perf_counter()
            with temporary_run(CONFIGS / f"schedule-{name}.toml", seed=seed) as result:
                medians = [result.metrics.get(key, "") for key in ("rmse", *RIVALS)]
                seconds = time.perf_counter() - started
                rows.append([f"schedule-{name}", seed, result.genes["schedule"], *medians, seconds])
    header = ["config", "seed", "schedule", "winner", "published", "Hsin", "fixed", "momentum", "s"]
    print_table("Median RMSE on 20 fresh starts", header, rows)


if __name__ == "__main__":
    main()
