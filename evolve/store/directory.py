"""The usual back end: a directory with an SQLite file, a lock, and the run's other files.

A driver holds a file lock, which the kernel frees the moment it dies. Some network file systems
keep locks to one host, so drivers on other hosts are known by their heartbeat.
"""

import hashlib
import os
import secrets
import shutil
import socket
import tempfile
import time
import weakref
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from os import PathLike
from pathlib import Path

from evolve.errors import InputError, RunFailed
from evolve.store.base import Change, Row, Session
from evolve.store.sqlite import Database, WriteFailed

DATABASE_FILE = "run.sqlite"
DRAFT_FILE = f"{DATABASE_FILE}.new"
LOCK_FILE = "driver.lock"
# Written blank when a driver starts, so that even on a full disk it can say why it stopped.
NOTE_FILE, NOTE_BYTES = "driver.note", 1000
# What a driver that was killed while creating its run leaves, and what file systems add.
HARMLESS = {LOCK_FILE, NOTE_FILE, DRAFT_FILE, f"{DRAFT_FILE}-journal", ".DS_Store", "lost+found"}
FRAME_FILE = "frame-{}.parquet"  # a copy of a data frame, named by its digest
LISTENING_SECONDS = 3.0  # three heartbeats
SILENCE_SECONDS = 15.0  # allows for a slow disk, and for clocks that differ a little


def new_directory(name: str) -> Path:
    return Path("runs") / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


