"""A model as one C99 file, which needs only <math.h>, and allocates nothing."""

import json
import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from evolve.arrays import Floats
from evolve.networks.export.program import Function, column_scaling, express
from evolve.networks.model import Model
from evolve.networks.wavelet.ensemble import Feature


class Array(NamedTuple):
    name: str
    size: int


def to_c(model: Model, name: str) -> bytes:
    """The functions' names start with `name`, so that a program can hold several models."""
    prefix = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")
    code = _Code(model)
    output = express(model, code)
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"numbers": _numbers, "quoted": _quoted}
    source = environment.get_template("model.c.jinja").render(
        prefix=prefix if prefix[:1].isalpha() else f"model{prefix}",
        model=model,
        scaling=column_scaling(model),
        code=code,
        output=output.name,
    )
    return source.encode()


class _Code:
    """The statements of one prediction, and the constants and helpers that they use."""

    def __init__(self, model: Model) -> None:
        self._model = model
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
        self._call(f"apply_{function}", x.size, x.name)
        return x

    def mix(self, gates: Array, experts: Sequence[Array]) -> Array:
        joined = self._joined(experts).name
        return self._result("mix", experts[0].size, gates.size, gates.name, joined)

    def limit(self, x: Array, limits: Floats) -> Array:
        self._call("limit", x.size, self._constant(limits), x.name)
        return x

    def trimmed_mean(self, members: Sequence[Array], trimmed: int) -> Array:
        self.members = [member.name for member in members]
        joined = self._joined(members).name
        return self._result("blend", members[0].size, len(members), trimmed, joined)

    def _feature(self, feature: Feature, member: int) -> str:
        inputs, targets = len(self._model.inputs.names), len(self._model.targets.names)
        column = feature.column + (member * targets if feature.column >= inputs else 0)
        value = f"x[{feature.lag} * WIDTH + {column}]" if feature.lag else f"x[{column}]"
        if feature.level is not None:
            return f"isnan({value}) ? NAN : {value} == {feature.level}"
        if feature.compression:
            origin, width = feature.compression
            return f"asinh(({value} - {origin!r}) / {width!r})"
        return value

    def _joined(self, parts: Sequence[Array]) -> Array:
        joined, start = self._declared(sum(part.size for part in parts)), 0
        for part in parts:
            self._call("copy", part.size, part.name, f"{joined.name} + {start}")
            start += part.size
        return joined

    def _declared(self, size: int, initialiser: str = "") -> Array:
        name = f"v{len(self.statements)}"
        self.statements.append(f"double {name}[{size}]{initialiser};")
        return Array(name, size)

    def _result(self, helper: str, size: int, *arguments: object) -> Array:
        result = self._declared(size)
        self._call(helper, size, *arguments, result.name)
        return result

    def _call(self, helper: str, *arguments: object) -> None:
        self.helpers.add(helper)
        self.statements.append(f"{helper}({', '.join(map(str, arguments))});")

    def _constant(self, values: Floats) -> str:
        self.constants[name := f"w{len(self.constants)}"] = values
        return name


def _numbers(values: Floats) -> str:
    listed: Iterable[str] = map(repr, values.ravel().tolist())
    lines = textwrap.wrap(", ".join(listed), 96, break_on_hyphens=False)
    return "{\n    " + "\n    ".join(lines) + "\n}"


def _quoted(text: str) -> str:
    """For a comment, which the user's text must not end, even by a trigraph."""
    return json.dumps(text, ensure_ascii=False).replace("*", r"\u002a").replace("??", r"?\u003f")
