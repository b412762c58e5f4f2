"""Scores from different code are neither mixed nor reused."""

import functools
import importlib
import os
import random
import sys
from pathlib import Path

import pandas
import pytest

import evolve
from evolve import Float
from tests.support import cli, complete, history, rows, snapshot, status

LINE = {"x": Float(-5, 5)}
INLINE = "--executor", "inline"
REST = '[genes]\nx = { type = "float", low = -5, high = 5 }\n[stop]\nevaluations = 60\n'


def through_a_partial(monkeypatch):
    options = {}
    return functools.partial(lambda g, o: (g["x"] - o["at"]) ** 2, o=options), options.__setitem__


def through_a_frame(monkeypatch):
    frame = pandas.DataFrame({"at": [0.0]})
    return lambda g: (g["x"] - frame["at"][0]) ** 2, frame.__setitem__


def through_a_class(monkeypatch):
    class Model:
        def cost(self, g):
            return (g["x"] - self.at) ** 2

    return Model().cost, functools.partial(setattr, Model)


def through_a_file(monkeypatch):
    def write(name, at):
        Path(name).write_text(str(at))

    return lambda g: (g["x"] - float(Path("at").read_text())) ** 2, write


def through_the_environment(monkeypatch):
    def set_variable(name, at):
        monkeypatch.setenv(name.upper(), str(at))

    return lambda g: (g["x"] - float(os.environ["AT"])) ** 2, set_variable


def through_a_module(monkeypatch):
    def write(name, at):
        Path("physics.py").write_text(f"{name} = {at}{' ' * at}")
        monkeypatch.delitem(sys.modules, "physics", raising=False)
        importlib.invalidate_caches()

    monkeypatch.syspath_prepend(Path.cwd())
    return lambda g: (g["x"] - importlib.import_module("physics").at) ** 2, write


@pytest.mark.parametrize("budget", [100, 200], ids=["repeated", "extended"])
@pytest.mark.parametrize(
    "make", [v for name, v in dict(vars()).items() if name.startswith("through")]
)
def test_a_change_is_noticed_by_its_effect(make, budget, monkeypatch):
    objective, assign = make(monkeypatch)
    assign("at", 1)
    evolve.minimize(objective, LINE, evaluations=100, out="run")
    before = snapshot("run")
    assign("at", 4)
    with pytest.raises(evolve.InputError, match=r"(?s)has changed.*now gives.*keep_scores"):
        evolve.minimize(objective, LINE, evaluations=budget, out="run")
    assert snapshot("run") == before
    assign("at", 1)
    assert evolve.minimize(objective, LINE, evaluations=budget, out="run").evaluations == budget


def solver(at, then=""):
    return f"#!/bin/sh\n{then}\nawk 'BEGIN {{ print ('$1' - {at}) ^ 2 }}'\n"


def test_a_change_to_a_program_elsewhere_is_noticed():
    Path("project").mkdir()
    program = Path("solver").resolve()
    program.write_text(solver(1))
    program.chmod(0o755)
    problem = f'[problem]\nkind = "command"\ncommand = ["{program}", "{{x}}"]\n'
    Path("project/run.toml").write_text(problem + REST)
    assert cli("run", "project/run.toml", "--out", "run", *INLINE).returncode == 0
    program.write_text(solver(4))
    refused = cli("resume", "run", *INLINE)
    assert refused.returncode == 2 and "has changed" in refused.stderr


def test_scores_kept_on_request_are_not_held_against_the_run_again():
    evolve.minimize(lambda g: g["x"], LINE, evaluations=30, out="run")
    evolve.minimize(lambda g: g["x"] + 9, LINE, evaluations=80, out="run", keep_scores=True)
    assert evolve.minimize(lambda g: g["x"] + 9, LINE, evaluations=99, out="run").evaluations == 99
    with pytest.raises(evolve.InputError, match="has changed"):
        evolve.minimize(lambda g: g["x"] + 8, LINE, evaluations=120, out="run")


