"""A saved model: a network with its scaling and column names, as versioned JSON."""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evolve.networks.mlp import Mlp
from evolve.networks.wavelet import Floats, WaveletNetwork

FORMAT = "evolve-model"
VERSION = 1
NETWORKS = {network.kind: network for network in (WaveletNetwork, Mlp)}
CHUNK_ROWS = 2048  # keeps a prediction's temporaries in the processor's cache


class ModelError(ValueError):
    """A model file cannot be read, or the rows given to a model do not suit it."""


@dataclass(frozen=True)
class Scaling:
    """Maps named columns in the data's units to the network's: (value - offset) / scale."""

    names: tuple[str, ...]
    offset: Floats
    scale: Floats

    @classmethod
    def identity(cls, names: tuple[str, ...]) -> Self:
        return cls(names, np.zeros(len(names)), np.ones(len(names)))

    @classmethod
    def to_range(cls, names: tuple[str, ...], values: Floats, reach: float) -> Self:
        """Each column spans [-reach, reach]."""
        low, high = values.min(axis=0), values.max(axis=0)
        return cls(names, (low + high) / 2, np.where(high > low, (high - low) / (2 * reach), 1))

    @classmethod
    def to_spread(cls, names: tuple[str, ...], values: Floats, deviation: float) -> Self:
        """Each column has mean zero and this standard deviation."""
        varies = np.ptp(values, axis=0) > 0
        return cls(names, values.mean(axis=0), np.where(varies, values.std(axis=0) / deviation, 1))

    def apply(self, values: Floats) -> Floats:
        return (values - self.offset) / self.scale

    def undo(self, values: Floats) -> Floats:
        return values * self.scale + self.offset


@dataclass(frozen=True)
class Model:
    """Predicts targets from inputs, both in the data's own units."""

    inputs: Scaling
    targets: Scaling
    network: WaveletNetwork | Mlp
    input_range: Floats  # the lowest and the highest of each input in the data
    missing: tuple[str, ...] = ()  # what stood for a missing value in the data, if unusual

    def predict(self, X: ArrayLike) -> Floats:
        """One value a row, or a row of values if there are several targets.

        `X` has a column for each of `inputs.names`. A data frame is matched by name, and a model
        of one input also takes a flat array. A row with a missing input gives NaN.
        """
        outputs = self.predict_table(self._as_rows(X))
        return outputs[:, 0] if len(self.targets.names) == 1 else outputs

    def predict_table(self, rows: Floats) -> Floats:
        outputs = np.empty((len(rows), len(self.targets.names)))
        with np.errstate(invalid="ignore", over="ignore"):
            for first in range(0, len(rows), CHUNK_ROWS):
                chunk = slice(first, first + CHUNK_ROWS)
                outputs[chunk] = self.network.predict(self.inputs.apply(rows[chunk]))
        return self.targets.undo(outputs)

    def is_outside(self, rows: Floats) -> NDArray[np.bool_]:
        """Which rows the model must extrapolate to."""
        low, high = self.input_range
        return np.logical_or.reduce((rows < low) | (rows > high), axis=1)

    def _as_rows(self, given: Any) -> Floats:
        names = list(self.inputs.names)
        if hasattr(given, "columns"):
            if absent := [name for name in names if name not in given.columns]:
                raise ModelError(f"The model needs the column {absent[0]!r}, which X lacks.")
            given = given[names]
        rows = np.asarray(given, dtype=np.float64)
        if rows.ndim < 2 and len(names) == 1:
            return rows.reshape(-1, 1)
        if rows.ndim != 2 or rows.shape[1] != len(names):
            raise ModelError(f"The model takes rows of {names}, but X has shape {rows.shape}.")
        return rows

    def to_json(self) -> str:
        document = {
            "format": FORMAT,
            "version": VERSION,
            "inputs": vars(self.inputs),
            "targets": vars(self.targets),
            "input_range": self.input_range,
            "missing": self.missing,
            "network": {"kind": self.network.kind, **vars(self.network)},
        }
        return json.dumps(document, indent=1, allow_nan=False, default=np.ndarray.tolist) + "\n"

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            document = json.loads(path.read_bytes())
            if document["format"] != FORMAT:
                raise ValueError("another format")
            if document["version"] > VERSION:
                raise ModelError(f"{path} was saved by a newer evolve. Upgrade evolve to read it.")
            model = cls(
                _restore(Scaling, document["inputs"]),
                _restore(Scaling, document["targets"]),
                _restore(NETWORKS[document["network"]["kind"]], document["network"]),
                np.array(document["input_range"], dtype=np.float64).reshape(2, -1),
                tuple(document["missing"]),
            )
            if not np.isfinite(model.predict_table(model.input_range)).all():
                raise ValueError("weights that are not numbers")
        except ModelError:
            raise
        except OSError as error:
            raise ModelError(f"Cannot read {path}: {error.strerror}.") from None
        except (ValueError, LookupError, TypeError):
            raise ModelError(
                f"{path} is not an evolve model, or is damaged. Resuming its run rebuilds it."
            ) from None
        return model


def _restore(dataclass_type: Any, saved: dict[str, Any]) -> Any:
    def convert(annotation: object, value: Any) -> Any:
        if annotation == Floats:
            return np.array(value, dtype=np.float64)
        if annotation == tuple[Floats, ...]:
            return tuple(convert(Floats, item) for item in value)
        return tuple(value) if isinstance(value, list) else value

    return dataclass_type(*(convert(f.type, saved[f.name]) for f in fields(dataclass_type)))
