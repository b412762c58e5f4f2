"""All of a run's randomness. Each use has its own stream, found by position and not by order."""

from enum import IntEnum
from hashlib import blake2b

import numpy as np


class Stream(IntEnum):
    BREEDING = 0
    DATA = 1
    FIRST_WEIGHTS = 2
    FRESH_STARTS = 3


def generator(seed: int, stream: Stream, *position: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, *position)))


def objective_seed(seed: int, generation: int, position: int) -> int:
    """Below 2^31, which every library and language takes."""
    digest = blake2b(f"{seed} {generation} {position}".encode(), digest_size=4).digest()
    return int.from_bytes(digest) >> 1
