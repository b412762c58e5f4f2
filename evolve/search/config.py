"""A search as its config describes it: from TOML, overrides or keywords to checked settings."""

import difflib
import io
import tomllib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

import tomli_w
from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, ValidationError
from pydantic.json_schema import WithJsonSchema
from pydantic_core import ErrorDetails

from evolve.data.encodings import guess_encoding
from evolve.errors import InputError
from evolve.executors.base import EvaluationSettings
from evolve.ga.adaptive import AdaptiveSettings
from evolve.ga.engine import AnyMethod
from evolve.ga.genes import GeneError, PlainGene, gene_from_config
from evolve.problems.command import CommandSettings
from evolve.problems.function import FunctionSettings
from evolve.problems.schedule.problem import ScheduleSettings
from evolve.problems.wavelet.gauss_newton import WaveletSettings
from evolve.problems.wavelet.paper import PaperSettings
from evolve.search.stopping import StopSettings
from evolve.settings import Settings

MAX_BYTES = 16 << 20
MAX_COMPLAINTS = 10
MAX_DEPTH = 20
# The keys whose values are evolve's own words, and never the user's.
KEYWORDS = (
    "kind",
    "trainer",
    "signal",
    "activation",
    "direction",
    "method",
    "selection",
    "crossover",
)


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
AnyGene = Annotated[
    PlainGene,
    PlainValidator(gene_from_config),
    PlainSerializer(lambda gene: gene.to_config()),
    WithJsonSchema({}),
]


class SearchConfig(Settings):
    """What steers the engine."""

    seed: int = Field(0, ge=0)
    """The same seed gives the same history."""
    problem: Any
    genes: dict[str, AnyGene] = {}
    ga: Annotated[AnyMethod, BeforeValidator(_default_method)] = AdaptiveSettings()


class Config(SearchConfig):
    problem: AnyProblem = WaveletSettings()
    stop: StopSettings = StopSettings()
    evaluation: EvaluationSettings = EvaluationSettings()


Checked = TypeVar("Checked", bound=SearchConfig)


