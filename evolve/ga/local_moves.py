"""Small moves of discrete genes from one parent, which any child that is no worse replaces.

This is iterated local search (Lourenço, Martin and Stützle, 2003): when no move helps any more,
several are made at once, and the search goes on from there. Each kind of move is drawn as often as
it has lately succeeded, and moves that helped in the same generation are also tried together. One
kind is the change of order that a surrogate likes best, out of many.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from evolve.arrays import Floats, Indices
from evolve.ga.links import MOST_ITEMS, LinkCosts, links_of
from evolve.ga.method import Offspring, Population
from evolve.ga.operator_base import Operator, Progress, Turn
from evolve.ga.ranking import best_first, is_no_worse

KINDS = 6
STEP, EXCHANGE, REVERSE, INSERT, SWAP, SCREENED = range(KINDS)  # the last is any change of order
USUAL_COUNT, CANDIDATES = 8, 3  # children in a generation, and candidates for each
LEAST_SHARE, FORGETTING = 0.1, 0.998  # for each kind; for each child
KICK_MOVES = 3
SCREENED_WORTH = 5  # unscreened children, as evidence that no move helps any more
SCREENED_CANDIDATES, MOST_CANDIDATES = 30, 1000  # for each child, and in all


@dataclass(frozen=True)
class MovesState:
    parent: Population  # one individual
    seen_best: Population  # the best of all, when this operator last looked
    tried: Floats  # recently, by kind
    succeeded: Floats
    stalled: int = 0  # children since the parent improved, weighed by `SCREENED_WORTH`
    combined: Floats | None = None  # the parent, with the other moves that helped in its generation
    links: LinkCosts | None = None


@dataclass(frozen=True)
class MovedChildren(Offspring):
    parent: Population
    kinds: Indices  # -1 for a child that is not one move from the parent
    is_kick: bool = False


class LocalMoves(Operator[MovesState, MovedChildren]):
    def suits(self) -> bool:
        return self._spec.objectives == 1 and bool(len(self._axes.discrete) or self._axes.orders)

    def usual_share(self, state: MovesState | None, progress: Progress) -> float:
        axes = self._axes
        few_valued = (
            axes.items + len(axes.choices) + np.count_nonzero(axes.levels[axes.ordered] <= 2)
        )
        return 0.2 + 2 * few_valued / axes.free

    def breed(self, state: MovesState | None, turn: Turn) -> MovedChildren:
        rng, best, count = turn.rng, turn.progress.best, turn.count or USUAL_COUNT
        chances = self._chances(state)
        if state is None or not is_no_worse(state.seen_best.scores, best.scores)[0]:
            parent, combined = best, best.genotypes[:0]  # another operator has found a better one
        elif state.stalled > self._neighbours:
            children = np.repeat(best.genotypes, count, axis=0)
            for _ in range(KICK_MOVES):
                children = self._moved(children, rng.choice(len(chances), count, p=chances), rng)
            return MovedChildren(children, best, np.full(count, -1), is_kick=True)
        else:
            parent = state.parent
            combined = best.genotypes[:0] if state.combined is None else state.combined
        kinds = np.searchsorted(chances.cumsum()[:-1], rng.random(CANDIDATES * count), side="right")
        children = self._moved(np.repeat(parent.genotypes, len(kinds), axis=0), kinds, rng)
        if state and state.links and (is_screened := kinds == SCREENED).any():
            children[is_screened] = self._screened(
                parent.genotypes, state.links, int(is_screened.sum()), rng
            )
        children, kinds = np.vstack([combined, children]), np.append([-1] * len(combined), kinds)
        chosen = np.argsort(~turn.context.is_wanted(children), kind="stable")[:count]
        return MovedChildren(children[chosen], parent, kinds[chosen].astype(np.intp))

    def learn(
        self,
        state: MovesState | None,
        bred: MovedChildren,
        children: Population,
        progress: Progress,
    ) -> MovesState:
        state = state or MovesState(bred.parent, progress.best, *np.zeros((2, KINDS)))
        order = best_first(children.scores)
        leader = children.take(order[:1])
        if bred.is_kick:
            return MovesState(
                leader, progress.best, state.tried, state.succeeded, links=state.links
            )
        has_won, is_move = ~is_no_worse(bred.parent.scores, children.scores), bred.kinds >= 0
        kept = FORGETTING ** len(children)
        tried = kept * state.tried + np.bincount(bred.kinds[is_move], minlength=KINDS)
        succeeded = kept * state.succeeded + np.bincount(
            bred.kinds[is_move & has_won], minlength=KINDS
        )
        # With generations in flight, the parent may have been replaced since these were bred.
        parent = leader.followed_by(state.parent).followed_by(bred.parent).sorted().take(slice(1))
        has_improved = not is_no_worse(state.parent.scores, parent.scores)[0]
        covered = len(children) + SCREENED_WORTH * int(np.count_nonzero(bred.kinds == SCREENED))
        stalled = 0 if has_improved else state.stalled + covered
        helpful = children.genotypes[order[has_won[order]]]
        combined = self._combined(parent.genotypes, bred.parent.genotypes[0], helpful)
        links = self._learned_links(state.links, bred, children)
        return MovesState(parent, progress.best, tried, succeeded, stalled, combined, links)

    def _learned_links(
        self, links: LinkCosts | None, bred: MovedChildren, children: Population
    ) -> LinkCosts | None:
        if not 0 < self._axes.items <= MOST_ITEMS:
            return None
        changes = children.costs[:, 0] - bred.parent.costs[0, 0]
        is_usable = (bred.kinds > EXCHANGE) & np.isfinite(changes)
        parent, moved = (
            links_of(own, self._axes.orders)
            for own in (bred.parent.genotypes, children.genotypes[is_usable])
        )
        return (links or LinkCosts.unknown(self._axes.items)).updated(
            parent[0], moved, changes[is_usable]
        )

    def _screened(self, parent: Floats, links: LinkCosts, count: int, rng: Generator) -> Floats:
        """The changes of order that the links' costs speak for, out of many."""
        size = max(count, min(SCREENED_CANDIDATES * count // CANDIDATES, MOST_CANDIDATES))
        kinds = rng.choice([REVERSE, REVERSE, INSERT], size)
        candidates, orders = (
            self._moved(np.repeat(parent, size, axis=0), kinds, rng),
            self._axes.orders,
        )
        order = links.best_first(links_of(parent, orders)[0], links_of(candidates, orders))
        return candidates[order[:count]]

    @property
    def _neighbours(self) -> int:
        """About how many individuals are one move away."""
        discrete, orders = len(self._axes.discrete), self._axes.orders
        return 2 * discrete + discrete**2 // 2 + sum((o.stop - o.start) ** 2 for o in orders)

    def _chances(self, state: MovesState | None) -> Floats:
        discrete, has_orders = len(self._axes.discrete), bool(self._axes.orders)
        is_possible = np.array(
            [discrete > 0, discrete > 1, *[has_orders] * 3, bool(state and state.links)]
        )
        rates = is_possible * ((state.succeeded + 0.2) / (state.tried + 2) if state else 1.0)
        shares = np.maximum(rates**2 / (rates**2).sum(), LEAST_SHARE * is_possible)
        return shares / shares.sum()

    def _moved(self, genotypes: Floats, kinds: Indices, rng: Generator) -> Floats:
        """In place."""
        axes = self._axes
        if len(rows := np.flatnonzero(kinds <= EXCHANGE)):
            own, signs = genotypes[rows], np.sign(rng.random(len(rows)) - 0.5)
            first, second = axes.discrete[rng.integers(len(axes.discrete), size=(2, len(rows)))]
            # An exchange lowers one gene and raises another, which keeps a count or a sum.
            is_exchange, values = kinds[rows] == EXCHANGE, own[:, axes.discrete]
            lowest, draws = 1 / axes.levels[axes.discrete], rng.random(values.shape, np.float32)
            first = np.where(
                is_exchange, axes.discrete[(draws * (values > lowest)).argmax(axis=1)], first
            )
            second = axes.discrete[
                (draws + (values > 1 - lowest) + (axes.discrete == first[:, None])).argmin(axis=1)
            ]
            genotypes[rows, first] = axes.stepped(own, first, np.where(is_exchange, -1, signs), rng)
            raised = axes.stepped(own, second, np.ones(len(rows)), rng)
            genotypes[rows[is_exchange], second[is_exchange]] = raised[is_exchange]
        which = rng.integers(max(len(axes.orders), 1), size=len(kinds))
        for index, order in enumerate(axes.orders):
            rows = np.flatnonzero((kinds > EXCHANGE) & (which == index))
            genotypes[rows, order] = _reordered(genotypes[rows, order], kinds[rows], rng)
        return genotypes

    def _combined(self, parent: Floats, origin: Floats, helpful: Floats) -> Floats | None:
        """The parent with each helpful change to `origin` that touches nothing changed so far."""
        combined = parent.copy()
        for genotype in helpful:
            is_changed = genotype != origin
            if (combined[0, is_changed] == origin[is_changed]).all():
                combined[0, is_changed] = genotype[is_changed]
        return combined if (combined != parent).any() else None


def _reordered(keys: Floats, kinds: Indices, rng: Generator) -> Floats:
    """Reverse a stretch, move up to three items across it, or swap its ends."""
    count, size = keys.shape
    places, kinds = np.floor(keys * size), kinds[:, None]
    # Half of the stretches are short, since neighbours matter most in a schedule.
    draws = rng.random((3, count, 1))
    lengths = (
        np.where(draws[0] < 0.3, size ** draws[1], 1 + (size - 1) * (1 - np.sqrt(draws[1])))
        .astype(int)
        .clip(1, size - 1)
    )
    low = np.floor(draws[2] * (size - lengths))
    high = low + lengths
    shifts = rng.choice([-3, -2, -1, -1, -1, 1, 1, 1, 2, 3], (count, 1))
    moved = np.where(
        kinds == INSERT, low + (places - low + shifts) % (lengths + 1), low + high - places
    )
    is_moved = np.where(
        kinds == SWAP, (places == low) | (places == high), (places >= low) & (places <= high)
    )
    return (np.where(is_moved, moved, places) + 0.5) / size
