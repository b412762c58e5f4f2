"""For a noisy objective: judge the leaders on repeats, so that a lucky score does not last."""

import numpy as np
from numpy.random import Generator

from evolve.ga.genes import Floats
from evolve.ga.method import Arrays, Method
from evolve.ga.ranking import Scores, best_first

CHAMPION = (
    "champion"  # its position in the last brood, its mean cost and violation, and the evidence
)
LEDGER = "ledger"  # a row for each repeated individual: the columns below, and then its genotype
COUNT, COST, SQUARES, VIOLATION, GENOTYPE = range(5)
REPEATED_SHARE = 0.25
LEDGER_ROWS = 100
DOUBT = 4  # standard errors: of the many that are tried, some will be lucky by two or three


class Resampling:
    """Wraps a method whose state has its population's `genotypes`, `costs` and `violations`.

    Each brood ends with repeats of the leaders, whose costs become the mean of those repeats. The
    score that made one a leader is left out of the mean, since luck is why it was chosen.
    """

    def __init__(self, method: Method) -> None:
        self._method = method

    def ask(self, state: Arrays, rng: Generator) -> Arrays:
        brood = self._method.ask(_inner(state), rng)
        repeats = brood["genotypes"][:0]
        if state:
            ranking = best_first(Scores(state["costs"], state["violations"]))
            count = max(2, round(REPEATED_SHARE * len(ranking)))
            leaders = state["genotypes"][ranking[:count]]
            repeats = np.unique(np.vstack([state[LEDGER][:1, GENOTYPE:], leaders]), axis=0)
        genotypes = np.vstack([brood["genotypes"], repeats])
        return {**brood, "genotypes": genotypes, "children": np.array(len(brood["genotypes"]))}

    def tell(self, state: Arrays, brood: Arrays, scores: Scores) -> Arrays:
        children, genotypes = int(brood["children"]), brood["genotypes"]
        inner = dict(_inner(state))
        ledger = {row[GENOTYPE:].tobytes(): row.copy() for row in state.get(LEDGER, ())}
        repeated = {}
        for position in range(children, len(genotypes)):
            genotype, cost = genotypes[position], scores.costs[position, 0]
            if np.isfinite(cost):
                row = ledger.setdefault(genotype.tobytes(), np.append(np.zeros(GENOTYPE), genotype))
                _add(row, cost, scores.violations[position])
                repeated[position] = row
                is_member = (inner["genotypes"] == genotype).all(axis=1)
                inner["costs"] = np.where(is_member[:, None], row[COST], inner["costs"])
                inner["violations"] = np.where(is_member, row[VIOLATION], inner["violations"])
        own_brood = {**brood, "genotypes": genotypes[:children]}
        told = self._method.tell(inner, own_brood, Scores(*(part[:children] for part in scores)))

        rows = np.reshape(list(ledger.values()), (-1, GENOTYPE + genotypes.shape[1]))
        variance = rows[:, SQUARES].sum() / max(1, (rows[:, COUNT] - 1).sum())

        def doubted(row: Floats) -> tuple[float, float]:
            """Standard errors are added, so a champion needs evidence."""
            return row[VIOLATION], row[COST] + DOUBT * np.sqrt(variance / row[COUNT])

        told = {**told, LEDGER: np.reshape(sorted(rows, key=doubted), rows.shape)[:LEDGER_ROWS]}
        if repeated:
            position = min(repeated, key=lambda position: doubted(repeated[position]))
            cost, violation, count = repeated[position][[COST, VIOLATION, COUNT]]
            error = np.sqrt(variance / count)
            return {**told, CHAMPION: np.array([position, cost, violation, count, error])}
        return {**told, CHAMPION: np.full(5, -1.0)} if CHAMPION in state else told


def _inner(state: Arrays) -> Arrays:
    return {name: array for name, array in state.items() if name not in (LEDGER, CHAMPION)}


def _add(row: Floats, cost: float, violation: float) -> None:
    """Welford's update of the means, and of the sum of squared deviations."""
    row[COUNT] += 1
    deviation = cost - row[COST]
    row[COST] += deviation / row[COUNT]
    row[SQUARES] += deviation * (cost - row[COST])
    row[VIOLATION] += (violation - row[VIOLATION]) / row[COUNT]
