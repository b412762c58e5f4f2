"""Two ways to get workers from Ray: a task for each batch, or actors that stay."""

from concurrent.futures import Future
from typing import Any, Protocol

import ray

from evolve.executors.ray.nodes import Nodes
from evolve.executors.ray.task import Entry


class Pool(Protocol):
    def make_room(self, waiting: int, most: int) -> int:
        """How many of the `waiting` batches it can take now, with at most `most` in all."""

    def start(self, batch: bytes) -> Any:
        """Returns the reference of the reply."""

    def release(self, reply: Any, has_failed: bool) -> None: ...

    def close(self) -> None: ...


class TaskPool:
    """A task holds its CPUs only while it runs, so several searches can share a cluster."""

    def __init__(self, entry: Entry, nodes: Nodes) -> None:
        self._entry, self._nodes = entry, nodes
        self._options: dict[str, Any] = {}
        self._running: set[Any] = set()

    def make_room(self, waiting: int, most: int) -> int:
        return most - len(self._running)

    def start(self, batch: bytes) -> Any:
        if self._options != (options := self._nodes.options):
            # Ray would retry a whole batch, so the executor settles retries instead.
            self._task: Any = ray.remote(max_retries=0, **options)(self._entry)
            self._options = options
        self._running.add(reply := self._task.remote(batch))
        return reply

    def release(self, reply: Any, has_failed: bool) -> None:
        self._running.remove(reply)

    def close(self) -> None:
        while self._running:
            ray.cancel(self._running.pop(), force=True)


class ActorPool:
    """An actor keeps its GPU, so its child loads a model once. Ray moves GPUs among tasks."""

    def __init__(self, entry: Entry, nodes: Nodes) -> None:
        class GpuWorker:  # made here, so that it travels by value as the entry does
            def evaluate(self, batch: bytes | None) -> bytes | str | None:
                return entry(batch)

        self._class: Any = ray.remote(GpuWorker)
        self._nodes = nodes
        self._starting: dict[Future[Any], Any] = {}
        self._being_pinged: dict[Future[Any], Any] = {}
        self._idle: list[Any] = []
        self._busy: dict[Any, Any] = {}

    def make_room(self, waiting: int, most: int) -> int:
        """Only an actor that has started gets work, since another may wait for ever for a GPU."""
        for started in [future for future in self._starting if future.done()]:
            actor = self._starting.pop(started)
            if error := started.exception():
                self._nodes.probe_after(error)
            else:
                self._idle.insert(0, actor)
        for answer in [future for future in self._being_pinged if future.done()]:
            actor = self._being_pinged.pop(answer)
            if not answer.exception():
                self._idle.append(actor)
        wanted = 0 if self._nodes.is_probing() else min(waiting, most - len(self._busy))
        for _ in range(wanted - len(self._idle) - len(self._starting) - len(self._being_pinged)):
            actor = self._class.options(**self._nodes.options).remote()
            self._starting[_ping(actor)] = actor
        return min(wanted, len(self._idle))

    def start(self, batch: bytes) -> Any:
        actor = self._idle.pop()
        self._busy[reply := actor.evaluate.remote(batch)] = actor
        return reply

    def release(self, reply: Any, has_failed: bool) -> None:
        actor = self._busy.pop(reply)
        if not has_failed:
            self._idle.append(actor)
            return
        ray.kill(actor)
        # Idle actors may have died with it, and an individual must not be blamed for each of them.
        self._being_pinged |= {_ping(other): other for other in self._idle}
        self._idle = []

    def close(self) -> None:
        waiting = *self._starting.values(), *self._being_pinged.values(), *self._idle
        for actor in (*waiting, *self._busy.values()):
            ray.kill(actor)


def _ping(actor: Any) -> Future[Any]:
    return actor.evaluate.remote(None).future()
