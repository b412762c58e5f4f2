"""Reading a run, while its driver may be writing more."""

import json
import shlex
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypedDict
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from evolve.arrays import Arrays
from evolve.errors import InputError
from evolve.evaluation import Metrics, Worker
from evolve.figures import Figures, Table
from evolve.store.base import RunStore, Session
from evolve.store.records import (
    Generation,
    Note,
    Notes,
    Outcome,
    Outcomes,
    Tally,
    outcome_type,
    unpack,
    unpack_arrays,
    unpack_notes,
)


class Layout(TypedDict):
    """What the stored numbers mean."""

    genes: list[dict[str, Any]]
    signs: list[float]
    value_name: str


@dataclass(frozen=True)
class Checkpoint:
    """What a driver needs to carry on where the last one stopped. The default is a new run."""

    tally: Tally = field(default_factory=Tally)  # of the closed generations
    shown: Tally = field(default_factory=Tally)  # the same, with any that a stop cut short
    arrays: dict[str, Arrays] = field(default_factory=dict)
    evaluated: Outcomes | None = None  # of the closed generations, without the cached ones
    broods: dict[int, Arrays] = field(default_factory=dict)  # by open generation
    results: dict[int, list[tuple[Outcomes, Notes]]] = field(default_factory=dict)  # likewise

    @property
    def has_success(self) -> bool:
        batches = (outcomes for batches in self.results.values() for outcomes, _ in batches)
        successes = ((outcomes["status"] == Outcome.OK).any() for outcomes in batches)
        return self.shown.best is not None or any(successes)


@dataclass(frozen=True)
class Page:
    """Some generations in a row, and their individuals end to end."""

    generations: list[Generation]
    best_so_far: list[float | None]  # after each generation

    @cached_property
    def genes(self) -> NDArray[np.float64]:
        return np.vstack([generation.genes for generation in self.generations])

    @cached_property
    def outcomes(self) -> Outcomes:
        parts = [generation.outcomes for generation in self.generations]
        return np.frombuffer(b"".join(part.data for part in parts), parts[0].dtype)

    @cached_property
    def notes(self) -> list[Note]:
        return [
            generation.notes.get(position, {})
            for generation in self.generations
            for position in generation.outcomes["position"].tolist()
        ]

    @property
    def numbers(self) -> list[int]:
        return [g.number for g in self.generations for _ in range(len(g.outcomes))]


