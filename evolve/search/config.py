"""A search, as its config file describes it."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from evolve.executors.base import EvaluationSettings
from evolve.ga.adaptive import AdaptiveSettings
from evolve.ga.classic import ClassicSettings
from evolve.ga.genes import Choice, Float, Int, Permutation
from evolve.problems.command import CommandSettings
from evolve.problems.function import FunctionSettings
from evolve.problems.schedule import ScheduleSettings
from evolve.problems.wavelet import WaveletSettings
from evolve.search.stopping import StopSettings
from evolve.settings import Settings


def _pin(gene: object) -> object:
    """A bare value pins its gene."""
    if isinstance(gene, str | bool):
        return {"type": "choice", "options": [gene]}
    if isinstance(gene, int | float):
        return {"type": "int" if isinstance(gene, int) else "float", "low": gene, "high": gene}
    if isinstance(gene, list | tuple):
        raise ValueError(
            'say which type it is: evolve.Float(low, high), or { type = "float", ... }'
        )
    return gene


AnyGene = Annotated[
    Float | Int | Choice | Permutation, Field(discriminator="type"), BeforeValidator(_pin)
]


def _by_default(key: str, tag: str) -> BeforeValidator:
    return BeforeValidator(lambda given: {key: tag, **given} if isinstance(given, dict) else given)


AnyProblem = Annotated[
    WaveletSettings | ScheduleSettings | FunctionSettings | CommandSettings,
    Field(discriminator="kind"),
    _by_default("kind", "wavelet"),
]
AnyMethod = Annotated[
    AdaptiveSettings | ClassicSettings,
    Field(discriminator="method"),
    _by_default("method", "adaptive"),
]


class Config(Settings):
    seed: int = Field(0, ge=0)
    """The same seed gives the same history."""
    problem: AnyProblem = WaveletSettings()
    genes: dict[str, AnyGene] = {}
    ga: AnyMethod = AdaptiveSettings()
    stop: StopSettings = StopSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
