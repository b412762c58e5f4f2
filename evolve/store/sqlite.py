"""The SQL: one file of rows that each carry a checksum, and readers that never write to it."""

import json
import os
import shutil
import sqlite3
import tempfile
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path, PurePath
from typing import Any, TypeVar
from urllib.parse import quote

from evolve.errors import InputError, RunFailed
from evolve.store.base import VERSION, Change, Row, StoreBusy, damaged

Found = TypeVar("Found")

APPLICATION_ID = int.from_bytes(b"EVLV")
# Each table's key, and its other columns. From version 2 on, a column `checksum` follows.
TABLES = {
    "facts": ("name TEXT", "json TEXT"),
    "arrays": ("name TEXT", "npz BLOB"),
    "sessions": (
        "id INTEGER",
        "host TEXT, pid INTEGER, started REAL, options TEXT, heartbeat REAL, state TEXT, "
        "message TEXT",
    ),
    "workers": ("id INTEGER", "host TEXT, pid INTEGER, platform TEXT"),
    "generations": (
        "number INTEGER",
        "evaluations INTEGER, best REAL, leader REAL, median REAL, outcomes BLOB, notes TEXT, "
        "genes BLOB",
    ),
    "open_broods": ("generation INTEGER", "npz BLOB"),
    "open_outcomes": ("generation INTEGER, position INTEGER", "outcomes BLOB, notes TEXT"),
}
COUNTS = "counts"  # the fact that says how many rows each table has, so that a lost row is noticed
PAGE_BYTES = 1 << 20
READER_PATIENCE_SECONDS = 30
WRITER_PATIENCE_SECONDS = 0.05
QUIET_SECONDS = 0.3  # a file that has not changed for this long is not in the middle of a commit
SQLITE_PAGE_BYTES = 16_384  # SQLite writes each page with a call of its own
CHECKSUM_BYTES = 4096  # zlib gives up the GIL for larger pieces, and winning it back is slow


class WriteFailed(RunFailed):
    """The storage is full or out of order."""


