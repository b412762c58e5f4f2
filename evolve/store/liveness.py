"""Whether a run's driver is alive.

A driver holds a file lock, which the kernel frees the moment it dies. Some network file systems
keep locks to one host, so it also writes a heartbeat.
"""

import socket
import sqlite3
import time
from pathlib import Path
from typing import NamedTuple

LOCK_NAME = "driver.lock"
HEARTBEAT_SECONDS = 1.0
SILENCE_SECONDS = 15.0  # allows for a slow disk, and for clocks that differ a little


class Session(NamedTuple):
    """One driver's turn at a run."""

    id: int
    host: str
    pid: int
    heartbeat: float
    state: str
    message: str | None

    @property
    def was_just_heard(self) -> bool:
        return self.state == "running" and time.time() - self.heartbeat < SILENCE_SECONDS

    @property
    def is_remote(self) -> bool:
        return self.host != socket.gethostname()


def latest_session(database: sqlite3.Connection) -> Session:
    query = f"SELECT {', '.join(Session._fields)} FROM sessions ORDER BY id DESC LIMIT 1"
    rows = database.execute(query).fetchall()
    if not rows:
        raise sqlite3.DatabaseError("it lists no driver")
    return Session(*rows[0])


def is_alive(directory: Path, session: Session) -> bool:
    from filelock import FileLock, Timeout  # slow to import, and a finished run does not need it

    if session.is_remote:
        return session.was_just_heard
    try:
        with FileLock(directory / LOCK_NAME, timeout=0.06):  # another reader may be looking too
            return False
    except Timeout:
        return True
    except OSError:  # someone else's directory
        return session.was_just_heard
