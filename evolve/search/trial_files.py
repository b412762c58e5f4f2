"""The files that evaluations wrote: whose are asked for, and how long they stay in the run."""

import math
from collections.abc import Iterable

import numpy as np

from evolve.evaluation import ALL_FILES, NO_FILES, Batch, WantedFiles
from evolve.ga.results import Best, Results, Totals, id_of, sort_key
from evolve.problems.base import Problem
from evolve.problems.trial import unzip_files
from evolve.search.plan import Plan
from evolve.store.base import TRIALS_FOLDER
from evolve.store.recorder import Recorder

FORMAT_1_PREFIX = "files/"  # of the arrays in which that format held the leaders' files


class TrialFiles:
    """They are written before their result is recorded, so a recorded best has its files."""

    def __init__(self, plan: Plan, problem: Problem, recorder: Recorder, is_seen: bool) -> None:
        self._store, self._signs = plan.store, problem.signs
        self._keep = plan.config.evaluation.keep if problem.writes_files and is_seen else "none"
        self._leaders: dict[int, tuple[float, ...]] = {}  # by open generation: sort key, position
        if not plan.continued:
            self._store.write_files({}, replacing=TRIALS_FOLDER)
        # Those that an earlier session kept for good are not this one's to remove.
        closed = plan.continued.snapshot.totals if plan.continued else Totals()
        self._held = {
            name
            for name in self._store.list_files(TRIALS_FOLDER)
            if name in _best_ids(closed) or _generation_of(name) >= closed.generations
        }
        for name, arrays in plan.arrays.items():
            if name.startswith(FORMAT_1_PREFIX) and arrays:
                generation, position = arrays["rank"][[0, -1]].astype(int).tolist()
                self.write(id_of(-generation, position), arrays["zip"].tobytes())
                recorder.save_arrays(name, {})

    @property
    def are_wanted(self) -> bool:
        return self._keep != "none"

    def wanted(self, totals: Totals) -> WantedFiles:
        if self._keep != "best":
            return ALL_FILES if self._keep == "all" else NO_FILES
        to_beat = sort_key(totals.best, self._signs) if totals.best else (math.inf,)
        if len(self._signs) == 1:
            return WantedFiles(to_beat)
        front = np.reshape([values for values, _ in totals.front], (-1, len(self._signs)))
        return WantedFiles(to_beat, front * self._signs)

    def offer(self, batch: Batch, results: Results) -> None:
        """With one objective, only the leader of an open generation can become the best."""
        for index, packed in results.files.items() if self.are_wanted else ():
            number, position = batch.generation, int(batch.positions[index])
            rank, leader = (
                (*results.sort_key(index, self._signs), position),
                self._leaders.get(number),
            )
            if self._keep == "all" or len(self._signs) > 1:
                self.write(id_of(number, position), packed)
            elif leader is None or rank < leader:
                self._leaders[number] = rank
                self.write(id_of(number, position), packed)
                self._remove([id_of(number, int(leader[-1]))] if leader else ())

    def tidy(self, shown: Totals, generations: int) -> None:
        """Remove those that are not among the best, of the first so many generations."""
        self._leaders.pop(generations - 1, None)
        if self._keep == "best" and self._held:
            beaten = self._held - _best_ids(shown)
            self._remove([name for name in beaten if _generation_of(name) < generations])

    def of(self, best: Best) -> dict[str, bytes]:
        return self._store.read_folder(
            f"{TRIALS_FOLDER}/{id_of(best['generation'], best['index'])}"
        )

    def write(self, name: str, packed: bytes) -> None:
        folder = f"{TRIALS_FOLDER}/{name}"
        files = {f"{folder}/{own}": content for own, content in unzip_files(packed).items()}
        self._store.write_files(files, replacing=folder)
        self._held.add(name)

    def _remove(self, names: Iterable[str]) -> None:
        for name in names:
            self._store.write_files({}, replacing=f"{TRIALS_FOLDER}/{name}")
            self._held.discard(name)


def _best_ids(totals: Totals) -> set[str]:
    best = [id_of(totals.best["generation"], totals.best["index"])] if totals.best else []
    return {*best, *(note["id"] for note in totals.front_notes if note)}


def _generation_of(name: str) -> int:
    """-1 for a folder that the user has put there."""
    number = name.partition(".")[0]
    return int(number) if number.isdecimal() else -1
