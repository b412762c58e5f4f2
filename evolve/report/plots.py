"""Draws a run's pictures from its store."""

import io
import math
import warnings
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.ticker import LogLocator, MaxNLocator

from evolve.figures import Panel, Style
from evolve.report.sample import HistorySample
from evolve.report.search_panels import curve_panels, fitness_panel, result_figures
from evolve.store.run import StoredRun

MAX_PANELS = 12
LOG_RANGE = 10  # a logarithmic axis over less has too few ticks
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
LOOKS: dict[Style, dict[str, Any]] = {
    "line": {},
    "dashes": {"linestyle": "--"},
    "bold": {"color": "black", "linewidth": 2},
    "thread": {"color": "tab:blue", "linewidth": 0.7, "alpha": 0.6},
    "faint": {"color": "0.65", "linewidth": 0.7, "marker": "x", "markersize": 3, "markevery": [-1]},
    "points": {"linestyle": "", "marker": ".", "markersize": 6, "markeredgewidth": 0},
    "crosses": {"linestyle": "", "marker": "x", "markersize": 4, "color": "tab:red"},
    "star": {"linestyle": "", "marker": "*", "markersize": 11, "color": "black"},
}


class Size(NamedTuple):
    """Of each panel, in inches."""

    width: float
    height: float
    dpi: int


SHEET, CARD, SMALL_CARD = Size(7.5, 4.4, 110), Size(5.4, 3.6, 160), Size(3.8, 2.8, 130)


def draw_pictures(run: StoredRun) -> None:
    curves = curve_panels(run, HistorySample(run)) if run.totals.steps and not run.figures else []
    figures = result_figures(run) | {"fitness": [fitness_panel(run)], "curves": curves}
    for name, panels in figures.items():
        if panels and not panels[0].get("is_detail"):
            run.store.write_files({f"{name}.png": render(panels[:MAX_PANELS], SHEET)})


def render(panels: list[Panel], size: Size) -> bytes:
    """A PNG."""
    columns = min(len(panels), 2)
    rows = math.ceil(len(panels) / columns)
    width, height, buffer = size.width * columns, size.height * rows, io.BytesIO()
    with rc_context(STYLE | {"font.family": _fonts()}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((width, height), dpi=size.dpi)
        # Fixed margins, in inches: a layout engine would draw the whole figure twice.
        top = 0.35 if panels[0]["title"] else 0.2
        bottom = 0.9 if any(map(_is_crowded, panels)) else 0.55
        sides = {"left": 0.85 / width, "right": 1 - 0.2 / width}
        ends = {"top": 1 - top / height, "bottom": bottom / height}
        grid = figure.add_gridspec(rows, columns, hspace=0.35, **sides, **ends)
        for place, panel in enumerate(panels):
            _draw(figure.add_subplot(grid[place]), panel)
        figure.savefig(buffer, format="png")
    return buffer.getvalue()


@cache
def _fonts() -> list[str]:
    installed = set(fontManager.get_font_names())
    return ["DejaVu Sans", *(font for font in FALLBACK_FONTS if font in installed)]


def _is_crowded(panel: Panel) -> bool:
    return sum(len(name) + 2 for name in panel.get("x_ticks", ())) > 40


def _draw(axes: Axes, panel: Panel) -> None:
    for drawn in panel["series"]:
        if drawn["style"] == "bars":
            axes.bar(drawn["x"], drawn["y"], label=drawn["label"])
            continue
        look = LOOKS[drawn["style"]]
        if drawn["style"] == "points" and len(drawn["x"]) > 50:
            look = look | {"alpha": 0.6 if len(drawn["x"]) < 500 else 0.35}
        # A line that swings at every step fills an area, which must not hide the others.
        if drawn["style"] == "line" and np.count_nonzero(np.diff(np.diff(drawn["y"]) > 0)) > 500:
            look = look | {"alpha": 0.35, "zorder": 1}
        axes.plot(drawn["x"], drawn["y"], label=drawn["label"] if drawn["x"] else "", **look)
    if panel["x_label"] in ("generation", "epoch", "step"):
        axes.xaxis.set_major_locator(
            MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])
        )
    if "y_limits" in panel:
        axes.set_ylim(*panel["y_limits"])
    if panel.get("log_x") and (ratio := axes.dataLim.xmax / axes.dataLim.minposx) > LOG_RANGE:
        axes.set_xscale("log")
        _label_plainly(axes.xaxis, ratio)
    if panel.get("log_y") and (ratio := axes.dataLim.ymax / axes.dataLim.minposy) > LOG_RANGE:
        axes.set_yscale("log")
        _label_plainly(axes.yaxis, ratio)
    if names := panel.get("x_ticks"):
        is_crowded = _is_crowded(panel)
        names = [name[:9] + "…" if is_crowded and len(name) > 10 else name for name in names]
        axes.set_xticks(range(len(names)), names, rotation=90 * is_crowded, fontsize="small")
    axes.set(title=panel["title"], xlabel=panel["x_label"], ylabel=panel["y_label"])
    if sum(bool(drawn["label"] and drawn["x"]) for drawn in panel["series"]) > 1:
        axes.legend(framealpha=0.8, edgecolor="none", fontsize="small")


def _label_plainly(axis: Axis, ratio: float) -> None:
    """Matplotlib's own labels for decades are math text, which is turned off."""
    if ratio < 300:
        axis.set_major_locator(LogLocator(subs=(1, 3)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("")
