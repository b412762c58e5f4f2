"""Pictures and tables as plain data: a problem makes them, and the report shows them."""

from typing import Literal, NotRequired, TypedDict

import numpy as np
from numpy.typing import ArrayLike

MAX_POINTS = 2000

Style = Literal["line", "dashes", "points"]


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
    log_y: NotRequired[bool]


Table = list[list[str]]  # the header, and then the rows
Figures = dict[str, list[Panel]]  # by file name, without its ending


def series(label: str, style: Style, x: ArrayLike, y: ArrayLike) -> Series:
    """At most `MAX_POINTS` evenly spaced points, the first and the last among them."""
    points = np.array([x, y], dtype=np.float64)
    count = points.shape[1]
    kept = points[:, np.linspace(0, count - 1, min(count, MAX_POINTS)).round().astype(int)]
    return {"label": label, "style": style, "x": kept[0].tolist(), "y": kept[1].tolist()}
