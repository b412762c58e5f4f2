"""Programs that take an input deck, and outputs that have names."""

import math
import shutil
from pathlib import Path

import numpy as np
import pytest

import evolve
from evolve import Float
from tests.support import CONFIGS, cli, rows, status

X = {"x": {"type": "float", "low": -2, "high": 2}}


def solve(script, evaluations=8, **problem):
    config = {
        "problem": {"kind": "command", "command": ["sh", "-c", script], **problem},
        "genes": X,
    }
    return evolve.run(config | {"stop": {"evaluations": evaluations}}, "run", executor="inline")


@pytest.mark.skipif(not shutil.which("ngspice"), reason="needs ngspice")
def test_ngspice_designs_a_filter_that_has_the_reported_response():
    brief = {"stop.evaluations": 60}
    result = evolve.run(CONFIGS / "filter.toml", "run", overrides=brief, executor="inline")
    c1, c3, inductance = result.genes.values()
    s = 2j * np.pi * np.arange(1, 401) * 1e4
    voltage, current = 1, 1 / 50 + s * c1  # from the load back to the source
    for capacitance in (c3, c1):
        voltage = voltage + s * inductance * current
        current = current + s * capacitance * voltage
    loss = 20 * np.log10(abs(voltage + 50 * current) / 2)
    assert 25 < result.value == pytest.approx(loss[199:].min(), abs=1e-3)
    assert 0.5 >= result.metrics["ripple"] == pytest.approx(np.ptp(loss[:100]), abs=1e-3)
    deck = Path("run/best/filter.cir").read_text()
    assert f"C3 b 0 {result.genes['C3']!r}" in deck and "{load}" in deck


def test_a_template_keeps_its_other_braces_and_bytes_and_a_stale_result_is_not_read():
    Path("deck.in").write_bytes(b"{x}\r\n{other} ${x} {{x}} \xb5")
    Path("out.txt").write_text("-100")
    script = "head -1 deck.in | grep -v '^-' >new && mv new out.txt; echo 7"
    result = solve(script, templates="deck.in", results="out.txt", files="*.txt")
    x = repr(result.genes["x"]).encode()
    assert result.value == result.genes["x"] and "wrote no out.txt" in str(status("run")["causes"])
    assert Path("run/best/deck.in").read_bytes() == x + b"\r\n{other} $" + x + b" {" + x + b"} \xb5"


def test_named_outputs_are_found_among_others():
    script = "echo 'MASS = 99'; echo 'Mass: {x} kg'; echo 'dry_mass = 7'; echo 'span= {x}, ok'"
    result = solve(script, 30, direction={"mass": "minimize"}, constraints="span >= 0.5")
    assert result.value == result.metrics["span"] == pytest.approx(0.5, abs=0.01)
    assert result.feasible and "(mass, in" in cli("status", "run").stdout


@pytest.mark.parametrize(
    "printed", ["mass = 1.5k", "mass = 1,5", "mass = 3; mass = failed", "m = 1"]
)
def test_what_is_no_plain_number_is_no_score(printed):
    with pytest.raises(evolve.RunFailed, match="mass"):
        solve(f"echo '{printed}'", direction={"mass": "minimize"})


@pytest.mark.parametrize(
    ("problem", "cause"),
    [
        ({"templates": "deck.in"}, "no gene's name in braces"),
        ({"templates": "absent"}, "problem.templates"),
        ({"results": "/tmp/shared.txt"}, "inside the trial's directory"),
        ({"constraints": "ripple = 1"}, "ripple <= 0.5"),
        ({"progress": "("}, "regular expression"),
    ],
)
def test_bad_settings_are_explained(problem, cause):
    Path("deck.in").write_text("{y}")
    with pytest.raises(evolve.InputError, match=cause):
        solve("echo 1", **problem)


@pytest.mark.parametrize("options", [{}, {"population": 200}, {"method": "classic"}])
def test_violated_constraints_with_no_value_lead_to_the_feasible_region(options):
    def objective(genes):
        distance = math.dist(genes.values(), [3, 3, -2])
        if distance > 1:
            return {"constraints": {"reach": distance - 1}}
        return {"value": genes["a"], "constraints": {"reach": distance - 1}}

    genes = dict.fromkeys("abc", Float(-5, 5))
    early = evolve.minimize(objective, genes, evaluations=2, out="run", **options)
    assert not early.feasible and math.isnan(early.value) and status("run")["best"]["value"] is None
    assert cli("report", "run").returncode == 0
    result = evolve.minimize(
        objective, genes, evaluations=3000 if options else 80, out="run", **options
    )
    assert result.feasible and result.value < 2.9 and not result.failures
    first = rows("run")[0]
    assert (first["status"], first["value"], first["violation"]) == ("ok", "", first["reach"])


def test_names_and_bounds_serve_a_vectorised_objective():
    def objective(genes):
        return {
            "cost": genes["x"] ** 2,
            "gain": 2 * genes["x"],
            "constraints": {"top": genes["x"] - 4},
        }

    options = {"direction": {"cost": "minimize"}, "constraints": ["gain >= 2"], "vectorized": True}
    result = evolve.minimize(objective, {"x": Float(-5, 5)}, evaluations=1500, **options)
    np.testing.assert_allclose([result.value, *result.metrics.values()], [1, 2, -3], atol=1e-2)


def test_a_step_is_no_score_for_an_objective_of_another_name():
    options = {"direction": {"accuracy": "maximize"}, "progress": r"loss (\S+)"}
    result = solve("echo loss 99; echo 'accuracy = {x}'", **options)
    assert result.value == result.genes["x"]
