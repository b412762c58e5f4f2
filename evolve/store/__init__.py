"""Where runs are kept: the `RunStore` interface, its back ends, and reading and writing a run."""

from os import PathLike

from evolve.store.base import RunStore
from evolve.store.directory import DirectoryStore


def open_store(location: str | PathLike[str]) -> RunStore:
    """The back end for a place that the user named. It touches nothing yet."""
    return DirectoryStore(location)