class DirectoryStore:
    commit_seconds = 0.4

    def __init__(self, directory: str | PathLike[str]) -> None:
        self._shown = Path(directory)
        self._path = self._shown.resolve()  # an objective may change the working directory
        self._database = Database(self._path / DATABASE_FILE, self._shown / DATABASE_FILE)
        self._held = ExitStack()
        self._is_new = self._has_note = False

    @property
    def name(self) -> str:
        return str(self.directory)

    @property
    def directory(self) -> Path:
        """As the user wrote it, for as long as that leads to the run."""
        with suppress(OSError):
            if self._shown.resolve() == self._path:
                return self._shown
        return self._path

    def exists(self) -> bool:
        return os.path.lexists(self._path / DATABASE_FILE)

    @contextmanager
    def lease(self) -> Iterator[None]:
        with self._held:
            self._is_new, self._has_note = not self.exists(), False
            if self._is_new:
                self._refuse_other_files()
            else:
                self._take_over()
            yield

    def lost_driver(self, session: Session) -> tuple[str, str] | None:
        with suppress(OSError):
            if note := (self._path / NOTE_FILE).read_text(errors="replace").strip():
                return "failed", note
        return None if self._is_alive(session) else ("interrupted", "Its driver was killed.")

    def append(self, change: Change[Row]) -> None:
        try:
            if self._is_new:
                self._create(change)
            else:
                self._write_blank_note()
                self._database.append(change)
        except OSError as error:
            raise InputError(f"Cannot write to {self._shown}: {error.strerror}.") from None
        except WriteFailed as failure:
            with suppress(OSError), (self._path / NOTE_FILE).open("r+b") as note:
                note.write(str(failure).encode(errors="replace")[:NOTE_BYTES])
            raise

    def load(self, *tables: str) -> dict[str, list[Row]]:
        if not (self._path / DATABASE_FILE).is_file():
            fault = "is no directory"
            if self._path.is_dir():
                fault = f"has no {DATABASE_FILE}, so it is not a run"
            raise InputError(
                f"{self._shown} {fault}. Give the directory that `evolve run` printed."
            )
        return self._database.load(tables)

    def load_generations(self, first: int) -> list[Row]:
        return self._database.load_generations(first)

    def list_files(self, folder: str = "") -> list[str]:
        names = sorted(path.name for path in (self._path / folder).glob("*"))
        return [name for name in names if folder or not name.startswith((DATABASE_FILE, "driver."))]

    def read_folder(self, folder: str) -> dict[str, bytes]:
        root = self._path / folder
        files = filter(Path.is_file, root.rglob("*"))
        return {path.relative_to(root).as_posix(): path.read_bytes() for path in files}

    def read_file(self, name: str) -> bytes | None:
        return (self._path / name).read_bytes() if (self._path / name).is_file() else None

    def write_files(self, files: Mapping[str, bytes], replacing: str | None = None) -> None:
        if replacing:
            shutil.rmtree(self._path / replacing, ignore_errors=True)
        for name, content in files.items():
            with suppress(OSError):  # writing the file says what is wrong
                (self._path / name).parent.mkdir(parents=True, exist_ok=True)
            write_whole(self._path / name, content)

    @contextmanager
    def keeping(self, parquet: bytes) -> Iterator[Path]:
        """Save a data frame that the run is to read. It goes again if the run is refused."""
        name = FRAME_FILE.format(hashlib.sha256(parquet).hexdigest()[:16])
        was_there, had_folder = (self._path / name).exists(), self._path.exists()
        self.write_files({name: parquet})
        try:
            yield self._path / name
        except InputError:
            if not was_there:
                (self._path / name).unlink()
            if not had_folder:
                with suppress(OSError):
                    self._path.rmdir()
            raise

    def _take_over(self) -> None:
        session = self._latest_session()
        self._take_lock(session)
        if session.host != socket.gethostname() and _was_just_heard(session):
            time.sleep(LISTENING_SECONDS)
            later = self._latest_session()
            if later.state == "running" and later != session:
                raise self._in_use(later)
        self._held.callback(self._database.close)
        self._database.open_for_writing()

    def _create(self, change: Change[Row]) -> None:
        """The file gets its name only once it holds a run."""
        self._path.mkdir(parents=True, exist_ok=True)
        self._take_lock(None)
        self._refuse_other_files()
        self._write_blank_note()
        draft = Database(self._path / DRAFT_FILE, self._shown / DATABASE_FILE)
        try:
            draft.create()
            draft.append(change)
        finally:
            draft.close()
        (self._path / DRAFT_FILE).replace(self._path / DATABASE_FILE)
        self._is_new = False
        self._held.callback(self._database.close)
        self._database.open_for_writing()

    def _write_blank_note(self) -> None:
        if not self._has_note:
            (self._path / NOTE_FILE).write_bytes(b" " * NOTE_BYTES)
            self._has_note = True
            self._held.callback(self._remove_blank_note)

    def _remove_blank_note(self) -> None:
        with suppress(OSError):
            if not (self._path / NOTE_FILE).read_bytes().strip():
                (self._path / NOTE_FILE).unlink()

    def _latest_session(self) -> Session:
        sessions = self.load("sessions")["sessions"]
        if not sessions:
            raise self._database.damaged("it lists no driver")
        return Session(*sessions[-1])

    def _is_alive(self, session: Session) -> bool:
        from filelock import FileLock, Timeout  # slow to import, and a finished run needs none

        if session.host != socket.gethostname():
            return _was_just_heard(session)
        try:
            with FileLock(self._path / LOCK_FILE, timeout=0.06):  # another reader may be looking
                return False
        except Timeout:
            return True
        except OSError:  # someone else's directory
            return _was_just_heard(session)

    def _take_lock(self, holder: Session | None) -> None:
        from filelock import FileLock, Timeout

        try:
            # The wait is for a reader that is testing the lock.
            self._held.enter_context(FileLock(self._path / LOCK_FILE, timeout=0.5))
        except Timeout:
            raise self._in_use(holder) from None
        except OSError as error:
            raise InputError(f"Cannot write to {self._shown}: {error.strerror}.") from None

    def _in_use(self, holder: Session | None) -> InputError:
        who = f" (process {holder.pid} on {holder.host})" if holder else ""
        return InputError(
            f"Another driver{who} is running {self._shown}. "
            "Stop it first, or follow it with `evolve status`."
        )

    def _refuse_other_files(self) -> None:
        try:
            others = sorted(
                {
                    entry.name
                    for entry in self._path.iterdir()
                    if not entry.match(FRAME_FILE.format("*"))
                }
                - HARMLESS
            )
        except FileNotFoundError:
            return
        except OSError as error:
            raise InputError(f"Cannot keep a run in {self._shown}: {error.strerror}.") from None
        if others:
            listed = ", ".join(others[:5]) + (" ..." if len(others) > 5 else "")
            raise InputError(
                f"{self._shown} holds other files ({listed}). Choose a new or empty directory."
            )


def temporary_store() -> DirectoryStore:
    """Its directory is removed once nothing refers to it."""
    store = DirectoryStore(directory := tempfile.mkdtemp())
    weakref.finalize(store, shutil.rmtree, directory, ignore_errors=True)
    return store


def _was_just_heard(session: Session) -> bool:
    return session.state == "running" and time.time() - session.heartbeat < SILENCE_SECONDS


def write_whole(path: Path, content: bytes) -> None:
    """A reader sees the old file or the new one, even after a kill or beside another writer."""
    draft = path.with_name(f".{secrets.token_hex(6)}.new")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise RunFailed(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        with suppress(OSError):
            draft.unlink()
