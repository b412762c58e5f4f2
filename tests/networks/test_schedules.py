"""Error sequences worked out by hand.

With beta = 0.1 and a first error of 1, the first rate is 1. With K = 0.5, a change of 9 in the
error gives alpha = 0.5. An epoch against the trend is excused if xi > exp(-1 / 9) = 0.895.
"""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import evolve
from evolve.networks.mlp.schedules import advance, make_schedule, start

PASS, FAIL = 0.9, 0.89


def rates(schedule, errors, draws=None, cosines=None, epochs=0):
    start(schedule, 1.0, epochs)
    seen = [float(schedule["eta"])]
    for i, error in enumerate(errors):
        advance(
            schedule,
            error,
            cosines[i] if cosines else np.nan,
            draws[i] if draws else 0,
            i + 1,
            epochs,
        )
        seen.append(float(schedule["eta"]))
    return seen


@pytest.mark.parametrize(
    ("deltas", "draws", "expected"),
    [
        pytest.param([-9, -9, -9], [FAIL] * 3, [1, 1, 1.5], id="P falls raise"),
        pytest.param([9, 9, 9], [FAIL] * 3, [1, 1, 0.5], id="P rises lower"),
        pytest.param([-9, 0, -9], [FAIL] * 3, [1, 1, 1.5], id="no change is a fall"),
        pytest.param([9, 0, 9], [FAIL] * 3, [1, 1, 0.5], id="no change is a rise"),
        pytest.param([-9] * 6, [0] * 6, [1, 1, 1.5, 1.5, 1.5, 2.25], id="a change restarts"),
        pytest.param([-9, 9, -9, -9], [FAIL, PASS, FAIL, FAIL], [1, 1, 1, 1.5], id="mixed raise"),
        pytest.param([9, -9, 9, 9], [FAIL, PASS, FAIL, FAIL], [1, 1, 1, 0.5], id="mixed lower"),
        pytest.param([-9, -9, 9, 9], [FAIL, FAIL, PASS, PASS], [1, 1, 1, 1.5], id="ends on a rise"),
        pytest.param([-9, 9, -9, -9], [FAIL] * 4, [1, 1, 1, 1], id="eq. 5 fails"),
        pytest.param([9, -9, 9, 9], [FAIL] * 4, [1, 1, 1, 1], id="eq. 8 fails"),
        pytest.param([9, -9, 9, -9], [PASS] * 4, [1, 1, 1, 1.5], id="both fire on a fall"),
        pytest.param([-9, 9, -9, 9], [PASS] * 4, [1, 1, 1, 0.5], id="both fire on a rise"),
        pytest.param([9, 9, 9999], [0] * 3, [1, 1, 0.01], id="alpha is capped"),
    ],
)
def test_the_dynamic_rule(deltas, draws, expected):
    schedule = make_schedule("dynamic", beta=0.1, P=3, Q=4, K=0.5)
    seen = rates(schedule, 100 + np.cumsum([0, *deltas]), [0, *draws])
    assert seen == pytest.approx([1, 1, *expected])


def test_the_other_schedules():
    assert rates(make_schedule("fixed", rate=0.2), [3, 1, 2]) == [0.2] * 4
    bold = make_schedule("bold", rate=1, grow=2, shrink=0.25)
    assert rates(bold, [5, 4, 3, 4]) == [1, 1, 2, 4, 1]
    hsin = make_schedule("hsin", rate=2, memory=0.25)
    assert rates(hsin, [0] * 3, cosines=[np.nan, 0.6, -1]) == pytest.approx([2, 2, 1.4, 0.2])
    cosine = make_schedule("cosine", rate=3, warmup=0.4)
    assert rates(cosine, [0] * 4, epochs=5) == pytest.approx([1, 2, 3, 2.25, 0.75])
    held = make_schedule("cosine", rate=2, warmup=0, hold=0.5)
    assert rates(held, [0] * 3, epochs=4) == pytest.approx([2, 2, 2, 1])


@given(st.lists(st.floats(0, 1e6), min_size=2, max_size=40), st.integers(0, 9))
def test_dynamic_rate_stays_positive_and_continues_from_its_saved_state(errors, seed):
    straight, saved = (evolve.DynamicRate(0.9, 2, 3, 0.3, first_error=2, seed=seed) for _ in "ab")
    assert straight.rate == pytest.approx(-2 * np.log10(0.9))
    for error in errors:
        state, saved = (
            json.dumps(saved.state_dict(), allow_nan=False),
            evolve.DynamicRate(0.5, 1, 1, 1, 1),
        )
        saved.load_state_dict(json.loads(state))
        assert saved.step(error) == straight.step(error) > 0


@pytest.mark.parametrize("constants", [(1, 2, 3, 1, 1), (0.5, 3, 2, 1, 1), (0.5, 2, 3, 1, 0)])
def test_dynamic_rate_refuses_impossible_constants(constants):
    with pytest.raises(ValueError, match="must"):
        evolve.DynamicRate(*constants)
