"""The few requests that a run makes of object storage, through obstore."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any, NamedTuple

from obstore import exceptions
from obstore.store import S3Store

from evolve.errors import InputError
from evolve.store.base import StoreUnreachable

# Brief, since the caller must stay able to stop. It tries again itself.
RETRIES: Any = {"max_retries": 3, "retry_timeout": timedelta(seconds=5)}
TIMEOUTS: Any = {"connect_timeout": "3s", "read_timeout": "15s", "timeout": "10m"}
SETTINGS = "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION and any AWS_ENDPOINT_URL"


class Conflict(Exception):
    """The object is not the version that was to be replaced."""


class Found(NamedTuple):
    content: bytes
    etag: str


class Bucket:
    """Keys are relative to the URL's prefix."""

    def __init__(self, url: str) -> None:
        self._url = url
        if not (parts := re.fullmatch(r"s3://([\w.-]+)/+(.+?)/*", url)):
            raise InputError(
                f"{url} should name a bucket and a prefix, as s3://bucket/runs/a does."
            )
        endpoint = os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT", "")
        options = TIMEOUTS | {"allow_http": endpoint.startswith("http://")}
        try:
            self._store = S3Store(
                parts[1], prefix=parts[2], client_options=options, retry_config=RETRIES
            )
        except (exceptions.BaseError, ValueError) as error:
            raise InputError(f"Cannot use {url}: {_first_line(error)}") from None

    def get(self, key: str) -> Found | None:
        with self._explaining(), suppress(FileNotFoundError):
            answer = self._store.get(key)
            etag = answer.meta["e_tag"] or ""
            return Found(bytes(answer.bytes()), etag)
        return None

    def etag(self, key: str) -> str:
        """Empty if there is no such object."""
        with self._explaining(), suppress(FileNotFoundError):
            return self._store.head(key)["e_tag"] or ""
        return ""

    def put(self, key: str, content: bytes, replacing: str | None = None) -> str:
        """`replacing` is the etag that the object must have, or empty if it must not exist."""
        mode: Any = (
            "overwrite" if replacing is None else {"e_tag": replacing} if replacing else "create"
        )
        with self._explaining():
            return self._store.put(key, content, mode=mode, use_multipart=False)["e_tag"] or ""

    def check_conditions(self, key: str, content: bytes) -> None:
        """Some servers ignore them. The object must exist, with this content."""
        with suppress(Conflict):
            self.put(key, content, replacing='"0"')
            self.delete([key])
            raise InputError(
                f"The server of {self._url} ignores conditional writes, so it could not keep a "
                "second driver out. Upgrade it, or keep the run in a directory."
            )

    def keys(self, folder: str) -> list[str]:
        """Of every object under it."""
        with self._explaining():
            return [found["path"] for found in self._store.list(folder).collect()]

    def names(self, folder: str) -> list[str]:
        """Of the objects and folders directly in it."""
        with self._explaining():
            found = self._store.list_with_delimiter(folder or None)
        # Some servers go on listing a folder that has been emptied.
        folders = [
            own
            for own in found["common_prefixes"]
            if next(iter(self._store.list(own, chunk_size=1)), None)
        ]
        paths = [*folders, *(own["path"] for own in found["objects"])]
        return sorted(path.rpartition("/")[2] for path in paths)

    def delete(self, keys: Collection[str]) -> None:
        with self._explaining(), suppress(FileNotFoundError):
            if keys:
                self._store.delete(list(keys))

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (exceptions.PreconditionError, exceptions.AlreadyExistsError):
            raise Conflict from None
        except (exceptions.BaseError, OSError) as error:
            if "NoSuchBucket" in str(error):
                raise InputError(f"Cannot use {self._url}: there is no such bucket.") from None
            if isinstance(
                error, exceptions.PermissionDeniedError | exceptions.UnauthenticatedError
            ):
                raise InputError(f"Access to {self._url} was refused. Check {SETTINGS}.") from None
            raise StoreUnreachable(
                f"Cannot reach {self._url}. Check {SETTINGS}. {_first_line(error)}"
            ) from None


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:300]
