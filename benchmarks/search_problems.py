"""The problems of the search benchmarks, each behind one interface that counts its evaluations."""

import contextlib
import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

COCO_TARGETS = 10 ** np.linspace(2, -8, 51)
EQUALITY_TOLERANCE = 1e-4


class Variable(NamedTuple):
    kind: str  # float, int, choice or order; a choice is its index, and an order has `high` items
    low: float
    high: float
    log: bool = False


class Spent(BaseException):
    """Ends a peer that has no budget of its own."""


@dataclass
class Case:
    """`function` takes a list with a value for each variable, and gives values and constraints."""

    variables: list[Variable]
    function: Callable[[Any], tuple[list[float], list[float]]]
    measure: Callable[[np.ndarray], float]  # of the feasible values so far, a row each
    objectives: int = 1
    budget: int = 0
    seen: dict[bytes, tuple[list[float], list[float]]] = field(default_factory=dict)
    calls: int = 0

    def __call__(self, x):
        """No optimiser pays for a repeat."""
        key, self.calls = (np.hstack(x).astype(float) + 0.0).tobytes(), self.calls + 1
        if key not in self.seen:
            if len(self.seen) >= self.budget:
                raise Spent
            self.seen[key] = self.function(x)
        if self.calls > 20 * self.budget:
            raise Spent
        return self.seen[key]

    def figure(self, budget):
        results = list(self.seen.values())[:budget]
        feasible = [values for values, constraints in results if max(constraints, default=0) <= 0]
        return self.measure(np.reshape(feasible, (-1, self.objectives)))


def lowest(values):
    return float(np.nanmin(values, initial=np.inf))


def floats(lows, highs):
    return [
        Variable("float", float(low), float(high)) for low, high in zip(lows, highs, strict=True)
    ]


def from_unit(variables, unit):
    """For those that search a cube: log scales, and rounding."""
    x = []
    for (kind, low, high, log), u in zip(variables, np.clip(unit, 0, 1).tolist(), strict=True):
        ends = (low, high) if kind == "float" else (low - 0.499, high + 0.499)
        value = ends[0] ** (1 - u) * ends[1] ** u if log else ends[0] + u * (ends[1] - ends[0])
        x.append(value if kind == "float" else round(value))
    return x


# Tuning tasks: YAHPO Gym's surrogates of real hyperparameter searches

EPOCHS = 52
LCBENCH = "batch_size learning_rate momentum weight_decay num_layers max_units max_dropout"
XGBOOST = (
    "nrounds eta gamma lambda alpha subsample max_depth min_child_weight colsample_bytree "
    "colsample_bylevel num.impute.selected.cpo"
)


@cache
def _surrogate(folder):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    space = json.loads((folder / "config_space.json").read_text())["hyperparameters"]
    codes = json.loads((folder / "encoding.json").read_text())
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    return session, {entry["name"]: entry for entry in space}, codes


def tuning_tasks(data):
    return json.loads(Path(data, "tuning/tasks.json").read_text())


def tuning(data, name, is_shortened=False):
    """Defaults are chosen on shortened trainings, which have other optima."""
    family, task = name.split("/")
    session, space, codes = _surrogate(Path(data, "tuning", family))
    entries = [space[own] for own in (LCBENCH if family == "lcbench" else XGBOOST).split()]
    variables = [
        Variable("choice", 0, len(e["choices"]) - 1)
        if "choices" in e
        else Variable(e["type"].removeprefix("uniform_"), e["lower"], e["upper"], e["log"])
        for e in entries
    ]

    def function(x):
        if family == "lcbench":
            categories, numbers = (
                [codes["OpenML_task_id"][task]],
                [25 if is_shortened else EPOCHS, *x],
            )
        else:
            imputer = codes[entries[-1]["name"]][entries[-1]["choices"][int(x[-1])]]
            categories = [codes["task_id"][task], codes["booster"]["gbtree"], imputer]
            numbers = [*x[:-1], 0, 0, 0.5 if is_shortened else 1, 10]
        inputs = {"x_cat": np.int32([categories]), "x_cont": np.float32([numbers])}
        outputs = session.run(None, inputs)[0][0]
        return [float(100 - outputs[1] if family == "lcbench" else outputs[5])], []

    best, median = (tuning_tasks(data)[name][key] for key in ("best", "median"))
    if is_shortened:
        best, median = _best_and_median(variables, function)
    return Case(variables, function, lambda seen: max(0, (lowest(seen) - best) / (median - best)))


def learning_curves(data, name):
    """For an lcbench task: a function from the variables to the value after each epoch."""
    session, _, codes = _surrogate(Path(data, "tuning/lcbench"))
    task = np.full((EPOCHS, 1), codes["OpenML_task_id"][name.split("/")[1]], np.int32)

    def curve(x):
        numbers = np.float32([[epoch, *x] for epoch in range(1, EPOCHS + 1)])
        return (100 - session.run(None, {"x_cat": task, "x_cont": numbers})[0][:, 1]).tolist()

    return curve


def _best_and_median(variables, function):
    from scipy.optimize import differential_evolution

    def value(unit):
        return function(from_unit(variables, unit))[0][0]

    box, drawn = [(0, 1)] * len(variables), np.random.default_rng(0).random((1000, len(variables)))
    options = {"maxiter": 120, "popsize": 8, "tol": 0, "polish": False}
    best = min(differential_evolution(value, box, seed=seed, **options).fun for seed in range(2))
    return best, np.median([value(unit) for unit in drawn])


