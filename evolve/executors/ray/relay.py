"""An actor beside the driver, which lives as long as one search.

A driver takes no calls, so workers reach it through this. If it is killed, Ray restarts it and
retries the open calls.
"""

import asyncio
import secrets
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

MOST_CALLS = 1_000_000  # at once: each worker has one open, and may have a second


class Relay:
    def __init__(self) -> None:
        self._shared: list[Any] = []
        self._is_shared, self._has_ended = asyncio.Event(), asyncio.Event()
        self._waiting: asyncio.Queue[tuple[bytes, asyncio.Event]] = asyncio.Queue()
        self._taken: list[tuple[bytes, asyncio.Event]] = []

    # For the driver

    async def share(self, shared: list[Any]) -> None:
        """`shared` holds a reference, which Ray leaves alone inside a list.

        The call stays open, so that Ray repeats it after a restart.
        """
        self._shared = shared
        self._is_shared.set()
        await self._has_ended.wait()

    async def take_output(self) -> bytes:
        """Waits for more output. Calling it tells the workers that the last output was shown."""
        for _, is_shown in self._taken:
            is_shown.set()
        self._taken = [await self._waiting.get()]
        self._taken += [self._waiting.get_nowait() for _ in range(self._waiting.qsize())]
        return b"".join(printed for printed, _ in self._taken)

    async def end(self) -> None:
        self._has_ended.set()
        self._waiting.put_nowait((b"", asyncio.Event()))

    # For the workers

    async def shared(self) -> list[Any]:
        await self._is_shared.wait()
        return self._shared

    async def show(self, printed: bytes) -> None:
        """Returns once the driver has shown it, so output stays in order and cannot pile up."""
        is_shown = asyncio.Event()
        self._waiting.put_nowait((printed, is_shown))
        await is_shown.wait()

    async def wait_for_end(self) -> None:
        await self._has_ended.wait()


def start_relay() -> tuple[str, Any]:
    """Its name, by which workers find it, and its handle. It exits once that has been dropped."""
    name, here = f"evolve-{secrets.token_hex(8)}", ray.get_runtime_context().get_node_id()
    actor: Any = ray.remote(Relay)
    return name, actor.options(
        name=name,
        num_cpus=0,
        max_restarts=-1,
        max_task_retries=-1,
        max_concurrency=MOST_CALLS,
        # With anything weaker, Ray puts an actor that needs no resources on a random node.
        scheduling_strategy=NodeAffinitySchedulingStrategy(here, soft=False),
    ).remote()
