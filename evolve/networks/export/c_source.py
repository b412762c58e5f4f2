"""A model as one C99 file, which needs only <math.h>, and allocates nothing."""

import json
import re
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from evolve.arrays import Floats
from evolve.networks.export.program import (
    Function,
    Options,
    column_scaling,
    express,
    output_names,
    output_scaling,
)
from evolve.networks.model import Model
from evolve.networks.wavelet.ensemble import Feature


class Array(NamedTuple):
    name: str
    size: int


def to_c(model: Model, options: Options) -> bytes:
    """Every name in it starts with `options.name`, so that a program can hold several models."""
    prefix = re.sub(r"\W+", "_", options.name, flags=re.ASCII).strip("_")
    code = _Code(model, prefix if prefix[:1].isalpha() else f"model{prefix}", options.precision)
    output = express(model, code, options.level)
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"number": code.number, "numbers": code.numbers, "quoted": _quoted}
    source = environment.get_template("model.c.jinja").render(
        p=code.prefix,
        real=code.real,
        f=code.suffix,
        level=options.level,
        output_names=output_names(model, options.level),
        output_scaling=output_scaling(model, options.level),
        model=model,
        scaling=column_scaling(model),
        code=code,
        output=output.name,
    )
    return source.encode()


class _Code:
    """The statements of one prediction, and the constants and helpers that they use."""

    def __init__(self, model: Model, prefix: str, precision: str) -> None:
        self._model, self.prefix = model, prefix
        self.real, self.suffix = ("float", "f") if precision == "float32" else ("double", "")
        self.statements: list[str] = []
        self.constants: dict[str, Floats] = {}
        self.helpers: set[str] = set()
        self.members: list[str] = []  # the arrays of their outputs

    def read(self, features: Sequence[Feature], member: int) -> Array:
        values = ", ".join(self._feature(feature, member) for feature in features)
        return self._declared(len(features), f" = {{{values}}}")

    def dense(self, layer: Floats, parts: Sequence[Array]) -> Array:
        x = parts[0] if len(parts) == 1 else self._joined(parts)
        return self._result("dense", len(layer), x.size, self._constant(layer), x.name)

    def apply(self, function: Function, x: Array) -> Array:
        return self._result(f"apply_{function}", x.size, x.name)

    def mix(self, gates: Array, experts: Sequence[Array]) -> Array:
        joined = self._joined(experts).name
        return self._result("mix", experts[0].size, gates.size, gates.name, joined)

    def limit(self, x: Array, limits: Floats) -> Array:
        return self._result("limit", x.size, self._constant(limits), x.name)

    def least(self, x: Array) -> Array:
        result = self._declared(1)
        self._call("least", x.size, x.name, result.name)
        return result

    def grown(self, x: Array, leads: Floats, growth: Floats) -> Array:
        known = len(leads), self._constant(leads**0.5), self._constant(growth)
        return self._result("grow", x.size, *known, f"x[{self.prefix}_LEAD]", x.name)

    def number(self, value: float) -> str:
        return f"{np.float32(value)!s}f" if self.suffix else repr(float(value))

    def numbers(self, values: Floats) -> str:
        listed = ", ".join(map(self.number, values.ravel().tolist()))
        return "{\n    " + "\n    ".join(textwrap.wrap(listed, 96, break_on_hyphens=False)) + "\n}"

    def trimmed_mean(self, members: Sequence[Array], trimmed: int) -> Array:
        self.members = [member.name for member in members]
        joined = self._joined(members).name
        return self._result("blend", members[0].size, len(members), trimmed, joined)

    def _feature(self, feature: Feature, member: int) -> str:
        inputs, targets = len(self._model.inputs.names), len(self._model.targets.names)
        column = feature.column + (member * targets if feature.column >= inputs else 0)
        value = (
            f"x[{feature.lag} * {self.prefix}_WIDTH + {column}]" if feature.lag else f"x[{column}]"
        )
        if feature.level is not None:
            return f"isnan({value}) ? NAN : {value} == {feature.level}"
        if feature.compression:
            origin, width = map(self.number, feature.compression)
            return f"asinh{self.suffix}(({value} - {origin}) / {width})"
        return value

    def _joined(self, parts: Sequence[Array]) -> Array:
        joined, start = self._declared(sum(part.size for part in parts)), 0
        for part in parts:
            self._call("copy", part.size, part.name, f"{joined.name} + {start}")
            start += part.size
        return joined

    def _declared(self, size: int, initialiser: str = "") -> Array:
        name = f"v{len(self.statements)}"
        self.statements.append(f"{self.real} {name}[{size}]{initialiser};")
        return Array(name, size)

    def _result(self, helper: str, size: int, *arguments: object) -> Array:
        result = self._declared(size)
        self._call(helper, size, *arguments, result.name)
        return result

    def _call(self, helper: str, *arguments: object) -> None:
        self.helpers.add(helper)
        self.statements.append(f"{self.prefix}_{helper}({', '.join(map(str, arguments))});")

    def _constant(self, values: Floats) -> str:
        self.constants[name := f"{self.prefix}_w{len(self.constants)}"] = values
        return name


def _quoted(text: str) -> str:
    """For a comment, which the user's text must not end, even by a trigraph."""
    return json.dumps(text, ensure_ascii=False).replace("*", r"\u002a").replace("??", r"?\u003f")
