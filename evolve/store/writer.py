"""Commits the driver's changes in the background, a few times a second.

Queuing a change is a single step, and each commit is a transaction. So the file always holds a
state that the driver was in, whenever a signal or a kill arrives.
"""

import json
import logging
import math
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from evolve.errors import RunFailed
from evolve.store.database import connect, one
from evolve.store.liveness import HEARTBEAT_SECONDS

log = logging.getLogger(__name__)

COMMIT_SECONDS = 0.4
OVERDUE_SECONDS = 0.8
READER_WAIT_SECONDS = 0.05
ROWS_A_STATEMENT = 2000

# Rows by their table and primary key. A row is encoded only if nothing replaces it before a commit.
Row = Callable[[], Sequence[Any]]
Change = dict[tuple[Any, ...], Row]


class Writer:
    def __init__(self, path: Path, session: int) -> None:
        self._path, self._session = path, session
        self._database = connect(path, READER_WAIT_SECONDS)
        self._queue: deque[tuple[Change, int]] = deque()
        self._unwritten: Change = {}
        self._first_open = 0
        self._committing = threading.RLock()
        self._tried_at = self._committed_at = time.monotonic()
        self._failure: RunFailed | None = None
        self._ending: tuple[str, str | None] = "running", None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_committing, daemon=True)
        self._thread.start()

    def queue(self, change: Change, first_open: int = 0) -> None:
        """Generations before `first_open` are complete, so their rows in open_* can go."""
        self._queue.append((change, first_open))
        # An objective that holds the GIL starves the thread.
        if time.monotonic() - self._tried_at > OVERDUE_SECONDS:
            self._try_commit()
        self.check()

    def check(self) -> None:
        if self._failure:
            raise self._failure

    def commit(self, patience: float = math.inf) -> None:
        """Write everything now, waiting up to `patience` seconds for readers to let go."""
        started, warned = time.monotonic(), False
        while not self._try_commit():
            self.check()
            waited = time.monotonic() - started
            if waited > 1 and not warned:
                log.warning(f"Another program holds {self._path} open, so it cannot be saved yet.")
                warned = True
            if waited > patience:
                return

    def end(self, state: str, message: str, patience: float = math.inf) -> None:
        self._closing.set()
        self._thread.join()
        self._ending = state, message
        self.commit(patience)

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._database.close()

    def _keep_committing(self) -> None:
        while not self._closing.wait(COMMIT_SECONDS):
            is_due = time.monotonic() - self._committed_at > HEARTBEAT_SECONDS
            if self._queue or self._unwritten or is_due:
                self._try_commit()

    def _try_commit(self) -> bool:
        with self._committing:
            self._tried_at = time.monotonic()
            for _ in range(len(self._queue)):
                change, first_open = self._queue[0]
                self._unwritten.update(change)
                self._first_open = max(self._first_open, first_open)
                self._queue.popleft()  # last, so that an interruption here loses nothing
            try:
                with self._database:
                    self._write()
            except sqlite3.Error as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    self._failure = RunFailed(f"Cannot write to {self._path}: {error}.")
                return False
            except RunFailed as failure:
                self._failure = failure
                return False
            self._unwritten, self._committed_at = {}, time.monotonic()
            return True

    def _write(self) -> None:
        database = self._database
        database.execute("BEGIN EXCLUSIVE")
        if one(database, "SELECT max(id) FROM sessions") != self._session:
            raise RunFailed(f"Another driver has taken over {self._path.parent}.")
        database.execute(
            "UPDATE sessions SET heartbeat = ?, state = ?, message = ? WHERE id = ?",
            (time.time(), *self._ending, self._session),
        )
        for table in ("open_broods", "open_outcomes"):
            database.execute(f"DELETE FROM {table} WHERE generation < ?", (self._first_open,))
        wanted = (
            key
            for key in sorted(self._unwritten, key=lambda key: key[0])
            if not (key[0].startswith("open_") and key[1] < self._first_open)
        )
        for table, keys in groupby(wanted, key=lambda key: key[0]):
            insert(database, table, [(*key[1:], *self._unwritten[key]()) for key in keys])


def insert(database: sqlite3.Connection, table: str, rows: Sequence[Sequence[Any]]) -> None:
    """Many rows a statement: each statement must win the GIL back from the search."""
    for first in range(0, len(rows), ROWS_A_STATEMENT):
        chunk = rows[first : first + ROWS_A_STATEMENT]
        slots = ",".join([f"({','.join('?' * len(chunk[0]))})"] * len(chunk))
        database.execute(f"REPLACE INTO {table} VALUES {slots}", list(chain.from_iterable(chunk)))


def json_row(value: object) -> Row:
    return lambda: [json.dumps(value)]
