"""`when` and `require`, as users meet them."""

import json
from pathlib import Path

import pytest

import evolve
from evolve import Choice, Float, InputError, Int
from tests.support import cli, history, rows, status

methods = pytest.mark.parametrize("method", ["adaptive", "classic"])
CHAIN = {
    "gap": Float(0, 0.3, step=0.1, when={"n": 2}),
    "n": Int(1, 4, when={"kind": ["a", "b"]}),
    "kind": Choice(["a", "b", "c"]),
}
SQUARE = {"x": Float(0, 1), "y": Float(0, 1)}


def cost(genes):
    return sum(value for value in genes.values() if isinstance(value, int | float))


def evaluated(genes, **settings):
    seen = []
    result = evolve.minimize(lambda g: seen.append(g) or cost(g), genes, recheck=False, **settings)
    return seen, result


@methods
@pytest.mark.parametrize(("require", "count"), [(None, 15), (lambda g: g["kind"] != "b", 8)])
def test_a_small_space_is_exhausted_without_duplicates(method, require, count):
    seen, result = evaluated(CHAIN, method=method, require=require, evaluations=100)
    assert len(seen) == len(set(map(repr, seen))) == count
    assert result.reason == "Every possible individual has been evaluated."
    assert result.genes == {"kind": "c"}
    assert all(("n" in g, "gap" in g) == (g["kind"] != "c", g.get("n") == 2) for g in seen)


@methods
def test_an_optimizer_asks_for_what_minimize_evaluates(method):
    settings = {"method": method, "require": lambda g: g.get("n") != 3}
    optimizer, asked = evolve.Optimizer(CHAIN, **settings), []
    while individuals := optimizer.ask():
        asked += individuals
        optimizer.tell(list(map(cost, individuals)))
    assert asked == evaluated(CHAIN, evaluations=100, **settings)[0]


@methods
@pytest.mark.parametrize("radius", [0.3, 0.005])
def test_a_rule_is_never_broken_and_costs_no_budget(method, radius):
    def is_near(genes):
        return abs(genes["x"] - 0.3) + abs(genes["y"] - 0.7) < radius

    seen, result = evaluated(SQUARE, method=method, require=is_near, evaluations=12)
    assert len(seen) == result.evaluations == 12 and all(map(is_near, seen))


@methods
def test_the_only_individual_that_a_rule_allows_is_found(method):
    genes, only = {"a": Int(1, 200), "b": Int(1, 200)}, {"a": 17, "b": 171}
    assert evaluated(genes, method=method, require=only.__eq__)[0] == [only]


@pytest.mark.parametrize(
    ("genes", "settings", "error", "message"),
    [
        (CHAIN, {"require": lambda g: False}, InputError, "no individual meets it"),
        (SQUARE, {"require": lambda g: False}, InputError, "none of 100,000 random"),
        (CHAIN, {"require": lambda g: g["n"] > 1}, evolve.RunFailed, "KeyError: 'n'"),
        (CHAIN, {"require": lambda g: None}, evolve.RunFailed, "not True or False"),
        (
            CHAIN,
            {"require": lambda g: "n" in g, "start": [{"kind": "c"}]},
            InputError,
            "problem.start: {'kind': 'c'} breaks the rule",
        ),
    ],
)
def test_a_bad_rule_is_explained(genes, settings, error, message):
    with pytest.raises(error, match=message):
        evolve.minimize(cost, genes, **settings)


@methods
def test_a_continued_run_has_the_same_history(method):
    layers = Choice([(64,), (64, 32), len])
    genes = {**CHAIN, "layers": layers, "x": Float(0, 1, when={"layers": {(64,), len}})}
    settings = {"method": method, "population": 6, "require": lambda g: g.get("x", 1) > 0.5}
    for out, budget in (("whole", 20), ("parts", 9), ("parts", 20)):
        seen, _ = evaluated(genes, out=out, evaluations=budget, **settings)
        assert all(any(g["layers"] is option for option in layers.options) for g in seen)
    assert history("parts") == history("whole")


CODE = """
import numpy as np

def allowed(g):
    return g["gap"] < g["width"] / 100

def nothing(g):
    return False

def cost(g):
    return g["gap"] + g.get("momentum", 0)

def costs(g):
    assert (np.isnan(g["momentum"]) == (g["optimizer"] == "adam")).all()
    return g["gap"] + np.nan_to_num(g["momentum"])
"""
CONFIG = """
[genes]
width = { type = "int", low = 8, high = 512, log = true }
gap = { type = "float", low = 0.1, high = 5, step = 0.1 }
ohms = { type = "choice", options = [100, 120, 150], ordered = true }
optimizer = { type = "choice", options = ["adam", "sgd"] }
momentum = { type = "float", low = 0, high = 1, when = { optimizer = "sgd" } }

[stop]
evaluations = 6

[problem]
require = "rules.py:allowed"
start = [{ width = 200, gap = 0.1, ohms = 120, optimizer = "adam" }]
"""
PROBLEMS = {
    "function": 'kind = "function"\nobjective = "rules.py:cost"',
    "vectorised": 'kind = "function"\nobjective = "rules.py:costs"\nvectorized = true',
    "command": 'kind = "command"\ncommand = ["awk", "-vm={momentum}", "BEGIN { print {gap} + m }"]',
}


def run_config(problem, *options):
    Path("rules.py").write_text(CODE)
    Path("search.toml").write_text(CONFIG + problem)
    return cli("run", "search.toml", "--out=run", "--executor=inline", *options)


@pytest.mark.parametrize("problem", PROBLEMS.values(), ids=PROBLEMS)
def test_a_config_runs_and_resumes_and_is_shown(problem):
    assert run_config(problem).returncode == 0
    assert cli("resume", "run", "--executor=inline", "--set=stop.evaluations=10").returncode == 0
    assert status("run")["evaluations"] == 10 and status("run")["failures"] == 0
    for row in rows("run"):
        assert float(row["gap"]) < int(row["width"]) / 100 and len(row["gap"]) <= 3
        assert (row["momentum"] == "") == (row["optimizer"] == "adam")
    best = json.loads(cli("status", "run", "--json").stdout)["best"]["genes"]
    assert best == {"width": 200, "gap": 0.1, "ohms": 120, "optimizer": "adam"}
    if "awk" in problem:  # once is enough, since drawing is slow
        assert cli("report", "run").returncode == 0


def test_a_rule_runs_in_the_directory_of_its_config():
    Path("project").mkdir()
    Path("project/limit").write_text("3")
    rule = "import pathlib\nrule = lambda g: g['n'] < int(pathlib.Path('limit').read_text())"
    Path("project/rules.py").write_text(rule)
    optimizer = evolve.Optimizer(
        {"n": Int(1, 9)}, require="project/rules.py:rule", directory="project"
    )
    assert {genes["n"] for genes in optimizer.ask()} == {1, 2}


def test_a_rule_that_nothing_meets_gets_no_traceback():
    options = "--set=problem.require=rules.py:nothing", "--set=problem.start=[]"
    done = run_config(PROBLEMS["function"], *options)
    assert done.returncode == 2
    assert "problem.require: none of" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"when": {"schedule": "dynamic"}}, "at all times"), ({"step": 0.1}, "only low and high")],
)
def test_a_built_in_problem_refuses_what_it_cannot_honour(keys, message):
    config = {"problem": {"kind": "schedule"}, "genes": {"momentum": Float(0, 0.9, **keys)}}
    with pytest.raises(InputError, match=message):
        evolve.run(config, "run", executor="inline")
