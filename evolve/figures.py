"""Pictures and tables as plain data: a problem makes them, and the report shows them."""

from typing import Any, Literal, NotRequired, TypedDict

import numpy as np
from numpy.typing import ArrayLike

MAX_POINTS = 2000
EXTREMES = np.argmin, np.argmax

# A thread is one line among many of a kind, and a faint one is of a lesser kind.
Style = Literal["line", "dashes", "bold", "thread", "faint", "points", "crosses", "star", "bars"]


class Series(TypedDict):
    label: str
    style: Style
    x: list[float]
    y: list[float]


class Panel(TypedDict):
    title: str
    x_label: str
    y_label: str
    series: list[Series]
    log_x: NotRequired[bool]
    log_y: NotRequired[bool]
    y_limits: NotRequired[list[float]]
    x_ticks: NotRequired[list[str]]  # the names of x = 0, 1, 2 ...
    is_detail: NotRequired[bool]  # for the report alone


class Effect(TypedDict):
    """What one input does to one target."""

    input: str
    target: str
    importance: float  # in the target's units
    share: float  # of the squares of the target's importances
    x: list[Any]  # the input's values or categories; none if the model does not read it
    y: list[float]  # the target at each


TextTable = list[list[str]]  # the header, and then the rows
Figures = dict[str, list[Panel]]  # by file name, without its ending


def series(label: str, style: Style, x: ArrayLike, y: ArrayLike) -> Series:
    """At most about `MAX_POINTS` points. A line keeps its ends, and each stretch's extremes."""
    points = np.array([x, y], dtype=np.float64)
    points = points[:, np.isfinite(points).all(axis=0)]
    if (count := points.shape[1]) > MAX_POINTS:
        kept = np.linspace(0, count - 1, MAX_POINTS).round().astype(int)
        if style == "line":
            stretches = np.array_split(np.arange(count), MAX_POINTS // 2)
            extremes = [part[pick(points[1, part])] for part in stretches for pick in EXTREMES]
            kept = np.unique([0, *extremes, count - 1])
        points = points[:, kept]
    return {"label": label, "style": style, "x": points[0].tolist(), "y": points[1].tolist()}
