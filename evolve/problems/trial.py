"""One evaluation of a user's code: the steps that it reports, and the files that it writes."""

import io
import math
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from evolve.evaluation import NOT_FINITE, Failure
from evolve.ga.early_stopping import Cutoffs, last_measured
from evolve.ga.results import Results

GENES_FILE = "genes.json"
MAX_STEPS = 100_000
MAX_RETURNED_BYTES = 1 << 30


class Curve:
    """The first objective's value at each step."""

    def __init__(self, cutoffs: Cutoffs | None, sign: float) -> None:
        self._cutoffs, self._sign, self._lowest_cost = cutoffs, sign, math.inf
        self.values: list[float | None] = []
        self.is_stopped = False

    def add(self, value: float) -> None:
        if len(self.values) == MAX_STEPS:
            raise Failure(f"The objective reported over {MAX_STEPS:,} steps. Report less often.")
        self.values.append(value if math.isfinite(value) else None)
        if math.isfinite(value):
            self._lowest_cost = min(self._lowest_cost, self._sign * value)
        if self._cutoffs:
            self.is_stopped = self._cutoffs.stops(len(self.values), self._lowest_cost)

    def add_to(self, results: Results) -> None:
        if self.values:
            results.notes.setdefault(0, {})["curve"] = self.values

    def stopped_results(self) -> Results:
        """With the last finite value. A trial that never had one has failed."""
        if (value := last_measured(self.values)) is None:
            return Results.failure(1, f"The objective's every step was nan{NOT_FINITE}")
        return Results(np.array([[value]]), notes={0: {"is_stopped": True}})


def zip_files(folder: Path, given: Mapping[Path, int], printed: Mapping[str, bytes]) -> bytes:
    """What was printed and written, the smallest files first, up to the limit.

    `given` has the times of modification of the files that were there before.
    """
    written = [
        path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts
    ]
    files = {
        path.relative_to(folder).as_posix(): path
        for path in written
        if given.get(path) != path.stat().st_mtime_ns
    }
    buffer, room, left_out = io.BytesIO(), MAX_RETURNED_BYTES, []
    with zipfile.ZipFile(buffer, "w", strict_timestamps=False) as archive:
        for name, output in printed.items():
            archive.writestr(f"printed-{name}" if name in files else name, output)
            room -= len(output)
        for name, path in sorted(files.items(), key=lambda item: item[1].stat().st_size):
            room -= path.stat().st_size
            if room >= 0:
                archive.write(path, name)
            else:
                left_out.append(name)
        if left_out:
            archive.writestr("TOO_LARGE_TO_RETURN.txt", "\n".join(left_out) + "\n")
    return buffer.getvalue()


def unzip_files(packed: bytes) -> dict[str, bytes]:
    archive = zipfile.ZipFile(io.BytesIO(packed))
    return {name: archive.read(name) for name in archive.namelist()}
