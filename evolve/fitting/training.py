"""Training the network of one design, on any spans of rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from evolve.arrays import Floats
from evolve.fitting.links import LinkedTargets, LinkKind
from evolve.fitting.splits import BLOCK_VALUES, ScaledData, Spans
from evolve.networks.wavelet.ensemble import Ensemble, Feature, Member
from evolve.networks.wavelet.gauss_newton import (
    FreeRunBlock,
    GaussNewton,
    Prior,
    RowBlock,
    TrainingState,
    Whitening,
)
from evolve.networks.wavelet.initialization import (
    Initialization,
    first_vector,
    prior_for,
    shrunken_fit,
)
from evolve.networks.wavelet.network import NO_LIMIT, Structure

INITIALIZING_ROWS = 2000  # the first wavelets are chosen on a sample of at most this many rows
# Up to this many multiplications for each step, float64 costs little, and fits clean data closer.
DOUBLE_WORK = 5e6


class Design(NamedTuple):
    """All that the search decides about one network."""

    features: tuple[Feature, ...]
    structure: Structure
    initialization: Initialization
    penalty: float
    horizon: int  # of the free runs that it is trained on; 1 predicts each row on its own
    seed: Sequence[int]  # of the initialization
    link: LinkKind = None

    def work(self, spans: Spans) -> int:
        """Roughly, the multiplications in one step on these rows."""
        values = sum(map(len, spans)) * self.structure.targets
        parameters = self.structure.parameters
        return (values + parameters) * parameters**2


@dataclass(frozen=True)
class DesignTrainer:
    design: Design
    data: ScaledData
    whitening: Whitening
    dtype: type[Any]
    warmup_steps: int  # taken one row ahead, since a free run from a poor start leads nowhere
    linked: LinkedTargets | None
    d: Floats  # what the network should output, for each row of the data

    @classmethod
    def of(cls, design: Design, data: ScaledData, searched: Spans, epochs: int) -> Self:
        """The `searched` rows fix the whitening, so that weights carry over to any other rows."""
        whitening = Whitening.of(design.features, data.patterns(design.features, searched)[0])
        dtype = np.float64 if design.work(searched) < DOUBLE_WORK else np.float32
        warmup_steps = epochs // 3 if design.horizon > 1 else 0
        linked = LinkedTargets.of(design.link, data, searched) if design.link else None
        d = linked.apply(data.d) if linked else data.d
        trainer = cls(design, data, whitening, dtype, warmup_steps, linked, d)
        return trainer.with_limits(design.structure.limits)

    def with_limits(self, limits: Floats | None) -> Self:
        """A trainer whose network saturates at these scaled targets."""
        if limits is not None and self.linked:
            limits = np.where(abs(limits) < NO_LIMIT, self.linked.apply(limits), limits)
        structure = replace(self.design.structure, limits=limits)
        return replace(self, design=self.design._replace(structure=structure))

    def on_residuals(self, own: Member, others: Sequence[Member], spans: Spans) -> Self:
        """A trainer towards the outputs that would make the mean with the `others` exact.

        Through a link, that holds to first order.
        """
        count, d = len(others) + 1, self.d.copy()
        through = self.linked.apply if self.linked else np.asarray
        for span in spans:
            ours, whole = (self.data.predict(Ensemble(m), span) for m in ((own,), (own, *others)))
            rows = slice(span.start, span.stop)
            d[rows] = through(ours) + count * (d[rows] - through(whole))
        return replace(self, design=self.design._replace(penalty=self.design.penalty / count), d=d)

    def start(self, spans: Spans) -> TrainingState:
        design, (x, d) = self.design, self._whitened_patterns(spans)
        prior, stride = self._prior(x, d), 1 + d.shape[1] // INITIALIZING_ROWS
        x, d = x[:, ::stride].astype(self.dtype), d[:, ::stride].astype(self.dtype)
        rng = np.random.default_rng(design.seed)
        vector = first_vector(design.structure, design.initialization, prior, x, d, rng)
        return TrainingState(vector)

    def steps(self, spans: Spans, state: TrainingState, until: int) -> Iterator[TrainingState]:
        """Yields the states that training can be resumed from."""
        structure, prior = self.design.structure, self._prior(*self._whitened_patterns(spans))
        if state.steps < self.warmup_steps:
            warmup, vector = GaussNewton(structure, prior, self._row_blocks(spans)), state.vector
            for step in warmup.train(state, self.warmup_steps):
                vector = step.vector
            state = TrainingState(vector, self.warmup_steps)
            yield state
        runs_free = self.design.horizon > 1
        blocks = self._free_run_blocks(spans) if runs_free else self._row_blocks(spans)
        yield from GaussNewton(structure, prior, blocks).train(state, until)

    def train(self, spans: Spans, steps: int) -> Member:
        last = self.start(spans)
        for state in self.steps(spans, last, steps):
            last = state
        return self.member(last)

    def member(self, state: TrainingState) -> Member:
        member = self.whitening.member(self.design.structure.network(state.vector))
        return self.linked.member(member) if self.linked else member

    def patterns(self, spans: Spans) -> tuple[Floats, Floats]:
        return replace(self.data, d=self.d).patterns(self.design.features, spans)

    def _whitened_patterns(self, spans: Spans) -> tuple[Floats, Floats]:
        x, d = self.patterns(spans)
        return self.whitening.apply(x), d

    def _prior(self, x: Floats, d: Floats) -> Prior:
        design = self.design
        return prior_for(
            design.structure, design.initialization, design.penalty, shrunken_fit(x, d)
        )

    def _row_blocks(self, spans: Spans) -> list[RowBlock]:
        (x, d), weights = self.patterns(spans), self.data.weights_in(spans)
        size, blocks = max(BLOCK_VALUES // len(d), 1), []
        for rows in np.array_split(np.arange(d.shape[1]), math.ceil(d.shape[1] / size)):
            own_x, own_d = self.whitening.apply(x[:, rows]), d[:, rows]
            roots = None if weights is None else np.sqrt(weights[rows]).astype(self.dtype)
            blocks.append(
                RowBlock(own_x.astype(self.dtype), own_d.astype(self.dtype, order="C"), roots)
            )
        return blocks

    def _free_run_blocks(self, spans: Spans) -> list[FreeRunBlock]:
        data, features, horizon = self.data, self.design.features, self.design.horizon
        size = max(BLOCK_VALUES // data.d.shape[1], horizon) // horizon * horizon  # whole runs
        blocks = []
        for span in _joined(spans):
            for start in span[::size]:
                rows = range(start, span.stop)[:size]
                x, d = data.read(features, rows).T.copy(), data.d[rows.start : rows.stop]
                feedback = data.feedback(features, rows, horizon)
                blocks.append(FreeRunBlock(x, d.astype(self.dtype), self.whitening, feedback))
        return blocks


def _joined(spans: Spans) -> list[range]:
    """Spans that touch become one, so that a free run can cross from one to the next."""
    joined: list[range] = []
    for span in spans:
        touches = joined and joined[-1].stop == span.start
        joined.append(range(joined.pop().start, span.stop) if touches else span)
    return joined
