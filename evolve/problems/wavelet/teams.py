"""Which finalists make up the model.

Each way of choosing returns its validation error, and the model as trained on each span of rows.
"""

import math
from collections.abc import Callable, Sequence

from evolve.networks.ensemble import Ensemble
from evolve.problems.wavelet.final import Final, Finalist, together
from evolve.problems.wavelet.folds import Folds
from evolve.problems.wavelet.series_score import series_score

TABLE_FINALISTS = 10
FEWEST_FINALISTS, MOST_FINALISTS, REFITTED_ROWS = 7, 60, 300_000  # for a series
SEATS, FURTHEST_BEHIND = 11, 3.0
# The steps in each round of further training, which goes on while the folds gain by it.
ROUNDS = (8, 8, 8, 16, 32, 64, 128, 256, 512)
ROUND_WORK, SETBACK = 1.5e10, 1.02
UNSEARCHED = 4  # with this many times the search's rows, the folds overfit sooner than the model

Charge = Callable[[float, int], float]  # the value of an error, at a number of parameters
Chosen = tuple[float, list[Ensemble]]


def finalist_count(folds: Folds) -> int:
    if not folds.reach:
        return TABLE_FINALISTS
    return min(max(REFITTED_ROWS // folds.d.size, FEWEST_FINALISTS), MOST_FINALISTS)


def average(
    final: Final, finalists: list[Finalist], spans: Sequence[range], cap: int, charge: Charge
) -> Chosen:
    """For a table: add whichever lowers the error most, while one fits and is worth its size."""

    def value(team: list[Finalist]) -> float:
        size = sum(map(_size, team))
        return charge(final.error(team), size) if size <= cap else math.inf

    team, others = finalists[:1], finalists[1:]
    while others:
        values = [value([*team, other]) for other in others]
        if min(values) >= value(team):
            break
        team.append(others.pop(values.index(min(values))))
    error, rounds = _useful_rounds(final, team)
    if len(spans[0]) > UNSEARCHED * sum(map(len, final.folds.searched)):
        rounds = max(rounds, 2)
    ensembles = []
    for span, *stage in zip(spans, *(final.refitted(f, spans) for f in team), strict=True):
        for steps in ROUNDS[:rounds]:
            stage = final.backfitted(stage, [span], steps)
        ensembles.append(together(stage))
    return error, ensembles


def _useful_rounds(final: Final, team: list[Finalist]) -> tuple[float, int]:
    """The lowest validation error that training the team as one reaches, and in which round."""
    trained_on, errors = [fold.train for fold in final.folds.folds], [final.error(team)]
    work = max(sum(map(finalist[0].training.work, trained_on)) for finalist in team)
    by_fold = [list(own) for own in zip(*team, strict=True)]
    for steps in ROUNDS:
        if errors[-1] > SETBACK * min(errors) or (steps > ROUNDS[0] and steps * work > ROUND_WORK):
            break
        by_fold = [final.backfitted(*pair, steps) for pair in zip(by_fold, trained_on, strict=True)]
        errors.append(final.error(list(zip(*by_fold, strict=True))))
    return min(errors), errors.index(min(errors))


def committee(
    final: Final, finalists: list[Finalist], spans: Sequence[range], cap: int, charge: Charge
) -> Chosen:
    """For a series: the best that fit, since free runs differ widely and many outvote a stray."""
    refits = [final.refitted(finalist, spans) for finalist in finalists]
    errors, sizes = [final.error([finalist]) for finalist in finalists], [*map(_size, finalists)]

    def seated(stage: int) -> list[int]:
        values = []
        for size, error, stages in zip(sizes, errors, refits, strict=True):
            alone = together([stages[stage]])
            score = series_score(final.folds, error, [(alone, spans[stage])], [alone])
            values.append(charge(score, size))
        seats, room = [], cap
        for i in sorted(range(len(values)), key=values.__getitem__):
            if sizes[i] <= room and values[i] <= FURTHEST_BEHIND * min(values):
                seats.append(i)
                room -= sizes[i]
        return seats[:SEATS]

    stages = list(map(seated, range(len(spans))))
    ensembles = [together([refits[i][s] for i in seats]) for s, seats in enumerate(stages)]
    return final.error([finalists[i] for i in stages[0]]), ensembles


def _size(finalist: Finalist) -> int:
    return finalist[0].training.design.structure.parameters
