"""Tables from data frames, and from Parquet and Feather files."""

from collections.abc import Collection, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from evolve.data.building import build_columns
from evolve.data.headers import Heading
from evolve.data.table import Cells, Table, TableError, check_limits


def arrow_table(frame: Any) -> Any:
    """A data frame's columns. An index counts as one if it has a name or holds dates."""
    if not hasattr(frame, "index"):
        return pa.table(frame)
    if any(frame.index.names) or frame.index.dtype.kind == "M":
        frame = frame.reset_index(allow_duplicates=True)
    columns = []
    for _, cells in frame.items():
        if cells.dtype == object:  # pyarrow takes no mixture of types
            cells = cells.map(str, na_action="ignore")
        column = pa.array(cells, from_pandas=True)
        if pa.types.is_dictionary(column.type):  # Parquet would turn numbered ones into numbers
            column = column.cast("string").dictionary_encode()
        columns.append(column)
    return pa.table(columns, names=list(map(str, frame.columns)))


def from_arrow(source: str, arrow: Any, missing: Collection[str] = ()) -> Table:
    check_limits(source, *arrow.shape)
    pairs = zip(arrow.column_names, arrow.columns, strict=True)
    kept = [
        (name, cells)
        for name, cells in pairs
        if not name.startswith("__index_level_") or _is_time(cells)
    ]
    kept = [(name, cells) for name, cells in kept if not pa.types.is_nested(cells.type)]
    if not kept:
        raise TableError(f"{source} has no columns of numbers or texts.")
    headings = [Heading(name.strip()) for name, _ in kept]
    try:
        cells = [_as_cells(own) for _, own in kept]
    except pa.ArrowException as error:
        raise TableError(f"Cannot read {source}: {error}.") from None
    columns, notes = build_columns(headings, cells, missing, lambda row: f"row {row + 1}", set())
    return Table(source, len(arrow), columns, notes=notes)


def _is_time(cells: Cells) -> bool:
    return pa.types.is_temporal(cells.type)


def _as_cells(cells: Cells) -> Cells:
    kind = cells.type
    if pa.types.is_dictionary(kind):
        return cells
    if pa.types.is_duration(kind):
        return pc.divide(cells, pa.scalar(1, pa.duration("s")))
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    return cells.cast("float64", safe=False) if is_number else cells.cast("string")


def arrow_table_of_rows(names: Sequence[str], rows: Any) -> Any:
    """From an array of any objects."""
    columns = [[None if cell is None else str(cell) for cell in own] for own in rows.T.tolist()]
    return pa.table([pa.array(own, pa.string()) for own in columns], names=list(names))


def as_parquet(frame: Any) -> bytes:
    import pyarrow.parquet  # slow to import

    try:
        pyarrow.parquet.write_table(arrow_table(frame), stream := pa.BufferOutputStream())
    except pa.ArrowException as error:
        raise TableError(f"Cannot read the data frame: {error}.") from None
    return stream.getvalue().to_pybytes()
