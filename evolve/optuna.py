"""evolve as an Optuna sampler. Needs the extra: evolve-ga[optuna]."""

import secrets
import statistics
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.samplers import BaseSampler, RandomSampler
from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial, TrialState

from evolve.errors import InputError
from evolve.ga.early_stopping import LEADERS
from evolve.ga.genes import Choice, Float, Int, PlainGene
from evolve.search.optimizer import Optimizer, Trial

SCORED = TrialState.COMPLETE, TrialState.PRUNED
FEW_KNOWN = 3  # trials; with fewer, the search still begins with its spread-out individuals
LONGEST_WAIT = 64  # trials, after which one that is still running no longer holds up the others


class Sampler(BaseSampler):
    """For any study, and for Ray Tune's `OptunaSearch`.

        study = optuna.create_study(sampler=evolve.optuna.Sampler(seed=0))

    It searches every parameter that a finished trial has had, so conditional ones are searched
    too. One that is new, or whose range changes between trials, is drawn at random. A pruned trial
    counts with an estimate of its final value.

    Args:
        seed: The same seed gives the same trials, if they run one at a time.
    """

    def __init__(self, seed: int | None = None) -> None:
        self._seed = secrets.randbelow(2**32) if seed is None else seed
        self._random = RandomSampler(self._seed)
        self._lock = threading.Lock()
        self._search: _Search | None = None

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        space: dict[str, BaseDistribution] = {}
        changing = set()
        for earlier in study.get_trials(deepcopy=False, states=SCORED):
            for name, distribution in earlier.distributions.items():
                if space.setdefault(name, distribution) != distribution:
                    changing.add(name)
        return {name: space[name] for name in sorted(space.keys() - changing) if _gene(space[name])}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        if not search_space or trial.system_attrs.get("fixed_params"):
            return {}
        with self._lock:
            if not self._search or not self._search.serves(study, search_space, trial.number):
                self._search = _Search(study, search_space, self._seed + trial.number)
            if chosen := self._search.ask(study, trial.number):
                return chosen
        # Every individual has been tried, or is running.
        return {n: self.sample_independent(study, trial, n, own) for n, own in search_space.items()}

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        return self._random.sample_independent(study, trial, param_name, param_distribution)

    def reseed_rng(self) -> None:
        self._random.reseed_rng()

    def __getstate__(self) -> dict[str, Any]:
        """The search is rebuilt from the study."""
        return {"_seed": self._seed, "_random": self._random, "_search": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())


class _Search:
    """An Optimizer for one study and one space. It learns of results only from the study."""

    def __init__(self, study: Study, space: dict[str, BaseDistribution], seed: int) -> None:
        self._study, self._space = _identity(study), space
        self._genes = {name: gene for name, own in space.items() if (gene := _gene(own))}
        directions = [direction.name.lower() for direction in study.directions]
        self._optimizer = Optimizer(self._genes, seed=seed, direction=directions)
        self._running: dict[int, Trial] = {}  # by Optuna's number
        self._seen: set[int] = set()
        if len(study.get_trials(deepcopy=False, states=SCORED)) < FEW_KNOWN:
            self._optimizer.ask()

    def serves(self, study: Study, space: dict[str, BaseDistribution], number: int) -> bool:
        is_held_up = number - min(self._running, default=number) > LONGEST_WAIT + len(self._running)
        return (_identity(study), space) == (self._study, self._space) and not is_held_up

    def ask(self, study: Study, number: int) -> dict[str, Any]:
        self._catch_up(study)
        if not (trial := self._optimizer.ask_one()):
            return {}
        self._running[number] = trial
        return {name: self._space[name].to_external_repr(own) for name, own in trial.genes.items()}

    def _catch_up(self, study: Study) -> None:
        trials, individuals, answers = study.get_trials(deepcopy=False), [], []
        for trial in trials:
            if trial.number in self._seen or not trial.state.is_finished():
                continue
            self._seen.add(trial.number)
            answer = _answer(trial, trials, study.directions[0])
            if own := self._running.pop(trial.number, None):
                self._optimizer.tell_one(own, answer)
            elif answer is not None and (genes := self._genes_of(trial)):
                individuals.append(genes)
                answers.append(answer)
        self._optimizer.tell_known(individuals, answers)

    def _genes_of(self, trial: FrozenTrial) -> dict[str, Any] | None:
        """One that it did not use is at the middle. None if one is out of range."""
        genes = {}
        for name, gene in self._genes.items():
            genes[name] = gene.value(gene.decode(np.array([0.5]), {})[0])
            if name in trial.params:
                try:
                    genes[name] = self._space[name].to_internal_repr(trial.params[name])
                    gene.encode(genes[name])
                except ValueError:
                    return None
        return genes


def _identity(study: Study) -> object:
    """Studies in different storages may have the same name."""
    first = study.get_trials(deepcopy=False)[:1]
    return study.study_name, study.directions, [trial.datetime_start for trial in first]


def _gene(distribution: BaseDistribution) -> PlainGene | None:
    """Its values are Optuna's internal ones, so a choice is an index."""
    with suppress(InputError):
        match distribution:
            case _ if distribution.single():
                return None
            case CategoricalDistribution(choices=choices):
                return Choice(range(len(choices)))
            case IntDistribution(low=low, high=high, log=log, step=step):
                return Int(low, high, log=log, step=step if step > 1 else None)
            case FloatDistribution(low=low, high=high, log=log, step=step):
                return Float(low, high, log=log, step=step)
    return None


def _answer(trial: FrozenTrial, trials: Sequence[FrozenTrial], direction: StudyDirection) -> Any:
    """A pruned trial gains what finished ones did after that step, but stays behind the leaders."""
    if trial.state != TrialState.PRUNED or trial.last_step is None:
        return trial.values if trial.state == TrialState.COMPLETE else None
    sign, step = -1 if direction == StudyDirection.MAXIMIZE else 1, trial.last_step
    finished = [own for own in trials if own.state == TrialState.COMPLETE]
    gains = [
        sign * (own.intermediate_values[step] - own.values[0])
        for own in finished
        if step in own.intermediate_values
    ]
    cost = sign * trial.intermediate_values[step] - statistics.median(gains or [0])
    leaders = sorted(sign * own.values[0] for own in finished)[:LEADERS]
    return sign * max([cost, *leaders])
