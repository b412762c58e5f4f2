"""The user's own Python function."""

import inspect
import json
import tempfile
from collections.abc import Callable, Generator, Mapping
from contextlib import ExitStack, chdir, closing
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from evolve.errors import InputError, RunFailed
from evolve.evaluation import MAX_LOG_BYTES, Batch, Failure, cause_of, log_from
from evolve.ga.genes import Gene
from evolve.ga.options import name_of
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
from evolve.problems.trial import GENES_FILE, Curve, zip_files
from evolve.sandbox.files import FileBundle, SnapshotImporter, scripts_in, stamp_of
from evolve.sandbox.output import PrintedCopy
from evolve.seeds import objective_seed


class FunctionSettings(ObjectiveSettings):
    kind: Literal["function"] = "function"
    objective: PythonFunction
    """`file.py:name` or `package.module:name`. It takes a dict of genes."""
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
        self._printed: PrintedCopy | None = None  # made in the process that evaluates
        self._importer = SnapshotImporter(FileBundle.snapshot(modules))

    def __getstate__(self) -> dict[str, Any]:
        left_behind = ["_printed", "_function"] if self._named else ["_printed"]
        return super().__getstate__() | dict.fromkeys(left_behind)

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
        asked = {"seed", "directory"} & signature.parameters.keys()
        asked -= getattr(self._function, "keywords", {}).keys()
        if "directory" in asked and _has_own_value(signature.parameters["directory"]):
            asked.remove("directory")
        self.takes_seed, self.writes_files = "seed" in asked, "directory" in asked
        try:
            signature.bind({}, **dict.fromkeys(asked))
        except TypeError:
            raise InputError(
                "The objective takes one dict of genes, and perhaps a `seed` and a `directory`, "
                f"not {signature}."
            ) from None
        if self.is_vectorized and (
            self.writes_files or inspect.isgeneratorfunction(self._function)
        ):
            raise InputError("A vectorised objective can neither take a `directory` nor yield.")

    def evaluate(self, batch: Batch) -> Results:
        options: dict[str, Any] = {}
        if self.takes_seed:
            seeds = [
                objective_seed(self.seed, batch.generation, p) for p in batch.positions.tolist()
            ]
            options["seed"] = np.array(seeds) if self.is_vectorized else seeds[0]
        if self.is_vectorized:
            columns = self.space.split(batch.rows.copy(order="F"))  # the objective may change them
            genes = {name: gene.values(column) for name, gene, column in columns}
            return self._call(genes, options, batch)
        genes = self.space.values(batch.rows[0])
        if not self.writes_files:
            return self._call_with_log(genes, options, batch)
        with tempfile.TemporaryDirectory(prefix="evolve", ignore_cleanup_errors=True) as name:
            folder = Path(name)
            (folder / GENES_FILE).write_text(json.dumps(genes, default=name_of))
            try:
                results = self._call_with_log(genes, options | {"directory": folder}, batch)
            except Failure as failure:
                failure.files = zip_files(folder, {}, {}) if batch.wanted_files.everyone else None
                raise
            if batch.wanted_files.include(results, self.signs):
                results.files[0] = zip_files(folder, {}, {})
        return results

    def _call_with_log(
        self, genes: dict[str, Any], options: dict[str, Any], batch: Batch
    ) -> Results:
        printed = self._printed = self._printed or PrintedCopy(MAX_LOG_BYTES)
        try:
            with printed:
                results = self._call(genes, options, batch)
        except RunFailed:
            raise
        except (Exception, SystemExit) as error:
            failure = Failure(cause_of(error))
            failure.log = log_from(printed.tail.content())
            raise failure from None
        if log := log_from(printed.tail.content()):
            results.notes.setdefault(0, {})["log"] = log
        return results

    def _call(self, genes: dict[str, Any], options: dict[str, Any], batch: Batch) -> Results:
        assert self._function
        with ExitStack() as stack:
            if self._named:
                stack.enter_context(chdir(self._named.directory))
                stack.enter_context(self._importer)
            answer = self._function(genes, **options)
            if isinstance(answer, Generator) and not self.is_vectorized:
                with closing(answer):  # so that a stopped one's `finally` runs
                    return self._follow(answer, Curve(batch.cutoffs, self.signs[0]))
        return read_answer(answer, self._form, len(batch) if self.is_vectorized else None)

    def _follow(self, steps: Generator[Any, None, Any], curve: Curve) -> Results:
        """Its answer is what it returns, or else the last that it yields."""
        answer, form = None, self._form._replace(bounds=())  # a step need not have every output
        try:
            while not curve.is_stopped:
                answer = next(steps)
                is_blank = isinstance(answer, Mapping) and not answer.keys() & {
                    "value",
                    *form.names,
                }
                value = (
                    np.nan if answer is None or is_blank else read_answer(answer, form).values[0, 0]
                )
                curve.add(float(value))
        except StopIteration as end:
            answer = answer if end.value is None else end.value
        results = curve.stopped_results() if curve.is_stopped else read_answer(answer, self._form)
        curve.add_to(results)
        return results


def _has_own_value(parameter: inspect.Parameter) -> bool:
    """As `directory="data"` has. Such a parameter does not ask for the trial's directory."""
    return parameter.default is not None and parameter.default is not parameter.empty
