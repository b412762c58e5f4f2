"""How many float32 multiplications one core can do in a second, which limits any kernel."""

from functools import cache

from numba import njit

from benchmarks.common import best_seconds
from evolve.networks.compiler import register_floats
from evolve.networks.lanes import allocate, scratch, view

WIDTH, CHAINS, STEPS = register_floats(), 12, 5_000_000  # enough chains to hide the latency


@njit
def multiply_and_add(memory, factor):
    values, chains = view(memory, (CHAINS,), WIDTH), scratch(CHAINS, WIDTH)
    for k in range(CHAINS):
        chains[k] = values[k]
    for _ in range(STEPS):
        for k in range(CHAINS):
            chains[k] = chains[k] * factor + 1.0
    for k in range(CHAINS):
        values[k] = chains[k]


@cache
def peak_multiplications():
    memory = allocate(CHAINS, width=WIDTH)
    return WIDTH * CHAINS * STEPS / best_seconds(lambda: multiply_and_add(memory, 0.5), 0.5)
