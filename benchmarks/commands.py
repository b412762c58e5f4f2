"""Whole processes, as a user waits for them."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import CONFIGS, print_table


def seconds(command, directory, **environment):
    started = time.perf_counter()
    subprocess.run(
        [Path(sys.executable).with_name("evolve"), *command.split()],
        cwd=directory,
        env=os.environ | environment,
        check=True,
        capture_output=True,
    )
    return time.perf_counter() - started


def main():
    paper = "run configs/wavelet-paper.toml"
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "configs").symlink_to(CONFIGS)
        Path(directory, "x.csv").write_text("x\n" + "".join(f"{i / 1e5}\n" for i in range(10**6)))
        cache = {"NUMBA_CACHE_DIR": f"{directory}/cache"}
        rows = [[f"{paper} (cold: compiles)", seconds(f"{paper} --out a", directory, **cache)]]
        for command in (
            paper,
            f"{paper} --executor ray",
            "--help",
            "status a",
            "history a",
            "predict a x.csv",
        ):
            times = [seconds(command, directory, **cache) for _ in range(3)]
            rows.append([command, statistics.median(times)])
    print_table("Median of three; x.csv has a million rows", ["evolve ...", "seconds"], rows)


if __name__ == "__main__":
    main()
