"""A model as versioned JSON. docs/formats.md describes it."""

import hashlib
import json
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin

import numpy as np

from evolve.arrays import Floats
from evolve.networks.model import Model, ModelError

FORMAT = "evolve-model"
VERSION = 1


def to_json(model: Model) -> str:
    document = {"format": FORMAT, "version": VERSION, **vars(model)}
    document = json.loads(json.dumps(document, allow_nan=False, default=_plain))
    return json.dumps(document | {"checksum": _checksum(document)}, indent=1) + "\n"


def _checksum(document: dict[str, Any]) -> str:
    """Of the content, so that another indentation or line ending does not count as damage."""
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()


def load(path: Path, digest: str | None = None) -> Model:
    """`digest` is the file's, as its run recorded it. It serves if the file has no checksum."""
    try:
        content = path.read_bytes()
        document = json.loads(content)
        if document["format"] != FORMAT:
            raise ValueError("another format")
        if document["version"] > VERSION:
            raise ModelError(f"{path} was saved by a newer evolve. Upgrade evolve to read it.")
        if checksum := document.pop("checksum", None):
            if checksum != _checksum(document):
                raise ValueError("another checksum")
        elif digest and digest != hashlib.sha256(content).hexdigest():
            raise ValueError("another digest")
        model: Model = _restored(Model, document)
        # With no rows before them, a series' lags read these rows too, so any network can be tried.
        outputs = model.network.predict(np.zeros((2, len(model.columns))))
        numbers = *model.inputs.apply(model.input_range[:, : len(model.inputs.names)]), outputs
        if not np.isfinite(np.concatenate([*numbers, model.targets.undo(outputs)], None)).all():
            raise ValueError("weights that are not numbers")
    except ModelError:
        raise
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError, ArithmeticError, RecursionError):
        raise ModelError(
            f"{path} is not an evolve model, or is damaged. Resuming its run rebuilds it."
        ) from None
    return model


def _plain(part: Any) -> Any:
    if isinstance(part, np.ndarray):
        return part.tolist()
    values = {field.name: getattr(part, field.name) for field in fields(part)}
    kind = {"kind": part.kind} if hasattr(part, "kind") else {}
    return kind | {name: value for name, value in values.items() if value is not None}


def _restored(annotation: Any, saved: Any) -> Any:
    options = get_args(annotation)
    if annotation == Floats:
        return np.array(saved, dtype=np.float64)
    if isinstance(annotation, UnionType):
        kinds = {option.kind: option for option in options if hasattr(option, "kind")}
        return _restored(kinds[saved["kind"]] if kinds else options[0], saved)
    if get_origin(annotation) is tuple:
        return tuple(_restored(options[0], item) for item in saved)
    if isinstance(annotation, type) and is_dataclass(annotation):
        given = [field for field in fields(annotation) if field.name in saved]
        return annotation(**{f.name: _restored(f.type, saved[f.name]) for f in given})
    return saved
