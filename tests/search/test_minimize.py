import functools
import math
import random
import time
import tracemalloc
from pathlib import Path

import numpy as np
import psutil
import pytest

import evolve
from evolve import Choice, Float, Int, Permutation
from tests.support import cli, generations, history, rows, status, wait_for

MIXED = {
    "x": Float(-5, 5),
    "r": Float(1e-6, 1, log=True),
    "n": Int(1, 99),
    "k": Choice(list("abcd")),
}
SQUARE = {"x": Float(-5, 5), "y": Float(-5, 5)}


def bowl(g):
    return (g["x"] - 1) ** 2 + (np.log10(g["r"]) + 4) ** 2 + (g["n"] - 37) ** 2 + (g["k"] != "c")


def test_mixed_genes_reach_their_optimum_with_an_exact_budget_and_no_repeats():
    seen = []
    result = evolve.minimize(lambda g: seen.append(g) or bowl(g), MIXED, evaluations=1500)
    assert result.genes == {"x": pytest.approx(1), "r": pytest.approx(1e-4), "n": 37, "k": "c"}
    assert len(set(map(repr, seen))) == len(seen[:-2]) == result.evaluations == 1500
    assert seen[-2:] == [result.genes, seen[0]]  # the recheck
    assert result.value == min(map(bowl, seen))
    assert {tuple(map(type, g.values())) for g in seen} == {(float, float, int, str)}
    assert result.directory is None and not list(Path().iterdir())


def test_plain_vectorised_and_ask_tell_see_the_same_individuals():
    def f(g):
        return g["x"] * g["x"] + g["n"] + (g["k"] == "a")

    # A vectorised objective gets no Gaussian process, and nor does so large a population.
    large = {"generations": 30, "population": 130, "seed": 3}
    evolve.minimize(f, MIXED, out="singly", **large)
    evolve.minimize(f, MIXED, out="arrays", vectorized=True, batch=5, **large)
    assert history("singly") == history("arrays")
    evolve.minimize(f, MIXED, generations=30, out="plain", seed=3)
    optimizer, asked = evolve.Optimizer(MIXED, seed=3), []
    for _ in range(30):
        assert optimizer.ask() == optimizer.ask()
        asked += optimizer.ask()
        optimizer.tell(list(map(f, optimizer.ask())))
    assert [g["x"] for g in asked] == [float(r["x"]) for r in rows("plain") if r["status"] == "ok"]
    assert optimizer.result.value == status("plain")["best"]["value"]


def test_ask_tell_ends_with_its_space_and_takes_failures():
    optimizer, told = evolve.Optimizer({"n": Int(1, 5)}), 0
    with pytest.raises(evolve.InputError, match="one answer for each"):
        optimizer.tell([1])
    while individuals := optimizer.ask():
        optimizer.tell([g["n"] if g["n"] > 1 else None for g in individuals])
        told += len(individuals)
    assert (told, optimizer.result.genes, optimizer.result.failures) == (5, {"n": 2}, 1)


@pytest.mark.parametrize("method", ["adaptive", "classic"])
@pytest.mark.parametrize(("direction", "edge"), [("minimize", -1), ("maximize", 1)])
def test_non_numbers_rank_last_in_both_directions(method, direction, edge):
    def f(g):
        return g["x"] if abs(g["x"]) < 1 else [math.nan, math.inf, -math.inf, None][g["n"] % 4]

    result = evolve.minimize(
        f, MIXED, evaluations=900, direction=direction, method=method, out="run"
    )
    assert result.value == pytest.approx(edge, abs=0.1) and abs(result.value) < 1
    assert len(status("run")["causes"]) == 4


def test_one_bad_row_of_a_vectorised_call_fails_alone():
    def f(g):
        assert (g["x"] < 4).all()
        return np.where(g["x"] < -4, np.nan, g["y"])

    evolve.minimize(f, SQUARE, generations=3, population=40, vectorized=True, out="run")
    assert all((r["value"] == "") == (abs(float(r["x"])) >= 4) for r in rows("run"))


def test_a_first_generation_that_fails_stops_with_the_first_traceback():
    with pytest.raises(evolve.RunFailed, match=r"(?s)KeyError: 'typo'.*test_minimize.py"):
        evolve.minimize(lambda g: g["typo"], SQUARE)


def test_retries_are_bounded_and_retry_failed_forgets_failures():
    Path("flaky.py").write_text("""
from pathlib import Path
def f(genes):
    with open("tries", "a") as log:
        log.write(str(genes["n"]))
    assert genes["n"] != 1 or Path("mended").exists()
    return genes["n"]
""")
    problem = {"kind": "function", "objective": "flaky.py:f"}
    evaluation = {"retries": 2, "recheck": False}
    config = {"problem": problem, "genes": {"n": Int(1, 4)}, "evaluation": evaluation}
    assert evolve.run(config, "run", executor="inline").value == 2
    Path("mended").touch()
    assert evolve.resume("run", executor="inline").value == 2
    assert evolve.resume("run", executor="inline", retry_failed=True).value == 1
    tries = Path("tries").read_text()
    assert tries.count("1") == 4 and set(tries) == set("1234")


