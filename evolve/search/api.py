"""Start a run, or continue one."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from evolve.errors import InputError
from evolve.executors.placement import ExecutorName, Placement
from evolve.search.config import Config
from evolve.search.config_file import make_config, read_toml
from evolve.search.driver import Options, Result, drive
from evolve.search.plan import Plan
from evolve.store.claim import Claim, new_directory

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
    overrides = {**(overrides or {}), **({} if seed is None else {"seed": seed})}
    if config is None or isinstance(config, Mapping):
        checked = make_config(config or {}, overrides, Path())
        name: str = checked.problem.kind
    else:
        path = Path(config)
        checked, name = make_config(read_toml(path), overrides, path.parent), path.stem
    options = Options(Placement(executor, workers, address), progress)
    return run_config(checked, new_directory(name) if out is None else Path(out), options)


def run_config(config: Config, directory: Path, options: Options) -> Result:
    with Claim(directory, must_exist=False) as claim:
        saved, plan = claim.checkpoint, Plan.first(config, directory)
        stored = Plan.model_validate(saved.plan) if saved.plan else plan
        differences = stored.differences(config)
        if differences and saved.has_success:
            raise InputError(
                f"{directory} holds another search: {_listed(differences)}. "
                f"Choose another --out, or continue that one with: evolve resume {directory}"
            )
        if not differences:
            config, commands = stored.rerun(config)
            if saved.has_success:
                plan = stored.continued(config, directory, keep_scores=False, commands=commands)
            else:
                plan = plan.model_copy(update={"config": config, "commands": commands})
        return drive(claim, plan, options)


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
    directory = Path(directory)
    placement = Placement(executor, workers, address)
    with Claim(directory, must_exist=True) as claim:
        saved = claim.checkpoint
        stored = Plan.model_validate(saved.plan)
        config = make_config(stored.located(directory), overrides or {}, Path())
        if not saved.has_success:
            plan = Plan.first(config, directory).model_copy(update={"commands": stored.commands})
        elif differences := stored.differences(config):
            raise InputError(
                f"That would make {directory} another search: {_listed(differences)}. "
                "Only [stop] and [evaluation] may change; for the rest, start a new run."
            )
        else:
            retried = saved.tally.failures if retry_failed else stored.retried
            plan = stored.continued(config, directory, keep_scores, retried=retried)
        return drive(claim, plan, Options(placement, progress, keep_scores, retry_failed, finish))


def _listed(differences: list[str]) -> str:
    more = f"; and {len(differences) - 5} more" if len(differences) > 5 else ""
    return "; ".join(differences[:5]) + more
