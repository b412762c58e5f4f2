"""Optimising a Python function in one call."""

import tempfile
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from evolve.errors import InputError
from evolve.executors.base import EvaluationSettings
from evolve.executors.placement import Placement
from evolve.ga.classic import ClassicSettings
from evolve.problems.function import FunctionSettings
from evolve.search.api import AnyPath, run_config
from evolve.search.config import Config
from evolve.search.config_file import make_config
from evolve.search.driver import Options
from evolve.search.result import Result
from evolve.search.stopping import StopSettings

SECTIONS: dict[str, type[BaseModel]] = {
    "problem": FunctionSettings,
    "ga": ClassicSettings,
    "stop": StopSettings,
    "evaluation": EvaluationSettings,
}


def minimize(
    objective: Callable[..., Any],
    genes: Mapping[str, Any],
    *,
    seed: int = 0,
    out: AnyPath | None = None,
    workers: int | None = None,
    address: str | None = None,
    callback: Callable[[Result], object] | None = None,
    keep_scores: bool = False,
    retry_failed: bool = False,
    progress: bool = False,
    **settings: Any,
) -> Result:
    """Find the genes for which `objective(genes)` is lowest.

        result = evolve.minimize(
            lambda g: (g["x"] - 1) ** 2 + g["n"],
            {"x": evolve.Float(-5, 5), "n": evolve.Int(1, 9)},
            evaluations=3000,
        )

    `settings` are the config's keys without their sections, such as `evaluations`, `start`,
    `direction`, `vectorized`, `noisy`, `population` and `timeout`. The objective runs in this
    process, unless `workers`, `address` or a limit such as `timeout` asks for Ray. With `out`, the
    same call continues the run. `callback` gets the result so far after each generation, and stops
    the search by returning True.
    """
    config = function_config(objective, genes, seed, settings)
    on_ray = workers is not None or address or config.evaluation.has_limits
    placement = Placement("ray" if on_ray else "inline", workers, address)
    options = Options(
        placement,
        progress,
        keep_scores,
        retry_failed,
        is_temporary=out is None,
        continued_by="make the same call again",
        callback=callback,
    )
    with tempfile.TemporaryDirectory() if out is None else nullcontext(out) as directory:
        return run_config(config, Path(directory), options)


def function_config(
    objective: Callable[..., Any], genes: Mapping[str, Any], seed: int, settings: Mapping[str, Any]
) -> Config:
    overrides = {}
    for key, value in settings.items():
        homes = [name for name, section in SECTIONS.items() if key in section.model_fields]
        if not homes:
            known = [key for section in SECTIONS.values() for key in section.model_fields]
            raise InputError(f"There is no setting {key!r}. There are {', '.join(known)}.")
        overrides[f"{homes[0]}.{key}"] = value
    problem = {"kind": "function", "objective": objective}
    return make_config({"seed": seed, "problem": problem, "genes": genes}, overrides, Path())
