"""Writes api.md from the docstrings. A test fails if the two differ."""

import inspect
import re
import runpy
import sys
import textwrap
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import evolve
from evolve.fitting.predictor import Predictor
from evolve.search.result import Point

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """\
# API reference

Look up a function or a class here, or with `help()`, which shows the same text. The examples run in
this order, in a clone, after these lines:

```python
import optuna
import pandas
from sklearn.datasets import load_iris
from sklearn.svm import SVC

import evolve

X, y = load_iris(return_X_y=True)
print(evolve.__version__)
```
"""
SECTIONS = {
    "Searching": ["minimize", "run", "resume", "load_run", "Optimizer"],
    "Genes": ["Float", "Int", "Choice", "Permutation"],
    "Results": ["Result", "Point"],
    "Models": ["fit", "load_model", "Predictor"],
    "Adapters": [
        "optuna.Sampler",
        "sklearn.SearchCV",
        "sklearn.WaveletRegressor",
        "DynamicRate",
        "torch.DynamicLR",
    ],
    "Errors": ["InputError", "RunFailed", "Interrupted"],
}
RETURNED = {"Point": Point, "Predictor": Predictor}  # users get these, and do not make them
MEMBERS = {
    "Optimizer": ["ask_one", "tell_one", "ask", "tell", "tell_known", "result", "close"],
    "Result": ["feasible", "history", "importances", "model"],
    "Predictor": ["predict", "simulate"],
}


def find(name):
    if name == "torch.DynamicLR":  # read without PyTorch, which is too large to need for this
        stand_in = SimpleNamespace(Optimizer=object, LRScheduler=object)
        with patch.dict(
            sys.modules, {"torch.optim": stand_in, "torch.optim.lr_scheduler": stand_in}
        ):
            return runpy.run_path(str(Path(evolve.__file__).with_name("torch.py")))["DynamicLR"]
    module, _, own = name.rpartition(".")
    return RETURNED.get(name) or getattr(getattr(evolve, module) if module else evolve, own)


def signature(name, thing):
    """Without the types, which the text gives in words."""
    parameters = inspect.signature(thing).parameters.values()
    plain = [own.replace(annotation=own.empty) for own in parameters if own.name != "self"]
    return f"`{name}{inspect.Signature(plain)}`"


def as_markdown(paragraph, language):
    if paragraph.startswith("    "):
        return f"```{language}\n{textwrap.dedent(paragraph)}\n```"
    title, _, body = paragraph.partition(":\n")
    if title not in ("Args", "Attributes", "Raises"):
        return paragraph
    entries = [" ".join(own.split()).split(": ", 1) for own in re.split(r"\n {4}(?! )", body)]
    heading = {"Args": "argument", "Attributes": "attribute", "Raises": "raises"}[title]
    rows = (f"| `{names}` | {meaning} |" for names, meaning in entries)
    return "\n".join([f"| {heading} | meaning |", "|---|---|", *rows])


def described(thing, language="python"):
    return [as_markdown(own, language) for own in inspect.getdoc(thing).split("\n\n")]


def entry(name):
    thing, shown = find(name), name if name in RETURNED else f"evolve.{name}"
    is_called = name not in (*RETURNED, "Result", *SECTIONS["Errors"])
    parts = [f"### {shown}", signature(shown, thing)] if is_called else [f"### {shown}"]
    # The tests run the blocks that are marked "python", and have no PyTorch.
    parts += described(thing, "py" if name.startswith("torch") else "python")
    for member in MEMBERS.get(name, ()):
        own = getattr(thing, member)
        is_attribute = isinstance(own, property | cached_property)
        parts += [
            f"**{f'`{member}`' if is_attribute else signature(member, own)}**",
            *described(own),
        ]
    return parts


def reference():
    parts = [INTRODUCTION.strip()]
    for title, names in SECTIONS.items():
        parts += [f"## {title}", *(part for name in names for part in entry(name))]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
