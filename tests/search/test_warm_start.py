import random
from pathlib import Path

import pandas
import pytest

import evolve
from evolve import Choice, Float, Int
from tests.support import cli, history, rows, status

GENES = {"x": Float(-2, 2), "n": Int(1, 9), "k": Choice(["a", (1, 2), True])}


def cost(genes):
    return (genes["x"] - 3) ** 2 + genes["n"] + (genes["k"] != (1, 2)) + genes.get("z", 0) ** 2


@pytest.fixture
def old():
    return evolve.minimize(cost, GENES, evaluations=25, out="old")


def warm(genes, source="old", objective=cost, **options):
    calls = []
    options = {"evaluations": 15, "out": "new", "warm_start": source} | options
    return evolve.minimize(lambda g: calls.append(g) or objective(g), genes, **options), calls


def individuals(run, *statuses):
    return [(r["x"], r["n"], r["k"]) for r in rows(run) if r["status"] in statuses]


@pytest.mark.parametrize("source", ["old", "old.csv"])
def test_wider_ranges_pay_for_no_known_score_again(old, source):
    Path("old.csv").write_text(history("old"))
    result, calls = warm(GENES | {"x": Float(-5, 5)}, source)
    assert sorted(individuals("new", "imported")) == sorted(individuals("old", "ok"))
    assert not set(individuals("new", "ok")) & set(individuals("old", "ok"))
    assert result.evaluations == 15 and len(calls) <= 15 + 5  # with the rechecks
    assert result.value < old.value
    assert source in cli("status", "new").stdout and source in cli("show", "new", "0.0").stdout


def test_a_narrower_range_imports_only_what_fits_and_moves_the_best_inside(old):
    result, _ = warm(GENES | {"x": Float(-2, 1)}, require=lambda genes: genes["n"] != 2)
    fitting = [own for own in individuals("old", "ok") if float(own[0]) <= 1 and own[1] != "2"]
    assert sorted(individuals("new", "imported")) == sorted(fitting)
    assert (result.value, result.genes["x"]) == (cost(result.genes), 1)


def test_with_another_gene_no_score_is_trusted_but_the_best_are_tried_first(old):
    _, calls = warm(GENES | {"z": Float(1, 3)})
    assert not status("new")["imported"] and calls[0] == old.genes | {"z": 2}
    _, calls = warm({"x": GENES["x"], "n": GENES["n"]}, objective=lambda g: g["x"], out="fewer")
    assert not status("fewer")["imported"] and calls[0]["x"] == old.genes["x"]


def test_a_gene_that_only_a_new_option_uses_spoils_no_score(old):
    more = {"k": Choice(["new", True, (1, 2), "a"]), "z": Float(0, 1, when={"k": "new"})}
    warm(GENES | more)
    assert sorted(individuals("new", "imported")) == sorted(individuals("old", "ok"))


def test_stale_scores_are_refused_and_nothing_is_written(old):
    with pytest.raises(evolve.InputError, match="does not give the scores"):
        warm(GENES, objective=lambda genes: cost(genes) + 0.1)
    assert not Path("new").exists()
    with pytest.raises(evolve.InputError, match="direction"):
        warm(GENES, direction="maximize")


def test_an_objective_that_draws_from_its_seed_is_not_taken_for_another():
    def noisy(genes, seed):
        return cost(genes) + random.Random(seed).gauss(0, 0.1)

    evolve.minimize(noisy, GENES, evaluations=20, out="old")
    result = evolve.minimize(noisy, GENES, evaluations=5, warm_start="old", seed=1)
    assert result.value == pytest.approx(cost(result.genes), abs=0.2)


@pytest.mark.parametrize("options", [{}, {"overlap": 2}, {"method": "classic"}, {"noisy": True}])
def test_a_continued_warm_start_has_the_same_history_and_needs_no_source(old, options):
    genes = GENES | {"x": Float(-5, 1.9)}
    warm(genes, out="whole", evaluations=30, **options)
    warm(genes, evaluations=1, **options)
    Path("old").rename("gone")
    warm(genes, evaluations=30, **options)
    assert history("new") == history("whole")


def test_a_typed_table_with_rounded_numbers_is_read():
    Path("t.csv").write_text("Our runs\n\nX;N;K;Value\n1,5;2;A;5,25\n0,333;1;TRUE;9,11\n0;3;a;\n")
    result, _ = warm(GENES, "t.csv", evaluations=1)
    assert individuals("new", "imported") == [("1.5", "2", "a"), ("0.333", "1", "True")]
    assert result.value <= 5.25


def test_a_changed_bound_is_applied_to_the_known_outputs():
    def objective(genes):
        return {"value": genes["x"], "load": -genes["x"]}

    genes = {"x": Float(-5, 5)}
    evolve.minimize(objective, genes, constraints="load <= 3", evaluations=20, out="old")
    result, _ = warm(genes, objective=objective, constraints="load <= 1")
    assert result.feasible and result.value == pytest.approx(-1, abs=0.05)


def test_the_refusal_to_change_genes_gives_the_command_that_works():
    Path("f.py").write_text("def f(genes): return genes['x']")
    config = '[problem]\nkind = "function"\nobjective = "f.py:f"\n[stop]\nevaluations = 6\n'
    Path("c.toml").write_text(config + '[genes]\nx = { type = "float", low = 0, high = 1 }')
    options = "--executor=inline", "--set=genes.x.low=-1"
    assert cli("run", "c.toml", "--out", "old", options[0]).returncode == 0
    for command in (["resume", "old"], ["run", "c.toml", "--out", "old"]):
        assert "evolve run CONFIG --warm-start old --out NEW_DIR" in cli(*command, *options).stderr
    assert cli("run", "c.toml", "--warm-start", "old", "--out", "new", *options).returncode == 0
    assert status("new")["imported"] == 6
    assert "no run or table" in cli("run", "c.toml", "--warm-start", "absent").stderr


def test_a_constraint_that_is_new_or_has_moved_is_noticed_along_a_front():
    def two(limit):
        return lambda g: {
            "value": [g["x"], 1 - g["x"]],
            "constraints": [g["x"] - limit] if limit else [],
        }

    genes, options = {"x": Float(0, 1)}, {"direction": ["minimize"] * 2, "evaluations": 8}
    for limit, cause in ((None, "1 constraints"), (2, "violation")):
        evolve.minimize(two(limit), genes, out=str(limit), **options)
        with pytest.raises(evolve.InputError, match=cause):
            evolve.minimize(two(0.5), genes, warm_start=str(limit), **options)


def test_a_data_frames_table_keeps_its_orders_and_violations(caplog):
    def objective(genes):
        return {"value": genes["x"], "m": genes["x"], "other": 1, "constraints": [4 - genes["x"]]}

    genes, bound = {"x": Float(0, 10), "p": evolve.Permutation(list("abc"))}, "m <= 9"
    old = evolve.minimize(objective, genes, constraints=bound, evaluations=10)
    pandas.DataFrame(old.history).to_csv("t.csv", index=False)
    result, _ = warm(genes, "t.csv", objective, constraints=bound, evaluations=1)
    assert status("new")["imported"] == 10 and result.value >= 4 and "'other'" in caplog.text
