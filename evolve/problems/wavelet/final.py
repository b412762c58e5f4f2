"""Training the best designs again, and further, with the progress kept through a kill."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from evolve.networks.ensemble import Ensemble, Member
from evolve.networks.gauss_newton import Progress
from evolve.problems.base import Notebook
from evolve.problems.wavelet.folds import Folds, Spans
from evolve.problems.wavelet.training import Training

# Training is doubled while the folds gain by it, within this many multiplications and steps.
LONGEST_WORK, LONGEST_STEPS = 4e10, 1000
SETBACK = 1.05


@dataclass(frozen=True)
class Finalist:
    name: str
    training: Training
    by_fold: list[Progress]

    @property
    def parameters(self) -> int:
        return self.training.design.structure.parameters


@dataclass(frozen=True)
class Final:
    folds: Folds
    epochs: int
    notebook: Notebook

    def finalist(self, name: str, training: Training) -> Finalist:
        """Trained again just as the search did."""
        by_fold = [
            self._train(f"{name} fold {number}", training, fold.train, None, self.epochs)
            for number, fold in enumerate(self.folds.folds)
        ]
        return Finalist(name, training, by_fold)

    def error(self, team: Sequence[Finalist]) -> float:
        return self.folds.error(
            [
                (Ensemble(tuple(f.training.member(f.by_fold[i]) for f in team)), fold.validation)
                for i, fold in enumerate(self.folds.folds)
            ]
        )

    def lengthened(self, finalist: Finalist) -> Finalist:
        training, folds = finalist.training, self.folds.folds
        longest = min(LONGEST_STEPS, LONGEST_WORK / sum(training.work(f.train) for f in folds))
        best = latest = finalist
        steps = 2 * self.epochs
        while steps <= longest and self.error([latest]) <= SETBACK * self.error([best]):
            by_fold = [
                self._train(f"{finalist.name} fold {i} to {steps}", training, f.train, start, steps)
                for i, f, start in zip(count(), folds, latest.by_fold)
            ]
            latest = Finalist(finalist.name, training, by_fold)
            best, steps = min(best, latest, key=lambda f: self.error([f])), 2 * steps
        return best

    def refitted(self, finalist: Finalist, spans: Sequence[range]) -> list[Member]:
        """The network after training on each span in turn, from its best fold."""
        training, members, searched = finalist.training, [], self.folds.searched
        progress = min(
            finalist.by_fold,
            key=lambda p: self.folds.error([(training.alone(p), span) for span in searched]),
        )
        more = max(self.epochs, progress.steps // 2)
        for span in spans:
            training = training.limited_to(span)
            start = Progress(progress.vector, self.epochs, freedom=progress.freedom)
            page = f"{finalist.name} on {len(span)}"
            progress = self._train(page, training, [span], start, self.epochs + more)
            members.append(training.member(progress))
        return members

    def _train(
        self, page: str, training: Training, spans: Spans, start: Progress | None, until: int
    ) -> Progress:
        """Goes on from the notebook's page if there is one."""
        if saved := self.notebook.load(page):
            start = Progress(
                saved["vector"], *(saved[name].item() for name in Progress._fields[1:])
            )
        progress = start = start or training.start(spans)
        for progress in training.steps(spans, start, until):
            self.notebook.save(page, {k: np.array(v) for k, v in progress._asdict().items()})
        return progress
