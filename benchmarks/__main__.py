"""Every benchmark in turn, each in a process of its own: python -m benchmarks DATA"""

import os
import subprocess
import sys
import time

from benchmarks.common import data_folder

ON_DATA = ["table_quality", "table_search", "series_quality", "search_quality", "early_stopping"]
OTHERS = [
    "table_scale",
    "table_reading",
    "honest_errors",
    "commands",
    "engine_speed",
    "many_trials",
    "ray_throughput",
    "wavelet_speed",
    "ray_scaling",
    "wavelet_quality",
    "mlp_speed",
    "schedule_quality",
    "stragglers",
    "many_workers",
    "object_storage",
    *["soak"] * (os.geteuid() == 0),  # it builds a cluster from network namespaces
]

data, failed = data_folder(), []
for name in (*ON_DATA, *OTHERS):
    started, arguments = time.monotonic(), [data] * (name in ON_DATA)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments]).returncode:
        failed.append(name)
    print(f"{name} took {time.monotonic() - started:.0f} s.", file=sys.stderr, flush=True)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
