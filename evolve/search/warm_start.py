"""Starting from known results: another run's, or a table's.

A known individual that is also one of the new space is imported with its score. One that is not,
because a range has shrunk or a gene has come or gone, has no score that could be trusted. The best
of those are moved to the nearest place in the new space, and evaluated first.
"""

import json
import logging
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from heapq import nsmallest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from evolve.arrays import Floats
from evolve.data.table import Column, Table, TableError
from evolve.errors import InputError, as_input_error
from evolve.ga.axes import Axes
from evolve.ga.genes import Choice, Float, Int, Permutation, PlainGene
from evolve.ga.method import ProblemSpec
from evolve.ga.options import index_of
from evolve.ga.results import Note, Results, Status, id_of, value_columns
from evolve.ga.rule import is_allowed
from evolve.ga.space import Space
from evolve.problems.answers import Bound
from evolve.problems.objective import ObjectiveSettings
from evolve.seeds import Stream, generator
from evolve.store import open_store
from evolve.store.run import StoredRun

log = logging.getLogger(__name__)

MOST_KNOWN = 20_000  # the best of them
HISTORY_COLUMNS = "generation", "index", "status", "violation", "steps"
MOST_MOVED = 5
ITEM = re.compile(r"[^\s,\[\]'\"]+")  # of an order, as a history or a data frame writes it
LEAST_FIRST = 12  # individuals to begin with, as without a warm start


class _Known(NamedTuple):
    genes: dict[str, Any]  # the active ones; an option is its name
    values: list[float]
    violation: float
    note: Note
    is_summed: bool  # its violation is of constraints that its note does not list


@dataclass(frozen=True)
class WarmStart:
    source: Path | str
    rows: Floats  # of the imported, led by the best at each objective
    results: Results
    first_rows: Floats  # to be evaluated before any are bred
    is_rounded: bool  # as the numbers in a table may be
    constraints: int | None  # how many each has, or None if only their violation is known


def load_warm_start(settings: ObjectiveSettings, spec: ProblemSpec, seed: int) -> WarmStart:
    source, space = settings.warm_start, spec.space
    assert source
    if isinstance(source, Path) and not source.exists():
        raise InputError(f"problem.warm_start: there is no run or table {source}.")
    is_table = isinstance(source, Path) and source.is_file()
    with as_input_error(TableError):
        found = (
            _from_table(Path(source), settings, space) if is_table else _from_run(source, settings)
        )
        known = nsmallest(MOST_KNOWN, found, key=lambda own: _rank(own, spec.signs))
    if not any(own.genes.keys() & space.genes.keys() for own in known):
        raise InputError(f"problem.warm_start: {source} has no results for any of these genes.")
    placed, misfits = zip(*(_placed(own.genes, space) for own in known), strict=True)
    rows, is_exact = np.array(placed), np.array([not names for names in misfits])
    is_usable = is_allowed(spec, rows)
    imported = np.flatnonzero(is_exact & is_usable)
    costs = np.array([known[i].values for i in imported]).reshape(-1, spec.objectives) * spec.signs
    costs[[known[i].violation > 0 for i in imported]] = np.inf
    extremes = imported[costs.argmin(axis=0)] if len(imported) else imported
    imported = np.array([*dict.fromkeys([*extremes, *imported])], np.intp)
    promising = np.flatnonzero(is_usable)[: 4 * MOST_MOVED]
    moved = rows[promising[~is_exact[promising]][:MOST_MOVED]]

    axes = Axes(space)
    first_rows = np.vstack([spec.starts[1] if spec.starts else rows[:0], moved])
    if (missing := min(axes.free + 2, LEAST_FIRST) - len(imported) - len(first_rows)) > 0:
        drawn = space.decode(axes.sample(missing, generator(seed, Stream.BREEDING, 0)))
        first_rows = np.vstack([first_rows, drawn[is_allowed(spec, drawn)]])
    log.info(f"Imported {len(imported):,} results from {source}.")
    if names := sorted(set().union(*misfits)):
        log.warning(
            f"{np.count_nonzero(~is_exact):,} of {len(known):,} known results were not imported, "
            f"since they do not fit these genes in: {', '.join(map(repr, names[:10]))}. "
            f"{len(moved)} of the best are moved into range, and evaluated first."
        )
    values = np.reshape([known[i].values for i in imported], (-1, spec.objectives))
    violations = np.array([known[i].violation for i in imported])
    results = Results(values, violations, {n: known[i].note for n, i in enumerate(imported)})
    counts = [len(own.note.get("constraints", ())) for own in known]
    constraints = None if any(own.is_summed for own in known) else max(counts)
    return WarmStart(source, rows[imported], results, first_rows, is_table, constraints)


