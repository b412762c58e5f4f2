"""Pictures of the search itself, which any kind of problem has."""

from itertools import combinations, islice

import numpy as np
from numpy.typing import NDArray

from evolve.arrays import Floats
from evolve.figures import Figures, Panel, Style, series
from evolve.ga.genes import PlainGene
from evolve.report.sample import HistorySample
from evolve.store.run import StoredRun

MAX_GENE_PANELS = 40
MAX_NAMED_OPTIONS = 30
SHOWN_SHARE = 0.95  # of the values: the worst would squash the rest


def result_figures(run: StoredRun) -> Figures:
    return run.figures | ({"front": _front_panels(run)} if run.totals.front else {})


def _front_panels(run: StoredRun) -> list[Panel]:
    values = np.array([values for values, _ in run.totals.front])
    names = [
        f"objective {number} ({'lower' if sign > 0 else 'higher'} is better)"
        for number, sign in enumerate(run.signs, 1)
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
    curve = [point for page in run.pages() for point in page.curve]
    best, median = np.array(curve, dtype=np.float64).T
    generations = np.arange(len(best))
    is_single = len(generations) == 1
    return Panel(
        title="Fitness",
        x_label="generation",
        y_label=run.value_name,
        series=[
            series("median of the generation", "points", generations, median),
            series("best so far", "points" if is_single else "line", generations, best),
        ],
        log_y=bool(0 < 30 * best[-1] < median[0]),
    )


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
    if not best or not sample.individuals:
        return []
    sampled_rows, outcomes = zip(*sample.individuals, strict=True)
    rows = np.array([*sampled_rows, best["row"]], dtype=np.float64)
    values = np.array([outcome["values"][0] for outcome in outcomes] + [best["values"][0]])
    violations = np.array([outcome["violation"] for outcome in outcomes] + [0])
    is_failed, is_best = np.isnan(values), np.arange(len(rows)) == len(rows) - 1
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
