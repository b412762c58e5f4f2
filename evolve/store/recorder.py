"""Writing a run: a driver's changes are queued, and committed at short intervals by a thread.

Queuing a change is a single step, and each commit is a transaction. So the store always holds a
state that the driver was in, whenever a signal or a kill arrives.
"""

import io
import json
import logging
import math
import os
import socket
import threading
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evolve.arrays import Arrays
from evolve.errors import InputError, RunFailed
from evolve.evaluation import Worker
from evolve.ga.method import to_arrays
from evolve.ga.results import Generation, Status, Totals
from evolve.store.base import Change, Key, Row, RunStore, Session, StoreBusy, StoreUnreachable
from evolve.store.run import METHOD_STATE, StoredRun

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 1.0
FIRST_COMMIT_PATIENCE_SECONDS = 30
LAST_NUMBER = 2**62
PROGRESS_TABLES = ("facts", "arrays", "workers", "generations", "open_broods", "open_outcomes")

# A row is encoded only when it is committed, since a later change often replaces it first.
LazyRow = Callable[[], Row]


class Recorder:
    """One session of a run. What it is given must not change afterwards.

    Without the thread, it commits when asked to, or when a change finds that overdue.
    """

    def __init__(
        self,
        store: RunStore,
        earlier: StoredRun | None,
        facts: Mapping[str, Any],
        options: Mapping[str, Any],
        starts_over: bool,
        has_thread: bool = True,
    ) -> None:
        self._store, now = store, time.time()
        number = earlier.session.id + 1 if earlier else 1
        host, asked = socket.gethostname(), json.dumps(options)
        self._session = Session(number, host, os.getpid(), now, asked, now, "running", None)
        workers = earlier.workers if earlier and not starts_over else []
        self._workers = {worker: number for number, worker in enumerate(workers)}
        self._shows_open_generations = True  # as an earlier driver may have left it
        self._queue: deque[Change[LazyRow]] = deque()
        self._unwritten: Change[LazyRow] = Change()
        self._committing = threading.RLock()
        self._tried_at = self._committed_at = time.monotonic()
        self._failure: Exception | None = None
        self._obstacle_is_outage = False
        self._closing = threading.Event()

        cleared = dict.fromkeys(PROGRESS_TABLES, range(0)) if starts_over else {}
        self._queue.append(Change({"facts": _fact_rows(facts)}, cleared))
        if not self.commit(FIRST_COMMIT_PATIENCE_SECONDS):
            raise InputError(f"Cannot write to {store.name}: another program holds it open.")
        self._thread = threading.Thread(target=self._keep_committing, daemon=True)
        if has_thread:
            self._thread.start()

    # What a driver records

    def save_facts(self, **facts: Any) -> None:
        self._add(Change({"facts": _fact_rows(facts)}))

    def save_arrays(self, name: str, arrays: Arrays) -> None:
        self._add(Change({"arrays": {(name,): lambda: (_npz(arrays),)}}))

    def worker_id(self, worker: Worker) -> int:
        if worker not in self._workers:
            platforms = list(dict.fromkeys(known.platform for known in self._workers))
            if platforms and worker.platform not in platforms:
                log.warning(
                    f"{worker.host} has {worker.platform}, but the run began on {platforms[0]}. "
                    "Its results may differ in their last bits, and the history with them."
                )
            self._add(Change({"workers": {(len(self._workers),): lambda: worker}}))
            self._workers[worker] = len(self._workers)
        return self._workers[worker]

    def save_offspring(self, generation: int, arrays: Callable[[], Arrays]) -> None:
        self._add(Change({"open_broods": {(generation,): lambda: (_npz(arrays()),)}}))

    def save_told(self, part: Generation) -> None:
        self._add(Change({"open_outcomes": _outcome_rows([part])}))

    def replace_told(self, parts: Iterable[Generation]) -> None:
        """In place of all the results that were saved of the open generations."""
        self._add(Change({"open_outcomes": _outcome_rows(parts)}, {"open_outcomes": range(0)}))

    def save_closed(self, generation: Generation, totals: Totals, state: object) -> None:
        still_open = range(totals.generations, LAST_NUMBER)
        change: Change[LazyRow] = Change(
            {
                "generations": _generation_row(generation, totals),
                "facts": _fact_rows({"tally": vars(totals), "checkpoint": vars(totals)}),
                "arrays": {(METHOD_STATE,): lambda: (_npz(to_arrays(state)),)},
            },
            {"open_broods": still_open, "open_outcomes": still_open},
        )
        if self._shows_open_generations:
            change.keep["generations"] = range(generation.number)
            self._shows_open_generations = False
        self._add(change)

    def save_preview(self, preview: Sequence[tuple[Generation, Totals]]) -> None:
        """Show what is known of the open generations. They stay open, for a later driver."""
        (first, _), (_, totals) = preview[0], preview[-1]
        rows = {key: row for pair in preview for key, row in _generation_row(*pair).items()}
        facts = _fact_rows({"tally": vars(totals)})
        self._shows_open_generations = True
        closed = {"generations": range(first.number)}
        self._add(Change({"generations": rows, "facts": facts}, keep=closed))

    def save_totals(self, closed: Totals, shown: Totals) -> None:
        self.save_facts(checkpoint=vars(closed), tally=vars(shown))

    # Committing

    def check(self) -> None:
        """Raise whatever has kept the thread from committing."""
        if self._failure:
            raise self._failure

    def commit(self, patience: float = math.inf) -> bool:
        """Write everything now, waiting up to `patience` seconds for readers to let go."""
        started, has_warned = time.monotonic(), False
        while not self._try_commit():
            self.check()
            waited = time.monotonic() - started
            if waited > 1 and not has_warned:
                name = self._store.name
                cause = (
                    f"{name} does not answer"
                    if self._obstacle_is_outage
                    else f"Another program holds {name} open"
                )
                log.warning(f"{cause}, so saving must wait.")
                has_warned = True
            if waited > patience:
                return False
        return True

    def end(self, state: str, message: str, patience: float = math.inf) -> None:
        self.close()
        readable = message.encode(errors="replace").decode()
        self._session = self._session._replace(state=state, message=readable)
        self.commit(patience)

    def close(self) -> None:
        self._closing.set()
        if self._thread.ident:
            self._thread.join()

    def _add(self, change: Change[LazyRow]) -> None:
        self._queue.append(change)
        # An objective that holds the GIL starves the thread.
        if time.monotonic() - self._tried_at > 2 * self._store.commit_seconds:
            self._try_commit()
        if self._obstacle_is_outage:  # results that cannot be saved must not pile up
            self.commit()
        self.check()

    def _keep_committing(self) -> None:
        while not self._closing.wait(self._store.commit_seconds):
            is_due = time.monotonic() - self._committed_at > HEARTBEAT_SECONDS
            if self._queue or self._unwritten.rows or is_due:
                self._try_commit()

    def _try_commit(self) -> bool:
        with self._committing:
            self._tried_at = time.monotonic()
            for _ in range(len(self._queue)):
                self._unwritten.extend(self._queue[0])
                self._queue.popleft()  # last, so that an interruption here loses nothing
            rows = {
                table: {key: encode() for key, encode in lazy_rows.items()}
                for table, lazy_rows in self._unwritten.rows.items()
            }
            session = self._session._replace(heartbeat=time.time())
            rows["sessions"] = {session[:1]: session[1:]}
            try:
                self._store.append(Change(rows, self._unwritten.keep))
            except StoreBusy as obstacle:
                self._obstacle_is_outage = isinstance(obstacle, StoreUnreachable)
                return False
            except (RunFailed, InputError) as failure:
                self._failure = failure
                return False
            self._unwritten, self._committed_at = Change(), time.monotonic()
            self._obstacle_is_outage = False
            return True


