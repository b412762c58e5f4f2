"""Exported models, compiled by gcc and run by ONNX Runtime, beside `predict`."""

import ctypes
import json
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import evolve
from evolve.fitting.predictor import Request
from evolve.networks.intervals import Intervals
from evolve.networks.mlp.network import Mlp
from evolve.networks.model import Model, Scaling
from evolve.networks.model_file import to_json
from evolve.networks.wavelet.ensemble import Ensemble, Feature, Link, Member
from evolve.networks.wavelet.network import Structure, WaveletNetwork
from tests.support import cli, quick_fit, snapshot, write_table

NAMES = ("*/ #error ??/", "온도\\", "kind\n/*")
TARGETS = Scaling(("y", "z"), np.array([1e6, -3.0]), np.array([0.5, 40.0]))
INPUTS = Scaling(NAMES, np.array([1.7e9, -4.0, 0.0]), np.array([60.0, 0.01, 1.0]))


def member(rng, features, modules, units, limits=None):
    structure = Structure(modules, units, len(features), 2, limits)
    return Member(tuple(features), structure.network(rng.normal(0, 0.4, structure.parameters)))


def network(kind, rng):
    def weights(*shape):
        return rng.normal(size=shape)

    limits = np.array([[-0.3, -1e30], [1e30, 0.4]])
    if kind in ("tanh", "sigmoid"):
        return Mlp(kind, (weights(7, 4), weights(5, 8)), weights(2, 5))
    if kind == "paper":
        gate = weights(6, 4), weights(3, 7)
        return WaveletNetwork(weights(3, 5, 3), weights(3, 5), weights(3, 5, 2), gate)
    if kind == "plane":
        return Ensemble((member(rng, [Feature(1)], 1, 0),))
    if kind == "linked":
        links = [Link(own, np.array([-1.0, -2.0]), np.array([1.0, 2.0])) for own in ("sqrt", "log")]
        members = [
            member(rng, [Feature(0), Feature(1)], 2, 3, limits.clip(-2, 2)) for _ in range(3)
        ]
        linked = (replace(own, link=link) for own, link in zip(members, links, strict=False))
        return Ensemble(tuple(linked)).including(members[2], 0.6)
    if kind == "table":
        features = [
            Feature(0),
            Feature(1, compression=(-0.5, 0.1)),
            Feature(2, level=1),
            Feature(2, level=2),
        ]
        shapes = (3, 4, limits), (1, 6), (2, 0)
        return Ensemble(tuple(member(rng, features[i:], *shape) for i, shape in enumerate(shapes)))
    features = [
        Feature(0),
        Feature(1, 2),
        Feature(2, 1, level=1),
        Feature(3, 1),
        Feature(4, 5),
        Feature(4, 2),
    ]
    return Ensemble(tuple(member(rng, features[i % 3 :], 1 + i % 2, 3, limits) for i in range(7)))


def intervals(rng):
    box, bounds = np.array([[-1.5] * 4, [1.5] * 4]), np.array([[-1e30, -1], [1e30, 1e30]])
    growth, scores = rng.random((3, 2)).cumsum(axis=0), np.sort(rng.random((50, 2)), axis=0)
    noise = rng.normal(0, 0.3, (2, 9)), np.array([[-1.0, -2], [0.5, 0.2]])
    ahead = np.array([1.0, 3.5, 40]), growth / growth[0]
    cover = rng.normal(size=(4, 2)), 0.7
    return Intervals((Feature(0), Feature(1)), box, *noise, *cover, *ahead, scores, bounds)


def saved(kind):
    """A model with random weights, and rows for it."""
    rng = np.random.default_rng(0)
    x = np.c_[rng.normal(size=(300, 2)), rng.integers(0, 3, 300)]
    rows = np.c_[INPUTS.undo(x), TARGETS.undo(rng.normal(size=(300, 2)))]
    rows = np.ascontiguousarray(rows if kind == "series" else rows[:, :3])
    model = Model(INPUTS, TARGETS, network(kind, rng), np.array([rows.min(0), rows.max(0)]))
    if kind in ("table", "series"):
        model = replace(model, categories={NAMES[2]: ("*/", "a", "b")}, missing=("1", "gone"))
    model = replace(model, intervals=intervals(rng))
    Path("model.json").write_text(to_json(model))
    return model, rows


def compiled(source="model.json", *options):
    assert cli("export", source, "--format", "c", "--out", "my-pump.c", *options).returncode == 0
    strict = "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"
    subprocess.run(["gcc", *strict, "-O2", "-shared", "-fPIC", "my-pump.c", "-lm"], check=True)
    return ctypes.CDLL(str(Path("a.out").resolve()))


def run_c(function, *arrays, targets=2):
    outputs = np.empty(targets, arrays[0].dtype)
    function(*(None if array is None else array.ctypes for array in (*arrays, outputs)))
    return outputs


def run_onnx(rows, source="model.json", *options):
    assert cli("export", source, "--format", "onnx", "--out", "m.onnx", *options).returncode == 0
    onnx.checker.check_model("m.onnx", full_check=True)
    return onnxruntime.InferenceSession("m.onnx").run(None, {"inputs": rows})[0]


def assert_matches(found, expected):
    spread = np.nanmax(expected, axis=0) - np.nanmin(expected, axis=0)
    np.testing.assert_allclose(np.array(found) / spread, expected / spread, rtol=0, atol=1e-8)


