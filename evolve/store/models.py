"""Finding a run's model."""

import logging
from os import PathLike
from pathlib import Path

from evolve.errors import InputError, as_input_error
from evolve.networks import model_file
from evolve.networks.model import Model, ModelError
from evolve.store.database import FILE_NAME
from evolve.store.files import MODEL_NAME
from evolve.store.status import read_status

log = logging.getLogger(__name__)


def load_model(path: str | PathLike[str]) -> Model:
    """Load the model of a run directory, or a model file. Needs neither Ray nor Numba."""
    path = Path(path)
    if path.is_dir():
        if not (path / MODEL_NAME).exists():
            raise InputError(
                f"{path} has no model: the run is {read_status(path).state}. "
                f"`evolve resume {path} --finish` builds one from the best so far."
            )
        if (path / FILE_NAME).exists() and not read_status(path).has_product:
            log.warning(
                f"The search has found a better individual since this model was built. "
                f"`evolve resume {path} --finish` builds a model from that one."
            )
        path /= MODEL_NAME
    with as_input_error(ModelError):
        return model_file.load(path)
