"""What a user is shown of a model: its errors, pictures of its fit, and what it is made of."""

from dataclasses import dataclass
from itertools import groupby
from typing import Self

import numpy as np

from evolve.arrays import Floats
from evolve.data.dataset import Dataset, Samples
from evolve.figures import Figures, Panel, Series, TextTable, series
from evolve.networks.model import Model
from evolve.networks.wavelet.ensemble import Feature, fill_gaps, read_features

MAX_TARGETS_SHOWN = 12
SAMPLE_ROWS = 2000
MOST_EXPERTS_DRAWN, MOST_LISTED = 10, 12
FEWEST_TESTED = 8  # independent rows or groups
LEAST_GAIN = 0.05  # a model that saves less of a baseline's error is no better than it
BASELINES = {
    "mean_rmse": "the mean of the training rows",
    "repeat_rmse": "repeating the past",
    "linear_rmse": "a linear model",
}


def rmse(predicted: Floats, actual: Floats, weights: Floats | None = None) -> float:
    """Over the values that are known. `weights` are those of the rows."""
    squares = (predicted - actual) ** 2
    if weights is not None:
        squares *= weights[:, None] / weights.mean()
    return float(np.sqrt(np.mean(squares, where=~np.isnan(actual))))


def linear_rmse(dataset: Dataset) -> float:
    """The test error of a least-squares plane: the baseline that any model should beat."""
    categories = list(map(dataset.categories.get, dataset.input_names))

    def terms(rows: Samples) -> Floats:
        columns = [
            values[:, None] == np.arange(len(levels)) if levels else values[:, None]
            for values, levels in zip(rows.x.T, categories, strict=True)
        ]
        return np.hstack(columns, dtype=np.float64)

    x, d = terms(dataset.train), dataset.train.d
    x_mean, d_mean = x.mean(axis=0), d.mean(axis=0)
    x_scale = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)
    slopes = np.linalg.lstsq((x - x_mean) / x_scale, d - d_mean, rcond=1e-9)[0]
    return rmse((terms(dataset.test) - x_mean) / x_scale @ slopes + d_mean, dataset.test.d)


@dataclass(frozen=True)
class Assessment:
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

    def notes(self, metrics: dict[str, float]) -> dict[str, str]:
        """How the rows were split, and the simplest baseline that the model fails to beat."""
        notes = {"split": self.dataset.split} if self.dataset.split else {}
        if 0 < (tested := (self.dataset.groups or (0, 0))[1]) < FEWEST_TESTED:
            what = "rows" if tested == len(self.dataset.test.d) else "groups"
            notes["doubt"] = (
                f"The test rests on few {what} ({tested}), so test_rmse may be off by a factor "
                "of two or more."
            )
        for key, baseline in BASELINES.items():
            error, other = metrics.get("test_rmse"), metrics.get(key)
            if error is not None and other is not None and error > (1 - LEAST_GAIN) * other:
                notes["warning"] = (
                    f"The model is no better than {baseline}: on the test rows, its RMSE is "
                    f"{error:.4g} against {other:.4g}."
                )
                break
        return notes

    def figures(self) -> Figures:
        shown = range(len(self.dataset.target_names))[:MAX_TARGETS_SHOWN]
        return {
            "fit": [self._fit_panel(o) for o in shown],
            "residuals": [self._residual_panel(o) for o in shown],
        }

    def _comparisons(self) -> dict[str, float]:
        return {"linear_rmse": linear_rmse(self.dataset), "mean_rmse": self._mean_rmse}

    @property
    def _mean_rmse(self) -> float:
        return rmse(np.nanmean(self.dataset.train.d, axis=0), self.dataset.test.d)

    def _abscissa(self, o: int) -> tuple[str, Floats, Floats]:
        """What to draw the residuals against: its name, and its values in training and test."""
        dataset = self.dataset
        if self._is_curve:
            return dataset.input_names[0], dataset.train.x[:, 0], dataset.test.x[:, 0]
        return f"predicted {dataset.target_names[o]}", self.on_train[:, o], self.on_test[:, o]

    @property
    def _is_curve(self) -> bool:
        return len(self.dataset.input_names) == 1 and not self.dataset.categories

    def _fit_panel(self, o: int) -> Panel:
        """The model's curve through the data, or with several inputs, its accuracy."""
        label, *x = self._abscissa(o)
        train, test = self.dataset.train.d[:, o], self.dataset.test.d[:, o]
        grid = np.linspace(np.concatenate(x).min(), np.concatenate(x).max(), 1000)
        if self._is_curve:
            line = series("model", "line", grid, self.model.predict_table(grid[:, None])[:, o])
        else:
            line = series("perfect", "dashes", grid[[0, -1]], grid[[0, -1]])
        if self.dataset.is_signal:
            return self._panel("Fit", o, label, [series("signal", "dashes", x[1], test), line])
        return self._panel("Fit", o, label, [*_points(x, [train, test]), line])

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
        y_label = self.dataset.target_names[o]
        return Panel(title=title, x_label=x_label, y_label=y_label, series=drawn)


