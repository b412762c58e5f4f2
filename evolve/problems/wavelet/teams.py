"""Which finalists make up the model.

Each way of choosing returns its team, and the model after training on each span of rows in turn.
"""

import math
from collections.abc import Callable, Sequence

from evolve.networks.ensemble import Ensemble
from evolve.problems.wavelet.final import Final, Finalist
from evolve.problems.wavelet.folds import Folds
from evolve.problems.wavelet.series_score import series_score

TABLE_FINALISTS = 10
FEWEST_FINALISTS, MOST_FINALISTS, REFITTED_ROWS = 7, 60, 300_000  # for a series
SEATS, FURTHEST_BEHIND = 11, 3.0

Charge = Callable[[float, int], float]  # the value of an error, at a number of parameters
Chosen = tuple[list[Finalist], list[Ensemble]]


def finalist_count(folds: Folds) -> int:
    if not folds.reach:
        return TABLE_FINALISTS
    return min(max(REFITTED_ROWS // folds.d.size, FEWEST_FINALISTS), MOST_FINALISTS)


def average(
    final: Final, finalists: list[Finalist], spans: Sequence[range], cap: int, charge: Charge
) -> Chosen:
    """For a table: add whichever lowers the error most, while one fits and is worth its size."""

    def value(team: list[Finalist]) -> float:
        size = sum(finalist.parameters for finalist in team)
        return charge(final.error(team), size) if size <= cap else math.inf

    team, others = finalists[:1], finalists[1:]
    while others:
        values = [value([*team, other]) for other in others]
        if min(values) >= value(team):
            break
        team.append(others.pop(values.index(min(values))))
    team = list(map(final.lengthened, team))
    by_member = [final.refitted(finalist, spans) for finalist in team]
    return team, [Ensemble(members) for members in zip(*by_member, strict=True)]


def committee(
    final: Final, finalists: list[Finalist], spans: Sequence[range], cap: int, charge: Charge
) -> Chosen:
    """For a series: the best that fit, since free runs differ widely and many outvote a stray."""
    refits = [final.refitted(finalist, spans) for finalist in finalists]
    errors = [final.error([finalist]) for finalist in finalists]

    def seated(stage: int) -> list[int]:
        values = []
        for finalist, error, members in zip(finalists, errors, refits, strict=True):
            alone = Ensemble((members[stage],))
            score = series_score(final.folds, error, [(alone, spans[stage])], [alone])
            values.append(charge(score, finalist.parameters))
        seats, room = [], cap
        for i in sorted(range(len(values)), key=values.__getitem__):
            if finalists[i].parameters <= room and values[i] <= FURTHEST_BEHIND * min(values):
                seats.append(i)
                room -= finalists[i].parameters
        return seats[:SEATS]

    stages = list(map(seated, range(len(spans))))
    ensembles = [Ensemble(tuple(refits[i][s] for i in seats)) for s, seats in enumerate(stages)]
    return [finalists[i] for i in stages[0]], ensembles
