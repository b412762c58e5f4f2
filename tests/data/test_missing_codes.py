import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evolve.data.columns import find_code
from evolve.data.dataset import Samples
from evolve.fitting.splits import saturation
from tests.support import cli, write_table


@pytest.mark.parametrize("code", [-200, -999, -9999, 9999, -999.25, 65535, -9.99e37])
def test_a_repeated_code_far_from_the_rest_is_found(code):
    values = np.random.default_rng(0).normal(20, 5, 200)
    values[:3] = code
    assert find_code(values)[:2] == (code, 3)


@given(st.integers(0, 2**32), st.sampled_from(["normal", "lognormal", "poisson", "exponential"]))
def test_ordinary_measurements_raise_no_question(seed, distribution):
    values = getattr(np.random.default_rng(seed), distribution)(size=300)
    assert find_code(values.round(2)) is None and find_code((100 * values).round()) is None


def test_only_a_pile_at_an_end_is_saturation():
    values = np.random.default_rng(0).normal(size=400)
    columns = np.c_[values, values.round(), np.arange(400) % 20, values.clip(max=1)]
    assert saturation(Samples(values[:, None], columns)).tolist() == [
        [-np.inf] * 4,
        [np.inf] * 3 + [1],
    ]


def test_a_target_that_dwells_at_a_setpoint_is_not_saturated():
    x = np.random.default_rng(0).uniform(size=(300, 2))
    x[:40, 0] = 1
    assert np.isinf(saturation(Samples(x, 5 * x[:, :1]))).all()


def test_inspect_shows_what_was_understood():
    level = [1, 2, "", 3, 4, 5, -200, -200]
    write_table("t.csv", site=["a", "b"] * 4, level=level)
    found = json.loads(cli("inspect", "t.csv", "--json", "--missing=-200").stdout)
    facts = [
        [column[key] for key in ("name", "numeric", "missing", "mean")]
        for column in found["columns"]
    ]
    assert found["rows"] == 8 and facts == [["site", False, 0, None], ["level", True, 3, 3]]
    assert "holds -200 2 times" in cli("inspect", "t.csv").stdout
