"""Which individual is better: by one objective, or by several after Deb et al.'s NSGA-II."""

from typing import NamedTuple

import numpy as np

from evolve.arrays import Flags, Floats, Indices


class Scores(NamedTuple):
    """Lower is better. A failed individual has infinite costs and an infinite violation."""

    costs: Floats  # individuals, objectives
    violations: Floats
    constraints: Floats | None = None  # individuals, constraints; where they are known
    stopped: int = 0  # how many of the costs are estimates, for individuals that were stopped early

    def take(self, indices: Indices | slice) -> "Scores":
        constraints = None if self.constraints is None else self.constraints[indices]
        return Scores(self.costs[indices], self.violations[indices], constraints)


def best_first(scores: Scores) -> Indices:
    """Indices from best to worst: by violation, then by cost. Ties keep their order."""
    return np.lexsort((*scores.costs.T[::-1], scores.violations))


def is_no_worse(ours: Scores, theirs: Scores) -> Flags:
    """Pair by pair, on the first objective."""
    is_level = ours.violations == theirs.violations
    return np.where(
        is_level, ours.costs[:, 0] <= theirs.costs[:, 0], ours.violations < theirs.violations
    )


def undominated(costs: Floats) -> Indices:
    """Those that no other dominates. Of equals, the first."""
    import moocore  # slow to import, and most searches have one objective

    return np.flatnonzero(moocore.is_nondominated(costs))


def survivors(scores: Scores, count: int) -> Indices:
    """The best, in order: the feasible by front, and then the rest by violation."""
    import moocore

    feasible = scores.violations == 0
    fronts = np.zeros(len(feasible))
    if feasible.any():
        fronts[feasible] = moocore.pareto_rank(scores.costs[feasible])
    order = np.lexsort((fronts, scores.violations))
    if len(order) <= count or not feasible[order[count]]:
        return order[:count]
    is_split = feasible[order] & (fronts[order] == fronts[order[count]])
    whole, split = order[: is_split.argmax()], order[is_split]
    return np.concatenate([whole, split[most_spread(scores.costs[split], count - len(whole))]])


def most_spread(costs: Floats, count: int) -> Indices:
    """Drop the most crowded a few at a time, since each drop gives its neighbours room."""
    kept = np.arange(len(costs))
    while len(kept) > count:
        dropped = -(-(len(kept) - count) // 8)
        kept = np.sort(kept[np.argsort(_room(costs[kept]), kind="stable")[dropped:]])
    return kept


def _room(costs: Floats) -> Floats:
    """The volume that each point alone dominates, where that is cheap, and else its crowding.

    Crowding alone favours points that lag behind the front, since they are far from the others.
    """
    import moocore

    if costs.shape[1] > 3:
        return crowding(costs)
    spans = np.ptp(costs, axis=0)
    scaled = (costs - costs.min(axis=0)) / np.where(spans > 0, spans, 1)
    return moocore.hv_contributions(scaled, ref=np.full(len(spans), 1.5))


def crowding(costs: Floats) -> Floats:
    """The sides of the box between each point's neighbours, added up. The ends get infinity."""
    distances = np.zeros(len(costs))
    for column in costs.T:
        order = np.argsort(column, kind="stable")
        ordered = column[order]
        distances[order[1:-1]] += (ordered[2:] - ordered[:-2]) / (ordered[-1] - ordered[0] or 1)
        distances[order[[0, -1]]] = np.inf
    return distances
