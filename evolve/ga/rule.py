"""The user's rule `require`, which no evaluated individual may break."""

from dataclasses import replace

import numpy as np

from evolve.arrays import Flags, Floats
from evolve.errors import InputError
from evolve.ga.method import ProblemSpec

MOST_SAMPLES, SAMPLES_AT_ONCE = 100_000, 50


def is_allowed(spec: ProblemSpec, rows: Floats) -> Flags:
    require, values = spec.require, spec.space.values
    return np.array([not require or bool(require(values(row))) for row in rows], bool)


def with_allowed_start(spec: ProblemSpec, allowed: Floats | None, seed: int) -> ProblemSpec:
    """Refuse a rule that the starts break, or that no individual seems to meet.

    `allowed` is all that meet it, if the space can be listed. Where few do, the method might
    never draw one, so the one that is found here becomes the start.
    """
    space, starts = spec.space, spec.starts
    if starts and len(starts[1]):
        for row in starts[1][~is_allowed(spec, starts[1])]:
            raise InputError(f"problem.start: {space.values(row)} breaks the rule `require`.")
        return spec
    if allowed is not None and not len(allowed):
        raise InputError("problem.require: no individual meets it. Loosen it.")
    rng = np.random.default_rng(seed)
    for attempt in range(MOST_SAMPLES // SAMPLES_AT_ONCE):
        rows = space.decode(rng.random((SAMPLES_AT_ONCE, space.width)))
        found = rows[is_allowed(spec, rows)][:1]
        if attempt and allowed is not None:
            found = rng.choice(allowed, 1)
        if len(found):
            return replace(spec, starts=(space.genotypes_of(found), found)) if attempt else spec
    raise InputError(
        f"problem.require: none of {MOST_SAMPLES:,} random individuals meets it. "
        "Loosen it, narrow the genes' ranges, or give one that does as `start`."
    )
