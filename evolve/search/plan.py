"""What a run was asked to do, and what it is to do after a further command."""

import hashlib
import logging
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from evolve.errors import InputError
from evolve.problems.base import ProblemSettings
from evolve.search.config import Config
from evolve.search.config_file import make_config
from evolve.settings import Settings
from evolve.store.checkpoint import Checkpoint

log = logging.getLogger(__name__)

ADJUSTABLE = {"stop", "evaluation"}


class Plan(Settings):
    config: Config
    digests: dict[str, str]  # of the problem's sources, which are known by content, so may move
    directory: Path  # where the run was, to find files that moved along with it
    commands: list[dict[str, Any]]  # the adjustable settings of each different `run` command
    retried: int = 0  # this many of the run's first failures are left out of the cache


def plan_run(config: Config, directory: Path, saved: Checkpoint, keep_scores: bool) -> Plan:
    """A `run` command changes only the settings that are new in it, so a requeue undoes nothing."""
    asked = _adjustable(config)
    stored = Plan.model_validate(saved.plan) if saved.plan else None
    differences = stored and _differences(stored.config, config)
    if stored is None or (differences and not saved.has_success):
        return _plan(config, directory, [asked])
    if differences:
        raise InputError(
            f"{directory} holds another search: {differences}. "
            f"Choose another --out, or continue that one with: evolve resume {directory}"
        )
    changes, commands = {}, stored.commands
    if asked not in commands:
        changes = {key: value for key, value in asked.items() if value != commands[-1].get(key)}
        commands = [*commands, asked]
    for key, value in (_adjustable(stored.config) | changes).items():
        if value != asked[key]:
            log.warning(f"Keeping {key} = {value}, set later. `evolve resume --set` changes it.")
    # The genes are the stored ones, since their order is part of the search.
    document = stored.config.model_dump() | {"problem": config.problem}
    plan = _plan(make_config(document, changes, Path()), directory, commands, stored.retried)
    return _checked(plan, stored, saved, keep_scores)


def plan_resume(
    overrides: Mapping[str, Any],
    directory: Path,
    saved: Checkpoint,
    keep_scores: bool,
    retry_failed: bool,
) -> Plan:
    stored = Plan.model_validate(saved.plan)

    def follow(path: Path) -> Path:
        """A file that is gone may have moved along with the run."""
        moved = (directory / os.path.relpath(path, stored.directory)).resolve()
        return moved if moved.exists() and not path.exists() else path

    document = stored.config.model_dump()
    document["problem"] |= stored.config.problem.moved(follow)
    config = make_config(document, overrides, Path())
    if saved.has_success and (differences := _differences(stored.config, config)):
        raise InputError(
            f"That would make {directory} another search: {differences}. "
            "Only [stop] and [evaluation] may change; for the rest, start a new run."
        )
    retried = saved.tally.failures if retry_failed else stored.retried
    plan = _plan(config, directory, stored.commands, retried if saved.has_success else 0)
    return _checked(plan, stored, saved, keep_scores)


def _plan(
    config: Config, directory: Path, commands: list[dict[str, Any]], retried: int = 0
) -> Plan:
    return Plan(
        config=config,
        digests=digests_of(config.problem),
        directory=directory.resolve(),
        commands=commands,
        retried=retried,
    )


def _checked(plan: Plan, stored: Plan, saved: Checkpoint, keep_scores: bool) -> Plan:
    """Scores are kept only if what they came from is unchanged, or on request."""
    labels = sorted({label for label, _ in plan.digests.items() ^ stored.digests.items()})
    if labels and saved.has_success:
        source = plan.config.problem.sources().get(labels[0])
        changed = f"{source if isinstance(source, Path) else 'The source'} (problem.{labels[0]})"
        if not keep_scores:
            raise InputError(
                f"{changed} has changed since the run was scored with it. Restore it, or start a "
                "new run. To go on with the old scores all the same: evolve resume "
                f"{os.path.relpath(plan.directory)} --keep-scores (keep_scores=True in Python)"
            )
        log.warning(f"{changed} has changed. Keeping the scores from before, as asked.")
    return plan


def digests_of(problem: ProblemSettings) -> dict[str, str]:
    return {label: _digest(label, source) for label, source in problem.sources().items()}


def _digest(label: str, source: Path | bytes) -> str:
    if isinstance(source, bytes):
        return source.hex()
    try:
        with source.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        setting = f"problem.{label.partition('/')[0]}"
        raise InputError(
            f"{setting}: cannot read {source}: {error.strerror}. "
            f"Mend the path in the config, or give it with --set {setting}=..."
        ) from None


def _adjustable(config: Config) -> dict[str, Any]:
    return dict(_flatten(config.model_dump(mode="json", include=ADJUSTABLE)))


def _differences(stored: Config, config: Config) -> str:
    """How two searches differ, apart from where their files are and what those hold."""
    there, here = _identity(stored), _identity(config)
    differences = [
        f"{key} is {there.get(key, 'unset')} there, and {here.get(key, 'unset')} here"
        for key in there | here
        if there.get(key) != here.get(key)
    ]
    more = f"; and {len(differences) - 5} more" if len(differences) > 5 else ""
    return "; ".join(differences[:5]) + more


def _identity(config: Config) -> dict[str, str]:
    document = config.model_dump(mode="json", exclude=ADJUSTABLE)
    placeless = config.problem.moved(lambda _: Path("FILE"))
    document["problem"] |= {setting: str(value) for setting, value in placeless.items()}
    return {key: repr(value) for key, value in _flatten(document) if value is not None}


def _flatten(document: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in document.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
