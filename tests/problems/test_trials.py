"""Trials that report steps, write files and print."""

import json
import logging
import math
import sys
from pathlib import Path

import pytest

import evolve
from evolve import Float, Int
from tests.support import cli, history, rows, status

SQUARE = {"x": Float(-5, 5), "y": Float(-5, 5)}


def loss(genes, step):
    return (genes["x"] - 1) ** 2 + abs(genes["y"]) + 10 / step


def train(genes):
    yield from (loss(genes, step) for step in range(1, 37))


def shown(name, run="run"):
    done = cli("show", run, name, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("sign", [1, -1])
def test_losing_trials_stop_show_what_was_measured_and_clean_up(sign):
    ended = []

    def objective(genes):
        try:
            yield from (sign * value for value in train(genes))
        finally:
            ended.append(genes)

    direction = "minimize" if sign > 0 else "maximize"
    options = {"direction": direction, "evaluations": 60, "recheck": False}
    result = evolve.minimize(objective, SQUARE, out="run", **options)
    found = rows("run")
    for row in found:
        genes, steps = {name: float(row[name]) for name in "xy"}, int(row["steps"])
        assert float(row["value"]) == sign * loss(genes, steps)
        assert (row["status"], steps) in [("ok", 36), *(("stopped", n) for n in (4, 9, 18))]
    stopped = sum(row["status"] == "stopped" for row in found)
    assert 10 < stopped == status("run")["stopped"] and len(ended) == result.evaluations == 60
    assert result.value == sign * loss(result.genes, 36) and sign * result.value < 0.5
    assert Path("run/curves.png").exists()


def test_a_stopped_trial_is_never_the_best_although_all_get_worse_with_time():
    def overfit(genes):
        yield from (genes["n"] + step for step in range(1, 19))

    result = evolve.minimize(overfit, {"n": Int(0, 9), "m": Int(0, 5)}, out="run", evaluations=50)
    assert result.value == 18 and status("run")["stopped"]
    assert min(float(row["value"]) for row in rows("run")) < 18


@pytest.mark.parametrize("options", [{"early_stopping": False}, {"noisy": True}])
def test_stopping_can_be_off(options):
    result = evolve.minimize(train, SQUARE, evaluations=30, **options)
    assert set(result.history["steps"]) == {36}


def test_steps_can_be_the_budget_and_a_longer_one_continues_the_history():
    evolve.minimize(train, SQUARE, steps=400, overlap=1, out="run")
    assert 400 <= status("run")["steps"] < 400 + 3 * 36
    for out in ("run", "whole"):
        assert "steps" in evolve.minimize(train, SQUARE, steps=700, overlap=1, out=out).reason
    assert history("run") == history("whole")
    with pytest.raises(evolve.InputError, match="yields"):
        evolve.minimize(lambda genes: genes["x"], SQUARE, steps=10)


def test_a_generator_may_return_its_answer_or_diverge():
    def objective(genes):
        yield math.inf
        yield 1.0
        return math.nan if genes["x"] < 0 else {"value": genes["x"], "size": 3}

    result = evolve.minimize(objective, SQUARE, evaluations=12, early_stopping=False, out="run")
    assert result.failures and (result.value, result.metrics) == (result.genes["x"], {"size": 3})
    assert shown("best")["curve"] == [None, 1.0]


def test_a_losing_command_is_killed_and_has_the_history_of_a_generator():
    # After its fourth step, it would wait for ever if nothing killed it there.
    Path("train.sh").write_text("""
        for step in $(seq 36); do
            echo "step $step loss $(($1 * 100 + 36 - step))"
            if [ $step = 4 ] && [ $1 -gt 70 ] && [ -e "$2" ]; then sleep 1000; fi
        done""")
    problem = {"kind": "command", "command": ["sh", "train.sh", "{n}", str(Path("hang").resolve())]}
    genes = {"n": {"type": "int", "low": 0, "high": 99}, "m": {"type": "int", "low": 0, "high": 99}}
    config = {"problem": problem | {"progress": r"loss (\d+)"}, "genes": genes}
    config |= {"ga": {"method": "classic", "population": 8}, "evaluation": {"recheck": False}}
    evolve.run(config | {"stop": {"generations": 1}}, "run", executor="inline")
    Path("hang").touch()
    evolve.run(config | {"stop": {"generations": 4}}, "run", executor="inline")

    def same(genes):
        yield from (genes["n"] * 100 + 36 - step for step in range(1, 37))

    evolve.minimize(same, genes, method="classic", population=8, generations=4, out="same")
    assert history("run") == history("same") and status("run")["stopped"]


def write_checkpoint(genes, directory):
    (directory / "weights").mkdir()
    (directory / "weights/x").write_text(repr(genes["x"]))
    print("x is", genes["x"])
    if genes["y"] > 4:
        print("about to fail", file=sys.stderr)
        raise ValueError("too high")
    return {"value": genes["x"] ** 2}


@pytest.mark.parametrize("keep", ["best", "all", "none"])
def test_only_the_files_that_are_asked_for_are_kept(keep, caplog):
    for evaluations in (11, 30):
        options = {"keep": keep, "evaluations": evaluations, "start": [{"x": 3, "y": 5}]}
        result = evolve.minimize(write_checkpoint, SQUARE, out="run", **options)
    kept = {path.name for path in Path("run/trials").glob("*")}
    everyone = {f"{row['generation']}.{row['index']}": row for row in rows("run")}
    if keep == "none":
        assert not kept and not Path("run/best").exists()
        assert "no files" in cli("show", "run", "best", "--files", "out").stderr
    else:
        assert kept == (everyone.keys() if keep == "all" else {shown("best")["id"]})
        assert Path("run/best/weights/x").read_text() == repr(result.genes["x"])
    for name in kept:
        assert cli("show", "run", name, "--files", name).returncode == 0
        assert float(Path(name, "weights/x").read_text()) == float(everyone[name]["x"])
    assert shown("0.0")["log"] == "x is 3.0\nabout to fail\n"
    assert "too high" in cli("show", "run", "0.0").stdout
    assert caplog.text.count("An individual failed, and the search goes on: ValueError") == 1


def test_the_whole_front_has_its_files_ids_and_metrics():
    def two(genes, directory):
        (directory / "x").write_text(repr(genes["x"]))
        return {
            "mass": genes["x"] ** 2 + genes["y"] ** 2,
            "span": genes["x"],
            "twice": 2 * genes["x"],
        }

    direction = {"mass": "minimize", "span": "Maximize"}
    result = evolve.minimize(two, SQUARE, direction=direction, evaluations=31, out="run")
    assert {path.name for path in Path("run/trials").iterdir()} == {p.id for p in result.front}
    for point in result.front:
        (_, span), genes = point
        assert float(Path("run/trials", point.id, "x").read_text()) == span == genes["x"]
        assert point.metrics == {"twice": 2 * span} and shown(point.id)["genes"] == genes
    assert history("run").startswith("generation,index,status,mass,x,y,span,twice\n")
    assert "span" in cli("status", "run").stdout.partition("\n\n")[2]


def test_a_directory_with_a_value_of_its_own_is_left_alone():
    def objective(genes, directory="data"):
        return len(directory)

    assert evolve.minimize(objective, SQUARE, evaluations=3).value == 4


def test_each_trial_has_its_own_log_of_a_limited_size(capsys):
    logger = logging.Logger("own")

    def objective(genes):
        if not logger.handlers:
            logger.addHandler(logging.StreamHandler())
        print("\x1b]0;title\x07" + "." * 50_000)
        logger.warning(genes["n"])
        return genes["n"]

    evolve.minimize(objective, {"n": Int(1, 4)}, out="run")
    for row in rows("run"):
        log = shown(f"{row['generation']}.{row['index']}")["log"]
        assert log.endswith(f".\n{row['n']}\n") and len(log) == 16_000
    assert capsys.readouterr().out.count("title") >= 4


@pytest.mark.parametrize("name", ["9.0", "0.99", "first", "-1.0", "9" * 30 + ".0"])
def test_a_wrong_id_is_explained(name):
    evolve.minimize(train, SQUARE, evaluations=3, out="run")
    done = cli("show", "run", "--", name)
    assert done.returncode == 2 and name in done.stderr


def test_steps_that_rank_against_the_score_stop_nothing():
    def accuracy(genes):
        yield from train(genes)
        return 1 / loss(genes, 36)

    result = evolve.minimize(accuracy, SQUARE, direction="maximize", evaluations=30)
    assert set(result.history["status"]) == {"ok"}


def test_steps_may_be_blank():
    def sparse(genes):
        yield from (
            loss(genes, step) if step % 5 == 1 else {"epoch": step} for step in range(1, 37)
        )

    result = evolve.minimize(sparse, SQUARE, evaluations=25, out="run")
    assert (
        not result.failures
        and status("run")["stopped"]
        and all(row["value"] for row in rows("run"))
    )
