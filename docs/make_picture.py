"""Draws the README's picture from the table of tuning results in benchmarks.md."""

import re
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

FOLDER, EVALUATIONS = Path(__file__).parent, (25, 50, 100)
COLOURS = {
    "random search": "#8a8a8a",
    "lq-CMA-ES": "#8a5fb0",
    "Optuna TPE": "#2e8b6f",
    "Optuna GP": "#d0782a",
    "evolve": "#1f5fbf",
}

table = (FOLDER / "benchmarks.md").read_text("utf-8").partition("### Tuning")[2]
figure = Figure((7, 3.4), dpi=110, layout="constrained")
axes = figure.subplots()
for name, colour in COLOURS.items():
    row = re.search(rf"^\| {name} \|.*", table, re.MULTILINE)[0]
    means, lows, highs = np.array(re.findall(r"(\S+) \((\S+) to (\S+)\)", row), float).T
    axes.fill_between(EVALUATIONS, lows, highs, color=colour, alpha=0.1, linewidth=0)
    axes.plot(EVALUATIONS, means, "o-", color=colour, linewidth=3 if name == "evolve" else 1.5)
    shift = {"lq-CMA-ES": 4, "Optuna TPE": -5}.get(name, 0)  # these two end close together
    place = {"xytext": (8, shift), "textcoords": "offset points", "va": "center"}
    axes.annotate(name, (EVALUATIONS[-1], means[-1]), color=colour, **place)
axes.set(xscale="log", yscale="log", xlabel="evaluations", ylabel="regret (lower is better)")
axes.set_xticks(EVALUATIONS, map(str, EVALUATIONS))
axes.set_yticks([0.01, 0.03, 0.1, 0.3], ["0.01", "0.03", "0.1", "0.3"])
axes.minorticks_off()
axes.set_title("14 hyperparameter searches: the mean, and its range over seeds", loc="left")
axes.spines[["top", "right"]].set_visible(False)
figure.savefig(FOLDER / "search.png")