class Database:
    """The journal is SQLite's default one, since WAL is unsafe on NFS."""

    def __init__(self, path: Path, shown_path: Path) -> None:
        self._path, self._shown_path = path, shown_path
        self._journal = path.with_name(f"{path.name}-journal")
        self._writer: sqlite3.Connection | None = None
        self._last_session: int | None = None
        self._recovered: tuple[object, tempfile.TemporaryDirectory[str]] | None = None

    # Reading

    def load(self, tables: Iterable[str]) -> dict[str, list[Row]]:
        return self._read(lambda reader: {table: reader.table(table) for table in tables})

    def load_generations(self, first: int) -> list[Row]:
        return self._read(lambda reader: reader.generations(first))

    def _read(self, query: "Callable[[_Reader], Found]") -> Found:
        """Where locks do not reach across hosts, a reader may meet a commit, and tries again."""
        deadline = time.monotonic() + READER_PATIENCE_SECONDS
        while True:
            stamp = self._stamp()
            try:
                return self._read_once(self._readable_path(stamp), query)
            except InputError:
                raise
            except (sqlite3.Error, ValueError) as error:
                name = getattr(error, "sqlite_errorname", "")
                if name.startswith(("SQLITE_BUSY", "SQLITE_CANTOPEN")):
                    raise InputError(f"Cannot read {self._shown_path}: {error}.") from None
                if time.monotonic() > deadline:
                    raise InputError(f"{self._shown_path} keeps changing. Try again.") from None
                if self._changes_soon(stamp):
                    continue
                if name.startswith("SQLITE_IOERR"):
                    raise InputError(f"Cannot read {self._shown_path}: {error}.") from None
                if name != "SQLITE_READONLY_ROLLBACK":
                    raise self.damaged(error) from None
                self._recover_copy(stamp)

    def _read_once(self, path: Path, query: "Callable[[_Reader], Found]") -> Found:
        with closing(_connect(path, "ro", READER_PATIENCE_SECONDS)) as connection:
            connection.execute("BEGIN")
            version_before = _one(connection, "PRAGMA data_version")
            if _one(connection, "PRAGMA application_id") != APPLICATION_ID:
                raise sqlite3.DatabaseError("evolve did not write it, or it was emptied")
            if _one(connection, "PRAGMA user_version") > VERSION:
                raise InputError(
                    f"A newer evolve wrote {self._shown_path.parent}. Upgrade evolve to open it."
                )
            found = query(_Reader(connection))
            connection.execute("COMMIT")
            if _one(connection, "PRAGMA data_version") != version_before:
                return self._read_once(path, query)
            return found

    def _stamp(self) -> object:
        """Something that changes whenever the file or its journal does."""
        stamps = []
        for path in (self._path, self._journal):
            with suppress(OSError):
                stat = path.stat()
                stamps.append((stat.st_mtime_ns, stat.st_size))
        return stamps

    def _changes_soon(self, stamp: object) -> bool:
        deadline = time.monotonic() + QUIET_SECONDS
        while self._stamp() == stamp:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.005)
        return True

    def _recover_copy(self, stamp: object) -> None:
        """A commit was cut off, or its driver is stalled. Only a copy may be rolled back."""
        folder = tempfile.TemporaryDirectory(prefix="evolve")
        with suppress(FileNotFoundError, sqlite3.Error):  # the next read says what is wrong
            for path in (self._journal, self._path):
                shutil.copyfile(path, Path(folder.name, path.name))
            with closing(_connect(Path(folder.name, self._path.name), "rw", 0)) as connection:
                _one(connection, "PRAGMA user_version")  # the first read rolls the journal back
        self._recovered = stamp, folder

    def _readable_path(self, stamp: object) -> Path:
        if self._recovered and self._recovered[0] == stamp:
            return Path(self._recovered[1].name, self._path.name)
        return self._path

    def damaged(self, cause: object) -> InputError:
        return damaged(self._shown_path, str(cause).splitlines()[-1][:100])

    # Writing, for the driver that holds the lease

    def create(self) -> None:
        self._path.write_bytes(b"")
        statements = [
            f"CREATE TABLE {table} ({key}, {rest}, checksum INTEGER, PRIMARY KEY ({_names(key)}))"
            for table, (key, rest) in TABLES.items()
        ]
        pragmas = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION}"
        try:
            self._writer = _connect(self._path, "rw", WRITER_PATIENCE_SECONDS)
            self._writer.execute(f"PRAGMA page_size = {SQLITE_PAGE_BYTES}")
            self._writer.executescript(f"BEGIN; {pragmas}; {'; '.join(statements)}; COMMIT;")
        except sqlite3.Error as error:
            raise InputError(f"Cannot write to {self._shown_path}: {error}.") from None

    def open_for_writing(self) -> None:
        """Also rolls back a commit that a kill cut off."""
        try:
            self._writer = _connect(self._path, "rw", READER_PATIENCE_SECONDS)
            if (verdict := _one(self._writer, "PRAGMA integrity_check(1)")) != "ok":
                raise sqlite3.DatabaseError(verdict)
            self._last_session = _one(self._writer, "SELECT max(id) FROM sessions")
            self._writer.execute(f"PRAGMA busy_timeout = {1000 * WRITER_PATIENCE_SECONDS:.0f}")
        except (sqlite3.Error, ValueError) as error:
            name = getattr(error, "sqlite_errorname", "")
            if name.startswith(("SQLITE_BUSY", "SQLITE_READONLY", "SQLITE_IOERR", "SQLITE_FULL")):
                raise InputError(f"Cannot write to {self._shown_path}: {error}.") from None
            raise self.damaged(error) from None

    def append(self, change: Change[Row]) -> None:
        assert self._writer
        try:
            with self._writer as connection:
                connection.execute("BEGIN EXCLUSIVE")
                self._write(connection, change)
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise StoreBusy from None
            raise WriteFailed(f"Cannot write to {self._shown_path}: {error}.") from None
        for (session,) in change.rows.get("sessions", ()):
            self._last_session = session

    def _write(self, connection: sqlite3.Connection, change: Change[Row]) -> None:
        state = "SELECT (SELECT max(id) FROM sessions), user_version FROM pragma_user_version"
        last_session, version = connection.execute(state).fetchall()[0]
        if last_session != self._last_session:
            raise RunFailed(f"Another driver has taken over {self._shown_path.parent}.")
        if version == 1:
            _add_checksums(connection)
        for table, kept in change.keep.items():
            key = TABLES[table][0].split()[0]
            outside = f"{key} < {kept.start} OR {key} >= {kept.stop}"
            connection.execute(f"DELETE FROM {table} WHERE {outside}")
        for table, rows in change.rows.items():
            _replace(connection, table, [(*key, *values) for key, values in rows.items()])
        _replace(connection, "facts", [(COUNTS, json.dumps(_count_rows(connection)))])

    def close(self) -> None:
        if self._writer:
            self._writer.close()
            self._writer = None


