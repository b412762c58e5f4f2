"""The protocol between the search loop and whatever runs its evaluations."""

from typing import Protocol

from pydantic import Field

from evolve.evaluation import Batch, Evaluated
from evolve.settings import Settings


class EvaluationSettings(Settings):
    retries: int = Field(2, ge=0, le=100)
    """How often an individual is tried again after its process dies."""
    cpus: int = Field(1, ge=1)
    """CPUs, and BLAS threads, for each evaluation."""


class Executor(Protocol):
    def submit(self, batch: Batch) -> None:
        """Queue individuals. Nothing runs before `collect`."""

    def collect(self) -> list[Evaluated]:
        """Work or wait for a moment, and return whatever finished, in any order and grouping."""

    def close(self) -> None:
        """Abandon what is left. May be called twice."""
