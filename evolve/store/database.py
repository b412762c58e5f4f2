"""The file format, and how to open it. docs/formats.md describes each table."""

import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from evolve.errors import InputError

FILE_NAME = "run.sqlite"
APPLICATION_ID = int.from_bytes(b"EVLV")
VERSION = 1
READER_PATIENCE_SECONDS = 30

SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};
CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE arrays (name TEXT PRIMARY KEY, npz BLOB NOT NULL);
CREATE TABLE sessions (
    id INTEGER PRIMARY KEY, host TEXT, pid INTEGER, started REAL, options TEXT,
    heartbeat REAL, state TEXT, message TEXT
);
CREATE TABLE workers (id INTEGER PRIMARY KEY, host TEXT, pid INTEGER, platform TEXT);
CREATE TABLE generations (
    number INTEGER PRIMARY KEY, evaluations INTEGER, best REAL, leader REAL, median REAL,
    outcomes BLOB NOT NULL, notes TEXT NOT NULL, genes BLOB NOT NULL
);
CREATE TABLE open_broods (generation INTEGER PRIMARY KEY, npz BLOB NOT NULL);
CREATE TABLE open_outcomes (
    generation INTEGER, position INTEGER, outcomes BLOB NOT NULL, notes TEXT NOT NULL,
    PRIMARY KEY (generation, position)
);
"""


def connect(path: Path, patience: float) -> sqlite3.Connection:
    """The journal is SQLite's default, since WAL is unsafe on NFS.

    Readers also ask for write access: after a kill, the first to come rolls the journal back.
    """
    uri = f"{path.resolve().as_uri()}?mode=rw"
    return sqlite3.connect(
        uri,
        timeout=patience,
        isolation_level=None,
        check_same_thread=False,
        cached_statements=0,  # a cached statement keeps a copy of its last blobs
        uri=True,
    )


@contextmanager
def reading(directory: Path) -> Iterator[sqlite3.Connection]:
    """A connection to a run. Finish each query at once: an open one holds up the driver's saves."""
    path = directory / FILE_NAME
    if not path.is_file():
        problem = (
            f"has no {FILE_NAME}, so it is not a run" if directory.is_dir() else "is no directory"
        )
        raise InputError(f"{directory} {problem}. Give the directory that `evolve run` printed.")
    try:
        with closing(connect(path, READER_PATIENCE_SECONDS)) as database:
            if one(database, "PRAGMA application_id") != APPLICATION_ID:
                raise sqlite3.DatabaseError("evolve did not write it, or it was emptied")
            if one(database, "PRAGMA user_version") > VERSION:
                raise InputError(f"A newer evolve wrote {directory}. Upgrade evolve to open it.")
            yield database
    except (sqlite3.Error, zlib.error, BadZipFile, json.JSONDecodeError) as error:
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith(("SQLITE_BUSY", "SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_IOERR")):
            raise InputError(f"Cannot read {path}: {error}.") from None
        raise InputError(
            f"{path} is damaged ({error}), and was left as it is. "
            "Restore it from a copy, or start again in another directory."
        ) from None


def one(database: sqlite3.Connection, query: str, *parameters: object) -> Any:
    """The first value of the first row, or None."""
    rows = database.execute(query, parameters).fetchall()
    return rows[0][0] if rows else None


def fact(database: sqlite3.Connection, name: str) -> Any:
    return json.loads(one(database, "SELECT json FROM facts WHERE name = ?", name) or "null")
