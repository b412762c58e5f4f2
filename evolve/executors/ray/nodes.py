"""The nodes that a search can use: those that have the resources, and are not sick."""

import logging
import math
import time
from typing import Any

import ray
from ray import exceptions

from evolve.errors import RunFailed
from evolve.executors.base import EvaluationSettings
from evolve.executors.ray.task import Entry

log = logging.getLogger(__name__)

NODE_LABEL = "ray.io/node-id"  # Ray gives each node this label
RECOUNT_SECONDS = 1.0
PROBE_SECONDS = 30.0  # a node that takes longer to answer gets the benefit of the doubt
MOST_FRUITLESS_PROBES = 3  # with no result between them, and no node to blame
TRANSIENT_ERRORS = (
    exceptions.WorkerCrashedError,
    exceptions.OutOfMemoryError,
    exceptions.NodeDiedError,
)


class Nodes:
    def __init__(self, settings: EvaluationSettings, entry: Entry, is_cluster: bool) -> None:
        request = {"CPU": settings.cpus, "GPU": settings.gpus, "memory": int(settings.memory or 0)}
        self._request = {resource: amount for resource, amount in request.items() if amount}
        self._is_cluster = is_cluster
        self._probe: Any = ray.remote(num_cpus=0, max_retries=0)(entry)
        self._probes: dict[Any, dict[str, Any]] = {}  # with their nodes
        self._sick: list[str] = []
        self._fruitless_probes = 0
        self._slots, self._counted_at, self._probed_at = -1, -math.inf, -math.inf

    @property
    def options(self) -> dict[str, Any]:
        """With these, Ray runs a task or an actor where an evaluation can run."""
        return {
            "num_cpus": self._request["CPU"],
            "num_gpus": self._request.get("GPU", 0),
            "memory": self._request.get("memory", 0),
            "label_selector": {NODE_LABEL: f"!in({','.join(self._sick)})"} if self._sick else None,
        }

    def count_slots(self) -> int:
        """How many evaluations can run at once."""
        if time.monotonic() - self._counted_at > RECOUNT_SECONDS:
            nodes = [node["Resources"] for node in self._healthy()]
            slots = sum(map(self._slots_on, nodes))
            if slots == 0 and self._slots != 0:
                self._explain_shortage(nodes)
            self._slots, self._counted_at = slots, time.monotonic()
        return self._slots

    def probe_after(self, error: BaseException) -> None:
        """Try a task on each node, since Ray's errors do not say which node they came from."""
        if self.is_probing():
            return
        if self._fruitless_probes == MOST_FRUITLESS_PROBES:
            raise RunFailed(f"Ray could not run an evaluation:\n{error}")
        self._fruitless_probes += 1
        self._probed_at = time.monotonic()
        self._probes = {
            self._probe.options(label_selector={NODE_LABEL: node["NodeID"]}).remote(None): node
            for node in self._healthy()
            if self._slots_on(node["Resources"])
        }

    def note_success(self) -> None:
        self._fruitless_probes = 0

    def is_probing(self) -> bool:
        """Leaves out any node that has failed its probe."""
        if not self._probes:
            return False
        for probe in ray.wait(list(self._probes), num_returns=len(self._probes), timeout=0)[0]:
            node = self._probes.pop(probe)
            try:
                ray.get(probe)
            except TRANSIENT_ERRORS:
                continue
            except exceptions.RayError as error:
                self._leave_out(node, error)
        while self._probes and time.monotonic() - self._probed_at > PROBE_SECONDS:
            ray.cancel(self._probes.popitem()[0])
        return bool(self._probes)

    def _leave_out(self, node: dict[str, Any], error: Exception) -> None:
        self._sick.append(node["NodeID"])
        self._counted_at, self._fruitless_probes = -math.inf, 0
        name = f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']})"
        if not any(self._slots_on(other["Resources"]) for other in self._healthy()):
            raise RunFailed(f"Ray could not run an evaluation on any node. On {name}:\n{error}")
        cause = str(error).strip().rpartition("\n")[2]
        log.warning(f"The node {name} cannot run tasks, so the search goes on without it: {cause}")

    def _healthy(self) -> list[dict[str, Any]]:
        return [node for node in ray.nodes() if node["Alive"] and node["NodeID"] not in self._sick]

    def _slots_on(self, resources: dict[str, float]) -> int:
        return int(min(resources.get(name, 0) / need for name, need in self._request.items()))

    def _explain_shortage(self, nodes: list[dict[str, float]]) -> None:
        most = {name: max((n.get(name, 0) for n in nodes), default=0) for name in self._request}
        shortage = (
            f"Each evaluation needs {_amounts(self._request)}, "
            f"but the most on any node is {_amounts(most)}. [evaluation] sets the need."
        )
        if not self._is_cluster:
            raise RunFailed(shortage)
        log.warning(f"{shortage} Waiting for a node that has it.")


def _amounts(resources: dict[str, float]) -> str:
    return " and ".join(
        f"{amount / 1e9:.3g} GB of memory" if name == "memory" else f"{amount:g} {name}"
        for name, amount in resources.items()
    )
