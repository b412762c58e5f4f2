"""Training the best designs again, and further, with the progress kept through a kill."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evolve.arrays import Checkpoints
from evolve.networks.ensemble import Ensemble, Member
from evolve.networks.gauss_newton import Progress
from evolve.problems.wavelet.folds import Folds, Spans
from evolve.problems.wavelet.training import Training

REFIT_WORK, FEWEST_REFIT_STEPS = 3e11, 8  # with many rows, fewer steps settle a network


@dataclass(frozen=True)
class Trained:
    name: str  # of its page in the notebook
    training: Training
    progress: Progress

    @property
    def member(self) -> Member:
        return self.training.member(self.progress)


Finalist = list[Trained]  # on each fold


def together(team: Sequence[Trained]) -> Ensemble:
    return Ensemble(tuple(trained.member for trained in team))


@dataclass(frozen=True)
class Final:
    folds: Folds
    epochs: int
    checkpoints: Checkpoints

    def finalist(self, name: str, training: Training) -> Finalist:
        """Trained again just as the search did."""
        return [
            self._train(f"{name} fold {number}", training, fold.train, None, self.epochs)
            for number, fold in enumerate(self.folds.folds)
        ]

    def error(self, team: Sequence[Sequence[Trained]]) -> float:
        """On the folds' validation rows."""
        by_fold = zip(zip(*team, strict=True), self.folds.folds, strict=True)
        return self.folds.error([(together(own), fold.validation) for own, fold in by_fold])

    def refitted(self, finalist: Finalist, spans: Sequence[range]) -> list[Trained]:
        """After training on each span in turn, starting from its best fold."""
        folds = self.folds
        stages = [
            min(finalist, key=lambda t: folds.error([(together([t]), s) for s in folds.searched]))
        ]
        for span in spans:
            last = stages[-1]
            training = last.training.limited_to(span)
            steps = min(self.epochs, max(REFIT_WORK // training.work([span]), FEWEST_REFIT_STEPS))
            start = Progress(last.progress.vector, self.epochs, freedom=last.progress.freedom)
            page = f"{last.name} on {len(span)}"
            stages.append(self._train(page, training, [span], start, self.epochs + int(steps)))
        return stages[1:]

    def backfitted(self, team: Sequence[Trained], spans: Spans, steps: int) -> list[Trained]:
        """Each in turn is trained on what the others leave unexplained."""
        team = list(team)
        for place, own in enumerate(team):
            others = [other.member for other in team if other is not own]
            training, start = own.training.beside(others, spans), own.progress._replace(stalls=0)
            further = self._train(f"{own.name}+", training, spans, start, start.steps + steps)
            team[place] = Trained(further.name, own.training, further.progress)
        return team

    def _train(
        self, page: str, training: Training, spans: Spans, start: Progress | None, until: int
    ) -> Trained:
        """Goes on from the notebook's page if there is one."""
        if saved := self.checkpoints.load(page):
            start = Progress(
                saved["vector"], *(saved[name].item() for name in Progress._fields[1:])
            )
        progress = start = start or training.start(spans)
        for progress in training.steps(spans, start, until):
            self.checkpoints.save(page, {k: np.array(v) for k, v in progress._asdict().items()})
        return Trained(page, training, progress)
