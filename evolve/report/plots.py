"""Draws a run's pictures from its store."""

import io
import math
import warnings
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.ticker import MaxNLocator

from evolve.figures import Figures, Panel, series
from evolve.store.files import write_whole
from evolve.store.history import History

MAX_PANELS = 12
# For names in Chinese, Japanese or Korean, on Linux, Windows and macOS.
FALLBACK_FONTS = ("Noto Sans CJK JP", "Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS")
STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.25,
    "text.parse_math": False,  # a column named "$ per $" stays text
}


def draw_pictures(directory: Path) -> None:
    for name, panels in run_figures(History(directory)).items():
        if not panels[0].get("is_detail"):
            write_whole(directory / f"{name}.png", render(panels))


def run_figures(history: History) -> Figures:
    figures = {**history.figures(), "fitness": [_fitness_panel(history)]}
    return figures | {"front": _front_panels(history)} if history.tally.front else figures


def _front_panels(history: History) -> list[Panel]:
    values = np.array([values for values, _ in history.tally.front])
    names = [
        f"objective {number} ({'lower' if sign > 0 else 'higher'} is better)"
        for number, sign in enumerate(history.layout["signs"], 1)
    ]
    return [
        Panel(
            title=f"Pareto front, {len(values)} points",
            x_label=names[i],
            y_label=names[j],
            series=[series("not dominated", "points", values[:, i], values[:, j])],
        )
        for i, j in combinations(range(len(names)), 2)
    ]


def _fitness_panel(history: History) -> Panel:
    curve = history.curve()
    generations = np.arange(len(curve.best))
    is_single = len(generations) == 1
    return Panel(
        title="Fitness",
        x_label="generation",
        y_label=history.layout["value_name"],
        series=[
            series("median of the generation", "points", generations, curve.median),
            series("best so far", "points" if is_single else "line", generations, curve.best),
        ],
        log_y=bool(0 < 30 * curve.best[-1] < curve.median[0]),
    )


def render(panels: list[Panel]) -> bytes:
    panels = panels[:MAX_PANELS]
    columns = 1 if len(panels) < 3 else 2
    rows = math.ceil(len(panels) / columns)
    buffer = io.BytesIO()
    installed = set(fontManager.get_font_names())
    fonts = ["DejaVu Sans", *(font for font in FALLBACK_FONTS if font in installed)]
    with rc_context(STYLE | {"font.family": fonts}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        height = 4.0 * rows + 0.4
        figure = Figure((7.5 * columns, height), dpi=110)
        # Fixed margins: a layout engine would draw the whole figure twice.
        margins = {"left": 0.12 / columns, "right": 0.97, "bottom": 0.6 / height}
        grid = figure.add_gridspec(rows, columns, top=1 - 0.45 / height, hspace=0.35, **margins)
        for place, panel in enumerate(panels):
            _draw(figure.add_subplot(grid[place]), panel)
        figure.savefig(buffer, format="png")
    return buffer.getvalue()


def _draw(axes: Axes, panel: Panel) -> None:
    for drawn in panel["series"]:
        if drawn["style"] == "bars":
            axes.bar(drawn["x"], drawn["y"], label=drawn["label"])
            continue
        style = {"line": "-", "dashes": "--", "points": "."}[drawn["style"]]
        alpha = 0.6 if drawn["style"] == "points" and len(drawn["x"]) > 50 else 1
        # A line that swings at every step fills an area, which must not hide the others.
        swings = np.count_nonzero(np.diff(np.diff(drawn["y"]) > 0))
        look: dict[str, Any] = (
            {"alpha": 0.35, "zorder": 1} if style == "-" and swings > 500 else {"alpha": alpha}
        )
        axes.plot(drawn["x"], drawn["y"], style, label=drawn["label"], markersize=5, **look)
    if panel["x_label"] in ("generation", "epoch"):
        axes.xaxis.set_major_locator(
            MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])
        )
    if panel.get("log_y") and axes.dataLim.ymax > 30 * axes.dataLim.minposy:  # else too few ticks
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("")
    if panel.get("log_x"):
        axes.set_xscale("log")
    if names := panel.get("x_ticks"):
        is_crowded = sum(map(len, names)) > 50
        axes.set_xticks(range(len(names)), names, rotation=90 * is_crowded, fontsize="small")
    axes.set(title=panel["title"], xlabel=panel["x_label"], ylabel=panel["y_label"])
    if any(drawn["label"] for drawn in panel["series"]):
        axes.legend(framealpha=0.9, edgecolor="none")
