"""From a TOML file and `--set` overrides to a checked config, or to a message that says why not."""

import difflib
import io
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import charset_normalizer
import tomli_w
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from evolve.errors import InputError
from evolve.search.config import Config, section_schemas

MAX_BYTES = 16 << 20
MAX_COMPLAINTS = 10
MAX_DEPTH = 20
# The keys whose values are evolve's own words, and never the user's.
KEYWORDS = ["kind", "trainer", "signal", "activation", "direction"]
KEYWORDS += ["method", "selection", "crossover", "type"]


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES >> 20} MiB, so it is hardly a config.")
        text = str(charset_normalizer.from_bytes(path.read_bytes()).best())
        document = tomllib.loads(io.StringIO(text, newline=None).read())
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}.") from None
    except tomllib.TOMLDecodeError as error:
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
    _lower_keywords(merged)
    try:
        return Config.model_validate(
            merged, context=lambda name: Path() if f"problem.{name}" in overrides else base
        )
    except ValidationError as error:
        # A value that may have several types gets a complaint for each; the first will do.
        firsts = {tuple(_user_path(details, merged)): details for details in error.errors()[::-1]}
        complaints = [_complaint(details, merged) for details in reversed(firsts.values())]
        raise InputError("\n".join(complaints[:MAX_COMPLAINTS])) from None


def _is_too_deep(value: Any, depth: int) -> bool:
    parts = (
        value.values() if isinstance(value, Mapping) else value if isinstance(value, list) else ()
    )
    return depth > MAX_DEPTH or any(_is_too_deep(part, depth + 1) for part in parts)


def _copied(section: Mapping[str, Any]) -> dict[str, Any]:
    return {key: _copied(v) if isinstance(v, Mapping) else v for key, v in section.items()}


def _lower_keywords(document: dict[str, Any]) -> None:
    def lowered(word: Any) -> Any:
        if isinstance(word, list):
            return list(map(lowered, word))
        return word.strip().lower() if isinstance(word, str) else word

    genes = document.get("genes")
    sections = [
        document.get("problem"),
        document.get("ga"),
        *(genes.values() if isinstance(genes, dict) else ()),
    ]
    for section in sections:
        if isinstance(section, dict):
            section |= {key: lowered(section[key]) for key in KEYWORDS if key in section}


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


def _complaint(details: ErrorDetails, document: Any) -> str:
    key = ".".join(_user_path(details, document))
    if details["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return _unknown(key)
    if details["type"] == "missing":
        return f"{key}: must be given."
    if details["type"] == "value_error":
        return f"{key}: {details['ctx']['error']}."
    if details["type"] == "union_tag_not_found":
        return f'{key}: needs a type, as in {{ type = "float", low = 0, high = 1 }}.'
    if details["type"] == "union_tag_invalid":
        tags, tag = details["ctx"]["expected_tags"], details["ctx"]["tag"]
        return f"{key}: {tag!r} is not one of {tags}."
    if details["type"] in ("model_type", "dict_type", "model_attributes_type"):
        return f"{key}: should be a section, written [{key}], not {details['input']!r}."
    return f"{key}: {details['msg'].removeprefix('Input ')}, not {details['input']!r}."


def _user_path(details: ErrorDetails, document: Any) -> Iterator[str]:
    """The location of an error, without the union tags that pydantic puts in it."""
    parts = list(details["loc"])
    if parts[:1] in (["problem"], ["ga"]):
        del parts[1:2]  # the kind or the method, which may also be the name of a key
    for part in parts:
        if isinstance(document, dict) and part in document:
            document = document[part]
            yield str(part)
    if details["type"] == "missing":
        yield str(details["loc"][-1])


def _unknown(key: str) -> str:
    section, _, name = key.rpartition(".")
    if section.startswith("genes."):
        return (
            f"{key}: no such key. A gene has a type, and low, high and log, or options, or items."
        )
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