# COCO's suites


def coco(suite, variables, function, instance, is_near_edge=False):
    """`is_near_edge` moves the box, so that each variable's optimum is within 5% of an end."""
    import cocoex

    options = f"dimensions:{variables} function_indices:{function}"
    problem = cocoex.Suite(suite, f"instances:{instance}", options)[0]
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        problem._best_parameter("print")
        best = np.loadtxt("._bbob_problem_best_parameter.txt")
    box, optimum = floats(problem.lower_bounds, problem.upper_bounds), problem(best)
    if is_near_edge:
        gaps = np.random.default_rng(instance).uniform(0, 0.5, variables)
        lows = np.where(best > 0, best + gaps - 10, best - gaps)
        box = floats(lows, lows + 10)
    for i in range(problem.number_of_integer_variables):
        box[i] = Variable("int", int(box[i].low), int(box[i].high))
    return Case(
        box,
        lambda x: ([float(problem(np.array(x, float)))], []),
        lambda seen: float(np.mean(lowest(seen) - optimum <= COCO_TARGETS)),
    )


# Orders and bits


def tour(instance, cities=100):
    places = np.random.default_rng(instance).random((cities, 2)) @ [1, 1j]

    def length(x):
        return [float(abs(places[x[0]] - places[np.roll(x[0], 1)]).sum())], []

    return Case([Variable("order", 0, cities)], length, lowest)


def flow_shop(instance, jobs=50, machines=10):
    """The sum of the jobs' finishing times."""
    times = np.random.default_rng(instance).integers(1, 100, (machines, jobs))

    def total(x):
        finished = np.zeros(jobs)
        for own in times[:, x[0]]:
            ends = own.cumsum()
            finished = ends + np.maximum.accumulate(finished - ends + own)
        return [float(finished.sum())], []

    return Case([Variable("order", 0, jobs)], total, lowest)


def subset(instance, bits=700, most=50):
    """The most valuable choice of at most so many items. The cost is the optimum over the value."""
    worth = np.random.default_rng(instance).random(bits)
    optimum = np.sort(worth)[-most:].sum()
    return Case(
        [Variable("int", 0, 1)] * bits,
        lambda x: ([-float(worth @ x)], [float(sum(x) - most)]),
        lambda seen: optimum / -lowest(seen) if len(seen) else np.inf,
    )


# Many variables


def large(name, variables, instance):
    """The figure is the lowest value so far, as a power of ten."""
    shift = np.random.default_rng(instance).uniform(-3, 3, variables)
    weights = np.geomspace(1, 1e4, variables)

    def function(x):
        z = np.asarray(x) - shift
        if name == "ellipsoid":
            return [float(weights @ z**2)], []
        return [float(np.sum(100 * ((z[:-1] + 1) ** 2 - z[1:] - 1) ** 2 + z[:-1] ** 2))], []

    box = [Variable("float", -5, 5)] * variables
    return Case(box, function, lambda seen: float(np.log10(max(lowest(seen), 1e-300))))


# pymoo's problems


def constrained(number):
    """The figure is 1 once a feasible value is within 1e-4 of the optimum, absolute or relative."""
    from pymoo.problems import get_problem

    problem = get_problem(f"g{number}")
    optimum = float(np.min(problem.pareto_front()))

    tolerance = 1e-4 * max(1, abs(optimum))

    def function(x):
        if len(case.seen) % 500 == 499 and case.figure(case.budget):
            raise Spent  # nothing later can change the figure
        with np.errstate(all="ignore"):
            found = problem.evaluate(np.array(x, float), return_as_dictionary=True)
        equalities = abs(found.get("H", np.zeros(0))) - EQUALITY_TOLERANCE
        return found["F"].tolist(), [*found.get("G", np.zeros(0)).tolist(), *equalities.tolist()]

    case = Case(
        floats(*problem.bounds()), function, lambda seen: float(lowest(seen) <= optimum + tolerance)
    )
    return case


def several_objectives(name, variables=None):
    """The figure is the share of the true front's hypervolume, from 1.1 times that front's span."""
    import moocore
    from pymoo.problems import get_problem
    from pymoo.util.ref_dirs import get_reference_directions

    problem = get_problem(name, **({"n_var": variables} if variables else {}))
    if name.startswith("zdt"):
        front = problem.pareto_front(1000)
    elif name in ("dtlz1", "dtlz2"):
        front = problem.pareto_front(get_reference_directions("das-dennis", 3, n_partitions=99))
    else:  # pymoo would download these fronts
        x = np.full((10_000, problem.n_var), 0.5 if name == "dtlz5" else 0.0)
        x[:, :2] = np.random.default_rng(0).random((len(x), 2))
        front = moocore.filter_dominated(problem.evaluate(x))
    reference = front.min(axis=0) + 1.1 * np.ptp(front, axis=0)
    return Case(
        floats(*problem.bounds()),
        lambda x: (problem.evaluate(np.array(x, float)).tolist(), []),
        lambda seen: moocore.hypervolume(seen, reference) / moocore.hypervolume(front, reference),
        problem.n_obj,
    )
