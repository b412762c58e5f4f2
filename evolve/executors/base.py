"""What every executor has: its settings, its protocol, and a backlog of individuals."""

import math
from collections import deque
from typing import Literal, Protocol

from pydantic import ByteSize, Field, field_validator

from evolve.evaluation import Batch, Evaluated
from evolve.settings import Settings

# A longer batch loses more to a kill, and a shorter one pays too much for its round trip.
LONGEST_SECONDS = 0.25
SHORTEST_SECONDS = 0.03
CRASH_RETRIES = 2


class EvaluationSettings(Settings):
    timeout: float | None = Field(None, gt=0)
    """Seconds after which an evaluation is killed, with its child processes."""
    retries: int | None = Field(None, ge=0, le=100)
    """How often a failure is tried again. By default twice after a crash, and otherwise never."""
    cpus: int = Field(1, ge=1)
    """CPUs, and BLAS threads, for each evaluation."""
    gpus: float = Field(0, ge=0)
    """GPUs for each evaluation. A fraction shares one."""
    memory: ByteSize | None = None
    """Memory for each evaluation, such as "4GB". One that takes more is killed."""
    keep: Literal["best", "all", "none"] = "best"
    """Whose files come back to the run. With several objectives, the best are the whole front."""
    recheck: bool = True
    """Score a few individuals again, to notice an objective that has changed or is random."""

    @field_validator("memory")
    @classmethod
    def _have_a_unit(cls, memory: ByteSize | None) -> ByteSize | None:
        if memory is not None and memory < 10**7:
            raise ValueError('give it with a unit, as in "4GB"')
        return memory

    @field_validator("gpus")
    @classmethod
    def _be_whole_above_one(cls, gpus: float) -> float:
        if (gpus > 1 and not gpus.is_integer()) or 0 < gpus < 0.0001:
            raise ValueError("give a whole number, or a share of one GPU such as 0.5")
        return gpus

    @property
    def has_limits(self) -> bool:
        return bool(self.timeout or self.memory)

    def retries_after(self, is_crash: bool) -> int:
        if self.retries is not None:
            return self.retries
        return CRASH_RETRIES if is_crash else 0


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


class Backlog:
    """Individuals that wait for a worker, handed out in batches sized from their measured cost.

    Sizes are counted in vectors: groups of `lanes` individuals, which cost the same as one.
    """

    def __init__(self, lanes: int) -> None:
        self._lanes = lanes
        self._waiting: deque[Batch] = deque()
        self.vector_seconds: float | None = None
        self.generation_vectors = 0

    def __bool__(self) -> bool:
        return bool(self._waiting)

    @property
    def vectors(self) -> int:
        return sum(map(self._vectors, self._waiting))

    def add(self, batch: Batch) -> None:
        if batch.is_recheck:  # the driver is waiting for it
            self._waiting.appendleft(batch)
        else:
            self._waiting.append(batch)
            self.generation_vectors = self._vectors(batch)

    def put_back(self, batch: Batch) -> None:
        self._waiting.appendleft(batch)

    def take(self, workers: int) -> Batch:
        batch = self._waiting.popleft()
        size = self._lanes * self._size(self._vectors(batch), workers)
        if size < len(batch):
            self._waiting.appendleft(batch[size:])
        return batch[:size]

    def learn(self, batch: Batch, evaluated: Evaluated) -> None:
        """Learn from a batch that was taken. Whatever the worker left of it waits again."""
        if len(evaluated.batch) < len(batch):
            self.put_back(batch[len(evaluated.batch) :])
        seconds = max(evaluated.seconds, 1e-9) / self._vectors(evaluated.batch)
        # Believe a higher cost at once, and a lower one gradually.
        self.vector_seconds = max(seconds, (seconds + (self.vector_seconds or 0)) / 2)

    def _size(self, waiting: int, workers: int) -> int:
        if self.vector_seconds is None:
            return 1
        longest = int(LONGEST_SECONDS / self.vector_seconds)
        if workers == 1:
            return max(1, longest)
        # Batches shrink towards the end of a generation, so that the workers finish together.
        tapered = max(waiting // (2 * workers), math.ceil(SHORTEST_SECONDS / self.vector_seconds))
        return max(1, min(longest, tapered, math.ceil(self.generation_vectors / workers)))

    def _vectors(self, batch: Batch) -> int:
        return math.ceil(len(batch) / self._lanes)