def _rank(known: _Known, signs: Sequence[float]) -> tuple[float, float]:
    cost = signs[0] * known.values[0]
    return known.violation, math.inf if math.isnan(cost) else cost


def _placed(genes: dict[str, Any], space: Space) -> tuple[Floats, set[str]]:
    """The row nearest to these genes, and the names of any in which it differs."""
    nearest, moved = {}, set()
    for name, gene in space.plain_genes.items():
        try:
            nearest[name] = _own_value(gene, genes[name])
            gene.encode(nearest[name])
        except (KeyError, ValueError):
            nearest[name] = _nearest_value(gene, genes.get(name))
            moved.add(name)
    row = space.encode([nearest])[1][0]
    active = space.values(row).keys()
    return row, (active ^ genes.keys()) | (moved & active)


def _own_value(gene: PlainGene, stored: Any) -> Any:
    """An option is stored by its name. Raises ValueError if this gene has none of that name."""
    if not isinstance(gene, Choice | Permutation):
        return stored

    def option(name: Any) -> Any:
        index = index_of(name, gene.names)
        return gene.options[list(map(str, gene.names)).index(str(name)) if index is None else index]

    if isinstance(gene, Choice):
        return option(stored)
    return list(map(option, stored if isinstance(stored, list) else ITEM.findall(str(stored))))


def _nearest_value(gene: PlainGene, stored: Any) -> Any:
    """The middle of its range, unless it had a number."""
    unit = np.full((1, gene.width) if gene.width > 1 else 1, 0.5)
    if isinstance(gene, Float | Int) and isinstance(stored, int | float) and gene.count > 1:
        unit = gene.coordinates(np.clip([float(stored)], gene.low, gene.high)).clip(0, 1)
    return gene.value(gene.decode(unit, {})[0].tolist())


def _from_run(source: Path | str, settings: ObjectiveSettings) -> Iterator[_Known]:
    """Not those that failed or were stopped, since they have no score."""
    run, form = StoredRun(open_store(source)), settings.answer_format
    has_other_names = run.objective_names and form.names and run.objective_names != list(form.names)
    if tuple(run.signs) != settings.signs or has_other_names:
        raise InputError(f"problem.warm_start: {source} has another `direction`.")
    stored = run.facts.get("plan", {}).get("config", {}).get("problem", {})
    old_bounds = tuple(map(Bound.parse, stored.get("constraints", ())))
    for generation in run.generations():
        is_scored = np.isin(generation.outcomes["status"], (Status.OK, Status.IMPORTED))
        for outcome, row in zip(
            generation.outcomes[is_scored], generation.rows[is_scored], strict=True
        ):
            position, values = int(outcome["position"]), outcome["values"].tolist()
            note = generation.notes.get(position, {}).copy()
            note.pop("log", None)
            note.pop("score_label", None)
            note["origin"], violation = (
                id_of(generation.number, position),
                float(outcome["violation"]),
            )
            if old_bounds != tuple(form.bounds):
                returned = note.get("constraints", [])[: -len(old_bounds) or None]
                outputs = {**note.get("metrics", {}), **dict(zip(form.names, values, strict=False))}
                if (excesses := _excesses(form.bounds, outputs)) is None:
                    continue
                note["constraints"] = [*returned, *excesses]
                violation = sum(max(0.0, own) for own in note["constraints"])
            if violation or not math.isnan(values[0]):
                is_summed = run.totals.has_violations and not note.get("constraints")
                yield _Known(run.space.values(row), values, violation, note, is_summed)


