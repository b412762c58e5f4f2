"""Training under schedules, and comparing the winner with tuned rivals on fresh starts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from evolve.arrays import Checkpoints, Floats
from evolve.figures import Panel, Series, TextTable, series
from evolve.networks import Patterns
from evolve.networks.lanes import LANES
from evolve.networks.mlp.network import Mlp
from evolve.networks.mlp.schedules import make_schedules
from evolve.networks.mlp.trainer import MlpTrainer, Starts, TrainedMlps

PatternPair = tuple[Patterns, Patterns]
ScheduleValues = dict[str, Any]  # the name under the key `schedule`, and its constants

WINNER = "winner"
PUBLISHED: ScheduleValues = {"schedule": "dynamic", "beta": 0.995, "P": 15, "Q": 20, "K": 0.01}
LABELS = {
    WINNER: "winner",
    "published": "published constants",
    "hsin": "after Hsin et al., tuned",
    "fixed": "fixed rate, tuned",
    "momentum": "fixed rate and momentum, tuned",
}
RATES = np.geomspace(1e-4, 1, 12)
GRID_STARTS, FINALISTS = 4, 4
REFINEMENTS = (0.55, 0.75, 1.33, 1.8), (0.87, 1.15)  # factors on the best rate so far
SECOND_CONSTANTS = {  # by rival: its schedule, and the constant that is tuned besides the rate
    "fixed": ("fixed", "momentum", (0.0,)),
    "hsin": ("hsin", "memory", (0.0, 0.4, 0.8)),
    "momentum": ("fixed", "momentum", (0.3, 0.6, 0.9, 0.97, 0.99, 0.997, 0.999)),
}


@dataclass(frozen=True)
class Experiment:
    """One network and one dataset, on which any schedules can be tried."""

    trainer: MlpTrainer
    target_scale: Floats
    validation: PatternPair  # the rows on which a schedule is chosen
    test: PatternPair  # the rows on which the choice is judged

    def train(
        self, schedules: Sequence[ScheduleValues], starts: Starts, skip: int = 0
    ) -> Iterator[TrainedMlps]:
        """Train each schedule from each start, in that order, but for the first `skip` pairs."""
        count = len(starts.weights)
        lane_schedules = np.repeat(make_schedules(schedules), count)
        chosen = np.tile(np.arange(count), len(schedules))
        for first in range(skip, len(lane_schedules), LANES):
            lanes = slice(first, first + LANES)
            yield self.trainer.train(lane_schedules[lanes], starts, chosen[lanes])

    def rmse(self, trained: TrainedMlps, rows: PatternPair) -> Floats:
        """Infinite where training diverged."""
        errors = trained.mean_squared_errors(*rows)
        rmse = np.sqrt((errors * self.target_scale**2).mean(axis=1))
        return np.where(np.isfinite(rmse), rmse, np.inf)


@dataclass(frozen=True)
class Comparison:
    schedules: dict[str, ScheduleValues]
    errors: dict[str, Floats]  # on the test rows, by fresh start
    traces: dict[str, Floats]  # of the first fresh start, by epoch: its error and its rate
    networks: dict[str, Mlp]  # from the first fresh start
    best_network: Mlp  # the winner's, from the start with the lowest validation error

    def metrics(self) -> dict[str, float]:
        medians = {name: float(np.median(errors)) for name, errors in self.errors.items()}
        named = {"rmse" if name == WINNER else f"{name}_rmse": m for name, m in medians.items()}
        return {name: median for name, median in named.items() if np.isfinite(median)}

    def table(self) -> TextTable:
        rows = [[f"RMSE, {len(self.errors[WINNER])} fresh starts", "median", "quartiles", "with"]]
        for name, errors in self.errors.items():
            low, high = np.quantile(errors, [0.25, 0.75], method="inverted_cdf")
            constants = [
                f"{key}={value:.4g}" if key != "schedule" else value
                for key, value in self.schedules[name].items()
                if value
            ]
            if diverged := np.count_nonzero(np.isinf(errors)):
                constants.append(f"({diverged} diverged)")
            spread = f"{low:.3g} to {high:.3g}"
            rows.append([LABELS[name], f"{np.median(errors):.3g}", spread, " ".join(constants)])
        return rows

    def epoch_panel(self, column: int, title: str, y_label: str) -> Panel:
        lines: list[Series] = [
            series(LABELS[name], "line", np.arange(1, len(trace) + 1), trace[:, column])
            for name, trace in self.traces.items()
        ]
        return Panel(title=title, x_label="epoch", y_label=y_label, series=lines, log_y=True)


def compare(
    winner: ScheduleValues,
    experiment: Experiment,
    shared: Starts,
    fresh: Starts,
    checkpoints: Checkpoints,
) -> Comparison:
    """The rivals are tuned on the `shared` starts, which include those that chose the winner."""

    def errors(checkpoint: str, schedules: Sequence[ScheduleValues], starts: Starts) -> Floats:
        """By schedule and start: the validation RMSE, and the test RMSE."""
        done = (checkpoints.load(checkpoint) or {}).get("errors", np.empty((0, 2)))
        for trained in experiment.train(schedules, starts, skip=len(done)):
            both = [
                experiment.rmse(trained, rows) for rows in (experiment.validation, experiment.test)
            ]
            done = np.concatenate([done, np.transpose(both)])
            checkpoints.save(checkpoint, {"errors": done, "steps": np.array(len(done))})
        return done.reshape(len(schedules), -1, 2)

    def tuned(name: str) -> ScheduleValues:
        """Try a grid on a few starts, and then the best points and finer rates on all starts."""
        schedule, constant, values = SECOND_CONSTANTS[name]
        grid = [{"schedule": schedule, "rate": r, constant: v} for r, v in product(RATES, values)]
        few = Starts(*(array[:GRID_STARTS] for array in shared))
        rough = np.median(errors(f"{name} grid", grid, few)[..., 0], axis=1)
        finalists = [grid[i] for i in np.argsort(rough, kind="stable")[:FINALISTS]]
        best, lowest = finalists[0], np.inf
        for step, factors in enumerate((*REFINEMENTS, ())):
            scores = np.median(errors(f"{name} {step}", finalists, shared)[..., 0], axis=1)
            if scores.min() < lowest:
                best, lowest = finalists[scores.argmin()], scores.min()
            finalists = [best | {"rate": best["rate"] * factor} for factor in factors]
        return best

    rivals = ["hsin", "fixed", "momentum"] if experiment.trainer.has_momentum else ["hsin", "fixed"]
    schedules = {WINNER: winner, "published": PUBLISHED, **{name: tuned(name) for name in rivals}}
    results = errors("fresh", list(schedules.values()), fresh)
    # Each is trained again from the first start for the pictures, and the winner from its best.
    chosen = np.array([0] * len(schedules) + [results[0, :, 0].argmin()])
    shown = experiment.trainer.train(
        make_schedules([*schedules.values(), winner]), fresh, chosen, trace=True
    )
    places: Mapping[str, int] = {name: place for place, name in enumerate(schedules)}
    return Comparison(
        schedules,
        {name: results[place, :, 1] for name, place in places.items()},
        {name: shown.trace[..., place].astype(np.float64) for name, place in places.items()},
        {name: shown.network(place) for name, place in places.items()},
        shown.network(len(schedules)),
    )
