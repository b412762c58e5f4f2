"""How well a trained model fits its data, in figures and in pictures."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from evolve.arrays import Floats
from evolve.data.dataset import Dataset, linear_rmse, rmse
from evolve.figures import Figures, Panel, Series, series
from evolve.networks.model import Model

MAX_TARGETS_SHOWN = 12


@dataclass(frozen=True)
class Fit:
    """The predictions of a model that has not seen the test rows."""

    model: Model
    dataset: Dataset
    on_train: Floats
    on_test: Floats

    @classmethod
    def of(cls, model: Model, dataset: Dataset) -> Self:
        predictions = (model.predict_table(rows.x) for rows in (dataset.train, dataset.test))
        return cls(model, dataset, *predictions)

    def metrics(self) -> dict[str, float]:
        dataset, metrics = self.dataset, {}
        if len(test := dataset.test.d):
            metrics["test_rmse"] = rmse(self.on_test, test)
            for o, name in enumerate(dataset.target_names if test.shape[1] > 1 else ()):
                metrics[f"test_rmse[{name}]"] = rmse(self.on_test[:, o], test[:, o])
            metrics |= self._comparisons()
        metrics["train_rmse"] = rmse(self.on_train, dataset.train.d)
        return metrics | {"parameters": self.model.network.parameters}

    def figures(self, is_signal: bool = False) -> Figures:
        shown = range(len(self.dataset.target_names))[:MAX_TARGETS_SHOWN]
        return {
            "fit": [self._fit_panel(o, is_signal) for o in shown],
            "residuals": [self._residual_panel(o) for o in shown],
        }

    def _comparisons(self) -> dict[str, float]:
        return {"linear_rmse": linear_rmse(self.dataset)}

    def _abscissa(self, o: int) -> tuple[str, Floats, Floats]:
        """What to draw the residuals against: its name, and its values in training and test."""
        dataset = self.dataset
        if self._is_curve:
            return dataset.input_names[0], dataset.train.x[:, 0], dataset.test.x[:, 0]
        return f"predicted {dataset.target_names[o]}", self.on_train[:, o], self.on_test[:, o]

    @property
    def _is_curve(self) -> bool:
        return len(self.dataset.input_names) == 1 and not self.dataset.categories

    def _fit_panel(self, o: int, is_signal: bool) -> Panel:
        """The model's curve through the data, or with several inputs, its accuracy."""
        label, *x = self._abscissa(o)
        train, test = self.dataset.train.d[:, o], self.dataset.test.d[:, o]
        grid = np.linspace(np.concatenate(x).min(), np.concatenate(x).max(), 1000)
        if self._is_curve:
            line = series("model", "line", grid, self.model.predict_table(grid[:, None])[:, o])
        else:
            line = series("perfect", "dashes", grid[[0, -1]], grid[[0, -1]])
        data = [series("signal", "dashes", x[1], test)] if is_signal else _points(x, [train, test])
        return self._panel("Fit", o, label, [*data, line])

    def _residual_panel(self, o: int) -> Panel:
        label, *x = self._abscissa(o)
        errors = self.dataset.train.d - self.on_train, self.dataset.test.d - self.on_test
        return Panel(
            title="Residuals",
            x_label=label,
            y_label=f"{self.dataset.target_names[o]} less its prediction",
            series=_points(x, [part[:, o] for part in errors]),
            is_detail=True,
        )

    def _panel(self, title: str, o: int, x_label: str, drawn: list[Series]) -> Panel:
        if len(test := self.dataset.test.d):
            title += f": test RMSE {rmse(self.on_test[:, o], test[:, o]):.4g}"
        return Panel(
            title=title, x_label=x_label, y_label=self.dataset.target_names[o], series=drawn
        )


def _points(x: list[Floats], y: list[Floats]) -> list[Series]:
    parts = zip(("training rows", "held-out rows"), x, y, strict=True)
    return [series(label, "points", *values) for label, *values in parts if len(values[0])]
