"""From the best designs to a model: choose some to average, and train those on more rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from evolve.networks.ensemble import Ensemble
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

    def choose(
        self, finalists: Sequence[Finalist], cap: int, charge: Callable[[float, int], float]
    ) -> list[Finalist]:
        """Add whichever lowers the average's error most, while one fits and is worth its size."""

        def size(team: list[Finalist]) -> int:
            return sum(finalist.training.design.structure.parameters for finalist in team)

        def value(team: list[Finalist]) -> float:
            return charge(self.error(team), size(team)) if size(team) <= cap else np.inf

        chosen, others = [finalists[0]], list(finalists[1:])
        while others:
            values = [value([*chosen, other]) for other in others]
            if min(values) >= value(chosen):
                break
            chosen.append(others.pop(int(np.argmin(values))))
        return chosen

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

    def refitted(self, team: Sequence[Finalist], spans: Sequence[range]) -> list[Ensemble]:
        """The average after training on each span in turn, from each member's best fold."""
        by_member = []
        for finalist in team:
            training, members = finalist.training, []
            progress = min(
                finalist.by_fold,
                key=lambda p: self.folds.error(
                    [(training.alone(p), s) for s in self.folds.searched]
                ),
            )
            more = max(self.epochs, progress.steps // 2)
            for span in spans:
                start = Progress(progress.vector, self.epochs, freedom=progress.freedom)
                page = f"{finalist.name} on {len(span)}"
                progress = self._train(page, training, [span], start, self.epochs + more)
                members.append(training.member(progress))
            by_member.append(members)
        return [Ensemble(members) for members in zip(*by_member, strict=True)]

    def _train(
        self, page: str, training: Training, spans: Spans, start: Progress | None, until: int
    ) -> Progress:
        """Goes on from the notebook's page if there is one."""
        if saved := self.notebook.load(page):
            start = Progress(
                saved["vector"], *(saved[name].item() for name in Progress._fields[1:])
            )
        for progress in training.steps(spans, start or training.start(spans), until):
            self.notebook.save(page, {k: np.array(v) for k, v in progress._asdict().items()})
        return progress
