"""A back end that keeps a run in this process, for a search that nobody will read later."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from evolve.errors import InputError
from evolve.store.base import Change, Row, Session

PAGE_GENERATIONS = 100


class MemoryStore:
    name = "memory"
    directory = None
    commit_seconds = 0.4

    def __init__(self) -> None:
        self._tables: Change[Row] = Change()  # all changes so far, as one
        self._files: dict[str, bytes] = {}
        self._lease, self._access = threading.Lock(), threading.Lock()

    def __getstate__(self) -> tuple[Change[Row], dict[str, bytes]]:
        return self._tables, self._files

    def __setstate__(self, state: tuple[Change[Row], dict[str, bytes]]) -> None:
        self._tables, self._files = state
        self._lease, self._access = threading.Lock(), threading.Lock()

    def exists(self) -> bool:
        return bool(self._tables.rows)

    @contextmanager
    def lease(self) -> Iterator[None]:
        if not self._lease.acquire(blocking=False):
            raise InputError("Another driver is running this run.")
        try:
            yield
        finally:
            self._lease.release()

    def lost_driver(self, session: Session) -> tuple[str, str] | None:
        return None if self._lease.locked() else ("interrupted", "Its driver was killed.")

    def append(self, change: Change[Row]) -> None:
        with self._access:
            self._tables.extend(change)

    def load(self, *tables: str) -> dict[str, list[Row]]:
        if not self.exists():
            raise InputError("There is no run yet.")
        with self._access:
            return {table: self._tables.sorted_rows(table) for table in tables}

    def load_generations(self, first: int) -> list[Row]:
        with self._access:
            rows = self._tables.rows.get("generations", {})
            numbers = range(first, min(first + PAGE_GENERATIONS, len(rows)))
            return [(number, *rows[number,]) for number in numbers]

    def list_files(self, folder: str = "") -> list[str]:
        names = self.read_folder(folder) if folder else self._files
        return sorted({name.partition("/")[0] for name in names})

    def read_folder(self, folder: str) -> dict[str, bytes]:
        inside = (name for name in self._files if name.startswith(f"{folder}/"))
        return {name.removeprefix(f"{folder}/"): self._files[name] for name in inside}

    def read_file(self, name: str) -> bytes | None:
        return self._files.get(name)

    def write_files(self, files: Mapping[str, bytes], replacing: str | None = None) -> None:
        kept = {n: file for n, file in self._files.items() if not n.startswith(f"{replacing}/")}
        self._files = kept | dict(files)