def _excesses(bounds: Sequence[Bound], outputs: dict[str, Any]) -> list[float] | None:
    """None if an output is not known."""
    with suppress(KeyError, ValueError):
        excesses = [bound.sign * (float(outputs[bound.name]) - bound.limit) for bound in bounds]
        return excesses if np.isfinite(excesses).all() else None
    return None


def _from_table(source: Path, settings: ObjectiveSettings, space: Space) -> Iterator[_Known]:
    """A row for each individual, with a column for each gene and objective, as a history has."""
    from evolve.data.reader import read_table  # slow to import

    table, form = read_table(source), settings.answer_format
    value_names = value_columns(form.names, form.objectives)
    values = np.stack([table.numbers(table.column(name)) for name in value_names], axis=1)
    bounded = {b.name: table.numbers(table.column(b.name)) for b in form.bounds}
    status, violation = _optional(table, "status"), _optional(table, "violation")
    violations = table.numbers(violation) if violation else np.zeros(table.rows)
    columns = {}
    for name, gene in space.plain_genes.items():
        if column := _optional(table, f"genes.{name}") or _optional(table, name):
            if isinstance(gene, Float | Int):
                table.numbers(column)  # which refuses text
            columns[name] = column
    used = [*columns.values(), *map(table.column, [*value_names, *bounded])]
    unused = [
        own.name for own in table.columns if own not in used and own.name not in HISTORY_COLUMNS
    ]
    if unused:
        log.warning(
            f"These columns of {source} are no genes here: {', '.join(map(repr, unused[:10]))}. "
            "If the scores depend on one, add it as a gene, pinned if you like."
        )
    pinned = {n: _nearest_value(g, None) for n, g in space.plain_genes.items() if g.count == 1}
    for row in range(table.rows):
        is_scored = not status or status.text(row).lower() not in ("stopped", "failed", "cached")
        metrics: dict[str, Any] = {name: float(own[row]) for name, own in bounded.items()}
        excesses = _excesses(form.bounds, metrics)
        if not is_scored or excesses is None or not np.isfinite(values[row]).all():
            continue
        cells = {name: _cell(own, row, space.plain_genes[name]) for name, own in columns.items()}
        genes = pinned | {name: cell for name, cell in cells.items() if cell is not None}
        total = max(sum(max(0.0, own) for own in excesses), float(np.nan_to_num(violations[row])))
        metrics = {name: own for name, own in metrics.items() if name not in form.names}
        note: Note = {"origin": f"row {row + 1}", "metrics": metrics, "constraints": excesses}
        yield _Known(genes, values[row].tolist(), total, note, violation is not None)


def _optional(table: Table, name: str) -> Column | None:
    with suppress(TableError):
        return table.column(name)
    return None


def _cell(column: Column, row: int, gene: PlainGene) -> Any:
    text = column.text(row)
    folded = unicodedata.normalize("NFKC", text).casefold()
    named = [name for name in gene.names if folded in (str(name).casefold(), json.dumps(name))]
    if isinstance(gene, Choice) and named:
        return text if text in named else named[0]
    if isinstance(gene, Choice) and column.values is not None:  # such as the option "01"
        for name in gene.names:
            with suppress(TypeError, ValueError):
                if isinstance(name, str) and float(name) == column.values[row]:
                    return name
    if column.values is None or isinstance(gene, Permutation):
        return text or None
    return None if math.isnan(number := float(column.values[row])) else number
