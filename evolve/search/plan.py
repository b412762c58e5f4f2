"""What a session is to do: from the command, and from what the run was asked to do before."""

import logging
import os
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from evolve.arrays import Arrays
from evolve.errors import InputError
from evolve.ga.options import is_stored_object
from evolve.problems.base import ProblemSettings
from evolve.problems.objective import ObjectiveSettings
from evolve.problems.wavelet.gauss_newton import WaveletSettings
from evolve.sandbox.files import digest_of
from evolve.search.config import Config, make_config
from evolve.settings import Settings
from evolve.store.base import RunStore
from evolve.store.run import StoredRun, continuation

log = logging.getLogger(__name__)

OPTIMIZER_FACT = "optimizer"  # its settings, in a run that has no plan
ADJUSTABLE = {"stop", "evaluation"}


@dataclass(frozen=True)
class Request:
    keep_scores: bool = False
    retry_failed: bool = False
    finish: bool = False


class StoredPlan(Settings):
    """The part of a plan that lasts: the fact `plan`."""

    config: Config
    digests: dict[str, str]  # of the problem's sources, which are known by content, so may move
    directory: Path  # where the run was, to find files that moved along with it
    commands: list[dict[str, Any]]  # the adjustable settings of each different `run` command
    retried: int = 0  # this many of the run's first failures are left out of the cache
    code_digest: str = ""
    outputs: list[str] = []  # the labels of sources that the objective itself writes to


@dataclass(frozen=True)
class Plan:
    store: RunStore
    stored: StoredPlan
    request: Request
    earlier: StoredRun | None  # what the store held
    continued: StoredRun | None = None  # the same, unless the run starts over
    has_changes: bool = False  # to its code or files, which may or may not change its scores
    has_new_pattern: bool = False

    @property
    def config(self) -> Config:
        return self.stored.config

    @property
    def facts(self) -> Mapping[str, Any]:
        return self.continued.facts if self.continued else {}

    @property
    def arrays(self) -> Mapping[str, Arrays]:
        return self.continued.arrays if self.continued else {}

    @property
    def was_finished(self) -> bool:
        return self.continued is not None and self.continued.state == "finished"

    @property
    def remedy(self) -> str:
        """For a user whose objective has changed."""
        if self.has_new_pattern:
            return "The new problem.pattern finds other scores, so start a new run with it."
        return (
            "Restore it, or start a new run. To go on with the old scores all the same: "
            f"{continuation(self.store)} --keep-scores (keep_scores=True in Python)"
        )


