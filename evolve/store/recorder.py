"""What a driver can write to its run."""

import json
import logging
from pathlib import Path
from typing import Any

from evolve.evaluation import Worker
from evolve.figures import Figures
from evolve.store.records import Arrays, Generation, Notes, Outcomes, Tally, pack, pack_arrays
from evolve.store.writer import Change, Row, Writer, json_row

log = logging.getLogger(__name__)

STATE = "state"  # the GA's entry among the named arrays


class Recorder(Writer):
    """Arguments are encoded later, so they must not change once given."""

    def __init__(self, path: Path, session: int, workers: list[Worker]) -> None:
        super().__init__(path, session)
        self._workers = {worker: number for number, worker in enumerate(workers)}

    def worker_id(self, worker: Worker) -> int:
        if worker not in self._workers:
            platforms = list(dict.fromkeys(known.platform for known in self._workers))
            if platforms and worker.platform not in platforms:
                log.warning(
                    f"{worker.host} has {worker.platform}, but the run began on {platforms[0]}. "
                    "Its results may differ in their last bits, and the history with them."
                )
            self.queue({("workers", len(self._workers)): lambda: worker})
            self._workers[worker] = len(self._workers)
        return self._workers[worker]

    def asked(self, generation: int, brood: Arrays) -> None:
        self.queue({("open_broods", generation): _arrays_row(brood)})

    def evaluated(self, generation: int, outcomes: Outcomes, notes: Notes) -> None:
        key = "open_outcomes", generation, int(outcomes["position"][0])
        self.queue({key: lambda: (pack(outcomes), json.dumps(notes))})

    def completed(
        self, generation: Generation, leaders: tuple[float, float], tally: Tally, state: Arrays
    ) -> None:
        change = _shown(generation, leaders, tally)
        change["facts", "checkpoint"] = json_row(vars(tally))
        change["arrays", STATE] = _arrays_row(state)
        self.queue(change, first_open=tally.generations)

    def cut_short(self, generation: Generation, leaders: tuple[float, float], tally: Tally) -> None:
        """Show the start of a generation, which stays open for a later driver to complete."""
        self.queue(_shown(generation, leaders, tally))

    def clocked(self, checkpoint: Tally, shown: Tally) -> None:
        rows = json_row(vars(checkpoint)), json_row(vars(shown))
        self.queue({("facts", "checkpoint"): rows[0], ("facts", "tally"): rows[1]})

    def advised(self, advice: str) -> None:
        self.queue({("facts", "usage"): json_row(advice)})

    def noted(self, name: str, arrays: Arrays) -> None:
        self.queue({("arrays", name): _arrays_row(arrays)})

    def produced(self, product: dict[str, Any], figures: Figures) -> None:
        self.queue(
            {("facts", "product"): json_row(product), ("facts", "figures"): json_row(figures)}
        )


def _arrays_row(arrays: Arrays) -> Row:
    return lambda: [pack_arrays(arrays)]


def _shown(generation: Generation, leaders: tuple[float, float], tally: Tally) -> Change:
    # Packed here, since the writer's thread would wait for the GIL after each call to zlib.
    row = (
        tally.evaluations,
        tally.best["values"][0] if tally.best else None,
        *leaders,
        pack(generation.outcomes),
        json.dumps(generation.notes),
        pack(generation.genes),
    )
    return {
        ("generations", generation.number): lambda: row,
        ("facts", "tally"): json_row(vars(tally)),
    }
