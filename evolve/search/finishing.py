"""Making the most of the winner: its model, and the files that its evaluation wrote."""

import hashlib
import json
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evolve.arrays import Arrays
from evolve.networks.model_file import to_json
from evolve.problems.base import Problem
from evolve.search.plan import Plan
from evolve.store.base import MODEL_FILE, WINNER_FOLDER
from evolve.store.recorder import Recorder

log = logging.getLogger(__name__)

CHECKPOINT = "notebook/{}"  # the name of its arrays in the store


def save_artifacts(
    plan: Plan,
    problem: Problem,
    winners: Sequence[Sequence[float | None]],
    files: Callable[[], Mapping[str, bytes]],
    recorder: Recorder,
) -> None:
    """`winners` has the rows of the best and any runners-up. What is stored already is kept."""
    winner = _digest(json.dumps([winners, plan.stored.digests]).encode())
    earlier, model = plan.facts.get("product", {}), plan.store.read_file(MODEL_FILE)
    is_made = earlier.get("winner") == winner and earlier["model"] == (model and _digest(model))
    if is_made and ("effects" in earlier or not plan.request.finish):  # format 1 has no effects
        return
    checkpoints = _Checkpoints(winner, plan.arrays, recorder)
    artifacts = problem.finish(np.array(winners, dtype=np.float64), checkpoints)
    if warning := artifacts.notes.get("warning"):
        log.warning(warning)
    model = to_json(artifacts.model).encode() if artifacts.model else None
    if model:
        plan.store.write_files({MODEL_FILE: model})
    if problem.writes_files:  # an earlier winner's go in any case
        own = files()
        placed = {f"{WINNER_FOLDER}/{name}": content for name, content in own.items()}
        plan.store.write_files(placed, replacing=WINNER_FOLDER)
    made: dict[str, Any] = {"winner": winner, "row": winners[0], "model": model and _digest(model)}
    made |= {
        "metrics": artifacts.metrics,
        "table": artifacts.table,
        "notes": artifacts.notes,
        "effects": artifacts.effects,
    }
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


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
