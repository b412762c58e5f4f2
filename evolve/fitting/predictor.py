"""A model as users hold it, which takes arrays and data frames."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from evolve.arrays import Floats
from evolve.data.table import TableError
from evolve.errors import InputError, as_input_error
from evolve.networks.model import Model, ModelError


@dataclass(frozen=True)
class Request:
    """What to predict."""

    simulate: bool = False
    warmup: int | None = None

    def run(self, model: Model, rows: Floats) -> Floats:
        """For the rows of one record."""
        return (
            model.simulate_table(rows, self.warmup) if self.simulate else model.predict_table(rows)
        )


class Predictor(Model):
    """Predicts targets from inputs, both in the data's own units.

    model = evolve.load_model("runs/pump")
    model.predict([[2400, 30.0, "open"]])
    """

    @classmethod
    def of(cls, model: Model) -> Self:
        return cls(**vars(model))

    def predict(self, X: ArrayLike) -> Floats:
        """One value a row, or a row of values if there are several targets.

        `X` has a column for each of `columns`. A data frame is matched by name, and a model of
        one column also takes a flat array. A missing input or an unknown category gives NaN.
        A model of a series looks one step ahead, and gives NaN for its first `memory` rows.
        """
        return self._answer(X, Request())

    def simulate(self, X: ArrayLike, warmup: int | None = None) -> Floats:
        """Run a model of a series on its own outputs, after echoing the first `warmup` targets."""
        return self._answer(X, Request(simulate=True, warmup=warmup))

    def _answer(self, X: Any, request: Request) -> Floats:
        with as_input_error(TableError, ModelError):
            if hasattr(X, "columns") or self.categories:
                from evolve.fitting.predictions import predict_frame  # pyarrow is slow to import

                frame = X if hasattr(X, "columns") else self._as_rows(X, object)
                outputs = predict_frame(self, frame, request)
            else:
                rows = self._as_rows(X, np.float64)
                for code in self.missing_numbers:
                    rows = np.where(rows == code, np.nan, rows)
                outputs = request.run(self, rows)
        return outputs[:, 0] if len(self.targets.names) == 1 else outputs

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
