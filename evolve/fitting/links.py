"""Training a network on the square root or the logarithm of targets that are never negative."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from evolve.arrays import Floats
from evolve.fitting.splits import ScaledData, Spans
from evolve.networks.wavelet.ensemble import Link, Member
from evolve.networks.wavelet.initialization import linear_fit
from evolve.networks.wavelet.network import NO_LIMIT

LinkKind = Literal["sqrt", "log"] | None

LEAST_RATIO = 3  # of the highest target to the lowest; within less, a link is nearly straight
HEADROOM = 3  # times the highest target, at which a logarithm's exponential growth is stopped


def possible_links(lowest: Floats, highest: Floats) -> list[LinkKind]:
    """For targets in this range, in their own units."""
    if (lowest < 0).any() or (highest <= LEAST_RATIO * lowest).all() or not highest.all():
        return [None]
    return [None, "sqrt", "log"] if lowest.all() else [None, "sqrt"]


@dataclass(frozen=True)
class LinkedTargets:
    """The targets through a link, and standardised again, so that the priors still suit them."""

    link: Link
    mean: Floats
    deviation: Floats
    limits: Floats  # of the network's outputs

    @classmethod
    def of(cls, kind: Literal["sqrt", "log"], data: ScaledData, spans: Spans) -> Self:
        zero = -data.targets.offset / data.targets.scale
        link = Link(kind, zero, -zero)  # so the mean target is 1 before the link
        d = np.vstack([data.d[span.start : span.stop] for span in spans])
        linked, unlimited = link.apply(d), np.full(len(zero), NO_LIMIT)
        highest = linked.max(axis=0) + np.log(HEADROOM)
        limits = [0 * unlimited, unlimited] if kind == "sqrt" else [-unlimited, highest]
        spread = linked.std(axis=0)
        return cls(link, linked.mean(axis=0), np.where(spread > 0, spread, 1), np.array(limits))

    def apply(self, d: Floats) -> Floats:
        return (self.link.apply(d) - self.mean) / self.deviation

    def undo(self, outputs: Floats) -> Floats:
        return self.link.undo((outputs * self.deviation + self.mean).clip(*self.limits))

    def member(self, member: Member) -> Member:
        """The same network, with outputs that the link turns into the scaled targets."""
        network, limits = member.network, self.limits
        assert network.affine is not None
        affine = network.affine * self.deviation[:, None]
        affine[..., -1] += self.mean
        if network.limits is not None:
            limits = (network.limits * self.deviation + self.mean).clip(*limits)
        weights = network.weights * self.deviation
        return Member(
            member.features,
            replace(network, weights=weights, affine=affine, limits=limits),
            self.link,
        )


def likeliest_link(links: list[LinkKind], x: Floats, data: ScaledData, spans: Spans) -> int:
    """The place of the link under which a plane in `x` has the highest likelihood (Box and Cox)."""
    d = np.vstack([data.d[span.start : span.stop] for span in spans])
    costs = []
    for kind in links:
        linked = LinkedTargets.of(kind, data, spans).apply if kind else np.asarray
        own, slopes = linked(d).T, (linked(d + 1e-3) - linked(d)) / 1e-3
        errors = own - linear_fit(x, own) @ np.vstack([x, np.ones(len(d))])
        costs.append(np.sum(np.log(errors.std(axis=1) + 1e-12) - np.log(slopes).mean(axis=0)))
    return int(np.argmin(costs))
