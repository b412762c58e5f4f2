"""Only a score is taken for a score, and nothing that an objective returns is dropped."""

import enum
import io
import random
from pathlib import Path

import numpy as np
import pandas
import pytest

import evolve
from evolve import Choice, Float, Int, Permutation
from tests.support import cli, history, rows

LINE = {"x": Float(1, 5)}


@pytest.mark.parametrize(
    "nothing",
    [
        np.ma.masked,
        False,
        np.False_,
        [False],
        [np.ma.masked],
        np.ma.array([0.0], mask=True),
        "0",
        np.array("0", object),
        bytearray(1),
    ],
    ids=repr,
)
def test_what_is_no_score_fails(nothing):
    result = evolve.minimize(lambda g: nothing if g["x"] < 2 else g["x"], LINE, evaluations=300)
    assert result.value == pytest.approx(2, abs=0.01) and result.failures > 0


def test_the_data_under_a_mask_is_not_used():
    def f(g):
        return np.ma.masked_less(g["x"], 2)

    assert evolve.minimize(f, LINE, evaluations=300, vectorized=True).value >= 2


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda x: {"value": x, "constraints": [x >= 2]}, "met at 0 or below"),
        (lambda x: {"value": x, "constraints": (x - 9, x >= 2)}, "met at 0 or below"),
        (lambda x: {"value": x, "constrains": [2 - x]}, "the key 'constrains'"),
        (lambda x: {"value": x, "constraint_1": 2 - x}, "the key 'constraint_1'"),
    ],
)
def test_a_constraint_that_would_be_misread_is_refused(answer, message, vectorized):
    with pytest.raises(evolve.RunFailed, match=message):
        evolve.minimize(lambda g: answer(g["x"]), LINE, vectorized=vectorized)


def test_constraints_count_in_any_letter_case():
    def f(g):
        return {"value": g["x"], "Constraints": [2 - g["x"]]}

    assert evolve.minimize(f, LINE, evaluations=300).value == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize("vectorized", [False, True])
def test_a_text_metric_is_recorded_as_text(vectorized):
    def f(g):
        return {"value": g["n"], "note": np.where(g["n"] > 1, "=big", "small"), "solver": "a,b"}

    options = {"vectorized": vectorized, "method": "classic"}  # which breeds repeats
    result = evolve.minimize(f, {"n": Int(1, 3)}, out="run", **options)
    assert result.metrics == {"note": "small", "solver": "a,b"}
    for row in rows("run"):  # the cached rows too
        assert (row["note"], row["solver"]) == ("small" if row["n"] == "1" else "'=big", "a,b")
    assert "cached" in history("run")


class Colour(enum.Enum):
    RED, BLUE = 1, 2


@pytest.mark.parametrize("vectorized", [False, True])
def test_an_objective_gets_the_very_option(vectorized):
    shapes, steps = [(64,), (64, 32)], [lambda x: x + 1, lambda x: x]
    genes = {"c": Choice(Colour), "shape": Choice(shapes), "step": Choice(steps), **LINE}

    def one(c, shape, step, x):
        return (c is not Colour.BLUE) + (shape is not shapes[1]) + step(x)

    def f(g):
        return list(map(one, *g.values())) if vectorized else one(*g.values())

    for budget in (20, 300):
        result = evolve.minimize(f, genes, evaluations=budget, out="run", vectorized=vectorized)
    assert result.genes["c"] is Colour.BLUE and result.genes["shape"] is shapes[1]
    assert result.value == pytest.approx(1, abs=0.01)
    assert "c=Colour.BLUE shape=(64, 32)" in cli("status", "run").stdout


def test_a_resume_never_hands_over_an_objects_name_in_its_place():
    Path("f.py").write_text("def f(genes):\n    return genes['order'][0].value\n")
    problem = {"kind": "function", "objective": "f.py:f"}
    config = {"problem": problem, "genes": {"order": Permutation(list(Colour))}}
    assert evolve.run(config, "run", executor="inline").genes == {"order": list(Colour)}
    assert "Python objects" in cli("resume", "run").stderr


def test_the_options_of_a_set_have_one_order():
    assert Choice({"b", "c", "a"}).options == ("a", "b", "c")


@pytest.mark.parametrize("seed", range(5))
def test_a_noisy_constraint_is_met_on_average_and_not_by_luck(seed):
    def f(g, seed):
        return {"value": g["x"], "constraints": [-g["x"] + random.Random(seed).gauss()]}

    result = evolve.minimize(f, {"x": Float(-5, 5)}, noisy=True, evaluations=1500, seed=seed)
    assert 0 <= result.genes["x"] < 1.3 and result.feasible and result.metrics["repeats"] >= 5


def test_a_search_that_finds_nothing_feasible_says_so(caplog):
    result = evolve.minimize(lambda g: {"value": 0, "constraints": g["x"]}, LINE, evaluations=50)
    assert not result.feasible and "No individual met the constraints" in caplog.text


def test_no_name_repeats_a_column_of_the_history():
    def f(g):
        return {"value": g["value"], "status": 7, "x": 8, "index": 9, "seconds": 10}

    genes = {"value": Float(0, 1), "index": 3, "x": 4}
    evolve.minimize(f, genes, evaluations=5, population=5, out="run")
    table = pandas.read_csv(io.StringIO(history("run", timings=True)))
    assert (
        table["index"].tolist() == [0, 1, 2, 3, 4] and (table["genes.value"] == table.value).all()
    )
    expected = {"genes.index": 3, "x": 4, "metrics.status": 7, "metrics.x": 8, "metrics.index": 9}
    assert table.iloc[0][list(expected)].to_dict() == expected
    assert table["metrics.seconds"][0] == 10 and table["status"][0] == "ok"


def test_a_noisy_objective_may_have_a_metric_named_repeats():
    def f(g, seed):
        return {"value": g["x"] + random.Random(seed).random(), "repeats": 99}

    result = evolve.minimize(f, LINE, noisy=True, value=0, evaluations=100)
    assert result.metrics["metrics.repeats"] == 99 > result.metrics["repeats"]


def test_ask_and_tell_refuse_answers_that_could_go_to_the_wrong_individuals():
    optimizer = evolve.Optimizer(LINE)
    individuals = optimizer.ask()
    with pytest.raises(evolve.InputError, match="not a dict"):
        optimizer.tell({i: g["x"] for i, g in enumerate(individuals)})
    individuals.sort(key=lambda g: g["x"])
    with pytest.raises(evolve.InputError, match="reordered"):
        optimizer.tell([g["x"] for g in individuals])
    optimizer.tell([g["x"] for g in optimizer.ask()])
    assert optimizer.result.value == optimizer.result.genes["x"]
