"""Where runs are kept: the `RunStore` interface, its back ends, and reading and writing a run."""

from os import PathLike

from evolve.errors import InputError
from evolve.settings import as_url
from evolve.store.base import RunStore
from evolve.store.directory import DirectoryStore


def open_store(location: str | PathLike[str]) -> RunStore:
    """The back end for a place that the user named. It touches nothing yet."""
    if (url := as_url(location)) is None:
        return DirectoryStore(location)
    if not url.startswith("s3://"):
        raise InputError(f"A run is kept in a directory or at an s3:// URL, and not at {url}.")
    try:
        from evolve.store.s3 import S3Store
    except ModuleNotFoundError:
        raise InputError(
            'Runs in object storage need an extra: pip install "evolve-ga[s3]".'
        ) from None
    return S3Store(url)