def plan_run(config: Config, store: RunStore, request: Request) -> Plan:
    """A `run` command changes only the settings that are new in it, so a requeue undoes nothing."""
    asked, earlier = _adjustable(config), StoredRun(store) if store.exists() else None
    stored = _stored_plan(earlier) if earlier else None
    if stored and not getattr(stored.config.problem, "links", True):
        config = _without_links(config)
    differences = _differences(stored.config, config) if stored else ""
    if earlier and differences:
        earlier.check_history()  # a damaged run is neither overwritten nor recommended
    if not earlier or not stored or (differences and not earlier.has_success):
        return Plan(store, _new_plan(config, store, [asked]), request, earlier)
    if differences:
        raise InputError(
            f"{store.name} holds another search: {differences}. "
            f"Choose another --out, or continue that one with: {continuation(store)}"
            f"{_warm_start_advice(stored.config, config, store)}"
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
    return _continuing(earlier, stored, make_config(document, changes, Path()), commands, request)


def plan_resume(overrides: Mapping[str, Any], store: RunStore, request: Request) -> Plan:
    earlier = StoredRun(store)
    stored = _stored_plan(earlier)
    if request.finish and not earlier.has_success:
        raise InputError(f"{store.name} has no best individual yet. Resume it without --finish.")
    genes = stored.config.genes.values()
    if any(is_stored_object(option) for gene in genes for option in getattr(gene, "options", ())):
        raise InputError(
            "This run's genes have Python objects as options. "
            "Continue it by making the same call again, with the same `out`."
        )

    def follow(path: Path) -> Path:
        """A file that is gone may have moved along with the run."""
        if path.anchor != stored.directory.anchor:  # on another drive
            return path
        moved = (_place(store) / os.path.relpath(path, stored.directory)).resolve()
        return moved if moved.exists() and not path.exists() else path

    document = stored.config.model_dump()
    document["problem"] |= stored.config.problem.moved(follow)
    config = make_config(document, overrides, Path())
    if earlier.has_success and (differences := _differences(stored.config, config)):
        raise InputError(
            f"That would make {store.name} another search: {differences}. "
            "Only [stop] and [evaluation] may change; for the rest, start a new run."
            f"{_warm_start_advice(stored.config, config, store)}"
        )
    return _continuing(earlier, stored, config, stored.commands, request)


def _continuing(
    earlier: StoredRun,
    then: StoredPlan,
    config: Config,
    commands: list[dict[str, Any]],
    request: Request,
) -> Plan:
    """Scores are kept only if the files that they came from are unchanged, or on request."""
    now = _new_plan(config, earlier.store, commands)
    ours, theirs = (
        {label: digest for label, digest in own.digests.items() if label not in then.outputs}
        for own in (now, then)
    )
    has_new_pattern = _pattern(config) != _pattern(then.config)
    has_changes = has_new_pattern or (ours, now.code_digest) != (theirs, then.code_digest)
    plan = Plan(earlier.store, now, request, earlier, None, has_changes, has_new_pattern)
    if not earlier.has_success:
        earlier.check_history()  # a damaged run is never overwritten
        # It starts over, unless it was cut off while it looked for its first finite value.
        was_looking = earlier.state == "interrupted" and earlier.totals.generations > 0
        is_same = not has_changes and not _differences(then.config, config)
        return replace(plan, continued=earlier) if was_looking and is_same else plan
    # A file that has come or gone may be an output, so the recheck decides on those.
    if edited := [label for label in ours.keys() & theirs if ours[label] != theirs[label]]:
        label = min(edited)
        changed = f"{config.problem.sources()[label]} (problem.{label})"
        if not request.keep_scores:
            raise InputError(
                f"{changed} has changed since the run was scored with it. {plan.remedy}"
            )
        log.warning(f"{changed} has changed. Keeping the scores from before, as asked.")
    retried = earlier.snapshot.totals.failures if request.retry_failed else then.retried
    now = now.model_copy(update={"retried": retried, "outputs": then.outputs})
    return replace(plan, stored=now, continued=earlier)


def _warm_start_advice(stored: Config, config: Config, store: RunStore) -> str:
    if not isinstance(config.problem, ObjectiveSettings) or stored.genes == config.genes:
        return ""
    return (
        "\nTo search the new genes from its results, put them in the config and run: "
        f"evolve run CONFIG --warm-start {shlex.quote(store.name)} --out NEW_DIR "
        f"(in Python, warm_start={store.name!r} with a new out=)"
    )


def _new_plan(config: Config, store: RunStore, commands: list[dict[str, Any]]) -> StoredPlan:
    return StoredPlan(
        config=config,
        digests=digests_of(config.problem),
        code_digest=config.problem.code_digest(),
        directory=_place(store),
        commands=commands,
    )


def _stored_plan(run: StoredRun) -> StoredPlan:
    if OPTIMIZER_FACT in run.facts:
        raise InputError(
            f"An Optimizer made {run.store.name}. Continue it with one that has this `out`."
        )
    try:
        plan = StoredPlan.model_validate(run.facts.get("plan"))
    except ValidationError:
        raise InputError(f"{run.store.name} is damaged: its config cannot be read.") from None
    # A fit in format 1 has no gene `link`, and its individuals must keep their shape.
    if (
        isinstance(plan.config.problem, WaveletSettings)
        and "links" not in run.facts["plan"]["config"]["problem"]
    ):
        plan = plan.model_copy(update={"config": _without_links(plan.config)})
    # A setting that is newer than the run had its default in each of the run's commands.
    defaults = _adjustable(Config())
    return plan.model_copy(update={"commands": [defaults | asked for asked in plan.commands]})


def _without_links(config: Config) -> Config:
    """Unless the config says otherwise."""
    problem = config.problem
    if not isinstance(problem, WaveletSettings) or "links" in problem.model_fields_set:
        return config
    return config.model_copy(update={"problem": problem.model_copy(update={"links": False})})


def _place(store: RunStore) -> Path:
    return (store.directory or Path()).resolve()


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
