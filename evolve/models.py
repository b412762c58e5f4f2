"""Loading a model from its run or its file, and saving it in other formats."""

import logging
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Literal

import numpy as np

from evolve.arrays import Floats
from evolve.data.dataset import range_of
from evolve.errors import InputError, RunFailed, as_input_error
from evolve.fitting.predictor import Predictor
from evolve.networks import model_file
from evolve.networks.export.program import Options, column_scaling, output_scaling
from evolve.networks.model import Model, ModelError
from evolve.networks.wavelet.ensemble import fill_gaps
from evolve.settings import as_url
from evolve.store import open_store
from evolve.store.base import MODEL_FILE
from evolve.store.directory import write_whole
from evolve.store.run import StoredRun, continuation

log = logging.getLogger(__name__)

COMPARED_ROWS = 5000  # at a time
EXPORTED_ENDINGS = {"c": (".c", ".h"), "onnx": (".onnx",)}


def load_model(path: str | PathLike[str]) -> Predictor:
    """Load the model of a run directory, or a model file. It never needs Ray."""
    if (url := as_url(path)) or Path(path).is_dir():
        return model_of(StoredRun(open_store(url.removesuffix(f"/{MODEL_FILE}") if url else path)))
    file, run = Path(path), None
    with suppress(InputError):  # a model may well have been copied out of its run
        run = StoredRun(open_store(file.parent)) if file.name == MODEL_FILE else None
    try:
        return _checked(file.read_bytes(), file, run)
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None


def model_of(run: StoredRun) -> Predictor:
    if (content := run.store.read_file(MODEL_FILE)) is None:
        raise InputError(
            f"{run.store.name} has no model: the run is {run.state}. "
            f"`{continuation(run.store)} --finish` builds one from the best so far."
        )
    return _checked(content, f"{run.store.name}/{MODEL_FILE}", run)


def _checked(content: bytes, source: object, run: StoredRun | None) -> Predictor:
    if run and not run.artifacts:
        log.warning(
            "The search has found a better individual since this model was built. "
            f"`{continuation(run.store)} --finish` builds a model from that one."
        )
    digest = run.facts.get("product", {}).get("model") if run else None
    with as_input_error(ModelError):
        return Predictor.of(model_file.from_json(content, source, digest))


def export_model(model: Model, form: Literal["c", "onnx"], out: Path, options: Options) -> None:
    endings = EXPORTED_ENDINGS[form]
    if out.is_dir() or (out.exists() and out.suffix.lower() not in endings):
        raise InputError(f"{out} exists, and is no {endings[0]} file. Choose another --out.")
    sizes = abs(np.hstack([*column_scaling(model), *output_scaling(model, None)]))
    if (
        options.precision == "float32"
        and not ((sizes == 0) | (sizes > 1e-30) & (sizes < 1e30)).all()
    ):
        raise InputError("The data's numbers are too large or too small for float32.")
    if form == "c":
        from evolve.networks.export.c_source import to_c as convert
    else:
        from evolve.networks.export.onnx_graph import to_onnx as convert
    with as_input_error(RunFailed, ModelError):
        write_whole(out, convert(model, options))


def float32_report(model: Model, training_rows: Floats | None) -> str:
    """How far float32 moves the predictions. A series is compared one step ahead."""
    from evolve.networks.export.onnx_graph import run_onnx, to_onnx

    where, rows = "on the training rows", training_rows
    if rows is None:
        where = "on random rows in the fitted range, since the training rows are not at hand"
        low, high = model.input_range
        rows = np.random.default_rng(0).uniform(low, high, (COMPARED_ROWS, len(low)))
        is_category = [name in model.categories for name in model.columns]
        rows[:, is_category] = rows[:, is_category].round()
    graph, blocks = to_onnx(model, Options("model", "float32")), range(0, len(rows), COMPARED_ROWS)
    rows = fill_gaps(rows) if model.memory else rows
    exact = np.vstack([model.predict_table(rows[first:][:COMPARED_ROWS]) for first in blocks])
    rounded = np.vstack([run_onnx(graph, rows[first:][:COMPARED_ROWS]) for first in blocks])
    gaps, spans = np.nanmax(abs(rounded - exact), axis=0), np.ptp(range_of(exact), axis=0)
    listed = [
        f"{gap:.3g} in {name} ({gap / (span or 1):.1e} of its range)"
        for name, gap, span in zip(model.targets.names, gaps, spans, strict=True)
    ]
    return f"The largest difference from float64 is {', '.join(listed)}, {where}."
