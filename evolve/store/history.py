"""Reading what a run has recorded, while its driver may be writing more."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from heapq import nsmallest
from operator import itemgetter
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from evolve.evaluation import Worker
from evolve.figures import Figures
from evolve.store.database import fact, reading
from evolve.store.records import (
    Generation,
    Note,
    Outcome,
    Outcomes,
    Tally,
    outcome_type,
    unpack,
    unpack_notes,
)

PAGE_BYTES = 1 << 20


class Layout(TypedDict):
    """What the stored numbers mean."""

    genes: list[dict[str, Any]]
    signs: list[float]
    value_name: str


@dataclass(frozen=True)
class Curve:
    """An entry for each generation. NaN where nothing succeeded."""

    evaluations: NDArray[np.float64]
    best: NDArray[np.float64]  # so far
    leader: NDArray[np.float64]  # of the generation
    median: NDArray[np.float64]


@dataclass(frozen=True)
class Page:
    """Some generations in a row, and their individuals end to end."""

    generations: list[Generation]

    @cached_property
    def genes(self) -> NDArray[np.float64]:
        return np.vstack([generation.genes for generation in self.generations])

    @cached_property
    def outcomes(self) -> Outcomes:
        parts = [generation.outcomes for generation in self.generations]
        return np.frombuffer(b"".join(part.data for part in parts), parts[0].dtype)

    @cached_property
    def notes(self) -> list[Note]:
        return [g.notes.get(p, {}) for g in self.generations for p in range(len(g.outcomes))]

    @property
    def numbers(self) -> list[int]:
        return [g.number for g in self.generations for _ in range(len(g.outcomes))]


class History:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        with reading(directory) as database:
            self.layout: Layout = fact(database, "layout")
            self.tally = Tally(**fact(database, "tally") or {})

    def generations(self) -> Iterator[Generation]:
        return (generation for page in self.pages() for generation in page.generations)

    def pages(self) -> Iterator[Page]:
        """Some generations at a time, so that a consumer who pauses holds no lock."""
        number = 0
        while page := self._page(number):
            yield Page(page)
            number = page[-1].number + 1

    def _page(self, first: int) -> list[Generation]:
        query = "SELECT number, genes, outcomes, notes FROM generations WHERE number >= ?"
        dtype = outcome_type(len(self.layout["signs"]))
        page, size = [], 0
        with (
            reading(self._directory) as database,
            closing(database.execute(f"{query} ORDER BY number", (first,))) as rows,
        ):
            for number, genes, packed, notes in rows:
                outcomes = unpack(packed, dtype)
                values = unpack(genes, "<f8").reshape(len(outcomes), -1)
                page.append(Generation(number, values, outcomes, unpack_notes(notes)))
                size += len(genes) + len(packed)
                if size > PAGE_BYTES:
                    break
        return page

    def leaders(self, count: int) -> NDArray[np.float64]:
        """The genes of the individuals with the best first value. Of equals, the earlier."""
        found = (
            (self.layout["signs"][0] * outcome["values"][0], genes)
            for generation in self.generations()
            for outcome, genes in zip(generation.outcomes, generation.genes, strict=True)
            if outcome["status"] == Outcome.OK
        )
        return np.array([genes for _, genes in nsmallest(count, found, key=itemgetter(0))])

    def workers(self) -> dict[int, Worker]:
        with reading(self._directory) as database:
            return {row[0]: Worker(*row[1:]) for row in database.execute("SELECT * FROM workers")}

    def curve(self) -> Curve:
        query = "SELECT evaluations, best, leader, median FROM generations ORDER BY number"
        with reading(self._directory) as database:
            rows = database.execute(query).fetchall()
        return Curve(*np.array(rows, dtype=np.float64).reshape(-1, 4).T)

    def figures(self) -> Figures:
        with reading(self._directory) as database:
            return fact(database, "figures") or {}