@pytest.mark.parametrize("method", ["adaptive", "classic"])
def test_starting_points_come_first_and_exactly(method):
    genes = MIXED | {"order": Permutation(["p", "q", "r"]), "fixed": 3}
    start = {"x": 0.1, "r": 0.003, "n": 7, "k": "d", "order": ["r", "p", "q"]}
    seen = []
    evolve.minimize(
        lambda g: seen.append(g) or 0, genes, start=[start], generations=2, method=method
    )
    assert seen[0] == start | {"fixed": 3}


def test_a_callback_sees_each_generation_and_can_stop():
    seen = []
    result = evolve.minimize(bowl, MIXED, callback=lambda r: seen.append(r) or r.generations == 5)
    assert [r.generations for r in seen] == [1, 2, 3, 4, 5] and seen[-1].value == result.value


def test_a_tour_is_ordered():
    cities = np.exp(2j * np.pi * np.random.default_rng(0).permutation(25) / 25)

    def length(g):
        assert sorted(g["tour"]) == list(range(25))
        return abs(cities[g["tour"]] - cities[np.roll(g["tour"], 1)]).sum()

    result = evolve.minimize(length, {"tour": Permutation(25)}, evaluations=12_000)
    assert result.value == pytest.approx(50 * math.sin(math.pi / 25))


def test_feasible_comes_before_infeasible_and_metrics_are_recorded():
    def f(g):
        away = math.hypot(g["x"] - 3, g["y"] - 3)
        return {"value": g["x"] + g["y"], "constraints": [away - 0.1], "away": away, "label": "x"}

    result = evolve.minimize(f, SQUARE, evaluations=1500, out="run")
    assert result.value == pytest.approx(6 - 0.1 * 2**0.5, abs=1e-4) and result.violation == 0
    assert result.metrics == {"away": pytest.approx(0.1, abs=1e-4), "label": "x"}
    first = rows("run")[0]
    assert float(first["violation"]) == float(first["away"]) - 0.1
    evolve.minimize(
        lambda g: {"value": 0, "constraints": g["x"] + 9}, SQUARE, out="none", generations=3
    )
    assert "none meets the constraints" in cli("status", "none").stdout


def test_the_front_is_exactly_the_undominated_part_of_the_history():
    def f(g):
        return {
            "value": [g["x"] ** 2 + g["y"] ** 2, -((g["x"] - 2) ** 2) - g["y"] ** 2],
            "constraints": g["x"] - 1.5,
        }

    result = evolve.minimize(
        f, SQUARE, direction=["minimize", "maximize"], evaluations=1000, out="run"
    )
    feasible = {
        (float(r["value"]), float(r["value2"])) for r in rows("run") if r["violation"] == "0.0"
    }
    front = [
        p for p in feasible if not any(q != p and q[0] <= p[0] and q[1] >= p[1] for q in feasible)
    ]
    assert [tuple(point.values) for point in result.front] == sorted(front)
    assert status("run")["front"] == [point._asdict() | vars(point) for point in result.front]
    x, y = np.array([[p.genes["x"], p.genes["y"]] for p in result.front]).T
    assert np.median(abs(y)) < 0.05 and x.min() < 0.05 and 1.45 < x.max() <= 1.5
    assert Path("run/front.png").exists()


@pytest.mark.parametrize("method", ["adaptive", "classic"])
def test_for_a_noisy_objective_a_lucky_score_does_not_rule(method):
    def f(g, seed):
        rng = random.Random(seed)
        return abs(g["n"] - 5) + rng.gauss(0, 0.3) - 16 * (g["n"] > 12 and rng.random() < 0.25)

    result = evolve.minimize(
        f, {"n": Int(0, 15)}, noisy=True, evaluations=1500, out="run", method=method
    )
    assert min(float(row["value"]) for row in rows("run")) < -5
    assert result.genes == {"n": 5} and result.value == pytest.approx(0, abs=0.15)
    assert {row["status"] for row in rows("run")} == {"ok"}


