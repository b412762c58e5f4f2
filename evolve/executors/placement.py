"""Choosing an executor from the user's options."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Literal, get_args

from evolve.errors import InputError
from evolve.evaluation import Evaluator
from evolve.executors.address import check_address
from evolve.executors.auto import AutoExecutor, ray_pays
from evolve.executors.backlog import Backlog
from evolve.executors.base import EvaluationSettings, Executor
from evolve.executors.cpus import allocated_cpus
from evolve.executors.inline import InlineExecutor
from evolve.executors.ray_session import ray_session

ExecutorName = Literal["auto", "inline", "ray"]
MAX_LOCAL_WORKERS = 1024


@dataclass(frozen=True)
class Placement:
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
        address = self.address or os.environ.get("RAY_ADDRESS")
        return None if self.executor == "inline" or address == "local" else address or None

    def open(
        self,
        evaluator: Evaluator,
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
        is_guarded = self.executor != "inline" and (evaluator.is_foreign or settings.has_limits)
        guard = None
        if is_guarded:
            from evolve.executors.guard import Guard

            guard = Guard.around(evaluator, settings)

        def on_ray() -> Executor:
            session = ray_session(self.cluster, local_workers * settings.cpus)
            with ExitStack() as stack:
                is_cluster = stack.enter_context(session)
                from evolve.executors.ray_executor import RayExecutor  # Ray is slow to import

                remote = guard.carrying(evaluator.needed_files()) if guard and is_cluster else guard
                return RayExecutor(
                    remote or evaluator,
                    backlog,
                    settings,
                    self.workers,
                    is_cluster,
                    stack.pop_all(),
                )

        def should_move() -> bool:
            is_needed = self.executor == "ray" or is_guarded
            return is_needed or ray_pays(backlog, local_workers, generations_left)

        if self.cluster:
            return on_ray()
        inline = InlineExecutor(evaluator, backlog, settings)
        return inline if self.executor == "inline" else AutoExecutor(inline, on_ray, should_move)
