"""Start a run, or continue one."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from evolve.executors.placement import ExecutorName, Placement
from evolve.search.config import Config
from evolve.search.config_file import make_config, read_toml
from evolve.search.driver import Options, drive
from evolve.search.plan import plan_resume, plan_run
from evolve.search.result import Result
from evolve.store.directory import DirectoryStore, new_directory
from evolve.store.run import Checkpoint, StoredRun

AnyPath = str | PathLike[str]


def run(
    config: AnyPath | Mapping[str, Any] | None = None,
    out: AnyPath | None = None,
    *,
    seed: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    executor: ExecutorName = "auto",
    workers: int | None = None,
    address: str | None = None,
    progress: bool = False,
) -> Result:
    """Run a search, or continue it if `out` already holds it.

        result = evolve.run("configs/wavelet-paper.toml", overrides={"stop.generations": 50})

    `config` is a TOML file or the same as a dict; with none, the search is on the paper's signal.
    """
    overrides = _seeded(overrides, seed)
    if config is None or isinstance(config, Mapping):
        checked = make_config(config or {}, overrides, Path())
        name: str = checked.problem.kind
    else:
        path = Path(config)
        checked, name = make_config(read_toml(path), overrides, path.parent), path.stem
    options = Options(Placement(executor, workers, address), progress)
    return run_config(checked, new_directory(name) if out is None else Path(out), options)


def fit(
    table: AnyPath,
    targets: str | Sequence[str],
    out: AnyPath | None = None,
    *,
    seed: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    executor: ExecutorName = "auto",
    workers: int | None = None,
    address: str | None = None,
    progress: bool = False,
    **settings: Any,
) -> Result:
    """Design a wavelet model of a table's targets. It is a run, which keeps its `config.toml`.

        result = evolve.fit("engine.csv", "torque", exclude="serial", max_parameters=200)

    `settings` are those of [problem].
    """
    given = {key: value for key, value in settings.items() if value is not None}
    document = {"problem": {"data": table, "targets": targets, **given}}
    config = make_config(document, _seeded(overrides, seed), Path())
    options = Options(Placement(executor, workers, address), progress, saves_config=True)
    return run_config(config, Path(out or new_directory(Path(table).stem)), options)


def _seeded(overrides: Mapping[str, Any] | None, seed: int | None) -> dict[str, Any]:
    return {**(overrides or {}), **({} if seed is None else {"seed": seed})}


def run_config(config: Config, directory: Path, options: Options) -> Result:
    store = DirectoryStore(directory)
    with store.lease():
        earlier = StoredRun(store) if store.exists() else None
        saved = earlier.checkpoint() if earlier else Checkpoint()
        plan = plan_run(config, store, earlier, saved, options.keep_scores, options.retry_failed)
        return drive(store, earlier, saved, plan, options)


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
    progress: bool = False,
) -> Result:
    """Continue a run. `overrides` may change [stop], [evaluation], and where its files are."""
    store = DirectoryStore(directory)
    placement = Placement(executor, workers, address)
    options = Options(placement, progress, keep_scores, retry_failed, finish)
    store.load("sessions")  # refuses a directory that holds no run
    with store.lease():
        earlier = StoredRun(store)
        saved = earlier.checkpoint()
        plan = plan_resume(overrides or {}, store, earlier, saved, keep_scores, retry_failed)
        return drive(store, earlier, saved, plan, options)
