"""Loading a model from its run or its file, and saving it in other formats."""

import logging
from os import PathLike
from pathlib import Path
from typing import Literal

from evolve.errors import InputError, RunFailed, as_input_error
from evolve.fitting.predictor import Predictor
from evolve.networks import model_file
from evolve.networks.model import ModelError
from evolve.store import open_store
from evolve.store.base import MODEL_FILE
from evolve.store.directory import write_whole
from evolve.store.run import StoredRun

log = logging.getLogger(__name__)

EXPORTED_ENDINGS = {"c": (".c", ".h"), "onnx": (".onnx",)}


def load_model(path: str | PathLike[str]) -> Predictor:
    """Load the model of a run directory, or a model file. It never needs Ray."""
    path = Path(path)
    file = path / MODEL_FILE if path.is_dir() else path
    store, digest = open_store(file.parent), None
    if path.is_dir() and not file.exists():
        raise InputError(
            f"{path} has no model: the run is {StoredRun(store).state}. "
            f"`evolve resume {path} --finish` builds one from the best so far."
        )
    if file.name == MODEL_FILE and store.exists():
        try:
            run = StoredRun(store)
        except InputError:
            if path.is_dir():
                raise
        else:
            digest = run.facts.get("product", {}).get("model")
            if not run.artifacts:
                log.warning(
                    f"The search has found a better individual since this model was built. "
                    f"`evolve resume {file.parent} --finish` builds a model from that one."
                )
    try:
        content = file.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None
    with as_input_error(ModelError):
        return Predictor.of(model_file.from_json(content, file, digest))


def export_model(path: Path, form: Literal["c", "onnx"], out: Path) -> None:
    model, endings = load_model(path), EXPORTED_ENDINGS[form]
    if out.is_dir() or (out.exists() and out.suffix.lower() not in endings):
        raise InputError(f"{out} exists, and is no {endings[0]} file. Choose another --out.")
    if form == "c":
        from evolve.networks.export.c_source import to_c as convert
    else:
        from evolve.networks.export.onnx_graph import to_onnx as convert
    with as_input_error(RunFailed):
        write_whole(out, convert(model, out.stem))
