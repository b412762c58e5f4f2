import shutil
from pathlib import Path

import pytest

import evolve
from tests.support import CONFIGS, cli, history, status

INLINE = "--executor", "inline"


@pytest.fixture
def project():
    files = {
        "sim.py": "def drag(genes):\n    from lib.parts import area\n    return area(genes['x'])\n",
        "lib/__init__.py": "",
        "lib/parts.py": "from . import units\ndef area(x):\n    return units.SCALE * x * x\n",
        "lib/units.py": "SCALE = float(open('scale.txt').read())\n",
        "scale.txt": "2",
        "unrelated.py": "",
        "run.toml": '[problem]\nkind = "function"\nobjective = "sim.py:drag"\nfiles = ["*.txt"]\n'
        '[genes]\nx = { type = "float", low = 1, high = 2 }\n[stop]\ngenerations = 3\n',
    }
    for name, text in files.items():
        Path("project", name).parent.mkdir(exist_ok=True)
        Path("project", name).write_text(text)


@pytest.mark.parametrize("objective", ["project/sim.py:drag", "sim:drag"])
@pytest.mark.parametrize("changed", ["sim.py", "lib/units.py", "scale.txt"])
def test_a_change_to_the_objective_its_imports_or_its_files_is_noticed(project, objective, changed):
    done = cli(
        "run", "project/run.toml", "--out", "run", *INLINE, f"--set=problem.objective={objective}"
    )
    assert done.returncode == 0, done.stderr
    best = status("run")["best"]
    assert best["value"] == 2 * best["genes"]["x"] * best["genes"]["x"]
    Path("project/unrelated.py").write_text("# no matter")
    assert cli("resume", "run", *INLINE).returncode == 0
    with Path("project", changed).open("a") as file:
        file.write("\n")
    refused = cli("resume", "run", *INLINE)
    assert refused.returncode == 2 and changed in refused.stderr and "has changed" in refused.stderr
    assert cli("resume", "run", "--keep-scores", *INLINE).returncode == 0


def test_a_project_may_move_and_its_run_is_read_without_it(project):
    cli("run", "project/run.toml", "--out", "straight", *INLINE, "--set=stop.generations=6")
    cli("run", "project/run.toml", "--out", "run", *INLINE)
    Path("project").rename("moved")
    assert "--set problem." in cli("resume", "run", *INLINE).stderr
    cli("run", "moved/run.toml", "--out", "run", *INLINE, "--set=stop.generations=6")
    shutil.rmtree("moved")
    assert history("run") == history("straight") and cli("status", "run").returncode == 0


def test_an_objective_that_never_worked_can_be_mended_and_starts_over(project):
    Path("project/sim.py").write_text("def drag(genes):\n    return 1 / 0\n")
    done = cli("run", "project/run.toml", "--out", "run", *INLINE)
    assert done.returncode == 1 and "line 2, in drag" in done.stderr
    Path("project/sim.py").write_text("def drag(genes):\n    return 1 / 1\n")
    assert cli("resume", "run", *INLINE).returncode == 0 and status("run")["failures"] == 0


@pytest.mark.parametrize(
    ("objective", "message"),
    [
        ("project/sim.py", "file.py:name"),
        ("project/gone.py:f", "gone.py: No such file"),
        ("project/sim.py:lift", "has no 'lift'. It defines ['drag']"),
        ("no_such_package.sim:f", "No module named 'no_such_package'"),
        ("project/broken.py:f", "SyntaxError"),
    ],
)
def test_an_objective_that_cannot_load_is_named(project, objective, message):
    Path("project/broken.py").write_text("def f(:\n")
    done = cli("run", "project/run.toml", f"--set=problem.objective={objective}")
    assert done.returncode == 2 and message in done.stderr and not Path("runs").exists()


@pytest.mark.parametrize("name", ["function", "two-objectives", "command"])
def test_the_example_configs_run(name):
    shorter = {"stop.evaluations": 40, "evaluation.timeout": None}
    result = evolve.run(CONFIGS / f"{name}.toml", overrides=shorter, executor="inline")
    assert (result.evaluations, result.failures, result.violation) == (40, 0, 0)
