"""An ONNX graph, from `inputs` [rows, columns] to `outputs` [rows, targets]."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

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

OPSET = 17  # of 2022, which every maintained runtime reads


def to_onnx(model: Model, options: Options) -> bytes:
    name, precision, level = options
    graph, (offset, scale) = _Graph(model, np.dtype(precision)), output_scaling(model, level)
    outputs = graph.node("Add", graph.node("Mul", express(model, graph, level), scale), offset)
    if model.memory:
        is_early = graph.node("Unsqueeze", graph.node("Less", graph.row_numbers, model.memory), [1])
        outputs = graph.node("Where", is_early, np.nan, outputs)
    graph.nodes.append(helper.make_node("Identity", [outputs], ["outputs"]))
    ends = [
        [helper.make_tensor_value_info(end, graph.number_type, ["rows", len(names)])]
        for end, names in (("inputs", model.columns), ("outputs", output_names(model, level)))
    ]
    proto = helper.make_model_gen_version(
        helper.make_graph(graph.nodes, name, ends[0], ends[1], graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="evolve",
    )
    names = {
        "inputs": model.columns,
        "outputs": output_names(model, level),
        "categories": model.categories,
    }
    helper.set_model_props(proto, {key: json.dumps(value) for key, value in names.items()})
    return proto.SerializeToString()


def run_onnx(graph: bytes, rows: Floats) -> Floats:
    """With ONNX's own reference implementation, in float32."""
    from onnx.reference import ReferenceEvaluator  # slow to import

    with np.errstate(all="ignore"):
        outputs: Any = ReferenceEvaluator(graph).run(None, {"inputs": rows.astype(np.float32)})
    return outputs[0]


class _Graph:
    """A vector is the name of a tensor, with a row for each row of the inputs."""

    def __init__(self, model: Model, dtype: np.dtype[Any]) -> None:
        self._dtype, self.number_type = dtype, helper.np_dtype_to_tensor_dtype(dtype)
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        x, (offset, scale) = "inputs", column_scaling(model)
        for code in model.missing_numbers:
            by_column = [np.nan if name in model.categories else code for name in model.columns]
            x = self.node("Where", self.node("Equal", x, by_column), np.nan, x)
        if model.categories:
            levels = [model.categories.get(name, ()) for name in model.columns]
            counts = np.array(list(map(len, levels)), float)
            nearest = self.node("Min", self.node("Max", self.node("Floor", x), 0.0), counts - 1)
            is_known = self.node("Or", self.node("Equal", nearest, x), counts == 0)
            x = self.node("Where", is_known, x, np.nan)
        self._columns = self.node("Div", self.node("Sub", x, offset), scale)
        self._features: dict[Feature, str] = {}
        if model.memory:
            count = self.node("Gather", self.node("Shape", "inputs"), 0)
            self.row_numbers = self.node("Range", 0, count, 1)

    def node(self, operator: str, *operands: Any, results: int = 1, **attributes: Any) -> str:
        """Add a node, and return its first result's name. Numbers become constants."""
        names = [given if isinstance(given, str) else self._constant(given) for given in operands]
        made = [f"{operator}{len(self.nodes)}_{i}" for i in range(results)]
        self.nodes.append(helper.make_node(operator, names, made, **attributes))
        return made[0]

    def read(self, features: Sequence[Feature], member: int) -> str:
        for feature in features:
            if feature not in self._features:
                self._features[feature] = self._feature(feature)
        return self.node("Concat", *(self._features[feature] for feature in features), axis=1)

    def dense(self, layer: Floats, parts: Sequence[str]) -> str:
        x = self.node("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]
        return self.node("Gemm", x, layer[:, :-1], layer[:, -1], transB=1)

    def apply(self, function: Function, x: str) -> str:
        if function == "square":
            return self.node("Mul", x, x)
        if function != "wavelet":
            return self.node(function.title(), x)
        return self.node("Mul", x, self.node("Exp", self.node("Mul", self.node("Mul", x, x), -0.5)))

    def mix(self, gates: str, experts: Sequence[str]) -> str:
        gated = self.node("Mul", self._stacked(experts), self.node("Unsqueeze", gates, [1]))
        return self.node("ReduceSum", gated, [2], keepdims=0)

    def limit(self, x: str, limits: Floats) -> str:
        return self._unless_nan(x, self.node("Min", self.node("Max", x, limits[0]), limits[1]))

    def trimmed_mean(self, members: Sequence[str], trimmed: int) -> str:
        stacked = self._stacked(members)
        mean = self.node("ReduceMean", stacked, axes=[2], keepdims=0)
        if not trimmed:
            return mean
        highest = self.node("TopK", stacked, [len(members) - trimmed], results=2)
        kept = self.node("Slice", highest, [trimmed], [len(members)], [2])
        return self._unless_nan(mean, self.node("ReduceMean", kept, axes=[2], keepdims=0))

    def least(self, x: str) -> str:
        return self.node("ReduceMin", x, axes=[1])

    def grown(self, x: str, leads: Floats, growth: Floats) -> str:
        return x  # the graph looks one step ahead

    def _unless_nan(self, source: str, value: str) -> str:
        """`value`, or NaN where `source` is NaN, which some operators would turn into a number."""
        return self.node("Add", value, self.node("Mul", source, 0.0))

    def _feature(self, feature: Feature) -> str:
        x = self.node("Gather", self._columns, [feature.column], axis=1)
        if feature.lag:
            earlier = self.node("Max", self.node("Sub", self.row_numbers, feature.lag), 0)
            x = self.node("Gather", x, earlier)
        if feature.level is not None:
            is_level = self.node("Equal", x, float(feature.level))
            return self._unless_nan(x, self.node("Cast", is_level, to=self.number_type))
        if feature.compression:  # ONNX Runtime has no Asinh for float64
            origin, width = feature.compression
            x = self.node("Div", self.node("Sub", x, origin), width)
            root = self.node("Sqrt", self.node("Add", self.node("Mul", x, x), 1.0))
            size = self.node("Log", self.node("Add", self.node("Abs", x), root))
            return self.node("Mul", self.node("Sign", x), size)
        return x

    def _stacked(self, vectors: Sequence[str]) -> str:
        return self.node("Concat", *(self.node("Unsqueeze", v, [2]) for v in vectors), axis=2)

    def _constant(self, value: Any) -> str:
        name = f"constant{len(self.constants)}"
        array = np.asarray(value)
        array = array.astype(self._dtype) if array.dtype.kind == "f" else array
        self.constants.append(numpy_helper.from_array(array, name))
        return name
