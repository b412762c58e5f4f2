"""The search space of learning-rate schedules."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evolve.arrays import Floats
from evolve.errors import InputError
from evolve.ga.dependent_genes import AtLeast, When
from evolve.ga.genes import Choice, Float, Gene, Int
from evolve.ga.space import Space
from evolve.networks.schedules import CONSTANTS
from evolve.problems.learning import override_genes

# Each constant's usual range, and what the schedules require of it.
RANGES: dict[str, tuple[Float | Int, Callable[[float], bool], str]] = {
    "beta": (Float(0.7, 0.999), lambda value: 0 < value < 1, "between 0 and 1"),
    "P": (Int(1, 64), lambda value: value >= 1, "at least 1"),
    "Q": (Int(1, 128), lambda value: value >= 1, "at least 1"),
    "K": (Float(1e-3, 10, log=True), lambda value: value > 0, "above 0"),
    "rate": (Float(1e-4, 1, log=True), lambda value: value > 0, "above 0"),
    "memory": (Float(0, 1), lambda value: 0 <= value <= 1, "from 0 to 1"),
    "grow": (Float(1, 1.2), lambda value: value >= 1, "at least 1"),
    "shrink": (Float(0.5, 1), lambda value: 0 < value <= 1, "above 0, and at most 1"),
    "warmup": (Float(0, 0.8), lambda value: 0 <= value < 1, "at least 0, and below 1"),
    "hold": (Float(0, 0.95), lambda value: 0 <= value < 1, "at least 0, and below 1"),
    "momentum": (Float(0, 0), lambda value: 0 <= value < 1, "at least 0, and below 1"),
}


def schedule_space(given: Mapping[str, Gene]) -> Space:
    """The gene `schedule`, the constants of its options, and `momentum`."""
    choice = given.get("schedule", Choice(("dynamic",)))
    if not isinstance(choice, Choice) or not set(choice.options) <= CONSTANTS.keys():
        raise InputError(f"genes.schedule: give one of, or a choice among, {', '.join(CONSTANTS)}.")
    uses = [CONSTANTS[str(option)] for option in choice.options]
    names = [name for name in RANGES if name == "momentum" or any(name in used for used in uses)]
    wanted = override_genes({"schedule": choice} | {name: RANGES[name][0] for name in names}, given)
    ranges = {name: _checked(name, wanted[name]) for name in names}

    genes: dict[str, Gene] = {"schedule": choice, **ranges}
    for name in {"beta", "momentum"} & ranges.keys():
        genes[name] = NearOne(ranges[name])
    p, q = ranges.get("P"), ranges.get("Q")
    if isinstance(p, Int) and isinstance(q, Int):
        if p.low > q.high:
            raise InputError(f"genes.Q: must reach P, which is at least {p.low}.")
        genes["P"], genes["Q"] = replace(p, high=min(p.high, q.high)), AtLeast("P", q)
    for name in ranges.keys() - {"momentum"}:
        users = tuple(index for index, used in enumerate(uses) if name in used)
        if len(users) < len(uses):
            genes[name] = When("schedule", users, genes[name])
    return Space(genes)


@dataclass(frozen=True)
class NearOne(Gene):
    """A number that acts through its distance below 1. Each decade of that gets its share."""

    range: Float | Int

    @property
    def count(self) -> float:
        return self.range.count

    @property
    def bits(self) -> int:
        return self.range.bits

    def decode(self, unit: Floats, earlier: Mapping[str, Floats]) -> Floats:
        low, high = self.range.low, self.range.high
        return np.clip(1 - (1 - low) ** (1 - unit) * (1 - high) ** unit, low, high)

    def describe(self) -> dict[str, Any]:
        return {"type": "float"}


def _checked(name: str, gene: Gene) -> Float | Int:
    usual, is_allowed, allowed = RANGES[name]
    if not isinstance(gene, Int | type(usual)):
        wanted = "an integer" if isinstance(usual, Int) else "a number"
        raise InputError(f"genes.{name}: give {wanted}, or a range of them.")
    if not (is_allowed(gene.low) and is_allowed(gene.high)):
        raise InputError(f"genes.{name}: must be {allowed}.")
    return gene
