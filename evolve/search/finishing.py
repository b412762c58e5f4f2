"""Making the most of the winner: its model, its files and the run's pictures."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from evolve.networks.model_file import to_json
from evolve.problems.base import Problem
from evolve.store.checkpoint import Checkpoint
from evolve.store.files import MODEL_NAME, write_best_files, write_whole
from evolve.store.recorder import Recorder
from evolve.store.records import Arrays, Best


@dataclass(frozen=True)
class Finisher:
    """Also the problem's `Notebook`. Pages that were written for another winner are ignored."""

    directory: Path
    saved: Checkpoint
    recorder: Recorder
    best: Best
    winners: list[list[float | None]]  # the genes of the best, and of any runners-up
    digests: dict[str, str]

    @cached_property
    def _winner(self) -> str:
        return _digest(json.dumps([self.winners, self.digests]).encode())

    def finish(self, problem: Problem, files: bytes | None) -> None:
        earlier, model_path = self.saved.product or {}, self.directory / MODEL_NAME
        model_digest = _digest(model_path.read_bytes()) if model_path.is_file() else None
        if earlier.get("winner") != self._winner or earlier["model"] != model_digest:
            product = problem.finish(np.array(self.winners, dtype=np.float64), self)
            files, model = (
                product.files or files,
                product.model and to_json(product.model).encode(),
            )
            if model:
                write_whole(model_path, model)
            facts = {
                "winner": self._winner,
                "row": self.best["row"],
                "model": model and _digest(model),
            }
            shown = {"metrics": product.metrics, "table": product.table}
            if files:
                write_best_files(self.directory, files)
            self.recorder.produced(facts | shown, product.figures)
        self.recorder.commit()

    def load(self, name: str) -> Arrays | None:
        page = dict(self.saved.arrays.get(f"notebook/{name}", {}))
        return page if page.pop("winner", None) == self._winner else None

    def save(self, name: str, arrays: Arrays) -> None:
        self.recorder.noted(f"notebook/{name}", {**arrays, "winner": np.array(self._winner)})


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
