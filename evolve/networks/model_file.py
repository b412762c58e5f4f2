"""A model as versioned JSON. docs/formats.md describes it."""

import hashlib
import json
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from evolve.networks.model import Model, ModelError

FORMAT = "evolve-model"
VERSION = 2

_SCHEMA = TypeAdapter(Model)


def to_json(model: Model) -> str:
    content = _SCHEMA.dump_python(model, by_alias=True, exclude_none=True)
    document = {"format": FORMAT, "version": VERSION, **content}
    document["checksum"] = _checksum(document)
    return json.dumps(document, indent=1, allow_nan=False) + "\n"


def _checksum(document: dict[str, Any]) -> str:
    """Of the content, so that another indentation or line ending does not count as damage."""
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()


def from_json(content: bytes, source: object, digest: str | None = None) -> Model:
    """`digest` is the file's, as its run recorded it. It serves if the file has no checksum."""
    try:
        document = json.loads(content)
        if document["format"] != FORMAT:
            raise ValueError("another format")
        if document["version"] > VERSION:
            raise ModelError(f"{source} was saved by a newer evolve. Upgrade evolve to read it.")
        if checksum := document.pop("checksum", None):
            if checksum != _checksum(document):
                raise ValueError("another checksum")
        elif digest and digest != hashlib.sha256(content).hexdigest():
            raise ValueError("another digest")
        model = _SCHEMA.validate_python(document)
        _try_out(model)
    except ModelError:
        raise
    except (ValueError, LookupError, TypeError, ArithmeticError, RecursionError):
        raise ModelError(
            f"{source} is not an evolve model, or is damaged. Resuming its run rebuilds it."
        ) from None
    return model


def _try_out(model: Model) -> None:
    """Raises if the arrays' shapes do not agree, or if they hold anything but numbers."""
    # A lag before the first row reads the first row, so two rows serve a series too.
    outputs = model.network.predict(np.zeros((2, len(model.columns))))
    scaled_range = model.inputs.apply(model.input_range[:, : len(model.inputs.names)])
    if model.intervals:
        rows, ages = model.input_range, np.zeros(2, np.intp)
        outputs = np.vstack(model.interval_table(rows, model.targets.undo(outputs), ages, 0.5))
    for array in (scaled_range, outputs, model.targets.undo(outputs)):
        if not np.isfinite(array).all():
            raise ValueError("weights that are not numbers")
