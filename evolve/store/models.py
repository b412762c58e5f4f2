"""Finding a run's model."""

from os import PathLike
from pathlib import Path

from evolve.errors import InputError, as_input_error
from evolve.networks.model import Model, ModelError
from evolve.store.files import MODEL_NAME
from evolve.store.status import read_status


def load_model(path: str | PathLike[str]) -> Model:
    """Load the model of a run directory, or a model file. Needs neither Ray nor Numba."""
    path = Path(path)
    if path.is_dir():
        if not (path / MODEL_NAME).exists():
            raise InputError(
                f"{path} has no model: the run is {read_status(path).state}. "
                f"`evolve resume {path} --finish` builds one from the best so far."
            )
        path /= MODEL_NAME
    with as_input_error(ModelError):
        return Model.load(path)
