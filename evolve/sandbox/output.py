"""What users' code prints, taken as it comes, so that none piles up on disk."""

import os
import secrets
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

STALLED_SECONDS = 0.5  # twice as long as any reader of a `LineBuffer` pauses


class OutputPipe:
    """Give `descriptor` to a child as its output. A thread hands what arrives to `receive`."""

    def __init__(self, receive: Callable[[bytes], None]) -> None:
        self._receive = receive
        self._reading_end, self.descriptor = os.pipe()
        self._marker, self._marker_seen = secrets.token_hex(16).encode(), threading.Semaphore(0)
        threading.Thread(target=self._read, daemon=True).start()

    def drain(self) -> None:
        """Wait until all that was written so far is received.

        Waiting for the end of the pipe would not do: a background process may keep it open.
        """
        os.write(self.descriptor, self._marker)
        self._marker_seen.acquire()

    def close(self) -> None:
        os.close(self.descriptor)

    def _read(self) -> None:
        # A read takes all that the pipe holds, and a short write is atomic, so no marker is split.
        while chunk := os.read(self._reading_end, 1 << 20):
            if printed := chunk.replace(self._marker, b""):
                self._receive(printed)
            if len(printed) < len(chunk):
                self._marker_seen.release()
        os.close(self._reading_end)


class Tail:
    """The last `size` bytes of an output."""

    def __init__(self, size: int) -> None:
        self._size, self._held = size, 0
        self._chunks: deque[bytes] = deque()

    def add(self, chunk: bytes) -> None:
        if not chunk:
            return
        self._chunks.append(chunk)
        self._held += len(chunk)
        while self._held - len(self._chunks[0]) >= self._size:
            self._held -= len(self._chunks.popleft())

    def content(self) -> bytes:
        return b"".join(list(self._chunks))[-self._size :]


class PrintedCopy:
    """While it is entered, what Python code prints goes on as usual, and into a new `tail` too.

    Its streams outlast each use, since a logging handler that is made meanwhile holds on to one.
    """

    def __init__(self, size: int) -> None:
        self._size, self.tail = size, Tail(size)
        self._streams = _CopyingStream(self), _CopyingStream(self)

    def __enter__(self) -> None:
        self.tail, self._originals = Tail(self._size), (sys.stdout, sys.stderr)
        self._streams[0].original, self._streams[1].original = self._originals
        sys.stdout, sys.stderr = self._streams

    def __exit__(self, *_: object) -> None:
        sys.stdout, sys.stderr = self._originals


class _CopyingStream:
    original: Any = None

    def __init__(self, owner: PrintedCopy) -> None:
        self._owner = owner

    def write(self, text: str) -> int:
        count = self.original.write(text)
        self._owner.tail.add(text.encode(errors="replace"))
        return count

    def __getattr__(self, name: str) -> Any:
        return getattr(self.original, name)


class LineBuffer:
    """Output that waits to be sent on. While it is full, a writer waits, as at a full pipe."""

    def __init__(self, size: int) -> None:
        self._size, self._held = size, bytearray()
        self._changed = threading.Condition()
        self._is_closed, self._taken_at = False, time.monotonic()

    @property
    def is_stalled(self) -> bool:
        """Whether the writer waits for a reader that is busy with something else."""
        return len(self._held) >= self._size and time.monotonic() - self._taken_at > STALLED_SECONDS

    def add(self, chunk: bytes) -> None:
        with self._changed:
            self._changed.wait_for(lambda: len(self._held) < self._size or self._is_closed)
            if not self._is_closed:
                self._held += chunk
                self._changed.notify_all()

    def wait(self, is_done: Callable[[], bool], seconds: float) -> None:
        """Until it is full, `is_done` holds after a `wake`, or the time is over."""
        with self._changed:
            self._changed.wait_for(lambda: len(self._held) >= self._size or is_done(), seconds)

    def wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def take(self, everything: bool = False) -> bytes:
        """Whole lines, so that the lines of several workers do not run into each other."""
        with self._changed:
            end = max(self._held.rfind(b"\n"), self._held.rfind(b"\r")) + 1
            if everything or (not end and len(self._held) >= self._size):
                end = len(self._held)
            taken = bytes(self._held[:end])
            del self._held[:end]
            self._taken_at = time.monotonic()
            self._changed.notify_all()
        return taken

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
