"""Everything a driver needs to carry on from where the last one stopped."""

import sqlite3
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from evolve.evaluation import Worker
from evolve.store.database import fact, one, reading
from evolve.store.records import (
    Arrays,
    Notes,
    Outcome,
    Outcomes,
    Tally,
    outcome_type,
    unpack,
    unpack_arrays,
    unpack_notes,
)


@dataclass(frozen=True)
class Checkpoint:
    """The default is a run that has not begun."""

    plan: Any = None
    tally: Tally = field(default_factory=Tally)  # of the completed generations
    shown: Tally = field(default_factory=Tally)  # the same, with a generation cut short by a stop
    arrays: dict[str, Arrays] = field(default_factory=dict)  # the GA's state, and the notebook
    evaluated: Outcomes | None = None  # of the completed generations, without the repeats
    broods: dict[int, Arrays] = field(default_factory=dict)  # by open generation
    results: dict[int, list[tuple[Outcomes, Notes]]] = field(default_factory=dict)  # likewise
    workers: list[Worker] = field(default_factory=list)
    product: Any = None

    @property
    def has_success(self) -> bool:
        batches = chain.from_iterable(self.results.values())
        successes = ((outcomes["status"] == Outcome.OK).any() for outcomes, _ in batches)
        return self.shown.best is not None or any(successes)


def read_checkpoint(directory: Path) -> Checkpoint:
    with reading(directory) as database:
        if (verdict := one(database, "PRAGMA quick_check(1)")) != "ok":
            raise sqlite3.DatabaseError(verdict.splitlines()[-1])
        tally = Tally(**fact(database, "checkpoint") or {})
        dtype = outcome_type(len(fact(database, "layout")["signs"]))
        results: dict[int, list[tuple[Outcomes, Notes]]] = {}
        for generation, _, blob, notes in database.execute("SELECT * FROM open_outcomes"):
            results.setdefault(generation, []).append((unpack(blob, dtype), unpack_notes(notes)))
        return Checkpoint(
            plan=fact(database, "plan"),
            tally=tally,
            shown=Tally(**fact(database, "tally") or {}),
            arrays=_arrays(database, "arrays"),
            evaluated=_evaluated(database, tally, dtype),
            broods=_arrays(database, "open_broods"),
            results=results,
            workers=[Worker(*row[1:]) for row in database.execute("SELECT * FROM workers")],
            product=fact(database, "product"),
        )


def _arrays(database: sqlite3.Connection, table: str) -> dict[Any, Arrays]:
    return {key: unpack_arrays(blob) for key, blob in database.execute(f"SELECT * FROM {table}")}


def _evaluated(database: sqlite3.Connection, tally: Tally, dtype: np.dtype[Any]) -> Outcomes:
    query = "SELECT outcomes FROM generations WHERE number < ? ORDER BY number"
    content = bytearray()
    for (blob,) in database.execute(query, (tally.generations,)):
        content += unpack(blob, "u1").data
    outcomes = np.frombuffer(content, dtype)
    evaluated = outcomes[outcomes["status"] != Outcome.CACHED]
    if len(evaluated) != tally.evaluations:
        raise sqlite3.DatabaseError("some generations are missing")
    return evaluated