def section_schemas() -> dict[str, list[dict[str, Any]]]:
    """For each section, the JSON schemas of the keys in each form that it can take."""
    schema = Config.model_json_schema()

    def forms(section: dict[str, Any]) -> list[dict[str, Any]]:
        if "$ref" in section:
            return [schema["$defs"][section["$ref"].rpartition("/")[2]]["properties"]]
        return [form for option in section.get("oneOf", ()) for form in forms(option)]

    return {name: forms(section) for name, section in schema["properties"].items()}


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES >> 20} MiB, so it is hardly a config.")
        content = path.read_bytes()
        text = content.decode(guess_encoding(content) or "utf-8")
        document = tomllib.loads(io.StringIO(text, newline=None).read())
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        hint = (
            "" if path.suffix.lower() == ".toml" else " A table goes in the config's problem.data."
        )
        raise InputError(f"{path} is not a valid TOML config: {error}.{hint}") from None
    except (RecursionError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{path} is nested too deeply, or has too long a number.") from None
    if not document:
        raise InputError(f"{path} has no settings. Was it saved? configs/ has examples.")
    return document


def to_toml(config: Config) -> str:
    return tomli_w.dumps(config.model_dump(mode="json", exclude_unset=True, exclude_none=True))


def parse_assignment(text: str) -> tuple[str, Any]:
    """KEY=VALUE, where VALUE is TOML, a bare word, or `none` for the key's default."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not key or not equals:
        raise InputError(f"--set takes KEY=VALUE, such as stop.generations=50, not {text!r}.")
    if value.lower() == "none":
        return key, None
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        if value.startswith("[") and value.endswith("]"):  # the shell has eaten the quotes
            return key, [word.strip() for word in value[1:-1].split(",")]
        return key, value
    except (RecursionError, ValueError):
        raise InputError(
            f"--set {key}: it is nested too deeply, or has too long a number."
        ) from None


def make_config(document: Mapping[str, Any], overrides: Mapping[str, Any], base: Path) -> Config:
    """Paths in the document start from `base`, and in overrides from the working directory."""
    for key, value in (*document.items(), *overrides.items()):
        if _is_too_deep(value, str(key).count(".")):
            raise InputError(f"{str(key)[:50]}: it is nested more than {MAX_DEPTH} levels deep.")
    merged = _copied(document)
    for key, value in overrides.items():
        _assign(merged, key, value)
    return checked(Config, merged, lambda name: Path() if f"problem.{name}" in overrides else base)


def checked(
    kind: type[Checked], document: dict[str, Any], base_of: Callable[[str], Path] | None = None
) -> Checked:
    """`base_of` says where the paths of each setting start from."""
    for section in (document.get("problem"), document.get("ga")):
        if isinstance(section, dict):
            section |= {key: _lowered(section[key]) for key in KEYWORDS if key in section}
    try:
        return kind.model_validate(document, context=base_of)
    except ValidationError as error:
        # A value that may have several types gets a complaint for each; the first will do.
        firsts: dict[str, ErrorDetails] = {}
        for details in error.errors():
            firsts.setdefault(".".join(_user_path(details, document)), details)
        complaints = [_complaint(key, details) for key, details in firsts.items()]
        raise InputError("\n".join(complaints[:MAX_COMPLAINTS])) from None


def in_sections(keywords: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The keywords of a Python call, each under the section that has it. None is the default."""
    homes = {"problem": [FunctionSettings], "ga": get_args(get_args(AnyMethod)[0])}
    homes |= {"stop": [StopSettings], "evaluation": [EvaluationSettings]}
    known = {
        key: name for name, forms in homes.items() for form in forms for key in form.model_fields
    }
    sections: dict[str, dict[str, Any]] = {}
    for key, value in keywords.items():
        if key not in known:
            raise InputError(f"There is no setting {key!r}. There are {', '.join(known)}.")
        if value is not None:
            sections.setdefault(known[key], {})[key] = value
    return sections


def _is_too_deep(value: Any, depth: int) -> bool:
    parts = (
        value.values() if isinstance(value, Mapping) else value if isinstance(value, list) else ()
    )
    return depth > MAX_DEPTH or any(_is_too_deep(part, depth + 1) for part in parts)


def _copied(section: Mapping[str, Any]) -> dict[str, Any]:
    return {key: _copied(v) if isinstance(v, Mapping) else v for key, v in section.items()}


def _lowered(word: Any) -> Any:
    if isinstance(word, list):
        return list(map(_lowered, word))
    if isinstance(word, dict):
        return {name: _lowered(own) for name, own in word.items()}
    return word.strip().lower() if isinstance(word, str) else word


def _assign(document: dict[str, Any], key: str, value: Any) -> None:
    *sections, name = key.split(".")
    for section in sections:
        document = document.setdefault(section, {})
        if not isinstance(document, dict):
            raise InputError(f"{key}: {section} is a single value, not a section.")
    if value is not None:
        document[name] = value
    elif name in document or key in set(_known_keys()):
        document.pop(name, None)
    else:
        raise InputError(_unknown(key))


def _complaint(key: str, details: ErrorDetails) -> str:
    if isinstance(error := details.get("ctx", {}).get("error"), GeneError):
        return f"{key}{'.' if error.argument else ''}{error.argument}: {error.reason}."
    if details["type"] == "extra_forbidden":
        return _unknown(key)
    if details["type"] == "missing":
        return f"{key}: must be given."
    if details["type"] == "value_error":
        return f"{key}: {details['ctx']['error']}."
    if details["type"] == "union_tag_invalid":
        tags, tag = details["ctx"]["expected_tags"], details["ctx"]["tag"]
        return f"{key}: {tag!r} is not one of {tags}."
    if details["type"] in ("model_type", "dict_type", "model_attributes_type"):
        return f"{key}: should be a section, written [{key}], not {details['input']!r}."
    return f"{key}: {details['msg'].removeprefix('Input ')}, not {details['input']!r}."


def _user_path(details: ErrorDetails, document: Any) -> Iterator[str]:
    """The location of an error, without the union tags that pydantic puts in it."""
    parts = list(details["loc"])
    if parts[:1] in (["problem"], ["ga"]) and parts[1:2] == [_tag(document, parts[0])]:
        del parts[1:2]  # the kind or the method, which may also be the name of a key
    for part in parts:
        if isinstance(document, dict) and part in document:
            document = document[part]
            yield str(part)
    if details["type"] == "missing":
        yield str(details["loc"][-1])


def _tag(document: Any, name: object) -> object:
    section = document.get(name)
    return section.get("kind") or section.get("method") if isinstance(section, dict) else None


def _unknown(key: str) -> str:
    section, _, name = key.rpartition(".")
    known = list(dict.fromkeys(_known_keys()))
    elsewhere = [other for other in known if other.rpartition(".")[2] == name and other != key]
    siblings = [k.rpartition(".")[2] for k in known if k.rpartition(".")[0] == section]
    if key in known:
        chosen = "method; see ga.method" if section == "ga" else "kind of problem; see problem.kind"
        return f"{key}: does not apply to this {chosen}."
    if close := elsewhere or difflib.get_close_matches(name.lower(), siblings, n=1):
        return f"{key}: no such key. Did you mean {close[0]}?"
    return f"{key}: no such key. There are {', '.join(siblings)}."


def _known_keys() -> Iterator[str]:
    for name, forms in section_schemas().items():
        yield name
        yield from (f"{name}.{key}" for form in forms for key in form)
