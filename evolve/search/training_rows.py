"""The rows that a run's model was fitted on, read again."""

from contextlib import suppress

import numpy as np

from evolve.arrays import Floats
from evolve.errors import InputError
from evolve.networks.model import Model
from evolve.problems.learning import DataSettings, load_dataset
from evolve.problems.wavelet.gauss_newton import WaveletSettings
from evolve.search.plan import Request, plan_resume
from evolve.store import open_store
from evolve.store.base import MODEL_FILE


def training_rows(path: str, model: Model) -> Floats | None:
    """As the model takes them, if the run's data are still there, unchanged."""
    with suppress(InputError):
        plan = plan_resume({}, open_store(path.removesuffix(MODEL_FILE) or "."), Request())
        if isinstance(settings := plan.config.problem, DataSettings):
            with_categories = isinstance(settings, WaveletSettings)
            rows = load_dataset(
                settings, plan.config.seed, bool(model.memory), with_categories, is_quiet=True
            )
            if rows.input_names == model.inputs.names:
                return np.hstack(rows.whole) if model.memory else rows.whole.x
    return None
