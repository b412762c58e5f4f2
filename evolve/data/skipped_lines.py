"""Lines below a table's header that are no data: footers, comments and repeated headers."""

import re
from collections.abc import Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evolve.arrays import Flags, Indices
from evolve.data.cells import is_missing, parse_number
from evolve.data.lines import Kind
from evolve.data.shape import Row, Shape
from evolve.data.split_lines import SAMPLE_LINES, SplitLines
from evolve.data.summaries import SUMMARY

LONGEST_FOOTER = 1000


def end_of_table(text: SplitLines, shape: Shape, start: int) -> int:
    """The line after the table's last. Empty rows that no footer follows belong to the table."""
    filled = text.filled
    last = filled[np.searchsorted(filled, start) + 1 :][-LONGEST_FOOTER:].tolist()
    end = len(text.lines)
    for place in reversed(last):
        cells = text.cells(place)
        if _is_footer(cells, shape, is_set_apart=text.kinds[place - 1] == Kind.BLANK):
            end = place
        elif len(cells) >= shape.least_width and not shape.words(cells):
            break  # a line that is neither is dropped only along with a footer above it
    has_footer = end < len(text.lines)
    least = Kind.WORDS if has_footer else Kind.EMPTY if shape.width > 1 else Kind.BLANK
    return max(start + 1, end - int(np.argmax(text.kinds[:end][::-1] >= least)))


def _is_footer(cells: Row, shape: Shape, is_set_apart: bool) -> bool:
    present = {place: cell for place, cell in enumerate(cells) if not is_missing(cell)}
    if not present or not shape.units:
        return False
    place, first = next(iter(present.items()))
    if parse_number(first) or (len(cells) == shape.width and shape.has_labels(cells)):
        return False
    if place in shape.units:  # a label where a number belongs
        is_remark = first.startswith("#") or (shape.width > 1 and not shape.numbers(cells))
        return is_remark or is_set_apart or bool(SUMMARY.fullmatch(first))
    has_no_values = not shape.numbers(cells) and (len(cells) != shape.width or shape.words(cells))
    return bool(has_no_values and (is_set_apart or len(cells) < shape.least_width))


def repeated_header(
    body: SplitLines, above: SplitLines, top: int, shape: Shape
) -> tuple[Flags, Indices]:
    """Lines that repeat the header or the titles, as where files were joined end to end."""
    is_repeat = np.zeros(len(body.lines), bool)
    header = above.lines[top:][above.kinds[top:] > Kind.EMPTY]
    if not len(header) or not shape.units:
        return is_repeat, body.lines.numbers[:0]
    lengths = [pc.binary_length(own.texts).to_numpy() for own in (body.lines, header)]
    is_repeat = np.isin(*lengths, kind="sort")
    if is_repeat.any():
        alike = body.lines[is_repeat].texts
        is_repeat[is_repeat] = pc.is_in(alike, pa.array(header.texts)).to_numpy(
            zero_copy_only=False
        )
    restarts = np.flatnonzero(is_repeat)
    titles = {_first_words(above.cells(place)) for place in above.filled if place < top}
    for place in restarts.tolist():
        for earlier in range(place - 1, max(place - 3 - top, -1), -1):
            is_filled = body.kinds[earlier] > Kind.EMPTY
            if is_filled and not _is_title(body.cells(earlier), titles, shape):
                break
            is_repeat[earlier] = True
    return is_repeat, body.lines.numbers[restarts]


def _is_title(cells: Row, titles: set[str], shape: Shape) -> bool:
    words = _first_words(cells)
    return bool(words) and words in titles and not shape.is_clean(cells)


def _first_words(cells: Sequence[str]) -> str:
    """Without digits, so that "Run 2" is like "Run 1"."""
    return re.sub(r"[\W\d]", "", next(filter(None, cells), ""))


def comments(body: SplitLines, shape: Shape) -> Flags:
    is_comment = body.lines.first_bytes == ord("#")
    if any(text.startswith("#") for text in islice(shape.texts.get(0, ()), SAMPLE_LINES)):
        return np.zeros(len(body.lines), bool)  # they are labels
    is_comment[is_comment] = ~body.lines[is_comment].matches(r"^#(N/A|NULL!|[A-Z/0]+[!?])")
    return is_comment
