"""The files that a winning evaluation wrote.

Only the leader of each open generation can become the best, so only its files are kept.
"""

import numpy as np

from evolve.arrays import Arrays
from evolve.evaluation import Evaluated
from evolve.store.recorder import Recorder
from evolve.store.records import Best
from evolve.store.run import Checkpoint

WINNER = "files/winner"


class Keepsakes:
    def __init__(self, saved: Checkpoint, recorder: Recorder, slots: int, signs: list[float]):
        self._recorder, self._slots, self._signs = recorder, slots, signs
        self._kept = {
            name: kept for name, kept in saved.arrays.items() if name.startswith("files/")
        }

    def offer(self, evaluated: Evaluated) -> None:
        batch, results = evaluated.batch, evaluated.results
        for row, content in results.files.items():
            # A later generation takes the slot over; within one, the better and then the earlier.
            rank = [-batch.generation, *results.standing(row, self._signs), batch.positions[row]]
            name = self._slot(batch.generation)
            if name not in self._kept or rank < self._kept[name]["rank"].tolist():
                self._keep(name, {"rank": np.array(rank), "zip": np.frombuffer(content, np.uint8)})

    def crown(self, best: Best | None) -> None:
        if self._kept and best and not self._is_of(WINNER, best):
            leader = self._slot(best["generation"])
            if self._is_of(leader, best):
                self._keep(WINNER, self._kept[leader])

    def files_of(self, best: Best) -> bytes | None:
        return self._kept[WINNER]["zip"].tobytes() if self._is_of(WINNER, best) else None

    def _is_of(self, name: str, best: Best) -> bool:
        place = [-best["generation"], best["index"]]
        return name in self._kept and self._kept[name]["rank"][[0, -1]].tolist() == place

    def _slot(self, generation: int) -> str:
        return f"files/{generation % self._slots}"

    def _keep(self, name: str, arrays: Arrays) -> None:
        self._kept[name] = arrays
        self._recorder.save_arrays(name, arrays)