class _Reader:
    """Rows within one transaction, checked. Version 1 has nothing to check them against."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._has_checksums = _one(connection, "PRAGMA user_version") != 1
        self._counts: dict[str, int] = {}
        if self._has_checksums:
            counted = list(self._rows("facts", f"WHERE name = '{COUNTS}'"))
            self._require(len(counted) == 1 and counted[0][0] == COUNTS, "facts")
            self._counts = json.loads(counted[0][1])

    def table(self, table: str) -> list[Row]:
        rows = [row for row in self._rows(table, "") if row[0] != COUNTS]
        self._require(len({row[:2] for row in rows}) == self._counts.get(table, len(rows)), table)
        return sorted(rows, key=lambda row: row[:2])

    def generations(self, first: int) -> list[Row]:
        page: list[Row] = []
        size = 0
        for row in self._rows("generations", f"WHERE number >= {first} ORDER BY number"):
            self._require(row[0] == first + len(page), "generations")
            page.append(row)
            *_, outcomes, _notes, genes = row
            size += len(outcomes) + len(genes)
            if size > PAGE_BYTES:
                return page
        self._require(first + len(page) >= self._counts.get("generations", 0), "generations")
        return page

    def _rows(self, table: str, condition: str) -> Iterator[Row]:
        columns = _names(", ".join(TABLES[table])) + (", checksum" if self._has_checksums else "")
        for row in self._connection.execute(f"SELECT {columns} FROM {table} {condition}"):
            if self._has_checksums and _checksum(*row[:-1]) != row[-1]:
                raise sqlite3.DatabaseError(f"a row of {table} does not match its checksum")
            yield row[:-1] if self._has_checksums else row

    @staticmethod
    def _require(is_whole: bool, table: str) -> None:
        if not is_whole:
            raise sqlite3.DatabaseError(f"rows of {table} are missing")


def uri_of(path: PurePath) -> str:
    """SQLite takes no host, so a Windows network path goes whole after an empty one."""
    text = quote(os.fsencode(path.as_posix()), safe="/:")
    return f"file://{text}" if text.startswith("/") else f"file:///{text}"


def _connect(path: Path, mode: str, patience: float) -> sqlite3.Connection:
    return sqlite3.connect(
        f"{uri_of(path)}?mode={mode}",
        timeout=patience,
        isolation_level=None,
        check_same_thread=False,
        cached_statements=0,  # a cached statement keeps a copy of its last blobs
        uri=True,
    )


def _one(connection: sqlite3.Connection, query: str) -> Any:
    return connection.execute(query).fetchall()[0][0]


def _names(columns: str) -> str:
    return ", ".join(column.split()[0] for column in columns.split(","))


def _checksum(*row: Any) -> int:
    """SQLite may hand a whole number back as an integer or a float, and NaN back as NULL."""
    total = 0
    for value in row:
        if isinstance(value, str):
            value = value.encode()
        elif not isinstance(value, bytes):
            value = b"null" if value is None or value != value else (value + 0.0).hex().encode()
        total = zlib.crc32(value[:CHECKSUM_BYTES], total ^ len(value))
        for first in range(CHECKSUM_BYTES, len(value), CHECKSUM_BYTES):
            total = zlib.crc32(value[first : first + CHECKSUM_BYTES], total)
    return total


def _replace(connection: sqlite3.Connection, table: str, rows: list[Row]) -> None:
    """Many rows a statement, since each statement must win the GIL back from the search."""
    rows = [(*row, _checksum(*row)) for row in rows]
    width = len(rows[0]) if rows else 1
    most = min(2000, connection.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER) // width)
    for first in range(0, len(rows), most):
        some = rows[first : first + most]
        slots = ",".join([f"({','.join('?' * width)})"] * len(some))
        connection.execute(f"REPLACE INTO {table} VALUES {slots}", list(chain.from_iterable(some)))


def _count_rows(connection: sqlite3.Connection) -> dict[str, int]:
    queries = {table: f"SELECT count(*) FROM {table}" for table in TABLES}
    queries["facts"] += f" WHERE name != '{COUNTS}'"
    queries["generations"] = "SELECT coalesce(max(number) + 1, 0) FROM generations"  # no scan
    together = ", ".join(f"({query})" for query in queries.values())
    return dict(zip(queries, connection.execute(f"SELECT {together}").fetchall()[0], strict=True))


def _add_checksums(connection: sqlite3.Connection) -> None:
    """The migration from version 1 to version 2."""
    connection.create_function("checksum_of", -1, _checksum)
    for table, columns in TABLES.items():
        connection.execute(f"ALTER TABLE {table} ADD COLUMN checksum INTEGER")
        connection.execute(
            f"UPDATE {table} SET checksum = checksum_of({_names(', '.join(columns))})"
        )
    connection.execute("PRAGMA user_version = 2")
