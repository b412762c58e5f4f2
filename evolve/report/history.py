"""A run's history as users see it: a row for each individual, with only what was measured."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from evolve.arrays import Floats
from evolve.ga.early_stopping import last_measured
from evolve.ga.genes import Float, PlainGene
from evolve.ga.results import Note, Status
from evolve.store.run import Page, StoredRun

STATUS_NAMES = [status.name.lower() for status in Status]


class ShownPage(NamedTuple):
    page: Page
    notes: list[Note]  # a cached individual has that of its evaluation
    values: Floats  # a stopped individual has its last step's, in place of the engine's estimate

    @property
    def violations(self) -> Floats:
        """NaN for a failure, and for a trial that was stopped before it could say."""
        outcomes = self.page.outcomes
        is_unknown = np.isnan(self.values[:, 0]) & ~(outcomes["violation"] > 0)
        is_unknown |= np.isin(outcomes["status"], (Status.FAILED, Status.STOPPED))
        return np.where(is_unknown, np.nan, outcomes["violation"])

    @property
    def statuses(self) -> list[str]:
        """The repeat of a stopped individual says so too, since it has no score either."""
        statuses = [STATUS_NAMES[status] for status in self.page.outcomes["status"].tolist()]
        for row, note in enumerate(self.notes):
            statuses[row] = "stopped" if note.get("is_stopped") else statuses[row]
        return statuses


def shown_pages(run: StoredRun) -> Iterator[ShownPage]:
    """Only the notes of individuals that recur are held in memory."""
    totals, recurring = run.totals, dict[bytes, Note]()
    has_notes = totals.metric_names or totals.steps
    for page in run.pages() if has_notes else ():
        cached = page.outcomes[page.outcomes["status"] == Status.CACHED]
        recurring |= {key.tobytes(): {} for key in cached["key"]}
    for page in run.pages():
        notes, values = list(page.notes) if has_notes else [], page.outcomes["values"].copy()
        statuses = page.outcomes["status"].tolist()
        for row, key in enumerate(
            map(np.ndarray.tobytes, page.outcomes["key"]) if recurring else ()
        ):
            if statuses[row] == Status.CACHED:
                notes[row] = recurring.get(key, {})
            elif key in recurring:
                recurring[key] = notes[row]
        for row, note in enumerate(notes):
            if note.get("is_stopped"):
                values[row] = last_measured(note["curve"])
        yield ShownPage(page, notes, values)


def column_names(run: StoredRun, last: Iterable[str] = ()) -> list[str]:
    """A gene or a metric whose name is taken gets `genes.` or `metrics.` in front."""
    first, totals = ["generation", "index", "status"], run.totals
    later = ["violation"] * totals.has_violations + ["steps"] * bool(totals.steps)
    taken = {*first, *later, *last}

    def free(prefix: str, names: Iterable[str]) -> list[str]:
        found = []
        for name in names:
            while name in taken:
                name = f"{prefix}.{name}"
            taken.add(name)
            found.append(name)
        return found

    value, *values = free("values", run.value_columns)
    genes = free("genes", run.space.genes)
    return [*first, value, *genes, *values, *later, *free("metrics", totals.metric_names), *last]


def columns_of(run: StoredRun, shown: ShownPage) -> list[Any]:
    """In the order of `column_names`: lists, or for a float gene an array. A gap is None or NaN."""
    page, totals, values = shown.page, run.totals, shown.values.T.tolist()
    columns: list[Any] = [
        page.generation_numbers,
        page.outcomes["position"].tolist(),
        shown.statuses,
        values[0],
    ]
    columns += [_gene_values(gene, column) for _, gene, column in run.space.split(page.rows)]
    columns += values[1:]
    if totals.has_violations:
        columns.append(shown.violations.tolist())
    if totals.steps:
        columns.append([len(note.get("curve", ())) for note in shown.notes])
    metrics = [note.get("metrics", {}) for note in shown.notes]
    return columns + [[own.get(name) for own in metrics] for name in totals.metric_names]


def history_columns(run: StoredRun) -> dict[str, list[Any]]:
    """As of the run's totals, although it may have been continued since."""
    columns: dict[str, list[Any]] = {name: [] for name in column_names(run)}
    room = run.totals.evaluations + run.totals.imported
    for shown in shown_pages(run):
        is_new = shown.page.outcomes["status"] != Status.CACHED
        count = np.count_nonzero(is_new.cumsum() <= room)
        for column, more in zip(columns.values(), columns_of(run, shown), strict=True):
            column += more[:count].tolist() if isinstance(more, np.ndarray) else more[:count]
        room -= int(is_new.sum())
    return {name: _of_one_type(column) for name, column in columns.items()}


def _of_one_type(column: list[Any]) -> list[Any]:
    """As a data frame's column must be: whole numbers join floats, and a mixture becomes text."""
    kinds = set(map(type, column)) - {type(None)}
    convert: Any = float if kinds <= {int, float} else str
    return column if len(kinds) < 2 else [None if own is None else convert(own) for own in column]


def _gene_values(gene: PlainGene, column: Floats) -> Floats | list[Any]:
    if type(gene) is Float:  # the commonest, and its values are its numbers
        return column
    numbers = column.tolist()
    return [None if isinstance(n, float) and math.isnan(n) else gene.value(n) for n in numbers]
