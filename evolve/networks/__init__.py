"""Small neural networks: their kernels, trainers and model file."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator

from evolve.arrays import Floats

Patterns = NDArray[np.float32]  # training data, as the kernels take it

# An array in a model. Pydantic writes it to the model file as nested lists, and reads it back.
SavedFloats = Annotated[
    Floats,
    PlainValidator(lambda lists: np.array(lists, dtype=np.float64)),
    PlainSerializer(lambda array: array.tolist()),
]
