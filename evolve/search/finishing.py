"""Making the most of the winner: its model, its files and the run's pictures."""

import hashlib
import io
import json
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from evolve.arrays import Arrays
from evolve.networks.model_file import to_json
from evolve.problems.base import Problem
from evolve.store.base import MODEL_FILE, WINNER_FOLDER, RunStore
from evolve.store.recorder import Recorder
from evolve.store.records import Best
from evolve.store.run import Checkpoint


@dataclass(frozen=True)
class Finisher:
    """Also the problem's `Checkpoints`. Pages that were written for another winner are ignored."""

    store: RunStore
    earlier: dict[str, Any]  # the product that is stored
    saved: Checkpoint
    recorder: Recorder
    best: Best
    winners: list[list[float | None]]  # the genes of the best, and of any runners-up
    digests: dict[str, str]

    @cached_property
    def _winner(self) -> str:
        return _digest(json.dumps([self.winners, self.digests]).encode())

    def finish(self, problem: Problem, files: Callable[[], bytes | None]) -> None:
        saved_model = self.store.read_file(MODEL_FILE)
        digest = None if saved_model is None else _digest(saved_model)
        if self.earlier.get("winner") != self._winner or self.earlier["model"] != digest:
            product = problem.finish(np.array(self.winners, dtype=np.float64), self)
            model = product.model and to_json(product.model).encode()
            if model:
                self.store.write_files({MODEL_FILE: model})
            if packed := files():
                archive = zipfile.ZipFile(io.BytesIO(packed))
                unpacked = {f"{WINNER_FOLDER}/{n}": archive.read(n) for n in archive.namelist()}
                self.store.write_files(unpacked, replacing=WINNER_FOLDER)
            facts = {
                "winner": self._winner,
                "row": self.best["row"],
                "model": model and _digest(model),
                "metrics": product.metrics,
                "table": product.table,
            }
            self.recorder.save_facts(product=facts, figures=product.figures)
        self.recorder.commit()

    def load(self, name: str) -> Arrays | None:
        page = dict(self.saved.arrays.get(f"notebook/{name}", {}))
        return page if page.pop("winner", None) == self._winner else None

    def save(self, name: str, arrays: Arrays) -> None:
        self.recorder.save_arrays(f"notebook/{name}", {**arrays, "winner": np.array(self._winner)})


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
