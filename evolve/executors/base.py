"""The protocol between the search loop and whatever runs its evaluations."""

from typing import Protocol

from pydantic import ByteSize, Field, field_validator

from evolve.evaluation import Batch, Evaluated
from evolve.settings import Settings


class EvaluationSettings(Settings):
    timeout: float | None = Field(None, gt=0)
    """Seconds after which an evaluation is killed, with its child processes. Implies Ray."""
    retries: int | None = Field(None, ge=0, le=100)
    """How often a failure is tried again. By default twice after a crash, and otherwise never."""
    cpus: int = Field(1, ge=1)
    """CPUs, and BLAS threads, for each evaluation."""
    gpus: float = Field(0, ge=0)
    """GPUs for each evaluation. A fraction shares one."""
    memory: ByteSize | None = None
    """Memory for each evaluation, such as "4GB". One that takes more is killed. Implies Ray."""
    recheck: bool = True
    """Score a few individuals again, to notice an objective that has changed or is random."""

    @field_validator("memory")
    @classmethod
    def _have_a_unit(cls, memory: ByteSize | None) -> ByteSize | None:
        if memory is not None and memory < 10**7:
            raise ValueError('give it with a unit, as in "4GB"')
        return memory

    @property
    def has_limits(self) -> bool:
        return bool(self.timeout or self.memory)

    def retries_after(self, is_crash: bool) -> int:
        return 2 * is_crash if self.retries is None else self.retries


class Executor(Protocol):
    @property
    def workers(self) -> int:
        """How many batches can run at once, as far as is known."""

    def submit(self, batch: Batch) -> None:
        """Queue individuals. Nothing runs before `collect`."""

    def collect(self) -> list[Evaluated]:
        """Work or wait for a moment, and return whatever finished, in any order and grouping."""

    def close(self) -> None:
        """Abandon what is left. May be called twice."""
