"""Genetic searches on a laptop or a Ray cluster, resumable and reproducible to the bit.

Start with `minimize` for an objective of your own, or `fit` for a model of a table:

    result = evolve.minimize(lambda g: g["x"] ** 2, {"x": evolve.Float(-5, 5)}, evaluations=30)
"""

from importlib import import_module
from typing import TYPE_CHECKING

from evolve.errors import InputError, Interrupted, RunFailed

__version__ = "0.2.0"
__all__ = [
    "Choice",
    "DynamicRate",
    "Float",
    "InputError",
    "Int",
    "Interrupted",
    "Optimizer",
    "Permutation",
    "Result",
    "RunFailed",
    "fit",
    "load_model",
    "load_run",
    "minimize",
    "resume",
    "run",
]

if TYPE_CHECKING:
    from evolve.ga.genes import Choice, Float, Int, Permutation
    from evolve.models import load_model
    from evolve.networks.mlp.schedules import DynamicRate
    from evolve.search.api import fit, load_run, minimize, resume, run
    from evolve.search.optimizer import Optimizer
    from evolve.search.result import Result

# Imported on first use, so that `evolve --help` need not load NumPy.
_HOMES = {
    "Choice": "ga.genes",
    "DynamicRate": "networks.mlp.schedules",
    "Float": "ga.genes",
    "Int": "ga.genes",
    "Optimizer": "search.optimizer",
    "Permutation": "ga.genes",
    "Result": "search.result",
    "fit": "search.api",
    "load_model": "models",
    "load_run": "search.api",
    "minimize": "search.api",
    "resume": "search.api",
    "run": "search.api",
}


def __getattr__(name: str) -> object:
    if name in ("optuna", "sklearn", "torch"):
        return import_module(f"evolve.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'evolve' has no attribute {name!r}")
    return getattr(import_module(f"evolve.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
