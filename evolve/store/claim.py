"""One driver's hold on a run directory."""

import json
import os
import secrets
import socket
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from evolve.errors import InputError
from evolve.store.checkpoint import Checkpoint, read_checkpoint
from evolve.store.database import FILE_NAME, READER_PATIENCE_SECONDS, SCHEMA, connect, reading
from evolve.store.history import Layout
from evolve.store.liveness import HEARTBEAT_SECONDS, LOCK_NAME, Session, latest_session
from evolve.store.recorder import Recorder
from evolve.store.writer import insert

DRAFT_NAME = f"{FILE_NAME}.new"
# What a driver that was killed while creating its run leaves, and what file systems add.
HARMLESS = {LOCK_NAME, DRAFT_NAME, f"{DRAFT_NAME}-journal", ".DS_Store", "lost+found"}
PROGRESS_TABLES = ("facts", "arrays", "workers", "generations", "open_broods", "open_outcomes")


def new_directory(name: str) -> Path:
    return Path("runs") / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


class Claim:
    """Changes nothing on disk until `begin`."""

    def __init__(self, directory: Path, must_exist: bool) -> None:
        self.directory = directory
        self._path = directory / FILE_NAME
        self._is_new = not must_exist and not os.path.lexists(self._path)
        self._lock = FileLock(directory / LOCK_NAME, timeout=0.5)  # a reader may be testing it
        self.checkpoint = Checkpoint()

    def __enter__(self) -> Self:
        if self._is_new:
            self._refuse_other_files()
            return self
        session = self._session()
        self._take_lock(session)
        try:
            self._refuse_remote_driver(session)
            self.checkpoint = read_checkpoint(self.directory)
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def begin(self, plan: Any, layout: Layout, options: dict[str, Any]) -> Recorder:
        """Record a new session. A run that has no success yet starts over."""
        facts = [("plan", json.dumps(plan)), ("layout", json.dumps(layout))]
        if not self.checkpoint.has_success:
            self.checkpoint = Checkpoint()
        try:
            if self._is_new:
                session = self._create(facts, options)
            else:
                session = self._open_session(self._path, facts, options)
        except (OSError, sqlite3.Error) as error:
            reason = getattr(error, "strerror", error)
            raise InputError(f"Cannot write to {self.directory}: {reason}.") from None
        return Recorder(self._path, session, self.checkpoint.workers)

    def _create(self, facts: list[tuple[str, str]], options: dict[str, Any]) -> int:
        """The file gets its name only once it is whole."""
        self.directory.mkdir(parents=True, exist_ok=True)
        self._take_lock(None)
        self._refuse_other_files()
        draft = self.directory / DRAFT_NAME
        draft.write_bytes(b"")
        with closing(connect(draft, 0)) as database:
            database.executescript(f"BEGIN; {SCHEMA} COMMIT;")
        session = self._open_session(draft, facts, options)
        draft.replace(self._path)
        return session

    def _open_session(self, path: Path, facts: list[tuple[str, str]], options: Any) -> int:
        with closing(connect(path, READER_PATIENCE_SECONDS)) as database, database:
            database.execute("BEGIN EXCLUSIVE")
            if self.checkpoint.plan is None:
                for table in PROGRESS_TABLES:
                    database.execute(f"DELETE FROM {table}")
            insert(database, "facts", facts)
            now = time.time()
            cursor = database.execute(
                "INSERT INTO sessions VALUES (NULL, ?, ?, ?, ?, ?, 'running', NULL)",
                (socket.gethostname(), os.getpid(), now, json.dumps(options), now),
            )
            return cursor.lastrowid or 0

    def _session(self) -> Session:
        with reading(self.directory) as database:
            return latest_session(database)

    def _take_lock(self, holder: Session | None) -> None:
        try:
            self._lock.acquire()
        except Timeout:
            raise self._in_use(holder) from None
        except OSError as error:
            raise InputError(f"Cannot write to {self.directory}: {error.strerror}.") from None

    def _refuse_remote_driver(self, session: Session) -> None:
        """The lock was free, but it may not reach other hosts: listen for a few heartbeats."""
        if session.is_remote and session.was_just_heard:
            time.sleep(3 * HEARTBEAT_SECONDS)
            later = self._session()
            if later.state == "running" and later != session:
                raise self._in_use(later)

    def _in_use(self, holder: Session | None) -> InputError:
        who = f" (process {holder.pid} on {holder.host})" if holder else ""
        return InputError(
            f"Another driver{who} is running {self.directory}. "
            "Stop it first, or follow it with `evolve status`."
        )

    def _refuse_other_files(self) -> None:
        try:
            others = sorted({entry.name for entry in self.directory.iterdir()} - HARMLESS)
        except FileNotFoundError:
            return
        except OSError as error:
            raise InputError(f"Cannot keep a run in {self.directory}: {error.strerror}.") from None
        if others:
            listed = ", ".join(others[:5]) + (" ..." if len(others) > 5 else "")
            raise InputError(
                f"{self.directory} holds other files ({listed}). Choose a new or empty directory."
            )
