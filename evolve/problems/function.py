"""The user's own Python function."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import chdir
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from evolve.errors import InputError
from evolve.evaluation import Batch
from evolve.ga.genes import Gene
from evolve.ga.results import Results
from evolve.problems.answers import read_answer
from evolve.problems.objective import ObjectiveProblem, ObjectiveSettings
from evolve.problems.python_code import (
    NamedFunction,
    PythonFunction,
    code_digest,
    modules_behind,
    moved_function,
    named_function,
)
from evolve.sandbox.files import FileBundle, SnapshotImporter, scripts_in, stamp_of
from evolve.seeds import objective_seed


class FunctionSettings(ObjectiveSettings):
    kind: Literal["function"] = "function"
    objective: PythonFunction
    """`file.py:name` or `package.module:name`. It takes a dict of genes, and may take a `seed`."""
    vectorized: bool = False
    """The objective takes a dict of arrays, and returns an array."""
    batch: int = Field(256, ge=1)
    """The most individuals in one vectorised call."""

    @property
    def named(self) -> NamedFunction | None:
        return named_function(self.objective, self.directory, "objective")

    def sources(self) -> dict[str, Path]:
        if (named := self.named) is None:
            return super().sources()
        modules = named.files()
        own: Path | None
        if named.is_file:
            own = modules.pop(Path(named.module).name)
        else:
            own = None if modules else named.installed_file()
        siblings = {f"objective/{name}": path for name, path in modules.items()}
        return {**({"objective": own} if own else {}), **siblings, **super().sources()}

    def code_digest(self) -> str:
        if named := self.named:
            return stamp_of(scripts_in(named.root))
        return code_digest(self.objective) + stamp_of(scripts_in(self.directory))

    def moved(self, move: Callable[[Path], Path]) -> dict[str, Any]:
        return moved_function("objective", self.objective, move) | super().moved(move)

    def build(self, seed: int, genes: Mapping[str, Gene]) -> "FunctionProblem":
        problem = FunctionProblem(self, genes, seed)
        problem.prepare()  # so that a wrong name is refused before anything is written
        return problem


class FunctionProblem(ObjectiveProblem):
    def __init__(self, settings: FunctionSettings, genes: Mapping[str, Gene], seed: int) -> None:
        super().__init__(settings, genes, seed)
        # Fixed groups, since a vectorised result may depend on its batch in the last bit.
        if settings.vectorized:
            self.lanes, self.usual_population, self.is_cheap = settings.batch, 32, True
        self.is_vectorized, self._named = settings.vectorized, settings.named
        self._function = settings.objective if callable(settings.objective) else None
        self._listed = list(settings.listed_files().values())
        modules = self._named.files().values() if self._named else ()
        self._importer = SnapshotImporter(FileBundle.snapshot(modules))

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | ({"_function": None} if self._named else {})

    def needed_files(self) -> list[Path]:
        modules = self._named.files().values() if self._named else modules_behind(self._function)
        return [*modules, *self._listed]

    def files_read_in_place(self) -> list[Path]:
        installed = self._named and not self._named.files() and self._named.installed_file()
        return [*self._listed, *([installed] if installed else [])]

    def move_files(self, move: Callable[[Path], Path]) -> None:
        self._named = self._named and self._named.moved(move)
        names = getattr(self._function, "__globals__", {})
        if names.get("__name__") == "__main__" and "__file__" in names:  # it came by value
            names["__file__"] = str(move(Path(names["__file__"])))

    def prepare(self) -> None:
        if self._function is None and self._named:
            self._function = self._named.load(self._importer)
        assert self._function
        try:
            signature = inspect.signature(self._function)
        except ValueError:  # native code
            return
        self.takes_seed = "seed" in signature.parameters.keys() - getattr(
            self._function, "keywords", ()
        )
        try:
            signature.bind({}, **({"seed": 0} if self.takes_seed else {}))
        except TypeError:
            raise InputError(
                f"The objective takes one dict of genes and perhaps a `seed`, not {signature}."
            ) from None

    def evaluate(self, batch: Batch) -> Results:
        assert self._function
        if self.is_vectorized:
            columns = self.space.split(batch.rows.copy(order="F"))  # the objective may change them
            genes = {name: gene.values(column) for name, gene, column in columns}
        else:
            genes = self.space.values(batch.rows[0])
        options: dict[str, Any] = {}
        if self.takes_seed:
            seeds = [
                objective_seed(self.seed, batch.generation, p) for p in batch.positions.tolist()
            ]
            options["seed"] = np.array(seeds) if self.is_vectorized else seeds[0]
        if self._named:
            with chdir(self._named.directory), self._importer:
                answer = self._function(genes, **options)
        else:
            answer = self._function(genes, **options)
        return read_answer(answer, self.objectives, len(batch) if self.is_vectorized else None)
