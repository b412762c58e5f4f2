"""What each input does to a model's predictions, in the data's units."""

from typing import Any

import numpy as np

from evolve.arrays import Floats
from evolve.figures import Effect, Figures, Panel, Style, series
from evolve.networks.model import Model
from evolve.networks.wavelet.ensemble import fill_gaps

SAMPLE_ROWS, SHUFFLES = 2000, 3
CURVE_POINTS, STEADY_POINTS = 41, 11
NEIGHBOURS, FEWEST_NEIGHBOURS = 0.1, 60  # the rows that a curve's slope is averaged over
MOST_BARS, MOST_CURVES = 20, 6


def explain(model: Model, rows: Floats) -> list[Effect]:
    """For each target and input, the most important first. A series' `rows` are one record."""
    if model.memory:
        rows = fill_gaps(rows[: SAMPLE_ROWS + model.memory])
    else:
        rows = rows[:: 1 + len(rows) // (SAMPLE_ROWS + 1)]
    usual, rng = _outputs(model, rows), np.random.default_rng(0)
    found: list[list[Effect]] = [[] for _ in model.targets.names]
    for place, name in enumerate(model.inputs.names):
        sizes, x, y = np.zeros(usual.shape[1]), list[Any](), usual[:0]
        if place in model.used:
            # A series keeps its pace if the input is only shifted in time.
            shifts = len(rows) * np.arange(1, SHUFFLES + 1) // (SHUFFLES + 1)
            own = rows[:, place]
            others = (np.roll(own, k) if model.memory else rng.permutation(own) for k in shifts)
            moves = [_outputs(model, _with(rows, place, other)) - usual for other in others]
            sizes = np.sqrt(np.mean(np.square(moves), axis=(0, 1)) / 2)
            x, y = _curve(model, rows, place, usual)
        for o, target in enumerate(model.targets.names):
            curve = y[:, o].tolist()
            found[o].append(
                Effect(input=name, target=target, importance=sizes[o], share=0, x=x, y=curve)
            )
    for effects in found:
        total = sum(effect["importance"] ** 2 for effect in effects)
        for effect in effects:
            effect["share"] = float(effect["importance"] ** 2 / total) if total else 0.0
        effects.sort(key=lambda effect: -effect["importance"])
    return [effect for effects in found for effect in effects]


def _outputs(model: Model, rows: Floats) -> Floats:
    return model.simulate_table(rows)[model.memory :] if model.memory else model.predict_table(rows)


def _with(rows: Floats, place: int, values: Any) -> Floats:
    changed = rows.copy()
    changed[:, place] = values
    return changed


def _curve(model: Model, rows: Floats, place: int, usual: Floats) -> tuple[list[Any], Floats]:
    values, levels = rows[:, place], model.categories.get(model.inputs.names[place])
    shares = np.linspace(0, 1, STEADY_POINTS if model.memory else CURVE_POINTS)
    grid = (
        np.arange(len(levels))
        if levels
        else np.unique(np.quantile(values, shares, method="nearest"))
    )
    if levels or model.memory:  # the mean with the input held at each value, once that has settled
        settled = slice(len(usual) // 2 if model.memory else 0, None)
        means = [_outputs(model, _with(rows, place, value))[settled].mean(axis=0) for value in grid]
        return list(levels or grid.tolist()), np.array(means)

    # Accumulated local effects (Apley and Zhu). Each slope comes from rows that lie near it, so
    # inputs that go together are not set to combinations that the model never saw.
    ranked = rows[np.argsort(values, kind="stable")]
    count = min(len(rows), max(FEWEST_NEIGHBOURS, int(NEIGHBOURS * len(rows))))
    middles = np.searchsorted(ranked[:, place], (grid[1:] + grid[:-1]) / 2)
    steps = [0 * usual[0]]
    for low, high, middle in zip(grid, grid[1:], middles, strict=False):
        near = ranked[min(max(middle - count // 2, 0), len(rows) - count) :][:count]
        after, before = (_outputs(model, _with(near, place, value)) for value in (high, low))
        steps.append((after - before).mean(axis=0))
    curves = np.cumsum(steps, axis=0)
    at_rows = np.array([np.interp(values, grid, curve).mean() for curve in curves.T])
    return grid.tolist(), curves - at_rows + usual.mean(axis=0)


def effect_figures(effects: list[Effect], is_series: bool) -> Figures:
    """Of the first target. One input of a table needs none, since its fit is its curve."""
    effects = [effect for effect in effects if effect["target"] == effects[0]["target"]]
    if not effects or (len(effects) == 1 and not is_series):
        return {}
    target, listed = effects[0]["target"], effects[:MOST_BARS]
    bars = Panel(
        title="Importance of each input",
        x_label="",
        y_label=f"typical change in {target}",
        series=[series("", "bars", range(len(listed)), [own["importance"] for own in listed])],
        x_ticks=[own["input"] for own in listed],
        is_detail=True,
    )
    drawn = [effect for effect in effects[:MOST_CURVES] if effect["y"]]
    heights = [y for effect in drawn for y in effect["y"]] or [0.0]
    margin = 0.05 * np.ptp(heights) or 1.0
    curves = []
    for effect in drawn:
        name, x = effect["input"], effect["x"]
        is_category = isinstance(x[0], str)
        style: Style = "star" if is_category else "line"
        curve = Panel(
            title=f"{name} held steady" if is_series else f"Effect of {name}",
            x_label=name,
            y_label=target,
            series=[series("", style, range(len(x)) if is_category else x, effect["y"])],
            y_limits=[min(heights) - margin, max(heights) + margin],  # so that they compare
        )
        curves.append(curve | {"x_ticks": x} if is_category else curve)
    return {"importance": [bars] if len(effects) > 1 else [], "effects": curves}