def _points(x: list[Floats], y: list[Floats]) -> list[Series]:
    parts = zip(("training rows", "held-out rows"), x, y, strict=True)
    return [series(label, "points", *values) for label, *values in parts if len(values[0])]


def members_table(model: Model) -> TextTable:
    rows = [["network", "experts x wavelets", "parameters", "share", "link", "reads"]]
    for number, member in enumerate(model.members, 1):
        modules, units, _ = member.network.weights.shape
        size, reads = str(member.network.parameters), _reads(model, member.features)
        share, link = (member.weight or 1) / len(model.members), member.link
        rows.append(
            [
                str(number),
                f"{modules} x {units}",
                size,
                f"{share:.0%}",
                link.kind if link else "none",
                reads,
            ]
        )
    return rows


def expert_panels(model: Model, rows: Floats) -> list[Panel]:
    """The gates of the network with most experts, at `rows` of the model's columns."""
    if len(model.used) > 1 and not model.memory:  # against one input, they would be clouds
        return []
    rows, members = fill_gaps(rows[:SAMPLE_ROWS]), model.members
    x, d = np.hsplit(rows, [len(model.inputs.names)])
    scaled = np.hstack([model.inputs.apply(x), model.targets.apply(d) if model.memory else d])
    traces = [member.network.trace(read_features(member.features, scaled)) for member in members]
    shown = int(np.argmax([len(trace.gates) for trace in traces]))
    features, trace = members[shown].features, traces[shown]
    if len(trace.gates) == 1:  # no network has a gate
        return []
    if model.memory:
        label, along = "row", np.arange(1.0, len(rows) + 1)
    else:
        label, along = model.columns[features[0].column], rows[:, features[0].column]
    order = np.argsort(along)

    def by_expert(title: str, y_label: str, values: Floats) -> Panel:
        drawn = [
            series(f"expert {i}", "line", along[order], y[order])
            for i, y in enumerate(values[:MOST_EXPERTS_DRAWN], 1)
        ]
        if len(members) > 1:
            title += f", network {shown + 1}"
        return Panel(title=title, x_label=label, y_label=y_label, series=drawn, is_detail=True)

    shares = np.concatenate([trace.gates.mean(axis=1) for trace in traces]) / len(members)
    names = [f"{m}.{i + 1}" for m, t in enumerate(traces, 1) for i in range(len(t.gates))]
    share_panel = Panel(
        title="Each expert's share",
        x_label="network.expert",
        y_label="share of the output's weight",
        series=[series("", "bars", np.arange(len(shares)), shares)],
        x_ticks=names,
        is_detail=True,
    )
    link = members[shown].link
    experts = link.undo(trace.experts.mT).mT if link else trace.experts
    parts = trace.gates * (experts[:, 0] * model.targets.scale[0] + model.targets.offset[0])
    return [
        by_expert("Gates", "gate", trace.gates),
        by_expert("Gated outputs", model.targets.names[0], parts),
        share_panel,
    ]


def _reads(model: Model, features: tuple[Feature, ...]) -> str:
    listed = []
    for column, group in groupby(sorted(features, key=lambda f: f.column), lambda f: f.column):
        own = list(group)
        lags = " ".join(map(str, sorted({feature.lag for feature in own})))
        scale = " (compressed)" if own[0].compression else ""
        listed.append(model.columns[column] + (f" (lags {lags})" if model.memory else scale))
    more = f" ... ({len(listed)})" if len(listed) > MOST_LISTED else ""
    return ", ".join(listed[:MOST_LISTED]) + more
