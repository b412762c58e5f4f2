"""A back end that keeps a run in S3, or in any object storage with its API and conditional writes.

Each change becomes an immutable *segment*. One small object, the *manifest*, lists the segments
and names the driver. It is replaced only on condition that nobody else has replaced it, so a
driver that has lost the run can add nothing to it. docs/formats.md describes the objects.
"""

import hashlib
import os
import secrets
import socket
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

import msgpack
import psutil
from pydantic import BaseModel, ValidationError

from evolve.errors import InputError, RunFailed
from evolve.store.base import VERSION, Change, Row, Session, StoreUnreachable, damaged
from evolve.store.bucket import Bucket, Conflict

LOG_FOLDER = "run.log"
MANIFEST = f"{LOG_FOLDER}/manifest.json"
MOST_SEGMENTS = 8  # after which they are compacted into one
CHUNK_BYTES, PAGE_BYTES = 8 << 20, 1 << 20
HEARTBEAT_SECONDS = 2.0
LISTENING_SECONDS = 7.0  # over three heartbeats
SILENCE_SECONDS = 20.0  # allows for clocks that differ a little
LONGEST_OUTAGE_SECONDS = 600
READ_ATTEMPTS = 5


class Driver(BaseModel):
    token: str
    host: str
    pid: int

    @property
    def has_died_here(self) -> bool:
        if self.host != socket.gethostname():
            return False
        try:
            return psutil.Process(self.pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True


class Chunk(NamedTuple):
    """An object with older generations, which `status` need not read."""

    key: str
    first: int
    stop: int  # its rows from this number on no longer count
    size: int


class Manifest(BaseModel):
    version: int = VERSION
    driver: Driver | None = None
    heartbeat: float = 0.0
    segments: list[str] = []
    chunks: list[Chunk] = []

    @property
    def keys(self) -> set[str]:
        return {*self.segments, *(chunk.key for chunk in self.chunks)}


class S3Store:
    directory = None
    commit_seconds = 1.5  # each commit is two requests, which are paid for

    def __init__(self, url: str) -> None:
        self.name, self._bucket = url.rstrip("/"), Bucket(url)
        self._cached: dict[str, Change[Row]] = {}
        self._writing = threading.RLock()
        # While it holds the lease: who it is, what it last wrote, and its segments as one.
        self._driver: Driver | None = None
        self._manifest, self._etag = Manifest(), ""
        self._tables: Change[Row] = Change()
        self._reached_at = time.monotonic()

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return type(self), (self.name,)

    # Reading

    def exists(self) -> bool:
        with self._reaching():
            return self._bucket.get(MANIFEST) is not None

    def lost_driver(self, session: Session) -> tuple[str, str] | None:
        with self._reaching():
            manifest = self._read_manifest()[0]
        is_heard = time.time() - manifest.heartbeat < SILENCE_SECONDS
        if manifest.driver and is_heard and not manifest.driver.has_died_here:
            return None
        return "interrupted", "Its driver was killed."

    def load(self, *tables: str) -> dict[str, list[Row]]:
        found = self._snapshot()[1]
        return {table: found.sorted_rows(table) for table in tables}

    def load_generations(self, first: int) -> list[Row]:
        page, size = [], 0
        for row in self._snapshot(first)[1].sorted_rows("generations"):
            if row[0] >= first and size <= PAGE_BYTES:
                page.append(row)
                size += _size(row)
        return page

    def _snapshot(self, generation: int | None = None) -> tuple[Manifest, Change[Row]]:
        """The segments as one change, or else the chunk that holds the `generation`, if any."""
        for _ in range(READ_ATTEMPTS):
            with self._reaching(), suppress(FileNotFoundError):  # it was compacted meanwhile
                manifest = self._read_manifest()[0]
                for chunk in manifest.chunks:
                    if generation is not None and chunk.first <= generation < chunk.stop:
                        return manifest, self._rows_of(chunk, manifest)
                return manifest, self._joined(manifest.segments, manifest)
        raise damaged(self.name, "some of its segments are missing")

    def _rows_of(self, chunk: Chunk, manifest: Manifest) -> Change[Row]:
        rows = self._joined([chunk.key], manifest)
        rows.extend(Change(keep={"generations": range(chunk.stop)}))
        return rows

    def _joined(self, keys: list[str], manifest: Manifest) -> Change[Row]:
        wanted = {*keys, *manifest.segments}
        cached = self._cached = {key: own for key, own in self._cached.items() if key in wanted}
        joined: Change[Row] = Change()
        for key in keys:
            if key not in cached:
                if (found := self._bucket.get(key)) is None:
                    raise FileNotFoundError(key)
                if _digest(found.content) not in key:
                    raise damaged(self.name, f"{key} does not match its checksum")
                cached[key] = _unpacked(found.content)
            joined.extend(cached[key])
        return joined

    def _read_manifest(self) -> tuple[Manifest, str]:
        if (found := self._bucket.get(MANIFEST)) is None:
            raise InputError(f"{self.name} has no {MANIFEST}, so it is not a run.")
        try:
            manifest = Manifest.model_validate_json(found.content)
        except ValidationError:
            raise damaged(self.name, "its manifest cannot be read") from None
        if manifest.version > VERSION:
            raise InputError(f"A newer evolve wrote {self.name}. Upgrade evolve to open it.")
        return manifest, found.etag

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except StoreUnreachable as error:
            raise InputError(str(error)) from None

    # The lease

    @contextmanager
    def lease(self) -> Iterator[None]:
        driver = Driver(token=secrets.token_hex(8), host=socket.gethostname(), pid=os.getpid())
        self._manifest, self._etag, self._tables = Manifest(), "", Change()
        with self._reaching():
            if self.exists():
                self._take_over(driver)
            elif others := self.list_files():
                raise InputError(
                    f"{self.name} holds other files ({', '.join(others[:5])}). Choose a new prefix."
                )
        self._driver, has_ended = driver, threading.Event()
        threading.Thread(target=self._keep_beating, args=[has_ended], daemon=True).start()
        try:
            yield
        finally:
            has_ended.set()
            with self._writing, suppress(RunFailed, InputError, StoreUnreachable):
                if self._etag:
                    self._publish(self._manifest, driver=None)
            self._driver = None

    def _take_over(self, driver: Driver) -> None:
        manifest, etag = self._read_manifest()
        if manifest.driver and not manifest.driver.has_died_here:
            deadline = time.monotonic() + LISTENING_SECONDS
            while time.monotonic() < deadline and self._read_manifest()[1] == etag:
                time.sleep(0.25)
        leftovers = set(self._bucket.keys(LOG_FOLDER)) - manifest.keys - {MANIFEST}
        self._manifest, self._etag, self._driver = manifest, etag, driver
        try:
            self._publish(manifest, driver)
        except RunFailed:
            self._driver, other = None, manifest.driver
            who = f" (process {other.pid} on {other.host})" if other else ""
            raise InputError(
                f"Another driver{who} is running {self.name}. "
                "Stop it first, or follow it with `evolve status`."
            ) from None
        self._tables = self._snapshot()[1]
        self._bucket.delete(leftovers)  # of commits that a kill cut off

    def _keep_beating(self, has_ended: threading.Event) -> None:
        """A driver may have nothing to write for minutes, as while it loads the objective."""
        while not has_ended.wait(HEARTBEAT_SECONDS / 4):
            with self._writing, suppress(RunFailed, InputError, StoreUnreachable):
                is_due = time.time() - self._manifest.heartbeat > HEARTBEAT_SECONDS
                if self._etag and is_due and not has_ended.is_set():
                    self._publish(self._manifest, self._driver)

    def _publish(self, manifest: Manifest, driver: Driver | None) -> None:
        manifest = manifest.model_copy(update={"driver": driver, "heartbeat": time.time()})
        content = manifest.model_dump_json().encode()
        try:
            etag = self._bucket.put(MANIFEST, content, replacing=self._etag)
        except Conflict:
            # An earlier write of its own may have landed, though the answer was lost.
            theirs, self._etag = self._read_manifest()
            if not self._driver or theirs.driver != self._driver:
                self._etag = "lost"
                raise RunFailed(f"Another driver has taken over {self.name}.") from None
            return self._publish(manifest, driver)
        if not self._etag:
            self._bucket.check_conditions(MANIFEST, content)
        self._manifest, self._etag, self._reached_at = manifest, etag, time.monotonic()
        return None

    # Writing

    def append(self, change: Change[Row]) -> None:
        with self._writing, self._giving_up_in_time():
            earlier, tables = self._manifest, Change[Row]()
            for part in (self._tables, change):
                tables.extend(part)
            chunks = earlier.chunks
            if (kept := change.keep.get("generations")) is not None:
                shortened = (own._replace(stop=min(own.stop, kept.stop)) for own in chunks)
                chunks = [own for own in shortened if own.first < own.stop]
            if len(earlier.segments) < MOST_SEGMENTS:
                segments = [*earlier.segments, self._put(change)]
            else:
                chunks = self._with_generations(chunks, tables.rows.pop("generations", {}))
                segments = [self._put(Change(tables.rows))]
            later = earlier.model_copy(update={"segments": segments, "chunks": chunks})
            self._publish(later, self._driver)
            self._tables = tables
            with suppress(StoreUnreachable):  # the next driver deletes them
                self._bucket.delete(earlier.keys - later.keys)

    def _with_generations(self, chunks: list[Chunk], rows: dict[tuple[int], Row]) -> list[Chunk]:
        """A chunk takes in the one before it unless that is larger, so they stay few."""
        chunks, size = list(chunks), sum(map(_size, rows.values()))
        while rows and chunks and chunks[-1].size <= min(size, CHUNK_BYTES - size):
            size += (last := chunks.pop()).size
            rows = self._rows_of(last, self._manifest).rows["generations"] | rows
        if rows:
            key = self._put(Change({"generations": rows}))
            chunks.append(Chunk(key, min(rows)[0], max(rows)[0] + 1, size))
        return chunks

    def _put(self, change: Change[Row]) -> str:
        """Its name is never used twice, so deleting an old one cannot harm a new one."""
        content = _packed(change)
        key = f"{LOG_FOLDER}/{_digest(content)}-{secrets.token_hex(4)}"
        self._bucket.put(key, content)
        return key

    @contextmanager
    def _giving_up_in_time(self) -> Iterator[None]:
        try:
            yield
        except StoreUnreachable as error:
            if time.monotonic() - self._reached_at > LONGEST_OUTAGE_SECONDS or not self._etag:
                raise RunFailed(str(error)) from None
            raise

    # Files

    def list_files(self, folder: str = "") -> list[str]:
        with self._reaching():
            return [name for name in self._bucket.names(folder) if folder or name != LOG_FOLDER]

    def read_folder(self, folder: str) -> dict[str, bytes]:
        with self._reaching():
            files = {key: self.read_file(key) for key in self._bucket.keys(folder)}
        return {key[len(folder) + 1 :]: own for key, own in files.items() if own is not None}

    def read_file(self, name: str) -> bytes | None:
        with self._reaching():
            return (found := self._bucket.get(name)) and found.content

    def write_files(self, files: Mapping[str, bytes], replacing: str | None = None) -> None:
        """They keep their plain names, for other tools. A driver waits for an outage to end."""
        while self._driver:
            with self._writing, suppress(StoreUnreachable, Conflict), self._giving_up_in_time():
                return self._write_files(files, replacing)
        with self._reaching():
            return self._write_files(files, replacing)

    def _write_files(self, files: Mapping[str, bytes], replacing: str | None) -> None:
        """A driver replaces only the versions that were there while it surely held the lease."""
        outdated = set(self._bucket.keys(replacing)) - files.keys() if replacing else set()
        etags = {name: self._bucket.etag(name) if self._driver else None for name in files}
        if self._driver and self._etag and (files or outdated):
            self._publish(self._manifest, self._driver)
        self._bucket.delete(outdated)
        for name, content in files.items():
            self._bucket.put(name, content, etags[name])


def _size(row: Row) -> int:
    return sum(len(value) if isinstance(value, bytes | str) else 8 for value in row)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _packed(change: Change[Row]) -> bytes:
    rows = {table: list(own.items()) for table, own in change.rows.items()}
    return msgpack.packb([rows, {table: [r.start, r.stop] for table, r in change.keep.items()}])


def _unpacked(content: bytes) -> Change[Row]:
    rows, keep = msgpack.unpackb(content, use_list=False)
    kept = {table: range(*ends) for table, ends in keep.items()}
    return Change({table: dict(own) for table, own in rows.items()}, kept)
