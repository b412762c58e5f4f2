"""Writing genes into a command's arguments and templates, where their names stand in braces."""

import json
import re
from collections.abc import Iterable
from typing import Any

from evolve.ga.options import name_of

PLACEHOLDER = re.compile(r"\{(\{[^{}]*\})\}|(?<!\$)\{([\w.-]+)\}")  # {{literal}}, or {gene}


def template_pattern(names: Iterable[str]) -> re.Pattern[bytes]:
    return re.compile((r"\{(" + "|".join(map(re.escape, names)) + r")\}").encode())


def filled_template(template: bytes, values: dict[str, Any]) -> bytes:
    """As bytes, so that its encoding and its line ends stay as they are."""
    return template_pattern(values).sub(
        lambda m: _as_argument(values[m[1].decode()]).encode(), template
    )


def filled_argument(word: str, values: dict[str, Any]) -> str:
    def fill(match: re.Match[str]) -> str:
        return match[1] or (_as_argument(values[match[2]]) if match[2] in values else match[0])

    return PLACEHOLDER.sub(fill, word)


def _as_argument(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_as_argument, value))
    shown = value if isinstance(value, dict) else name_of(value)
    return shown if isinstance(shown, str) else json.dumps(shown)
