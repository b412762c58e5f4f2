"""Training one design on any spans of rows."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np

from evolve.networks.ensemble import Ensemble, Member, Tap
from evolve.networks.examples import Basis
from evolve.networks.gauss_newton import GaussNewton, Progress
from evolve.networks.wavelet_jacobian import Structure
from evolve.networks.wavelet_start import Placement, first_vector, linear_fit, prior_for
from evolve.problems.wavelet.folds import Folds, Spans

PLACING_ROWS = 2000
# Up to this many multiplications for each step, float64 costs little, and fits clean data closer.
DOUBLE_WORK = 5e6


class Design(NamedTuple):
    taps: tuple[Tap, ...]
    structure: Structure
    placement: Placement
    penalty: float
    horizon: int  # of the free runs that it is trained on
    seed: Sequence[int]  # of the wavelets' first places


class Training:
    def __init__(self, design: Design, folds: Folds, epochs: int) -> None:
        self.design, self._folds = design, folds
        # A free run from a poor start leads nowhere, so training begins one step ahead.
        self._stepwise = epochs // 3 if design.horizon > 1 else 0
        self._basis = Basis.of(design.taps, folds.patterns(design.taps, folds.searched)[0])
        self._dtype: type[Any] = (
            np.float64 if self.work(folds.searched) < DOUBLE_WORK else np.float32
        )

    def limited_to(self, span: range) -> Self:
        """The same, with the limits that these rows show."""
        twin, structure = (
            copy(self),
            replace(self.design.structure, limits=self._folds.limits(span)),
        )
        twin.design = self.design._replace(structure=structure)
        return twin

    def beside(self, others: Sequence[Member], spans: Spans) -> Self:
        """The same, towards the outputs that would make its average with the others exact."""
        twin, folds, count = copy(self), copy(self._folds), len(others) + 1
        folds.d = count * folds.d
        for other, span in product(others, spans):
            folds.d[span.start : span.stop] -= folds.predict(Ensemble((other,)), span)
        twin._folds, twin.design = folds, self.design._replace(penalty=self.design.penalty / count)
        return twin

    def work(self, spans: Spans) -> int:
        """Roughly, the multiplications in one step."""
        structure = self.design.structure
        values = sum(map(len, spans)) * structure.targets
        return (values + structure.parameters) * structure.parameters**2

    def start(self, spans: Spans) -> Progress:
        _, structure, placement, penalty, _, seed = self.design
        x, d = self._folds.patterns(self.design.taps, spans)
        x = self._basis.apply(x)
        prior = prior_for(structure, placement, penalty, linear_fit(x, d))
        x, d = (a[:, :: 1 + len(d.T) // PLACING_ROWS].astype(self._dtype) for a in (x, d))
        rng = np.random.default_rng(seed)
        return Progress(first_vector(structure, placement, prior, x, d, rng))

    def steps(self, spans: Spans, progress: Progress, until: int) -> Iterator[Progress]:
        _, structure, placement, penalty, horizon, _ = self.design
        x, d = self._folds.patterns(self.design.taps, spans)
        prior = prior_for(structure, placement, penalty, linear_fit(self._basis.apply(x), d))

        def trainer(horizon: int) -> GaussNewton:
            blocks = self._folds.blocks(self._basis, spans, horizon, self._dtype)
            return GaussNewton(structure, prior, blocks)

        if progress.steps < self._stepwise:
            *_, last = progress, *trainer(1).train(progress, self._stepwise)
            yield (progress := Progress(last.vector, self._stepwise))
        yield from trainer(horizon).train(progress, until)

    def trained(self, spans: Spans, steps: int) -> Progress:
        start = self.start(spans)
        *_, last = start, *self.steps(spans, start, steps)
        return last

    def member(self, progress: Progress) -> Member:
        return self._basis.member(self.design.structure.network(progress.vector))

    def alone(self, progress: Progress) -> Ensemble:
        return Ensemble((self.member(progress),))
