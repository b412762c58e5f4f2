import shutil
from pathlib import Path

import numpy as np
import pytest

import evolve
from evolve.executors import worker
from evolve.problems.wavelet.paper import PaperProblem
from tests.support import PAPER, SMALL, cli, complete, history, rows, small, snapshot, status


def run(config, out="run", **overrides):
    overrides = {key.replace("_", ".", 1): value for key, value in overrides.items()}
    return evolve.run(config, out, overrides=overrides, executor="inline")


@pytest.fixture
def table():
    Path("project").mkdir()
    Path("project/t.csv").write_text("x,y\n" + "".join(f"{i},{i % 7}\n" for i in range(30)))
    return small(problem={"data": "project/t.csv", "targets": ["y"]})


@pytest.mark.parametrize("overlap", [0, 2])
def test_2_and_3_and_5_generations_in_new_processes_equal_10(overlap):
    run(SMALL, "straight", stop_generations=10, ga_overlap=overlap)
    run(SMALL, stop_generations=2, ga_overlap=overlap)
    for total in (5, 10):
        assert complete("resume", "run", "--set", f"stop.generations={total}").returncode == 0
        assert status("run")["generations"] == total
    assert history("run") == history("straight")
    assert Path("run/model.json").read_bytes() == Path("straight/model.json").read_bytes()


@pytest.mark.parametrize("overlap", [0, 1])
def test_a_budget_of_evaluations_is_exact_and_only_cuts_the_history_short(overlap, monkeypatch):
    whole = history(run(SMALL, "straight", stop_generations=8, ga_overlap=overlap).directory)
    evaluate, counted = PaperProblem.evaluate, []
    monkeypatch.setattr(
        PaperProblem, "evaluate", lambda s, b: counted.append(len(b)) or evaluate(s, b)
    )
    for budget in (7, 11, 20, 53):
        result = run(SMALL, stop_generations=None, stop_evaluations=budget, ga_overlap=overlap)
        assert sum(counted) == result.evaluations == status("run")["evaluations"] == budget
        assert whole.startswith(history("run"))
        assert result.value == min(float(row["value"]) for row in rows("run"))
    assert evolve.resume("run", overrides={"stop.evaluations": 45}).evaluations == 53
    evolve.resume("run", overrides={"stop.evaluations": None, "stop.generations": 8})
    assert history("run") == whole


def test_the_other_stop_rules():
    whole = rows(run(SMALL, "whole", stop_generations=40).directory)
    values = np.array([float(row["value"]) for row in whole]).reshape(40, 20)
    best = np.minimum.accumulate(values.min(axis=1))
    reached = run(SMALL, "value", stop_generations=40, stop_value=best[9])
    assert reached.generations == np.argmax(best <= best[9]) + 1
    patient = run(SMALL, "patience", stop_generations=40, stop_patience=2)
    assert patient.generations == np.argmax(best[2:] == best[:-2]) + 3
    timed = run(SMALL, "seconds", stop_generations=None, stop_seconds=0.2)
    assert "stop.seconds" in status("seconds")["message"]
    assert evolve.resume("seconds").generations == timed.generations


def test_no_individual_is_evaluated_twice_across_a_resume():
    run(SMALL, stop_generations=30, ga_mutation_rate=0.2)
    evolve.resume("run", overrides={"stop.generations": 60})
    first_values = {}
    for row in rows("run"):
        genes = tuple(row.values())[4:]
        assert (row["status"] == "cached") == (genes in first_values)
        assert first_values.setdefault(genes, row["value"]) == row["value"]
    assert len(first_values) == status("run")["evaluations"] < 1000


def test_a_space_smaller_than_the_population_ends_once_exhausted():
    genes = dict.fromkeys([f"{g}{i}_{k}" for g in "mt" for i in (1, 2, 3) for k in range(1, 6)], 0)
    genes["t1_1"] = {"type": "int", "low": -2, "high": 2}
    result = run(small(genes=genes), stop_generations=10**6)
    assert result.evaluations == 5 and result.generations < 20


def test_a_search_that_breeds_nothing_new_ends():
    run(SMALL, ga_mutation_rate=0, ga_crossover_rate=0, stop_generations=None, stop_evaluations=99)
    assert "nothing new" in status("run")["message"]


def test_the_original_command_does_not_undo_a_later_change():
    run(SMALL)
    evolve.resume("run", overrides={"stop.generations": 6, "evaluation.retries": 5})
    assert "stop.generations = 6" in status(run(SMALL).directory)["message"]
    assert run(SMALL, stop_generations=9).generations == 9
    evolve.resume("run", overrides={"stop.generations": 11})
    assert "stop.generations = 11" in status(run(SMALL, stop_generations=9).directory)["message"]


def test_a_finished_run_is_not_trained_again(finished, monkeypatch):
    before = status(finished)
    monkeypatch.delattr(PaperProblem, "finish")
    monkeypatch.delattr(PaperProblem, "evaluate")
    assert evolve.resume(finished).metrics == before["metrics"]


def test_finish_builds_the_model_from_the_best_so_far(finished):
    (finished / "model.json").unlink()
    result = evolve.resume(finished, overrides={"stop.generations": 50}, finish=True)
    assert result.generations == 4 and evolve.load_model(finished)


def test_another_search_is_refused_with_what_differs(finished):
    before = snapshot(finished)
    for command, difference in (
        (["run", PAPER, "--out", finished], "problem.epochs is 5 there, and 100 here"),
        (["resume", finished, "--set", "seed=3"], "seed is 0 there, and 3 here"),
        (["resume", finished, "--set", "genes.m1_1=0"], "genes.m1_1"),
    ):
        done = cli(*command)
        assert done.returncode == 2 and difference in done.stderr
    assert snapshot(finished) == before


def test_changed_data_is_noticed_and_old_scores_are_kept_only_on_request(table):
    earlier = history(run(table).directory)
    with Path("project/t.csv").open("a") as file:
        file.write("31,2\n")
    before = snapshot("run")
    for attempt in (lambda: run(table), lambda: evolve.resume("run")):
        with pytest.raises(evolve.InputError, match=r"t\.csv .* has changed.*--keep-scores"):
            attempt()
    assert snapshot("run") == before
    evolve.resume("run", keep_scores=True)
    assert evolve.resume("run", overrides={"stop.generations": 5}).generations == 5
    assert history("run").startswith(earlier)


def test_data_may_move_alone_or_with_its_run(table):
    run(table, "straight", stop_generations=6)
    run(table, "project/run")
    Path("project").rename("moved")
    evolve.resume("moved/run", overrides={"stop.generations": 5})
    Path("moved/t.csv").rename("elsewhere.csv")
    with pytest.raises(evolve.InputError, match=r"--set problem\.data="):
        evolve.resume("moved/run")
    evolve.resume("moved/run", overrides={"problem.data": "elsewhere.csv", "stop.generations": 6})
    assert history("moved/run") == history("straight")


def test_a_moved_run_is_read_without_its_data(table):
    run(table)
    expected = status("run"), history("run")
    shutil.rmtree("project")
    Path("run").rename("else where?#")
    assert (status("else where?#"), history("else where?#")) == expected


def test_another_platform_is_recorded_and_reported(finished, monkeypatch):
    monkeypatch.setattr(worker, "_platform", lambda: "riscv64, numpy 9")
    done = cli("resume", finished, "--set", "stop.generations=5")
    assert "riscv64, numpy 9, but the run began on" in done.stderr
    assert status(finished)["platforms"][1] == "riscv64, numpy 9" and "riscv64" in done.stdout
