"""Individuals that wait for a worker, handed out in batches sized from their measured cost."""

import math
from collections import deque

from evolve.evaluation import Batch, Evaluated

# A longer batch loses more to a kill, and a shorter one pays too much for its round trip.
LONGEST_SECONDS = 0.25
SHORTEST_SECONDS = 0.03


class Backlog:
    """Sizes are counted in vectors: groups of `lanes` individuals, which cost the same as one."""

    def __init__(self, lanes: int) -> None:
        self._lanes = lanes
        self._waiting: deque[Batch] = deque()
        self.vector_seconds: float | None = None
        self.generation_vectors = 0

    def __bool__(self) -> bool:
        return bool(self._waiting)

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

    def settle(self, batch: Batch, evaluated: Evaluated) -> None:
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