@pytest.mark.parametrize("kind", ["paper", "tanh", "sigmoid", "plane", "table", "linked"])
def test_both_formats_match_predict_far_outside_the_data_and_at_gaps_too(kind):
    model, rows = saved(kind)
    rows[:20, :2] = INPUTS.undo(300 * INPUTS.apply(rows[:20]))[:, :2]
    rows[20, 1] = rows[21, 2] = np.nan
    expected, predict = model.predict_table(rows), compiled().my_pump_predict
    if model.missing:
        rows[22, 1], rows[23:26, 2], expected[22:26] = 1, (3, -1, 0.5), np.nan
    assert_matches([run_c(predict, row) for row in rows], expected)
    assert_matches(run_onnx(rows), expected)
    described = {prop.key: json.loads(prop.value) for prop in onnx.load("m.onnx").metadata_props}
    assert described["inputs"] == list(NAMES)


def test_a_series_looks_one_step_ahead_and_in_c_also_runs_free():
    model, rows = saved("series")
    library, (x, d) = compiled(), np.hsplit(rows, [3])

    def run(measured_rows):
        state = np.empty(int(re.search(r"state\[(\d+)\]", Path("my-pump.c").read_text("utf-8"))[1]))
        library.my_pump_start(state.ctypes, x[0].ctypes, d[0].ctypes)
        measured = [*d[:measured_rows], *[None] * (len(d) - measured_rows)]
        return [run_c(library.my_pump_step, state, *row) for row in zip(x, measured, strict=True)]

    assert_matches(run_onnx(rows), model.predict_table(rows))
    x[50, 0] = d[60, 1] = np.nan
    assert_matches(run(len(d))[5:], model.predict_table(rows)[5:])
    assert_matches(run(8)[8:], model.simulate_table(rows, 8)[8:])


def by_target(outputs):
    return outputs[:, [0, 2, 4, 1, 3, 5]]


def test_intervals_are_exported():
    model, rows = saved("table")
    expected, options = (
        by_target(Request(interval=0.9).run(model, rows)),
        ("model.json", "--interval=0.9"),
    )
    predict = compiled(*options).my_pump_predict
    assert_matches([run_c(predict, row, targets=6) for row in rows], expected)
    assert_matches(run_onnx(rows, *options), expected)


def test_a_series_interval_grows_in_c_as_it_runs_free():
    model, rows = saved("series")
    library, (x, d) = compiled("model.json", "--interval=0.8"), np.hsplit(rows, [3])
    state = np.empty(int(re.search(r"state\[(\d+)\]", Path("my-pump.c").read_text("utf-8"))[1]))
    library.my_pump_start(state.ctypes, x[0].ctypes, d[0].ctypes)
    measured = zip(x, [*d[:8], *[None] * (len(d) - 8)], strict=True)
    found = [run_c(library.my_pump_step, state, *row, targets=6) for row in measured]
    assert_matches(found[8:], by_target(Request(True, 8, 0.8).run(model, rows))[8:])
    one_step = by_target(Request(interval=0.8).run(model, rows))
    assert_matches(run_onnx(rows, "model.json", "--interval=0.8"), one_step)


@pytest.mark.parametrize("kind", ["paper", "sigmoid", "table", "linked", "series"])
def test_float32_leaves_no_double_and_two_headers_go_together(kind):
    saved(kind)
    for name in ("one.h", "two.h"):
        options = "--format=c", "--precision=float32", "--interval=0.9", f"--out={name}"
        assert "on random rows" in cli("export", "model.json", *options).stdout
    assert "double" not in Path("one.h").read_text("utf-8")
    Path("both.c").write_text('#include "one.h"\n#include "two.h"\n#include "one.h"\n')
    flags = "-std=c99", "-Wall", "-Wdouble-promotion", "-Wfloat-conversion", "-Werror", "-c"
    subprocess.run(["gcc", *flags, "both.c"], check=True)
    if not shutil.which("arm-none-eabi-gcc"):
        pytest.skip("needs gcc-arm-none-eabi")
    Path("main.c").write_text("int main(void) { return 0; }\n")
    cortex = "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16", "-O2"
    subprocess.run(
        ["arm-none-eabi-gcc", *cortex, "--specs=nosys.specs", "both.c", "main.c", "-lm"], check=True
    )
    symbols = subprocess.check_output(["arm-none-eabi-nm", "a.out"], text=True)
    assert "two_" in symbols and not re.search(r"__aeabi_(d|\w+2d)", symbols)


def test_float32_agrees_with_a_fitted_model_and_says_by_how_much(brief_fits):
    x = np.random.default_rng(0).uniform(1, 9, (80, 2))
    quick_fit(write_table("t.csv", a=x[:, 0], b=x[:, 1], y=x[:, 0] ** 2 * np.sqrt(x[:, 1])))
    expected, options = evolve.load_model("run").predict_table(x), ("run", "--precision=float32")
    predict, rows = compiled(*options).my_pump_predict, x.astype(np.float32)
    gaps = [
        abs(own - expected).max()
        for own in ([run_c(predict, row, targets=1) for row in rows], run_onnx(rows, *options))
    ]
    said = cli("export", *options, "--format=c", "--out=m.c").stdout
    assert max(gaps) < 1e-5 * np.ptp(expected) and "on the training rows" in said
    assert gaps[0] / 5 < float(re.search(r"is (\S+) in y", said)[1]) < 5 * gaps[0]


def test_a_run_is_exported_by_its_directory(finished):
    x, predict = np.linspace(-10, 10, 50)[:, None], compiled(finished).my_pump_predict
    expected = evolve.load_model(finished).predict_table(x)
    assert_matches([run_c(predict, row, targets=1) for row in x], expected)
    assert_matches(run_onnx(x, finished), expected)


@pytest.mark.parametrize("out", ["finished/model.json", "finished/run.sqlite", ".", "no/m.c"])
def test_a_mistaken_out_costs_nothing(finished, out):
    before, done = snapshot("."), cli("export", finished, "--format", "c", "--out", out)
    assert done.returncode == 2 and out in done.stderr and snapshot(".") == before