def test_the_same_call_continues_and_a_changed_function_is_noticed():
    def make(scale, data):
        calls = []
        return lambda g: calls.append(1) or scale * g["x"] ** 2 + data.sum()

    def shifted(g, by):
        return g["x"] + by

    evolve.minimize(make(1, np.ones(3)), SQUARE, evaluations=200, out="straight")
    for budget in (50, 200):
        evolve.minimize(make(1, np.ones(3)), SQUARE, evaluations=budget, out="run")
    assert history("run") == history("straight")
    for changed in (make(2, np.ones(3)), make(1, np.zeros(3)), lambda g: 0):
        with pytest.raises(evolve.InputError, match="has changed"):
            evolve.minimize(changed, SQUARE, evaluations=300, out="run")
    with pytest.raises(evolve.InputError, match=r"genes\.x\.high is 5\.0 there"):
        evolve.minimize(make(1, np.ones(3)), SQUARE | {"x": Float(-5, 6)}, out="run")
    assert (
        evolve.minimize(lambda g: 9, SQUARE, evaluations=220, out="run", keep_scores=True).value < 4
    )
    assert "evolve.minimize again" in cli("resume", "run").stderr
    evolve.minimize(functools.partial(shifted, by=1), SQUARE, evaluations=5, out="partial")
    with pytest.raises(evolve.InputError, match="has changed"):
        evolve.minimize(functools.partial(shifted, by=2), SQUARE, evaluations=9, out="partial")


def test_memory_and_open_files_stay_flat():
    genes, marks = {f"x{i}": Float(-1, 1) for i in range(30)}, {}

    def mark(result):
        if (count := result.generations) in (50, 200) and count not in marks:
            wait_for(lambda: generations("run") == count)  # until then, it holds what is unsaved
            time.sleep(1)  # for the thread that saved it to let go of it
            marks[count] = tracemalloc.get_traced_memory()[0], psutil.Process().num_fds()

    options = {"vectorized": True, "population": 1000, "generations": 201, "callback": mark}
    tracemalloc.start()
    try:
        evolve.minimize(lambda g: np.sin(99 * g["x0"]), genes, out="run", **options)
    finally:
        tracemalloc.stop()
    more_bytes, more_files = np.subtract(marks[200], marks[50])
    assert more_bytes < 120 * 150_000 and more_files <= 2  # a row of genes is 240 bytes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"genes": {}}, "There are no genes"),
        ({"evals": 5}, "no setting 'evals'"),
        ({"objective": lambda x, y: 0}, "one dict of genes"),
        ({"start": [{"x": 9, "y": 0}]}, "gene x: 9 is not a number from -5"),
        ({"start": [{"x": 1}]}, "gene y: it needs a value"),
        ({"direction": "up"}, "problem.direction: should be 'minimize' or 'maximize'"),
        ({"direction": ["minimize"] * 2, "method": "classic"}, "takes one objective"),
        ({"direction": ["minimize"] * 2, "value": 0}, "need a single objective"),
        ({"memory": 4}, "with a unit"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(evolve.InputError, match=message):
        evolve.minimize(**{"objective": lambda g: 0, "genes": SQUARE, "out": "run"} | arguments)
    assert not Path("run").exists()


@pytest.mark.parametrize(
    "arrange", [tuple, list, np.array, np.column_stack, lambda c: list(zip(*c, strict=True))]
)
def test_vectorised_values_may_come_in_rows_or_columns(arrange):
    options = {"direction": ["minimize"] * 2, "vectorized": True, "batch": 3, "population": 5}
    evolve.minimize(
        lambda g: arrange([g["x"], 100 + g["y"]]), SQUARE, generations=3, out="run", **options
    )
    for row in rows("run"):
        assert (row["value"], float(row["value2"])) == (row["x"], 100 + float(row["y"]))


def test_pure_noise_does_not_reach_a_target():
    def noise(g, seed):
        return 3 * random.Random(seed).gauss()

    result = evolve.minimize(noise, SQUARE, noisy=True, value=-3, evaluations=1000)
    assert result.evaluations == 1000 and result.metrics["repeats"] > 1


def test_numpy_values_keep_their_kind():
    genes, seen = (
        {"c": Choice(2 ** np.arange(4, 8)), "d": Choice([None, 3]), "p": Permutation(3)},
        [],
    )
    start = [{"c": np.int64(32), "d": None, "p": np.arange(3)[::-1]}]
    evolve.minimize(lambda g: seen.append(g) or 0, genes, start=start, generations=1)
    assert repr(seen[0]) == "{'c': 32, 'd': None, 'p': [2, 1, 0]}"


def test_a_change_behind_a_decorator_or_in_an_instance_is_noticed():
    class Shifted:
        def __init__(self, by):
            self.by, self.calls = by, 0

        def __call__(self, g):
            self.calls += 1
            return g["x"] + self.by

    def through_cache(by):
        helper = functools.cache(lambda x: x + by)
        return lambda g: helper(g["x"])

    for make in (Shifted, through_cache):
        first = make(1)
        for budget in (5, 9):
            evolve.minimize(first, SQUARE, evaluations=budget, out=make.__name__)
        with pytest.raises(evolve.InputError, match="has changed"):
            evolve.minimize(make(2), SQUARE, evaluations=12, out=make.__name__)
