"""Rows that are alike stay on one side of every split."""

from pathlib import Path

import numpy as np
import pytest

from evolve.data.reader import read_table
from evolve.data.selection import Selection
from evolve.data.table import TableError
from tests.support import write_table


def select(columns, **options):
    selection = Selection([read_table(Path(write_table("t.csv", **columns)))], ["y"], **options)
    return selection.dataset(0.2, np.random.default_rng(0)), " ".join(selection.notes)


def sides(dataset, labels_by_y):
    """The labels in each of the folds' parts, and in the test rows."""
    parts = np.split(dataset.whole.d[:, 0], [*dataset.parts, len(dataset.train.d)])
    return [{labels_by_y[y] for y in part} for part in parts]


def assert_kept_whole(columns, labels, **options):
    dataset, _ = select(columns, **options)
    found = sides(dataset, dict(zip(columns["y"], labels, strict=True)))
    assert len(found) == 6 and sum(map(len, found)) == len(set(labels))
    return dataset


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("jitter", [0, 0.002])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_replicates(seed, jitter, is_shuffled):
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(40), 10)
    labels = rng.permutation(labels) if is_shuffled else labels
    a, b, y = rng.normal(size=(3, 40))[:, labels] + rng.normal(size=(3, 400)) * [
        [jitter],
        [jitter],
        [0.01],
    ]
    dataset, _ = select({"a": a, "b": b, "y": y})
    found = sides(dataset, dict(zip(y, labels, strict=True)))
    assert sum(map(len, found)) == 40


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["animal", "chick", "plantID"])
def test_an_identifier_is_a_group_and_no_input(seed, name):
    rng, labels, age = np.random.default_rng(seed), *np.divmod(np.arange(400), 10)
    y = rng.uniform(5, 9, 40)[labels] * age + rng.normal(size=400)
    assert assert_kept_whole({name: labels + 1, "age": age, "y": y}, labels).input_names == ("age",)
    assert select({name: labels, "age": age, "y": y}, split="random")[0].input_names == (
        name,
        "age",
    )


def test_curves_that_their_settings_merely_label():
    rng, labels, age = np.random.default_rng(0), *np.divmod(np.arange(400), 10)
    dose, level = rng.normal(size=(2, 40))[:, labels]
    columns = {"dose": dose, "age": age, "y": 3 * level + np.sin(age) + rng.normal(0, 0.1, 400)}
    assert "differ only in 'age'" in assert_kept_whole(columns, labels).split


def test_a_given_group():
    rng = np.random.default_rng(0)
    columns = {"lab": rng.choice(list("abcdefg"), 200), "x": rng.random(200), "y": rng.random(200)}
    assert assert_kept_whole(columns, columns["lab"], group="lab").input_names == ("x",)
    with pytest.raises(TableError, match="2 groups in 'lab'; 3 are needed"):
        select(columns | {"lab": ["a", "b"] * 100}, group="lab")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_a_slow_log_is_cut_into_stretches(seed, is_shuffled):
    rng = np.random.default_rng(seed)
    time = rng.permutation(500) if is_shuffled else np.arange(500)
    a, b, y = rng.normal(size=(3, 500)).cumsum(axis=1)[:, time]
    dataset, notes = select({"time": time, "a": a, "b": b, "y": y})
    assert dataset.input_names == ("a", "b") and "counts the time" in notes
    bounds = [(min(own), max(own)) for own in sides(dataset, dict(zip(y, time, strict=True)))]
    assert bounds == [(0, 79), (80, 159), (160, 239), (240, 319), (320, 399), (400, 499)]


def test_sorted_and_designed_tables_are_split_at_random():
    a, b = np.divmod(np.arange(400), 20)
    rng = np.random.default_rng(0)
    u, v = np.sort(rng.random(400)), rng.random(400)
    for columns in (
        {"x": u, "y": np.sin(20 * u)},
        {"u": u, "v": v, "y": np.sin(9 * u) + v},
        {"a": a, "b": b, "y": np.sin(a / 4) * np.cos(b / 5) + a / 9},
        {"a": a % 2, "b": b % 3, "y": v},
    ):
        assert select(columns)[0].split.startswith("At random")
