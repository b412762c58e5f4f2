"""Writes config.md from the pydantic models. A test fails if the two differ."""

import json
from pathlib import Path

from evolve.search.config import Config, section_schemas

PAGE = Path(__file__).with_name("config.md")
INTRODUCTION = """\
# Config reference

A config is a TOML file; `configs/` has examples. Paths in it are relative to the file, and paths
given with `--set` to the working directory.
"""
GENES = """\
| gene | meaning |
|---|---|
| `{ type = "float", low = -5, high = 5 }` | A real number |
| `{ type = "int", low = 2, high = 9 }` | An integer, both ends included |
| `{ type = "choice", options = ["steel", "titanium"] }` | One of the options |
| `{ type = "permutation", items = 20 }` | An order of 0 to 19, or of a list of items |
| `3`, `0.5` or `"steel"` | Pinned to that value |

| further key | for | meaning |
|---|---|---|
| `log = true` | float, int | Each decade gets an equal share. `low` must be above 0 |
| `step = 0.25` | float, int | Only `low`, `low + step` and so on, up to `high`. Not with `log` |
| `ordered = true` | choice | Neighbouring options are alike, as sizes are |
| `when = { optimizer = "sgd" }` | float, int, choice | [Active](objectives.md#conditions-and-rules) only if each named gene has that value, or one of a list |

A built-in problem has genes of its own, which this section pins or bounds anew; they take no
`when`. A run with every gene pinned is one evaluation.
"""
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def allowed(schema):
    options = schema.get("anyOf", [schema])
    words = [f"`{word}`" for option in options for word in option.get("enum", ())]
    words += [f"`{option['const']}`" for option in options if "const" in option]
    bounds = [f"{sign} {options[0][key]:,}" for key, sign in BOUNDS.items() if key in options[0]]
    return ", ".join(words + bounds)


def table(properties):
    lines = ["| key | default | allowed | meaning |", "|---|---|---|---|"]
    for key, schema in properties.items():
        default = schema.get("default")
        shown = "" if default in (None, []) else f"`{json.dumps(default)}`"
        meaning = schema.get("description", "").replace("\n", " ")
        lines.append(f"| `{key}` | {shown} | {allowed(schema)} | {meaning} |")
    return "\n".join(lines) + "\n"


def reference():
    sections = section_schemas()
    del sections["seed"]
    parts = [INTRODUCTION, table({"seed": Config.model_json_schema()["properties"]["seed"]})]
    for name, forms in sections.items():
        parts.append(f"## {name}\n")
        if name == "genes":
            parts.append(GENES)
        for properties in forms:
            tags = [tag for tag in ("kind", "trainer", "method") if tag in properties]
            if heading := ", ".join(f'{tag} = "{properties.pop(tag)["const"]}"' for tag in tags):
                parts.append(f"### {heading}\n")
            parts.append(table(properties))
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
