"""CSV output, a column at a time: formatting each number on its own would take most of the time."""

import csv
import io
from collections.abc import Sequence
from functools import lru_cache
from typing import TextIO

import numpy as np
import orjson

from evolve.arrays import Floats


def number_cells(values: Sequence[float | None]) -> list[str]:
    """The shortest text that reads back exactly. None and NaN are empty."""
    return _numbers_text(values)[1:-1].split(",")


def number_rows(numbers: Floats) -> list[str]:
    """Several columns as one: for each row, its cells with commas between them."""
    text = _numbers_text(np.ascontiguousarray(numbers))
    return [row[:-2] for row in text.split("[")[2:]]  # without the "]," or "]]" that ends each


def _numbers_text(numbers: object) -> str:
    text = orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY).decode()
    return text.replace("null", "") if "n" in text else text  # one letter is found far sooner


@lru_cache(1 << 12, typed=True)
def text_cell(value: object) -> str:
    """Quoted if need be, and never something that a spreadsheet would run as a formula."""
    if value is None or value == "":
        return ""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    csv.writer(line := io.StringIO()).writerow([f"'{value}" if is_formula else value])
    return line.getvalue().removesuffix("\r\n")


def write_header(output: TextIO, names: Sequence[str]) -> None:
    write_columns(output, [[text_cell(name)] for name in names])


def write_columns(output: TextIO, columns: Sequence[Sequence[str]]) -> None:
    lines = (",".join(cells) or '""' for cells in zip(*columns, strict=True))
    output.write("\n".join(lines) + "\n")
