"""Training the best designs again, and further, with checkpoints that outlast a kill."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from evolve.arrays import Checkpoints
from evolve.fitting.splits import Spans
from evolve.fitting.task import Task
from evolve.fitting.training import DesignTrainer
from evolve.networks.wavelet.ensemble import Ensemble, Member
from evolve.networks.wavelet.gauss_newton import TrainingState

REFIT_WORK, FEWEST_REFIT_STEPS = 3e11, 8  # with many rows, a network converges in fewer steps
FRESH_EPOCHS = 5  # quarters of those that score a design


@dataclass(frozen=True)
class TrainedNetwork:
    checkpoint: str  # saved runs resume from these names, so they must not change
    trainer: DesignTrainer
    state: TrainingState

    @property
    def member(self) -> Member:
        return self.trainer.member(self.state)


Finalist = list[TrainedNetwork]  # one of the best designs, trained on each fold


def size_of(finalist: Finalist) -> int:
    return finalist[0].trainer.design.structure.parameters


def ensemble_of(networks: Sequence[TrainedNetwork]) -> Ensemble:
    return Ensemble(tuple(network.member for network in networks))


@dataclass(frozen=True)
class Refitter:
    task: Task
    epochs: int
    checkpoints: Checkpoints

    def finalist(
        self, name: str, trainer: DesignTrainer, known: Sequence[TrainingState]
    ) -> Finalist:
        """Train a design on each fold just as the search did, unless that is `known` already."""
        if known:
            return [
                TrainedNetwork(f"{name} fold {i}", trainer, state) for i, state in enumerate(known)
            ]
        return [
            self._train(f"{name} fold {number}", trainer, fold.train, None, self.epochs)
            for number, fold in enumerate(self.task.splits.folds)
        ]

    def validation_error(self, finalists: Sequence[Finalist]) -> float:
        """Of these finalists as one ensemble."""
        return self.task.validation_error(list(map(ensemble_of, zip(*finalists, strict=True))))

    def refit(self, finalist: Finalist, spans: Spans) -> list[TrainedNetwork]:
        """Train the best fold's network further on each span in turn, and return it after each."""

        def searched_error(network: TrainedNetwork) -> float:
            return self.task.error([(ensemble_of([network]), s) for s in self.task.splits.searched])

        last, refits = min(finalist, key=searched_error), []
        for span in spans:
            trainer = last.trainer.with_limits(self.task.data.limits(span))
            affordable = max(REFIT_WORK // trainer.design.work([span]), FEWEST_REFIT_STEPS)
            start = TrainingState(last.state.vector, self.epochs, freedom=last.state.freedom)
            until = self.epochs + int(min(self.epochs, affordable))
            last = self._train(f"{last.checkpoint} on {len(span)}", trainer, [span], start, until)
            refits.append(last)
        return refits

    def afresh(self, finalist: Finalist, spans: Spans, seed: int) -> list[TrainedNetwork]:
        """Train the design on each span from a new start, which luck on the folds did not pick."""
        trainer, networks = finalist[0].trainer, []
        trainer = replace(
            trainer, design=trainer.design._replace(seed=[*trainer.design.seed, seed])
        )
        for span in spans:
            name = f"{finalist[0].checkpoint} from {seed} on {len(span)}"
            own = trainer.with_limits(self.task.data.limits(span))
            networks.append(self._train(name, own, [span], None, FRESH_EPOCHS * self.epochs // 4))
        return networks

    def backfit(
        self, networks: Sequence[TrainedNetwork], spans: Spans, steps: int
    ) -> list[TrainedNetwork]:
        """Train each network in turn on what the others leave unexplained."""
        networks = list(networks)
        for place, own in enumerate(networks):
            others = [other.member for other in networks if other is not own]
            name = f"{own.checkpoint}+{steps}"
            trainer, start = (
                own.trainer.on_residuals(own.member, others, spans),
                own.state._replace(stalls=0),
            )
            further = self._train(name, trainer, spans, start, start.steps + steps)
            networks[place] = replace(further, trainer=own.trainer)
        return networks

    def _train(
        self,
        checkpoint: str,
        trainer: DesignTrainer,
        spans: Spans,
        start: TrainingState | None,
        until: int,
    ) -> TrainedNetwork:
        """From the checkpoint if there is one, or else from `start`, or else afresh."""
        if saved := self.checkpoints.load(checkpoint):
            vector, *numbers = (saved[name] for name in TrainingState._fields)
            start = TrainingState(vector, *(number.item() for number in numbers))
        state = start = start or trainer.start(spans)
        for state in trainer.steps(spans, start, until):
            self.checkpoints.save(checkpoint, {k: np.array(v) for k, v in state._asdict().items()})
        return TrainedNetwork(checkpoint, trainer, state)
