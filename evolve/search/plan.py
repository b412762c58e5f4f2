"""What a run was asked to do, and whether a new command asks for the same."""

import hashlib
import logging
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from evolve.errors import InputError
from evolve.search.config import Config
from evolve.search.config_file import make_config
from evolve.settings import Settings

log = logging.getLogger(__name__)

ADJUSTABLE = {"stop", "evaluation"}


class Plan(Settings):
    config: Config
    digests: dict[str, str]  # of the problem's files, which are known by content, so may move
    directory: Path  # where the run was, to find files that moved along with it
    commands: list[dict[str, Any]]  # the adjustable settings of each different `run` command
    retried: int = 0  # this many of the run's first failures are left out of the cache

    @classmethod
    def first(cls, config: Config, directory: Path) -> Self:
        commands = [_adjustable(config)]
        return cls(
            config=config,
            digests=_digests(config),
            directory=directory.resolve(),
            commands=commands,
        )

    def differences(self, config: Config) -> list[str]:
        """How another config's search differs, apart from the content of its files."""
        ours, theirs = _identity(self.config), _identity(config)
        return [
            f"{key} is {ours.get(key, 'unset')} there, and {theirs.get(key, 'unset')} here"
            for key in ours | theirs
            if ours.get(key) != theirs.get(key)
        ]

    def rerun(self, config: Config) -> tuple[Config, list[dict[str, Any]]]:
        """The config and commands after `evolve run`, which changes only what is new in it."""
        asked, stored = _adjustable(config), _adjustable(self.config)
        changes, commands = {}, self.commands
        if asked not in commands:
            changes = {key: value for key, value in asked.items() if value != commands[-1].get(key)}
            commands = [*commands, asked]
        for key, value in (stored | changes).items():
            if value != asked[key]:
                log.info(f"Keeping {key} = {value}, set later. `evolve resume --set` changes it.")
        # Take the stored genes, since their order is part of the search.
        document = self.config.model_dump() | {"problem": config.problem.model_dump()}
        return make_config(document, changes, Path()), commands

    def located(self, directory: Path) -> dict[str, Any]:
        """The config, with any file that is gone looked for beside the run's new place."""
        document = self.config.model_dump()
        for setting, path in self.config.problem.files().items():
            moved = (directory / os.path.relpath(path, self.directory)).resolve()
            if not path.exists() and moved.exists():
                document["problem"][setting] = moved
        return document

    def continued(self, config: Config, directory: Path, keep_scores: bool, **changes: Any) -> Self:
        digests = _digests(config)
        for setting, path in config.problem.files().items():
            if digests[setting] == self.digests.get(setting):
                continue
            if not keep_scores:
                raise InputError(
                    f"{path} (problem.{setting}) has changed since {directory} was scored with it. "
                    "Restore it, or start a new run. To go on with the old scores all the same: "
                    f"evolve resume {directory} --keep-scores"
                )
            log.warning(f"{path} has changed. Keeping the scores from before, as asked.")
        changes |= {"config": config, "digests": digests, "directory": directory.resolve()}
        return self.model_copy(update=changes)


def _digests(config: Config) -> dict[str, str]:
    digests = {}
    for setting, path in config.problem.files().items():
        try:
            with path.open("rb") as file:
                digests[setting] = hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise InputError(
                f"problem.{setting}: cannot read {path}: {error.strerror}. "
                f"Mend the path in the config, or give it with --set problem.{setting}=PATH."
            ) from None
    return digests


def _adjustable(config: Config) -> dict[str, Any]:
    return dict(_flatten(config.model_dump(mode="json", include=ADJUSTABLE)))


def _identity(config: Config) -> dict[str, str]:
    settings = dict(_flatten(config.model_dump(mode="json", exclude=ADJUSTABLE)))
    files = {f"problem.{setting}": "a file" for setting in config.problem.files()}
    return {key: repr(value) for key, value in settings.items() if value is not None} | files


def _flatten(document: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in document.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
