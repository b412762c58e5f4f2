"""A model's predictions for a table, which line up with its rows."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from evolve.arrays import Floats, Indices
from evolve.data.categories import encode, is_symbol
from evolve.data.columns import is_surely_code
from evolve.data.frames import arrow_table, arrow_table_of_rows, from_arrow
from evolve.data.reader import Reading, read_table
from evolve.data.records import GAP, check_step, find_records
from evolve.data.table import Column, Table, TableError, check_unit
from evolve.fitting.predictor import Request
from evolve.networks.model import Model, ModelError

AS_FITTED = "when the model was fitted"


def predict_frame(model: Model, frame: Any, request: Request) -> Floats:
    """`frame` may also be an array of objects, with a column for each of the model's."""
    is_array = isinstance(frame, np.ndarray)
    arrow = arrow_table_of_rows(model.columns, frame) if is_array else arrow_table(frame)
    return Matched(model, from_arrow("X", arrow, model.missing)).predict(request)


@dataclass
class Matched:
    """A table whose columns are matched to a model's."""

    model: Model
    table: Table
    has_targets: bool = False
    notes: list[str] = field(default_factory=list)  # on whatever is doubtful

    @classmethod
    def read(cls, model: Model, path: Path, reading: Reading, has_targets: bool = False) -> Self:
        missing = [*model.missing, *reading.missing]
        categories = {text.casefold() for own in model.categories.values() for text in own}
        table = read_table(path, replace(reading, missing=missing, categories=categories))
        return cls(model, table, has_targets, list(table.notes))

    def predict(self, request: Request) -> Floats:
        """A row for each of the file's, the empty ones too."""
        model, table = self.model, self.table
        request.check(model)
        width = len(model.targets.names) * (3 if request.interval else 1)
        outputs = np.full((table.rows + len(table.empty.after) + request.ahead, width), np.nan)
        if model.memory:
            self._predict_records(request, outputs)
        else:
            outputs[self.places] = request.run(model, self.rows)
            self._note_doubts(self.rows)
            if empty := len(table.empty.after):
                self.notes.append(f"Each empty row gets an empty prediction, {empty:,} in all.")
        return outputs

    def _predict_records(self, request: Request, outputs: Floats) -> None:
        """In place. The record that the file ends with goes on to the end of `outputs`."""
        records, seen, inputs = self._records(), [], len(self.model.inputs.names)
        last = next((own for own in records if own[-1] == self.table.rows - 1), records[-1])
        for record in records:
            places = self._places_of(record)
            if record is last:
                places = np.r_[places, self.places[-1] + 1 : len(outputs)]
            rows = np.full((len(places), len(self.model.columns)), np.nan)
            rows[np.flatnonzero(record != GAP)] = self.rows[record[record != GAP]]
            try:
                predicted = request.run(self.model, rows)
            except ModelError as error:
                if len(records) == 1:
                    raise
                self.notes.append(
                    f"The record from row {record[0] + 1} gets no prediction. {error}"
                )
                continue
            outputs[places[places != GAP]] = predicted[places != GAP]
            if request.simulate:
                rows[:, inputs:] = predicted[:, : len(self.model.targets.names)]
            seen.append(rows)
        if not seen:
            raise ModelError(self.notes[-1])
        self._note_doubts(np.vstack(seen))
        self._note_start(request, len(records))

    @cached_property
    def places(self) -> Indices:
        """Of the table's rows, among those and the empty ones."""
        rows = np.arange(self.table.rows)
        return rows + np.searchsorted(self.table.empty.after, rows, "right")

    @cached_property
    def rows(self) -> Floats:
        """With a column for each of the model's. Those that it does not read are NaN."""
        rows = np.full((self.table.rows, len(self.model.columns)), np.nan)
        for place, column in self._columns.items():
            name = self.model.columns[place]
            is_category = name in self.model.categories
            rows[:, place] = (
                self._codes(name, column) if is_category else self.numbers(name, column)
            )
            if self.model.memory and np.isnan(rows[:, place]).all():
                raise TableError(
                    f"The model needs {name!r}, which is empty in {self.table.source}."
                )
        return rows

    def actual(self) -> Floats:
        """The measured targets, with a row for each prediction."""
        model, table = self.model, self.table
        names = (*model.inputs.names, *model.targets.names)
        actual = np.full((table.rows + len(table.empty.after), len(model.targets.names)), np.nan)
        for o, name in enumerate(model.targets.names):
            column = self._column(name, len(names) - len(model.targets.names) + o, len(names))
            actual[self.places, o] = self.numbers(name, column)
        return actual

    def numbers(self, name: str, column: Column) -> Floats:
        check_unit(column, self.model.units.get(name, ""), self.table.source, AS_FITTED)
        values, model = self.table.numbers(column), self.model
        if name in model.columns:
            low, high = model.input_range[:, model.columns.index(name)]
            far = values[(values < 2 * low - high) | (values > 2 * high - low)]
            for value in (far.min(), far.max()) if len(far) else ():
                if is_surely_code(value):
                    raise TableError(
                        f"Column {name!r} holds {value:.15g}, far from the fitted {low:.6g} to "
                        f"{high:.6g}. If that stands for a gap, add --missing {value:.15g}."
                    )
        return values

    @cached_property
    def _columns(self) -> dict[int, Column]:
        """Those that the model reads."""
        model = self.model
        width = len(model.inputs.names + model.targets.names if self.has_targets else model.columns)
        return {place: self._column(model.columns[place], place, width) for place in model.used}

    def _column(self, name: str, place: int, width: int) -> Column:
        """By name, or by place if the table has no header, and the `width` that is expected."""
        try:
            return self.table.column(name)
        except TableError:
            if self.table.has_header or len(self.table.columns) != width:
                raise
            return self.table.columns[place]

    def _codes(self, name: str, column: Column) -> Floats:
        categories, (texts, places) = self.model.categories[name], column.distinct
        codes = encode(column, categories)
        unknown = []
        for text, code in zip(texts, codes[np.unique(places, return_index=True)[1]], strict=True):
            if np.isnan(code):
                if text:
                    unknown.append(text)
            elif is_symbol(text) and text != (known := categories[int(code)]):
                self.notes.append(f"Read {text!r} in {name!r} as the category {known!r}.")
        if unknown:
            listed = ", ".join(map(repr, sorted(unknown)[:5])) + (
                " ..." if len(unknown) > 5 else ""
            )
            complaint = f"The model has not seen {listed} in {name!r}"
            if self.model.memory:  # every later row would rest on a guess
                raise TableError(f"{complaint}. It knows {', '.join(map(repr, categories))}.")
            self.notes.append(f"{complaint}, so that counts as missing.")
        return codes

    def _records(self) -> list[Indices]:
        table, model = self.table, self.model
        named = {name.casefold() for name in model.columns}
        used, group = set(self._columns.values()), None
        others = [c for c in table.columns if c not in used and c.name.casefold() not in named]
        with suppress(TableError):
            group = table.column(model.group) if model.group else None
        found = find_records(table, [column for column in others if column is not group], group)
        self.notes += found.notes + check_step(found.step, model.step, table.source, AS_FITTED)
        return found.rows

    def _places_of(self, record: Indices) -> Indices:
        """Where each step's prediction goes. Empty rows stand for the gaps."""
        steps = np.arange(len(record))
        last = np.maximum.accumulate(np.where(record == GAP, 0, steps))  # the step with a row
        places = self.places[record[last]] + steps - last
        following = self.places[np.minimum(record[last] + 1, self.table.rows - 1)]
        return np.where((record == GAP) & (places >= following), GAP, places)

    def _note_doubts(self, rows: Floats) -> None:
        model = self.model
        inputs = [place for place in model.used if place < len(model.inputs.names)]
        if gaps := np.count_nonzero(np.isnan(rows[:, inputs]).any(axis=1)):
            fate = "which keeps its last value" if model.memory else "and get no prediction"
            self.notes.append(f"{gaps} of {len(rows)} rows lack an input, {fate}.")
        if outside := np.count_nonzero(model.is_outside(rows)):
            self.notes.append(
                f"{outside} of {len(rows)} rows lie outside the range the model was fitted on."
            )

    def _note_start(self, request: Request, records: int) -> None:
        reads = f"The model reads {self.model.memory} rows back"
        if records > 1:
            self.notes.append(f"Each of the {records:,} records starts afresh.")
            if request.ahead:
                self.notes.append("Only the last is forecast ahead.")
        if not request.simulate:
            self.notes.append(f"{reads}, so as many get no prediction.")
        elif request.warmup is not None and request.warmup < self.model.memory:
            self.notes.append(
                f"{reads}, which is more than the warm-up. "
                "It takes the series to have stood still before the first row."
            )
