"""For a noisy objective: judge the leaders on repeats, so that a lucky score does not last."""

import numpy as np
from numpy.random import Generator

from evolve.arrays import Arrays, Floats
from evolve.ga.method import Method
from evolve.ga.ranking import Scores, best_first

# Its position in the last brood, its mean cost and violation, and the evidence.
CHAMPION = "champion"
LEDGER = "ledger"  # a row for each repeated individual: the columns below, and then its genotype
COUNT, COST, SQUARES, VIOLATION, GENOTYPE = range(5)
MOMENTS = "constraint_moments"  # for each row of the ledger and each constraint: mean and squares
REPEATED_SHARE = 0.25
LEDGER_ROWS = 100
DOUBT = 4  # standard errors: of the many that are tried, some will be lucky by two or three
CONSTRAINT_DOUBT = 1.645  # standard errors by which a noisy constraint must be met: 95%, one-sided
LEAST_REPEATS = 5  # before a mean can end the search, or vouch for a noisy constraint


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

    def tell(
        self, state: Arrays, brood: Arrays, scores: Scores, constraints: Floats | None = None
    ) -> Arrays:
        children, genotypes = int(brood["children"]), brood["genotypes"]
        constraints = np.empty((len(genotypes), 0)) if constraints is None else constraints
        inner, earlier = dict(_inner(state)), state.get(LEDGER, ())
        saved = state.get(MOMENTS, np.zeros((len(earlier), 2, 0)))
        width = max(constraints.shape[1], saved.shape[2])
        constraints = np.pad(constraints, [(0, 0), (0, width - constraints.shape[1])])
        saved = np.pad(saved, [(0, 0), (0, 0), (0, width - saved.shape[2])])
        ledger = {row[GENOTYPE:].tobytes(): row.copy() for row in earlier}
        moments = dict(zip(ledger, saved, strict=True))
        repeated = {}
        for position in range(children, len(genotypes)):
            key, cost = genotypes[position].tobytes(), scores.costs[position, 0]
            if np.isfinite(cost):
                row = ledger.setdefault(key, np.append(np.zeros(GENOTYPE), genotypes[position]))
                row[COUNT] += 1
                _add(row[COST:VIOLATION, None], np.array([cost]), row[COUNT])
                _add(
                    moments.setdefault(key, np.zeros((2, width))), constraints[position], row[COUNT]
                )
                repeated[position] = row

        rows = np.reshape(list(ledger.values()), (-1, GENOTYPE + genotypes.shape[1]))
        freedom = max(1, (rows[:, COUNT] - 1).sum())
        variance = rows[:, SQUARES].sum() / freedom
        spreads = np.sqrt(sum((own[1] for own in moments.values()), np.zeros(width)) / freedom)
        for key, row in ledger.items():
            row[VIOLATION] = _doubted_violation(moments[key][0], spreads / np.sqrt(row[COUNT]))
        for position, row in repeated.items():
            is_member = (inner["genotypes"] == genotypes[position]).all(axis=1)
            inner["costs"] = np.where(is_member[:, None], row[COST], inner["costs"])
            inner["violations"] = np.where(is_member, row[VIOLATION], inner["violations"])
        violations = np.maximum(scores.violations, _doubted_violation(constraints, spreads))
        own_scores = Scores(scores.costs[:children], violations[:children])
        told = self._method.tell(inner, {**brood, "genotypes": genotypes[:children]}, own_scores)

        def doubted(row: Floats) -> tuple[float, bool, float]:
            """Standard errors are added, so a champion needs evidence."""
            is_unproven = bool(spreads.any() and row[COUNT] < LEAST_REPEATS)
            return row[VIOLATION], is_unproven, row[COST] + DOUBT * np.sqrt(variance / row[COUNT])

        kept = sorted(ledger, key=lambda key: doubted(ledger[key]))[:LEDGER_ROWS]
        told = {
            **told,
            LEDGER: np.reshape([ledger[key] for key in kept], (len(kept), rows.shape[1])),
            MOMENTS: np.reshape([moments[key] for key in kept], (len(kept), 2, width)),
        }
        if repeated:
            position = min(repeated, key=lambda position: doubted(repeated[position]))
            cost, violation, count = repeated[position][[COST, VIOLATION, COUNT]]
            error = np.sqrt(variance / count)
            return {**told, CHAMPION: np.array([position, cost, violation, count, error])}
        return {**told, CHAMPION: np.full(5, -1.0)} if CHAMPION in state else told


def _inner(state: Arrays) -> Arrays:
    return {name: a for name, a in state.items() if name not in (LEDGER, MOMENTS, CHAMPION)}


def _doubted_violation(constraints: Floats, errors: Floats) -> Floats:
    """An exact 0 is no draw of a noise: it was clipped there, or stands for no constraint."""
    doubted = constraints + CONSTRAINT_DOUBT * errors * (constraints != 0)
    return np.maximum(doubted, 0).sum(axis=-1)


def _add(moments: Floats, values: Floats, count: float) -> None:
    """Welford's update of the means, and of the sums of squared deviations."""
    deviations = values - moments[0]
    moments[0] += deviations / count
    moments[1] += deviations * (values - moments[0])
