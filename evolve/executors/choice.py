"""Choosing an executor from the user's options, and from what the machine allows."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from evolve.errors import InputError
from evolve.evaluation import Batch, Evaluated, Evaluator, PortableEvaluator
from evolve.executors.base import Backlog, EvaluationSettings, Executor
from evolve.executors.ray.session import check_address, ray_session
from evolve.executors.worker import InlineExecutor

ExecutorName = Literal["auto", "inline", "ray"]
MAX_LOCAL_WORKERS = 1024
RAY_START_SECONDS = 5.0  # until the workers have loaded their kernels
RAY_GENERATION_SECONDS = 0.015  # a generation's round trip


@dataclass(frozen=True)
class ExecutorChoice:
    executor: ExecutorName = "auto"
    workers: int | None = None
    address: str | None = None

    def __post_init__(self) -> None:
        if self.executor not in get_args(ExecutorName):
            raise InputError(f"The executor is auto, inline or ray, not {self.executor!r}.")
        if self.workers is not None and self.workers < 1:
            raise InputError(f"The number of workers must be at least 1, not {self.workers}.")
        if self.executor == "inline" and (self.address or (self.workers or 1) > 1):
            raise InputError("The inline executor takes no address or workers. Use ray, or auto.")
        if self.cluster:
            check_address(self.cluster)
        elif (self.workers or 0) > MAX_LOCAL_WORKERS:
            raise InputError(f"One machine takes at most {MAX_LOCAL_WORKERS} workers.")

    @property
    def cluster(self) -> str | None:
        # The Jobs client reads the same variable, and wants a URL there.
        usual = os.environ.get("RAY_ADDRESS", "")
        address = self.address or (None if usual.startswith(("http://", "https://")) else usual)
        return None if self.executor == "inline" or address == "local" else address or None

    def open(
        self,
        evaluator: PortableEvaluator,
        settings: EvaluationSettings,
        generations_left: Callable[[], float],
    ) -> Executor:
        """A cluster is joined at once. A local Ray starts only when there is work for it."""
        backlog = Backlog(evaluator.lanes)
        local_workers = self.workers or max(1, allocated_cpus() // settings.cpus)

        if settings.has_limits and self.executor == "inline":
            raise InputError(
                "evaluation.timeout and evaluation.memory need a worker process to kill, "
                "so they cannot go with the inline executor. Use ray, or auto."
            )
        sandbox = None
        if self.executor != "inline" and (evaluator.runs_user_code or settings.has_limits):
            from evolve.sandbox.parent import Limits, Sandbox  # slow to import

            limits = Limits(settings.timeout, settings.memory, settings.cpus)
            sandbox = Sandbox.around(evaluator, limits)

        def on_ray() -> Executor:
            with ExitStack() as session:
                cpus = local_workers * settings.cpus
                is_cluster = session.enter_context(ray_session(self.cluster, cpus))
                from evolve.executors.ray.executor import RayExecutor  # Ray is slow to import

                remote: Evaluator = sandbox or evaluator
                if sandbox and is_cluster:
                    remote = sandbox.with_files(evaluator.needed_files())
                return RayExecutor(
                    remote, backlog, settings, self.workers, is_cluster, session.pop_all()
                )

        def should_move() -> bool:
            is_needed = self.executor == "ray" or sandbox is not None
            return is_needed or _ray_saves_time(backlog, local_workers, generations_left)

        if self.cluster:
            return on_ray()
        inline = InlineExecutor(evaluator, backlog, settings)
        return inline if self.executor == "inline" else AutoExecutor(inline, on_ray, should_move)


class AutoExecutor:
    """Starts inline, and moves to Ray once the work left outweighs Ray's start-up.

    Both executors draw on one backlog, so no work needs handing over.
    """

    def __init__(
        self, inline: Executor, start_ray: Callable[[], Executor], should_move: Callable[[], bool]
    ) -> None:
        self._inline = self._current = inline
        self._start_ray, self._should_move = start_ray, should_move

    @property
    def workers(self) -> int:
        return self._current.workers

    def submit(self, batch: Batch) -> None:
        self._current.submit(batch)

    def collect(self) -> list[Evaluated]:
        if self._current is self._inline and self._should_move():
            self._current = self._start_ray()
        return self._current.collect()

    def close(self) -> None:
        self._current.close()


def _ray_saves_time(backlog: Backlog, workers: int, generations_left: Callable[[], float]) -> bool:
    vectors = backlog.generation_vectors
    spared = vectors - math.ceil(vectors / workers)
    saving = spared * (backlog.vector_seconds or 0) - RAY_GENERATION_SECONDS
    return saving > 0 and saving * generations_left() > RAY_START_SECONDS


def allocated_cpus(root: Path = Path("/")) -> int:
    """Those that this process has been given, which may be fewer than the machine has."""
    affinity = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [affinity or 1, *_cgroup_quotas(root)]
    slurm = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", "")
    if slurm.isdigit():
        limits.append(int(slurm))
    return max(1, min(limits))


def _cgroup_quotas(root: Path) -> Iterator[int]:
    """The CPU quota of this process's cgroup and of each one above it, in versions 2 and 1."""
    memberships = root / "proc/self/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else []:
        _, controllers, name = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        group = Path(name.lstrip("/"))
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        for level in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / controllers / level
            with suppress(OSError, ValueError):  # no such file, or a quota of "max"
                quota, period = map(int, " ".join((folder / f).read_text() for f in files).split())
                if quota > 0:
                    yield math.ceil(quota / period)
