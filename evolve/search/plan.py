"""What a run was asked to do, and what it is to do after a further command."""

import logging
import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import Field, ValidationError

from evolve.errors import InputError
from evolve.ga.genes import OBJECT_KEY
from evolve.problems.base import ProblemSettings
from evolve.sandbox.files import digest_of
from evolve.search.config import Config
from evolve.search.config_file import make_config
from evolve.settings import Settings
from evolve.store.base import RunStore
from evolve.store.directory import DirectoryStore
from evolve.store.run import Checkpoint, StoredRun, continuation

log = logging.getLogger(__name__)

ADJUSTABLE = {"stop", "evaluation"}


class Plan(Settings):
    config: Config
    digests: dict[str, str]  # of the problem's sources, which are known by content, so may move
    directory: Path  # where the run was, to find files that moved along with it
    commands: list[dict[str, Any]]  # the adjustable settings of each different `run` command
    retried: int = 0  # this many of the run's first failures are left out of the cache
    code_digest: str = ""
    outputs: list[str] = []  # the labels of sources that the objective itself writes to
    # For this session only.
    starts_over: bool = Field(False, exclude=True)
    is_suspect: bool = Field(False, exclude=True)  # something has changed that may not matter
    has_new_pattern: bool = Field(False, exclude=True)

    def without(self, outputs: Collection[Path]) -> Self:
        labels = [label for label, path in self.config.problem.sources().items() if path in outputs]
        return self.model_copy(update={"outputs": sorted({*self.outputs, *labels})})


def plan_run(
    config: Config,
    store: DirectoryStore,
    earlier: StoredRun | None,
    saved: Checkpoint,
    keep_scores: bool,
    retry_failed: bool,
) -> Plan:
    """A `run` command changes only the settings that are new in it, so a requeue undoes nothing."""
    asked = _adjustable(config)
    stored = _stored_plan(earlier) if earlier else None
    differences = stored and _differences(stored.config, config)
    if earlier is None or stored is None or (differences and not saved.has_success):
        return _plan(config, store, [asked]).model_copy(update={"starts_over": True})
    if differences:
        raise InputError(
            f"{store.name} holds another search: {differences}. "
            f"Choose another --out, or continue that one with: {continuation(store)}"
        )
    changes, commands = {}, stored.commands
    if asked not in commands:
        changes = {key: value for key, value in asked.items() if value != commands[-1].get(key)}
        commands = [*commands, asked]
    for key, value in (_adjustable(stored.config) | changes).items():
        if value != asked[key]:
            log.warning(f"Keeping {key} = {value}, set later. `evolve resume --set` changes it.")
    # The genes keep their stored order, which is part of the search.
    genes = {name: config.genes[name] for name in stored.config.genes}
    document = stored.config.model_dump() | {"problem": config.problem, "genes": genes}
    retried = saved.tally.failures if retry_failed and saved.has_success else stored.retried
    plan = _plan(make_config(document, changes, Path()), store, commands, retried)
    return _checked(plan, stored, earlier, saved, keep_scores)


def plan_resume(
    overrides: Mapping[str, Any],
    store: DirectoryStore,
    earlier: StoredRun,
    saved: Checkpoint,
    keep_scores: bool,
    retry_failed: bool,
) -> Plan:
    stored = _stored_plan(earlier)

    def follow(path: Path) -> Path:
        """A file that is gone may have moved along with the run."""
        moved = (store.directory / os.path.relpath(path, stored.directory)).resolve()
        return moved if moved.exists() and not path.exists() else path

    document = stored.config.model_dump()
    document["problem"] |= stored.config.problem.moved(follow)
    config = make_config(document, overrides, Path())
    if repr(OBJECT_KEY) in repr(document["genes"]):
        raise InputError(
            "This run's genes have Python objects as options. "
            "Continue it by making the same call again, with the same `out`."
        )
    if saved.has_success and (differences := _differences(stored.config, config)):
        raise InputError(
            f"That would make {store.name} another search: {differences}. "
            "Only [stop] and [evaluation] may change; for the rest, start a new run."
        )
    retried = saved.tally.failures if retry_failed else stored.retried
    plan = _plan(config, store, stored.commands, retried if saved.has_success else 0)
    return _checked(plan, stored, earlier, saved, keep_scores)


def to_keep_scores(store: RunStore) -> str:
    return (
        f"To go on with the old scores all the same: {continuation(store)} --keep-scores "
        "(keep_scores=True in Python)"
    )


def _stored_plan(run: StoredRun) -> Plan:
    try:
        plan = Plan.model_validate(run.facts.get("plan"))
    except ValidationError:
        raise InputError(f"{run.store.name} is damaged: its config cannot be read.") from None
    # A setting that is newer than the run had its default in each of the run's commands.
    defaults = _adjustable(Config())
    return plan.model_copy(update={"commands": [defaults | asked for asked in plan.commands]})


def _plan(
    config: Config, store: DirectoryStore, commands: list[dict[str, Any]], retried: int = 0
) -> Plan:
    return Plan(
        config=config,
        digests=digests_of(config.problem),
        code_digest=config.problem.code_digest(),
        directory=store.directory.resolve(),
        commands=commands,
        retried=retried,
    )


def _checked(
    plan: Plan, stored: Plan, earlier: StoredRun, saved: Checkpoint, keep_scores: bool
) -> Plan:
    """Scores are kept only if the files that they came from are unchanged, or on request."""
    now, then = (
        {label: digest for label, digest in own.digests.items() if label not in stored.outputs}
        for own in (plan, stored)
    )
    # A file that has come or gone may be an output, so the recheck decides on those.
    labels = sorted(label for label in now.keys() & then.keys() if now[label] != then[label])
    is_suspect = (now, plan.code_digest, _pattern(plan.config)) != (
        then,
        stored.code_digest,
        _pattern(stored.config),
    )
    if labels and saved.has_success:
        changed = f"{plan.config.problem.sources()[labels[0]]} (problem.{labels[0]})"
        if not keep_scores:
            raise InputError(
                f"{changed} has changed since the run was scored with it. Restore it, or start a "
                f"new run. {to_keep_scores(earlier.store)}"
            )
        log.warning(f"{changed} has changed. Keeping the scores from before, as asked.")
    # A search that was cut off while it looked for its first finite value goes on looking.
    is_looking = earlier.state == "interrupted" and saved.tally.generations > 0 and not is_suspect
    is_looking = is_looking and not _differences(stored.config, plan.config)
    starts_over = not saved.has_success and not is_looking
    return plan.model_copy(
        update={
            "outputs": stored.outputs,
            "is_suspect": is_suspect,
            "has_new_pattern": _pattern(plan.config) != _pattern(stored.config),
            "starts_over": starts_over,
        }
    )


def digests_of(problem: ProblemSettings) -> dict[str, str]:
    return {label: _digest(label, source) for label, source in problem.sources().items()}


def _digest(label: str, source: Path) -> str:
    try:
        return digest_of(source)
    except OSError as error:
        setting = f"problem.{label.partition('/')[0]}"
        raise InputError(
            f"{setting}: cannot read {source}: {error.strerror}. "
            f"Mend the path in the config, or give it with --set {setting}=..."
        ) from None


def _pattern(config: Config) -> str | None:
    return getattr(config.problem, "pattern", None)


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
    document["problem"].pop("pattern", None)  # the recheck shows whether it finds the same scores
    placeless = config.problem.moved(lambda _: Path("FILE"))
    document["problem"] |= {setting: str(value) for setting, value in placeless.items()}
    return {key: repr(value) for key, value in _flatten(document) if value is not None}


def _flatten(document: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in document.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
