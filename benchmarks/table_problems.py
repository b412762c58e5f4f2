"""Tables to fit, each as training and test rows with the target last."""

import json

import numpy as np
import pandas as pd
from sklearn import datasets

PUBLIC = ["nist_hahn1", "nist_gauss3", "yacht", "energy", "concrete", "power_plant"]
REPORTED_SPLITS, DEVELOPMENT_SPLITS = range(10, 15), range(5, 9)
FRESH_ROWS = 2000


def public(data, name, split):
    """Energy's target is the heating load."""
    rows = np.loadtxt(data / "clean" / f"{name}.csv", delimiter=",", skiprows=1)
    rows = rows[:, :-1] if name == "energy" else rows
    standard = data / "splits" / f"{name}_test_rows.json"
    seeded = np.random.default_rng(split).permutation(len(rows))[: round(len(rows) / 10)]
    test = json.loads(standard.read_text())[split] if standard.exists() else seeded
    return np.delete(rows, test, axis=0), rows[test]


def sampled(load, count):
    """Some rows of a public table to train on, and the rest to test on."""

    def make(data, rng):
        rows = rng.permutation(np.asarray(load(data), float))
        return rows[:count], rows[count:][:FRESH_ROWS]

    return make


def generated(formula, ranges, count, noise=0.0, relative_noise=0.0):
    """`noise` is a share of the target's standard deviation."""

    def make(_data, rng):
        x = rng.uniform(*np.transpose(ranges), (count + FRESH_ROWS, len(ranges)))
        y = formula(*x.T)
        y = y * rng.lognormal(0, relative_noise, len(y)) + rng.normal(0, noise * y.std(), len(y))
        return np.split(np.c_[x, y], [count])

    return make


def borehole(rw, r, tu, hu, tl, hl, length, kw):
    log = np.log(r / rw)
    return 2 * np.pi * tu * (hu - hl) / (log * (1 + 2 * length * tu / (log * rw**2 * kw) + tu / tl))


def piston(m, s, v0, k, p0, ta, t0):
    a = p0 * s + 19.62 * m - k * v0 / s
    v = s / (2 * k) * (np.sqrt(a**2 + 4 * k * p0 * v0 / t0 * ta) - a)
    return 2 * np.pi * np.sqrt(m / (k + s**2 * p0 * v0 / t0 * ta / v**2))


def circuit(rb1, rb2, rf, rc1, rc2, beta):
    gain = beta * (rc2 + 9)
    return ((12 * rb2 / (rb1 + rb2) + 0.74) * gain + 11.35 * rf + 0.74 * rf * gain / rc1) / (
        gain + rf
    )


def friedman_1(a, b, c, d, e, *_):
    return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


def _ozone(data):
    table = pd.read_csv(data / "raw" / "airquality_r.csv", index_col=0).dropna()
    return table[[*table.columns[1:], "Ozone"]]


def _cars(data):
    table = pd.read_csv(data / "raw" / "auto-mpg.data", sep=r"\s+", na_values="?").dropna()
    return table[[*table.columns[1:-1], "mpg"]]


def _nitrogen(data):
    path = data / "raw" / "air_quality_semicolon.csv"
    table = pd.read_csv(path, sep=";", decimal=",", na_values=["-200", "-200,0"])
    return table[[*table.filter(like="PT08"), "T", "RH", "NOx(GT)"]].dropna()


CIRCUIT = [(0, 100), (40 * np.pi, 560 * np.pi), (0, 1), (1, 11)]
BOREHOLE = [(0.05, 0.15), (100, 5e4), (63070, 115600), (990, 1110), (63, 116), (700, 820)]
BOREHOLE += [(1120, 1680), (9855, 12045)]
PISTON = [(30, 60), (0.005, 0.02), (0.002, 0.01), (1e3, 5e3), (9e4, 1.1e5), (290, 296), (340, 360)]
SMALL = {
    "ozone": sampled(_ozone, 80),
    "cars": sampled(_cars, 150),
    "diabetes": sampled(lambda _: np.c_[datasets.load_diabetes(return_X_y=True)], 200),
    "borehole": generated(borehole, BOREHOLE, 60, noise=0.02),
    "friedman_3": generated(
        lambda r, w, h, c: np.arctan((w * h - 1 / (w * c)) / r), CIRCUIT, 300, noise=0.3
    ),
    "tool_life": generated(
        lambda v, f, d, hard, _: 1e6 / (v**2.5 * f**0.8 * d**0.3) * np.exp(-hard),
        [(60, 200), (0.1, 0.5), (1, 4), (0, 1), (0, 1)],
        90,
        relative_noise=0.15,
    ),
}
# The defaults were chosen on these, and on other splits of the public tables.
SMALL_DEVELOPMENT = {
    "wine": sampled(lambda _: datasets.load_wine().data, 100),
    "tumours": sampled(lambda _: datasets.load_breast_cancer().data[:, [*range(10), 23]], 150),
    "nitrogen": sampled(_nitrogen, 200),
    "piston": generated(piston, PISTON, 80, noise=0.03),
    "circuit": generated(
        circuit, [(50, 150), (25, 70), (0.5, 3), (1.2, 2.5), (0.25, 1.2), (50, 300)], 50, noise=0.05
    ),
    "friedman_1": generated(friedman_1, [(0, 1)] * 10, 100, noise=0.2),
    "friedman_2": generated(
        lambda r, w, h, c: np.hypot(r, w * h - 1 / (w * c)), CIRCUIT, 200, noise=0.3
    ),
    "plane": generated(lambda *x: np.dot(0.7 ** np.arange(15), x), [(0, 1)] * 15, 60, noise=0.7),
    "reaction": generated(
        lambda t, a, b, _: 1e7 * np.exp(-5000 / t) * a * b**0.5,
        [(300, 380), (0.2, 1), (0.2, 1), (0, 1)],
        100,
        relative_noise=0.1,
    ),
    "steps": generated(
        lambda a, b, c, _: (a > 0.5) * (1 + b) + np.abs(c - 0.3), [(0, 1)] * 4, 250, noise=0.2
    ),
}


def rows_of(data, name, split):
    if name in PUBLIC:
        return public(data, name, split)
    return (SMALL | SMALL_DEVELOPMENT)[name](data, np.random.default_rng(split))
