"""A model as users hold it, which takes arrays and data frames."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from evolve.arrays import Floats
from evolve.data.table import TableError
from evolve.errors import InputError, as_input_error
from evolve.networks.model import Model, ModelError

MAX_AHEAD = 1_000_000


@dataclass(frozen=True)
class Request:
    """What to predict."""

    simulate: bool = False
    warmup: int | None = None
    interval: float | None = None  # its level
    ahead: int = 0  # rows past the end
    restarts: bool = False  # a series runs free, from the measurements before each horizon

    def check(self, model: Model) -> None:
        if not model.memory and (self.ahead or self.warmup is not None) and not self.simulate:
            raise ModelError("Only a model of a series looks ahead. Fit one with --series.")
        if not 0 <= self.ahead <= MAX_AHEAD:
            raise ModelError(f"A forecast takes from 0 to {MAX_AHEAD:,} rows, not {self.ahead:,}.")
        if self.interval is not None:
            model.intervals_at(self.interval)

    def run(self, model: Model, rows: Floats) -> Floats:
        """For the rows of one record: the predictions, and beside them any lower and upper ends."""
        warmup = model.memory if self.warmup is None else self.warmup
        ages = np.maximum(np.arange(len(rows)) - warmup, 0) * (self.simulate or self.restarts)
        if self.simulate:
            outputs = model.simulate_table(rows, self.warmup)
        elif self.restarts:
            ages %= model.horizon or usual_horizon(bool(model.inputs.names))
            outputs = model.forecast_table(rows, ages)
            outputs[:warmup] = np.nan
        else:
            outputs = model.predict_table(rows)
        if self.interval is None:
            return outputs
        low, high = model.interval_table(rows, outputs, ages, self.interval)
        if self.simulate:  # those rows are measurements
            low[:warmup] = high[:warmup] = outputs[:warmup]
        return np.hstack([outputs, low, high])


def usual_horizon(has_inputs: bool) -> int:
    """Without inputs to follow, a series soon drifts from any forecast."""
    return 1000 if has_inputs else 10


class Predictor(Model):
    """Predicts targets from inputs, both in the data's own units.

        model = evolve.load_model("runs/pump")
        model.predict(pandas.read_csv("configs/pump.csv"))

    `columns` names what it reads, and `memory` is how many earlier rows a series' model reads.
    """

    @classmethod
    def of(cls, model: Model) -> Self:
        return cls(**vars(model))

    def predict(self, X: ArrayLike, *, interval: float | None = None, ahead: int = 0) -> Any:
        """One value a row, or a row of values if there are several targets.

        `X` has a column for each of `columns`. A data frame is matched by name, and a model of
        one column also takes a flat array. A missing input or an unknown category gives NaN.
        A model of a series looks one step ahead, and gives NaN for its first `memory` rows.

        Args:
            interval: A level, such as 0.9. The result is then the predictions, the lower ends and
                the upper ends.
            ahead: For a series, this many further rows are forecast past the end of `X`.
        """
        return self._answer(X, Request(interval=interval, ahead=ahead))

    def simulate(
        self,
        X: ArrayLike,
        warmup: int | None = None,
        *,
        interval: float | None = None,
        ahead: int = 0,
    ) -> Any:
        """Run a model of a series on its own outputs, after echoing the first `warmup` targets."""
        return self._answer(X, Request(True, warmup, interval, ahead))

    def _answer(self, X: Any, request: Request) -> Any:
        with as_input_error(TableError, ModelError):
            request.check(self)
            if hasattr(X, "columns") or self.categories:
                from evolve.fitting.matching import predict_frame  # pyarrow is slow to import

                frame = X if hasattr(X, "columns") else self._as_rows(X, object)
                outputs = predict_frame(self, frame, request)
            else:
                rows = self._as_rows(X, np.float64)
                for code in self.missing_numbers:
                    rows = np.where(rows == code, np.nan, rows)
                if request.ahead:
                    rows = np.pad(rows, [(0, request.ahead), (0, 0)], constant_values=np.nan)
                outputs = request.run(self, rows)
        parts = np.split(outputs, 3 if request.interval else 1, axis=1)
        parts = [part[:, 0] if len(self.targets.names) == 1 else part for part in parts]
        return tuple(parts) if request.interval else parts[0]

    def _as_rows(self, X: Any, dtype: type) -> Any:
        names = list(self.columns)
        try:
            rows: Any = np.asarray(X, dtype)
        except (TypeError, ValueError) as error:
            raise InputError(f"X should hold rows of numbers: {error}.") from None
        rows = rows.reshape(-1, 1) if rows.ndim < 2 and len(names) == 1 else rows
        if rows.ndim != 2 or rows.shape[1] != len(names):
            raise InputError(f"The model takes rows of {names}, but X has shape {rows.shape}.")
        return rows
