"""Per-pattern backpropagation on one core: evolve's kernel beside jitted, vmapped JAX."""

from functools import partial

import numpy as np

from benchmarks.common import best_seconds, print_table, use_one_core

use_one_core()

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402

from benchmarks.processor import peak_multiplications  # noqa: E402
from evolve.networks.lanes import LANES  # noqa: E402
from evolve.networks.mlp.schedules import make_schedule  # noqa: E402
from evolve.networks.mlp.trainer import MlpTrainer  # noqa: E402

RATE = 0.01
CASES = [  # inputs, hidden layers, rows, epochs, momentum
    (1, (20, 20), 26, 200, 0),
    (1, (20, 20), 26, 200, 0.5),
    (1, (64, 64), 26, 20, 0),
    (8, (20, 20), 10_000, 1, 0),
    (5, (13,), 1_000, 20, 0),
]


def jax_train(x, d, epochs, momentum, layers):
    def loss(layers, x, d):
        for w in layers[:-1]:
            x = jax.nn.sigmoid(x @ w[:-1] + w[-1])
        return 0.5 * ((x @ layers[-1] - d) ** 2).sum()

    def step(state, pattern):
        layers, velocities = state
        steps = [-RATE * gradient for gradient in jax.grad(loss)(layers, *pattern)]
        if momentum:
            steps = velocities = [momentum * v + s for v, s in zip(velocities, steps, strict=True)]
        return ([w + s for w, s in zip(layers, steps, strict=True)], velocities), None

    state = layers, [jnp.zeros_like(w) for w in layers] if momentum else []
    return jax.lax.fori_loop(0, epochs, lambda _, s: jax.lax.scan(step, s, (x, d))[0], state)[0]


def rates(inputs, hidden, rows, epochs, momentum):
    """Ours, and JAX's with whichever number of networks suits it best."""
    x = np.random.default_rng(0).random((rows, inputs), np.float32)
    d = np.sin(6 * x.sum(axis=1, keepdims=True))
    trainer = MlpTrainer(x, d, hidden, "sigmoid", has_momentum=bool(momentum))
    starts = trainer.draw_starts([np.random.default_rng(i) for i in range(256)], epochs)
    plans = np.array([make_schedule("fixed", rate=RATE, momentum=momentum)] * LANES)
    ours = partial(trainer.train, plans, starts, np.arange(LANES))
    peer, peer_rates = jax.jit(jax.vmap(partial(jax_train, x, d, epochs, momentum))), []
    for count in (32, 256):
        parts = np.hsplit(starts.weights[:count], trainer.layer_sizes.cumsum()[:-1])
        pairs = zip(parts, trainer.fan_ins, strict=True)
        layers = [jnp.asarray(w.reshape(count, n, -1), jnp.float32) for w, n in pairs]
        np.testing.assert_allclose(peer(layers)[-1][0].T, ours().network(0).output, atol=2e-3)
        seconds = best_seconds(lambda w=layers: jax.block_until_ready(peer(w)), budget=0.5)
        peer_rates.append(count * epochs / seconds)
    return LANES * epochs / best_seconds(ours), max(peer_rates)


def limit(inputs, hidden, rows, _epochs, momentum):
    """Network-epochs/s, if the multiplications were all that the processor had to do."""
    layers = np.multiply([inputs + 1, *np.add(hidden[:-1], 1), hidden[-1]], [*hidden, 1])
    forward_and_update = (3 if momentum else 2) * layers.sum()
    backward, units = layers[1:].sum(), 8 * sum(hidden)  # a unit's exponential, slope and step
    return peak_multiplications() / ((forward_and_update + backward + units) * rows)


def main():
    rows = []
    for case in CASES:
        ours, peer = rates(*case)
        network = "-".join(map(str, (case[0], *case[1], 1)))
        rows.append([network, case[2], case[4], ours, limit(*case), peer, ours / peer])
    header = ["network", "rows", "momentum", "evolve", "limit", "JAX", "ratio"]
    print_table("Network-epochs/s", header, rows)


if __name__ == "__main__":
    main()
