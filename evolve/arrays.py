"""The array types that every package uses, and a place to keep named arrays through a kill."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]
Arrays = Mapping[str, NDArray[Any]]


class Checkpoints(Protocol):
    """Where a long final training saves its progress, so that a kill does not undo it."""

    def load(self, name: str) -> Arrays | None: ...

    def save(self, name: str, arrays: Arrays) -> None: ...
