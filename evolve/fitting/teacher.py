"""For a small table: a Gaussian process, and a network that is trained to imitate it.

With few rows, cross-validation is too noisy to find the right smoothness, and a Gaussian process
finds it from the marginal likelihood. Its errors also differ from the networks', so the mean of
the two beats either. Imitating it keeps the model a set of networks, which can be exported.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from evolve.arrays import Floats
from evolve.fitting.splits import Predictive, ScaledData, Spans
from evolve.fitting.training import Design, DesignTrainer
from evolve.ga.gaussian_process import GaussianProcess, Kernel, Priors
from evolve.networks.wavelet.ensemble import Feature, Member, read_features
from evolve.networks.wavelet.initialization import Initialization
from evolve.networks.wavelet.network import Structure

# All were chosen with `benchmarks.table_quality --development`.
MOST_FEATURES, MOST_TARGETS = 30, 3
PRIORS = Priors(length=(0.5, 1.5), noise=(-3.0, 2.5), signal=(2.0, 2.0), steps=40)
STUDENT_PARAMETERS, FEWEST_UNITS, MOST_UNITS = 300, 8, 30
STUDENT_ROWS, STUDENT_STEPS, JITTER = 1200, 24, 0.35


@dataclass(frozen=True)
class Teacher:
    design: Design  # of the student
    trainer: DesignTrainer
    low: Floats  # of each feature
    width: Floats
    processes: list[GaussianProcess]  # one for each target, through the design's link

    @classmethod
    def of(cls, design: Design, data: ScaledData, spans: Spans) -> Self:
        trainer = DesignTrainer.of(design, data, spans, STUDENT_STEPS)
        x, d = trainer.patterns(spans)
        low, width, features = x.min(axis=1), np.ptp(x, axis=1), np.arange(len(x))
        width = np.where(width > 0, width, 1)
        kernel, points = Kernel(features, features), (x.T - low) / width
        processes = [GaussianProcess.fit(points, kernel, own, None, PRIORS) for own in d]
        return cls(design, trainer, low, width, processes)

    def given(self, spans: Spans) -> Self:
        """With the same length scales, and these rows alone."""
        x, d = self.trainer.patterns(spans)
        pairs = zip(self.processes, d, strict=True)
        points = self._points(x)
        processes = [GaussianProcess.given(points, p.kernel, own, p.parameters) for p, own in pairs]
        return replace(self, processes=processes)

    def predict(self, rows: Floats) -> Floats:
        """The scaled targets."""
        points = self._points(read_features(self.design.features, rows))
        outputs = np.transpose([process.predict(points)[0] for process in self.processes])
        return self.trainer.linked.undo(outputs) if self.trainer.linked else outputs

    def student(self, span: range) -> Member:
        """Trained on made-up rows, which are scattered around these as the data themselves are."""
        data, design = self.trainer.data, self.design
        real, rng = data.rows[span.start : span.stop], np.random.default_rng(design.seed)
        rows, one, other = real[rng.integers(len(real), size=(3, STUDENT_ROWS))]
        numeric = sorted({feature.column for feature in design.features if feature.level is None})
        rows[:, numeric] += JITTER * (one - other)[:, numeric]
        rows = rows.clip(real.min(axis=0), real.max(axis=0))
        made_up, spans = replace(data, rows=rows, d=self.predict(rows)), [range(len(rows))]
        return DesignTrainer.of(design, made_up, spans, STUDENT_STEPS).train(spans, STUDENT_STEPS)

    def _points(self, x: Floats) -> Floats:
        return ((x.T - self.low) / self.width).clip(0, 1)


@dataclass(frozen=True)
class Blend:
    """On a fold, the teacher stands in for its student."""

    networks: Predictive
    teacher: Teacher
    share: float  # the teacher's

    def predict(self, rows: Floats) -> Floats:
        ours, theirs = self.networks.predict(rows), self.teacher.predict(rows)
        return ours + self.share * (theirs - ours)


def student_design(best: Design, features: tuple[Feature, ...], room: int) -> Design | None:
    """With the `best` design's link and limits. None if the table or the `room` does not suit."""
    inputs, targets = len(features), best.structure.targets
    room = min(room, max(STUDENT_PARAMETERS, 20 * inputs)) - targets * (inputs + 1)
    units = min(room // (inputs + 1 + targets), MOST_UNITS)
    if inputs > MOST_FEATURES or targets > MOST_TARGETS or units < FEWEST_UNITS:
        return None
    structure = Structure(1, units, inputs, targets, best.structure.limits)
    start = Initialization(dilation=1.5, sparsity=0.7, sharpness=1)
    return best._replace(features=features, structure=structure, initialization=start, penalty=1)
