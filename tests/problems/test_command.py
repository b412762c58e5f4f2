import json
from pathlib import Path

import pytest

import evolve
from evolve import Choice, Float, Int
from tests.support import cli, rows, status


def run(script, *arguments, genes=None, out="run", generations=3, population=None, **problem):
    Path("solver").write_text(f"#!/bin/sh\n{script}\n")
    Path("solver").chmod(0o755)
    config = {
        "problem": {"kind": "command", "command": ["./solver", *arguments], **problem},
        "genes": genes or {"x": Float(0, 1)},
        "ga": {"population": population},
        "stop": {"generations": generations},
    }
    return evolve.run(config, out, executor="inline")


def test_each_evaluation_has_its_own_scratch_and_the_winners_files_come_back():
    Path("meshes").mkdir()
    Path("meshes/wing.txt").write_text("mesh\n")
    Path("secret.txt").touch()
    script = "ls -R > seen; echo $1 >> meshes/wing.txt; cat > stdin.json; echo note >&2; echo $1"
    result = run(script, "{x}", files=["meshes"], generations=6)
    best = {path.name: path.read_text() for path in Path("run/best").rglob("*") if path.is_file()}
    assert best["wing.txt"] == f"mesh\n{result.value}\n" and best["stderr.txt"] == "note\n"
    assert json.loads(best["stdin.json"]) == json.loads(best["genes.json"]) == result.genes
    assert "secret" not in best["seen"] and "solver" not in best
    assert Path("meshes/wing.txt").read_text() == "mesh\n"


def test_genes_never_pass_through_a_shell():
    hostile = "a b; touch $HOME/x `id` {x} '"
    run('printf "%s|" "$@" > got; echo 1', "--k={k}", "{{k}}", "{n}", genes={"k": hostile, "n": 3})
    assert Path("run/best/got").read_text() == f"--k={hostile}|{{k}}|3|"


@pytest.mark.parametrize(
    ("output", "pattern"),
    [
        ("step 1\\n7\\n0.0015\\n\\n", None),
        ("final drag = 1.5D-3\\r\\n", None),
        ('{"value": 0.0015, "iterations": 9}', None),
        ("Cd: 9\\nCd: 1.5e-3 (converged)\\ndone in 4 s", r"^Cd: (\S+)"),
    ],
)
def test_the_score_is_read_from_the_output(output, pattern):
    assert run(f"printf '{output}'", genes={"x": 1}, pattern=pattern).value == 0.0015


def test_a_failure_keeps_the_end_of_its_stderr():
    script = """
    seq 5000 >&2
    case $1 in
      1) echo mesh is inside out >&2; exit 4;;
      2) kill -SEGV $$;;
      3) echo 0; echo done;;
      *) echo $1;;
    esac"""
    assert run(script, "{n}", genes={"n": Int(1, 4)}).value == 4
    causes = {row["n"]: row["cause"] for row in rows("run", timings=True) if row["cause"]}
    assert causes["1"].startswith("The process exited with status 4.")
    assert causes["1"].endswith("5000\nmesh is inside out") and len(causes["1"]) < 4100
    assert "signal 11" in causes["2"] and "no score on its last line" in causes["3"]
    assert len(status("run")["causes"]) == 3


def test_a_noisy_winners_files_are_its_own():
    genes = {"k": Choice([1, 2, 3])}
    result = run("echo $1 > k; echo $1.$2", "{k}", "{seed}", genes=genes, noisy=True)
    assert result.genes == {"k": 1} and Path("run/best/k").read_text() == "1\n"


def test_mistakes_are_refused_before_anything_runs():
    for arguments, problem, message in (
        (["{y}"], {}, r"\{y\} is not one of the genes"),
        ([], {"files": ["gone.dat"]}, "there is no gone.dat"),
        ([], {"command": "./solver --fast"}, "as a list"),
        ([], {"command": ["no-such-program"]}, "cannot run"),
    ):
        with pytest.raises(evolve.InputError, match=message):
            run("echo 1", *arguments, **problem)
    assert not Path("run").exists()


@pytest.mark.parametrize(
    "script",
    [
        "echo cost = $1; echo Elapsed time: 0.02",
        "echo cost = $1; echo Warnings: 0",
        "echo $1; echo Warnings: 0",
        "echo cost = $1; echo 0",
        """echo '{"value": '$1}; case $1 in 0.[5-9]*) echo 0;; esac""",
        "echo Drag: $1; echo Return value: 0",
        "echo drag is $1 N; echo Cells: 4096",
        "echo drag = $1 N; echo lift = 0",
        "echo cost $1; echo cells: 0",
        "echo drag = $1; case $1 in 0.[5-9]*) echo warning: 0;; esac",
        "echo residual: 0; case $1 in 0.[0-4]*) echo cost = $1;; esac",
    ],
)
def test_ambiguous_output_asks_for_a_pattern(script):
    with pytest.raises(evolve.RunFailed, match=r"problem\.pattern"):
        run(script, "{x}")


def test_a_run_that_asked_for_a_pattern_goes_on_with_one():
    with pytest.raises(evolve.RunFailed):
        run("echo drag = $1; case $1 in 0.[0-2]*) echo warning: 0;; esac", "{x}", population=11)
    result = evolve.resume("run", overrides={"problem.pattern": r"drag = (\S+)"}, executor="inline")
    assert (result.value, result.failures) == (result.genes["x"], 0)


@pytest.mark.parametrize(
    ("script", "label"),
    [
        ("echo iterations: 50; echo cost = $1", "cost"),
        ("echo Solver 2.1 starting; echo drag at $1: $1", "drag at #"),
        ("echo step 1 loss: 9; echo step 2 loss: $1", "step # loss"),
    ],
)
def test_a_clear_label_is_taken_and_shown(script, label):
    result = run(script, "{x}")
    assert (result.value, result.failures) == (result.genes["x"], 0)
    assert f"({label}, in generation" in cli("status", "run").stdout


def test_once_the_label_is_settled_a_warning_is_passed_over_and_a_cut_off_output_fails():
    script = """
    echo residual: -1
    case $1 in 0.00[5-9]*) exit;; esac
    echo cost = $1
    case $1 in 0.00[0-4]*) echo warnings: -2;; esac"""
    result = run(script, "{x}", generations=12, population=11)
    assert 0 <= result.value == result.genes["x"] < 0.005
    for row in rows("run"):
        assert (
            row["value"] == ("" if 0.005 <= float(row["x"]) < 0.01 else row["x"]) or "e" in row["x"]
        )


def test_a_failure_keeps_what_it_said_on_standard_output():
    with pytest.raises(evolve.RunFailed, match=r"status 3\. It printed: no licence"):
        run("echo starting; echo no licence; exit 3")


def test_a_flood_of_output_is_not_written_to_disk():
    script = 'head -c 50000000 /dev/zero | tr "\\0" "\\n"; echo "$(du -sk .. | cut -f1)"'
    assert run(script, genes={"x": 1}).value < 1000


@pytest.mark.parametrize("pattern", [None, "residual: ([-0-9.e]+)$"])
def test_a_solver_that_diverges_does_not_win_with_an_earlier_line(pattern):
    script = """
    echo iter 1 residual: -1
    case $1 in 0.00*) echo 'iter 2 residual: -nan(ind)';; *) echo iter 2 residual: $1;; esac"""
    result = run(script, "{x}", generations=12, population=11, pattern=pattern)
    assert result.value == result.genes["x"] and result.failures


def test_a_score_that_never_varies_is_pointed_out(caplog):
    run("echo 3", "{x}", population=11)
    assert "all scored 3" in caplog.text
