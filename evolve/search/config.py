"""A search, as its config file describes it."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from evolve.executors.base import EvaluationSettings
from evolve.ga.adaptive import AdaptiveSettings
from evolve.ga.classic import ClassicSettings
from evolve.ga.genes import Choice, Float, Int, Permutation
from evolve.problems.command import CommandSettings
from evolve.problems.function import FunctionSettings
from evolve.problems.schedule.problem import ScheduleSettings
from evolve.problems.wavelet.gauss_newton import WaveletSettings
from evolve.problems.wavelet.paper import PaperSettings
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


def _default_method(given: object) -> object:
    return {"method": "adaptive", **given} if isinstance(given, dict) else given


def _default_problem(given: object) -> object:
    if isinstance(given, dict) and given.get("kind", "wavelet") == "wavelet":
        return {"kind": "wavelet", "trainer": "gauss-newton", **given}
    return given


AnyWavelet = Annotated[WaveletSettings | PaperSettings, Field(discriminator="trainer")]
AnyProblem = Annotated[
    AnyWavelet | ScheduleSettings | FunctionSettings | CommandSettings,
    Field(discriminator="kind"),
    BeforeValidator(_default_problem),
]
AnyMethod = Annotated[
    AdaptiveSettings | ClassicSettings,
    Field(discriminator="method"),
    BeforeValidator(_default_method),
]


class Config(Settings):
    seed: int = Field(0, ge=0)
    """The same seed gives the same history."""
    problem: AnyProblem = WaveletSettings()
    genes: dict[str, AnyGene] = {}
    ga: AnyMethod = AdaptiveSettings()
    stop: StopSettings = StopSettings()
    evaluation: EvaluationSettings = EvaluationSettings()


def section_schemas() -> dict[str, list[dict[str, Any]]]:
    """For each section, the JSON schemas of the keys in each form that it can take."""
    schema = Config.model_json_schema()

    def forms(section: dict[str, Any]) -> list[dict[str, Any]]:
        if "$ref" in section:
            return [schema["$defs"][section["$ref"].rpartition("/")[2]]["properties"]]
        return [form for option in section.get("oneOf", ()) for form in forms(option)]

    return {name: forms(section) for name, section in schema["properties"].items()}