def test_a_change_in_the_code_that_spares_the_best_is_noticed():
    evolve.minimize(lambda g: abs(g["x"] + 2), LINE, evaluations=99, out="run")
    with pytest.raises(evolve.InputError, match="has changed"):
        evolve.minimize(lambda g: min(abs(g["x"] + 2), 7 - 2 * g["x"]), LINE, out="run")


def assert_all_scored_with_the_optimum_at_1():
    assert status("run")["failures"] == 0
    for row in rows("run"):
        assert float(row["value"]) == pytest.approx((float(row["x"]) - 1) ** 2, rel=1e-4)


@pytest.mark.parametrize("command", ['"./solver"', '"sh", "solver"', '"sh", "HERE/solver.sh"'])
def test_a_script_that_is_edited_during_a_run_goes_on_as_it_was(command):
    here = Path.cwd()
    edit = f"""
        test -e $(dirname $0)/genes.json -o -e $(dirname $0)/new || exit 9
        cd {here}; echo >> calls
        test $(wc -l < calls) = 20 && cp new solver && cp new solver.sh"""
    for name in ("solver", "solver.sh"):
        Path(name).write_text(solver(1, edit))
        Path(name).chmod(0o755)
    Path("new").write_text(solver(4))
    command = command.replace("HERE", str(here))
    Path("run.toml").write_text(
        f'[problem]\nkind = "command"\ncommand = [{command}, "{{x}}"]\n{REST}'
    )
    done = cli("run", "run.toml", "--out", "run", *INLINE)
    assert done.returncode == 0, done.stderr
    assert Path("solver").read_text() == solver(4)
    assert_all_scored_with_the_optimum_at_1()
    assert "has changed" in cli("resume", "run", *INLINE).stderr


def test_a_worker_that_starts_after_an_edit_has_the_code_that_the_run_began_with():
    Path("physics.py").write_text("AT = 1\n")
    Path("sim.py").write_text("""
import os, pathlib
def f(genes):
    import physics
    if not pathlib.Path("edited").exists():
        pathlib.Path("edited").touch()
        pathlib.Path("physics.py").write_text("AT = 4.0")
        pathlib.Path("sim.py").write_text("def f(genes): return -1")
        os.abort()
    return (genes["x"] - physics.AT) ** 2
""")
    Path("run.toml").write_text(f'[problem]\nkind = "function"\nobjective = "sim.py:f"\n{REST}')
    done = complete("run", "run.toml", "--out", "run", "--workers", 1)
    assert done.returncode == 0, done.stderr
    assert_all_scored_with_the_optimum_at_1()


def test_a_listed_file_that_is_edited_during_a_run_stops_it_with_nothing_mixed():
    calls = []

    def f(g):
        calls.append(g)
        if len(calls) == 30:
            Path("at").write_text("4.0")
        return (g["x"] - float(Path("at").read_text())) ** 2

    Path("at").write_text("1")
    with pytest.raises(evolve.RunFailed, match="at changed during the search"):
        evolve.minimize(f, LINE, evaluations=99, files=["at"], out="run")
    Path("at").write_text("1")
    assert evolve.minimize(f, LINE, evaluations=99, files=["at"], out="run").evaluations == 99
    assert_all_scored_with_the_optimum_at_1()


def test_an_unseen_change_during_a_run_is_noticed_at_its_end_and_undoing_it_does_not_help():
    calls, at = [], [1]

    def f(g):
        calls.append(g)
        at[0] = 4 if len(calls) == 60 else at[0]
        return (g["x"] - at[0]) ** 2

    with pytest.raises(evolve.RunFailed, match="changed during the search"):
        evolve.minimize(f, LINE, evaluations=99, out="run")
    at[0] = 1
    with pytest.raises(evolve.InputError, match="two versions"):
        evolve.minimize(f, LINE, evaluations=99, out="run")


def test_an_objective_may_write_to_a_folder_that_it_lists():
    def f(g):
        with Path("data/log").open("a") as log:
            log.write(f"{g}\n")
        Path(f"data/{g['x']}").touch()
        return g["x"]

    Path("data").mkdir()
    Path("data/log").touch()
    for budget in (20, 40, 60):
        result = evolve.minimize(f, LINE, evaluations=budget, files=["data"], out="run")
        assert result.evaluations == budget


