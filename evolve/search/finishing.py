"""Making the most of the winner: its model, and the files that its evaluation wrote."""

import hashlib
import io
import json
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evolve.arrays import Arrays
from evolve.evaluation import Batch
from evolve.ga.results import Best, Results
from evolve.networks.model_file import to_json
from evolve.problems.base import Problem
from evolve.search.plan import Plan
from evolve.store.base import MODEL_FILE, WINNER_FOLDER
from evolve.store.recorder import Recorder

# The names of arrays in the store.
WINNER_FILES, LEADER_FILES, CHECKPOINT = "files/winner", "files/{}", "notebook/{}"


def save_artifacts(
    plan: Plan,
    problem: Problem,
    winners: Sequence[Sequence[float | None]],
    files: Callable[[], bytes | None],
    recorder: Recorder,
) -> None:
    """`winners` has the rows of the best and any runners-up. What is stored already is kept."""
    winner = _digest(json.dumps([winners, plan.stored.digests]).encode())
    earlier, model = plan.facts.get("product", {}), plan.store.read_file(MODEL_FILE)
    if earlier.get("winner") == winner and earlier["model"] == (model and _digest(model)):
        return
    checkpoints = _Checkpoints(winner, plan.arrays, recorder)
    artifacts = problem.finish(np.array(winners, dtype=np.float64), checkpoints)
    model = to_json(artifacts.model).encode() if artifacts.model else None
    if model:
        plan.store.write_files({MODEL_FILE: model})
    if packed := files():
        archive = zipfile.ZipFile(io.BytesIO(packed))
        unpacked = {f"{WINNER_FOLDER}/{name}": archive.read(name) for name in archive.namelist()}
        plan.store.write_files(unpacked, replacing=WINNER_FOLDER)
    made: dict[str, Any] = {"winner": winner, "row": winners[0], "model": model and _digest(model)}
    made |= {"metrics": artifacts.metrics, "table": artifacts.table}
    recorder.save_facts(product=made, figures=artifacts.figures)


@dataclass(frozen=True)
class _Checkpoints:
    """Of the final training. Those that were saved for another winner are ignored."""

    winner: str
    saved: Mapping[str, Arrays]
    recorder: Recorder

    def load(self, name: str) -> Arrays | None:
        arrays = dict(self.saved.get(CHECKPOINT.format(name), {}))
        return arrays if arrays.pop("winner", None) == self.winner else None

    def save(self, name: str, arrays: Arrays) -> None:
        labelled = {**arrays, "winner": np.array(self.winner)}
        self.recorder.save_arrays(CHECKPOINT.format(name), labelled)


class WinnerFiles:
    """Only the leader of an open generation can become the best, so only its files are kept."""

    def __init__(self, plan: Plan, signs: Sequence[float], recorder: Recorder) -> None:
        self._recorder, self._signs, self._slots = recorder, signs, plan.config.ga.overlap + 1
        self._kept = {name: kept for name, kept in plan.arrays.items() if name.startswith("files/")}

    def offer(self, batch: Batch, results: Results) -> None:
        for index, packed in results.files.items():
            # A later generation takes the slot over; within one, the better and then the earlier.
            sort_key = results.sort_key(index, self._signs)
            rank = [-batch.generation, *sort_key, batch.positions[index]]
            slot = self._slot(batch.generation)
            if slot not in self._kept or rank < self._kept[slot]["rank"].tolist():
                self._keep(slot, {"rank": np.array(rank), "zip": np.frombuffer(packed, np.uint8)})

    def keep_if_best(self, best: Best | None) -> None:
        if self._kept and best and not self._holds(WINNER_FILES, best):
            slot = self._slot(best["generation"])
            if self._holds(slot, best):
                self._keep(WINNER_FILES, self._kept[slot])

    def of(self, best: Best) -> bytes | None:
        if not self._holds(WINNER_FILES, best):
            return None
        return self._kept[WINNER_FILES]["zip"].tobytes()

    def _holds(self, name: str, best: Best) -> bool:
        place = [-best["generation"], best["index"]]  # the first and the last entry of a rank
        return name in self._kept and self._kept[name]["rank"][[0, -1]].tolist() == place

    def _slot(self, generation: int) -> str:
        return LEADER_FILES.format(generation % self._slots)

    def _keep(self, name: str, arrays: Arrays) -> None:
        self._kept[name] = arrays
        self._recorder.save_arrays(name, arrays)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
