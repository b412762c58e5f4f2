"""Elementary functions on lanes."""

from evolve.networks.compiler import inline
from evolve.networks.lanes import LaneArray, Lanes, add_to_exponent, maximum, minimum, splat

LOG2_E = 1.4426950408889634
ROUNDER = 1.5 * 2**23  # adding it to a float32 leaves the nearest integer in the lowest bits
# exp2() stops at 2^-43, so that products of a few results stay clear of denormal numbers.
LOWEST_POWER = -43.0
# The minimax polynomial for 2^f on [-1/2, 1/2] that is exact at 0.
C1, C2, C3, C4 = 0.69312419, 0.24024099, 0.055906426, 0.0095828532


@inline
def exp2(x: Lanes) -> Lanes:
    """2^x for x up to 127, to a relative error of 3e-6."""
    power = maximum(x, LOWEST_POWER)
    whole = power + ROUNDER
    f = power - (whole - ROUNDER)
    return add_to_exponent(1.0 + f * (C1 + f * (C2 + f * (C3 + f * C4))), whole)


@inline
def tanh(x: Lanes) -> Lanes:
    return 2.0 / (1.0 + exp2(minimum(-LOWEST_POWER, -2.0 * LOG2_E * x))) - 1.0


@inline
def dot(start: Lanes, a: LaneArray, b: LaneArray) -> Lanes:
    """start + a . b. A long sum is made in four parts, which the processor works on together."""
    whole = len(a) // 4 * 4 if len(a) >= 8 else 0
    if whole:
        second, third, fourth = splat(-0.0), splat(-0.0), splat(-0.0)
        for k in range(0, whole, 4):
            start += a[k] * b[k]
            second += a[k + 1] * b[k + 1]
            third += a[k + 2] * b[k + 2]
            fourth += a[k + 3] * b[k + 3]
        start = (start + second) + (third + fourth)
    for k in range(whole, len(a)):
        start += a[k] * b[k]
    return start


@inline
def exponentiate(logits: LaneArray) -> Lanes:
    """Turn base-2 logits, in place, into multiples of their softmax. Returns their sum."""
    if len(logits) == 1:
        logits[0] = splat(1.0)
        return logits[0]
    top = logits[0]
    for i in range(1, len(logits)):
        top = maximum(top, logits[i])
    for i in range(len(logits)):
        logits[i] = exp2(logits[i] - top)
    total = logits[0]
    for i in range(1, len(logits)):
        total += logits[i]
    return total
