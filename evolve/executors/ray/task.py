"""What a Ray worker runs."""

import hashlib
import pickle
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import ray
from threadpoolctl import threadpool_limits

import evolve
from evolve.evaluation import Batch, Evaluated, Evaluator
from evolve.executors import worker
from evolve.executors.base import EvaluationSettings
from evolve.sandbox.janitor import Janitor
from evolve.sandbox.parent import Sandbox

OUTPUT_SECONDS = 0.25  # how long a printed line may wait for others to travel with
RESTART_SECONDS = 1.0  # for Ray to start a killed relay again

# Takes a pickled batch, and gives its pickled `Reply`, or a message if the node cannot be used.
# With no batch, it only checks the node.
Entry = Callable[[bytes | None], bytes | str | None]
Reply = tuple[bytes, Evaluated]  # the output that is still to be shown, and the results

_searches: dict[str, "_WorkerState"] = {}  # by the name of their relays


class _WorkerState:
    """What this worker keeps for one search, until that ends.

    It waits for Ray through futures, since `ray.get` would lend this task's CPU to another.
    """

    _evaluator: Evaluator
    _settings: EvaluationSettings

    def __init__(self, name: str) -> None:
        self._name = name
        self._relay: Any = ray.get_actor(name)
        shared: list[Any] = self._relay.shared.remote().future().result()
        self._evaluator, self._settings = shared[0].future().result()
        if not isinstance(self._evaluator, Sandbox):
            self._evaluator.prepare()
        threadpool_limits(self._settings.cpus)
        self._thread: ThreadPoolExecutor = ThreadPoolExecutor(1)
        threading.Thread(target=self._close_at_the_end, daemon=True).start()

    def evaluate(self, batch: Batch) -> Reply:
        if not isinstance(sandbox := self._evaluator, Sandbox):
            return b"", worker.evaluate(self._evaluator, batch, self._settings)
        output = sandbox.output
        evaluation = self._thread.submit(worker.evaluate_in_sandbox, sandbox, batch, self._settings)
        evaluation.add_done_callback(lambda _: output.wake())
        while not evaluation.done():
            output.wait(evaluation.done, OUTPUT_SECONDS)
            if not evaluation.done():
                self._show(output.take())
        if evaluation.exception():
            self._show(output.take(everything=True))
        return output.take(everything=True), evaluation.result()

    def _show(self, printed: bytes) -> None:
        if printed:
            self._relay.show.remote(printed).future().result()

    def _close_at_the_end(self) -> None:
        """Ray keeps an idle worker, and the child with it, for as long as the driver is there."""
        # Ray would tell the user of each retry of its own, even when the search has just ended.
        wait_for_end = self._relay.wait_for_end.options(max_task_retries=0)
        with suppress(ValueError):  # the relay is gone for good
            while wait_for_end.remote().future().exception():
                time.sleep(RESTART_SECONDS)
                ray.get_actor(self._name)
        _searches.pop(self._name, None)
        if isinstance(self._evaluator, Sandbox):
            self._evaluator.abort()
            self._thread.shutdown()
            self._evaluator.close()


def evaluate(search: str, batch: bytes) -> bytes:
    """Plain pickles cost the driver less than Ray's own serialisation does."""
    if search not in _searches:
        _searches[search] = _WorkerState(search)
    return pickle.dumps(_searches[search].evaluate(pickle.loads(batch)))


def check_node() -> None:
    """Raises if this node cannot make a temporary directory or start a process."""
    Janitor().close()


def make_entry(search: str) -> Entry:
    """It travels by value, so it runs even on a node without evolve."""
    expected = installed_version()

    def entry(batch: bytes | None) -> bytes | str | None:
        try:
            from evolve.executors.ray import task

            found = task.installed_version()
        except (ImportError, AttributeError) as error:
            found = f"no working evolve ({error})"
        if found != expected:
            node = f"{socket.gethostname()} ({ray.util.get_node_ip_address()})"
            remedy = "Install the same there."
            return f"The node {node} has {found}, but the driver has {expected}. {remedy}"
        if batch:
            return task.evaluate(search, batch)
        task.check_node()
        return None

    return entry


@cache
def installed_version() -> str:
    sources = sorted(Path(evolve.__file__).parent.rglob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return f"evolve {evolve.__version__} (source {digest[:8]})"
