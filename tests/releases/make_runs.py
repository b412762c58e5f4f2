"""Saves small runs of each kind, finished and killed, with what the release says of them.

    python tests/releases/make_runs.py DIR

Run it with the release installed. DIR then goes beside this file, named after its format version.
"""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

GENES = """
[genes]
x = { type = "float", low = -5, high = 5 }
n = { type = "int", low = 1, high = 9 }
k = { type = "choice", options = ["a", "b", "c"] }
"""
OBJECTIVES = """\
import os
import random
import sys
import time


def bowl(genes):
    time.sleep(float(os.environ.get("DELAY", 0)))
    if genes["x"] < -4:
        raise ValueError("too far to the left")
    value = (genes["x"] - 1) * (genes["x"] - 1) + genes["n"] + (genes["k"] != "b")
    return {"value": value, "constraints": [2 - genes["n"]], "twice": 2 * value}


def noisy(genes, seed):
    return bowl(genes)["value"] + random.Random(seed).random()


def both(genes):
    return [bowl(genes)["value"], genes["x"]]


if __name__ == "__main__":
    import evolve

    genes = {"x": evolve.Float(-5, 5), "n": evolve.Int(1, 9), "k": evolve.Choice(list("abc"))}
    evolve.minimize(bowl, genes, out=sys.argv[1], generations=int(sys.argv[2]))
"""
SOLVER = 'sleep "${DELAY:-0}"\necho "$1" > made.txt\necho "cost = $1"\n'
FUNCTION = '[problem]\nkind = "function"\nobjective = "objectives.py:{}"\n'
TABLE = '[problem]\ndata = "table.csv"\ntargets = ["y"]\n'
CONFIGS = {
    "table": f"{TABLE}max_parameters = 30\n",
    "series": f"{TABLE}max_parameters = 30\nseries = true\nmax_lag = 3\nepochs = 6\n",
    "paper": f'{TABLE}trainer = "paper"\ninputs = ["u"]\nunits = 2\nepochs = 3000\n'
    '[ga]\nmethod = "classic"\npopulation = 8\n',
    "schedule": f'{TABLE}kind = "schedule"\nhidden = [3]\nepochs = 200\nfresh_starts = 2\n',
    "function": f"{FUNCTION.format('bowl')}{GENES}",
    "noisy": f"{FUNCTION.format('noisy')}noisy = true\n{GENES}[ga]\noverlap = 1\n",
    "pareto": f'{FUNCTION.format("both")}direction = ["minimize", "maximize"]\n{GENES}',
    "command": f'[problem]\nkind = "command"\ncommand = ["sh", "solver.sh", "{{x}}"]\n{GENES}',
}
EVOLVE = [sys.executable, "-m", "evolve"]


def search(kind, out, generations):
    if kind == "callable":
        return [sys.executable, "objectives.py", out, str(generations)]
    options = ["--out", out, "--executor=inline", f"--set=stop.generations={generations}"]
    return [*EVOLVE, "run", f"{kind}.toml", *options]


def write_project(folder):
    u, y = np.random.default_rng(0).uniform(-1, 1, 60), np.zeros(60)
    for k in range(1, 60):
        y[k] = 0.5 * y[k - 1] + np.tanh(2 * u[k])
    np.savetxt(folder / "table.csv", np.c_[u, y], "%.4f", ",", header="u,y", comments="")
    (folder / "objectives.py").write_text(OBJECTIVES)
    (folder / "solver.sh").write_text(SOLVER)
    for kind, text in CONFIGS.items():
        (folder / f"{kind}.toml").write_text(text)


def main(folder):
    def output(*words):
        return subprocess.run([*EVOLVE, *words], cwd=folder, capture_output=True).stdout

    folder.mkdir(parents=True)
    write_project(folder)
    for kind in (*CONFIGS, "callable"):
        finished, killed = f"{kind}-finished", f"{kind}-killed"
        subprocess.run(search(kind, finished, 3), cwd=folder, check=True)
        slowed = ["env", "DELAY=0.04", *search(kind, killed, 10_000)]
        with subprocess.Popen(slowed, cwd=folder) as driver:
            while b"\n1," not in output("history", killed):
                time.sleep(0.05)
            driver.kill()
        for run in (finished, killed):
            (folder / f"{run}.history.csv").write_bytes(output("history", run))
            (folder / f"{run}.status.json").write_bytes(output("status", run, "--json"))
        if predicted := output("predict", finished, "table.csv"):
            (folder / f"{finished}.predicted.csv").write_bytes(predicted)
    for picture in folder.rglob("*.png"):
        picture.unlink()
    shutil.rmtree(folder / "__pycache__", ignore_errors=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
