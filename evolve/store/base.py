"""`RunStore`: what a place must do to hold a run.

A run is a few tables of rows, and some files. A back end keeps them without knowing what they
mean: `Recorder` writes the rows, and `StoredRun` reads them. docs/formats.md describes each table.

To add a back end, write these methods, return it from `evolve.store.open_store`, and add it to
the contract test in tests/store/test_contract.py.
"""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from evolve.errors import InputError

Key = tuple[Any, ...]
Row = tuple[Any, ...]  # its key comes first; the values are numbers, text, bytes or None
Value = TypeVar("Value")

VERSION = 2  # of a run's format
MODEL_FILE = "model.json"
CONFIG_FILE = "config.toml"
REPORT_FILE = "report.html"
WINNER_FOLDER = "best"
TRIALS_FOLDER = "trials"  # with a folder for each individual whose files are kept, named by its id


@dataclass
class Change(Generic[Value]):
    """One transaction. Rows whose number is outside `keep` are deleted, and `rows` are written."""

    rows: dict[str, dict[Key, Value]] = field(default_factory=dict)  # by table, and then by key
    keep: dict[str, range] = field(default_factory=dict)  # by table; an empty range clears it

    def extend(self, later: "Change[Value]") -> None:
        """Take in a later change, so that this one has the effect of both."""
        for table, kept in later.keep.items():
            earlier = self.keep.get(table, kept)
            self.keep[table] = range(max(earlier.start, kept.start), min(earlier.stop, kept.stop))
            rows = self.rows.get(table, {})
            self.rows[table] = {key: row for key, row in rows.items() if key[0] in kept}
        for table, rows in later.rows.items():
            self.rows.setdefault(table, {}).update(rows)

    def sorted_rows(self: "Change[Row]", table: str) -> list[Row]:
        return [(*key, *rest) for key, rest in sorted(self.rows.get(table, {}).items())]


class Session(NamedTuple):
    """One driver's turn at a run: a row of the table `sessions`."""

    id: int
    host: str
    pid: int
    started: float
    options: str
    heartbeat: float
    state: str  # running, finished, interrupted or failed
    message: str | None


class StoreBusy(Exception):
    """A reader is in the way. Nothing was written, and the same change may be tried again."""


class StoreUnreachable(StoreBusy):
    """The storage does not answer. The same change may be tried again, landed or not."""


def damaged(place: object, cause: object) -> InputError:
    return InputError(
        f"{place} is damaged ({cause}), and was left as it is. "
        "Restore it from a copy, or start again in another directory."
    )


class RunStore(Protocol):
    @property
    def name(self) -> str:
        """Where the run is, as the user wrote it."""

    @property
    def directory(self) -> Path | None:
        """The same, if it is a directory of this machine."""

    @property
    def commit_seconds(self) -> float:
        """How often a driver should append."""

    def exists(self) -> bool:
        """Whether a run has been written here."""

    def lease(self) -> AbstractContextManager[None]:
        """Be the only driver, or raise InputError. It changes nothing until the first `append`."""

    def lost_driver(self, session: Session) -> tuple[str, str] | None:
        """For a session that has not ended: the state and the reason, if its driver is gone."""

    def append(self, change: Change[Row]) -> None:
        """All of it or none. Raises StoreBusy, or RunFailed if the lease or the storage is lost."""

    def load(self, *tables: str) -> dict[str, list[Row]]:
        """Whole tables in the order of their keys, as of one moment. It never writes."""

    def load_generations(self, first: int) -> list[Row]:
        """The next rows of `generations` from this number on, or none after the last."""

    def list_files(self, folder: str = "") -> list[str]:
        """The names of the files and folders in one of the run's folders, if it is there."""

    def read_folder(self, folder: str) -> dict[str, bytes]:
        """Every file under it, by its path from there."""

    def read_file(self, name: str) -> bytes | None: ...

    def write_files(self, files: Mapping[str, bytes], replacing: str | None = None) -> None:
        """Each file appears whole or not at all. The folder `replacing` is removed first."""
