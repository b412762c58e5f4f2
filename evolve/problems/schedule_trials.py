"""Training under schedules, and judging the result in the data's units."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evolve.arrays import Floats
from evolve.networks.lanes import Patterns
from evolve.networks.mlp_trainer import LANES, MlpTrainer, Starts, Trained
from evolve.networks.schedules import SCHEDULE, make_schedule

PatternPair = tuple[Patterns, Patterns]
Recipe = dict[str, Any]  # `schedule`, and its constants


@dataclass(frozen=True)
class Trials:
    trainer: MlpTrainer
    target_scale: Floats
    validation: PatternPair  # these choose between schedules,
    test: PatternPair  # and these judge the choice

    def train(self, recipes: Sequence[Recipe], starts: Starts, skip: int = 0) -> Iterator[Trained]:
        """In the order recipe, then start. The first `skip` trainings are left out."""
        count = len(starts.weights)
        plans = np.repeat(plans_of(recipes), count)
        chosen = np.tile(np.arange(count), len(recipes))
        for first in range(skip, len(plans), LANES):
            lanes = slice(first, first + LANES)
            yield self.trainer.train(plans[lanes], starts, chosen[lanes])

    def rmse(self, trained: Trained, rows: PatternPair) -> Floats:
        """Infinite where training diverged."""
        errors = trained.mean_squared_errors(*rows)
        rmse = np.sqrt((errors * self.target_scale**2).mean(axis=1))
        return np.where(np.isfinite(rmse), rmse, np.inf)


def plans_of(recipes: Sequence[Recipe]) -> NDArray[Any]:
    return np.array([make_schedule(**recipe) for recipe in recipes], SCHEDULE)
