"""Which genes mattered: their total effects on a Gaussian process of the history (Jansen, 1999)."""

import numpy as np

from evolve.arrays import Floats
from evolve.ga.acquisition import clipped
from evolve.ga.gaussian_process import NOISY, GaussianProcess, Kernel
from evolve.ga.genes import PlainGene
from evolve.report.sample import HistorySample
from evolve.sandbox.environment import limited_threads
from evolve.store.run import StoredRun

LEAST_INDIVIDUALS, MOST_INDIVIDUALS, MOST_FEATURES = 10, 250, 120
DRAWS, FITS = 1000, 5


def importances(run: StoredRun, sample: HistorySample) -> dict[str, float]:
    """Shares of the first objective's variation that add up to 1, the largest first.

    It is empty if too little has been evaluated to say, or if there are too many genes.
    """
    scored = [
        (row, own["values"][0]) for row, own in sample.individuals if np.isfinite(own["values"][0])
    ]
    if len(scored) < LEAST_INDIVIDUALS:
        return {}
    # The earliest are the most spread out, and the rest show the neighbourhood of the best.
    chosen = np.unique(
        (len(scored) * np.linspace(0, 1, MOST_INDIVIDUALS, endpoint=False) ** 3).astype(int)
    )
    if len(scored) > MOST_INDIVIDUALS:
        scored = [scored[index] for index in chosen]
    rows, values = map(np.array, zip(*scored, strict=True))
    blocks = {name: _features(gene, own) for name, gene, own in run.space.split(rows)}
    blocks = {name: block for name, block in blocks.items() if np.ptp(block, axis=0).any()}
    widths, costs = [block.shape[1] for block in blocks.values()], run.signs[0] * values
    if not 0 < sum(widths) <= MOST_FEATURES or not np.ptp(costs):
        return {}
    gaps = clipped(costs)  # so that a few that diverged do not decide
    owners, features = np.repeat(np.arange(len(blocks)), widths), np.hstack([*blocks.values()])
    kernel, parameters, rng = Kernel(owners, owners[:0]), None, np.random.default_rng(0)
    with limited_threads(1):
        for _ in range(FITS):
            model = GaussianProcess.fit(features, kernel, gaps, parameters, NOISY)
            parameters = model.parameters
        ours, theirs = (np.hstack([_drawn(own, rng) for own in blocks.values()]) for _ in range(2))
        usual = model.predict(ours)[0]
        changed = (
            model.predict(np.where(owners == n, theirs, ours))[0] for n in range(len(blocks))
        )
        effects = np.array([np.mean((own - usual) ** 2) for own in changed])
    shares = dict(zip(blocks, (effects / (effects.sum() or 1)).tolist(), strict=True))
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


def _features(gene: PlainGene, column: Floats) -> Floats:
    """From 0 to 1 over what was tried. A choice is one-hot, and an inactive number is central."""
    if column.ndim > 1:
        return column.argsort(axis=1) / column.shape[1]
    if gene.names and not gene.is_ordered:
        return (column[:, None] == np.arange(len(gene.names))) * 0.5**0.5
    numbers = np.log(column) if gene.is_logarithmic else column
    if not (known := numbers[~np.isnan(numbers)]).size:
        return np.zeros((len(column), 1))
    return np.nan_to_num((numbers - known.min()) / (np.ptp(known) or 1), nan=0.5)[:, None]


def _drawn(block: Floats, rng: np.random.Generator) -> Floats:
    """Evenly, and not where the search happened to crowd."""
    distinct = np.unique(block, axis=0)
    if block.shape[1] == 1 and len(distinct) > 5:
        return rng.random((DRAWS, 1))
    return rng.choice(distinct, DRAWS)