def _fact_rows(facts: Mapping[str, Any]) -> dict[Key, LazyRow]:
    def row(value: object) -> LazyRow:
        return lambda: (json.dumps(value),)

    return {(name,): row(value) for name, value in facts.items()}


def _outcome_rows(parts: Iterable[Generation]) -> dict[Key, LazyRow]:
    def row(part: Generation) -> LazyRow:
        return lambda: (_packed(part.outcomes), json.dumps(part.notes))

    return {(p.number, int(p.outcomes["position"][0])): row(p) for p in parts if len(p.outcomes)}


def _generation_row(generation: Generation, totals: Totals) -> dict[Key, LazyRow]:
    ranking, outcomes = generation.ranking, generation.outcomes
    values = outcomes["values"][ranking[outcomes["status"][ranking] != Status.STOPPED], 0]
    leader, median = values[[0, len(values) // 2]].tolist() if len(values) else (None, None)
    # Packed here, since the thread would wait for the GIL after each call to zlib.
    row = (
        totals.evaluations,
        totals.best["values"][0] if totals.best else None,
        leader,
        median,
        _packed(generation.outcomes),
        json.dumps(generation.notes),
        _packed(generation.rows),
    )
    return {(generation.number,): lambda: row}


def _packed(array: NDArray[Any]) -> bytes:
    return zlib.compress(array.tobytes(), level=0)


def _npz(arrays: Any) -> bytes:
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()