class StoredRun:
    """A run's state and totals as of one moment, read in the same time however long it is."""

    def __init__(self, store: RunStore) -> None:
        self.store = store
        tables = store.load("sessions", "facts", "workers")
        with self._decoding():
            self.session = Session(*tables["sessions"][-1])
            self.state, self.message = self.session.state, self.session.message
            if self.state == "running" and (ending := store.lost_driver(self.session)):
                tables = store.load(*tables)  # it may have ended cleanly a moment ago
                latest = Session(*tables["sessions"][-1])
                is_lost, self.session = latest == self.session, latest
                self.state, self.message = ending if is_lost else (latest.state, latest.message)
            self.facts: dict[str, Any] = {name: json.loads(text) for name, text in tables["facts"]}
            self.layout: Layout = self.facts["layout"]
            self.tally = Tally(**self.facts.get("tally", {}))
            self.workers = [Worker(*row[1:]) for row in tables["workers"]]

    @property
    def value_name(self) -> str:
        return self.tally.score_label or self.layout["value_name"]

    @property
    def product(self) -> dict[str, Any]:
        """What was made of the best individual, unless a better one has been found since."""
        product, best = self.facts.get("product"), self.tally.best
        return product if product and best and product["row"] == best["row"] else {}

    @property
    def metrics(self) -> Metrics:
        own = self.tally.best["metrics"] if self.tally.best else {}
        return {**own, **self.product.get("metrics", {})}

    @property
    def table(self) -> Table:
        return self.product.get("table", [])

    @property
    def figures(self) -> Figures:
        return self.facts["figures"] if self.product else {}

    @property
    def usage(self) -> str | None:
        """How busy the workers were, and what would help."""
        return self.facts.get("usage")

    @property
    def platforms(self) -> list[str]:
        """More than one means that the history may differ from a rerun's."""
        return list(dict.fromkeys(worker.platform for worker in self.workers))

    @property
    def front(self) -> list[tuple[list[float], dict[str, Any]]]:
        if not self.tally.front:
            return []
        from evolve.ga.space import named_values  # slow to import, and seldom needed

        return [(values, named_values(self.layout["genes"], r)) for values, r in self.tally.front]

    def as_json(self) -> dict[str, Any]:
        best = self.tally.best
        return {
            "state": self.state,
            "message": self.message,
            "generations": self.tally.generations,
            "evaluations": self.tally.evaluations,
            "failures": self.tally.failures,
            "causes": self.tally.causes,
            "seconds": round(self.tally.seconds, 3),
            "value_name": self.value_name,
            "best": best
            and {
                "value": best["values"][0],
                "values": best["values"],
                "violation": best["violation"],
                "genes": best["genes"],
                "generation": best["generation"],
                "index": best["index"],
            },
            "front": [{"values": values, "genes": genes} for values, genes in self.front],
            "metrics": self.metrics,
            "usage": self.usage,
            "platforms": self.platforms,
        }

    def generations(self, first: int = 0) -> Iterator[Generation]:
        return (generation for page in self.pages(first) for generation in page.generations)

    def pages(self, first: int = 0) -> Iterator[Page]:
        """Some generations at a time, so that a consumer who pauses holds up no driver."""
        dtype = outcome_type(len(self.layout["signs"]))
        width = sum(
            len(g["options"]) if g["type"] == "permutation" else 1 for g in self.layout["genes"]
        )
        while rows := self.store.load_generations(first):
            page = Page([], [])
            with self._decoding():
                for number, _, best, leader, median, packed, notes, genes in rows:
                    outcomes = unpack(packed, dtype)
                    values = unpack(genes, "<f8").reshape(len(outcomes), width)
                    page.generations.append(
                        Generation(number, values, outcomes, unpack_notes(notes), leader, median)
                    )
                    page.best_so_far.append(best)
            yield page
            first += len(rows)

    def checkpoint(self) -> Checkpoint:
        tables = self.store.load("arrays", "open_broods", "open_outcomes")
        dtype = outcome_type(len(self.layout["signs"]))
        with self._decoding():
            tally = Tally(**self.facts.get("checkpoint", {}))
            closed = bytearray()
            for generation in self.generations():
                if generation.number < tally.generations:
                    closed += generation.outcomes.data
            outcomes = np.frombuffer(closed, dtype)
            evaluated = outcomes[outcomes["status"] != Outcome.CACHED]
            if len(evaluated) != tally.evaluations:
                raise ValueError("some generations are missing")
            results: dict[int, list[tuple[Outcomes, Notes]]] = {}
            for number, _, packed, notes in tables["open_outcomes"]:
                results.setdefault(number, []).append((unpack(packed, dtype), unpack_notes(notes)))
            arrays, broods = (
                {key: unpack_arrays(blob) for key, blob in tables[table]}
                for table in ("arrays", "open_broods")
            )
        return Checkpoint(tally, self.tally, arrays, evaluated, broods, results)

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        """Rows of format 1 have no checksum, so damage to them may show only here."""
        try:
            yield
        except InputError:
            raise
        except (ValueError, LookupError, TypeError, zlib.error, BadZipFile) as error:
            raise InputError(
                f"{self.store.name} is damaged ({error}), and was left as it is. "
                "Restore it from a copy, or start again in another directory."
            ) from None


def continuation(store: RunStore) -> str:
    """The command that goes on with a run."""
    return f"evolve resume {shlex.quote(store.name)}"
