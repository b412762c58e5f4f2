"""The Python calls that start a run, or continue one."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from evolve.data.table import TableError
from evolve.errors import InputError, as_input_error
from evolve.executors.choice import ExecutorChoice, ExecutorName
from evolve.search.config import Config, in_sections, make_config, read_toml
from evolve.search.driver import Options, drive
from evolve.search.plan import Request, plan_resume, plan_run
from evolve.search.result import Result
from evolve.store import open_store
from evolve.store.base import RunStore
from evolve.store.directory import DirectoryStore, new_directory, temporary_store
from evolve.store.run import StoredRun

AnyPath = str | PathLike[str]


def minimize(
    objective: Callable[..., Any],
    genes: Mapping[str, Any],
    *,
    seed: int = 0,
    evaluations: int | None = None,
    seconds: float | None = None,
    direction: str | Sequence[str] | Mapping[str, str] | None = None,
    noisy: bool | None = None,
    start: Sequence[Mapping[str, Any]] | None = None,
    require: Callable[[dict[str, Any]], bool] | None = None,
    warm_start: AnyPath | None = None,
    early_stopping: bool | None = None,
    keep: str | None = None,
    vectorized: bool | None = None,
    population: int | None = None,
    timeout: float | None = None,
    out: AnyPath | None = None,
    workers: int | None = None,
    address: str | None = None,
    callback: Callable[[Result], object] | None = None,
    keep_scores: bool = False,
    retry_failed: bool = False,
    progress: bool | None = None,
    **settings: Any,
) -> Result:
    """Find the genes for which `objective(genes)` is lowest.

        result = evolve.minimize(
            lambda g: (g["x"] - 1) ** 2 + g["n"],
            {"x": evolve.Float(-5, 5), "n": evolve.Int(1, 9)},
            evaluations=100,
        )

    Args:
        objective: Takes a dict of genes, and a `seed` and a `directory` of its own if it has those
            parameters. Returns a number, a list of them, or a dict with "value", any "constraints"
            and any metrics. A generator yields that at each step, and may be stopped early.
        genes: By name, a `Float`, `Int`, `Choice` or `Permutation`, or a value to pin.
        seed: The same seed gives the same history.
        evaluations: Stop after this many.
        seconds: Stop after searching this long.
        direction: "minimize" or "maximize", or a list or a dict with one for each objective.
        noisy: The value is random, so the leaders are judged on repeats.
        start: Individuals to evaluate first, each a dict of genes.
        require: A cheap rule on a dict of genes. Only individuals that it allows are evaluated.
        warm_start: A run, or a table of known results, to start from.
        early_stopping: False lets every generator run to its end.
        keep: Whose `directory` is kept in `out`: "best", which is the default, "all" or "none".
        vectorized: The objective takes a dict of arrays, and returns an array.
        population: The individuals in a generation, which is how many can run at once.
        timeout: Seconds after which an evaluation is killed. It runs in a worker process then.
        out: A directory to keep the run in. The same call continues it.
        workers: Evaluate in this many worker processes. By default, in this process.
        address: Evaluate on the Ray cluster at this HOST:PORT.
        callback: Gets the result so far after each generation, without its `history` or
            `importances`. Returning True, and nothing else, stops the search.
        keep_scores: Continue the run in `out` although the objective has changed.
        retry_failed: Let individuals that failed in that run be tried again.
        progress: Show a progress bar. By default, only in a notebook.
        **settings: Any other key of the config, without its section, such as `patience`.

    Raises:
        InputError: An argument cannot be used. Nothing was changed.
        RunFailed: The search cannot go on. Its `result` is the best so far.
    """
    settings |= {"evaluations": evaluations, "seconds": seconds, "timeout": timeout}
    settings |= {"direction": direction, "noisy": noisy, "start": start, "require": require}
    if hasattr(warm_start, "columns"):
        raise InputError("warm_start takes a path. Save the data frame as CSV, and give that file.")
    settings |= {"warm_start": warm_start, "early_stopping": early_stopping, "keep": keep}
    sections = in_sections({**settings, "vectorized": vectorized, "population": population})
    sections["problem"] = {
        "kind": "function",
        "objective": objective,
        **sections.get("problem", {}),
    }
    config = make_config({"seed": seed, "genes": genes, **sections}, {}, Path())
    evaluation = config.evaluation
    has_workers = workers is not None or address or evaluation.has_limits or evaluation.gpus
    executor = ExecutorChoice("auto" if has_workers else "inline", workers, address)
    options = Options(
        executor,
        progress,
        callback,
        is_temporary=out is None,
        continued_by="make the same call again",
    )
    # A temporary run is on disk too, so that memory stays flat however long it is.
    store = temporary_store() if out is None else open_store(out)
    return run_config(config, store, options, Request(keep_scores, retry_failed))


def run(
    config: AnyPath | Mapping[str, Any] | None = None,
    out: AnyPath | None = None,
    *,
    seed: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    executor: ExecutorName = "auto",
    workers: int | None = None,
    address: str | None = None,
    progress: bool | None = None,
) -> Result:
    """Run a search, or continue it if `out` already holds it.

        result = evolve.run("configs/wavelet-paper.toml", out="runs/a")

    Args:
        config: A TOML file, or the same as a dict. By default, a search on the paper's signal.
        out: The run's directory, or an s3:// URL. By default, a new one under runs/.
        seed: In place of the config's.
        overrides: Settings to change, by their dotted keys. None restores a default.
        executor: "inline", "ray", or "auto", which starts workers when they are of use.
        workers: How many evaluations run at once. By default, one for each CPU.
        address: The HOST:PORT of a Ray cluster to join.
        progress: Show a progress bar. By default, only in a notebook.
    """
    overrides = _with_seed(overrides, seed)
    if config is None or isinstance(config, Mapping):
        checked = make_config(config or {}, overrides, Path())
        name: str = checked.problem.kind
    else:
        path = Path(config)
        checked, name = make_config(read_toml(path), overrides, path.parent), path.stem
    options = Options(ExecutorChoice(executor, workers, address), progress)
    return run_config(checked, open_store(new_directory(name) if out is None else out), options)


def fit(
    table: AnyPath | Sequence[AnyPath] | Any,
    targets: str | Sequence[str],
    out: AnyPath | None = None,
    *,
    seed: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    executor: ExecutorName = "auto",
    workers: int | None = None,
    address: str | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> Result:
    """Design a wavelet model of a table. It is a run, which keeps its `config.toml`.

        result = evolve.fit("configs/pump.csv", "head_m", "runs/pump", max_parameters=60)

    Args:
        table: A file, a list of files with the same columns, or a data frame of pandas or Polars,
            which the run keeps a copy of.
        targets: The column to predict, or several.
        out, seed, overrides, executor, workers, address, progress: As for `run`.
        **settings: Keys of the config's [problem], such as `inputs`, `group` or `series`.
    """
    given = {key: value for key, value in settings.items() if value is not None}
    options = Options(ExecutorChoice(executor, workers, address), progress, saves_config=True)

    def config_for(data: object) -> Config:
        document = {"problem": {"data": data, "targets": targets, **given}}
        return make_config(document, _with_seed(overrides, seed), Path())

    if not hasattr(table, "columns"):
        is_one = isinstance(table, list | tuple) and len(table) == 1
        config = config_for(table[0] if is_one else table)  # type: ignore[index]
        name = next(iter(config.problem.sources().values())).stem
        return run_config(config, open_store(out or new_directory(name)), options)
    from evolve.data.frames import as_parquet  # pyarrow is slow to import

    if not isinstance(store := open_store(out or new_directory("frame")), DirectoryStore):
        raise InputError("For a run in object storage, save the data frame, and give its file.")
    with as_input_error(TableError), store.lease(), store.keeping(as_parquet(table)) as copy:
        return drive(plan_run(config_for(copy), store, Request()), options)


def resume(
    directory: AnyPath,
    *,
    overrides: Mapping[str, Any] | None = None,
    executor: ExecutorName = "auto",
    workers: int | None = None,
    address: str | None = None,
    keep_scores: bool = False,
    retry_failed: bool = False,
    finish: bool = False,
    progress: bool | None = None,
) -> Result:
    """Continue a run that was stopped, or extend a finished one.

        result = evolve.resume("runs/a", overrides={"stop.generations": 300})

    Args:
        directory: The run.
        overrides: Changes to [stop], to [evaluation], or to where its files are.
        executor, workers, address, progress: As for `run`.
        keep_scores: Go on although the objective or the data have changed.
        retry_failed: Let individuals that failed be tried again.
        finish: Search no further, and build the model from the best so far.
    """
    store, options = (
        open_store(directory),
        Options(ExecutorChoice(executor, workers, address), progress),
    )
    store.load("sessions")  # refuses a place that holds no run
    with store.lease():
        return drive(
            plan_resume(overrides or {}, store, Request(keep_scores, retry_failed, finish)), options
        )


def load_run(directory: AnyPath) -> Result:
    """The result of a run, finished or not. It needs none of the objective's code.

        history = evolve.load_run("runs/a").history

    An option that was a Python object comes back as its name.
    """
    run = StoredRun(open_store(directory))
    if not run.totals.best:
        raise InputError(f"{run.store.name} has no best individual yet.")
    return Result.of_run(run, run.space, is_kept=True)


def run_config(
    config: Config, store: RunStore, options: Options, request: Request | None = None
) -> Result:
    with store.lease():
        return drive(plan_run(config, store, request or Request()), options)


def _with_seed(overrides: Mapping[str, Any] | None, seed: int | None) -> dict[str, Any]:
    return {**(overrides or {}), **({} if seed is None else {"seed": seed})}
