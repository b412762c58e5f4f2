"""The ask/tell interface of every method."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from evolve.ga.ranking import Scores

Arrays = Mapping[str, NDArray[Any]]


class MethodSettings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    overlap: int = Field(0, ge=0, le=1000)
    """Generations that may be in flight beyond the current one."""


class Method(Protocol):
    """A method holds only its settings. Its state is plain arrays, empty at first.

    Neither call changes its arguments. Several broods may be asked for before the oldest is told.
    """

    def ask(self, state: Arrays, rng: np.random.Generator) -> Arrays:
        """A brood: its `genotypes`, and whatever else `tell` will want to know of it."""

    def tell(self, state: Arrays, brood: Arrays, scores: Scores) -> Arrays:
        """The state once the brood's scores are known."""