NOISES = {
    "normal": lambda rng: rng.gauss(),
    "rare": lambda rng: rng.gauss(0, 0.3) - 20 * (rng.random() < 0.1),
    "coin": lambda rng: rng.randrange(2),
    "luck": lambda rng: -(rng.random() < 0.03),
}


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("noise", NOISES.values(), ids=NOISES)
def test_a_random_objective_resumes_until_it_changes(noise, noisy, monkeypatch):
    monkeypatch.setattr("evolve.report.plots.draw_pictures", lambda run: None)
    rng = random.Random(0)

    def search(budget, shift):
        return evolve.minimize(
            lambda g: g["x"] ** 2 + shift + noise(rng),
            LINE,
            evaluations=budget,
            noisy=noisy,
            out="run",
        )

    for budget in range(30, 330, 10):
        assert search(budget, 0).evaluations == budget
    with pytest.raises(evolve.InputError, match="has changed"):
        search(400, 200)


@pytest.mark.parametrize("takes_seed", [False, True])
def test_a_random_objective_is_told_to_be_noisy_and_gets_no_lucky_value(takes_seed, caplog):
    rng = random.Random(0)
    objectives = (
        lambda g: g["x"] ** 2 + 5 + rng.gauss(),
        lambda g, seed: g["x"] ** 2 + 5 + random.Random(seed).gauss(),
    )
    result = evolve.minimize(objectives[takes_seed], LINE, evaluations=1000, out="run")
    assert min(float(row["value"]) for row in rows("run")) < 3 and "noisy=True" in caplog.text
    assert result.value == pytest.approx(result.genes["x"] ** 2 + 5, abs=1)
    assert status("run")["best"]["value"] == result.value and result.metrics["repeats"] == 10


def test_a_repeated_call_says_that_it_evaluated_nothing(caplog):
    first = evolve.minimize(lambda g: g["x"], LINE, evaluations=30, out="run")
    assert "Nothing new" not in caplog.text
    assert evolve.minimize(lambda g: g["x"], LINE, evaluations=30, out="run") == first
    assert "Nothing new was evaluated" in caplog.text


def test_a_slow_objective_is_not_rechecked_at_each_requeue(monkeypatch, caplog):
    calls = []

    def f(g):
        calls.append(g)
        if len(calls) in (15, 30):
            raise KeyboardInterrupt
        return g["x"]

    monkeypatch.setattr("evolve.search.recheck.Recheck.seconds", 3600.0)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            evolve.minimize(f, LINE, evaluations=44, out="run", population=11)
    evolve.minimize(f, LINE, evaluations=44, out="run", population=11)
    assert caplog.text.count("not rechecked now") == 2
    first_generation = calls[:11]
    assert not any(g in first_generation for g in calls[11:-1])
    assert calls[-1] == status("run")["best"]["genes"] and history("run").count("\n") >= 45


@pytest.mark.parametrize("noisy", [False, True])
def test_a_random_objective_that_changes_only_near_its_best_is_refused(noisy):
    rng = random.Random(0)

    def search(budget, wall):
        def f(g):
            return g["x"] ** 2 + rng.gauss(0, 0.1) + wall * (abs(g["x"]) < 1)

        evolve.minimize(f, LINE, evaluations=budget, noisy=noisy, out="run")

    search(300, 0)
    with pytest.raises(evolve.InputError, match="has changed"):
        search(400, 5)


def test_a_listed_file_that_is_merely_touched_stays_protected():
    Path("notes").write_text("1")
    evolve.minimize(
        lambda g: os.utime("notes") or g["x"], LINE, files="notes", out="run", generations=3
    )
    Path("notes").write_text("2")
    with pytest.raises(evolve.InputError, match=r"notes .* has changed"):
        evolve.minimize(lambda g: g["x"], LINE, files="notes", out="run")


@pytest.mark.parametrize("recheck", [True, False])
def test_a_score_that_ignores_the_genes_is_pointed_out(recheck, caplog):
    evolve.minimize(lambda _: 1.0, {"x": evolve.Float(0, 1)}, evaluations=30, recheck=recheck)
    assert "Does the score depend on the genes?" in caplog.text
