"""Pictures of the search itself, which any kind of problem has."""

from itertools import combinations, islice

import numpy as np
from numpy.typing import NDArray

from evolve.arrays import Floats
from evolve.figures import Figures, Panel, Style, series
from evolve.ga.genes import PlainGene
from evolve.ga.ranking import undominated
from evolve.ga.results import Status
from evolve.report.hypervolume import MOST_OBJECTIVES, hypervolume_share
from evolve.report.sample import HistorySample
from evolve.store.run import StoredRun

MAX_GENE_PANELS = 40
MAX_NAMED_OPTIONS = 30
HYPERVOLUME_POINTS = 100
SHOWN_SHARE = 0.95  # of the values: the worst would squash the rest


def result_figures(run: StoredRun) -> Figures:
    return run.figures | ({"front": _front_panels(run)} if run.totals.front else {})


def _front_panels(run: StoredRun) -> list[Panel]:
    values = np.array([values for values, _ in run.totals.front])
    numbered = [f"objective {number}" for number in range(1, len(run.signs) + 1)]
    names = [
        f"{name} ({'lower' if sign > 0 else 'higher'} is better)"
        for name, sign in zip(run.objective_names or numbered, run.signs, strict=True)
    ]
    return [
        Panel(
            title=f"Pareto front, {len(values)} points",
            x_label=names[i],
            y_label=names[j],
            series=[series("", "points", values[:, i], values[:, j])],
            log_x=bool(values[:, i].min() > 0),
            log_y=bool(values[:, j].min() > 0),
        )
        for i, j in combinations(range(len(names)), 2)
    ]


def fitness_panel(run: StoredRun) -> Panel:
    if run.totals.front and len(run.signs) <= MOST_OBJECTIVES:
        return _hypervolume_panel(run)
    curve = [point for page in run.pages() for point in page.curve]
    best, median = np.array(curve, dtype=np.float64).T
    generations = np.arange(len(best))
    is_single = len(generations) == 1
    return Panel(
        title="Fitness",
        x_label="generation",
        y_label=(run.objective_names or [run.value_name])[0],
        series=[
            series("median of the generation", "points", generations, median),
            series("best so far", "points" if is_single else "line", generations, best),
        ],
        log_y=bool(0 < 30 * best[-1] < median[0]),
    )


def _hypervolume_panel(run: StoredRun) -> Panel:
    final = np.array([values for values, _ in run.totals.front]) * run.signs
    stride = 1 + run.totals.generations // HYPERVOLUME_POINTS
    costs, fronts = [final[:0]], dict[int, Floats]()
    for generation in run.generations():
        costs.append(generation.scores.costs[generation.scores.violations == 0])
        if generation.number % stride == 0:
            everyone = np.vstack(costs)
            costs = [everyone[undominated(everyone)] if len(everyone) else everyone]
            fronts[generation.number] = costs[0]
    fronts[max(*fronts, run.totals.generations - 1)] = final
    shares = [hypervolume_share(front, final) for front in fronts.values()]
    curve = series("", "line" if len(shares) > 1 else "points", list(fronts), shares)
    return Panel(
        title="Hypervolume",
        x_label="generation",
        y_label="share of the last front's",
        series=[curve],
    )


def curve_panels(run: StoredRun, sample: HistorySample) -> list[Panel]:
    kinds: list[tuple[str, Style, list[list[float | None]]]] = [
        ("stopped early", "faint", [n["curve"] for n in sample.curves if n.get("is_stopped")]),
        ("finished", "thread", [n["curve"] for n in sample.curves if not n.get("is_stopped")]),
        ("the best", "bold", [sample.best_curve] if sample.best_curve else []),
    ]
    drawn = [
        series("" if index else label, style, np.arange(1, len(curve) + 1), np.array(curve, float))
        for label, style, curves in kinds
        for index, curve in enumerate(curves)
    ]
    if not (drawn := [own for own in drawn if own["x"]]):
        return []
    name = (run.objective_names or [run.value_name])[0]
    panel = Panel(title="Trials, step by step", x_label="step", y_label=name, series=drawn)
    costs = run.signs[0] * np.concatenate([own["y"] for own in drawn])
    low, high = costs.min(), np.quantile(costs, 0.99)
    if costs.max() - low > 2 * (high - low) > 0:  # one that diverged would squash the rest
        panel["y_limits"] = sorted(
            (run.signs[0] * np.array([low - 0.05 * (high - low), high])).tolist()
        )
    else:
        panel["log_y"] = bool(run.signs[0] > 0 and low > 0)
    return [panel]


def importance_panels(shares: dict[str, float]) -> list[Panel]:
    names = list(shares)[:MAX_NAMED_OPTIONS]
    bars = series("", "bars", np.arange(len(names)), [shares[name] for name in names])
    panel = Panel(
        title="Which genes mattered",
        x_label="gene",
        y_label="share of the variation",
        series=[bars],
        x_ticks=names,
    )
    return [panel] if len(names) > 1 else []


def diversity_panels(sample: HistorySample) -> list[Panel]:
    spreads = np.array(list(sample.spreads.values()))
    if not spreads.any():
        return []
    widest = spreads.max(axis=0)
    shares = (spreads[:, widest > 0] / widest[widest > 0]).mean(axis=1)
    curve = series("", "line" if len(shares) > 1 else "points", list(sample.spreads), shares)
    label = "spread of the genes (1 = their widest)"
    return [Panel(title="Diversity", x_label="generation", y_label=label, series=[curve])]


def gene_panels(run: StoredRun, sample: HistorySample) -> list[Panel]:
    """For each gene that varies. A permutation has no axis to be drawn on."""
    best = run.totals.best
    finished = [(row, own) for row, own in sample.individuals if own["status"] != Status.STOPPED]
    if not best or not finished or np.isnan(best["values"][0]):
        return []
    sampled_rows, outcomes = zip(*finished, strict=True)
    rows = np.array([*sampled_rows, best["row"]], dtype=np.float64)
    values = np.array([outcome["values"][0] for outcome in outcomes] + [best["values"][0]])
    violations = np.array([outcome["violation"] for outcome in outcomes] + [0])
    is_failed, is_best = np.isnan(values) & ~(violations > 0), np.arange(len(rows)) == len(rows) - 1
    costs = run.signs[0] * values
    edge = max(np.nanquantile(costs, SHOWN_SHARE, method="higher"), costs[-1])
    values = run.signs[0] * np.fmin(costs, edge)
    groups: list[tuple[Style, NDArray[np.bool_]]] = [
        ("points", ~is_failed & (violations == 0)),
        ("points", ~is_failed & (violations > 0)),
        ("crosses", is_failed),
        ("star", is_best),
    ]

    def panel(name: str, gene: PlainGene, column: Floats) -> Panel:
        options = [str(option) for option in gene.names]
        if options:  # spread sideways, so that the crowd at each option shows
            column = column + ~is_best * np.random.default_rng(0).uniform(-0.2, 0.2, len(column))
        return Panel(
            title="",
            x_label=name,
            y_label=run.value_name.partition(",")[0],
            series=[series("", style, column[rows], values[rows]) for style, rows in groups],
            log_x=gene.is_logarithmic,
            log_y=bool(values.min() > 0),
            x_ticks=options if len(options) <= MAX_NAMED_OPTIONS else [],
        )

    drawn = (
        panel(name, gene, column) for name, gene, column in run.space.split(rows) if _varies(column)
    )
    return list(islice(drawn, MAX_GENE_PANELS))


def _varies(column: Floats) -> bool:
    return column.ndim == 1 and len(np.unique(column[~np.isnan(column)])) > 1
