"""The wavelet fitness on one core: evolve's kernel and whole search, beside JAX and PyGAD."""

import time
from functools import partial

import numpy as np

from benchmarks.common import (
    CONFIGS,
    best_seconds,
    print_table,
    steady_rate,
    temporary_run,
    use_one_core,
)

use_one_core()

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import pygad  # noqa: E402

from benchmarks.processor import peak_multiplications  # noqa: E402
from evolve.data.signals import piecewise  # noqa: E402
from evolve.networks.wavelet.paper_trainer import Shape, WaveletTrainer  # noqa: E402

PAPER = CONFIGS / "wavelet-paper.toml"
ETA = 0.001
CASES = [  # modules, units, rows, epochs, population
    (3, 5, 200, 100, 30),
    (3, 5, 200, 100, 256),
    (1, 15, 200, 100, 256),
    (2, 3, 200, 100, 256),
    (5, 8, 200, 100, 256),
    (8, 12, 200, 100, 64),
    (3, 5, 5_000, 100, 64),
    (3, 5, 50_000, 20, 64),
]


def fitness(xp, loop, x, d, a, t):
    """The same training for NumPy and JAX, with the population on the last axis."""

    def softmax(s):
        e = xp.exp(s - s.max(axis=-2, keepdims=True))
        return e / e.sum(axis=-2, keepdims=True)

    def step(weights, pattern):
        (w, v, b), (psi, xn, dn) = weights, pattern
        error, s = dn - (w * psi).sum(axis=1), v * xn + b
        g, h = softmax(s), softmax(s - 0.5 * error * error)
        return w + (ETA * h * error)[:, None] * psi, v + ETA * (h - g) * xn, b + ETA * (h - g)

    z = a * x[:, None, None, None] - t
    basis = z * xp.exp(-0.5 * z * z)
    zero = xp.zeros_like(a)
    w, v, b = loop(step, (zero, zero[:, 0], zero[:, 0]), (basis, x, d))
    y = (softmax(v * x[:, None, None] + b) * (w * basis).sum(axis=2)).sum(axis=1)
    return ((y - d[:, None]) ** 2).mean(axis=0)


def jax_loop(epochs, unroll, step, weights, patterns):
    def epoch(_, weights):
        return jax.lax.scan(lambda w, p: (step(w, p), None), weights, patterns, unroll=unroll)[0]

    return jax.lax.fori_loop(0, epochs, epoch, weights)


def numpy_loop(step, weights, patterns):
    for _ in range(100):
        for pattern in zip(*patterns, strict=True):
            weights = step(weights, pattern)
    return weights


def kernel_rates(modules, units, rows, epochs, population):
    """Ours, and JAX's with whichever unrolling suits it best."""
    rng = np.random.default_rng(0)
    x = rng.permutation(np.linspace(-10, 10, rows)).astype(np.float32)
    d = piecewise(x).astype(np.float32)
    a = 2.0 ** rng.integers(-2, 4, (population, modules, units))
    t = np.round(a * rng.uniform(-10, 10, a.shape))
    shape = Shape(modules, units, targets=1, gate_hidden=0)
    trainer = WaveletTrainer(x, d[:, None], shape, ETA, 1.0, 1.0, np.empty((0, 2)))
    ours = partial(trainer.mean_squared_errors, a, t, epochs)
    arguments = [jnp.asarray(v, jnp.float32) for v in (x, d, *np.moveaxis([a, t], 1, -1))]
    peer_seconds = []
    for unroll in (1, 4):
        peer = jax.jit(partial(fitness, jnp, partial(jax_loop, epochs, unroll)))
        assert np.median(abs(peer(*arguments) / ours()[:, 0] - 1)) < 1e-3
        peer_seconds.append(best_seconds(lambda p=peer: p(*arguments).block_until_ready()))
    return population / best_seconds(ours), population / min(peer_seconds)


def limit(modules, units, rows, epochs, _population):
    """Evaluations/s, if the training's multiplications were all that the processor had to do."""
    weights = 2 * modules * units  # each is used once and moved once
    gate = 9 * modules + 2 + 2 * 4 * modules * (modules > 1)  # with two exponentials of 4 each
    return peak_multiplications() / ((weights + gate) * rows * epochs)


def search_rate(population, generations):
    overrides = {"ga.population": population, "stop.generations": generations}
    with temporary_run(PAPER, overrides=overrides, executor="inline") as result:
        return steady_rate(result.directory)


def pygad_rate(population):
    """With PyGAD's batch fitness, so that NumPy trains the whole population at once."""
    x = np.random.default_rng(0).permutation(np.linspace(-10, 10, 200)).astype(np.float32)
    counted = []

    def batch_fitness(_ga, strings, _indices):
        bits = np.asarray(strings).reshape(-1, 3, 5, 11)
        a = 2.0 ** (np.round(bits[..., :3] @ [4, 2, 1] * 5 / 7) - 2)
        t = np.round(a * (bits[..., 3:] @ 2 ** np.arange(8) * 20 / 255 - 10))
        counted.append(len(bits))
        wavelets = np.ascontiguousarray(np.moveaxis([a, t], 1, -1), np.float32)
        return 1 / np.sqrt(1 + fitness(np, numpy_loop, x, piecewise(x), *wavelets).astype(float))

    ga = pygad.GA(
        num_generations=3,
        sol_per_pop=population,
        num_parents_mating=population,
        num_genes=165,
        gene_space=[0, 1],
        gene_type=int,
        fitness_func=batch_fitness,
        fitness_batch_size=population,
        parent_selection_type="rws",
        mutation_num_genes=1,
        random_seed=0,
    )
    started = time.perf_counter()
    ga.run()
    return sum(counted) / (time.perf_counter() - started)


def main():
    kernels = {case: kernel_rates(*case) for case in CASES}
    print_table(
        "Kernel, evaluations/s",
        ["modules x units", "rows", "epochs", "population", "evolve", "limit", "JAX", "ratio"],
        [
            [f"{case[0]} x {case[1]}", *case[2:], ours, limit(*case), peer, ours / peer]
            for case, (ours, peer) in kernels.items()
        ],
    )
    rows = []
    for population, generations in ((30, 1000), (256, 200)):
        ours = max(search_rate(population, generations) for _ in range(3))
        bare, peer = kernels[3, 5, 200, 100, population][1], pygad_rate(population)
        rows.append([population, ours, bare, ours / bare, peer, ours / peer])
    print_table(
        "Whole inline search, with breeding and checkpoints, evaluations/s",
        ["population", "evolve", "bare JAX kernel", "ratio", "PyGAD with NumPy", "ratio"],
        rows,
    )


if __name__ == "__main__":
    main()
