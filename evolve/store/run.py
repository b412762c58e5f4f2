"""Reading a run, while its driver may be writing more."""

import io
import json
import math
import shlex
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile

import numpy as np

from evolve.arrays import Arrays, Floats
from evolve.errors import InputError
from evolve.evaluation import Worker
from evolve.figures import Figures, TextTable
from evolve.ga.results import (
    Generation,
    Metrics,
    Note,
    Outcomes,
    Status,
    Totals,
    is_evaluation,
    outcome_type,
    value_columns,
)
from evolve.ga.space import Space
from evolve.store.base import RunStore, Session, damaged

if TYPE_CHECKING:
    from evolve.ga.engine import Snapshot

METHOD_STATE = "state"  # its name among the arrays


@dataclass(frozen=True)
class Page:
    """Some generations in a row, and their individuals end to end."""

    generations: list[Generation]
    curve: list[tuple[float | None, float | None]]  # for each: the best so far, and its median

    @cached_property
    def rows(self) -> Floats:
        return np.vstack([generation.rows for generation in self.generations])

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
    def generation_numbers(self) -> list[int]:
        return [g.number for g in self.generations for _ in range(len(g.outcomes))]


class StoredRun:
    """A run's state and totals as of one moment, read in the same time however long it is."""

    def __init__(self, store: RunStore) -> None:
        self.store = store
        tables = store.load("sessions", "facts", "workers")
        with self._decoding():
            session = Session(*tables["sessions"][-1])
            ending = store.lost_driver(session) if session.state == "running" else None
            if ending:
                tables = store.load(*tables)  # it may have ended cleanly a moment ago
            self.session = Session(*tables["sessions"][-1])
            self.state, self.message = self.session.state, self.session.message
            if ending and self.session == session:
                self.state, self.message = ending
            self.facts: dict[str, Any] = {name: json.loads(text) for name, text in tables["facts"]}
            self.space = Space.from_stored(self.facts["layout"]["genes"])
            self.signs: list[float] = self.facts["layout"]["signs"]
            # With any open generations that a stop cut short.
            self.totals = Totals(**self.facts.get("tally", {}))
            self.workers = [Worker(*row[1:]) for row in tables["workers"]]

    @property
    def value_name(self) -> str:
        return self.totals.score_label or self.facts["layout"]["value_name"]

    @property
    def objective_names(self) -> list[str]:
        """Empty unless the user gave some."""
        return self.facts["layout"].get("objective_names", [])

    @property
    def value_columns(self) -> list[str]:
        return value_columns(self.objective_names, len(self.signs))

    @property
    def best_genes(self) -> dict[str, Any]:
        return self.space.values(self.totals.best["row"]) if self.totals.best else {}

    @property
    def artifacts(self) -> dict[str, Any]:
        """What was made of the best individual, unless a better one has been found since."""
        made, best = self.facts.get("product"), self.totals.best
        return made if made and best and made["row"] == best["row"] else {}

    @property
    def metrics(self) -> Metrics:
        own = self.totals.best["metrics"] if self.totals.best else {}
        return {**own, **self.artifacts.get("metrics", {})}

    @property
    def table(self) -> TextTable:
        return self.artifacts.get("table", [])

    @property
    def notes(self) -> dict[str, str]:
        return self.artifacts.get("notes", {})

    @property
    def figures(self) -> Figures:
        return self.facts["figures"] if self.artifacts else {}

    @property
    def usage(self) -> str | None:
        """How busy the workers were, and what would help."""
        return self.facts.get("usage")

    @property
    def platforms(self) -> list[str]:
        """More than one means that the history may differ from a rerun's."""
        return list(dict.fromkeys(worker.platform for worker in self.workers))

    @property
    def front(self) -> list[dict[str, Any]]:
        return [
            {
                "values": values,
                "genes": self.space.values(row),
                **(note or {}),
            }
            for (values, row), note in self.totals.noted_front
        ]

    def as_json(self) -> dict[str, Any]:
        best = self.totals.best
        values = [None if math.isnan(value) else value for value in best["values"]] if best else []
        return {
            "state": self.state,
            "message": self.message,
            "generations": self.totals.generations,
            "evaluations": self.totals.evaluations,
            "failures": self.totals.failures,
            "stopped": self.totals.stopped,
            "imported": self.totals.imported,
            "steps": self.totals.steps,
            "causes": self.totals.causes,
            "seconds": round(self.totals.seconds, 3),
            "value_name": self.value_name,
            "objective_names": self.objective_names,
            "best": best
            and {
                "value": values[0],
                "values": values,
                "violation": best["violation"],
                "genes": self.best_genes,
                "generation": best["generation"],
                "index": best["index"],
            },
            "front": self.front,
            "metrics": self.metrics,
            "notes": self.notes,
            "usage": self.usage,
            "platforms": self.platforms,
        }

    def generations(self, first: int = 0) -> Iterator[Generation]:
        return (generation for page in self.pages(first) for generation in page.generations)

    def pages(self, first: int = 0) -> Iterator[Page]:
        """Some generations at a time, so that a consumer who pauses holds up no driver."""
        while rows := self.store.load_generations(first):
            page = Page([], [])
            with self._decoding():
                for number, _, best, _, median, outcomes, notes, genes in rows:
                    numbers = np.frombuffer(zlib.decompress(genes), "<f8")
                    told = self._outcomes_and_notes(outcomes, notes)
                    individuals = numbers.reshape(len(told[0]), self.space.width)
                    page.generations.append(Generation(number, individuals, *told, self.signs))
                    page.curve.append((best, median))
            yield page
            first += len(rows)

    # What only a driver reads

    @cached_property
    def arrays(self) -> dict[str, Arrays]:
        with self._decoding():
            return {name: _arrays(blob) for name, blob in self.store.load("arrays")["arrays"]}

    @cached_property
    def snapshot(self) -> "Snapshot":
        """The engine as its last driver left it."""
        from evolve.ga.engine import Snapshot  # slow to import

        tables = self.store.load("open_broods", "open_outcomes")
        with self._decoding():
            return Snapshot(
                Totals(**self.facts.get("checkpoint", {})),
                self.arrays.get(METHOD_STATE, {}),
                {number: _arrays(blob) for number, blob in tables["open_broods"]},
                [(row[0], *self._outcomes_and_notes(*row[2:])) for row in tables["open_outcomes"]],
            )

    def closed_generations(self) -> Iterator[Generation]:
        totals, generations, evaluations = self.snapshot.totals, 0, 0
        for generation in islice(self.generations(), totals.generations):
            generations += 1
            evaluations += int(np.count_nonzero(is_evaluation(generation.outcomes)))
            yield generation
        if (generations, evaluations) != (totals.generations, totals.evaluations):
            raise damaged(self.store.name, "some generations are missing")

    def check_history(self) -> None:
        """Raises InputError if it is damaged, which shows only when it is read."""
        for _ in self.closed_generations():
            pass

    @property
    def has_success(self) -> bool:
        statuses = (outcomes["status"] for _, outcomes, _ in self.snapshot.told)
        is_told = any(np.isin(own, (Status.OK, Status.IMPORTED)).any() for own in statuses)
        return self.totals.best is not None or is_told

    def _outcomes_and_notes(self, outcomes: bytes, notes: str) -> tuple[Outcomes, dict[int, Note]]:
        unpacked = np.frombuffer(zlib.decompress(outcomes), outcome_type(len(self.signs)))
        return unpacked, {int(position): note for position, note in json.loads(notes).items()}

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        """Rows of format 1 have no checksum, so damage to them may show only here."""
        try:
            yield
        except InputError:
            raise
        except (ValueError, LookupError, TypeError, zlib.error, BadZipFile) as error:
            raise damaged(self.store.name, error) from None


def layout_of(
    space: Space, signs: Sequence[float], value_name: str, names: Sequence[str]
) -> dict[str, Any]:
    """The fact `layout`: what a reader needs in place of the problem."""
    return {
        "genes": space.to_stored(),
        "signs": list(signs),
        "value_name": value_name,
        "objective_names": list(names),
    }


def _arrays(blob: bytes) -> Arrays:
    archive = np.load(io.BytesIO(blob), allow_pickle=False)
    # Under NumPy 2.1, format 1 has an argument of `savez` among its arrays.
    return {name: archive[name] for name in archive if name != "allow_pickle"}


def continuation(store: RunStore) -> str:
    """The command that goes on with a run."""
    return f"evolve resume {shlex.quote(store.name)}"
