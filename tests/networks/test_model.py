import json

import numpy as np
import pytest

import evolve
from evolve.data.signals import piecewise
from tests.support import complete, status


def test_the_saved_model_has_the_reported_error(finished):
    x = -10 + (np.arange(2000) + 0.5) / 100
    for path in (finished, finished / "model.json"):
        error = np.sqrt(np.mean((evolve.load_model(path).predict(x) - piecewise(x)) ** 2))
        assert error == pytest.approx(status(finished)["metrics"]["test_rmse"], rel=1e-12)


def test_rows_of_the_wrong_shape_are_refused_and_gaps_pass_through(finished):
    model = evolve.load_model(finished)
    assert np.isnan(model.predict([[1.0], [np.nan]])).tolist() == [False, True]
    with pytest.raises(ValueError, match="shape"):
        model.predict(np.zeros((4, 2)))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda d: d | {"version": 99}, "newer evolve"),
        (lambda d: d | {"format": "other"}, "not an evolve model"),
        (lambda d: d | {"network": d["network"] | {"weights": [[1, 2]]}}, "damaged"),
        (lambda d: [d], "not an evolve model"),
    ],
)
def test_a_bad_model_file_is_named(finished, spoil, message):
    path = finished / "model.json"
    path.write_text(json.dumps(spoil(json.loads(path.read_text()))))
    with pytest.raises(evolve.InputError, match=message):
        evolve.load_model(path)


def test_predicting_needs_neither_ray_nor_numba(finished, tmp_path):
    (tmp_path / "x.csv").write_text("x\n1\n2\n")
    done = complete("predict", finished, "x.csv", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert len(done.stdout.splitlines()) == 3
    assert "numpy" in imported and not imported & {"ray", "numba", "matplotlib"}
