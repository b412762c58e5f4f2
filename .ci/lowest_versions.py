"""Prints the dependencies and the tests' own, each pinned to the lowest version declared for it."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for requirement in (
    *project["dependencies"],
    *extras["sklearn"],
    *extras["optuna"],
    *extras["s3"],
    *extras["test"],
):
    if match := re.match(r"([\w-]+)>=([\d.]+)", requirement):
        print(f"{match[1]}=={match[2]}")
