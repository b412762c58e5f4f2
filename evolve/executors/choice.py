"""Choosing an executor from the user's options, and from what the machine allows."""

import math
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from evolve.errors import InputError
from evolve.evaluation import Batch, Evaluated, Evaluator, PortableEvaluator
from evolve.executors.base import Backlog, EvaluationSettings, Executor
from evolve.executors.ray.session import check_address, is_connected, ray_session
from evolve.executors.worker import InlineExecutor

ExecutorName = Literal["auto", "inline", "ray"]
MAX_LOCAL_WORKERS = 1024
MACOS_OPEN_FILES = 10_240  # it refuses more, whatever its hard limit says
START_SECONDS = 1.0  # until a worker has imported its libraries
GENERATION_SECONDS = 0.005  # a generation's round trip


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
        """A cluster is joined at once. Local workers start only when there is work for them."""
        backlog = Backlog(evaluator.lanes)
        if self.executor == "inline":
            if settings.has_limits:
                raise InputError(
                    "evaluation.timeout and evaluation.memory need a worker process to kill, "
                    "so they cannot go with the inline executor. Use ray, or auto."
                )
            return InlineExecutor(evaluator, backlog, settings)

        from evolve.executors.local import LocalExecutor  # the sandbox is slow to import
        from evolve.sandbox.parent import Limits, Sandbox

        _allow_many_open_files()
        local_workers = self.workers or max(1, allocated_cpus() // settings.cpus)
        limits = Limits(settings.timeout, settings.memory, settings.cpus)
        needs_sandbox = evaluator.runs_user_code or settings.has_limits
        sandbox = Sandbox.around(evaluator, limits) if needs_sandbox else None

        def on_ray() -> Executor:
            with ExitStack() as session:
                cpus = local_workers * settings.cpus
                is_cluster = session.enter_context(ray_session(self.cluster, cpus))
                from evolve.executors.ray.executor import RayExecutor  # Ray is slow to import

                remote: Evaluator = sandbox or evaluator
                if sandbox and is_cluster:
                    remote = sandbox.with_files(evaluator.needed_files())
                return RayExecutor(remote, backlog, settings, self.workers, is_cluster, session)

        def in_processes() -> Executor:
            remote = sandbox or Sandbox.around(evaluator, limits)
            return LocalExecutor(remote, backlog, settings, local_workers)

        def should_move() -> bool:
            is_needed = self.executor == "ray" or needs_sandbox
            return is_needed or _workers_save_time(backlog, local_workers, generations_left)

        if self.cluster:
            return on_ray()
        # Ray shares out GPUs and memory. A caller who has started it expects it to be used.
        wants_ray = self.executor == "ray" or settings.gpus or settings.memory or is_connected()
        inline = InlineExecutor(evaluator, backlog, settings)
        return AutoExecutor(inline, on_ray if wants_ray else in_processes, should_move)


class AutoExecutor:
    """Starts inline, and moves to workers once the work left outweighs their start-up.

    Both executors draw on one backlog, so no work needs handing over.
    """

    def __init__(
        self, inline: Executor, start: Callable[[], Executor], should_move: Callable[[], bool]
    ) -> None:
        self._inline = self._current = inline
        self._start, self._should_move = start, should_move

    @property
    def workers(self) -> int:
        return self._current.workers

    def submit(self, batch: Batch) -> None:
        self._current.submit(batch)

    def collect(self) -> list[Evaluated]:
        if self._current is self._inline and self._should_move():
            self._current = self._start()
        return self._current.collect()

    def close(self) -> None:
        self._current.close()


def _workers_save_time(
    backlog: Backlog, workers: int, generations_left: Callable[[], float]
) -> bool:
    vectors = backlog.generation_vectors
    spared = vectors - math.ceil(vectors / workers)
    saving = spared * (backlog.vector_seconds or 0) - GENERATION_SECONDS
    return saving > 0 and saving * generations_left() > START_SECONDS


def _allow_many_open_files() -> None:
    """Each worker takes several of the driver's, and the usual limit is 1,024, or 256 on macOS."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        most = min(hard, MACOS_OPEN_FILES) if sys.platform == "darwin" else hard
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))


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
